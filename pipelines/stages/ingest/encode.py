"""Finds the images that have no vector yet, and encodes or sketches them."""

import hashlib
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from more_itertools import constrained_batches

from ....features.encoders.encoder import Encoded
from ....features.encoders.settings import EncoderSettings
from ....features.pictures.sketch import sketch_pictures
from ....model import encoders
from ....scans.boxes import encode_in_boxes, read_boxes
from ....store import files
from ....store.checkpoints import Checkpoints, timed_batches
from ....store.columns import pack, region_columns
from ....store.errors import RunError
from ....store.hashes import keys_of
from ....store.shards import (
    Piece,
    read_shard,
)
from ....store.spans import Span, read_span
from ...engine.stage import Output, Stage, Tally
from .vectors import UNKNOWN, StoredVectors

_BATCH_FILES, _BATCH_BYTES = 32, 32 << 20
GPU_FILES = 256  # a thread decodes nothing while the last of its files are on the GPU, so it takes more at once


@dataclass(eq=False)
class FindUnencoded(Stage):
    """Lists the images that have no vector, or only one of a smaller picture.

    Tasks are `Span`s of the contents' keys. The result is keyed so that each pack's pictures lie together.
    """

    sources: list[Piece]
    vectors: StoredVectors
    title = "Finding new images"

    def perform(self, task: Span, tally: Tally) -> Iterator[Output]:
        vectors = self.vectors.read(task, ["key", "side", "__filename"]) if self.vectors.pieces else iter(())
        for sources in read_span(self.sources, task):
            tally.add(len(sources))
            yield self._find(sources, next(vectors, None))

    def _find(self, sources: pa.Table, stored: pa.Table | None) -> Output:
        touched = []
        if stored is not None:
            used = stored.filter(np.isin(stored["key"], sources["key"]))
            touched = [name.rpartition("/")[2] for name in used["__filename"].unique().to_pylist()]
            sides = used["side"].take(pc.index_in(sources["key"], used["key"].combine_chunks()))
            sources = sources.filter(sides.fill_null(0).to_numpy() < np.minimum(sources["side"], UNKNOWN))
        contents = sources["key"].to_numpy()
        pack_keys = keys_of(sources["pack"].fill_null("").to_pylist())
        keys = np.where(sources["pack"].is_valid(), pack_keys >> 20 << 20 | contents >> 43, contents)
        unencoded = sources.rename_columns({"key": "content"}).append_column("key", pa.array(keys))
        pieces = [self.work.put_keyed(self.work.scratch("unencoded"), unencoded)] if len(unencoded) else []
        return Output({"unencoded": pieces}, {"touched": touched})


@dataclass(eq=False)
class StoreNewVectors(Stage):
    """Makes a vector for each image that `FindUnencoded` listed, and stores those.

    Tasks are `Span`s of `unencoded`. Each decodes and encodes on one core, so the two overlap across tasks.
    """

    unencoded: list[Piece]
    kind: str

    def encoder(self) -> Callable[[list[int], list[bytes]], Encoded]:
        """Returns a function of some images' keys and files."""
        raise NotImplementedError

    def batch_files(self) -> int:
        return _BATCH_FILES

    def perform(self, task: Span, tally: Tally) -> Output:
        vectors = Checkpoints(self.work, self.kind)
        pictures = itertools.chain.from_iterable(map(self._pictures, read_span(self.unencoded, task)))
        for tables in timed_batches(self._encoded(pictures, tally), lambda table: table.nbytes):
            vectors.add(pa.concat_tables(tables))
        return Output({"replaced": vectors.close()})

    def _encoded(self, found: Iterator[tuple[dict, bytes]], tally: Tally) -> Iterator[pa.Table]:
        most, encode = self.batch_files(), self.encoder()
        for batch in constrained_batches(found, _BATCH_BYTES, most, lambda item: len(item[1]), strict=False):
            keys, sides = [row["content"] for row, _ in batch], pa.array([row["side"] for row, _ in batch], pa.int32())
            encoded = encode(keys, [data for _, data in batch])
            tally.add(len(keys))
            yield pa.table(
                {"key": keys, "vector": pack(encoded.vectors), **region_columns(encoded.regions), "side": sides}
            )

    def _pictures(self, rows: pa.Table) -> Iterator[tuple[dict, bytes]]:
        for name, group in itertools.groupby(rows.to_pylist(), lambda row: row["pack"]):
            if name is None:
                yield from ((row, _unchanged(row["uri"], row["sha256"])) for row in group)
                continue
            stored = read_shard([Piece(self.work.at(name), 0)])
            pictures = list(zip(stored["uri"].to_pylist(), stored["sha256"].to_pylist(), strict=True))
            # Two URIs may have copies of one picture at different sizes. A row that brought its picture has no URI.
            places = {name: place for place, picture in enumerate(pictures) for name in (picture, (None, picture[1]))}
            yield from ((row, stored["data"][places[row["uri"], row["sha256"]]].as_py()) for row in group)


@dataclass(eq=False)
class EncodeNewImages(StoreNewVectors):
    encoding: EncoderSettings  # resolved
    identity: str
    boxes: Piece | None  # the user's word boxes, which `identity` names after the encoder
    title = "Encoding"

    def batch_files(self) -> int:
        return GPU_FILES if encoders.uses_gpu(self.encoding) and not self.encoding.crops else _BATCH_FILES

    def encoder(self) -> Callable[[list[int], list[bytes]], Encoded]:
        if encoders.identity(self.encoding) != self.identity.partition(" in the boxes ")[0]:
            raise RunError(f"a worker's encoder is not the driver's, {self.identity}")
        encoder, boxes = encoders.load(self.encoding, in_bulk=True), read_boxes(self.boxes) if self.boxes else {}

        def encode(keys: list[int], pictures: list[bytes]) -> Encoded:
            encoded = encode_in_boxes(encoder, pictures, [boxes.get(key) for key in keys])
            if not np.isfinite(encoded.vectors).all():
                raise encoders.not_finite(self.encoding)
            return encoded

        return encode


class SketchNewImages(StoreNewVectors):
    title = "Sketching"

    def encoder(self) -> Callable[[list[int], list[bytes]], Encoded]:
        return lambda _, pictures: Encoded(sketch_pictures(pictures))


def _unchanged(uri: str, sha256: str) -> bytes:
    data = files.read_bytes(uri)
    if hashlib.sha256(data).hexdigest() != sha256:
        raise RunError(f"{uri} changed during the run: run again")
    return data
