"""Finds the words in a value that is made of lists and objects, such as `[{"name": "cat", "score": 0.9}]`."""

import math
import re
from typing import Any

# The keys under which APIs and data sets keep the words of a tag or a caption, best first.
_NAME_KEYS = (
    "displayname name tag tagname keyword label raw caption text title term value content description "
    "classname class categoryname category en"
)
_SCORE_KEYS = {"score", "confidence", "probability", "prob", "accuracy", "weight"}
_OTHER_KEYS = {"id", "tagid", "labelid", "classid", "categoryid", "count", "x", "y", "width", "height"}


def words_in(value: Any) -> list[str]:
    """Returns the texts that a value stands for. Raises ValueError if it is no list of words."""
    if isinstance(value, str):
        return [value]
    if isinstance(value, bytes):
        return [value.decode()]
    if isinstance(value, dict):
        return _words_of_object({str(key): inner for key, inner in value.items() if not _is_blank(inner)})
    if isinstance(value, list | tuple):
        if len(value) > 2 and all(item in (0, 1) for item in value):
            raise ValueError("a flag for each class does not name the classes")
        return [word for item in value for word in words_in(_without_score(item))]
    if _is_blank(value) or value is False:
        return []
    if type(value) is int or (isinstance(value, float) and value.is_integer()):
        return [str(int(value))]
    raise ValueError(f"{value!r} is not a word")


def _is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def _without_score(item: Any) -> Any:
    """Returns the word of a pair such as `("cat", 0.9)`, and any other item as it is."""
    if isinstance(item, list | tuple) and len(item) == 2:
        for word, score in (item, item[::-1]):
            if isinstance(word, str) and isinstance(score, int | float):
                return word
    return item


def _words_of_object(fields: dict[str, Any]) -> list[str]:
    plain = {re.sub(r"[\W_]", "", key.lower()): value for key, value in fields.items()}
    values = list(fields.values())
    if all(isinstance(value, int | float) for value in values) and plain.keys().isdisjoint(_SCORE_KEYS | _OTHER_KEYS):
        return [word for word, score in fields.items() if score > 0]  # {"cat": 0.9, "dog": 0}
    # Lists of one length may be columns, as in {"name": ["cat"], "id": ["n02"]}. Lists of several are categories.
    is_ragged = all(isinstance(value, list) for value in values) and len(set(map(len, values))) > 1
    if not is_ragged and (key := next((key for key in _NAME_KEYS.split() if key in plain), None)):
        return [] if any(plain.get(score) == 0 for score in _SCORE_KEYS) else words_in(plain[key])
    if all(key.isdigit() for key in fields):  # a list that was saved by its positions
        return words_in(values)
    if all(isinstance(value, list | dict) for value in values):  # {"general": ["sky"], "species": ["fox"]}
        words = words_in(values)
        if not words or not all(word.isdigit() for word in words):
            return words
    raise ValueError(f"none of the keys {', '.join(fields)} names a word")
