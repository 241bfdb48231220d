"""Holds the steps that give every distinct image a vector, and encode only those that have none yet."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..store.shards import EVERYTHING, Piece, balanced_shards, count_shard, scaled, shard_count, total_rows
from ..store.spans import spans
from ..store.work import Work
from .engine.executor import Executor
from .engine.stage import Output, Outputs, Stage
from .stages.ingest.edits import CarryVectors
from .stages.ingest.encode import FindUnencoded
from .stages.ingest.vectors import BUCKET_BYTES, GatherVectors, StoredVectors

_LEAST_IMAGES = 4  # for a task


@dataclass(frozen=True)
class Vectors:
    pieces: list[Piece]  # every source's vector, in key order
    encoded: int  # how many images this run encoded
    spare: int  # how many of this encoder's vectors are kept for images that are not among the sources


class Encoding:
    """Finds the new images, makes their vectors, and gathers all. Nothing is done if the images are the last run's.

    `kind` is that of the vectors' work files. `stage` takes the work folder, the new images and that kind. If there are
    `given` vectors, they are used as they are.
    """

    def __init__(
        self,
        executor: Executor,
        sources: list[Piece],
        kind: str,
        stage: Callable[[Work, list[Piece], str], Stage],
        given: Sequence[Piece] = (),
        raised_from: int | None = None,  # as in `StoredVectors`
    ) -> None:
        self._executor, self._sources, self._kind, self._stage = executor, sources, kind, stage
        self._given, self._raised_from = list(given), raised_from
        self._found, self._earlier = Outputs(), list[Piece]()

    def carry(self, edits: list[Piece]) -> None:
        """Reuses the vectors of the files whose metadata alone was edited. It is the first step."""
        executor = self._executor
        self._recalled = executor.recall((self._sources, self._kind))
        if self._recalled is None and edits and not self._given and (stored := executor.stored(self._kind)):
            stage = CarryVectors(executor.work, edits, StoredVectors(stored, self._raised_from), self._kind)
            tasks = executor.spans(sum(piece.size for piece in stored), BUCKET_BYTES)
            executor.submit(stage, tasks, total_rows(edits), anew=True)

    def find_new(self) -> None:
        executor, count = self._executor, total_rows(self._sources)
        if self._recalled is None and not self._given:
            self._earlier = executor.stored(self._kind)
            stage = FindUnencoded(executor.work, self._sources, StoredVectors(self._earlier, self._raised_from))
            self._found = executor.submit(stage, executor.spans(count, 131_072), count, anew=True)

    def encode(self) -> None:
        executor, workers = self._executor, self._executor.workers
        if count := total_rows(unencoded := self._found.pieces("unencoded")):
            shards = balanced_shards(unencoded, shard_count(count, 16_384, workers, _LEAST_IMAGES))
            stage = self._stage(executor.work, unencoded, self._kind)
            executor.submit(stage, spans(shards, workers, most=workers), count, anew=True)

    def gather(self) -> None:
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
            executor.remember((self._sources, self._kind), Output({"vectors": outputs.pieces("vectors")}))
        spare = [piece for piece in executor.stored(self._kind) if piece.location not in executor.needed]
        encoded = total_rows(self._found.pieces("unencoded"))
        return Vectors(outputs.pieces("vectors"), encoded, count_shard(spare, EVERYTHING) if spare else 0)
