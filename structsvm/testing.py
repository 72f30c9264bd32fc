"""The contract as a suite of tests, which a structure's own tests inherit."""

import math
import pickle
import tempfile
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from unittest import SkipTest

import numpy as np
from numpy.testing import assert_allclose, assert_equal
from scipy.special import entr, softmax
from sklearn.base import clone

from structsvm.arrays import Input, Output
from structsvm.core.checker import check_structure
from structsvm.core.decoders import decoder_of
from structsvm.core.parts import PartStructure
from structsvm.core.structure import Structure, dot, implements
from structsvm.docstrings import documented
from structsvm.estimators.structured import StructuredSVM
from structsvm.persistence.checkpoint import Checkpoint
from structsvm.persistence.loading import load

__all__ = ["StructureContract"]


@documented()
class StructureContract:
    """Tests that any structure should pass. In a test file, subclass this and set `structure`, `X` and `Y`.

    Keep the examples few and small. The tests that compare with enumeration need `outputs`, or `candidates` in the
    structure, and are skipped otherwise.
    """

    structure: Structure
    X: Any
    Y: Any
    C: float = 0.5

    def outputs(self, x: Input) -> Iterable[Any]:
        """Return every feasible output for an input, each once.

        Parameters
        ----------
        x : object
            One input.
        """
        if not implements(self.structure, "candidates"):
            raise SkipTest("enumeration needs outputs(x)")
        return self.fitted().structure_.candidates(x)

    def fitted(self, **params: Any) -> StructuredSVM:
        """Return a model of the examples.

        Parameters
        ----------
        **params
            Those of the `StructuredSVM`.
        """
        return StructuredSVM(self.structure, self.C, tol=1e-3).set_params(**params).fit(self.X, self.Y)

    def test_the_methods_agree(self) -> None:
        check_structure(self.structure, self.X, self.Y, n_trials=1)

    def test_predictions_are_the_best_outputs(self) -> None:
        model = self.fitted()
        for (x, _, _, scores), found in zip(self._enumerated(model), model.predict(self.X)):
            assert_allclose(_score(model, x, found), scores.max(), atol=1e-8)

    def test_the_objective_equals_enumeration(self) -> None:
        model, slack = self.fitted(), 0.0
        for x, y, outputs, scores in self._enumerated(model):
            slack += (scores + [model.structure_.loss_on(x, y, other) for other in outputs]).max() - _score(model, x, y)
        objective = dot(model.coef_, model.coef_) / 2 + self.C * slack
        assert_allclose(model.objective(self.X, self.Y), objective, atol=1e-8)
        assert model.dual_ - 1e-8 <= objective <= model.primal_ + 1e-8

    def test_k_best_equals_enumeration(self) -> None:
        self._needs("candidates", "output_distribution")
        for x, _, _, scores in self._enumerated(model := self.fitted()):
            found = model.k_best(x, 7)
            assert_allclose([score for _, score in found], np.sort(scores)[::-1][:7], atol=1e-8)
            assert_allclose([score for _, score in found], [_score(model, x, y) for y, _ in found], atol=1e-8)

    def test_samples_and_entropy_equal_enumeration(self) -> None:
        """Each output is drawn about as often as it should be: within five standard deviations, and two draws."""
        self._needs_probabilities()
        for x, _, outputs, scores in self._enumerated(model := self.fitted()):
            chances, n = softmax(scores / (model.temperature_ or 1.0)), 400
            assert_allclose(model.entropy(x), entr(chances).sum(), atol=1e-7)
            drawn = Counter(_spelled(y) for y in model.sample(x, n))
            counts = np.array([drawn[_spelled(y)] for y in outputs])
            assert counts.sum() == n, "a sample is not among the outputs"
            assert (np.abs(counts - n * chances) <= 5 * np.sqrt(n * chances * (1 - chances)) + 2).all()

    def test_marginals_equal_enumeration(self) -> None:
        self._needs("candidates", "output_distribution", parts=True)
        self._needs_probabilities()
        for x, _, outputs, scores in self._enumerated(model := self.fitted()):
            found = model.model_.posterior([x]).scored(0).marginals()
            expected = [np.zeros_like(table) for table in found]
            for y, probability in zip(outputs, softmax(scores)):
                for block, row, column, *coef in model.structure_.cells(x, y):
                    expected[block][row, column] += probability * math.prod(coef)
            assert_allclose(np.concatenate(found, axis=None), np.concatenate(expected, axis=None), atol=1e-8)

    def test_max_marginals_equal_enumeration(self) -> None:
        """They may be a table for each block, or anything that a part of an output can index."""
        self._needs("candidates", "output_distribution", parts=True)
        for x, _, outputs, scores in self._enumerated(model := self.fitted()):
            found, distribution = model.max_marginals(x), model.model_.posterior([x]).scored(0)
            by_cells, expected = isinstance(found, list), defaultdict[Any, float](lambda: -np.inf)
            for y, score in zip(outputs, scores):
                cells = model.structure_.cells(x, y)
                for part in [tuple(cell[:3]) for cell in cells] if by_cells else distribution.parts(y):
                    expected[part] = max(expected[part], score)
            assert_allclose([_value_at(model, found, part) for part in expected], list(expected.values()), atol=1e-8)
            if by_cells:
                assert sum(np.isfinite(table).sum() for table in found) == len(expected)

    def test_the_solvers_agree(self) -> None:
        _assert_agree(*(self.fitted(solver=name) for name in ("marginal_dual", "cutting_plane", "n_slack")))

    def test_exponentiated_gradient_agrees(self) -> None:
        if not getattr(self.structure, "has_marginals", True):
            raise SkipTest("this needs marginals")
        self._needs("candidates", "output_distribution", "loss_augmented_marginals", parts=True)
        _assert_agree(self.fitted(), self.fitted(solver="exponentiated_gradient", tol=0.02, max_iter=10_000))

    def test_a_kernel_that_is_linear_changes_nothing(self) -> None:
        self._needs("blocks", parts=True)
        _assert_agree(self.fitted(), self.fitted(kernel="poly", degree=1, gamma=1.0, coef0=0.0))

    def test_threads_change_nothing(self) -> None:
        assert_equal(self.fitted(n_jobs=2).primal_, self.fitted().primal_)

    def test_a_warm_start_resumes(self) -> None:
        model = self.fitted(warm_start=True)
        with warnings.catch_warnings(action="error"):
            assert model.set_params(tol=0.01).fit(self.X, self.Y).n_iter_ <= 2

    def test_a_checkpoint_resumes(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            models = []
            for options in ({"callback": lambda _: True}, {}, {}):
                with Checkpoint(Path(folder, "state")):
                    models.append(self.fitted(**options))
        _assert_agree(self.fitted(), *models[1:])
        assert models[2].history_[-1]["iteration"] <= models[1].n_iter_ + 1

    def test_copies_predict_the_same(self) -> None:
        model = self.fitted()
        with tempfile.TemporaryDirectory() as folder:
            model.save(path := Path(folder, "model"))
            copies = [load(path, structure=self.structure), pickle.loads(pickle.dumps(model))]
        for copy in [*copies, clone(model).fit(self.X, self.Y)]:
            assert_equal(list(copy.predict(self.X)), list(model.predict(self.X)))
            assert_allclose(copy.objective(self.X, self.Y), model.objective(self.X, self.Y))

    def _needs(self, *methods: str, parts: bool = False) -> None:
        if (parts and not isinstance(self.structure, PartStructure)) or not implements(self.structure, *methods):
            raise SkipTest(f"this needs a {'PartStructure' if parts else 'structure'} with {' or '.join(methods)}")

    def _needs_probabilities(self) -> None:
        if not decoder_of(self.structure).has_probabilities:
            raise SkipTest("this needs a structure with probabilities")

    def _enumerated(self, model: StructuredSVM) -> Iterator[tuple[Any, Any, list[Any], Any]]:
        for x, y in zip(self.X, self.Y):
            outputs = list(self.outputs(x))
            yield x, y, outputs, np.array([_score(model, x, other) for other in outputs])


def _score(model: StructuredSVM, x: Input, y: Output) -> float:
    return dot(model.coef_, model.structure_.joint_feature(x, y))


def _spelled(y: Output) -> str:
    """Return text that is the same for equal outputs, in any container."""
    if isinstance(y, np.ndarray | np.generic):
        y = y.tolist()
    if isinstance(y, str) and len(y) != 1:
        y = list(y)
    if not isinstance(y, list | tuple):
        return repr(y)
    label = y.label() if callable(getattr(y, "label", None)) else ""  # type: ignore[union-attr]
    return f"{label}({' '.join(map(_spelled, y))})"


def _value_at(model: StructuredSVM, table: Any, part: Any) -> float:
    """Return what some max-marginals have for a cell, a bracket, or a node with its label."""
    if isinstance(table, list):
        return table[part[0]][part[1:]]
    if isinstance(table, dict):
        return table[part]
    node, label = part
    return np.atleast_2d(table)[node, model.structure_.labels_.index(label)]


def _assert_agree(*models: StructuredSVM) -> None:
    brackets = [(model.dual_, model.primal_) for model in models]
    assert all(model.converged_ for model in models), f"not all of the fits converged: {brackets}"
    assert max(low for low, _ in brackets) <= min(high for _, high in brackets) + 1e-8, f"no overlap: {brackets}"
