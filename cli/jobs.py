"""The commands `run` and `crawl`."""

import argparse
import gc
from typing import Any

from .options import GROUPS, add_settings, settings_of


def add_commands(commands: Any) -> None:
    inputs = "a folder of images, a manifest, or a glob or folder of manifests"
    parser = commands.add_parser("run", help="give images keywords, and publish the keyword index")
    parser.add_argument("reference", metavar="REFERENCE", help=f"images with tags or captions: {inputs}")
    parser.add_argument("--targets", help="the images to give keywords to (default: the reference itself)")
    parser.add_argument("--out", required=True, help="a folder, or an s3:// or gs:// prefix")
    add_settings(parser, GROUPS)
    parser.set_defaults(handle=_run, beam_args=[])

    parser = commands.add_parser("crawl", help="only fetch the images; `run` with the same OUT reuses them")
    parser.add_argument("input", metavar="INPUT", help=inputs)
    parser.add_argument("--out", required=True, help="a folder, or an s3:// or gs:// prefix")
    add_settings(parser, ["reading", "fetching", "pictures", "running"])
    parser.set_defaults(handle=_crawl, beam_args=[])


def _run(arguments: argparse.Namespace) -> None:
    run_job("run", arguments, arguments.reference, targets=arguments.targets)


def _crawl(arguments: argparse.Namespace) -> None:
    run_job("crawl", arguments, arguments.input)


def run_job(name: str, arguments: argparse.Namespace, source: str, **more: Any) -> None:
    settings, beam_args = settings_of(arguments)
    gc.disable()  # Beam's import makes many objects and no garbage: not scanning them saves half a second
    from ..pipelines import job
    from .terminal import show_progress

    gc.freeze()
    gc.enable()
    with show_progress() as progress:
        beam_args += arguments.beam_args
        snapshot = getattr(job, name)(
            source, out=arguments.out, settings=settings, beam_args=beam_args, progress=progress, **more
        )
    print(summary(snapshot.manifest, arguments.out))


def summary(manifest: dict[str, Any], out: str) -> str:
    from .terminal import printable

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
    lines["Published"] = f"{printable(out)} in {manifest['timings']['total']:.1f} s"
    return "\n".join(f"{name:<10} {text}" for name, text in lines.items())
