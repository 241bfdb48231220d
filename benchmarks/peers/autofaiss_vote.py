"""The peer's last steps, run in autofaiss's own environment: its default index, a search, and a plain vote of ten.

Its argument is a folder that holds reference/*.npy (unit vectors), targets.npy and tags.npz (reference x words).
Writes keywords.npy, the five words of each target.
"""

import json
import logging
import sys
import time
from pathlib import Path

import faiss
import numpy as np
from autofaiss import build_index
from faiss.contrib.exhaustive_search import knn_ground_truth
from scipy import sparse

RECALL = 0.96


def tune(index: faiss.Index, knob: str, queries: np.ndarray, folder: Path) -> str:
    """Sets the cheapest search that has our recall. autofaiss's own setting is some tens of times slower."""
    if not knob:
        return "exact"
    shards = (np.load(path) for path in sorted(folder.glob("reference/*.npy")))
    nearest, value, recall = knn_ground_truth(queries, shards, 10, faiss.METRIC_INNER_PRODUCT)[1], 8, 0.0
    while recall < RECALL and value < 4096:
        value = int(value * 1.1) + 1
        faiss.ParameterSpace().set_index_parameter(index, knob, value)
        recall = (index.search(queries, 10)[1][:, :, None] == nearest[:, None, :]).sum() / nearest.size
    return f"{knob}={value}"


def main(folder: Path) -> None:
    started = time.perf_counter()
    index, facts = build_index(str(folder / "reference"), save_on_disk=False, verbose=logging.ERROR)
    built, targets = time.perf_counter(), np.load(folder / "targets.npy").astype(np.float32)
    setting = tune(index, facts["index_param"].partition("=")[0], targets[:500], folder)
    tuned = time.perf_counter()
    _, neighbours = index.search(targets, 10)
    searched = time.perf_counter()
    tags, keywords = sparse.load_npz(folder / "tags.npz"), []
    for block in np.array_split(neighbours, len(neighbours) // 2000 + 1):
        rows, places = np.nonzero(block >= 0)
        votes = (
            sparse.csr_array((np.ones(len(rows), np.float32), (rows, block[rows, places])), (len(block), tags.shape[0]))
            @ tags
        )
        for start, end in zip(votes.indptr, votes.indptr[1:], strict=False):
            best = votes.indices[start:end][np.argsort(-votes.data[start:end], kind="stable")[:5]]
            keywords.append(np.pad(best, (0, 5 - len(best)), constant_values=-1))
    np.save(folder / "keywords.npy", keywords)
    print(
        json.dumps(
            {
                "index": facts["index_key"],
                "search": setting,
                "build_s": round(built - started, 1),
                "tuning_s": round(tuned - built, 1),
                "search_s": round(searched - tuned, 1),
            }
        )
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
