"""Searches and reads the reference's shards on behalf of the methods, and holds them in memory if they fit."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import faiss
import numpy as np
import pyarrow as pa

from ..store.columns import OWNER, images_of, unpack
from ..store.images import Images
from ..store.process import open_once
from ..store.shards import LAST_KEY, Piece, Shard, read_shard, total_rows
from ..store.work import read_checked, read_data
from .build import fill_index, merge_indexes


@dataclass(frozen=True)
class Effort:
    """Says how hard a trained index is searched."""

    probes: int = 4  # inverted lists visited
    shortlist: int = 20  # the fewest images whose vectors are compared exactly


@dataclass(frozen=True)
class ReferenceFiles:
    """Names the stored shards of a reference and of its index, and says how they are searched."""

    images: Sequence[Piece]  # in the order of their keys
    indexes: Sequence[Piece]  # the codes of each piece of images
    trained: Piece  # the empty index, and the mean that vectors are centred on
    words: int  # the size of the vocabulary
    memory_gb: float
    effort: Effort = Effort()

    @property
    def resident(self) -> bool:
        """Checks whether all shards fit in --memory-gb at once."""
        return sum(piece.size for piece in (*self.images, *self.indexes)) <= self.memory_gb * 2**30


class _Shards:
    """Holds consecutive shards in memory, merged into one."""

    def __init__(self, images: Sequence[Piece], indexes: Sequence[Piece], trained: np.ndarray) -> None:
        self._indexes, self._trained, tables = indexes, trained, []
        for piece in images:
            table = read_shard([piece])
            halves = unpack(table["vector"], np.uint8)
            if not tables:
                kind = faiss.ScalarQuantizer.QT_fp16
                self.vectors = faiss.IndexScalarQuantizer(halves.shape[1] // 2, kind, faiss.METRIC_INNER_PRODUCT)
                self.vectors.codes.resize(total_rows(images) * halves.shape[1])  # so that growing never copies
            self.vectors.add_sa_codes(halves)
            tables.append(table.drop_columns("vector"))
        self.table = pa.concat_tables(tables).combine_chunks()
        self.keys = self.table["key"].to_numpy()

    @cached_property
    def index(self) -> Any:
        if self._indexes[0].location.endswith(".faiss"):
            return merge_indexes(read_checked(piece.location) for piece in self._indexes)
        return fill_index(self._trained, map(read_data, self._indexes))

    def search(self, vectors: np.ndarray, k: int, effort: Effort) -> tuple[np.ndarray, np.ndarray]:
        if isinstance(self.index, faiss.IndexFlat):
            cosines, rows = self.index.search(vectors, k)
        else:
            lists, how = faiss.SearchParametersIVF(), faiss.IndexRefineSearchParameters()
            lists.nprobe, how.k_factor, how.base_index_params = effort.probes, max(effort.shortlist / k, 1.5), lists
            cosines, rows = faiss.IndexRefine(self.index, self.vectors).search(vectors, k, params=how)
        return cosines, np.where(rows < 0, -1, self.keys[rows])

    def take(self, rows: np.ndarray, *, vectors: bool) -> tuple[pa.Table, np.ndarray]:
        if not vectors:
            return self.table.select(["key", "words", OWNER, "caption"]).take(rows), np.empty(
                (len(rows), 0), np.float32
            )
        codes = faiss.rev_swig_ptr(self.vectors.codes.data(), self.vectors.codes.size()).reshape(len(self.keys), -1)
        return self.table.take(rows), self.vectors.sa_decode(codes[rows])  # twice as fast as `reconstruct_batch`


class ShardedReference:
    """Implements `Reference` over stored shards. Threads may share it."""

    def __init__(self, stored: ReferenceFiles) -> None:
        self.stored = stored
        self.size = total_rows(stored.images)
        self._lock = threading.Lock()
        self._held: list[_Shards] | None = None

    def held(self) -> ShardedReference:
        """Reads all shards into memory now, whatever their size, and returns itself. Searches give the same results."""
        self._held = [loaded for loaded in self._load() if loaded.index is not None]
        return self

    def search(self, queries: Images, k: int, effort: Effort | None = None) -> tuple[np.ndarray, np.ndarray]:
        found = []
        for loaded in self._load():
            found.append(loaded.search(queries.vectors, k + 1, effort or self.stored.effort))
            if len(found) > 1:
                cosines, keys = (np.stack(part) for part in zip(*found, strict=True))
                found = [faiss.merge_knn_results(cosines, keys, keep_max=True)]
        cosines, keys = found[0]
        others = np.argsort(keys == queries.keys[:, None], axis=1, kind="stable")[:, :k]
        keys, cosines = np.take_along_axis(keys, others, 1), np.take_along_axis(cosines, others, 1)
        return keys, np.where(keys < 0, -np.inf, np.clip(cosines, -1, 1))

    def holds(self, keys: np.ndarray) -> np.ndarray:
        held = np.zeros(len(keys), bool)
        for loaded in self._load():
            held |= loaded.keys[np.minimum(np.searchsorted(loaded.keys, keys), len(loaded.keys) - 1)] == keys
        return held

    def gather(self, keys: np.ndarray, *, vectors: bool = True) -> Images:
        found = []
        for loaded in self._load():
            wanted = keys[np.searchsorted(keys, loaded.keys[0]) : np.searchsorted(keys, loaded.keys[-1], "right")]
            found.append(loaded.take(np.searchsorted(loaded.keys, wanted), vectors=vectors))
        tables, rows = zip(*found, strict=True)
        return images_of(pa.concat_tables(tables), self.stored.words, rows[0] if len(found) == 1 else np.vstack(rows))

    def sample(self, most: int) -> Images:
        if self.stored.resident:
            return self.gather(next(self._load()).keys[:most])
        return images_of(lowest_keys(self.stored.images, most), self.stored.words)

    def blocks(self, rows: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yields all keys and vectors, in blocks of at most `rows`."""
        for loaded in self._load():
            for start in range(0, len(loaded.keys), rows):
                keys = loaded.keys[start : start + rows]
                yield keys, loaded.vectors.reconstruct_n(start, len(keys))

    @cached_property
    def _trained(self) -> np.ndarray:
        return read_data(self.stored.trained)["index"]

    def _load(self) -> Iterator[_Shards]:
        stored = self.stored
        if self._held is None and not stored.resident:
            shards = zip(stored.images, stored.indexes, strict=True)
            return (_Shards([images], [index], self._trained) for images, index in shards)
        with self._lock:
            if self._held is None:
                whole = _Shards(stored.images, stored.indexes, self._trained)
                _ = whole.index  # here, so that two threads do not both build it
                self._held = [whole]
        return iter(self._held)


def open_reference(stored: ReferenceFiles) -> ShardedReference:
    """Returns the reference that all of a job's tasks in this process share."""
    reference = open_once("reference", replace(stored, effort=Effort()), lambda: ShardedReference(stored))
    reference.stored = stored  # the same files, perhaps with their search now tuned
    return reference


def lowest_keys(pieces: Sequence[Piece], most: int) -> pa.Table:
    """Returns the `most` rows with the lowest keys, from pieces in key order, and reads little more than those."""
    last, rows = LAST_KEY, 0
    for piece in pieces:
        if rows + piece.rows > most:
            step = (piece.rows - 1) / max(len(piece.quantiles) - 1, 1)
            last = piece.quantiles[min(int((most - rows) / max(step, 1)) + 2, len(piece.quantiles) - 1)]
            break
        rows += piece.rows
    return read_shard(pieces, Shard(0, last)).slice(0, most)
