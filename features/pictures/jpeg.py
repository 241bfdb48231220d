"""Decodes a JPEG strictly enough to find damage, yet accepts the quirks that viewers do.

Pillow paints over damaged data without a word. simplejpeg reports it, but stops at the first thing that is amiss,
however harmless. So a file that it objects to is rebuilt without its quirks, and judged again.
"""

import io
import re
from typing import NamedTuple

import numpy as np
import simplejpeg
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

from .bad_image import BadImage
from .limits import room_for

_MAX_SCANS = 500  # Encoders write about ten. Each costs a pass over the picture, however few bytes it has.
_DAMAGE = re.compile(r"premature end|bad \w+ code|instead of RST", re.IGNORECASE)
_LEFTOVER = "extraneous bytes before marker 0xd9"
_MUCH_LEFT_OVER = re.compile(rf"\d{{3,}} {_LEFTOVER}")  # Some cameras leave a few bytes.
_RESTART_INTERVAL = b"\xff\xdd\0\4"
_MARKER = re.compile(rb"\xff[^\0\x01\xd0-\xd7\xff]")  # other than those within a scan
_START, _END, _SCAN = 0xD8, 0xD9, 0xDA
_FRAMES, _PROGRESSIVE = (0xC0, 0xC1, 0xC2, 0xC9, 0xCA), (0xC2, 0xCA)
_METADATA = {*range(0xE0, 0xF0), 0xFE} - {0xEE}  # Adobe's segment says how the colours are coded.
_UNREAD = 128  # the grey that libjpeg leaves where it had no data


class _Bare(NamedTuple):
    """Holds a JPEG's tables and scans alone, properly ended."""

    data: bytes
    had_end: bool  # its last scan was followed by an end marker
    has_all_scans: bool


def read_jpeg(image: Image.Image, data: bytes, size: tuple[int, int] | None) -> Image.Image:
    """Checks all of a JPEG's data, and returns it decoded at the least scale, in eighths, that covers `size`.

    `image` is the file, opened. Without a `size` the result is of no use, and the check is quicker.
    """
    width, height = size or (1, 1)
    space = image.mode if image.mode == "CMYK" or (size and image.mode == "RGB") else "GRAY"

    def pixels_of(file: bytes) -> np.ndarray:
        return simplejpeg.decode_jpeg(file, space, min_height=height, min_width=width)

    if image.info.get("progressive") and data.count(b"\xff\xda") > _MAX_SCANS:
        raise BadImage("corrupt", f"the file has over {_MAX_SCANS} scans")
    with room_for(image.width * image.height):
        complaint = ""
        try:
            pixels = pixels_of(data)
        except ValueError:
            data, had_end, has_all_scans = _bare(data)
            try:
                pixels = pixels_of(data)
            except ValueError as error:
                _check_complaint(complaint := str(error), data, had_end)
                pixels = None
            if not (had_end or has_all_scans):
                raise BadImage("truncated", "the file is cut short") from None
        if pixels is not None and (space == "RGB" or not size):
            picture = Image.fromarray(pixels if space != "GRAY" else pixels[..., 0])
        else:  # Only Pillow knows whether a file's inks are inverted, and it reads some odd kinds of sampling.
            picture = JpegImageFile(io.BytesIO(data))
            picture.draft(None, (width, height))
            picture.load()
            # Bytes are left over only after all pixels, unless the scan is in parts.
            was_read = not complaint or (complaint.endswith(_LEFTOVER) and _RESTART_INTERVAL not in data)
            if not was_read and _ends_unread(picture):
                raise BadImage("corrupt", "the picture's data ends early")
    picture.info = image.info  # its colour profile and orientation
    return picture


def _check_complaint(complaint: str, bare: bytes, had_end: bool) -> None:
    """Raises BadImage if libjpeg's first complaint about a rebuilt file means damage."""
    if _DAMAGE.search(complaint) and not had_end:
        raise BadImage("truncated", "the file is cut short")
    is_padded = not had_end or bare.endswith(bytes(8) + b"\xff\xd9")
    if _DAMAGE.search(complaint) or (_MUCH_LEFT_OVER.search(complaint) and not is_padded):
        raise BadImage("corrupt", complaint)


def _ends_unread(picture: Image.Image) -> bool:
    """Finds the damage that a complaint from within a scan may hide, such as one of padding between its parts."""
    return bool(np.all(np.array(picture.getpixel((picture.width - 1, picture.height - 1))) == _UNREAD))


def _bare(data: bytes) -> _Bare:
    """Leaves out metadata, stray bytes and all that follows the last scan, such as a phone's trailer."""
    parts, at, scans, is_progressive = [b"\xff\xd8"], 2, 0, False
    wanted: set[tuple[int, int]] | None = None  # each component's coefficients that have yet to get their last bit
    while wanted != set() and (found := _MARKER.search(data, at)) and (kind := found[0][1]) not in (_START, _END):
        at = found.end() + max(2, int.from_bytes(data[found.end() : found.end() + 2]))
        segment = data[found.start() : at]
        if kind in _FRAMES and wanted is None:
            wanted = {(component, number) for component in segment[10::3] for number in range(64)}
            is_progressive = kind in _PROGRESSIVE
        elif kind == _SCAN:
            if (scans := scans + 1) > _MAX_SCANS:
                raise BadImage("corrupt", f"the file has over {_MAX_SCANS} scans")
            if not is_progressive:  # Some phones write zeros for these three, which decoders then ignore.
                segment = segment[:-3] + bytes([0, 63, 0])
            low, high, bits = segment[-3:]
            if wanted and not bits & 15:
                wanted -= {(component, number) for component in segment[5:-3:2][:4] for number in range(low, high + 1)}
            start, at = at, found.start() if (found := _MARKER.search(data, at)) else len(data)
            scan = data[start:at]
            # Zeros decode as if they were data, and they fill the rest of a download that was never finished.
            segment += scan if found else scan[: len(scan.rstrip(b"\0")) + 4]
        if kind not in _METADATA:
            parts.append(segment)
    following = _MARKER.search(data, at)
    # Samsung's trailer takes the place of the end marker, and its video may hold one by chance.
    had_end = bool(following and following[0][1] == _END) and not (data.endswith(b"SEFT") and wanted == set())
    return _Bare(b"".join([*parts, b"\xff\xd9"]), had_end, wanted == set())
