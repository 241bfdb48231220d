"""How many altered copies of photos `duplicate_of` links to them, and how many photos it links to others.

python benchmarks/duplicates.py SCRATCH SET

A SET is a folder with reference.csv. The photos that are linked to others are listed, since a set may hold real copies.
"""

import argparse
import csv
from collections.abc import Callable
from pathlib import Path

import pyarrow.parquet as pq
from PIL import Image, ImageDraw, ImageEnhance, ImageOps
from rig.measure import TAGMINE, measure

COPIED = 300


def watermarked(photo: Image.Image) -> Image.Image:
    place, size = (photo.width * 0.55, photo.height * 0.88), photo.width / 16
    ImageDraw.Draw(photo).text(place, "example.com", "white", font_size=size)
    return photo


CHANGES: dict[str, Callable[[Image.Image], Image.Image]] = {
    "recompressed": lambda photo: photo,
    "halved": lambda photo: photo.reduce(2),
    "brighter": lambda photo: ImageEnhance.Brightness(photo).enhance(1.2),
    "watermarked": watermarked,
    "trimmed": lambda photo: ImageOps.crop(photo, min(photo.size) // 50),
    "cropped": lambda photo: ImageOps.crop(photo, min(photo.size) // 10),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("set", type=Path)
    options = parser.parse_args()
    (scratch := options.scratch.resolve()).mkdir(parents=True, exist_ok=True)
    with (options.set / "reference.csv").open(newline="") as file:
        photos = [options.set.resolve() / row["path"] for row in csv.DictReader(file)]
    rows = [(f"{number}", path, "a;b") for number, path in enumerate(photos)]
    for number in range(COPIED):
        for name, change in CHANGES.items():
            change(Image.open(photos[number]).convert("RGB")).save(path := scratch / f"{number}-{name}.jpg", quality=50)
            rows.append((path.stem, path, "a;b"))
    with (scratch / "list.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("id", "path", "tags"), *rows])
    cheap = "--encoder", "classic", "--method", "vote"  # neither plays a part in finding copies
    measure(TAGMINE, "run", scratch / "list.csv", "--out", scratch / "out", *cheap)
    images = pq.read_table(scratch / "out/images", columns=["image_id", "duplicate_of"]).to_pylist()
    original = {row["image_id"]: row["duplicate_of"] or row["image_id"] for row in images}
    for name in CHANGES:
        found = sum(original[f"{number}-{name}"] == original[f"{number}"] for number in range(COPIED))
        print(f"{name}: {found / COPIED:.1%} linked")
    pairs = {tuple(sorted(int(name.partition("-")[0]) for name in pair)) for pair in original.items()}
    others = sorted((one, other) for one, other in pairs if one != other)
    print(f"{len(others)} pairs among {len(photos):,} photos:")
    for one, other in others:
        print(f"  {photos[one]} {photos[other]}")


if __name__ == "__main__":
    main()
