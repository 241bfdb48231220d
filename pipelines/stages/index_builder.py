"""Chains the index's stages, and reuses the last run's training while it still fits."""

import math
from dataclasses import dataclass, replace
from typing import Any

from ...index.build import EXACT, choose_index, list_count
from ...index.recall import TARGET
from ...index.reference import Effort, ReferenceFiles, lowest_keys
from ...index.settings import IndexSettings
from ...store import files
from ...store.shards import Piece, even_shards
from ..engine.executor import Executor
from ..engine.stage import Output, pieces_of
from .index import FillIndex, TrainIndex, TuneSearch
from .reference_rows import ReferenceRows

_SHARD_BYTES = 64 << 20
_SKETCH = 256  # the lowest keys of two collections overlap about as the collections do


@dataclass(frozen=True)
class Built:
    reference: ReferenceFiles
    counts: list[Piece]
    trained: Piece
    facts: dict[str, Any]  # for manifest.json, and so for the next run


@dataclass(frozen=True)
class IndexBuilder:
    executor: Executor
    reference: ReferenceRows
    vocabulary: Output
    settings: IndexSettings
    centred: bool

    def build(self, earlier: dict[str, Any] | None) -> Built:
        """Builds the index. `earlier` is the last snapshot's `facts`, whose training is reused while it still fits."""
        size = self.reference.size
        factory = choose_index(size, self.reference.dimensions, self.settings)
        sketch = [f"{key:016x}" for key in lowest_keys(self.reference.rows, _SKETCH)["key"].to_pylist()]
        if factory != EXACT and earlier and (trained := self._still_fitting(earlier, sketch)):
            built = self._fill(earlier["factory"], trained)
            if built.facts["recall_at_10"] >= TARGET and _cost(built.facts) <= 3 * _cost(earlier["training"]):
                return replace(built, facts={**built.facts, "retrained": False, "training": earlier["training"]})
        built = self._fill(*self._train(factory))
        file = self.executor.work.name_of(built.trained.location)
        training = {"images": size, "effort": built.facts["effort"], "file": file, "sketch": "".join(sketch)}
        return replace(built, facts={**built.facts, "retrained": True, "training": training})

    def _still_fitting(self, earlier: dict[str, Any], sketch: list[str]) -> Piece | None:
        shared = sum(key in earlier["training"]["sketch"] for key in sketch)
        if earlier["factory"] == EXACT or shared < len(sketch) / 2:
            return None
        location = self.executor.work.at(earlier["training"]["file"])
        found = files.list_files(location.rpartition("/")[0])
        return next((Piece(file.location, file.size) for file in found if file.location == location), None)

    def _train(self, factory: str) -> tuple[str, Piece]:
        stage = TrainIndex(self.executor.work, self.reference, self.centred)
        [output] = self.executor.run(stage, [factory])
        return output.facts["factory"], output.pieces["trained"][0]

    def _fill(self, factory: str, trained: Piece) -> Built:
        executor, size = self.executor, self.reference.size
        executor.keep([trained])
        stage = FillIndex(executor.work, self.reference, self.vocabulary.pieces["vocabulary"][0], trained)
        # The shards depend on the reference alone, so that it is searched in the same way on any cluster.
        shards = even_shards(2 ** max(0, math.ceil(math.log2(4 * self.reference.dimensions * size / _SHARD_BYTES))))
        outputs = executor.run(stage, shards, size)
        images, indexes = (pieces_of(outputs, kind) for kind in ("reference", "index"))
        reference = ReferenceFiles(images, indexes, self.vocabulary.facts["words"], self.settings.memory_gb)
        facts = {"effort": {}, "recall_at_10": 1.0}  # exact search is its own yardstick
        if factory != EXACT:
            facts = executor.run(TuneSearch(executor.work, reference), [list_count(factory)])[0].facts
        facts = {"factory": factory, "shards": len(indexes), "in_memory": reference.resident, **facts}
        reference = replace(reference, effort=Effort(**facts["effort"]))
        return Built(reference, pieces_of(outputs, "counts"), trained, facts)


def _cost(facts: dict[str, Any]) -> int:
    return math.prod(facts["effort"].values())
