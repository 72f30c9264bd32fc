"""An output code whose binary tasks are trained one by one."""

import dataclasses
import time
from collections import Counter
from collections.abc import Iterator

import numpy as np

from structsvm.arrays import Floats, Ints
from structsvm.core.batches import map_batches
from structsvm.core.decoders import decoder_of
from structsvm.core.model import Certificate, Model
from structsvm.solvers.run import Settings
from structsvm.structures.multiclass import Multiclass
from structsvm.structures.output_code import OutputCode
from structsvm.training.examples import Examples
from structsvm.training.local import OnOneMachine, own_copy
from structsvm.training.loss_weights import ClassWeights, class_weights
from structsvm.training.objective import Objective
from structsvm.training.progress import note
from structsvm.training.rehearsal import Rehearsal, folds, without
from structsvm.training.stages import seed_of
from structsvm.training.train import Fit, Solution, Trainable, Watch, train
from structsvm.weights.kernels import Expansion, Kernel
from structsvm.weights.scorers import DenseWeights, KernelWeights, Scorer


class SeparateTasks(Trainable):
    """A code's binary SVMs. Each is two classes at half its C and l1, with opposite halves of its weights."""

    has_passes = False

    def __init__(self, structure: OutputCode, examples: Examples, objective: Objective) -> None:
        self.decoder = decoder_of(own_copy(structure))
        self._examples, by_label = by_class(examples, objective, None)
        self.class_weights = by_label if isinstance(objective.class_weight, str) else None
        self._rows = self.decoder.learn(examples.X, examples.Y).rows[0].matrix
        self._objective = dataclasses.replace(objective, C=objective.C / 2, l1=objective.l1 / 2, class_weight=None)
        self.n_counted = int(np.count_nonzero(self._examples.weights))
        self._signs = self.decoder.structure.code_[self.decoder.structure.label_set_.encode(list(examples.Y))]
        self._kernel: Kernel | None = None
        if objective.kernel is not None:  # all the tasks share one kernel
            self._kernel = objective.kernel.for_rows(examples.X, examples.weights, bool(structure.fit_intercept))
            self._kernel.check(self._kernel.points(self._rows))
            shared = dataclasses.replace(objective.kernel, gamma=self._kernel.gamma)
            self._objective = dataclasses.replace(self._objective, kernel=shared)

    def solve(self, settings: Settings, start: Fit | None, watch: Watch) -> Solution:
        began = time.perf_counter()
        tasks = self._solved(self._examples.weights, settings)
        certificates = [model.certificate for _, model in tasks if model is not None]
        certificate = _summed(certificates, settings.tol, time.perf_counter() - began)
        shortfall = (
            f"The fit has a gap of {certificate.gap:.3g}, above tol={settings.tol:g}: "
            f"{sum(not each.converged for each in certificates)} tasks stopped at max_iter or max_time. "
            "Raise those or tol, or scale the features."
        )
        return Solution(self._joined(tasks), certificate, shortfall=None if certificate.converged else shortfall)

    def rehearsals(self, settings: Settings) -> Iterator[Rehearsal]:
        for fold in folds(self._examples.weights, settings.seed):
            tasks = self._solved(without(self._examples.weights, fold), dataclasses.replace(settings, verbose=False))
            yield Rehearsal(self._joined(tasks), list(map(self._examples.run, fold)))

    def _solved(self, weights: Floats, settings: Settings) -> list[tuple[Ints, Model | None]]:
        """Return each task's rows and model, for the examples that have a weight."""
        began, signs = time.perf_counter(), self._signs
        alone = dataclasses.replace(settings, n_jobs=1, seed=seed_of(settings.seed), verbose=False)

        def solve_task(task: int, _: int) -> tuple[Ints, Model | None]:
            rows = np.flatnonzero(signs[:, task] * weights)
            if not len(rows):
                return rows, None
            time_left = max(began + settings.max_time - time.perf_counter(), 1e-9)
            own = dataclasses.replace(alone, max_time=time_left)
            try:
                model = train(self._task(rows, signs[rows, task]), own, warns=False).model
            except ValueError as error:
                raise ValueError(f"task {task}, with its examples numbered from 0: {error}") from None
            if settings.verbose:
                note(f"task {task + 1} of {signs.shape[1]}: {len(rows):,} examples, gap {model.certificate.gap:.2%}")
            return rows, model

        return map_batches(solve_task, signs.shape[1], 1, settings.n_jobs)

    def _task(self, rows: Ints, signs: Ints) -> Trainable:
        X = self._examples.X[rows]
        if self._kernel is not None and self._kernel.kind == "precomputed":
            X = X[:, rows]
        structure = Multiclass([-1, 1], fit_intercept=self.decoder.structure.fit_intercept)
        return OnOneMachine(structure, Examples(X, signs, self._examples.weights[rows]), self._objective)

    def _joined(self, tasks: list[tuple[Ints, Model | None]]) -> Scorer:
        """Return the tasks' weights side by side."""
        blocks, squared_norm = self.decoder.blocks(), 0.0
        table = np.zeros((blocks[0].n_features if self._kernel is None else len(self._examples), len(tasks)))
        for task, (rows, model) in enumerate(tasks):
            if model is not None and isinstance(model.scorer, KernelWeights):
                table[rows[model.scorer.expansion.support.ids], task] = model.scorer.expansion.coefs @ [-1, 1]
                squared_norm += 2 * model.scorer.squared_norm
            elif model is not None:
                table[:, task] = model.coef.reshape(-1, 2) @ [-1, 1]
        if self._kernel is None:
            return DenseWeights(blocks, table.ravel())
        support = np.flatnonzero(table.any(axis=1))
        expansion = Expansion(self._kernel, self._kernel.points(self._rows).take(support), table[support])
        return KernelWeights(blocks, expansion, squared_norm, np.empty(0))


def by_class(examples: Examples, objective: Objective, fitted: Model | None) -> tuple[Examples, ClassWeights | None]:
    """Return the examples with their classes' weights in their own, and those weights."""
    if objective.class_weight is None:
        return examples, None
    labels = np.asarray(examples.Y).tolist()
    by_label = class_weights(objective.class_weight, Counter(labels), fitted)
    weights = examples.weights * [by_label.get(label, 1.0) for label in labels]
    if not weights.any():
        raise ValueError("the weight is zero for every example, once class_weight is applied")
    return dataclasses.replace(examples, weights=weights), by_label


def _summed(tasks: list[Certificate], tol: float, seconds: float) -> Certificate:
    primal, dual = 2 * sum(each.primal for each in tasks), 2 * sum(each.dual for each in tasks)
    gap = sum(2 * each.gap * each.primal for each in tasks) / (primal or 1.0)
    n_iter = max(each.n_iter for each in tasks)
    entry = {"iteration": n_iter, "seconds": seconds, "primal": primal, "dual": dual, "gap": gap}
    return Certificate(primal, dual, gap, "exact", bool(gap <= tol), n_iter, (entry,))
