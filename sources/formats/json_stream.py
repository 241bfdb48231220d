"""Walks through a JSON document that may be too large to hold, a block of list items at a time."""

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

from ...store.errors import InputError

_GAP = re.compile(r"[\s,:]*")


def invalid_json(location: str, error: Exception) -> InputError:
    near = f" near {error.doc[error.pos :][:40]!r}" if isinstance(error, json.JSONDecodeError) else ""
    return InputError(f"{location} is not valid JSON{near}")


class JsonStream:
    """Reads `start` and then the rest of a stream. A value that is not a list may have `block` characters."""

    def __init__(self, start: str, stream: TextIO, block: int) -> None:
        self._text, self._at, self._stream, self._block = start, 0, stream, block
        self._blocks_read = 0
        self._decode = json.JSONDecoder().raw_decode

    def whole_list(self) -> Iterator[list[Any]]:
        """Yields the items of a document that is a list."""
        yield from self._items()
        self._finish()

    def lists_of_object(self) -> Iterator[tuple[str, list[Any]]]:
        """Yields the key and some items of each list in a document that is an object. Other values are passed over."""
        self._take("{")
        while self._next_character() != "}":
            key = self._value()
            if self._next_character() == "[":
                yield from ((key, items) for items in self._items())
            else:
                self._value()
        self._take("}")
        self._finish()

    def _items(self) -> Iterator[list[Any]]:
        self._take("[")
        items, block = [], self._blocks_read
        while self._next_character() != "]":
            items.append(self._value())
            if block != self._blocks_read:
                yield items
                items, block = [], self._blocks_read
        self._take("]")
        yield items

    def _value(self) -> Any:
        while True:
            try:
                value, end = self._decode(self._text, self._at)
            except json.JSONDecodeError:
                if len(self._text) - self._at > self._block or not self._read_more():
                    raise
            else:
                could_go_on = type(value) in (int, float) and end + 3 > len(self._text)  # as `1` does in `1e-5`
                if not could_go_on or not self._read_more():
                    self._at = end
                    return value

    def _next_character(self) -> str:
        """Moves past spaces and separators, and returns the character there. It is empty at the end."""
        while True:
            self._at = gap.end() if (gap := _GAP.match(self._text, self._at)) else self._at
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def _take(self, character: str) -> None:
        if self._next_character() != character:
            raise json.JSONDecodeError(f"expected {character}", self._text, self._at)
        self._at += 1

    def _finish(self) -> None:
        if self._next_character():
            raise json.JSONDecodeError("more follows the document", self._text, self._at)

    def _read_more(self) -> bool:
        if more := self._stream.read(self._block):
            self._text, self._at, self._blocks_read = self._text[self._at :] + more, 0, self._blocks_read + 1
        return bool(more)
