"""Makes the page's pictures from local files and the stored packs. It never fetches, and does not import Beam.

Each is encoded anew from its pixels, so nothing else that a file holds reaches the page.
"""

import contextlib
import hashlib
import io
import itertools
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import pyarrow.compute as pc
from PIL import Image, ImageDraw

from ..features.pictures.decode import BadImage, decode, decode_pages
from ..features.pictures.loading import is_file
from ..index.lookups import Row, among
from ..store import files
from ..store.errors import RunError
from ..store.hashes import keys_of
from ..store.process import cores
from ..store.records import RECORDS
from ..store.shards import Piece, Shard, read_shard
from ..store.work import Work

Box = tuple[int, int, int, int]  # left, top, right and bottom
_OUTLINE = (229, 72, 77)


class View(NamedTuple):
    """Says what to show of an image."""

    uri: str
    sha256: str
    side: int  # the thumbnail's longest side, in pixels
    page: int = 0  # from 1, if there is a box
    box: Box | None = None
    close: bool = False  # whether to show only the box's surroundings


def view_of(row: Row, side: int, box: Row | None = None, *, close: bool = False) -> View | None:
    """Returns the view of a row of `images/` and perhaps one of its boxes, or None if the row names no picture."""
    if not (row["uri"] and row["sha256"]):
        return None
    place = (box["page"], (box["left"], box["top"], box["right"], box["bottom"]), close) if box else ()
    return View(row["uri"], row["sha256"], side, *place)


def make_thumbnails(work: Work, views: Sequence[View]) -> dict[View, bytes]:
    """Returns a WebP file for each view, except where the picture is gone or has changed since the run."""
    by_image: dict[tuple[str, str], list[View]] = defaultdict(list)
    for view in dict.fromkeys(views):
        by_image[view.uri, view.sha256].append(view)
    packs = _packs(work, [uri for uri, _ in by_image])

    def make(image: tuple[str, str]) -> dict[View, bytes]:
        try:
            data = _picture(work, *image, packs)
            return _thumbnails(data, by_image[image]) if data else {}
        except (OSError, BadImage, RunError):
            return {}

    with ThreadPoolExecutor(min(cores(), 8)) as pool:
        return {view: thumbnail for made in pool.map(make, by_image) for view, thumbnail in made.items()}


def _packs(work: Work, uris: list[str]) -> dict[tuple[str, str], str]:
    wanted, packs = pc.field("uri").isin(among(uris)) & pc.field("pack").is_valid(), {}
    keys = keys_of(uris).tolist()
    for piece in work.pieces("records") if uris else ():
        with contextlib.suppress(FileNotFoundError):  # a run has just merged it into another
            records = read_shard([piece], Shard(min(keys), max(keys)), ["key", "uri", "sha256", "pack"], RECORDS)
            packs |= {(row["uri"], row["sha256"]): row["pack"] for row in records.filter(wanted).to_pylist()}
    return packs


def _picture(work: Work, uri: str, sha256: str, packs: Mapping[tuple[str, str], str]) -> bytes | None:
    if pack := packs.get((uri, sha256)):
        [key] = keys_of([uri]).tolist()
        stored = read_shard([Piece(work.at(pack), 0)], Shard(key, key))["data"]
        return stored[0].as_py() if len(stored) else None
    may_read = os.path.isfile(uri) if files.is_local(uri) else True  # a row with an embedding may name anything
    data = files.read_bytes(uri) if is_file(uri) and may_read else b""
    return data if hashlib.sha256(data).hexdigest() == sha256 else None


def _thumbnails(data: bytes, views: list[View]) -> dict[View, bytes]:
    made = {}
    if plain := [view for view in views if not view.page]:
        made = _views_of(decode(data, max(view.side for view in plain) * 3 // 4), plain)
    for number, page in enumerate(itertools.islice(decode_pages(data), max(view.page for view in views)), 1):
        made |= _views_of(page, [view for view in views if view.page == number])
    return made


def _views_of(picture: Image.Image, views: list[View]) -> dict[View, bytes]:
    return {view: _thumbnail(picture, view) for view in views}


def _thumbnail(picture: Image.Image, view: View) -> bytes:
    window = _around(view.box, *picture.size) if view.box and view.close else (0, 0, *picture.size)
    small, file = picture.crop(window), io.BytesIO()
    small.thumbnail((view.side, view.side))
    if view.box:
        scale = small.width / (window[2] - window[0])
        left, top, right, bottom = (scale * (edge - window[n % 2]) for n, edge in enumerate(view.box))
        ImageDraw.Draw(small).rectangle((left - 3, top - 3, right + 3, bottom + 3), outline=_OUTLINE, width=2)
    small.save(file, "WEBP", quality=65, method=1, exif=b"", xmp=b"", icc_profile=None)
    return file.getvalue()


def _around(box: Box, page_width: int, page_height: int) -> Box:
    width = min(page_width, max(2 * (box[2] - box[0]), 8 * (box[3] - box[1]), 32))
    height = min(page_height, max(1, width * 3 // 4))
    left = max(0, min((box[0] + box[2] - width) // 2, page_width - width))
    top = max(0, min((box[1] + box[3] - height) // 2, page_height - height))
    return left, top, left + width, top + height
