"""Reads and extends the CSV file in which people say that an image's keyword is right or wrong.

The last row for a pair counts. tagmine only ever adds rows at the end, so whatever was typed into the file stays.
"""

import csv
import fcntl
import io
import os
import re
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from . import files
from .errors import InputError
from .text.spelling import normalise
from .text.spreadsheets import from_cell, to_cell

CORRECTIONS = "corrections.csv"  # in OUT, unless --corrections names another file
VERDICTS = ("right", "wrong", "undone")  # the last takes an earlier verdict back
_COLUMNS = ("imageid", "keyword", "verdict")
_NEW_FILE = "\ufeffimage_id,keyword,verdict\n"  # Excel takes a file for UTF-8 only if it starts with this mark
_ROUNDED = re.compile(r"\d([.,]\d+)?E\+\d+")
_HOLDS_A_ROW = re.compile(rf"(?im)[\r\n].*[,;|\t] *({'|'.join(VERDICTS)}) *([,;|\t\r]|$)")
_writing = threading.Lock()


@dataclass(frozen=True)
class Correction:
    image_id: str
    keyword: str  # as it was typed: it may be an alias, a plural or no keyword yet
    is_right: bool


class _Header(NamedTuple):
    line: int  # from 0
    delimiter: str
    places: list[int]  # of the three columns
    width: int


def read_corrections(location: str | os.PathLike[str]) -> list[Correction]:
    """Returns the verdicts that stand, oldest first. A missing file has none."""
    location = files.absolute(location)
    return _parse(_read(location), location)


def add_verdicts(location: str | os.PathLike[str], rows: Sequence[tuple[str, str, str]]) -> None:
    """Appends rows of an image id, a keyword and one of `VERDICTS`, in the file's own layout.

    Threads may call it at once, and on a local disk so may processes. A file that cannot be read is left as it is.
    """
    location = files.absolute(location)
    with _writing:
        if not files.is_local(location):  # an object cannot be appended to
            held = _read(location)
            return files.write_bytes(location, held + _addition(held, rows, location))
        try:
            with open(location, "a+b", buffering=0) as file:
                fcntl.flock(file, fcntl.LOCK_EX)
                file.seek(0)
                added = _addition(held := file.readall(), rows, location)
                if file.write(added) < len(added):  # half a row would make the file unreadable
                    file.truncate(len(held))
                    raise InputError(f"cannot write {location}: the disk is full")
                os.fsync(file.fileno())
        except OSError as error:
            raise InputError(f"cannot write {location}: {error.strerror}") from None


def _read(location: str) -> bytes:
    try:
        if not files.is_local(location):
            return files.read_bytes(location)
        with open(location, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH)
            return file.read()
    except FileNotFoundError:
        return b""
    except OSError as error:
        raise InputError(f"cannot read {location}: {error.strerror or error}") from None


def _addition(held: bytes, rows: Sequence[tuple[str, str, str]], location: str) -> bytes:
    """Returns the bytes that add rows to a file which holds `held`, having checked that the result can be read."""
    lines, text = _lines(held, location), io.StringIO()
    ending = "\r\n" if b"\r\n" in held else "\n"
    if lines and not lines[-1].endswith(("\r", "\n")):
        text.write(ending)
    if (header := _find_header(lines, location)) is None:
        text.write(_NEW_FILE[1:] if held else _NEW_FILE)
        header = _Header(0, ",", [0, 1, 2], 3)
    writer = csv.writer(text, delimiter=header.delimiter, lineterminator=ending)
    for row in rows:
        cells = dict(zip(header.places, map(to_cell, row), strict=True))
        writer.writerow(cells.get(place, "") for place in range(header.width))
    _parse(held + (added := text.getvalue().encode()), location)
    return added


def _lines(data: bytes, location: str) -> list[str]:
    try:
        return io.StringIO(data.decode("utf-8-sig"), newline="").readlines()
    except UnicodeError:
        raise InputError(f"{location} is not UTF-8 text: save it as CSV UTF-8") from None


def _is_comment(line: str) -> bool:
    return line.lstrip(' \t"').startswith("#")


def _names(cells: Sequence[str]) -> list[str]:
    return [re.sub(r"[\W_]+", "", cell.casefold()) for cell in cells]


def _find_header(lines: list[str], location: str) -> _Header | None:
    """Finds the line that names the columns, below any title. Returns None if the file has only comments."""
    for number, line in enumerate(lines):
        for delimiter in ",;\t|":
            names = _names(next(csv.reader([line[:10_000]], delimiter=delimiter), []))
            if all(name in names for name in _COLUMNS):
                if twice := [name for name in _COLUMNS if names.count(name) > 1]:
                    raise InputError(f"{location}, row {number + 1}: two columns are called {twice[0]!r}")
                return _Header(number, delimiter, [names.index(name) for name in _COLUMNS], len(names))
        if _HOLDS_A_ROW.search("\n" + line) and not _is_comment(line):
            break
    if any(line.strip() and not _is_comment(line) for line in lines):
        raise InputError(f"{location} has no header above its rows: add the line image_id,keyword,verdict")
    return None


def _rows(lines: list[str], header: _Header, location: str) -> Iterator[tuple[str, list[str]]]:
    """Yields the cells of each row below the header, and its name for a message, numbered as a spreadsheet does."""
    rest = iter(lines[header.line + 1 :])
    for number, line in enumerate(rest, header.line + 2):
        if line.lstrip().startswith("#"):
            continue
        where, row = f"{location}, row {number}", _row_lines(line, rest)
        try:
            cells = next(csv.reader(row, delimiter=header.delimiter, skipinitialspace=True))
        except csv.Error, EOFError:
            cells = None
        if cells is None or any(map(_HOLDS_A_ROW.search, cells)):
            raise InputError(f"{where}: a quote opens a cell and does not close it")
        if not _is_comment(line):
            yield where, [cell.strip() for cell in cells]


def _row_lines(first: str, rest: Iterator[str]) -> Iterator[str]:
    """Yields the lines from a row's first on. The CSV reader asks for more only while it is inside quotes."""
    yield first
    while (line := next(rest, None)) is not None:
        yield line
    raise EOFError


def _parse(data: bytes, location: str) -> list[Correction]:
    lines = _lines(data, location)
    if (header := _find_header(lines, location)) is None:
        return []
    standing: dict[tuple[str, str], Correction] = {}
    for where, cells in _rows(lines, header, location):
        image_id, keyword, verdict = own = [cells[place] if place < len(cells) else "" for place in header.places]
        if not any(own) or tuple(_names(own)) == _COLUMNS:  # joined files repeat the header
            continue
        if not (image_id and keyword):
            raise InputError(f"{where} has no {'keyword' if image_id else 'image_id'}; a comment starts with #")
        if verdict.casefold() not in VERDICTS:
            raise InputError(f"{where}: the verdict must be right, wrong or undone, not {verdict[:50]!r}")
        if _ROUNDED.fullmatch(image_id):
            raise InputError(f"{where}: a spreadsheet has rounded the id to {image_id}; type it again, as text")
        correction = Correction(from_cell(image_id), from_cell(keyword), verdict.casefold() == "right")
        standing.pop(pair := (correction.image_id, normalise(correction.keyword)), None)
        if verdict.casefold() != "undone":
            standing[pair] = correction
    return list(standing.values())
