"""Finds the nearest reference images of some queries."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..store.images import Images
from .method import Reference
from .ranking import top_columns

BLOCK = 4_000_000  # cosines held at once


class InMemory:
    """Implements `Reference` by exact search over images that are held in memory."""

    def __init__(self, images: Images) -> None:
        self.images = images.take(np.argsort(images.keys))

    @property
    def size(self) -> int:
        return len(self.images)

    def search(self, queries: Images, k: int) -> tuple[np.ndarray, np.ndarray]:
        keys = np.full((len(queries), k), -1, np.int64)
        cosines = np.full((len(queries), k), -np.inf, np.float32)
        step = max(1, BLOCK // self.size)
        for start in range(0, len(queries), step):
            rows = slice(start, start + step)
            block = queries.vectors[rows] @ self.images.vectors.T
            block[queries.keys[rows, None] == self.images.keys] = -np.inf
            best = top_columns(block, k)
            keys[rows, : best.shape[1]] = self.images.keys[best]
            cosines[rows, : best.shape[1]] = np.take_along_axis(block, best, axis=1)
        keys[np.isinf(cosines)] = -1
        return keys, cosines

    def holds(self, keys: np.ndarray) -> np.ndarray:
        return np.isin(keys, self.images.keys)

    def gather(self, keys: np.ndarray, *, vectors: bool = True) -> Images:
        return self.images.take(np.searchsorted(self.images.keys, keys))

    def sample(self, most: int) -> Images:
        return self.images.take(np.arange(min(most, self.size)))


@dataclass(frozen=True)
class Neighbourhood:
    images: Images  # the distinct neighbours of all the queries
    rows: np.ndarray  # (queries, k) into `images`, best first; 0 where the search ran short
    cosines: np.ndarray  # (queries, k); -inf where the search ran short

    @property
    def found(self) -> np.ndarray:
        return np.isfinite(self.cosines)

    def matrix(self, weights: np.ndarray) -> sparse.csr_array:
        """Converts (queries, k) weights to a (queries, images) matrix."""
        found = self.found
        starts = np.concatenate([[0], np.cumsum(found.sum(axis=1))])
        entries = (weights[found].astype(np.float32), self.rows[found], starts)
        return sparse.csr_array(entries, shape=(len(found), len(self.images)))

    def vote(self, weights: np.ndarray) -> sparse.csr_array:
        """Returns the (queries, words) sums of the weights of the neighbours that carry each word."""
        return self.matrix(weights) @ self.images.tags


def neighbourhood(reference: Reference, queries: Images, k: int, *, vectors: bool = True) -> Neighbourhood:
    """Finds and gathers each query's k nearest reference images.

    With `vectors` the result holds up to queries x k vectors, so callers bound that product.
    """
    keys, cosines = reference.search(queries, k)
    distinct, places = np.unique(keys[keys >= 0], return_inverse=True)
    rows = np.zeros(keys.shape, np.int64)
    rows[keys >= 0] = places
    images = reference.gather(distinct, vectors=vectors) if len(distinct) else reference.sample(1)
    return Neighbourhood(images, rows, cosines)


def known_images(reference: Reference, images: Images, *, vectors: bool) -> tuple[np.ndarray, Images | None]:
    """Marks the images that are in the reference and, if any is, returns them as they are there.

    The result has a row for every image. Those of the unmarked ones mean nothing.
    """
    if not (is_known := reference.holds(images.keys)).any():
        return is_known, None
    keys = np.unique(images.keys[is_known])
    return is_known, reference.gather(keys, vectors=vectors).take(np.searchsorted(keys[:-1], images.keys))
