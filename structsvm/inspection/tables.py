"""A table of weights whose axes have names."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from structsvm.arrays import Floats
from structsvm.docstrings import documented
from structsvm.features.encoder import FeatureEncoder
from structsvm.features.on_demand import OnDemand

CONSTANT = "(constant)"

Names = Sequence[object]


@documented()
class Weight(NamedTuple):
    """One weight. `names` says what it is for, as in `{"feature": "word=the", "label": "DT"}`.

    Parameters
    ----------
    names : dict
        What the weight is for, such as its feature and its label.
    value : float
        The weight.
    """

    names: dict[str, object]
    value: float


@dataclass(frozen=True)
class WeightTable:
    """`axes` has, for each axis of the weights in order, its heading and the name of each place along it."""

    weights: Floats
    axes: dict[str, Names]

    def heaviest(self, n: int) -> list[Weight]:
        """Return the `n` weights that are furthest from 0, heaviest first. Those that are 0 are left out."""
        flat = self.weights.ravel()
        places = np.flatnonzero(flat)
        if len(places) > n:
            kept = np.argpartition(-np.abs(flat[places]), n)[:n]
            places = np.sort(places[kept])
        order = np.argsort(-np.abs(flat[places]), kind="stable")
        return [Weight(self._names_at(place), float(flat[place])) for place in places[order]]

    def _names_at(self, place: int) -> dict[str, object]:
        indices = np.unravel_index(place, self.weights.shape)
        return {heading: names[int(index)] for (heading, names), index in zip(self.axes.items(), indices)}


def numbered(noun: str, n: int) -> Names:
    """Return "feature 0", "feature 1" and so on. Each is made when it is read, as there may be millions."""
    return OnDemand(lambda index: f"{noun} {index}", range(n))


def input_names(encoder: FeatureEncoder) -> Names:
    """Return the name of each of an encoder's features but the constant."""
    if encoder.names is not None:
        return encoder.names
    return numbered("feature" if encoder.vocabulary is None else "bucket", encoder.n_inputs)


def with_constant(names: Names) -> Names:
    """Add the name of the constant feature, which comes last in a block that has one."""
    return OnDemand(lambda index: names[index] if index < len(names) else CONSTANT, range(len(names) + 1))
