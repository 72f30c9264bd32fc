"""What all solvers share: passes of the decoder, the certificate, and the decision to stop.

    P(w) = penalty(w) + sum_i costs_i * max_y [ loss(y_i, y) + w . phi(x_i, y) - w . phi(x_i, y_i) ]

A primal value comes only from `certify`, which runs the real decoder on every example at one fixed `w`.

Some examples may be told to wait. They count in every primal value, but the solver takes no step on them until the
others are roughly solved. The weights of that moment have never seen them, which is what calibration needs.
"""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from structsvm.arrays import Floats, Ints
from structsvm.core.model import Certificate
from structsvm.core.problem import Constraints, Problem
from structsvm.core.structure import StructureError
from structsvm.solvers.rounding import rounded
from structsvm.weights.cells import CellVectors
from structsvm.weights.penalty import Penalty

# A difference below this share of the problem's scale is rounding, and counts as no gap.
_ROUNDING = 1e-12
_MOST_ROUNDING = 1e-9  # as a share of a positive dual value
# A decoder that misses by more than this share of the scale is not exact.
_MISS = 1e-7
# Where w = 0 is nearly optimal, any w has a small gap. So `tol` is also a share of this multiple of the gain over it.
_GAINS = 5.0
_LEAST_GAIN = 1e-6  # as a share of the objective, for the optimum may be w = 0 itself
_STILL = 4  # batches are this many times as large while the weights stand still
_ROUNDED_PASSES = 25
_ADVICE = "Run check_structure, or set exact = False if the decoder is approximate by design"


@dataclass(frozen=True)
class Settings:
    tol: float = 1e-2
    max_iter: int = 1000
    max_time: float = math.inf
    rescaling: str = "margin"
    n_jobs: int = 1
    seed: int = 0
    solver: str = "marginal_dual"
    verbose: bool = False


class Start(NamedTuple):
    """A warm start: earlier weights, and a solver's state if it is for this very problem."""

    weights: Floats
    state: Any = None


class Value(NamedTuple):
    """The objective at some weights."""

    found: float  # over the outputs that the decoder found
    bound: float  # from above
    scale: float
    slacks: Floats  # of every example
    losses: Floats | float = math.inf  # of the outputs that have those slacks, if they were decoded


class Run:
    """One fit. `weights`, `primal`, `dual` and `gap` describe the best weights so far.

    `callback` is called after each certified pass, and stops the fit by returning a true value.
    """

    def __init__(
        self, problem: Problem, costs: Floats, settings: Settings, callback: Callable[["Run"], Any] | None = None
    ) -> None:
        if settings.rescaling == "slack" and not problem.rescales_slack:
            raise ValueError(
                "rescaling='slack' needs a decoder for it, and this structure has none: define "
                "slack_rescaled_argmax or candidates, or use rescaling='margin'"
            )
        problem.check_costs(costs)
        self.problem, self.space, self.costs, self.settings = problem, problem.space, costs, settings
        self.examples = np.flatnonzero(costs)
        self.rng = np.random.default_rng(settings.seed)
        self.weights = self.space.zeros()
        self.primal, self.dual = math.inf, -math.inf
        #: The objective over the outputs that the decoder found: `primal`, unless it is inexact or some examples wait.
        self.estimate = math.inf
        self.n_iter = 0
        self.history: list[dict[str, float]] = []
        #: Why the run ended: "tol", "max_iter", "max_time", "callback" or "inexact".
        self.stopped: str | None = None
        #: Returns the solver's state as it stands. The next step may change its arrays.
        self.snapshot: Callable[[], Any] = lambda: None
        #: Gets an entry like those of `history` for each pass before the first certificate.
        self.show_early: Callable[[dict[str, float]], None] | None = None
        #: Whether each example has yet to join in; and the weights from just before they did.
        self.waiting = np.zeros(len(costs), bool)
        self.before_joining: Floats | None = None
        #: Whether `candidate` may round the weights.
        self.rounds = False
        self._callback, self._scale = callback, 0.0
        self._found = math.inf  # `estimate`, with the waiting examples
        self._at_rest: Value | None = None
        # Old weights may already fit the examples. The optimum is then 0, but for the rounding in those weights.
        self._old_noise = _ROUNDING * float(problem.penalty.centre @ problem.penalty.centre)
        self._began = time.perf_counter()

    def drive(self, solve: Callable[["Run", Start | None], Any], start: Start | None) -> Any:
        """Run a solver to the end, and return its state."""
        return solve(self, start)

    @property
    def bracket(self) -> tuple[float, float]:
        """The dual and primal values as the user knows them: without the problem's offset."""
        return self.dual - self.problem.offset, self.primal - self.problem.offset

    @property
    def gap(self) -> float:
        return self._relative(self.primal)

    @property
    def found_gap(self) -> float:
        """The gap over the outputs that the decoder has found: what a solver can hope to close."""
        return self._relative(self.estimate)

    @property
    def converged(self) -> bool:
        return self._is_within(self.settings.tol, self.primal)

    @property
    def goal(self) -> float:
        """The difference between primal and dual that would end the run."""
        size = abs(self.bracket[0])
        if self._at_rest is not None:
            size = min(size, self._worth(self._at_rest))
        return max(self.settings.tol * size, self._rounding)

    def certificate(self) -> Certificate:
        dual, primal = self.bracket
        return Certificate(
            primal, dual, self.gap, self.problem.certificate, self.converged, self.n_iter, tuple(self.history)
        )

    def shortfall(self) -> str | None:
        """Say why the run ended above its `tol`, unless that was asked for."""
        if self.converged or self.stopped == "callback" or (self.stopped == "inexact" and math.isnan(self.gap)):
            return None
        reason = {
            "max_iter": f"at max_iter={self.settings.max_iter}. Raise max_iter or tol, or scale the features",
            "max_time": f"at max_time={self.settings.max_time:g} s. Raise max_time or tol",
            "inexact": "because the decoder finds nothing better, and its bound is loose",
            "tol": "at the limit of floating-point accuracy",
        }[str(self.stopped)]
        is_small = self.gap <= self.settings.tol
        verdict = "which is much of what it can gain over w = 0" if is_small else f"above tol={self.settings.tol:g}"
        return f"The fit has a gap of {self.gap:.3g}, {verdict}: it stopped {reason}."

    @property
    def _rounding(self) -> float:
        """On separable data a huge C inflates the scale but not the optimum, and must not excuse a real gap."""
        noise = _ROUNDING * self._scale
        return noise if self.bracket[0] <= 0 else min(noise, max(_MOST_ROUNDING * self.dual, self._old_noise))

    def out_of_time(self) -> bool:
        return time.perf_counter() - self._began > self.settings.max_time

    def has_waited_enough(self, gap: float) -> bool:
        """Say whether some examples wait, although the others are solved to this gap or half of the budget is spent."""
        if not self.waiting.any():
            return False
        settings, seconds = self.settings, time.perf_counter() - self._began
        is_late = 2 * self.n_iter >= settings.max_iter or 2 * seconds >= settings.max_time
        return is_late or (bool(self.history) and self._is_within(max(gap, 2 * settings.tol), self.estimate))

    def let_join(self, weights: Floats | None) -> Ints:
        """Keep the weights so far, and return the examples that were waiting."""
        joined, self.waiting = np.flatnonzero(self.waiting), np.zeros_like(self.waiting)
        self.before_joining, self.estimate = weights, self._found
        return joined

    def online_pass(
        self, current: Callable[[], Floats], visit: Callable[[Constraints], None], completing: bool = False
    ) -> None:
        """Decode small batches, each at the `current()` weights. This certifies nothing."""
        self.n_iter += 1
        self.follow(self.examples[~self.waiting[self.examples]], current, visit, completing)

    def follow(
        self,
        examples: Ints,
        current: Callable[[], Floats],
        visit: Callable[[Constraints], None],
        completing: bool = False,
    ) -> None:
        """Do the work of `online_pass` for some examples."""
        size = min(self.problem.batch_size, -(-len(self.examples) // 16)) or 1
        n_rows = np.diff(self.space.pool.first_row.sum(axis=1))
        with ThreadPoolExecutor(self.settings.n_jobs) as pool:
            for batch in self._batches(self.rng.permutation(examples), size):
                if self.problem.slow_decoder:  # the largest first, so that threads get like shares
                    batch = batch[np.argsort(-n_rows[batch], kind="stable")]
                separate = partial(
                    self.problem.separate, weights=current(), rescaling=self.settings.rescaling, completing=completing
                )
                threaded = self.settings.n_jobs > 1 and self.problem.concurrent and self.problem.slow_decoder
                visit(_shared(pool, self.settings.n_jobs, separate, batch) if threaded else separate(batch))
                if self.out_of_time():
                    return

    def candidate(self, weights: Floats, scale: float = 1.0) -> Floats:
        """Return a new array of scaled weights to certify. In a slow fit, rounding may be what keeps the gap open."""
        if self.rounds and self.n_iter < _ROUNDED_PASSES:
            return rounded(weights, self.settings.tol, scale)
        return weights * scale

    def certify(self, weights: Floats, visit: Callable[[Constraints], None] | None = None) -> float:
        """Decode every example at `weights`, which must not change afterwards, and keep them if best.

        `visit` gets each batch of most violated constraints. Returns the objective over those.
        """
        value = self.value(weights, visit)
        return self.estimate if value is None else self._offer(weights, value)

    def value(self, weights: Floats, visit: Callable[[Constraints], None] | None) -> Value | None:
        """Return the objective; None if the time runs out."""
        self.n_iter += visit is not None
        order = self.examples if visit is None else self.rng.permutation(self.examples)
        found = bound = self.problem.penalty.value(self.space, weights)
        scale, (every_slack, every_loss) = found, np.zeros((2, len(self.costs)))
        for constraints, slacks in self._separate(order, weights):
            costs = self.costs[constraints.examples]
            every_slack[constraints.examples], every_loss[constraints.examples] = slacks, constraints.losses
            found += float(costs @ slacks)
            bound += float(costs @ (slacks if constraints.bounds is None else np.maximum(constraints.bounds, slacks)))
            scale += float(costs @ constraints.losses)
            if visit is not None:
                waits = self.waiting[constraints.examples]
                if not waits.all():
                    visit(constraints.take(np.flatnonzero(~waits)) if waits.any() else constraints)
                if self.history and self.out_of_time():
                    self.n_iter -= 1
                    return None
        return Value(found, bound, scale, every_slack, every_loss)

    def certify_by_messages(self, weights: Floats, messages: Floats) -> float:
        """Like `certify`, on the local polytope, whose multipliers bound each max."""
        return self._offer(weights, self.value_by_messages(weights, messages))

    def value_by_messages(self, weights: Floats, messages: Floats) -> Value:
        slacks = np.maximum(self.problem.slack_bounds(weights, messages), 0.0) * (self.costs > 0)
        bound = self.problem.penalty.value(self.space, weights) + float(self.costs @ slacks)
        return Value(bound, bound, bound + float(self.costs.sum()), slacks)

    def _offer(self, weights: Floats, value: Value) -> float:
        if not math.isfinite(value.found):
            raise ValueError("the objective overflows: scale the features or lower C")
        estimate, joined = self.estimate, self._of_joined(value)
        self._keep_if_best(weights, value)
        if self.waiting.any():
            self.estimate = min(estimate, joined)
        return joined

    def _keep_if_best(self, weights: Floats, value: Value) -> None:
        if not value.bound >= self.primal:  # with no bound, the latest weights count as best
            self.weights, self.primal, self._found, self._scale = weights, value.bound, value.found, value.scale
            self.estimate = value.found

    def _of_joined(self, value: Value) -> float:
        """Return the objective over the outputs found, without the examples that wait."""
        return (
            value.found - float(self.costs[self.waiting] @ value.slacks[self.waiting])
            if self.waiting.any()
            else value.found
        )

    def report(self, dual: float) -> bool:
        """Note the dual value after a pass, and say whether to stop."""
        self._set_dual(dual)
        if self.primal == math.inf and self.show_early is not None:
            self.show_early(self._entry())
        interrupted = self.primal != math.inf and self._record()
        if self.converged:
            self.stopped = "tol"
        elif self._stalled():
            self.stopped = "inexact"
        elif interrupted:
            self.stopped = "callback"
        elif self.out_of_time():
            self.stopped = "max_time"
        elif self.n_iter >= self.settings.max_iter:
            self.stopped = "max_iter"
        return self.stopped is not None

    def finish(self, latest: Floats | None, dual: float) -> None:
        """Close the certificate. Weights that the last pass improved get a check that is not counted."""
        if latest is not None and (self.stopped == "max_iter" or not self.history):
            self.certify(latest)
        self._set_dual(dual)
        if self.history:
            self.history[-1] = self._entry()
        elif self.primal != math.inf:
            self._record()
        for entry in self.history:  # rounding must not put an earlier dual value above the last primal one
            entry["dual"] = min(entry["dual"], self.bracket[0])

    def _set_dual(self, dual: float) -> None:
        if dual > self.primal + _MISS * self._scale + self._old_noise:
            raise StructureError(
                f"the dual value {dual:.6g} exceeds the primal value {self.primal:.6g}, so the loss-augmented "
                f"decoder has missed the best output. {_ADVICE}"
            )
        self.dual = self.primal if dual > self.primal else dual

    def _relative(self, primal: float) -> float:
        if primal - self.dual <= self._rounding:
            return 0.0
        size = max(abs(primal - self.problem.offset), abs(self.dual - self.problem.offset))
        return (primal - self.dual) / size if primal != math.inf else math.inf

    def _is_within(self, tol: float, primal: float) -> bool:
        """Say whether the gap is within `tol`, both of the objective and of what there was to gain."""
        if not self._relative(primal) <= tol:
            return False
        if primal - self.dual <= self._rounding or self.problem.offset:
            return True
        # By strong convexity the gain is at least 1/2 |w|^2 at the optimum, which mostly saves decoding at w = 0.
        if self.problem.penalty.is_plain and primal - self.dual <= tol * _GAINS * self.problem.penalty.value(
            self.space, self.weights
        ):
            return True
        if self._at_rest is None:
            self._at_rest = self.value_at_rest()
        return primal - self.dual <= tol * self._worth(self._at_rest)

    def value_at_rest(self) -> Value:
        """Return the objective at w = 0, or at the penalty's centre."""
        weights, centre = self.space.zeros(), self.problem.penalty.centre
        weights[: len(centre)] = centre
        return cast(Value, self.value(weights, None))  # only a pass with a visitor runs out of time

    def _worth(self, at_rest: Value) -> float:
        return max(_GAINS * (self._of_joined(at_rest) - self.dual), _LEAST_GAIN * abs(self.dual))

    def _stalled(self) -> bool:
        """An inexact decoder has nothing more to offer. With a bound, that is given longer to tighten."""
        patience = 1.0 if math.isnan(self.primal) else 0.1
        return not self.problem.exact and self._is_within(patience * self.settings.tol, self.estimate)

    def _entry(self) -> dict[str, float]:
        seconds, (dual, primal) = time.perf_counter() - self._began, self.bracket
        return {"iteration": self.n_iter, "seconds": seconds, "primal": primal, "dual": dual, "gap": self.gap}

    def _record(self) -> bool:
        if self.history and self.history[-1]["iteration"] == self.n_iter:
            return False
        self.history.append(self._entry())
        return self._callback is not None and bool(self._callback(self))

    @staticmethod
    def _batches(order: Ints, size: int) -> Iterator[Ints]:
        return (order[first : first + size] for first in range(0, len(order), size))

    def _separate(self, order: Ints, weights: Floats) -> Iterator[tuple[Constraints, Floats]]:
        """Yield each batch's constraints and slacks, in order. Other threads decode the batches ahead."""
        size = self.problem.batch_size * (1 if self.problem.slow_decoder else _STILL)
        batches, n_jobs = self._batches(order, size), self.settings.n_jobs
        if n_jobs == 1 or not self.problem.concurrent:
            yield from (self._slacks(batch, weights) for batch in batches)
            return
        with ThreadPoolExecutor(n_jobs) as pool:
            ahead: deque[Future[tuple[Constraints, Floats]]] = deque()
            for batch in batches:
                ahead.append(pool.submit(self._slacks, batch, weights))
                if len(ahead) > n_jobs:
                    yield ahead.popleft().result()
            yield from (future.result() for future in ahead)

    def _slacks(self, batch: Ints, weights: Floats) -> tuple[Constraints, Floats]:
        constraints = self.problem.separate(batch, weights, self.settings.rescaling)
        slacks = constraints.losses + self.space.score(weights, batch, constraints.vectors)
        if self.problem.exact and not self.problem.offset and slacks.min() < -_MISS:
            truths = self.space.score(weights, batch, self.problem.truth.take(batch))
            missed = batch[slacks < -_MISS * (1 + constraints.losses) * (1 + np.abs(truths))]
            if len(missed):
                raise StructureError(
                    f"example {missed[0]}: the loss-augmented decoder returned an output that is worth less "
                    f"than the true one. {_ADVICE}"
                )
        return constraints, slacks if self.problem.offset else np.maximum(slacks, 0.0)


def _shared(pool: Executor, n_jobs: int, separate: Callable[[Ints], Constraints], batch: Ints) -> Constraints:
    """Deal a batch out to some threads, of which this is one, and return its constraints in their order."""
    turns = np.arange(len(batch)) % (2 * n_jobs)
    owners = np.minimum(turns, 2 * n_jobs - 1 - turns)  # there and back
    shares = [np.flatnonzero(owners == thread) for thread in range(min(n_jobs, len(batch)))]
    others = [pool.submit(separate, batch[share]) for share in shares[1:]]
    found = [separate(batch[shares[0]]), *(future.result() for future in others)]
    examples, vectors, losses, _ = zip(*found)
    joined = Constraints(np.concatenate(examples), CellVectors.joined(vectors), np.concatenate(losses))
    return joined.take(np.argsort(np.concatenate(shares)))


def total_slack(problem: Problem, costs: Floats, weights: Floats, rescaling: str, n_jobs: int) -> float:
    """Return P(weights) less the plain penalty, or the upper bound on that which an inexact decoder gives."""
    run = Run(problem, costs, Settings(rescaling=rescaling, n_jobs=n_jobs))
    run.certify(weights)
    return run.bracket[1] - Penalty().value(problem.space, weights)
