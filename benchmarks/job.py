"""The default job on 500 px photos at several sizes: a first run, an unchanged rerun, 1% more photos, and the other
commands. With --corel, Corel5k's memory, rerun and quality."""

import argparse
import shutil
from pathlib import Path

from measure import TAGMINE, manifest, measure, stage_times
from photos import DATA, make_photos

from tagmine.index.keywords import open_index


def first_and_again(name: str, out: Path, *arguments: object) -> float:
    shutil.rmtree(out, ignore_errors=True)
    first = measure(TAGMINE, "run", *arguments, "--out", out)
    print(f"{name}: {first}, {manifest(out)['counts']['encoded'] / first.seconds:.0f} images/s\n  {stage_times(out)}")
    again = measure(TAGMINE, "run", *arguments, "--out", out)
    print(f"  unchanged: {again}, {again.seconds / first.seconds:.1%} of the first", flush=True)
    return first.seconds


def photos(scratch: Path, count: int) -> None:
    out, listed = scratch / f"out-{count}", make_photos(scratch / "photos", count)
    first = first_and_again(f"{count} photos", out, listed)
    more = measure(TAGMINE, "run", make_photos(scratch / "photos", count + max(1, count // 100)), "--out", out)
    print(f"  1% more: {more}, {more.seconds / first:.1%} of the first\n  {stage_times(out)}")
    hit = measure(TAGMINE, "query", out, "--image", scratch / "photos/0.jpg")
    others = {
        "inspect": ["inspect", listed],
        "query": ["query", out, "--any", *open_index(out).keywords()["keyword"][:2].to_pylist()],
        "report": ["report", out],
        "evaluate": ["evaluate", out, "--truth", listed],
    }
    seconds = {"query --image": hit.seconds} | {name: measure(TAGMINE, *rest).seconds for name, rest in others.items()}
    print("  " + ", ".join(f"{name} {time:.1f} s" for name, time in seconds.items()), flush=True)


def corel(scratch: Path) -> None:
    data, out = DATA / "corel5k", scratch / "out-corel5k"
    protocol = ["--vocabulary", data / "vocabulary.txt", "--min-score", 0]
    first_and_again("Corel5k", out, data / "reference.csv", "--targets", data / "targets.csv", *protocol)
    print(measure(TAGMINE, "evaluate", out, "--truth", data / "truth.csv").output)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--sizes", type=int, nargs="*", default=[50, 5000, 20_000, 50_000])
    parser.add_argument("--corel", action="store_true")
    arguments = parser.parse_args()
    measure(TAGMINE, "run", make_photos(arguments.scratch / "photos", 8), "--out", arguments.scratch / "warm-up")
    if arguments.corel:
        corel(arguments.scratch)
    for count in arguments.sizes:
        photos(arguments.scratch, count)


if __name__ == "__main__":
    main()
