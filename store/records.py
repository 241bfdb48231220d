"""Stores what is known of each URI, and the packs that hold pictures. Both outlive the run that wrote them."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from . import files
from .checkpoints import Checkpoints, timed_batches
from .hashes import digest, keys_of
from .schemas import OUTCOME_FIELDS
from .shards import Piece, Shard
from .spans import Span, read_span
from .work import Work, write_keyed

RECORDS = pa.schema(
    [
        ("key", pa.int64()),  # of the URI
        ("uri", pa.string()),
        *OUTCOME_FIELDS,
        ("pack", pa.string()),  # the work file that holds the picture; null for a file that is read where it lies
        ("side", pa.int32()),  # the --stored-side that the stored picture was scaled to; null for the original
        ("stamp", pa.string()),  # the record is valid only while this is unchanged; null if it depends on nothing
        ("validators", pa.string()),  # what a conditional request for the URL sends
        ("time", pa.int64()),  # when the URI was last read, in nanoseconds since the epoch
        ("since", pa.int64()),  # the start of the first run that got this status
        ("fingerprint", pa.int64()),  # of what a file shows, whatever its metadata says
        ("earlier", pa.string()),  # each `sha256` that the file had before with this fingerprint, split by spaces
    ]
)
_PACK = pa.schema([("key", pa.int64()), ("uri", pa.string()), ("sha256", pa.string()), ("data", pa.binary())])
_RECORD_BYTES = 640  # about what a record takes in memory
OUTCOME = (*dict(OUTCOME_FIELDS), "pack", "side")
ORIGINAL = 2**31 - 1  # stands for the `side` of a picture that was not scaled
DAY = 86_400 * 10**9


@dataclass(frozen=True)
class Loaded:
    """Holds the outcome of reading one URI. Its fields are those of `RECORDS`, and the picture to store."""

    uri: str
    status: str
    error: str | None = None
    sha256: str | None = None
    width: int | None = None
    height: int | None = None
    pack: str | None = None
    side: int | None = None
    stamp: str | None = None
    validators: str | None = None
    since: int = 0
    data: bytes | None = None  # the picture to store, if it cannot be read again cheaply
    fingerprint: int | None = None
    earlier: str | None = None


def store_pictures(work: Work, loaded: Sequence[Loaded]) -> tuple[pa.Table, list[Piece]]:
    """Writes the pictures into a pack, if there are any. Returns the records, and that pack."""
    keys, now = keys_of(item.uri for item in loaded).tolist(), time.time_ns()
    rows = [{**vars(item), "key": key, "time": now} for item, key in zip(loaded, keys, strict=True)]
    packs = []
    if kept := sorted((row for row in rows if row["data"] is not None), key=lambda row: row["key"]):
        held = [(row["key"], row["sha256"], row["side"]) for row in kept]
        packs.append(write_pack(work, pa.Table.from_pylist(kept, _PACK), held))
        for row in kept:
            row["pack"] = work.name_of(packs[0].location)
    return pa.Table.from_pylist(rows, RECORDS), packs


def write_pack(work: Work, pictures: pa.Table, held: object) -> Piece:
    """Writes a pack. It is named by what is `held` in it, so that reading an input again stores no picture twice."""
    with files.writing(location := work.at(f"pictures/{digest(held)}.parquet")) as stream:
        write_keyed(pictures, stream)
        return Piece(location, stream.tell())


def store_as_they_come(work: Work, loaded: Iterable[Loaded]) -> list[Piece]:
    """Writes records and packs every so often, so that memory is bounded and a crash loses little.

    Returns the pieces of records that larger ones have replaced.
    """
    records = Checkpoints(work, "records")
    for batch in timed_batches(loaded, lambda item: len(item.data or b"") + _RECORD_BYTES):
        records.add(store_pictures(work, batch)[0])
    return records.close()


def newest(records: Sequence[Piece], shard: Shard) -> pa.Table:
    """Returns the newest record of each URI in a shard."""
    return next(newest_in(records, (shard,)))


def newest_in(records: Sequence[Piece], span: Span) -> Iterator[pa.Table]:
    """Yields the newest record of each URI, for each shard of a span."""
    for known in read_span(records, span, schema=RECORDS):
        known = known.take(np.argsort(-known["time"].to_numpy(), kind="stable"))
        known = known.take(np.sort(pc.index_in(known["uri"].unique(), known["uri"].combine_chunks())))
        yield _from_format_1(known) if known["since"].null_count else known


def _from_format_1(records: pa.Table) -> pa.Table:
    """Upgrades the records that were written in format 1.

    Such a record has no `since`, a copy's side ends its stamp, and its error may quote the file.
    """
    old, stamps = records["since"].is_null(), records["stamp"]
    side = pc.struct_field(pc.extract_regex(stamps, r"[ -](?P<side>\d{1,5})$"), "side").cast(pa.int32())
    columns = {
        "side": pc.if_else(records["pack"].is_valid(), side, None),
        "stamp": pc.if_else(pc.starts_with(stamps, "scaled to "), None, stamps),
        "since": pc.multiply(pc.divide(records["time"], DAY), DAY),
        "error": pc.replace_substring_regex(records["error"], r"""\bb['"].*""", "those bytes"),
    }
    for name, column in columns.items():
        records = records.set_column(RECORDS.get_field_index(name), name, pc.if_else(old, column, records[name]))
    return records


def look_up(known: pa.Table, uris: pa.Array | pa.ChunkedArray) -> pa.Table:
    """Returns the record of each URI, or a row of nulls where there is none."""
    return known.take(pc.index_in(uris, known["uri"].combine_chunks(), skip_nulls=True))
