"""Cells, and sparse vectors of them.

A cell `(block, row, column)` stands for the joint feature vector that holds the features of one of an
example's rows in one column of a block of weights. Its score is `features[row] . W[:, column]`. Every
output, marginal and constraint is a sparse vector of cells with real coefficients.

A cell is packed into one integer, its key. Sorting keys brings together the cells that share a column,
and only those have a non-zero inner product.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from structsvm.arrays import Floats, Ints, gather, offsets
from structsvm.compiled import compiled, inlined
from structsvm.docstrings import documented

ROW_BITS = 27
COLUMN_BITS = 28
MAX_ROWS = 1 << ROW_BITS  # in one example
MAX_COLUMNS = 1 << COLUMN_BITS
MAX_BLOCKS = 1 << (63 - ROW_BITS - COLUMN_BITS)


def pack(block: Any, row: Any, column: Any) -> Any:
    """Return the key of a cell, or the keys of int64 arrays of cells."""
    return (((block << COLUMN_BITS) | column) << ROW_BITS) | row


def unpack(key: Any) -> tuple[Any, Any, Any]:
    """Return `(block, row, column)`."""
    return key >> (ROW_BITS + COLUMN_BITS), key & (MAX_ROWS - 1), (key >> ROW_BITS) & (MAX_COLUMNS - 1)


@inlined
def cell_key(block: int, row: int, column: int) -> int:
    """`pack`, for compiled code."""
    return (((block << COLUMN_BITS) | column) << ROW_BITS) | row


@inlined
def cell_of(key: int) -> tuple[int, int, int]:
    """`unpack`, for compiled code."""
    return key >> (ROW_BITS + COLUMN_BITS), key & (MAX_ROWS - 1), (key >> ROW_BITS) & (MAX_COLUMNS - 1)


@documented()
class CellVectors(NamedTuple):
    """Several sparse vectors: vector j has `coefs[starts[j]:starts[j + 1]]` at the matching `keys`.

    Parameters
    ----------
    starts : array
        Vector j has the places from `starts[j]` to `starts[j + 1]`.
    keys : array
        The cell at each place, as `pack` gives it.
    coefs : array
        Its coefficient.
    """

    starts: Ints
    keys: Ints
    coefs: Floats

    @classmethod
    def stack(cls, vectors: Sequence[tuple[Ints, Floats]]) -> "CellVectors":
        """Join `(keys, coefs)` pairs."""
        return cls(
            offsets([len(keys) for keys, _ in vectors]),
            np.concatenate([keys for keys, _ in vectors] + [np.empty(0, np.int64)]),
            np.concatenate([coefs for _, coefs in vectors] + [np.empty(0)]),
        )

    @classmethod
    def joined(cls, pieces: Sequence["CellVectors"]) -> "CellVectors":
        starts, keys, coefs = zip(*pieces)
        return cls(offsets(np.concatenate(list(map(np.diff, starts)))), np.concatenate(keys), np.concatenate(coefs))

    def is_well_formed(self, n_vectors: int) -> bool:
        """Say whether these are so many vectors, in arrays that compiled code can follow."""
        starts, keys, coefs = self
        kinds = [(getattr(array, "dtype", None), np.shape(array)) for array in self]
        if kinds != [(np.int64, (n_vectors + 1,)), (np.int64, (len(keys),)), (np.float64, (len(keys),))]:
            return False
        return bool(starts[0] == 0 and starts[-1] == len(coefs) and (starts[1:] >= starts[:-1]).all())

    def take(self, which: Ints) -> "CellVectors":
        positions, starts = gather(self.starts, which)
        return CellVectors(starts, self.keys[positions], self.coefs[positions])

    def scaled(self, factors: Floats) -> "CellVectors":
        """Multiply each vector by its own factor."""
        return self._replace(coefs=self.coefs * np.repeat(factors, np.diff(self.starts)))

    def minus(self, others: "CellVectors", which: Ints) -> "CellVectors":
        """Subtract `others[which[j]]` from vector j. The results have sorted, distinct keys and no zeros."""
        room = len(self.keys) + int((others.starts[which + 1] - others.starts[which]).sum())
        out = CellVectors(np.zeros(len(self.starts), np.int64), np.empty(room, np.int64), np.empty(room))
        _subtract(self, others, which, out)
        return CellVectors(out.starts, out.keys[: out.starts[-1]], out.coefs[: out.starts[-1]])


@compiled
def _subtract(vectors: CellVectors, others: CellVectors, which: Ints, out: CellVectors) -> None:
    for j in range(len(which)):
        first = end = out.starts[j]
        mine, theirs = vectors.starts[j], others.starts[which[j]]
        n_mine, n_theirs = vectors.starts[j + 1] - mine, others.starts[which[j] + 1] - theirs
        for k in range(max(n_mine, n_theirs)):
            # Outputs list their parts in a fixed order, so most shared cells cancel here, before the sort.
            if (
                k < min(n_mine, n_theirs)
                and vectors.keys[mine + k] == others.keys[theirs + k]
                and vectors.coefs[mine + k] == others.coefs[theirs + k]
            ):
                continue
            if k < n_mine:
                out.keys[end], out.coefs[end] = vectors.keys[mine + k], vectors.coefs[mine + k]
                end += 1
            if k < n_theirs:
                out.keys[end], out.coefs[end] = others.keys[theirs + k], -others.coefs[theirs + k]
                end += 1
        keys, coefs = out.keys[first:end], out.coefs[first:end]
        _shell_sort(keys, coefs)
        out.starts[j + 1] = first + _merge_repeats(keys, coefs)


@inlined
def _shell_sort(keys: Ints, coefs: Floats) -> None:
    stride = 1
    while stride < len(keys) // 9:
        stride = 3 * stride + 1
    while stride > 0:
        for k in range(stride, len(keys)):
            key, coef, place = keys[k], coefs[k], k
            while place >= stride and keys[place - stride] > key:
                keys[place], coefs[place] = keys[place - stride], coefs[place - stride]
                place -= stride
            keys[place], coefs[place] = key, coef
        stride //= 3


@inlined
def _merge_repeats(keys: Ints, coefs: Floats) -> int:
    """Sum the coefficients of equal neighbours and drop zeros, in place. Return the new length."""
    size, total = 0, 0.0
    for k in range(len(keys)):
        total += coefs[k]
        if k + 1 == len(keys) or keys[k + 1] != keys[k]:
            if total != 0.0:
                keys[size], coefs[size] = keys[k], total
                size += 1
            total = 0.0
    return size
