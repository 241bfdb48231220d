"""Checks that a file is a whole picture, and from the same decoding makes a small copy of a large one."""

import io
from typing import NamedTuple

from PIL import Image

from .decode import JPEG_FORMATS, decode_pages, opened, ordinary_file, orientation, shown
from .jpeg import read_jpeg
from .limits import check_size
from .raw import raw_format

_CHECKED_SIDE = 256  # what a large picture is shrunk to when it is only checked


class Copying(NamedTuple):
    """Says which files get a small copy, and how small it is."""

    side: int  # the longest side of a copy
    above: int  # a file within this longest side, and within its square in bytes, needs no copy


class Examined(NamedTuple):
    width: int  # as a viewer shows it
    height: int
    copy: bytes | None


def examine(data: bytes, max_pixels: int, copying: Copying | None = None, *, all_pages: bool = False) -> Examined:
    """Checks an image file, and returns its size and, if it is large and `copying` is given, a small copy.

    Raises BadImage unless the file's first picture decodes, or with `all_pages` each of its pages.
    A copy holds the first picture alone. A TIFF of several pages always gets one, since the others were not checked.
    So does a RAW file, so that nothing later needs LibRaw.
    """
    file = ordinary_file(data, max_pixels)
    with opened(file) as image:
        check_size(image, max_pixels, len(file))
        has_pages = image.format == "TIFF" and getattr(image, "is_animated", False)
        is_large = copying and (has_pages or raw_format(data) or max(*image.size, len(data) ** 0.5) > copying.above)
        side = copying.side if copying and is_large and not all_pages else None
        if image.format in JPEG_FORMATS:
            width, height = (max(1, length * (side or 0) // max(side or 0, *image.size)) for length in image.size)
            picture = read_jpeg(image, file, (width, height) if side else None)
            return Examined(*_upright_size(image), _small_copy(shown(picture, file), side) if side else None)
        if image.format == "PNG":
            image.verify()  # Decoding skips the checksums.
    if all_pages and has_pages:
        width, height = [page.size for page in decode_pages(file, max_pixels)][0]  # noqa: RUF015
        return Examined(width, height, None)
    with opened(file) as image:
        picture = shown(image, file, side or _CHECKED_SIDE)
        return Examined(*_upright_size(image), _small_copy(picture, side) if side else None)


def _upright_size(image: Image.Image) -> tuple[int, int]:
    return (image.height, image.width) if orientation(image) in (5, 6, 7, 8) else image.size


def _small_copy(picture: Image.Image, side: int) -> bytes:
    picture.thumbnail((side, side), reducing_gap=1.2)
    file = io.BytesIO()
    Image.frombytes("RGB", picture.size, picture.tobytes()).save(file, "JPEG", quality=90)  # without its metadata
    return file.getvalue()
