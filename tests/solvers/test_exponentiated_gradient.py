"""`exponentiated_gradient` on every kind of structure that has exact marginals."""

import itertools

import numpy as np
import pytest
import toys
from networks import FORESTS, dual_of, random_graphs, random_label_sets, solve_dual, written_graph, written_labels
from nltk import Tree
from oracles import assert_agrees, chain_phi, hamming, labellings, primal_value, random_chains, solve_qp
from scipy.special import softmax

from structsvm import StructuredSVM
from structsvm.core.problem import Problem
from structsvm.datasets import load_toy_treebank
from structsvm.grammar import Grammar
from structsvm.structures import Chain, Graph, Multiclass, MultiLabel, Parse

X, Y = random_chains(0, (3, 1, 4, 0, 2))
CHAINS = X, Y, chain_phi(3), hamming, labellings(3)


def fit(structure, X, Y, sample_weight=None, **options):
    options = {"solver": "exponentiated_gradient", "tol": 1e-3} | options
    return StructuredSVM(structure, **options).fit(X, Y, sample_weight)


@pytest.mark.parametrize(("C", "tol"), [(0.01, 1e-6), (1, 1e-4), (100, 1e-2)])
def test_chains(C, tol):
    assert_agrees(fit(Chain(), X, Y, C=C, tol=tol), *solve_qp(*CHAINS, C))


@pytest.mark.parametrize("kernel", ["linear", "poly"])
def test_multiclass(kernel):
    (X, Y), costs = toys.random_classes(0), np.array([[0, 1, 3], [0.5, 0, 1], [2, 0, 0]])
    model = fit(Multiclass(cost_matrix=costs), X, Y, kernel=kernel, degree=1, gamma=1.0)
    phi, loss = lambda x, y: np.kron(np.append(x, 1), np.eye(3)[y]), lambda y, z: costs[y, z]
    assert_agrees(model, solve_qp(X, Y, phi, loss, lambda x: range(3), 1.0)[0])
    assert np.sum(list(model.marginals_), axis=1) == pytest.approx(np.ones(12))


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("rich", [False, True])
def test_forests(directed, rich):
    X, Y = random_graphs(0, FORESTS, rich, rich)
    model, written = fit(Graph(directed), X, Y), [written_graph(x, y, directed) for x, y in zip(X, Y)]
    assert_agrees(model, *solve_dual(written, 1.0, relaxed=False))
    assert dual_of(model.marginals_, written, 1.0) == pytest.approx(model.dual_, rel=1e-3)
    assert all((nodes >= -1e-12).all() and np.allclose(nodes.sum(axis=1), 1) for nodes, _ in model.marginals_)


@pytest.mark.parametrize("edges", ["tree", None])
def test_label_trees(edges):
    X, Y = random_label_sets(0, 5)
    model = fit(MultiLabel(edges), X, Y)
    assert_agrees(model, *solve_dual([written_labels(x, y, model.structure_.edges_) for x, y in zip(X, Y)], 1.0))


@pytest.mark.parametrize("kind", [toys.Pairs, toys.Coded, toys.TwoBlocks])
def test_a_users_parts(kind):
    structure, (X, Y) = kind(), kind.data(np.random.default_rng(0))
    model = fit(structure, X, Y, C=0.3, tol=3e-3)
    assert_agrees(model, *solve_qp(X, Y, kind.phi, structure.loss, structure.candidates, 0.3))


def short_parses():
    trees = sorted(load_toy_treebank(), key=lambda tree: len(tree.leaves()))[:4]
    return [[pair for pair in tree.pos() if pair[1] != "-NONE-"] for tree in trees], trees


def written_parses():
    grammar = Grammar.from_string("E -> Sum | List | N | U\nSum -> E '+' E\nList -> E '+' E\nN -> 'a'\nU -> 'a'")
    texts = ["(E (Sum (E (N a)) + (E (U a))))", "(E (List (E (U a)) + (E (Sum (E (N a)) + (E (N a))))))", "(E (N a))"]
    trees = list(map(Tree.fromstring, texts))
    return grammar, [tree.leaves() for tree in trees], trees


def parse_tasks():
    grammar, words, trees = written_parses()
    own = {
        "span_features": lambda words, tags, start, end: [f"n={end - start}"],
        "rule_features": lambda words, tags, position: {"at": position / 4},
        "span_loss": lambda symbol, start, end, gold: 0.5 * (end - start),
    }
    return {
        "basic": (Parse("basic"), *short_parses()),
        "lexical": (Parse("lexical"), *short_parses()),
        "tagged": (Parse("tagged"), *short_parses()),
        "unary chains": (Parse(grammar=grammar), words, trees),
        "own functions": (Parse("basic", grammar=grammar, **own), words, trees),
    }


@pytest.mark.parametrize("task", ["basic", "lexical", "tagged", "unary chains", "own functions"])
def test_parses_agree_with_the_default_solver(task):
    structure, X, Y = parse_tasks()[task]
    expected = fit(structure, X, Y, C=0.1, solver="marginal_dual", tol=1e-8)
    model = fit(structure, X, Y, C=0.1, tol=1e-2)
    assert_agrees(model, expected.primal_, expected.coef_)
    assert model.objective(X, Y) == pytest.approx(model.primal_)
    assert model.marginals_[0].keys() == expected.marginals_[0].keys()


@pytest.mark.parametrize("task", ["unary chains", "own functions"])
def test_the_expected_cells_of_a_parse_agree_with_enumeration(task):
    structure, X, Y = parse_tasks()[task]
    model, rng = StructuredSVM(structure).fit(X, Y), np.random.default_rng(0)
    structure, decoder = model.structure_, model.model_.decoder
    problem = Problem(decoder, decoder.batch(X), Y)
    scores = [0.3 * rng.normal(size=shape) for shape in problem.space.shapes(1)]
    trees = [tree for tree, _ in model.k_best(X[1], 1000)]
    assert len(trees) == 2 * 2**2 * 2**3  # shapes, kinds of sum, kinds of word
    cells, losses = [structure.cells(X[1], tree) for tree in trees], [structure.loss(Y[1], tree) for tree in trees]
    shares = softmax([sum(scores[b][row, k] for b, row, k in each) + 0.7 * loss for each, loss in zip(cells, losses)])
    tables, loss = problem.gibbs(1, [table.copy() for table in scores], 0.7)
    expected = [np.zeros_like(table) for table in scores]
    for each, share in zip(cells, shares):
        for block, row, column in each:
            expected[block][row, column] += share
    assert loss == pytest.approx(shares @ losses)
    assert all(itertools.starmap(np.allclose, zip(tables, expected, strict=True)))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("C", [1e-3, 1, 1e4])
def test_the_certificate_holds_wherever_a_fit_stops(C):
    optimum = solve_qp(*CHAINS, C)[0]
    for max_iter in (1, 2, 10):
        model = fit(Chain(), X, Y, C=C, max_iter=max_iter, tol=0)
        assert model.n_iter_ == max_iter and model.dual_ <= optimum <= model.primal_
        assert model.primal_ == pytest.approx(primal_value(model.coef_, *CHAINS, C))


def test_sample_weights_and_warm_starts():
    model = fit(Chain(), X, Y, warm_start=True)
    assert model.fit(X, Y).n_iter_ <= 3
    assert_agrees(model.set_params(tol=3e-4).fit(X, Y), *solve_qp(*CHAINS, 1.0))
    weights = [2, 0, 0.5, 1, 0]
    assert_agrees(model.set_params(tol=1e-3).fit(X, Y, weights), *solve_qp(*CHAINS, 1.0, weights))
    for solver in ("marginal_dual", "exponentiated_gradient"):
        assert_agrees(model.set_params(solver=solver, C=0.3).fit(X, Y), *solve_qp(*CHAINS, 0.3))


def test_an_optimum_of_zero():
    model = fit(Chain(cost_matrix=np.zeros((3, 3))), X, Y)
    assert model.converged_ and not model.coef_.any()


def test_a_run_repeats_exactly():
    first, second = (fit(Chain(), X, Y, tol=0.05, n_jobs=n_jobs) for n_jobs in (1, 2))
    assert (first.coef_ == second.coef_).all()


def test_the_hard_margin():
    X, Y = random_chains(0, (3, 2), n_features=10)
    model = fit(Chain(), X, Y, C=np.inf, tol=0.05)
    assert_agrees(model, solve_qp(X, Y, chain_phi(3), hamming, labellings(3), 1e3)[0])


@pytest.mark.parametrize(
    ("structure", "data"),
    [
        (Graph(), random_graphs(0)),
        (Graph(inference="exact"), random_graphs(0)),
        (MultiLabel(), random_label_sets(0)),
        (toys.Decoded(), toys.random_classes(0)),
    ],
)
def test_it_names_what_is_missing(structure, data):
    with pytest.raises(ValueError, match=r"needs exact marginals.*a graph with a cycle.*loss_augmented_marginals"):
        fit(structure, *data)


def test_slack_rescaling_is_refused():
    with pytest.raises(ValueError, match="rescaling='slack' needs solver="):
        fit(Multiclass(), *toys.random_classes(0), rescaling="slack")
