"""Run in autofaiss's own environment: its default build, then its search tuned to a given recall@10.

python autofaiss_index.py FOLDER RECALL. FOLDER holds reference/*.npy, queries.npy and nearest.npy (the true ten).
"""

import json
import logging
import sys
import time
from pathlib import Path

import faiss
import numpy as np
from autofaiss import build_index


def main(folder: Path, wanted: float) -> None:
    queries, nearest = np.load(folder / "queries.npy"), np.load(folder / "nearest.npy")
    started = time.perf_counter()
    index, facts = build_index(str(folder / "reference"), save_on_disk=False, verbose=logging.ERROR)
    build = time.perf_counter() - started
    knob, value, recall = facts["index_param"].partition("=")[0], 8, 0.0
    while recall < wanted and value < 4096:
        value = int(value * 1.02) + 1
        faiss.ParameterSpace().set_index_parameter(index, knob, value)
        recall = (index.search(queries, 10)[1][:, :, None] == nearest[:, None, :]).sum() / nearest.size
    seconds = []
    for _ in range(3):
        started = time.perf_counter()
        index.search(queries, 10)
        seconds.append(time.perf_counter() - started)
    name = f"{facts['index_key']}, {knob}={value}"
    print(json.dumps({"index": name, "build": build, "recall": recall, "rate": len(queries) / min(seconds)}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]))
