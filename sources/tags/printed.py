"""Parses lists and objects as JSON, Python, NumPy, R, Postgres, Spark and JavaScript print them.

No one library reads them all, and Python's own parser would join the items of NumPy's `['polar' 'bear']`.
"""

import ast
import contextlib
import json
import re
import warnings
from typing import Any

_FUNCTIONS = r"(?:np|numpy)\.\w+|array|Array|ARRAY|c|dict_keys|frozenset|list|List|Row|set|WrappedArray"
OPENER = rf"(?:{_FUNCTIONS})?[(\[{{]"
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_OPENER = re.compile(OPENER)
_QUOTED = re.compile(r"""(?s)([bu]?)("(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.|''(?=\w))*+')""")
# An item without quotes may hold a pair of brackets, as in [fate (series), men's].
_BARE = {closer: re.compile(rf"(?:\([^()]*+\)|[^,;\{closer}])++") for closer in _CLOSERS.values()}
_KEY = re.compile(r"""(\w+)(?:\s*(?:=>|->|=)|:(?=[\s"'\[{]))\s*""")
_AFTER_QUOTED_KEY = re.compile(r"\s*(?::|=>|=)\s*")
_GAP = re.compile(r"[\s,;]*")
_CONSTANTS: dict[str, Any] = dict.fromkeys(["None", "null", "NULL", "nil", "nan", "NaN", "NA", "<NA>", "undefined"])
_CONSTANTS |= {"True": True, "true": True, "False": False, "false": False}
_SCALAR = r"(?:-?(?:(?:0|[1-9]\d*+)(?:\.\d*+)?|\.\d++)(?:e[-+]?\d++)?|" + "|".join(_CONSTANTS) + ")"
# NumPy puts only spaces between items, but `2 dogs` is one item.
_LONE_SCALAR = re.compile(rf"""{_SCALAR}(?=\s*+[,;)\]}}]|\s++(?:["']|\.\.\.|{_SCALAR}[\s,;)\]}}]))""")


def parse(text: str) -> Any:
    """Returns the list or object that a text is, or a list of several. Raises ValueError if it holds anything else."""
    try:
        with contextlib.suppress(ValueError):
            return json.loads(text)
        values, at = [], 0
        while (at := _skip(text, at)) < len(text):
            value, at = _container(text, at)
            values.append(value)
    except RecursionError:
        raise ValueError("nested too deeply") from None
    return values[0] if len(values) == 1 else values


def _skip(text: str, at: int) -> int:
    return gap.end() if (gap := _GAP.match(text, at)) else at


def _container(text: str, at: int) -> tuple[Any, int]:
    """Returns the list or object that starts at a position, and the position after it."""
    if not (opener := _OPENER.match(text, at)):
        raise ValueError("no list starts here")
    closer, at = _CLOSERS[opener[0][-1]], opener.end()
    items, fields = [], {}
    while not text.startswith(closer, at := _skip(text, at)):
        if closer != "]" and (key := _KEY.match(text, at)):
            fields[key[1]], at = _value(text, key.end(), closer)
            continue
        value, at = _value(text, at, closer)
        if isinstance(value, str) and (colon := _AFTER_QUOTED_KEY.match(text, at)):
            fields[value], at = _value(text, colon.end(), closer)
        else:
            items.append(value)
    is_scalar = opener[0].startswith(("np.", "numpy.")) and len(items) == 1  # np.str_('cat')
    return items[0] if is_scalar else items or fields, at + 1  # beside items, a field is an option such as `dtype`


def _value(text: str, at: int, closer: str) -> tuple[Any, int]:
    if quoted := _QUOTED.match(text, at):
        return _unquote(quoted[1], quoted[2]), quoted.end()
    if _OPENER.match(text, at):
        return _container(text, at)
    if scalar := _LONE_SCALAR.match(text, at):
        return _scalar(scalar[0]), scalar.end()
    bare = _BARE[closer].match(text, at)
    if not bare or bare[0].startswith(("...", '"', "'")):
        raise ValueError("the list is cut short")
    return bare[0].strip(), bare.end()


def _scalar(text: str) -> Any:
    if text in _CONSTANTS:
        return _CONSTANTS[text]
    return int(text) if text.lstrip("-").isdigit() else float(text)


def _unquote(prefix: str, quoted: str) -> str | bytes:
    if "\\" not in quoted:
        return quoted[1:-1].replace("''", "'") if quoted[0] == "'" else quoted[1:-1]  # SQL doubles an apostrophe
    if quoted[0] == '"':
        with contextlib.suppress(ValueError):
            return json.loads(quoted)
    try:
        with warnings.catch_warnings(action="ignore"):  # of an unknown escape, which stays as it is
            return ast.literal_eval(prefix + quoted)
    except SyntaxError:
        raise ValueError("a quoted item has a broken escape") from None
