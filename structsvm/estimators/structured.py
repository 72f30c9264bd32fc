"""`StructuredSVM`: any structure, any solver."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import ClassifierTags, Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from structsvm.arrays import Array, Floats, Input, Output, len_of, read_only
from structsvm.core.confidence import Confidence
from structsvm.core.examples import (
    as_examples,
    check_columns,
    check_longest,
    column_names,
    paired_examples,
    sample_weights,
)
from structsvm.core.posterior import Posterior
from structsvm.core.restrictions import Restrictions
from structsvm.core.structure import Coef, Structure
from structsvm.docstrings import documented
from structsvm.encoders import keeping_vectors
from structsvm.estimators import parameters
from structsvm.estimators.base import Estimator
from structsvm.estimators.flat import label_scores
from structsvm.estimators.parameters import Shaping, Solving, WithKernel
from structsvm.pickling import public
from structsvm.structures.multi_label import MultiLabel
from structsvm.structures.multiclass import Multiclass
from structsvm.terms import CERTIFICATE, METHODS, SOLVER
from structsvm.training.data import Data, Whole
from structsvm.training.examples import Examples

_OF_METHODS = """
Y : sequence
    The true outputs, one for each example.
y : sequence
    Another name for `Y`.
loss_weight : sequence or None
    For each example, a weight for the loss of each of its tokens or nodes.
"""


@documented(methods=_OF_METHODS + METHODS)
class OnStructure(Shaping, WithKernel, Solving, Estimator):
    """The methods of an estimator whose inputs and outputs are those of one structure."""

    trains_on_partitions = True

    def fit(
        self, X: Any, Y: Any = None, sample_weight: ArrayLike | None = None, *, y: Any = None, loss_weight: Any = None
    ) -> Self:
        """Train on one input and one output for each example."""
        if isinstance(self.kernel, str) and self.kernel == "precomputed":
            raise ValueError("kernel='precomputed' is for the estimators on one matrix, such as MulticlassSVM")
        with self._fitting():
            if (names := column_names(X)) is not None:
                check_columns(X, names)
                self.feature_names_in_ = np.array(names, object)
            self._fit(Whole(Examples.of(X, _either(Y, y), sample_weight, loss_weight)))
        return self

    def partial_fit(
        self, X: Any, Y: Any = None, sample_weight: ArrayLike | None = None, *, y: Any = None, loss_weight: Any = None
    ) -> Self:
        """Learn from more examples, which may have new features and labels, without the old ones.

        The penalty is on the distance from the present weights, and the certificate is for that problem.
        """
        if not self.__sklearn_is_fitted__():
            return self.fit(X, Y, sample_weight, y=y, loss_weight=loss_weight)
        with self._all_or_nothing():
            self._fit_further(Examples.of(self._checked(X), _either(Y, y), sample_weight, loss_weight))
        return self

    @keeping_vectors()
    def calibrate(self, X: Any, Y: Any = None, *, y: Any = None) -> Self:
        """Fit the temperature of all probabilities on held-out examples. Predictions stay as they are."""
        X, Y = paired_examples(self._checked(X), _either(Y, y))
        self.model_ = self.model_.calibrated(self._inputs(X), Y, self._judge, self._n_threads())
        return self

    @property
    def coef_(self) -> Coef:
        return self._model.coef

    def predict(self, X: Any, *, known: Any = None, allowed: Any = None, forbidden: Any = None) -> Any:
        """Return the best output for each input.

        In your own structure, a node is a row of block 0, and its labels are the columns.

        Parameters
        ----------
        known : list or None
            For each example: None, a dict from nodes to their labels, or a label or None for each node.
        allowed : list or None
            The same, with a set of labels in place of each label.
        forbidden : list, str or None
            For a chain, more transitions that no output may have, as for `Chain`. For your own structure, `(block,
            column)` pairs.
        """
        found = self._posterior(X, known=known, allowed=allowed, forbidden=forbidden).best()
        return Predictions(found) if isinstance(found, list) else found

    @keeping_vectors()
    def predict_confidence(self, X: Any, **restrictions: Any) -> list[Confidence]:
        """Return each best output, with its probability and those of its parts. It takes the options of `predict`."""
        return self._posterior(X, **restrictions).confidences()

    def confidence_of(self, x: Input, y: Output, **restrictions: Any) -> Confidence:
        """For one input, return the probability of any output and of each of its parts, as for those of `k_best`.

        Parameters
        ----------
        y : object
            Any output for that input.
        """
        return self._of_one(x, restrictions).confidences([y])[0]

    @keeping_vectors()
    def k_best(
        self, x: Input, k: int, *, probabilities: bool = False, **restrictions: Any
    ) -> list[tuple[Output, float]]:
        """For one input, return up to `k` outputs with their scores or their `probabilities`, best first."""
        parameters.check("k_best", k=k)
        return self._of_one(x, restrictions).k_best(int(k), probabilities)[0]

    def max_marginals(self, x: Input, **restrictions: Any) -> Any:
        """For one input, return the score of the best output that has each label at each node, or each cell."""
        return self._of_one(x, restrictions).max_marginals()[0]

    def predict_marginals(self, x: Input, **restrictions: Any) -> Any:
        """For one input, return the marginals under `p(y) ~ exp(score / temperature_)`, with 1 if there is none.

        A chain or a network has those of its `nodes` and `edges`, and your own structure a table per block.
        """
        return self._of_one(x, restrictions).marginals()[0]

    def sample(self, x: Input, n: int = 1, random_state: Any = 0, **restrictions: Any) -> list[Output]:
        """For one input, return `n` outputs that are drawn from the distribution of `predict_marginals`."""
        return self._of_one(x, restrictions).samples(*parameters.sampling(n, random_state))[0]

    def entropy(self, x: Input, **restrictions: Any) -> float:
        """For one input, return the entropy of that distribution in nats. It is high where the model is unsure."""
        return self._of_one(x, restrictions).entropies()[0]

    def score(self, X: Any, Y: Any = None, sample_weight: ArrayLike | None = None, *, y: Any = None) -> float:
        """Return the share of right labels, or for your own structure minus the mean loss."""
        X, Y = paired_examples(self._checked(X), _either(Y, y))
        return self.structure_.prediction_score(X, Y, self.predict(X), sample_weights(sample_weight, len(Y)))

    def objective(
        self, X: Any, Y: Any = None, sample_weight: ArrayLike | None = None, *, y: Any = None, loss_weight: Any = None
    ) -> float:
        """Return the primal objective of the weights on a data set."""
        examples = Examples.of(self._checked(X), _either(Y, y), sample_weight, loss_weight)
        return self._objective_on(examples.with_inputs(self._inputs(examples.X)))

    def _fit_further(self, examples: Examples) -> None:
        self._train_further(examples, self.structure_)

    def _posterior(self, X: Any, **restrictions: Any) -> Posterior:
        X = self._checked(X)
        if (most := self.structure_.longest_input) is not None:
            check_longest(X, most)
        checked = self._restricted(Restrictions.of(len_of(X), **restrictions))
        return self.model_.posterior(self._inputs(X), checked, self._n_threads())

    def _of_one(self, x: Input, restrictions: Mapping[str, Any]) -> Posterior:
        X = self._inputs(self._checked([x]))
        return self.model_.posterior(X, self._restricted(Restrictions.of_one(**restrictions)))

    def _inputs(self, X: Sequence[Input]) -> Sequence[Input]:
        """Return inputs as the structure takes them."""
        return X

    def _restricted(self, restrictions: Restrictions) -> Restrictions:
        """Return the user's restrictions, with any that all predictions have."""
        return restrictions

    def _checked(self, X: Any) -> Any:
        """Numeric tables are read by position, so their columns must be those of training."""
        if not self.__sklearn_is_fitted__():  # scikit-learn's check is slow
            check_is_fitted(self)
        if "feature_names_in_" in vars(self):
            check_columns(X, self.feature_names_in_.tolist())
        return as_examples(X, "X")


class Predictions(list[Any]):
    """A list of outputs. NumPy takes ragged ones as a vector of objects, which `cross_val_predict` needs."""

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        try:
            return np.array(list(self), dtype)
        except ValueError:
            return np.fromiter(self, object, len(self))

    def __reduce__(self) -> Any:
        return list, (list(self),)


def _is_flat(estimator: "StructuredSVM") -> bool:
    structure = estimator.structure_ if estimator.__sklearn_is_fitted__() else estimator.structure
    return isinstance(structure, Multiclass | MultiLabel)


def _either(Y: Any, y: Any) -> Any:
    if (Y is None) == (y is None):
        raise TypeError("give the outputs once, as Y or as y")
    return y if Y is None else Y


@public()
@documented(SOLVER, methods=METHODS, attributes=CERTIFICATE)
@dataclass(eq=False, repr=False)
class StructuredSVM(OnStructure):
    """Learn weights for a structure, and prove how near the optimum they are.

    It minimises::

        1/2 |w|^2 + C sum_i s_i max_y [ loss(y_i, y) + w . phi(x_i, y) - w . phi(x_i, y_i) ]

    Parameters
    ----------
    structure : Structure
        A built-in structure such as `Chain()`, or your own.

    Attributes
    ----------
    coef_ : array, or a mapping for named joint features
        The weights, in the order of `structure_.joint_feature`. With the linear kernel only.
    support_ : array
        With another kernel, the training nodes that the model keeps, numbered through all the examples.
    marginals_ : sequence
        For each training example, the marginals of its parts at the dual solution. A model file does not keep
        them.
    classes_ : array
        The labels of a `Multiclass`, or the numbers of those of a `MultiLabel`.

    Examples
    --------
    >>> from structsvm import StructuredSVM
    >>> from structsvm.structures import Chain
    >>> X = [[{"word": "time"}, {"word": "flies"}], [{"word": "flies"}]]
    >>> model = StructuredSVM(Chain(), C=10).fit(X, [["noun", "verb"], ["noun"]])
    >>> print(model.predict(X), model.converged_)
    [['noun', 'verb'], ['noun']] True
    """

    structure: Structure
    C: float = 1.0
    _: KW_ONLY
    rescaling: str = "margin"

    @property
    def classes_(self) -> Array:
        """With `Multiclass`, the labels; with `MultiLabel`, their numbers."""
        if not _is_flat(self):
            raise AttributeError("classes_ needs the Multiclass or the MultiLabel structure")
        structure = self.structure_
        if isinstance(structure, MultiLabel):
            return np.arange(structure.n_labels_)
        return read_only(structure.label_set_.array)

    @available_if(_is_flat)
    def decision_function(self, X: Any) -> Floats:
        """Return the (examples, classes) scores, as scikit-learn's metrics take them.

        With two classes, it is the second's less the first's. For `MultiLabel`, it is the best score with each label
        less the best without it.
        """
        scores = label_scores(self._posterior(X))
        is_binary = isinstance(self.structure_, Multiclass) and scores.shape[1] == 2
        return scores[:, 1] - scores[:, 0] if is_binary else scores

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if _is_flat(self):  # so that folds are stratified, and scorers take the decision function
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        return tags

    def _fit(self, data: Data[Examples]) -> None:
        self._train_on(data, self.structure)
