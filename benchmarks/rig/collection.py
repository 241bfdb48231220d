"""Any number of distinct photos with tags as the web gives them, for timing the whole job."""

import csv
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

from tagmine.store.process import cores

from .photos import DATA, vary

SOURCES = ("nuswide/reference.csv", "flickr8k/reference.csv")  # raw Flickr tags; captions
CAMERA = 4032


def make_collection(folder: Path, count: int, side: int = 500) -> Path:
    """Write `folder/N.jpg` and return their manifest. Files made before are kept.

    Each is a crop of a real photo, with its caption or most of its tags, and three tags from a long tail.
    """
    folder.mkdir(parents=True, exist_ok=True)
    sources = [(name, row) for name in SOURCES for row in csv.DictReader((DATA / name).read_text().splitlines())]
    random.Random(0).shuffle(sources)

    def make(number: int) -> list[str]:
        (name, row), path = sources[number % len(sources)], folder / f"{number}.jpg"
        if not path.exists():
            photo = vary(Image.open((DATA / name).parent / row["path"]).convert("RGB"), random.Random(number), side)
            grain = np.random.default_rng(number).integers(-6, 7, (photo.height, photo.width, 1), np.int16)
            Image.fromarray((photo + grain).clip(0, 255).astype(np.uint8)).save(
                path, quality=90
            )  # as large as real ones
        rng = random.Random(-number)
        tags = [tag for tag in row.get("tags", "").split(";") if rng.random() < 0.7]
        tags += [f"tag{int(100_000 ** rng.random())}x" for _ in range(3)]
        return [path.name, ";".join(tags), row.get("caption", "")]

    manifest = folder / f"first-{count}.csv"
    with manifest.open("w", newline="") as stream, ThreadPoolExecutor(cores()) as pool:
        csv.writer(stream).writerows([["path", "tags", "caption"], *pool.map(make, range(count))])
    return manifest
