"""From the bytes of a file to the picture that a viewer shows, or to the named reason why there is none."""

import ctypes
import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

import simplejpeg
from PIL import ExifTags, Image, UnidentifiedImageError

from .colours import load_rgb
from .picture_settings import PictureSettings

# No format that Pillow hands to another program, as it does EPS, and none that lacks a signature.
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
_MAX_JPEG_SCANS = 500  # Encoders write about ten. Each costs a pass over the picture, however few bytes it has.
_JPEG_DAMAGE = re.compile(r"premature end|bad \w+ code|instead of RST", re.IGNORECASE)
_JPEG_LEFTOVER = re.compile(r"\d{3,} extraneous bytes before marker 0xd9")  # Some cameras leave a few.

# Pillow warns of odd metadata and of large sizes. The first is harmless, and `examine` rules on the second.
warnings.filterwarnings("ignore", module=r"PIL\.")
with suppress(OSError, AttributeError):  # libtiff prints its errors as well as returning them.
    ctypes.CDLL(Image.core.__file__).TIFFSetErrorHandler(None)


class BadImage(Exception):
    """`status` is empty, not_an_image, truncated, corrupt or too_many_pixels."""

    def __init__(self, status: str, message: str) -> None:
        super().__init__(status, message)
        self.status = status

    def __str__(self) -> str:
        return self.args[1]


def examine(data: bytes, settings: PictureSettings) -> tuple[int, int]:
    """Width and height as a viewer shows them. Raises BadImage unless the file decodes."""
    with _opened(data) as image:
        _check_size(image, settings.max_pixels)
        if image.format in ("JPEG", "MPO"):
            size = image.size
            _check_jpeg(image, data)
            return (size[1], size[0]) if _orientation(image) in (5, 6, 7, 8) else size
        if image.format == "PNG":
            image.verify()  # Decoding skips the checksums.
    sizes = [page.size for page in decode_pages(data, settings.max_pixels)]
    return sizes[0]


def decode(data: bytes, min_side: int | None = None) -> Image.Image:
    """The first picture, in RGB. With `min_side` it may come out smaller, but with no side shrunk below that."""
    with _opened(data) as image:
        if min_side:
            image.draft(None, (min_side, min_side))
        return _shown(image)


def decode_pages(data: bytes, max_pixels: int | None = None) -> Iterator[Image.Image]:
    """Each page of a TIFF, or the one picture of any other file."""
    with _opened(data) as image:
        for page in _pages(image):
            _check_size(page, max_pixels)
            shown = _shown(page)
            yield shown.copy() if shown is page and page.format == "TIFF" else shown  # The next page reuses it.


def bounded(data: bytes, width: int, height: int, settings: PictureSettings) -> bytes:
    """What to store of an examined file: the file itself if it is small, else its pictures scaled down."""
    side = settings.stored_side
    if max(width, height) <= side and len(data) <= side * side:
        return data
    with _opened(data) as image:
        is_tiff = image.format == "TIFF"
    shorter_side = -(-side * min(width, height) // max(width, height))
    pages = []
    for page in decode_pages(data) if is_tiff else [decode(data, shorter_side)]:
        page.thumbnail((side, side))
        pages.append(Image.frombytes("RGB", page.size, page.tobytes()))  # Its metadata no longer applies.
    stored = io.BytesIO()
    if len(pages) == 1:
        pages[0].save(stored, "JPEG", quality=90)
    else:
        pages[0].save(stored, "TIFF", save_all=True, append_images=pages[1:], compression="jpeg", quality=90)
    return stored.getvalue()


@contextmanager
def _opened(data: bytes) -> Iterator[Image.Image]:
    """Reads the header. Whatever a decoder raises in the block becomes BadImage."""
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
        raise BadImage("not_an_image", f"no known image format starts with {data[:16]!r}") from error
    except Exception as error:  # Decoders raise nearly every built-in type on damaged files.
        raise BadImage("truncated" if "truncated" in str(error).lower() else "corrupt", str(error)) from error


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


def _check_size(image: Image.Image, max_pixels: int | None) -> None:
    if max_pixels and image.width * image.height > max_pixels:
        raise BadImage("too_many_pixels", f"{image.width} x {image.height} is over --max-pixels {max_pixels}")


def _check_jpeg(image: Image.Image, data: bytes) -> None:
    """Reads every coefficient but computes only an eighth-size picture.

    Pillow paints over damaged data without a word; simplejpeg reports it. It also objects to quirks that viewers
    accept, so Pillow has the last word on those.
    """
    if image.info.get("progressive") and data.count(b"\xff\xda") > _MAX_JPEG_SCANS:
        raise BadImage("corrupt", f"the file has over {_MAX_JPEG_SCANS} scans")
    try:
        simplejpeg.decode_jpeg(data, "CMYK" if image.mode == "CMYK" else "GRAY", min_height=1, min_width=1)
    except ValueError as error:
        image.draft("L", (1, 1))
        image.load()
        is_padded = bytes(8) + b"\xff\xd9" in data
        if _JPEG_DAMAGE.search(str(error)) or (_JPEG_LEFTOVER.search(str(error)) and not is_padded):
            raise BadImage("corrupt", str(error)) from error


def _shown(image: Image.Image) -> Image.Image:
    picture = load_rgb(image)
    turn = _UPRIGHT.get(_orientation(image))  # After loading, since some decoders turn the picture themselves.
    return picture if turn is None else picture.transpose(turn)


def _orientation(image: Image.Image) -> int:
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # Viewers show a picture whose metadata is damaged.
        return 1
