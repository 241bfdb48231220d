"""Defines the command `search`."""

import argparse
import sys
from typing import Any

from ..store.errors import InputError
from .querying import show
from .terminal import printable


def add_commands(commands: Any) -> None:
    parser = commands.add_parser("search", help="find images by any text")
    parser.add_argument("out", metavar="OUT")
    parser.add_argument("words", metavar="TEXT", nargs="+", help="what the pictures should show; quotes are optional")
    parser.add_argument("--top", type=int, default=20, metavar="N", help="the most to list (default: %(default)s)")
    parser.add_argument("--min-score", type=float, metavar="P", help="list no image that scores lower")
    parser.add_argument("--json", action="store_true", help="print one JSON object a hit")
    parser.set_defaults(handle=_search, extra=[])  # argparse leaves over the words that follow an option


def _search(arguments: argparse.Namespace) -> None:
    from ..pipelines.search import search

    if options := [word for word in arguments.extra if word.startswith("-")]:
        raise InputError(f"unknown option {options[0]}")
    text = " ".join([*arguments.words, *arguments.extra])
    found = search(arguments.out, text, top=arguments.top, min_score=arguments.min_score)
    if found.note:
        print(printable(found.note), file=sys.stderr)
    show(found.images, "score", arguments.json, "no image matches")
