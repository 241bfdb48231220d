"""Chooses, trains and fills the FAISS index. Similarity is the inner product of unit vectors."""

import math
import re
from collections.abc import Iterable, Iterator
from typing import Any

import faiss
import numpy as np

from .settings import IndexSettings

EXACT = "Flat"
POINTS_A_LIST = 40  # k-means needs about 39
_LEAST_LISTS, _MOST_LISTS = 16, 16_384
_KEPT_GAP = 0.85  # the share of the squared distance between neighbours that a projection must keep


def choose_index(size: int, dimensions: int, settings: IndexSettings) -> str:
    """Returns a FAISS factory string: exact while that is quick and fits in memory, and otherwise inverted lists.

    The lists hold codes of 2 bits a value. Those are scanned in SIMD registers, and only shortlist the images whose
    vectors are then compared.
    """
    lists = min(_MOST_LISTS, round(2 * math.sqrt(size)), size // POINTS_A_LIST)
    fits = size * dimensions * 6 <= settings.memory_gb * 2**30  # 4 bytes a value in the index, and 2 beside it
    if lists < _LEAST_LISTS or (size <= settings.exact_up_to and fits):
        return EXACT
    return f"IVF{lists},PQ{dimensions if dimensions % 2 else dimensions // 2}x4np"


def list_count(factory: str) -> int:
    return int(found[1]) if (found := re.search(r"IVF(\d+)", factory)) else 0


def with_projection(factory: str, sample: np.ndarray) -> str:
    """Adds a PCA step to a factory string, if that saves a fifth or more of the dimensions.

    It keeps the principal axes that hold most of the gaps between neighbours, not most of the variance, which in tight
    clusters says nothing about the order of an image's neighbours.
    """
    if factory == EXACT:
        return factory
    probes, axes = sample[:500], np.linalg.eigh(sample.T @ sample)[1][:, ::-1]
    gaps = probes - sample[faiss.knn(probes, sample, 2)[1][:, 1]]
    held = np.cumsum(((gaps @ axes) ** 2).sum(axis=0))
    kept = 16 * (int(np.searchsorted(held, _KEPT_GAP * held[-1])) // 16 + 1)
    if kept > 0.8 * sample.shape[1] or len(sample) < 10 * sample.shape[1]:
        return factory
    return f"PCAR{kept},IVF{list_count(factory)},PQ{kept // 2}x4np"


def train_index(factory: str, sample: np.ndarray) -> np.ndarray:
    """Returns an empty, trained index, serialised."""
    index = faiss.index_factory(sample.shape[1], factory, faiss.METRIC_INNER_PRODUCT)
    if factory != EXACT:
        lists: Any = faiss.downcast_index(faiss.extract_index_ivf(index))
        lists.cp.niter = lists.pq.cp.niter = 8  # more rounds cost time and gain no recall
        lists.pq.cp.max_points_per_centroid = 128
        index.train(sample)
    return faiss.serialize_index(index)


def encode_shard(trained: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Returns one shard of the index: a row of bytes for each vector, with its list's number and its code.

    The centroids and codebooks are in the trained index alone.
    """
    return faiss.deserialize_index(trained).sa_encode(vectors)


def fill_index(trained: np.ndarray, shards: Iterable[np.ndarray]) -> Any:
    """Returns an index to search that holds some shards. Its ids count their rows, and run on from shard to shard."""
    index: Any = faiss.deserialize_index(trained)
    for codes in shards:
        if isinstance(index, faiss.IndexFlat):
            index.add_sa_codes(codes)
        else:
            lists = faiss.extract_index_ivf(index)
            lists.add_sa_codes(codes, np.arange(len(codes)) + index.ntotal)
            index.ntotal = lists.ntotal
    return _packed(index)


def merge_indexes(serialised: Iterator[bytes]) -> Any:
    """Does what `fill_index` does for the shards of format 1, each of which is a whole index."""
    shards = (faiss.deserialize_index(np.frombuffer(data, np.uint8)) for data in serialised)
    merged: Any = next(shards)
    for shard in shards:
        merged.merge_from(shard, 0 if isinstance(merged, faiss.IndexFlat) else merged.ntotal)
    return _packed(merged)


def _packed(merged: Any) -> Any:
    """Packs inverted lists for the fast scan. It comes last, since FAISS 1.16 overruns a buffer in merging those."""
    if isinstance(merged, faiss.IndexFlat):
        return merged
    lists: Any = faiss.downcast_index(faiss.extract_index_ivf(merged))
    packed: Any = faiss.IndexIVFPQFastScan(lists, 32)
    lists.invlists.reset()
    if isinstance(merged, faiss.IndexPreTransform):
        packed = faiss.IndexPreTransform(merged.chain.at(0), packed)
    packed.referenced_objects = [*packed.referenced_objects, merged]  # which owns the centroids and the projection
    return packed
