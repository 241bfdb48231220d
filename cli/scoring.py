"""Defines the commands `evaluate` and `reproduce`."""

import argparse
import dataclasses
import json
from typing import Any

from .options import add_settings, settings_of
from .terminal import printable


def add_commands(commands: Any) -> None:
    parser = commands.add_parser("evaluate", help="score the published keywords against true ones")
    parser.add_argument("out", metavar="OUT")
    parser.add_argument("--truth", required=True, metavar="FILE", help="a manifest with ids or paths, and true tags")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--words", action="store_true", help="also print each true word's figures")
    add_settings(parser, ["reading"])
    parser.set_defaults(handle=_evaluate)

    parser = commands.add_parser("reproduce", help="the tables of Liu et al. 2008, with our figures beside theirs")
    parser.add_argument("corel_dir", metavar="COREL_DIR", help="Corel5k: see docs/methods.md")
    parser.set_defaults(handle=_reproduce)


def _evaluate(arguments: argparse.Namespace) -> None:
    from ..evaluation.evaluate import evaluate

    result = evaluate(arguments.out, arguments.truth, settings_of(arguments)[0].reading)
    print(json.dumps(figures(result)) if arguments.json else describe(result))
    if arguments.words and not arguments.json:
        rows = [["word", "keyword", "true", "indexed", "P", "R", "F1", "AP"]]
        for word, keyword, true, indexed, *shares in (row.values() for row in figures(result)["per_word"]):
            rows.append(
                [printable(word), printable(keyword or "-"), str(true), str(indexed), *map("{:.1f}".format, shares)]
            )
        print("", *_aligned(rows), sep="\n")


def figures(result: Any) -> dict[str, Any]:
    """Returns an evaluation as a dict, with its shares as percentages, as the literature gives them."""
    rest = dataclasses.asdict(result)
    quality = {name: value if name == "n_plus" else 100 * value for name, value in rest.pop("quality").items()}
    words = [{name: 100 * v if isinstance(v, float) else v for name, v in row.items()} for row in rest.pop("per_word")]
    return quality | rest | {"published_f1": 100 * rest["published_f1"], "per_word": words}


def describe(result: Any) -> str:
    text = (
        "The index: published F1 {published_f1:.1f}  bias {bias:+.2f}\n"
        "Each image's keywords: P {precision:.1f}  R {recall:.1f}  F1 {f1:.1f}  N+ {n_plus}  "
        "micro F1 {micro_f1:.1f}  mAP {map:.1f}  "
        "calibration error {calibration_error:.3f}\nover {images:,} images and {words:,} words"
    )
    text += "; {unmatched:,} more images of the truth file were not targets of the run" if result.unmatched else ""
    return text.format(**figures(result))


def _aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows]


def _reproduce(arguments: argparse.Namespace) -> None:
    from ..evaluation.reproduce import reproduce

    for table in reproduce(arguments.corel_dir):
        lines = _aligned([table.columns, *table.rows])
        print("\n".join(filter(None, [table.title, *lines, table.note])), end="\n\n")
