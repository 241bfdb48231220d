"""Joins a long list of pairs, such as an image's id and one of its labels, to the images."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...store.hashes import keys_of
from ...store.lists import lists_by_row, whole

_MOST_SHARED = 100_000  # words. Labels recur, but captions do not, and Python takes far more room than Arrow


class WordsById:
    """Collects the labels or captions of ids. Call `add` for each block of pairs, in any order, and then `look_up`.

    A word that recurs is held once. A pair takes four bytes, and an id takes 32 in each block that has it.
    """

    def __init__(self) -> None:
        self._words: list[pa.Array] = []
        self._count = 0  # of those words
        self._numbers: dict[str, int] = {}  # the places of the first ones
        self._keys: list[np.ndarray] = []  # of the ids in each block
        self._counts: list[np.ndarray] = []  # how many pairs each of those has
        self._pairs: list[np.ndarray] = []  # the words' numbers, grouped by id

    def add(self, ids: pa.Array | pa.ChunkedArray, words: pa.Array | pa.ChunkedArray) -> None:
        complete = pc.and_(ids.is_valid(), words.is_valid())
        ids, words = (whole(column.filter(complete)).dictionary_encode() for column in (ids, words))
        numbers = self._number(words.dictionary)
        owners = ids.indices.to_numpy()
        self._keys.append(keys_of(ids.dictionary.to_pylist()))
        self._counts.append(np.bincount(owners, minlength=len(ids.dictionary)))
        self._pairs.append(numbers[words.indices.to_numpy()[np.argsort(owners, kind="stable")]])

    def _number(self, words: pa.Array) -> np.ndarray:
        """Returns the place of each of some distinct words, and stores those that have none yet."""
        numbers = np.array([self._numbers.get(word, -1) for word in words.to_pylist()], np.int32)
        self._words.append(new := words.filter(is_new := numbers < 0))
        numbers[is_new] = self._count + np.arange(len(new))
        if self._count < _MOST_SHARED:
            self._numbers.update(zip(new.to_pylist(), numbers[is_new].tolist(), strict=True))
        self._count += len(new)
        return numbers

    def __bool__(self) -> bool:
        return self._count > 0

    def look_up(self, ids: pa.Array | pa.ChunkedArray) -> pa.Array:
        """Returns each id's distinct words, in the order in which they were added."""
        keys, starts, counts, pairs, words = self._index
        wanted = keys_of(ids.fill_null("").to_pylist())
        first, last = (np.searchsorted(keys, wanted, side) for side in ("left", "right"))
        groups = _ranges(first, last - first)
        rows = np.repeat(np.repeat(np.arange(len(wanted)), last - first), counts[groups])
        found = words.take(pairs[_ranges(starts[groups], counts[groups])]).cast(pa.string()).dictionary_encode()
        distinct = np.sort(np.unique(rows * len(found.dictionary) + found.indices.to_numpy(), return_index=True)[1])
        return lists_by_row(rows[distinct], len(wanted), found.take(distinct).dictionary_decode())

    @cached_property
    def _index(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, pa.Array]:
        keys, counts = _drain(self._keys, np.int64), _drain(self._counts, np.int64)
        pairs = _drain(self._pairs, np.int32)
        order = np.argsort(keys, kind="stable")
        starts = np.cumsum(counts) - counts
        words, self._words = pa.chunked_array(self._words, pa.string()).cast(pa.large_string()).combine_chunks(), []
        return keys[order], starts[order], counts[order], pairs, words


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
