"""An output code trained jointly: a class scores the sum of the tasks' outputs, signed by its row."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from structsvm.arrays import Array, Floats, Ints, offsets
from structsvm.core.problem import Problem
from structsvm.structures import codes
from structsvm.structures.multiclass import Multiclass, MulticlassBackend, MulticlassProblem, as_nodes
from structsvm.weights.cells import CellVectors, pack
from structsvm.weights.space import Block, Rows


class OutputCodeProblem(MulticlassProblem):
    def __init__(self, blocks: Sequence[Block], rows: Rows, labels: Ints, costs: Floats, code: Ints) -> None:
        self._code, (classes, tasks) = code.astype(np.float64), np.nonzero(code)
        self._rows = CellVectors(offsets(np.count_nonzero(code, axis=1)), pack(0, 0, tasks), self._code[classes, tasks])
        super().__init__(blocks, rows, labels, costs)
        self.marginal_shape = None  # a class is not one cell

    def cells(self, labels: Ints) -> CellVectors:
        return self._rows.take(labels)

    def class_scores(self, examples: Ints, weights: Floats) -> Floats:
        return super().class_scores(examples, weights) @ self._code.T

    def gibbs(self, example: int, scores: list[Floats], loss_scale: float) -> tuple[list[Floats], float]:
        (shares,), loss = super().gibbs(example, [scores[0] @ self._code.T], loss_scale)
        return [shares @ self._code], loss

    def fingerprint(self) -> str:
        return self.checksum(self._costs, self._code)


class OutputCodeBackend(MulticlassBackend):
    def bind(self, X: Sequence[Any], Y: Sequence[Any], learn: bool = False) -> Problem:
        structure = self.structure
        rows, labels = structure._encode(as_nodes(X), Y, learn)
        return OutputCodeProblem(structure.blocks(), rows, labels, structure._costs, structure.code_)

    def predict(self, X: Sequence[Any], coef: Any, n_jobs: int) -> Array:
        scores = self.column_scores(X, coef, n_jobs) @ self.structure.code_.T
        return self.structure._label_set.array[scores.argmax(axis=1)]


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

    _backend_type = OutputCodeBackend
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
        return [Block("tasks", self._encoder.n_features, self.code_.shape[1])]

    def cells(self, x: Any, y: Any) -> Iterable[Sequence[float]]:
        row = self.code_[self._label_set.encode([y])[0]]
        return [(0, 0, task, row[task]) for task in np.flatnonzero(row).tolist()]

    def _labels_known(self, saved_code: Any = None) -> None:
        code = self.code if saved_code is None else saved_code
        self.code_ = codes.code_matrix(code, self.labels_, self.n_tasks, self.random_state)
        if self.cost not in ("zero_one", "distance"):
            raise ValueError(f"cost must be 'zero_one' or 'distance', got {self.cost!r}")
        distances = codes.row_distances(self.code_)
        self._costs = (
            distances - distances.diagonal()[:, None] if self.cost == "distance" else 1.0 - np.eye(len(distances))
        )

    def _meaning(self) -> Any:
        return super()._meaning(), self.code_

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"code": self.code_}

    def _restore(self, state: dict[str, Any]) -> None:
        self._restore_vocabularies(state)
        self._labels_known(state["code"])
