"""Probabilities under `p(y) ~ exp(score(y) / temperature)`, and the temperature that makes them honest."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline

from structsvm.arrays import Array, Floats, Output

_PILOT_PARTS, _MOST_PARTS = 400, 60_000  # beyond these, one number gains nothing from more data
_COARSE, _FINE = np.arange(-12.0, 7), np.linspace(-1, 1, 5)  # the temperature's logarithm to base 2


class NothingToCalibrateError(ValueError):
    pass


class Confidence(NamedTuple):
    """An output, the probability that all of it is right, and that of each of its parts."""

    output: Output
    probability: float
    #: A token or a node is `(position, label)`, an arc `(position, head)`, a segment `(start, end, label)`, and a
    #: bracket `(label, start, end)`. A part of your own structure is a cell of block 0, as `(row, column)`.
    parts: dict[Any, float]


#: For one example: whether each predicted part is right, and a function from a temperature to their probabilities.
Case = tuple[Array, Callable[[float], Floats]]


def fit_temperature(cases: Callable[[], Iterable[Case]]) -> float:
    """Return the temperature of least log loss. Each example is scored once, and tried at a grid of temperatures."""
    centre = _COARSE[_log_losses(_first(cases(), _PILOT_PARTS), _COARSE).argmin()]
    for _ in _COARSE:
        tried = centre + _FINE
        losses = _log_losses(_first(cases(), _MOST_PARTS), tried)
        centre = tried[losses.argmin()]
        if tried[0] < centre < tried[-1] or not _COARSE[0] < centre < _COARSE[-1]:
            break
    fine = np.linspace(tried[0], tried[-1], 201)
    return float(2 ** fine[CubicSpline(tried, losses)(fine).argmin()])


def _first(cases: Iterable[Case], n_parts: int) -> Iterator[Case]:
    for case in cases:
        yield case
        if (n_parts := n_parts - len(case[0])) <= 0:
            return


def _log_losses(cases: Iterable[Case], powers: Sequence[float] | Floats) -> Floats:
    found = [(right, [probabilities(2.0**power) for power in powers]) for right, probabilities in cases if len(right)]
    if not found:
        raise NothingToCalibrateError("there is no predicted part with a known answer to calibrate on")
    right = np.concatenate([each for each, _ in found])
    if not right.any():
        raise NothingToCalibrateError("no prediction is right: are the held-out labels spelled as those of training?")
    chances = np.concatenate([each for _, each in found], axis=1).clip(1e-12, 1 - 1e-12)
    targets = (right * len(right) + 1) / (len(right) + 2)  # so that a small set without mistakes proves no certainty
    return -(np.log(chances) @ targets + np.log1p(-chances) @ (1 - targets))
