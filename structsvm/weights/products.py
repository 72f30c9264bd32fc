"""The three operations through which solvers reach the weights: score, add and inner product.

Each takes the cells of one example. Feature f and column c of a block have their weight at
`weight_at + c * column_stride + f * feature_stride`; or, in a listed block, at the slot of feature `weight_at + f`.
"""

from typing import NamedTuple

import numpy as np

from structsvm.arrays import Array, Floats, Ints
from structsvm.compiled import compiled, inlined, prefetch
from structsvm.weights.cells import ROW_BITS, CellVectors, cell_of
from structsvm.weights.row_sums import sum_rows
from structsvm.weights.slots import WIDTH, add_row, position_of

# How a block stores its rows of features.
CONSTANT = 0  # every row is the single feature 1
DENSE = 1
SPARSE = 2
INDICATOR = 3  # sparse, and every stored value is 1
KERNEL = 4  # a column holds each row's score, then its coefficient; adding leaves the scores to the caller
GRAM = 5  # likewise, with the rows' Gram matrix as the values, so that adding updates the scores

LISTED = -1  # in place of a feature stride: the block is sparse, and its weights are in `slots`

_CACHED_WEIGHTS = 1 << 17
_FIRST_ROWS, _PREFETCHED_COLUMNS = 64, 32

LAYOUT = np.dtype(
    [
        (field, np.int64)
        for field in (
            "storage",
            "n_features",
            "weight_at",
            "column_stride",
            "feature_stride",
            "indptr_at",
            "indices_at",
            "values_at",
        )
    ]
)


class Pool(NamedTuple):
    """The features of every block, pooled so that one compiled signature serves all structures."""

    layout: Array  # (blocks,) of LAYOUT
    first_row: Ints  # (examples + 1, blocks)
    indptr: Ints
    indices: Array  # uint32
    values: Floats
    heads: Array = np.empty(0, np.int32)  # these two are those of `Slots`
    links: Array = np.empty((0, 8), np.int32)


@inlined
def _row_dot(pool: Pool, block: int, row: int, vector: Floats, stride: int) -> float:
    """Return `features[row] . vector[::stride]`."""
    at = pool.layout[block]
    if at.storage == CONSTANT:
        return vector[0]
    if at.storage >= KERNEL:
        return vector[row]
    total = 0.0
    if at.storage == DENSE:
        values = pool.values[at.values_at + row * at.n_features :]
        for f in range(at.n_features):
            total += values[f] * vector[f]
        return total
    first, last = pool.indptr[at.indptr_at + row], pool.indptr[at.indptr_at + row + 1]
    indices, step = pool.indices[at.indices_at + first :], np.uint64(stride)
    if at.storage == INDICATOR:
        for k in range(last - first):
            total += vector[indices[k] * step]
    else:
        values = pool.values[at.values_at + first :]
        for k in range(last - first):
            total += values[k] * vector[indices[k] * step]
    return total


@inlined
def _row_add(pool: Pool, block: int, row: int, coef: float, vector: Floats, stride: int, keep: float) -> None:
    """Set `vector[::stride] = keep * vector[::stride] + coef * features[row]` at the row's features."""
    at = pool.layout[block]
    if at.storage == CONSTANT:
        vector[0] = keep * vector[0] + coef
    elif at.storage == DENSE or at.storage >= KERNEL:
        values = pool.values[at.values_at + row * at.n_features :]
        for f in range(at.n_features if at.storage != KERNEL else 0):
            vector[f] = keep * vector[f] + coef * values[f]
        if at.storage != DENSE:
            vector[at.n_features + row] = keep * vector[at.n_features + row] + coef
    else:
        first, last = pool.indptr[at.indptr_at + row], pool.indptr[at.indptr_at + row + 1]
        indices, step = pool.indices[at.indices_at + first :], np.uint64(stride)
        if at.storage == INDICATOR:
            for k in range(last - first):
                vector[indices[k] * step] = keep * vector[indices[k] * step] + coef
        else:
            values = pool.values[at.values_at + first :]
            for k in range(last - first):
                vector[indices[k] * step] = keep * vector[indices[k] * step] + coef * values[k]


@compiled
def _visit_listed(pool: Pool, block: int, row: int, column: int, coef: float, weights: Floats) -> float:
    """Return a cell's score, and add `coef` times its features to the weights, whose slots must be reserved."""
    at, total = pool.layout[block], 0.0
    for k in range(pool.indptr[at.indptr_at + row], pool.indptr[at.indptr_at + row + 1]):
        position = position_of(pool.heads, pool.links, at.weight_at + pool.indices[at.indices_at + k], column)
        if 0 <= position < len(weights):
            value = 1.0 if at.storage == INDICATOR else pool.values[at.values_at + k]
            total += value * weights[position]
            if coef != 0.0:
                weights[position] += coef * value
    return total


@inlined
def score_cell(pool: Pool, block: int, row: int, column: int, weights: Floats) -> float:
    """Here and in the next two, `row` counts among all the rows of the block."""
    at = pool.layout[block]
    if at.feature_stride == LISTED:
        return _visit_listed(pool, block, row, column, 0.0, weights)
    return _row_dot(pool, block, row, weights[at.weight_at + column * at.column_stride :], at.feature_stride)


@inlined
def add_cell(pool: Pool, block: int, row: int, column: int, coef: float, weights: Floats) -> None:
    at = pool.layout[block]
    if at.feature_stride == LISTED:
        _visit_listed(pool, block, row, column, coef, weights)
        return
    _row_add(pool, block, row, coef, weights[at.weight_at + column * at.column_stride :], at.feature_stride, 1.0)


@inlined
def score_columns(pool: Pool, block: int, row: int, first: int, weights: Floats, out: Floats) -> None:
    """Fill `out` with the scores of a row's cells, from column `first` on."""
    at = pool.layout[block]
    if at.storage == CONSTANT:
        table = weights[at.weight_at + first :]
        for c in range(len(out)):
            out[c] = table[c]
        return
    if at.storage != SPARSE and at.storage != INDICATOR:
        for c in range(len(out)):
            out[c] = score_cell(pool, block, row, first + c, weights)
        return
    begin, end = pool.indptr[at.indptr_at + row], pool.indptr[at.indptr_at + row + 1]
    if at.storage == INDICATOR and at.feature_stride != LISTED:
        own = pool.indices[at.indices_at + begin : at.indices_at + end]
        sum_rows(weights[at.weight_at + first :], own, at.feature_stride, out)
        return
    for c in range(len(out)):
        out[c] = 0.0
    if at.feature_stride == LISTED:
        for k in range(begin, end):
            value = 1.0 if at.storage == INDICATOR else pool.values[at.values_at + k]
            add_row(pool.heads, pool.links, at.weight_at + pool.indices[at.indices_at + k], value, weights, first, out)
        return
    indices, table, stride = pool.indices[at.indices_at :], weights[at.weight_at + first :], at.feature_stride
    for k in range(begin, end):
        value, w0 = pool.values[at.values_at + k], table[indices[k] * stride :]
        for c in range(len(out)):
            out[c] += value * w0[c]


@inlined
def _prefetch_row(pool: Pool, block: int, row: int, column: int, n_columns: int, weights: Floats) -> None:
    """Sparse features scatter over far more weights than the cache holds, and waiting for them is the main cost."""
    at = pool.layout[block]
    if at.feature_stride == LISTED:
        for k in range(pool.indptr[at.indptr_at + row], pool.indptr[at.indptr_at + row + 1]):
            head = pool.heads[at.weight_at + pool.indices[at.indices_at + k]]
            if head >= 0:
                prefetch(weights, head + column)
            else:  # a chunk's weights are as far from the end of the weights as it is from the end of the links
                prefetch(pool.links, -8 * head)
                prefetch(weights, len(weights) - WIDTH * (len(pool.links) + head))
    elif (at.storage == SPARSE or at.storage == INDICATOR) and len(weights) > _CACHED_WEIGHTS:
        for k in range(pool.indptr[at.indptr_at + row], pool.indptr[at.indptr_at + row + 1]):
            first = at.weight_at + column + pool.indices[at.indices_at + k] * at.feature_stride
            for line in range((n_columns + 14) // 8):
                prefetch(weights, first + min(8 * line, n_columns - 1))


@inlined
def prefetch_offsets(pool: Pool, example: int) -> None:
    """Ask for the offsets of an example's first rows in block 0."""
    first = pool.first_row[example, 0]
    for row in range(first, min(pool.first_row[example + 1, 0], first + _FIRST_ROWS) + 1, 8):
        prefetch(pool.indptr, pool.layout[0].indptr_at + row)


@inlined
def prefetch_features(pool: Pool, example: int, keys: Ints) -> None:
    """Ask for the indices of the sparse features of some cells."""
    for key in keys:
        block, row, _ = cell_of(key)
        at = pool.layout[block]
        if at.storage == SPARSE or at.storage == INDICATOR:
            row += at.indptr_at + pool.first_row[example, block]
            for entry in range(pool.indptr[row], pool.indptr[row + 1] + 15, 16):
                prefetch(pool.indices, at.indices_at + entry)


@compiled
def score_cells(pool: Pool, example: int, keys: Ints, weights: Floats, out: Floats) -> None:
    """Set `out[k]` to the score of cell `keys[k]`."""
    for k in range(len(keys) if len(weights) > _CACHED_WEIGHTS else 0):
        block, row, column = cell_of(keys[k])
        _prefetch_row(pool, block, pool.first_row[example, block] + row, column, 1, weights)
    for k in range(len(keys)):
        block, row, column = cell_of(keys[k])
        out[k] = score_cell(pool, block, pool.first_row[example, block] + row, column, weights)


@compiled
def add_cells(pool: Pool, example: int, keys: Ints, coefs: Floats, scale: float, weights: Floats) -> None:
    """Add `scale` times the cell vector `(keys, coefs)` to the weights."""
    for k in range(len(keys)):
        if coefs[k] != 0.0:
            block, row, column = cell_of(keys[k])
            add_cell(pool, block, pool.first_row[example, block] + row, column, scale * coefs[k], weights)


@compiled
def inner_cells(pool: Pool, example: int, keys: Ints, coefs: Floats, zeros: Floats, out: Floats) -> None:
    """Set `out[k]` to the inner product of cell `keys[k]` with the cell vector `(keys, coefs)`.

    The keys are sorted. The vector is spread out one column at a time in `zeros`, which has room for the
    features of any block and is left as it was found.
    """
    first = 0
    while first < len(keys):
        block = cell_of(keys[first])[0]
        base = pool.first_row[example, block]
        last, touched = first, False
        while last < len(keys) and keys[last] >> ROW_BITS == keys[first] >> ROW_BITS:
            if coefs[last] != 0.0:
                _row_add(pool, block, base + cell_of(keys[last])[1], coefs[last], zeros, 1, 1.0)
                touched = True
            last += 1
        for k in range(first, last):
            out[k] = _row_dot(pool, block, base + cell_of(keys[k])[1], zeros, 1) if touched else 0.0
        for k in range(first, last):
            if coefs[k] != 0.0:
                _row_add(pool, block, base + cell_of(keys[k])[1], 0.0, zeros, 1, 0.0)
        first = last


@compiled
def score_vectors(
    pool: Pool, examples: Ints, vectors: CellVectors, weights: Floats, scratch: Floats, out: Floats
) -> None:
    """Set `out[j]` to the score of vector j, which belongs to `examples[j]`."""
    for j in range(len(examples)):
        first, last = vectors.starts[j], vectors.starts[j + 1]
        score_cells(pool, examples[j], vectors.keys[first:last], weights, scratch)
        total = 0.0
        for k in range(last - first):
            total += vectors.coefs[first + k] * scratch[k]
        out[j] = total


@compiled
def add_vectors(pool: Pool, examples: Ints, vectors: CellVectors, scales: Floats, weights: Floats) -> None:
    """Add `scales[j]` times vector j, which belongs to `examples[j]`, to the weights."""
    for j in range(len(examples)):
        first, last = vectors.starts[j], vectors.starts[j + 1]
        add_cells(pool, examples[j], vectors.keys[first:last], vectors.coefs[first:last], scales[j], weights)


@compiled
def score_rows(pool: Pool, block: int, rows: Ints, weights: Floats, out: Floats) -> None:
    """Set `out` (rows, columns) to the scores of the rows' cells."""
    at = pool.layout[block]
    if at.storage == INDICATOR and at.feature_stride != LISTED:
        _sum_indicated(pool.indptr[at.indptr_at :], pool.indices[at.indices_at :], rows, weights[at.weight_at :], out)
        return
    for r in range(len(rows)):
        _prefetch_row(pool, block, rows[min(r + 2, len(rows) - 1)], 0, min(out.shape[1], 64), weights)
        score_columns(pool, block, rows[r], 0, weights, out[r])


@inlined
def _sum_indicated(indptr: Ints, indices: Array, rows: Ints, table: Floats, out: Floats) -> None:
    """Nearly all scoring comes to this, so it has a loop of its own, which asks for each next row's weights."""
    n_columns = out.shape[1]
    last = min(n_columns, _PREFETCHED_COLUMNS) - 1
    for r in range(len(rows)):
        if len(table) > _CACHED_WEIGHTS:
            later = np.uint64(rows[min(r + 1, len(rows) - 1)])
            for k in range(np.uint64(indptr[later]), np.uint64(indptr[later + np.uint64(1)])):
                first = indices[k] * n_columns
                prefetch(table, first)
                if last:
                    prefetch(table, first + last // 2)
                    prefetch(table, first + last)
        row = np.uint64(rows[r])
        sum_rows(table, indices[indptr[row] : indptr[row + np.uint64(1)]], n_columns, out[r])


@compiled
def sum_of_squares(weights: Array) -> float:
    total = 0.0
    for k in range(len(weights)):
        total += np.float64(weights[k]) ** 2
    return total
