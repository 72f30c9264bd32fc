"""The penalty on the weights, as it enters the primal and the dual.

    1/2 sum_j stiffness_j (w_j - centre_j)^2 + l1 |w - centre|_1,    with w_j >= 0 or w_j <= 0 where a sign is given

A dual point has `v = centre + sum_i C s_i (phi(x_i, y_i) - E[phi])`, and its weights are `w = shrunk(v)`. No
stiffness is below 1, so that map brings no two points further apart, and the steps of the plain penalty stay safe
(Shalev-Shwartz and Zhang 2014).
"""

from typing import NamedTuple

import numpy as np

from structsvm.arrays import Array, Floats, Ints
from structsvm.compiled import compiled, inlined
from structsvm.weights.cells import cell_of
from structsvm.weights.products import CONSTANT, DENSE, LISTED, Pool
from structsvm.weights.slots import position_of
from structsvm.weights.space import Space


class Penalty(NamedTuple):
    """The arrays are in a space's order. Past its end, one is all zeros, or for `stiffness` all ones."""

    l1: float = 0.0
    signs: Array = np.empty(0, np.int8)
    centre: Floats = np.empty(0)
    stiffness: Floats = np.empty(0)  # only with a centre

    @property
    def shrinks(self) -> bool:
        return bool(self.l1 or len(self.signs) or len(self.stiffness))

    @property
    def is_plain(self) -> bool:
        return not self.shrinks and not len(self.centre)

    def value(self, space: Space, weights: Floats) -> float:
        if self.is_plain:
            return penalty_from_norm(space.squared_norm(weights))
        squared, absolute = self.distances(space, weights)
        return penalty_from_norm(squared) + self.l1 * absolute

    def distances(self, space: Space, weights: Floats) -> tuple[float, float]:
        """Return the squared distance from the centre, with each weight's stiffness, and the l1 distance."""
        return _distances(self, space.padded(weights))

    def dual(self, space: Space, expected_loss: float, weights: Floats, unshrunk: Floats) -> float:
        """Return the Lagrangian at its minimiser. With no centre, that comes to the same for any `l1` and signs."""
        if not len(self.centre):
            return dual_value(expected_loss, space.most_squared_norm(weights))
        pull = _pull(self, space.padded(unshrunk), space.padded(weights))
        return expected_loss - pull + self.value(space, weights)

    def shrunk(self, unshrunk: Floats) -> Floats:
        """Return the weights of a dual point. With no `l1` and no signs, that is the same array."""
        if not self.shrinks:
            return unshrunk
        _shrink_all(self, unshrunk, weights := np.empty_like(unshrunk))
        return weights

    def unshrunk(self, weights: Floats) -> Floats:
        """Return the least vector that shrinks to these weights."""
        if not self.shrinks:
            return weights
        apart = weights - np.pad(self.centre, (0, len(weights) - len(self.centre)))
        return weights + self.l1 * np.sign(apart) + (self._stiffened(apart) - apart)

    def _stiffened(self, apart: Floats) -> Floats:
        if not len(self.stiffness):
            return apart
        stiffened, size = apart.copy(), min(len(apart), len(self.stiffness))
        stiffened[:size] *= self.stiffness[:size]
        return stiffened


def penalty_from_norm(squared_norm: float) -> float:
    return 0.5 * squared_norm


def dual_value(expected_loss: float | Floats, squared_norm: float | Floats) -> float:
    """Return D under the plain penalty, given `sum_i C s_i E[loss]` and the squared norm of the weights."""
    return float(expected_loss - 0.5 * squared_norm)


@inlined
def _centre(penalty: Penalty, place: int) -> float:
    return penalty.centre[place] if place < len(penalty.centre) else 0.0


@compiled
def _distances(penalty: Penalty, weights: Floats) -> tuple[float, float]:
    """One loop, as each temporary array would be the size of the model."""
    squared = absolute = 0.0
    for place in range(len(weights)):
        apart = weights[place] - _centre(penalty, place)
        squared += apart * apart * (penalty.stiffness[place] if place < len(penalty.stiffness) else 1.0)
        absolute += abs(apart)
    return squared, absolute


@compiled
def _pull(penalty: Penalty, unshrunk: Floats, weights: Floats) -> float:
    """Return `(unshrunk - centre) . weights`."""
    total = 0.0
    for place in range(min(len(unshrunk), len(weights))):
        total += (unshrunk[place] - _centre(penalty, place)) * weights[place]
    return total


@inlined
def _shrink(penalty: Penalty, unshrunk: Floats, weights: Floats, place: int) -> None:
    centre = _centre(penalty, place)
    pull = unshrunk[place] - centre
    pull = pull - penalty.l1 if pull > penalty.l1 else pull + penalty.l1 if pull < -penalty.l1 else 0.0
    value = centre + (pull / penalty.stiffness[place] if place < len(penalty.stiffness) else pull)
    weights[place] = 0.0 if len(penalty.signs) and value * penalty.signs[place] < 0 else value


@compiled
def _shrink_all(penalty: Penalty, unshrunk: Floats, weights: Floats) -> None:
    for place in range(len(weights)):
        _shrink(penalty, unshrunk, weights, place)


@compiled
def shrink_cells(
    pool: Pool, example: int, keys: Ints, coefs: Floats, penalty: Penalty, unshrunk: Floats, weights: Floats
) -> None:
    """Bring up to date the weights that adding some cells to `unshrunk` has changed."""
    for k in range(len(keys)):
        if coefs[k] != 0.0:
            block, row, column = cell_of(keys[k])
            at, row = pool.layout[block], pool.first_row[example, block] + row
            first = at.weight_at + column * at.column_stride
            if at.storage == CONSTANT or at.storage == DENSE:
                for feature in range(at.n_features):
                    _shrink(penalty, unshrunk, weights, first + feature)
            else:
                for entry in range(pool.indptr[at.indptr_at + row], pool.indptr[at.indptr_at + row + 1]):
                    index = pool.indices[at.indices_at + entry]
                    if at.feature_stride == LISTED:
                        place = position_of(pool.heads, pool.links, at.weight_at + index, column)
                    else:
                        place = first + index * at.feature_stride
                    _shrink(penalty, unshrunk, weights, place)
