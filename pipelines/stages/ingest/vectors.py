"""Keeps each encoder's vectors in hash buckets, and reads them for the stages that follow."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ....store.columns import unpack
from ....store.errors import RunError
from ....store.hashes import digest
from ....store.records import ORIGINAL
from ....store.shards import (
    Piece,
    Shard,
    read_shard,
    schema_of,
)
from ....store.spans import Span, read_span
from ...engine.stage import Output, Stage, Tally

BUCKET_BYTES = 48 << 20
UNKNOWN = ORIGINAL - 1  # the `side` of a vector that was stored without one


@dataclass(frozen=True)
class StoredVectors:
    """Reads the pieces of one encoder's vectors. A vector's `side` is that of the stored picture it was made from."""

    pieces: list[Piece]
    # Format 1 has no `side`. Its vectors count as those of the present pictures, unless --stored-side has been raised:
    # then this is its earlier value.
    raised_from: int | None

    def read(self, span: Span, columns: list[str] | None = None) -> Iterator[pa.Table]:
        """Yields each shard's vectors, sorted by key. Of one image's, that of the largest picture comes first."""
        schema = schema_of(self.pieces[0])
        schema = schema if "side" in schema.names else schema.append(pa.field("side", pa.int32()))
        for table in read_span(self.pieces, span, columns, schema):
            sides = table["side"].fill_null(self.raised_from or UNKNOWN)
            table = table.set_column(table.schema.get_field_index("side"), "side", sides)
            keys = table["key"].to_numpy()
            yield table if np.all(keys[:-1] < keys[1:]) else table.take(np.lexsort((-sides.to_numpy(), keys)))


@dataclass(eq=False)
class GatherVectors(Stage):
    """Rewrites the vectors as a bucket for each shard, with one for each image.

    Those of images that are not in use are set aside. Tasks are `Span`s of the contents' keys.
    """

    sources: list[Piece]
    vectors: StoredVectors
    kind: str
    keeps_spare: bool  # vectors from an `embedding` column need no keeping: the input has them
    title = "Gathering vectors"

    def perform(self, task: Span, tally: Tally) -> Iterator[Output]:
        for tables in zip(read_span(self.sources, task, ["key", "side"]), self.vectors.read(task), strict=True):
            yield self._gather(*tables, tally)

    def _gather(self, sources: pa.Table, stored: pa.Table, tally: Tally) -> Output:
        wanted = sources["key"].to_numpy()
        used = _with_keys(stored, wanted)
        sides = pc.if_else(pc.equal(used["side"], UNKNOWN), sources["side"], used["side"])
        used = used.set_column(used.schema.get_field_index("side"), "side", sides)
        keys, firsts = np.unique(stored["key"].to_numpy(), return_index=True)
        spare = stored.take(firsts[~np.isin(keys, wanted) & self.keeps_spare])
        tally.add(len(wanted))
        return Output(
            {
                "vectors": [self.work.put_keyed(self.kind, used)],
                "spare": [self.work.put_keyed(self.kind, spare)] if len(spare) else [],
            }
        )


def vectors_of(vectors: list[Piece], keys: np.ndarray, *, boxes: bool = False) -> pa.Table:
    """Returns the vectors' rows for some ascending keys, from pieces in key order.

    Regions that have boxes are read only with `boxes`. One piece is read at a time, since far more vectors of the other
    collection may lie between the keys.
    """
    names = schema_of(vectors[0]).names
    columns = names if boxes or "boxes" not in names else ["key", "vector"]
    found = []
    for piece in vectors:
        if piece.rows and piece.quantiles[0] <= keys[-1] and piece.quantiles[-1] >= keys[0]:
            table = read_shard([piece], Shard(int(keys[0]), int(keys[-1])), columns)
            is_wanted = np.isin(table["key"], keys)
            found.append(table if is_wanted.all() else table.filter(is_wanted))
    return _with_keys(pa.concat_tables(found), keys)


def sampled_vectors(vectors: list[Piece], keys: np.ndarray) -> np.ndarray:
    return unpack(vectors_of(vectors, keys)["vector"], np.float32)


def _with_keys(table: pa.Table, keys: np.ndarray) -> pa.Table:
    found = table["key"].to_numpy()
    if np.array_equal(found, keys):
        return table
    if not np.isin(keys, found).all():
        raise RunError("some vectors were deleted during the run: run again")
    return table.take(np.searchsorted(found, keys))


def vector_kind(identity: str) -> str:
    """Returns the kind of work file for an encoder's vectors. Each encoder has its own, so that they never mix."""
    return f"vectors/{digest(identity)}"
