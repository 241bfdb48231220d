"""Streams text out of plain or compressed files."""

import contextlib
import io
import posixpath
from collections.abc import Iterator
from typing import Any, TextIO

import pyarrow as pa

from ..store import files
from ..store.errors import InputError

BLOCK = 4 << 20  # characters read at a time, and the longest row
_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}


def extension(location: str) -> str:
    """Returns a file's extension in lower case, ignoring that of any compression: `.csv` for `a.CSV.gz`."""
    stem, last = posixpath.splitext(location.lower())
    return posixpath.splitext(stem)[1] if last in _COMPRESSIONS else last


def open_bytes(location: str) -> Any:
    compression = _COMPRESSIONS.get(posixpath.splitext(location.lower())[1])
    return pa.input_stream(files.open_input(location), compression=compression, buffer_size=1 << 18)


@contextlib.contextmanager
def open_text(location: str, encoding: str, errors: str = "strict") -> Iterator[TextIO]:
    """Opens a plain or compressed file as text. Every kind of line ending reads as a newline."""
    check_encoding(encoding)
    stream = io.TextIOWrapper(open_bytes(location), encoding, errors)
    try:
        with stream:
            yield stream
    except UnicodeError:
        raise wrong_encoding(location, encoding) from None


def check_encoding(encoding: str) -> None:
    try:
        "".encode(encoding)
    except LookupError:
        raise InputError(f"--encoding {encoding} is not a text encoding") from None


def wrong_encoding(location: str, encoding: str) -> InputError:
    return InputError(
        f"{location} is not {encoding.removesuffix('-sig')} text: "
        "save it as UTF-8, or name its encoding, as in --encoding cp1252 or --encoding utf-16"
    )


def first_lines(location: str, encoding: str) -> list[str]:
    """Returns enough of a file's first lines to tell its format, whether or not all of it decodes."""
    text = _head(location, encoding)
    if text[:400].count("\0") * 8 > len(text[:400]):
        raise wrong_encoding(location, encoding)
    return text.replace("\0", "").split("\n")[:100]


def glance(location: str, encoding: str) -> list[str]:
    """Returns the first lines of a file that may be of no concern, and so refuses none: it need not even be text."""
    try:
        return _head(location, encoding).replace("\0", "").lstrip("\ufffd").split("\n")[:100]
    except OSError, pa.ArrowInvalid:
        return []


def _head(location: str, encoding: str) -> str:
    with open_text(location, encoding, "replace") as stream:
        return stream.read(1 << 16)


def blocks(location: str, encoding: str, errors: str = "strict", skip: int = 0) -> Iterator[str]:
    """Yields the text after `skip` lines, in pieces that end with a newline."""
    with open_text(location, encoding, errors) as stream:
        for _ in range(skip):
            stream.readline(BLOCK)
        while block := stream.read(BLOCK):
            rest = stream.readline(BLOCK)
            if len(rest) == BLOCK:
                raise InputError(f"{location} has a line of over {BLOCK:,} characters")
            block = (block + rest).replace("\0", "")  # fixed-width exports pad with NUL
            yield block if block.endswith("\n") else block + "\n"
