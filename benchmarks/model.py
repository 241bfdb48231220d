"""What a kept model costs: a warm `Tagger` beside its encoder alone, and a nightly run beside the first.

python benchmarks/model.py SCRATCH SET [--checks tagger million nightly] [--encoder NAME]

SET is a folder with reference.csv, whose first 10,000 rows are the reference, and targets.csv.
"""

import argparse
import csv
import random
import shutil
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from more_itertools import chunked
from PIL import Image
from rig.measure import TAGMINE, manifest, measure, stage_times
from rig.photos import vary

from tagmine.api import Tagger, run
from tagmine.model import encoders
from tagmine.model.folder import find_model
from tagmine.model.model import open_model
from tagmine.model.preparing import Centring
from tagmine.pipelines.fitting import Fitting
from tagmine.store.process import close_all, cores

REFERENCES, PHOTOS, TARGETS, MILLION, STEP = 10_000, 1000, 20_000, 1_000_000, 50_000


def rows_of(options: argparse.Namespace, name: str) -> list[dict[str, str]]:
    with (options.set / name).open(newline="") as file:
        return [row | {"path": str(options.set.resolve() / row["path"])} for row in csv.DictReader(file)]


def reference(options: argparse.Namespace) -> Path:
    rows = rows_of(options, "reference.csv")[:REFERENCES]
    pq.write_table(pa.Table.from_pylist(rows), listed := options.scratch / "reference.parquet")
    return listed


def fitted(options: argparse.Namespace) -> Path:
    out = options.scratch / f"fitted-{options.encoder}"
    measure(TAGMINE, "run", reference(options), "--out", out, "--encoder", options.encoder)
    return out


def compare(options: argparse.Namespace, out: Path) -> None:
    """Both sides take turns on the same files' bytes, and both use every core for the thousand."""
    started = time.perf_counter()
    tagger = Tagger.load(out)
    print(f"{manifest(out)['counts']['reference_images']:,} references: read in {time.perf_counter() - started:.1f} s")
    encoder = encoders.load(find_model(out).encoding)
    photos = [Path(row["path"]).read_bytes() for row in rows_of(options, "targets.csv")[:PHOTOS]]

    def encode_all(some: list[bytes]) -> None:
        with ThreadPoolExecutor(cores()) as threads:
            list(threads.map(encoder.encode, chunked(some, 8)))

    def seconds(call: Callable[[list[bytes]], object], some: list[bytes]) -> float:
        started = time.perf_counter()
        call(some)
        return time.perf_counter() - started

    tagger.tag(photos[:16])
    for batches, encode in (([[photo] for photo in photos[:100]], encoder.encode), ([photos], encode_all)):
        turns = [(seconds(encode, some), seconds(tagger.tag, some)) for some in batches]
        alone, whole = map(statistics.median, zip(*turns, strict=True))
        print(f"  {len(batches[0]):,}: encoder {alone:.4f} s, Tagger {whole:.4f} s, {whole / alone:.2f}x")


def tagger(options: argparse.Namespace) -> None:
    compare(options, fitted(options))


def million(options: argparse.Namespace) -> None:
    """Each reference is a blend of three real photos' vectors, with the first one's tags. None is encoded."""
    folder = options.scratch / f"million-{options.encoder}"
    if not (folder / "out/model").exists():
        stored, rng = find_model(fitted(options)), np.random.default_rng(0)
        model = open_model(stored)
        real = model.context.reference.sample(REFERENCES)
        real = real.take(np.flatnonzero(np.diff(real.tags.indptr)))
        tags = pa.ListArray.from_arrays(real.tags.indptr, model.names.take(real.tags.indices))
        vectors = 0.7 * real.vectors + Centring.read(stored.trained).mean
        (folder / "rows").mkdir(parents=True, exist_ok=True)
        for first in range(0, MILLION, STEP):
            chosen = rng.integers(len(real), size=(3, STEP))
            blends = sum(np.float32(share) * vectors[own] for share, own in zip((0.5, 0.3, 0.2), chosen, strict=True))
            column = pa.FixedSizeListArray.from_arrays(blends.ravel(), blends.shape[1])
            table = pa.table({"embedding": column, "tags": tags.take(chosen[0])})
            pq.write_table(table, folder / f"rows/{first:09}.parquet", use_dictionary=False, compression="none")
        pq.write_table(table.slice(0, 10), folder / "targets.parquet")

        def as_if_encoded(ingest: Any, wishes: Any) -> Fitting:
            """Only the fit is told of an encoder, since the other stages would then look for pictures."""

            class Told:
                def __getattr__(self, name: str) -> Any:
                    own = getattr(ingest, name)
                    return replace(own, encoding=stored.encoding) if name == "result" else own

            return Fitting(Told(), wishes)

        with mock.patch("tagmine.pipelines.job.Fitting", as_if_encoded):
            run(folder / "rows", targets=folder / "targets.parquet", out=folder / "out")
        close_all()
        print(stage_times(folder / "out"))
    compare(options, folder / "out")


def nightly(options: argparse.Namespace) -> None:
    """The targets are distinct crops of the set's photos. The first run starts from nothing."""
    photos, out = options.scratch / "photos", options.scratch / "nightly"
    originals = [row["path"] for row in rows_of(options, "targets.csv")]

    def crop(number: int) -> None:
        if not (path := photos / f"{number:06}.jpg").exists():
            with Image.open(originals[number % len(originals)]) as photo:
                vary(photo.convert("RGB"), random.Random(number)).save(path, quality=90)

    photos.mkdir(exist_ok=True)
    shutil.rmtree(out, ignore_errors=True)
    for path in sorted(photos.iterdir())[TARGETS:]:
        path.unlink()
    command, times = [TAGMINE, "run", reference(options), "--targets", photos, "--out", out], []
    for count in (TARGETS, TARGETS + TARGETS // 100):
        with ThreadPoolExecutor(cores()) as threads:
            list(threads.map(crop, range(count)))
        times.append(measure(*command, "--encoder", options.encoder))
        print(f"{count:,} targets: {times[-1]}; {stage_times(out)}", flush=True)
    print(f"1% more targets take {times[1].seconds / times[0].seconds:.1%} of the first run")
    print(measure(TAGMINE, "diff", out).output)


CHECKS = {check.__name__: check for check in (tagger, million, nightly)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("set", type=Path)
    parser.add_argument("--checks", nargs="+", default=list(CHECKS), choices=CHECKS)
    parser.add_argument("--encoder", default="siglip")
    options = parser.parse_args()
    options.scratch.mkdir(parents=True, exist_ok=True)
    for name in options.checks:
        CHECKS[name](options)


if __name__ == "__main__":
    main()
