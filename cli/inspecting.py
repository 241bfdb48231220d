"""Defines the command `inspect`."""

import argparse
import json
from typing import Any

from .options import add_settings, settings_of
from .summary import FOLDER_HINT
from .terminal import printable


def add_commands(commands: Any) -> None:
    parser = commands.add_parser("inspect", help="show how an input will be read; never uses the network")
    parser.add_argument("input", metavar="INPUT")
    parser.add_argument("--rows", action="store_true", help="print every row as a JSON object instead")
    add_settings(parser, ["reading"])
    parser.set_defaults(handle=_inspect)


def _inspect(arguments: argparse.Namespace) -> None:
    from ..sources.inspection import inspect
    from ..sources.row_names import named_rows

    reading = settings_of(arguments)[0].reading
    if arguments.rows:
        for row in named_rows(arguments.input, reading):
            print(json.dumps(row))
        return
    found = inspect(arguments.input, reading)
    lines = {
        "Format": found.format,
        "Columns": ", ".join(
            f"{'image' if role == 'uri' else role} from {name!r}" for role, name in found.columns.items()
        ),
        "Carried": ", ".join(found.other_columns),
        "Rows": found.plan or f"{found.rows:,}: {found.tagged:,} with tags, {found.captioned:,} with a caption",
        "Unusable": ", ".join(f"{status} {count:,}" for status, count in found.statuses.items()),
        "Not read": ", ".join(f"{kind} ({count:,})" for kind, count in found.passed_over.items()),
        "Metadata": found.metadata_error and f"damaged for {found.metadata_errors:,}, such as {found.metadata_error}",
        "Top tags": ", ".join(f"{tag} ({count:,})" for tag, count in found.commonest_tags)
        or (f"none; {FOLDER_HINT}" if found.subfolders else ""),
    }
    for name, text in lines.items():
        if text:
            print(f"{name:<9} {printable(text)}")
    for number, row in enumerate(found.samples, 1):
        print(f"\nRow {number}")
        for name, value in row.items():
            if value:
                print(f"  {name:<8} {printable('; '.join(value) if name == 'tags' else value)[:200]}")
