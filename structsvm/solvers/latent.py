"""True outputs that are only partly known, by the concave-convex procedure (Yu and Joachims 2009).

    P(w) = penalty + sum_i C s_i [ max_y (loss(y_i, y) + w . phi(x_i, y)) - max_{y completes y_i} w . phi(x_i, y) ]

Round: complete each truth as the weights would, and solve that convex problem from those weights. Its objective bounds
P from above and meets it at the start, so P never rises. Stop: when a round gains less than `tol`, or changes nothing.
"""

import dataclasses
import itertools
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from structsvm.arrays import Floats, Ints
from structsvm.core.problem import Constraints, Problem
from structsvm.solvers.averaging import RunningAverage
from structsvm.solvers.marginal_dual.local_polytope import PolytopePoint
from structsvm.solvers.run import Run, Settings, Start
from structsvm.solvers.working_sets import DualPoint, WorkingSets

_FIRST_VISITS, _FEWEST_PASSES, _MOST_PASSES = 20_000, 4, 10

Convex = Callable[[Settings, Start | None], tuple[Run, Any]]


def alternate(
    problem: Problem, costs: Floats, settings: Settings, start: Start | None, solve: Convex
) -> tuple[Run, Any]:
    """Return the last convex fit, with the history of them all, and its state."""
    began = time.perf_counter()
    history: list[dict[str, float]] = []
    n_passes, before = 0, np.inf
    if start is None and not problem.guessed:
        start = Start(_first_weights(problem, costs, settings))
    if start is not None:
        start = _after_changes(start, problem.complete(start.weights))
    elif len(problem.penalty.centre):
        problem.complete(problem.penalty.centre)
    for number in itertools.count(1):
        spent = time.perf_counter() - began
        left = dataclasses.replace(settings, max_iter=settings.max_iter - n_passes, max_time=settings.max_time - spent)
        run, state = solve(left, start)
        history += [
            entry | {"round": number, "iteration": entry["iteration"] + n_passes, "seconds": entry["seconds"] + spent}
            for entry in run.history
        ]
        n_passes += run.n_iter
        may_go_on = run.stopped in ("tol", "inexact") and n_passes < settings.max_iter and not run.out_of_time()
        if not may_go_on or before - run.estimate <= run.goal:
            break
        changed = problem.complete(run.weights)
        if not len(changed):
            break
        start, before = _after_changes(Start(run.weights, state), changed), run.estimate
    run.history, run.n_iter = history, n_passes
    return run, state


def _after_changes(start: Start, changed: Ints) -> Start:
    """Keep what is still a dual point, now that some examples have other truths."""
    if isinstance(start.state, PolytopePoint):
        return start
    return start._replace(state=start.state.without(changed) if isinstance(start.state, DualPoint) else None)


def _first_weights(problem: Problem, costs: Floats, settings: Settings) -> Floats:
    """Learn online, completing each truth just before its step. A fixed first guess would be learnt, and then kept."""
    run, sets = Run(problem, costs, settings), WorkingSets(problem.space, costs, 1, penalty=problem.penalty)
    average = RunningAverage(sets.weights)

    def visit(constraints: Constraints) -> None:
        sets.insert(constraints)
        sets.ascend(constraints.examples)

    for _ in range(np.clip(_FIRST_VISITS // len(run.examples), _FEWEST_PASSES, _MOST_PASSES)):
        run.online_pass(lambda: sets.weights, visit, completing=True)
        average.add(sets.weights, 4.0)
    return average.value
