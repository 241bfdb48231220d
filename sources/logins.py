"""Takes the `user:password@` of URLs out of rows, in whichever column they stand."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ..store.logins import without_logins
from . import cells


def hide_logins(rows: pa.RecordBatch) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays([_hidden(column) for column in rows.columns], schema=rows.schema)


def _hidden(column: pa.Array) -> pa.Array:
    if not _may_hold_one(column):
        return column
    if column.type == pa.string():
        return cells.rewrite(column, "://.*@", without_logins)
    return pa.array([_hidden_value(value) for value in column.to_pylist()], column.type)


def _may_hold_one(column: pa.Array) -> bool:
    kind = column.type
    if pa.types.is_string(kind) or pa.types.is_large_string(kind):
        return bool(pc.match_substring_regex(column, "://.*@").true_count)
    if pa.types.is_dictionary(kind):
        return _may_hold_one(column.dictionary)
    if pa.types.is_struct(kind):
        return any(map(_may_hold_one, column.flatten()))
    return (cells.is_list(kind) or pa.types.is_map(kind)) and _may_hold_one(column.values)


def _hidden_value(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _hidden_value(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(_hidden_value, value))
    return without_logins(value) if isinstance(value, str) else value
