"""Sums up what an image file shows, and nothing that only describes it. Editing its keywords changes no fingerprint.

A fingerprint is only ever compared with the same file's last one, so a checksum will do, at a third of a hash's cost.
"""

import zlib
from collections.abc import Iterable

from PIL import Image

# The application segments and the comment, other than Adobe's segment, which says how the colours are coded.
_JPEG_NOTES = frozenset([*range(0xE0, 0xEE), 0xEF, 0xFE])
_JPEG_TABLES = frozenset([*range(0xC0, 0xD0), 0xDB, 0xDD, 0xEE])
_JPEG_HEADERS = _JPEG_NOTES | _JPEG_TABLES


def of_bytes(pieces: Iterable[bytes | memoryview]) -> int:
    checksum = length = 0
    for piece in pieces:
        checksum, length = zlib.crc32(piece, checksum), length + len(piece)
    return length % 2**31 << 32 | checksum


def of_jpeg(data: bytes, orientation: int) -> int:
    """Sums up the compressed picture, since a JPEG is checked without decoding it in full."""
    at, kept = 2, [b"%d " % orientation]
    while at + 4 < len(data) and data[at] == 0xFF and (marker := data[at + 1]) in _JPEG_HEADERS:
        end = at + 2 + (data[at + 2] << 8 | data[at + 3])
        if marker in _JPEG_TABLES or data.startswith(b"ICC_PROFILE", at + 4):
            kept.append(data[at:end])
        at = end
    return of_bytes([b"".join(kept), memoryview(data)[at:]])


def of_pixels(pictures: Iterable[Image.Image]) -> int:
    """Sums up a file's pages, as a viewer shows them."""
    return of_bytes(piece for picture in pictures for piece in (b"%d %d " % picture.size, picture.tobytes()))
