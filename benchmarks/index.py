"""The index's build and search against autofaiss's, on real vectors: DINOv2's for 50 patches of each of 4,000 photos.

The queries are patches of 250 other photos, as targets are other photos than the reference's.
"""

import argparse
import json
import random
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import faiss
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from rig.measure import TAGMINE, manifest, measure
from rig.photos import DATA

from tagmine.features.encoders import dinov2
from tagmine.features.encoders.settings import EncoderSettings
from tagmine.index.reference import ShardedReference
from tagmine.model import encoders
from tagmine.model.published import open_published
from tagmine.store.columns import images_of
from tagmine.store.process import cores
from tagmine.store.shards import read_shard
from tagmine.store.snapshot import open_snapshot

DIMENSIONS = 384
BUILD = ("Training the index", "Filling the index", "Measuring recall")


def patch_vectors(photos: list[Path], each: int) -> np.ndarray:
    settings = encoders.resolve(EncoderSettings("dinov2"))
    cut, name = dinov2.patches(settings), dinov2.identity(settings) + " tokens"
    network = dinov2.CHECKPOINT.network(
        settings, "dinov2", name, lambda graph, weights: graph.normalise(dinov2.late_tokens(cut, graph, weights)[0])
    )

    def tokens(number: int) -> np.ndarray:
        chosen = 1 + np.random.default_rng(number).choice(128, each, replace=False)  # every grid has that many
        return network.run([photos[number].read_bytes()], cut.cut).reshape(-1, DIMENSIONS)[chosen]

    with ThreadPoolExecutor(cores()) as pool:
        return np.concatenate(list(pool.map(tokens, range(len(photos)))))


def write_inputs(folder: Path, count: int) -> None:
    photos = sorted(path for name in ("corel5k", "nuswide", "flickr8k") for path in (DATA / name).rglob("*.jp*g"))
    random.Random(0).shuffle(photos)
    for name, chosen, each in (("reference", photos[250 : 250 + count // 50], 50), ("targets", photos[:250], 20)):
        if not (folder / f"{name}.parquet").exists():
            write_vectors(folder / f"{name}.parquet", patch_vectors(chosen, each))


def write_vectors(path: Path, vectors: np.ndarray) -> None:
    columns = {
        "id": [f"{path.stem}{number}" for number in range(len(vectors))],
        "embedding": pa.FixedSizeListArray.from_arrays(vectors.ravel(), DIMENSIONS),
        "tags": [f"word{number % 100}" for number in range(len(vectors))],
    }
    pq.write_table(pa.table(columns), path, row_group_size=20_000)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--size", type=int, default=200_000)
    parser.add_argument("--autofaiss", metavar="PYTHON", help="an interpreter that has autofaiss")
    arguments = parser.parse_args()
    folder = arguments.scratch / f"patches-{arguments.size}"
    (folder / "reference").mkdir(parents=True, exist_ok=True)
    write_inputs(folder, arguments.size)

    shutil.rmtree(out := folder / "out", ignore_errors=True)
    inputs = [folder / "reference.parquet", "--targets", folder / "targets.parquet"]
    measure(TAGMINE, "run", *inputs, "--encoder", "dinov2", "--method", "vote", "--out", out)
    build = sum(manifest(out)["timings"].get(title, 0) for title in BUILD)
    published = open_published(open_snapshot(out))
    reference = ShardedReference(stored := published.files.reference)
    queries, everything = images_of(read_shard(published.targets), stored.words), reference.sample(reference.size)
    nearest = faiss.knn(queries.vectors, everything.vectors, 10, faiss.METRIC_INNER_PRODUCT)[1]
    seconds = []
    for _ in range(4):
        started = time.perf_counter()
        found = reference.search(queries, 10)[0]
        seconds.append(time.perf_counter() - started)
    recall = (found[:, :, None] == everything.keys[nearest][:, None, :]).sum() / nearest.size
    rate, name = len(queries) / min(seconds), f"{manifest(out)['index']['factory']}, {stored.effort}"
    print(f"tagmine ({name}): build {build:.1f} s, {rate:,.0f} queries/s at recall@10 {recall:.3f}", flush=True)

    if arguments.autofaiss:  # on the same vectors: centred, and of unit length
        for name, array in (("reference/0", everything.vectors), ("queries", queries.vectors), ("nearest", nearest)):
            np.save(folder / f"{name}.npy", array)
        output = measure(arguments.autofaiss, Path(__file__).parent / "peers/autofaiss_index.py", folder, recall).output
        peer = json.loads(output.splitlines()[-1])
        print(
            "autofaiss ({index}): build {build:.1f} s, {rate:,.0f} queries/s at recall@10 {recall:.3f}".format(**peer)
        )
        print(f"the build is {peer['build'] / build:.1f}x as fast, and the search {rate / peer['rate']:.1f}x")


if __name__ == "__main__":
    main()
