"""How a hypergraph is stored, and the pass that scores its items.

An item is a set of derivations, known by its number: `EMPTY`, `IMPOSSIBLE`, the cells of the tables, and then the
outputs of each step in turn. A step makes (rows, columns) new items, each from the same number of alternatives:

    value[first + row * columns + column] = max_k (value[left(row, column, k)] + value[right(row, column, k)])

The two terms `left` and `right` are item numbers, stored as `pool[start + places . index] + strides . index`. An axis
along which they form a progression has a stride and takes no room in the pool.
"""

import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic, models, register_model

from structsvm.arrays import Array, Floats, Ints
from structsvm.compiled import compiled, inlined

EMPTY, IMPOSSIBLE, FIRST_CELL = 0, 1, 2
WIDTH = 16  # of a SIMD vector. Item values have this much slack at the end, as vectors run past a row.

STEP = np.dtype([(name, np.int32) for name in ("first", "rows", "columns", "alternatives")])
TERM = np.dtype(
    [("start", np.int32)]
    + [(f"{axis}_{kind}", np.int32) for axis in ("row", "column", "alternative") for kind in ("place", "stride")]
)


class Hypergraph(NamedTuple):
    """Every derivation of a recurrence, for tables of given shapes."""

    blocks: Ints  # (blocks, 3): the first item, rows and columns of each table
    steps: Array
    terms: Array  # (steps, 2)
    pool: Array
    first_output: int  # the items before it are made by no step
    n_items: int
    root: int
    n_edges: int
    longest: int  # the most cells in a derivation

    @property
    def shapes(self) -> tuple[tuple[int, int], ...]:
        return tuple((rows, columns) for _, rows, columns in self.blocks.tolist())

    @property
    def n_bytes(self) -> int:
        return sum(field.nbytes for field in self if isinstance(field, np.ndarray))

    def checksum(self) -> int:
        """Return a CRC-32 of the graph that is the same in every process."""
        return zlib.crc32(b"".join(array.tobytes() for array in self[:4]), self.root)


def item_values(n_items: int, fill: float = 0.0) -> Floats:
    """Return room for the value of each item."""
    values = np.full(n_items + WIDTH, fill)
    values[EMPTY], values[IMPOSSIBLE] = 0.0, -np.inf
    return values


_VECTOR, _WORD = ir.VectorType(ir.DoubleType(), WIDTH), ir.IntType(32)


class _VectorType(numba.types.Type):
    """`WIDTH` floats in registers. numba does not vectorise a maximum by itself while infinities keep their meaning."""


register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))
_vector = _VectorType("structsvm_vector")


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), _VECTOR.as_pointer())


def _emit_load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.load(_pointer(context, builder, signature, arguments), align=8)


def _emit_store(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    builder.store(arguments[2], _pointer(context, builder, signature, arguments), align=8)


def _emit_repeat(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    first = builder.insert_element(_VECTOR(ir.Undefined), arguments[0], _WORD(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_WORD, WIDTH)(None))


def _emit_raise(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    sums = builder.fadd(arguments[1], arguments[2])
    return builder.select(builder.fcmp_ordered(">", sums, arguments[0]), sums, arguments[0])


def _emit_largest(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    most = arguments[0]
    for bit in reversed(range(WIDTH.bit_length() - 1)):
        other = builder.shuffle_vector(most, most, ir.VectorType(_WORD, WIDTH)([n ^ (1 << bit) for n in range(WIDTH)]))
        most = builder.select(builder.fcmp_ordered(">", other, most), other, most)
    return builder.extract_element(most, _WORD(0))


_Intrinsic = Callable[..., Any]
_load: _Intrinsic = intrinsic(lambda _, values, at: (_vector(values, numba.int64), _emit_load))
_store: _Intrinsic = intrinsic(lambda _, values, at, vector: (numba.void(values, numba.int64, vector), _emit_store))
_repeat: _Intrinsic = intrinsic(lambda _, value: (_vector(numba.float64), _emit_repeat))
_raise_to_sum: _Intrinsic = intrinsic(lambda _, most, left, right: (_vector(most, left, right), _emit_raise))
_largest: _Intrinsic = intrinsic(lambda _, vector: (numba.float64(vector), _emit_largest))

Run = tuple[int, int, int, int]  # a term of one output: its place in the pool and its offset, each with its stride


@inlined
def _run(term: Any, row: int, column: int) -> Run:
    place = term.start + row * term.row_place + column * term.column_place
    return place, term.alternative_place, row * term.row_stride + column * term.column_stride, term.alternative_stride


@inlined
def runs(graph: Hypergraph, s: int, row: int, column: int) -> tuple[Run, Run]:
    """Return the left and right terms of one output of step `s`."""
    return _run(graph.terms[s, 0], row, column), _run(graph.terms[s, 1], row, column)


@inlined
def item_at(graph: Hypergraph, run: Run, k: int) -> Any:
    """Return a term's item in alternative `k`. It is unsigned, which spares the test for a negative index."""
    return np.uint64(graph.pool[np.uint64(run[0] + k * run[1])] + run[2] + k * run[3])


@inlined
def step_of(graph: Hypergraph, item: int) -> int:
    """Return the step that makes an item, which must be an output."""
    low, high = 0, len(graph.steps)
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if graph.steps[middle].first <= item else (low, middle)
    return low


@inlined
def _vector_at(graph: Hypergraph, values: Floats, run: Run, k: int, stride: int) -> Any:
    item = item_at(graph, run, k)
    return _load(values, item) if stride else _repeat(values[item])


@inlined
def maximise_step(graph: Hypergraph, s: int, values: Floats) -> None:
    """Give each output of step `s` the value of its best alternative. One that sums to NaN is passed over."""
    step, a, b = graph.steps[s], graph.terms[s, 0], graph.terms[s, 1]
    first, columns, n = step.first, step.columns, step.alternatives
    # Vectors need terms that are contiguous or constant: strides of 0 or 1, and no moves in the pool.
    by_columns = columns > 1 and not (a.column_place | b.column_place | (a.column_stride | b.column_stride) >> 1)
    by_alternatives = n >= WIDTH and not (
        a.alternative_place | b.alternative_place | (a.alternative_stride | b.alternative_stride) >> 1
    )
    for row in range(step.rows):
        if by_columns:
            for column in range(0, columns, WIDTH):  # the surplus falls on items that are yet to be computed
                left, right = runs(graph, s, row, column)
                most = _repeat(-np.inf)
                for k in range(n):
                    lefts = _vector_at(graph, values, left, k, a.column_stride)
                    most = _raise_to_sum(most, lefts, _vector_at(graph, values, right, k, b.column_stride))
                _store(values, first + row * columns + column, most)
            continue
        for column in range(columns):
            left, right = runs(graph, s, row, column)
            top = -np.inf
            if by_alternatives:
                most = _repeat(top)
                for start in range(0, n, WIDTH):
                    k = min(start, n - WIDTH)
                    lefts = _vector_at(graph, values, left, k, a.alternative_stride)
                    most = _raise_to_sum(most, lefts, _vector_at(graph, values, right, k, b.alternative_stride))
                top = _largest(most)
            else:
                for k in range(n):
                    score = values[item_at(graph, left, k)] + values[item_at(graph, right, k)]
                    top = score if score > top else top
            values[first + row * columns + column] = top


@compiled
def maximise(graph: Hypergraph, values: Floats) -> None:
    """Fill in the score of each item's best derivation, from those of the cells."""
    for s in range(len(graph.steps)):
        maximise_step(graph, s, values)
