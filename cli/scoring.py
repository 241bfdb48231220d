"""The commands `evaluate` and `reproduce`."""

import argparse
import dataclasses
import json
from typing import Any

from .options import add_settings, settings_of


def add_commands(commands: Any) -> None:
    parser = commands.add_parser("evaluate", help="score the published keywords against true ones")
    parser.add_argument("out", metavar="OUT")
    parser.add_argument("--truth", required=True, metavar="FILE", help="a manifest with ids or paths, and true tags")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add_settings(parser, ["reading"])
    parser.set_defaults(handle=_evaluate)

    parser = commands.add_parser("reproduce", help="the tables of Liu et al. 2008, with our figures beside theirs")
    parser.add_argument("corel_dir", metavar="COREL_DIR", help="Corel5k: see docs/methods.md")
    parser.set_defaults(handle=_reproduce)


def _evaluate(arguments: argparse.Namespace) -> None:
    from ..evaluation.evaluate import evaluate

    result = evaluate(arguments.out, arguments.truth, settings_of(arguments)[0].reading)
    print(json.dumps(figures(result)) if arguments.json else describe(result))


def figures(result: Any) -> dict[str, float]:
    """Shares as percentages, as the literature gives them."""
    rest = dataclasses.asdict(result)
    return {name: value if name == "n_plus" else 100 * value for name, value in rest.pop("quality").items()} | rest


def describe(result: Any) -> str:
    text = (
        "P {precision:.1f}  R {recall:.1f}  F1 {f1:.1f}  N+ {n_plus}  micro F1 {micro_f1:.1f}  mAP {map:.1f}  "
        "calibration error {calibration_error:.3f}\nover {images:,} images and {words:,} words"
    )
    text += "; {unmatched:,} more images of the truth file were not targets of the run" if result.unmatched else ""
    return text.format(**figures(result))


def _reproduce(arguments: argparse.Namespace) -> None:
    from ..evaluation.reproduce import reproduce

    for table in reproduce(arguments.corel_dir):
        rows = [table.columns, *table.rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        print("\n".join(filter(None, [table.title, *lines, table.note])), end="\n\n")
