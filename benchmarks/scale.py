"""The whole job on a million embeddings, against a tenth of that size and against autofaiss with a plain vote.

The data is synthetic: vectors of low intrinsic dimension around topics, with tags of Zipf frequencies.
"""

import argparse
import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from rig.measure import TAGMINE, Measured, manifest, measure, stage_times
from scipy import sparse

WORDS, TOPICS, DIMENSIONS, LATENT = 20_000, 5_000, 384, 48
STEP = 50_000


def draw(count: int, seed: int, dimensions: int = DIMENSIONS) -> tuple[np.ndarray, np.ndarray]:
    """Unit vectors, and five words for each: three of its topic's eight, and two at random."""
    world, rng = np.random.default_rng(0), np.random.default_rng(seed)
    zipf = 1 / np.arange(1, WORDS + 1) / np.sum(1 / np.arange(1, WORDS + 1))
    centres = world.normal(size=(100, LATENT))[world.integers(100, size=TOPICS)] + world.normal(size=(TOPICS, LATENT))
    topic_words, projection = world.choice(WORDS, (TOPICS, 8), p=zipf), world.normal(size=(LATENT, dimensions))
    topics = rng.integers(TOPICS, size=count)
    latent = (centres[topics] + rng.normal(size=(count, LATENT))).astype(np.float32)
    vectors = latent @ projection.astype(np.float32) + 3 * rng.standard_normal((count, dimensions), np.float32)
    own = np.take_along_axis(topic_words[topics], np.argsort(rng.random((count, 8)))[:, :3], 1)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True), np.hstack(
        [own, rng.choice(WORDS, (count, 2), p=zipf)]
    )


def table(prefix: str, first: int, vectors: np.ndarray, words: np.ndarray) -> pa.Table:
    return pa.table(
        {
            "id": [f"{prefix}{number}" for number in range(first, first + len(vectors))],
            "embedding": pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1]),
            "tags": pa.FixedSizeListArray.from_arrays(
                pa.array([f"w{word}" for word in range(WORDS)]).take(words.ravel()), 5
            ),
        }
    )


def write_inputs(folder: Path, size: int) -> None:
    """The same data for each side, in the form that it reads best."""
    if (folder / "tags.npz").exists():
        return
    for name in ("reference", "shards"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    tags = []
    for first in range(0, size, STEP):
        vectors, words = draw(min(STEP, size - first), first + 2)
        pq.write_table(table("r", first, vectors, words), folder / f"shards/{first:09}.parquet", use_dictionary=False)
        np.save(folder / f"reference/{first:09}.npy", vectors)
        tags.append(words)
    vectors, words = draw(size // 10, 1)
    pq.write_table(table("t", 0, vectors, words).drop_columns("tags"), folder / "targets.parquet", row_group_size=STEP)
    np.save(folder / "targets.npy", vectors)
    np.save(folder / "truth.npy", words)
    matrix = sparse.csr_array((np.ones(5 * size, np.float32), np.concatenate(tags).ravel(), 5 * np.arange(size + 1)))
    matrix.sum_duplicates()
    sparse.save_npz(folder / "tags.npz", matrix.sign())


def ours(folder: Path) -> Measured:
    shutil.rmtree(out := folder / "out", ignore_errors=True)
    result = measure(TAGMINE, "run", folder / "shards", "--targets", folder / "targets.parquet", "--out", out)
    index = manifest(out)["index"]
    print(f"tagmine, {folder.name} images: {result}; " + "{factory}, {effort}, recall {recall_at_10}".format(**index))
    given = pq.read_table(out / "annotations").to_pydict()
    pairs = np.array([[int(name[1:]) for name in given[column]] for column in ("image_id", "keyword")])
    print(f"  micro F1 {micro_f1(folder, *pairs):.1f}; {stage_times(out)}", flush=True)
    return result


def micro_f1(folder: Path, targets: np.ndarray, words: np.ndarray) -> float:
    truth = np.load(folder / "truth.npy")
    return (
        200
        * (truth[targets] == words[:, None]).any(axis=1).sum()
        / (len(words) + sum(map(len, map(set, truth.tolist()))))
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--size", type=int, default=1_000_000)
    parser.add_argument("--autofaiss", metavar="PYTHON", help="an interpreter that has autofaiss and scipy")
    parser.add_argument("--give-up", type=int, metavar="N", help="stop the peer at N times tagmine's time")
    arguments = parser.parse_args()
    results = []
    for size in (arguments.size // 10, arguments.size):
        write_inputs(folder := arguments.scratch / str(size), size)
        results.append(ours(folder))
    print(f"ten times the size takes {results[1].seconds / results[0].seconds:.1f}x the time")
    if arguments.autofaiss:
        timeout = arguments.give_up and arguments.give_up * results[1].seconds
        try:
            peer = measure(
                arguments.autofaiss, Path(__file__).parent / "peers/autofaiss_vote.py", folder, timeout=timeout
            )
        except subprocess.TimeoutExpired:
            return print(
                f"autofaiss had not finished after {timeout:.0f} s: tagmine is over {arguments.give_up}x as fast"
            )
        keywords = np.load(folder / "keywords.npy")
        quality = micro_f1(folder, np.nonzero(keywords >= 0)[0], keywords[keywords >= 0])
        print(f"autofaiss and a vote: {peer}; micro F1 {quality:.1f}; {peer.output.strip().splitlines()[-1]}")
        theirs = peer.seconds - json.loads(peer.output.splitlines()[-1])["tuning_s"]  # which is given to it free
        without_audit = results[1].seconds - manifest(folder / "out")["timings"]["Auditing tags"]
        print(
            f"tagmine is {theirs / results[1].seconds:.1f}x as fast, and {theirs / without_audit:.1f}x less its audit"
        )


if __name__ == "__main__":
    main()
