"""Proximal steps on the dual of a flat problem, each solved by Newton's method in the weights.

    maximise  D(a) - sum_i cost_i |a_i - old_i|^2 / (2 sigma)

The maximiser is `a_i = project(old_i + sigma * (loss_i + scores_i(w)))`, at the w that minimises a smooth convex
function with gradient `w - w(a)`. This is the augmented Lagrangian method with a semismooth Newton solver (Li, Sun and
Toh, SIAM J. Optim. 2018). A step costs the cube of the number of weights, and is blind to the scale of the features.
"""

from abc import ABC, abstractmethod

import numpy as np
from scipy import linalg, sparse

from structsvm.arrays import Array, Floats
from structsvm.core.polytopes import Simplices
from structsvm.weights.penalty import penalty_from_norm
from structsvm.weights.space import Space

_MOST_WEIGHTS, _MOST_ENTRIES = 4000, 1 << 25
_LEAST_PASSES = 10
_FLOPS_PER_VISIT = 8  # BLAS does about so many operations while a sweep handles one weight
_STEPS, _GROWTH, _MOST_STIFFNESS = 12, 3.0, 1e13


def passes_before(shape: Simplices, space: Space) -> float:
    """Return the passes of coordinate ascent that take about as long as this method; infinite if it cannot run."""
    (_, n_features, n_columns), n_nodes = space.blocks[0], len(shape.loss_weights)
    flat = space.linear and len(space.blocks) == 1 and n_columns == len(shape.losses) and space.matrix(0) is not None
    if not flat or (size := n_features * n_columns) > _MOST_WEIGHTS or n_nodes * n_features > _MOST_ENTRIES:
        return np.inf
    return max(_LEAST_PASSES, 10 * (n_nodes * n_features**2 + size**3 / 3) / (_FLOPS_PER_VISIT * n_nodes * size + 1e5))


class ProximalSteps(ABC):
    """`mass` has a simplex in each row, with its cost. `stiffness` is about `sum_i cost_i |features_i|^2`."""

    costs: Floats
    mass: Floats
    weights: Floats
    sigma: float
    stiffness: float

    @abstractmethod
    def weights_of(self, mass: Floats) -> Floats:
        """Return w(a)."""

    @abstractmethod
    def gains(self, weights: Floats) -> Floats:
        """Return each state's loss, plus its score less that of the truth."""

    @abstractmethod
    def curvature(self, support: Array) -> Floats:
        """Return the Hessian, less the identity, over sigma. `support` marks the states that have mass."""

    def step(self, accuracy: float) -> None:
        """Move on only once `|w - w(a)|^2 / 2`, which is what the dual value loses, is within `accuracy`."""
        self.sigma = min(self.sigma, _MOST_STIFFNESS / max(self.stiffness, 1e-300))
        value, mass = self._smoothed(self.weights)
        for _ in range(_STEPS):
            gradient = self.weights - self.weights_of(mass)
            direction = self._direction(mass, gradient)
            for length in 0.5 ** np.arange(30):
                trial = self._smoothed(weights := self.weights + length * direction)
                if trial[0] <= value + 1e-4 * length * np.vdot(gradient, direction) + 1e-13 * abs(value):
                    (value, mass), self.weights = trial, weights
                    break
            if penalty_from_norm(((self.weights - self.weights_of(mass)) ** 2).sum()) <= accuracy:
                self.mass, self.sigma = mass, _GROWTH * self.sigma
                return

    def _smoothed(self, weights: Floats) -> tuple[float, Floats]:
        gains = self.gains(weights)
        mass = _projected(self.mass + self.sigma * (gains - gains.max(axis=1, keepdims=True)))
        each = (mass * np.where(mass > 0, gains, 0.0) - (mass - self.mass) ** 2 / (2 * self.sigma)).sum(axis=1)
        return penalty_from_norm((weights**2).sum()) + float(self.costs @ each), mass

    def _direction(self, mass: Floats, gradient: Floats) -> Floats:
        hessian = self.curvature(mass > 0)
        hessian *= self.sigma
        hessian[np.diag_indices(gradient.size)] += 1 + 1e-13 * hessian.diagonal()  # the latter outweighs rounding
        factor = linalg.cho_factor(hessian, overwrite_a=True, check_finite=False)
        return -linalg.cho_solve(factor, gradient.T.ravel(), check_finite=False).reshape(gradient.T.shape).T


class ProximalNewton(ProximalSteps):
    """A flat problem. `mass` is (nodes, states), and `weights` the (features, states) table."""

    def __init__(self, shape: Simplices, space: Space, costs: Floats, mass: Floats, table: Floats) -> None:
        matrix = space.matrix(0)[shape.rows]
        self.features, self.costs = matrix.toarray() if sparse.issparse(matrix) else matrix, costs
        self.truth = np.eye(len(shape.losses))[shape.truth]
        self.losses = shape.loss_weights[:, None] * shape.losses[shape.truth]
        self.mass, self.weights, self.sigma = mass, table.copy(), 1 / (self.losses.max() or 1.0)
        self.stiffness = float(costs @ (self.features**2).sum(axis=1))

    def weights_of(self, mass: Floats) -> Floats:
        wrong = mass * (1 - self.truth)  # the true state's own mass is too coarse when nearly all is on it
        return self.features.T @ (self.costs[:, None] * (self.truth * wrong.sum(axis=1, keepdims=True) - wrong))

    def gains(self, weights: Floats) -> Floats:
        scores = self.features @ weights
        return self.losses + scores - (scores * self.truth).sum(axis=1, keepdims=True)

    def curvature(self, support: Array) -> Floats:
        """Return `sum_i cost_i (diag(m_i) - m_i m_i' / |m_i|) x x_i x_i'`, for the supports m_i."""
        n_features, n_states = self.weights.shape
        tied = np.flatnonzero(support.sum(axis=1) > 1)
        features, support = self.features[tied], support[tied]
        scales, hessian = self.costs[tied] / support.sum(axis=1), np.zeros((n_states, n_features) * 2)
        for a, b in np.argwhere(np.triu(support.T.astype(np.float64) @ support, 1)):
            both = np.flatnonzero(support[:, a] & support[:, b])
            moments = features[both].T @ (scales[both, None] * features[both])
            for first, second, sign in ((a, a, 1), (b, b, 1), (a, b, -1), (b, a, -1)):
                hessian[first, :, second] += sign * moments
        return hessian.reshape(self.weights.size, -1)


def _projected(points: Floats) -> Floats:
    """Return the nearest point of the unit simplex to each row."""
    levels = (np.cumsum(-np.sort(-points, axis=1), axis=1) - 1) / np.arange(1, points.shape[1] + 1)
    return np.maximum(points - levels.max(axis=1, keepdims=True), 0.0)
