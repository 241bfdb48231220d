"""Defines the commands `query`, `keywords`, `why` and `report`."""

import argparse
import json
import sys
from typing import Any

from ..store.errors import InputError
from .terminal import printable


def add_commands(commands: Any) -> None:
    parser = commands.add_parser("query", help="find images by exact keywords, or by likeness to an image")
    parser.add_argument("out", metavar="OUT")
    parser.add_argument("words", metavar="WORD", nargs="*", help='keywords, or "quoted phrases"; an image needs all')
    parser.add_argument("--any", action="store_true", help="one of the words is enough")
    parser.add_argument(
        "--not", dest="exclude", action="append", default=[], metavar="WORD", help="leave out images with this keyword"
    )
    parser.add_argument("--image", metavar="FILE", help="rank by likeness to this image, and show its keywords")
    parser.add_argument("--min-score", type=float, metavar="P", help="leave out hits that score below this, 0 to 1")
    _add_listing(parser, "hit")
    parser.set_defaults(handle=_query, extra=[])  # argparse leaves over the words that follow an option

    parser = commands.add_parser("keywords", help="list the keywords and how many images each has, commonest first")
    parser.add_argument("out", metavar="OUT")
    parser.add_argument("--json", action="store_true", help="print one JSON object a keyword")
    parser.add_argument("--dropped", action="store_true", help="list the commonest tags that were left out, and why")
    parser.set_defaults(handle=_keywords)

    parser = commands.add_parser("why", help="show the reference images that gave an image a keyword")
    parser.add_argument("out", metavar="OUT")
    parser.add_argument("image", metavar="IMAGE", help="a target's id, URL or path")
    parser.add_argument("keyword", metavar="KEYWORD")
    _add_listing(parser, "reference image")
    parser.set_defaults(handle=_why)

    parser = commands.add_parser("report", help="write OUT/report/index.html, a page for browsing the results")
    parser.add_argument("out", metavar="OUT")
    parser.add_argument("--to", metavar="FILE", help="write the page here instead")
    parser.set_defaults(handle=_report)


def _add_listing(parser: argparse.ArgumentParser, item: str) -> None:
    parser.add_argument("--top", type=int, default=20, metavar="N", help="the most to list (default: %(default)s)")
    parser.add_argument("--json", action="store_true", help=f"print one JSON object a {item}")


def _query(arguments: argparse.Namespace) -> None:
    from ..index.keywords import check_top, lowest_score, open_index

    if options := [word for word in arguments.extra if word.startswith("-")]:
        raise InputError(f"unknown option {options[0]}; to leave a word out, give --not WORD")
    check_top(top := arguments.top)
    words, least = [*arguments.words, *arguments.extra], lowest_score(arguments.min_score)
    how = {"match_any": arguments.any, "exclude": arguments.exclude, "top": top + 1}  # one more tells if it was cut
    if arguments.image is None:
        hits = open_index(arguments.out).search(words, min_score=least, **how)
    else:
        from ..pipelines.similar import search_image

        found = search_image(arguments.out, arguments.image, words, **how)
        hits = found.images[: sum(score >= least for score in found.images["score"].to_pylist())]
        keywords = [f"{row['keyword']} {row['score']:.2f}" for row in found.keywords.to_pylist()]
        line = printable(f"Keywords: {', '.join(keywords) or 'none is likely enough'}")
        print(line, file=sys.stderr if arguments.json else sys.stdout)
    show(hits[:top], "score", arguments.json, "no image matches")
    if len(hits) > top:
        sys.stdout.flush()
        print(f"more images match than these {top:,}: a higher --top lists them", file=sys.stderr)


def _keywords(arguments: argparse.Namespace) -> None:
    from ..index.keywords import open_index

    index = open_index(arguments.out)
    for tag, reason in index.dropped().items() if arguments.dropped else ():
        print(json.dumps({"tag": tag, "reason": reason}) if arguments.json else printable(f"{tag}: {reason}"))
    for row in [] if arguments.dropped else index.keywords().to_pylist():
        print(json.dumps(row) if arguments.json else f"{row['images']:>9}  {printable(row['keyword'])}")


def _why(arguments: argparse.Namespace) -> None:
    from ..index.keywords import open_index
    from ..index.lookups import target_id
    from ..pipelines.why import why

    index = open_index(arguments.out)
    image_id = target_id(index.snapshot, arguments.image)
    sources = why(arguments.out, image_id, arguments.keyword, top=arguments.top)
    score = index.score(image_id, arguments.keyword)
    line = "The image was not given this keyword." if score is None else f"Score: {score:.3f}"
    print(line, file=sys.stderr if arguments.json else sys.stdout)
    show(sources, "weight", arguments.json, "no reference image speaks for the keyword")


def _report(arguments: argparse.Namespace) -> None:
    from ..web.report import write_report

    print(printable(write_report(arguments.out, to=arguments.to)))


def show(table: Any, measure: str, as_json: bool, if_empty: str) -> None:
    rows = table.to_pylist()
    if not rows:
        print(if_empty, file=sys.stderr)
    elif as_json:
        print("\n".join(map(json.dumps, rows)))
    else:
        width = min(40, max(len(row["image_id"]) for row in rows))
        for row in rows:
            best = {box["keyword"]: box for box in reversed(row.get("boxes", []))}
            boxes = ["{keyword}: page {page} at {left},{top}-{right},{bottom}".format(**box) for box in best.values()]
            cells = [f"{row[measure]:.3f}", row["image_id"].ljust(width), row["uri"] or "", *boxes]
            print(printable("  ".join(cells).rstrip()))
