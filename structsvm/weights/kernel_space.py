"""A weight space whose first block lies in a kernel's feature space.

For each column, that block of the weights holds every row's score, then every row's coefficient:
`[K a, a]`. Both halves are linear in `a`, so solvers add, scale and average such weights like any others.

Changing one coefficient changes every score. So a solver works on a few rows at a time, in focus: it sees
only their scores and their Gram matrix, and the other scores catch up afterwards, in one batch.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from structsvm.arrays import Floats, Ints, gather
from structsvm.compiled import compiled
from structsvm.weights import products
from structsvm.weights.blocks import Block, Rows
from structsvm.weights.cells import CellVectors
from structsvm.weights.kernels import Expansion, Kernel, Points
from structsvm.weights.products import Pool
from structsvm.weights.space import Space

_FOCUS = 384  # rows
_RUN = 1024  # scores
_FADED = 1e-4  # to drop a larger share of the largest coefficient would spoil an average
_ROUNDING = 1e-13  # a coefficient below this share of the largest is what is left of a cancellation


class KernelSpace(Space):
    linear, visits = False, 4

    def __init__(self, space: Space, kernel: Kernel, cache_bytes: float) -> None:
        self.kernel, self.points, self._cache_bytes = kernel, kernel.points(space.matrix(0)), cache_bytes
        self._n_rows, (name, _, self._n_columns) = len(self.points.ids), space.blocks[0]
        self._checksum = space.checksum()
        others = [Rows(space.matrix(block), space.starts[block]) for block in range(1, len(space.blocks))]
        super().__init__([Block(name, 1, 0), *space.blocks[1:]], [Rows(None, space.starts[0]), *others])
        self._blocks[0] = Block(name, 2 * self._n_rows, self._n_columns)
        self._linear_layout, self._gram_at = self.pool.layout, len(self.pool.values)
        self.pool = self.pool._replace(layout=self._layout(products.KERNEL, self._n_rows))
        self._focused = self.pool._replace(first_row=self.pool.first_row.copy())
        self._cache = RowCache(kernel, self.points, cache_bytes)

    def squared_norm(self, weights: Floats) -> float:
        scores, coefs, rest = self._split(weights)
        norm = float(np.einsum("ij,ij->", scores, coefs))
        if norm < 0 and norm < -1e-6 * np.abs(coefs).sum() ** 2 * self.squared_norms(0).max():
            raise ValueError("the kernel is not positive semi-definite: it gives the weights a negative squared norm")
        return max(norm, 0.0) + float(rest @ rest)

    def squared_norms(self, block: int) -> Floats:
        return self.kernel.diagonal(self.points) if block == 0 else super().squared_norms(block)

    def gram(self, rows: Ints) -> Floats:
        points = self.points.take(rows)
        return self.kernel.gram(points, points)

    def add_rows(self, weights: Floats, rows: Ints, coefs: Floats) -> None:
        changed = np.flatnonzero(coefs.any(axis=1))
        scores, known, _ = self._split(weights)
        known[:, rows[changed]] += coefs[changed].T
        self._cache.add_to(weights[: 2 * scores.size].reshape(len(scores), -1), rows[changed], coefs[changed])

    def combine(self, examples: Ints, vectors: CellVectors, scales: Floats) -> Floats:
        weights = super().combine(examples, vectors, scales)
        coefs = self._split(weights)[1]
        found, coefs[:] = coefs.T.copy(), 0.0
        self.add_rows(weights, np.arange(self._n_rows), found)
        return weights

    def trim(self, weights: Floats, like: Floats) -> None:
        dropped = np.flatnonzero(~self._support(like) & ~self._support(weights, _FADED))
        self.add_rows(weights, dropped, -self._split(weights)[1][:, dropped].T)

    def expansion(self, weights: Floats) -> tuple[Expansion, float]:
        """Return the first block of the weights by its support vectors, and its squared norm."""
        scores, coefs, _ = self._split(weights)
        support = np.flatnonzero(self._support(weights))
        expansion = Expansion(self.kernel, self.points.take(support), coefs[:, support].T.copy())
        return expansion, float((scores * coefs).sum())

    def rest(self, weights: Floats) -> Floats:
        """Return the other blocks, in the public order."""
        tables = [self.table(weights, block).ravel() for block in range(1, len(self.blocks))]
        return np.concatenate([np.empty(0), *tables])

    def scored_by(self, expansion: Expansion, rest: Floats) -> Floats:
        """Return weights that score as a model of any rows does. They have no coefficients, and so no true norm."""
        weights = self._from_rest(rest)
        self._split(weights)[0][:] = expansion.scores(self.points).T
        return weights

    def resumed(self, expansion: Expansion, rest: Floats) -> Floats:
        """Return the weights of an earlier fit on these very rows."""
        weights = self._from_rest(rest)
        self.add_rows(weights, expansion.support.ids, expansion.coefs)
        return weights

    def _from_rest(self, rest: Floats) -> Floats:
        return self.from_coef(np.concatenate([np.zeros(2 * self._n_rows * self._n_columns), rest]))

    def checksum(self) -> int:
        return self._checksum

    def focus_on_rows(self, weights: Floats, rows: Ints) -> Iterator[tuple[slice, Ints, Pool, Floats]]:
        in_block = np.flatnonzero(rows >= 0)
        cuts = [0, *in_block[_FOCUS::_FOCUS].tolist(), len(rows)]
        for piece in map(slice, cuts, cuts[1:]):
            distinct = np.unique(rows[piece][rows[piece] >= 0])
            with self._focus(weights, distinct) as (pool, local):
                yield piece, np.searchsorted(distinct, rows[piece]), pool, local

    def focus_on_examples(self, weights: Floats | None, examples: Ints) -> Iterator[tuple[slice, Pool, Any]]:
        sizes = np.diff(self.starts[0])[examples]
        if (most := int(sizes.max(initial=0))) > 1024 and 8 * most**2 > self._cache_bytes:
            raise ValueError(
                f"example {examples[sizes.argmax()]} has {most:,} nodes, and its own Gram matrix needs "
                f"cache_size={8 * most**2 / 2**20 + 1:.0f}: raise that, or split the example"
            )
        sizes[1:][examples[1:] == examples[:-1]] = 0
        groups = np.cumsum(sizes) // (_FOCUS if weights is not None else _FOCUS // 4)
        cuts = [0, *(np.flatnonzero(np.diff(groups)) + 1).tolist(), len(examples)]
        for piece in map(slice, cuts, cuts[1:]):
            distinct = np.unique(examples[piece])
            rows, starts = gather(self.starts[0], distinct)
            self._focused.first_row[distinct, 0] = starts[:-1]
            with self._focus(weights, rows) as (pool, local):
                yield piece, pool, local

    @contextlib.contextmanager
    def _focus(self, weights: Floats | None, rows: Ints) -> Iterator[tuple[Pool, Any]]:
        size, values = len(rows), self._focused.values
        if len(values) < self._gram_at + size**2:
            values = np.concatenate([values[: self._gram_at], np.empty(size**2)])
        values[self._gram_at :][: size**2] = self.gram(rows).ravel()
        self._focused = self._focused._replace(layout=self._layout(products.GRAM, size), values=values)
        if weights is None:
            yield self._focused, None
            return
        scores, _, rest = self._split(weights)
        local = np.concatenate([np.zeros(2 * size * self._n_columns), rest])
        local_scores, changes, local_rest = self._split(local, size)
        local_scores[:] = scores[:, rows]
        yield self._focused, local
        rest[:] = local_rest
        self.add_rows(weights, rows, changes.T)

    def _layout(self, storage: int, n_rows: int) -> Any:
        layout = self._linear_layout.copy()
        layout["weight_at"][1:] += 2 * n_rows * self._n_columns
        at = layout[0]
        at["storage"], at["n_features"], at["values_at"] = storage, n_rows, self._gram_at
        at["column_stride"], at["feature_stride"] = 2 * n_rows, 1
        return layout

    def _split(self, weights: Floats, n_rows: int | None = None) -> tuple[Floats, Floats, Floats]:
        """View the scores and the coefficients, each (columns, rows), and the other blocks."""
        n_rows = self._n_rows if n_rows is None else n_rows
        halves = weights[: 2 * n_rows * self._n_columns].reshape(self._n_columns, 2, n_rows)
        return halves[:, 0], halves[:, 1], weights[halves.size :]

    def _support(self, weights: Floats, share: float = _ROUNDING) -> Any:
        sizes = np.abs(self._split(weights)[1]).max(axis=0)
        return sizes > share * sizes.max(initial=0)


class RowCache:
    """Rows of the Gram matrix, as many as a budget holds. The least recently used makes way."""

    def __init__(self, kernel: Kernel, points: Points, n_bytes: float) -> None:
        n_points = len(points.ids)
        n_slots = max(1, int(min(n_points, n_bytes // max(8 * n_points, 1))))
        self._kernel, self._points, self._rows = kernel, points, np.empty((n_slots, n_points))
        self._slot_of, self._owner = np.full(n_points + 1, -1), np.full(n_slots, -1)
        self._last_used, self._clock = np.arange(n_slots) - n_slots, 0
        self._asked = np.zeros(n_points, bool)

    def add_to(self, columns: Floats, rows: Ints, coefs: Floats) -> None:
        """Add `coefs.T @ gram[rows]` to the start of each of `columns`. The rows are distinct."""
        if len(columns) == 1:  # most rows are then needed once, and storing one costs as much as computing it
            new = ~self._asked[rows]
            self._asked[rows] = True
            for piece, others, tile in self._kernel.tiles(self._points.take(rows[new]), self._points):
                columns[0, : len(self._asked)][others] += coefs[new, 0][piece] @ tile
            rows, coefs = rows[~new], coefs[~new]
        order = np.argsort(self._slot_of[rows] < 0, kind="stable")  # use what is here before it makes way
        step = min(len(self._rows), 2 * _FOCUS)
        for first in range(0, len(order), step):
            some = order[first : first + step]
            _add_rows(self._rows, self._fetch(rows[some]), coefs[some], columns, np.empty_like(some))

    def _fetch(self, rows: Ints) -> Ints:
        self._clock += 1
        slots = self._slot_of[rows]
        self._last_used[slots[slots >= 0]] = self._clock
        if len(missing := rows[slots < 0]):
            free = np.argpartition(self._last_used, len(missing) - 1)[: len(missing)]
            self._slot_of[self._owner[free]] = -1
            self._slot_of[missing], self._owner[free], self._last_used[free] = free, missing, self._clock
            for some, columns, tile in self._kernel.tiles(self._points.take(missing), self._points):
                self._rows[free[some], columns] = tile
        return self._slot_of[rows]


@compiled
def _add_rows(cache: Floats, slots: Ints, coefs: Floats, columns: Floats, used: Ints) -> None:
    """A run of one column at a time, and four rows at once: memory is the limit, and `coefs` is sparse."""
    for first in range(0, cache.shape[1], _RUN):
        for column in range(len(columns)):
            count, scores = 0, columns[column, first : min(first + _RUN, cache.shape[1])]
            for k in range(len(slots)):
                used[count] = k
                count += coefs[k, column] != 0.0
            for k in range(0, count - 3, 4):
                r0, r1 = cache[slots[used[k]], first:], cache[slots[used[k + 1]], first:]
                r2, r3 = cache[slots[used[k + 2]], first:], cache[slots[used[k + 3]], first:]
                c0, c1 = coefs[used[k], column], coefs[used[k + 1], column]
                c2, c3 = coefs[used[k + 2], column], coefs[used[k + 3], column]
                for j in range(len(scores)):
                    scores[j] += c0 * r0[j] + c1 * r1[j] + c2 * r2[j] + c3 * r3[j]
            for k in range(count - count % 4, count):
                r0, c0 = cache[slots[used[k]], first:], coefs[used[k], column]
                for j in range(len(scores)):
                    scores[j] += c0 * r0[j]
