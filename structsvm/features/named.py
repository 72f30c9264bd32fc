"""Named features: a row is a list of strings, or a dict.

In a dict, a number or a boolean is the value of the feature of that name. A string `value` switches on the
feature `name=value`, and so does each of a list of strings. A vector gives the features `name[0]`, `name[1]`
and so on, and a dict within a dict gives `name:inner`.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import chain
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from structsvm.arrays import Array, Floats, Ints, Matrix, offsets, piece_at
from structsvm.compiled import compiled
from structsvm.errors import ExampleError
from structsvm.features.name_templates import Templated
from structsvm.features.numeric import check_finite, indicators, place, with_constant
from structsvm.features.vocabulary import Buckets, Vocabulary
from structsvm.weights.blocks import Rows

_NAMES_AT_ONCE = 1 << 15  # few enough to stay in the processor's cache
_COLLECTIONS = (list, tuple, set, frozenset, np.ndarray)
_NUMBERS = (bool, float, int, np.bool_, Real)


def is_named(row: Any) -> bool | None:
    """Say whether a row of features is named or numeric; None if it is empty, and could be either."""
    if isinstance(row, Mapping | str):
        return True
    if isinstance(row, _COLLECTIONS) and getattr(row, "shape", None) != ():
        return isinstance(next(iter(row)), str) if len(row) else None
    return False


def from_pandas(table: Any) -> Any:
    """Return a table's values. One with text in it has named features, which need their columns' names."""
    if not hasattr(table, "to_numpy"):
        return table
    values = table.to_numpy()
    if values.ndim == 2 and values.dtype == object and any(isinstance(value, str) for value in values.flat):
        return [dict(zip(map(str, table.columns), row)) for row in values]
    return values


def index_rows(
    examples: Sequence[Any], vocabulary: Vocabulary | Buckets, learn: bool, intercept: bool, first_example: int = 0
) -> Rows:
    """Turn each example's named rows into a sparse matrix.

    New names are added to `vocabulary` when learning, and are ignored otherwise. The examples are taken a few
    at a time, so a sequence that makes them on demand never has all its strings in memory.
    """
    if isinstance(examples, Templated):
        return _index_templated(examples, vocabulary, learn, intercept)
    lengths: list[int] = []
    pieces, waiting, n_names = [], [], 0
    for index, x in enumerate(examples):
        if not isinstance(x, list | tuple | np.ndarray):
            raise ExampleError(
                first_example + index, None, f"expected a sequence of named rows, got {type(x).__name__}"
            )
        lengths.append(len(x))
        waiting.append(x)
        n_names += len(x) * (len(x[0]) if len(x) and hasattr(x[0], "__len__") else 1)
        if n_names > _NAMES_AT_ONCE or index == len(examples) - 1:
            pieces.append(_Piece(waiting, first_example + len(lengths) - len(waiting)).indexed(vocabulary, learn))
            waiting, n_names = [], 0
    indptr = offsets(np.concatenate([np.empty(0, np.int64), *(np.diff(piece.indptr) for piece in pieces)]))
    indices = np.concatenate([np.empty(0, np.int32), *(piece.indices for piece in pieces)], dtype=np.int32)
    values = np.concatenate([np.empty(0), *(piece.data for piece in pieces)])
    narrow = indptr.astype(np.int32) if indptr[-1] + len(indptr) < 2**31 else indptr
    matrix = sparse.csr_array((values, indices, narrow), shape=(len(indptr) - 1, len(vocabulary)))
    check_finite(matrix, starts := offsets(lengths), first_example)
    return Rows(with_constant(matrix) if intercept else matrix, starts)


def _index_templated(examples: Templated, vocabulary: Vocabulary | Buckets, learn: bool, intercept: bool) -> Rows:
    lengths, indices, sizes, width = [], [], [], len(examples.templates)
    for tokens in examples.hashed():
        columns = vocabulary.columns_of(tokens.hashes, learn, tokens.names)
        sizes.append(np.empty(len(columns) // width, np.int64))
        kept = np.empty(len(columns) + len(sizes[-1]), np.int32)
        indices.append(kept[: _keep_known(columns, width, intercept, kept, sizes[-1])])
        lengths.append(tokens.lengths)
    flat, indptr = np.concatenate(indices), offsets(np.concatenate(sizes))
    if intercept:
        flat[indptr[1:] - 1] = len(vocabulary)
    return Rows(indicators(flat, indptr, len(vocabulary) + intercept), offsets(np.concatenate(lengths)))


@compiled
def _keep_known(columns: Array, width: int, n_spare: int, kept: Array, sizes: Ints) -> int:
    """Copy the columns that are not -1, row by row, with some spare places after each. Return the length."""
    end = 0
    for row in range(len(sizes)):
        first = end
        for column in columns[row * width : (row + 1) * width]:
            kept[end] = column
            end += column >= 0
        end += n_spare
        sizes[row] = end - first
    return end


class _Piece:
    """The rows of a few examples, as flat lists. Vectors are kept apart, so that each name is looked up once."""

    def __init__(self, examples: list[Any], first_example: int) -> None:
        self._starts, self._first_example = offsets([len(x) for x in examples]), first_example
        self._vectors: dict[tuple[str, int], dict[int, Floats]] = {}  # by name and length, then by row
        self._values: list[float] = []  # empty if all are 1
        rows = list(chain.from_iterable(examples))
        if set(map(type, rows)) <= {list, tuple}:
            self._names = list(chain.from_iterable(rows))
            self._indptr = offsets(np.fromiter(map(len, rows), np.int64, len(rows)))
            return
        self._names, self._ends = [], [0]
        for index, row in enumerate(rows):
            try:
                self._add_row(row)
            except ValueError as error:
                raise ExampleError(*self._place(index), f"{error}") from None
            except OverflowError:
                raise ExampleError(*self._place(index), "a feature is too large for a float") from None
            self._ends.append(len(self._names))
        self._indptr = np.array(self._ends)

    def indexed(self, vocabulary: Vocabulary | Buckets, learn: bool) -> Matrix:
        try:
            columns = vocabulary.columns(self._names, learn)
        except TypeError:
            position, name = next(pair for pair in enumerate(self._names) if not isinstance(pair[1], str))
            where = self._place(piece_at(self._indptr, position)[0])
            raise ExampleError(*where, f"a named feature must be a string, got {name!r}") from None
        matrix = _known(
            np.array(self._values) if self._values else np.ones(len(columns), np.int8), columns, self._indptr
        )
        for (name, length), vectors in self._vectors.items():
            columns = vocabulary.columns([f"{name}[{k}]" for k in range(length)], learn)
            sizes = length * np.bincount(list(vectors), minlength=matrix.shape[0])
            dense = _known(np.concatenate(list(vectors.values())), np.tile(columns, len(vectors)), offsets(sizes))
            matrix = _side_by_side(matrix, dense)
        return matrix

    def _place(self, row: int) -> tuple[int, int | None]:
        return place(self._starts, row, self._first_example)

    def _add_row(self, row: Any) -> None:
        if isinstance(row, dict | Mapping):
            self._add_items(row, "")
        elif isinstance(row, _COLLECTIONS) and getattr(row, "shape", None) != ():
            self._names.extend(_in_order(row))
            self._values += [1.0] * len(row)
        else:
            hint = f"; write [{row!r}] for a single feature" if isinstance(row, str) else ""
            raise ValueError(f"named features are a list of strings or a dict, got {row!r}{hint}")

    def _add_items(self, row: Mapping[Any, Any], prefix: str) -> None:
        names, values = self._names, self._values
        for name, value in row.items():
            if isinstance(value, str):
                names.append(f"{prefix}{name}={value}")
                values.append(1.0)
            elif not isinstance(value, _NUMBERS):
                self._add_compound(f"{prefix}{name}", value)
            elif not math.isfinite(value):
                raise ValueError(f"feature {name!r} is {value}; features must not be NaN or infinite")
            elif value:
                names.append(f"{prefix}{name}" if prefix else name)
                values.append(float(value))

    def _add_compound(self, name: str, value: Any) -> None:
        if isinstance(value, Mapping):
            return self._add_items(value, f"{name}:")
        if isinstance(value, _COLLECTIONS) and is_named(value) is not False and all(isinstance(v, str) for v in value):
            return self._add_row([f"{name}={item}" for item in _in_order(value)])
        vector = np.asarray(value if not isinstance(value, list | tuple) or all(map(np.isscalar, value)) else None)
        if vector.ndim != 1 or vector.dtype.kind not in "biuf":
            raise ValueError(
                f"feature {name!r} must be a number, a boolean, a string, a list of strings, a vector or a dict, "
                f"got {value!r}"
            )
        if not np.isfinite(vector).all():
            raise ValueError(f"the vector {name!r} has a NaN or infinite value")
        vectors, row = self._vectors.setdefault((name, len(vector)), {}), len(self._ends) - 1
        vectors[row] = 1.0 * vectors[row] + vector if row in vectors else vector


def _in_order(names: Any) -> Any:
    """A set's order changes from one process to the next, and a fit must repeat exactly."""
    return sorted(names, key=str) if isinstance(names, set | frozenset) else names


def _known(values: Array, columns: Array, indptr: Ints) -> Matrix:
    """Return a matrix of any width, without the entries whose column is -1."""
    if columns.min(initial=0) < 0:
        known = columns >= 0
        values, columns, indptr = values[known], columns[known], offsets(known)[indptr]
    return sparse.csr_array((values, columns, indptr.astype(np.int32)), shape=(len(indptr) - 1, 2**31 - 1))


def _side_by_side(left: Matrix, right: Matrix) -> Matrix:
    """Return the sum, with each row's entries from `right` after its own."""
    places = np.repeat(left.indptr[1:], np.diff(right.indptr))
    values, columns = (
        np.insert(left.data.astype(np.float64), places, right.data),
        np.insert(left.indices, places, right.indices),
    )
    return sparse.csr_array((values, columns, left.indptr + right.indptr), shape=left.shape)
