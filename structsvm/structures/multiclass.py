"""Multiclass classification (Crammer and Singer, JMLR 2001): a structure with one node."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, cast

import numpy as np
from scipy import sparse
from scipy.special import entr, logsumexp, softmax

from structsvm.arrays import Floats, Input, Ints, Label, Output
from structsvm.compiled import compiled
from structsvm.core.batches import Batch, Encoded, Outputs, Tables, TrainingBatch, Traits, Truth, by_rows
from structsvm.core.polytopes import Simplices
from structsvm.core.restrictions import Restrictions
from structsvm.core.structure import derived
from structsvm.docstrings import documented
from structsvm.errors import ExampleError
from structsvm.features.encoder import RowPerExample
from structsvm.features.templates import Items
from structsvm.pickling import public
from structsvm.structures.labelling import NODES, Labelling, Labellings
from structsvm.structures.labels import least_loss, share_right
from structsvm.terms import LABELLING, STRUCTURE
from structsvm.weights.blocks import Block
from structsvm.weights.cells import CellVectors, pack
from structsvm.weights.scorers import Scorer


def as_nodes(X: Any, first_example: int = 0) -> Sequence[Any]:
    """View flat examples as structures of one node each."""
    if isinstance(X, Items):
        return X
    if sparse.issparse(X) or (isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "biuf"):
        return RowPerExample([X])
    nodes = [x.reshape(1, -1) if sparse.issparse(x) and x.ndim == 1 else x for x in X]
    for index, x in enumerate(nodes, first_example):
        if sparse.issparse(x) and x.shape[0] != 1:
            raise ExampleError(index, None, f"expected one row of features, got {x.shape[0]}")
    return [x if sparse.issparse(x) else [x] for x in nodes]


@public("structsvm.structures")
@documented(LABELLING, methods=STRUCTURE)
class Multiclass(Labelling):
    """One label per example: phi(x, y) holds x in the column of class y.

    `x` is a vector, a sparse row, a list of strings or a dict; `X` may also be one matrix.
    """

    prediction_batch_size = 1024

    def blocks(self) -> Sequence[Block]:
        return [self._node_block()]

    @derived
    def loss(self, y: Output, y_hat: Output) -> float:
        return self.node_states.loss([y], [y_hat])

    def candidates(self, x: Input) -> Iterable[Label]:
        return self.labels_

    def batch_features(self, X: Sequence[Input], first: int) -> Encoded:
        return Encoded([as_nodes(X, first)])

    def batch_truth(self, batch: Batch, Y: Sequence[Output]) -> Truth:
        truths = self._truths(batch, Y, batch.lengths(NODES))
        return self._truth(batch, truths, self._cells(self.node_states.some_states(truths)))._replace(flat=True)

    def batch_masks(self, batch: Batch, restrictions: Restrictions) -> list[Tables]:
        """Here an example's `known` is a label, and its `allowed` is a set of labels."""
        restrictions.refuse(self, "forbidden")
        return [[by_rows(self._allowed(batch, restrictions))]] if restrictions.on_nodes else []

    def batch_traits(self, batch: TrainingBatch) -> Traits:
        costs = self.node_states.costs
        traits = super().batch_traits(batch)._replace(least_loss=least_loss(costs), signature=[costs])
        if batch.notes["truths"].allowed is not None:
            return traits
        polytope = Simplices.flat(self.node_states.of_cells(batch.truth), costs)
        return traits._replace(polytope=polytope, bound_slacks=self._slacks)

    def decode_batch(self, batch: Batch, scores: list[Floats]) -> CellVectors:
        return self._cells(self._best_states(batch, scores))

    def search_batch(self, batch: TrainingBatch, weights: Floats, rescaling: str) -> Outputs:
        scores, losses = self.state_scores(batch, batch.scores(weights)), self.state_losses(batch)
        if rescaling == "slack":
            truths = np.take_along_axis(scores, batch.notes["truths"].kinds[batch.examples, None], 1)
            found = np.where(scores > -np.inf, losses * (1.0 + np.nan_to_num(scores) - truths), -np.inf).argmax(axis=1)
        else:
            found = (losses + scores).argmax(axis=1)
        return Outputs(self._cells(found), losses[np.arange(len(found)), found])

    def predict_batch(self, batch: Batch, scorer: Scorer) -> Any:
        best = self.node_states.of_cells(self.decode_batch(batch, batch.scores(scorer)))
        return self.label_set_.array[best // self.hidden_states]

    def output_distribution(self, batch: Batch, scores: list[Floats]) -> "Classes":
        return Classes(self, batch, scores)

    def training_marginals(self, tables: list[Floats]) -> Floats:
        return tables[0][0].reshape(-1, self.hidden_states).sum(axis=1)

    def prediction_score(
        self, X: Sequence[Input], Y: Sequence[Output], predicted: Sequence[Output], sample_weight: Floats
    ) -> float:
        """Return the share of right labels."""
        if isinstance(Y, np.ndarray) and Y.ndim != 1:
            raise ValueError(f"Y must have one label per example, got shape {Y.shape}")
        return share_right([[y] for y in Y], [[y_hat] for y_hat in predicted], sample_weight, self.unknown)

    def labels_of(self, x: Input, y: Output) -> list[Label]:
        return [y.item() if isinstance(y, np.generic) else y]

    def label_scores(self, batch: Batch, scorer: Scorer) -> Floats:
        """Return the (examples, labels) scores."""
        return self.node_states.by_label(self.state_scores(batch, batch.scores(scorer))).max(axis=2)

    def state_scores(self, batch: Batch, scores: list[Floats]) -> Floats:
        """Return the (examples, states) scores, given those of the cells."""
        return scores[0]

    def state_losses(self, batch: TrainingBatch) -> Floats:
        return batch.expanded(batch.losses)[0]

    def expected_cells(self, probabilities: Floats) -> Floats:
        """Return the marginals of the cells, given those of the states."""
        return probabilities

    def _allowed(self, batch: Batch, restrictions: Restrictions) -> Floats:
        """Return 0 or minus infinity for each state of each example."""
        numbers = batch.numbers.tolist()

        def as_one_node(given: Any) -> dict[int, list[Any]] | None:
            return None if given is None else {number: [given[number]] for number in numbers}

        labels = self.label_set_
        of_nodes = Restrictions(as_one_node(restrictions.known), as_one_node(restrictions.allowed))
        mask = of_nodes.node_mask(numbers, [range(1)] * len(batch), len(labels), labels.encode)
        return mask.repeat(self.hidden_states, axis=1)

    def _best_states(self, batch: Batch, scores: list[Floats]) -> Ints:
        of_states = self.state_scores(batch, scores)
        best = of_states.argmax(axis=1)
        blocked = batch.numbers[of_states[np.arange(len(best)), best] == -np.inf]
        if len(blocked):
            raise ExampleError(blocked[0], None, "no label is allowed")
        return best

    def _slacks(self, batch: TrainingBatch, weights: Floats, messages: Floats) -> Floats:
        slacks = np.empty(len(batch))
        _find_slacks(batch.scores(weights)[0], self.node_states.of_cells(batch.truth), self.node_states.costs, slacks)
        return slacks

    def _cells(self, labels: Ints) -> CellVectors:
        return CellVectors(np.arange(len(labels) + 1), pack(0, 0, labels), np.ones(len(labels)))

    def _flatten(
        self, X: Sequence[Input], Y: Sequence[Output], lengths: Ints | None = None
    ) -> tuple[list[Label], Ints, str]:
        return Y.tolist() if isinstance(Y, np.ndarray) else list(Y), np.arange(len(Y) + 1), "array"


class Classes(Labellings[Multiclass]):
    """The classes of one example."""

    @cached_property
    def _state_scores(self) -> Floats:
        return self.structure.state_scores(self.batch, self.scores)

    def k_best(self, k: int) -> list[tuple[Label, float]]:
        pairs = zip(self.structure.labels_, self.max_marginals().tolist())
        return sorted((pair for pair in pairs if pair[1] > -np.inf), key=lambda pair: -pair[1])[:k]

    def state_marginals(self) -> Floats:
        if np.isneginf(self._state_scores).all():
            raise ValueError("no label is allowed")
        return softmax(self._state_scores, axis=1)

    def marginals(self) -> list[Floats]:
        return [self.structure.expected_cells(self.state_marginals())]

    def presented_marginals(self) -> Floats:
        """Return the probability of each label."""
        return self.structure.node_states.by_label(self.state_marginals())[0].sum(axis=1)

    def max_marginals(self) -> Floats:
        """Return the score of each label."""
        return self.structure.node_states.by_label(self._state_scores)[0].max(axis=1)

    def log_partition(self) -> float:
        return float(logsumexp(self._state_scores))

    def sample(self, n: int, rng: np.random.Generator) -> list[Label]:
        labels, chances = self.structure.labels_, self.presented_marginals()
        return [labels[k] for k in rng.choice(len(labels), n, p=chances)]

    def entropy(self) -> float:
        return float(entr(self.presented_marginals()).sum())

    def probability(self, y: Output) -> float:
        return float(self.part_probabilities([(0, y)])[0])

    def under_loss(self, loss_scale: float) -> tuple[list[Floats], float]:
        losses = self.structure.state_losses(cast(TrainingBatch, self.batch))
        probabilities = softmax(self._state_scores + loss_scale * losses)
        return [self.structure.expected_cells(probabilities)], float(np.vdot(probabilities, losses))


@compiled
def _find_slacks(scores: Floats, labels: Ints, costs: Floats, slacks: Floats) -> None:
    for i in range(len(labels)):
        row, losses, most = scores[i], costs[labels[i]], -np.inf
        for k in range(len(row)):
            most = row[k] + losses[k] if row[k] + losses[k] > most else most
        slacks[i] = most - row[labels[i]]
