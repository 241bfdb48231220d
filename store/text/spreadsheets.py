"""Writes text as CSV cells that a spreadsheet neither runs nor changes, and reads such cells back.

An apostrophe goes before a formula, also after a separator inside the text, since a spreadsheet may split the line by
another one than the file's. It also goes before digits that would come back changed, such as 007 or 2024-01-02, and
before a `#`, which would make the row a comment.
"""

import re

_FORMULA = r"""(?:^|(?<=[,;|\t\r\n]))(?=['"\s]*[-=+@＝＋－＠])"""
_CHANGED = r"^(?='*(?:#|(?![1-9]\d{0,10}$)\d[-\d.,:/e]*\d$))"
_PLACES = re.compile(f"{_FORMULA}|{_CHANGED}", re.IGNORECASE)
_GUARDS = re.compile(f"(?:{_PLACES.pattern})'", re.IGNORECASE)


def to_cell(text: str) -> str:
    return _PLACES.sub("'", text)


def from_cell(cell: str) -> str:
    """Undoes `to_cell`. Any other apostrophe stays."""
    return _GUARDS.sub("", cell)
