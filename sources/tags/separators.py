"""Decides what separates the tags of an input, and marks where one tag ends and the next begins."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

BETWEEN = "\x1f"  # marks the boundaries between tags until they are split
# An input's separators are given as a text of marks. With both `;` and `,`, a cell that has a `;` keeps its commas.
SPACES = " ,"
PUNCTUATION = ";,"
OTHER_SCRIPTS = "，、､﹐﹑،؛；｜၊፣՝"  # their commas, semicolons and bars, which always separate
_SAMPLE = 10_000  # cells
_PHRASE = r"""(?:"([^"]+)"|“([^“”]+)”|„([^„“]+)“|«([^«»]+)»|'([^']+)')"""
QUOTED = rf"(?:^|[\s\pZ,;|]){_PHRASE}(?:[\s\pZ,;|]|$)"


def choose_marks(cells: pa.Array, phrases: bool) -> str | None:
    """Returns the marks that separate the tags in a column of text, or None if no cell shows them.

    With `phrases`, it is already known that spaces do not.
    """
    cells = cells.drop_null()[:_SAMPLE]
    printed = pc.match_substring_regex(cells, r"(?s)^[\w.]*[(\[{].*[)\]}]$")
    cells = pc.replace_substring_regex(cells.filter(pc.invert(printed)), rf"(^|[\s\pZ,;|]){_PHRASE}", r"\1a_a")

    def count(pattern: str) -> np.ndarray:
        return pc.count_substring_regex(cells, pattern).to_numpy()

    several = (count(rf"[,;|>\s\pZ{OTHER_SCRIPTS}]") > 0).sum() + printed.true_count
    if not several:
        return None
    # A mark that follows no word, as in `;d` or `:|`, is no evidence.
    commas, semicolons, bars = (count(rf"""[\pL\pN\pM\pS)"'.!?#]\{mark}|\s\{mark}\s""") for mark in ",;|")
    # Where a phrase is joined by underscores or quoted, and a space sets it apart, spaces are what separates.
    spaced = (count(r"\pL_\pL+\pZ+[\pL\pN]|[\pL\pN]\pZ+\pL+_\pL") > 0) & (commas == 0) & (count(r"[;|] ") == 0)
    spaced |= count(r"^[^,;|]*\pL_\pL[^,;|]* [;:]") > 0
    others = count(rf"[\n{OTHER_SCRIPTS}]|\s[>›»/]\s|^\pL{{3,}}[>/]\pL{{3}}")
    punctuated = ((commas + semicolons + bars + others > 0) & ~spaced).sum() + printed.true_count
    if not phrases and (punctuated * 20 < several or punctuated < spaced.sum()):
        return SPACES
    votes = {";": ((semicolons >= commas) & (semicolons > 0)).sum(), ",": (commas > semicolons).sum()}
    # A stray mark does not overrule the rest of the input.
    most = max(votes.values())
    marks = "".join(mark for mark, own in votes.items() if own == most or (own > 1 and own * 20 >= most))
    return marks + "|" * int((bars > 0).sum() * 20 >= several)


def mark_boundaries(cells: pa.Array, marks: str) -> pa.Array:
    """Puts `BETWEEN` in place of the marks that separate the tags in a column of text."""
    if marks == SPACES:
        for space in "\xa0\u3000":
            cells = pc.replace_substring(cells, space, " ")
        return _replace_ascii(cells, marks + "\t\n")
    if marks.startswith(PUNCTUATION):  # `paris, france; tower` is two tags
        either = (_replace_ascii(cells, marks.replace(other, "\n")) for other in ",;")
        return pc.if_else(pc.match_substring(cells, ";"), *either)
    return _replace_ascii(cells, marks + "\n")


def _replace_ascii(cells: pa.Array, marks: str) -> pa.Array:
    """Replaces bytes where they lie, which is several times as fast as Arrow's replacing of text."""
    validity, offsets, data = cells.buffers()
    table = bytes.maketrans(marks.encode(), BETWEEN.encode() * len(marks))
    data = pa.py_buffer(bytes(data or b"").translate(table))
    return pa.Array.from_buffers(cells.type, len(cells), [validity, offsets, data], offset=cells.offset)


def split_quoted(cell: str, marks: str) -> list[str]:
    """Splits a cell in which a tag may be quoted, as in `sunset "new york"` or `"paris, france", tower`."""
    if marks.startswith(PUNCTUATION):
        marks = ";" if ";" in cell else ","
    ends = r"\s," if marks == SPACES else re.escape(marks) + r"\n"
    tags = re.finditer(rf"\s+|{_PHRASE}(?=\s*(?:[{ends}]|$))|([^{ends}]+)", cell)
    return [tag[tag.lastindex] for tag in tags if tag.lastindex]
