"""Builds and takes apart Arrow's columns of lists."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Returns a column as one array, joining its chunks if it has several."""
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def lists(offsets: np.ndarray, values: pa.Array | np.ndarray) -> pa.Array:
    return pa.ListArray.from_arrays(offsets.astype(np.int32), values)


def lists_by_row(rows: np.ndarray, count: int, values: pa.Array) -> pa.Array:
    """Returns `count` lists, given the row of each value. The rows are sorted."""
    return lists(np.searchsorted(rows, np.arange(count + 1)), values)


def offsets_of(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(pc.list_value_length(column).to_numpy(), dtype=np.int64)])


def list_rows(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Returns the row of each value of the flattened column.

    Arrow's own function also counts what a null list hides.
    """
    return np.repeat(np.arange(len(column)), pc.list_value_length(column).fill_null(0).to_numpy())
