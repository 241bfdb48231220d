"""Looks rows up by a column that a published table is not ordered by."""

import bisect
import tempfile
from collections.abc import Iterable, Sequence

import pyarrow as pa
from more_itertools import constrained_batches

_PART_ROWS = 500_000
_LAST = "\U0010ffff"


class SortedCopy:
    """Copies a table into a temporary file, in parts that are each sorted by one column of text, and maps that file.

    A look-up then reads a few pages of each part, and the copy outlives its snapshot. Threads may share it.
    """

    def __init__(self, schema: pa.Schema, batches: Iterable[pa.RecordBatch], column: str) -> None:
        self._schema = schema
        with tempfile.NamedTemporaryFile(prefix="tagmine-") as file:  # the map keeps it after its name has gone
            with pa.ipc.new_stream(file.name, schema) as writer:
                for part in constrained_batches(batches, _PART_ROWS, strict=False):
                    writer.write_table(pa.Table.from_batches(part, schema).sort_by(column).combine_chunks())
            self._parts = [(part, part[column]) for part in pa.ipc.open_stream(pa.memory_map(file.name))]

    def rows(self, values: Sequence[str], *, are_prefixes: bool = False) -> pa.Table:
        """Returns the rows whose column has one of the values or, if they `are_prefixes`, starts with one."""
        found = []
        for part, column in self._parts:
            for value in dict.fromkeys(values):
                start, last = bisect.bisect_left(column, value, key=_text), value + _LAST * are_prefixes
                if start < len(column) and _text(column[start]) <= last:
                    found.append(part[start : bisect.bisect_right(column, last, start, key=_text)])
        return pa.Table.from_batches(found, self._schema)


def _text(value: pa.Scalar) -> str:
    return value.as_py()
