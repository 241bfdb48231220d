"""Reads IPTC records (IIM 4), bare or among Photoshop's resources."""

import struct

from .boilerplate import written
from .description import Description, legacy_text, separated

_CHARACTER_SET = 0x015A  # a data set's record and number, as one integer: 1:90
_KEYWORD, _CAPTION, _OBJECT_NAME, _HEADLINE, _BY_LINE, _COPYRIGHT = 0x0219, 0x0278, 0x0205, 0x0269, 0x0250, 0x0274
_WANTED = frozenset([_CHARACTER_SET, _KEYWORD, _CAPTION, _OBJECT_NAME, _HEADLINE, _BY_LINE, _COPYRIGHT])
_IPTC_RESOURCE = 0x0404
_DATA_SET, _RESOURCE = struct.Struct(">BHH"), struct.Struct(">4xHB")
# The parts of ISO 8859, by the letter that ends their escape sequence. Latin-1 is read as if it were undeclared.
_ISO_8859 = {"B": 2, "C": 3, "D": 4, "L": 5, "G": 6, "F": 7, "H": 8, "M": 9, "b": 15}
_ENCODINGS = {f"\x1b{place}{end}".encode(): f"iso8859-{part}" for end, part in _ISO_8859.items() for place in "-./"}
_ENCODINGS[b"\x1b%G"] = "utf-8"


def read_iptc(block: bytes, encoding: str) -> Description:
    """Returns what a block says. `encoding` is for text that is neither declared nor UTF-8."""
    values = _data_sets(_among_resources(block) if block.startswith(b"8BIM") else block)
    if _CHARACTER_SET in values:
        encoding = _ENCODINGS.get(values[_CHARACTER_SET][0][-3:], encoding)

    def text(number: int) -> str | None:
        return legacy_text(values[number][0], encoding).strip() if number in values else None

    return Description(
        separated([legacy_text(keyword, encoding) for keyword in values.get(_KEYWORD, ())]),
        written(text(_CAPTION)),
        written(text(_OBJECT_NAME)) or written(text(_HEADLINE)),
        text(_BY_LINE),
        text(_COPYRIGHT),
    )


def _among_resources(resources: bytes) -> bytes:
    """Returns the IPTC resource. Each resource has a number, a name and data, both padded to an even length."""
    at = 0
    while at + _RESOURCE.size <= len(resources):
        number, name_length = _RESOURCE.unpack_from(resources, at)
        start = at + 12 + (name_length & ~1)
        size = int.from_bytes(resources[start - 4 : start])
        if number == _IPTC_RESOURCE:
            return resources[start : start + size]
        at = start + size + size % 2
    return b""


def _data_sets(records: bytes) -> dict[int, list[bytes]]:
    values: dict[int, list[bytes]] = {}
    at, end, unpack = 0, len(records), _DATA_SET.unpack_from
    while at + 5 <= end:
        marker, number, size = unpack(records, at)
        if marker != 0x1C:
            break
        at += 5
        if size & 0x8000:  # a long value: this is the length of its length
            at, size = (start := at + (size & 0x7FFF)), int.from_bytes(records[at:start])
        if number in _WANTED and at + size <= end:
            values.setdefault(number, []).append(records[at : at + size].rstrip(b"\0"))
        at += size
    return values
