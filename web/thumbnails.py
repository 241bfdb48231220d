"""Makes the page's pictures. Each is encoded anew from its pixels, so nothing else in a file reaches the page."""

import io
import itertools
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from PIL import Image, ImageDraw

from ..features.pictures.bad_image import BadImage
from ..features.pictures.decode import decode, decode_pages
from ..index.lookups import Row
from ..store.errors import RunError
from ..store.process import cores
from .originals import Originals

Box = tuple[int, int, int, int]  # left, top, right and bottom
_OUTLINE = (229, 72, 77)


class View(NamedTuple):
    """Says what to show of an image."""

    uri: str | None
    sha256: str
    side: int  # the thumbnail's longest side, in pixels
    page: int = 0  # from 1, if there is a box
    box: Box | None = None
    close: bool = False  # whether to show only the box's surroundings


def has_picture(row: Row) -> bool:
    """Checks whether a row of `images/` may have a picture. One that is only a vector has no URI and no size."""
    return bool(row["uri"] or row["width"])


def view_of(row: Row, side: int, box: Row | None = None, *, close: bool = False) -> View | None:
    """Returns the view of a row of `images/` and perhaps one of its boxes, or None if the row names no picture."""
    if not has_picture(row):
        return None
    if not box:
        return View(row["uri"], row["sha256"], side)
    edges = box["left"], box["top"], box["right"], box["bottom"]
    return View(row["uri"], row["sha256"], side, box["page"], edges, close)


def make_thumbnails(originals: Originals, views: Sequence[View]) -> dict[View, bytes]:
    """Returns a WebP file for each view, except where the picture is gone or has changed since the run."""
    by_image: dict[tuple[str | None, str], list[View]] = defaultdict(list)
    for view in dict.fromkeys(views):
        by_image[view.uri, view.sha256].append(view)
    places = originals.recorded([uri for uri, _ in by_image if uri])

    def make(image: tuple[str | None, str]) -> dict[View, bytes]:
        try:
            data = originals.read(*image, places.get(image[1]))
            return _thumbnails(data, by_image[image]) if data else {}
        except OSError, BadImage, RunError:
            return {}

    with ThreadPoolExecutor(min(cores(), 8)) as pool:
        return {view: thumbnail for made in pool.map(make, by_image) for view, thumbnail in made.items()}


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
