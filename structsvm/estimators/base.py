"""What every estimator does with a structure: fit it, certify the fit, and save it."""

import contextlib
import copy
import functools
import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from structsvm.arrays import Floats, Ints
from structsvm.core.adapters import WholeVectors, adapted, carried_weights, joint_features, unwrapped
from structsvm.core.examples import sample_weights
from structsvm.core.parts import PartStructure
from structsvm.core.problem import Problem
from structsvm.core.structure import Structure
from structsvm.core.whole_vectors import JointFeatures
from structsvm.estimators import parameters
from structsvm.estimators.kernel_choice import cache_bytes, kernel_space, restored_weights, weights_state
from structsvm.estimators.progress import progress
from structsvm.io.atomic import PathLike
from structsvm.persistence.checkpoint import Checkpoint
from structsvm.persistence.loading import CERTIFICATE
from structsvm.persistence.model_file import write_model
from structsvm.persistence.structures import plain, restore_structure, structure_state
from structsvm.pickling import upgraded, versioned
from structsvm.solvers import SOLVERS, DualMarginals, has_marginals, marginals_layout, restored_state, saved_state
from structsvm.solvers.hard_margin import HardMarginRun
from structsvm.solvers.run import Run, Settings, Start, total_slack
from structsvm.weights.kernel_space import KernelSpace
from structsvm.weights.kernels import KernelWeights
from structsvm.weights.penalty import penalty_from_norm
from structsvm.weights.space import Space
from structsvm.weights.sparse_space import SparseWeights


class Saveable(BaseEstimator):
    """An estimator that a model file can hold."""

    #: Parameters that hold code or live objects. A model file has None in their place.
    _not_saved: ClassVar[tuple[str, ...]] = ("callback",)

    def save(self, path: PathLike) -> None:
        """Write the model to one file, atomically. `structsvm.load` reads it back."""
        check_is_fitted(self)
        write_model(path, self._to_content())

    def _to_content(self) -> dict[str, Any]:
        params = {name: plain(value) for name, value in self.get_params(deep=False).items()}
        params |= dict.fromkeys(self._not_saved)
        functions = [name for name, value in params.items() if callable(value)]
        params |= dict.fromkeys(functions)
        if isinstance(params.get("random_state"), np.random.RandomState | np.random.Generator):
            params["random_state"] = None
        kind = next(cls for cls in type(self).__mro__ if cls.__module__ == "structsvm")
        return {
            "estimator": kind.__name__,
            "params": {name: params[name] for name in kind._get_param_names() if name in params},  # type: ignore[attr-defined]
            "functions": functions,
            "certificate": {name: getattr(self, name) for name in CERTIFICATE},
            "state": self._state(),
        }

    def _state(self) -> dict[str, Any]:
        """Return all that prediction needs, as plain data."""
        raise NotImplementedError

    def _restore(self, state: dict[str, Any], supplied: dict[str, Any]) -> None:
        """Undo `_state`. `supplied` holds the user's code that was handed to `load`."""
        raise NotImplementedError

    @contextlib.contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """A fit that fails or is interrupted leaves the estimator as it was."""
        before = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise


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
    # The solver's last state as plain data, and the fingerprint and rescaling of the problem that it belongs to.
    _solver_state: tuple[Any, Any, Any] = (None, None, None)
    _marginals_layout: Any = None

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

    def _fit(self, structure: Structure, X: Any, Y: Any, sample_weight: Any) -> None:
        costs = self._costs(sample_weight, len(Y))
        settings, own = self._settings(), adapted(_own_copy(structure))
        problem = Problem(own, X, Y, learn=True, with_kernel=functools.partial(kernel_space, self, own, costs))
        if self.solver in ("marginal_dual", "n_slack") and math.inf != self.C:
            problem.list_large_blocks()
        start, kind = self._start(own, problem), HardMarginRun if math.inf == self.C else Run
        with progress(settings.tol) if self.verbose else contextlib.nullcontext() as show:

            def after_pass(run: Run) -> Any:
                if checkpoint is not None:
                    checkpoint.after_pass(key, run)
                return self._after_pass(own, show, run)

            run, checkpoint = kind(problem, costs, settings, after_pass), Checkpoint.current
            if checkpoint is not None:
                start = checkpoint.resume(key := checkpoint.key(run, self.solver), run) or start
            run.show_early = show
            state = run.drive(SOLVERS[self.solver], start)
        if checkpoint is not None:
            checkpoint.keep(key, run, state)
        run.snapshot = lambda: None  # it holds the solver's working memory
        self._take_result(own, run)
        self._solver_state = (saved := saved_state(state), problem.fingerprint(), settings.rescaling)
        if has_marginals(saved) and settings.rescaling == "margin":
            self._marginals_layout = marginals_layout(problem)
        if self._warns:
            _warn_if_short(run)

    def _objective(self, X: Any, Y: Any, sample_weight: Any) -> float:
        def with_kernel(space: Space) -> Space:
            linear = not isinstance(self._coef, KernelWeights)
            return space if linear else KernelSpace(space, self._coef.expansion.kernel, cache_bytes(self))

        costs = self._costs(sample_weight, len(Y))
        # Names that training never saw get columns in a copy, and weigh 0.
        problem = Problem(adapted(self._fitted, copy.deepcopy(self._joint_features)), X, Y, with_kernel=with_kernel)
        if isinstance(self._coef, SparseWeights):
            problem.list_large_blocks()
        slack = total_slack(problem, costs, problem.space.from_coef(self._coef), self.rescaling, self._n_threads())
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
            return Start(space.from_coef(coef), restored_state(state, problem))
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
        return {"structure": structure, "coef": weights_state(self._coef)}

    def _restore_weights(self, state: dict[str, Any], supplied: dict[str, Any], kind: type = Structure) -> Structure:
        """Undo this class's `_state`. Return the structure as it was before the fit."""
        original, self._fitted = restore_structure(state["structure"], supplied.get("structure"))
        if not issubclass(type(self._fitted), kind):
            raise ValueError(f"its structure is not {kind.__name__}")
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
