"""Block ascent on the marginal dual, one example at a time.

    maximise  D = sum_i C s_i E[loss] - 1/2 |w|^2,    w = sum_i C s_i (phi(x_i, y_i) - E[phi(x_i, y)])

over one distribution per example (Taskar, Guestrin and Koller, NIPS 2003). D depends on a distribution
only through the marginals of the parts, and these are held as a mixture of a few outputs; or, for a sequence, of
stretches of them (see `paths`).

Step: add the decoder's output to the example's mixture, take pairwise steps with exact line search within
it, and write the change to w. Between passes of the decoder, sweep over the mixtures alone.

The iterate w jitters about the optimum, and a running average of it has a far lower primal value. So the
decoder runs at the average, which stands still during a pass: each pass yields a certificate at no cost.
Under a kernel a step costs far more than decoding, so there are no sweeps until late in a run.

Stop: when the gap between the best average and D is within `tol`. A slow fit with few weights goes on by `newton_sets`.
"""

import numpy as np

from structsvm.arrays import Floats, Ints
from structsvm.core.problem import Constraints
from structsvm.solvers.averaging import RunningAverage
from structsvm.solvers.marginal_dual import newton_sets
from structsvm.solvers.run import Run, Start
from structsvm.solvers.working_sets import DualPoint, WorkingSets

PATIENCE = 5  # visits for which an output with no mass is kept
_ONLINE_PASSES = 2  # at first w moves so fast that the decoder must follow it
_SLOW_RISE = 0.01  # a slow decoder follows w until the dual rises by less than this in a pass
_JOINING_GAP = 0.2  # at which any waiting examples join the others
_JOINING_RISE = 0.1  # or, with a slow decoder, at this rise: its first certificate may be its last
_CATCHING_UP = 4  # passes over those examples alone
_MIN_VISITS = 256  # fewer visits in a call would cost less than the call
_MAX_REPEATS = 8
_STRETCH, _WIDE_GAP = 0.35, 3e-3  # a stretch of half the gap or more could keep that gap open
_SOLVED = 0.1  # the mixtures are solved once their own gap is this share of the whole gap


def solve(run: Run, start: Start | None) -> DualPoint:
    sets = WorkingSets(run.space, run.costs, PATIENCE, run.problem.markov_order, run.problem.penalty)
    run.snapshot = sets.point
    if start is not None and isinstance(start.state, DualPoint):
        sets.restore(start.state)
    ascent = _AveragedAscent(run, sets, start)
    n_online = _ONLINE_PASSES * (2 if run.problem.slow_decoder or len(run.examples) > 2 * _MIN_VISITS else 1)
    rise = 1.0  # of the dual in the last pass, as a share of it
    # Earlier weights with no dual point are certified once, and then the dual has as far to rise as from nothing.
    early = start is None or (start.state is None and run.problem.slow_decoder)
    last = run.n_iter + newton_sets.passes_before(run)
    was_finished = (
        run.n_iter >= run.settings.max_iter
    )  # a checkpoint's weights then stay, for later stages rest on them
    while True:
        if run.n_iter >= last:
            return newton_sets.solve(run)
        rising = run.problem.slow_decoder and rise > max(_SLOW_RISE, run.settings.tol / 5)
        early = early and (run.n_iter < n_online or rising)
        if early and (start is None or run.n_iter):
            run.online_pass(lambda: sets.weights, ascent.visit)
        else:
            run.certify(ascent.candidate(), ascent.visit)
        before = max(run.dual, 0.0)
        ascent.sweep()
        if run.report(sets.dual()):
            break
        rise = 1 - before / run.dual if run.dual > 0 else 0.0
        if run.has_waited_enough(_JOINING_GAP) or (
            run.problem.slow_decoder and rise < _JOINING_RISE and run.waiting.any()
        ):
            ascent.let_join()
    point = sets.refresh()
    run.finish(None if was_finished else sets.penalty.shrunk(ascent.average.value), sets.dual())
    return point


def inflation(gap: float) -> float:
    """Return a factor to enlarge weights by: most margins are tight, and a shortfall costs more than an excess."""
    return 1 + _STRETCH * gap if _WIDE_GAP < gap < 1 else 1.0


class _AveragedAscent:
    def __init__(self, run: Run, sets: WorkingSets, start: Start | None) -> None:
        self.run, self.sets = run, sets
        self.average = RunningAverage(
            sets.unshrunk if start is None else sets.penalty.unshrunk(start.weights), warm=start is not None
        )
        if start is not None and isinstance(start.state, DualPoint) and (start.state.costs > 0)[run.costs == 0].any():
            self.average.reset(sets.unshrunk)  # the earlier weights know examples that are now left out
        self._unaveraged = 0.0  # sweeps' worth of visits
        self._has_stepped = False

    def candidate(self) -> Floats:
        self.run.space.trim(self.average.value, self.sets.weights)
        penalty = self.sets.penalty
        if not self._has_stepped:  # a start is certified just as it is
            return penalty.shrunk(self.average.value).copy()
        scale = 1.0 if len(penalty.centre) else inflation(self.run.found_gap)
        return self.run.candidate(penalty.shrunk(self.average.value), scale)

    def visit(self, constraints: Constraints) -> None:
        self.sets.insert(self.run.problem.in_stretches(constraints))
        self._ascend(constraints.examples)

    def let_join(self) -> None:
        """Bring the waiting examples up with the others."""
        self.run.space.trim(self.average.value, self.sets.weights)
        joined = self.run.let_join(self.sets.penalty.shrunk(self.average.value).copy())
        for _ in range(_CATCHING_UP):
            self.run.follow(joined, lambda: self.sets.weights, self.visit)
        self.sweep()

    def sweep(self) -> None:
        """Revisit the examples that still had a gap; the next pass of the decoder wakes the others.

        The budget grows as a run goes on, for by then the decoder finds little that is new.
        """
        run, gaps = self.run, self.sets.gaps
        run.dual = self.sets.dual()
        whole_gap = min(run.estimate - run.dual, gaps.sum())
        budget = (run.problem.sweeps_per_pass + run.n_iter // 8) * max(len(run.examples), _MIN_VISITS)
        if not run.space.linear:
            budget = (1 + run.n_iter // 256) * max(len(run.examples), _MIN_VISITS) - len(run.examples)
        while budget > 0 and not run.converged and not run.out_of_time():
            unsettled = self.sets.unsettled(run.rng)
            repeats = max(1, min(_MIN_VISITS // max(len(unsettled), 1), _MAX_REPEATS))
            order = run.rng.permuted(np.tile(unsettled, (repeats, 1)), axis=1).ravel()
            for examples in np.array_split(order, 1 + min(3, len(order) // _MIN_VISITS)):
                self._ascend(examples)
            budget -= max(len(order), _MIN_VISITS // 4)
            if gaps.sum() <= _SOLVED * whole_gap:
                self.average.reset(self.sets.unshrunk)  # it would only lag
                self._unaveraged = 0.0
                return
        self._update_average()

    def _ascend(self, examples: Ints) -> None:
        self.sets.ascend(examples)
        self._has_stepped = True
        self._unaveraged += len(examples) / len(self.run.examples)
        if self._unaveraged * self.sets.size >= len(self.sets.weights):  # else averaging would cost the most
            self._update_average()

    def _update_average(self) -> None:
        self.average.add(self.sets.unshrunk, self._unaveraged)
        self._unaveraged = 0.0
