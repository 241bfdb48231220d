"""Finds the XMP, IPTC and EXIF in an image file, by following its structure. No pixel is decoded.

Pillow can do this for some formats, but takes several times as long, and opens few RAW files.
"""

import io
import struct
import zlib
from contextlib import suppress
from dataclasses import dataclass, field

from ...store import files
from . import exif
from .description import LARGEST
from .exif import Read
from .heads import Head

_MOST_STEPS = 100_000  # segments, chunks or boxes that are followed in a file
_JPEG_XMP, _JPEG_EXIF, _JPEG_PHOTOSHOP = b"http://ns.adobe.com/xap/1.0/\0", b"Exif\0\0", b"Photoshop 3.0\0"
_XMP_BOX = bytes.fromhex("be7acfcb97a942e89c71999491e3afac")
_PNG_TEXTS = (b"Title", b"Description", b"Author", b"Copyright")
_SEGMENT, _CHUNK, _RIFF_CHUNK = struct.Struct(">HH"), struct.Struct(">I4s"), struct.Struct("<4sI")


@dataclass(slots=True)
class Blocks:
    xmp: bytes = b""
    iptc: bytes = b""
    exif: dict[int, bytes] = field(default_factory=dict)  # the fields, by tag
    texts: dict[bytes, str] = field(default_factory=dict)  # a PNG's own, by name

    def set_exif(self, block: bytes) -> None:
        block = block.removeprefix(_JPEG_EXIF)
        self.exif = exif.read_fields(lambda at, size: block[at : at + size])


def find_blocks(location: str) -> Blocks:
    """Returns the blocks that come before any damage. To report that is left to the check of the picture."""
    found = Blocks()
    try:
        file = Head(location)
        try:
            _in_file(file, found)
        finally:
            file.close()
    except OSError, struct.error:  # it cannot be opened, or is cut short
        pass
    return found


def _in_file(file: Head, found: Blocks) -> None:
    read, head = file.read, file.read(0, 16)
    if head.startswith(b"\xff\xd8"):
        _in_jpeg(read, 0, found)
    elif head.startswith(b"\x89PNG"):
        _in_png(read, found)
    elif head.startswith((b"II", b"MM")):
        found.exif = fields = exif.read_fields(read)
        found.xmp, found.iptc = fields.get(exif.XMP, b""), fields.get(exif.IPTC) or fields.get(exif.PHOTOSHOP, b"")
    elif head.startswith(b"WEBP", 8):
        _in_webp(read, found)
    elif head.startswith(b"FUJIFILM"):  # its metadata is that of its preview
        _in_jpeg(read, int.from_bytes(read(84, 4)), found)
    elif head.startswith((b"ftypcrx ", b"jP  "), 4):  # Canon's CR3, and JPEG 2000
        _in_boxes(read, found)
    elif head.startswith(b"ftyp", 4):
        _in_heif(file.location, found)


def _in_jpeg(read: Read, start: int, found: Blocks) -> None:
    at = start + 2
    for _ in range(_MOST_STEPS):
        marker, size = _SEGMENT.unpack(read(at, 4))
        if marker == 0xFFE1:
            data = read(at + 4, size - 2)
            if data.startswith(_JPEG_XMP):
                found.xmp = found.xmp or data[len(_JPEG_XMP) :]
            elif data.startswith(_JPEG_EXIF) and not found.exif:
                found.set_exif(data)
        elif marker == 0xFFED and len(found.iptc) < LARGEST:  # a long block goes on in the next segment
            if (data := read(at + 4, size - 2)).startswith(_JPEG_PHOTOSHOP):
                found.iptc += data[len(_JPEG_PHOTOSHOP) :]
        elif marker == 0xFFDA or marker < 0xFF00 or (marker < 0xFFE0 and found.xmp):
            return  # the picture starts. A program that writes XMP puts all metadata before the picture's tables
        at += 1 if marker == 0xFFFF else 2 + size  # any number of FF bytes may pad a marker


def _in_png(read: Read, found: Blocks) -> None:
    at, room = 8, LARGEST
    for _ in range(_MOST_STEPS):  # text may also follow the pixels
        size, kind = _CHUNK.unpack(read(at, 8))
        if kind == b"eXIf" and not found.exif:
            found.set_exif(read(at + 8, size))
        elif kind in (b"tEXt", b"zTXt", b"iTXt"):
            name = read(at + 8, min(size, 80)).partition(b"\0")[0]
            if name in _PNG_TEXTS or name.startswith((b"XML:com.adobe.xmp", b"Raw profile type ")):
                with suppress(zlib.error, ValueError):
                    text = _png_text(kind, read(at + 8, size)[len(name) + 1 :], room)
                    room -= len(text)
                    _add_png_text(name, text, "utf-8" if kind == b"iTXt" else "latin-1", found)
        if kind == b"IEND" or room <= 0:
            return
        at += 12 + size


def _png_text(kind: bytes, data: bytes, most: int) -> bytes:
    is_packed = kind == b"zTXt"
    if kind == b"iTXt":  # two bytes on compression, a language and a translated name come first
        is_packed, data = data.startswith(b"\1"), data[2:].split(b"\0", 2)[-1]
    elif is_packed:
        data = data[1:]
    return zlib.decompressobj().decompress(data, most) if is_packed else data


def _add_png_text(name: bytes, text: bytes, encoding: str, found: Blocks) -> None:
    if name in _PNG_TEXTS:
        found.texts[name] = text.decode(encoding, "replace")
    elif name.startswith(b"XML"):
        found.xmp = text
    else:  # as ImageMagick, Exiv2 and exiftool store a block: lines for its name and length, then hexadecimal
        _, _, digits = text.lstrip().split(b"\n", 2)
        kind, block = name.split()[-1].lower(), bytes.fromhex(digits.decode())
        if kind == b"xmp":
            found.xmp = found.xmp or block
        elif kind in (b"iptc", b"8bim"):
            found.iptc = found.iptc or block
        elif kind in (b"exif", b"app1") and not found.exif:
            found.set_exif(block)


def _in_webp(read: Read, found: Blocks) -> None:
    at = 12
    for _ in range(_MOST_STEPS):
        kind, size = _RIFF_CHUNK.unpack(read(at, 8))
        if kind == b"XMP ":
            found.xmp = found.xmp or read(at + 8, size)
        elif kind == b"EXIF" and not found.exif:
            found.set_exif(read(at + 8, size))
        at += 8 + size + size % 2


def _in_boxes(read: Read, found: Blocks) -> None:
    at = 0
    for _ in range(_MOST_STEPS):
        (size, kind), start = _CHUNK.unpack(read(at, 8)), at + 8
        if size == 1:
            size, start = int.from_bytes(read(start, 8)), start + 8
        if size < 8:  # the box goes on to the file's end
            return
        if kind == b"uuid" and read(start, 16) == _XMP_BOX:
            found.xmp = read(start + 16, at + size - start - 16)
            return
        at += size


def _in_heif(location: str, found: Blocks) -> None:
    """Asks libheif, which reads only the tables of a local HEIC or AVIF file and the items that they point to."""
    from pillow_heif import HeifImageFile

    source = location if files.is_local(location) else io.BytesIO(files.read_bytes(location))
    with suppress(SyntaxError, ValueError), HeifImageFile(source) as image:
        found.xmp = image.info.get("xmp") or b""
        found.set_exif(image.info.get("exif") or b"")
