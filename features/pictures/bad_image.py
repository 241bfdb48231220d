"""Names the reasons why a file gives no picture."""

from collections.abc import Iterator
from contextlib import contextmanager

from PIL import Image, UnidentifiedImageError

_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG", b"GIF8", b"II*\0", b"MM\0*")


class BadImage(Exception):
    """Says why a file gives no picture.

    `status` is empty, not_an_image, truncated, corrupt, too_many_pixels or missing_extra.
    """

    def __init__(self, status: str, message: str) -> None:
        super().__init__(status, message)
        self.status = status

    def __str__(self) -> str:
        return self.args[1]


@contextmanager
def reading(data: bytes) -> Iterator[None]:
    """Turns whatever a decoder raises for this file into `BadImage`."""
    try:
        yield
    except BadImage, MemoryError, ImportError:
        raise
    except Image.DecompressionBombError as error:
        raise BadImage("too_many_pixels", "the file holds a part that claims too many pixels") from error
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
