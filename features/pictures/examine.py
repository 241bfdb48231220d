"""Checks that a file is a whole picture, and from the same decoding makes a small copy of a large one."""

import io
import re
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import simplejpeg
from PIL import Image

from .decode import BadImage, check_size, decode, decode_pages, opened, orientation, shown
from .fingerprint import of_jpeg, of_pixels

_MAX_JPEG_SCANS = 500  # Encoders write about ten. Each costs a pass over the picture, however few bytes it has.
_JPEG_DAMAGE = re.compile(r"premature end|bad \w+ code|instead of RST", re.IGNORECASE)
_JPEG_LEFTOVER = re.compile(r"\d{3,} extraneous bytes before marker 0xd9")  # Some cameras leave a few.


class Copying(NamedTuple):
    """Says which files get a small copy, and how small it is."""

    side: int  # the longest side of a copy
    above: int  # a file within this longest side, and within its square in bytes, needs no copy


class Examined(NamedTuple):
    width: int  # as a viewer shows it
    height: int
    copy: bytes | None
    fingerprint: Callable[[], int]  # of what the file shows, if it has no copy


def examine(data: bytes, max_pixels: int, copying: Copying | None = None, *, all_pages: bool = False) -> Examined:
    """Checks an image file, and returns its size and, if it is large and `copying` is given, a small copy.

    Raises BadImage unless the file's first picture decodes, or with `all_pages` each of its pages.
    A copy holds the first picture alone. A TIFF of several pages always gets one, since the others were not checked.
    """
    with opened(data) as image:
        check_size(image, max_pixels)
        has_pages = image.format == "TIFF" and getattr(image, "is_animated", False)
        is_large = copying and (has_pages or max(*image.size, len(data) ** 0.5) > copying.above)
        side = copying.side if copying and is_large and not all_pages else None
        if image.format in ("JPEG", "MPO"):
            width, height = image.size[::-1] if orientation(image) in (5, 6, 7, 8) else image.size
            picture = _read_jpeg(image, data, side)
            fingerprint = partial(of_jpeg, data, orientation(image))
            return Examined(width, height, _small_copy(shown(picture), side) if side else None, fingerprint)
        if image.format == "PNG":
            image.verify()  # Decoding skips the checksums.
    if all_pages:
        width, height = [page.size for page in decode_pages(data, max_pixels)][0]  # noqa: RUF015
        return Examined(width, height, None, partial(of_pixels, decode_pages(data)))
    picture = decode(data)
    return Examined(*picture.size, _small_copy(picture, side) if side else None, partial(of_pixels, [picture]))


def _read_jpeg(image: Image.Image, data: bytes, side: int | None) -> Image.Image:
    """Checks all of a JPEG's data, but decodes it only at the scale, in eighths, that a longest `side` needs.

    Pillow paints over damaged data without a word; simplejpeg reports it. It also objects to quirks that viewers
    accept, so Pillow has the last word on those.
    """
    if image.info.get("progressive") and data.count(b"\xff\xda") > _MAX_JPEG_SCANS:
        raise BadImage("corrupt", f"the file has over {_MAX_JPEG_SCANS} scans")
    width, height = (max(1, length * (side or 0) // max(side or 0, *image.size)) for length in image.size)
    space = image.mode if image.mode == "CMYK" or (side and image.mode == "RGB") else "GRAY"
    try:
        pixels = simplejpeg.decode_jpeg(data, space, min_height=height, min_width=width)
    except ValueError as error:
        image.draft(None, (width, height))
        image.load()
        is_padded = bytes(8) + b"\xff\xd9" in data
        if _JPEG_DAMAGE.search(str(error)) or (_JPEG_LEFTOVER.search(str(error)) and not is_padded):
            raise BadImage("corrupt", str(error)) from error
        return image
    if space != "RGB":  # only Pillow knows whether a file's inks are inverted, and greys are rare
        image.draft(None, (width, height))
        return image
    picture = Image.fromarray(pixels)
    picture.info = image.info  # its colour profile and orientation
    return picture


def _small_copy(picture: Image.Image, side: int) -> bytes:
    picture.thumbnail((side, side), reducing_gap=1.2)
    file = io.BytesIO()
    Image.frombytes("RGB", picture.size, picture.tobytes()).save(file, "JPEG", quality=90)  # without its metadata
    return file.getvalue()
