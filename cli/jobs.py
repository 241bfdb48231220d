"""The commands `run` and `crawl`."""

import argparse
import functools
import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from .options import GROUPS, add_settings, settings_of


def add_commands(commands: Any) -> None:
    inputs = "a folder of images, a manifest, or a glob or folder of manifests"
    parser = commands.add_parser(
        "run",
        help="give images keywords, and publish the keyword index",
        usage="%(prog)s REFERENCE [--targets TARGETS] --out OUT [options]",
    )
    parser.add_argument("reference", metavar="REFERENCE", help=f"images with tags or captions: {inputs}")
    parser.add_argument("--targets", help="the images to give keywords to (default: the reference itself)")
    parser.add_argument("--out", required=True, help="a folder, or an s3:// or gs:// prefix")
    add_settings(parser, GROUPS)
    parser.set_defaults(handle=_run, extra=[])

    parser = commands.add_parser(
        "crawl",
        help="only fetch the images; `run` with the same OUT reuses them",
        usage="%(prog)s INPUT --out OUT [options]",
    )
    parser.add_argument("input", metavar="INPUT", help=inputs)
    parser.add_argument("--out", required=True, help="a folder, or an s3:// or gs:// prefix")
    add_settings(parser, ["reading", "fetching", "pictures", "running"])
    parser.set_defaults(handle=_crawl, extra=[])


def _run(arguments: argparse.Namespace) -> None:
    with _importing_beam():
        from ..pipelines.job import run

    _follow(functools.partial(run, arguments.reference, targets=arguments.targets), arguments)


def _crawl(arguments: argparse.Namespace) -> None:
    with _importing_beam():
        from ..pipelines.crawl import crawl

    _follow(functools.partial(crawl, arguments.input), arguments)


@contextmanager
def _importing_beam() -> Iterator[None]:
    """That makes many objects and no garbage: never scanning them saves half a second."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _follow(job: Callable[..., Any], arguments: argparse.Namespace) -> None:
    from .progress import show_progress
    from .summary import summary

    settings, beam_args = settings_of(arguments)
    with show_progress() as progress:
        snapshot = job(out=arguments.out, settings=settings, beam_args=beam_args + arguments.extra, progress=progress)
    print(summary(snapshot.manifest, arguments.out))
