"""Peak memory and speed of reading a long list, in each format. Fails if a row is lost or a read takes 1 GB.

python benchmarks/long_list.py [--rows 10000000] [--formats csv cc3m jsonl parquet embeddings]
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from tagmine.crawl.settings import FetchSettings
from tagmine.sources.inputs import find_parts, read_part
from tagmine.sources.settings import ReadSettings

FORMATS = ("csv", "cc3m", "jsonl", "parquet", "embeddings")
STEP = 100_000
DIMENSIONS = 384


def join(*pieces: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*pieces, "")


def make_rows(start: int, count: int, format: str) -> pa.Table:
    """Distinct URLs, a caption, and six tags from a long-tailed vocabulary."""
    rng = np.random.default_rng(start)
    ids = pa.array(np.arange(start, start + count)).cast(pa.string())
    words = [join("Word", pa.array(rng.zipf(1.2, count) % 200_000).cast(pa.string())) for _ in range(6)]
    tags = pc.binary_join_element_wise(*words, ";")
    if format == "embeddings":
        values = rng.random(count * DIMENSIONS, np.float32)
        return pa.table({"id": ids, "tags": tags, "embedding": pa.FixedSizeListArray.from_arrays(values, DIMENSIONS)})
    urls = join("https://photos.example/albums/2020/", ids, "_large.jpg")
    return pa.table({"id": ids, "url": urls, "tags": tags, "caption": join("A ", words[0], ", next to a ", words[1])})


def write(path: Path, rows: int, format: str) -> None:
    tables = (make_rows(start, min(STEP, rows - start), format) for start in range(0, rows, STEP))
    schema = make_rows(0, 1, format).schema
    if format in ("cc3m", "jsonl"):
        with path.open("w") as file:
            for id, url, tags, caption in (table.columns for table in tables):
                record = ('{"id":"', id, '","url":"', url, '","tags":"', tags, '","caption":"', caption, '"}\n')
                file.writelines(join(*(record if format == "jsonl" else (caption, "\t", url, "\n"))).to_pylist())
        return
    with pyarrow.csv.CSVWriter(path, schema) if format == "csv" else pq.ParquetWriter(path, schema) as writer:
        for table in tables:
            writer.write_table(table)


def read(path: Path) -> tuple[int, int, float, int]:
    """Rows that name an image, tags, seconds of CPU, and the peak bytes of the whole process."""
    settings, start, rows, tags = ReadSettings(), time.process_time(), 0, 0
    for part in find_parts(str(path), settings):
        for batch in read_part(part, settings, FetchSettings()):
            rows, tags = rows + batch["status"].null_count, tags + len(batch["tags"].flatten())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return rows, tags, time.process_time() - start, peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000, help="embeddings get a tenth as many")
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=FORMATS)
    arguments = parser.parse_args()
    print(f"{'format':<11}{'rows':>12}{'file MB':>9}{'CPU s':>7}{'rows/s':>11}{'peak MB':>9}")
    # A process for each step, so that writing a file does not count towards the peak of reading it.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for format in arguments.formats:
            with tempfile.TemporaryDirectory() as folder:
                path, wanted = Path(folder, "list"), arguments.rows // (10 if format == "embeddings" else 1)
                pool.submit(write, path, wanted, format).result()
                rows, _, seconds, peak = pool.submit(read, path).result()
                size = path.stat().st_size
            print(
                f"{format:<11}{rows:>12,}{size / 1e6:>9,.0f}{seconds:>7.1f}{rows / seconds:>11,.0f}{peak / 1e6:>9,.0f}"
            )
            if rows != wanted or peak >= 1e9:
                sys.exit(f"{format}: expected {wanted:,} rows in under 1 GB")


if __name__ == "__main__":
    main()
