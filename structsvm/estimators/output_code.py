"""`OutputCodeSVM`: many classes through binary tasks."""

import time
import warnings
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.multiclass import check_classification_targets

from structsvm.arrays import Array, Floats, Ints, Matrix
from structsvm.core.batches import map_batches
from structsvm.core.examples import sample_weights
from structsvm.estimators import parameters
from structsvm.estimators.decoding import Decoding
from structsvm.estimators.flat import FlatClassifier
from structsvm.estimators.kernel_choice import cache_bytes, chosen_kernel, is_linear
from structsvm.estimators.multiclass import MulticlassSVM
from structsvm.estimators.progress import note
from structsvm.pickling import public
from structsvm.structures.codes import min_distance
from structsvm.structures.output_code import OutputCode
from structsvm.weights.kernels import Expansion, KernelWeights

_SHARED = ("fit_intercept", "kernel", "degree", "gamma", "coef0", "solver", "tol", "max_iter")


class _Task(MulticlassSVM):
    _warns = False  # the whole model warns once


@public()
@dataclass(eq=False, repr=False)
class OutputCodeSVM(FlatClassifier):
    """Classify through a code matrix, which has a row per class and a column per binary task.

    Parameters
    ----------
    code, n_tasks, cost
        As for `OutputCode`. The rows of a matrix follow `classes_`; `cost` is for joint training.
    decoding : {"hinge", "vote", "margin", "logistic", "exponential"} or callable
        A loss of an array of margins. The class of least `sum_j loss(code[y, j] * f_j(x))` wins, and
        `decision_function` is minus that sum.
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

    code: Any = "one_vs_all"
    decoding: str | Callable[[Floats], Floats] = "hinge"
    joint: bool = False
    _: KW_ONLY
    C: float = 1.0
    n_tasks: int | None = None
    cost: str = "zero_one"
    fit_intercept: bool = True
    solver: str = "marginal_dual"

    warm_start, callback, _structure_type = False, None, OutputCode

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on a dense or sparse (examples, features) matrix."""
        with self._all_or_nothing():
            X, y = self._training_data(X, y)
            check_classification_targets(y)
            parameters.check(self, "C", "joint", "random_state")
            decoding, weights = Decoding(self.decoding), sample_weights(sample_weight, len(y))
            options: dict[str, Any] = {name: getattr(self, name) for name in ("cost", "n_tasks", "fit_intercept")}
            structure = OutputCode(self.code, random_state=parameters.seed(self.random_state), **options)
            if self.joint:
                self._fit(structure, X, y, weights)
            else:
                self._fit_separately(structure, X, y, weights)
            margins = self._margins(X, y)
            self.task_losses_ = weights @ Decoding("hinge").loss(margins)
            self.error_bound_ = decoding.error_bound(margins, weights, self.min_distance_)
        return self

    @property
    def code_(self) -> Ints:
        return self.structure_.code_

    @property
    def min_distance_(self) -> float:
        return min_distance(self.code_)

    def task_scores(self, X: Any) -> Floats:
        """Return the (examples, tasks) outputs of the binary tasks."""
        return super()._class_scores(X)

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
        outputs = self._fitted.column_scores(X, self._coef, self._n_threads())
        return outputs * self.code_[self.structure_.label_set_.encode(list(y))]

    def _fit_separately(self, structure: OutputCode, X: Matrix, y: Any, weights: Floats) -> None:
        """The binary SVM at C is two classes at C / 2, whose weights are half of its own, and opposite."""
        began, settings, C = time.perf_counter(), self._settings(), float(self.C)
        structure.initialize(X, y)
        signs = structure.code_[structure.label_set_.encode(list(y))]
        shared = {name: getattr(self, name) for name in _SHARED}
        kernel = None if is_linear(self) else chosen_kernel(self, X, weights, bool(self.fit_intercept))
        if kernel is not None:
            kernel.check(points := kernel.points(structure.feature_encoders_[0].encode([X]).matrix))
            shared |= {"gamma": kernel.gamma, "cache_size": cache_bytes(self) / 2**20}

        def train(task: int, _: int) -> tuple[Ints, _Task | None]:
            if not len(rows := np.flatnonzero(signs[:, task] * weights)):
                return rows, None
            time_left = max(began + settings.max_time - time.perf_counter(), 1e-9)
            model = _Task(C / 2, labels=[-1, 1], max_time=time_left, random_state=settings.seed, **shared)
            try:
                own = X[rows][:, rows] if self.kernel == "precomputed" else X[rows]
                model._fit(model._structure(), own, signs[rows, task], weights[rows])  # the data is checked already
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
        self._fitted, self._coef, self._marginals_layout = structure, table.ravel(), None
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
        return super()._state() | {"task_losses": self.task_losses_, "error_bound": self.error_bound_}

    def _restore(self, state: dict[str, Any], supplied: dict[str, Any]) -> None:
        super()._restore(state, supplied)
        self.task_losses_, self.error_bound_ = state["task_losses"], state["error_bound"]
