"""A chain whose tokens have a dense vector beside their other features."""

from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from structsvm.arrays import Floats, Ints
from structsvm.core.batches import Batch, Encoded, TrainingBatch, Traits
from structsvm.errors import ExampleError
from structsvm.features.encoder import OnDemand
from structsvm.features.numeric import stack_matrices
from structsvm.pickling import public
from structsvm.structures.chain import Chain
from structsvm.structures.labelling import NODES
from structsvm.weights.cells import CellVectors, pack, unpack
from structsvm.weights.space import Block

VECTORS = 2


@public("structsvm.structures")
class VectorChain(Chain):
    """A `Chain` whose `x` is a pair: the tokens' features, and a (tokens, dimensions) array.

    The vectors get a dense block of their own, which is several times as fast as putting them among named features.
    """

    def blocks(self) -> Sequence[Block]:
        return [*super().blocks(), Block("vectors", self.n_dimensions_, len(self._costs))]

    def part_features(self, x: Any) -> Sequence[Any]:
        return [*super().part_features(x[0]), np.asarray(x[1], np.float64)]

    def cells(self, x: Any, y: Any) -> Iterable[Sequence[float]]:
        cells = list(super().cells(x, y))
        return cells + [(VECTORS, *cell[1:]) for cell in cells if cell[0] == NODES]

    def cell_losses(self, x: Any, y: Any) -> Sequence[Any]:
        return [*super().cell_losses(x, y), None]

    batch_losses = Chain.batch_losses

    def encode_batch(self, X: Sequence[Any], Y: Any = None, *, learn: bool = False, first: int = 0) -> Encoded:
        vectors = stack_matrices(list(OnDemand(_vectors, X)), None if learn else self.n_dimensions_, False, first)
        self.n_dimensions_: int = vectors.matrix.shape[1]
        encoded = super().encode_batch(self._nodes(X), Y, learn=learn, first=first)
        for example in np.flatnonzero(np.diff(vectors.starts) != np.diff(encoded.rows[NODES].starts)).tolist():
            raise ExampleError(first + example, None, "it needs one vector for each token")
        return encoded._replace(rows=[*encoded.rows, vectors])

    def encode_shapes(self, X: Sequence[Any], Y: Any = None) -> Encoded:
        return super(Chain, self).encode_shapes(X, Y)

    def batch_traits(self, batch: TrainingBatch) -> Traits:
        return super().batch_traits(batch)._replace(polytope=None, markov_order=1, sweeps_per_pass=3)

    def decode_batch(self, batch: Batch, scores: list[Floats]) -> CellVectors:
        return super().decode_batch(batch, _merged(scores))

    def decode_marginals(self, batch: Batch, scores: list[Floats]) -> list[Floats]:
        nodes, edges = super().decode_marginals(batch, _merged(scores))
        return [nodes, edges, nodes.copy()]

    def batch_of_one(self, x: Any, scores: list[Floats], **restrictions: Any) -> tuple[Batch, list[Floats]]:
        return super().batch_of_one(x, [*_merged(scores), np.zeros_like(scores[VECTORS])], **restrictions)

    def weight_names(self) -> list[tuple[Any, Any]]:
        return [*(names := super().weight_names()), (None, names[NODES][1])]

    def learned_state(self) -> dict[str, Any]:
        return super().learned_state() | {"n_dimensions": self.n_dimensions_}

    def restore_learned(self, state: dict[str, Any]) -> None:
        super().restore_learned(state)
        self.n_dimensions_ = int(state["n_dimensions"])

    def _nodes(self, X: Sequence[Any]) -> Sequence[Any]:
        return OnDemand(itemgetter(0), X)

    def _cells(self, labels: Ints, starts: Ints) -> CellVectors:
        cells = super()._cells(labels, starts)
        blocks, rows, columns = unpack(cells.keys)
        keys = np.insert(cells.keys, at := np.flatnonzero(blocks == NODES), pack(VECTORS, rows[at], columns[at]))
        return CellVectors(cells.starts + starts, keys, np.ones(len(keys)))


def _vectors(x: Any) -> Any:
    if not isinstance(x, tuple | list) or len(x) != 2:
        raise ValueError(f"each input of VectorChain is a pair of features and vectors, got {x!r:.60}")
    return x[1]


def _merged(scores: list[Floats]) -> list[Floats]:
    return [scores[NODES] + scores[VECTORS], *scores[1:VECTORS]]
