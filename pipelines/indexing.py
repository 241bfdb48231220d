"""Holds the steps that build the reference's FAISS index. It depends on the reference alone, not on earlier runs."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

from ..index.build import EXACT, choose_index, list_count
from ..index.reference import Effort, ReferenceFiles
from ..index.settings import IndexSettings
from ..store.shards import Piece, even_shards, shard_count
from .engine.executor import Executor
from .engine.stage import Output, Outputs
from .stages.fit.index import FillIndex, TrainIndex, TuneSearch
from .stages.fit.reference_rows import ReferenceRows

_SHARD_BYTES = 64 << 20


class Indexing:
    """Trains, fills and tunes the index. `reference` has the result."""

    def __init__(self, executor: Executor, settings: IndexSettings, centred: bool) -> None:
        self._executor, self._settings, self._centred = executor, settings, centred
        self._tuned = Outputs([Output(facts={"effort": {}, "recall_at_10": 1.0})])  # exact search is its own yardstick

    def train(self, rows: ReferenceRows, vocabulary: Piece, words: int) -> None:
        self._rows, self._vocabulary, self._words = rows, vocabulary, words
        factory = choose_index(rows.size, rows.dimensions, self._settings)
        self._trained = self._executor.submit(TrainIndex(self._executor.work, rows, self._centred), [factory])

    def fill_index(self) -> None:
        rows = self._rows
        stage = FillIndex(self._executor.work, rows, self._vocabulary, self._trained.piece("trained"))
        # The shards depend on the reference alone, so that it is searched in the same way on any cluster.
        count = 2 ** math.ceil(math.log2(shard_count(4 * rows.dimensions * rows.size, _SHARD_BYTES)))
        self._filled = self._executor.submit(stage, even_shards(count), rows.size)

    def measure_recall(self) -> None:
        if (factory := self._trained.facts["factory"]) != EXACT:
            stage = TuneSearch(self._executor.work, self._untuned())
            self._tuned = self._executor.submit(stage, [list_count(factory)])

    def _untuned(self) -> ReferenceFiles:
        images, indexes = self._filled.pieces("reference"), self._filled.pieces("index")
        return ReferenceFiles(images, indexes, self._trained.piece("trained"), self._words, self._settings.memory_gb)

    @cached_property
    def reference(self) -> ReferenceFiles:
        return replace(self._untuned(), effort=Effort(**self._tuned.facts["effort"]))

    @property
    def counts(self) -> list[Piece]:
        """Returns, for each shard, how many of its images carry each word."""
        return self._filled.pieces("counts")

    @property
    def facts(self) -> dict[str, Any]:
        """Returns what the manifest says of the index."""
        layout = {"shards": len(self.reference.indexes), "in_memory": self.reference.resident}
        return {**self._trained.facts, **layout, **self._tuned.facts}
