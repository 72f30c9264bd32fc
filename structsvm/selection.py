"""Choosing C on development data."""

import copy
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from sklearn.base import BaseEstimator
from sklearn.metrics import check_scoring

from structsvm.docstrings import documented
from structsvm.encoders import keeping_vectors
from structsvm.estimators import parameters

Estimator = TypeVar("Estimator", bound=BaseEstimator)


@dataclass(frozen=True)
class Selection(Generic[Estimator]):
    """What `choose_C` returns: the best fitted `model`, its `C`, and the `scores` of every C in rising order of C."""

    model: Estimator
    C: float
    scores: dict[float, float]


@documented()
@keeping_vectors()
def choose_C(
    estimator: Estimator,
    X: Any,
    Y: Any = None,
    *,
    dev: Any,
    values: Iterable[float],
    scoring: str | Callable[..., float] | None = None,
    fit: Callable[..., object] | None = None,
    warm_start: bool = True,
    **fit_params: Any,
) -> Selection[Estimator]:
    """Fit a model for each C, and keep the one that scores best on development data. A tie goes to the smaller C.

    Parameters
    ----------
    estimator
        Any estimator that has the parameter `C`. It is left as it was.
    X : sequence
        The training inputs, or for a parser the trees.
    Y : sequence or None
        The training outputs. A parser needs none.
    dev : tuple
        `(X_dev, Y_dev)`. If there is no `Y`, it may be just the list of trees.
    values : list of float
        The values of C. They are fitted in rising order.
    scoring : str or callable, optional
        The name of a scikit-learn scorer, or `scoring(model, X_dev, Y_dev)`. Higher is better. By default, it is the
        estimator's `score`.
    fit : callable, optional
        `fit(model, X, Y, **fit_params)` trains a model in place, as `Tagger.partial_fit` does. By default, it is the
        estimator's `fit`.
    warm_start : bool
        Start each fit from the one before it, if the estimator has the parameter `warm_start`. Otherwise each fit
        gets a copy of the estimator as it was given, which is what `partial_fit` needs.
    **fit_params
        For `fit`, such as `sample_weight`.
    """
    params = estimator.get_params(deep=False)
    if "C" not in params:
        raise ValueError(f"{type(estimator).__name__} has no parameter C to choose")
    path = _rising(values)
    X_dev, Y_dev = _development_set(dev, has_outputs=Y is not None)
    scorer = scoring if callable(scoring) else check_scoring(estimator, scoring)
    fit = fit or type(estimator).fit
    can_warm_start = "warm_start" in params

    scores: dict[float, float] = {}
    start = best = estimator
    for C in path:
        model = copy.copy(start).set_params(C=C)
        if can_warm_start:
            model.set_params(warm_start=start is not estimator)
        fit(model, X, Y, **fit_params)
        score = float(scorer(model, X_dev, Y_dev))
        if math.isnan(score):
            raise ValueError(f"the score at C={C:g} is NaN, so the models cannot be compared")
        if not scores or score > max(scores.values()):
            best = model
        scores[C] = score
        if warm_start and can_warm_start:
            start = model

    if can_warm_start:
        best.set_params(warm_start=params["warm_start"])
    return Selection(best, best.C, scores)


def _rising(values: Iterable[float]) -> list[float]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise TypeError(f"values must be a list of numbers, such as [0.01, 0.1, 1]; got {values!r}")
    values = list(values)
    if not values:
        raise ValueError("values is empty: give the values of C to try, such as [0.01, 0.1, 1]")
    for C in values:
        parameters.check("choose_C", C=C)
    return sorted(set(map(float, values)))


def _development_set(dev: Any, has_outputs: bool) -> tuple[Any, Any]:
    if isinstance(dev, tuple) and len(dev) == 2:
        return dev
    if has_outputs or dev is None:
        raise TypeError("dev must be the tuple (X_dev, Y_dev), or for a parser a list of trees")
    return dev, None
