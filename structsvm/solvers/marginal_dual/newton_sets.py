"""Newton's method for any structure with few weights, on which steps in one example at a time are slow.

Each example has a few outputs, written out as dense vectors. The dual over those is a flat problem with a simplex for
each example, and it is solved as in `newton`, whatever the scale of the features.

Step: add each example's most violated output, drop those that have long had no mass, and take a few proximal steps.
Stop: when the gap between the best weights and D is within `tol`.
"""

import math

import numpy as np

from structsvm.arrays import Array, Floats, Ints
from structsvm.core.problem import Constraints
from structsvm.solvers.marginal_dual.newton import ProximalSteps
from structsvm.solvers.run import Run
from structsvm.solvers.working_sets import DualPoint
from structsvm.weights.cells import CellVectors
from structsvm.weights.penalty import dual_value
from structsvm.weights.space import Space

_MOST_WEIGHTS, _MOST_ENTRIES = 1000, 1 << 21  # the latter of examples times weights
_LEAST_PASSES, _PATIENCE = 30, 5
_STEPS_PER_PASS = 3


def passes_before(run: Run) -> float:
    """Return the passes of block ascent after which this method is worth its cost; infinite if it cannot run."""
    problem, size, n_examples = run.problem, len(run.weights), len(run.examples)
    is_explicit = type(run.space) is Space and problem.penalty.is_plain and problem.exact and not problem.offset
    if not is_explicit or size > _MOST_WEIGHTS or size * n_examples > _MOST_ENTRIES:
        return math.inf
    return _LEAST_PASSES * max(1.0, size / 100) ** 1.5


def solve(run: Run) -> DualPoint:
    """Go on from the best weights of a run."""
    if run.waiting.any():
        run.let_join(None)  # the weights so far are too poor to calibrate by
    sets = _DenseSets(run)
    best_dual, best_point = run.dual, run.snapshot()
    run.snapshot = lambda: best_point
    while True:
        found: list[Constraints] = []
        run.certify(sets.weights.copy(), found.append)
        sets.add(found)
        for _ in range(_STEPS_PER_PASS):
            sets.step(accuracy=0.01 * (run.estimate - best_dual))
        if (dual := sets.dual()) > best_dual:
            best_dual, best_point = dual, sets.point()
        if run.report(best_dual):
            run.finish(sets.weights.copy(), best_dual)
            return best_point


class _DenseSets(ProximalSteps):
    """Slot 0 of each example is its truth. A free slot has the loss minus infinity."""

    def __init__(self, run: Run) -> None:
        self._run, self.costs = run, run.costs[run.examples]
        n_examples = len(run.examples)
        self.vectors = np.zeros((n_examples, 1, len(run.weights)))
        self.losses, self.mass, self._idle = (
            np.zeros((n_examples, 1)),
            np.ones((n_examples, 1)),
            np.zeros((n_examples, 1)),
        )
        self._cells: dict[tuple[int, int], tuple[Ints, Floats]] = {}
        self.weights, self.sigma = run.weights.copy(), 1.0

    def add(self, found: list[Constraints]) -> None:
        self._idle = np.where(self.mass > 0, 0, self._idle + 1)
        self.losses[:, 1:][self._idle[:, 1:] > _PATIENCE] = -np.inf
        if np.isfinite(self.losses).all(axis=1).any():
            self.vectors = np.pad(self.vectors, ((0, 0), (0, 1), (0, 0)))
            self.losses = np.pad(self.losses, ((0, 0), (0, 1)), constant_values=-np.inf)
            self.mass, self._idle = np.pad(self.mass, ((0, 0), (0, 1))), np.pad(self._idle, ((0, 0), (0, 1)))
        for examples, vectors, losses, _ in found:
            for j, i in enumerate(np.searchsorted(self._run.examples, examples).tolist()):
                cells = vectors.take(np.array([j]))
                vector = self._run.space.combine(examples[j : j + 1], cells, np.ones(1))
                if not ((self.losses[i] == losses[j]) & (self.vectors[i] == vector).all(axis=1)).any():
                    slot = int(self.losses[i].argmin())
                    self.vectors[i, slot], self.losses[i, slot], self._idle[i, slot] = vector, losses[j], 0
                    self._cells[i, slot] = cells.keys, cells.coefs
        self.stiffness = float(self.costs @ (self.vectors**2).sum(axis=2).max(axis=1))

    def dual(self) -> float:
        loss = self.costs @ (self.mass * np.nan_to_num(self.losses, neginf=0.0)).sum(axis=1)
        return dual_value(float(loss), float((self.weights_of(self.mass) ** 2).sum()))

    def point(self) -> DualPoint:
        owners, slots = np.nonzero(self.mass[:, 1:])
        slots += 1
        vectors = CellVectors.stack([self._cells[place] for place in zip(owners.tolist(), slots.tolist())])
        constraints = Constraints(self._run.examples[owners], vectors, self.losses[owners, slots])
        return DualPoint(constraints, self.costs[owners] * self.mass[owners, slots], self._run.costs)

    def weights_of(self, mass: Floats) -> Floats:
        return -np.tensordot(self.costs[:, None] * mass, self.vectors, 2)

    def gains(self, weights: Floats) -> Floats:
        return self.losses + self.vectors @ weights

    def curvature(self, support: Array) -> Floats:
        """Return `sum_i cost_i sum_j (v_ij - mean_i) (v_ij - mean_i)'`, over each example's outputs that have mass."""
        tied = np.flatnonzero(support.sum(axis=1) > 1)
        vectors, support = self.vectors[tied], support[tied]
        means = np.einsum("ij,ijk->ik", support / support.sum(axis=1, keepdims=True), vectors)
        rows = (np.sqrt(self.costs[tied])[:, None, None] * (vectors - means[:, None]))[support]
        return rows.T @ rows
