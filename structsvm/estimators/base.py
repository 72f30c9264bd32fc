"""What every estimator does with a structure: fit it, and keep the weights and the certificate."""

import contextlib
import copy
import functools
import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from itertools import compress
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from structsvm.arrays import Floats, Ints
from structsvm.core.adapters import WholeVectors, adapted, carried_weights, joint_features, renumbering, unwrapped
from structsvm.core.examples import sample_weights
from structsvm.core.parts import PartStructure
from structsvm.core.problem import Problem
from structsvm.core.structure import Structure
from structsvm.core.whole_vectors import JointFeatures
from structsvm.estimators import parameters
from structsvm.estimators.kernel_choice import cache_bytes, kernel_space, restored_weights, weights_state
from structsvm.estimators.progress import progress
from structsvm.estimators.saving import Saveable
from structsvm.estimators.shaping import class_weights, node_weights, penalty_of, stiffness_by_frequency
from structsvm.estimators.warm_start import carried_state, feature_totals
from structsvm.persistence.checkpoint import Checkpoint
from structsvm.persistence.structures import restore_structure, structure_state
from structsvm.pickling import upgraded, versioned
from structsvm.solvers import SOLVERS, DualMarginals, has_marginals, marginals_layout, restored_state, saved_state
from structsvm.solvers.hard_margin import HardMarginRun
from structsvm.solvers.latent import alternate
from structsvm.solvers.run import Run, Settings, Start, total_slack
from structsvm.structures.multiclass import Multiclass
from structsvm.weights.kernel_space import KernelSpace
from structsvm.weights.kernels import KernelWeights
from structsvm.weights.penalty import Penalty, penalty_from_norm
from structsvm.weights.space import Space, split_weights
from structsvm.weights.sparse_space import SparseWeights


@dataclass(kw_only=True, eq=False, repr=False)
class Stopping:
    """The parameters that every estimator has."""

    tol: float = 1e-2
    max_iter: int = 1000
    max_time: float | None = None
    n_jobs: int | None = None
    verbose: bool = False
    random_state: Any = 0


@dataclass(kw_only=True, eq=False, repr=False)
class Solving:
    """The parameters of an estimator that is one fit by any solver."""

    solver: str = "marginal_dual"
    warm_start: bool = False
    callback: Callable[[Any], Any] | None = None


class StructureEstimator(Stopping, Saveable):
    """An estimator that trains one structure with one of the solvers."""

    C: Any
    solver: Any
    rescaling: Any = "margin"
    warm_start: Any
    callback: Any
    kernel: Any = "linear"

    _fitted: Any  # the fit's own copy of the structure
    _joint_features: JointFeatures | None = None  # if the structure gives whole vectors
    _coef: Any  # a flat vector, `SparseWeights` or `KernelWeights`
    _warns = True
    _holds_frequent_features = False  # more firmly than others, in `partial_fit`
    # The solver's last state as plain data, and the fingerprint and rescaling of the problem that it belongs to.
    _solver_state: tuple[Any, Any, Any] = (None, None, None)
    _marginals_layout: Any = None
    _centre: Any = None  # after `partial_fit`, the weights that it started from
    _stiffness: Any = None  # and how firmly each was held, if not all alike
    _class_weights: dict[Any, float] | None = None
    _temperature: float | None = None

    def __sklearn_is_fitted__(self) -> bool:
        return "_coef" in vars(self)

    @property
    def structure_(self) -> Any:
        """The fit's own copy of the structure, initialised from the training set."""
        check_is_fitted(self)
        return self._fitted

    @property
    def marginals_(self) -> Any:
        """For each training example, the marginals of its parts at the dual solution."""
        check_is_fitted(self)
        if self._marginals_layout is None:
            raise AttributeError(
                "marginals_ comes from a fit with margin rescaling by a solver other than 'cutting_plane', "
                "and is not kept in a model file"
            )
        return DualMarginals(self._solver_state[0], self._marginals_layout, self._adapted().training_marginals)

    @property
    def support_(self) -> Ints:
        """Under a kernel: the training rows, counted over all examples, that the model keeps."""
        check_is_fitted(self)
        if not isinstance(self._coef, KernelWeights):
            raise AttributeError("support_ needs a kernel: a linear model keeps only its weights")
        return self._coef.expansion.support.ids

    def __copy__(self) -> Self:
        (twin := object.__new__(type(self))).__dict__.update(vars(self))
        return twin

    def __getstate__(self) -> dict[str, Any]:
        state = dict(vars(self))
        if self._joint_features is not None:
            state["_joint_features"] = self._joint_features.state()
        if isinstance(coef := state.get("_coef"), KernelWeights):
            state["_coef"] = weights_state(coef) | {"kind": coef.expansion.kernel.kind}
        elif isinstance(coef, SparseWeights):
            state["_coef"] = coef.state()
        return versioned(state)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state := upgraded(state))
        if isinstance(features := state.get("_joint_features"), dict):
            self._joint_features = JointFeatures(**features)
        if isinstance(coef := state.get("_coef"), dict):
            self._coef = restored_weights(coef, self._adapted(), coef.get("kind"))

    def _adapted(self) -> PartStructure:
        return adapted(self.structure_, self._joint_features)

    def _n_threads(self) -> int:
        parameters.check(self, "n_jobs")
        return parameters.n_threads(self.n_jobs)

    def _linear_coef(self, name: str = "coef_") -> Floats:
        check_is_fitted(self)
        if isinstance(self._coef, KernelWeights):
            raise AttributeError(f"{name} needs the linear kernel: under another, the weights are not explicit")
        return np.asarray(self._coef)

    def _squared_norm(self) -> float:
        if isinstance(self._coef, KernelWeights):
            return self._coef.squared_norm + float(self._coef.rest @ self._coef.rest)
        values = self._coef.values if isinstance(self._coef, SparseWeights) else self._coef
        return float(values @ values)

    def _fit(
        self, structure: Structure, X: Any, Y: Any, sample_weight: Any, loss_weight: Any = None, more: bool = False
    ) -> None:
        """With `more`, `structure` is not used: the fitted one grows, and the penalty is centred on its weights."""
        costs, settings = self._costs(sample_weight, len(Y)), self._settings()
        own = self._grown(X, Y) if more else adapted(_own_copy(structure))
        costs, weights = self._weighted(own, X, Y, costs, loss_weight, afresh=not more)
        with_kernel = functools.partial(kernel_space, self, own, costs)
        problem = Problem(own, X, Y, learn=not more, with_kernel=with_kernel, loss_weights=weights)
        self._centre = carried_weights(self._adapted(), self._coef, own) if more else None
        if more and self._centre is None:
            raise ValueError("partial_fit cannot match the old weights with these features and labels")
        self._stiffness = self._stiffness_in(own, problem) if more and self._holds_frequent_features else None
        problem.penalise(penalty_of(self, problem, self._centre, self._stiffness))
        if self.solver in ("marginal_dual", "n_slack") and math.inf != self.C:
            problem.list_large_blocks()
        if problem.latent and math.inf == self.C:
            raise ValueError("C=inf cannot train with partial labels or hidden states: use a finite C")
        start, self._temperature = None if more else self._start(own, problem), self._temperature if more else None
        with progress(settings.tol) if self.verbose else contextlib.nullcontext() as show:
            solve = functools.partial(self._solve, own, problem, costs, show)
            run, state = alternate(problem, costs, settings, start, solve) if problem.latent else solve(settings, start)
        self._take_result(own, run)
        self._solver_state = (saved := saved_state(state), problem.fingerprint(), settings.rescaling)
        if has_marginals(saved) and settings.rescaling == "margin":
            self._marginals_layout = marginals_layout(problem) | {"totals": feature_totals(problem)}
        if problem.penalty.l1 and not more:
            self._drop_unused_features()
        if self._warns:
            _warn_if_short(run)

    def _solve(
        self, own: PartStructure, problem: Problem, costs: Floats, show: Any, settings: Settings, start: Start | None
    ) -> tuple[Run, Any]:
        """Run the solver on a convex problem. Return the run and the solver's state."""

        def after_pass(run: Run) -> Any:
            if checkpoint is not None:
                checkpoint.after_pass(key, run)
            return self._after_pass(own, show, run)

        run, checkpoint = (
            (HardMarginRun if math.inf == self.C else Run)(problem, costs, settings, after_pass),
            Checkpoint.current,
        )
        if checkpoint is not None:
            start = checkpoint.resume(key := checkpoint.key(run, self.solver), run) or start
        if start is not None:  # earlier weights may have had other signs
            start = start._replace(weights=Penalty(signs=problem.penalty.signs).shrunk(start.weights))
        run.show_early = show
        state = run.drive(SOLVERS[self.solver], start)
        if checkpoint is not None:
            checkpoint.keep(key, run, state)
        run.snapshot = lambda: None  # it holds the solver's working memory
        return run, state

    def _grown(self, X: Any, Y: Any) -> PartStructure:
        if isinstance(self._coef, KernelWeights):
            raise ValueError(f"kernel={self.kernel!r} cannot train with partial_fit: use the linear kernel")
        own = adapted(_own_copy(self._fitted), copy.deepcopy(self._joint_features))
        if self._joint_features is None:
            unwrapped(own).learn_more(X, Y)
        return own

    def _stiffness_in(self, own: PartStructure, problem: Problem) -> Floats:
        is_old: Any = carried_weights(self._adapted(), np.ones(len(self._coef)), own)
        return stiffness_by_frequency(problem, is_old != 0)

    def _weighted(
        self, own: PartStructure, X: Any, Y: Any, costs: Floats, loss_weight: Any, afresh: bool
    ) -> tuple[Floats, Any]:
        """Return the costs and the weights of the nodes' losses. A flat example's class weighs on its cost."""
        structure, class_weight, labels = unwrapped(own), getattr(self, "class_weight", None), None
        if class_weight is not None:
            if not isinstance(structure, PartStructure):
                raise ValueError(f"{type(structure).__name__} has no labels for class_weight: use sample_weight")
            labels = structure.node_labels(X, Y)
            if afresh or self._class_weights is None or not isinstance(class_weight, str):
                self._class_weights = class_weights(class_weight, labels, partial=not afresh)
        by_label = None if class_weight is None else self._class_weights
        if by_label is not None and isinstance(structure, Multiclass):
            costs, by_label = costs * [by_label.get(label, 1.0) for (label,) in labels or ()], None
        return costs, node_weights(loss_weight, by_label, labels, len(Y))

    def _drop_unused_features(self) -> None:
        """Forget the named features of block 0 whose weights are all 0, so that the model is small."""
        encoders = getattr(self._fitted, "feature_encoders_", {})
        if 0 in encoders and encoders[0].names and not getattr(self._fitted, "transition_features", None):
            used = split_weights(self._fitted.sized_blocks(), self._coef)[0].any(axis=1)
            smaller = copy.copy(self._fitted)
            smaller.feature_encoders_ = encoders | {0: encoders[0].with_names(list(compress(encoders[0].names, used)))}
            self._fitted, self._coef = smaller, carried_weights(self._adapted(), self._coef, adapted(smaller))

    def _objective(self, X: Any, Y: Any, sample_weight: Any, loss_weight: Any = None) -> float:
        def with_kernel(space: Space) -> Space:
            linear = not isinstance(self._coef, KernelWeights)
            return space if linear else KernelSpace(space, self._coef.expansion.kernel, cache_bytes(self))

        # Names that training never saw get columns in a copy, and weigh 0.
        own = adapted(self._fitted, copy.deepcopy(self._joint_features))
        costs, loss_weights = self._weighted(own, X, Y, self._costs(sample_weight, len(Y)), loss_weight, afresh=False)
        problem = Problem(own, X, Y, with_kernel=with_kernel, loss_weights=loss_weights)
        centre, stiffness = (
            np.empty(0) if each is None else problem.space.from_coef(each) for each in (self._centre, self._stiffness)
        )
        problem.penalise(Penalty(float(getattr(self, "l1", 0.0)), centre=centre, stiffness=stiffness))
        if isinstance(self._coef, SparseWeights):
            problem.list_large_blocks()
        weights = problem.space.from_coef(self._coef)
        if problem.latent:
            problem.complete(weights)
        slack = total_slack(problem, costs, weights, self.rescaling, self._n_threads())
        return self._value(self._squared_norm(), slack, C=1.0)

    def _value(self, squared_norm: float, slack: float, C: float | None = None) -> float:
        """Return the primal objective. `C` is what `slack` has yet to be multiplied by."""
        if math.inf == self.C:
            return penalty_from_norm(squared_norm) if slack <= 1e-9 * max(1.0, squared_norm) else math.inf
        return float(penalty_from_norm(squared_norm) + (C or self.C) * slack)

    def _costs(self, sample_weight: Any, n_examples: int) -> Floats:
        """With C = inf, a weight only says whether its example counts."""
        parameters.check(self, "C")
        weights = sample_weights(sample_weight, n_examples)
        return np.sign(weights) if math.inf == self.C else float(self.C) * weights

    def _settings(self) -> Settings:
        if self.callback is not None and not callable(self.callback):
            raise ValueError(f"callback must be a function of the model, or None; got {self.callback!r}")
        parameters.check(self, "solver", "tol", "max_iter", "max_time", "rescaling", "warm_start", "random_state")
        limits = float(self.tol), int(self.max_iter), float(self.max_time or math.inf)
        return Settings(*limits, self.rescaling, self._n_threads(), parameters.seed(self.random_state))

    def _start(self, own: PartStructure, problem: Problem) -> Start | None:
        if not self.warm_start or not self.__sklearn_is_fitted__():
            return None
        (state, fingerprint, rescaling), space = self._solver_state, problem.space
        state = state if rescaling == self.rescaling and problem.matches(fingerprint) else None
        if isinstance(self._coef, KernelWeights):
            if state is not None and isinstance(space, KernelSpace):
                return Start(space.resumed(self._coef), restored_state(state, problem))
        elif space.linear and (coef := carried_weights(self._adapted(), self._coef, own)) is not None:
            point, layout = restored_state(state, problem), self._marginals_layout
            if (
                point is None
                and layout
                and self.rescaling == "margin"
                and (numbers := renumbering(self._adapted(), own))
            ):
                point = carried_state(self._solver_state[0], layout, numbers, problem)
            return Start(space.from_coef(coef), point)
        linear = space.linear and not isinstance(self._coef, KernelWeights)
        changed = "the labels or features have" if linear else "the kernel, or the data that it needs, has"
        warnings.warn(f"warm_start: {changed} changed, so the fit starts afresh", stacklevel=4)
        return None

    def _after_pass(self, own: PartStructure, show: Callable[[Any], None] | None, run: Run) -> Any:
        if show is not None:
            show(run.history[-1])
        if self.callback is None:
            return False
        so_far = copy.copy(self)
        so_far._take_result(own, run)
        return self.callback(so_far)

    def _take_result(self, own: PartStructure, run: Run) -> None:
        """Become the model that a run has found so far."""
        self._fitted, self._coef = unwrapped(own), run.space.to_coef(run.weights)
        self._joint_features = joint_features(own)
        (self.dual_, self.primal_), self.gap_ = run.bracket, run.gap
        self.certificate_, self.converged_ = run.problem.certificate, run.converged
        self.n_iter_, self.history_ = run.n_iter, list(run.history)
        self._marginals_layout, self._solver_state = None, (None, None, None)

    def _state(self) -> dict[str, Any]:
        structure = structure_state(self._fitted, getattr(self, "structure", self._fitted))
        learnt = {"temperature": self._temperature, "class_weights": self._class_weights}
        return {"structure": structure, "coef": weights_state(self._coef)} | learnt

    def _restore_weights(self, state: dict[str, Any], supplied: dict[str, Any], kind: type = Structure) -> Structure:
        """Undo this class's `_state`. Return the structure as it was before the fit."""
        original, self._fitted = restore_structure(state["structure"], supplied.get("structure"))
        if not issubclass(type(self._fitted), kind):
            raise ValueError(f"its structure is not {kind.__name__}")
        self._temperature, self._class_weights = state.get("temperature"), state.get("class_weights")
        if self._temperature is not None and not 0 < self._temperature < math.inf:
            raise ValueError("its temperature is not a positive number")
        if isinstance(adapted(self._fitted), WholeVectors):
            self._joint_features = JointFeatures(**state["backend"])
        self._coef = restored_weights(
            state["coef"], adapted(self._fitted, self._joint_features), supplied.get("kernel")
        )
        return original


def _own_copy(structure: Structure) -> Structure:
    try:
        return copy.deepcopy(structure)
    except TypeError as error:
        raise TypeError(
            f"structure: a fit copies it, so its attributes must be copyable, as lists are ({error})"
        ) from None


def _warn_if_short(run: Run) -> None:
    if run.converged or run.stopped == "callback" or (run.stopped == "inexact" and math.isnan(run.gap)):
        return
    reason = {
        "max_iter": f"at max_iter={run.settings.max_iter}. Raise max_iter or tol, or scale the features",
        "max_time": f"at max_time={run.settings.max_time:g} s. Raise max_time or tol",
        "inexact": "because the decoder finds nothing better, and its bound is loose",
        "tol": "at the limit of floating-point accuracy",
    }[str(run.stopped)]
    message = f"The fit has a gap of {run.gap:.3g}, above tol={run.settings.tol:g}: it stopped {reason}."
    warnings.warn(message, ConvergenceWarning, stacklevel=4)
