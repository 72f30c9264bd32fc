"""The cutting-plane method with a single slack variable.

    minimise  1/2 |w|^2 + slack    subject to  slack >= loss_j + w . plane_j

where a plane sums one constraint from every example (Joachims, Finley and Yu, Machine Learning 2009).

Step: add the most violated plane, and solve the QP over the planes again from the last solution. Planes
are built from a cache of each example's recent constraints, and the decoder runs only when the cache has
little more to give. A plane is taken between the best point so far and the QP's solution, which zigzags
far less than taking it at the solution (Ben-Ameur and Neto, Networks 2007). Idle planes are dropped.
A cache of few examples says little of distant weights, so after an overshoot the decoder runs nearer the best ones.

Stop: when the gap between the best weights seen and the QP's dual value is within `tol`.
"""

import copy
from typing import Any

import numpy as np

from structsvm.arrays import Floats
from structsvm.core.problem import Problem
from structsvm.solvers.array_checks import distributions, floats, indices
from structsvm.solvers.run import Run, Start
from structsvm.solvers.simplex import ascend_simplex, pivot_simplex
from structsvm.solvers.working_sets import WorkingSets
from structsvm.weights.penalty import Penalty, dual_value
from structsvm.weights.space import Space

CACHE_PATIENCE = 50  # planes for which an unused constraint stays in the cache
_PLANE_PATIENCE = 30  # QP solutions for which a plane with no mass is kept
_REACH = 0.2  # how far from the best point toward the QP's solution a plane is taken
_OVERSHOOT = 0.1  # weights that are worse than the best by this share of the gap went too far
_CACHE_SHARE = 0.5  # the decoder runs again once the gap over the cache is this share of the whole gap
_MAX_CACHED_PLANES = 100  # between two passes of the decoder
_QP_ACCURACY = 0.05  # the QP is solved to this share of the gap over the cache
_MAX_QP_STEPS = 20_000
_FEW_WEIGHTS = 300  # up to which the QP is finished by pivots, as few planes can have mass


def solve(run: Run, start: Start | None, cache: WorkingSets | None = None) -> "Planes":
    space = run.space
    if not space.linear:
        raise ValueError("solver='cutting_plane' cannot take a kernel: use another solver, such as 'marginal_dual'")
    cache = cache or WorkingSets(space, run.costs, CACHE_PATIENCE)
    planes = Planes(run.costs)
    if start is not None and isinstance(start.state, Planes):
        planes = start.state.for_costs(run.costs)
    run.snapshot = lambda: planes
    best = space.zeros() if start is None else start.weights
    trust = 1.0
    while True:
        if trust < 1:
            best = space.padded(run.weights) + trust * (best - space.padded(run.weights))
        before = run.estimate
        trust = _next_trust(trust, run.certify(best, cache.insert) - before, before - planes.dual)
        point = best = space.padded(best)
        least = np.inf
        for _ in range(_MAX_CACHED_PLANES):
            plane, loss = cache.most_violated(run.examples, point)
            point, best = space.padded(point), space.padded(best)  # on a cluster, a plane may bring new weights
            value = Penalty().value(space, point) + loss + float(plane @ point)
            if value < least:
                best, least = point, value
            planes.add(plane, loss)
            planes.solve(_QP_ACCURACY * max(least - planes.dual, 0.0))
            solved = least - planes.dual <= _CACHE_SHARE * (run.estimate - planes.dual)
            if solved or run.primal - planes.dual <= run.goal or run.out_of_time():
                break
            point = best + _REACH * (planes.weights(space) - best)
        if run.report(planes.dual):
            break
    run.finish(best, planes.dual)
    return planes


def _next_trust(trust: float, excess: float, gap: float) -> float:
    """Return how far to go from the best weights, after a step that was worse than those by `excess`."""
    if not excess > _OVERSHOOT * gap > 0:
        return min(1.0, 2 * trust)
    return trust * min(max(_OVERSHOOT * gap / excess, 0.01), 0.5)


class Planes:
    """The QP over the planes: `maximise losses . mass - 1/2 mass' gram mass` on the unit simplex.

    Planes are stored only at the coordinates that some plane has touched. The first is the true outputs'.
    """

    def __init__(self, costs: Floats) -> None:
        self.costs, self.dual = costs, 0.0
        self._support = np.empty(0, np.int64)
        self._planes, self._gram = np.zeros((1, 0)), np.zeros((1, 1))
        self._losses, self._mass, self._idle = np.zeros(1), np.ones(1), np.zeros(1, np.int64)

    def saved(self) -> dict[str, Any]:
        arrays = {"support": self._support, "planes": self._planes, "losses": self._losses, "mass": self._mass}
        return {"kind": "planes", **arrays, "idle": self._idle, "costs": self.costs}

    @classmethod
    def restored(cls, saved: dict[str, Any], problem: Problem) -> "Planes":
        self = cls(floats(saved["costs"], (problem.space.n_examples,), 0.0))
        self._support, self._idle = indices(saved["support"], len(problem.space.zeros())), indices(saved["idle"], 2**31)
        self._planes = floats(saved["planes"], (len(self._idle), len(self._support)))
        self._losses = floats(saved["losses"], self._idle.shape)
        self._mass, self._gram = distributions(saved["mass"], self._idle.shape), self._planes @ self._planes.T
        return self

    def for_costs(self, costs: Floats) -> "Planes":
        """Planes carry over to another C, but not to other sample weights."""
        ratio = costs.sum() / self.costs.sum()
        if not np.allclose(costs, ratio * self.costs, rtol=1e-14, atol=0):
            return Planes(costs)
        scaled = copy.deepcopy(self)
        scaled.scale_to(costs)
        return scaled

    def scale_to(self, costs: Floats) -> None:
        ratio = costs.sum() / self.costs.sum()
        self.costs, self.dual = costs, 0.0
        self._planes *= ratio
        self._losses *= ratio
        self._gram *= ratio**2

    def add(self, plane: Floats, loss: float) -> None:
        outside = plane != 0
        outside[self._support] = False
        if outside.any():
            self._support = np.concatenate([self._support, np.flatnonzero(outside)])
            self._planes = np.pad(self._planes, ((0, 0), (0, len(self._support) - self._planes.shape[1])))
        if self._idle.max() < _PLANE_PATIENCE:
            self._grow(1 + len(self._mass) // 8)
        slot = self._idle.argmax()
        self._planes[slot], self._losses[slot], self._idle[slot] = plane[self._support], loss, 0
        self._gram[slot] = self._gram[:, slot] = self._planes @ self._planes[slot]

    def solve(self, accuracy: float) -> None:
        gradient = self._losses - self._gram @ self._mass
        can_pivot = len(self._support) <= _FEW_WEIGHTS
        n_steps = _MAX_QP_STEPS // 50 if can_pivot else _MAX_QP_STEPS
        ascend_simplex(self._gram.ravel(), len(self._mass), self._mass, gradient, n_steps, 0.0, accuracy)
        if can_pivot and gradient.max() - gradient @ self._mass > accuracy:
            pivot_simplex(self._gram, self._losses, self._mass, accuracy)
        self._idle = np.where(self._mass > 0, 0, self._idle + 1)
        self._solution = -self._mass @ self._planes
        self.dual = dual_value(self._losses @ self._mass, self._solution @ self._solution)

    def weights(self, space: Space) -> Floats:
        weights = space.zeros()
        weights[self._support] = self._solution
        return weights

    def _grow(self, more: int) -> None:
        """Add free slots. Each is a copy of the true outputs' plane, so the QP is unchanged."""
        self._planes, self._gram = np.pad(self._planes, ((0, more), (0, 0))), np.pad(self._gram, (0, more))
        self._losses, self._mass = np.pad(self._losses, (0, more)), np.pad(self._mass, (0, more))
        self._idle = np.pad(self._idle, (0, more), constant_values=_PLANE_PATIENCE)
