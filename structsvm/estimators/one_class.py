"""`OneClassSVM` and `EnclosingBall`: the `Subset` structure as scikit-learn outlier detectors."""

import math
import warnings
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import OutlierMixin
from sklearn.utils.validation import check_is_fitted

from structsvm.arrays import Floats, Ints, Matrix
from structsvm.core.batches import map_batches
from structsvm.core.examples import sample_weights
from structsvm.core.parts import PartStructure
from structsvm.estimators.flat import FlatEstimator
from structsvm.estimators.kernel_choice import chosen_kernel, is_linear
from structsvm.features.numeric import stack_matrices
from structsvm.pickling import public
from structsvm.solvers.run import Run
from structsvm.structures.subset import Subset
from structsvm.weights.kernels import KernelWeights, squared_norms
from structsvm.weights.space import split_weights

_BATCH = 1024
# A score depends in its last bits on the batch that it is computed in, and the boundary must not.
_BOUNDARY = 1e-12
# Support vectors below their caps tie at the optimum, but a gap lost in rounding leaves them this far apart.
_TIE = 1e-6
_NEAR = 1e-7
_LEARNED = ("_support", "support_vectors_", "dual_coef_", "offset_", "_level", "_origin", "_diagonal")


@dataclass(eq=False, repr=False)
class SubsetEstimator(OutlierMixin, FlatEstimator):
    """What the plane and the ball share."""

    nu: float = 0.1
    _: KW_ONLY
    kernel: str | Callable[[Any, Any], Any] = "rbf"
    tol: float = 1e-4

    C, solver, warm_start, callback = 1.0, "marginal_dual", False, None
    _ball: ClassVar[bool]
    _not_saved, _structure_type = (), Subset

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Train on a dense or sparse (points, features) matrix. `y` is ignored."""
        with self._all_or_nothing():
            X = _finite(self._training_data(X))
            weights, linear = sample_weights(sample_weight, X.shape[0]), is_linear(self)
            if self._ball and self.kernel == "precomputed" and np.ptp(X.diagonal()) > 1e-6 * abs(X.diagonal()[0]):
                raise ValueError(
                    "a precomputed kernel must have a constant diagonal, as the ball needs k(x, x) for new points: "
                    "normalise it, or pass the kernel as a function"
                )
            # Distances do not depend on the origin, and are more accurate from the points' mean.
            by_distance = not sparse.issparse(X) and (self._ball if linear else self.kernel == "rbf")
            self._origin = np.average(X, axis=0, weights=weights) if by_distance else None
            trainer = type(self)(**self.get_params())
            if not linear:
                trainer.gamma = chosen_kernel(self, X, weights, False).gamma
            trainer._fit(Subset(self.nu, self._ball), [(self._shifted(X), weights)], [None], None)
            self.__dict__.update(trainer.__dict__ | {"gamma": self.gamma})
            self._support = np.flatnonzero(mass := self.marginals_[0])
            self.dual_coef_: Floats = mass[self._support]
            self.support_vectors_ = np.empty((0, 0)) if self.kernel == "precomputed" else X[self._support]
            self._set_boundary(X, weights)
        return self

    @property
    def support_(self) -> Ints:
        check_is_fitted(self)
        return self._support

    def score_samples(self, X: Any) -> Floats:
        """Return a score for ranking: the lower, the more of an outlier."""
        return self._scores(_finite(self._test_data(X)))

    def decision_function(self, X: Any) -> Floats:
        """Return `score_samples(X) - offset_`, which is negative for outliers."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> Ints:
        """Return 1 for inliers, which include the points on the boundary, and -1 for outliers."""
        return np.where(self.decision_function(X) >= 0, 1, -1)

    def _set_boundary(self, X: Matrix, weights: Floats) -> None:
        """The level is the least training score at which the cumulative weight passes `nu`."""
        norms = X.diagonal() if self.kernel == "precomputed" else self._squared_norms(self._shifted(X))
        self._diagonal = float(norms[0])
        # The solver's scores differ from those of `predict` by rounding, which matters only near the level.
        scores = self._as_scores(self.__dict__.pop("_products"), norms)
        near = np.flatnonzero(np.abs(scores - scores[self._quantile(scores, weights)]) <= _NEAR * np.abs(norms).max())
        scores[near] = self._scores(X[near])
        point, lengths = self._quantile(scores, weights), np.sqrt(np.abs(norms))
        own, typical = float(lengths[point]), float(self.dual_coef_ @ lengths[self._support])
        self._level, scale = float(scores[point]), (own + typical) ** 2 if self._ball else own * typical
        free = scores[self._support[self.dual_coef_ < weights[self._support] / (self.nu * weights.sum()) * (1 - 1e-9)]]
        self.offset_ = float(free[free >= self._level - _TIE * scale].min(initial=self._level)) - _BOUNDARY * scale
        if not self._ball and self.converged_ and self._squared_norm() == 0:
            warnings.warn(
                "The points surround the origin, so no plane separates them from it: w is 0 and every point is an "
                "inlier. Use kernel='rbf', or EnclosingBall.",
                stacklevel=3,
            )

    def _quantile(self, scores: Floats, weights: Floats) -> int:
        order = np.flatnonzero(weights)[np.argsort(scores[weights > 0])]
        passed = np.searchsorted(weights[order].cumsum(), self.nu * weights.sum() * (1 + 1e-13), "right")
        return int(order[min(passed, len(order) - 1)])

    def _take_result(self, own: PartStructure, run: Run) -> None:
        super()._take_result(own, run)
        self._products = run.space.row_scores(run.weights, 0, np.zeros(1, np.int64))[0][:, 0]

    def _as_scores(self, products: Floats, norms: Any) -> Floats:
        return np.minimum(2 * products - norms - self._squared_norm(), 0.0) if self._ball else products

    def _scores(self, X: Matrix) -> Floats:
        (table,) = split_weights(self._fitted.blocks(), self._coef)

        def score(first: int, last: int) -> Floats:
            points = self._shifted(X[first:last])
            return self._as_scores((points @ table)[:, 0], self._squared_norms(points) if self._ball else None)

        return np.concatenate(map_batches(score, X.shape[0], _BATCH, self._n_threads()))

    def _shifted(self, X: Matrix) -> Matrix:
        if self._origin is None:
            return X
        return (X.toarray() if sparse.issparse(X) else X) - self._origin

    def _squared_norms(self, points: Matrix) -> Any:
        if not isinstance(self._coef, KernelWeights):
            return squared_norms(points)
        kernel = self._coef.expansion.kernel
        return self._diagonal if kernel.kind == "precomputed" else kernel.diagonal(kernel.points(points))

    def _state(self) -> dict[str, Any]:
        return super()._state() | {name: getattr(self, name) for name in _LEARNED}

    def _restore(self, state: dict[str, Any], supplied: dict[str, Any]) -> None:
        super()._restore(state, supplied)
        self.__dict__.update({name: state[name] for name in _LEARNED})


def _finite(X: Matrix) -> Matrix:
    return stack_matrices([X], None, False, 0, flat=True).matrix


@public()
class OneClassSVM(SubsetEstimator):
    """The plane that separates most points from the origin (Schölkopf et al., Neural Computation 2001).

        minimise  1/2 |w|^2 - rho + 1/(nu n) sum_i max(0, rho - w . x_i)

    Parameters
    ----------
    nu : float
        In (0, 1]: at most this share of the training points is outside, and at least this share is a
        support vector. Any value up to `1 / n` gives the hard margin.

    The other parameters, and the attributes of the certificate, are those of `StructuredSVM`. The kernel may
    also be "precomputed".

    Attributes
    ----------
    rho_, offset_ : float
        The boundary's score, and that less an allowance for rounding. Scores are `w . x`: multiply by
        `nu * n` for scikit-learn's.
    support_, support_vectors_, dual_coef_ : arrays
        The support vectors' indices, features and coefficients, which sum to 1.
    coef_ : array of shape (features,)
        With the linear kernel only.
    """

    _ball = False

    @property
    def rho_(self) -> float:
        check_is_fitted(self)
        return self._level

    @property
    def coef_(self) -> Floats:
        return self._linear_coef()


@public()
@dataclass(eq=False, repr=False)
class EnclosingBall(SubsetEstimator):
    """The smallest ball around most points (Tax and Duin, Machine Learning 2004).

        minimise  R^2 + 1/(nu n) sum_i max(0, |c - x_i|^2 - R^2)

    `primal_` and `dual_` are half of that. The parameters and support vectors are those of `OneClassSVM`.

    Attributes
    ----------
    center_ : array of shape (features,)
        With the linear kernel only.
    radius_, offset_ : float
        Scores are minus the squared distance from the centre, and `offset_` is `-radius_**2`, less an
        allowance for rounding.
    """

    _: KW_ONLY
    kernel: str | Callable[[Any, Any], Any] = "linear"

    _ball = True

    @property
    def center_(self) -> Floats:
        return self._linear_coef("center_") + (0.0 if self._origin is None else self._origin)

    @property
    def radius_(self) -> float:
        check_is_fitted(self)
        return math.sqrt(abs(self._level))
