"""A chain whose tokens have a dense vector beside their other features."""

from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from structsvm.arrays import Floats, Input, Ints
from structsvm.core.batches import Batch, Encoded, Tables, TrainingBatch
from structsvm.core.restrictions import Restrictions
from structsvm.docstrings import documented
from structsvm.errors import ExampleError
from structsvm.features.encoder import Features
from structsvm.features.on_demand import OnDemand
from structsvm.pickling import public
from structsvm.structures.chain import Chain
from structsvm.structures.labelling import EDGES, NODES
from structsvm.terms import LABELLING, STRUCTURE
from structsvm.weights.axes import Names
from structsvm.weights.blocks import Block
from structsvm.weights.cells import CellVectors, pack, unpack

VECTORS = 2


@public("structsvm.structures")
@documented(LABELLING, methods=STRUCTURE)
class VectorChain(Chain):
    """A `Chain` whose `x` is a pair: the tokens' features, and a (tokens, dimensions) array.

    The vectors get a dense block of their own, which is several times as fast as putting them among named features.
    """

    def blocks(self) -> Sequence[Block]:
        return [*super().blocks(), Block("vectors", Features(), Names.of(self.node_states.keys))]

    def batch_features(self, X: Sequence[Input], first: int) -> Encoded:
        vectors = list(OnDemand(_vectors, X))
        return Encoded([*super().batch_features(OnDemand(itemgetter(0), X), first).features, vectors])

    def batch_masks(self, batch: Batch, restrictions: Restrictions) -> list[Tables]:
        unequal = batch.numbers[batch.lengths(VECTORS) != batch.lengths(NODES)]
        if len(unequal):
            raise ExampleError(unequal[0], None, "it needs one vector for each token")
        return super().batch_masks(batch, restrictions)

    def trellis(self, batch: Batch, scores: list[Floats]) -> tuple[Floats, Floats]:
        return super().trellis(batch, [scores[NODES] + scores[VECTORS], scores[EDGES]])

    def _polytope(self, batch: TrainingBatch) -> None:
        return None

    def _cells(self, labels: Ints, starts: Ints) -> CellVectors:
        cells = super()._cells(labels, starts)
        blocks, rows, columns = unpack(cells.keys)
        keys = np.insert(cells.keys, at := np.flatnonzero(blocks == NODES), pack(VECTORS, rows[at], columns[at]))
        return CellVectors(cells.starts + starts, keys, np.ones(len(keys)))


def _vectors(x: Input) -> Any:
    if not isinstance(x, tuple | list) or len(x) != 2:
        raise ValueError(f"each input of VectorChain is a pair of features and vectors, got {x!r:.60}")
    return x[1]
