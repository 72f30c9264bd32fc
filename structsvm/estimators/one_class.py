"""`OneClassSVM` and `EnclosingBall`: the `Subset` structure as scikit-learn outlier detectors."""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import OutlierMixin
from sklearn.utils.validation import check_is_fitted

from structsvm.arrays import Floats, Ints, Matrix, State
from structsvm.core.batches import map_batches
from structsvm.core.examples import sample_weights
from structsvm.docstrings import documented
from structsvm.errors import warn
from structsvm.estimators.base import OF_A_FIT
from structsvm.estimators.flat import FlatEstimator
from structsvm.features.numeric import stack_matrices
from structsvm.pickling import public
from structsvm.structures.subset import Subset
from structsvm.terms import CERTIFICATE, MATRIX, METHODS, SOLVER
from structsvm.training.examples import Examples
from structsvm.training.local import OnOneMachine
from structsvm.training.objective import Objective
from structsvm.weights.blocks import Rows
from structsvm.weights.kernels import squared_norms
from structsvm.weights.scorers import KernelWeights

_BATCH = 1024
# A score depends in its last bits on the batch that it is computed in, and the boundary must not.
_BOUNDARY = 1e-12
# Support vectors below their caps tie at the optimum, but a gap lost in rounding leaves them this far apart.
_TIE = 1e-6
_NEAR = 1e-7


@dataclass(frozen=True)
class Boundary:
    """What tells inliers from outliers, beside the weights. The last five are found after those."""

    #: What the points are measured from, if not from 0.
    origin: Floats | None
    #: Under a precomputed kernel, its value on the diagonal.
    diagonal: float = math.nan
    support: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    support_vectors: Matrix = None
    dual_coef: Floats = field(default_factory=lambda: np.empty(0))
    level: float = math.nan
    offset: float = math.nan

    def shifted(self, X: Matrix) -> Matrix:
        if self.origin is None:
            return X
        return (X.toarray() if sparse.issparse(X) else X) - self.origin

    def state(self) -> State:
        return dict(vars(self))

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(**state)


@documented(methods=MATRIX + METHODS)
@dataclass(eq=False, repr=False)
class SubsetEstimator(OutlierMixin, FlatEstimator):
    """What the plane and the ball share."""

    nu: float = 0.1
    _: KW_ONLY
    kernel: str | Callable[[Matrix, Matrix], Matrix] = "rbf"
    tol: float = 1e-4

    _ball: ClassVar[bool]
    _stateful_attributes = OF_A_FIT | {"_boundary": Boundary}
    _structure_types = (Subset,)

    def fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Train on a dense or sparse (points, features) matrix. `y` is ignored.

        Parameters
        ----------
        y : None
            Not used.
        """
        with self._fitting():
            X = _finite(self._training_data(X))
            weights, settings, kernel = (
                sample_weights(sample_weight, X.shape[0]),
                self.solver_settings(),
                self._kernel_choice(),
            )
            if self._ball and self.kernel == "precomputed" and np.ptp(X.diagonal()) > 1e-6 * abs(X.diagonal()[0]):
                raise ValueError(
                    "a precomputed kernel must have a constant diagonal, as the ball needs k(x, x) for new points: "
                    "normalise it, or pass the kernel as a function"
                )
            # Distances do not depend on the origin, and are more accurate from the points' mean.
            by_distance = self._ball if kernel is None else kernel.kind == "rbf"
            is_shifted = by_distance and not sparse.issparse(X)
            self._boundary = Boundary(np.average(X, axis=0, weights=weights) if is_shifted else None)
            if kernel is not None:
                kernel = dataclasses.replace(kernel, gamma=kernel.for_rows(X, weights, False).gamma)
            examples = Examples.unweighted([(self._boundary.shifted(X), weights)], [None])
            problem = OnOneMachine(Subset(self.nu, self._ball), examples, Objective(1.0, kernel=kernel))
            self._train(problem, settings)
            self._find_boundary(X, weights, problem.training_scores()[:, 0])
        return self

    @property
    def support_(self) -> Ints:
        return self._fitted_boundary.support

    @property
    def support_vectors_(self) -> Matrix:
        return self._fitted_boundary.support_vectors

    @property
    def dual_coef_(self) -> Floats:
        return self._fitted_boundary.dual_coef

    @property
    def offset_(self) -> float:
        return self._fitted_boundary.offset

    def score_samples(self, X: Any) -> Floats:
        """Return a score for ranking: the lower, the more of an outlier."""
        return self._scores(_finite(self._test_data(X)))

    def decision_function(self, X: Any) -> Floats:
        """Return `score_samples(X) - offset_`, which is negative for outliers."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> Ints:
        """Return 1 for inliers, which include the points on the boundary, and -1 for outliers."""
        return np.where(self.decision_function(X) >= 0, 1, -1)

    @property
    def _fitted_boundary(self) -> Boundary:
        check_is_fitted(self)
        return self._boundary

    def _find_boundary(self, X: Matrix, weights: Floats, products: Floats) -> None:
        """The level is the least training score at which the cumulative weight passes `nu`."""
        is_precomputed = self.kernel == "precomputed"
        norms = X.diagonal() if is_precomputed else self._squared_norms(self._boundary.shifted(X))
        self._boundary = dataclasses.replace(self._boundary, diagonal=float(norms[0]))
        # The solver's scores differ from those of `predict` by rounding, which matters only near the level.
        scores = self._as_scores(products, norms)
        near = np.flatnonzero(np.abs(scores - scores[self._quantile(scores, weights)]) <= _NEAR * np.abs(norms).max())
        scores[near] = self._scores(X[near])
        mass, point, lengths = self.marginals_[0], self._quantile(scores, weights), np.sqrt(np.abs(norms))
        support, level = np.flatnonzero(mass), float(scores[point])
        own, typical = float(lengths[point]), float(mass[support] @ lengths[support])
        scale = (own + typical) ** 2 if self._ball else own * typical
        free = scores[support[mass[support] < weights[support] / (self.nu * weights.sum()) * (1 - 1e-9)]]
        self._boundary = dataclasses.replace(
            self._boundary,
            support=support,
            support_vectors=np.empty((0, 0)) if is_precomputed else X[support],
            dual_coef=mass[support],
            level=level,
            offset=float(free[free >= level - _TIE * scale].min(initial=level)) - _BOUNDARY * scale,
        )
        if not self._ball and self.converged_ and self.model_.scorer.squared_norm == 0:
            warn(
                "The points surround the origin, so no plane separates them from it: w is 0 and every point is an "
                "inlier. Use kernel='rbf', or EnclosingBall."
            )

    def _quantile(self, scores: Floats, weights: Floats) -> int:
        order = np.flatnonzero(weights)[np.argsort(scores[weights > 0])]
        passed = np.searchsorted(weights[order].cumsum(), self.nu * weights.sum() * (1 + 1e-13), "right")
        return int(order[min(passed, len(order) - 1)])

    def _as_scores(self, products: Floats, norms: Any) -> Floats:
        return np.minimum(2 * products - norms - self.model_.scorer.squared_norm, 0.0) if self._ball else products

    def _scores(self, X: Matrix) -> Floats:
        def score(first: int, last: int) -> Floats:
            points = self._boundary.shifted(X[first:last])
            (products,) = self.model_.scorer.scores([Rows(points, np.array([0, last - first]))], [points])
            return self._as_scores(products[:, 0], self._squared_norms(points) if self._ball else None)

        return np.concatenate(map_batches(score, X.shape[0], _BATCH, self._n_threads()))

    def _squared_norms(self, points: Matrix) -> Any:
        scorer = self.model_.scorer
        if not isinstance(scorer, KernelWeights):
            return squared_norms(points)
        kernel = scorer.expansion.kernel
        return self._boundary.diagonal if kernel.kind == "precomputed" else kernel.diagonal(kernel.points(points))


def _finite(X: Matrix) -> Matrix:
    return stack_matrices([X], None, False, 0, flat=True).matrix


@public()
@documented(SOLVER, methods=MATRIX + METHODS, attributes=CERTIFICATE)
class OneClassSVM(SubsetEstimator):
    """The plane that separates most points from the origin (Schölkopf et al., Neural Computation 2001).

    It minimises::

        1/2 |w|^2 - rho + 1/(nu n) sum_i max(0, rho - w . x_i)

    Parameters
    ----------
    nu : float
        A share in (0, 1]. At most so many of the training points are outside, and at least so many are support
        vectors. Any value up to `1 / n` gives the hard margin.

    Attributes
    ----------
    rho_ : float
        The score of the boundary. A score is `w . x`; multiply it by `nu * n` for scikit-learn's.
    offset_ : float
        `rho_`, less an allowance for rounding.
    coef_ : array of shape (features,)
        The weights, with the linear kernel.
    support_ : array
        The rows of the support vectors.
    support_vectors_ : array
        Their features.
    dual_coef_ : array
        Their coefficients, which sum to 1.

    Examples
    --------
    >>> from structsvm import OneClassSVM
    >>> OneClassSVM().fit([[0], [1], [2]]).predict([[9]]).tolist()
    [-1]
    """

    _ball = False

    @property
    def rho_(self) -> float:
        return self._fitted_boundary.level

    @property
    def coef_(self) -> Floats:
        return self._model.coef


@public()
@documented(SOLVER, methods=MATRIX + METHODS, attributes=CERTIFICATE)
@dataclass(eq=False, repr=False)
class EnclosingBall(SubsetEstimator):
    """The smallest ball around most points (Tax and Duin, Machine Learning 2004).

    `primal_` and `dual_` are half of what it minimises::

        R^2 + 1/(nu n) sum_i max(0, |c - x_i|^2 - R^2)

    Parameters
    ----------
    nu : float
        A share in (0, 1]. At most so many of the training points are outside, and at least so many are support
        vectors. Any value up to `1 / n` gives the hard margin.

    Attributes
    ----------
    center_ : array of shape (features,)
        The centre, with the linear kernel.
    radius_ : float
        The radius. A score is minus the squared distance from the centre.
    offset_ : float
        Minus the squared radius, less an allowance for rounding.
    support_ : array
        The rows of the support vectors.
    support_vectors_ : array
        Their features.
    dual_coef_ : array
        Their coefficients, which sum to 1.

    Examples
    --------
    >>> from structsvm import EnclosingBall
    >>> round(EnclosingBall(nu=1 / 3).fit([[0, 0], [6, 8], [3, 3]]).radius_, 3)
    5.0
    """

    _: KW_ONLY
    kernel: str | Callable[[Matrix, Matrix], Matrix] = "linear"

    _ball = True

    @property
    def center_(self) -> Floats:
        if isinstance(self._model.scorer, KernelWeights):
            raise AttributeError("center_ needs the linear kernel: under another, the centre is not explicit")
        origin = self._boundary.origin
        return self.model_.coef + (0.0 if origin is None else origin)

    @property
    def radius_(self) -> float:
        return math.sqrt(abs(self._fitted_boundary.level))
