"""`MulticlassSVM`: the `Multiclass` structure as a scikit-learn classifier."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets

from structsvm.arrays import Array, Floats
from structsvm.estimators import parameters
from structsvm.estimators.base import StructureEstimator
from structsvm.estimators.flat import FlatInput
from structsvm.estimators.kernel_choice import weights_state
from structsvm.interface.built_in import backend_for
from structsvm.persistence.structures import restore_structure, structure_state
from structsvm.structures.labels import LabelSet
from structsvm.structures.multiclass import Multiclass, MulticlassBackend


class MulticlassSVM(ClassifierMixin, FlatInput, StructureEstimator):
    """The multiclass SVM of Crammer and Singer, with a certificate.

    `labels`, `cost_matrix` and `fit_intercept` are those of `Multiclass`. The other parameters, and the
    attributes of the certificate, are those of `StructuredSVM`. The kernel may also be "precomputed".

    Attributes
    ----------
    classes_ : array
        The labels, sorted, in the order of the columns of `decision_function`.
    coef_, intercept_ : arrays of shape (classes, features) and (classes,)
        With two classes there is one row, as in scikit-learn: the second class's weights less the first's.
    """

    _backend: MulticlassBackend

    def __init__(
        self,
        C: float = 1.0,
        *,
        fit_intercept: bool = True,
        labels: Any = None,
        cost_matrix: Any = None,
        kernel: str | Callable[[Any, Any], Any] = "linear",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        cache_size: float = 512,
        solver: str = "marginal_dual",
        tol: float = 1e-2,
        rescaling: str = "margin",
        max_iter: int = 1000,
        max_time: float | None = None,
        warm_start: bool = False,
        callback: Callable[[Any], Any] | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
        random_state: Any = 0,
    ) -> None:
        self.C = C
        self.fit_intercept = fit_intercept
        self.labels = labels
        self.cost_matrix = cost_matrix
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.cache_size = cache_size
        self.solver = solver
        self.tol = tol
        self.rescaling = rescaling
        self.max_iter = max_iter
        self.max_time = max_time
        self.warm_start = warm_start
        self.callback = callback
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on a dense or sparse (examples, features) matrix."""
        with self._all_or_nothing():
            X, y = self._training_data(X, y)
            check_classification_targets(y)
            self._fit(self._structure(), X, y, sample_weight)
        return self

    @property
    def classes_(self) -> Array:
        return self.structure_.label_set_.array

    @property
    def coef_(self) -> Floats:
        return self._class_weights()[:, : self.n_features_in_]

    @property
    def intercept_(self) -> Floats:
        return self._class_weights()[:, self.n_features_in_ :].sum(axis=1)

    def decision_function(self, X: Any) -> Floats:
        """Return the (examples, classes) scores; with two classes, the second's less the first's."""
        X = self._test_data(X)
        scores = self._backend.column_scores(X, self._coef, parameters.n_threads(self.n_jobs))
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict(self, X: Any) -> Array:
        X = self._test_data(X)
        return self._backend.predict(X, self._coef, parameters.n_threads(self.n_jobs))

    def objective(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the primal objective of the weights on a data set."""
        X, y = self._test_data(X, y)
        return self._objective(X, y, sample_weight)

    def _structure(self) -> Multiclass:
        """scikit-learn's metrics take the columns of scores to be in sorted order."""
        if self.labels is None:
            return Multiclass(None, self.cost_matrix, self.fit_intercept)
        declared = LabelSet(list(self.labels))
        order = np.argsort(declared.array)
        return Multiclass(
            declared.array[order], declared.costs(self.cost_matrix)[np.ix_(order, order)], self.fit_intercept
        )

    def _class_weights(self) -> Floats:
        weights = self._linear_coef().reshape(-1, len(self.classes_)).T
        return np.diff(weights, axis=0) if len(weights) == 2 else weights

    def _state(self) -> dict[str, Any]:
        structure = structure_state(self.structure_, self.structure_)
        return {"input": self._input_state(), "structure": structure, "coef": weights_state(self._coef)}

    def _restore(self, state: dict[str, Any], supplied: dict[str, Any]) -> None:
        self._restore_input(state["input"])
        self._weights_from(backend_for(restore_structure(state["structure"], None)[1]), state["coef"], supplied)
        if not isinstance(self._backend, MulticlassBackend):
            raise ValueError("its structure is not Multiclass")
