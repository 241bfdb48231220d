"""Turns columns, however they were typed or stored, into text, tags, vectors and URIs."""

import contextlib
import json
import os
import posixpath
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..store.errors import InputError
from ..store.lists import list_rows, lists_by_row
from ..store.text.casing import lower_texts
from ..store.text.spelling import tidied
from .tags.items import NOT_A_TAG, UNREADABLE, items_of_text, items_of_value, pieces_of, undecorate
from .tags.objects import words_in
from .tags.separators import PUNCTUATION, choose_marks

NO_TEXT = pa.scalar(None, pa.string())
_NO_VALUE = ["nan", "NaN", "<NA>", "NULL", "#N/A", "\\N"]  # as pandas, databases and spreadsheets print a blank
_NO_TAGS = ["None", "null", "NA", "N/A", "n/a", "undefined", "false", "character(0)", "-"]


def is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def text(column: pa.Array) -> pa.Array:
    """Converts a column to trimmed text, with null for a blank. A list gives a line for each item."""
    if is_list(column.type) and not _has_objects(column.type):
        column = pc.binary_join(_without_nulls(column.cast(pa.list_(pa.string()))), "\n")
    elif pa.types.is_nested(column.type):
        column = as_json(column)
    elif pa.types.is_floating(column.type):  # pandas makes floats of whole numbers once one is missing
        column = pc.if_else(pc.is_nan(column), None, column)
        with contextlib.suppress(pa.ArrowInvalid):
            column = column.cast(pa.int64())
    column = pc.utf8_trim_whitespace(column.cast(pa.string()))
    return pc.if_else(pc.equal(column, ""), NO_TEXT, column)


def _without_nulls(lists: pa.Array) -> pa.Array:
    items = lists.flatten()
    if not items.null_count:
        return lists
    rows = list_rows(lists)[items.is_valid().to_numpy(zero_copy_only=False)]
    return lists_by_row(rows, len(lists), items.drop_null())


def as_json(column: pa.Array) -> pa.Array:
    values = column.to_pylist()
    return pa.array(
        [None if v is None else json.dumps(v, ensure_ascii=False, default=str) for v in values], pa.string()
    )


def numbers(column: pa.Array) -> pa.Array:
    """Converts text to small numbers, in which a comma is a decimal mark. Any other cell is null."""
    distinct = column.dictionary_encode()
    texts = pc.replace_substring(text(distinct.dictionary), ",", ".")
    is_number = pc.match_substring_regex(texts, r"^-?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$")
    return pc.if_else(is_number, texts, NO_TEXT).cast(pa.float64()).take(distinct.indices)


def joined_lines(columns: list[pa.Array]) -> pa.Array:
    """Joins each row's cells of text, a line for each."""
    return text(pc.binary_join_element_wise(*columns, "\n", null_handling="replace"))


def joined_lists(columns: list[pa.Array]) -> pa.Array:
    """Joins each row's lists into one."""
    rows = np.concatenate([list_rows(column) for column in columns])
    order = np.argsort(rows, kind="stable")
    items = pa.concat_arrays([column.flatten() for column in columns]).take(order)
    return lists_by_row(rows[order], len(columns[0]), items)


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


def captions(column: pa.Array) -> pa.Array:
    """Converts a column to text, with a line for each caption of a list or an object."""
    if _has_objects(column.type):
        column = pa.array([_caption(value) for value in column.to_pylist()], pa.string())
    return _blanked(text(column), _NO_VALUE)


def _blanked(column: pa.Array, blanks: list[str]) -> pa.Array:
    return pc.if_else(pc.is_in(column, pa.array(blanks)), NO_TEXT, column)


def _caption(value: Any) -> str | None:
    try:
        return "\n".join(words_in(value))
    except ValueError:
        return json.dumps(value, ensure_ascii=False, default=str)


def _has_objects(kind: pa.DataType) -> bool:
    return pa.types.is_nested(kind.value_type if is_list(kind) else kind)


def tag_marks(column: pa.Array, phrases: bool = False) -> str | None:
    """Returns the marks that separate these tags, or None if no cell shows them. `phrases` rules out spaces."""
    return choose_marks(text(column), phrases) if _is_text(column.type) else None


def _is_text(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return kind in (pa.string(), pa.large_string(), pa.binary(), pa.null()) or pa.types.is_integer(kind)


def _is_list_of_text(column: pa.Array) -> bool:
    if not is_list(column.type) or not _is_text(column.type.value_type):
        return False
    could_be_flags = pa.types.is_integer(column.type.value_type) and pc.max(column.flatten()).as_py() in (0, 1)
    return not could_be_flags


def tags(column: pa.Array, separator: str | None = None, marks: str = PUNCTUATION) -> pa.Array:
    """Converts a column to lists of tidied tags, each once in any case, in the order given. An unreadable cell is null.

    Text is split at the user's `separator`, or else at the `marks`. The work is done once for each distinct item.
    """
    if _is_text(column.type):
        lists = items_of_text(_blanked(text(column), _NO_VALUE + _NO_TAGS), separator, marks)
    elif _is_list_of_text(column):
        lists = column.cast(pa.list_(pa.string()))
    else:
        lists = pa.array(map(items_of_value, column.to_pylist(maps_as_pydicts="lossy")), pa.list_(pa.string()))
    rows = list_rows(lists)
    typed = lists.flatten().fill_null("").dictionary_encode()
    items, words = typed.dictionary, typed.indices.to_numpy()
    if not (separator and _is_text(column.type)) and (pieces := pieces_of(items)) is not None:
        places = pa.ListArray.from_arrays(pieces.offsets, np.arange(len(pieces.values))).take(words)
        items, rows, words = pieces.values, rows[list_rows(places)], places.flatten().to_numpy()
    unreadable = np.zeros(len(lists), bool)
    unreadable[rows[pc.equal(items, UNREADABLE).to_numpy(zero_copy_only=False)[words]]] = True
    spelled = _spell(undecorate(items)).dictionary_encode()
    words = spelled.indices.to_numpy()[words]
    alike = lower_texts(spelled.dictionary).dictionary_encode().indices.to_numpy()[words]
    first = np.sort(np.unique(rows * len(spelled.dictionary) + alike, return_index=True)[1])
    rows, words = rows[first], words[first]
    kept = ~pc.match_substring_regex(spelled.dictionary, NOT_A_TAG).to_numpy(zero_copy_only=False)[words]
    kept &= ~unreadable[rows]
    offsets = np.searchsorted(rows[kept], np.arange(len(lists) + 1)).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, spelled.dictionary.take(words[kept]), mask=pa.array(unreadable))


def _spell(items: pa.Array) -> pa.Array:
    return rewrite(pc.ascii_trim_whitespace(items), r"[^ -~]|  ", tidied)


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
