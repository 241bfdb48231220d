"""Defines the command `export`."""

import argparse
import sys
from typing import Any

from ..store.errors import InputError
from .terminal import printable


def add_commands(commands: Any) -> None:
    parser = commands.add_parser("export", help="write images and their keywords as files, WebDataset, CSV or XMP")
    parser.add_argument("out", metavar="OUT")
    parser.add_argument("words", metavar="WORD", nargs="*", help="keywords, as for `query`; with none, every target")
    parser.add_argument("--to", metavar="DIR", required=True, help="the folder to write into")
    parser.add_argument("--format", required=True, choices=["files", "webdataset", "csv", "xmp"])
    parser.add_argument("--min-score", type=float, metavar="P", help="leave out the hits and keywords that score lower")
    parser.add_argument("--dedupe", action="store_true", help="keep one image of each group of near-duplicates")
    parser.add_argument("--short-names", action="store_true", help="name a new sidecar photo.xmp, not photo.jpg.xmp")
    parser.set_defaults(handle=_export, extra=[])  # argparse leaves over the words that follow an option


def _export(arguments: argparse.Namespace) -> None:
    from ..export.exporting import export

    if options := [word for word in arguments.extra if word.startswith("-")]:
        raise InputError(f"unknown option {options[0]}")
    how = {name: getattr(arguments, name) for name in ("to", "format", "min_score", "dedupe", "short_names")}
    done = export(arguments.out, [*arguments.words, *arguments.extra], **how)
    copies = f", {done.copies:,} of them as scaled copies" if done.copies else ""
    print(printable(f"Exported {done.images:,} image{'s' * (done.images != 1)} to {arguments.to}{copies}"))
    for reason, count in done.left_out.most_common():
        print(printable(f"Left out {count:,}, such as {done.examples[reason]}: {reason}"), file=sys.stderr)
