"""A space for tables that are too large to hold whole: many features by many columns."""

from collections.abc import Sequence

import numpy as np

from structsvm.arrays import Array, Floats, Ints, gather, offsets, owners
from structsvm.weights import products
from structsvm.weights.blocks import Block, weight_starts
from structsvm.weights.cells import CellVectors, unpack
from structsvm.weights.slots import Slots
from structsvm.weights.space import PerWeight, Space

# Slots are slower than a whole table, and save more the wider it is. The second is of features * columns^2.
LEAST_COLUMNS, LEAST_SIZE = 64, 1 << 31
_FREQUENT = 16  # a feature that occurs in columns / _FREQUENT rows, or has that many weights, gets a whole row
_IDLE = 8  # weights that training may never touch count for that much less
_CELLS_AT_ONCE = 1 << 14


def large_blocks(space: Space) -> list[int]:
    """Return the blocks that would gain from slots. There are none in a space with dense features."""
    if type(space) is not Space or (space.pool.layout["storage"] == products.DENSE).any():
        return []
    return [index for index, block in enumerate(space.blocks) if _is_large(block) and not space.is_constant(index)]


def _is_large(block: Block) -> bool:
    return block.n_columns >= LEAST_COLUMNS and block.size * block.n_columns >= LEAST_SIZE


def weights_per_feature(blocks: Sequence[Block], block: int, places: Ints) -> Ints:
    """Count some sorted places of the public order by their feature in one block."""
    _, n_features, n_columns = blocks[block]
    first_places = weight_starts(blocks)[block] + n_columns * np.arange(n_features + 1)
    return np.diff(np.searchsorted(places, first_places))


class SlotLayout:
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

    def __init__(self, space: Space, layout: SlotLayout) -> None:
        self._blocks, self.starts = space.blocks, space.starts
        self._whole = space
        self.layout = layout
        self._spread: list[tuple[Floats, PerWeight]] = []
        places, listed = space.pool.layout.copy(), layout.listed
        places["weight_at"] = layout.plain[:-1]
        places["weight_at"][listed] = layout.first_head[listed]
        places["feature_stride"][listed] = products.LISTED
        self.pool = space.pool._replace(layout=places, heads=layout.slots.heads, links=layout.slots.links)

    @classmethod
    def for_training(cls, space: Space, listed: list[int], taken: Ints) -> "SparseSpace":
        """`taken` has the places of the weights that are known to be needed."""
        counts = {}
        for block in listed:
            uses = np.bincount(space.sparse_rows(block)[1], minlength=space.blocks[block].n_features)
            counts[block] = np.maximum(uses, weights_per_feature(space.blocks, block, taken) // _IDLE)
        return cls(space, SlotLayout(space.blocks, counts))

    @property
    def size(self) -> int:
        return self.layout.slots.capacity

    def readable(self, weights: Floats) -> Floats:
        return weights

    def reserve(self, examples: Ints, vectors: CellVectors) -> None:
        owner = examples[owners(vectors.starts)]
        for first in range(0, len(owner), _CELLS_AT_ONCE):
            some = slice(first, first + _CELLS_AT_ONCE)
            blocks, rows, columns = unpack(vectors.keys[some])
            for block in self.layout.listed:
                mine = blocks == block
                indptr, indices = self.sparse_rows(block)
                entries, starts = gather(indptr, self.starts[block][owner[some][mine]] + rows[mine])
                self._place(block, indices[entries], columns[mine].repeat(np.diff(starts)))
        self.pool = self.pool._replace(links=self.layout.slots.links)

    def from_places(self, places: Ints, values: Floats) -> Floats:
        weights = self.layout.from_nonzero(places, values)
        self.pool = self.pool._replace(links=self.layout.slots.links)
        return weights

    def spread(self, value_of: PerWeight) -> Floats:
        """A slot gets its value when `reserve` meets it, and until then has 1. The vector grows in place."""
        values, plain = np.ones(self.size), self.layout.plain
        for index, block in enumerate(self.blocks):
            if index not in self.layout.listed:
                features, columns = np.divmod(np.arange(block.size), block.n_columns)
                values[plain[index] : plain[index + 1]] = value_of(index, features, columns)
        self._spread.append((values, value_of))
        return values

    def checksum(self) -> int:
        return self._whole.checksum()

    def _place(self, block: int, features: Array, columns: Ints) -> None:
        positions = self.layout.slots.place(features + self.layout.first_head[block], columns)
        for values, value_of in self._spread:
            if (known := len(values)) < self.size:
                values.resize(self.size, refcheck=False)
                values[known:] = 1.0
            values[positions] = value_of(block, features, columns)
