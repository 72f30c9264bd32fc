"""An output code trained jointly: a class scores the sum of the tasks' outputs, signed by its row."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from structsvm.arrays import Floats, Ints, offsets
from structsvm.core.batches import Batch, Tables, TrainingBatch, Traits
from structsvm.core.restrictions import Restrictions
from structsvm.pickling import public
from structsvm.structures import codes
from structsvm.structures.labelling import NODES
from structsvm.structures.multiclass import Multiclass
from structsvm.weights.cells import CellVectors, pack
from structsvm.weights.space import Block


@public("structsvm.structures")
class OutputCode(Multiclass):
    """One label per example: phi(x, y) is the outer product of x with row y of a code matrix.

    Parameters
    ----------
    code : str, matrix or list
        "one_vs_all", "all_pairs", "minimal", "random", "random_sparse", a (labels, tasks) matrix of -1, 0 and
        +1, or a list of those to set side by side.
    cost : {"zero_one", "distance"}
        The loss of a mistake: 1, or the distance between the two rows less the true row's from itself.
    n_tasks, random_state : int
        The length and the seed of a random code.
    labels, fit_intercept
        As for `Multiclass`.
    """

    cost_matrix, min_count, n_buckets = None, 1, None

    def __init__(
        self,
        code: Any = "one_vs_all",
        *,
        cost: str = "zero_one",
        n_tasks: int | None = None,
        labels: Any = None,
        fit_intercept: bool = True,
        random_state: int = 0,
    ) -> None:
        self.code = code
        self.cost = cost
        self.n_tasks = n_tasks
        self.labels = labels
        self.fit_intercept = fit_intercept
        self.random_state = random_state

    def blocks(self) -> Sequence[Block]:
        return [Block("tasks", self.feature_encoders_[NODES].n_features, self.code_.shape[1])]

    def cells(self, x: Any, y: Any) -> Iterable[Sequence[float]]:
        row = self.code_[self.label_set_.encode([y])[0]]
        return [(0, 0, task, row[task]) for task in np.flatnonzero(row).tolist()]

    def batch_losses(self, batch: TrainingBatch) -> None:
        return None

    def batch_completions(self, batch: TrainingBatch) -> None:
        if batch.notes["truths"].allowed is not None:
            raise ValueError("OutputCode cannot train with sets of labels: use Multiclass")

    def weight_names(self) -> list[tuple[Any, Any]]:
        return [(self.feature_encoders_[NODES].all_names, list(enumerate(map(tuple, self.code_.T.tolist()))))]

    def learn_more(self, X: Sequence[Any], Y: Sequence[Any]) -> None:
        """A new label would change the code, and with it the meaning of every weight."""
        self.feature_encoders_[NODES] = self.feature_encoders_[NODES].grown(self._nodes(X), self._options())

    def batch_restrictions(self, batch: Batch, restrictions: Restrictions) -> list[Tables]:
        restrictions.refuse(self, *restrictions.given)
        return []

    def batch_traits(self, batch: TrainingBatch) -> Traits:
        return super().batch_traits(batch)._replace(polytope=None, signature=[self._costs, self.code_.astype(float)])

    def _cells(self, labels: Ints) -> CellVectors:
        starts, (classes, tasks) = offsets(np.count_nonzero(self.code_, axis=1)), np.nonzero(self.code_)
        return CellVectors(starts, pack(0, 0, tasks), self.code_[classes, tasks].astype(np.float64)).take(labels)

    def _class_scores(self, scores: Floats) -> Floats:
        return scores @ self.code_.T.astype(np.float64)

    def _class_losses(self, batch: TrainingBatch) -> Floats:
        return self._costs[batch.notes["labels"][batch.examples]]

    def _expected_cells(self, probabilities: Floats) -> Floats:
        return probabilities @ self.code_

    def _labels_known(self, saved_code: Any = None) -> None:
        code = self.code if saved_code is None else saved_code
        self.code_ = codes.code_matrix(code, self.labels_, self.n_tasks, self.random_state)
        if self.cost not in ("zero_one", "distance"):
            raise ValueError(f"cost must be 'zero_one' or 'distance', got {self.cost!r}")
        distances = codes.row_distances(self.code_)
        self._costs = (
            distances - distances.diagonal()[:, None] if self.cost == "distance" else 1.0 - np.eye(len(distances))
        )

    def weights_meaning(self) -> Any:
        return super().weights_meaning(), self.code_

    def learned_state(self) -> dict[str, Any]:
        return super().learned_state() | {"code": self.code_}

    def restore_learned(self, state: dict[str, Any]) -> None:
        self._restore_vocabularies(state)
        self._labels_known(state["code"])
