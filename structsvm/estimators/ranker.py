"""`RankSVM`: a score for each row, by which to order the rows of a query."""

import copy
import dataclasses
from dataclasses import KW_ONLY, dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import Tags

from structsvm.arrays import Floats, Matrix, owners
from structsvm.core.examples import sample_weights
from structsvm.docstrings import documented
from structsvm.estimators import parameters
from structsvm.estimators.base import OF_INPUTS
from structsvm.estimators.flat import FlatEstimator
from structsvm.estimators.parameters import Solving
from structsvm.kinds import check_kind, numbers, one_of
from structsvm.metrics.ranking import Queries, RankingScores, checked_numbers, ranking_scores
from structsvm.pickling import public
from structsvm.solvers.run import Settings
from structsvm.structures.ranking import MEASURES, Ranking
from structsvm.terms import CERTIFICATE, METHODS, SCORING, SOLVER
from structsvm.training.examples import Examples
from structsvm.training.local import OnOneMachine
from structsvm.training.objective import Objective
from structsvm.training.train import Fit

# For C="scale": what a row of a query weighs, or a whole query, where the features have a variance of 1.
_SCALES = {"pairs": 0.1, "ndcg": 1.0, "average_precision": 0.1}
_FEW_QUERIES = 10
_MANY_ROWS = 200  # in a query, from which a call from Python for each costs little


_OF_METHODS = """
X : array or sparse matrix of shape (rows, features)
    The features.
y : array of shape (rows,)
    The grades. Within a query, a row of a higher grade should come first.
k : int or None
    How many of each query's first rows count for NDCG. None is all.
"""


@public()
@documented(SOLVER, methods=_OF_METHODS + METHODS + SCORING, attributes=CERTIFICATE)
@dataclass(eq=False, repr=False)
class RankSVM(Solving, FlatEstimator):
    """Learn to score rows so that, within a query, those of higher grades come first.

    With `loss="pairs"`, it minimises `1/2 |w|^2 + C sum max(0, 1 - w . (x_i - x_j))` over the pairs of one query with
    `y_i > y_j`. It never lists them.

    Parameters
    ----------
    loss : {"pairs", "ndcg", "average_precision"}
        The last two bound each query's 1 - NDCG or 1 - AP from above. For AP, a grade above 0 is relevant.
    C : float or "scale"
        The weight of the slack. "scale" suits it to the variance of the features and the sizes of the queries.
    solver : str
        "auto" is "cutting_plane" for a few queries or large ones, if it can take the problem, and otherwise
        "marginal_dual". "n_slack" also serves.

    Attributes
    ----------
    coef_ : array of shape (features,)
        The weights, with the linear kernel.
    C_ : float
        The C that the fit used.

    Examples
    --------
    >>> from structsvm import RankSVM
    >>> model = RankSVM().fit([[1], [2], [5], [4]], [0, 1, 1, 0], qid=[1, 1, 2, 2])
    >>> model.predict([[3], [9], [7]]).argsort().tolist()
    [0, 2, 1]
    """

    loss: str = "pairs"
    C: float | str = "scale"
    _: KW_ONLY
    solver: str = "auto"
    l1: float = 0.0
    signs: ArrayLike | None = None

    _structure_types = (Ranking,)
    _plain_attributes = (*OF_INPUTS, "C_")

    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None, *, qid: ArrayLike | None = None) -> Self:
        """Train on a dense or sparse (rows, features) matrix, with a grade and a query for each row.

        The rows of a query may lie anywhere, and must have the same `sample_weight`. Without `qid` there is one query.
        """
        parameters.check_choice("RankSVM", "loss", self.loss, MEASURES)
        check_kind("RankSVM", "C", self.C, [one_of(["scale"]), numbers("a number above 0", lambda value: value > 0)])
        if isinstance(self.kernel, str) and self.kernel == "precomputed":
            raise ValueError("RankSVM cannot take kernel='precomputed': give the kernel as a function")
        with self._fitting():
            X, grades, queries, weights = _by_query(self._training_data(X), y, qid, sample_weight)
            n_pairs = queries.n_pairs((grades > 0).astype(float) if self.loss == "average_precision" else grades)
            if not n_pairs @ weights:
                needed = "a grade above 0 and one that is not" if self.loss == "average_precision" else "two grades"
                raise ValueError(f"there is nothing to rank: no query has {needed}")
            if self.loss == "ndcg" and grades.min() < 0:
                raise ValueError(
                    f"NDCG needs grades from 0, but row {queries.order[grades.argmin()]} has {grades.min():g}"
                )
            self.C_ = self._scaled_C(X, queries, n_pairs) if isinstance(self.C, str) else float(self.C)
            self._fit_queries(_examples(X, grades, queries, weights), *X.shape)
        return self

    @property
    def coef_(self) -> Floats:
        return self._model.coef

    def predict(self, X: Any) -> Floats:
        """Return a score for each row. Within a query, the highest comes first."""
        return self._model.posterior([_finite(self._test_data(X))]).best()[0]

    def evaluate(self, X: Any, y: Any, *, qid: ArrayLike | None = None, k: int | None = 10) -> RankingScores:
        """Return the NDCG of the first `k` rows, the mean average precision, and the share of pairs in order."""
        return ranking_scores(y, self.predict(X), qid, k=k)

    def score(self, X: Any, y: Any, *, qid: ArrayLike | None = None) -> float:
        """Return the one of those three that the model was trained for."""
        return self.evaluate(X, y, qid=qid)._asdict()[self.structure_.measure]

    def objective(
        self, X: Any, y: Any, sample_weight: ArrayLike | None = None, *, qid: ArrayLike | None = None
    ) -> float:
        """Return the primal objective of the weights on a data set."""
        return self._objective_on(_examples(*_by_query(self._test_data(X), y, qid, sample_weight)))

    def solver_settings(self) -> Settings:
        if self.solver == "auto":
            return copy.copy(self).set_params(solver="marginal_dual").solver_settings()
        return super().solver_settings()

    def _fit_queries(self, queries: Examples, n_rows: int, n_features: int) -> None:
        settings, objective = self.solver_settings(), self._objective()
        is_linear = objective.kernel is None
        are_large = n_rows / len(queries) > max(n_features, _MANY_ROWS)
        is_plain = is_linear and not objective.l1 and objective.signs is None
        if self.solver == "auto" and is_plain and (are_large or len(queries) <= _FEW_QUERIES):
            settings = dataclasses.replace(settings, solver="cutting_plane")
        structure = Ranking(self.loss, n_features if is_linear and are_large else None)
        start = Fit(self.model_, self.memory_) if self.warm_start and self.__sklearn_is_fitted__() else None
        self._train(OnOneMachine(structure, queries, objective), settings, start)

    def _objective(self) -> Objective:
        parameters.check(self, "l1")
        C = self.C_ if isinstance(self.C, str) else float(self.C)
        return Objective(C, float(self.l1), self._signs(), None, self._kernel_choice())

    def _scaled_C(self, X: Matrix, queries: Queries, n_pairs: Floats) -> float:
        """Under a kernel, the variance counts as 1."""
        variance = _variance_within(X, queries) if self.kernel == "linear" else 1.0
        share = X.shape[0] / n_pairs.sum() if self.loss == "pairs" else 1.0
        return float(_SCALES[self.loss] * share / (variance or 1.0))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        return dataclasses.replace(tags, target_tags=dataclasses.replace(tags.target_tags, required=True))


def _finite(X: Matrix) -> Matrix:
    """The structure would name a query and a place in it, and the user knows the row."""
    is_bad = ~np.isfinite(X.data if sparse.issparse(X) else X)
    if is_bad.any():
        row = owners(X.indptr)[is_bad.argmax()] if sparse.issparse(X) else is_bad.any(axis=1).argmax()
        raise ValueError(f"row {row} has a feature that is NaN or infinite")
    return X


def _by_query(X: Matrix, y: Any, qid: Any, sample_weight: Any) -> tuple[Matrix, Floats, Queries, Floats]:
    """Return the rows and their grades in the order of the queries, those queries, and the weight of each."""
    grades, n_rows = checked_numbers(y, "y"), X.shape[0]
    if len(grades) != n_rows:
        raise ValueError(f"X has {n_rows:,} rows, but y has {len(grades):,} grades")
    queries = Queries.of(qid, n_rows)
    of_rows = sample_weights(sample_weight, n_rows)[queries.order]
    weights = of_rows[queries.starts[:-1]]
    if (differs := of_rows != weights[owners(queries.starts)]).any():
        raise ValueError(f"row {queries.order[differs.argmax()]} has another weight than the rest of its query")
    return _finite(X)[queries.order], grades[queries.order], queries, weights


def _examples(X: Matrix, grades: Floats, queries: Queries, weights: Floats) -> Examples:
    runs = [slice(*ends) for ends in pairwise(queries.starts.tolist())]
    return Examples([X[run] for run in runs], [grades[run] for run in runs], weights)


def _variance_within(X: Matrix, queries: Queries) -> float:
    """Return the mean squared distance of a row from the mean of its query."""
    sizes, n_rows = np.diff(queries.starts), X.shape[0]
    means = sparse.csr_array((np.repeat(1 / sizes, sizes), np.arange(n_rows), queries.starts)) @ X
    if not sparse.issparse(X):
        return float(((X - means.repeat(sizes, axis=0)) ** 2).sum() / n_rows)
    return max(float(X.data @ X.data - sizes @ np.ravel(means.power(2).sum(axis=1))) / n_rows, 0.0)
