"""One-class learning as a structure: the data set is one example, and an output picks its outliers."""

from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any

import numpy as np

from structsvm.arrays import Floats, Ints
from structsvm.core.examples import sample_weights
from structsvm.core.parts import len_of
from structsvm.core.polytopes import CappedSimplex
from structsvm.core.problem import Outputs, Problem
from structsvm.features.encoder import FeatureEncoder, Options
from structsvm.interface.built_in import BuiltIn, BuiltInBackend
from structsvm.weights.cells import CellVectors, pack
from structsvm.weights.kernels import squared_norms
from structsvm.weights.space import Block, Rows, Space


class SubsetProblem(Problem):
    def __init__(self, blocks: Sequence[Block], points: Rows, caps: Floats, ball: bool) -> None:
        self._caps, self._ball, self.truth = caps, ball, CellVectors.stack([(np.empty(0, np.int64), np.empty(0))])
        self.use(Space(blocks, [points]))

    def use(self, space: Space) -> None:
        self.space, norms = space, space.squared_norms(0)
        self.marginal_shape = self._simplex = CappedSimplex(self._caps, 0.5 * norms * self._ball)
        # At the optimum the best output is worth at least -|w|^2. That w is a mean of the points, and the plane's
        # is the shortest. The offset is also the scale of rounding, so a stray far point must not set it.
        bound = (self._simplex.best(norms if self._ball else -norms) * norms).sum()
        self.offset = 2.0 * max(float(bound), float(np.median(norms[self._caps > 0])))

    def check_costs(self, costs: Floats) -> None:
        if costs[0] != 1:
            raise ValueError("Subset needs C=1 and no sample_weight; to weigh the points, pass x = (points, weights)")

    def search(self, examples: Ints, weights: Floats, rescaling: str) -> Outputs:
        mass = self._simplex.best(self._simplex.losses - self.space.row_scores(weights, 0, examples)[0][:, 0])
        rows = np.flatnonzero(mass)
        loss = self.offset + self._simplex.losses @ mass
        return Outputs(CellVectors.stack([(pack(0, rows, 0), -mass[rows])]), np.array([loss]))

    def fingerprint(self) -> str:
        return self.checksum(*self._simplex)


class SubsetBackend(BuiltInBackend):
    def bind(self, X: Sequence[Any], Y: Sequence[Any], learn: bool = False) -> Problem:
        subset = self.structure
        if len_of(X) != 1 or Y[0] is not None:
            raise ValueError("Subset takes the whole data set as one example, with no truth: fit([points], [None])")
        points, caps = subset._split(X[0])
        if learn:
            subset._encoder, rows = FeatureEncoder.learn([points], Options())
        else:
            rows = subset._encoder.encode([points])
        return SubsetProblem(subset.blocks(), rows, caps, bool(subset.ball))

    def predict(self, X: Sequence[Any], coef: Any, n_jobs: int) -> list[Floats]:
        return [self.structure.argmax(x, coef) for x in X]

    def score(self, X: Sequence[Any], Y: Sequence[Any], predicted: Any, sample_weight: Floats) -> float:
        raise ValueError("Subset has no true output to score against: use objective, or OneClassSVM")

    def marginals(self, tables: list[Floats]) -> Floats:
        return np.abs(tables[0][:, 0])


class Subset(BuiltIn):
    """An output picks `nu * n` of the points, one perhaps in part, and phi is minus their mean.

    `x` is a (points, features) matrix, or `(matrix, weights)`. There is no true output: `y` is None, its
    phi is 0, and it is no candidate. An output is a vector of shares that sum to 1. `OneClassSVM` and
    `EnclosingBall` are the usual way to train this.

    Parameters
    ----------
    nu : float
        In (0, 1]. Any value up to `1 / n` gives the hard margin.
    ball : bool
        If False there is no loss, and the problem is the one-class SVM. If True the loss is half the
        points' mean squared norm, and the problem is half that of the enclosing ball.
    """

    _backend_type = SubsetBackend
    _encoder: FeatureEncoder

    def __init__(self, nu: float = 0.1, ball: bool = False) -> None:
        self.nu = nu
        self.ball = ball

    def blocks(self) -> Sequence[Block]:
        return [Block("points", self._encoder.n_features, 1)]

    def part_features(self, x: Any) -> Sequence[Any]:
        return [self._encoder.encode([self._split(x)[0]]).matrix]

    def cells(self, x: Any, y: Any) -> Iterable[Sequence[float]]:
        return [] if y is None else [(0, row, 0, -y[row]) for row in np.flatnonzero(y).tolist()]

    def loss_on(self, x: Any, y: Any, y_hat: Any) -> float:
        return 0.0 if y_hat is None else float(self._simplex(x).losses @ y_hat)

    def decode(self, x: Any, scores: list[Floats]) -> Floats:
        return self._simplex(x).best(-scores[0][:, 0])

    def loss_augmented_decode(self, x: Any, y: Any, scores: list[Floats]) -> Floats:
        simplex = self._simplex(x)
        return simplex.best(simplex.losses - scores[0][:, 0])

    def _simplex(self, x: Any) -> CappedSimplex:
        return CappedSimplex(self._split(x)[1], 0.5 * squared_norms(self.part_features(x)[0]) * bool(self.ball))

    def _split(self, x: Any) -> tuple[Any, Floats]:
        """Return the points and their caps."""
        if not isinstance(self.nu, Real) or isinstance(self.nu, bool) or not 0 < float(self.nu) <= 1:
            raise ValueError(f"nu must be a number in (0, 1], got {self.nu!r}")
        if not isinstance(self.ball, bool | np.bool_):
            raise ValueError(f"ball must be True or False, got {self.ball!r}")
        if isinstance(x, tuple) and len(x) != 2:
            raise ValueError(f"x must be a matrix of points, or (points, weights); got a tuple of {len(x)} items")
        points, weights = x if isinstance(x, tuple) else (x, None)
        if not len_of(points):
            raise ValueError("there are no points")
        weights = sample_weights(weights, len_of(points))
        return points, np.minimum(weights / (self.nu * weights.sum()), 1.0)

    def _state(self) -> dict[str, Any]:
        return {"features": self._encoder.state()}

    def _restore(self, state: dict[str, Any]) -> None:
        self._encoder = FeatureEncoder.from_state(state["features"])
