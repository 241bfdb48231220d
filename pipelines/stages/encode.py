"""Finds the images that have no vector yet, encodes them, and gathers the vectors in use into shards."""

import hashlib
import itertools
import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from more_itertools import constrained_batches

from ...features.encoders.settings import EncoderSettings
from ...model import encoders
from ...scans.boxes import encode_in_boxes, read_boxes
from ...store import files
from ...store.columns import pack, region_columns, unpack
from ...store.errors import RunError
from ...store.hashes import digest, keys_of
from ...store.records import ORIGINAL
from ...store.shards import (
    EVERYTHING,
    Piece,
    Shard,
    balanced_shards,
    count_shard,
    read_shard,
    schema_of,
    shard_count,
    total_rows,
)
from ..engine.executor import Executor
from ..engine.stage import Output, Stage, Tally, pieces_of

_UNKNOWN = ORIGINAL - 1  # the `side` of a vector that was stored without one
_BATCH_FILES, _BATCH_BYTES = 32, 32 << 20
_PIECE_BYTES, _PIECE_SECONDS = 32 << 20, 30  # the most that a crash can lose


@dataclass(frozen=True)
class StoredVectors:
    """Reads the pieces of one encoder's vectors. A vector's `side` is that of the stored picture it was made from."""

    pieces: list[Piece]
    # Format 1 has no `side`. Its vectors count as those of the present pictures, unless --stored-side has been raised:
    # then this is its earlier value.
    raised_from: int | None

    def read(self, shard: Shard, columns: list[str] | None = None) -> pa.Table:
        """Reads a shard's vectors, sorted by key. Of one image's vectors, that of the largest picture comes first."""
        schema = schema_of(self.pieces[0])
        schema = schema if "side" in schema.names else schema.append(pa.field("side", pa.int32()))
        table = read_shard(self.pieces, shard, columns, schema)
        sides = table["side"].fill_null(self.raised_from or _UNKNOWN)
        table = table.set_column(table.schema.get_field_index("side"), "side", sides)
        keys = table["key"].to_numpy()
        return table if np.all(keys[:-1] < keys[1:]) else table.take(np.lexsort((-sides.to_numpy(), keys)))


@dataclass(eq=False)
class FindUnencoded(Stage):
    """Lists the images that have no vector, or only one of a smaller picture.

    Tasks are `Shard`s of the contents' keys. The result is keyed so that each pack's pictures lie together.
    """

    sources: list[Piece]
    vectors: StoredVectors
    title = "Finding new images"

    def perform(self, task: Shard, tally: Tally) -> Output:
        sources, touched = read_shard(self.sources, task), []
        tally.add(len(sources))
        if self.vectors.pieces:
            stored = self.vectors.read(task, ["key", "side", "__filename"])
            stored = stored.filter(np.isin(stored["key"], sources["key"]))
            touched = [name.rpartition("/")[2] for name in stored["__filename"].unique().to_pylist()]
            sides = stored["side"].take(pc.index_in(sources["key"], stored["key"].combine_chunks()))
            sources = sources.filter(sides.fill_null(0).to_numpy() < np.minimum(sources["side"], _UNKNOWN))
        contents = sources["key"].to_numpy()
        pack_keys = keys_of(sources["pack"].fill_null("").to_pylist())
        keys = np.where(sources["pack"].is_valid(), pack_keys >> 20 << 20 | contents >> 43, contents)
        unencoded = sources.rename_columns({"key": "content"}).append_column("key", pa.array(keys))
        return Output(
            {"unencoded": [self.work.put_keyed(self.work.scratch("unencoded"), unencoded)]}, {"touched": touched}
        )


@dataclass(eq=False)
class EncodeNewImages(Stage):
    """Encodes the images that `FindUnencoded` listed, and stores their vectors.

    Tasks are `Shard`s of `unencoded`. Each decodes and encodes on one core, so the two overlap across tasks.
    """

    unencoded: list[Piece]
    encoding: EncoderSettings  # resolved
    identity: str
    boxes: Piece | None  # the user's word boxes, which `identity` names after the encoder
    title = "Encoding"

    def perform(self, task: Shard, tally: Tally) -> Output:
        if encoders.identity(self.encoding) != self.identity.partition(" in the boxes ")[0]:
            raise RunError(f"a worker's encoder is not the driver's, {self.identity}")
        encoder = encoders.load(self.encoding)
        boxes = read_boxes(self.boxes) if self.boxes else {}
        held: list[pa.Table] = []
        due = time.monotonic() + _PIECE_SECONDS
        found = self._pictures(read_shard(self.unencoded, task))
        for batch in constrained_batches(found, _BATCH_BYTES, _BATCH_FILES, lambda item: len(item[1]), strict=False):
            keys, pictures = [row["content"] for row, _ in batch], [data for _, data in batch]
            sides = pa.array([row["side"] for row, _ in batch], pa.int32())
            encoded = encode_in_boxes(encoder, pictures, [boxes.get(key) for key in keys])
            if not np.isfinite(encoded.vectors).all():
                raise encoders.not_finite(self.encoding)
            held.append(
                pa.table(
                    {"key": keys, "vector": pack(encoded.vectors), **region_columns(encoded.regions), "side": sides}
                )
            )
            tally.add(len(keys))
            if sum(table.nbytes for table in held) >= _PIECE_BYTES or time.monotonic() >= due:
                self.work.put_keyed(vector_kind(self.identity), pa.concat_tables(held))
                held, due = [], time.monotonic() + _PIECE_SECONDS
        if held:
            self.work.put_keyed(vector_kind(self.identity), pa.concat_tables(held))
        return Output()

    def _pictures(self, rows: pa.Table) -> Iterator[tuple[dict, bytes]]:
        for name, group in itertools.groupby(rows.to_pylist(), lambda row: row["pack"]):
            if name is None:
                yield from ((row, _unchanged(row["uri"], row["sha256"])) for row in group)
                continue
            stored = read_shard([Piece(self.work.at(name), 0)])
            places = {sha256: place for place, sha256 in enumerate(stored["sha256"].to_pylist())}
            yield from ((row, stored["data"][places[row["sha256"]]].as_py()) for row in group)


def _unchanged(uri: str, sha256: str) -> bytes:
    data = files.read_bytes(uri)
    if hashlib.sha256(data).hexdigest() != sha256:
        raise RunError(f"{uri} changed during the run: run again")
    return data


@dataclass(eq=False)
class GatherVectors(Stage):
    """Rewrites the vectors with one for each image, and sets aside those of images that are not in use.

    Tasks are `Shard`s of the contents' keys.
    """

    sources: list[Piece]
    vectors: StoredVectors
    kind: str
    keeps_spare: bool  # vectors from an `embedding` column need no keeping: the input has them
    title = "Gathering vectors"

    def perform(self, task: Shard, tally: Tally) -> Output:
        sources, stored = read_shard(self.sources, task, ["key", "side"]), self.vectors.read(task)
        wanted = sources["key"].to_numpy()
        used = _with_keys(stored, wanted)
        sides = pc.if_else(pc.equal(used["side"], _UNKNOWN), sources["side"], used["side"])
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


@dataclass(frozen=True)
class Vectors:
    pieces: list[Piece]  # every source's vector, in key order
    encoded: int  # how many images this run encoded
    spare: int  # how many of this encoder's vectors are kept for images that are not among the sources


def encode_images(
    executor: Executor,
    sources: list[Piece],
    encoding: EncoderSettings,
    identity: str,
    given: list[Piece],
    boxes: Piece | None,
    raised_from: int | None,
) -> Vectors:
    """Returns a vector for every source, and encodes those that have none yet.

    If there are `given` vectors, they are used as they are. `StoredVectors` explains `raised_from`.
    """
    work, kind, count = executor.work, vector_kind(identity), total_rows(sources)
    encoded = 0

    def encode_new() -> list[Piece]:
        """Encodes the new images, and returns the pieces that hold a vector in use. The others stay as they are."""
        nonlocal encoded
        earlier = work.pieces(kind)
        finding = FindUnencoded(work, sources, StoredVectors(earlier, raised_from))
        found = executor.run_anew(finding, executor.shards(count, 131_072), count)
        if encoded := total_rows(unencoded := pieces_of(found, "unencoded")):
            shards = balanced_shards(unencoded, shard_count(encoded, 16_384, executor.runner.workers))
            executor.run_anew(EncodeNewImages(work, unencoded, encoding, identity, boxes), shards, encoded)
        touched = {work.at(f"{kind}/{name}") for output in found for name in output.facts["touched"]}
        idle = {piece.location for piece in earlier} - touched
        return [piece for piece in work.pieces(kind) if piece.location not in idle]

    def compute() -> Output:
        vectors = given or encode_new()
        gathering = GatherVectors(work, sources, StoredVectors(vectors, raised_from), kind, not given)
        outputs = executor.run_anew(gathering, executor.shards(sum(piece.size for piece in vectors), 48 << 20), count)
        executor.superseded.update(piece.location for piece in (work.pieces(kind) if given else vectors))
        executor.superseded -= {piece.location for piece in pieces_of(outputs, "spare")}  # it may have its old name
        return Output({"vectors": pieces_of(outputs, "vectors")})

    pieces = executor.remember((sources, identity), compute).pieces["vectors"]
    accounted = executor.needed | executor.superseded
    spare = [piece for piece in work.pieces(kind) if piece.location not in accounted]
    return Vectors(pieces, encoded, count_shard(spare, EVERYTHING) if spare else 0)
