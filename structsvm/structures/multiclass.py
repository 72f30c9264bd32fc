"""Multiclass classification (Crammer and Singer, JMLR 2001): a structure with one node."""

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from scipy.special import softmax

from structsvm.arrays import Array, Floats, Ints, offsets
from structsvm.compiled import compiled
from structsvm.core.parts import len_of
from structsvm.core.polytopes import Simplices
from structsvm.core.problem import Outputs, Problem
from structsvm.features.encoder import RowPerExample
from structsvm.interface.built_in import BuiltInBackend, map_batches
from structsvm.structures.labelling import Labelling
from structsvm.structures.labels import least_loss, share_right
from structsvm.weights.cells import CellVectors, pack
from structsvm.weights.space import Block, Rows, Space, scored, split_weights

_BATCH = 1024


class MulticlassProblem(Problem):
    rescales_slack = concurrent = has_marginals = True
    batch_size = _BATCH
    sweeps_per_pass = 2

    def __init__(self, blocks: Sequence[Block], rows: Rows, labels: Ints, costs: Floats) -> None:
        self.space, self.truth = Space(blocks, [rows]), self.cells(labels)
        self._labels, self._costs, self.least_loss = labels, costs, least_loss(costs)
        examples, no_edges = np.arange(len(labels)), np.empty((0, 2), np.int64)
        self.marginal_shape = Simplices(
            examples, examples, np.zeros_like(labels), labels, costs, np.ones(len(labels)), no_edges, no_edges.ravel()
        )

    def cells(self, labels: Ints) -> CellVectors:
        return CellVectors(np.arange(len(labels) + 1), pack(0, 0, labels), np.ones(len(labels)))

    def class_scores(self, examples: Ints, weights: Floats) -> Floats:
        return self.space.row_scores(weights, 0, examples)[0]

    def slack_bounds(self, weights: Floats, messages: Floats) -> Floats:
        slacks = np.empty(len(self._labels))
        _slacks(self.class_scores(np.arange(len(slacks)), weights), self._labels, self._costs, slacks)
        return slacks

    def gibbs(self, example: int, scores: list[Floats], loss_scale: float) -> tuple[list[Floats], float]:
        costs = self._costs[self._labels[example]]
        shares = softmax(scores[0] + loss_scale * costs)
        return [shares], float(shares[0] @ costs)

    def search(self, examples: Ints, weights: Floats, rescaling: str) -> Outputs:
        scores = self.class_scores(examples, weights)
        truths = self._labels[examples]
        costs = self._costs[truths]
        if rescaling == "slack":
            found = (costs * (1.0 + scores - np.take_along_axis(scores, truths[:, None], 1))).argmax(axis=1)
        else:
            found = (costs + scores).argmax(axis=1)
        return Outputs(self.cells(found), self._costs[truths, found])

    def fingerprint(self) -> str:
        return self.checksum(self._costs)


@compiled
def _slacks(scores: Floats, labels: Ints, costs: Floats, slacks: Floats) -> None:
    for i in range(len(labels)):
        row, losses, most = scores[i], costs[labels[i]], -np.inf
        for k in range(len(row)):
            most = row[k] + losses[k] if row[k] + losses[k] > most else most
        slacks[i] = most - row[labels[i]]


class MulticlassBackend(BuiltInBackend):
    def bind(self, X: Sequence[Any], Y: Sequence[Any], learn: bool = False) -> Problem:
        rows, labels = self.structure._encode(as_nodes(X), Y, learn)
        return MulticlassProblem(self.structure.blocks(), rows, labels, self.structure._costs)

    def column_scores(self, X: Sequence[Any], coef: Any, n_jobs: int) -> Floats:
        (table,) = split_weights(self.structure.blocks(), coef)

        def score(first: int, last: int) -> Floats:
            return scored(self.structure._encoder.encode(as_nodes(X[first:last], first), first).matrix, table)

        return np.concatenate(
            [np.empty((0, self.structure.blocks()[0].n_columns))] + map_batches(score, len_of(X), _BATCH, n_jobs)
        )

    def predict(self, X: Sequence[Any], coef: Floats, n_jobs: int) -> Array:
        return self.structure._label_set.array[self.column_scores(X, coef, n_jobs).argmax(axis=1)]

    def score(self, X: Sequence[Any], Y: Sequence[Any], predicted: Any, sample_weight: Floats) -> float:
        if getattr(Y, "ndim", 1) != 1:
            raise ValueError(f"Y must have one label per example, got shape {np.shape(Y)}")
        return share_right([[y] for y in Y], [[y_hat] for y_hat in predicted], sample_weight)

    def marginals(self, tables: list[Floats]) -> Floats:
        return tables[0][0]


def as_nodes(X: Any, first_example: int = 0) -> Sequence[Any]:
    """View flat examples as structures of one node each."""
    if sparse.issparse(X) or (isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "biuf"):
        return RowPerExample([X])
    nodes = [x.reshape(1, -1) if sparse.issparse(x) and x.ndim == 1 else x for x in X]
    for index, x in enumerate(nodes, first_example):
        if sparse.issparse(x) and x.shape[0] != 1:
            raise ValueError(f"example {index}: expected one row of features, got {x.shape[0]}")
    return [x if sparse.issparse(x) else [x] for x in nodes]


class Multiclass(Labelling):
    """One label per example: phi(x, y) holds x in the column of class y.

    `x` is a vector, a sparse row, a list of strings or a dict; `X` may also be one matrix.

    Parameters
    ----------
    labels : sequence, optional
        Every label, in the order of `cost_matrix`. By default, the sorted labels of the training set.
    cost_matrix : array of shape (labels, labels), optional
        `cost_matrix[true, predicted]`. By default, every mistake costs 1.
    fit_intercept : bool
        Append a constant feature 1, which is regularised like the others.
    min_count, n_buckets
        For named features, as for `Chain`.
    """

    _backend_type: ClassVar[type[BuiltInBackend]] = MulticlassBackend

    def blocks(self) -> Sequence[Block]:
        return [self._node_block()]

    def part_features(self, x: Any) -> Sequence[Any]:
        return [self._encoder.encode(as_nodes([x])).matrix]

    def cells(self, x: Any, y: Any) -> Iterable[Sequence[float]]:
        return [(0, 0, self._label_set.encode([y])[0])]

    def loss(self, y: Any, y_hat: Any) -> float:
        return float(self._costs[tuple(self._label_set.encode([y, y_hat]))])

    def candidates(self, x: Any) -> Iterable[Any]:
        return self.labels_

    def _nodes(self, X: Sequence[Any]) -> Sequence[Any]:
        return as_nodes(X)

    def _flatten(self, Y: Sequence[Any], lengths: Ints) -> tuple[list[Any], Ints, str]:
        return Y.tolist() if isinstance(Y, np.ndarray) else list(Y), offsets(lengths), "array"
