"""Holds the steps that turn a model and prepared targets into a snapshot's tables."""

from collections.abc import Callable
from typing import Any, Protocol

import pyarrow as pa

from ..mining.vocabulary.words import Vocabulary
from ..model.folder import ModelFiles
from ..store.schemas import KEYWORDS
from ..store.shards import Piece, name_piece, total_rows
from ..store.upkeep.publishing import ModelSource
from .engine.stage import Outputs
from .ingest import Ingest
from .lifecycle import Draft, table_files
from .stages.annotate import annotate_targets
from .stages.rank import rank_keywords
from .stages.target_index import index_targets
from .stages.vocabulary import open_vocabulary

_COMMONEST = 20  # keywords that the manifest names


class Prepared(Protocol):
    """Has a model, and the targets prepared for it, once the steps before have run."""

    targets: Outputs

    @property
    def model(self) -> ModelFiles: ...


class Tagging:
    """Gives the targets their keywords."""

    def __init__(self, ingest: Ingest, prepared: Prepared) -> None:
        self._ingest, self._prepared, self._executor = ingest, prepared, ingest.executor

    def steps(self) -> list[Callable[[], object]]:
        return [self.annotate, self.rank, self.index]

    def annotate(self) -> None:
        self._targets = self._prepared.targets.pieces("targets")
        self._annotated = annotate_targets(self._executor, self._targets, self._prepared.model)

    def rank(self) -> None:
        self._ranked = rank_keywords(self._executor, self._annotated.pieces("pairs"))

    def index(self) -> None:
        self._indexed = index_targets(self._executor, self._targets)

    def draft(self, tables: dict[str, list[Piece]], facts: dict[str, Any]) -> Draft:
        """Returns the keywords and the model to publish, with the other `tables` and the `facts`."""
        executor, work, model, targets = self._executor, self._executor.work, self._prepared.model, self._targets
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
            "images": self._ingest.result.images,
        }
        self._ingest.job.counts |= {
            "reference_images": total_rows(model.reference.images),
            "target_images": total_rows(targets),
            "annotated": self._annotated.total("annotated"),
            "unannotated": self._annotated.total("unannotated"),
            "keywords": len(keywords),
            "commonest": dict(list(keywords.items())[:_COMMONEST]),
            "pairs": total_rows(tables["keyword_index"]),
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
