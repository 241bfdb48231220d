"""Small pictures for the report, from local files and the stored packs. Never fetches, and does not import Beam."""

import base64
import hashlib
import io
import itertools
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import pyarrow.compute as pc
from PIL import Image

from ..features.decode import BadImage, decode, decode_pages
from ..store import files
from ..store.records import RECORDS
from ..store.shards import Piece, Shard, keys_of, read_shard
from ..store.work import Work
from .loading import is_file
from .lookups import among

Box = tuple[int, int, int, int]  # left, top, right and bottom


class View(NamedTuple):
    """What to show of an image."""

    uri: str
    sha256: str
    side: int
    page: int = 0  # from 1, if there is a box
    box: Box | None = None
    close: bool = False  # only the box's surroundings


class Thumbnail(NamedTuple):
    url: str  # a data: URL
    box: list[float] | None  # as shares of the thumbnail's width and height


def make_thumbnails(work: Work, views: Sequence[View]) -> dict[View, Thumbnail]:
    """Leaves out a picture that is gone or has changed since the run."""
    by_image: dict[tuple[str, str], list[View]] = defaultdict(list)
    for view in dict.fromkeys(views):
        by_image[view.uri, view.sha256].append(view)
    packs = _packs(work, [uri for uri, _ in by_image])

    def make(image: tuple[str, str]) -> dict[View, Thumbnail]:
        try:
            data = _picture(work, *image, packs)
            return _thumbnails(data, by_image[image]) if data else {}
        except (OSError, BadImage):
            return {}

    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        return {view: thumbnail for made in pool.map(make, by_image) for view, thumbnail in made.items()}


def _packs(work: Work, uris: list[str]) -> dict[tuple[str, str], str]:
    wanted, packs = pc.field("uri").isin(among(uris)) & pc.field("pack").is_valid(), {}
    for piece in work.pieces("records"):
        records = read_shard([piece], columns=["key", "uri", "sha256", "pack"], schema=RECORDS).filter(wanted)
        packs |= {(row["uri"], row["sha256"]): row["pack"] for row in records.to_pylist()}
    return packs


def _picture(work: Work, uri: str, sha256: str, packs: Mapping[tuple[str, str], str]) -> bytes | None:
    if pack := packs.get((uri, sha256)):
        [key] = keys_of([uri]).tolist()
        stored = read_shard([Piece(work.at(pack), 0)], Shard(key, key))["data"]
        return stored[0].as_py() if len(stored) else None
    data = files.read_bytes(uri) if is_file(uri) else b""
    return data if hashlib.sha256(data).hexdigest() == sha256 else None


def _thumbnails(data: bytes, views: list[View]) -> dict[View, Thumbnail]:
    made = {}
    if plain := [view for view in views if not view.page]:
        picture = decode(data, max(view.side for view in plain) * 3 // 4)
        made = {view: _thumbnail(picture, view) for view in plain}
    for number, page in enumerate(itertools.islice(decode_pages(data), max(view.page for view in views)), 1):
        made |= {view: _thumbnail(page, view) for view in views if view.page == number}
    return made


def _thumbnail(picture: Image.Image, view: View) -> Thumbnail:
    left, top, width, height = 0, 0, *picture.size
    if view.box and view.close:
        width = min(width, max(2 * (view.box[2] - view.box[0]), 8 * (view.box[3] - view.box[1]), 32))
        height = min(height, max(1, width * 3 // 4))
        left = max(0, min((view.box[0] + view.box[2] - width) // 2, picture.width - width))
        top = max(0, min((view.box[1] + view.box[3] - height) // 2, picture.height - height))
    small, file = picture.crop((left, top, left + width, top + height)), io.BytesIO()
    small.thumbnail((view.side, view.side))
    small.save(file, "WEBP", quality=65, method=1, exif=b"", xmp=b"", icc_profile=None)
    box = view.box and [
        round((value - start) / size, 4)
        for value, start, size in zip(view.box, (left, top) * 2, (width, height) * 2, strict=True)
    ]
    return Thumbnail("data:image/webp;base64," + base64.b64encode(file.getvalue()).decode(), box)
