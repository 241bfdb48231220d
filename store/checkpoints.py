"""Saves the results of a long task every so often, so that a crash loses little, and merges the small files."""

import time
from collections.abc import Callable, Iterable, Iterator

import pyarrow as pa

from .shards import Piece, scaled
from .work import Work

PIECE_BYTES, SECONDS = 32 << 20, 20  # the most that a crash can lose


def timed_batches[T](items: Iterable[T], size_of: Callable[[T], int]) -> Iterator[list[T]]:
    """Groups items as they come. A batch ends when it fills a piece, or has taken `SECONDS`."""
    held, size, due = list[T](), 0, time.monotonic() + SECONDS
    for item in items:
        held.append(item)
        size += size_of(item)
        if size >= scaled(PIECE_BYTES) or time.monotonic() >= due:
            yield held
            held, size, due = [], 0, time.monotonic() + SECONDS
    if held:
        yield held


class Checkpoints:
    """Stores keyed tables at once, and again as one piece when they fill one, so that later stages open few files.

    The small pieces stay until the run is published, since another run on the same object store may have listed them.
    """

    def __init__(self, work: Work, kind: str) -> None:
        self._work, self._kind = work, kind
        self._held: dict[str, tuple[Piece, pa.Table]] = {}
        self._replaced: list[Piece] = []

    def add(self, table: pa.Table) -> None:
        piece = self._work.put_keyed(self._kind, table)
        self._held[piece.location] = piece, table
        if sum(held.nbytes for _, held in self._held.values()) >= scaled(PIECE_BYTES):
            self._merge()

    def close(self) -> list[Piece]:
        """Merges what is left, and returns all the pieces that merged ones have replaced."""
        self._merge()
        return self._replaced

    def _merge(self) -> None:
        if len(self._held) > 1:
            pieces, tables = zip(*self._held.values(), strict=True)
            self._work.put_keyed(self._kind, pa.concat_tables(tables))
            self._replaced += [Piece(piece.location, piece.size) for piece in pieces]
        self._held.clear()
