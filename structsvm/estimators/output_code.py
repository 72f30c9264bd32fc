"""`OutputCodeSVM`: many classes through binary tasks."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.utils.multiclass import check_classification_targets

from structsvm.arrays import Array, Floats, Ints, Matrix, Output, read_only
from structsvm.core.calibration import Case
from structsvm.core.posterior import Posterior
from structsvm.docstrings import documented
from structsvm.estimators import parameters
from structsvm.estimators.base import OF_INPUTS
from structsvm.estimators.decoding import Decoding
from structsvm.estimators.flat import FlatClassifier
from structsvm.pickling import public
from structsvm.structures.codes import min_distance
from structsvm.structures.labels import verdicts
from structsvm.structures.output_code import OutputCode
from structsvm.terms import CERTIFICATE, CODES, LABELLING, MATRIX, METHODS, SOLVER
from structsvm.training.examples import Examples
from structsvm.training.local import OnOneMachine
from structsvm.training.loss_weights import ClassWeights
from structsvm.training.tasks import SeparateTasks, by_class


@public()
@documented(CODES, SOLVER, LABELLING, methods=MATRIX + METHODS, attributes=CERTIFICATE)
@dataclass(eq=False, repr=False)
class OutputCodeSVM(FlatClassifier):
    """Classify through a code matrix, which has a row per class and a column per binary task.

    Parameters
    ----------
    decoding : {"hinge", "vote", "margin", "logistic", "exponential"} or callable
        A loss of an array of margins. The class of least `sum_j loss(code[y, j] * f_j(x))` wins, and
        `decision_function` is minus that sum. It may be changed after the fit.
    joint : bool
        If False, each task is a binary SVM, and the certificate is for the sum of their objectives. If True,
        they train together as the structure `OutputCode`, for "margin" decoding.
    random_state : int, generator or None
        Seeds a random code, and the order of the examples.

    Attributes
    ----------
    classes_ : array
        The labels, sorted.
    code_ : array of shape (classes, tasks)
        The code matrix.
    min_distance_ : float
        The least `sum_j (1 - code[a, j] * code[b, j]) / 2` between two rows.
    task_losses_ : array of shape (tasks,)
        Each task's total hinge loss on the training set. An example that a task leaves out counts 1.
    error_bound_ : float
        A bound on the number of training errors under `decoding`. It is NaN for "margin", which has none.
    coef_ : array of shape (tasks, features)
        The weights, with the linear kernel.
    intercept_ : array of shape (tasks,)
        Those of the constant feature.

    Examples
    --------
    >>> from structsvm import OutputCodeSVM
    >>> model = OutputCodeSVM("all_pairs").fit([[0], [1], [2]], ["a", "b", "c"])
    >>> model.code_.tolist()
    [[1, 1, 0], [-1, 0, 1], [0, -1, -1]]
    """

    code: Any = "one_vs_all"
    decoding: str | Callable[[Floats], Floats] = "hinge"
    joint: bool = False
    _: KW_ONLY
    C: float = 1.0
    l1: float = 0.0
    class_weight: str | ClassWeights | None = None
    n_tasks: int | None = None
    cost: str = "zero_one"
    fit_intercept: bool = True
    solver: str = "marginal_dual"

    _plain_attributes = (*OF_INPUTS, "task_losses_", "error_bound_", "calibrated_decoding_")
    _structure_types = (OutputCode,)

    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Train on a dense or sparse (examples, features) matrix."""
        with self._fitting():
            X, y = self._training_data(X, y)
            check_classification_targets(y)
            parameters.check(self, "joint")
            settings, decoding = self.solver_settings(), Decoding(self.decoding)
            examples = Examples.of(X, y, sample_weight)
            structure = OutputCode(
                self.code,
                cost=self.cost,
                n_tasks=self.n_tasks,
                fit_intercept=self.fit_intercept,
                random_state=settings.seed,
            )
            kind = OnOneMachine if self.joint else SeparateTasks
            self._train(kind(structure, examples, self._objective()), settings)
            self.calibrated_decoding_ = self._decoding_name()
            margins = self._margins(X, y)
            self.task_losses_ = examples.weights @ Decoding("hinge").loss(margins)
            self.error_bound_ = decoding.error_bound(margins, examples.weights, self.min_distance_)
        return self

    def calibrate(self, X: Any, y: Any) -> Self:
        """Fit the temperature of `predict_proba` on held-out examples, for the present `decoding`."""
        X, y = self._test_data(X, y)
        self.model_ = self.model_.calibrated(X, y, self._judge, self._n_threads())
        self.calibrated_decoding_ = self._decoding_name()
        return self

    @property
    def code_(self) -> Ints:
        return read_only(self.structure_.code_)

    @property
    def min_distance_(self) -> float:
        return min_distance(self.code_)

    def task_scores(self, X: Any) -> Floats:
        """Return the (examples, tasks) outputs of the binary tasks."""
        return self._posterior(X).scores()

    def predict(self, X: Any) -> Array:
        """Return the class whose row of the code is nearest to the outputs of the tasks."""
        best = self._class_scores(X).argmax(axis=1)
        return self.classes_[best]

    def objective(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Return the primal objective of the weights on a data set."""
        X, y = self._test_data(X, y)
        examples, objective = Examples.of(X, y, sample_weight), self._objective()
        if self.joint:
            return self._objective_on(examples)
        slacks = Decoding("hinge").loss(self._margins(examples.X, examples.Y)) * (self._signs_of(examples.Y) != 0)
        weights = by_class(examples, objective, self.model_)[0].weights
        l1_norm = float(np.abs(self.model_.coef).sum()) if objective.l1 else 0.0
        return objective.value(self.model_.scorer.squared_norm, l1_norm, objective.costs(weights) @ slacks.sum(axis=1))

    def _judge(self, posterior: Posterior, Y: Sequence[Output]) -> Iterable[Case]:
        structure = posterior.decoder.structure
        scores = -Decoding(self.decoding).class_losses(posterior.scores(), structure.code_)
        right = verdicts(Y, structure.label_set_.array[scores.argmax(axis=1)].tolist(), None)
        return [(np.array(right, bool), lambda temperature: softmax(scores / temperature, axis=1).max(axis=1))]

    def _class_scores(self, X: Any) -> Floats:
        return -Decoding(self.decoding).class_losses(self.task_scores(X), self.code_)

    def _probabilities(self, X: Any) -> Floats:
        temperature = self._posterior(X).honest_temperature
        if self.calibrated_decoding_ != self._decoding_name():
            raise ValueError(
                f"the probabilities are calibrated for {self.calibrated_decoding_} decoding: calibrate again"
            )
        return softmax(self._class_scores(X) / temperature, axis=1)

    def _decoding_name(self) -> str:
        return repr(self.decoding) if isinstance(self.decoding, str) else "your own"

    def _signs_of(self, y: Array) -> Ints:
        """Return the row of the code that each label has."""
        return self.code_[self.structure_.label_set_.encode(list(y))]

    def _margins(self, X: Matrix, y: Array) -> Floats:
        return self.model_.posterior(X, n_jobs=self._n_threads()).scores() * self._signs_of(y)
