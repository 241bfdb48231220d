"""Reads CSV, TSV, CC3M and YFCC100M, all with Arrow's CSV reader, and also plain lists."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import unquote_plus

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ...features.pictures.extensions import IMAGE_EXTENSIONS
from ...store.errors import InputError
from .. import cells
from ..cells import NO_TEXT
from ..columns import known_names, plain
from ..parts import ERROR, STATUS, Part, check_cells
from ..settings import ReadSettings
from ..text_files import blocks, first_lines
from .stray_quotes import mend_quotes

csv: Any = pyarrow.csv
_DELIMITERS = "\t,;|"
_NAMES_AN_IMAGE = re.compile(rf"(?i)://|\.({IMAGE_EXTENSIONS})\b")


class Header(NamedTuple):
    line: int  # from 0
    delimiter: str
    names: list[str]


def find_header(lines: list[str], settings: ReadSettings) -> Header | None:
    """Finds the line above the data that has the most known column names. Titles and notes may come before it."""
    known = known_names(settings)
    best, most = None, 0
    for number, line in enumerate(lines[:30]):
        if _NAMES_AN_IMAGE.search(line):
            if best:
                break
            most = 1  # below a note that has a link, or in data, one known word does not make a header
            continue
        for delimiter in sorted(_DELIMITERS, key=line.count, reverse=True):
            found = len(known & {plain(name) for name in line.split(delimiter)})
            # A title such as `Photo` is a known name too, but a later row of data that holds some is no header.
            if found > most and (best is None or (most == 1 and not _fits(line, best))):
                best, most = Header(number, delimiter, split_line(line, delimiter)), found
    return best


def _fits(line: str, header: Header) -> bool:
    return sum(map(bool, header.names)) > 1 and len(split_line(line, header.delimiter)) == len(header.names)


def split_line(line: str, delimiter: str) -> list[str]:
    names = [str(number) for number in range(line.count(delimiter) + 1)]
    table = _parse("".join(mend_quotes([line + "\n"], delimiter)), names, delimiter, '"')
    return [column[0].as_py().strip() for column in table.columns[: len(names)]]


def read_table(part: Part, settings: ReadSettings) -> Iterator[pa.Table]:
    lines = first_lines(part.location, settings.encoding)
    header = find_header(lines, settings)
    if header is None:  # the choice of columns will say what is missing
        number, line = next(((n, line) for n, line in enumerate(lines) if line.strip()), (0, ""))
        if _NAMES_AN_IMAGE.search(line):
            raise InputError(f"{part.location} has no header: add a first line that names its columns, as in url,tags")
        delimiter = max(_DELIMITERS, key=line.count)
        header = Header(number, delimiter, split_line(line, delimiter))
    names = [name or f"column_{number}" for number, name in enumerate(header.names, 1)]
    text = blocks(part.location, settings.encoding, skip=header.line + 1)
    check_cells(len(names), 0, part.location)
    yield _parse("\n", names, header.delimiter, '"')[:0]  # a file of no rows still has columns
    for block in mend_quotes(text, header.delimiter):
        check_cells(len(names), block.count("\n"), part.location)
        # In a single column, a comma is part of a URL.
        table = _lines(block, names[0]) if len(names) == 1 else _parse(block, names, header.delimiter, '"')
        repeated = pa.repeat(True, len(table))  # as when shards are joined with `cat`
        for name, column in zip(header.names[:3], table.columns, strict=False):
            repeated = pc.and_(repeated, pc.equal(pc.utf8_trim(column, "\ufeff "), name))
        yield table.filter(pc.invert(repeated)) if pc.any(repeated).as_py() else table


def _parse(block: str, names: list[str], delimiter: str, quote: str | bool) -> pa.Table:
    """Parses every row of a block, in order, as text.

    Missing last cells are blank; surplus ones make a row malformed.
    """
    ragged: list[Any] = []

    def read(text: str, width: int) -> pa.Table:
        data, numbers = text.encode(), [str(number) for number in range(width)]
        return csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(column_names=numbers, use_threads=False, block_size=len(data) + 1),
            csv.ParseOptions(
                delimiter=delimiter,
                quote_char=quote,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=lambda row: ragged.append(row) or "skip",
            ),
            csv.ConvertOptions(column_types=dict.fromkeys(numbers, pa.string())),
        )

    width = len(names)
    table = read(block, width)
    errors: Any = pa.nulls(len(table), pa.string())
    if ragged:
        mended, reasons = [], []
        for row in ragged:
            surplus = row.actual_columns - width
            trimmed = row.text.rstrip(delimiter + " ") if surplus > 0 else row.text
            missing = row.text.count(delimiter, len(trimmed)) - surplus
            mended.append(trimmed + delimiter * missing if missing >= 0 else "")
            reasons.append(
                None if missing >= 0 else f"{row.actual_columns} cells for {width} columns: {row.text[:500]}"
            )
        places = np.array([row.number - 1 for row in ragged])
        order = np.argsort(np.concatenate([np.delete(np.arange(len(table) + len(places)), places), places]))
        table = pa.concat_tables([table, read("\n".join(mended) + "\n", width)]).take(order)
        errors = pa.concat_arrays([errors, pa.array(reasons, pa.string())]).take(order)
    status = pc.if_else(errors.is_valid(), "malformed_row", NO_TEXT)
    return pa.table([*table.columns, status, errors], [*names, STATUS, ERROR])


def _lines(block: str, name: str) -> pa.Table:
    lines = cells.text(pc.split_pattern(pa.array([block]), "\n").flatten())
    lines = lines.filter(pc.invert(pc.match_substring_regex(lines, r"^#|^[,;]+$")))
    nothing = pa.nulls(len(lines), pa.string())
    lines = cells.rewrite(lines, '^".*"$', lambda line: line[1:-1].replace('""', '"'))
    return pa.table([lines, nothing, nothing], [name, STATUS, ERROR])


def read_list(part: Part, settings: ReadSettings) -> Iterator[pa.Table]:
    """Reads a file that has a URL or a path on each line."""
    header = find_header(first_lines(part.location, settings.encoding), settings)
    for block in blocks(part.location, settings.encoding, skip=header.line + 1 if header else 0):
        yield _lines(block, "url")


def read_cc3m(part: Part, settings: ReadSettings) -> Iterator[pa.Table]:
    """Reads lines of a caption, a tab and a URL; or the other way round, as in CC12M."""
    lines = first_lines(part.location, settings.encoding)
    url_first = sum(bool(re.match(r'"?\w+://\S+\t', line)) for line in lines) * 2 > sum("://" in line for line in lines)
    return _read_headerless(part, settings, lines, ["url", "caption"] if url_first else ["caption", "url"])


def _read_headerless(part: Part, settings: ReadSettings, lines: list[str], names: list[str]) -> Iterator[pa.Table]:
    """Reads tab-separated text that has no header.

    These formats have no quoting, unless a program has saved them again with quotes around every URL.
    """
    text = blocks(part.location, settings.encoding, skip=title_lines(lines))
    first = next((line for line in lines[title_lines(lines) :] if "://" in line), "")
    is_quoted = bool(re.search(r'(^|\t)"\w+://\S+"', first))
    for block in mend_quotes(text, "\t") if is_quoted else text:
        yield _parse(block, names, "\t", '"' if is_quoted else False)


def title_lines(lines: list[str]) -> int:
    """Counts the lines before the first with a URL. Returns 0 unless each of them is a comment or has one cell."""
    for number, line in enumerate(lines):
        if "://" in line and not line.startswith("# "):
            return number
        if "\t" in line.strip() and not line.startswith("#"):
            break
    return 0


def yfcc_width(lines: list[str]) -> int | None:
    """Returns the number of columns, 23 or 25, if these lines are YFCC100M's, and otherwise None."""
    for fields in (line.rstrip().split("\t") for line in lines):
        if len(fields) in (23, 25) and "://" in fields[len(fields) - 9] and fields[-1].strip('"') in ("0", "1"):
            return len(fields)
    return None


def read_yfcc(part: Part, settings: ReadSettings) -> Iterator[pa.Table]:
    lines = first_lines(part.location, settings.encoding)
    width = yfcc_width(lines)
    if width is None:
        raise InputError(f"{part.location} does not have the 23 or 25 columns of YFCC100M")
    shift = width - 23  # the longer form adds a line number before the id, and a hash after it
    places = {"owner": 1, "caption": 6, "tags": 8, "page_url": 13, "url": 14, "licence": 15, "video": 22}
    for table in _read_headerless(part, settings, lines, [str(number) for number in range(width)]):
        row = {name: table[place + shift].combine_chunks() for name, place in places.items()}
        row["id"] = table[shift // 2]
        row["caption"] = _unquote(row["caption"])
        tags = pc.split_pattern(row["tags"], ",")
        row["tags"] = pa.ListArray.from_arrays(tags.offsets, _unquote(tags.values))
        is_video = pc.equal(row.pop("video"), "1")
        row[STATUS] = pc.if_else(is_video, "video", table[STATUS])
        row[ERROR] = pc.if_else(is_video, "the row is a video", table[ERROR])
        yield pa.table(row)


def _unquote(column: pa.Array) -> pa.Array:
    return cells.rewrite(pc.replace_substring(column, "+", " "), "%", unquote_plus)
