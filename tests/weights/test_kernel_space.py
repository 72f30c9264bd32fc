"""Under a kernel, every structure and solver reaches the optimum of a QP on explicit features."""

import functools
import itertools
import pickle

import numpy as np
import pytest
from oracles import assert_agrees, assert_overlaps, chain_phi, hamming, labellings, random_chains, solve_qp
from scipy import sparse
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel
from toys import Classes, random_classes

from structsvm import MulticlassSVM, StructuredSVM, load
from structsvm.persistence.model_file import read_model
from structsvm.structures import Chain, Graph, Multiclass, MultiLabel

TOLS = {"marginal_dual": 1e-7, "n_slack": 1e-7, "exponentiated_gradient": 1e-3}
KERNELS = {
    "rbf": functools.partial(rbf_kernel, gamma=0.3),
    "poly": functools.partial(polynomial_kernel, degree=2, gamma=0.3, coef0=1),
}
OPTIONS = {"gamma": 0.3, "degree": 2, "coef0": 1}
every_solver = pytest.mark.parametrize("solver", TOLS)


def explicit(X, kind):
    """Return features for each example's rows, whose inner products are the kernel's values."""
    values, vectors = np.linalg.eigh(KERNELS[kind](np.concatenate(X)))
    return np.split(vectors * np.sqrt(values.clip(0)), np.cumsum([len(x) for x in X])[:-1])


@functools.cache
def chain_optimum(kind, intercept=True, C=0.5):
    X, Y = random_chains(0)
    return solve_qp(explicit(X, kind), Y, chain_phi(3, intercept), hamming, labellings(3), C)[0]


def assert_certified(model, optimum, *data):
    assert_agrees(model, optimum)
    assert optimum - 1e-7 <= model.objective(*data) <= model.primal_ * (1 + 1e-10)


@every_solver
@pytest.mark.parametrize("kind, intercept", [("rbf", True), ("poly", False)])
def test_chain(kind, intercept, solver):
    X, Y = random_chains(0)
    model = StructuredSVM(Chain(fit_intercept=intercept), 0.5, kernel=kind, solver=solver, tol=TOLS[solver], **OPTIONS)
    assert_certified(model.fit(X, Y), chain_optimum(kind, intercept), X, Y)


@every_solver
@pytest.mark.parametrize("kind", KERNELS)
def test_multiclass_with_weights(kind, solver):
    (X, y), weights = random_classes(0), np.arange(12) % 4
    optimum, _ = solve_qp(explicit(X[:, None], kind), y[:, None], chain_phi(3), hamming, labellings(3), 0.5, weights)
    model = MulticlassSVM(0.5, kernel=kind, solver=solver, tol=TOLS[solver], **OPTIONS).fit(X, y, weights)
    assert_certified(model, optimum, X, y, weights)
    assert weights[model.support_].all()


def test_slack_rescaling():
    (X, y), costs = random_classes(0), np.array([[0, 1, 3], [2, 0, 1], [1, 4, 0]])
    problem = explicit(X[:, None], "rbf"), y[:, None], chain_phi(3), lambda a, b: costs[a[0], b[0]], labellings(3)
    model = MulticlassSVM(cost_matrix=costs, kernel="rbf", gamma=0.3, solver="n_slack", rescaling="slack", tol=1e-7)
    assert_certified(model.fit(X, y), solve_qp(*problem, 1, rescaling="slack")[0], X, y)


def graph_phi(x, y):
    table = np.zeros((3, 3))
    for a, b in x[1]:
        table[min(y[a], y[b]), max(y[a], y[b])] += 1
    return np.concatenate([chain_phi(3)(x[0], y)[:-9], table.ravel()])


@pytest.mark.parametrize(
    "solver, cycles", [*((solver, False) for solver in TOLS), ("marginal_dual", True), ("n_slack", True)]
)
def test_graph(solver, cycles):
    nodes, Y = random_chains(1, lengths=(3, 4, 1, 4, 3))
    edges = [[(a, b) for a, b in itertools.combinations(range(len(y)), 2) if cycles or a == 0] for y in Y]
    oracle = list(zip(explicit(nodes, "rbf"), edges))
    optimum, _ = solve_qp(oracle, Y, graph_phi, hamming, lambda x: labellings(3)(x[0]), 0.5)
    X, graph = list(zip(nodes, edges)), Graph(inference="exact" if cycles else "auto")
    model = StructuredSVM(graph, 0.5, kernel="rbf", gamma=0.3, solver=solver, tol=max(TOLS[solver], 1e-5)).fit(X, Y)
    assert_certified(model, optimum, X, Y)


@pytest.mark.parametrize("kind", ["relaxed graph", "multi-label"])
def test_networks_match_their_linear_fit_on_explicit_features(kind):
    if kind == "multi-label":
        X, y = random_classes(0)
        structure, Y, features = MultiLabel(), np.eye(3, dtype=int)[y], explicit([X], "rbf")[0]
    else:
        nodes, Y = random_chains(1, lengths=(3, 4, 4, 3))
        edges = [list(itertools.combinations(range(len(y)), 2)) for y in Y]
        structure, X, features = Graph(), list(zip(nodes, edges)), list(zip(explicit(nodes, "rbf"), edges))
    linear = StructuredSVM(structure, tol=1e-5).fit(features, Y)
    model = StructuredSVM(structure, kernel="rbf", gamma=0.3, tol=1e-5).fit(X, Y)
    assert_overlaps(model, linear.dual_, linear.primal_)
    assert model.objective(X, Y) <= model.primal_ * (1 + 1e-10)
    assert model.score(X, Y) == linear.score(features, Y)


@pytest.mark.parametrize("kernel", [lambda a, b: a @ b.T, "poly", "precomputed"], ids=["function", "poly", "matrix"])
def test_a_linear_kernel_gives_the_linear_model(kernel):
    (X, y), new = random_classes(0, 30), random_classes(1)[0]
    train, test = (X @ X.T, new @ X.T) if kernel == "precomputed" else (X, new)
    linear = MulticlassSVM(tol=1e-10).fit(X, y)
    model = MulticlassSVM(kernel=kernel, degree=1, gamma=1, tol=1e-10).fit(train, y)
    assert_certified(model, linear.primal_, train, y)
    assert model.decision_function(test) == pytest.approx(linear.decision_function(new), abs=1e-3)
    assert model.objective(test, y[:12]) == pytest.approx(linear.objective(new, y[:12]), rel=1e-3)
    assert not hasattr(model, "coef_")
    assert not hasattr(linear, "support_")


def test_a_linear_kernel_gives_the_linear_chain():
    (X, Y), x = random_chains(0), random_chains(1)[0][0]
    linear = StructuredSVM(Chain(), tol=1e-10).fit(X, Y)
    model = StructuredSVM(Chain(), kernel=lambda a, b: a @ b.T, tol=1e-10).fit(X, Y)
    assert_certified(model, linear.primal_, X, Y)
    assert model.max_marginals(x) == pytest.approx(linear.max_marginals(x), abs=1e-3)
    assert model.predict_marginals(x).nodes == pytest.approx(linear.predict_marginals(x).nodes, abs=1e-3)
    assert model.k_best(x, 2)[0][1] == pytest.approx(linear.k_best(x, 2)[0][1], abs=1e-3)
    assert [len(y) for y in model.predict(X)] == [len(y) for y in Y]


@pytest.mark.parametrize("n_blank", [0, 200])
def test_sparse_input_and_a_cache_of_one_row(n_blank, tmp_path):
    dense, Y = random_chains(0)
    dense = [np.pad(x, ((0, 0), (0, n_blank))) for x in dense]
    X = [sparse.csr_array(x) for x in dense]
    model = StructuredSVM(Chain(), 0.5, kernel="rbf", gamma=0.3, cache_size=1e-9, tol=1e-7).fit(X, Y)
    assert_certified(model, chain_optimum("rbf"), X, Y)
    model.save(tmp_path / "model")
    assert load(tmp_path / "model").objective(dense, Y) == pytest.approx(model.objective(X, Y))


def test_named_features():
    X, Y = random_chains(0)
    named = [[dict(zip("abc", row.tolist())) for row in x] for x in X]
    model = StructuredSVM(Chain(), 0.5, kernel="rbf", gamma=0.3, tol=1e-7).fit(named, Y)
    assert_certified(model, chain_optimum("rbf"), named, Y)


@pytest.mark.parametrize("structure", [Chain(), Multiclass()], ids=repr)
def test_more_rows_than_are_in_focus_on_any_number_of_threads(structure, ocr):
    X, Y = ocr.X[::50], ocr.Y[::50]
    if isinstance(structure, Multiclass):
        X, Y = np.concatenate(X), np.concatenate(Y)
    linear = StructuredSVM(structure, 0.01).fit(X, Y)
    options = {"kernel": "poly", "degree": 1, "gamma": 1, "cache_size": 4}
    one, two = (StructuredSVM(structure, 0.01, n_jobs=n_jobs, **options).fit(X, Y) for n_jobs in (1, 2))
    assert_overlaps(one, linear.dual_, linear.primal_)
    assert one.objective(X, Y) == pytest.approx(one.primal_, rel=1e-9)
    assert (one.primal_, one.dual_) == (two.primal_, two.dual_)


def test_a_chain_too_long_for_the_cache_is_named():
    with pytest.raises(ValueError, match=r"example 0 has 1,100 nodes.*cache_size=10"):
        StructuredSVM(Chain(), kernel="rbf", cache_size=1).fit([np.arange(1100.0)[:, None]], [np.arange(1100) % 2])


@every_solver
def test_warm_start(solver):
    X, Y = random_chains(0)
    model = StructuredSVM(Chain(), 0.5, kernel="rbf", solver=solver, tol=TOLS[solver], warm_start=True, **OPTIONS)
    cold = model.fit(X, Y).n_iter_
    assert model.fit(X, Y).n_iter_ < cold / 2
    assert_certified(model.set_params(C=0.2).fit(X, Y), chain_optimum("rbf", C=0.2), X, Y)
    assert_certified(model.set_params(C=0.5, kernel="poly").fit(X, Y), chain_optimum("poly"), X, Y)
    with pytest.warns(UserWarning, match="starts afresh"):
        model.fit(X[:3], Y[:3])


def test_warm_start_of_classes_across_kernels():
    (X, y), model = random_classes(0), MulticlassSVM(tol=1e-8, warm_start=True)
    for options in [{"kernel": "rbf"}, {"C": 3}, {"gamma": 2}, {"kernel": "poly", "gamma": 0.2}]:
        model.set_params(**options).fit(X, y)
        assert_certified(model, MulticlassSVM(**model.get_params()).fit(X, y).primal_, X, y)


def test_a_file_holds_only_the_support_vectors(tmp_path):
    y = np.arange(200) % 2
    X = np.random.default_rng(0).normal(size=(200, 2)) + 8 * y[:, None]
    model = MulticlassSVM(kernel="rbf", tol=1e-6).fit(X, y)
    model.save(tmp_path / "model")
    assert len(model.support_) < 40
    assert np.array_equal(read_model(tmp_path / "model")["state"]["model_"]["scorer"]["vectors"], X[model.support_])


def test_a_chain_pickles_and_loads_with_its_function(tmp_path):
    X, Y = random_chains(0, lengths=(3, 4, 2))
    model = StructuredSVM(Chain(), kernel=rbf_kernel).fit(X, Y)
    model.save(tmp_path / "model")
    with pytest.raises(ValueError, match=r"load\(path, kernel=\.\.\.\)"):
        load(tmp_path / "model")
    for copy in (load(tmp_path / "model", kernel=rbf_kernel), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(copy.max_marginals(X[0]), model.max_marginals(X[0]))


@pytest.mark.parametrize(
    "structure, options, message",
    [
        (Multiclass(), {"solver": "cutting_plane"}, "cannot take a kernel"),
        (Multiclass(), {"kernel": "precomputed"}, "estimators on one matrix"),
        (Classes(), {}, "a kernel needs the features of nodes"),
    ],
)
def test_what_cannot_take_a_kernel_says_so(structure, options, message):
    with pytest.raises(ValueError, match=message):
        StructuredSVM(structure, **{"kernel": "rbf"} | options).fit(*random_classes(0))


def test_cubic_chain_on_ocr_small(ocr):
    train, _ = ocr.split("small")
    model = StructuredSVM(Chain(), 1, kernel="poly", degree=3, gamma=1 / 32, coef0=1).fit(train.X, train.Y)
    assert_overlaps(model, 507.17, 507.23)
