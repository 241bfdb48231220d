"""Refuses pictures with too many pixels, and bounds the memory of the large ones that are admitted."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from PIL import Image

from .bad_image import BadImage
from .settings import MAX_PIXELS, PHONE_PIXELS, PIXELS_EVER

LARGE = 64_000_000  # pixels, from which a picture is decoded alone
# The phones' formats, and the most pixels that a byte of each can stand for, even in a picture of one colour.
_PIXELS_A_BYTE = {"JPEG": 512, "MPO": 512, "HEIF": 10_000}

# Pillow checks their size as it reads the header, and decodes nothing then. Others, such as ICO, decode as they open.
_ONLY_MEASURED = ("JPEG", "TIFF")

_decoding_large = threading.RLock()
_measuring = ContextVar("measuring", default=False)
_pillows_check = Image._decompression_bomb_check


def _check_unless_measuring(*arguments: Any, **options: Any) -> None:
    if not _measuring.get():
        _pillows_check(*arguments, **options)


Image._decompression_bomb_check = _check_unless_measuring


@contextmanager
def any_size(kind: str) -> Iterator[None]:
    """Lets this thread read a header of any size, for `check_size` to judge. Other threads keep Pillow's limit."""
    token = _measuring.set(kind in _ONLY_MEASURED)
    try:
        yield
    finally:
        _measuring.reset(token)


def check_size(image: Image.Image, max_pixels: int | None, file_bytes: int) -> None:
    """Refuses an image from its header. Unless the limit was lowered, a phone's photo may be larger than others."""
    as_photo = min(PHONE_PIXELS, _PIXELS_A_BYTE.get(image.format or "", 0) * file_bytes)
    if (max_pixels or 0) < MAX_PIXELS or image.width * image.height > as_photo:
        check_pixels(*image.size, max_pixels)


def check_pixels(width: int, height: int, max_pixels: int | None) -> None:
    if max_pixels and width * height > max_pixels:
        raise BadImage("too_many_pixels", f"{width} x {height} is over --max-pixels {max_pixels}")


@contextmanager
def room_for(pixels: int) -> Iterator[None]:
    """Lets only one thread of the process decode a large picture at a time.

    Meanwhile Pillow's own limit on pixels, which is the whole process's, is raised just enough for that picture.
    """
    if pixels > PIXELS_EVER:
        raise BadImage("too_many_pixels", "the header claims more pixels than --max-pixels can allow")
    if pixels < LARGE:
        yield
        return
    with _decoding_large:
        limit = Image.MAX_IMAGE_PIXELS
        Image.MAX_IMAGE_PIXELS = limit and max(limit, pixels)
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = limit
