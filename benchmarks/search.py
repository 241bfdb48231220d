"""Free-text search and search by image: how often a caption finds its photo, and speed and recall on a million targets.

python benchmarks/search.py SCRATCH SET [--size N]

SET is a folder with reference.csv, targets.csv and target-texts.csv, which has a caption for each target.
"""

import argparse
import csv
import os
import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
from rig.measure import TAGMINE, measure

from tagmine.api import open_searcher
from tagmine.index.target_shards import TargetShard
from tagmine.model.phrases import PhraseReader
from tagmine.model.preparing import Centring
from tagmine.model.published import open_published
from tagmine.store import files
from tagmine.store.columns import pack
from tagmine.store.shards import name_piece
from tagmine.store.snapshot import open_snapshot
from tagmine.store.work import Work

SHARD, QUERIES = 20_000, 100  # a run puts about this many of SigLIP's vectors in a shard


def captions(out: Path, texts: dict[str, str]) -> None:
    searcher = open_searcher(out)
    found = {name: searcher.text(text, top=10).images["image_id"].to_pylist() for name, text in texts.items()}
    first, among = (statistics.mean(name in hits[:top] for name, hits in found.items()) for top in (1, 10))
    print(f"{len(texts):,} captions find their photo first {first:.1%} of the time, and in the top ten {among:.1%}")


def blend(out: Path, reader: PhraseReader, size: int) -> None:
    """Swaps the run's index of targets for one of blends of three real photos' vectors. None is encoded or tagged."""
    snapshot, work, rng = open_snapshot(out), Work(str(out)), np.random.default_rng(0)
    published = open_published(snapshot)
    real = reader.uncentred(published.context().reference.sample(size).vectors)
    centring, targets, indexes, seconds = Centring.read(published.files.trained), [], [], 0.0
    for first in range(0, size, SHARD):
        blends = sum(np.float32(share) * real[rng.integers(len(real), size=SHARD)] for share in (0.5, 0.3, 0.2))
        keys, vectors = np.arange(first, first + SHARD), pack(centring.vectors(blends).astype(np.float16))
        names = {"image_id": [[f"{n:016}"] for n in keys], "uri": [[f"https://example.org/{n:040}.jpg"] for n in keys]}
        targets.append(work.put_keyed("targets", pa.table({"key": keys, "vector": vectors, **names})))
        started = time.perf_counter()
        indexes.append(work.put("target_index", TargetShard.of_targets(targets[-1]).with_codes(), ".arrow"))
        seconds += time.perf_counter() - started
        files.remove(targets[-1].location)
    print(f"{size:,} targets: indexed in {seconds:.1f} s on one core, in {sum(p.size for p in indexes) / 1e9:.2f} GB")
    both = {"targets": targets, "target_index": indexes}
    listed = work.put_data(
        "searchable", {kind: [name_piece(p, work.folder) for p in own] for kind, own in both.items()}
    )
    manifest = snapshot.manifest | {"searchable": work.name_of(listed.location), "blends": size}
    files.write_json(str((out / "manifest.json").resolve()), manifest)


def exact(out: Path, queries: Sequence[np.ndarray], restore: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Returns the numbers of each query's ten best blends."""
    shards = map(TargetShard.open, open_published(open_snapshot(out)).indexes)
    scores = np.hstack([np.array(queries) @ restore(shard.vectors(slice(None))).T for shard in shards])
    return np.array([np.argpartition(-own, 10)[:10] for own in scores])


def evict(out: Path) -> None:
    """Drops the targets' index from the page cache, but for the pages that some process has mapped."""
    os.sync()
    for piece in open_published(open_snapshot(out)).indexes:
        with open(piece.location, "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def timed(title: str, call: Callable, asked: Sequence[str], best: np.ndarray) -> None:
    call(asked[0], top=10)
    times, recalls = [], []
    for query, own in zip(asked, best, strict=True):
        started = time.perf_counter()
        found = call(query, top=10).images["image_id"].to_pylist()
        times.append(1000 * (time.perf_counter() - started))
        recalls.append(np.isin(own, list(map(int, found))).mean())
    print(f"  {title}: median {np.median(times):.0f} ms, slowest {max(times):.0f} ms, recall@10 {np.mean(recalls):.3f}")


def at_scale(out: Path, texts: list[str], size: int) -> None:
    stored = open_published(open_snapshot(out)).files
    reader = PhraseReader(stored.encoding, Centring.read(stored.trained).mean, stored.words)
    if open_snapshot(out).manifest.get("blends") != size:
        blend(out, reader, size)
    searcher, targets = open_searcher(out), open_published(open_snapshot(out)).target_index()
    starts = [" ".join(text.split()[:3]) for text in texts]
    best, best_starts = (exact(out, list(map(reader.direction, own)), reader.uncentred) for own in (texts, starts))
    evict(out)
    timed("captions, from the disk", searcher.text, texts, best)
    timed("captions", searcher.text, texts, best)
    timed("three words", searcher.text, starts, best_starts)
    names = [f"{number:016}" for number in range(0, size, size // QUERIES)]
    timed("like a target", searcher.like, names, exact(out, list(map(targets.vector, names)), np.asarray))
    print(
        "  the whole command:", ", ".join(f"{measure(TAGMINE, 'search', out, text).seconds:.2f}" for text in texts[:5])
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("set", type=Path)
    parser.add_argument("--size", type=int, default=1_000_000)
    options = parser.parse_args()
    with (options.set / "target-texts.csv").open(newline="") as file:
        texts = {row["id"]: row["caption"] for row in csv.DictReader(file)}
    out = options.scratch.resolve() / "out"
    if not (out / "manifest.json").exists() or "blends" not in open_snapshot(out).manifest:
        measure(TAGMINE, "run", options.set / "reference.csv", "--targets", options.set / "targets.csv", "--out", out)
        captions(out, texts)
    at_scale(out, list(texts.values())[:QUERIES], options.size)


if __name__ == "__main__":
    main()
