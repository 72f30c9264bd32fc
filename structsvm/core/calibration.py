"""The temperature that makes a model's probabilities honest on examples that it did not train on."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import starmap

import numpy as np
from scipy.interpolate import CubicSpline

from structsvm.arrays import Array, Floats, Output
from structsvm.core.distribution import Distribution
from structsvm.core.posterior import Posterior
from structsvm.core.structure import about_example

#: Whether each of some predicted parts is right, and a function from a temperature to their probabilities.
Case = tuple[Array, Callable[[float], Floats]]
#: Takes the posterior of some inputs, and their true outputs. Yields the cases to calibrate on.
Judge = Callable[[Posterior, Sequence[Output]], Iterable[Case]]

_FIRST_PARTS, _MOST_PARTS = 400, 60_000  # beyond these, one number gains nothing from more data
_COARSE, _FINE = np.arange(-12.0, 7), np.linspace(-1, 1, 5)  # the temperature's logarithm to base 2
_USUAL = -1.0


class NothingToCalibrateError(ValueError):
    pass


def trials(posterior: Posterior, Y: Sequence[Output]) -> Iterator[tuple[Distribution, Output, Output]]:
    """Yield each example's distribution, truth and prediction, in a fixed random order."""
    predicted = posterior.predictions
    for example in np.random.default_rng(0).permutation(len(Y)).tolist():
        yield posterior.scored(example), Y[example], predicted[example]


def part_cases(posterior: Posterior, Y: Sequence[Output]) -> Iterator[Case]:
    """Judge the parts of each prediction."""
    return starmap(part_case, trials(posterior, Y))


def part_case(scored: Distribution, y: Output, y_hat: Output) -> Case:
    with about_example(int(scored.batch.numbers[0])):
        verdicts = scored.verdicts(y, y_hat)
    parts = list(verdicts)
    return np.array(list(verdicts.values()), bool), lambda value: scored.tempered(value).part_probabilities(parts)


def fit_temperature(cases: Callable[[], Iterable[Case]], is_quick: bool = False) -> float:
    """Return the temperature of least log loss. Each example is scored once, and tried at a grid of temperatures.

    If it `is_quick`, the search sets out from the usual temperature, and does not first try a wide grid.
    """
    centre = _USUAL if is_quick else _COARSE[_log_losses(first_cases(cases(), _FIRST_PARTS), _COARSE).argmin()]
    known: dict[float, float] = {}
    while True:
        tried = (centre + _FINE).tolist()
        new = [power for power in tried if power not in known]
        known.update(zip(new, _log_losses(first_cases(cases(), _MOST_PARTS), new)))
        centre = min(tried, key=lambda power: (known[power], abs(power - tried[2])))
        if tried[0] < centre < tried[-1] or not _COARSE[0] < centre < _COARSE[-1]:
            break
    fine = np.linspace(tried[0], tried[-1], 201)
    return float(2 ** fine[CubicSpline(tried, [known[power] for power in tried])(fine).argmin()])


def first_cases(cases: Iterable[Case], n_parts: int) -> Iterator[Case]:
    """Yield cases until they have so many parts."""
    for case in cases:
        yield case
        n_parts -= len(case[0])
        if n_parts <= 0:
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
