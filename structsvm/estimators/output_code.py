"""`OutputCodeSVM`: many classes through binary tasks."""

import time
import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.multiclass import check_classification_targets

from structsvm.arrays import Array, Floats, Ints, Matrix
from structsvm.core.examples import sample_weights
from structsvm.estimators import parameters
from structsvm.estimators.base import StructureEstimator
from structsvm.estimators.decoding import Decoding
from structsvm.estimators.flat import FlatInput
from structsvm.estimators.kernel_choice import chosen_kernel, is_linear, weights_state
from structsvm.estimators.multiclass import MulticlassSVM
from structsvm.estimators.progress import note
from structsvm.interface.built_in import backend_for, map_batches
from structsvm.persistence.structures import restore_structure, structure_state
from structsvm.solvers import SOLVERS
from structsvm.structures.codes import min_distance
from structsvm.structures.output_code import OutputCode, OutputCodeBackend
from structsvm.weights.kernels import Expansion, KernelWeights

_SHARED = ("fit_intercept", "kernel", "degree", "gamma", "coef0", "solver", "tol", "max_iter")


class _Task(MulticlassSVM):
    _warns = False  # the whole model warns once


class OutputCodeSVM(ClassifierMixin, FlatInput, StructureEstimator):
    """Classify through a code matrix, which has a row per class and a column per binary task.

    Parameters
    ----------
    code, n_tasks, cost
        As for `OutputCode`. The rows of a matrix follow `classes_`; `cost` is for joint training.
    decoding : {"hinge", "vote", "margin", "logistic", "exponential"} or callable
        A loss of an array of margins. The class of least `sum_j loss(code[y, j] * f_j(x))` wins.
    joint : bool
        If False, each task is a binary SVM at `C`, and the certificate is for the sum of their objectives.
        If True, they train together as the `OutputCode` structure, for "margin" decoding.

    The other parameters, and the attributes of the certificate, are those of `MulticlassSVM`. Separate tasks
    train on `n_jobs` threads, each with a cache of `cache_size`.

    Attributes
    ----------
    code_, min_distance_
        The matrix, and the least distance between two of its rows.
    task_losses_ : array of shape (tasks,)
        Each task's total hinge loss on the training set. An example that a task leaves out counts 1.
    error_bound_ : float
        A bound on the number of training errors under `decoding`; NaN for "margin", which has none.
    coef_, intercept_ : arrays of shape (tasks, features) and (tasks,)
        With the linear kernel only.
    """

    _backend: OutputCodeBackend
    warm_start, callback = False, None

    def __init__(
        self,
        code: Any = "one_vs_all",
        decoding: str | Callable[[Floats], Floats] = "hinge",
        joint: bool = False,
        *,
        C: float = 1.0,
        n_tasks: int | None = None,
        cost: str = "zero_one",
        fit_intercept: bool = True,
        kernel: str | Callable[[Any, Any], Any] = "linear",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        cache_size: float = 512,
        solver: str = "marginal_dual",
        tol: float = 1e-2,
        max_iter: int = 1000,
        max_time: float | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
        random_state: Any = 0,
    ) -> None:
        self.code = code
        self.decoding = decoding
        self.joint = joint
        self.C = C
        self.n_tasks = n_tasks
        self.cost = cost
        self.fit_intercept = fit_intercept
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.cache_size = cache_size
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on a dense or sparse (examples, features) matrix."""
        with self._all_or_nothing():
            X, y = self._training_data(X, y)
            check_classification_targets(y)
            decoding, weights = Decoding(self.decoding), sample_weights(sample_weight, len(y))
            options: dict[str, Any] = {name: getattr(self, name) for name in ("cost", "n_tasks", "fit_intercept")}
            structure = OutputCode(self.code, random_state=parameters.seed(self.random_state), **options)
            if parameters.flag("joint", self.joint):
                self._fit(structure, X, y, weights)
            else:
                self._fit_separately(structure, X, y, weights)
            margins = self._margins(X, y)
            self.task_losses_ = weights @ Decoding("hinge").loss(margins)
            self.error_bound_ = decoding.error_bound(margins, weights, self.min_distance_)
        return self

    @property
    def classes_(self) -> Array:
        return self.structure_.label_set_.array

    @property
    def code_(self) -> Ints:
        return self.structure_.code_

    @property
    def min_distance_(self) -> float:
        return min_distance(self.code_)

    @property
    def coef_(self) -> Floats:
        return self._task_weights()[:, : self.n_features_in_]

    @property
    def intercept_(self) -> Floats:
        return self._task_weights()[:, self.n_features_in_ :].sum(axis=1)

    def task_scores(self, X: Any) -> Floats:
        """Return the (examples, tasks) outputs of the binary tasks."""
        X = self._test_data(X)
        return self._backend.column_scores(X, self._coef, parameters.n_threads(self.n_jobs))

    def decision_function(self, X: Any) -> Floats:
        """Return minus each class's total loss; with two classes, the second's less the first's."""
        scores = self._class_scores(X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict(self, X: Any) -> Array:
        best = self._class_scores(X).argmax(axis=1)
        return self.classes_[best]

    def objective(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the primal objective of the weights on a data set."""
        X, y = self._test_data(X, y)
        if self.joint:
            return self._objective(X, y, sample_weight)
        included = self.code_[self.structure_.label_set_.encode(list(y))] != 0
        slacks = (Decoding("hinge").loss(self._margins(X, y)) * included).sum(axis=1)
        return self._value(self._squared_norm(), sample_weights(sample_weight, len(y)) @ slacks)

    def _class_scores(self, X: Any) -> Floats:
        return -Decoding(self.decoding).class_losses(self.task_scores(X), self.code_)

    def _margins(self, X: Matrix, y: Array) -> Floats:
        outputs = self._backend.column_scores(X, self._coef, parameters.n_threads(self.n_jobs))
        return outputs * self.code_[self.structure_.label_set_.encode(list(y))]

    def _task_weights(self) -> Floats:
        return self._linear_coef().reshape(-1, self.code_.shape[1]).T

    def _fit_separately(self, structure: OutputCode, X: Matrix, y: Any, weights: Floats) -> None:
        """The binary SVM at C is two classes at C / 2, whose weights are half of its own, and opposite."""
        began, settings, C = time.perf_counter(), self._settings(), parameters.positive("C", self.C, allow_inf=True)
        parameters.one_of("solver", self.solver, SOLVERS)
        structure.initialize(X, y)
        signs = structure.code_[structure.label_set_.encode(list(y))]
        shared = {name: getattr(self, name) for name in _SHARED}
        kernel = None if is_linear(self) else chosen_kernel(self, X, weights, bool(self.fit_intercept))
        if kernel is not None:
            kernel.check(points := kernel.points(structure.feature_encoders_[0].encode([X]).matrix))
            shared |= {"gamma": kernel.gamma, "cache_size": parameters.positive("cache_size", self.cache_size)}

        def train(task: int, _: int) -> tuple[Ints, _Task | None]:
            if not len(rows := np.flatnonzero(signs[:, task] * weights)):
                return rows, None
            time_left = max(began + settings.max_time - time.perf_counter(), 1e-9)
            model = _Task(C / 2, labels=[-1, 1], max_time=time_left, random_state=settings.seed, **shared)
            try:
                model.fit(
                    X[rows][:, rows] if self.kernel == "precomputed" else X[rows], signs[rows, task], weights[rows]
                )
            except ValueError as error:
                raise ValueError(f"task {task}, with its examples numbered from 0: {error}") from None
            if self.verbose:
                note(f"task {task + 1} of {signs.shape[1]}: {len(rows):,} examples, gap {model.gap_:.2%}")
            return rows, model

        trained = map_batches(train, signs.shape[1], 1, settings.n_jobs)
        tasks = {task: (rows, model) for task, (rows, model) in enumerate(trained) if model is not None}
        table = np.zeros((structure.feature_encoders_[0].n_features if kernel is None else len(y), signs.shape[1]))
        for task, (rows, model) in tasks.items():
            if kernel is None:
                table[:, task] = model._coef.reshape(-1, 2) @ [-1, 1]
            else:
                table[rows[model.support_], task] = model._coef.expansion.coefs @ [-1, 1]
        self._backend, self._coef, self._marginals = OutputCodeBackend(structure), table.ravel(), None
        models = [model for _, model in tasks.values()]
        if kernel is not None:
            support = np.flatnonzero(table.any(axis=1))
            expansion = Expansion(kernel, points.take(support), table[support])
            self._coef = KernelWeights(expansion, np.empty(0), 2 * sum(model._squared_norm() for model in models))
        self._sum_certificates(models, time.perf_counter() - began)

    def _sum_certificates(self, models: list[_Task], seconds: float) -> None:
        self.primal_, self.dual_ = (2 * sum(getattr(model, end) for model in models) for end in ("primal_", "dual_"))
        self.gap_ = sum(2 * model.gap_ * model.primal_ for model in models) / (self.primal_ or 1.0)
        self.certificate_, self.converged_ = "exact", bool(self.gap_ <= self.tol)
        self.n_iter_ = max(model.n_iter_ for model in models)
        values = {"primal": self.primal_, "dual": self.dual_, "gap": self.gap_}
        self.history_ = [{"iteration": self.n_iter_, "seconds": seconds} | values]
        if not self.converged_:
            n_short = sum(not model.converged_ for model in models)
            warnings.warn(
                f"The fit has a gap of {self.gap_:.3g}, above tol={self.tol:g}: {n_short} "
                "tasks stopped at max_iter or max_time. Raise those or tol, or scale the features.",
                ConvergenceWarning,
                stacklevel=4,
            )

    def _state(self) -> dict[str, Any]:
        structure = structure_state(self.structure_, self.structure_)
        reports = {"task_losses": self.task_losses_, "error_bound": self.error_bound_}
        return {"input": self._input_state(), "structure": structure, "coef": weights_state(self._coef)} | reports

    def _restore(self, state: dict[str, Any], supplied: dict[str, Any]) -> None:
        self._restore_input(state["input"])
        self._weights_from(backend_for(restore_structure(state["structure"], None)[1]), state["coef"], supplied)
        if not isinstance(self._backend, OutputCodeBackend):
            raise ValueError("its structure is not OutputCode")
        self.task_losses_, self.error_bound_ = state["task_losses"], state["error_bound"]
