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
from typing import Any, NamedTuple

import numpy as np

from structsvm.arrays import Floats, Ints
from structsvm.core.problem import Problem
from structsvm.solvers.array_checks import floats, require
from structsvm.solvers.averaging import RunningAverage
from structsvm.solvers.run import Run, Start
from structsvm.weights.cells import CellVectors, pack
from structsvm.weights.penalty import dual_value
from structsvm.weights.products import add_cells, inner_cells

_FIRST_SCALE = -3.0  # of the least loss: the start leans toward the true output
_FIRST_RATE, _GROWTH, _MOST_RATE, _TRIES = 0.5, 1.1, 2.0, 8
_INFLATION = 0.35  # of the gap: most margins are tight, and a shortfall costs more than an excess
_NEGLIGIBLE = 1e-15


class GibbsState(NamedTuple):
    """The distributions. The first three vectors list each example's cells, by key, and then its loss."""

    potentials: Floats
    marginals: Floats
    lag: Floats
    rates: Floats  # (examples,)
    pace: float  # from 1, it falls as 2 / passes
    costs: Floats

    def saved(self) -> dict[str, Any]:
        return {"kind": "gibbs", **self._asdict()}

    @classmethod
    def restored(cls, saved: dict[str, Any], problem: Problem) -> "GibbsState":
        require(0 < (pace := float(saved["pace"])) <= 1, "a value out of range")
        potentials, marginals, lag = (floats(saved[name], (_starts(problem)[-1],)) for name in cls._fields[:3])
        rates, costs = (floats(saved[name], (problem.space.n_examples,), 0.0) for name in ("rates", "costs"))
        return cls(potentials, marginals, lag, rates, pace, costs)

    @staticmethod
    def marginal_tables(saved: dict[str, Any], layout: dict[str, Any], example: int) -> list[Floats]:
        first_row, n_columns = layout["first_row"][example : example + 2], layout["n_columns"]
        mine = slice(*(first_row @ n_columns + example))
        average = saved["marginals"][mine] + saved["pace"] ** 2 * saved["lag"][mine]
        return _as_tables(average, list(zip(first_row[1] - first_row[0], n_columns)))


def solve(run: Run, start: Start | None) -> GibbsState:
    if run.settings.rescaling != "margin":
        raise ValueError("rescaling='slack' needs solver='cutting_plane' or solver='n_slack'")
    if not run.problem.has_marginals:
        raise ValueError(
            "solver='exponentiated_gradient' needs exact marginals, and this structure has none. Chains, forests and "
            "parses have them, but a graph with a cycle does not; a PartStructure gives them through candidates or "
            "loss_augmented_marginals. Use solver='marginal_dual'"
        )
    ascent = _Ascent(run, start.state if start is not None and isinstance(start.state, GibbsState) else None)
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
        run.certify(average.value * (1 + _INFLATION * run.gap if run.history and run.gap < 1 else 1.0))
        run.certify(weights)
        if run.report(dual):
            run.finish(None, dual)
            return ascent.point()


def _starts(problem: Problem) -> Ints:
    """Return where each example begins in the vectors of a `GibbsState`, and where the last one ends."""
    n_cells: Any = problem.space.pool.first_row @ [block.n_columns for block in problem.space.blocks]
    return n_cells + np.arange(len(n_cells))


def _as_tables(vector: Floats, shapes: list[tuple[int, int]]) -> list[Floats]:
    tables, first = [], 0
    for n_rows, n_columns in shapes:
        tables.append(vector[first : first + n_rows * n_columns].reshape(n_columns, n_rows).T)
        first += n_rows * n_columns
    return tables


def _as_vector(tables: list[Floats], loss: float) -> Floats:
    return np.concatenate([*(table.T.ravel() for table in tables), [loss]])


class _Ascent:
    def __init__(self, run: Run, start: GibbsState | None) -> None:
        self.problem, self.space, self.costs, self._n_examples = run.problem, run.space, run.costs, len(run.examples)
        self._zeros = np.zeros(max(block.n_features for block in self.space.blocks))
        self._unit, every = 1 / (run.problem.least_loss or 1.0), np.arange(len(run.costs))
        norms = self.space.squared_norms(0)
        self._curvature = float(norms.mean()) if len(norms) else 0.0
        self._starts = _starts(run.problem)
        self._slices = list(map(slice, self._starts[:-1].tolist(), self._starts[1:].tolist()))
        # Under other costs the old potentials are too sure of themselves, and a fresh start is quicker.
        if start is not None and np.array_equal(start.costs, run.costs):
            self.potentials, self.marginals, self.lag, self.rates = (vector.copy() for vector in start[:4])
            self.pace = start.pace
        else:
            self.potentials, self.marginals, self.lag = (np.zeros(self._starts[-1]) for _ in range(3))
            self.rates, self.pace = np.full(len(every), _FIRST_RATE * self._unit), 1.0
            for example in every.tolist():
                self._initialize(example)
        self._latest, self._lag = self.space.combine(every, run.problem.truth, run.costs), self.space.zeros()
        for some in np.array_split(every, 1 + len(every) // 32):
            for weights, vector in ((self._latest, self.marginals), (self._lag, self.lag)):
                vectors = CellVectors.stack([(self._keys(i), vector[self._slices[i]][:-1]) for i in some])
                weights -= self.space.combine(some, vectors, run.costs[some])

    def weights(self) -> Floats:
        return self._latest + self.pace**2 * self._lag

    def keep_better(self) -> float:
        """Let the latest point replace the average if its dual value is higher, and return the higher one."""
        loss, lag = self.costs @ np.column_stack([each[self._starts[1:] - 1] for each in (self.marginals, self.lag)])
        latest = dual_value(loss, self.space.squared_norm(self._latest))
        average = dual_value(loss + self.pace**2 * lag, self.space.squared_norm(self.weights()))
        if latest > average:
            self.lag[:], self._lag[:] = 0.0, 0.0
        return max(latest, average)

    def point(self) -> GibbsState:
        return GibbsState(self.potentials, self.marginals, self.lag, self.rates, self.pace, self.costs)

    def step(self, example: int) -> None:
        mine, cost, keys, alone = self._slices[example], self.costs[example], self._keys(example), np.array([example])
        share = self.pace / self._n_examples
        self.pace = pace = self.pace * (math.sqrt(share**2 + 4) - share) / 2
        scores = zip(self.space.cell_scores(self._latest, example), self.space.cell_scores(self._lag, example))
        gradient = _as_vector([latest + pace**2 * lag for latest, lag in scores], 1.0)
        rate, lagging = self.rates.item(example), None
        for _, tables, weights in self.space.focus_on_examples(self._latest, alone):
            for _ in range(_TRIES):
                marginals = self._marginals(example, potentials := self.potentials[mine] + rate / pace * gradient)
                change = marginals - self.marginals[mine]
                moved = np.flatnonzero(np.abs(change[:-1]) > _NEGLIGIBLE)
                inner_cells(tables, example, keys[moved], change[moved], self._zeros, products := np.empty(len(moved)))
                if change @ gradient >= pace * cost * (change[moved] @ products) - 100 * _NEGLIGIBLE:
                    add_cells(tables, example, keys[moved], change[moved], -cost, weights)
                    lagging, rate = change * (pace - 1) / pace**2, min(rate * _GROWTH, _MOST_RATE * self._unit)
                    break
                rate = max(rate / 2, _NEGLIGIBLE)
        self.rates[example] = rate
        if lagging is None:
            return
        self.potentials[mine], self.marginals[mine] = potentials, marginals
        self.lag[mine] += lagging
        for _, tables, weights in self.space.focus_on_examples(self._lag, alone):
            add_cells(tables, example, keys[moved], lagging[moved], -cost, weights)

    def _initialize(self, example: int) -> None:
        """Set the first distribution. The more its mass moves w, the less is wrong: a wild step is slow to undo."""
        scale = _FIRST_SCALE - math.log(max(1.0, self.costs[example] * self._curvature * self._unit))
        potentials = self.potentials[mine := self._slices[example]]
        potentials[-1] = scale * self._unit
        self.marginals[mine] = self._marginals(example, potentials)

    def _marginals(self, example: int, potentials: Floats) -> Floats:
        tables = _as_tables(potentials, self.space.shapes(example))
        return _as_vector(*self.problem.gibbs(example, tables, potentials[-1]))

    def _keys(self, example: int) -> Ints:
        shapes = enumerate(self.space.shapes(example))
        return np.concatenate(
            [pack(b, np.arange(rows), np.arange(columns)[:, None]).ravel() for b, (rows, columns) in shapes]
        )
