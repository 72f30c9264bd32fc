"""The marginal dual on one capped simplex, by sequential minimal optimisation (Platt 1998).

    maximise  losses . mass - 1/2 |w|^2,    w = sum_j mass_j x_j,    0 <= mass <= caps,  sum mass = 1

Step: take the rows that most want to gain mass and those that most want to lose it. Within them, move mass
between pairs with exact line search (the second-order choice of Fan, Chen and Lin, JMLR 2005). Then write
all the changes to w at once.

Stop: when the gap between the best weights seen and the dual value is within `tol`.
"""

from typing import Any, NamedTuple

import numpy as np

from structsvm.arrays import Array, Floats, Ints
from structsvm.compiled import compiled
from structsvm.core.polytopes import CappedSimplex
from structsvm.core.problem import Problem
from structsvm.solvers.array_checks import SLIP, distributions, require
from structsvm.solvers.run import Run, Start
from structsvm.weights.penalty import dual_value

_SIDE = 384  # rows on each side of a step
_RATIO = 0.05  # a step ends once it has cut the worst violation among its rows to this share
_SAMPLE = 128


class CappedPoint(NamedTuple):
    mass: Floats  # of the weights returned, unless those are 0

    def saved(self) -> dict[str, Any]:
        return {"kind": "capped", **self._asdict()}

    @classmethod
    def restored(cls, saved: dict[str, Any], problem: Problem) -> "CappedPoint":
        if not isinstance(simplex := problem.polytope, CappedSimplex):
            raise ValueError("its state is another solver's")
        mass = distributions(saved["mass"], simplex.caps.shape)
        require((mass <= simplex.caps * (1 + SLIP)).all(), "a value out of range")
        return cls(mass)

    @staticmethod
    def marginal_tables(saved: dict[str, Any], layout: dict[str, Any], example: int) -> list[Floats]:
        return [-saved["mass"][:, None]]


def solve(run: Run, start: Start | None) -> CappedPoint:
    simplex, space = run.problem.polytope, run.space
    assert isinstance(simplex, CappedSimplex)
    every_row, only = np.arange(len(simplex.caps)), np.zeros(1, np.int64)

    def gradient(weights: Floats) -> Floats:
        return simplex.losses - space.row_scores(weights, 0, only)[0][:, 0]

    def weights_of(rows: Ints, mass: Floats) -> Floats:
        space.add_rows(weights := space.zeros(), rows, mass[:, None])
        return weights

    if start is not None and isinstance(start.state, CappedPoint):
        mass = start.state.mass.copy()
    else:  # the points that lie furthest out from the mean of a sample
        sample = run.rng.permutation(every_row)[:_SAMPLE]
        mass = simplex.best(gradient(weights_of(sample, np.full(len(sample), 1 / len(sample)))))
    run.snapshot = lambda: CappedPoint(mass.copy())
    weights, best = weights_of(every_row, mass), mass
    run.certify(origin := space.zeros())  # the optimum, if the points surround it
    while True:
        for _ in range(1 + np.count_nonzero(mass) // (2 * _SIDE)):
            slopes = gradient(weights)
            rows = np.union1d(_top(slopes, mass < simplex.caps), _top(-slopes, mass > 0))
            moved, gram = mass[rows], space.gram(rows)
            _move_pairs(gram, gram.diagonal().copy(), moved, simplex.caps[rows], slopes[rows])
            space.add_rows(weights, rows, (moved - mass[rows])[:, None])
            mass[rows] = moved
        run.certify(latest := weights.copy(), lambda _: None)
        best = mass.copy() if run.weights is latest or run.weights is origin else best
        dual = dual_value(simplex.losses @ mass, space.squared_norm(weights)) + run.problem.offset
        if run.report(dual):
            run.finish(None, dual)
            return CappedPoint(best)


def _top(values: Floats, allowed: Array) -> Ints:
    rows = np.flatnonzero(allowed)
    return rows if len(rows) <= _SIDE else rows[np.argpartition(-values[rows], _SIDE)[:_SIDE]]


@compiled
def _move_pairs(gram: Floats, diagonal: Floats, mass: Floats, caps: Floats, gradient: Floats) -> None:
    enough = 0.0
    for turn in range(20 * len(mass)):
        top, most, least = -1, -np.inf, np.inf
        for j in range(len(mass)):
            if mass[j] < caps[j] and gradient[j] > most:
                top, most = j, gradient[j]
            if mass[j] > 0.0:
                least = min(least, gradient[j])
        enough = _RATIO * (most - least) if turn == 0 else enough
        if most - least <= max(enough, 0.0):
            return
        source, best_gain, step = -1, -1.0, 0.0
        for j in range(len(mass)):
            slope = most - gradient[j]
            if mass[j] > 0.0 and slope > 0.0:
                free_step = slope / max(diagonal[top] + diagonal[j] - 2.0 * gram[top, j], 1e-12 * slope)
                if slope * free_step > best_gain:
                    source, best_gain, step = j, slope * free_step, free_step
        if source < 0:
            return
        step = min(step, mass[source], caps[top] - mass[top])
        mass[source] -= step
        mass[top] = caps[top] if step == caps[top] - mass[top] else mass[top] + step
        gained, lost = gram[top], gram[source]
        for j in range(len(mass)):
            gradient[j] -= step * (gained[j] - lost[j])
