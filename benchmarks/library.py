"""What reading a photo library's keywords adds to `tagmine crawl`, and how it compares with `exiftool -csv`.

python benchmarks/library.py SCRATCH [--count 10000] [--sides 500 4032] [--repeats 5]

exiftool gives each photo five keywords, in IPTC and in XMP, flat and as a hierarchy. The described photos also get a
caption in both, and a camera's EXIF. Large photos repeat, as hard links, to save the disk; `crawl` checks every one.
"""

import argparse
import csv
import io
import json
import os
import random
import shutil
import statistics
import subprocess
from pathlib import Path

from PIL import Image
from rig.measure import TAGMINE, manifest, measure
from rig.photos import WORDS, originals, vary

LARGE, DISTINCT_LARGE = 1000, 100
CAMERA = {"Make": "Acme", "Model": "Zoom 3", "Orientation#": 1, "ISO": 200, "FNumber": 4, "ExposureTime": 0.004}
CAMERA |= {"FocalLength": 35, "DateTimeOriginal": "2020:06:01 12:00:00", "LensModel": "35mm F2", "Artist": "A. Lens"}
# The fastest way found: -fast2 skips trailers and maker notes, and IgnoreTags all that is not asked for.
EXIFTOOL = ["exiftool", "-csv", "-q", "-n", "-fast2", "--composite", "-api", "IgnoreTags=all", "-Subject", "-Keywords"]
EXIFTOOL += ["-HierarchicalSubject", "-Description", "-Caption-Abstract"]


def make_library(folder: Path, count: int, side: int, is_described: bool) -> None:
    folder.mkdir(parents=True)
    sources, distinct, jobs = originals(), min(count, DISTINCT_LARGE) if side > LARGE else count, []
    for number in range(distinct):
        rng, path = random.Random(number), folder / f"{number}.jpg"
        vary(Image.open(sources[number % len(sources)]).convert("RGB"), rng, side).save(path, quality=90)
        tags = rng.sample(WORDS, 5)
        caption = f"A {tags[0]} beside a {tags[1]}"
        fields = {"XMP:Subject": tags, "IPTC:Keywords": tags, "XMP:HierarchicalSubject": [f"things|{t}" for t in tags]}
        if is_described:
            fields |= {"XMP:Description": caption, "IPTC:Caption-Abstract": caption}
            fields |= {f"EXIF:{name}": value for name, value in CAMERA.items()}
        jobs.append({"SourceFile": str(path), **fields})
    (listing := folder.with_suffix(".json")).write_text(json.dumps(jobs))
    subprocess.run(["exiftool", "-q", "-overwrite_original", f"-json={listing}", folder], check=True)
    for number in range(distinct, count):
        os.link(folder / f"{number % distinct}.jpg", folder / f"{number}.jpg")


def crawl(source: Path, out: Path) -> tuple[float, float]:
    """Returns the seconds of the whole command, and of its stage that reads the rows."""
    shutil.rmtree(out, ignore_errors=True)
    return measure(TAGMINE, "crawl", source, "--out", out).seconds, manifest(out)["timings"]["Reading rows"]


def compare_readers(folder: Path, repeats: int) -> None:
    ours, theirs = [], []
    for _ in range(repeats):
        ours.append(measure(TAGMINE, "inspect", "--rows", folder))
        theirs.append(measure(*EXIFTOOL, folder))
    found = {row["uri"]: row["tags"] for row in map(json.loads, ours[0].output.splitlines())}
    rows = csv.DictReader(io.StringIO(theirs[0].output))
    assert found == {row["SourceFile"]: [*row["Subject"].split(", "), "things"] for row in rows}
    own, peer = (statistics.median(each.seconds for each in side) for side in (ours, theirs))
    print(f"  inspect --rows {own:.2f} s, exiftool -csv {peer:.2f} s: {peer / own:.1f}x", flush=True)


def compare_crawls(folder: Path, repeats: int) -> None:
    """Crawls the folder, and a bare list of the same files, whose metadata is not read."""
    (bare := folder.with_suffix(".txt")).write_text("".join(f"{path}\n" for path in sorted(folder.iterdir())))
    runs = [[crawl(source, folder.with_suffix(".out")) for source in (bare, folder)] for _ in range(repeats)]
    (before, stage_before), (after, stage_after) = (
        map(statistics.median, zip(*side, strict=True)) for side in zip(*runs, strict=True)
    )
    print(f"  crawl of a bare list {before:.2f} s, of the folder {after:.2f} s: {after / before - 1:+.1%}")
    print(f"  of which reading rows {stage_before:.2f} s and {stage_after:.2f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--sides", type=int, nargs="+", default=[500, 4032])
    parser.add_argument("--repeats", type=int, default=5, help="for small photos; large ones are timed once")
    options = parser.parse_args()
    for side, kind in [(min(options.sides), "tagged"), *((side, "described") for side in options.sides)]:
        if not (folder := options.scratch.resolve() / f"{options.count}-{kind}-{side}").exists():
            make_library(folder, options.count, side, kind == "described")
        print(f"{options.count:,} {kind} photos of {side:,} px")
        for compare in (compare_readers, compare_crawls):
            compare(folder, 1 if side > LARGE else options.repeats)


if __name__ == "__main__":
    main()
