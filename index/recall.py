"""Measures the index's recall against exact search, and finds the cheapest search that is good enough."""

import math
from dataclasses import replace

import faiss
import numpy as np

from ..store.images import Images
from .reference import Effort, ShardedReference

K = 10  # recall is measured on this many neighbours
TARGET = 0.95  # the recall to reach
QUERIES = 500
_LONGEST_SHORTLIST = 5000


def tune_effort(reference: ShardedReference, queries: Images, lists: int) -> tuple[Effort, float]:
    """Returns a search effort whose recall@10 is two standard errors above the target, and that recall.

    Each step visits more lists or lengthens the shortlist, whichever gains more. It stops short if neither can grow.
    """
    kth = _kth_cosines(reference, queries)

    def recalls(effort: Effort) -> np.ndarray:
        """Returns each query's share of results that are as near as the true tenth, so that ties count as found."""
        return (reference.search(queries, K, effort)[1] >= kth[:, None] - 1e-6).mean(axis=1)

    effort = Effort()
    found = recalls(effort)
    while found.mean() - 2 * found.std() / math.sqrt(len(found)) < TARGET:
        wider = replace(effort, probes=min(lists, math.ceil(effort.probes * 1.25)))
        longer = replace(effort, shortlist=min(_LONGEST_SHORTLIST, math.ceil(effort.shortlist * 1.5)))
        if not (steps := [(step, recalls(step)) for step in (wider, longer) if step != effort]):
            break
        effort, found = max(steps, key=lambda step: step[1].mean())
    return effort, float(found.mean())


def _kth_cosines(reference: ShardedReference, queries: Images) -> np.ndarray:
    """Returns the cosine of each query's true tenth neighbour, by exact search."""
    best = np.full((len(queries), K), -np.inf, np.float32)
    for keys, vectors in reference.blocks(32_768):
        cosines, rows = faiss.knn(queries.vectors, vectors, K + 1, faiss.METRIC_INNER_PRODUCT)
        cosines[(rows < 0) | (keys[rows] == queries.keys[:, None])] = -np.inf
        best = np.sort(np.hstack([best, cosines]), axis=1)[:, -K:]
    return np.minimum(best[:, 0], 1)
