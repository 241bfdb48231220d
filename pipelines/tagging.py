"""Holds the steps that turn a model and prepared targets into a snapshot's tables."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Protocol

import pyarrow as pa

from ..mining.vocabulary.words import Vocabulary
from ..model.folder import ModelFiles
from ..store.corrections import Correction
from ..store.schemas import KEYWORDS
from ..store.shards import Piece, name_piece, total_rows
from ..store.upkeep.publishing import ModelSource
from .deduplicating import Deduplicating
from .engine.stage import Outputs
from .ingest import Ingest
from .lifecycle import Draft, table_files
from .stages.fit.vocabulary import open_vocabulary
from .stages.tag.annotate import annotate_targets
from .stages.tag.corrections import LearnCorrections
from .stages.tag.rank import rank_keywords
from .stages.tag.target_index import index_targets

_COMMONEST = 20  # keywords that the manifest names
_UNUSED = ("no_image", "no_keyword")  # why a correction could not be obeyed


class Prepared(Protocol):
    """Has a model, and the targets prepared for it, once the steps before have run."""

    targets: Outputs

    @property
    def model(self) -> ModelFiles: ...


class Tagging:
    """Gives the targets their keywords as corrected, indexes them, and finds the duplicates."""

    def __init__(self, ingest: Ingest, prepared: Prepared, corrections: list[Correction]) -> None:
        self._ingest, self._prepared, self._executor = ingest, prepared, ingest.executor
        self._corrections, self._learnt, self._deduplicating = corrections, Outputs(), Deduplicating(ingest)

    def steps(self) -> list[Callable[[], object]]:
        learning = [self.learn_corrections] if self._corrections else []
        return [*learning, self.annotate, self.rank, self.index, *self._deduplicating.steps()]

    @property
    def _targets(self) -> list[Piece]:
        return self._prepared.targets.pieces("targets")

    @property
    def _model(self) -> ModelFiles:
        model = self._prepared.model
        return replace(model, feedback=(*model.feedback, *self._learnt.pieces("feedback")))

    def learn_corrections(self) -> None:
        stage = LearnCorrections(self._executor.work, self._targets, self._prepared.model, self._corrections)
        self._learnt = self._executor.submit(stage, self._targets, total_rows(self._targets))

    def annotate(self) -> None:
        self._annotated = annotate_targets(self._executor, self._targets, self._model)

    def rank(self) -> None:
        self._ranked = rank_keywords(self._executor, self._annotated.pieces("pairs"))

    def index(self) -> None:
        self._indexed = index_targets(self._executor, self._targets)

    def draft(self, tables: dict[str, list[Piece]], facts: dict[str, Any]) -> Draft:
        """Returns the keywords and the model to publish, with the other `tables` and the `facts`."""
        executor, work, model, targets = self._executor, self._executor.work, self._model, self._targets
        images, duplicates = self._deduplicating.result()
        keywords = dict(self._ranked.summed("keywords").most_common())
        assert model.vocabulary
        listing = work.put_published("keywords", _keywords_table(keywords, open_vocabulary(model.vocabulary)))
        searched = {"targets": targets, "target_index": self._indexed.pieces("target_index")}
        named = {kind: [name_piece(piece, work.folder) for piece in pieces] for kind, pieces in searched.items()}
        searchable = work.put_data("searchable", named)
        executor.keep([searchable, listing])
        tables = {
            "keyword_index": self._ranked.pieces("keyword_index"),
            "annotations": self._annotated.pieces("annotations"),
            "word_correlations": model.correlation_table,
            "keywords": [listing],
            **tables,
            "images": images,
        }
        self._ingest.job.counts |= {
            "reference_images": total_rows(model.reference.images),
            "target_images": total_rows(targets),
            "annotated": self._annotated.total("annotated"),
            "unannotated": self._annotated.total("unannotated"),
            "duplicates": duplicates,
            "keywords": len(keywords),
            "commonest": dict(list(keywords.items())[:_COMMONEST]),
            "pairs": total_rows(tables["keyword_index"]),
        }
        if self._learnt:
            learnt = self._learnt.facts
            self._ingest.job.counts["corrections"] = {**learnt, **{name: len(learnt[name]) for name in _UNUSED}}
            facts = {
                **facts,
                "unused_corrections": {name: list(dict.fromkeys(learnt[name]))[:_COMMONEST] for name in _UNUSED},
            }
        facts = {"encoder": self._ingest.result.identity, **facts, **model.facts}
        return Draft(
            {name: table_files(pieces) for name, pieces in tables.items()},
            ModelSource(model.listing(), [piece.location for piece in model.pieces]),
            {**facts, "searchable": work.name_of(searchable.location)},
        )


def _keywords_table(counts: dict[str, int], vocabulary: Vocabulary) -> pa.Table:
    numbers = {name: number for number, name in enumerate(vocabulary.names)}
    aliases = [vocabulary.aliases(numbers[keyword]) for keyword in counts]
    return pa.table([list(counts), aliases, list(counts.values())], schema=KEYWORDS)
