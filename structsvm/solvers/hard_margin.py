"""The hard margin, `C = inf`, with any solver.

    minimise  1/2 |w|^2    subject to  w . phi(x_i, y_i) - w . phi(x_i, y) >= loss(y_i, y)  for every i and y

Under slack rescaling the margin must be 1 in place of the loss. A dual value at any finite C is one of this problem
too. The optimal masses sum to at most `|w|^2 / least_loss`: once C is above that it binds nothing, and C is raised
until it is.

Under either rescaling, `w / (1 - shortfall)` meets every constraint whose slack is at most `shortfall * loss`. If the
least loss is known, `shortfall = largest slack / least_loss` covers them all. If not, the shortfall is that of the
decoded outputs, and the scaled weights are decoded again until no slack is left (Dinkelbach's method).

If the data does not separate, the dual value `D = L - 1/2 |w|^2` grows for ever while w stays small. Scaling up
the masses would give `L^2 / (2 |w|^2)`, so the search ends once the passes that are left could not get that far.
"""

import math
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from structsvm.arrays import Floats
from structsvm.core.problem import Problem
from structsvm.solvers.run import Run, Start, Value
from structsvm.weights.penalty import penalty_from_norm

_FIRST_C, _GROWTH = 1e2, 1e1  # the first is for features of length 1 and a least loss of 1
_LEAST_MARGIN = 1e-6  # as a fraction of the features' length: rounding hides a smaller one
_LEAST_PASSES = 10  # before the growth of the dual value says anything
_MOST_SCALINGS = 20
_ROUNDING = 1e-12  # a slack under this fraction of a loss is none


class HardMarginRun(Run):
    """A run with `C = inf`. `estimate` stays the objective at the current finite C, which a solver steers by."""

    _nearest: tuple[float, int] = (math.inf, 0)  # the least worst slack so far, and its example
    _squared_norm = 0.0  # the largest among the weights tried since the last report
    _free: int | None = None  # an example whose truth, when last decoded, lost to an output of no loss

    def drive(self, solve: Callable[[Run, Start | None], Any], start: Start | None) -> Any:
        _check(self.problem)
        counted = np.sign(self.costs)
        reach = max(self.space.squared_norms(block).max(initial=0) for block in range(len(self.space.blocks))) or 1.0
        # Where the least loss is unknown, this is the least seen so far. It steers C, and proves nothing.
        self._least_loss = self.problem.least_loss or float(np.max(self._decoded(self.weights).losses)) or 1.0
        if self.problem.least_loss is None:  # a whole joint feature vector has its length in the coefficients
            reach *= np.abs(self.problem.truth.coefs).max(initial=0) ** 2 or 1.0
        margin = self._least_loss if self.settings.rescaling == "margin" else 1.0
        self._cap = _FIRST_C * margin * (margin / self._least_loss) / reach
        self._limit = penalty_from_norm((margin / _LEAST_MARGIN) ** 2 / reach)
        while True:
            self.costs, self.estimate, self.stopped = self._cap * counted, math.inf, None
            state = solve(self, start)
            if self.stopped != "cap":
                break
            self._cap, start = _GROWTH * max(self._cap, self.dual / self._least_loss), Start(self._soft_weights, state)
        if self.primal == math.inf:
            raise ValueError(self._failure())
        return state

    def report(self, dual: float) -> bool:
        if not super().report(dual):
            if self.primal == math.inf and self._out_of_reach():
                self.stopped = "inseparable"
            elif dual > self._cap * self._least_loss / 8:
                self.stopped = "cap"
        self._squared_norm = 0.0
        return self.stopped is not None

    def _out_of_reach(self) -> bool:
        """Say whether the dual value cannot get far enough, even if it grows as the square of the passes."""
        if self.dual > self._limit:
            return True
        if self.n_iter < _LEAST_PASSES or self.dual <= 0 or not self._squared_norm:
            return False
        needed = (self.dual + penalty_from_norm(self._squared_norm)) ** 2 / (2 * self._squared_norm)
        return needed > self.dual * (self.settings.max_iter / self.n_iter) ** 2

    def _failure(self) -> str:
        if self._free is not None:
            return f"C=inf needs a positive loss for every mistake, and example {self._free} has a free one"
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
        squared_norm = self.space.squared_norm(weights)
        self._squared_norm = max(self._squared_norm, squared_norm)
        if squared_norm:  # zero weights fail every example alike, and would blame the first
            self._nearest = min(self._nearest, (value.slacks.max(), int(value.slacks.argmax())))
        primal, shortfall = penalty_from_norm(squared_norm), self._shortfall(value)
        for _ in range(_MOST_SCALINGS):
            if not shortfall < 1 - 1e-9 or (primal := primal / (1 - shortfall) ** 2) >= self.primal:
                return
            weights = weights / (1 - shortfall)
            if self.problem.least_loss or not (shortfall := self._shortfall(self._decoded(weights))):
                self.weights, self.primal, self._scale = weights, primal, primal
                return

    def _shortfall(self, value: Value) -> float:
        """Return the largest ratio of slack to loss: over all outputs if the least loss is known, else the decoded."""
        if self.problem.least_loss:
            return float(value.slacks.max()) / self.problem.least_loss
        violated = np.flatnonzero(value.slacks > _ROUNDING * np.maximum(value.losses, self._least_loss))
        losses = np.broadcast_to(value.losses, value.slacks.shape)[violated]
        self._least_loss = float(losses[losses > 0].min(initial=self._least_loss))
        self._free = None if losses.all() else int(violated[losses.argmin()])
        return float((value.slacks[violated] / losses).max(initial=0)) if self._free is None else math.inf

    def _decoded(self, weights: Floats) -> Value:
        return cast(Value, self.value(weights, None))  # only a pass with a visitor runs out of time


def _check(problem: Problem) -> None:
    needs = {
        "a true output to separate from the others, and this structure has none": problem.offset,
        "exact inference, and a graph with cycles is trained on a relaxation": problem.certificate == "relaxed",
        "an exact decoder, and this structure's is approximate": not problem.exact,
        "a positive loss for every mistake, and here some mistake is free": problem.least_loss == 0,
    }
    for need, unmet in needs.items():
        if unmet:
            raise ValueError(f"C=inf needs {need}. Use a finite C")
