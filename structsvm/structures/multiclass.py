"""Multiclass classification (Crammer and Singer, JMLR 2001): a structure with one node."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import softmax

from structsvm.arrays import Floats, Ints, len_of, offsets
from structsvm.compiled import compiled
from structsvm.core.batches import Batch, Encoded, Outputs, Tables, TrainingBatch, Traits, map_batches
from structsvm.core.polytopes import Simplices
from structsvm.core.restrictions import Restrictions
from structsvm.errors import ExampleError
from structsvm.features.encoder import RowPerExample
from structsvm.pickling import public
from structsvm.structures.labelling import NODES, Labelling
from structsvm.structures.labels import least_loss, share_right
from structsvm.weights.cells import CellVectors, pack
from structsvm.weights.space import Block


def as_nodes(X: Any, first_example: int = 0) -> Sequence[Any]:
    """View flat examples as structures of one node each."""
    if sparse.issparse(X) or (isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "biuf"):
        return RowPerExample([X])
    nodes = [x.reshape(1, -1) if sparse.issparse(x) and x.ndim == 1 else x for x in X]
    for index, x in enumerate(nodes, first_example):
        if sparse.issparse(x) and x.shape[0] != 1:
            raise ExampleError(index, None, f"expected one row of features, got {x.shape[0]}")
    return [x if sparse.issparse(x) else [x] for x in nodes]


@public("structsvm.structures")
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
    unknown, hidden_states
        As for `Chain`.
    """

    prediction_batch_size = 1024

    def blocks(self) -> Sequence[Block]:
        return [self._node_block()]

    def part_features(self, x: Any) -> Sequence[Any]:
        return [self.feature_encoders_[NODES].encode(as_nodes([x])).matrix]

    def cells(self, x: Any, y: Any) -> Iterable[Sequence[float]]:
        return [(0, 0, self._states_of([y])[0])]

    def loss(self, y: Any, y_hat: Any) -> float:
        return self._loss([y], [y_hat])

    def candidates(self, x: Any) -> Iterable[Any]:
        return self.labels_

    def marginals(self, x: Any, w: Any, **restrictions: Any) -> Floats:
        """Return the probability of each label under `p(y) ~ exp(w . phi(x, y))`."""
        return self.training_marginals(
            [self._state_marginals(*self.batch_of_one(x, self.part_scores(x, w), **restrictions))]
        )

    def max_marginals(self, x: Any, w: Any, **restrictions: Any) -> Floats:
        """Return the score of each label."""
        return self._label_scores(self.batch_of_one(x, self.part_scores(x, w), **restrictions)[1][0])[0]

    def label_scores(self, X: Sequence[Any], w: Any, n_jobs: int = 1) -> Floats:
        """Return the (examples, labels) scores of some inputs."""
        return self._label_scores(self.column_scores(X, w, n_jobs))

    def decode_k_best(self, batch: Batch, scores: list[Floats], k: int) -> list[tuple[Any, float]]:
        if self.hidden_states == 1:
            return super().decode_k_best(batch, scores, k)
        pairs = zip(self.labels_, self._label_scores(scores[0])[0].tolist())
        return sorted((pair for pair in pairs if pair[1] > -np.inf), key=lambda pair: -pair[1])[:k]

    def output_probability(self, batch: Batch, scores: list[Floats], y: Any) -> float:
        return float(self.part_probabilities(batch, scores, [(0, y)])[0])

    def complete_batch(self, batch: TrainingBatch, weights: Floats) -> CellVectors:
        return self._cells(batch.plus(batch.scores(weights), batch.completions or ())[0].argmax(axis=1))

    def column_scores(self, X: Sequence[Any], w: Any, n_jobs: int = 1) -> Floats:
        """Return the (examples, columns) scores of some inputs."""

        def score(first: int, last: int) -> Floats:
            return self.batch_of(X[first:last], first).scores(w)[0]

        return np.concatenate(map_batches(score, len_of(X), self.prediction_batch_size, n_jobs) or [score(0, 0)])

    def encode_batch(self, X: Sequence[Any], Y: Any = None, *, learn: bool = False, first: int = 0) -> Encoded:
        rows = self._encode_nodes(as_nodes(X, first), learn, first)
        if Y is None:
            return Encoded([rows])
        notes = self._notes(rows, self._encode_labels(Y, np.diff(rows.starts), learn))
        return Encoded([rows], self._cells(notes["labels"]), notes)

    def batch_restrictions(self, batch: Batch, restrictions: Restrictions) -> list[Tables]:
        """Here an example's `known` is a label, and its `allowed` is a set of labels."""
        restrictions.refuse(self, "forbidden")
        numbers = batch.numbers.tolist()
        of_nodes = [None if given is None else {i: [given[i]] for i in numbers} for given in restrictions[:2]]
        return [self._allowed(batch, Restrictions(*of_nodes), [range(1)] * len(batch))]

    def batch_traits(self, batch: TrainingBatch) -> Traits:
        whole, traits = batch.notes["truths"].allowed is None, super().batch_traits(batch)
        polytope = Simplices.flat(self._columns(batch.truth), self._costs) if whole else None
        return traits._replace(polytope=polytope, least_loss=least_loss(self._costs), signature=[self._costs])

    def predict_batch(self, batch: Batch, w: Any) -> Any:
        best = (scores := self._class_scores(batch.scores(w)[0])).argmax(axis=1)
        for j in np.flatnonzero(scores[np.arange(len(best)), best] == -np.inf):
            raise ExampleError(batch.numbers[j], None, "no label is allowed")
        return self.label_set_.array[best // self.hidden_states]

    def search_batch(self, batch: TrainingBatch, weights: Floats, rescaling: str) -> Outputs:
        scores, costs = self._class_scores(batch.scores(weights)[0]), self._class_losses(batch)
        if rescaling == "slack":
            truths = np.take_along_axis(scores, batch.notes["labels"][batch.examples, None], 1)
            found = np.where(scores > -np.inf, costs * (1.0 + np.nan_to_num(scores) - truths), -np.inf).argmax(axis=1)
        else:
            found = (costs + scores).argmax(axis=1)
        return Outputs(self._cells(found), costs[np.arange(len(found)), found])

    def search_marginals(
        self, batch: TrainingBatch, scores: list[Floats], loss_scale: float
    ) -> tuple[list[Floats], float]:
        costs = self._class_losses(batch)
        probabilities = softmax(self._class_scores(scores[0]) + loss_scale * costs)
        return [self._expected_cells(probabilities)], float(np.vdot(probabilities, costs))

    def slack_bounds(self, batch: TrainingBatch, weights: Floats, messages: Floats) -> Floats:
        _slacks(batch.scores(weights)[0], self._columns(batch.truth), self._costs, slacks := np.empty(len(batch)))
        return slacks

    def prediction_score(self, X: Sequence[Any], Y: Sequence[Any], predicted: Any, sample_weight: Floats) -> float:
        """Return the share of right labels."""
        if getattr(Y, "ndim", 1) != 1:
            raise ValueError(f"Y must have one label per example, got shape {np.shape(Y)}")
        return share_right([[y] for y in Y], [[y_hat] for y_hat in predicted], sample_weight, self.unknown)

    def training_marginals(self, tables: list[Floats]) -> Floats:
        return tables[0][0].reshape(-1, self.hidden_states).sum(axis=1)

    def _labels_of(self, x: Any, y: Any) -> list[Any]:
        return [y.item() if isinstance(y, np.generic) else y]

    def _label_scores(self, scores: Floats) -> Floats:
        return self._by_label(self._class_scores(scores)).max(axis=2)

    def _state_marginals(self, batch: Batch, scores: list[Floats]) -> Floats:
        return softmax(self._class_scores(scores[0]), axis=1)

    def _cells(self, labels: Ints) -> CellVectors:
        return CellVectors(np.arange(len(labels) + 1), pack(0, 0, labels), np.ones(len(labels)))

    def _class_scores(self, scores: Floats) -> Floats:
        return scores

    def _class_losses(self, batch: TrainingBatch) -> Floats:
        return batch.plus([np.zeros((len(batch), len(self._costs)))], batch.losses)[0]

    def _expected_cells(self, probabilities: Floats) -> Floats:
        return probabilities

    def _nodes(self, X: Sequence[Any]) -> Sequence[Any]:
        return as_nodes(X)

    def _flatten(self, Y: Sequence[Any], lengths: Ints) -> tuple[list[Any], Ints, str]:
        return Y.tolist() if isinstance(Y, np.ndarray) else list(Y), offsets(lengths), "array"


@compiled
def _slacks(scores: Floats, labels: Ints, costs: Floats, slacks: Floats) -> None:
    for i in range(len(labels)):
        row, losses, most = scores[i], costs[labels[i]], -np.inf
        for k in range(len(row)):
            most = row[k] + losses[k] if row[k] + losses[k] > most else most
        slacks[i] = most - row[labels[i]]
