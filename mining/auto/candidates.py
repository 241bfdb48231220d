"""A fixed number of candidate words for each image, so that all evidence is small dense arrays."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..ranking import entry_rows, from_columns, places, top_columns

CANDIDATES = 64


@dataclass(frozen=True)
class Candidates:
    words: np.ndarray  # (images, candidates), the most promising first
    real: np.ndarray  # (images, candidates) False where a pair only fills its row
    vocabulary_size: int

    @classmethod
    def best(cls, promise: sparse.csr_array, allowed: np.ndarray) -> "Candidates":
        """Each row's best stored entries among the `allowed` words. Ties go to the lower word."""
        kept = allowed[promise.indices]
        # One integer holds the row, the promise (24 bits) and the word (17 bits): many times faster than lexsort.
        worse = ((4 - np.clip(promise.data[kept], -3.9, 4)) * 2**21).astype(np.int64)
        keys = np.sort(entry_rows(promise)[kept] << 41 | worse << 17 | promise.indices[kept])
        place = places(keys >> 41)
        keys, place = keys[place < CANDIDATES], place[place < CANDIDATES]
        words = np.full((len(promise.indptr) - 1, min(CANDIDATES, np.count_nonzero(allowed))), -1)
        words[keys >> 41, place] = keys % 2**17
        return cls(np.maximum(words, 0), words >= 0, len(allowed))

    def matrix(self, values: np.ndarray) -> sparse.csr_array:
        """(images, words), from (images, candidates)."""
        starts = np.concatenate([[0], np.cumsum(self.real.sum(axis=1))])
        entries = (values[self.real].astype(np.float32), self.words[self.real], starts)
        return sparse.csr_array(entries, shape=(len(values), self.vocabulary_size))

    def values(self, matrix: sparse.csr_array) -> np.ndarray:
        """(images, candidates), from (images, words)."""
        found = sparse.csr_array(matrix * self.matrix(self.real)).sorted_indices()
        rows = np.repeat(np.arange(len(self.words)), self.words.shape[1])
        return (found[rows, self.words.ravel()].reshape(self.words.shape) * self.real).astype(np.float32)


def shortlist(promise: np.ndarray, words: np.ndarray, vocabulary_size: int) -> sparse.csr_array:
    """The entries of a dense (images, `words`) matrix that could become candidates."""
    best = top_columns(promise, CANDIDATES)
    return from_columns(np.take_along_axis(promise, best, axis=1), words[best], vocabulary_size)
