"""What the estimators on plain feature matrices share: scikit-learn's input conventions."""

from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from structsvm.arrays import Array, Floats
from structsvm.estimators.base import StructureEstimator
from structsvm.estimators.kernel_choice import WithKernel

# Finiteness is checked where the features are encoded, which can name the example.
_ACCEPT: dict[str, Any] = {"accept_sparse": "csr", "dtype": np.float64, "ensure_all_finite": False}


class FlatEstimator(WithKernel, StructureEstimator):
    """An estimator on one feature matrix."""

    _structure_type: ClassVar[type]

    def __sklearn_tags__(self) -> Any:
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

    def _state(self) -> dict[str, Any]:
        names = getattr(self, "feature_names_in_", None)
        return super()._state() | {"input": {"n_features": self.n_features_in_, "names": names}}

    def _restore(self, state: dict[str, Any], supplied: dict[str, Any]) -> None:
        self._restore_weights(state, supplied, self._structure_type)
        self.n_features_in_: int = int(state["input"]["n_features"])
        if state["input"]["names"] is not None:
            self.feature_names_in_ = state["input"]["names"]


class FlatClassifier(ClassifierMixin, FlatEstimator):
    """A classifier whose weights have a row for each class or task."""

    @property
    def classes_(self) -> Array:
        return self.structure_.label_set_.array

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

    def _class_scores(self, X: Any) -> Floats:
        X = self._test_data(X)
        return self._fitted.column_scores(X, self._coef, self._n_threads())

    def _weight_rows(self) -> Floats:
        return self._linear_coef().reshape(-1, self._fitted.blocks()[0].n_columns).T
