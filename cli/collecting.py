"""Defines the command `gc`."""

import argparse
from typing import Any


def add_commands(commands: Any) -> None:
    parser = commands.add_parser(
        "gc", help="delete all that OUT holds of images that its current snapshot does not list"
    )
    parser.add_argument("out", metavar="OUT")
    parser.add_argument("--dry-run", action="store_true", help="only say what would be deleted")
    parser.set_defaults(handle=_collect)


def _collect(arguments: argparse.Namespace) -> None:
    from rich.filesize import decimal

    from ..store.upkeep.garbage import collect_garbage

    garbage = collect_garbage(arguments.out, dry_run=arguments.dry_run)
    counts = {
        "picture": garbage.pictures,
        "vector": garbage.vectors,
        "record": garbage.records,
        "older snapshot": len(garbage.snapshots),
        "outdated report": int(garbage.report),
    }
    parts = ", ".join(f"{count:,} {name}{'s' * (count != 1)}" for name, count in counts.items() if count)
    verb = "Would delete" if arguments.dry_run else "Deleted"
    print(
        f"{verb} {parts or 'leftover work files'}: {decimal(garbage.bytes)}" if garbage.bytes else "Nothing to delete"
    )
