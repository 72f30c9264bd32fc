"""Rounding many weights to whole multiples of a unit, before they are certified.

The smallest become 0 and the rest take few bits, so the model's file is small. The unit is a share of a typical
weight, in proportion to the gap that is asked for, and so adds only a little to that gap.
"""

import math

import numpy as np

from structsvm.arrays import Array
from structsvm.compiled import compiled

_UNIT = 0.4  # times `tol`, times the root mean square of the weights that are not 0


def rounded(weights: Array, tol: float, scale: float = 1.0) -> Array:
    """Return `scale * weights` as multiples of a power of two."""
    squares, count = _squares_and_count(weights)
    if not 0 < squares < math.inf:
        return weights * scale
    unit = 2.0 ** math.floor(math.log2(_UNIT * min(tol, 0.2) * math.sqrt(squares / count)))
    _round(weights, scale / unit, unit, result := np.empty_like(weights))
    return result


@compiled
def _squares_and_count(weights: Array) -> tuple[float, int]:
    squares, count = 0.0, 0
    for k in range(len(weights)):
        squares += np.float64(weights[k]) ** 2
        count += weights[k] != 0
    return squares, count


@compiled
def _round(weights: Array, scale: float, unit: float, result: Array) -> None:
    for k in range(len(weights)):
        result[k] = unit * np.rint(scale * weights[k])
