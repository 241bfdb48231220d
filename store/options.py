"""Fields of settings dataclasses. The command line and the TOML file are both made from them."""

from dataclasses import field
from typing import Any, TypeVar

T = TypeVar("T")


def option(default: T, help: str, *, metavar: str | None = None, **limits: Any) -> T:
    """Declare `--field-name`. `limits` may hold `choices`, `least` and `most`.

    A field is a bool, int, float or str, one of those or None, or a tuple of str (a repeatable option).
    """
    return field(default=default, metadata={"help": help, "metavar": metavar, **limits})
