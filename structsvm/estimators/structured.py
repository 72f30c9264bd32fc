"""`StructuredSVM`: any structure, any solver."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

from sklearn.utils.validation import check_is_fitted

from structsvm.arrays import len_of
from structsvm.core.examples import as_examples, paired_examples, sample_weights
from structsvm.core.restrictions import Restrictions
from structsvm.core.structure import Structure
from structsvm.estimators import parameters
from structsvm.estimators.base import Solving, StructureEstimator
from structsvm.estimators.kernel_choice import WithKernel
from structsvm.pickling import public


@public()
@dataclass(eq=False, repr=False)
class StructuredSVM(WithKernel, Solving, StructureEstimator):
    """Learn weights for a structure, and prove how near the optimum they are.

        minimise  1/2 |w|^2 + C sum_i s_i max_y [ loss(y_i, y) + w . phi(x_i, y) - w . phi(x_i, y_i) ]

    Parameters
    ----------
    structure : Structure
        A built-in structure such as `Chain()`, or your own.
    C : float
        The weight of the slack, which is summed over examples, not averaged. `inf` is the hard margin.
    kernel : {"linear", "poly", "rbf"} or callable
        On the features of nodes; other weights stay linear. "poly" is `(gamma a . b + coef0)^degree`, "rbf" is
        `exp(-gamma |a - b|^2)`, and a function takes two matrices and returns the kernel between their rows.
    degree, gamma, coef0
        As in scikit-learn: `gamma` is a number, "scale" or "auto".
    cache_size : float
        The most megabytes of kernel rows to keep.
    solver : {"marginal_dual", "cutting_plane", "n_slack", "exponentiated_gradient"}
    tol : float
        Stop at this relative gap between the primal and dual values.
    rescaling : {"margin", "slack"}
        Slack rescaling needs one of the two cutting-plane solvers, and a structure that decodes for it.
    max_iter : int
        The most passes of the decoder over the data. One more may follow, to certify the result.
    max_time : float, optional
        The most seconds to spend in the solver. The first certificate is completed whatever it takes.
    warm_start : bool
        Continue from the last fit: from its dual solution on the same data, else from its weights.
    callback : callable, optional
        Called after each certified pass with a copy of the model as it stands. Return True to stop.
    n_jobs : int, optional
        Threads for decoding. The result does not depend on it.
    verbose : bool
        Show progress on standard error.
    random_state : int, generator or None
        Seeds the order of the examples.

    Attributes
    ----------
    coef_ : array, or a mapping for named joint features
        The weights, in the order of `structure_.joint_feature`. With the linear kernel only.
    support_ : array
        With another kernel: the training nodes that the model keeps, numbered through all the examples.
    primal_, dual_, gap_ : float
        `dual_ <= optimum <= objective(X, Y) <= primal_`, and the relative gap between the two ends.
    certificate_ : str
        The set of outputs that those values refer to.
    converged_ : bool
        Whether `gap_ <= tol`.
    n_iter_ : int
        The passes of the decoder.
    history_ : list of dict
        The `iteration`, `seconds`, `primal`, `dual` and `gap` after each certified pass.
    """

    structure: Structure
    C: float = 1.0
    _: KW_ONLY
    rescaling: str = "margin"

    _not_saved = ("callback", "structure")

    def fit(self, X: Any, Y: Any, sample_weight: Any = None) -> Self:
        """Train on one input and one output per example."""
        if isinstance(self.kernel, str) and self.kernel == "precomputed":
            raise ValueError("kernel='precomputed' is for the estimators on one matrix, such as MulticlassSVM")
        self._fit(self.structure, *paired_examples(X, Y), sample_weight)
        return self

    @property
    def coef_(self) -> Any:
        coef = self._linear_coef()
        return coef if self._joint_features is None else self._joint_features.as_given(coef)

    def predict(self, X: Any, *, known: Any = None, allowed: Any = None, forbidden: Any = None) -> Any:
        """Return the best output for each input.

        `known` has an item per example: None, a dict from nodes to their labels, or a label or None for each
        node. `allowed` is the same with a set of labels in place of each. For a chain, `forbidden` adds
        transitions to those that `Chain(forbidden=...)` rules out.

        In your own structure, a node is a row of block 0 and its labels are the columns, and `forbidden` lists
        `(block, column)` pairs.
        """
        own, X, given = self._adapted(), as_examples(X, "X"), {"known": known, "allowed": allowed}
        given = {name: as_examples(items, name) for name, items in given.items() if items is not None}
        for name, items in given.items():
            if len(items) != len_of(X):
                raise ValueError(f"X has {len_of(X)} examples, but {name} has {len(items)}")
        return own.predict_all(X, self._coef, self._n_threads(), Restrictions(forbidden=forbidden, **given))

    def k_best(self, x: Any, k: int, **restrictions: Any) -> list[tuple[Any, float]]:
        """For one input, return up to `k` outputs with their scores, best first.

        This and the next two methods take the restrictions of `predict`, for the one input.
        """
        return self._ask("k_best", x, parameters.whole("k", k), **restrictions)

    def max_marginals(self, x: Any, **restrictions: Any) -> Any:
        """For one input, return the score of the best output that has each label at each node, or each cell."""
        return self._ask("max_marginals", x, **restrictions)

    def predict_marginals(self, x: Any, **restrictions: Any) -> Any:
        """For one input, return the marginals under `p(y) ~ exp(score)`.

        A chain or a network has those of its `nodes` and `edges`, and your own structure a table per block.
        """
        return self._ask("marginals", x, **restrictions)

    def score(self, X: Any, Y: Any, sample_weight: Any = None) -> float:
        """Return the share of right labels, or for your own structure minus the mean loss."""
        X, Y = paired_examples(X, Y)
        predicted = self.predict(X)
        return self._fitted.prediction_score(X, Y, predicted, sample_weights(sample_weight, len(Y)))

    def objective(self, X: Any, Y: Any, sample_weight: Any = None) -> float:
        """Return the primal objective of the weights on a data set."""
        check_is_fitted(self)
        return self._objective(*paired_examples(X, Y), sample_weight)

    def _ask(self, method: str, x: Any, *arguments: Any, **restrictions: Any) -> Any:
        if not hasattr(self.structure_, method):
            raise ValueError(f"{type(self._fitted).__name__} has no {method}: write it as a PartStructure")
        if self._joint_features is None:
            return getattr(self._fitted, method)(x, self._coef, *arguments, **restrictions)
        Restrictions(**restrictions).refuse(self._fitted, *restrictions)
        return getattr(self._fitted, method)(x, self.coef_, *arguments)

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"backend": {} if self._joint_features is None else self._joint_features.state()}

    def _restore(self, state: dict[str, Any], supplied: dict[str, Any]) -> None:
        self.structure = self._restore_weights(state, supplied)
