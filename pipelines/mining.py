"""The second half of the main job: from vectors and tags to the published tables."""

import math
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from ..features.encoders.settings import EncoderSettings
from ..mining.vocabulary.words import Vocabulary, Wishes
from ..model import encoders
from ..store.errors import InputError
from ..store.objects import put_object, read_object
from ..store.schemas import FORMAT_VERSION, KEYWORDS
from ..store.shards import Piece, shard_count, total_rows
from .annotate import annotate_targets
from .engine.stage import Output, pieces_of, summed
from .lifecycle import Job, table_files
from .model import Model, Searchable
from .stages.audit import AuditTags
from .stages.exemplars import replace_exemplars
from .stages.fit import FitMethod, TrainCentres
from .stages.head import FitHead
from .stages.index_builder import Built, IndexBuilder
from .stages.pool import Pooled
from .stages.rank import rank_keywords
from .stages.render import render_keywords
from .stages.vocabulary import ChooseVocabulary
from .stages.words import CorrelateWords, SurveyWords

_HEAD_TASK_BYTES = 256 << 20


@dataclass(frozen=True)
class Encoded:
    pooled: Pooled
    vectors: list[Piece]
    identity: str
    encoding: EncoderSettings | None  # None if the vectors came from an `embedding` column


def mine(job: Job, images: Encoded, wishes: Wishes) -> tuple[dict[str, list[str]], dict[str, Any]]:
    """Gives each table's files, and the manifest's facts."""
    executor, work, settings, pooled = job.executor, job.executor.work, job.settings, images.pooled
    size, terms = total_rows(pooled.reference), total_rows(pooled.terms)
    reader = images.encoding if images.encoding and encoders.reads_words(images.encoding) else None
    [chosen] = executor.run(
        ChooseVocabulary(work, pooled, images.vectors, wishes, reader), executor.shards(terms, 1e6), terms
    )
    if not (words := chosen.facts["words"]):
        raise InputError(
            "the reference's readable images have no usable tags in common: there is nothing to learn from"
        )
    [vocabulary] = chosen.pieces["vocabulary"]
    earlier = job.earlier.last_run().manifest if job.earlier else {}
    is_alike = earlier.get("encoder") == images.identity and earlier["format_version"] == FORMAT_VERSION
    builder = IndexBuilder(
        executor, pooled, images.vectors, chosen, settings.indexing, not settings.encoding.finds_words
    )
    built = builder.build(earlier["index"] if is_alike else None)

    described, about_words = _describe(job, built, vocabulary, images.encoding, wishes)
    step = math.ceil(words / (1 if words < 2000 else shard_count(words, 4000, executor.runner.workers)))
    blocks = [range(first, min(first + step, words)) for first in range(0, words, step)]
    correlated = executor.run(CorrelateWords(work, built.reference, described), blocks, words)
    correlations = pieces_of(correlated, "correlations")

    [centres] = pieces_of(executor.run(TrainCentres(work, built.targets), [words]), "centres")
    fitting = FitMethod(work, built.targets, centres, built.reference, described, correlations, settings.mining)
    [fitted] = executor.run(fitting, executor.shards(sum(piece.size for piece in built.targets), 32 << 20))
    model = Model(built.reference, described, correlations, fitted.pieces["fitted"][0], settings.mining)
    annotated = annotate_targets(executor, built.targets, model)
    tagged = total_rows(pooled.tagged)
    audited = executor.run(AuditTags(work, pooled.tagged, vocabulary, model), executor.shards(tagged, 32_768), tagged)
    ranked = rank_keywords(executor, pieces_of(annotated, "pairs"))
    keywords = dict(summed(ranked, "keywords").most_common())

    searchable = put_object(work, "searchable", Searchable(model, built.targets, built.trained, images.encoding))
    listing = work.put_published("keywords", _keywords_table(keywords, read_object(work, vocabulary, [Vocabulary])))
    executor.keep([searchable, listing])
    tables = {
        "keyword_index": pieces_of(ranked, "keyword_index"),
        "annotations": pieces_of(annotated, "annotations"),
        "word_correlations": pieces_of(correlated, "word_correlations"),
        "keywords": [listing],
        "tag_audit": pieces_of(audited, "tag_audit"),
    }
    job.counts |= {
        "reference_images": size,
        "tagged_images": tagged,
        "target_images": total_rows(built.targets),
        "annotated": sum(output.facts.get("annotated", 0) for output in annotated),
        "unannotated": sum(output.facts.get("unannotated", 0) for output in annotated),
        "keywords": len(keywords),
        "commonest": dict(list(keywords.items())[:20]),
        "pairs": total_rows(tables["keyword_index"]),
        "tags": dict(summed(audited, "verdicts")),
    }
    facts = {
        "encoder": images.identity,
        "index": built.facts,
        "method": {"name": settings.mining.method, **fitted.facts},
        "vocabulary": {"words": words, **about_words},
        "searchable": work.name_of(searchable.location),
    }
    return {name: table_files(pieces) for name, pieces in tables.items()}, facts


def _describe(
    job: Job, built: Built, vocabulary: Piece, encoding: EncoderSettings | None, wishes: Wishes
) -> tuple[Piece, dict[str, Any]]:
    """The words with their head, text and exemplars, and what the manifest says of them."""
    executor, work, settings, pieces = job.executor, job.executor.work, job.settings, built.reference.images
    size = total_rows(pieces)
    tasks = min(
        len(pieces), shard_count(sum(piece.size for piece in pieces), _HEAD_TASK_BYTES, executor.runner.workers)
    )
    fitting = FitHead(work, built.reference, vocabulary, built.counts)
    [head] = pieces_of(executor.run(fitting, [tuple(pieces[first::tasks]) for first in range(tasks)], size), "head")
    survey = SurveyWords(work, built.reference, vocabulary, built.counts, head, built.trained, encoding)
    surveyed: Output = executor.run(survey, executor.shards(size, 32_768), size)[0]
    unseen = [] if wishes.literal or settings.mining.exemplars else surveyed.facts["unseen"]
    if wishes.listed and len(unseen) == surveyed.facts["indexed"]:
        raise InputError(
            f"no reference image carries a word of {settings.mining.vocabulary}; --encoder siglip can do without"
        )
    described = replace_exemplars(executor, surveyed.pieces["words"][0], built.trained, encoding, settings)
    if encoding and encoding.finds_words:
        described = render_keywords(executor, described, encoding, wishes.listed is not None)
    dropped = {} if wishes.literal else surveyed.facts["dropped"]
    return described, {
        "indexed": surveyed.facts["indexed"],
        "listed": None if wishes.listed is None else surveyed.facts["asked"],
        "built_in": wishes.built_in,
        "unseen": unseen,
        "dropped": list(dropped),
        "reasons": dropped,
    }


def _keywords_table(counts: dict[str, int], vocabulary: Vocabulary) -> pa.Table:
    numbers = {name: number for number, name in enumerate(vocabulary.names)}
    aliases = [vocabulary.aliases(numbers[keyword]) for keyword in counts]
    return pa.table([list(counts), aliases, list(counts.values())], schema=KEYWORDS)
