"""Choosing, training and filling the FAISS index. Similarity is the inner product of unit vectors."""

import math
from typing import Any

import faiss
import numpy as np

from .settings import IndexSettings

EXACT = "Flat"
POINTS_A_LIST = 40  # k-means needs about 39
_LEAST_LISTS, _MOST_LISTS = 16, 16_384


def choose_index(size: int, dimensions: int, settings: IndexSettings) -> str:
    """A FAISS factory string: exact while that is quick and fits in memory, else inverted lists of 2 bits a value.

    Those codes are scanned in SIMD registers, and only shortlist the images whose vectors are then compared.
    """
    lists = min(_MOST_LISTS, round(2 * math.sqrt(size)), size // POINTS_A_LIST)
    fits = size * dimensions * 6 <= settings.memory_gb * 2**30  # 4 bytes a value in the index, and 2 beside it
    if lists < _LEAST_LISTS or (size <= settings.exact_up_to and fits):
        return EXACT
    return f"IVF{lists},PQ{dimensions if dimensions % 2 else dimensions // 2}x4fsr"


def list_count(factory: str) -> int:
    return 0 if factory == EXACT else int(factory.partition(",")[0].removeprefix("IVF"))


def train_index(factory: str, sample: np.ndarray) -> np.ndarray:
    """An empty, trained index, serialised."""
    index: Any = faiss.index_factory(sample.shape[1], factory, faiss.METRIC_INNER_PRODUCT)
    if factory != EXACT:
        index.cp.niter = index.pq.cp.niter = 8  # more rounds cost time and gain no recall
        index.pq.cp.max_points_per_centroid = 128
        index.train(sample)
    return faiss.serialize_index(index)


def fill_index(empty: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """One shard of the index, serialised. Its ids are the rows of the shard's table, which holds the images' keys."""
    index = faiss.deserialize_index(empty)
    index.add(vectors)
    return faiss.serialize_index(index)
