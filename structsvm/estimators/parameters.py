"""The parameters that estimators share, and the values that they may have."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import joblib
import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from structsvm.arrays import Label, Matrix, State, equal
from structsvm.kinds import (
    BOOLEAN,
    COUNT,
    FUNCTION,
    NONE,
    POSITIVE,
    RANKED,
    Kind,
    check_kind,
    instances,
    integers,
    numbers,
    one_of,
)
from structsvm.limits import MOST_SAMPLES
from structsvm.solvers import SOLVERS
from structsvm.training.stages import seed_of

_ALLOWED: dict[str, list[Kind]] = {
    **{name: [COUNT] for name in ("max_iter", "degree")},
    **{name: [BOOLEAN] for name in ("warm_start", "joint", "many_labels", "splitter", "segments")},
    "C": [numbers("a number above 0", lambda value: value > 0)],
    "cache_size": [POSITIVE],
    "coef0": [numbers("a finite number", math.isfinite)],
    "gamma": [POSITIVE, one_of(["scale", "auto"])],
    "k": [RANKED],
    "kernel": [one_of(["linear", "poly", "rbf", "precomputed"]), FUNCTION],
    "l1": [numbers("a finite number from 0", lambda value: 0 <= value < math.inf)],
    "max_time": [numbers("a number above 0", lambda value: value > 0), NONE],
    "n": [integers(f"an integer from 1 to the limit of {MOST_SAMPLES:,}", lambda value: 1 <= value <= MOST_SAMPLES)],
    "n_candidates": [COUNT, NONE],
    "n_jobs": [integers("an integer other than 0", bool), NONE],
    "random_state": [
        integers("an integer from 0 to 2**32 - 1", lambda value: 0 <= value < 2**32),
        instances("a generator", np.random.RandomState, np.random.Generator),
        NONE,
    ],
    "rescaling": [one_of(["margin", "slack"])],
    "solver": [one_of(SOLVERS)],
    "tol": [numbers("a finite number from 0", lambda value: 0 <= value < math.inf)],
}


@dataclass(kw_only=True, eq=False, repr=False)
class Stopping:
    """The parameters that every estimator has."""

    tol: float = 1e-2
    max_iter: int = 1000
    max_time: float | None = None
    n_jobs: int | None = None
    verbose: bool = False
    random_state: Any = 0


@dataclass(kw_only=True, eq=False, repr=False)
class Solving:
    """The parameters of an estimator that is one fit by any solver."""

    solver: str = "marginal_dual"
    warm_start: bool = False
    callback: Callable[[Any], Any] | None = None


@dataclass(kw_only=True, eq=False, repr=False)
class Shaping:
    """The parameters that change the penalty, or weigh the losses."""

    l1: float = 0.0
    signs: ArrayLike | None = None
    class_weight: str | Mapping[Label, float] | None = None


@dataclass(kw_only=True, eq=False, repr=False)
class WithKernel:
    """The parameters of an estimator's kernel."""

    kernel: str | Callable[[Matrix, Matrix], Matrix] = "linear"
    degree: int = 3
    gamma: float | str = "scale"
    coef0: float = 0.0
    cache_size: float = 512


def check(owner: object, *names: str, **values: object) -> None:
    """Check an object's parameters by name, and other values. `owner` may be just a name, for the message."""
    values |= {name: getattr(owner, name) for name in names}
    for name, value in values.items():
        check_kind(owner if isinstance(owner, str) else type(owner).__name__, name, value, _ALLOWED[name])


def check_choice(owner: str, name: str, value: Any, choices: Any, *others: Kind) -> None:
    check_kind(owner, name, value, [one_of(choices), *others])


def check_unchanged(now: State, then: State) -> None:
    """For `partial_fit`, refuse a parameter that differs from the one by which the fitted structure was made."""
    for name, value in now.items():
        if name in then and not equal(value, then[name]):
            raise ValueError(f"partial_fit cannot change {name}, which the first fit settled: set it back, or call fit")


def n_threads(n_jobs: int | None) -> int:
    """As in scikit-learn: None is one, -1 is every core, -2 all but one."""
    if n_jobs is None:
        return 1
    return int(n_jobs) if n_jobs > 0 else max(1, joblib.cpu_count() + 1 + int(n_jobs))


def seed(random_state: Any) -> int:
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    if isinstance(random_state, Integral):
        return seed_of(int(random_state))
    return int(check_random_state(random_state).randint(2**31))


def sampling(n: int, random_state: Any) -> tuple[int, np.random.Generator]:
    """Return the checked arguments of `sample`."""
    check("sample", n=n, random_state=random_state)
    return int(n), np.random.default_rng(seed(random_state))
