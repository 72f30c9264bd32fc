"""Exponentiated gradient on the dual, one example at a time (Collins et al., JMLR 2008).

    maximise  D = sum_i C s_i E[loss] - 1/2 |w|^2,    w = sum_i C s_i (phi(x_i, y_i) - E[phi(x_i, y)])

Each example keeps a Gibbs distribution, `p(y) ~ exp(potential(y) + loss_scale * loss(y))`, whose potential is
a sum over cells. The structure turns that into marginals, by sum-product or inside-outside.

Step: multiply p by `exp(rate * (loss + w . phi))`, which adds to the potentials. Halve the example's rate until
the step gains more than its curvature costs, and raise it a little after a success.

Alone, that takes thousands of passes. So the dual point is a weighted average of all the distributions so far,
and w is taken there, which lets the rates grow with time: the accelerated scheme of Fercoq and Richtárik (SIAM
J. Optim. 2015). The average is held as `latest + pace^2 * lag`, so that a step touches only its own example.
It forgets its poor beginnings only as 1 / passes^2, so the latest point replaces it whenever that is better.

Stop: when the gap between the best weights seen and D is within `tol`.
"""

import math
from typing import NamedTuple

import numpy as np

from structsvm.arrays import Floats, Ints
from structsvm.solvers.averaging import RunningAverage
from structsvm.solvers.run import Run, Start
from structsvm.weights.cells import CellVectors, pack
from structsvm.weights.products import add_cells, inner_cells

_FIRST_SCALE = -3.0  # of the least loss: the start leans toward the true output
_FIRST_RATE, _GROWTH, _MOST_RATE, _TRIES = 0.5, 1.1, 2.0, 8
_STRETCH = 0.35  # of the gap: most margins are tight, and a shortfall costs more than an excess
_NEGLIGIBLE = 1e-15


class Gibbs(NamedTuple):
    """One example. Each vector lists its cells in the order of their keys, and then its loss."""

    potentials: Floats
    marginals: Floats
    lag: Floats
    rate: float


class GibbsPoint(NamedTuple):
    examples: list[Gibbs]
    pace: float  # from 1, it falls as 2 / passes
    costs: Floats

    def average(self, example: int) -> Floats:
        return self.examples[example].marginals + self.pace**2 * self.examples[example].lag


def solve(run: Run, start: Start | None) -> GibbsPoint:
    if run.settings.rescaling != "margin":
        raise ValueError("rescaling='slack' needs solver='cutting_plane' or solver='n_slack'")
    if not run.problem.has_marginals:
        raise ValueError(
            "solver='exponentiated_gradient' needs exact marginals, and this structure has none. Chains, forests and "
            "parses have them, but a graph with a cycle does not; a PartStructure gives them through candidates or "
            "loss_augmented_marginals. Use solver='marginal_dual'"
        )
    ascent = _Ascent(run, start.state if start is not None and isinstance(start.state, GibbsPoint) else None)
    run.snapshot = ascent.point
    average, dual = RunningAverage(ascent.weights() if start is None else start.weights, warm=start is not None), 0.0
    run.certify(run.space.zeros() if start is None else start.weights)  # a Gibbs distribution never gives w = 0
    while True:
        run.n_iter += 1
        for example in run.rng.permutation(run.examples).tolist():
            if not run.out_of_time():
                ascent.step(example)
        dual = max(dual, ascent.keep_better())
        average.add(weights := ascent.weights())
        run.certify(average.value * (1 + _STRETCH * run.gap if run.history and run.gap < 1 else 1.0))
        run.certify(weights)
        if run.report(dual):
            run.finish(None, dual)
            return ascent.point()


def as_tables(vector: Floats, shapes: list[tuple[int, int]]) -> list[Floats]:
    tables, first = [], 0
    for n_rows, n_columns in shapes:
        tables.append(vector[first : first + n_rows * n_columns].reshape(n_columns, n_rows).T)
        first += n_rows * n_columns
    return tables


def _as_vector(tables: list[Floats], loss: float) -> Floats:
    return np.concatenate([*(table.T.ravel() for table in tables), [loss]])


class _Ascent:
    def __init__(self, run: Run, start: GibbsPoint | None) -> None:
        self.problem, self.space, self.costs, self._n_examples = run.problem, run.space, run.costs, len(run.examples)
        self._zeros = np.zeros(max(block.n_features for block in self.space.blocks))
        self._unit, every = 1 / (run.problem.least_loss or 1.0), np.arange(len(run.costs))
        norms = self.space.squared_norms(0)
        self._curvature = float(norms.mean()) if len(norms) else 0.0
        resumed = start is not None and np.array_equal(start.costs, run.costs)
        # Under other costs the old potentials are too sure of themselves, and a fresh start is quicker.
        self.states = list(start.examples if start is not None and resumed else map(self._first_state, every.tolist()))
        self.pace = start.pace if start is not None and resumed else 1.0
        self._latest, self._lag = self.space.combine(every, run.problem.truth, run.costs), self.space.zeros()
        for some in np.array_split(every, 1 + len(every) // 32):
            for weights, field in ((self._latest, "marginals"), (self._lag, "lag")):
                vectors = CellVectors.stack([(self._keys(i), getattr(self.states[i], field)[:-1]) for i in some])
                weights -= self.space.combine(some, vectors, run.costs[some])

    def weights(self) -> Floats:
        return self._latest + self.pace**2 * self._lag

    def keep_better(self) -> float:
        """Let the latest point replace the average if its dual value is higher, and return the higher one."""
        loss, lag = self.costs @ np.array([(each.marginals[-1], each.lag[-1]) for each in self.states])
        latest = loss - 0.5 * self.space.squared_norm(self._latest)
        average = loss + self.pace**2 * lag - 0.5 * self.space.squared_norm(self.weights())
        if latest > average:
            self.states = [each._replace(lag=np.zeros_like(each.lag)) for each in self.states]
            self._lag = self.space.zeros()
        return float(max(latest, average))

    def point(self) -> GibbsPoint:
        return GibbsPoint(list(self.states), self.pace, self.costs)

    def step(self, example: int) -> None:
        old, cost, keys, alone = self.states[example], self.costs[example], self._keys(example), np.array([example])
        share = self.pace / self._n_examples
        self.pace = pace = self.pace * (math.sqrt(share**2 + 4) - share) / 2
        scores = zip(self.space.cell_scores(self._latest, example), self.space.cell_scores(self._lag, example))
        gradient, rate, lagging = _as_vector([latest + pace**2 * lag for latest, lag in scores], 1.0), old.rate, None
        for _, tables, weights in self.space.focus_on_examples(self._latest, alone):
            for _ in range(_TRIES):
                marginals = self._marginals(example, potentials := old.potentials + rate / pace * gradient)
                change = marginals - old.marginals
                moved = np.flatnonzero(np.abs(change[:-1]) > _NEGLIGIBLE)
                inner_cells(tables, example, keys[moved], change[moved], self._zeros, products := np.empty(len(moved)))
                if change @ gradient >= pace * cost * (change[moved] @ products) - 100 * _NEGLIGIBLE:
                    add_cells(tables, example, keys[moved], change[moved], -cost, weights)
                    lagging, rate = change * (pace - 1) / pace**2, min(rate * _GROWTH, _MOST_RATE * self._unit)
                    break
                rate = max(rate / 2, _NEGLIGIBLE)
        if lagging is None:
            self.states[example] = old._replace(rate=rate)
            return
        self.states[example] = Gibbs(potentials, marginals, old.lag + lagging, rate)
        for _, tables, weights in self.space.focus_on_examples(self._lag, alone):
            add_cells(tables, example, keys[moved], lagging[moved], -cost, weights)

    def _first_state(self, example: int) -> Gibbs:
        """The more a part's mass moves w, the less starts on wrong ones: a wild first step takes long to undo."""
        scale = _FIRST_SCALE - math.log(max(1.0, self.costs[example] * self._curvature * self._unit))
        potentials = np.append(np.zeros(len(self._keys(example))), scale * self._unit)
        return Gibbs(potentials, self._marginals(example, potentials), 0 * potentials, _FIRST_RATE * self._unit)

    def _marginals(self, example: int, potentials: Floats) -> Floats:
        return _as_vector(
            *self.problem.gibbs(example, as_tables(potentials, self.space.shapes(example)), potentials[-1])
        )

    def _keys(self, example: int) -> Ints:
        shapes = enumerate(self.space.shapes(example))
        return np.concatenate(
            [pack(b, np.arange(rows), np.arange(columns)[:, None]).ravel() for b, (rows, columns) in shapes]
        )
