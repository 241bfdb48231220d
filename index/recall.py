"""Measures the index's recall against exact search, and finds the cheapest search that is good enough."""

import faiss
import numpy as np

from ..store.images import Images
from .reference import ShardedReference

K = 10
TARGET = 0.95
QUERIES = 500
_LEAST_PROBES = 4  # the methods ask for more than ten neighbours


def tune_probes(reference: ShardedReference, queries: Images, lists: int) -> tuple[int, float]:
    """The fewest lists to visit for a recall@10 that is two standard errors above the target, and that recall."""
    bar = exact_bar(reference, queries)
    probes = _LEAST_PROBES
    while True:
        probes = min(probes, lists)
        recalls = recall(reference, queries, bar, probes)
        if probes == lists or recalls.mean() - 2 * recalls.std() / np.sqrt(len(recalls)) >= TARGET:
            return probes, float(recalls.mean())
        probes = int(np.ceil(probes * 1.25))


def exact_bar(reference: ShardedReference, queries: Images) -> np.ndarray:
    """(queries,) the cosine of each query's true tenth neighbour."""
    best = np.full((len(queries), K), -np.inf, np.float32)
    for shard in reference.shards():
        cosines, rows = faiss.knn(queries.vectors, shard.vectors, K + 1, faiss.METRIC_INNER_PRODUCT)
        cosines[(rows < 0) | (shard.keys[rows] == queries.keys[:, None])] = -np.inf
        best = np.sort(np.hstack([best, cosines]), axis=1)[:, -K:]
    return best[:, 0]


def recall(reference: ShardedReference, queries: Images, bar: np.ndarray, probes: int) -> np.ndarray:
    """(queries,) the share of the ten results that are as near as the true tenth, so that ties count as found."""
    keys, _ = reference.search(queries, K, probes)
    found = reference.gather(np.unique(keys[keys >= 0]))
    if not len(found):
        return np.zeros(len(queries))
    cosines = np.einsum("qd,qkd->qk", queries.vectors, found.vectors[np.searchsorted(found.keys, keys)])
    return ((keys >= 0) & (cosines >= bar[:, None] - 1e-6)).mean(axis=1)
