"""`MulticlassSVM`: the `Multiclass` structure as a scikit-learn classifier."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.utils.multiclass import check_classification_targets

from structsvm.arrays import Array, Floats
from structsvm.core.restrictions import Restrictions
from structsvm.estimators.base import Solving
from structsvm.estimators.flat import FlatClassifier
from structsvm.pickling import public
from structsvm.structures.labels import LabelSet
from structsvm.structures.multiclass import Multiclass


@public()
@dataclass(eq=False, repr=False)
class MulticlassSVM(Solving, FlatClassifier):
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

    C: float = 1.0
    _: KW_ONLY
    fit_intercept: bool = True
    labels: Any = None
    cost_matrix: Any = None
    rescaling: str = "margin"

    _structure_type = Multiclass

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on a dense or sparse (examples, features) matrix."""
        with self._all_or_nothing():
            X, y = self._training_data(X, y)
            check_classification_targets(y)
            self._fit(self._structure(), X, y, sample_weight)
        return self

    def predict(self, X: Any) -> Array:
        X = self._test_data(X)
        return self._fitted.predict_all(X, self._coef, self._n_threads(), Restrictions())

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

    def _weight_rows(self) -> Floats:
        weights = super()._weight_rows()
        return np.diff(weights, axis=0) if len(weights) == 2 else weights
