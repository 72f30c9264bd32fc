"""The solvers over examples that are split into K partitions, which meet only between rounds.

In a round of `marginal_dual`, every partition starts from the same weights and ascends on its own examples, with its
costs, and so its curvature, multiplied by `K * pace`. The coordinator then moves its weights toward the sum of
the partitions' parts of w(a), by `pace / (1 + pace)`. This is the primal-dual method of Chambolle and
Pock (JMIV 2011), whose proximal step also applies any `l1` and signs. The pace is kept where the distance between the
two accounts for a fixed share of the gap. Plain CoCoA+ takes many times the rounds, as it resists the changes that
cancel between partitions.

`cutting_plane` sums each plane over the partitions, and is otherwise as on one machine.

Examples may wait, as in any `Run`. The coordinator knows all that wait as one example, and all the others as another.

A partition always reports its whole part of w(a) and of the expected loss, never a change. So the dual value is
true even if a partition has been lost and has started again.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, cast

import numpy as np

from structsvm.arrays import Array, Floats, Ints
from structsvm.compiled import compiled
from structsvm.core.polytopes import Simplices
from structsvm.core.problem import Constraints, Problem
from structsvm.solvers import cutting_plane
from structsvm.solvers.averaging import RunningAverage
from structsvm.solvers.marginal_dual import local_polytope, mixtures
from structsvm.solvers.run import Run, Settings, Start, Value
from structsvm.solvers.working_sets import WorkingSets
from structsvm.weights.penalty import Penalty, dual_value, penalty_from_norm
from structsvm.weights.space import Space

_FIRST_PACE, _LEAST_PACE, _ADJUST, _BALANCE = 0.1, 1e-3, 1.1, 0.3
_JOINING_GAP = 0.2  # at which any waiting examples join the others
_MOST_SWEEPS = 4  # in a round: more would only fit the partition to a w that the others are changing


class Report(NamedTuple):
    """A partition's terms of the objective. Those of several partitions add up."""

    slack: Floats  # the `found`, `bound` and `scale` of a `Value`, less the penalty; and what waits of `found`
    loss: float
    vectors: list[Floats]


class Partition:
    """One partition's side of each round. Vectors come and go in the public order."""

    def __init__(self, problem: Problem, costs: Floats, settings: Settings) -> None:
        self._run, self._multiple = Run(problem, costs, settings), 1.0
        self._space = problem.space
        self._ascent: local_polytope.Ascent | None = None
        self._sets = WorkingSets(self._space, self._run.costs, mixtures.PATIENCE, problem.markov_order)
        self._own = self._space.zeros()

    @functools.cached_property
    def _cache(self) -> WorkingSets:
        return WorkingSets(self._space, self._run.costs, cutting_plane.CACHE_PATIENCE)

    def hold_back(self, waiting: Array | None) -> None:
        """Take no steps on the marked examples, until the next call."""
        self._run.waiting = np.zeros_like(self._run.waiting) if waiting is None else waiting

    def ascend(self, multiple: float, weights: Floats, candidate: Floats | None = None) -> Report:
        """Value the candidate, and ascend from `weights`. Return this partition's part of w, then of a feasible w."""
        run, space, sets, slack = self._run, self._space, self._sets, np.zeros(4)
        start, ratio, self._multiple = space.from_coef(weights), multiple / self._multiple, multiple
        run.costs = ratio * run.costs
        if isinstance(run.problem.polytope, Simplices):
            if self._ascent is not None:
                self._ascent.scale_costs(ratio)
            ascent = self._ascent = self._ascent or local_polytope.Ascent(run, None)
            if candidate is not None:
                at = space.from_coef(candidate)
                slack = self._slack(at, run.value_by_messages(at, ascent.average_messages.value))
            run.n_iter, ascent.weights = run.n_iter + 1, start.copy()
            ascent.sweeps()
            self._own += (ascent.weights - start) / self._multiple
            loss, repair = ascent.feasible(space.zeros())
            feasible = [self._own + repair / self._multiple] if repair.any() else []
            return Report(slack, loss / self._multiple, list(map(space.to_coef, [self._own, *feasible])))
        sets.scale_costs(ratio)
        sets.weights = start.copy()
        if candidate is None:
            run.online_pass(lambda: sets.weights, self._visit)
        else:
            at = space.from_coef(candidate)
            slack = self._slack(at, run.value(at, self._visit))
        for _ in range(min(run.problem.sweeps_per_pass, _MOST_SWEEPS)):
            sets.ascend(run.rng.permutation(sets.unsettled(run.rng)))
        self._own = space.padded(self._own)
        _add_change(space.padded(start), space.padded(sets.weights), 1 / self._multiple, self._own)
        return Report(slack, sets.expected_loss() / self._multiple, [space.to_coef(self._own)])

    def separate(self, candidate: Floats) -> Report:
        """Value the candidate, and cache its most violated constraints."""
        at = self._space.from_coef(candidate)
        return Report(self._slack(at, self._run.value(at, self._cache.insert)), 0.0, [])

    def plane(self, point: Floats) -> Report:
        plane, loss = self._cache.most_violated(self._run.examples, self._space.from_coef(point))
        return Report(np.zeros(4), loss, [self._space.to_coef(plane)])

    def _visit(self, constraints: Constraints) -> None:
        self._sets.insert(self._run.problem.in_stretches(constraints))
        self._sets.ascend(constraints.examples)

    def _slack(self, weights: Floats, value: Value | None) -> Floats:
        assert value is not None
        waits = self._run.waiting
        without_penalty = np.array(value[:3]) - Penalty().value(self._space, weights)
        return np.append(without_penalty, self._run.costs[waits] @ value.slacks[waits]) / self._multiple


@compiled
def _add_change(before: Floats, after: Floats, scale: float, total: Floats) -> None:
    for k in range(len(total)):
        total[k] += scale * (after[k] - before[k])


class Exchange(Protocol):
    n_partitions: int
    #: Whether the partitions are to hold a fold of their examples back.
    holds_back: bool

    def __call__(self, method: str, *arguments: Floats | float) -> list[Report]:
        """Call a method of every `Partition`."""


class RemoteProblem(Problem):
    """What is known here of a problem whose examples are in the partitions. Its space has one column per weight."""

    def __init__(self, space: Space, certificate: str, exact: bool, rescales_slack: bool) -> None:
        self.space = space
        self.certificate = certificate
        self.exact = exact
        self.rescales_slack = rescales_slack
        self.offset = 0.0
        self.penalty = Penalty()


class PartitionedRun(Run):
    """A run whose passes of the decoder take place in the partitions. It is also `cutting_plane`'s cache."""

    def __init__(
        self, problem: RemoteProblem, settings: Settings, exchange: Exchange, callback: Callable[[Run], Any]
    ) -> None:
        super().__init__(problem, np.ones(2), settings, callback)
        self._exchange = exchange
        self.waiting[1] = exchange.holds_back

    def marginal_dual(self, start: Start | None) -> None:
        space, penalty = self.space, self.problem.penalty
        weights, ahead, dual, pace = space.zeros(), space.zeros(), 0.0, _FIRST_PACE
        average = RunningAverage(weights)  # before shrinking, so that the candidate keeps its zeros
        if start is not None:
            self.certify(start.weights)
        while True:
            self.n_iter += 1
            if self.n_iter == 1:
                reports = self._exchange("ascend", pace * self._exchange.n_partitions, ahead)
            else:
                candidate = penalty.shrunk(average.value) * mixtures.inflation(self.found_gap)
                reports = self._exchange("ascend", pace * self._exchange.n_partitions, ahead, candidate)
                self._offer_sum(candidate, reports)
            target = self._sum([report.vectors[0] for report in reports])
            feasible = self._sum([report.vectors[-1] for report in reports])
            before, best = space.padded(weights), penalty.shrunk(target)
            lag = penalty.value(space, before) - float(target @ before) + penalty_from_norm(space.squared_norm(best))
            weights = penalty._replace(l1=pace * penalty.l1).shrunk(before + pace * target) / (1 + pace)
            ahead = 2 * weights - before
            average.add(penalty.unshrunk(weights))
            loss = sum(report.loss for report in reports)
            dual = max(dual, dual_value(loss, space.squared_norm(penalty.shrunk(feasible))))
            if self.primal < math.inf:
                lagging = lag > _BALANCE * (self.estimate - dual)
                pace = min(pace * _ADJUST, 1.0) if lagging else max(pace / _ADJUST, _LEAST_PACE)
            if self.report(dual):
                return self.finish(penalty.shrunk(average.value), dual)
            if self.has_waited_enough(_JOINING_GAP):
                self.let_join(penalty.shrunk(average.value).copy())
                self._exchange.holds_back = False

    def cutting_plane(self, start: Start | None) -> None:
        cutting_plane.solve(self, start, cast(WorkingSets, self))

    def certify(self, weights: Floats, visit: Any = None) -> float:
        self.n_iter += visit is not None
        return self._offer_sum(weights, self._exchange("separate", weights))

    def value_at_rest(self) -> Value:
        zeros = self.space.zeros()
        return self._value_of(zeros, self._exchange("separate", zeros))

    def insert(self, constraints: Constraints) -> None:
        raise NotImplementedError("each partition caches its own constraints")

    def most_violated(self, examples: Ints, weights: Floats) -> tuple[Floats, float]:
        reports = self._exchange("plane", weights)
        return self._sum([report.vectors[0] for report in reports]), sum(report.loss for report in reports)

    def _sum(self, vectors: list[Floats]) -> Floats:
        return sum(map(self.space.padded, vectors[1:]), self.space.padded(vectors[0]))

    def _offer_sum(self, weights: Floats, reports: list[Report]) -> float:
        return self._offer(weights, self._value_of(weights, reports))

    def _value_of(self, weights: Floats, reports: list[Report]) -> Value:
        penalty = self.problem.penalty.value(self.space, weights)
        found, bound, scale, waiting = np.sum([report.slack for report in reports], axis=0).tolist()
        return Value(penalty + found, penalty + bound, penalty + scale, np.array([found - waiting, waiting]))
