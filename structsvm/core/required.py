"""`known` and `allowed` for a row that an output need not use, such as a link or a base pair.

A mask can only forbid the row's other cells. To make an output have one, its cells get a bonus that outweighs all the
other scores. The best outputs then have every such row if any output can, and among those the bonus is a constant.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from structsvm.arrays import Floats, Input, Ints, Output
from structsvm.core.batches import Batch
from structsvm.core.distribution import Distribution
from structsvm.core.encoding import cells_of, shapes_of
from structsvm.errors import ExampleError
from structsvm.weights.scorers import GivenScores, Scorer

#: The note of a batch that says, for each row of block 0, whether an output must have a cell there.
REQUIRED = "required rows"
_SURE = 1000.0


def required_rows(batch: Batch) -> Ints:
    """Return the rows that the one example of a batch must use."""
    return np.flatnonzero(batch.notes[REQUIRED][batch.places(0)])


def best_with_rows(
    structure: Any, batch: Batch, scores: list[Floats], y: Output, decode: Callable[[Batch, Scorer], Sequence[Output]]
) -> Output:
    """Return the best output that uses the required rows of a batch of one, given `y`, the best of all."""
    (x,), required, helped = batch.inputs(), required_rows(batch), np.empty(0, np.int64)
    while True:
        uses = _uses(structure, x, y, scores)
        _check_once(uses[helped], batch)
        missing = required[uses[required] == 0]
        if not len(missing):
            return y
        helped = np.union1d(helped, missing)
        (y,) = decode(batch, GivenScores(_with_bonus(scores, helped)))


class WithRows(Distribution[Any]):
    """The outputs of one example that use its required rows."""

    @cached_property
    def _helped(self) -> Ints:
        """The required rows that some output does without."""
        rows = required_rows(self.batch)
        return rows[[self._does_without(row) for row in rows.tolist()]]

    @cached_property
    def _inner(self) -> Distribution:
        return self.structure.output_distribution(self.batch, _with_bonus(self.scores, self._helped))

    @cached_property
    def _feasible_inner(self) -> Distribution:
        best = self._inner.k_best(1)
        _check_once(
            _uses(self.structure, self.x, best[0][0], self.scores)[self._helped] if best else np.zeros(1), self.batch
        )
        return self._inner

    def k_best(self, k: int) -> list[tuple[Output, float]]:
        scored = [(y, self.score(y)) for y, _ in self._inner.k_best(k)]
        if scored and scored[0][1] > -math.inf:
            _check_once(_uses(self.structure, self.x, scored[0][0], self.scores)[self._helped], self.batch)
        return [(y, score) for y, score in scored if score > -math.inf]

    def marginals(self) -> list[Floats]:
        return self._feasible_inner.marginals()

    def max_marginals(self) -> list[Floats]:
        bonus = _bonus(self.scores)
        tables = [table - bonus * len(self._helped) for table in self._feasible_inner.max_marginals()]
        return [np.where(table > -bonus / 2, table, -np.inf) for table in tables]

    def log_partition(self) -> float:
        return self._feasible_inner.log_partition() - _bonus(self.scores) * len(self._helped)

    def sample(self, n: int, rng: np.random.Generator) -> list[Output]:
        return self._feasible_inner.sample(n, rng)

    def entropy(self) -> float:
        return self._feasible_inner.entropy()

    def score(self, y: Output) -> float:
        return super().score(y) if _uses(self.structure, self.x, y, self.scores)[self._helped].all() else -math.inf

    def _does_without(self, row: int) -> bool:
        table = self.scores[0].copy()
        table[row] = -np.inf
        return bool(self.structure.output_distribution(self.batch, [table, *self.scores[1:]]).k_best(1))


def _uses(structure: Any, x: Input, y: Output, scores: list[Floats]) -> Floats:
    """Return the sum of an output's coefficients in each row of block 0."""
    uses = np.zeros(len(scores[0]))
    for block, row, _, coef in cells_of(structure, x, y, shapes_of(scores)):
        if block == 0:
            uses[row] += coef
    return uses


def _check_once(uses: Floats, batch: Batch) -> None:
    """A bonus is a constant only where it is earned just once."""
    if not uses.all():
        raise ExampleError(batch.numbers[0], None, "no output has a cell in every row that known or allowed names")
    if (uses != 1).any():
        raise ExampleError(
            batch.numbers[0], None, "known and allowed cannot require a row that an output may use more than once"
        )


def _bonus(scores: list[Floats]) -> float:
    return _SURE * (1 + sum(np.abs(table[np.isfinite(table)]).sum() for table in scores))


def _with_bonus(scores: list[Floats], rows: Ints) -> list[Floats]:
    table = scores[0].copy()
    table[rows] += _bonus(scores)
    return [table, *(other.copy() for other in scores[1:])]
