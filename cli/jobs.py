"""Defines the commands `run`, `tag` and `crawl`."""

import argparse
import functools
import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ..features.encoders.settings import DEVICE_HELP, DEVICES
from .options import GROUPS, add_settings, given_options, settings_of

COMMANDS = ("run", "tag", "crawl")


def add_commands(commands: Any) -> None:
    inputs = "a folder of images, a manifest, or a glob or folder of manifests"
    parser = commands.add_parser(
        "run",
        help="give images keywords, and publish the keyword index",
        usage="%(prog)s REFERENCE [--targets TARGETS] --out OUT [options]",
    )
    parser.add_argument("reference", metavar="REFERENCE", help=f"images with tags or captions: {inputs}")
    parser.add_argument("--targets", help="the images to give keywords to (default: the reference itself)")
    _add_output(parser)
    add_settings(parser, GROUPS)
    parser.set_defaults(handle=_run, extra=[])

    parser = commands.add_parser(
        "tag",
        help="give images keywords with the model of an earlier run",
        usage="%(prog)s MODEL INPUT --out OUT [options]",
    )
    parser.add_argument("model", metavar="MODEL", help="an output folder of `run`, or a copy of its model/ folder")
    parser.add_argument("input", metavar="INPUT", help=inputs)
    _add_output(parser)
    group = parser.add_argument_group("in place of the model's own", argument_default=argparse.SUPPRESS)
    group.add_argument("--top-k", type=int, metavar="N", help="the most keywords that an image gets")
    group.add_argument("--min-score", type=float, metavar="P", help="drop less likely keywords")
    group.add_argument("--encoder", metavar="FILE.onnx", help="where the model's ONNX encoder lies now")
    group.add_argument("--weights", metavar="FOLDER", help="where its encoder's weights lie now")
    parser.add_argument("--device", choices=DEVICES, default=argparse.SUPPRESS, help=f"{DEVICE_HELP} (default: auto)")
    add_settings(parser, ["reading", "fetching", "running", "reviewing"])
    parser.set_defaults(handle=_tag, extra=[])

    parser = commands.add_parser(
        "crawl",
        help="only fetch the images; `run` with the same OUT reuses them",
        usage="%(prog)s INPUT --out OUT [options]",
    )
    parser.add_argument("input", metavar="INPUT", help=inputs)
    _add_output(parser)
    add_settings(parser, ["reading", "fetching", "pictures", "running"])
    parser.set_defaults(handle=_crawl, extra=[])


def _add_output(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", required=True, help="a folder, or an s3:// or gs:// prefix")
    parser.add_argument("--json", action="store_true", help="print progress and the summary as JSON, an event a line")


def _run(arguments: argparse.Namespace) -> None:
    with _importing_beam():
        from ..pipelines.job import run

    _follow(functools.partial(run, arguments.reference, targets=arguments.targets), arguments)


def _tag(arguments: argparse.Namespace) -> None:
    with _importing_beam():
        from ..pipelines.tag import tag

    given = given_options(arguments)[0]
    options = {name: given[name] for name in ("top_k", "min_score", "encoder", "weights", "device") if name in given}
    _follow(functools.partial(tag, arguments.model, arguments.input, **options), arguments)


def _crawl(arguments: argparse.Namespace) -> None:
    with _importing_beam():
        from ..pipelines.crawl import crawl

    _follow(functools.partial(crawl, arguments.input), arguments)


@contextmanager
def _importing_beam() -> Iterator[None]:
    """Keeps the garbage collector off the objects that the block makes.

    Importing Beam makes many objects and no garbage, so never scanning them saves half a second.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _follow(job: Callable[..., Any], arguments: argparse.Namespace) -> None:
    """Runs a job, shows its progress, and prints its summary."""
    from .progress import print_event, show_progress
    from .summary import summary, summary_event

    settings, beam_args = settings_of(arguments)
    with show_progress(as_json=arguments.json) as progress:
        snapshot = job(out=arguments.out, settings=settings, beam_args=beam_args + arguments.extra, progress=progress)
    if arguments.json:
        print_event("summary", summary_event(snapshot.manifest, snapshot.out))
    else:
        print(summary(snapshot.manifest, arguments.out))
