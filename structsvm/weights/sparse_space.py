"""A space, and a model's weights, for tables that are too large to hold whole: many features by many columns."""

import copy
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from structsvm.arrays import Array, Floats, Ints, Matrix, gather, offsets, owners
from structsvm.weights import products
from structsvm.weights.cells import CellVectors, unpack
from structsvm.weights.slots import Slots
from structsvm.weights.space import Block, Rows, Space

# Slots are slower than a whole table, and save more the wider it is. The second is of features * columns^2.
LEAST_COLUMNS, LEAST_SIZE = 64, 1 << 31
_FREQUENT = 16  # a feature that occurs in columns / _FREQUENT rows, or has that many weights, gets a whole row
_CELLS_AT_ONCE = 1 << 14


def large_blocks(space: Space) -> list[int]:
    """Return the blocks that would gain from slots. There are none in a space with dense features."""
    storages = space.pool.layout["storage"]
    if type(space) is not Space or (storages == products.DENSE).any():
        return []
    return [
        b
        for b, (_, n_features, n_columns) in enumerate(space.blocks)
        if n_columns >= LEAST_COLUMNS and n_features * n_columns**2 >= LEAST_SIZE and not space.is_constant(b)
    ]


class Layout:
    """Where the weights are: first the plain blocks' tables, and then the slots of the listed blocks."""

    def __init__(self, blocks: Sequence[Block], counts: dict[int, Array]) -> None:
        """`counts` has, for each listed block, how often each feature is used."""
        self.blocks, self.listed = list(blocks), list(counts)
        sizes = [block.n_features * block.n_columns for block in blocks]
        self.public = offsets(sizes)
        self.plain = offsets([0 if b in counts else size for b, size in enumerate(sizes)])
        self.first_head = offsets([block.n_features * (b in counts) for b, block in enumerate(blocks)])
        widths = [blocks[b].n_columns for b in counts]
        whole = [count * _FREQUENT >= width for count, width in zip(counts.values(), widths)]
        self.slots = Slots(int(self.plain[-1]), whole, widths)

    def nonzero(self, weights: Floats) -> tuple[Ints, Floats]:
        parts = []
        for b, block in enumerate(self.blocks):
            if b in self.listed:
                places, values = self.slots.nonzero(
                    weights, self.first_head[b], self.first_head[b + 1], block.n_columns
                )
            else:
                table = weights[self.plain[b] : self.plain[b + 1]]
                places, values = np.flatnonzero(table), table[table != 0]
            parts.append((places + self.public[b], values))
        return np.concatenate([places for places, _ in parts]), np.concatenate([values for _, values in parts])

    def from_nonzero(self, places: Ints, values: Floats) -> Floats:
        pieces = [slice(first, first + _CELLS_AT_ONCE) for first in range(0, len(places), _CELLS_AT_ONCE)]
        positions = [self._positions(places[piece]).astype(np.int32) for piece in pieces]
        weights = np.zeros(self.slots.capacity)
        for piece, some in zip(pieces, positions):
            weights[some] = values[piece]
        return weights

    def _positions(self, places: Ints) -> Ints:
        positions, owner = np.empty(len(places), np.int64), np.searchsorted(self.public, places, "right") - 1
        for b, block in enumerate(self.blocks):
            within = places[owner == b] - self.public[b]
            if b in self.listed:
                features, columns = np.divmod(within, block.n_columns)
                positions[owner == b] = self.slots.place(features + self.first_head[b], columns)
            else:
                positions[owner == b] = self.plain[b] + within
        return positions


class SparseSpace(Space):
    """A space in which some blocks have slots. Weight vectors grow as `reserve` adds to them."""

    def __init__(self, space: Space, layout: Layout) -> None:
        self._blocks, self.starts, self._whole, self.layout = space.blocks, space.starts, space, layout
        places, listed = space.pool.layout.copy(), layout.listed
        places["weight_at"] = layout.plain[:-1]
        places["weight_at"][listed], places["feature_stride"][listed] = layout.first_head[listed], products.LISTED
        self.pool = space.pool._replace(layout=places, heads=layout.slots.heads, links=layout.slots.links)

    @classmethod
    def for_training(cls, space: Space, listed: list[int]) -> "SparseSpace":
        counts = {b: np.bincount(_features(space, b)[1], minlength=space.blocks[b].n_features) for b in listed}
        return cls(space, Layout(space.blocks, counts))

    @property
    def size(self) -> int:
        return self.layout.slots.capacity

    def readable(self, weights: Floats) -> Floats:
        return weights

    def reserve(self, examples: Ints, vectors: CellVectors) -> None:
        slots, owner = self.layout.slots, examples[owners(vectors.starts)]
        for first in range(0, len(owner), _CELLS_AT_ONCE):
            blocks, rows, columns = unpack(vectors.keys[some := slice(first, first + _CELLS_AT_ONCE)])
            for b in self.layout.listed:
                (indptr, indices), mine = _features(self, b), blocks == b
                entries, starts = gather(indptr, self.starts[b][owner[some][mine]] + rows[mine])
                slots.place(indices[entries] + self.layout.first_head[b], columns[mine].repeat(np.diff(starts)))
        self.pool = self.pool._replace(links=slots.links)

    def nonzero(self, weights: Floats) -> tuple[Ints, Floats]:
        return self.layout.nonzero(weights)

    def from_nonzero(self, places: Ints, values: Floats) -> Floats:
        weights = self.layout.from_nonzero(places, values)
        self.pool = self.pool._replace(links=self.layout.slots.links)
        return weights

    def to_coef(self, weights: Floats) -> "SparseWeights":
        return SparseWeights(self.blocks, self.layout.listed, *self.nonzero(weights))

    def from_coef(self, coef: Any) -> Floats:
        if isinstance(coef, SparseWeights):
            return self.from_nonzero(coef.places, coef.values)
        return self.from_nonzero(places := np.flatnonzero(coef), coef[places])

    def checksum(self) -> int:
        return self._whole.checksum()


class SparseWeights:
    """The non-zero weights of a model, by their places in `coef_`. NumPy takes this as the whole vector."""

    def __init__(self, blocks: Sequence[Block], listed: list[int], places: Ints, values: Floats) -> None:
        self.blocks, self.listed, self.places, self.values = list(blocks), listed, places, values

    def __len__(self) -> int:
        return sum(block.n_features * block.n_columns for block in self.blocks)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Floats:
        whole = np.zeros(len(self), dtype)
        whole[self.places] = self.values
        return whole

    def __deepcopy__(self, memo: Any) -> "SparseWeights":
        return copy.copy(self)

    def state(self) -> dict[str, Any]:
        """The steps between places are small numbers, which compress well."""
        return {
            "listed": self.listed,
            "steps": np.diff(self.places, prepend=-1).astype(np.int64),
            "values": self.values,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], blocks: Sequence[Block]) -> "SparseWeights":
        steps, values, listed = state["steps"], state["values"], sorted(set(state["listed"]))
        weights = cls(blocks, listed, np.cumsum(steps), values)
        fits = (steps.dtype, values.dtype, steps.shape) == (np.int64, np.float64, (len(values),))
        in_range = ((steps > 0) & (steps <= len(weights))).all() and steps.sum() <= len(weights)
        if not (fits and in_range and listed and set(listed) <= set(range(len(blocks))) and np.isfinite(values).all()):
            raise ValueError("the non-zero weights do not match the structure")
        weights.places -= 1
        return weights

    def space_of(self, rows: Sequence[Rows]) -> tuple[Space, Floats]:
        """Return a space over some rows of features, and these weights in it."""
        layout, weights = self._laid_out
        rows = [Rows(m if m is None or sparse.issparse(m) else sparse.csr_array(m), starts) for m, starts in rows]
        return SparseSpace(Space(self.blocks, rows), layout), weights

    def tables(self) -> list[Any]:
        """Return a (features, columns) table for each block. That of a listed block can only be multiplied by."""
        layout, weights = self._laid_out
        return [
            _ListedTable(self, b) if b in self.listed else weights[layout.plain[b] : layout.plain[b + 1]].reshape(shape)
            for b, (_, *shape) in enumerate(self.blocks)
        ]

    @functools.cached_property
    def _laid_out(self) -> tuple[Layout, Floats]:
        counts, first = {}, 0
        for b, (_, n_features, n_columns) in enumerate(self.blocks):
            if b in self.listed:
                counts[b] = np.diff(np.searchsorted(self.places, first + n_columns * np.arange(n_features + 1)))
            first += n_features * n_columns
        layout = Layout(self.blocks, counts)
        return layout, layout.from_nonzero(self.places, self.values)


class _ListedTable:
    __array_ufunc__ = None  # makes numpy hand `@` to this class

    def __init__(self, weights: SparseWeights, block: int) -> None:
        self._weights, self._block = weights, block

    def __rmatmul__(self, matrix: Matrix) -> Floats:
        rows = [Rows(sparse.csr_array((0, block.n_features)), np.zeros(2, np.int64)) for block in self._weights.blocks]
        rows[self._block] = Rows(matrix, np.array([0, matrix.shape[0]]))
        space, weights = self._weights.space_of(rows)
        return space.scores_of_rows(weights, self._block, np.arange(matrix.shape[0]))


def _features(space: Space, block: int) -> tuple[Ints, Array]:
    """Return the offsets and the indices of a sparse block's rows."""
    at = space.pool.layout[block]
    indptr = space.pool.indptr[at["indptr_at"] :][: space.starts[block][-1] + 1]
    return indptr, space.pool.indices[at["indices_at"] :][: indptr[-1]]
