"""The main job: loads and encodes the images, has them mined, and publishes a snapshot."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace

from ..features.encoders.settings import EncoderSettings
from ..mining.registry import make_method
from ..mining.vocabulary.words import Wishes
from ..model import encoders
from ..scans.boxes import store_boxes
from ..scans.checks import check_scans
from ..sources.inputs import read_word_list, read_word_options
from ..sources.wordnet import check_wordnet
from ..store import files
from ..store.errors import InputError
from ..store.hashes import digest
from ..store.options import check
from ..store.shards import EVERYTHING, count_shard
from ..store.snapshot import Snapshot, find_snapshot
from .engine.executor import Progress
from .lifecycle import DEFAULTS, Job, Location, find_inputs, run_job, table_files
from .mining import Encoded, mine
from .settings import Settings, for_scans
from .shrinkage import check_tags_remain
from .stages.encode import encode_images
from .stages.pool import pool_images
from .stages.read import Rows, read_rows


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
    earlier = find_snapshot(files.absolute(out))
    encoding = encoders.inherit(settings.encoding, earlier.last_run().manifest if earlier else {})
    settings = for_scans(replace(settings, encoding=encoding))
    mining, encoding = settings.mining, encoders.resolve(settings.encoding)
    settings = replace(settings, encoding=replace(encoding, precision=settings.encoding.precision))  # as it is recorded
    make_method(mining)
    if mining.word_relation == "wordnet":
        check_wordnet(mining.wordnet)
    wishes = Wishes(
        listed=None if mining.vocabulary is None else read_word_list(mining.vocabulary, settings.reading.encoding),
        keep=read_word_options(mining.keep, settings.reading.encoding),
        drop=read_word_options(mining.drop, settings.reading.encoding),
        literal=encoding.finds_words,
    )
    inputs = find_inputs({"reference": reference, "targets": targets}, settings)
    perform = functools.partial(_perform, wishes=wishes, encoding=encoding)
    return run_job("run", out, inputs, settings, beam_args, progress, perform)


def _perform(job: Job, wishes: Wishes, encoding: EncoderSettings) -> Snapshot:
    executor, inputs, settings = job.executor, job.inputs, job.settings
    earlier = job.earlier.last_run().manifest if job.earlier else {}
    # A model that cannot be had must end the run before the crawl, not after it.
    get_model = functools.cache(lambda: encoders.download(encoding))
    if any(part.stamp is None for _, parts in inputs.values() for part in parts):
        get_model()
    rows = read_rows(executor, inputs, settings)
    wishes = _checked_wishes(job, rows, wishes, encoding)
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
    tables, facts = mine(job, Encoded(pooled, vectors.pieces, identity, None if rows.length else encoding), wishes)
    packs = executor.work.pieces("pictures")
    unused = {"pictures": count_shard(packs, EVERYTHING) - catalog.pictures if packs else 0, "vectors": vectors.spare}
    job.counts |= {"encoded": vectors.encoded, "unused": unused}
    return job.publish({**tables, "images": table_files(catalog.images)}, facts)


def _checked_wishes(job: Job, rows: Rows, wishes: Wishes, encoding: EncoderSettings) -> Wishes:
    """With no tags and no list, the everyday words are the list."""
    name, mining = job.inputs["reference"][0], job.settings.mining
    if encoding.finds_words:
        facts = {"has_vectors": rows.length, "has_tags": rows.tagged, "has_exemplars": mining.exemplars}
        check_scans(wishes.listed, encoding, **{key: bool(fact) for key, fact in facts.items()})
    if rows.tagged or encoding.finds_words:
        return wishes
    if rows.length or not encoders.reads_words(encoding) or (wishes.listed is None and mining.method != "auto"):
        raise InputError(
            f"{name} has no tags or captions: give a manifest that has some as the reference, and these images as "
            "--targets" + ("" if rows.length else "; or give --encoder siglip and --method auto, which need none")
        )
    if job.earlier and not job.settings.running.allow_shrink:
        check_tags_remain(name, job.earlier.last_run())
    return replace(wishes, built_in=wishes.listed is None)
