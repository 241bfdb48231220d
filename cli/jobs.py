"""The commands `run` and `crawl`."""

import argparse
import functools
import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from .options import GROUPS, add_settings, settings_of
from .terminal import printable


def add_commands(commands: Any) -> None:
    inputs = "a folder of images, a manifest, or a glob or folder of manifests"
    parser = commands.add_parser("run", help="give images keywords, and publish the keyword index")
    parser.add_argument("reference", metavar="REFERENCE", help=f"images with tags or captions: {inputs}")
    parser.add_argument("--targets", help="the images to give keywords to (default: the reference itself)")
    parser.add_argument("--out", required=True, help="a folder, or an s3:// or gs:// prefix")
    add_settings(parser, GROUPS)
    parser.set_defaults(handle=_run, extra=[])

    parser = commands.add_parser("crawl", help="only fetch the images; `run` with the same OUT reuses them")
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

    settings, beam_args = settings_of(arguments)
    with show_progress() as progress:
        snapshot = job(out=arguments.out, settings=settings, beam_args=beam_args + arguments.extra, progress=progress)
    print(summary(snapshot.manifest, arguments.out))


def summary(manifest: dict[str, Any], out: str) -> str:

    def listing(counts: dict[str, int], most: int) -> str:
        named = [f"{printable(name) or '(none)'} {count:,}" for name, count in counts.items()]
        return ", ".join(named[:most]) + (", ..." if len(named) > most else "")

    counts, lines = manifest["counts"], {}
    for collection, statuses in counts["rows"].items():
        failed = {status: count for status, count in statuses.items() if status != "ok"}
        name = collection.capitalize() if manifest["command"] == "run" else "Images"
        lines[name] = f"{statuses['ok']:,} of {sum(statuses.values()):,} rows ok"
        lines[name] += f"; failed: {listing(failed, 20)}" if failed else ""
    if counts["failing_hosts"]:
        lines["Failed at"] = listing(counts["failing_hosts"], 5)
    lines["New work"] = f"{counts['requested']:,} URLs requested"
    if manifest["command"] == "run":
        lines["New work"] += f", {counts['encoded']:,} images encoded"
        lines["Encoder"] = manifest["encoder"]
        lines["Keywords"] = (
            f"{counts['keywords']:,} keywords, {counts['pairs']:,} index rows, {counts['annotated']:,} images annotated"
        )
        if unseen := manifest["vocabulary"]["unseen"]:
            lines["Left out"] = (
                f"{len(unseen):,} listed words that no reference image has: {printable(', '.join(unseen[:5]))}"
            )
    lines["Published"] = f"{printable(out)} in {manifest['timings']['total']:.1f} s"
    return "\n".join(f"{name:<10} {text}" for name, text in lines.items())
