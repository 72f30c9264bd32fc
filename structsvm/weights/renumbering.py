"""Carrying weights and cells over to blocks that have other features or labels, by their names."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from structsvm.arrays import Array, Floats, Ints, offsets
from structsvm.weights.blocks import Block, n_weights, weight_starts
from structsvm.weights.cells import CellVectors, pack, unpack
from structsvm.weights.scorers import DenseWeights, LinearWeights, SparseWeights


class Renumbering(NamedTuple):
    """For each block, the new place of each old feature and of each old column; -1 if it is gone."""

    features: list[Ints]
    columns: list[Ints]
    blocks: Sequence[Block]  # the new ones

    @classmethod
    def between(cls, old: Sequence[Block], new: Sequence[Block]) -> Self | None:
        """Return None if some axis does not line up."""
        if len(old) != len(new):
            return None
        features, columns = [], []
        for before, after in zip(old, new):
            of_features = before.features.places_in(after.features)
            of_columns = before.columns.places_in(after.columns)
            if of_features is None or of_columns is None:
                return None
            features.append(of_features)
            columns.append(of_columns)
        return cls(features, columns, new)

    @classmethod
    def keeping(cls, is_kept: Array, new: Sequence[Block]) -> Self:
        """Return the renumbering that only drops some features of block 0."""
        features = [np.where(is_kept, is_kept.cumsum() - 1, -1), *(np.arange(block.n_features) for block in new[1:])]
        return cls(features, [np.arange(block.n_columns) for block in new], new)

    @property
    def changes_nothing(self) -> bool:
        sizes = [block.n_features for block in self.blocks] + [block.n_columns for block in self.blocks]
        return all(np.array_equal(places, np.arange(n)) for places, n in zip(self.features + self.columns, sizes))

    @property
    def keeps_columns(self) -> bool:
        return all(places.min(initial=0) >= 0 for places in self.columns)

    def weights(self, old: LinearWeights) -> LinearWeights:
        """Return weights for the new blocks, of the same kind."""
        if isinstance(old, DenseWeights) and self.changes_nothing:
            return DenseWeights(self.blocks, old.coef())
        places, values = self._moved(*old.nonzero())
        if isinstance(old, SparseWeights):
            order = np.argsort(places, kind="stable")
            return SparseWeights(self.blocks, old.listed, places[order], values[order])
        coef = np.zeros(n_weights(self.blocks))
        coef[places] = values
        return DenseWeights(self.blocks, coef)

    def cells(self, vectors: CellVectors) -> CellVectors:
        """No column may be gone."""
        blocks, rows, columns = unpack(vectors.keys)
        first = offsets(list(map(len, self.columns)))
        return vectors._replace(keys=pack(blocks, rows, np.concatenate(self.columns)[first[blocks] + columns]))

    def _moved(self, places: Ints, values: Floats) -> tuple[Ints, Floats]:
        before = offsets([len(rows) * len(columns) for rows, columns in zip(self.features, self.columns)])
        after, cuts = weight_starts(self.blocks), np.searchsorted(places, before)
        moved = np.empty_like(places)
        for index, block in enumerate(self.blocks):
            own = slice(cuts[index], cuts[index + 1])
            rows, columns = np.divmod(places[own] - before[index], max(len(self.columns[index]), 1))
            rows, columns = self.features[index][rows], self.columns[index][columns]
            moved[own] = np.where((rows >= 0) & (columns >= 0), after[index] + rows * block.n_columns + columns, -1)
        return moved[moved >= 0], values[moved >= 0]
