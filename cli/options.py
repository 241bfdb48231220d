"""Makes the command-line options from the settings dataclasses, and reads the same options from a TOML file."""

import argparse
import dataclasses
import os
import tomllib
import typing
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NoReturn

from ..pipelines.settings import Settings
from ..store.errors import InputError
from ..store.options import flag

GROUPS: dict[str, Any] = typing.get_type_hints(Settings)


class Parser(argparse.ArgumentParser):
    def __init__(self, **keywords: Any) -> None:
        super().__init__(allow_abbrev=False, **keywords)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see `{self.prog} --help`)")


def add_settings(parser: argparse.ArgumentParser, groups: Iterable[str]) -> None:
    parser.add_argument("--config", metavar="FILE.toml", help="read options from this file; those given here win")
    for name in groups:
        group, hints = parser.add_argument_group(name), typing.get_type_hints(GROUPS[name])
        for field in dataclasses.fields(GROUPS[name]):
            kind, text = _kind(hints[field.name]), field.metadata["help"].replace("%", "%%")
            how: dict[str, Any] = {"action": argparse.BooleanOptionalAction}
            if kind is not bool:
                how = {"type": kind, "metavar": field.metadata["metavar"], "choices": field.metadata.get("choices")}
                how["action"] = "append" if isinstance(field.default, tuple) else "store"
                text += "" if field.default in (None, ()) else f" (default: {field.default})"
            group.add_argument(flag(field.name), default=argparse.SUPPRESS, help=text, **how)


def _kind(hint: Any) -> type:
    return (typing.get_args(hint) or [hint])[0]


def given_options(arguments: argparse.Namespace) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns the options that the command line or else its --config file gives, and that file's `[beam]` table."""
    values, beam = _read_config(arguments.config) if arguments.config else ({}, {})
    return values | vars(arguments), beam


def settings_of(arguments: argparse.Namespace) -> tuple[Settings, list[str]]:
    """Returns the settings, and the Beam arguments from the --config file's `[beam]` table."""
    values, beam = given_options(arguments)
    values = {name: tuple(value) if isinstance(value, list) else value for name, value in values.items()}
    groups = {
        name: group(**{field.name: values[field.name] for field in dataclasses.fields(group) if field.name in values})
        for name, group in GROUPS.items()
    }
    beam_args = [
        f"--{name}" if item is True else f"--{name}={item}"
        for name, value in beam.items()
        for item in (value if isinstance(value, list) else [value])
        if item is not False
    ]
    return Settings(**groups), beam_args


def _read_config(location: str) -> tuple[dict[str, Any], dict[str, Any]]:
    try:
        table = tomllib.loads(Path(location).read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {location}: {error}") from None
    beam = table.pop("beam") if isinstance(table.get("beam"), dict) else {}
    hints = {name: hint for group in GROUPS.values() for name, hint in typing.get_type_hints(group).items()}
    fields = (field for group in GROUPS.values() for field in dataclasses.fields(group))
    paths = {field.name for field in fields if field.metadata["metavar"] in ("FILE", "FOLDER")}
    values = {}
    for key, value in table.items():
        name = key.replace("-", "_")
        if name not in hints:
            raise InputError(f"{location}: {key} is not an option; keys are the options' names, outside any table")
        kind, repeated = _kind(hints[name]), typing.get_origin(hints[name]) is tuple
        items = value if repeated and isinstance(value, list) else [value]
        if any(type(item) not in ((int, float) if kind is float else (kind,)) for item in items):
            raise InputError(f"{location}: {key} must be of type {kind.__name__}, not {value!r}")
        if name in paths or str(value).endswith(".onnx"):
            items = [_beside(location, item) for item in items]
        if name in ("keep", "drop"):
            items = ["@" + _beside(location, item[1:]) if item.startswith("@") else item for item in items]
        values[name] = items if repeated else items[0]
    return values, beam


def _beside(location: str, path: str) -> str:
    """Returns a path as seen from the folder of the file at `location` if it exists there, or else unchanged."""
    beside = os.path.join(os.path.dirname(location), path)
    return beside if os.path.exists(beside) else path
