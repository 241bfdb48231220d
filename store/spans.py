"""Reads many shards of pieces that were divided in some other way, and opens each piece only once or twice.

If every shard read its keys from every piece, the number of reads would grow with the square of the data. So a stage
that regroups rows has a bounded number of tasks. Each takes a span of consecutive shards, reads that span from each
piece, and sorts the rows into its shards through a temporary file.
"""

import itertools
import posixpath
import tempfile
from collections.abc import Iterator, Sequence
from typing import IO

import numpy as np
import pyarrow as pa
from more_itertools import constrained_batches, divide, partition, peekable

from . import files
from .shards import EVERYTHING, ROW_GROUPS, Piece, Shard, by_key, read_shard, scaled

Span = tuple[Shard, ...]
_RUN_BYTES = 64 << 20  # sorted at once
_BUFFER_BYTES = 4096  # a shard's slices lie apart, so Python's usual 128 kB would mostly read those of other shards


def spans(shards: Sequence[Shard], workers: int, most: int = ROW_GROUPS) -> list[Span]:
    """Deals shards into a span for each worker. With more spans than a piece has row groups, several read each."""
    return list(map(tuple, divide(min(len(shards), workers, most), shards)))


def covering(span: Span) -> Shard:
    return Shard(span[0].first, span[-1].last)


def read_span(
    pieces: Sequence[Piece], span: Span, columns: Sequence[str] | None = None, schema: pa.Schema | None = None
) -> Iterator[pa.Table]:
    """Yields what `read_shard` gives for each shard of a span, though rows with equal keys may be in another order."""
    firsts, whole = np.array([shard.first for shard in span]), covering(span)

    def is_wide(piece: Piece) -> bool:
        first, last = np.searchsorted(firsts, _extent(piece), "right").clip(1)
        return last - first > 1

    narrow, wide = map(list, partition(is_wide, pieces))
    if not wide:
        yield from (read_shard(narrow, shard, columns, schema) for shard in span)
        return
    runs = constrained_batches(wide, scaled(_RUN_BYTES), get_len=lambda piece: _bytes_in(piece, whole), strict=False)
    # Beside the pieces there is room for as much again, while the system's temporary folder may be small, or in memory.
    folder = posixpath.dirname(wide[0].location) if files.is_local(wide[0].location) else None
    with tempfile.TemporaryFile(dir=folder, buffering=_BUFFER_BYTES) as spill:
        numbers = _write_slices((read_shard(run, whole, columns, schema) for run in runs), firsts, spill)
        slices = pa.ipc.open_file(spill)
        for shard, own in zip(span, numbers, strict=True):
            direct = [read_shard(narrow, shard, columns, schema)] if narrow else []
            yield by_key(pa.concat_tables([pa.Table.from_batches(map(slices.get_batch, own), slices.schema), *direct]))


def _extent(piece: Piece) -> Shard:
    return Shard(piece.quantiles[0], piece.quantiles[-1]) if piece.quantiles else EVERYTHING


def _bytes_in(piece: Piece, shard: Shard) -> int:
    """Estimates how many of a piece's bytes lie in a range of keys, and errs on the high side."""
    keys = np.array(piece.quantiles or EVERYTHING, float)
    below, through = np.interp(shard, keys, np.linspace(0, 1, len(keys)))
    return round(piece.size * (through - below + 1 / ROW_GROUPS))


def _write_slices(runs: Iterator[pa.Table], firsts: np.ndarray, sink: IO[bytes]) -> list[list[int]]:
    """Writes sorted tables as an Arrow file, cut at the shards' first keys. Returns each shard's batches by number."""
    numbers, counter = [list[int]() for _ in firsts], itertools.count()
    runs = peekable(runs)
    with pa.ipc.new_file(sink, runs.peek().schema) as writer:
        for run in runs:
            bounds = itertools.pairwise([*np.searchsorted(run["key"].to_numpy(), firsts), len(run)])
            for own, (start, end) in zip(numbers, bounds, strict=True):
                for batch in run.slice(start, end - start).to_batches() if start < end else ():
                    writer.write_batch(batch)
                    own.append(next(counter))
    return numbers
