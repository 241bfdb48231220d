"""Finds the best images under several keywords at once, exactly, reading no more of each list than it must.

An image scores as its weakest keyword does. Lists are sorted by score, so once there are enough hits, the rest of a
list cannot change them if it starts no higher than the last hit.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .row_groups import RowGroup, Run, to_arrow, to_numpy

_HASH_BITS = 21
_FIRST_ROWS = 4096  # the rows of the first list that are tried before the rest, since they often settle a query
_MOST_RUNS = 16  # the most runs that are held at once


class Postings(NamedTuple):
    ids: pa.Array
    scores: np.ndarray
    hashes: np.ndarray  # a short hash of each id: comparing these first spares comparing most ids


class Candidates(NamedTuple):
    """Holds the images that are in every list so far, each with its lowest score."""

    ids: pa.Array
    scores: np.ndarray
    hashes: np.ndarray
    places: np.ndarray  # (hits, keywords so far): rank - 1 under each

    def take(self, rows: np.ndarray) -> Candidates:
        return Candidates(self.ids.take(to_arrow(rows)), self.scores[rows], self.hashes[rows], self.places[rows])


def _joined(parts: Sequence[Candidates]) -> Candidates:
    ids, *arrays = zip(*parts, strict=True)
    return Candidates(pa.concat_arrays(ids), *map(np.concatenate, arrays))


def _read_postings(group: RowGroup) -> Postings:
    rows = group.read(["image_id", "score"])
    return Postings(rows["image_id"], to_numpy(rows["score"]), _id_hashes(rows["image_id"]))


def _id_hashes(ids: pa.Array) -> np.ndarray:
    """Returns a short hash of each id, made from its first and last eight bytes."""
    _, offsets, data = ids.buffers()
    offsets = np.frombuffer(offsets, np.int32, len(ids) + 1, 4 * ids.offset).astype(np.intp)
    padded = np.concatenate([np.frombuffer(data, np.uint8), np.zeros(8, np.uint8)])
    windows = np.ndarray(len(padded) - 7, "<u8", padded, strides=(1,))
    starts, ends = offsets[:-1], offsets[1:]
    beyond = (8 * np.maximum(8 - (ends - starts), 0)).astype(np.uint64)  # a short id's window runs into the next id
    mixed = (windows[starts] << beyond) * np.uint64(0x9E3779B97F4A7C15)
    mixed ^= windows[np.maximum(ends - 8, starts)] << beyond
    mixed ^= mixed >> np.uint64(32)
    return (mixed * np.uint64(0xD6E8FEB86659FD93) >> np.uint64(64 - _HASH_BITS)).astype(np.int32)


class Intersector:
    """Intersects keywords' lists, and caches the row groups that it read last.

    A row of an excluded list counts only if its score is at least `likely`.
    """

    def __init__(self, cached_groups: int, likely: float) -> None:
        self._likely = likely
        self._postings = functools.lru_cache(cached_groups)(_read_postings)
        self._pool = ThreadPoolExecutor(min(pa.cpu_count(), 8))

    def load(self, runs: Sequence[Run]) -> None:
        list(self._pool.map(self._postings, [run.group for run in runs]))

    def best(
        self, required: Sequence[Sequence[Run]], excluded: Sequence[Sequence[Run]], top: int, least: float
    ) -> Candidates:
        """Returns the `top` images that are in every `required` list and in no `excluded` one, best first.

        None scores below `least`. It is fastest if the required lists are given shortest first.
        """
        leader, *others = required
        kept: list[Candidates] = []

        def wanted(score: float) -> bool:
            return not kept or (score >= least and (len(kept[0].scores) < top or score > kept[0].scores[-1]))

        def narrow(hits: Candidates, lists: Sequence[Sequence[Run]]) -> None:
            if not lists:
                hits = _joined([*kept, hits.take(np.flatnonzero(hits.scores >= least))])
                kept[:] = [hits.take(np.lexsort((hits.places[:, 0], -hits.scores))[:top])]
                return
            bitmap = _hash_bitmap(hits)
            for batch in _batches(lists[0]):
                if kept and not (len(hits.scores) and wanted(batch[0][1].group.best)):
                    return
                narrow(_matched(hits, self._prefilter(batch, bitmap)), lists[1:])

        for hits in self._leading_chunks(leader, wanted):
            for runs in excluded:
                hits = self._without(hits, runs)
            narrow(hits, others)
        return kept[0]

    def _rows(self, place: int, run: Run) -> Candidates:
        ids, scores, hashes = (column[run.rows] for column in self._postings(run.group))
        return Candidates(ids, scores, hashes, np.arange(place, place + len(ids))[:, None])

    def _leading_chunks(self, runs: Sequence[Run], wanted: Callable[[float], bool]) -> Iterator[Candidates]:
        """Yields the first list in growing chunks, for as long as their scores are `wanted`."""
        for number, batch in enumerate(_batches(runs)):
            if not wanted(batch[0][1].group.best):
                return
            hits = _joined([self._rows(*placed) for placed in batch])
            parts = np.split(np.arange(len(hits.scores)), [] if number else [_FIRST_ROWS])
            yield from (hits.take(rows) for rows in parts if len(rows) and wanted(hits.scores[rows].max()))

    def _prefilter(self, batch: Sequence[tuple[int, Run]], bitmap: np.ndarray) -> Candidates:
        """Returns the rows of a batch whose hashes are set in the bitmap."""

        def prefilter(place: int, run: Run) -> Candidates:
            ids, scores, hashes = (column[run.rows] for column in self._postings(run.group))
            rows = np.flatnonzero(bitmap.take(hashes))
            return Candidates(ids.take(to_arrow(rows)), scores[rows], hashes[rows], place + rows[:, None])

        return _joined(list(self._pool.map(prefilter, *zip(*batch, strict=True))))

    def _without(self, hits: Candidates, runs: Sequence[Run]) -> Candidates:
        bitmap, absent = _hash_bitmap(hits), np.ones(len(hits.scores), bool)
        for batch in _batches([run for run in runs if run.group.best >= self._likely]):
            found = self._prefilter(batch, bitmap)
            ours, theirs = _pairs(hits, found)
            absent[ours[found.scores[theirs] >= self._likely]] = False
        return hits.take(np.flatnonzero(absent))


def _hash_bitmap(hits: Candidates) -> np.ndarray:
    bitmap = np.zeros(1 << _HASH_BITS, bool)
    bitmap[hits.hashes] = True
    return bitmap


def _batches(runs: Sequence[Run]) -> Iterator[list[tuple[int, Run]]]:
    """Yields ever more runs at a time, each with the place of its first row."""
    places = np.cumsum([0, *(run.rows.stop - run.rows.start for run in runs)]).tolist()
    placed, start = list(zip(places, runs, strict=False)), 0
    while batch := placed[start : start + min(start + 1, _MOST_RUNS)]:
        yield batch
        start += len(batch)


def _pairs(hits: Candidates, found: Candidates) -> tuple[np.ndarray, np.ndarray]:
    """Returns the rows of `hits` and of `found` that have the same id, as two aligned arrays."""
    likely = np.flatnonzero(_hash_bitmap(found).take(hits.hashes))
    rows = pc.index_in(found.ids, hits.ids.take(to_arrow(likely)))
    return likely[to_numpy(rows.drop_null())], to_numpy(pc.indices_nonzero(rows.is_valid()))


def _matched(hits: Candidates, found: Candidates) -> Candidates:
    ours, theirs = _pairs(hits, found)
    hits = hits.take(ours)
    scores = np.minimum(hits.scores, found.scores[theirs])
    return hits._replace(scores=scores, places=np.hstack([hits.places, found.places[theirs]]))
