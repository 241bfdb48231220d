"""Holds the steps that give every distinct image a vector, and encode only those that have none yet."""

from dataclasses import dataclass

from ..features.encoders.settings import EncoderSettings
from ..store.shards import EVERYTHING, Piece, balanced_shards, count_shard, scaled, shard_count, total_rows
from ..store.spans import spans
from .engine.executor import Executor
from .engine.stage import Output, Outputs
from .stages.encode import EncodeNewImages, FindUnencoded
from .stages.vectors import BUCKET_BYTES, GatherVectors, StoredVectors, vector_kind

_LEAST_IMAGES = 4  # for a task


@dataclass(frozen=True)
class Vectors:
    pieces: list[Piece]  # every source's vector, in key order
    encoded: int  # how many images this run encoded
    spare: int  # how many of this encoder's vectors are kept for images that are not among the sources


class Encoding:
    """Finds the new images, encodes them, and gathers all vectors. Nothing is done if the images are the last run's."""

    def __init__(self, executor: Executor, encoding: EncoderSettings) -> None:
        self._executor, self._encoding = executor, encoding
        self._found, self._earlier = Outputs(), list[Piece]()

    def find_new(
        self, sources: list[Piece], identity: str, given: list[Piece], boxes: Piece | None, raised_from: int | None
    ) -> None:
        """If there are `given` vectors, they are used as they are. `StoredVectors` explains `raised_from`."""
        self._sources, self._identity, self._given, self._boxes = sources, identity, given, boxes
        executor, self._kind, self._raised_from = self._executor, vector_kind(identity), raised_from
        self._recalled = executor.recall((sources, identity))
        if self._recalled is None and not given:
            self._earlier, count = executor.stored(self._kind), total_rows(sources)
            stage = FindUnencoded(executor.work, sources, StoredVectors(self._earlier, raised_from))
            self._found = executor.submit(stage, executor.spans(count, 131_072), count, anew=True)

    def encode(self) -> None:
        executor, workers = self._executor, self._executor.workers
        if count := total_rows(unencoded := self._found.pieces("unencoded")):
            shards = balanced_shards(unencoded, shard_count(count, 16_384, workers, _LEAST_IMAGES))
            stage = EncodeNewImages(executor.work, unencoded, self._encoding, self._identity, self._boxes)
            executor.submit(stage, spans(shards, workers, most=workers), count, anew=True)

    def gather_vectors(self) -> None:
        if self._recalled is not None:
            return
        executor, stored = self._executor, self._executor.stored(self._kind)
        touched = {executor.work.at(f"{self._kind}/{name}") for own in self._found for name in own.facts["touched"]}
        # A large piece with no vector in use stays as it is. Small ones are gathered, or each night would add some.
        idle = {piece.location for piece in self._earlier if piece.size > scaled(BUCKET_BYTES) / 8} - touched
        self._rewritten = [piece for piece in stored if piece.location not in idle]
        vectors = StoredVectors(self._given or self._rewritten, self._raised_from)
        stage = GatherVectors(executor.work, self._sources, vectors, self._kind, not self._given)
        tasks = executor.spans(sum(piece.size for piece in vectors.pieces), BUCKET_BYTES)
        self._gathered = executor.submit(stage, tasks, total_rows(self._sources), anew=True)

    def result(self) -> Vectors:
        executor, outputs = self._executor, self._recalled
        if outputs is None:
            outputs = self._gathered
            executor.superseded.update(piece.location for piece in self._rewritten)
            executor.superseded -= {piece.location for piece in outputs.pieces("spare")}  # it may have its old name
            executor.remember((self._sources, self._identity), Output({"vectors": outputs.pieces("vectors")}))
        spare = [piece for piece in executor.stored(self._kind) if piece.location not in executor.needed]
        encoded = total_rows(self._found.pieces("unencoded"))
        return Vectors(outputs.pieces("vectors"), encoded, count_shard(spare, EVERYTHING) if spare else 0)
