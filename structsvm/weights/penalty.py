"""The penalty on the weights, `1/2 |w|^2`, as it enters the primal and the dual."""

from structsvm.arrays import Floats
from structsvm.weights.space import Space


def penalty(space: Space, weights: Floats) -> float:
    return penalty_from_norm(space.squared_norm(weights))


def penalty_from_norm(squared_norm: float) -> float:
    return 0.5 * squared_norm


def dual_value(expected_loss: float | Floats, squared_norm: float | Floats) -> float:
    """Return D, given `sum_i C s_i E[loss]` and the squared norm of the dual point's weights."""
    return float(expected_loss - 0.5 * squared_norm)
