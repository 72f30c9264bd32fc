"""Dense and sparse feature matrices: checking them, and stacking those of many examples."""

import copy
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import sparse

from structsvm.arrays import Array, Ints, Matrix, offsets, piece_at
from structsvm.errors import ExampleError
from structsvm.weights.blocks import Rows

_ONES = np.broadcast_to(np.int8(1), (1 << 31) - 1)


def stack_matrices(
    matrices: Sequence[Any], n_features: int | None, intercept: bool, first_example: int, flat: bool = False
) -> Rows:
    """Stack one (rows, features) matrix per example, and append the constant feature if asked to.

    The result is sparse if any matrix is. `n_features=None` takes the width of the first matrix with a row.
    With `flat`, each row is an example of its own.
    """
    matrices = [_as_matrix(matrix, index) for index, matrix in enumerate(matrices, first_example)]
    starts = offsets([matrix.shape[0] for matrix in matrices])
    filled = [matrix for matrix in matrices if matrix.shape[0]]
    if n_features is None:
        if not filled:
            raise ValueError("every example is empty: there are no features to learn from")
        n_features = filled[0].shape[1]
    for index, matrix in enumerate(matrices, first_example):
        if matrix.shape[0] and matrix.shape[1] != n_features:
            raise ExampleError(index, None, f" has {matrix.shape[1]} features, expected {n_features}")
    starts = np.arange(starts[-1] + 1) if flat else starts

    if all(type(matrix) is np.ndarray for matrix in filled):
        stacked = np.empty((starts[-1], n_features + intercept))
        stacked[:, n_features:] = 1.0
        if filled:
            np.concatenate(filled, out=stacked[:, :n_features], casting="unsafe")
    else:
        stacked = _stack_sparse([m if sparse.issparse(m) else sparse.csr_array(m) for m in filled])
        check_indices(stacked, starts, first_example)
        stacked = with_constant(stacked) if intercept else stacked
    check_finite(stacked, starts, first_example)
    return Rows(stacked, starts)


def _as_matrix(x: Any, index: int) -> Matrix:
    if type(x) is not np.ndarray:
        try:
            x = x.tocsr() if sparse.issparse(x) else np.asarray(x)
        except ValueError:
            raise ExampleError(index, None, "its rows of features differ in length") from None
    if x.ndim != 2 and x.shape != (0,):
        raise ExampleError(index, None, f"expected a 2-D array of rows by features, got shape {x.shape}")
    if x.dtype.kind == "O":
        try:
            return x.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise ExampleError(index, None, f"features must be real numbers ({error})") from None
    if x.dtype.kind not in "biuf" and x.size:
        raise ExampleError(index, None, f"features must be real numbers, got dtype {x.dtype}")
    return x


def _stack_sparse(matrices: Sequence[Matrix]) -> Matrix:
    counts = np.concatenate([np.diff(matrix.indptr) for matrix in matrices])
    values = np.concatenate([matrix.data[: matrix.nnz] for matrix in matrices], dtype=np.float64)
    indices = np.concatenate([matrix.indices[: matrix.nnz] for matrix in matrices])
    return sparse.csr_array((values, indices, offsets(counts)), shape=(len(counts), matrices[0].shape[1]))


def indicators(indices: Array, indptr: Array, n_features: int) -> Matrix:
    """Return a CSR matrix whose values are all 1, and take no memory. The caller vouches for the int32 indices."""
    if len(indices) >= 1 << 31:
        raise ValueError("the examples have over 2^31 features in all: use fewer")
    matrix = copy.copy(_empty(len(indptr) - 1, n_features))  # SciPy's checks would take as long as tagging a sentence
    matrix.indptr, matrix.indices = indptr.astype(np.int32, copy=False), indices
    matrix.data = _ONES[: len(indices)]
    return matrix


@lru_cache(maxsize=256)
def _empty(n_rows: int, n_features: int) -> Matrix:
    matrix = sparse.csr_array((n_rows, n_features), dtype=np.int8)
    matrix.indptr = None
    return matrix


def with_constant(matrix: Matrix) -> Matrix:
    """Append a column of ones to a CSR matrix."""
    n_rows, n_features = matrix.shape
    ends = matrix.indptr[1:]
    return sparse.csr_array(
        (
            np.insert(matrix.data, ends, 1.0),
            np.insert(matrix.indices, ends, n_features),
            matrix.indptr + np.arange(n_rows + 1, dtype=matrix.indptr.dtype),
        ),
        shape=(n_rows, n_features + 1),
    )


def check_indices(matrix: Matrix, starts: Ints, first_example: int) -> None:
    """scipy builds a CSR matrix from any indices, and compiled code would follow them."""
    bad_rows, indices = np.flatnonzero(np.diff(matrix.indptr) < 0), matrix.indices
    if len(bad_rows) or indices.min(initial=0) < 0 or indices.max(initial=-1) >= matrix.shape[1]:
        bad_entries = np.flatnonzero((indices < 0) | (indices >= matrix.shape[1]))
        row = bad_rows[0] if len(bad_rows) else piece_at(matrix.indptr, bad_entries[0])[0]
        raise ExampleError(*place(starts, row, first_example), "the sparse matrix has an index out of range")


def check_finite(matrix: Matrix, starts: Ints, first_example: int) -> None:
    values = matrix.data if sparse.issparse(matrix) else matrix.ravel()
    with np.errstate(over="ignore", invalid="ignore"):
        if np.isfinite(values @ values):
            return
    position = int(np.argmax(np.nan_to_num(np.abs(values), nan=np.inf, posinf=np.inf)))
    if sparse.issparse(matrix):
        row, feature = piece_at(matrix.indptr, position)[0], matrix.indices[position]
    else:
        row, feature = divmod(position, matrix.shape[1])
    raise ExampleError(
        *place(starts, row, first_example),
        f"feature {feature} is {values[position]}; features must not be NaN, infinite or too large to square",
    )


def place(starts: Ints, row: int, first_example: int) -> tuple[int, int | None]:
    """Return the example of a row of stacked features, and the row's position unless it is alone there."""
    example, position = piece_at(starts, row)
    return first_example + example, None if starts[example + 1] - starts[example] == 1 else position
