"""Divides work by ranges of keys, and moves rows between stages in keyed tables.

Every work table has a `key` column and is sorted by it. A shard is a range of keys, and a task reads its range from
the pieces that may hold some of it. So a shuffle goes through files, and no stage needs to know how another was
divided.
"""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from . import files
from .errors import damaged

LAST_KEY = 2**63 - 1
ROW_GROUPS = 32  # in a piece, so that a task reads little more than its own keys
SCALE = 1.0  # of every shard and piece. At a small scale a small job is divided as a large one is


class Shard(NamedTuple):
    """Covers the keys from `first` to `last`, both included."""

    first: int = 0
    last: int = LAST_KEY


EVERYTHING = Shard()


@dataclass(frozen=True)
class Piece:
    """Describes one work file. Its name stands for its content."""

    location: str
    size: int
    rows: int = field(default=0, repr=False)
    quantiles: Sequence[int] = field(default=(), repr=False)  # the first key, evenly spaced ones, and the last


def scaled(size: float) -> int:
    return math.ceil(size * SCALE)


def shard_count(amount: float, most: float, workers: int = 1, least: float | None = None) -> int:
    """Returns how many shards keep each under `most`, rounded up to give every worker as many.

    Workers are left idle rather than given less than `least`, since every shard costs some time and a few files. By
    default that is a 32nd of `most`.
    """
    needed = max(1, math.ceil(amount / (most * SCALE)))
    worthwhile = int(amount / (least or most * SCALE / 32))
    return max(needed, min(worthwhile, math.ceil(needed / workers) * workers))


def even_shards(count: int) -> list[Shard]:
    """Divides all keys into `count` equal ranges, which suits keys that are hashes."""
    return _between([(LAST_KEY + 1) * number // count for number in range(1, count)])


def balanced_shards(pieces: Sequence[Piece], count: int) -> list[Shard]:
    """Returns at most `count` shards with about equal rows, for keys that are not evenly spread."""
    filled = [piece for piece in pieces if piece.rows]
    if not filled:
        return [EVERYTHING]
    keys = np.concatenate([np.array(piece.quantiles, np.int64) for piece in filled])
    weights = np.concatenate([np.full(len(piece.quantiles), piece.rows / len(piece.quantiles)) for piece in filled])
    order = np.argsort(keys)
    rows_before = np.cumsum(weights[order]) - weights[order]
    places = np.searchsorted(rows_before, weights.sum() * np.arange(1, count) / count)
    return _between(sorted(set(keys[order][places[places < len(keys)]].tolist()) - {0}))


def _between(starts: list[int]) -> list[Shard]:
    return [Shard(first, end - 1) for first, end in itertools.pairwise([0, *starts, LAST_KEY + 1])]


def total_rows(pieces: Iterable[Piece]) -> int:
    return sum(piece.rows for piece in pieces)


def read_shard(
    pieces: Sequence[Piece],
    shard: Shard = EVERYTHING,
    columns: Sequence[str] | None = None,
    schema: pa.Schema | None = None,
    where: pc.Expression | None = None,
) -> pa.Table:
    """Reads a shard's rows, sorted by key. If there are no pieces, `schema` must be given."""
    wanted = _within(shard) if where is None else _within(shard) & where
    try:
        table = _dataset(pieces, shard, schema).to_table(
            columns=None if columns is None else list(columns), filter=wanted, fragment_readahead=2
        )
    except OSError, pa.ArrowInvalid:
        for piece in _touched(pieces, shard):
            _check_parquet(piece.location)
        raise
    return by_key(table)


def _check_parquet(location: str) -> None:
    """Raises an error if a file is damaged.

    It is parsed in memory, so that a failing disk or network is not taken for damage.
    """
    data = files.read_bytes(location)
    try:
        pq.ParquetFile(pa.BufferReader(data), page_checksum_verification=True).read()
    except OSError, pa.ArrowInvalid:
        raise damaged(location) from None


def schema_of(piece: Piece) -> pa.Schema:
    return read_shard([piece], Shard(0, -1)).schema


def count_shard(pieces: Sequence[Piece], shard: Shard) -> int:
    return _dataset(pieces, shard, None).count_rows(filter=_within(shard))


def by_key(table: pa.Table) -> pa.Table:
    keys = table["key"].to_numpy()
    return table if np.all(keys[:-1] <= keys[1:]) else table.take(np.argsort(keys, kind="stable"))


def _within(shard: Shard) -> pc.Expression:
    return (pc.field("key") >= shard.first) & (pc.field("key") <= shard.last)


def _dataset(pieces: Sequence[Piece], shard: Shard, schema: pa.Schema | None) -> ds.Dataset:
    if not pieces:
        return ds.dataset([], schema=schema)
    return files.open_dataset([piece.location for piece in _touched(pieces, shard)], schema)


def _touched(pieces: Sequence[Piece], shard: Shard) -> Sequence[Piece]:
    """Returns the pieces that may hold keys of the shard, and always at least one, to give the columns."""
    touched = [
        p for p in pieces if not p.quantiles or (p.quantiles[0] <= shard.last and p.quantiles[-1] >= shard.first)
    ]
    return touched or pieces[:1]


def name_piece(piece: Piece, folder: str) -> list[Any]:
    """Returns a piece as plain data, with its name relative to a folder, so that the folder can be moved."""
    return [piece.location.removeprefix(f"{folder}/"), piece.size, piece.rows, list(piece.quantiles)]


def named_piece(named: list[Any], folder: str) -> Piece:
    """Undoes `name_piece`."""
    return Piece(f"{folder}/{named[0]}", *named[1:])
