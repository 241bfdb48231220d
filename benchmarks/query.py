"""Two-word queries on a large synthetic index, beside DuckDB, whose answers ours must equal.

python benchmarks/query.py [--rows 50000000] [--keep FOLDER]

Fails if a query takes 50 ms through the warm API, or 0.7 s as a whole command.
"""

import argparse
import itertools
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from rig.measure import TAGMINE

from tagmine.index.keywords import TOP, open_index
from tagmine.store.columns import pack
from tagmine.store.schemas import KEYWORD_INDEX
from tagmine.store.upkeep.ownership import claim
from tagmine.store.upkeep.publishing import publish
from tagmine.store.work import Work

FILE_ROWS, ROWS_AN_IMAGE, KEYWORDS = 500_000, 5, 20_000
RANKS = (1, 2, 10, 30, 300, 10_000)  # of the words that are asked for, by frequency
NAMES = ["".join(word) for word in np.random.default_rng(0).choice(list("bcdfghklmnpqrtvw"), (KEYWORDS, 9))]


def keyword_tables(rows: int) -> Iterator[pa.Table]:
    """Zipf's law. Rarer words score lower, as calibrated ones do: a rare word then needs all of a common one's list."""
    rng, images = np.random.default_rng(0), rows // ROWS_AN_IMAGE
    ids = pack(np.frombuffer(rng.bytes(8 * images).hex().encode(), np.uint8).reshape(-1, 16)).cast(pa.string())
    shares = 1 / np.arange(1, KEYWORDS + 1)
    counts = np.ceil(rows * shares / shares.sum()).astype(int)
    for word in np.argsort(NAMES):
        count = int(counts[word])
        chosen = ids.take(rng.choice(images, count, replace=False))
        scores = 0.1 + 0.9 * (word + 1) ** -0.15 * np.sort(rng.random(count, np.float32))[::-1]
        uris = pc.binary_join_element_wise("https://photos.example/albums/2020/", chosen, "_large.jpg", "")
        columns = [pa.repeat(NAMES[word], count), np.arange(1, count + 1), chosen, scores.astype(np.float32)]
        yield pa.table([*columns, rng.random(count, np.float32), uris], schema=KEYWORD_INDEX)


def write_index(out: str, rows: int) -> None:
    claim(out)
    put, pieces, held, count = partial(Work(out).put_published, "keyword_index"), [], [], 0
    with ThreadPoolExecutor(2) as pool:
        for table in keyword_tables(rows):
            held.append(table)
            count += len(table)
            while count >= FILE_ROWS:
                table = pa.concat_tables(held)
                pieces.append(pool.submit(put, table.slice(0, FILE_ROWS)))
                held, count = [table.slice(FILE_ROWS)], count - FILE_ROWS
                pieces[max(0, len(pieces) - 4)].result()  # bounds what waits in memory
        if count:
            pieces.append(pool.submit(put, pa.concat_tables(held)))
    publish(out, {"keyword_index": [piece.result().location for piece in pieces]}, None, {})


def milliseconds(action: Callable[[], object], times: int) -> float:
    def once() -> float:
        start = time.perf_counter()
        action()
        return 1000 * (time.perf_counter() - start)

    return statistics.median(once() for _ in range(times))


def measure(out: str) -> bool:
    database, warm = duckdb.connect(config={"enable_external_file_cache": True}), open_index(out)
    database.execute("SET parquet_metadata_cache = true")
    database.read_parquet(f"{out}/keyword_index/*.parquet").create_view("pairs")
    sql = f"""SELECT image_id, least(a.score, b.score) AS score, a.uri FROM pairs a JOIN pairs b USING (image_id)
        WHERE a.keyword = ? AND b.keyword = ? ORDER BY 2 DESC LIMIT {TOP}"""

    def ask_duckdb(words: list[str]) -> list[float]:
        return [row[1] for row in database.execute(sql, words[::-1]).fetchall()]

    print(f"preload: {milliseconds(warm.preload, 1):.0f} ms; {pc.sum(warm.keywords()['images'])} rows")
    print("word ranks   hits  new index  preloaded  repeated  command   DuckDB  (ms; preloaded: asked for once)")
    command, passed = [TAGMINE, "query", out], True
    for ranks in itertools.combinations(RANKS, 2):
        words = [NAMES[rank - 1] for rank in ranks]
        first = milliseconds(partial(warm.search, words), 1)
        repeated = milliseconds(partial(warm.search, words), 5)
        new = milliseconds(partial(open_index(out).search, words), 1)
        whole = milliseconds(partial(subprocess.run, [*command, *words], capture_output=True, check=True), 3)
        scores = warm.search(words)["score"].to_pylist()
        if scores != ask_duckdb(words):
            sys.exit(f"DuckDB's answer for {words} differs")
        peer = milliseconds(partial(ask_duckdb, words), 1)
        print(f"{ranks!s:<13}{len(scores):4}{new:11.0f}{first:11.1f}{repeated:10.1f}{whole:9.0f}{peer:9.0f}")
        passed &= max(first, repeated) < 50 and whole < 700
    plural = [*command, NAMES[0] + "s", NAMES[299]]
    whole = milliseconds(partial(subprocess.run, plural, capture_output=True, check=True), 3)
    print(f"(1, 300) with a plural: command {whole:.0f} ms")
    return passed and whole < 700


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=50_000_000)
    parser.add_argument("--keep", metavar="FOLDER", help="build the index here, or use the one that is here")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        out = str(Path(arguments.keep or scratch).absolute())
        if not Path(out, "manifest.json").exists():
            write_index(out, arguments.rows)
        sys.exit(0 if measure(out) else "a target was missed")


if __name__ == "__main__":
    main()
