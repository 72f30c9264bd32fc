"""`StructuredSVM`: any structure, any solver."""

from collections.abc import Callable
from typing import Any, Self

from sklearn.utils.validation import check_is_fitted

from structsvm.arrays import Floats
from structsvm.core.examples import as_examples, paired_examples, sample_weights
from structsvm.arrays import len_of
from structsvm.core.structure import Structure
from structsvm.estimators import parameters
from structsvm.estimators.base import StructureEstimator
from structsvm.estimators.kernel_choice import weights_state
from structsvm.interface.built_in import backend_for
from structsvm.persistence.structures import restore_structure, structure_state


class StructuredSVM(StructureEstimator):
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
        Threads for decoding the built-in structures. The result does not depend on it.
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

    _not_saved = ("callback", "structure")

    def __init__(
        self,
        structure: Structure,
        C: float = 1.0,
        *,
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
        self.structure = structure
        self.C = C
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

    def fit(self, X: Any, Y: Any, sample_weight: Any = None) -> Self:
        """Train on one input and one output per example."""
        if isinstance(self.kernel, str) and self.kernel == "precomputed":
            raise ValueError("kernel='precomputed' is for the estimators on one matrix, such as MulticlassSVM")
        self._fit(self.structure, *paired_examples(X, Y), sample_weight)
        return self

    @property
    def coef_(self) -> Any:
        coef = self._linear_coef()
        return self._backend.present(coef)

    def predict(self, X: Any, *, known: Any = None, allowed: Any = None, forbidden: Any = None) -> Any:
        """Return the best output for each input.

        `known` (chains and networks) has an item per example: None, a dict from nodes to their labels, or a
        label or None for each node. `allowed` (chains) is the same with a set of labels in place of each.
        `forbidden` (chains) adds transitions to those that `Chain(forbidden=...)` rules out.
        """
        check_is_fitted(self)
        X, given = as_examples(X, "X"), {"known": known, "allowed": allowed, "forbidden": forbidden}
        given = {name: value for name, value in given.items() if value is not None}
        for name in given:
            if name not in self._backend.restrictions:
                raise ValueError(f"{type(self.structure_).__name__} cannot predict with {name}=...")
            if name != "forbidden":
                given[name] = as_examples(given[name], name)
                if len(given[name]) != len_of(X):
                    raise ValueError(f"X has {len_of(X)} examples, but {name} has {len(given[name])}")
        return self._backend.predict(X, self._coef, parameters.n_threads(self.n_jobs), **given)

    def k_best(self, x: Any, k: int) -> list[tuple[Any, float]]:
        """For one chain or sentence, return up to `k` outputs with their scores, best first."""
        return self._structure_method("k_best")(x, self._coef, parameters.whole("k", k))

    def max_marginals(self, x: Any) -> Floats:
        """For one chain or network, return the score of the best output with each label at each node."""
        return self._structure_method("max_marginals")(x, self._coef)

    def predict_marginals(self, x: Any) -> Any:
        """For one chain or network, return the `nodes` and `edges` marginals under `p(y) ~ exp(score)`."""
        return self._structure_method("marginals")(x, self._coef)

    def score(self, X: Any, Y: Any, sample_weight: Any = None) -> float:
        """Return the share of right labels, or for your own structure minus the mean loss."""
        X, Y = paired_examples(X, Y)
        predicted = self.predict(X)
        return self._backend.score(X, Y, predicted, sample_weights(sample_weight, len(Y)))

    def objective(self, X: Any, Y: Any, sample_weight: Any = None) -> float:
        """Return the primal objective of the weights on a data set."""
        check_is_fitted(self)
        return self._objective(*paired_examples(X, Y), sample_weight)

    def _structure_method(self, name: str) -> Any:
        if not hasattr(self.structure_, name):
            raise ValueError(f"{type(self.structure_).__name__} has no {name}")
        return getattr(self.structure_, name)

    def _state(self) -> dict[str, Any]:
        return {
            "structure": structure_state(self._backend.structure, self.structure),
            "backend": self._backend.state(),
            "coef": weights_state(self._coef),
        }

    def _restore(self, state: dict[str, Any], supplied: dict[str, Any]) -> None:
        self.structure, fitted = restore_structure(state["structure"], supplied.pop("structure", None))
        backend = backend_for(fitted)
        backend.restore(state["backend"])
        self._weights_from(backend, state["coef"], supplied)
