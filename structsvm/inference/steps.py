"""How a hypergraph is built and stored, and the pass that scores its items.

An item is a set of derivations, known by its number: `EMPTY`, `IMPOSSIBLE`, the cells of the tables, and then the
outputs of each step in turn. A step makes (rows, columns) new items, each from the same number of alternatives:

    value[first + row * columns + column] = max_k (value[left(row, column, k)] + value[right(row, column, k)])

The two terms `left` and `right` are item numbers, stored as `pool[start + places . index] + strides . index`. An axis
along which they form a progression has a stride and takes no room in the pool.
"""

import itertools
import math
import zlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic, models, register_model

from structsvm.arrays import Array, Floats, Ints, offsets
from structsvm.compiled import compiled, inlined

EMPTY, IMPOSSIBLE, FIRST_CELL = 0, 1, 2
MAX_EDGES = 100_000_000  # also bounds the cells of the tables, and those of one derivation
MAX_STEPS = 250_000
WIDTH = 16  # of a SIMD vector. Item values have this much slack at the end, as vectors run past a row.

_STEP = np.dtype([(name, np.int32) for name in ("first", "rows", "columns", "alternatives")])
_TERM = np.dtype(
    [("start", np.int32)]
    + [(f"{axis}_{kind}", np.int32) for axis in ("row", "column", "alternative") for kind in ("place", "stride")]
)


class RecurrenceError(ValueError):
    """A recurrence did something that a dynamic program cannot do."""


class Hypergraph(NamedTuple):
    """Every derivation of a recurrence, for tables of given shapes."""

    blocks: Ints  # (blocks, 3): the first item, rows and columns of each table
    steps: Array
    terms: Array  # (steps, 2)
    pool: Array
    step_of: Array  # for each item; -1 if no step makes it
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


def check_size(size: float, what: str, limit: int = MAX_EDGES) -> None:
    if size > limit:
        raise RecurrenceError(
            f"the recurrence is too large: it has more than {limit:,} {what}. Use shorter inputs, offer fewer "
            "alternatives or choose for whole arrays at once, or write a decoder of your own"
        )


class Builder:
    """A hypergraph under construction. `tables` holds the item numbers of each block's cells."""

    def __init__(self, shapes: Sequence[tuple[int, int]]) -> None:
        sizes = np.array([rows * columns for rows, columns in shapes], np.int64)
        check_size(sizes.sum(), "cells")
        # The largest table comes first, so that graphs for different sizes keep a large shared one in the same place.
        order = np.argsort(-sizes, kind="stable")
        firsts = FIRST_CELL + offsets(sizes[order])[np.argsort(order)]
        self.blocks = np.array([(first, *shape) for first, shape in zip(firsts, shapes)], np.int64).reshape(-1, 3)
        self.tables = [np.arange(first, first + r * c, dtype=np.int32).reshape(r, c) for first, r, c in self.blocks]
        self.first_output = self.n_items = FIRST_CELL + int(sizes.sum())
        self.n_edges = self.n_pooled = 0
        self.steps: list[tuple[int, ...]] = []
        self.terms: list[tuple[int, ...]] = []
        self.pool: list[Array] = [np.empty(0, np.int32)]

    def choose(self, terms: Sequence[Array], n_axes: int = 0) -> Array:
        """Return items that choose among sums of `terms`, which have one shape, over their last `n_axes` axes."""
        shape = terms[0].shape[: terms[0].ndim - n_axes]
        n_outputs, alternatives = math.prod(shape), math.prod(terms[0].shape[len(shape) :])
        if not n_outputs * alternatives:
            return np.full(shape, IMPOSSIBLE, np.int32)
        if len(terms) == alternatives == 1:
            return terms[0].reshape(shape)
        self.n_edges += n_outputs * alternatives
        check_size(self.n_edges, "alternatives")
        check_size(len(self.steps) + 1, "steps (choices, assignments and sums)", MAX_STEPS)
        columns = next((size for size in reversed(shape) if size > 1), 1)
        pair = self._two_terms([term.reshape(-1, columns, alternatives) for term in terms])
        self.terms += [self._stored(term) for term in pair]
        self.steps.append((self.n_items, n_outputs // columns, columns, alternatives))
        self.n_items += n_outputs
        return np.arange(self.n_items - n_outputs, self.n_items, dtype=np.int32).reshape(shape)

    def finish(self, root: int) -> Hypergraph:
        steps, terms = np.array(self.steps, _STEP), np.array(self.terms, _TERM).reshape(-1, 2)
        sizes = np.append(self.first_output, steps["rows"] * steps["columns"])
        step_of = np.repeat(np.arange(-1, len(steps), dtype=np.int32), sizes)
        graph = Hypergraph(self.blocks, steps, terms, np.concatenate(self.pool), step_of, root, self.n_edges, 0)
        lengths = item_values(self.n_items, 1.0)
        maximise(graph, lengths)
        check_size(lengths[root], "cells in one derivation")
        return graph._replace(longest=int(max(lengths[root], 0)))

    def _two_terms(self, terms: list[Array]) -> list[Array]:
        """Reduce a sum to two terms, by making items of the pairs that broadcast to the fewest entries."""
        if len(terms) <= 2:
            return [*terms, np.full((1, 1, 1), EMPTY, np.int32)][:2]
        terms = [_without_repeats(term) for term in terms]
        while len(terms) > 2:
            pairs = itertools.combinations(range(len(terms)), 2)
            i, j = min(pairs, key=lambda pair: math.prod(map(max, terms[pair[0]].shape, terms[pair[1]].shape)))
            pair = np.broadcast_arrays(terms[i], terms.pop(j))
            terms[i] = self.choose([term.swapaxes(1, 2) for term in pair]).swapaxes(1, 2)  # columns stay contiguous
        return terms

    def _stored(self, term: Array) -> tuple[int, ...]:
        """Add to the pool what strides cannot express of a term, and return its record."""
        strides = [0, 0, 0]
        for axis in (1, 2, 0):
            if term.shape[axis] > 1:
                along = term.swapaxes(0, axis)
                stride = along.item(1, 0, 0) - along.item(0, 0, 0)
                if along.strides[0] == 0 or (along[1:] - along[:-1] == stride).all():
                    strides[axis], term = stride, along[:1].swapaxes(0, axis)
        places = [math.prod(term.shape[axis + 1 :]) * (term.shape[axis] > 1) for axis in range(3)]
        self.pool.append(term.flatten())
        self.n_pooled += term.size
        return self.n_pooled - term.size, *itertools.chain(*zip(places, strides))


def _without_repeats(term: Array) -> Array:
    """Return the smallest array that broadcasts to `term`."""
    for axis in range(term.ndim):
        first = term[(slice(None),) * axis + (slice(1),)]
        if term.shape[axis] > 1 and (term.strides[axis] == 0 or (term == first).all()):
            term = first
    return term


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
