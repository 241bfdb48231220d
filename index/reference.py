"""The reference as the methods see it: searched and read from its shards, in memory if it fits."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import faiss
import numpy as np
import pyarrow as pa

from ..store import files
from ..store.columns import images_of
from ..store.images import Images
from ..store.shards import LAST_KEY, Piece, Shard, read_shard, total_rows


@dataclass(frozen=True)
class ReferenceFiles:
    images: Sequence[Piece]  # in the order of their keys
    indexes: Sequence[Piece]  # one for each piece of images
    words: int
    memory_gb: float
    probes: int = 1  # how many inverted lists a search visits

    @property
    def resident(self) -> bool:
        return sum(piece.size for piece in (*self.images, *self.indexes)) <= self.memory_gb * 2**30


class ShardedReference:
    """Safe to share between threads."""

    def __init__(self, stored: ReferenceFiles) -> None:
        self.stored = stored
        self.size = total_rows(stored.images)
        self._lock = threading.Lock()
        self._merged: Any = None
        self._tables: dict[str, pa.Table] = {}

    def search(self, queries: Images, k: int, probes: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        found = []
        for index in self._indexes():
            inverted = faiss.try_extract_index_ivf(index) is not None
            how = faiss.SearchParametersIVF(nprobe=probes or self.stored.probes) if inverted else None
            found.append(index.search(queries.vectors, k + 1, params=how))
            if len(found) > 1:
                cosines, keys = (np.stack(part) for part in zip(*found, strict=True))
                found = [faiss.merge_knn_results(cosines, keys, keep_max=True)]
        cosines, keys = found[0]
        itself = keys == queries.keys[:, None]
        others = np.argsort(itself, axis=1, kind="stable")[:, :k]
        keys, cosines = np.take_along_axis(keys, others, 1), np.take_along_axis(cosines, others, 1)
        return keys, np.where(keys < 0, -np.inf, np.clip(cosines, -1, 1))

    def gather(self, keys: np.ndarray) -> Images:
        found = []
        for piece in self.stored.images:
            wanted = keys[
                np.searchsorted(keys, piece.quantiles[0]) : np.searchsorted(keys, piece.quantiles[-1], "right")
            ]
            if len(wanted) or not found:
                table = self._table(piece)
                found.append(table.take(np.searchsorted(table["key"].to_numpy(), wanted)))
        return images_of(pa.concat_tables(found), self.stored.words)

    def sample(self, most: int) -> Images:
        return images_of(lowest_keys(self.stored.images, most), self.stored.words)

    def shards(self) -> Iterator[Images]:
        return (images_of(self._table(piece), self.stored.words) for piece in self.stored.images)

    def _table(self, piece: Piece) -> pa.Table:
        if not self.stored.resident:
            return read_shard([piece]).combine_chunks()
        with self._lock:
            if piece.location not in self._tables:
                self._tables[piece.location] = read_shard([piece]).combine_chunks()
            return self._tables[piece.location]

    def _indexes(self) -> Iterator[Any]:
        shards = (
            faiss.deserialize_index(np.frombuffer(files.read_bytes(piece.location), np.uint8))
            for piece in self.stored.indexes
        )
        if not self.stored.resident:
            return shards
        with self._lock:
            if self._merged is None:
                merged = next(shards)
                for shard in shards:
                    merged.merge_from(shard, 0)
                self._merged = merged
        return iter([self._merged])


def lowest_keys(pieces: Sequence[Piece], most: int) -> pa.Table:
    """The `most` rows with the lowest keys, from pieces in key order, reading little more than those."""
    last, rows = LAST_KEY, 0
    for piece in pieces:
        if rows + piece.rows > most:
            step = (piece.rows - 1) / max(len(piece.quantiles) - 1, 1)
            last = piece.quantiles[min(int((most - rows) / max(step, 1)) + 1, len(piece.quantiles) - 1)]
            break
        rows += piece.rows
    return read_shard(pieces, Shard(0, last)).slice(0, most)
