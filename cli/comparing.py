"""Defines the command `diff`."""

import argparse
import json
from collections import Counter
from typing import Any

from .summary import counted, first
from .terminal import printable

_SHOWN = 10


def add_commands(commands: Any) -> None:
    parser = commands.add_parser("diff", help="say which keywords and images came and went since the run before")
    parser.add_argument("out", metavar="OUT")
    parser.add_argument("--json", action="store_true", help="print one JSON object, which lists every change")
    parser.set_defaults(handle=_diff)


def _diff(arguments: argparse.Namespace) -> None:
    from ..index.changes import diff

    changes = diff(arguments.out)
    pairs: dict[str, list[dict[str, str]]] = {"came": [], "went": []}
    for pair in changes.pairs.to_pylist():
        pairs[pair.pop("change")].append(pair)
    lists = {
        "keywords": {"came": changes.keywords_came, "went": changes.keywords_went},
        "images": {"came": changes.images_came, "went": changes.images_went},
    }
    if arguments.json:
        return print(json.dumps({"before": changes.before, "after": changes.after, **lists, "pairs": pairs}))
    print(f"From {changes.before} to {changes.after}")
    for name, both in lists.items():
        for change, own in both.items():
            print(printable(f"{len(own):>9,} {name} {change}" + (f": {first(own, _SHOWN)}" if own else "")))
    for change, found in pairs.items():
        keywords = dict(Counter(pair["keyword"] for pair in found).most_common())
        line = f"{len(found):>9,} index rows of the other images {change}"
        print(printable(line + (f": {counted(keywords, _SHOWN)}" if found else "")))
