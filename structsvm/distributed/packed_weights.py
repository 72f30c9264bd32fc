"""Weight vectors as they travel. Named joint features go by name, as each process numbers them in its own way."""

from typing import Any, NamedTuple

import numpy as np

from structsvm.arrays import Array, Floats
from structsvm.core.whole_vectors import JointFeatures


class Packed(NamedTuple):
    length: int
    nonzero: Array  # a bit for each weight: whether it is not 0
    values: Floats
    names: list[Any] | None  # of those weights

    @property
    def n_bytes(self) -> int:
        return self.nonzero.nbytes + self.values.nbytes + sum(len(str(name)) for name in self.names or ())


def pack(vector: Floats, features: JointFeatures | None) -> Packed:
    nonzero, columns = vector != 0, None if features is None else features.columns
    names = None if columns is None else [name for name, used in zip(columns, nonzero.tolist()) if used]
    return Packed(len(vector), np.packbits(nonzero), vector[nonzero], names)


def unpack(packed: Packed, features: JointFeatures | None) -> Floats:
    if features is not None and packed.names is not None:
        return features.dense(*features.index(dict(zip(packed.names, packed.values.tolist()))))
    vector = np.zeros(packed.length)
    vector[np.unpackbits(packed.nonzero, count=packed.length).view(bool)] = packed.values
    if features is not None:
        features.index(vector)  # settles the length, or refuses another
    return vector
