"""Finds each keyword's rows in the published Parquet from its statistics, and reads them."""

import bisect
import functools
import itertools
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..store import files
from ..store.snapshot import Snapshot

_MOST_HELD = 128  # open files; a process may have as few as 256


# Arrow's own conversions import pandas if it is installed, which takes longer than the rest of a query.
def to_numpy(array: pa.Array) -> np.ndarray:
    return np.from_dlpack(array)


def to_arrow(values: np.ndarray) -> pa.Array:
    data = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, data])


class _File:
    """Opens a published file. While it is held open, it can be read even after a later run has pruned its snapshot."""

    def __init__(self, snapshot: Snapshot, location: str, *, hold: bool) -> None:
        self._snapshot, self._location = snapshot, location
        self._held = self._open() if hold else None

    def opened(self) -> AbstractContextManager[pa.NativeFile]:
        return self._open() if self._held is None else nullcontext(self._held)

    def _open(self) -> pa.NativeFile:
        try:
            return files.open_input(self._location)
        except FileNotFoundError:
            raise self._snapshot.gone() from None


def open_table(snapshot: Snapshot, table: str) -> list[_File]:
    locations = snapshot.locations(table)
    hold = files.is_local(snapshot.out) and len(locations) <= _MOST_HELD
    return [_File(snapshot, location, hold=hold) for location in locations]


@dataclass(eq=False)
class RowGroup:
    file: _File
    footer: pq.FileMetaData
    number: int

    def __post_init__(self) -> None:
        group, names = self.footer.row_group(self.number), self.footer.schema.names
        keywords, scores = (group.column(names.index(name)).statistics for name in ("keyword", "score"))
        self.rows: int = group.num_rows
        self.first, self.last, self.best = keywords.min, keywords.max, scores.max

    def read(self, columns: Sequence[str], dictionary: Sequence[str] = ()) -> pa.RecordBatch:
        with self.file.opened() as stream:
            file = pq.ParquetFile(stream, metadata=self.footer, read_dictionary=dictionary)
            return file.read_row_group(self.number, columns, use_threads=False).combine_chunks().to_batches()[0]

    @functools.cached_property
    def spans(self) -> dict[str, slice]:
        """Maps each keyword in this row group to its rows."""
        if self.first == self.last:
            return {self.first: slice(0, self.rows)}
        column = self.read(["keyword"], dictionary=["keyword"])["keyword"]
        codes, names = to_numpy(column.indices), column.dictionary.to_pylist()
        edges = [0, *(np.flatnonzero(codes[1:] != codes[:-1]) + 1).tolist(), self.rows]
        return {names[codes[start]]: slice(start, stop) for start, stop in itertools.pairwise(edges)}


class Run(NamedTuple):
    """Names the consecutive rows that one keyword has in one row group."""

    group: RowGroup
    rows: slice


def count_rows(runs: Sequence[Run]) -> int:
    return sum(run.rows.stop - run.rows.start for run in runs)


class Layout:
    """Knows which row groups hold each keyword. It reads a file's footer only when that is needed."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._files = open_table(snapshot, "keyword_index")
        self._groups = functools.cache(_groups_of)

    def runs(self, keyword: str) -> list[Run]:
        """Returns a keyword's runs of rows, best scores first, or none if it is not a keyword."""
        start = bisect.bisect_left(self._files, True, key=lambda at: self._reaches(at, keyword))
        groups = itertools.takewhile(lambda group: group.first <= keyword, self._groups_from(start))
        return [Run(g, g.spans[keyword]) for g in groups if g.last >= keyword and keyword in g.spans]

    @functools.cached_property
    def counts(self) -> dict[str, int]:
        """Maps every keyword to its number of rows."""
        counts: dict[str, int] = {}
        for group in self._groups_from(0):
            for keyword, rows in group.spans.items():
                counts[keyword] = counts.get(keyword, 0) + rows.stop - rows.start
        return counts

    def _reaches(self, file: _File, keyword: str) -> bool:
        return any(group.last >= keyword for group in self._groups(file))

    def _groups_from(self, start: int) -> Iterator[RowGroup]:
        return itertools.chain.from_iterable(map(self._groups, self._files[start:]))


def _groups_of(file: _File) -> list[RowGroup]:
    with file.opened() as stream:
        footer = pq.read_metadata(stream)
    return [RowGroup(file, footer, number) for number in range(footer.num_row_groups if footer.num_rows else 0)]
