"""`MulticlassSVM`: the `Multiclass` structure as a scikit-learn classifier."""

import copy
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets

from structsvm.arrays import Array, Floats, Label
from structsvm.core.examples import sample_weights
from structsvm.docstrings import documented
from structsvm.estimators import parameters
from structsvm.estimators.flat import FlatClassifier, label_scores
from structsvm.estimators.parameters import Shaping, Solving
from structsvm.pickling import public
from structsvm.structures.labels import LabelSet
from structsvm.structures.multiclass import Multiclass
from structsvm.terms import CERTIFICATE, LABELLING, MATRIX, METHODS, SOLVER
from structsvm.training.data import Data, Whole
from structsvm.training.examples import Examples
from structsvm.weights.blocks import Block


@public()
@documented(SOLVER, LABELLING, methods=MATRIX + METHODS, attributes=CERTIFICATE)
@dataclass(eq=False, repr=False)
class MulticlassSVM(Shaping, Solving, FlatClassifier):
    """The multiclass SVM of Crammer and Singer, as a scikit-learn classifier with a certificate.

    Parameters
    ----------
    signs : array or None
        In the shape of `coef_`: 1 keeps a weight at 0 or above, -1 at 0 or below, and 0 leaves it free.

    Attributes
    ----------
    classes_ : array
        The labels, sorted, in the order of the columns of `decision_function`.
    coef_ : array of shape (classes, features)
        With two classes there is one row, as in scikit-learn: the second class's weights less the first's.
    intercept_ : array of shape (classes,)
        The weights of the constant feature.
    support_ : array
        Under a kernel, the training rows that the model keeps.

    Examples
    --------
    >>> from structsvm import MulticlassSVM
    >>> model = MulticlassSVM().fit([[0, 1], [1, 0]], ["up", "right"])
    >>> print(model.predict([[0, 2]]))
    ['up']
    """

    C: float = 1.0
    _: KW_ONLY
    fit_intercept: bool = True
    labels: Iterable[Label] | None = None
    cost_matrix: ArrayLike | None = None
    unknown: Label = None
    hidden_states: int = 1
    rescaling: str = "margin"

    trains_on_partitions = True
    _structure_types = (Multiclass,)

    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Train on a dense or sparse (examples, features) matrix."""
        with self._fitting():
            self._fit(Whole(self._examples(self._training_data, X, y, sample_weight)))
        return self

    @available_if(lambda self: isinstance(self.kernel, str) and self.kernel == "linear")
    def partial_fit(
        self, X: Any, y: Any, classes: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Learn from more examples, as `StructuredSVM.partial_fit` does. New classes need not be declared.

        Parameters
        ----------
        classes : array or None
            Classes to have, whether or not these examples do.
        """
        with self._all_or_nothing():
            if self.__sklearn_is_fitted__():
                structure = copy.copy(self.structure_).set_params(unknown=self.unknown)
                self._train_further(self._examples(self._test_data, X, y, sample_weight), structure)
            else:
                structure = self._structure()
                if classes is not None and self.labels is None:
                    structure.set_params(labels=np.unique(classes))
                self._train_on(Whole(self._examples(self._training_data, X, y, sample_weight)), structure)
        return self

    def calibrate(self, X: Any, y: Any) -> Self:
        """Fit the temperature of `predict_proba` on held-out examples."""
        examples = self._examples(self._test_data, X, y)
        self.model_ = self.model_.calibrated(examples.X, examples.Y, self._judge, self._n_threads())
        return self

    def predict(self, X: Any) -> Array:
        """Return the class that scores most for each example."""
        return self._posterior(X).best()

    def sample(self, x: ArrayLike, n: int = 1, random_state: Any = 0) -> list[Label]:
        """For one row of features, return `n` classes that are drawn by their probabilities."""
        return self._posterior(self._as_one_row(x)).samples(*parameters.sampling(n, random_state))[0]

    def entropy(self, x: ArrayLike) -> float:
        """For one row of features, return the entropy of the classes' probabilities, in nats."""
        return self._posterior(self._as_one_row(x)).entropies()[0]

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Return the share of right labels, among those that are known."""
        if self.structure_.unknown is None and not _has_sets(y):
            return super().score(X, y, sample_weight)
        labels = list(y)
        return self.structure_.prediction_score(X, labels, self.predict(X), sample_weights(sample_weight, len(labels)))

    def objective(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Return the primal objective of the weights on a data set."""
        return self._objective_on(self._examples(self._test_data, X, y, sample_weight))

    def _fit(self, data: Data[Examples]) -> None:
        self._train_on(data, self._structure())
        self.n_features_in_ = self.structure_.feature_encoders_[0].n_inputs

    def _examples(
        self, validated: Callable[..., Any], X: Any, y: Any, sample_weight: ArrayLike | None = None
    ) -> Examples:
        # scikit-learn's checks take no sets, and no mark of another type than the labels.
        if self.unknown is not None or _has_sets(y):
            return Examples.of(validated(X), y, sample_weight)
        X, y = validated(X, y)
        check_classification_targets(y)
        return Examples.of(X, y, sample_weight)

    def _structure(self) -> Multiclass:
        """scikit-learn's metrics take the columns of scores to be in sorted order."""
        labels, costs = None, self.cost_matrix
        if self.labels is not None:
            declared = LabelSet(list(self.labels))
            order = np.argsort(declared.array)
            labels, costs = declared.array[order], declared.costs(self.cost_matrix)[np.ix_(order, order)]
        return Multiclass(labels, costs, self.fit_intercept, unknown=self.unknown, hidden_states=self.hidden_states)

    def _signs(self) -> Callable[[Sequence[Block]], ArrayLike] | None:
        return None if self.signs is None else self._signs_of_weights

    def _signs_of_weights(self, blocks: Sequence[Block]) -> Array:
        """`signs` has the shape of `coef_`. With two classes, the first's best weights are minus the second's."""
        n_features, n_classes = blocks[0].n_features - self.fit_intercept, blocks[0].n_columns // self.hidden_states
        signs, shape = np.asarray(self.signs), (1 if n_classes == 2 else n_classes, n_features)
        if signs.shape not in (shape, (math.prod(shape),)):
            raise ValueError(f"signs needs the shape of coef_, which is {shape}; got {signs.shape}")
        rows = signs.reshape(shape) * ([[-1], [1]] if n_classes == 2 else 1)
        return np.pad(rows.repeat(self.hidden_states, axis=0).T, [(0, int(self.fit_intercept)), (0, 0)])

    def _class_scores(self, X: Any) -> Floats:
        return label_scores(self._posterior(X))

    def _probabilities(self, X: Any) -> Floats:
        posterior = self._posterior(X)
        of_states = softmax(posterior.scores() / posterior.honest_temperature, axis=1)
        return self.structure_.node_states.by_label(of_states).sum(axis=2)

    def _weight_rows(self) -> Floats:
        if self.structure_.hidden_states > 1:
            raise AttributeError("coef_ has a row for each class, and with hidden_states a class has several")
        weights = super()._weight_rows()
        return np.diff(weights, axis=0) if len(weights) == 2 else weights


def _has_sets(y: Any) -> bool:
    values = y.to_numpy() if hasattr(y, "to_numpy") else y
    may_hold_sets = isinstance(values, list | tuple) or (isinstance(values, np.ndarray) and values.dtype == object)
    return may_hold_sets and set in set(map(type, values))
