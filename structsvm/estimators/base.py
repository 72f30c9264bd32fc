"""What every estimator does with a structure: fit it, certify the fit, and save it."""

import contextlib
import copy
import math
import warnings
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from structsvm.arrays import Floats, Ints
from structsvm.core.examples import sample_weights
from structsvm.core.problem import Problem
from structsvm.core.structure import Structure
from structsvm.estimators import parameters
from structsvm.estimators.kernel_choice import apply_kernel, cache_bytes, restored_weights
from structsvm.estimators.progress import progress
from structsvm.interface.backend import Backend
from structsvm.interface.built_in import backend_for
from structsvm.io.atomic import PathLike
from structsvm.persistence.checkpoint import Checkpoint
from structsvm.persistence.model_file import write_model
from structsvm.persistence.structures import plain
from structsvm.solvers import SOLVERS, DualMarginals, has_marginals, marginals_layout, restored_state, saved_state
from structsvm.solvers.hard_margin import HardMarginRun
from structsvm.solvers.run import Run, Settings, Start, total_slack
from structsvm.weights.kernel_space import KernelSpace
from structsvm.weights.kernels import KernelWeights
from structsvm.weights.penalty import penalty_from_norm

CERTIFICATE = ("primal_", "dual_", "gap_", "certificate_", "converged_", "n_iter_", "history_")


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
        kind = next(cls for cls in type(self).__mro__ if cls.__module__.startswith("structsvm."))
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


class StructureEstimator(Saveable):
    """An estimator that trains one structure with one of the solvers."""

    C: Any
    solver: Any
    rescaling: Any = "margin"
    tol: Any
    max_iter: Any
    max_time: Any
    warm_start: Any
    callback: Any
    n_jobs: Any
    verbose: Any
    random_state: Any
    kernel: Any = "linear"
    cache_size: Any

    _backend: Backend
    _coef: Any  # a flat vector, or `KernelWeights`
    _warns = True
    _marginals: Any = None
    # The solver's last state, and the fingerprint and rescaling of the problem that it belongs to.
    _solver_state: tuple[Any, Any, Any] = (None, None, None)

    def __sklearn_is_fitted__(self) -> bool:
        return "_coef" in vars(self)

    @property
    def structure_(self) -> Any:
        """The fit's own copy of the structure, initialised from the training set."""
        check_is_fitted(self)
        return self._backend.structure

    @property
    def marginals_(self) -> Any:
        """For each training example, the marginals of its parts at the dual solution."""
        check_is_fitted(self)
        if self._marginals is None:
            raise AttributeError(
                "marginals_ comes from a fit with margin rescaling by a solver other than 'cutting_plane', "
                "and is not kept in a model file"
            )
        return self._marginals

    @property
    def support_(self) -> Ints:
        """Under a kernel: the training rows, counted over all examples, that the model keeps."""
        check_is_fitted(self)
        if not isinstance(self._coef, KernelWeights):
            raise AttributeError("support_ needs a kernel: a linear model keeps only its weights")
        return self._coef.expansion.support.ids

    def _linear_coef(self, name: str = "coef_") -> Floats:
        check_is_fitted(self)
        if isinstance(self._coef, KernelWeights):
            raise AttributeError(f"{name} needs the linear kernel: under another, the weights are not explicit")
        return self._coef

    def _squared_norm(self) -> float:
        if isinstance(self._coef, KernelWeights):
            return self._coef.squared_norm + float(self._coef.rest @ self._coef.rest)
        return float(self._coef @ self._coef)

    def _fit(self, structure: Structure, X: Any, Y: Any, sample_weight: Any) -> None:
        solve = SOLVERS[parameters.one_of("solver", self.solver, SOLVERS)]
        costs = self._costs(sample_weight, len(Y))
        settings, backend = self._settings(), backend_for(_own_copy(structure))
        problem = backend.learn(X, Y)
        apply_kernel(self, backend, problem, costs)
        start, kind = self._start(backend, problem), HardMarginRun if math.inf == self.C else Run
        with progress(settings.tol) if self.verbose else contextlib.nullcontext() as show:

            def after_pass(run: Run) -> Any:
                if checkpoint is not None:
                    checkpoint.after_pass(key, run)
                return self._after_pass(backend, show, run)

            run, checkpoint = kind(problem, costs, settings, after_pass), Checkpoint.current
            if checkpoint is not None:
                start = checkpoint.resume(key := checkpoint.key(run, self.solver), run) or start
            run.show_early = show
            state = run.drive(solve, start)
        if checkpoint is not None:
            checkpoint.keep(key, run, state)
        run.snapshot = lambda: None  # it holds the solver's working memory
        self._adopt(backend, run)
        self._solver_state = (saved := saved_state(state), problem.fingerprint(), settings.rescaling)
        if saved and has_marginals(saved) and settings.rescaling == "margin":
            self._marginals = DualMarginals(saved, marginals_layout(problem), backend.marginals)
        if self._warns:
            _warn_if_short(run)

    def _objective(self, X: Any, Y: Any, sample_weight: Any) -> float:
        costs, problem = self._costs(sample_weight, len(Y)), self._backend.bind(X, Y)
        if isinstance(self._coef, KernelWeights):
            problem.use(KernelSpace(problem.space, self._coef.expansion.kernel, cache_bytes(self)))
        weights, n_jobs = problem.space.from_coef(self._coef), parameters.n_threads(self.n_jobs)
        slack = total_slack(problem, costs, weights, self.rescaling, n_jobs)
        return self._value(self._squared_norm(), slack, C=1.0)

    def _value(self, squared_norm: float, slack: float, C: float | None = None) -> float:
        """Return the primal objective. `C` is what `slack` has yet to be multiplied by."""
        if math.inf == self.C:
            return penalty_from_norm(squared_norm) if slack <= 1e-9 * max(1.0, squared_norm) else math.inf
        return float(penalty_from_norm(squared_norm) + (C or self.C) * slack)

    def _costs(self, sample_weight: Any, n_examples: int) -> Floats:
        """With C = inf, a weight only says whether its example counts."""
        C, weights = parameters.positive("C", self.C, allow_inf=True), sample_weights(sample_weight, n_examples)
        return np.sign(weights) if math.inf == C else C * weights

    def _settings(self) -> Settings:
        if self.callback is not None and not callable(self.callback):
            raise ValueError(f"callback must be a function of the model, or None; got {self.callback!r}")
        max_time = math.inf if self.max_time is None else self.max_time
        return Settings(
            tol=parameters.positive("tol", self.tol, allow_zero=True),
            max_iter=parameters.whole("max_iter", self.max_iter),
            max_time=parameters.positive("max_time", max_time, allow_inf=True),
            rescaling=parameters.one_of("rescaling", self.rescaling, ("margin", "slack")),
            n_jobs=parameters.n_threads(self.n_jobs),
            seed=parameters.seed(self.random_state),
        )

    def _start(self, backend: Backend, problem: Problem) -> Start | None:
        if not parameters.flag("warm_start", self.warm_start) or not self.__sklearn_is_fitted__():
            return None
        (state, fingerprint, rescaling), space = self._solver_state, problem.space
        state = state if rescaling == self.rescaling and problem.matches(fingerprint) else None
        if isinstance(self._coef, KernelWeights):
            if state is not None and isinstance(space, KernelSpace):
                return Start(space.resumed(self._coef), restored_state(state, problem))
        elif space.linear and (coef := backend.adopt(self._backend, self._coef)) is not None:
            return Start(space.from_coef(coef), restored_state(state, problem))
        linear = space.linear and not isinstance(self._coef, KernelWeights)
        changed = "the labels or features have" if linear else "the kernel, or the data that it needs, has"
        warnings.warn(f"warm_start: {changed} changed, so the fit starts afresh", stacklevel=4)
        return None

    def _after_pass(self, backend: Backend, show: Callable[[Any], None] | None, run: Run) -> Any:
        if show is not None:
            show(run.history[-1])
        if self.callback is None:
            return False
        so_far = copy.copy(self)
        so_far._adopt(backend, run)
        return self.callback(so_far)

    def _adopt(self, backend: Backend, run: Run) -> None:
        """Become the model that a run has found so far."""
        self._backend, self._coef = backend, run.space.to_coef(run.weights)
        (self.dual_, self.primal_), self.gap_ = run.bracket, run.gap
        self.certificate_, self.converged_ = run.problem.certificate, run.converged
        self.n_iter_, self.history_ = run.n_iter, list(run.history)
        self._marginals, self._solver_state = None, (None, None, None)

    def _weights_from(self, backend: Backend, coef: Any, supplied: dict[str, Any] | None = None) -> None:
        """Take weights from a model file."""
        self._backend, self._coef = backend, restored_weights(coef, backend, (supplied or {}).get("kernel"))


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
