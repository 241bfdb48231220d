"""Time and memory of `export` in each format, on a small collection and a large one.

python benchmarks/export.py SCRATCH [--sizes N...]

The output folders are written here, with no run: every target is a URL with credit, five keywords and a stored picture
of a few pixels. So the times are what an image costs apart from copying its bytes. One target in ten has "tenth".
"""

import argparse
import hashlib
import io
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
from PIL import Image
from rig.measure import TAGMINE, measure

from tagmine.store import files
from tagmine.store.records import Loaded, store_pictures
from tagmine.store.schemas import ANNOTATIONS, FORMAT_VERSION, IMAGES, KEYWORD_INDEX
from tagmine.store.work import Work

PACK, SHARD = 500, 125_000  # a pack holds about 500 photos of 64 kB
CREDIT = {"collection": "targets", "owner": "A. Photographer", "licence": "CC BY 4.0"}


def write_out(out: Path, size: int) -> None:
    work, tables, hits = Work(str(out)), {"images": [], "annotations": [], "keyword_index": []}, []
    Image.new("RGB", (8, 8)).save(file := io.BytesIO(), "PNG")

    def publish(name: str, rows: list[dict], schema: pa.Schema) -> None:
        tables[name].append(work.name_of(work.put_published(name, pa.Table.from_pylist(rows, schema)).location))

    def loaded(number: int) -> Loaded:
        data = file.getvalue() + number.to_bytes(4)
        url = f"https://example.org/photos/{number:040}.png"
        return Loaded(url, "ok", None, hashlib.sha256(data).hexdigest(), 8, 8, data=data)

    for first in range(0, size, SHARD):
        own = list(map(loaded, range(first, min(first + SHARD, size))))
        packed = [store_pictures(work, own[start : start + PACK])[0] for start in range(0, len(own), PACK)]
        work.put_keyed("records", pa.concat_tables(packed))
        rows = [vars(each) | CREDIT | {"image_id": each.sha256[-16:], "page_url": each.uri[:-4]} for each in own]
        publish("images", rows, IMAGES)
        names = sorted(row["image_id"] for row in rows)
        best = [
            {"image_id": name, "rank": n, "keyword": f"word{n}", "score": 1 / n} for name in names for n in range(1, 6)
        ]
        publish("annotations", best, ANNOTATIONS)
        hits += [{"keyword": "tenth", "image_id": row["image_id"], "uri": row["uri"]} for row in rows[::10]]
    scores = np.linspace(1, 0.2, len(hits))
    publish("keyword_index", [hit | {"score": score} for hit, score in zip(hits, scores, strict=True)], KEYWORD_INDEX)
    listed = {table: [f"work/{name}" for name in names] for table, names in tables.items()}
    manifest = {"format_version": FORMAT_VERSION, "snapshot": "made", "inputs": {"targets": ""}, "files": listed}
    files.write_json(f"{out}/manifest.json", manifest)
    (out / "snapshots/made").mkdir(parents=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--sizes", type=int, nargs="+", default=[100, 1_000_000])
    options = parser.parse_args()
    for size in options.sizes:
        if not (out := options.scratch.resolve() / str(size)).joinpath("snapshots").exists():
            write_out(out, size)
        for words, formats in (([], ["csv", "webdataset"]), (["tenth"], ["csv", "webdataset", "files", "xmp"])):
            for name in formats:
                result = measure(TAGMINE, "export", out, *words, "--to", to := options.scratch / "to", "--format", name)
                print(f"{size:,} targets, {name}: {result}. {result.output.strip()}", flush=True)
                shutil.rmtree(to)


if __name__ == "__main__":
    main()
