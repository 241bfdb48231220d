"""How well an encoder's vectors predict a reference's own tags, at several image sizes. It reads no truth file."""

import argparse
import csv
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from rig.photos import DATA

from tagmine.features.encoders.settings import EncoderSettings
from tagmine.model import encoders
from tagmine.store.images import unit
from tagmine.store.process import cores

RIDGE = 0.2


def tag_matrix(rows: list[dict[str, str]]) -> np.ndarray:
    """(images, words) for the words of at least four images."""
    tags = [set(row["tags"].split(";")) - {""} for row in rows]
    words = sorted(word for word, count in Counter(word for some in tags for word in some).items() if count >= 4)
    return np.array([[word in some for word in words] for some in tags], np.float32)


def held_out(vectors: np.ndarray, tags: np.ndarray) -> str:
    """Leave-one-out kernel ridge, in closed form, scored with five words an image."""
    vectors = unit(vectors - vectors.mean(axis=0))
    inverse = np.linalg.inv(np.exp(2 * (vectors @ vectors.T - 1)) + RIDGE * np.eye(len(vectors)))
    scores = tags - inverse @ (tags - tags.mean(axis=0)) / np.diag(inverse)[:, None]
    given = scores >= np.sort(scores, axis=1)[:, [-5]]
    hits, counts = (given * tags).sum(axis=0), tags.sum(axis=0)
    precision, recall = np.mean(hits / np.maximum(given.sum(axis=0), 1)), np.mean(hits / counts)
    ranked = np.take_along_axis(tags, np.argsort(-scores, axis=0), axis=0)
    average_precision = (ranked * ranked.cumsum(axis=0) / np.arange(1, len(tags) + 1)[:, None]).sum(axis=0) / counts
    return (
        f"F1 {200 * precision * recall / (precision + recall):.1f}, "
        f"micro F1 {200 * hits.sum() / (given.sum() + tags.sum()):.1f}, mAP {100 * average_precision.mean():.1f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="+", type=int, metavar="PX")
    parser.add_argument("--encoder", default="dinov2")
    parser.add_argument("--manifest", type=Path, default=DATA / "corel5k/reference.csv")
    parser.add_argument("--every", type=int, default=3, metavar="N", help="use every Nth row")
    options = parser.parse_args()
    with options.manifest.open(newline="") as stream:
        rows = list(csv.DictReader(stream))[:: options.every]
    files = [[(options.manifest.parent / row["path"]).read_bytes()] for row in rows]
    for size in options.sizes:
        encoder = encoders.load(encoders.resolve(EncoderSettings(options.encoder, size)))
        with ThreadPoolExecutor(cores()) as threads:
            vectors = np.vstack([encoded.vectors for encoded in threads.map(encoder.encode, files)])
        print(f"{size} px: {held_out(vectors, tag_matrix(rows))}")


if __name__ == "__main__":
    main()
