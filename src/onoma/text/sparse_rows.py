"""Sparse matrices in a form that kernels can read, and dot products between pairs of their rows."""

from typing import Any, NamedTuple

import numpy as np

from onoma.jit import kernel


class SparseRows(NamedTuple):
    """A sparse matrix in CSR layout, with the data types that the kernels are compiled for."""

    offsets: np.ndarray  # int64 [row + 1]
    column: np.ndarray  # int32
    value: np.ndarray  # float32, above 0

    @classmethod
    def from_matrix(cls, matrix: Any) -> "SparseRows":
        matrix = matrix.tocsr()
        arrays = (matrix.indptr, np.int64), (matrix.indices, np.int32), (matrix.data, np.float32)
        return cls(*(np.asarray(array, dtype) for array, dtype in arrays))


def compute_row_dots(matrix: SparseRows, other: SparseRows, rows: np.ndarray, other_rows: np.ndarray) -> np.ndarray:
    """Return the dot product of each pair of rows. Column indices must be sorted."""
    dots = np.zeros(len(rows), np.float32)
    _compute_row_dots(matrix, other, rows.astype(np.int64), other_rows.astype(np.int64), dots)
    return dots


@kernel
def _compute_row_dots(
    matrix: SparseRows, other: SparseRows, rows: np.ndarray, other_rows: np.ndarray, dots: np.ndarray
) -> None:
    for pair in range(len(rows)):
        i, j = matrix.offsets[rows[pair]], other.offsets[other_rows[pair]]
        while i < matrix.offsets[rows[pair] + 1] and j < other.offsets[other_rows[pair] + 1]:
            column, other_column = matrix.column[i], other.column[j]
            if column == other_column:
                dots[pair] += matrix.value[i] * other.value[j]
            i, j = i + (column <= other_column), j + (other_column <= column)
