"""The main job: chains the stages, and publishes a snapshot."""

import functools
import math
from collections.abc import Sequence
from typing import Any

from ..features.encoders.settings import EncoderSettings
from ..mining.registry import make_method
from ..model import encoders
from ..scans.boxes import store_boxes
from ..scans.checks import check_scans
from ..sources.inputs import read_word_list
from ..sources.wordnet import check_wordnet
from ..store.errors import InputError
from ..store.hashes import digest
from ..store.objects import put_object
from ..store.options import check
from ..store.shards import EVERYTHING, Piece, count_shard, shard_count, total_rows
from ..store.snapshot import Snapshot
from .annotate import annotate_targets
from .engine.executor import Progress
from .engine.stage import pieces_of, summed
from .lifecycle import DEFAULTS, Job, Location, find_inputs, run_job, table_files
from .model import Model, Searchable
from .settings import Settings, for_scans
from .stages.encode import encode_images
from .stages.exemplars import replace_exemplars
from .stages.fit import FitMethod, TrainCentres
from .stages.index_builder import IndexBuilder
from .stages.pool import Pooled, pool_images
from .stages.rank import rank_keywords
from .stages.read import read_rows
from .stages.render import render_keywords
from .stages.vocabulary import ChooseVocabulary
from .stages.words import CorrelateWords, SurveyWords


def run(
    reference: Location,
    *,
    out: Location,
    targets: Location | None = None,
    settings: Settings = DEFAULTS,
    beam_args: Sequence[str] = (),
    progress: Progress | None = None,
) -> Snapshot:
    """The main job. Without `targets` it re-tags the reference. Raises `InputError` or `RunError`."""
    check(settings)
    settings = for_scans(settings)
    mining, encoding = settings.mining, encoders.resolve(settings.encoding)
    make_method(mining)
    if mining.word_relation == "wordnet":
        check_wordnet(mining.wordnet)
    listed = None if mining.vocabulary is None else read_word_list(mining.vocabulary, settings.reading.encoding)
    inputs = find_inputs({"reference": reference, "targets": targets}, settings)
    perform = functools.partial(_perform, listed=listed, encoding=encoding)
    return run_job("run", out, inputs, settings, beam_args, progress, perform)


def _perform(job: Job, listed: list[str] | None, encoding: EncoderSettings) -> Snapshot:
    executor, inputs, settings = job.executor, job.inputs, job.settings
    earlier = job.earlier.last_run().manifest if job.earlier else {}
    # A model that cannot be had must end the run before the crawl, not after it.
    get_model = functools.cache(lambda: encoders.download(encoding))
    if any(part.stamp is None for _, parts in inputs.values() for part in parts):
        get_model()
    rows = read_rows(executor, inputs, settings)
    if encoding.finds_words:
        has_exemplars = bool(settings.mining.exemplars)
        check_scans(
            listed, encoding, has_vectors=bool(rows.length), has_tags=bool(rows.tagged), has_exemplars=has_exemplars
        )
    elif not rows.tagged and not (listed and not rows.length and encoders.reads_words(encoding)):
        raise InputError(
            f"{inputs['reference'][0]} has no tags or captions: give a manifest that has some as the reference, "
            "and these images as --targets; or give --encoder siglip and --vocabulary FILE"
        )
    identity = f"embedding column of {rows.length} values" if rows.length else encoders.identity(encoding)
    if not rows.length and earlier.get("encoder") != identity:
        get_model()
    catalog = job.load(rows, get_model)
    pooled = pool_images(executor, catalog.members, "targets" if "targets" in inputs else "reference")
    if boxes := store_boxes(executor.work, catalog.members, encoding.boxes, settings.reading):
        identity += f" in the boxes {digest(executor.work.name_of(boxes.location))}"
    side = earlier["settings"]["stored_side"] if earlier.get("format_version") == 1 else math.inf
    raised_from = int(side) if side < settings.pictures.stored_side else None
    vectors = encode_images(executor, pooled.sources, encoding, identity, rows.vectors, boxes, raised_from)
    tables, facts = _mine(job, pooled, vectors.pieces, listed, identity, None if rows.length else encoding)
    packs = executor.work.pieces("pictures")
    unused = {"pictures": count_shard(packs, EVERYTHING) - catalog.pictures if packs else 0, "vectors": vectors.spare}
    job.counts |= {"encoded": vectors.encoded, "unused": unused}
    return job.publish({**tables, "images": table_files(catalog.images)}, facts)


def _mine(
    job: Job,
    pooled: Pooled,
    vectors: list[Piece],
    listed: list[str] | None,
    identity: str,
    encoding: EncoderSettings | None,
) -> tuple[dict[str, list[str]], dict[str, Any]]:
    executor, work, settings = job.executor, job.executor.work, job.settings
    size, terms = total_rows(pooled.reference), total_rows(pooled.terms)
    [vocabulary] = executor.run(ChooseVocabulary(work, pooled.terms, listed, size), executor.shards(terms, 1e6), terms)
    if not (words := vocabulary.facts["words"]):
        raise InputError("the reference's readable images have no tags in common, so there is nothing to learn from")
    earlier = job.earlier.last_run().manifest if job.earlier else {}
    builder = IndexBuilder(executor, pooled, vectors, vocabulary, settings.indexing, not settings.encoding.finds_words)
    built = builder.build(earlier["index"] if earlier.get("encoder") == identity else None)

    survey = SurveyWords(
        work, built.reference, vocabulary.pieces["vocabulary"][0], built.counts, built.trained, encoding
    )
    [surveyed] = executor.run(survey, executor.shards(size, 32_768), size)
    unseen = surveyed.facts["unseen"] if not (settings.encoding.finds_words or settings.mining.exemplars) else []
    dropped = [] if listed or settings.encoding.finds_words else surveyed.facts["dropped"]
    if listed and len(unseen) == surveyed.facts["indexed"]:
        raise InputError(
            f"no reference image carries a word of {settings.mining.vocabulary}; --encoder siglip can do without"
        )
    described = replace_exemplars(executor, surveyed.pieces["words"][0], built.trained, encoding, settings)
    if encoding and encoding.finds_words:
        described = render_keywords(executor, described, encoding, listed is not None)
    step = math.ceil(words / (1 if words < 2000 else shard_count(words, 4000, executor.runner.workers)))
    blocks = [range(first, min(first + step, words)) for first in range(0, words, step)]
    correlated = executor.run(CorrelateWords(work, built.reference, described), blocks, words)
    correlations = pieces_of(correlated, "correlations")

    [centres] = pieces_of(executor.run(TrainCentres(work, built.targets), [words]), "centres")
    fitting = FitMethod(work, built.targets, centres, built.reference, described, correlations, settings.mining)
    [fitted] = executor.run(fitting, executor.shards(sum(piece.size for piece in built.targets), 32 << 20))
    model = Model(built.reference, described, correlations, fitted.pieces["fitted"][0], settings.mining)
    annotated = annotate_targets(executor, built.targets, model)
    ranked = rank_keywords(executor, pieces_of(annotated, "pairs"))
    keywords = summed(ranked, "keywords")

    searchable = put_object(work, "searchable", Searchable(model, built.targets, built.trained, encoding))
    executor.keep([searchable])
    tables = {
        "keyword_index": pieces_of(ranked, "keyword_index"),
        "annotations": pieces_of(annotated, "annotations"),
        "word_correlations": pieces_of(correlated, "word_correlations"),
    }
    job.counts |= {
        "reference_images": size,
        "target_images": total_rows(built.targets),
        "annotated": sum(output.facts.get("annotated", 0) for output in annotated),
        "keywords": len(keywords),
        "commonest": dict(keywords.most_common(20)),
        "pairs": total_rows(tables["keyword_index"]),
    }
    facts = {
        "encoder": identity,
        "index": built.facts,
        "method": {"name": settings.mining.method, **fitted.facts},
        "vocabulary": {
            "words": words,
            "indexed": surveyed.facts["indexed"],
            "listed": listed,
            "unseen": unseen,
            "dropped": dropped,
        },
        "searchable": work.name_of(searchable.location),
    }
    return {name: table_files(pieces) for name, pieces in tables.items()}, facts
