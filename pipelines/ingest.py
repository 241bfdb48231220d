"""Holds the steps that turn the inputs' rows into distinct images and their vectors."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

from ..features.encoders.settings import EncoderSettings
from ..model import encoders
from ..scans.boxes import read_given_boxes, store_boxes
from ..store.hashes import digest
from ..store.shards import EVERYTHING, Piece, count_shard, total_rows
from .encoding import Encoding
from .lifecycle import Job
from .loading import Loading
from .stages.ingest.encode import EncodeNewImages
from .stages.ingest.pool import Pooled, PoolImages, pooled_of
from .stages.ingest.read import Rows
from .stages.ingest.vectors import vector_kind


@dataclass(frozen=True)
class Ingested:
    images: list[Piece]  # the table `images/`
    has_tags: bool  # a row of the reference has a tag or a caption, even if its image could not be read
    pooled: Pooled
    vectors: list[Piece]
    identity: str  # of the vectors: the encoder's, and that of any word boxes
    encoding: EncoderSettings | None  # None if the vectors came from an `embedding` column


class Ingest(Loading):
    """Reads, fetches and encodes all that is new. `check` may refuse the rows before anything costly is done."""

    def __init__(self, job: Job, encoding: EncoderSettings, check: Callable[[Rows], object]) -> None:
        super().__init__(job)
        self._encoding, self._check, self._has_encoder = encoding, check, False
        self._encoder = encoders.identity(encoding)
        if job.one_process and encoding.device == "cuda":  # only its own workers know whether a cluster has GPUs
            encoders.uses_gpu(encoding)
        self._boxes = read_given_boxes(encoding.boxes, job.settings.reading) if encoding.boxes else None
        self._earlier = job.earlier.last_run().manifest if job.earlier else {}

    def steps(self) -> list[Callable[[], object]]:
        encoding = [self.carry_vectors, self.find_new_images, self.encode, self.gather_vectors]
        return [*super().steps(), self.pool_duplicates, *encoding]

    def before_fetching(self) -> None:
        """Gets the encoder, since one that cannot be had must end the run before the crawl, not after it."""
        if not self._has_encoder:
            encoders.download(self._encoding, encodes_here=self.job.one_process)
            self._has_encoder = True

    def read_rows(self) -> None:
        if any(part.stamp is None for _, parts in self.job.inputs.values() for part in parts):
            self.before_fetching()
        super().read_rows()

    def check_images(self) -> None:
        self._check(self.rows)
        if not self.rows.length and self._earlier.get("encoder") != self._encoder:
            self.before_fetching()
        super().check_images()

    def pool_duplicates(self) -> None:
        members, targets = self.catalog.members, "targets" if "targets" in self.job.inputs else "reference"
        stage, count = PoolImages(self.executor.work, members, targets), total_rows(members)
        self._pooled = self.executor.submit(stage, self.executor.spans(count, 65_536), count)

    def carry_vectors(self) -> None:
        work, rows, earlier = self.executor.work, self.rows, self._earlier
        self._identity = f"embedding column of {rows.length} values" if rows.length else self._encoder
        if boxes := self._boxes and store_boxes(work, self.catalog.members, self._boxes):
            self._identity += f" in the boxes {digest(work.name_of(boxes.location))}"
        side = earlier["settings"]["stored_side"] if earlier.get("format_version") == 1 else math.inf
        raised_from = int(side) if side < self.settings.pictures.stored_side else None
        stage = partial(EncodeNewImages, encoding=self._encoding, identity=self._identity, boxes=boxes)
        sources, kind = self._pooled.pieces("sources"), vector_kind(self._identity)
        self._vectors = Encoding(self.executor, sources, kind, stage, rows.vectors, raised_from)
        self._vectors.carry(self.catalog.edits)

    def find_new_images(self) -> None:
        self._vectors.find_new()

    def encode(self) -> None:
        self._vectors.encode()

    def gather_vectors(self) -> None:
        self._vectors.gather()

    @cached_property
    def result(self) -> Ingested:
        rows, vectors, packs = self.rows, self._vectors.result(), self.executor.stored("pictures")
        unused = count_shard(packs, EVERYTHING) - self.catalog.pictures if packs else 0
        self.job.counts |= {"encoded": vectors.encoded, "unused": {"pictures": unused, "vectors": vectors.spare}}
        encoding = None if rows.length else self._encoding
        pooled = pooled_of(self._pooled)
        return Ingested(self.catalog.images, rows.tagged > 0, pooled, vectors.pieces, self._identity, encoding)
