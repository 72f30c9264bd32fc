"""Recurrences against a general QP solver, and what a user gets from one. tests/test_contract.py enumerates them."""

import math

import numpy as np
import pytest
from alignment import MOVES, Alignment
from oracles import assert_agrees, chain_phi, hamming, labellings, random_chains, solve_qp
from programs import Apart, Brackets, Labels, Rising, alignments, examples_of, random_inputs
from scipy import sparse
from second_order import SecondOrder
from sklearn.model_selection import GridSearchCV
from taxonomy import Taxonomy

from structsvm import Block, Features, StructuredSVM, StructureError, check_structure, choose, load
from structsvm.core import dynamic_program
from structsvm.inference import hypergraph
from structsvm.structures import Chain

X, Y = random_chains(0)
PHI = chain_phi(3, intercept=False)


def steps(y):
    places = np.cumsum([(0, 0), *(MOVES[move] for move in y)], axis=0).tolist()
    return {(i, j, move) for (i, j), move in zip(places, y)}


def alignment_phi(x, y):
    phi = np.zeros((16, 3))
    for i, j, move in steps(y):
        a, b = "ab$".index((x[0] + "$")[i]), "ab$".index((x[1] + "$")[j])
        phi[[0, 1 + a, 4 + b, 7 + 3 * a + b], list(MOVES).index(move)] += 1
    return phi.ravel()


CASES = {
    "chain": (Labels(), random_inputs([3, 0, 4, 2], 2), PHI, hamming, lambda x: list(labellings(3)(x))),
    "forbidden": (Rising(), random_inputs([4, 1, 3, 5], 2), PHI, hamming, Rising.outputs),
    "spans": (Brackets(), random_inputs([4, 1, 6, 5]), Brackets.phi, Brackets.cost, Brackets.outputs),
    "empty": (Apart(), random_inputs([4, 0, 6, 5], 2), Apart.phi, Apart.cost, Apart.outputs),
    "two inputs": (
        Alignment(),
        [("ab", "ba"), ("", "ab"), ("aab", "b"), ("bab", "aab")],
        alignment_phi,
        lambda y, z: len(steps(z) - steps(y)),
        alignments,
    ),
}


@pytest.mark.parametrize("solver", ["marginal_dual", "cutting_plane", "n_slack", "exponentiated_gradient"])
@pytest.mark.parametrize("case", CASES)
def test_the_optimum_is_that_of_a_qp(case, solver):
    structure, inputs, *oracle = CASES[case]
    (inputs, truths), tol = examples_of(oracle[-1], inputs), 1e-2 if solver == "exponentiated_gradient" else 1e-5
    model = StructuredSVM(structure, 0.7, solver=solver, tol=tol, max_iter=10_000).fit(inputs, truths)
    assert_agrees(model, solve_qp(inputs, truths, *oracle, 0.7)[0])


def test_counts_are_closed_forms():
    def count(structure, x):
        model = StructuredSVM(structure).fit(*examples_of(type(structure).outputs, [x[:3]]))
        derivations = model.model_.posterior([x]).scored(0)
        return hypergraph.count(derivations.graph, derivations.scores)

    assert count(Brackets(), np.ones(13)) == math.comb(24, 12) // 13  # Catalan
    assert count(Apart(), np.ones((10, 2))) == 144  # Fibonacci
    assert count(Rising(), np.zeros((10, 2))) == math.comb(12, 2)


class WithIntercept(Labels):
    def blocks(self):
        return [Block("labels", Features(intercept=True), 3), Block("moves", 1, 9)]


NAMED = [[{f"f{j}": value for j, value in enumerate(row)} for row in x] for x in X]


@pytest.mark.parametrize("inputs", [X, list(map(sparse.csr_array, X)), NAMED], ids=["dense", "sparse", "named"])
def test_any_kind_of_features(inputs, tmp_path):
    class Sized(WithIntercept):
        def size(self, x):
            return x.shape[0] if sparse.issparse(x) else len(x)

    for structure in (WithIntercept(), Sized()):
        model = StructuredSVM(structure, tol=1e-4).fit(inputs, Y)
        assert_agrees(model, *solve_qp(X, Y, chain_phi(3), hamming, labellings(3), 1.0))
        model.save(tmp_path / "model")
        assert load(tmp_path / "model", structure=structure).predict(inputs) == model.predict(inputs)


@pytest.mark.parametrize("options", [{"kernel": "rbf", "gamma": 0.5}, {"kernel": "rbf", "gamma": 2, "C": math.inf}])
def test_kernels_and_hard_margins_equal_the_built_in_chain(options, tmp_path):
    ours, built_in = (
        StructuredSVM(structure, tol=1e-4, **options).fit(X, Y) for structure in (Labels(), Chain(fit_intercept=False))
    )
    assert max(ours.dual_, built_in.dual_) <= min(ours.primal_, built_in.primal_) + 1e-9
    ours.save(tmp_path / "model")
    assert load(tmp_path / "model", structure=Labels()).predict(X) == [list(y) for y in built_in.predict(X)]
    assert ours.predict_marginals(X[0])[0] == pytest.approx(built_in.predict_marginals(X[0]).nodes, abs=0.02)


def test_constraints_equal_enumeration():
    model, x = StructuredSVM(Labels()).fit(X, Y), X[2]
    ranked = sorted(map(list, labellings(3)(x)), key=lambda y: -model.coef_ @ PHI(x, y))
    feasible = [y for y in ranked if y[1] == 2 and y[3] != 1 and (0, 0) not in zip(y, y[1:])]
    limits = {"known": {1: 2}, "allowed": {3: {0, 2}}}
    assert [y for y, _ in model.k_best(x, 100, **limits, forbidden=[(1, 0)])] == feasible
    assert model.predict([x], **{name: [each] for name, each in limits.items()}, forbidden=[(1, 0)]) == feasible[:1]
    assert model.predict_marginals(x, **limits)[0][1] == pytest.approx([0, 0, 1])
    with pytest.raises(ValueError, match="example 1: no output is feasible"):
        model.predict([x, x], allowed=[None, {0: []}])


def test_parameters_can_be_searched():
    paths = ["a/x", "a/y", "b"]
    inputs, truths = np.eye(3).repeat(4, axis=0), np.repeat(paths, 4).tolist()
    grid = {"structure__paths": [paths, [*paths, "b/z"]]}
    search = GridSearchCV(StructuredSVM(Taxonomy(["a"])), grid, cv=[(range(12), range(12))]).fit(inputs, truths)
    assert search.best_score_ == 0
    assert repr(search.best_estimator_.structure) == "Taxonomy(paths=['a/x', 'a/y', 'b'])"


def test_load_refuses_another_structure(tmp_path):
    class Twin(Labels):
        def cells(self, x, y):
            return super().cells(x, y[::-1])

    StructuredSVM(Labels()).fit(X, Y).save(tmp_path / "model")
    for other in (Twin(), SecondOrder([0, 1, 2]), Chain(fit_intercept=False)):
        with pytest.raises(ValueError, match=f"the structure Labels, and the one given is {type(other).__name__}"):
            load(tmp_path / "model", structure=other)


def test_the_recurrence_runs_once_for_each_size(monkeypatch):
    sizes, recurrence = [], Labels.recurrence
    monkeypatch.setattr(Labels, "recurrence", lambda self, n, scores: sizes.append(n) or recurrence(self, n, scores))
    StructuredSVM(Labels()).fit(X, Y).predict(X)
    assert sorted(sizes) == sorted(set(map(len, X)))


def test_a_full_cache_changes_nothing(monkeypatch):
    roomy = StructuredSVM(Labels()).fit(X, Y)
    monkeypatch.setattr(dynamic_program, "_KEPT", 0)
    monkeypatch.setattr(dynamic_program, "_KEPT_IN_A_FIT", 0)
    assert StructuredSVM(Labels()).fit(X, Y).primal_ == roomy.primal_


def test_a_fit_keeps_the_graphs_that_the_structure_has_no_room_for(monkeypatch):
    sizes, recurrence = [], Labels.recurrence
    monkeypatch.setattr(Labels, "recurrence", lambda self, n, scores: sizes.append(n) or recurrence(self, n, scores))
    monkeypatch.setattr(dynamic_program, "_KEPT", 0)
    StructuredSVM(Labels()).fit(X, Y)
    assert sorted(sizes) == sorted(set(map(len, X)))


def test_an_input_past_the_limit_is_refused_before_any_is_decoded(monkeypatch):
    model, short = StructuredSVM(Labels()).fit(X, Y), max(X, key=len)
    inputs = [short] * 300 + [np.tile(short, (500, 1))]
    monkeypatch.setattr(Labels, "max_bytes", 100_000)
    with monkeypatch.context() as patch:
        patch.setattr(Labels, "decode_batch", lambda *_: pytest.fail("the work started"))
        with pytest.raises(StructureError, match=r"example 300: .* too large: .* max_bytes"):
            model.predict(inputs)
    monkeypatch.setattr(Labels, "max_bytes", 10_000_000)
    assert len(model.predict(inputs)[-1]) == len(inputs[-1])


def with_recurrence(recurrence):
    return type("Mine", (Labels,), {"recurrence": lambda self, n, scores: recurrence(self, n, scores)})()


@pytest.mark.parametrize(
    ("recurrence", "message"),
    [
        (lambda self, n, scores: max(scores[0][0]), r"example 0: Mine.recurrence, for size 3: cannot compare"),
        (lambda self, n, scores: scores[0], "must return one score"),
        (lambda self, n, scores: 2 * choose(scores[0]), "cannot multiply"),
        (lambda self, n, scores: -np.inf, "example 0: the recurrence cannot derive the true output"),
    ],
)
def test_a_fit_names_the_fault_in_a_recurrence(recurrence, message):
    with pytest.raises(ValueError, match=message):
        StructuredSVM(with_recurrence(recurrence)).fit(X, Y)


@pytest.mark.parametrize(
    ("recurrence", "message"),
    [
        (lambda self, n, scores: choose([Labels.recurrence(self, n, scores)] * 2), "ambiguous"),
        (lambda self, n, scores: scores[0][:, 0].sum() + scores[1][0, [0] * (n - 1)].sum(), "cannot derive the true"),
    ],
)
def test_the_checker_names_the_fault_in_a_recurrence(recurrence, message):
    with pytest.raises(StructureError, match=message):
        check_structure(with_recurrence(recurrence), X[:1], Y[:1])


def test_a_fit_refuses_a_negative_loss():
    class Inverted(Labels):
        def cell_losses(self, x, y):
            return [np.eye(3)[y], None]

    with pytest.raises(StructureError, match=r"^example 0: the loss of .* is -3"):
        StructuredSVM(Inverted()).fit(X, Y)


def test_the_checker_says_where_a_loss_belongs():
    class Doubled(Labels):
        def loss(self, y, y_hat):
            return 2 * hamming(y, y_hat)

    with pytest.raises(StructureError, match="state the loss in cell_losses"):
        check_structure(Doubled(), X, Y)


def test_a_fit_refuses_a_truth_that_the_recurrence_cannot_derive():
    """Its slack could be negative, which would make the certificate false."""
    inputs, truths = random_inputs([3, 4], 2), [[0], [1, 2]]
    with pytest.raises(StructureError, match="example 1: the recurrence cannot derive the true output"):
        StructuredSVM(Apart()).fit(inputs, truths)
