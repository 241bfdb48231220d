"""Joins a long list of pairs, such as an image's id and one of its labels, to the images."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...store.hashes import keys_of
from ...store.lists import lists_by_row, whole


class WordsById:
    """Collects the labels or captions of ids. Call `add` for each block of pairs, in any order, and then `look_up`.

    Each distinct word is held once. A pair takes four bytes, and an id takes 32 in each block that has it.
    """

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}  # of the words
        self._keys: list[np.ndarray] = []  # of the ids in each block
        self._counts: list[np.ndarray] = []  # how many pairs each of those has
        self._pairs: list[np.ndarray] = []  # the words' numbers, grouped by id

    def add(self, ids: pa.Array | pa.ChunkedArray, words: pa.Array | pa.ChunkedArray) -> None:
        complete = pc.and_(ids.is_valid(), words.is_valid())
        ids, words = (whole(column.filter(complete)).dictionary_encode() for column in (ids, words))
        numbers = [self._numbers.setdefault(word, len(self._numbers)) for word in words.dictionary.to_pylist()]
        owners = ids.indices.to_numpy()
        self._keys.append(keys_of(ids.dictionary.to_pylist()))
        self._counts.append(np.bincount(owners, minlength=len(ids.dictionary)))
        self._pairs.append(np.array(numbers, np.int32)[words.indices.to_numpy()[np.argsort(owners, kind="stable")]])

    def __bool__(self) -> bool:
        return bool(self._numbers)

    def look_up(self, ids: pa.Array | pa.ChunkedArray) -> pa.Array:
        """Returns each id's distinct words, in the order in which they were added."""
        keys, starts, counts, pairs, words = self._index
        wanted = keys_of(ids.fill_null("").to_pylist())
        first, last = (np.searchsorted(keys, wanted, side) for side in ("left", "right"))
        groups = _ranges(first, last - first)
        rows = np.repeat(np.repeat(np.arange(len(wanted)), last - first), counts[groups])
        numbers = pairs[_ranges(starts[groups], counts[groups])]
        distinct = np.sort(np.unique(rows * len(words) + numbers, return_index=True)[1])
        return lists_by_row(rows[distinct], len(wanted), words.take(numbers[distinct]))

    @cached_property
    def _index(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, pa.Array]:
        keys, counts = _drain(self._keys, np.int64), _drain(self._counts, np.int64)
        pairs = _drain(self._pairs, np.int32)
        order = np.argsort(keys, kind="stable")
        starts = np.cumsum(counts) - counts
        return keys[order], starts[order], counts[order], pairs, pa.array(list(self._numbers), pa.string())


def _drain(blocks: list[np.ndarray], dtype: type) -> np.ndarray:
    """Joins blocks into one array, and lets go of each once it is copied."""
    joined = np.empty(end := sum(map(len, blocks)), dtype)
    while blocks:
        block = blocks.pop()
        joined[end - len(block) : end] = block
        end -= len(block)
    return joined


def _ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Returns the numbers of several ranges, one range after another."""
    return np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())
