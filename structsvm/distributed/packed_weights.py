"""Weight vectors as they travel. Named joint features go by name, as each process numbers them in its own way."""

from typing import Any, NamedTuple

import numpy as np

from structsvm.arrays import Array, Floats
from structsvm.core.whole_vectors import JointFeatures


class Packed(NamedTuple):
    length: int
    places: Array  # of the weights that are not 0
    values: Floats
    names: list[Any] | None = None  # of those weights

    @property
    def n_bytes(self) -> int:
        return self.places.nbytes + self.values.nbytes + sum(len(str(name)) for name in self.names or ())


def pack(vector: Floats, features: JointFeatures | None) -> Packed:
    nonzero, columns = vector != 0, None if features is None else features.columns
    names = None if columns is None else [name for name, used in zip(columns, nonzero.tolist()) if used]
    places = np.flatnonzero(nonzero)
    return Packed(len(vector), places.astype(np.min_scalar_type(len(vector))), vector[places], names)


def unpack(packed: Packed, features: JointFeatures | None) -> Floats:
    if features is not None and packed.names is not None:
        return features.dense(*features.index(dict(zip(packed.names, packed.values.tolist()))))
    vector = np.zeros(packed.length)
    vector[packed.places] = packed.values
    if features is not None:
        features.index(vector)  # settles the length, or refuses another
    return vector


class Met:
    """The weights that some partition has moved, numbered as they are met. Most of a large model's never are."""

    def __init__(self, n_weights: int) -> None:
        self._numbers = np.full(n_weights, -1, np.int32)
        self._places = np.empty(0, np.min_scalar_type(n_weights))

    def __len__(self) -> int:
        return len(self._places)

    def pack(self, vector: Floats) -> Packed:
        """Take a vector of the weights that were met."""
        used = np.flatnonzero(vector != 0)
        return Packed(len(self._numbers), self._places[used], vector[used])

    def unpack(self, packed: Packed) -> Floats:
        new = packed.places[self._numbers[packed.places] < 0]
        self._numbers[new] = np.arange(len(self), len(self) + len(new))
        self._places = np.concatenate([self._places, new])
        vector = np.zeros(len(self))
        vector[self._numbers[packed.places]] = packed.values
        return vector
