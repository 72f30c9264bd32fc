"""`MulticlassSVM`: the `Multiclass` structure as a scikit-learn classifier."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from scipy.special import softmax
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets

from structsvm.arrays import Array, Floats
from structsvm.core.encoding import inputs_of
from structsvm.core.restrictions import Restrictions
from structsvm.estimators.base import Solving
from structsvm.estimators.confidence import Confident
from structsvm.estimators.flat import FlatClassifier
from structsvm.estimators.shaping import Shaping
from structsvm.pickling import public
from structsvm.structures.labels import LabelSet
from structsvm.structures.multiclass import Multiclass
from structsvm.weights.space import Block


@public()
@dataclass(eq=False, repr=False)
class MulticlassSVM(Shaping, Solving, FlatClassifier, Confident):
    """The multiclass SVM of Crammer and Singer, with a certificate.

    `labels`, `cost_matrix`, `hidden_states` and `fit_intercept` are those of `Multiclass`. The other parameters,
    and the attributes of the certificate, are those of `StructuredSVM`. The kernel may be "precomputed".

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
    hidden_states: int = 1
    rescaling: str = "margin"

    _structure_type = Multiclass

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on a dense or sparse (examples, features) matrix."""
        with self._all_or_nothing():
            X, y = self._training_data(X, y)
            check_classification_targets(y)
            self._fit(self._structure(), X, y, sample_weight)
        return self

    @available_if(lambda self: isinstance(self.kernel, str) and self.kernel == "linear")
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from more examples, as `StructuredSVM.partial_fit` does. New classes need not be declared."""
        with self._all_or_nothing():
            more = self.__sklearn_is_fitted__()
            X, y = self._test_data(X, y) if more else self._training_data(X, y)
            check_classification_targets(y)
            structure = self._structure()
            if classes is not None and self.labels is None and not more:
                structure.labels = np.unique(classes)
            self._fit(structure, X, y, sample_weight, more=more)
        return self

    def calibrate(self, X: Any, y: Any) -> Self:
        """Fit the temperature of `predict_proba` on held-out examples."""
        predicted, (X, y) = self.predict(X), self._test_data(X, y)
        return self._calibrate(list(inputs_of(X)), y, predicted)

    @available_if(lambda self: self._temperature is not None)
    def predict_proba(self, X: Any) -> Floats:
        """Return the (examples, classes) probabilities. This needs `calibrate`."""
        scores = self._fitted.column_scores(self._test_data(X), self._coef, self._n_threads())
        return softmax(scores / self._temperature, axis=1).reshape(len(scores), len(self.classes_), -1).sum(axis=2)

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
            return Multiclass(None, self.cost_matrix, self.fit_intercept, hidden_states=self.hidden_states)
        declared = LabelSet(list(self.labels))
        order = np.argsort(declared.array)
        return Multiclass(
            declared.array[order],
            declared.costs(self.cost_matrix)[np.ix_(order, order)],
            self.fit_intercept,
            hidden_states=self.hidden_states,
        )

    def _weight_signs(self, blocks: Sequence[Block]) -> Any:
        """`signs` has the shape of `coef_`. With two classes, the first's best weights are minus the second's."""
        if self.signs is None:
            return None
        n_features, n_classes = blocks[0].n_features - self.fit_intercept, blocks[0].n_columns // self.hidden_states
        signs, shape = np.asarray(self.signs), (1 if n_classes == 2 else n_classes, n_features)
        if signs.shape not in (shape, (math.prod(shape),)):
            raise ValueError(f"signs needs the shape of coef_, which is {shape}; got {signs.shape}")
        rows = signs.reshape(shape) * ([[-1], [1]] if n_classes == 2 else 1)
        return np.pad(rows.repeat(self.hidden_states, axis=0).T, [(0, int(self.fit_intercept)), (0, 0)])

    def _class_scores(self, X: Any) -> Floats:
        X = self._test_data(X)
        return self._fitted.label_scores(X, self._coef, self._n_threads())

    def _weight_rows(self) -> Floats:
        if self.hidden_states > 1:
            raise AttributeError("coef_ has a row for each class, and with hidden_states a class has several")
        weights = super()._weight_rows()
        return np.diff(weights, axis=0) if len(weights) == 2 else weights
