"""Runs the first job, which turns the inputs' rows into distinct images and their vectors."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

from ..features.encoders.settings import EncoderSettings
from ..model import encoders
from ..scans.boxes import store_boxes
from ..store.hashes import digest
from ..store.shards import EVERYTHING, Piece, count_shard
from .lifecycle import Job
from .stages.encode import encode_images
from .stages.pool import Pooled, pool_images
from .stages.read import Rows, read_rows


@dataclass(frozen=True)
class Ingested:
    images: list[Piece]  # the table `images/`
    has_tags: bool  # a row of the reference has a tag or a caption, even if its image could not be read
    pooled: Pooled
    vectors: list[Piece]
    identity: str  # of the vectors: the encoder's, and that of any word boxes
    encoding: EncoderSettings | None  # None if the vectors came from an `embedding` column


def ingest(job: Job, encoding: EncoderSettings, check: Callable[[Rows], object]) -> Ingested:
    """Reads, fetches and encodes all that is new. `check` may refuse the rows before anything costly is done."""
    executor, inputs, settings = job.executor, job.inputs, job.settings
    earlier = job.earlier.last_run().manifest if job.earlier else {}
    # An encoder that cannot be had must end the run before the crawl, not after it.
    get_encoder = functools.cache(lambda: encoders.download(encoding))
    if any(part.stamp is None for _, parts in inputs.values() for part in parts):
        get_encoder()
    check(rows := read_rows(executor, inputs, settings))
    identity = f"embedding column of {rows.length} values" if rows.length else encoders.identity(encoding)
    if not rows.length and earlier.get("encoder") != identity:
        get_encoder()
    catalog = job.load(rows, get_encoder)
    pooled = pool_images(executor, catalog.members, "targets" if "targets" in inputs else "reference")
    if boxes := store_boxes(executor.work, catalog.members, encoding.boxes, settings.reading):
        identity += f" in the boxes {digest(executor.work.name_of(boxes.location))}"
    side = earlier["settings"]["stored_side"] if earlier.get("format_version") == 1 else math.inf
    raised_from = int(side) if side < settings.pictures.stored_side else None
    vectors = encode_images(executor, pooled.sources, encoding, identity, rows.vectors, boxes, raised_from)
    packs = executor.work.pieces("pictures")
    unused = {"pictures": count_shard(packs, EVERYTHING) - catalog.pictures if packs else 0, "vectors": vectors.spare}
    job.counts |= {"encoded": vectors.encoded, "unused": unused}
    return Ingested(
        catalog.images, rows.tagged > 0, pooled, vectors.pieces, identity, None if rows.length else encoding
    )
