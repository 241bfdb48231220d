"""Any number of distinct 500 px JPEGs with made-up tags, for timing: python benchmarks/rig/photos.py FOLDER COUNT"""

import csv
import os
import random
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from PIL import Image, ImageOps

DATA = Path(os.environ.get("TAGMINE_DATA", Path(__file__).parents[2] / "../shared/data")).resolve()
WORDS = [f"{a}{b}{c}o" for a in ("ba", "ke", "mi", "lo", "su") for b in ("ra", "ni", "to", "ve") for c in "dgklmnprtz"]


def originals() -> list[Path]:
    found = sorted((DATA / "web-photos").rglob("*.jpg"))
    if not found:
        sys.exit(f"no photos in {DATA / 'web-photos'}: set TAGMINE_DATA")
    return found


def make_photos(folder: Path, count: int) -> Path:
    """Write `folder/N.jpg` and return their manifest. Each is a crop of a real photo; files made before are kept."""
    folder.mkdir(parents=True, exist_ok=True)
    sources = originals()

    def row(number: int) -> tuple[str, str]:
        source = sources[number % len(sources)]
        path = folder / f"{number}.jpg"
        if not path.exists():
            vary(Image.open(source).convert("RGB"), random.Random(number)).save(path, quality=90)
        tags = random.Random(source.name).sample(WORDS, 3) + random.Random(number).sample(WORDS, 2)
        return path.name, ";".join(tags)

    with ThreadPoolExecutor(os.cpu_count()) as threads:
        rows = [("path", "tags"), *threads.map(row, range(count))]
    manifest = folder / f"first-{count}.csv"
    with manifest.open("w", newline="") as stream:
        csv.writer(stream).writerows(rows)
    return manifest


def vary(photo: Image.Image, rng: random.Random, side: int = 500) -> Image.Image:
    share = rng.uniform(0.5, 0.95)
    left, top = rng.uniform(0, 1 - share) * photo.width, rng.uniform(0, 1 - share) * photo.height
    box = (left, top, left + share * photo.width, top + share * photo.height)
    width, height = (round(length * side / max(photo.size)) for length in photo.size)
    crop = photo.resize((width, height), Image.Resampling.BICUBIC, box)
    return ImageOps.mirror(crop) if rng.random() < 0.5 else crop


if __name__ == "__main__":
    print(make_photos(Path(sys.argv[1]), int(sys.argv[2])))
