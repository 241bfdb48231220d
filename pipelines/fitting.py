"""Runs the second job, which fits a model to the reference's vectors and tags."""

import math
from dataclasses import dataclass, replace
from typing import Any

from ..features.encoders.settings import EncoderSettings
from ..mining.reverse import SAMPLE_REGIONS
from ..mining.vocabulary.words import Wishes
from ..model import encoders
from ..model.folder import ModelFiles
from ..store.errors import InputError
from ..store.schemas import FORMAT_VERSION
from ..store.shards import LAST_KEY, Piece, Shard, shard_count, total_rows
from .engine.stage import Output, pieces_of
from .ingest import Ingested
from .lifecycle import Job
from .stages.exemplars import replace_exemplars
from .stages.fit import FitMethod, TrainCentres
from .stages.head import FitHead
from .stages.index_builder import Built, IndexBuilder
from .stages.prepare import prepare_targets
from .stages.reference_rows import choose_reference
from .stages.render import render_keywords
from .stages.vocabulary import ChooseVocabulary
from .stages.words import CorrelateWords, SurveyWords

_HEAD_TASK_BYTES = 256 << 20


@dataclass(frozen=True)
class Fit:
    model: ModelFiles
    index: dict[str, Any]  # what the manifest says of the FAISS index
    targets: list[Piece]  # prepared for this model


def fit(job: Job, images: Ingested, wishes: Wishes) -> Fit:
    """Fits a model to the reference, and prepares the targets for it.

    Only the method `reverse`, which clusters the targets, is fitted to those too.
    """
    executor, work, settings, encoding = job.executor, job.executor.work, job.settings, images.encoding
    reference = choose_reference(work, images.pooled, images.vectors, images.identity, settings.mining.method)
    reader = encoding if encoding and encoders.reads_words(encoding) else None
    [chosen] = executor.run(ChooseVocabulary(work, reference, wishes, reader), executor.shards(reference.size, 500_000))
    if not (words := chosen.facts["words"]):
        raise InputError(
            "the reference's readable images have no usable tags in common: there is nothing to learn from"
        )
    [vocabulary] = chosen.pieces["vocabulary"]
    earlier = job.earlier.last_run().manifest if job.earlier else {}
    is_alike = earlier.get("encoder") == images.identity and earlier["format_version"] == FORMAT_VERSION
    builder = IndexBuilder(executor, reference, chosen, settings.indexing, not settings.encoding.finds_words)
    built = builder.build(earlier.get("index") if is_alike else None)

    described, about_words = _describe(job, built, vocabulary, encoding, wishes)
    step = math.ceil(words / (1 if words < 2000 else shard_count(words, 4000, executor.runner.workers)))
    blocks = [range(first, min(first + step, words)) for first in range(0, words, step)]
    correlated = executor.run(CorrelateWords(work, built.reference, described), blocks, words)
    correlations = pieces_of(correlated, "correlations")

    targets = prepare_targets(executor, images.pooled.targets, images.vectors, vocabulary, built.trained)
    clustered, shards = targets, executor.shards(sum(piece.size for piece in targets), 32 << 20)
    if settings.mining.method != "reverse":  # the others only ask which clusters are empty, and a sample tells
        clustered = list(built.reference.images)
        shards = [Shard(0, LAST_KEY // math.ceil(reference.size / SAMPLE_REGIONS))]
    [centres] = pieces_of(executor.run(TrainCentres(work, clustered), [words]), "centres")
    fitting = FitMethod(work, clustered, centres, built.reference, described, correlations, settings.mining)
    [fitted] = executor.run(fitting, shards)

    model = ModelFiles(
        reference=built.reference,
        trained=built.trained,
        vocabulary=vocabulary,
        words=described,
        correlations=correlations,
        correlation_table=pieces_of(correlated, "word_correlations"),
        fitted=fitted.pieces["fitted"][0],
        settings=settings.mining,
        encoder=encoders.identity(encoding) if encoding else images.identity,
        encoding=encoding and replace(encoding, font=(), boxes=None),
        pictures=settings.pictures,
        facts={
            "method": {"name": settings.mining.method, **fitted.facts},
            "vocabulary": {"words": words, **about_words},
        },
    )
    return Fit(model, built.facts, targets)


def _describe(
    job: Job, built: Built, vocabulary: Piece, encoding: EncoderSettings | None, wishes: Wishes
) -> tuple[Piece, dict[str, Any]]:
    """Stores the words with their head, text and exemplars. Returns that piece, and what the manifest says of them."""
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
