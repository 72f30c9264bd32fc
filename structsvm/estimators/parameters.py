"""The values that the estimators' parameters may have, which scikit-learn checks."""

import functools
import math
from numbers import Integral, Real
from typing import Any

import joblib
import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval, StrOptions, validate_parameter_constraints

from structsvm.core.parameters import equal
from structsvm.solvers import SOLVERS

_POSITIVE, _UP_TO_INFINITY = (Interval(Real, 0, math.inf, closed=closed) for closed in ("neither", "right"))
_ALLOWED: dict[str, list[Any]] = {
    **{name: [Interval(Integral, 1, None, closed="left")] for name in ("max_iter", "degree", "k")},
    **{name: ["boolean"] for name in ("warm_start", "joint", "many_labels", "splitter", "segments")},
    "n_candidates": [Interval(Integral, 1, None, closed="left"), None],
    "C": [_UP_TO_INFINITY],
    "cache_size": [_POSITIVE],
    "coef0": [Interval(Real, -math.inf, math.inf, closed="neither")],
    "gamma": [_POSITIVE, StrOptions({"scale", "auto"})],
    "kernel": [StrOptions({"linear", "poly", "rbf", "precomputed"}), callable],
    "l1": [Interval(Real, 0, math.inf, closed="left")],
    "max_time": [_UP_TO_INFINITY, None],
    "n_jobs": [Interval(Integral, 1, None, closed="left"), Interval(Integral, None, -1, closed="right"), None],
    "random_state": ["random_state", np.random.Generator],
    "rescaling": [StrOptions({"margin", "slack"})],
    "solver": [StrOptions(set(SOLVERS))],
    "tol": [Interval(Real, 0, math.inf, closed="left")],
}


def check(owner: Any, *names: str, **values: Any) -> None:
    """Check an object's parameters by name, and other values. `owner` may be just a name, for the message."""
    values |= {name: getattr(owner, name) for name in names}
    validate_parameter_constraints(_ALLOWED, values, owner if isinstance(owner, str) else type(owner).__name__)


def check_choice(owner: str, name: str, value: Any, choices: Any, *others: Any) -> None:
    validate_parameter_constraints({name: [StrOptions(set(choices)), *others]}, {name: value}, owner)


def check_unchanged(now: dict[str, Any], then: dict[str, Any]) -> None:
    """For `partial_fit`, refuse a parameter that differs from the one by which the fitted structure was made."""
    for name, value in now.items():
        if name in then and not equal(value, then[name]):
            raise ValueError(f"partial_fit cannot change {name}, which the first fit settled: set it back, or call fit")


def n_threads(n_jobs: Any) -> int:
    """As in scikit-learn: None is one, -1 is every core, -2 all but one."""
    return 1 if n_jobs is None else int(n_jobs) if n_jobs > 0 else max(1, joblib.cpu_count() + 1 + int(n_jobs))


def seed(random_state: Any) -> int:
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    return (_seed_of if isinstance(random_state, Integral) else _seed_of.__wrapped__)(random_state)


@functools.lru_cache(maxsize=16)  # seeding takes as long as a small fit
def _seed_of(random_state: Any) -> int:
    return int(check_random_state(random_state).randint(2**31))
