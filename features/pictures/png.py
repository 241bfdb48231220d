"""Takes the metadata out of a PNG that Pillow would refuse the whole file for, such as an editor's long history."""

import re
import zlib

from PIL import PngImagePlugin

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_METADATA = (b"tEXt", b"zTXt", b"iTXt", b"iCCP")
_ORIENTATION = re.compile(rb"(exif|Raw profile type exif|XML:com\.adobe\.xmp)\0")  # the texts that Pillow looks in
_BEFORE_ZLIB = {  # what comes before the compressed data, in a chunk that has some
    b"iTXt": re.compile(rb"[^\0]*\0\x01\0[^\0]*\0[^\0]*\0"),
    **dict.fromkeys([b"zTXt", b"iCCP"], re.compile(rb"[^\0]*\0\0")),
}
_MOST_KEPT = 4


def without_long_text(data: bytes) -> bytes:
    """Keeps of the texts and the colour profile only what bears on the picture, and is within Pillow's limit."""
    kept, start, at, wanted = [], 0, len(PNG_SIGNATURE), 0
    while (kind := data[at + 4 : at + 8]) not in (b"", b"IEND"):
        end = at + 12 + int.from_bytes(data[at : at + 4])
        if kind in _METADATA and end <= len(data):
            is_wanted = kind == b"iCCP" or _ORIENTATION.match(data, at + 8)
            wanted += bool(is_wanted)
            if not (is_wanted and wanted <= _MOST_KEPT and _fits(kind, data[at + 8 : end - 4])):
                kept.append(data[start:at])
                start = end
        at = end
    return b"".join([*kept, data[start:]]) if kept else data


def _fits(kind: bytes, content: bytes) -> bool:
    limit = PngImagePlugin.MAX_TEXT_CHUNK
    if kind not in _BEFORE_ZLIB or not (before := _BEFORE_ZLIB[kind].match(content)):
        return len(content) < limit
    try:
        return len(zlib.decompressobj().decompress(content[before.end() :], limit)) < limit
    except zlib.error:
        return False
