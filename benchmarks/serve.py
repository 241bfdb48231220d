"""The server's answers on an index of a million synthetic targets, which have vectors and no pictures.

python benchmarks/serve.py SCRATCH [--size 1000000]

SCRATCH takes 7 GB.
"""

import argparse
import json
import re
import statistics
import subprocess
import time
import urllib.request
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import psutil
import pyarrow.parquet as pq
from rig.measure import TAGMINE, manifest, measure
from scale import STEP, draw, table

REFERENCE = 20_000


def build(scratch: Path, size: int) -> Path:
    if not (scratch / "out/manifest.json").exists():
        (scratch / "targets").mkdir(parents=True, exist_ok=True)
        pq.write_table(table("r", 0, *draw(REFERENCE, 1)), scratch / "reference.parquet")
        for first in range(0, size, STEP):
            targets = table("t", first, *draw(min(STEP, size - first), first + 2)).drop_columns("tags")
            pq.write_table(targets, scratch / f"targets/{first:09}.parquet", use_dictionary=False)
        inputs = [scratch / "reference.parquet", "--targets", scratch / "targets"]
        print(f"run: {measure(TAGMINE, 'run', *inputs, '--out', scratch / 'out')}", flush=True)
    return scratch / "out"


def time_requests(url: str) -> None:
    def timed(title: str, name: str, requests: list[dict[str, Any]]) -> Any:
        answers, times = [], []
        for fields in requests:
            started = time.perf_counter()
            with urllib.request.urlopen(f"{url}api/{name}?{urlencode(fields, doseq=True)}") as response:
                answers.append(json.load(response))
            times.append(1000 * (time.perf_counter() - started))
        print(f"{title:<28}{times[0]:8.0f}{statistics.median(times[1:]):8.0f}{max(times[1:]):8.0f}", flush=True)
        return answers[0]

    print(f"{'milliseconds':<28}   first  median   worst (of the ten after the first)")
    words = [row["keyword"] for row in timed("keywords", "keywords", [{}] * 11)["keywords"]]
    hits = timed("one word", "query", [{"word": word} for word in words[:11]])["hits"]
    ids = [hit["image_id"] for hit in hits[:11]]
    timed("an image", "image", [{"id": name} for name in ids])
    timed("two words", "query", [{"word": words[n : n + 2]} for n in range(11)])
    timed("a word without another", "query", [{"word": words[n], "not": words[n + 1]} for n in range(11)])
    timed("one word, from hit 50,000", "query", [{"word": words[0], "offset": 50_000 + 60 * n} for n in range(11)])
    timed("why", "why", [{"id": name, "keyword": words[:5], "top": 4} for name in ids])
    timed("similar images", "similar", [{"id": name} for name in ids])
    timed("tag audit", "audit", [{"verdict": "missing", "offset": 60 * n} for n in range(11)])
    timed("the run", "run", [{}] * 11)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--size", type=int, default=1_000_000)
    arguments = parser.parse_args()
    out = build(arguments.scratch, arguments.size)
    print("{target_images:,} targets, {keywords:,} keywords, {pairs:,} index rows".format(**manifest(out)["counts"]))
    with subprocess.Popen([TAGMINE, "serve", out, "--port", "0"], stdout=subprocess.PIPE, text=True) as server:
        try:
            time_requests(re.findall(r"http://\S+", server.stdout.readline())[0])
            memory = psutil.Process(server.pid).memory_info()
            print(f"memory: {(memory.rss - memory.shared) / 1e9:.2f} GB, and {memory.shared / 1e9:.2f} GB mapped")
        finally:
            server.terminate()
    print(f"report: {measure(TAGMINE, 'report', out)}")


if __name__ == "__main__":
    main()
