"""Search by example: the targets most like an image file, and that image's keywords. Does not import Beam."""

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from ..features.pictures.loading import load_file
from ..features.pictures.settings import PictureSettings
from ..index.keywords import TOP, KeywordIndex, check_top
from ..index.lookups import annotations_of
from ..mining.keywords import best_keywords, indexed_pairs
from ..mining.method import Context, WordVectors
from ..mining.registry import make_method
from ..model import encoders
from ..model.centring import Centring
from ..model.reading import read_words
from ..store import files
from ..store.columns import images_of, unpack
from ..store.errors import InputError
from ..store.hashes import content_keys
from ..store.images import Images
from ..store.shards import Piece, Shard, read_shard
from ..store.snapshot import Snapshot, open_snapshot
from ..store.work import Work
from .model import Searchable, open_searchable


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
    """The words, if any, choose among the targets as in `KeywordIndex.search`."""
    check_top(top)
    snapshot = open_snapshot(out).last_run()
    index, (work, searchable) = KeywordIndex(snapshot), open_searchable(snapshot)
    wanted = pc.scalar(True)
    if words:
        wanted &= pc.field("image_id").isin(index.search(words, match_any=match_any, top=sys.maxsize)["image_id"])
    if exclude:
        excluded = index.search(exclude, match_any=True, top=sys.maxsize).filter(pc.field("score") >= index.likely)
        wanted &= ~pc.field("image_id").isin(excluded["image_id"])

    location = files.absolute(image)
    pictures = PictureSettings(*(snapshot.manifest["settings"][name] for name in ("max_pixels", "stored_side")))
    copies = searchable.encoding is not None and not searchable.encoding.needs_originals(pictures.stored_side)
    loaded = load_file(location, pictures, copies=copies)
    if loaded.status != "ok":
        raise InputError(f"cannot use {image} as an image: {loaded.error}")
    keys = content_keys(pa.array([loaded.sha256]))
    known = read_shard(searchable.targets, Shard(int(keys[0]), int(keys[0])))
    if len(known):
        query = images_of(known, searchable.model.reference.words)
        keywords = annotations_of(snapshot, known["image_id"][0].as_py()[:1]).select(["keyword", "score"])
    else:
        query = _encoded(snapshot, searchable, loaded.data or files.read_bytes(location), keys)
        keywords = _keywords(work, searchable, query)
    return Likeness(_nearest(searchable.targets, query.vectors[0], wanted, top), keywords)


def _encoded(snapshot: Snapshot, searchable: Searchable, data: bytes, keys: np.ndarray) -> Images:
    if searchable.encoding is None:
        raise InputError(f"{snapshot.out} was made from an embedding column, so there is no encoder for an image")
    identity = encoders.identity(searchable.encoding)
    # At another size than its own, SigLIP in format 1 lacked its registers. Its vectors were near enough to these.
    expected = identity.replace("px v2", "px v1") if snapshot.manifest["format_version"] == 1 else identity
    if not snapshot.manifest["encoder"].startswith(expected):
        raise InputError(f"the encoder is now {identity}, not {snapshot.manifest['encoder']}: run the job again")
    encoded = encoders.load(searchable.encoding).encode([data])
    centring = Centring.read(searchable.trained)
    return Images(
        keys=keys,
        vectors=centring.vectors(encoded.vectors),
        tags=sparse.csr_array((1, searchable.model.reference.words), dtype=np.float32),
        owners=keys,
        captions=np.array([""], object),
        regions=centring.regions(encoded.regions),
    )


def _keywords(work: Work, searchable: Searchable, image: Images) -> pa.Table:
    def read(context: Context) -> WordVectors | None:
        names, mean = context.words.names, Centring.read(searchable.trained).mean
        return read_words(searchable.encoding, names, np.flatnonzero(context.words.indexed), mean)

    context, fitted = searchable.model.open(work, read)
    words, settings = context.words, context.settings
    scores = make_method(settings).score(image, context, fitted).scores
    pairs = indexed_pairs(scores, words, fitted.cut(settings))
    _, _, word, score = best_keywords(pairs, words, settings.top_k, pad=settings.min_score == 0)
    return pa.table({"keyword": pa.array(words.names, pa.string()).take(word), "score": score})


def _nearest(targets: Sequence[Piece], vector: np.ndarray, wanted: pc.Expression, top: int) -> pa.Table:
    """Exact, one piece at a time: only the reference has a FAISS index."""
    best: list[pa.Table] = []
    for piece in targets:
        rows = read_shard([piece], columns=["key", "vector", "image_id", "uri"])
        cosines = np.clip(unpack(rows["vector"], np.float16).astype(np.float32) @ vector, 0, 1)
        owners = pc.list_parent_indices(rows["image_id"]).to_numpy()
        ids, uris = (pc.list_flatten(rows[name]) for name in ("image_id", "uri"))
        hits = pa.concat_tables(
            [*best, pa.table({"image_id": ids, "score": cosines[owners], "uri": uris}).filter(wanted)]
        )
        order = pc.sort_indices(hits, [("score", "descending"), ("image_id", "ascending")])
        best = [hits.take(order[:top])]
    return best[0]
