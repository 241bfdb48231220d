"""Finds the targets that are most like an image file, and that image's keywords. It does not import Beam."""

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..index.keywords import TOP, KeywordIndex, check_top
from ..index.lookups import annotations_of
from ..index.targets import Choice
from ..model.matching import encoding_for_pictures
from ..model.published import Published, open_published
from ..model.row_encoder import load_picture
from ..model.tagger import Tagger
from ..store.columns import unpack
from ..store.errors import InputError
from ..store.hashes import content_keys
from ..store.shards import Shard, read_shard
from ..store.snapshot import Snapshot, open_snapshot


@dataclass(frozen=True)
class Likeness:
    images: pa.Table  # image_id, score (the cosine, or 0 if that is negative) and uri, best first
    keywords: pa.Table  # keyword and score, best first


def search_image(
    out: str | os.PathLike[str],
    image: str | os.PathLike[str],
    words: str | Sequence[str] = (),
    *,
    match_any: bool = False,
    exclude: str | Sequence[str] = (),
    top: int = TOP,
) -> Likeness:
    """Ranks the targets by likeness to an image file. Any words filter them as in `KeywordIndex.search`."""
    check_top(top)
    snapshot = open_snapshot(out).last_run()
    index, published = KeywordIndex(snapshot), open_published(snapshot)
    only = without = None
    if words:
        only = index.search(words, match_any=match_any, top=sys.maxsize)["image_id"]
    if exclude:
        excluded = index.search(exclude, match_any=True, top=sys.maxsize)
        without = excluded.filter(pc.field("score") >= index.likely)["image_id"]

    vector, keywords = _describe(snapshot, published, image)
    images = published.target_index().nearest(vector, top, Choice(only, without))
    return Likeness(images, keywords.select(["keyword", "score"]))


def _describe(snapshot: Snapshot, published: Published, image: str | os.PathLike[str]) -> tuple[np.ndarray, pa.Table]:
    """Returns a file's vector and keywords. If it is one of the targets, they are the published ones."""
    loaded = load_picture({"path": image}, published.files.pictures, copies=False)
    if loaded.status != "ok":
        raise InputError(f"cannot use {image} as an image: {loaded.error}")
    key = int(content_keys(pa.array([loaded.sha256]))[0])
    if len(known := read_shard(published.targets, Shard(key, key))):
        vector = unpack(known["vector"], np.float16)[0].astype(np.float32)
        return vector, annotations_of(snapshot, known["image_id"][0].as_py()[:1])
    encoding_for_pictures(published.files)
    model = published.model()
    _, prepared = Tagger(published.files, model).prepare([{"data": loaded.data}])
    assert prepared
    return prepared.vectors[0], model.keywords(prepared).best
