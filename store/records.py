"""What is known of each URI, and the packs that hold pictures. Both outlive the run that wrote them."""

import time
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from . import files
from .hashes import keys_of
from .schemas import OUTCOME_FIELDS
from .shards import Piece, Shard, read_shard
from .work import Work, write_keyed

RECORDS = pa.schema(
    [
        ("key", pa.int64()),  # of the URI
        ("uri", pa.string()),
        *OUTCOME_FIELDS,
        ("pack", pa.string()),  # the work file that holds the picture; null for a file that is read where it lies
        ("stamp", pa.string()),  # the record holds only while this does; null if always
        ("time", pa.int64()),
    ]
)
_PACK = pa.schema([("key", pa.int64()), ("uri", pa.string()), ("sha256", pa.string()), ("data", pa.binary())])
_PACK_BYTES, _PACK_ROWS, _PACK_SECONDS = 32 << 20, 50_000, 20
OUTCOME = (*dict(OUTCOME_FIELDS), "pack")


@dataclass(frozen=True)
class Loaded:
    uri: str
    status: str
    error: str | None = None
    sha256: str | None = None
    width: int | None = None
    height: int | None = None
    stamp: str | None = None
    data: bytes | None = None  # the picture to store, if it cannot be read again cheaply


def store_pictures(work: Work, loaded: Sequence[Loaded]) -> tuple[pa.Table, list[Piece]]:
    """Write the pictures into a pack, if there are any. Gives the records, and that pack."""
    keys, now = keys_of(item.uri for item in loaded).tolist(), time.time_ns()
    rows = [{**vars(item), "key": key, "time": now} for item, key in zip(loaded, keys, strict=True)]
    packs = []
    if kept := sorted((row for row in rows if row["data"] is not None), key=lambda row: row["key"]):
        name = f"pictures/{uuid.uuid4().hex}.parquet"  # hashing the pictures once more would slow the crawl
        with files.writing(work.at(name)) as stream:
            write_keyed(pa.Table.from_pylist(kept, _PACK), stream)
            packs.append(Piece(work.at(name), stream.tell()))
        for row in kept:
            row["pack"] = name
    return pa.Table.from_pylist(rows, RECORDS), packs


def store_as_they_come(work: Work, loaded: Iterable[Loaded]) -> None:
    """Write records and packs every so often, so that memory is bounded and a crash loses little."""
    held: list[Loaded] = []
    size, due = 0, time.monotonic() + _PACK_SECONDS
    for item in loaded:
        held.append(item)
        size += len(item.data or b"")
        if size >= _PACK_BYTES or len(held) >= _PACK_ROWS or time.monotonic() >= due:
            work.put_keyed("records", store_pictures(work, held)[0])
            held, size, due = [], 0, time.monotonic() + _PACK_SECONDS
    if held:
        work.put_keyed("records", store_pictures(work, held)[0])


def newest(records: Sequence[Piece], shard: Shard) -> pa.Table:
    """One record for each URI."""
    known = read_shard(records, shard, schema=RECORDS)
    known = known.take(np.argsort(-known["time"].to_numpy(), kind="stable"))
    return known.take(np.sort(pc.index_in(known["uri"].unique(), known["uri"].combine_chunks())))


def look_up(known: pa.Table, uris: pa.Array | pa.ChunkedArray) -> pa.Table:
    """The record of each URI, or a row of nulls."""
    return known.take(pc.index_in(uris, known["uri"].combine_chunks(), skip_nulls=True))
