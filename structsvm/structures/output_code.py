"""An output code trained jointly: a class scores the sum of the tasks' outputs, signed by its row."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, cast

import numpy as np

from structsvm.arrays import Floats, Input, Ints, Label, Output, offsets
from structsvm.core.batches import Batch, Tables, TrainingBatch, Traits, Truth
from structsvm.core.parameters import cached_unsaved
from structsvm.core.restrictions import Restrictions
from structsvm.core.structure import refuse_override
from structsvm.docstrings import documented
from structsvm.pickling import public
from structsvm.structures import codes
from structsvm.structures.multiclass import Multiclass
from structsvm.terms import CODES, LABELLING, STRUCTURE
from structsvm.weights.axes import Axis, Names, Tally
from structsvm.weights.blocks import Block
from structsvm.weights.cells import CellVectors, pack
from structsvm.weights.scorers import Scorer


@public("structsvm.structures")
@documented(CODES, LABELLING, methods=STRUCTURE)
class OutputCode(Multiclass):
    """One label per example: phi(x, y) is the outer product of x with row y of a code matrix.

    Parameters
    ----------
    random_state : int
        Seeds a random code.
    """

    code_: Ints
    cost_matrix, min_count, n_buckets = None, 1, None

    def __init__(
        self,
        code: Any = "one_vs_all",
        *,
        cost: str = "zero_one",
        n_tasks: int | None = None,
        labels: Iterable[Label] | None = None,
        fit_intercept: bool = True,
        random_state: int = 0,
        unknown: Label = None,
    ) -> None:
        self.code = code
        self.cost = cost
        self.n_tasks = n_tasks
        self.labels = labels
        self.fit_intercept = fit_intercept
        self.random_state = random_state
        self.unknown = unknown

    def count_axes(self, X: Sequence[Input], Y: Sequence[Output]) -> Iterator[dict[str, Tally]]:
        """Nothing grows: a new label would change the code, and with it the meaning of every weight."""
        if self.cost not in ("zero_one", "distance"):
            raise ValueError(f"cost must be 'zero_one' or 'distance', got {self.cost!r}")
        counts, total = next(super().count_axes(X, Y))["label_set_"]
        yield {"label_set_": Tally(counts, lambda counts, known: known or total(counts, None))}
        yield {"code_": Tally(None, self._code)}

    def blocks(self) -> Sequence[Block]:
        return [Block("tasks", self._features(), self._tasks)]

    def batch_truth(self, batch: Batch, Y: Sequence[Output]) -> Truth:
        """The losses and the labels that are ruled out are of classes, and a class is no single cell."""
        refuse_override(self, "cell_losses", "the loss of a code is between classes, and cost= chooses it")
        truth = super().batch_truth(batch, Y)
        return truth._replace(losses=(), ruled_out=None if truth.ruled_out is None else [])

    def batch_masks(self, batch: Batch, restrictions: Restrictions) -> list[Tables]:
        restrictions.refuse(self, "forbidden")
        if restrictions.on_nodes:
            batch.notes["allowed"] = self._allowed(batch, restrictions)
        return []

    def batch_traits(self, batch: TrainingBatch) -> Traits:
        signature = [self.node_states.costs, self.code_.astype(float)]
        return super().batch_traits(batch)._replace(polytope=None, bound_slacks=None, signature=signature)

    def complete_batch(self, batch: TrainingBatch, weights: Floats) -> CellVectors:
        truths = batch.notes["truths"]
        allowed = truths.allowed[truths.kinds[batch.examples]]
        return self._cells(np.where(allowed, self.state_scores(batch, batch.scores(weights)), -np.inf).argmax(axis=1))

    def predict_batch(self, batch: Batch, scorer: Scorer) -> Any:
        return self.label_set_.array[self._best_states(batch, batch.scores(scorer))]

    def state_scores(self, batch: Batch, scores: list[Floats]) -> Floats:
        code, is_forbidden = self.code_.T.astype(np.float64), np.isneginf(scores[0])
        of_classes = np.where(is_forbidden, 0.0, scores[0]) @ code
        if is_forbidden.any():
            of_classes[is_forbidden @ (code != 0)] = -np.inf
        return of_classes + batch.notes.get("allowed", 0.0)

    def state_losses(self, batch: TrainingBatch) -> Floats:
        values, kinds = self.node_states.losses(batch.notes["truths"])
        return values[cast(Ints, kinds)[batch.examples]]

    def expected_cells(self, probabilities: Floats) -> Floats:
        return probabilities @ self.code_

    @cached_unsaved
    def _tasks(self) -> Axis:
        code = codes.code_matrix(self.code_, self.labels_, None, 0)  # this checks one that comes from a file
        return Names.of(list(enumerate(map(tuple, code.T.tolist()))))

    def _code(self, counts: list[None], known: Ints | None) -> Ints:
        return codes.code_matrix(self.code, self.labels_, self.n_tasks, self.random_state) if known is None else known

    def _label_costs(self) -> Floats:
        if self.cost == "zero_one":
            return 1.0 - np.eye(len(self.label_set_))
        distances = codes.row_distances(self.code_)
        return distances - distances.diagonal()[:, None]

    def _cells(self, labels: Ints) -> CellVectors:
        starts, (classes, tasks) = offsets(np.count_nonzero(self.code_, axis=1)), np.nonzero(self.code_)
        return CellVectors(starts, pack(0, 0, tasks), self.code_[classes, tasks].astype(np.float64)).take(labels)
