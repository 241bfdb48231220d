"""Decodes a file's bytes into the picture that a viewer shows, or names the reason why there is none."""

import ctypes
import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

from PIL import ExifTags, Image, UnidentifiedImageError

from .bad_image import BadImage, reading
from .colours import as_srgb, load
from .extensions import RAW_EXTENSIONS
from .jpeg import read_jpeg
from .limits import LARGE, any_size, check_size, room_for
from .png import PNG_SIGNATURE, without_long_text
from .raw import preview, raw_format
from .shrinking import shrunk
from .tiff import TIFF_SIGNATURES, as_eight_bits, is_deep, tags_of

# These include no format that Pillow hands to another program, as it does EPS, and none that lacks a signature.
_FORMATS = ("JPEG", "PNG", "GIF", "BMP", "PPM", "WEBP", "AVIF", "TIFF", "JPEG2000", "ICO")
JPEG_FORMATS = ("JPEG", "MPO")
_EXTENSIONS = {"JPEG": "jpg", "MPO": "jpg", "JPEG2000": "jp2", "HEIF": "heic"}  # any other is its format's name
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_MAX_PAGES = 2000
_FREE_PAGES, _PIXELS_A_BYTE = 4, 500  # a file may hold this many of the largest pages, and more for each of its bytes

Image.init()  # now, or the first threads to decode would race to load Pillow's formats
with suppress(OSError, AttributeError):  # libtiff prints its errors as well as returning them.
    ctypes.CDLL(Image.core.__file__).TIFFSetErrorHandler(None)


def decode(data: bytes, min_side: int | None = None) -> Image.Image:
    """Returns a file's first picture, in RGB. With `min_side` it may be scaled down, but with no side below that."""
    with opened(data := ordinary_file(data)) as image:
        size, pixels = (min_side, min_side) if min_side else image.size, image.width * image.height
        if min_side:
            image.draft(None, size)
        try:
            with room_for(pixels):
                return shown(image, data, min_side)
        except OSError:
            if image.format not in JPEG_FORMATS:
                raise
    with opened(data) as image:  # Pillow may have stumbled only on what follows the picture.
        return shown(read_jpeg(image, data, size), data)


def decode_pages(data: bytes, max_pixels: int | None = None) -> Iterator[Image.Image]:
    """Yields each page of a TIFF, or the one picture of any other file."""
    with opened(data := ordinary_file(data, max_pixels)) as image:
        if max_pixels:
            _check_pages(image, max_pixels, len(data))
        for page in _pages(image):
            picture = shown(page, data) if page.format == "TIFF" else decode(data)
            yield picture.copy() if picture is page else picture  # The next page reuses it.


def ordinary_file(data: bytes, max_pixels: int | None = None) -> bytes:
    """Returns a file from which Pillow reads the right picture. For most files, that is the file itself."""
    with reading(data):
        if data.startswith(PNG_SIGNATURE):
            return without_long_text(data)
        if raw_format(data):
            return preview(data, max_pixels)
        if data.startswith(TIFF_SIGNATURES) and is_deep(tags := tags_of(data)):
            return as_eight_bits(data, tags, max_pixels)
        return data


def extension_for(data: bytes, name: str) -> str:
    """Returns the extension that suits a good file. Many kinds of RAW look alike, so theirs comes from its `name`."""
    if usual := raw_format(data):
        own = name.rpartition(".")[2].lower()
        return own if own in RAW_EXTENSIONS.split("|") else usual
    if data.startswith((PNG_SIGNATURE, *TIFF_SIGNATURES)):
        return "png" if data.startswith(PNG_SIGNATURE) else "tiff"
    with opened(data) as image:
        return _EXTENSIONS.get(image.format or "", (image.format or "").lower())


@contextmanager
def opened(data: bytes) -> Iterator[Image.Image]:
    """Opens an `ordinary_file` by reading its header. Whatever a decoder raises in the block becomes `BadImage`."""
    if not data:
        raise BadImage("empty", "the file is empty")
    with reading(data):
        yield _open(data)


def _open(data: bytes) -> Image.Image:
    """Does as `Image.open`, which would refuse a phone's 200 million pixels by a limit that is the whole process's."""
    for name in _with_heif() if data[4:8] == b"ftyp" else _FORMATS:
        read_header, accepts = Image.OPEN.get(name, (None, None))
        if read_header and accepts and accepts(data[:16]) is True:
            # These errors are how Pillow says "not of this format".
            with suppress(SyntaxError, IndexError, TypeError, struct.error), any_size(name):
                return read_header(io.BytesIO(data), "")
    raise UnidentifiedImageError


@cache
def _with_heif() -> tuple[str, ...]:
    import pillow_heif

    pillow_heif.register_heif_opener()
    return (*_FORMATS, "HEIF")


def _pages(image: Image.Image) -> Iterator[Image.Image]:
    yield image
    if image.format != "TIFF":
        return
    for number in range(1, _MAX_PAGES + 1):
        try:
            with any_size("TIFF"):
                image.seek(number)
        except EOFError:
            return
        if not image.getexif().get(ExifTags.Base.NewSubfileType, 0) & 0b101:  # A thumbnail or a mask is no page.
            yield image
    raise BadImage("too_many_pixels", f"the file has over {_MAX_PAGES:,} pages")


def _check_pages(image: Image.Image, max_pixels: int, size: int) -> None:
    """Refuses, from the headers alone, pages that are too large or too many for a file of `size` bytes.

    Blank pages take almost no bytes, but as long to decode as any others.
    """
    left = _FREE_PAGES * max_pixels + _PIXELS_A_BYTE * size
    for page in _pages(image):
        check_size(page, max_pixels, size)
        if (left := left - page.width * page.height) < 0:
            raise BadImage("too_many_pixels", "the pages hold too many pixels for so small a file")
    if image.format == "TIFF":
        with any_size("TIFF"):
            image.seek(0)


def shown(image: Image.Image, data: bytes, min_side: int | None = None) -> Image.Image:
    """Returns the opened file's picture as a viewer shows it: in RGB, and turned upright.

    With `min_side` a large picture is scaled down, but with no side below that.
    """
    pixels = image.width * image.height
    with room_for(2 * pixels if image.format == "AVIF" else pixels):  # Pillow allows an AVIF half of its limit.
        picture = shrunk(image, data, min_side) if min_side and pixels >= LARGE else as_srgb(load(image))
        turn = _UPRIGHT.get(orientation(image))  # After loading, since some decoders turn the picture themselves.
        return picture if turn is None else picture.transpose(turn)


def orientation(image: Image.Image) -> int:
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # Viewers show a picture whose metadata is damaged.
        return 1
