"""Choosing, training and filling the FAISS index. Similarity is the inner product of unit vectors."""

import math

import faiss
import numpy as np

from .settings import IndexSettings

EXACT = "IDMap,Flat"
POINTS_A_LIST = 40  # k-means needs about 39
_LEAST_LISTS, _MOST_LISTS = 16, 16_384


def choose_index(size: int, dimensions: int, settings: IndexSettings) -> str:
    """A FAISS factory string: exact while that is quick and fits in memory, else inverted lists of 8-bit codes."""
    lists = min(_MOST_LISTS, round(2 * math.sqrt(size)), size // POINTS_A_LIST)
    fits = size * dimensions * 6 <= settings.memory_gb * 2**30  # 4 bytes a value in the index, and 2 beside it
    return EXACT if lists < _LEAST_LISTS or (size <= settings.exact_up_to and fits) else f"IVF{lists},SQ8"


def finer(factory: str) -> str:
    """For vectors so close together that 8 bits a value cannot tell them apart."""
    return factory.replace("SQ8", "SQfp16")


def list_count(factory: str) -> int:
    return 0 if factory == EXACT else int(factory.partition(",")[0].removeprefix("IVF"))


def train_index(factory: str, sample: np.ndarray) -> np.ndarray:
    """An empty, trained index, serialised."""
    index = faiss.index_factory(sample.shape[1], factory, faiss.METRIC_INNER_PRODUCT)
    if factory != EXACT:
        faiss.extract_index_ivf(index).cp.min_points_per_centroid = 1  # a sample's size varies: do not warn
        index.train(sample)
    return faiss.serialize_index(index)


def fill_index(empty: np.ndarray, keys: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """One shard of the index, serialised. Its ids are the images' keys, so shards can be merged or searched apart."""
    index = faiss.deserialize_index(empty)
    index.add_with_ids(vectors, keys)
    return faiss.serialize_index(index)
