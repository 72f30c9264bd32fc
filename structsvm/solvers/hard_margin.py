"""The hard margin, `C = inf`, with any solver.

    minimise  1/2 |w|^2    subject to  w . phi(x_i, y_i) - w . phi(x_i, y) >= loss(y_i, y)  for every i and y

A dual value at any finite C is one of this problem too. And if no slack exceeds `share * least_loss`, then
`w / (1 - share)` has no slack at all, so it is feasible. The optimal masses sum to at most
`|w|^2 / least_loss`: once C is above that it binds nothing, and C is raised until it is.

If the data does not separate, the dual value `D = L - 1/2 |w|^2` grows for ever while w stays small. Scaling up
the masses would give `L^2 / (2 |w|^2)`, so the search ends once the passes that are left could not get that far.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from structsvm.arrays import Floats
from structsvm.solvers.run import Run, Start, Value
from structsvm.weights.penalty import penalty_from_norm

_FIRST_C, _GROWTH = 1e2, 1e1  # the first is for features of length 1 and a least loss of 1
_LEAST_MARGIN = 1e-6  # as a share of the features' length: rounding hides a smaller one
_LEAST_PASSES = 10  # before the growth of the dual value says anything


class HardMarginRun(Run):
    """`estimate` stays the objective at the current finite C, which is what a solver steers by."""

    _nearest: tuple[float, int] = (math.inf, 0)  # the least worst share of a loss so far, and its example
    _squared_norm = 0.0  # the largest among the weights tried since the last report

    def drive(self, solve: Callable[[Run, Start | None], Any], start: Start | None) -> Any:
        least_loss, present = self.problem.least_loss, np.sign(self.costs)
        if least_loss is None:
            raise ValueError(
                "C=inf needs a built-in structure of labels, with exact inference and a positive cost for every mistake"
            )
        reach = max(self.space.squared_norms(block).max(initial=0) for block in range(len(self.space.blocks))) or 1.0
        cap, self._limit = _FIRST_C * least_loss / reach, 0.5 * (least_loss / _LEAST_MARGIN) ** 2 / reach
        while True:
            self.costs, self.estimate, self.stopped = cap * present, math.inf, None
            self._most_dual = cap * least_loss / 8
            state = solve(self, start)
            if self.stopped != "cap":
                break
            cap, start = _GROWTH * max(cap, self.dual / least_loss), Start(self._soft_weights, state)
        if self.primal == math.inf:
            raise ValueError(self._failure())
        return state

    def report(self, dual: float) -> bool:
        if not super().report(dual):
            if self.primal == math.inf and self._out_of_reach():
                self.stopped = "inseparable"
            elif dual > self._most_dual:
                self.stopped = "cap"
        self._squared_norm = 0.0
        return self.stopped is not None

    def _out_of_reach(self) -> bool:
        """A solver's passes grow longer, so allow the dual value to grow as the square of their number."""
        if self.dual > self._limit:
            return True
        if self.n_iter < _LEAST_PASSES or self.dual <= 0 or not self._squared_norm:
            return False
        needed = (self.dual + self._squared_norm / 2) ** 2 / (2 * self._squared_norm)
        return needed > self.dual * (self.settings.max_iter / self.n_iter) ** 2

    def _failure(self) -> str:
        margin = f"a margin under {1 / math.sqrt(2 * self.dual):.3g}" if self.dual > 0 else "a small margin"
        limit = "max_time" if self.stopped == "max_time" else "max_iter"
        return (
            f"the data does not separate, or only by {margin}: after {self.n_iter} passes, example "
            f"{self._nearest[1]} is still on the wrong side. Use a finite C or a richer kernel; or, for a margin "
            f"that small, scale the features or raise {limit}"
        )

    def _keep_if_best(self, weights: Floats, value: Value) -> None:
        if value.found < self.estimate:
            self.estimate, self._soft_weights = value.found, weights
        share = float(value.slacks.max()) / (self.problem.least_loss or 1.0)
        squared_norm = self.space.squared_norm(weights)
        self._squared_norm = max(self._squared_norm, squared_norm)
        if squared_norm:  # zero weights fail every example alike, and would blame the first
            self._nearest = min(self._nearest, (share, int(np.argmax(value.slacks))))
        if share < 1 - 1e-9 and (primal := penalty_from_norm(squared_norm) / (1 - share) ** 2) < self.primal:
            self.weights, self.primal, self._scale = weights / (1 - share), primal, primal
