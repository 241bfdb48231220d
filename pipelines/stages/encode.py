"""Stages: find the images that have no vector yet, encode them, and gather the vectors in use into shards."""

import hashlib
import itertools
import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from more_itertools import constrained_batches

from ...features.encoders.settings import EncoderSettings
from ...model import encoders
from ...scans.boxes import encode_in_boxes, read_boxes
from ...store import files
from ...store.columns import pack, region_columns
from ...store.errors import RunError
from ...store.hashes import digest, keys_of
from ...store.shards import Piece, Shard, balanced_shards, read_shard, shard_count, total_rows
from ..engine.executor import Executor
from ..engine.stage import Output, Stage, Tally, pieces_of

_BATCH_FILES, _BATCH_BYTES = 32, 32 << 20
_PIECE_BYTES, _PIECE_SECONDS = 32 << 20, 30  # the most that a crash can lose


@dataclass(eq=False)
class FindUnencoded(Stage):
    """Tasks are `Shard`s of the contents' keys. The result is keyed so that each pack's pictures lie together."""

    sources: list[Piece]
    vectors: list[Piece]
    title = "Finding new images"

    def perform(self, task: Shard, tally: Tally) -> Output:
        sources = read_shard(self.sources, task)
        tally.add(len(sources))
        if self.vectors:
            sources = sources.filter(~np.isin(sources["key"], read_shard(self.vectors, task, ["key"])["key"]))
        contents = sources["key"].to_numpy()
        pack_keys = keys_of(sources["pack"].fill_null("").to_pylist())
        keys = np.where(sources["pack"].is_valid(), pack_keys >> 20 << 20 | contents >> 43, contents)
        unencoded = sources.rename_columns({"key": "content"}).append_column("key", pa.array(keys))
        return Output({"unencoded": [self.work.put_keyed("unencoded", unencoded)]})


@dataclass(eq=False)
class EncodeImages(Stage):
    """Tasks are `Shard`s of `unencoded`. Each decodes and encodes on one core, so the two overlap across tasks."""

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
            keys, pictures = [key for key, _ in batch], [data for _, data in batch]
            encoded = encode_in_boxes(encoder, pictures, [boxes.get(key) for key in keys])
            if not np.isfinite(encoded.vectors).all():
                raise RunError(f"the encoder {self.encoding.encoder} gave a vector with NaN or an infinite value")
            held.append(pa.table({"key": keys, "vector": pack(encoded.vectors), **region_columns(encoded.regions)}))
            tally.add(len(keys))
            if sum(table.nbytes for table in held) >= _PIECE_BYTES or time.monotonic() >= due:
                self.work.put_keyed(vector_kind(self.identity), pa.concat_tables(held))
                held, due = [], time.monotonic() + _PIECE_SECONDS
        if held:
            self.work.put_keyed(vector_kind(self.identity), pa.concat_tables(held))
        return Output()

    def _pictures(self, rows: pa.Table) -> Iterator[tuple[int, bytes]]:
        for name, group in itertools.groupby(rows.to_pylist(), lambda row: row["pack"]):
            if name is None:
                yield from ((row["content"], _unchanged(row["uri"], row["sha256"])) for row in group)
                continue
            stored = read_shard([Piece(self.work.at(name), 0)])
            places = {sha256: place for place, sha256 in enumerate(stored["sha256"].to_pylist())}
            yield from ((row["content"], stored["data"][places[row["sha256"]]].as_py()) for row in group)


def _unchanged(uri: str, sha256: str) -> bytes:
    data = files.read_bytes(uri)
    if hashlib.sha256(data).hexdigest() != sha256:
        raise RunError(f"{uri} changed during the run: run again")
    return data


@dataclass(eq=False)
class GatherVectors(Stage):
    """Tasks are `Shard`s of the contents' keys. Leaves out repeats, and images that are no longer in the input."""

    sources: list[Piece]
    vectors: list[Piece]
    kind: str
    title = "Gathering vectors"

    def perform(self, task: Shard, tally: Tally) -> Output:
        wanted = read_shard(self.sources, task, ["key"])["key"].to_numpy()
        tally.add(len(wanted))
        return Output({"vectors": [self.work.put_keyed(self.kind, vectors_of(self.vectors, task, wanted))]})


def vectors_of(vectors: list[Piece], shard: Shard, keys: np.ndarray) -> pa.Table:
    table = read_shard(vectors, shard)
    found = table["key"].to_numpy()
    if np.array_equal(found, keys):
        return table
    if not np.isin(keys, found).all():
        raise RunError("some vectors were deleted during the run: run again")
    return table.take(np.searchsorted(found, keys))


def vector_kind(identity: str) -> str:
    """Each encoder has a folder of its own, so their vectors never mix."""
    return f"vectors/{digest(identity)}"


def encode_images(
    executor: Executor,
    sources: list[Piece],
    encoding: EncoderSettings,
    identity: str,
    given: list[Piece],
    boxes: Piece | None,
) -> tuple[list[Piece], int]:
    """Every source's vector, in key order, and how many were encoded now. `given` vectors are used as they are."""
    work, kind, count = executor.work, vector_kind(identity), total_rows(sources)
    encoded = 0

    def compute() -> Output:
        nonlocal encoded
        if not given:
            finding = FindUnencoded(work, sources, work.pieces(kind))
            unencoded = pieces_of(executor.run_anew(finding, executor.shards(count, 131_072), count), "unencoded")
            if encoded := total_rows(unencoded):
                shards = balanced_shards(unencoded, shard_count(encoded, 16_384, executor.runner.workers))
                executor.run_anew(EncodeImages(work, unencoded, encoding, identity, boxes), shards, encoded)
        vectors = given or work.pieces(kind)
        shards = executor.shards(sum(piece.size for piece in vectors), 48 << 20)
        outputs = executor.run_anew(GatherVectors(work, sources, vectors, kind), shards, count)
        return Output({"vectors": pieces_of(outputs, "vectors")})

    return executor.remember((sources, identity), compute).pieces["vectors"], encoded
