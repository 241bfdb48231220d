"""Declares the fields of settings dataclasses, from which both the command line and the TOML file are made."""

from dataclasses import field, fields
from typing import Any

from .errors import InputError


def option[T](default: T, help: str, *, metavar: str | None = None, **limits: Any) -> T:
    """Declares a field as the option `--field-name`. `limits` may hold `choices`, `least` and `most`.

    A field is a bool, int, float or str, one of those or None, or a tuple of str (a repeatable option).
    """
    return field(default=default, metadata={"help": help, "metavar": metavar, **limits})


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def check(settings: Any) -> None:
    """Refuses a value outside its option's limits, in a dataclass of settings dataclasses."""
    for group in vars(settings).values():
        check_group(group)


def check_group(group: Any) -> None:
    """Refuses a value outside its option's limits, in one settings dataclass."""
    for declared in fields(group):
        value, limits = getattr(group, declared.name), declared.metadata
        if value is None:
            continue
        if "choices" in limits and value not in limits["choices"]:
            raise InputError(f"{flag(declared.name)} must be one of {', '.join(limits['choices'])}, not {value!r}")
        if "least" in limits and not value >= limits["least"]:
            raise InputError(f"{flag(declared.name)} must be at least {limits['least']}, not {value}")
        if "most" in limits and not value <= limits["most"]:
            raise InputError(f"{flag(declared.name)} must be at most {limits['most']}, not {value}")
