"""Picks the best entries of each row of dense and sparse matrices."""

import numpy as np
from scipy import sparse


def top_columns(values: np.ndarray, k: int) -> np.ndarray:
    """Returns the (rows, at most k) columns of each row's largest values, best first."""
    if k < values.shape[1]:
        columns = np.sort(np.argpartition(values, -k, axis=1)[:, -k:], axis=1)
    else:
        columns = np.broadcast_to(np.arange(values.shape[1]), values.shape)
    order = np.argsort(-np.take_along_axis(values, columns, axis=1), axis=1, kind="stable")
    return np.take_along_axis(columns, order, axis=1)


def entry_rows(matrix: sparse.csr_array) -> np.ndarray:
    """Returns the row of each stored entry."""
    return np.repeat(np.arange(len(matrix.indptr) - 1), np.diff(matrix.indptr))


def places(groups: np.ndarray) -> np.ndarray:
    """Returns each item's place in its group, from 0, given the groups in ascending order."""
    return np.arange(len(groups)) - np.searchsorted(groups, groups)


def top_entries(matrix: sparse.csr_array, k: int) -> sparse.csr_array:
    """Keeps each row's k largest stored entries. Ties go to the lower column."""
    rows = entry_rows(matrix)
    kept = np.lexsort((matrix.indices, np.negative(matrix.data), rows))[places(rows) < k]
    return sparse.csr_array((matrix.data[kept], (rows[kept], matrix.indices[kept])), shape=matrix.shape)


def from_columns(values: np.ndarray, columns: np.ndarray, width: int) -> sparse.csr_array:
    """Returns the matrix that holds `values[i, j]` at `[i, columns[i, j]]`, zeros included."""
    starts = np.arange(len(values) + 1) * values.shape[1]
    return sparse.csr_array((values.ravel(), columns.ravel(), starts), shape=(len(values), width)).sorted_indices()


def unit_sums(matrix: sparse.csr_array) -> sparse.csr_array:
    """Scales each row to sum to 1. An empty row stays empty."""
    sums = np.maximum(matrix.sum(axis=1), 1e-30)
    return sparse.csr_array((matrix.data / sums[entry_rows(matrix)], matrix.indices, matrix.indptr), shape=matrix.shape)


def entries_in(matrix: sparse.csr_array, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the row, the place among `columns` and the value of each entry in them, far quicker than slicing."""
    place = np.full(max(matrix.indices.max(initial=0), columns.max(initial=0)) + 1, -1)
    place[columns] = np.arange(len(columns))
    is_kept = (found := place[matrix.indices]) >= 0
    return entry_rows(matrix)[is_kept], found[is_kept], matrix.data[is_kept]
