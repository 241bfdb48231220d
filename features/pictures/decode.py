"""Decodes a file's bytes into the picture that a viewer shows, or names the reason why there is none."""

import ctypes
import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

from PIL import ExifTags, Image, UnidentifiedImageError

from .colours import load_rgb

# These include no format that Pillow hands to another program, as it does EPS, and none that lacks a signature.
_FORMATS = ("JPEG", "PNG", "GIF", "BMP", "PPM", "WEBP", "AVIF", "TIFF", "JPEG2000", "ICO")
_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG", b"GIF8", b"II*\0", b"MM\0*")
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


class BadImage(Exception):
    """Says why a file gives no picture. `status` is empty, not_an_image, truncated, corrupt or too_many_pixels."""

    def __init__(self, status: str, message: str) -> None:
        super().__init__(status, message)
        self.status = status

    def __str__(self) -> str:
        return self.args[1]


def decode(data: bytes, min_side: int | None = None) -> Image.Image:
    """Returns a file's first picture, in RGB. With `min_side` it may be scaled down, but with no side below that."""
    with opened(data) as image:
        if min_side:
            image.draft(None, (min_side, min_side))
        return shown(image)


def decode_pages(data: bytes, max_pixels: int | None = None) -> Iterator[Image.Image]:
    """Yields each page of a TIFF, or the one picture of any other file."""
    with opened(data) as image:
        if max_pixels:
            _check_pages(image, max_pixels, len(data))
        for page in _pages(image):
            picture = shown(page)
            yield picture.copy() if picture is page and page.format == "TIFF" else picture  # The next page reuses it.


@contextmanager
def opened(data: bytes) -> Iterator[Image.Image]:
    """Opens an image by reading its header. Whatever a decoder raises in the block becomes `BadImage`."""
    if not data:
        raise BadImage("empty", "the file is empty")
    try:
        yield Image.open(io.BytesIO(data), formats=_with_heif() if data[4:8] == b"ftyp" else _FORMATS)
    except (BadImage, MemoryError, ImportError):
        raise
    except Image.DecompressionBombError as error:
        raise BadImage("too_many_pixels", "the header claims more pixels than --max-pixels can allow") from error
    except UnidentifiedImageError as error:
        if data.startswith(_SIGNATURES):
            raise BadImage("corrupt", "the header is damaged or cut short") from error
        raise BadImage("not_an_image", _what_else(data)) from error
    except Exception as error:  # Decoders raise nearly every built-in type on damaged files.
        if "truncated" in str(error).lower():  # Their messages may quote the file, so none is passed on.
            raise BadImage("truncated", "the file is cut short") from error
        raise BadImage("corrupt", "the picture's data is damaged") from error


def _what_else(data: bytes) -> str:
    is_markup = data[:100].lstrip().startswith(b"<")
    return "it is a web page or other markup, not a picture" if is_markup else "it is in no known image format"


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
        check_size(page, max_pixels)
        if (left := left - page.width * page.height) < 0:
            raise BadImage("too_many_pixels", "the pages hold too many pixels for so small a file")
    if image.format == "TIFF":
        image.seek(0)


def check_size(image: Image.Image, max_pixels: int | None) -> None:
    if max_pixels and image.width * image.height > max_pixels:
        raise BadImage("too_many_pixels", f"{image.width} x {image.height} is over --max-pixels {max_pixels}")


def shown(image: Image.Image) -> Image.Image:
    """Returns the picture as a viewer shows it: in RGB, and turned upright."""
    picture = load_rgb(image)
    turn = _UPRIGHT.get(orientation(image))  # After loading, since some decoders turn the picture themselves.
    return picture if turn is None else picture.transpose(turn)


def orientation(image: Image.Image) -> int:
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # Viewers show a picture whose metadata is damaged.
        return 1
