"""Every feature, as a whole command and through the Python API, on collections of several sizes."""

import argparse
import functools
import json
import os
import shutil
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from huggingface_hub.constants import HF_HOME
from rig.collection import CAMERA, make_collection
from rig.measure import TAGMINE, manifest, measure, stage_times

from tagmine.api import (
    EncoderSettings,
    ReadSettings,
    Settings,
    crawl,
    diff,
    export,
    open_index,
    run,
    search,
    search_image,
    tag,
    why,
)
from tagmine.evaluation.evaluate import evaluate
from tagmine.mining.registry import METHODS
from tagmine.sources.inspection import inspect
from tagmine.store.upkeep.garbage import collect_garbage
from tagmine.web.report import write_report

TWICE = 5000  # a larger first run is not repeated through the API: it is the same function, less the imports


def timed(call: Callable[[], object]) -> str:
    started = time.perf_counter()
    call()
    return f"{time.perf_counter() - started:.2f} s"


def emptied(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    return folder


def compare(name: str, command: list[object], call: Callable[[], object] | None) -> None:
    print(f"  {name}: command {measure(TAGMINE, *command)}; API {timed(call) if call else 'not run'}", flush=True)


def features(photos: Path, scratch: Path, count: int, side: int, size: int | None) -> None:
    step, (out, other) = max(1, count // 100), (scratch / f"{name}-{count}-{side}" for name in ("command", "api"))
    listed, more, most = (make_collection(photos, count + step * extra, side) for extra in range(3))
    settings = Settings(encoding=EncoderSettings(image_size=size))
    options = ["--out", out, *(["--image-size", size] if size else [])]
    print(f"{count:,} photos of {side} px")

    compare("inspect", ["inspect", listed], lambda: inspect(str(listed), ReadSettings()))
    compare("crawl", ["crawl", listed, "--out", emptied(out)], functools.partial(crawl, listed, out=emptied(other)))
    for folder in (out, other):
        emptied(folder)
    compare(
        "run",
        ["run", listed, *options],
        (lambda: run(listed, out=other, settings=settings)) if count <= TWICE else None,
    )
    print(f"    {stage_times(out)}")
    compare("run, unchanged", ["run", listed, *options], lambda: run(listed, out=out, settings=settings))
    compare("run, 1% more", ["run", more, *options], lambda: run(most, out=out, settings=settings))
    print(f"    {stage_times(out)}")

    compare("diff", ["diff", out], lambda: diff(out))
    if count <= TWICE:
        places = [emptied(scratch / f"tagged-{name}") for name in ("command", "api")]
        compare("tag", ["tag", out, listed, "--out", places[0]], lambda: tag(out, listed, out=places[1]))

    words = open_index(out).keywords()["keyword"][:2].to_pylist()
    image, new = open_index(out).search(words[0])["image_id"][0].as_py(), make_collection(scratch / "new", 1, 400)
    compare("keywords", ["keywords", out], lambda: open_index(out).keywords())
    compare("query", ["query", out, *words], lambda: open_index(out).search(words))
    compare(
        "query --image",
        ["query", out, "--image", new.with_name("0.jpg")],
        lambda: search_image(out, new.with_name("0.jpg")),
    )
    compare("why", ["why", out, image, words[0]], lambda: why(out, image, words[0]))
    text = "a dog on the beach"
    compare("search", ["search", out, text], lambda: search(out, text))
    for kind in ("csv", "files"):
        places = [emptied(scratch / f"exported-{name}") for name in ("command", "api")]
        command = ["export", out, "--to", places[0], "--format", kind]
        compare(f"export, {kind}", command, functools.partial(export, out, to=places[1], format=kind))
    compare("gc", ["gc", out], lambda: collect_garbage(out))
    compare("report", ["report", out], lambda: write_report(out))
    compare("evaluate", ["evaluate", out, "--truth", listed], lambda: evaluate(out, listed))
    print(f"  {json.dumps(manifest(out)['counts'])}", flush=True)


def methods(out: Path, size: int | None) -> None:
    """Each method on the last run's input, whose vectors it reuses."""
    settings, listed = Settings(encoding=EncoderSettings(image_size=size)), manifest(out)["inputs"]["reference"]
    for name in [*METHODS][::-1]:
        timings = run(
            listed, out=out, settings=replace(settings, mining=replace(settings.mining, method=name))
        ).manifest["timings"]
        print(
            f"  {name}: fitting {timings['Fitting the method']:.1f} s, annotating {timings['Annotating']:.1f} s",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--sizes", type=int, nargs="*", default=[50, 5000, 50_000], help="of 500 px photos")
    parser.add_argument("--camera", type=int, nargs="*", default=[200], help="sizes of 12-megapixel photos")
    parser.add_argument("--methods", type=int, nargs="*", default=[5000], help="the sizes to time every method at")
    parser.add_argument("--image-size", type=int, metavar="PX", help="a small one shows the other stages sooner")
    options = parser.parse_args()
    scratch, size = options.scratch, options.image_size
    # A cache of its own, or the first runs' times would depend on the words that this machine has read before.
    os.environ |= {"XDG_CACHE_HOME": str(emptied(scratch / "cache").resolve()), "HF_HOME": HF_HOME}
    run(
        make_collection(scratch / "500", 8),
        out=emptied(scratch / "warm-up"),
        settings=Settings(encoding=EncoderSettings(image_size=size)),
    )
    for side, counts in ((500, options.sizes), (CAMERA, options.camera)):
        for count in counts:
            features(scratch / str(side), scratch, count, side, size)
            if side == 500 and count in options.methods:
                methods(scratch / f"command-{count}-{side}", size)


if __name__ == "__main__":
    main()
