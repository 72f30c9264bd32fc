"""Building a hypergraph a step at a time, within a limit on its memory. `steps` says how it is stored."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from structsvm.arrays import Array, offsets
from structsvm.compiled import compiled, inlined
from structsvm.inference.steps import EMPTY, FIRST_CELL, IMPOSSIBLE, STEP, TERM, Hypergraph, item_values, maximise

MAX_BYTES = 1 << 31  # of one graph with the values of its items, by default
_MOST_ITEMS = 2**31 - 64  # they are numbered in int32
_STEP_BYTES = STEP.itemsize + 2 * TERM.itemsize
_STEP_FIELDS, _TERM_FIELDS = STEP.itemsize // 4, TERM.itemsize // 4
_LARGE = 4096  # alternatives in one step
_NOTHING = np.full((1, 1, 1), EMPTY, np.int32)

Shape = tuple[int, ...]


class RecurrenceError(ValueError):
    """A recurrence did something that a dynamic program cannot do."""


class Builder:
    """A hypergraph under construction. `tables` holds the item numbers of each block's cells."""

    def __init__(self, shapes: Sequence[tuple[int, int]], max_bytes: float) -> None:
        sizes = np.array([rows * columns for rows, columns in shapes], np.int64)
        self._max_bytes = max_bytes
        self.first_output = self.n_items = FIRST_CELL + int(sizes.sum())
        self.n_edges = self._n_steps = self._n_pooled = 0
        self.check_room(0, "cells")
        # The largest table comes first, so that graphs for different sizes keep a large shared one in the same place.
        order = np.argsort(-sizes, kind="stable")
        firsts = FIRST_CELL + offsets(sizes[order])[np.argsort(order)]
        self.blocks = np.array([(first, *shape) for first, shape in zip(firsts, shapes)], np.int64).reshape(-1, 3)
        self.tables = [np.arange(first, first + r * c, dtype=np.int32).reshape(r, c) for first, r, c in self.blocks]
        self._records: Array = np.empty((64, _STEP_FIELDS + 2 * _TERM_FIELDS), np.int32)
        self._pool = np.empty(1024, np.int32)

    def check_room(self, n_bytes: float, what: str) -> None:
        """Refuse to take so much more memory, beside the graph so far and a value for each of its items."""
        if n_bytes + 8 * self.n_items + 4 * self._n_pooled + _STEP_BYTES * self._n_steps > self._max_bytes:
            raise RecurrenceError(
                f"the recurrence is too large: its {what} take it past the limit of {self._max_bytes / 2**20:,.0f} MB. "
                "Raise the structure's max_bytes, use shorter inputs, or offer fewer alternatives"
            )
        if max(self.n_items, self._n_pooled) > _MOST_ITEMS:
            raise RecurrenceError(f"the recurrence is too large: it has over {_MOST_ITEMS:,} items")

    def choose(self, terms: Sequence[Array], shape: Shape, n_axes: int = 0) -> Array:
        """Return items that choose among sums of `terms` over the last `n_axes` axes of `shape`.

        Each term has as many axes as the shape, and broadcasts to it.
        """
        outer, inner = shape[: len(shape) - n_axes], shape[len(shape) - n_axes :]
        n_outputs, alternatives = math.prod(outer), math.prod(inner)
        if not n_outputs * alternatives:
            return np.full(outer, IMPOSSIBLE, np.int32)
        if len(terms) == alternatives == 1:
            return terms[0].reshape(outer)
        self.check_room(4 * n_outputs * alternatives + 8 * n_outputs, "alternatives")
        if len(outer) <= 1 and n_axes <= 1:  # the usual case, which needs no copy
            columns = n_outputs
            terms = [term.reshape(1, term.shape[0] if outer else 1, term.shape[-1] if n_axes else 1) for term in terms]
        else:
            columns = next((size for size in reversed(outer) if size > 1), 1)
            terms = [np.broadcast_to(term, shape).reshape(-1, columns, alternatives) for term in terms]
        if n_outputs * alternatives >= _LARGE and columns > 1:
            terms, alternatives = _without_impossible(terms, alternatives)
        self._add_step(self._two_terms(terms), n_outputs // columns, columns, alternatives)
        return np.arange(self.n_items - n_outputs, self.n_items, dtype=np.int32).reshape(outer)

    def finish(self, root: int) -> Hypergraph:
        records = self._records[: self._n_steps]
        steps = records[:, :_STEP_FIELDS].copy().view(STEP).reshape(-1)
        terms = records[:, _STEP_FIELDS:].copy().view(TERM)
        pool = self._pool[: self._n_pooled].copy()
        graph = Hypergraph(self.blocks, steps, terms, pool, self.first_output, self.n_items, root, self.n_edges, 0)
        lengths = item_values(self.n_items, 1.0)
        maximise(graph, lengths)
        self.check_room(8 * lengths[root], "cells in one derivation")
        return graph._replace(longest=int(max(lengths[root], 0)))

    def _add_step(self, pair: list[Array], rows: int, columns: int, alternatives: int) -> None:
        if self._n_steps == len(self._records):
            self._records = np.concatenate([self._records, np.empty_like(self._records)])
        record = self._records[self._n_steps]
        record[:_STEP_FIELDS] = self.n_items, rows, columns, alternatives
        for term, at in zip(pair, (_STEP_FIELDS, _STEP_FIELDS + _TERM_FIELDS)):
            while (end := _store(term, self._pool, self._n_pooled, record, at)) > len(self._pool):
                self._pool = np.concatenate([self._pool, np.empty(end, np.int32)])
            self._n_pooled = end
        self._n_steps += 1
        self.n_items += rows * columns
        self.n_edges += rows * columns * alternatives

    def _two_terms(self, terms: list[Array]) -> list[Array]:
        """Reduce a sum to two terms, by making items of the pairs that broadcast to the fewest entries."""
        if len(terms) <= 2:
            return [*terms, _NOTHING][:2]
        terms = [_without_repeats(term) for term in terms]
        while len(terms) > 2:
            pairs = itertools.combinations(range(len(terms)), 2)
            i, j = min(pairs, key=lambda pair: math.prod(map(max, terms[pair[0]].shape, terms[pair[1]].shape)))
            pair = terms[i].swapaxes(1, 2), terms.pop(j).swapaxes(1, 2)  # columns stay contiguous
            terms[i] = self.choose(pair, np.broadcast(*pair).shape).swapaxes(1, 2)
        return terms


def _without_impossible(terms: list[Array], alternatives: int) -> tuple[list[Array], int]:
    """Drop the alternatives that are impossible for every output, such as a chart's rows that were never filled.

    They would spoil the strides of the others, and the pool would have to list every item.
    """
    is_kept = np.ones(alternatives, bool)
    for term in terms:
        suspects = np.flatnonzero(term[0, 0] == IMPOSSIBLE)
        if len(suspects) and term.shape[2] == alternatives:
            is_kept[suspects[(term[:, :, suspects] == IMPOSSIBLE).all(axis=(0, 1))]] = False
    kept = np.flatnonzero(is_kept)
    if len(kept) in (0, alternatives):
        return terms, alternatives
    which = slice(kept[0], kept[-1] + 1) if kept[-1] - kept[0] == len(kept) - 1 else kept
    return [term[:, :, which] if term.shape[2] > 1 else term for term in terms], len(kept)


def _without_repeats(term: Array) -> Array:
    """Return the smallest array that broadcasts to `term`."""
    for axis in range(term.ndim):
        first = term[(slice(None),) * axis + (slice(1),)]
        if term.shape[axis] > 1 and (term.strides[axis] == 0 or (term == first).all()):
            term = first
    return term


@compiled
def _store(term: Array, pool: Array, start: int, record: Array, at: int) -> int:
    """Write a term's record, and to the pool what strides cannot express of it. Return the pool's new end."""
    rows, columns, alternatives = term.shape
    column_stride, columns = _progression(term, rows, columns, alternatives, 0, 1, 0, columns)
    alternative_stride, alternatives = _progression(term, rows, columns, alternatives, 0, 0, 1, alternatives)
    row_stride, rows = _progression(term, rows, columns, alternatives, 1, 0, 0, rows)
    record[at] = start
    record[at + 1], record[at + 2] = columns * alternatives * (rows > 1), row_stride
    record[at + 3], record[at + 4] = alternatives * (columns > 1), column_stride
    record[at + 5], record[at + 6] = alternatives > 1, alternative_stride
    end = start + rows * columns * alternatives
    for r in range(rows if end <= len(pool) else 0):
        for c in range(columns):
            for k in range(alternatives):
                pool[start + (r * columns + c) * alternatives + k] = term[r, c, k]
    return end


@inlined
def _progression(
    term: Array, rows: int, columns: int, alternatives: int, dr: int, dc: int, dk: int, size: int
) -> tuple[int, int]:
    """Return the stride of a corner of a term along the axis (dr, dc, dk), and 1; or 0 and its size, if it has none."""
    if size == 1 or dr * term.strides[0] + dc * term.strides[1] + dk * term.strides[2] == 0:
        return 0, 1
    stride = term[dr, dc, dk] - term[0, 0, 0]
    for r in range(rows - dr):
        for k in range(alternatives - dk):
            misses = np.int32(0)
            for c in range(columns - dc):
                misses |= np.int32(term[r + dr, c + dc, k + dk] - term[r, c, k]) ^ np.int32(stride)
            if misses:
                return 0, size
    return stride, 1


@compiled
def are_consecutive(items: Array) -> bool:
    for k in range(1, len(items)):  # noqa: SIM110
        if items[k] != items[0] + k:
            return False
    return True
