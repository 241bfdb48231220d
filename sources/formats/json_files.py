"""Reads JSON and JSON Lines."""

import contextlib
import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from ...store.errors import InputError
from ...store.schemas import common_type
from .. import cells
from ..parts import BATCH_ROWS, ERROR, STATUS, Part, check_cells
from ..settings import ReadSettings
from ..text_files import BLOCK, blocks, open_text
from . import flickr
from .json_stream import JsonStream, invalid_json

arrow_json: Any = pyarrow.json
LARGEST_OBJECT = 64 << 20  # characters
DEEPEST = 32  # the most levels of lists and objects within each other
_NESTED = frozenset([list, dict])
_TOO_DEEP = {STATUS: "malformed_row", ERROR: f"the JSON is nested over {DEEPEST} deep"}
_GAP = re.compile(r"[\s,]*")


def read_lines(part: Part, settings: ReadSettings) -> Iterator[pa.Table]:
    """Reads JSON Lines, a block at a time.

    Arrow is fast, but puts no limit on depth or width. So it reads only blocks whose keys Python has met before.
    """
    kinds: dict[str, pa.DataType] = {}
    for block in blocks(part.location, settings.encoding):
        check_cells(sum(map(_count_fields, kinds.values())), block.count("{"), part.location)
        table = _read_with_arrow(block.encode(), pa.schema(kinds)) if kinds else None
        if table is None:
            table = to_table(_records(block), part.location)
            _widen(kinds, table)
        yield table


def _read_with_arrow(data: bytes, schema: pa.Schema) -> pa.Table | None:
    """Parses a block with Arrow. Returns None if it does not fit the schema, or if long ids would lose their digits."""
    if re.search(rb"^\s*null", data[:4096]):  # Arrow cannot start on a row that is no object
        return None
    strict = arrow_json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error")
    try:
        table = arrow_json.read_json(pa.BufferReader(data), arrow_json.ReadOptions(False, len(data) + 1), strict)
        table.validate(full=True)  # Arrow builds a broken array from a list that starts with null
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        return None
    for column in table.columns:
        if column.type == pa.float64() and pc.any(pc.greater(pc.abs(column), 2.0**53)).as_py():
            return None
    return table


def _records(block: str) -> list[Any]:
    """Parses a record from each line, unless the whole block is objects that span lines, as `jq` prints them."""
    decode, records, at = json.JSONDecoder().raw_decode, [], 0
    with contextlib.suppress(ValueError, RecursionError):
        while block.startswith("{", at := _skip_gap(block, at)):
            record, at = decode(block, at)
            records.append(record)
    return records if at == len(block) else [_record(line) for line in block.split("\n") if line.strip()]


def _record(line: str) -> Any:
    try:
        return json.loads(line.strip("\ufeff\t ,"))
    except ValueError, RecursionError:
        return {STATUS: "malformed_row", ERROR: f"not JSON: {line[:500]}"}


def read_document(part: Part, settings: ReadSettings) -> Iterator[pa.Table]:
    """Reads a JSON document that is a list of rows, or an object that holds one."""
    with open_text(part.location, settings.encoding) as stream:
        start = stream.read(BLOCK).lstrip()
        try:
            if start.startswith("["):
                yield from (to_table(items, part.location) for items in JsonStream(start, stream, BLOCK).whole_list())
                return
            start += stream.read(LARGEST_OBJECT - BLOCK)
            if stream.read(1):
                raise InputError(f"{part.location} is a JSON object of over 64 MB: save a list, or JSON Lines")
            document = json.loads(start)
        except (json.JSONDecodeError, RecursionError) as error:
            raise invalid_json(part.location, error) from None
    yield _unwrap(document, part.location)


def _unwrap(document: Any, location: str) -> pa.Table:
    lists = dict(_lists_of_objects(document, ""))
    if len(lists) > 1:
        raise InputError(f"{location} holds several lists ({', '.join(lists)[:200]}): save the list of images alone")
    for name, records in lists.items():
        return flickr.to_table(records) if name == "photos.photo" else to_table(records, location)
    if not isinstance(document, dict):
        raise InputError(f"{location} holds no list of images")
    kinds = set(map(type, document.values()))
    if kinds == {dict}:  # column by column, as pandas writes by default
        labels = dict.fromkeys(itertools.chain.from_iterable(document.values()))
        if len(labels) == max(map(len, document.values())):
            return to_table(
                [{name: column.get(label) for name, column in document.items()} for label in labels], location
            )
    if kinds == {list} and len(set(map(len, document.values()))) == 1:
        return to_table(
            [dict(zip(document, row, strict=True)) for row in zip(*document.values(), strict=True)], location
        )
    return to_table([document], location)


def _skip_gap(text: str, at: int) -> int:
    return gap.end() if (gap := _GAP.match(text, at)) else at


def _lists_of_objects(value: Any, name: str) -> Iterator[tuple[str, list[Any]]]:
    if isinstance(value, dict) and name.count(".") < DEEPEST:
        for key, inner in value.items():
            yield from _lists_of_objects(inner, f"{name}.{key}".lstrip("."))
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        yield name, value


def to_table(records: list[Any], location: str) -> pa.Table:
    """Converts parsed JSON records to a table. A column of mixed kinds becomes text."""
    counter = _KeyCounter()
    rows = [_as_row(record) if counter.add(record) else _TOO_DEEP for record in records if record is not None]
    check_cells(counter.fields, max(counter.objects, len(rows)), location)
    names = dict.fromkeys(itertools.chain.from_iterable(rows))
    return pa.table({_encodable(name): _column([row.get(name) for row in rows]) for name in names})


class _KeyCounter:
    """Counts the distinct keys of records at every depth, since each becomes a column with a cell for every object."""

    def __init__(self) -> None:
        self.fields = self.objects = 0
        self._keys: dict[str, dict] = {}

    def add(self, value: Any, keys: dict[str, dict] | None = None, depth: int = 0) -> bool:
        """Counts a value's keys and objects. Returns False if it is nested too deeply."""
        keys = self._keys if keys is None else keys
        if depth > DEEPEST:
            return False
        if isinstance(value, list):
            is_flat = _NESTED.isdisjoint(map(type, value))
            return is_flat or all(self.add(item, keys, depth + 1) for item in value)
        if not isinstance(value, dict):
            return True
        self.objects += 1
        for key in value.keys() - keys.keys():
            keys[key], self.fields = {}, self.fields + 1
        return all(self.add(item, keys[key], depth + 1) for key, item in value.items() if type(item) in _NESTED)


def _as_row(record: Any) -> dict[str, Any]:
    if isinstance(record, str):
        return {"url": record}
    return record if isinstance(record, dict) else {STATUS: "malformed_row", ERROR: f"not an object: {record}"[:500]}


def _column(values: list[Any]) -> pa.Array:
    if float in map(type, values):  # pandas writes NaN for a blank of any type
        values = [None if value != value else value for value in values]
    kinds = set(map(type, values)) - {type(None)}
    if len(kinds) <= 1 or kinds == {int, float}:
        with contextlib.suppress(pa.ArrowException, OverflowError, UnicodeError):
            return pa.array(values)
    texts = (v if v is None or isinstance(v, str) else json.dumps(v, ensure_ascii=False) for v in values)
    return pa.array([text and _encodable(text) for text in texts], pa.string())


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()  # JSON can spell half of an emoji


def with_one_schema(read: Callable[[], Iterable[pa.Table]], location: str) -> Iterator[pa.Table]:
    """Yields the tables of `read()`, all cast to one schema.

    Any row may bring a new key or another type, so an input of several blocks is read twice.
    """
    kinds: dict[str, pa.DataType] = {}
    only: list[pa.Table] = []
    most = 0
    for number, table in enumerate(read()):
        only = [] if number else [table]
        _widen(kinds, table)
        check_cells(sum(map(_count_fields, kinds.values())), most := max(most, len(table)), location)
    for table in only or read():
        for batch in table.combine_chunks().to_batches(BATCH_ROWS):
            yield pa.table({name: _conform(batch, name, kind) for name, kind in kinds.items()})


def _widen(kinds: dict[str, pa.DataType], table: pa.Table) -> None:
    for field in table.schema:
        kinds[field.name] = _storable_type(kinds.get(field.name, field.type), field.type)


def _count_fields(kind: pa.DataType) -> int:
    return max(1, sum(_count_fields(kind.field(number).type) for number in range(kind.num_fields)))


def _storable_type(first: pa.DataType, second: pa.DataType) -> pa.DataType:
    kind = common_type([first, second])
    return pa.string() if kind is None or "struct<>" in str(kind) else kind  # Parquet cannot store an empty object


def _conform(batch: pa.RecordBatch, name: str, kind: pa.DataType) -> pa.Array:
    if name not in batch.schema.names:
        return pa.nulls(len(batch), kind)
    column = batch[name]
    if kind == pa.string() and pa.types.is_nested(column.type):
        return cells.as_json(column)
    return column.cast(kind, safe=False)
