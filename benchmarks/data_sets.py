"""Peak memory and speed of reading made-up data sets of the real ones' shapes and sizes. Fails if a label is lost.

python benchmarks/data_sets.py [--scale 1] [--sets coco open-images unsplash]
"""

import argparse
import json
import multiprocessing
import sys
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from long_list import read


def write_lines(path: Path, *pieces: Iterable[str]) -> None:
    with path.open("w") as file:
        for lines in pieces:
            file.writelines(lines)


def json_list(key: str, items: Iterable[str]) -> Iterator[str]:
    yield f', "{key}": ['
    yield from ("," * bool(number) + item for number, item in enumerate(items))
    yield "]"


def write_coco(folder: Path, images: int) -> int:
    """Like train2017, with seven outlined objects and five captions an image. Each writer returns its labels."""
    url = "http://images.cocodataset.org/train2017"
    listed = [
        json.dumps({"id": n, "file_name": f"{n:012}.jpg", "coco_url": f"{url}/{n:012}.jpg"}) for n in range(images)
    ]
    outline = f'"segmentation": [{[round(n * 7.31, 2) for n in range(60)]}], "bbox": [1.5, 2.5, 30.25, 40.75]'
    objects = (f'{{{outline}, "image_id": {n % images}, "category_id": {n // images}}}' for n in range(7 * images))
    categories = json_list("categories", (json.dumps({"id": n, "name": f"thing {n}"}) for n in range(80)))
    captions = (
        f'{{"image_id": {n % images}, "caption": "A photo of thing {n} on a table."}}' for n in range(5 * images)
    )
    for task, annotations, more in (("instances", objects, categories), ("captions", captions, [])):
        lists = json_list("images", listed), json_list("annotations", annotations), more
        write_lines(folder / f"{task}_train2017.json", ['{"info": {}'], *lists, ["}"])
    return 7 * images


def write_open_images(folder: Path, images: int) -> int:
    """Like the training images that have boxes, with six positive and six negative labels an image."""
    write_lines(folder / "class-descriptions.csv", (f"/m/{n:05x},Class {n}\n" for n in range(20_000)))
    site = "https://www.flickr.com/photos/someone"
    rows = (
        f"{n:016x},train,{site}/{n}_o.jpg,{site}/{n},CC BY,Someone,A title,{site}/{n}_z.jpg\n" for n in range(images)
    )
    header = "ImageID,Subset,OriginalURL,OriginalLandingURL,License,Author,Title,Thumbnail300KURL\n"
    write_lines(folder / "train-images.csv", [header], rows)
    labels = (f"{n // 12:016x},verification,/m/{n * 7 % 20_000:05x},{n % 2}\n" for n in range(12 * images))
    write_lines(folder / "train-annotations-human-imagelabels.csv", ["ImageID,Source,LabelName,Confidence\n"], labels)
    return 6 * images


def write_unsplash(folder: Path, images: int) -> int:
    """Like Unsplash Lite, with 108 keywords a photo."""
    rows = (f"p{n}\thttps://images.unsplash.com/photo-{n}\tA photo\n" for n in range(images))
    write_lines(folder / "photos.tsv000", ["photo_id\tphoto_image_url\tai_description\n"], rows)
    keywords = (f"p{n // 108}\tword {n % 25_000}\t{40 + n % 59_999 / 1000}\t\tf\n" for n in range(108 * images))
    header = "photo_id\tkeyword\tai_service_1_confidence\tai_service_2_confidence\tsuggested_by_user\n"
    write_lines(folder / "keywords.tsv000", [header], keywords)
    return 108 * images


SETS = {
    "coco": (write_coco, 118_287),
    "open-images": (write_open_images, 1_743_042),
    "unsplash": (write_unsplash, 25_000),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="times the real number of images")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    arguments = parser.parse_args()
    print(f"{'set':<12}{'images':>11}{'tags':>12}{'files MB':>10}{'CPU s':>7}{'peak MB':>9}")
    # A process for each step, so that writing the files does not count towards the peak of reading them.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for name in arguments.sets:
            write, images = SETS[name][0], round(SETS[name][1] * arguments.scale)
            with tempfile.TemporaryDirectory() as folder:
                wanted = pool.submit(write, Path(folder), images).result()
                _, tags, seconds, peak = pool.submit(read, Path(folder)).result()
                size = sum(path.stat().st_size for path in Path(folder).iterdir())
            print(f"{name:<12}{images:>11,}{tags:>12,}{size / 1e6:>10,.0f}{seconds:>7.1f}{peak / 1e6:>9,.0f}")
            if tags != wanted:
                sys.exit(f"{name}: expected {wanted:,} tags")


if __name__ == "__main__":
    main()
