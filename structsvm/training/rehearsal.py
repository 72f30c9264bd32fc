"""How a fit calibrates itself, with no data but its own.

A *rehearsal* is a rough solution for all but one fold of the examples. Its predictions for that fold are those of a
model that never saw them, and give the temperature. The first rehearsal is mostly the start of the fit itself, which
the fold then joins. Any others are separate fits, which a small training set needs, and can afford.
"""

import dataclasses
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from structsvm.arrays import Floats
from structsvm.core.calibration import Case, Judge, NothingToCalibrateError, first_cases, fit_temperature
from structsvm.core.decoders import Decoder
from structsvm.core.posterior import Posterior
from structsvm.core.restrictions import Restrictions
from structsvm.solvers.run import Settings
from structsvm.training.examples import Examples
from structsvm.weights.scorers import Scorer

FOLDS, _LARGEST_FOLD = 5, 400
_LONGEST_RUN = 10  # neighbouring sentences share their rare words, so they are left out together
_ENOUGH_PARTS, _MOST_PARTS = 400, 1000
_ROUGH_GAP = 0.1


class Rehearsal(NamedTuple):
    """Weights that never saw some runs of examples, and those runs."""

    scorer: Scorer
    held_out: list[Examples]


def folds(weights: Floats, seed: int, share: float = 1.0) -> list[list[slice]]:
    """Return disjoint folds of the examples that count, each as runs of neighbours in random order.

    A partition that has a `share` of the whole training set gives that share of each fold.
    """
    counted = np.flatnonzero(weights)
    size = math.ceil(min(len(counted) / FOLDS, share * _LARGEST_FOLD))
    length = min(1 + size // 20, _LONGEST_RUN)
    starts_run = (np.arange(len(counted)) % length == 0) | (np.diff(counted, prepend=-1) > 1)
    runs = [run for run in np.split(counted, np.flatnonzero(starts_run)) if len(run)]
    found: list[list[slice]] = [[] for _ in range(FOLDS)]
    n_taken = 0
    for index in np.random.default_rng(seed).permutation(len(runs)):
        if n_taken >= FOLDS * size:
            break
        first, last = runs[index][[0, -1]].tolist()
        found[n_taken // size].append(slice(first, last + 1))
        n_taken += len(runs[index])
    return found


def without(weights: Floats, fold: list[slice]) -> Floats:
    """Return the examples' weights or costs, with 0 for those of a fold."""
    kept = weights.copy()
    for run in fold:
        kept[run] = 0.0
    return kept


def rough(settings: Settings, n_passes: int) -> Settings:
    """Return the settings of a rehearsal, for a fit that took so many passes."""
    solver = "marginal_dual" if settings.rescaling == "margin" else "n_slack"
    max_iter, max_time = min(n_passes + 10, settings.max_iter), settings.max_time / FOLDS
    return dataclasses.replace(settings, tol=_ROUGH_GAP, max_iter=max_iter, max_time=max_time, solver=solver)


def rehearsed_temperature(decoder: Decoder, rehearsals: Iterable[Rehearsal], judge: Judge) -> float | None:
    """Return the temperature that suits some rehearsals, taking no more than it needs; None if none can be found."""
    cases: list[Case] = []
    try:
        for rehearsal in rehearsals:
            cases += first_cases(_cases(decoder, rehearsal, judge), _MOST_PARTS)
            if sum(len(right) for right, _ in cases) >= _ENOUGH_PARTS:
                break
        return fit_temperature(lambda: cases, is_quick=True)
    except NothingToCalibrateError:
        return None


def _cases(decoder: Decoder, rehearsal: Rehearsal, judge: Judge) -> Iterator[Case]:
    for run in rehearsal.held_out:
        if not decoder.has_quick_marginals(run.X):
            raise NothingToCalibrateError("the marginals would take too long")
        posterior = Posterior(decoder, rehearsal.scorer, None, run.X, Restrictions(), first=run.first, warns=False)
        yield from judge(posterior, run.Y)
