"""A subclass of a built-in structure either works as its base does, or is refused by name."""

import numpy as np
import pytest
import toys
from oracles import assert_agrees, chain_phi, hamming, labellings, random_chains, solve_qp
from pairs import CASES

from structsvm import StructuredSVM, StructureError
from structsvm.structures import Chain, Multiclass, OutputCode, Parse

X, Y = random_chains(0)
PARTLY = [np.where(np.arange(len(y)) == 1, -1, y) for y in Y]


class Initialised(Chain):
    def initialize(self, X, Y):
        super().initialize(X, Y)


@pytest.mark.parametrize(
    ("params", "options", "truths"),
    [({}, {}, Y), ({"unknown": -1}, {}, PARTLY), ({"hidden_states": 2}, {}, Y), ({}, {"class_weight": "balanced"}, Y)],
)
def test_an_initialize_that_calls_super_changes_nothing(params, options, truths):
    ours, base = (StructuredSVM(kind(**params), **options).fit(X, truths) for kind in (Initialised, Chain))
    assert np.array_equal(ours.coef_, base.coef_)
    assert ours.n_iter_ == base.n_iter_


def test_such_a_subclass_is_decoded_by_the_batch(monkeypatch):
    monkeypatch.delattr("structsvm.core.parts.search_each")
    monkeypatch.delattr("structsvm.core.decoders.OneByOne")
    assert len(StructuredSVM(Initialised()).fit(X, Y).predict(X)) == len(X)


def test_its_own_features():
    class Squared(Chain):
        def part_features(self, x):
            return super().part_features(x**2)

    model = StructuredSVM(Squared(), tol=1e-5).fit(X, Y)
    assert_agrees(model, *solve_qp([x**2 for x in X], Y, chain_phi(3), hamming, labellings(3), 1.0))


def test_its_own_losses():
    class Ordinal(Multiclass):
        def cell_losses(self, x, y):
            return [abs(np.arange(3.0) - y)[None]]

    rows, classes = toys.random_classes(0)
    model = StructuredSVM(Ordinal(fit_intercept=False), tol=1e-6).fit(rows, classes)
    oracle = toys.Classes()
    assert_agrees(model, solve_qp(rows, classes, oracle.joint_feature, oracle.loss, oracle.candidates, 1.0)[0])


def test_its_own_forbidden_cells():
    class NeverLast(Chain):
        def forbidden_cells(self, x):
            last = np.arange(len(x))[:, None] == len(x) - 1
            return [last & (np.arange(3) == 0), None]

    def outputs(x):
        return [y for y in labellings(3)(x) if not y or y[-1]]

    truths = [np.r_[y[:-1], np.maximum(y[-1:], 1)] for y in Y]
    model = StructuredSVM(NeverLast(), tol=1e-5).fit(X, truths)
    assert_agrees(model, *solve_qp(X, truths, chain_phi(3), hamming, outputs, 1.0))


@pytest.mark.parametrize("method", ["decode", "loss_augmented_decode", "output", "cells", "ruled_out_cells"])
def test_a_method_that_would_be_passed_over_is_refused(method):
    subclass = type("Mine", (Chain,), {method: lambda self, *arguments: getattr(Chain, method)(self, *arguments)})
    with pytest.raises(StructureError, match=rf"Mine\.{method} would be passed over by \w+\.\w*batch"):
        StructuredSVM(subclass()).fit(X, Y)


def test_a_loss_that_the_decoder_would_not_see_is_refused():
    class Doubled(Chain):
        def loss(self, y, y_hat):
            return 2 * super().loss(y, y_hat)

    with pytest.raises(StructureError, match=r"Doubled\.loss gives .* state the loss in cell_losses"):
        StructuredSVM(Doubled()).fit(X, Y)


@pytest.mark.parametrize("method", ["initialize", "blocks", "part_features"])
@pytest.mark.parametrize("name", [name for name, case in CASES.items() if "structsvm" in case.structure.__module__])
def test_an_override_that_calls_super_keeps_the_optimum(name, method):
    case, base = CASES[name], type(CASES[name].structure)
    subclass = type("Mine", (base,), {method: lambda self, *arguments: getattr(base, method)(self, *arguments)})
    ours = StructuredSVM(subclass(**case.structure.get_params()), tol=1e-5).fit(case.X, case.Y)
    theirs = StructuredSVM(case.structure, tol=1e-5).fit(case.X, case.Y)
    assert ours.primal_ == pytest.approx(theirs.primal_, rel=1e-4)
    assert ours.score(case.X, case.Y) == theirs.score(case.X, case.Y)


def test_a_codes_forbidden_cell_rules_out_the_classes_that_use_it():
    class NotFirstTask(OutputCode):
        def forbidden_cells(self, x):
            return [np.array([[x[0] > 50, False, False]])]

    model, x = StructuredSVM(NotFirstTask("all_pairs")).fit(*toys.random_classes(0)), np.array([99.0, 0.0])
    (allowed,) = np.flatnonzero(model.structure_.code_[:, 0] == 0)
    assert model.predict([x]) == [allowed]
    assert [label for label, _ in model.k_best(x, 3)] == [allowed]


@pytest.mark.parametrize(
    ("base", "method"), [(OutputCode, "cell_losses"), (Parse, "cell_losses"), (Parse, "forbidden_cells")]
)
def test_a_table_that_would_be_ignored_is_refused(base, method):
    case, subclass = CASES[f"`{base.__name__}`"], type("Mine", (base,), {method: lambda self, *arguments: None})
    with pytest.raises(StructureError, match=rf"Mine\.{method} would be passed over"):
        StructuredSVM(subclass()).fit(case.X, case.Y)
