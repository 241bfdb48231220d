"""Holds the steps that fill the column `duplicate_of` of `images/`."""

from collections.abc import Callable

import numpy as np
from more_itertools import divide

from ..features.pictures import sketch
from ..index.duplicates import BANDS, SAMPLE, Signer
from ..index.reference import lowest_keys
from ..store.columns import unpack
from ..store.shards import ROW_GROUPS, Piece, even_shards, shard_count, total_rows
from ..store.spans import Span, spans
from .encoding import Encoding
from .engine.stage import Output, Outputs
from .ingest import Ingest
from .stages.ingest.encode import SketchNewImages
from .stages.tag.duplicates import ChooseOriginals, FindDuplicates, MarkDuplicates, SignImages

_SHARD_BYTES = 32 << 20


class Deduplicating:
    """Compares pictures by their sketches, and embeddings as they are.

    Scanned pages all have much the same sketch, so only exact copies of those count.
    """

    def __init__(self, ingest: Ingest) -> None:
        self._ingest, self._executor = ingest, ingest.executor
        self._sketches: Encoding | None = None
        self._signer: Signer | None = None
        self._signed, self._linked, self._found, self._marked = Outputs(), Outputs(), Outputs(), Outputs()

    def steps(self) -> list[Callable[[], object]]:
        sketching = [self.carry_sketches, self.find_unsketched, self.sketch_pictures, self.gather_sketches]
        return [*sketching, self.sign_images, self.find_duplicates, self.choose_originals, self.mark_duplicates]

    def carry_sketches(self) -> None:
        images = self._ingest.result
        self._key = images.images, images.identity
        self._recalled = self._executor.recall(self._key)
        if images.encoding and not images.encoding.finds_words:
            self._sketches = Encoding(self._executor, images.pooled.sources, "sketches", SketchNewImages)
            self._sketches.carry(self._ingest.catalog.edits)

    def find_unsketched(self) -> None:
        if self._sketches:
            self._sketches.find_new()

    def sketch_pictures(self) -> None:
        if self._sketches:
            self._sketches.encode()

    def gather_sketches(self) -> None:
        if self._sketches:
            self._sketches.gather()

    def _vectors(self) -> list[Piece]:
        images = self._ingest.result
        vectors = self._sketches.result().pieces if self._sketches else [] if images.encoding else images.vectors
        return [piece for piece in vectors if piece.rows]

    def sign_images(self) -> None:
        if self._recalled is None and (vectors := self._vectors()):
            sample = unpack(lowest_keys(vectors, SAMPLE)["vector"], np.float32)
            self._signer = Signer.within(sketch.NEAR, 0 * sample[0]) if self._sketches else Signer.measure(sample)
            stage = SignImages(self._executor.work, self._signer)
            self._signed = self._executor.submit(stage, vectors, total_rows(vectors), anew=True)

    def find_duplicates(self) -> None:
        if self._signer:
            signatures = self._signed.pieces("signatures")
            stage = FindDuplicates(self._executor.work, signatures, self._signer.share)
            count = total_rows(signatures) // BANDS
            self._linked = self._executor.submit(stage, self._spans(signatures), count, anew=True)

    def choose_originals(self) -> None:
        if self._recalled is None:
            links, vectors, ingest = self._linked.pieces("links"), self._vectors(), self._ingest
            repeated, members = ingest.result.pooled.repeated, ingest.catalog.members
            stage = ChooseOriginals(self._executor.work, links, vectors, self._signer, repeated, members)
            self._found = self._executor.submit(stage, self._spans(vectors), anew=True)

    def _spans(self, pieces: list[Piece]) -> list[Span]:
        # No pair is found across the end of a shard, so the shards must not depend on the number of workers.
        shards = even_shards(shard_count(sum(piece.size for piece in pieces), _SHARD_BYTES))
        return spans(shards, self._executor.workers)

    def mark_duplicates(self) -> None:
        if total_rows(found := self._found.pieces("duplicates")):
            executor, images = self._executor, self._ingest.result.images
            tasks = list(map(tuple, divide(min(len(images), executor.workers, ROW_GROUPS), images)))
            self._marked = executor.submit(MarkDuplicates(executor.work, *found), tasks, total_rows(images), anew=True)

    def result(self) -> tuple[list[Piece], int]:
        """Returns the files of `images/`, and how many ids have a `duplicate_of`."""
        if (outputs := self._recalled) is None:
            images = self._marked.pieces("images") or self._ingest.result.images
            outputs = Outputs([Output({"images": images}, {"count": total_rows(self._found.pieces("duplicates"))})])
            self._executor.remember(self._key, *outputs)
        return outputs.pieces("images"), outputs.facts["count"]
