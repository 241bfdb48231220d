"""Reads the text fields of EXIF. It is laid out as a TIFF file is, and so are most RAW files."""

import struct
from collections.abc import Callable
from typing import NamedTuple

from .boilerplate import written
from .description import Description, legacy_text

Read = Callable[[int, int], bytes]  # returns the bytes at an offset, up to a number

XMP, IPTC, PHOTOSHOP = 0x02BC, 0x83BB, 0x8649
_DESCRIPTION, _MAKE, _MODEL, _ARTIST, _COPYRIGHT, _USER_COMMENT = 0x010E, 0x010F, 0x0110, 0x013B, 0x8298, 0x9286
_XP_TITLE, _XP_COMMENT, _XP_AUTHOR, _XP_KEYWORDS, _XP_SUBJECT = range(0x9C9B, 0x9CA0)  # Windows writes these
_EXIF_DIRECTORY = 0x8769
_WANTED = frozenset(
    [XMP, IPTC, PHOTOSHOP, _DESCRIPTION, _MAKE, _MODEL, _ARTIST, _COPYRIGHT, _USER_COMMENT, *range(0x9C9B, 0x9CA0)]
)
_VALUE_SIZES = {3: 2, 4: 4}  # by type. Text is in types of one byte, but some programs declare it as numbers
_MOST_ENTRIES = 1024


class _Layout(NamedTuple):
    order: str
    first: int  # where the offset of the first directory is
    offset: struct.Struct
    length: struct.Struct  # the number of a directory's entries
    entry: struct.Struct  # tag, type, number of values, and the values or their offset


def _layout(order: str, first: int, *formats: str) -> _Layout:
    return _Layout(order, first, *(struct.Struct(order + format) for format in formats))


_LITTLE, _BIG = (_layout(order, 4, "I", "H", "HHI4s") for order in "<>")
_BIG_TIFF = {b"II+\0": _layout("<", 8, "Q", "Q", "HHQ8s"), b"MM\0+": _layout(">", 8, "Q", "Q", "HHQ8s")}


def read_fields(read: Read) -> dict[int, bytes]:
    """Returns the wanted fields by tag, as far as they can be found. RAW formats vary the signature's second half."""
    head, fields = read(0, 16), {}
    layout = _BIG_TIFF.get(head[:4]) or (_LITTLE if head.startswith(b"II") else _BIG)
    try:
        if inner := _read_directory(read, layout, layout.offset.unpack_from(head, layout.first)[0], fields):
            _read_directory(read, layout, inner, fields)
    except struct.error:  # it is cut short
        pass
    return fields


def _read_directory(read: Read, layout: _Layout, at: int, fields: dict[int, bytes]) -> int:
    """Adds a directory's wanted fields, and returns the offset of the EXIF directory that it names, or 0."""
    [count], inner = layout.length.unpack(read(at, layout.length.size)), 0
    entries = read(at + layout.length.size, min(count, _MOST_ENTRIES) * layout.entry.size)
    for tag, kind, number, value in layout.entry.iter_unpack(entries):
        if tag in _WANTED and tag not in fields:
            size = number * _VALUE_SIZES.get(kind, 1)
            fields[tag] = value[:size] if size <= len(value) else read(layout.offset.unpack(value)[0], size)
        elif tag == _EXIF_DIRECTORY:
            [inner] = layout.offset.unpack(value)
    return inner


def read_exif(fields: dict[int, bytes], encoding: str) -> Description:
    """Returns what the fields say. `encoding` is for text that is not UTF-8."""

    def text(tag: int) -> str | None:
        if tag not in fields:
            return None
        if tag >= _XP_TITLE:
            return fields[tag].decode("utf-16-le", "ignore").partition("\0")[0].strip()
        if tag == _USER_COMMENT:
            return _user_comment(fields[tag], encoding)
        return legacy_text(fields[tag].partition(b"\0")[0], encoding).strip()

    def caption(tag: int) -> str | None:
        if tag not in fields or not (found := written(text(tag))):
            return None
        make, model = text(_MAKE), text(_MODEL)
        return None if found in (make, model, f"{make} {model}") else found

    return Description(
        keywords.split(";" if ";" in keywords else ",") if (keywords := text(_XP_KEYWORDS)) else [],
        caption(_DESCRIPTION) or caption(_XP_COMMENT) or caption(_XP_SUBJECT) or caption(_USER_COMMENT),
        caption(_XP_TITLE),
        text(_ARTIST) or text(_XP_AUTHOR),
        text(_COPYRIGHT),
    )


def _user_comment(field: bytes, encoding: str) -> str | None:
    """Decodes a comment, whose first eight bytes name its character set. Many cameras keep binary data there."""
    name, data = field[:8].rstrip(b"\0 "), field[8:]
    if name == b"UNICODE":  # programs disagree on the byte order. In any one script, the high bytes vary least
        is_big = data.startswith(b"\xfe\xff") or (
            not data.startswith(b"\xff\xfe") and len(set(data[::2])) < len(set(data[1::2]))
        )
        text = data.decode("utf-16-be" if is_big else "utf-16-le", "replace").lstrip("\ufeff")
    elif name == b"JIS":
        text = data.decode("iso2022_jp" if b"\x1b" in data else "shift_jis", "replace")
    else:
        text = legacy_text(data if name in (b"ASCII", b"") else field, encoding)
    text = text.strip("\0 \t\r\n")
    return text if "\ufffd" not in text and "".join(text.split()).isprintable() else None
