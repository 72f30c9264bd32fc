"""What the estimators on plain feature matrices share: scikit-learn's input conventions."""

from collections.abc import Callable
from functools import partial
from types import MethodType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from structsvm.arrays import Array, Floats, Label, State, len_of, read_only
from structsvm.core.posterior import NOT_CALIBRATED, Posterior
from structsvm.docstrings import documented
from structsvm.estimators import parameters
from structsvm.estimators.base import Estimator
from structsvm.estimators.parameters import WithKernel
from structsvm.structures.labels import composed
from structsvm.terms import MATRIX, METHODS

# Finiteness is checked where the features are encoded, which can name the example.
_ACCEPT: State = {"accept_sparse": "csr", "dtype": np.float64, "ensure_all_finite": False}


class FlatEstimator(WithKernel, Estimator):
    """An estimator on one feature matrix."""

    n_features_in_: int

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = isinstance(self.kernel, str) and self.kernel == "precomputed"
        return tags

    def _training_data(self, X: Any, y: Any = "no_validation") -> Any:
        try:
            data = validate_data(self, X, y, **_ACCEPT)
        except ValueError as error:
            if any(isinstance(value, str | dict) for value in np.asarray(X, object).ravel()[:100_000]):
                raise ValueError(
                    f"{type(self).__name__} takes numbers, and X has text. Put a vectoriser before it, as in "
                    "make_pipeline(TfidfVectorizer(), MulticlassSVM()); or give StructuredSVM(Multiclass()) a list of "
                    "words or a dict for each example"
                ) from error
            raise
        n_rows, n_columns = (data[0] if isinstance(data, tuple) else data).shape
        if self.__sklearn_tags__().input_tags.pairwise and n_rows != n_columns:
            raise ValueError(f"a precomputed kernel must be a square matrix, got shape {(n_rows, n_columns)}")
        return data

    def _test_data(self, X: Any, y: Any = "no_validation") -> Any:
        check_is_fitted(self)
        return validate_data(self, X, y, reset=False, **_ACCEPT)

    def _posterior(self, X: Any) -> Posterior:
        X = self._test_data(X)
        return self.model_.posterior(X, n_jobs=self._n_threads())


class _OnceCalibrated:
    """A method that is missing until the model is calibrated. scikit-learn's `available_if` would not say why."""

    def __init__(self, method: Callable[..., Floats]) -> None:
        self._method = method

    def __get__(self, estimator: Estimator | None, owner: type) -> Callable[..., Floats]:
        if estimator is None:
            return self._method
        if estimator.temperature_ is None:
            raise AttributeError(NOT_CALIBRATED)
        return MethodType(self._method, estimator)


@documented(methods=MATRIX + METHODS)
class FlatClassifier(ClassifierMixin, FlatEstimator):
    """A classifier whose weights have a row for each class or task."""

    @property
    def classes_(self) -> Array:
        return read_only(self.structure_.label_set_.array)

    @property
    def coef_(self) -> Floats:
        return self._weight_rows()[:, : self.n_features_in_]

    @property
    def intercept_(self) -> Floats:
        return self._weight_rows()[:, self.n_features_in_ :].sum(axis=1)

    def decision_function(self, X: Any) -> Floats:
        """Return the (examples, classes) scores; with two classes, the second's less the first's."""
        scores = self._class_scores(X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    @_OnceCalibrated
    @documented(MATRIX)
    def predict_proba(self, X: Any) -> Floats:
        """Return the (examples, classes) probabilities. Only a calibrated model has this method."""
        return self._probabilities(X)

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Return the share of right labels."""
        return float(accuracy_score(_in_one_form(y), _in_one_form(self.predict(X)), sample_weight=sample_weight))

    def k_best(self, x: ArrayLike, k: int, *, probabilities: bool = False) -> list[tuple[Label, float]]:
        """For one row of features, return up to `k` classes with their scores or their `probabilities`, best first."""
        parameters.check("k_best", k=k)
        X = self._as_one_row(x)
        (scores,) = self._class_scores(X)
        order = np.argsort(-scores, kind="stable")[:k]
        values = self._probabilities(X)[0] if probabilities else scores
        return list(zip(self.classes_[order].tolist(), values[order].tolist()))

    def _class_scores(self, X: Any) -> Floats:
        raise NotImplementedError

    def _probabilities(self, X: Any) -> Floats:
        raise NotImplementedError

    def _as_one_row(self, x: Any) -> Any:
        if hasattr(x, "to_frame"):  # a row of a table, whose names are checked
            return x.to_frame().T
        if np.ndim(x) == 1:
            return x.reshape(1, -1) if sparse.issparse(x) else [x]
        if np.ndim(x) != 2 or len_of(x) != 1:
            raise ValueError(f"expected one row of features, got shape {np.shape(x)}")
        return x

    def _weight_rows(self) -> Floats:
        return self._model.coef.reshape(-1, self.model_.blocks[0].n_columns).T


def label_scores(posterior: Posterior) -> Floats:
    """Return the (examples, labels) scores under a `Multiclass` or a `MultiLabel`."""
    return np.concatenate(posterior.map(partial(posterior.decoder.structure.label_scores, scorer=posterior.scorer)))


def _in_one_form(labels: ArrayLike) -> Array:
    labels = np.asarray(labels)
    return np.frompyfunc(composed, 1, 1)(labels) if labels.dtype.kind in "OU" else labels
