"""The marginal dual on the marginals themselves: one simplex per node and per edge.

    maximise  D = sum_i C s_i loss . mass_i - 1/2 |w|^2    subject to  each edge's mass sums to its ends'

The ties go into an augmented Lagrangian. With no edges, this is the multiclass method of Keerthi et al.
(KDD 2008).

Step: visit the simplices in random order, and update w at once; then add `penalty * residual` to the
multipliers. A simplex at a vertex with nothing to gain sleeps until the next whole pass.

The multipliers are messages: whatever they are, they bound every example's max from above. A repaired copy
of the edges' mass is feasible, and gives D. So is any mixture of such copies and the truth, in which the errors that
repairs make in w cancel; with few weights, D is that of the best mixture.

Stop: when the gap between the two is within `tol`. A flat problem that is slow to get there goes on by `newton`,
and a network with few weights by `newton_sets`.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from structsvm.arrays import Floats, Ints
from structsvm.core.polytopes import Simplices
from structsvm.core.problem import Problem
from structsvm.solvers.array_checks import distributions, floats
from structsvm.solvers.averaging import RunningAverage
from structsvm.solvers.cutting_plane import Planes
from structsvm.solvers.marginal_dual import local_polytope_steps as steps
from structsvm.solvers.marginal_dual import newton, newton_sets
from structsvm.solvers.marginal_dual.local_polytope_steps import EDGES, NODES, Iterate, Scratch
from structsvm.solvers.run import Run, Start
from structsvm.solvers.working_sets import DualPoint
from structsvm.weights.cells import CellVectors, pack
from structsvm.weights.penalty import dual_value

_PENALTY = 1.5  # as a multiple of a typical loss
_STIFF = 10.0  # a curvature beyond which the penalty grows too
_SWEEPS = 4  # over the simplices that are awake, after each whole pass
_MIN_VISITS = 512  # fewer visits in a call would cost less than the call
_STATES_PER_CALL = 1 << 20  # so that Ctrl-C gets through
_FEW_WEIGHTS = 1 << 15
_PASSES_PER_LATEST = 4  # on a network a certificate is dear, and the average's is mostly the better one
_JOINING_GAP = 0.1  # at which any waiting examples join the others
_STALLED_GAP = 0.5  # a network that is still so far off has badly scaled features
_RUNS, _LONGEST_RUN = 4096, 32  # a sweep has at least this many runs, to stay random


class PolytopePoint(NamedTuple):
    """A feasible point of the dual, with the messages and the examples' costs."""

    nodes: Floats
    edges: Floats
    messages: Floats
    costs: Floats

    def saved(self) -> dict[str, Any]:
        return {"kind": "tied", **self._asdict()}

    @classmethod
    def restored(cls, saved: dict[str, Any], problem: Problem) -> "PolytopePoint":
        if not isinstance(shape := problem.polytope, Simplices):
            raise ValueError("its state is another solver's")
        n_nodes, n_edges, n_states = len(shape.loss_weights), len(shape.ends), len(shape.losses)
        nodes = distributions(saved["nodes"], (n_nodes, n_states))
        edges = distributions(saved["edges"], (n_edges, n_states**2))
        messages = floats(saved["messages"], (n_edges, 2, n_states))
        return cls(nodes, edges, messages, floats(saved["costs"], (problem.space.n_examples,), 0.0))

    @staticmethod
    def marginal_tables(saved: dict[str, Any], layout: dict[str, Any], example: int) -> list[Floats]:
        """Return the (nodes, states) and (edges, states * states) masses."""
        owned = zip((saved["nodes"], saved["edges"]), np.split(layout["owners"], [len(saved["nodes"])]))
        return [mass[slice(*np.searchsorted(owners, [example, example + 1]))].copy() for mass, owners in owned]


def solve(run: Run, start: Start | None) -> PolytopePoint | DualPoint:
    ascent = Ascent(run, start.state if start is not None and isinstance(start.state, PolytopePoint) else None)
    run.snapshot, at, dual, latest = ascent.point, ascent.at, 0.0, None
    if start is not None:
        run.certify_by_messages(start.weights, at.messages)
    last = run.n_iter + newton.passes_before(ascent.shape, run.space)
    last_with_edges = run.n_iter + newton_sets.passes_before(run) if len(at.edges) else math.inf
    while run.n_iter < last:
        if run.n_iter >= last_with_edges and run.found_gap > _STALLED_GAP:
            return newton_sets.solve(run)
        run.n_iter += 1
        ascent.sweeps()
        if not len(at.edges) or run.n_iter % _PASSES_PER_LATEST == 1 or run.weights is latest:
            run.certify_by_messages(latest := run.candidate(ascent.weights), at.messages)
        run.space.trim(ascent.average.value, ascent.weights)
        run.certify_by_messages(run.candidate(ascent.average.value), ascent.average_messages.value)
        dual = max(dual, ascent.dual())
        if run.report(dual):
            run.finish(None, ascent.rebuilt_dual() if run.space.dtype == np.float32 else dual)
            return ascent.point(last=True)
        if run.has_waited_enough(_JOINING_GAP):
            run.let_join(ascent.average.value.copy())
    return _by_newton(run, ascent, dual)


def _by_newton(run: Run, ascent: "Ascent", dual: float) -> PolytopePoint:
    """Finish a flat problem on which single steps are slow: its features are badly scaled, or C is large."""
    at, space = ascent.at, run.space
    if run.waiting.any():
        run.let_join(None)  # the weights so far are too poor to calibrate by
    method = newton.ProximalNewton(ascent.shape, space, at.costs, at.nodes, space.table(run.weights, NODES))
    while True:
        run.n_iter += 1
        method.step(accuracy=0.01 * (min(run.primal, run.estimate) - dual))
        at.nodes[:], space.table(ascent.weights, NODES)[:] = method.mass, method.weights_of(method.mass)
        run.certify_by_messages(space.from_coef(method.weights.ravel()), at.messages)
        if run.report(dual := max(dual, ascent.dual())):
            run.finish(None, dual)
            return ascent.point()


class Ascent:
    def __init__(self, run: Run, start: PolytopePoint | None) -> None:
        shape = run.problem.polytope
        assert isinstance(shape, Simplices)
        self.run, self.shape, self.space = run, shape, run.space
        n_nodes, n_edges, n_states = len(shape.loss_weights), len(shape.ends), len(shape.losses)
        typical_loss = shape.losses.sum() / max(n_states * (n_states - 1), 1) * shape.loss_weights.mean()
        self.penalty = _PENALTY * float(typical_loss or 1.0)
        self._rows = np.where(np.arange(n_nodes + n_edges) < n_nodes, shape.rows, -1)
        self._size = max(n_states**2 if n_edges else 0, 2 * n_states)
        scores, values, before = np.empty((3, self._size))
        self._scratch = Scratch(scores, values, before, *np.empty((3, self._size), np.int64))

        costs, norms = run.costs[shape.examples], self.space.squared_norms(NODES)[shape.rows[:n_nodes]]
        if n_edges:
            norms = np.concatenate([norms, self.space.squared_norms(EDGES)[shape.rows[n_nodes:]]])
        self.penalty *= max(1.0, float((costs * norms)[:n_nodes].mean()) / _STIFF) ** 0.5
        nodes, edges = np.zeros((n_nodes, n_states)), np.zeros((n_edges, n_states**2))
        messages = np.zeros((n_edges, 2, n_states))
        kept = np.zeros(len(costs))  # the share of the start's mass: a larger cost keeps the same weights
        if start is not None:
            np.divide(np.minimum(start.costs[shape.examples], costs), costs, out=kept, where=costs > 0)
            nodes, edges = start.nodes * kept[:n_nodes, None], start.edges * kept[n_nodes:, None]
            messages = start.messages.copy()
        nodes[np.arange(n_nodes), shape.truth[:n_nodes]] += 1 - kept[:n_nodes]
        edges[np.arange(n_edges), shape.truth[n_nodes:]] += 1 - kept[n_nodes:]
        tables = edges.reshape(n_edges, n_states, n_states)
        sides, pulls = (
            np.stack([tables.sum(axis=2), tables.sum(axis=1)], axis=1),
            np.zeros_like(nodes[: n_edges and n_nodes]),
        )
        np.add.at(pulls, shape.ends, messages + self.penalty * sides)
        degrees = np.bincount(shape.ends.ravel(), minlength=n_nodes).astype(np.float64)
        awake = (costs > 0) & ~run.waiting[shape.examples]
        self.at = Iterate(nodes, edges, messages, sides, pulls, awake, costs, costs * norms, degrees)
        self.weights = self.space.zeros() if start is None else self._weights_of_mass()
        self._mixture = Planes(run.costs)
        self.average, self.average_messages = RunningAverage(self.weights), RunningAverage(messages)

    def sweeps(self) -> None:
        """Take one whole pass, then sweeps over what is awake, for a budget that grows as the run goes on."""
        run, everything = self.run, np.flatnonzero(self.at.costs * ~self.run.waiting[self.shape.examples])
        self._sweep(self._shuffled(everything), whole=True)
        budget = (_SWEEPS + run.n_iter // 8) * max(len(everything), _MIN_VISITS) * min(1.0, run.n_iter / 8)
        while budget > 0 and not run.out_of_time() and len(awake := np.flatnonzero(self.at.awake)):
            gap = self._sweep(self._shuffled(awake), whole=False)
            budget -= max(len(awake), _MIN_VISITS // 8) + len(self.at.edges) // 8
            if not len(self.at.edges) and gap <= 0.1 * (run.primal - run.dual):
                return

    def scale_costs(self, ratio: float) -> None:
        """The weights are left to the caller."""
        self.at.costs[:] *= ratio
        self.at.curvatures[:] *= ratio

    def dual(self) -> float:
        loss, weights = self.feasible(self.weights.copy() if len(self.at.edges) else self.weights)
        value = dual_value(loss, self.space.most_squared_norm(weights))
        if len(self.at.edges) and self.space.linear and len(weights) <= _FEW_WEIGHTS:
            self._mixture.add(-weights, loss)
            self._mixture.solve(0.01 * self.run.goal)
            return max(self._mixture.dual, value)
        return value

    def rebuilt_dual(self) -> float:
        """Rebuild the weights from the masses, free of the rounding of many updates, and return the dual value."""
        self.weights[:] = self._weights_of_mass()
        return self.dual()

    def feasible(self, weights: Floats) -> tuple[float, Floats]:
        """Return the expected loss, and `weights` with the change that repairing the edges makes."""
        self._repaired(weights, self.at.edges[:0])
        return steps.expected_loss(self.shape, self.at), weights

    def point(self, last: bool = False) -> PolytopePoint:
        """If no step follows, the edges' tables, which may be most of the memory, are repaired where they lie."""
        edges = self.at.edges if last else self.at.edges.copy()
        if len(edges):
            self._repaired(self.weights.copy(), edges)
        return PolytopePoint(self.at.nodes.copy(), edges, self.at.messages.copy(), self.run.costs)

    def _shuffled(self, items: Ints) -> Ints:
        """Return the items in random order. In a large network, runs of neighbours stay together, for the cache."""
        length = min(len(items) // _RUNS, _LONGEST_RUN) if len(self.at.edges) else 1
        if length <= 1:
            return self.run.rng.permutation(items)
        n_whole = len(items) - len(items) % length
        runs = items[:n_whole].reshape(-1, length)
        return np.append(runs[self.run.rng.permutation(len(runs))], items[n_whole:])

    def _sweep(self, order: Ints, whole: bool) -> float:
        gap, step = 0.0, max(1, _STATES_PER_CALL // self._size)
        for first in range(0, len(order), step):
            some = order[first : first + step]
            for piece, rows, tables, weights in self.space.focus_on_rows(self.weights, self._rows[some]):
                where = self.shape, self.at, tables, some[piece], rows, weights, self.penalty
                gap += steps.sweep(*where, whole, self._scratch)
                for _ in range(self.space.visits - 1):
                    steps.sweep(*where, False, self._scratch)
        self.average.add(self.weights)
        if len(self.at.edges):
            steps.update_messages(self.shape.ends, self.at, self.penalty)
            self.average_messages.add(self.at.messages)
        return gap

    def _repaired(self, weights: Floats, edges: Floats) -> None:
        if len(self.at.edges):
            steps.repair(self.shape, self.at, self.space.pool, weights, edges, self._scratch)

    def _weights_of_mass(self) -> Floats:
        """Return `w = sum cost * (phi(truth) - E[phi])`, as each state's mass against the true state."""
        shape, at, weights = self.shape, self.at, self.space.zeros()
        blocks = [
            (NODES, at.nodes, 0, np.arange(len(shape.losses))),
            (EDGES, at.edges, len(at.nodes), shape.pair_columns),
        ]
        for block, mass, first, columns in blocks[: len(self.space.blocks)]:
            own, states = np.nonzero(mass)
            wrong = states != shape.truth[first + own]
            items, states, moved = first + own[wrong], states[wrong], mass[own, states][wrong]
            examples = shape.examples[items]
            pairs = shape.first_column[items, None] + columns[np.column_stack([shape.truth[items], states])]
            keys = pack(block, (shape.rows[items] - self.space.starts[block][examples])[:, None], pairs).ravel()
            vectors = CellVectors(2 * np.arange(len(items) + 1), keys, np.tile([1.0, -1.0], len(items)))
            weights += self.space.combine(examples, vectors, at.costs[items] * moved)
        return weights
