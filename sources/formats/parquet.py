"""Reads Parquet, a bounded batch at a time."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ...store import files
from ..parts import BATCH_BYTES, BATCH_ROWS, Part, file_part
from ..settings import ReadSettings

PART_BYTES = 128 << 20


def parquet_parts(location: str, format: str = "parquet") -> list[Part]:
    """Divides a file into parts, each of consecutive row groups that hold about `PART_BYTES`."""
    with files.open_input(location) as stream:
        metadata = pq.read_metadata(stream)
    starts, size = [0], 0
    for number in range(metadata.num_row_groups):
        if size >= PART_BYTES:
            starts, size = [*starts, number], 0
        size += _size(metadata.row_group(number))
    whole = file_part(location, format)
    spans = zip(starts, [*starts[1:], metadata.num_row_groups], strict=True)
    return [dataclasses.replace(whole, span=span) for span in spans]


def _size(group: Any) -> int:
    """Estimates the bytes that a row group takes in memory. Dictionary encoding can make it far smaller on disk."""
    columns = map(group.column, range(group.num_columns))
    return sum(max(column.total_uncompressed_size, 4 * column.num_values) for column in columns)


def read_parquet(part: Part, settings: ReadSettings) -> Iterator[pa.Table]:
    return parquet_tables(part.location, part.span)


def parquet_tables(location: str, span: tuple[int, int] | None, extra_row_bytes: int = 0) -> Iterator[pa.Table]:
    with files.open_input(location) as stream:
        file = pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
        numbers = range(*span or (file.num_row_groups,))
        groups = [file.metadata.row_group(number) for number in numbers]
        row_bytes = max((_size(group) / max(group.num_rows, 1) for group in groups), default=0) + extra_row_bytes
        rows = min(BATCH_ROWS, math.ceil(BATCH_BYTES / max(row_bytes, 1)))
        # Arrow cannot yet filter or take from views.
        plain = {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}
        schema = pa.schema(field.with_type(plain.get(field.type, field.type)) for field in file.schema_arrow)
        schema = schema.with_metadata(file.schema_arrow.metadata or {})
        yield pa.Table.from_batches([], schema)
        for batch in file.iter_batches(rows, list(numbers), use_threads=False):
            yield pa.table(batch).cast(schema)
