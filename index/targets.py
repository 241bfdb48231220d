"""Searches the targets by vector: each shard's codes give a shortlist, whose vectors are then compared exactly."""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..store import files
from ..store.errors import InputError
from ..store.lists import whole
from ..store.shards import Piece, total_rows
from .target_shards import TargetShard

HITS = pa.schema({"image_id": pa.string(), "score": pa.float32(), "uri": pa.string()})
# The shortlist is as long as the most that any of these three asks for.
_SHORTLIST_VALUES = 4096 * 768  # in all of its vectors, since short vectors have rough codes but are quick to compare
_ONE_IN = 256  # targets
_FOR_A_HIT = 16
_CODE_SHARE = 1 / 9  # of a shard's file, at most: two bits a value beside sixteen


@dataclass(frozen=True)
class Choice:
    """Says which ids a search may return."""

    only: pa.Array | pa.ChunkedArray | None = None
    without: pa.Array | pa.ChunkedArray | None = None

    def allows(self, shards: Sequence[TargetShard]) -> list[np.ndarray | None]:
        """Returns for each shard whether each of its ids is allowed, or None if all are."""
        if self.only is None and self.without is None:
            return [None] * len(shards)
        ids = pa.chunked_array([shard.ids.flatten() for shard in shards])  # at once, so that each set is hashed once
        allowed = np.ones(len(ids), bool) if self.only is None else pc.is_in(ids, whole(self.only)).to_numpy()
        if self.without is not None:
            allowed = allowed & ~pc.is_in(ids, whole(self.without)).to_numpy()
        return list(np.split(allowed, np.cumsum([len(chunk) for chunk in ids.chunks])[:-1]))


class TargetIndex:
    """Searches all shards of the targets. Threads may share it.

    Without `indexes`, which older snapshots lack, it compares every vector of the `targets`. Shards that do not fit in
    `memory_gb` together are opened anew for each search.
    """

    def __init__(self, targets: Sequence[Piece], indexes: Sequence[Piece], memory_gb: float) -> None:
        self._pieces, self._size = indexes or targets, total_rows(targets)
        self._read = TargetShard.open if indexes else TargetShard.of_targets
        held_share = _CODE_SHARE if indexes and files.is_local(indexes[0].location) else 1
        self._fits = held_share * sum(piece.size for piece in self._pieces) <= memory_gb * 2**30
        self._held: list[TargetShard] = []
        self._lock = threading.Lock()

    def vector(self, image_id: str) -> np.ndarray | None:
        """Returns a target's vector, or None if no target has this id."""
        for shard in (shard for shards in self._groups() for shard in shards):
            if (place := pc.index(shard.ids.flatten(), image_id).as_py()) >= 0:
                return shard.vectors(pc.list_parent_indices(shard.ids).to_numpy()[[place]])[0]
        return None

    def nearest(
        self,
        query: np.ndarray,
        top: int,
        choice: Choice | None = None,
        restore: Callable[[np.ndarray], np.ndarray] = np.asarray,
    ) -> pa.Table:
        """Returns the `top` ids whose vectors have the largest product with the query, as `HITS`.

        `restore` changes the shortlisted vectors before they are compared.
        """
        share = max(_SHORTLIST_VALUES / len(query), self._size / _ONE_IN, _FOR_A_HIT * top) / self._size
        # Hashes deal the targets to the shards, so each shard has about its share of any shortlist.
        found = [HITS.empty_table()]
        for shards in self._groups():
            for shard, allowed in zip(shards, (choice or Choice()).allows(shards), strict=True):
                among = None if allowed is None else np.unique(pc.list_parent_indices(shard.ids).to_numpy()[allowed])
                rows = shard.shortlist(query, math.ceil(share * len(shard)), among)
                found.append(_hits(shard, rows, restore(shard.vectors(rows)) @ query, top, allowed))
        return best_hits(pa.concat_tables(found), top)

    def _groups(self) -> Iterator[list[TargetShard]]:
        """Yields the shards in groups that are in memory together."""
        if not self._fits:
            return ([self._open(piece)] for piece in self._pieces)
        with self._lock:
            self._held = self._held or [self._open(piece) for piece in self._pieces]
        return iter([self._held])

    def _open(self, piece: Piece) -> TargetShard:
        try:
            return self._read(piece)
        except FileNotFoundError:
            raise InputError(f"this needs {piece.location}, which is gone: run the job again") from None


def _hits(shard: TargetShard, rows: np.ndarray, scores: np.ndarray, top: int, allowed: np.ndarray | None) -> pa.Table:
    """Returns a hit for each allowed id of the `top` best rows."""
    best = np.argsort(-scores, kind="stable")[:top]
    offsets = shard.ids.offsets.to_numpy()
    starts, counts = offsets[rows[best]], offsets[rows[best] + 1] - offsets[rows[best]]
    places = np.repeat(starts - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())
    hits = pa.table(
        [shard.ids.values.take(places), np.repeat(scores[best], counts), shard.uris.values.take(places)], schema=HITS
    )
    return hits if allowed is None else hits.filter(allowed[places])


def best_hits(hits: pa.Table, top: int) -> pa.Table:
    """Returns the `top` best hits. Equal scores come in the order of their ids, and one below 0 is given as 0."""
    hits = hits.take(pc.sort_indices(hits, [("score", "descending"), ("image_id", "ascending")])[:top])
    return hits.set_column(1, "score", pa.array(np.clip(hits["score"].to_numpy(), 0, 1)))
