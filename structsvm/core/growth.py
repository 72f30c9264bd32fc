"""Carrying weights and cells over to a structure that has other features or labels, by their names."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from structsvm.arrays import Floats, Ints, offsets
from structsvm.weights.cells import CellVectors, pack, unpack
from structsvm.weights.space import Block
from structsvm.weights.sparse_space import SparseWeights


class Renumbering(NamedTuple):
    """For each block, the new number of each old feature and of each old column; -1 if it is gone."""

    features: list[Ints]
    columns: list[Ints]
    blocks: Sequence[Block]  # the new ones

    @classmethod
    def between(cls, old: Any, new: Any) -> "Renumbering | None":
        """Return None if some axis has no names and another size, or if none has names."""
        blocks, names = (old.sized_blocks(), new.sized_blocks()), (old.weight_names(), new.weight_names())
        if type(old) is not type(new) or len(blocks[0]) != len(blocks[1]):
            return None
        axes: list[list[Any]] = [
            [
                _places(a[axis], b[axis], before[1 + axis], after[1 + axis])
                for a, b, before, after in zip(*names, *blocks)
            ]
            for axis in (0, 1)
        ]
        named = any(each is not None for pair in names[0] for each in pair)
        return (
            cls(axes[0], axes[1], blocks[1]) if named and all(each is not None for each in axes[0] + axes[1]) else None
        )

    def weights(self, coef: Any) -> Floats:
        places = coef.places if isinstance(coef, SparseWeights) else np.flatnonzero(coef)
        values = coef.values if isinstance(coef, SparseWeights) else coef[places]
        before = offsets([len(rows) * len(columns) for rows, columns in zip(self.features, self.columns)])
        after = offsets([block.n_features * block.n_columns for block in self.blocks])
        result, cuts = np.zeros(after[-1]), np.searchsorted(places, before)
        for b, block in enumerate(self.blocks):
            rows, columns = np.divmod(places[own := slice(*cuts[b : b + 2])] - before[b], len(self.columns[b]))
            rows, columns = self.features[b][rows], self.columns[b][columns]
            kept = (rows >= 0) & (columns >= 0)
            result[after[b] + (rows * block.n_columns + columns)[kept]] = values[own][kept]
        return result

    def cells(self, vectors: CellVectors) -> CellVectors:
        """No column may be gone."""
        (blocks, rows, columns), first = unpack(vectors.keys), offsets(list(map(len, self.columns)))
        return vectors._replace(keys=pack(blocks, rows, np.concatenate(self.columns)[first[blocks] + columns]))


def _places(old: Sequence[Hashable] | None, new: Sequence[Hashable] | None, n_old: int, n_new: int) -> Ints | None:
    if old is None or new is None:
        return np.arange(n_old) if old is new and n_old == n_new else None
    numbers = {name: number for number, name in enumerate(new)}
    return np.array([numbers.get(name, -1) for name in old], np.int64)
