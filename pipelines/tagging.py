"""Runs the third job, which turns a model and prepared targets into a published snapshot."""

from typing import Any

import pyarrow as pa

from ..mining.vocabulary.words import Vocabulary
from ..model.folder import ModelFiles
from ..store.schemas import KEYWORDS
from ..store.shards import Piece, name_piece, total_rows
from ..store.snapshot import Snapshot
from ..store.upkeep.publishing import ModelSource
from .engine.stage import pieces_of, summed
from .lifecycle import Job, table_files
from .stages.annotate import annotate_targets
from .stages.rank import rank_keywords
from .stages.vocabulary import open_vocabulary

_COMMONEST = 20  # keywords that the manifest names


def tag_and_publish(
    job: Job, model: ModelFiles, targets: list[Piece], tables: dict[str, list[Piece]], facts: dict[str, Any]
) -> Snapshot:
    """Gives the targets their keywords, and publishes those with the model, the other `tables` and the `facts`."""
    executor, work = job.executor, job.executor.work
    annotated = annotate_targets(executor, targets, model)
    ranked = rank_keywords(executor, pieces_of(annotated, "pairs"))
    keywords = dict(summed(ranked, "keywords").most_common())
    assert model.vocabulary
    listing = work.put_published("keywords", _keywords_table(keywords, open_vocabulary(model.vocabulary)))
    searchable = work.put_data("searchable", {"targets": [name_piece(piece, work.folder) for piece in targets]})
    executor.keep([searchable, listing])
    tables = {
        "keyword_index": pieces_of(ranked, "keyword_index"),
        "annotations": pieces_of(annotated, "annotations"),
        "word_correlations": model.correlation_table,
        "keywords": [listing],
        **tables,
    }
    job.counts |= {
        "reference_images": total_rows(model.reference.images),
        "target_images": total_rows(targets),
        "annotated": sum(output.facts.get("annotated", 0) for output in annotated),
        "unannotated": sum(output.facts.get("unannotated", 0) for output in annotated),
        "keywords": len(keywords),
        "commonest": dict(list(keywords.items())[:_COMMONEST]),
        "pairs": total_rows(tables["keyword_index"]),
    }
    return job.publish(
        {name: table_files(pieces) for name, pieces in tables.items()},
        ModelSource(model.listing(), [piece.location for piece in model.pieces]),
        {**facts, **model.facts, "searchable": work.name_of(searchable.location)},
    )


def _keywords_table(counts: dict[str, int], vocabulary: Vocabulary) -> pa.Table:
    numbers = {name: number for number, name in enumerate(vocabulary.names)}
    aliases = [vocabulary.aliases(numbers[keyword]) for keyword in counts]
    return pa.table([list(counts), aliases, list(counts.values())], schema=KEYWORDS)
