"""The outputs of one example under its scores: their ranking, their marginals and their probabilities."""

import math
from functools import cached_property
from typing import Any, Generic, NamedTuple, Protocol, Self, TypeVar, cast

import numpy as np
from scipy.special import logsumexp, softmax

from structsvm.arrays import Floats, Input, Output
from structsvm.core.batches import Batch, TrainingBatch, has_any
from structsvm.core.encoding import Cell, Parts, cells_of, listed_cells, shapes_of, sum_over, tables_of
from structsvm.core.restrictions import Restrictions
from structsvm.core.structure import Structure, implements, listed_candidates
from structsvm.inference.drawing import draw_many


class Enumerable(Parts, Protocol):
    """What a `Distribution` uses of a `PartStructure`."""

    def loss_on(self, x: Input, y: Output, y_hat: Output) -> float: ...
    def training_marginals(self, tables: list[Floats]) -> Any: ...


Owner = TypeVar("Owner", bound=Enumerable)


class Distribution(Generic[Owner]):
    """`p(y) ~ exp(score(y))` for the one example of a batch. The scores have a row for each of its rows.

    This class lists the structure's `candidates`. A subclass with a faster way overrides `k_best`, `marginals`,
    `max_marginals`, `log_partition` and `sample`, and the rest follows. A *part* is a piece of an output that gets a
    probability: by default, a (row, column) of block 0.
    """

    def __init__(self, structure: Owner, batch: Batch, scores: list[Floats]) -> None:
        self.structure = structure
        self.batch = batch
        self.scores = scores

    @cached_property
    def x(self) -> Input:
        return self.batch.X[self.batch.examples[0]]

    def with_scores(self, scores: list[Floats]) -> Self:
        return type(self)(self.structure, self.batch, scores)

    def tempered(self, temperature: float) -> Self:
        return self.with_scores([table / temperature for table in self.scores])

    def given(self, *, known: Any = None, allowed: Any = None) -> Self:
        """Return the distribution over the outputs that also meet these restrictions."""
        number = int(self.batch.numbers[0])
        restrictions = Restrictions(*(None if each is None else {number: each} for each in (known, allowed)))
        scores = [table.copy() for table in self.scores]
        for tables in self.structure.batch_masks(self.batch, restrictions):
            scores = self.batch.plus(scores, tables)
        return self.with_scores(scores)

    def k_best(self, k: int) -> list[tuple[Output, float]]:
        """Return up to `k` outputs with their scores, best first."""
        feasible = sorted(self._feasible("k_best"), key=lambda each: -each.score)
        return [(each.output, each.score) for each in feasible[:k]]

    def marginals(self) -> list[Floats]:
        """Return each cell's expected coefficient."""
        feasible = self._some_feasible()
        return self._expected(feasible, softmax([each.score for each in feasible]))

    def max_marginals(self) -> Any:
        """Return the score of the best output that has each cell."""
        tables = [np.full(table.shape, -np.inf) for table in self.scores]
        for _, cells, score in self._feasible("max_marginals"):
            for block, row, column, _ in cells:
                tables[block][row, column] = max(tables[block][row, column], score)
        return tables

    def log_partition(self) -> float:
        """Return the logarithm of the sum of `exp(score(y))` over all outputs."""
        return float(logsumexp([-np.inf, *(each.score for each in self._feasible("probabilities"))]))

    def sample(self, n: int, rng: np.random.Generator) -> list[Output]:
        """Return `n` outputs, each drawn independently by its probability."""
        feasible = self._some_feasible()
        return [feasible[k].output for k in draw_many(np.array([each.score for each in feasible]), n, rng)]

    def entropy(self) -> float:
        """Return the entropy in nats: the log partition function, less the expected score."""
        pairs = zip(self.marginals(), self.scores)
        expected = sum(np.vdot(counts, np.where(np.isinf(scores), 0.0, scores)) for counts, scores in pairs)
        return max(self.log_partition() - float(expected), 0.0)

    def presented_marginals(self) -> Any:
        """Return the marginals as `predict_marginals` gives them."""
        return self.structure.training_marginals(self.marginals())

    def score(self, y: Output) -> float:
        """Return the sum of the scores over an output's cells."""
        total = sum_over(self._cells(y), self.scores)
        return -math.inf if total is None else total

    def probability(self, y: Output) -> float:
        score = self.score(y)
        return 0.0 if score == -math.inf else ratio(score, self.log_partition())

    def parts(self, y: Output) -> list[Any]:
        cells = self.structure.cells(self.x, y)
        return list(dict.fromkeys((int(cell[1]), int(cell[2])) for cell in cells if cell[0] == 0))

    def part_probabilities(self, parts: list[Any]) -> Floats:
        return self.marginals()[0][tuple(np.transpose(parts))]

    def verdicts(self, y: Output, y_hat: Output) -> dict[Any, bool]:
        """Say of each part of a prediction whether the truth has it. A part is left out if that is not known."""
        parts = self.parts(y_hat)
        if not implements(self.structure, "ruled_out_cells"):
            true = set(self.parts(y))
            return {part: part in true for part in parts}
        mask = tables_of(self.structure, "ruled_out_cells", shapes_of(self.scores), self.x, y)[0]
        if mask is None:
            return {}
        return {(row, column): bool(mask[row, column] == 0) for row, column in parts if mask[row].any()}

    def under_loss(self, loss_scale: float) -> tuple[list[Floats], float]:
        """Return the marginals and the expected loss under `p(y) ~ exp(score(y) + loss_scale * loss(y))`.

        This is for a `TrainingBatch`.
        """
        batch, example = cast(TrainingBatch, self.batch), self.batch.examples[0]
        if not has_any(batch.losses):
            return self.enumerated_under_loss(batch.Y[example], loss_scale)
        losses = batch.expanded(batch.losses)
        tables = self.with_scores([table + loss_scale * loss for table, loss in zip(self.scores, losses)]).marginals()
        of_truth = 0.0 if batch.truth_totals is None else batch.truth_totals[example]
        return tables, float(sum(map(np.vdot, tables, losses)) - of_truth)

    def enumerated_under_loss(self, y: Output, loss_scale: float) -> tuple[list[Floats], float]:
        feasible = self._some_feasible()
        losses = np.array([self.structure.loss_on(self.x, y, each.output) for each in feasible], np.float64)
        probabilities = softmax([each.score for each in feasible] + loss_scale * losses)
        return self._expected(feasible, probabilities), float(probabilities @ losses)

    def _cells(self, y: Output) -> list[Cell]:
        if not implements(self.structure, "cells"):  # the derived method would encode the input again
            truth = self.structure.batch_truth(self.batch, [y])
            if truth.ruled_out is None:
                return listed_cells(truth.cells)
        return cells_of(self.structure, self.x, y, shapes_of(self.scores))

    def _feasible(self, purpose: str) -> list["_Candidate"]:
        x, shapes, found = self.x, shapes_of(self.scores), []
        for y in listed_candidates(cast(Structure, self.structure), x, purpose):
            cells = cells_of(self.structure, x, y, shapes)
            if (score := sum_over(cells, self.scores)) is not None:
                found.append(_Candidate(y, cells, score))
        return found

    def _some_feasible(self) -> list["_Candidate"]:
        if not (feasible := self._feasible("marginals")):
            raise ValueError("no output is feasible: every candidate has a forbidden cell")
        return feasible

    def _expected(self, feasible: list["_Candidate"], probabilities: Floats) -> list[Floats]:
        tables = [np.zeros(table.shape) for table in self.scores]
        for candidate, probability in zip(feasible, probabilities.tolist()):
            for block, row, column, coef in candidate.cells:
                tables[block][row, column] += probability * coef
        return tables


class _Candidate(NamedTuple):
    output: Output
    cells: list[Cell]
    score: float


def ratio(log_part: float, log_whole: float) -> float:
    return math.exp(min(log_part - log_whole, 0.0))
