"""Turns columns, however they were typed or stored, into text, tags, vectors and URIs."""

import contextlib
import json
import os
import posixpath
import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..store.casing import lower_texts
from ..store.errors import InputError
from ..store.lists import list_rows
from ..store.spelling import tidied

NO_TEXT = pa.scalar(None, pa.string())
_BETWEEN = "\x1f"  # marks the boundaries between tags until they are split
_QUOTED = re.compile(r""""((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'""")


def is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def text(column: pa.Array) -> pa.Array:
    """Converts a column to trimmed text, with null for a blank. A list gives a line for each item."""
    if is_list(column.type):
        column = pc.binary_join(column.cast(pa.list_(pa.string())), "\n")
    elif pa.types.is_nested(column.type):
        column = as_json(column)
    elif pa.types.is_floating(column.type):  # pandas makes floats of whole numbers once one is missing
        with contextlib.suppress(pa.ArrowInvalid):
            column = column.cast(pa.int64())
    column = pc.utf8_trim_whitespace(column.cast(pa.string()))
    return pc.if_else(pc.equal(column, ""), NO_TEXT, column)


def as_json(column: pa.Array) -> pa.Array:
    values = column.to_pylist()
    return pa.array(
        [None if v is None else json.dumps(v, ensure_ascii=False, default=str) for v in values], pa.string()
    )


def rewrite(column: pa.Array, pattern: str, change: Callable[[str], str]) -> pa.Array:
    """Applies `change` to the cells that match `pattern`, so that only those pay the cost of Python."""
    matching = pc.match_substring_regex(column, pattern).fill_null(False)
    if not matching.true_count:
        return column
    changed = pa.array([change(cell) for cell in column.filter(matching).to_pylist()], pa.string())
    return pc.replace_with_mask(column, matching, changed)


def uris(column: pa.Array, folder: str) -> pa.Array:
    """Converts a column to URIs. URLs stay as typed, and paths become absolute, starting from `folder`."""
    column = text(column)
    is_url = pc.match_substring_regex(column, r"^(?i:[a-z][a-z0-9+.-]+://|data:)")
    if not is_url.false_count:
        return column
    is_path = pc.invert(is_url).fill_null(False)
    paths = pc.replace_substring(column.filter(is_path), "\\", "/")
    odd = r"^[/~]|(^|/)\.\.?/|//"
    joined = pc.binary_join_element_wise(folder.rstrip("/"), paths, "/")
    paths = pc.if_else(pc.match_substring_regex(paths, odd), rewrite(paths, odd, lambda p: _resolve(p, folder)), joined)
    return pc.replace_with_mask(column, is_path, paths)


def _resolve(path: str, folder: str) -> str:
    if re.match(r"//[\w-]+\.[\w.:-]+/", path):  # copied from a page's source
        return "https:" + path
    if path.startswith(("/", "~/")):
        return posixpath.normpath(os.path.expanduser(path))
    scheme, mark, rest = folder.rpartition("://")
    return scheme + mark + posixpath.normpath(posixpath.join(rest, path))


def has_phrases(column: pa.Array) -> bool | None:
    """Tells whether punctuation separates these tags, so that `polar bear` is one tag.

    Returns None if nothing shows it.
    """
    if is_list(column.type):
        return None
    column = text(column)
    punctuated = pc.match_substring_regex(column, r"[,;|\n]|^\[.*\]$").true_count
    several = pc.match_substring_regex(column, r"[,;|\s\pZ]|^\[.*\]$").true_count
    return punctuated * 20 >= several if several else None  # a stray comma does not overrule a file of spaces


def tags(column: pa.Array, separator: str | None, phrases: bool) -> pa.Array:
    """Converts a column to lists of tidied tags, each once in any case, in the order given."""
    lists = column.cast(pa.list_(pa.string())) if is_list(column.type) else _split(text(column), separator, phrases)
    rows = list_rows(lists)
    typed = lists.flatten().fill_null("").dictionary_encode()
    spelled = rewrite(pc.ascii_trim_whitespace(typed.dictionary), r"[^ -~]|  ", tidied).dictionary_encode()
    words = spelled.indices.to_numpy()[typed.indices.to_numpy()]
    alike = lower_texts(spelled.dictionary).dictionary_encode().indices.to_numpy()[words]
    first = np.sort(np.unique(rows * len(spelled.dictionary) + alike, return_index=True)[1])
    rows, words = rows[first], words[first]
    # U+FFFD stands for bytes that were not text.
    kept = pc.match_substring_regex(spelled.dictionary, "^[^\ufffd]+$").to_numpy(zero_copy_only=False)[words]
    offsets = np.searchsorted(rows[kept], np.arange(len(lists) + 1)).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, spelled.dictionary.take(words[kept]))


def _split(column: pa.Array, separator: str | None, phrases: bool) -> pa.Array:
    if separator:
        marked = pc.replace_substring(column, separator, _BETWEEN)
    else:
        marked = column
        for mark in ";|\n":
            marked = pc.replace_substring(marked, mark, _BETWEEN)
        weak = pc.replace_substring(marked, ",", _BETWEEN)
        if not phrases:
            for space in " \t\xa0\u3000":
                weak = pc.replace_substring(weak, space, _BETWEEN)
        marked = pc.if_else(pc.match_substring(marked, _BETWEEN), marked, weak)  # `paris, france; tower` is two tags
    printed = r"(?s)^\[.*\]$"
    marked = pc.if_else(
        pc.match_substring_regex(column, printed), rewrite(column, printed, _parse_printed_list), marked
    )
    return pc.split_pattern(marked, _BETWEEN)


def _parse_printed_list(cell: str) -> str:
    """Parses a list as JSON, Python or NumPy prints it, and returns its items joined by `_BETWEEN`."""
    try:
        items = [str(item) for item in json.loads(cell) if item is not None]
    except (ValueError, RecursionError):
        items = [re.sub(r"\\(['\"\\])", r"\1", a or b) for a, b in _QUOTED.findall(cell)]
        if not cell[1:].lstrip().startswith(("'", '"')):
            items = re.split(r"[,;|]", cell[1:-1])
    return _BETWEEN.join(items)


def vectors(column: pa.Array, location: str) -> pa.Array:
    try:
        if pa.types.is_fixed_size_list(column.type):
            return column.cast(pa.list_(pa.float32(), column.type.list_size), safe=False)
        if not is_list(column.type):
            column = text(pc.utf8_trim(text(column), "[](){}"))
            # Between semicolons a comma is a decimal mark, which the cast refuses.
            spaced = [pc.replace_substring(column, mark, " ") for mark in ";,"]
            column = pc.if_else(pc.match_substring(column, ";"), *spaced)
            column = pc.ascii_split_whitespace(text(column))
        return column.cast(pa.list_(pa.float32()), safe=False)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise InputError(f"{location} has an embedding that is not a list of numbers: {str(error)[:120]}") from None
