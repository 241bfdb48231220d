"""Splits cells into items, and items into tags. Arrow does the work, and Python sees only the unusual cells."""

import contextlib
import re
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from . import printed
from .objects import words_in
from .separators import BETWEEN, OTHER_SCRIPTS, QUOTED, mark_boundaries, split_quoted

UNREADABLE = "\0unreadable"  # the one item of a cell that cannot be read
# Separators alone; the class of an image that has none; U+FFFD, which stands for bytes that were not text; and machine
# tags such as `geo:lat=37.8`.
NOT_A_TAG = "^[,;|#/>]*$|^-1$|\ufffd|^[a-zA-Z][\\w ]*:[a-zA-Z][\\w ]*="
_PATH = r"^\s*/?\pL[^/:._]{2,}(/\pL[^/:._]{2,})+/?$"  # `Places/Beach`, but not `ac/dc`, `f/2.8` or `fate/stay_night`
# What is left of a value that a program printed without its contents, and of a list that was cut off.
_PLACEHOLDER = r"\[object Object\]|<[^<]* at 0x|^System\.[\w.]+(?:\[|`)|^\[Ljava\.|^a:\d+:\{"
_DEBRIS = rf"""{_PLACEHOLDER}|[\[{{]\s*["']|np\.str_\(|^(?:\[[^\]]*|\{{[^}}]*|c\(".*)$"""
_PRINTED_ITEM = rf"""^\s*[\[{{]\s*["'{{]|{_PLACEHOLDER}"""
_COMPOUND = rf"[|;>›»/{OTHER_SCRIPTS}]|.[#＃]|{_PRINTED_ITEM}"


def items_of_value(value: Any) -> list[str]:
    try:
        return [word.encode(errors="replace").decode() for word in words_in(value)]
    except ValueError, RecursionError:
        return [UNREADABLE]


def items_of_text(cells: pa.Array, separator: str | None, marks: str) -> pa.Array:
    """Returns a list for each cell of text. It is split at the user's `separator`, or else at the `marks`."""
    marked = pc.replace_substring(cells, separator, BETWEEN) if separator else mark_boundaries(cells, marks)
    unusual = pc.match_substring_regex(cells, f"^{printed.OPENER}|{_DEBRIS}|{QUOTED}").fill_null(False)
    for quote in "'\"" if unusual.true_count else "":  # most printed lists are flat, and have no escapes
        item = rf"{quote}[^{quote}\\]*{quote}"
        if (flat := pc.match_substring_regex(cells, rf"^\[(?:{item}[,\s]+)*{item}\]$").fill_null(False)).true_count:
            inner = pc.utf8_slice_codeunits(cells, 2, -2)
            marked = pc.if_else(flat, pc.replace_substring_regex(inner, rf"{quote}[,\s]+{quote}", BETWEEN), marked)
            unusual = pc.and_not(unusual, flat)
    if unusual.true_count:
        pairs = zip(cells.filter(unusual).to_pylist(), marked.filter(unusual).to_pylist(), strict=True)
        split = [_printed_items(cell) or ([own] if separator else split_quoted(cell, marks)) for cell, own in pairs]
        marked = pc.replace_with_mask(marked, unusual, pa.array(map(BETWEEN.join, split), pa.string()))
    return pc.split_pattern(marked, BETWEEN)


def _printed_items(cell: str) -> list[str] | None:
    """Returns the items of a printed list or object, with a blank one if it is empty. Other text gives None."""
    if cell.startswith('[1] "'):  # R's console
        cell = f"[{cell[4:]}]"
    with contextlib.suppress(ValueError):
        if re.match(printed.OPENER, cell.lstrip()) and not re.search(_PLACEHOLDER, cell):
            return items_of_value(printed.parse(cell)) or [""]
    return [UNREADABLE] if re.search(_DEBRIS, cell) else None


def pieces_of(items: pa.Array) -> pa.Array | None:
    """Returns a list for each item, or None if no item holds several tags, as a hierarchy or a run of hashtags does."""
    if not pc.match_substring_regex(items, _COMPOUND).true_count:
        return None
    if (nested := pc.match_substring_regex(items, _PRINTED_ITEM)).true_count:
        parsed = [BETWEEN.join(_printed_items(item) or [item]) for item in items.filter(nested).to_pylist()]
        items = pc.replace_with_mask(items, nested, pa.array(parsed, pa.string()))
    items = pc.replace_substring_regex(items, rf"[{OTHER_SCRIPTS}]|\s[>›»/]\s", BETWEEN)
    beside_a_word = r"([\pL\pN\pM)]);(?:\s|$)|([\pL\pM]{2})>(\pL)|\s[#＃](\pL)"
    items = pc.replace_substring_regex(items, beside_a_word, rf"\1\2{BETWEEN}\3\4")
    # A bar among other marks is a face, as in `:|`, and a hash after a word is part of it, as in `c#`.
    for pattern, mark in ((r"[\pL\pN]", r"\|"), (r"^\s*[#＃]", "[#＃]"), (_PATH, "/")):
        marked = pc.replace_substring_regex(items, mark, BETWEEN)
        items = pc.if_else(pc.match_substring_regex(items, pattern), marked, items)
    return pc.split_pattern(items, BETWEEN)


def undecorate(items: pa.Array) -> pa.Array:
    """Takes the hash off `#sunset` and the underscore out of `blue_sky`. `^_^`, `o_o` and `__init__` stay."""
    marked = pc.match_substring_regex(items, r"[#＃_]")
    if not marked.true_count:
        return items
    changed = pc.replace_substring_regex(items.filter(marked), r"^\s*[#＃]+([\pL\pN])", r"\1")
    has_word = pc.match_substring_regex(changed, r"[\pL\pM]{2}|\p{Han}")
    spaced = pc.replace_substring(changed, "_", " ")
    is_joined = pc.and_(has_word, pc.match_substring_regex(changed, r"^\s*[^_\s].*[^_\s]\s*$"))
    return pc.replace_with_mask(items, marked, pc.if_else(is_joined, spaced, changed))
