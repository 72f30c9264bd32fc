"""`Graph`: its optimum, its inputs, its predictions and its errors."""

import pickle

import networkx as nx
import numpy as np
import pytest
from networks import FORESTS, LOOPY, dual_of, max_marginals_of, primal_of, random_graphs, solve_dual, written_graph
from oracles import assert_agrees, assert_overlaps, chain_phi, hamming, labellings, random_chains, solve_qp
from scipy import sparse
from scipy.special import softmax
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from structsvm import StructuredSVM, check_structure, load
from structsvm.structures import Graph, grid

SOLVERS = ["marginal_dual", "cutting_plane", "n_slack"]
METHODS = ["auto", "exact", "lp", "trws", "loopy"]
COSTS = np.array([[0, 1, 3], [0.5, 0, 1], [2, 0, 0]])
X, Y = random_graphs(0)
WRITTEN = [written_graph(x, y) for x, y in zip(X, Y)]


def fit(X, Y, structure=None, sample_weight=None, **options):
    return StructuredSVM(structure or Graph(), **{"tol": 1e-6} | options).fit(X, Y, sample_weight)


def as_lists(outputs):
    return [list(y) for y in outputs]


def as_networkx(x, kind=nx.Graph, name=lambda node: ("page", -node) if node % 2 else f"n{node}"):
    nodes, edges, edge_features, loss_weights = x
    graph = kind()
    for node, row in enumerate(nodes):
        graph.add_node(name(node), features=row, **{} if loss_weights is None else {"loss_weight": loss_weights[node]})
    for edge, (u, v) in enumerate(edges):
        graph.add_edge(name(u), name(v), **{} if edge_features is None else {"features": edge_features[edge]})
    return graph


@pytest.fixture(scope="module")
def model():
    return fit(X, Y)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("rich", [False, True])
def test_every_solver_reaches_the_relaxed_optimum(solver, directed, rich):
    X, Y = random_graphs(1, edge_features=rich, loss_weights=rich)
    costs = COSTS if rich else None
    written = [written_graph(x, y, directed, costs, not rich) for x, y in zip(X, Y)]
    model = fit(X, Y, Graph(directed, cost_matrix=costs, fit_intercept=not rich), solver=solver)
    assert model.certificate_ == "relaxed"
    assert_agrees(model, *solve_dual(written, 1.0))
    assert model.objective(X, Y) == pytest.approx(primal_of(model.coef_, written, 1.0))
    assert model.structure_.joint_feature(X[0], Y[0]) == pytest.approx(written[0].phi(Y[0]))


@pytest.mark.parametrize("C", [1e-3, 100])
@pytest.mark.parametrize("n_features", [2, 20])
def test_small_and_large_costs(C, n_features):
    X, Y = random_graphs(2, n_features=n_features)
    assert_agrees(fit(X, Y, C=C), *solve_dual([written_graph(x, y) for x, y in zip(X, Y)], C))


@pytest.mark.parametrize("solver", SOLVERS)
def test_forests_are_exact(solver):
    X, Y = random_graphs(0, FORESTS, edge_features=True)
    model = fit(X, Y, solver=solver)
    assert model.certificate_ == "exact"
    assert_agrees(model, *solve_dual([written_graph(x, y) for x, y in zip(X, Y)], 1.0, relaxed=False))
    assert model.objective(X, Y) == pytest.approx(model.primal_)


def test_exact_training_on_cycles_has_a_lower_optimum():
    X, Y = random_graphs(1, ["triangle with a tail", "clique"])
    written = [written_graph(x, y) for x, y in zip(X, Y)]
    model = fit(X, Y, Graph(inference="exact"))
    assert model.certificate_ == "exact"
    assert_agrees(model, *solve_dual(written, 1.0, relaxed=False))
    assert model.primal_ < fit(X, Y).dual_


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("C", [0.1, 1000])
def test_the_certificate_holds_wherever_a_fit_stops(solver, C):
    optimum = solve_dual(WRITTEN, C)[0]
    for max_iter in (1, 2, 5):
        model = fit(X, Y, C=C, solver=solver, max_iter=max_iter)
        values = [model.dual_, optimum, model.objective(X, Y), model.primal_]
        assert (np.diff(values) >= -1e-7 * optimum).all()
        assert values[2] == pytest.approx(primal_of(model.coef_, WRITTEN, C))


def test_a_chain_as_a_directed_graph():
    X, Y = random_chains(0)
    graphs = [(x, [(t, t + 1) for t in range(len(x) - 1)][::-1]) for x in X]
    assert_agrees(fit(graphs, Y, Graph(directed=True)), *solve_qp(X, Y, chain_phi(3), hamming, labellings(3), 1.0))


@pytest.mark.parametrize("solver", SOLVERS)
def test_no_edges_at_all(solver):
    bare = [(x[0], []) for x in X]
    model = fit(bare, Y, solver=solver)
    assert_agrees(model, *solve_dual([written_graph(x, y) for x, y in zip(bare, Y)], 1.0))
    assert as_lists(model.predict(X)) == as_lists(model.predict(bare))


@pytest.mark.parametrize("solver", SOLVERS)
def test_one_label_and_nodes_of_zeros(solver):
    model = fit(X, [0 * y for y in Y], solver=solver)
    assert model.primal_ == 0 and as_lists(model.predict(X)) == as_lists(0 * y for y in Y)
    zeros = [(0 * x[0], x[1]) for x in X]
    written = [written_graph(x, y, intercept=False) for x, y in zip(zeros, Y)]
    assert_agrees(fit(zeros, Y, Graph(fit_intercept=False), solver=solver), *solve_dual(written, 1.0))


@pytest.mark.parametrize("solver", SOLVERS)
def test_sample_weights_with_zeros(solver):
    weights = [2, 1, 0, 0.5, 1, 0]
    assert_agrees(fit(X, Y, None, weights, solver=solver), *solve_dual(WRITTEN, 1.0, weights=weights))


@pytest.mark.parametrize("solver", SOLVERS)
def test_warm_starts(solver):
    model = fit(X, Y, solver=solver, warm_start=True)
    assert model.fit(X, Y).n_iter_ <= 3
    for C, weights in [(3.0, None), (0.2, [1, 1, 0, 1, 2, 0]), (0.2, None)]:
        assert_agrees(model.set_params(C=C).fit(X, Y, weights), *solve_dual(WRITTEN, C, weights=weights))
    rewired = [(x[0], [(len(x[0]) - 1 - u, len(x[0]) - 1 - v) for u, v in x[1]]) for x in X]
    assert_agrees(model.fit(rewired, Y), *solve_dual([written_graph(x, y) for x, y in zip(rewired, Y)], 0.2))


@pytest.mark.parametrize("solver", ["marginal_dual", "n_slack"])
@pytest.mark.parametrize("directed", [False, True])
def test_training_marginals_are_consistent_and_give_the_dual_value(solver, directed):
    model = fit(X, Y, Graph(directed), solver=solver)
    for x, (nodes, edges) in zip(X, model.marginals_, strict=True):
        first, second = nodes[np.array(x[1], int).reshape(-1, 2).T]
        assert (nodes >= 0).all() and (edges >= 0).all() and np.allclose(nodes.sum(axis=1), 1)
        assert np.allclose(edges.sum(axis=2) + edges.sum(axis=1), first + second)
        assert np.allclose(edges.sum(axis=2), first) or (solver == "n_slack" and not directed)
    written = [written_graph(x, y, directed) for x, y in zip(X, Y)]
    assert dual_of(model.marginals_, written, 1.0) == pytest.approx(model.dual_, rel=1e-5)


FORMS = {
    "reversed edges": lambda x: (x[0], [(v, u) for u, v in x[1]][::-1]),
    "both directions": lambda x: (x[0], x[1] + [(v, u) for u, v in x[1]]),
    "a set of edges": lambda x: (x[0], set(x[1])),
    "lists": lambda x: [x[0].tolist(), np.array(x[1], float).tolist()],
    "adjacency": lambda x: (x[0], nx.to_scipy_sparse_array(as_networkx(x)) if len(x[0]) else []),
    "sparse": lambda x: (sparse.coo_matrix(x[0]), np.array(x[1], np.uint8)),
    "named": lambda x: ([{"a": a, "b": b} for a, b in x[0]], x[1]),
    "networkx": as_networkx,
    "networkx, directed": lambda x: as_networkx(x).to_directed(),
    "networkx, vectors": lambda x: as_networkx(([{"v": row} for row in x[0]], *x[1:])),
    "networkx, sparse": lambda x: as_networkx(([sparse.csr_array([row]) for row in x[0]], *x[1:])),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_graph_gives_the_same_model(model, form):
    inputs = list(map(FORMS[form], X))
    other = fit(inputs, Y)
    assert other.coef_ == pytest.approx(model.coef_, abs=1e-2)
    assert other.primal_ == pytest.approx(model.primal_, rel=2e-6)
    assert as_lists(other.predict(inputs)) == as_lists(model.predict(X))


@pytest.mark.parametrize("kind", ["networkx", "sparse", "named"])
def test_every_form_of_edge_features(kind, tmp_path):
    X, Y = random_graphs(0, edge_features=True, loss_weights=True)
    form = {
        "networkx": lambda x: as_networkx(x, nx.DiGraph),
        "sparse": lambda x: (*x[:2], sparse.csr_array(x[2]), x[3]),
        "named": lambda x: (*x[:2], [{"a": a, "b": b} for a, b in x[2]], x[3]),
    }[kind]
    inputs, written = list(map(form, X)), [written_graph(x, y, True) for x, y in zip(X, Y)]
    model = fit(inputs, Y, Graph(directed=True))
    assert_agrees(model, *solve_dual(written, 1.0))
    model.save(tmp_path / "m")
    for x, each in zip(inputs, written):
        (y,) = load(tmp_path / "m").predict([x])
        assert model.coef_ @ each.phi(y) == pytest.approx(each.ranked(model.coef_)[1].max())
    assert model.structure_.tables(model.coef_)[1].shape == (2, 3, 3)


@pytest.mark.parametrize("solver", ["marginal_dual", "n_slack"])
def test_a_kernel_agrees_with_its_explicit_features(solver, tmp_path):
    explicit = [(np.einsum("vi,vj->vij", x[0], x[0]).reshape(-1, 4), x[1]) for x in X]
    written = [written_graph(x, y) for x, y in zip(explicit, Y)]
    optimum, w = solve_dual(written, 1.0)
    model = fit(X, Y, kernel="poly", degree=2, gamma=1.0, solver=solver)
    assert_agrees(model, optimum)
    assert model.objective(X, Y) == pytest.approx(optimum, rel=2e-6)
    model.save(tmp_path / "m")
    for y, each in zip(load(tmp_path / "m").predict(X), written):
        assert w @ each.phi(y) == pytest.approx(each.ranked(w)[1].max(), abs=0.05)
    assert model.max_marginals(X[3]) == pytest.approx(max_marginals_of(*written[3].ranked(w), 3), abs=0.05)


def test_labels_and_known_labels_by_the_names_of_nodes(model):
    graphs = list(map(as_networkx, X))
    named = [dict(reversed(list(zip(graph, ("xyz"[k] for k in y))))) for graph, y in zip(graphs, Y)]
    other = fit(graphs, named)
    assert other.primal_ == pytest.approx(model.primal_, rel=2e-6)
    assert other.score(graphs, named) == model.score(X, Y)
    assert other.predict(graphs, known=named) == [["xyz"[k] for k in y] for y in Y]
    check_structure(Graph(), graphs[:1], named[:1], n_trials=1)


@pytest.mark.parametrize("method", METHODS)
def test_prediction_by_every_method(method):
    model = fit(X, Y, Graph(inference=method), tol=0.1)
    test, truths = random_graphs(5)
    known = [[label if node == 3 else None for node, label in enumerate(y)] for y in truths]
    for name, x, y, free, given in zip(LOOPY, test, truths, model.predict(test), model.predict(test, known=known)):
        written = written_graph(x, y)
        outputs, scores = written.ranked(model.coef_)
        assert model.structure_.upper_bound(x, model.coef_) >= scores.max() - 1e-9
        assert list(given[3:4]) == list(y[3:4])
        assert list(model.structure_.argmax(x, model.coef_)) == list(free)
        if method in ("auto", "exact") or name in FORESTS:
            assert model.coef_ @ written.phi(free) == pytest.approx(scores.max())
            agreeing = (outputs[:, 3:4] == y[3:4]).all(axis=1)
            assert model.coef_ @ written.phi(given) == pytest.approx(scores[agreeing].max())
        if method == "exact" or name in FORESTS:
            assert model.max_marginals(x) == pytest.approx(max_marginals_of(outputs, scores, 3))
        if name in FORESTS:
            expected = np.einsum("p,pvk->vk", softmax(scores), np.eye(3)[outputs])
            assert model.predict_marginals(x).nodes == pytest.approx(expected)


def test_empty_graphs_and_no_graphs(model):
    assert model.predict([]) == []
    for empty in (X[1], ([], []), nx.Graph()):
        assert as_lists(model.predict([empty])) == [[]]
        assert model.objective([empty], [[]]) == pytest.approx(model.coef_ @ model.coef_ / 2)


def test_threads_and_batches_change_nothing(model):
    many, known = X * 12, [None] * 71 + [{0: 2}]
    expected = as_lists(model.predict(X)) * 12
    expected[-1][0] = 2
    assert as_lists(fit(X, Y, n_jobs=2).predict(many, known=known)) == expected


def test_the_tables_of_an_undirected_graph_are_symmetric(model):
    nodes, edges = model.structure_.tables(model.coef_)
    assert nodes.shape == (3, 3) and (edges == edges.T).all()
    assert edges[np.tril_indices(3)].tolist() == model.coef_[9:].tolist()


@pytest.mark.parametrize("directed", [False, True])
def test_the_checker_passes(directed):
    X, Y = random_graphs(0, ["triangle with a tail", "empty", "star", "no edges"], directed, directed)
    check_structure(Graph(directed, cost_matrix=COSTS), X, Y, n_trials=1)


def test_a_subclass_trains_under_its_own_loss():
    class Doubled(Graph):
        def cell_losses(self, x, y):
            return [2 - 2 * np.eye(3)[y], None]

    X, Y = random_graphs(0, ["star", "no edges"])
    written = [written_graph(x, y, costs=2 - 2 * np.eye(3)) for x, y in zip(X, Y)]
    assert_agrees(fit(X, Y, Doubled()), *solve_dual(written, 1.0))


def test_clone_pickle_save_and_search(model, tmp_path):
    model.save(tmp_path / "m")
    for other in (clone(model).fit(X, Y), pickle.loads(pickle.dumps(model)), load(tmp_path / "m")):
        assert (other.coef_ == model.coef_).all() and other.certificate_ == "relaxed"
        assert as_lists(other.predict(X)) == as_lists(model.predict(X))
        assert other.objective(X, Y) == model.objective(X, Y)
    options = {"C": [0.1, 1], "structure__directed": [False, True]}
    for inputs in (X, [as_networkx(x, nx.DiGraph) for x in X]):
        search = GridSearchCV(StructuredSVM(Graph(labels=[0, 1, 2])), options, cv=2, error_score="raise")
        assert 0 < search.fit(inputs, as_lists(Y)).best_score_ <= 1


def test_grid():
    nodes, edges = grid(np.arange(6).reshape(2, 3))
    assert nodes.tolist() == [[k] for k in range(6)]
    assert edges.tolist() == [[0, 1], [1, 2], [3, 4], [4, 5], [0, 3], [1, 4], [2, 5]]
    nodes, edges, directions = grid(np.zeros((2, 2, 5)), diagonal=True, by_direction=True)
    assert nodes.shape == (4, 5) and edges[4:].tolist() == [[0, 3], [1, 2]]
    assert directions.argmax(axis=1).tolist() == [0, 0, 1, 1, 2, 3]
    assert grid(np.zeros((1, 1)), by_direction=True)[2].shape == (0, 2)
    with pytest.raises(ValueError, match="rows, columns"):
        grid(np.zeros(3))


def with_edge(*edge, **attributes):
    graph = as_networkx((NODES, [(0, 1)], None, None), name="abc".__getitem__)
    graph.add_edge(*edge, **attributes)
    return graph


NODES = np.ones((3, 2))


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ((NODES, [(0, 1), (1, 3)]), r"edge 1, \(1, 3\), leads to the missing node 3"),
        ((NODES, [(-1, 0)]), "missing node -1"),
        ((NODES, [(0.5, 1)]), "missing node 0.5"),
        ((NODES, [(0, 1), (2, 2)]), "edge 1 is a self-loop at node 2"),
        ((NODES, [(0, 1), (2,)]), "pair of nodes"),
        ((NODES, [(0, 1, 2)]), r"must be \(edges, 2\)"),
        ((NODES, [("a", "b")]), r"must be \(edges, 2\)"),
        ((NODES, [(0, 1)], np.ones((2, 1))), "edge_features needs 1 rows"),
        ((NODES, [], None, [1, 1]), "loss weights have shape"),
        ((NODES, [], None, [1, -1, 1]), "loss weight of node 1 is -1"),
        ((NODES, [], None, "abc"), "must be numbers"),
        ((NODES * [1, np.nan], []), "position 0: feature 1 is nan"),
        ((np.ones((3, 5)), []), "has 5 features, expected 2"),
        (NODES, "expected a networkx graph or"),
        (with_edge("a", "z"), "node 'z' has no 'features'"),
        (with_edge("c", "c"), "self-loop at node 'c'"),
        (with_edge("b", "c", features=[1]), r"edge \('a', 'b'\) has no 'features'"),
    ],
)
def test_a_bad_graph_is_named(model, x, message):
    with pytest.raises(ValueError, match=f"example 1.*{message}"):
        fit([X[0], x], [Y[0], [0, 1, 2]])
    with pytest.raises(ValueError, match=f"example 40.*{message}"):
        model.predict([X[0]] * 40 + [x])


def test_parallel_edges_each_count_with_a_number_as_their_feature():
    edges, strengths = [(0, 1), (1, 0), (1, 2)], np.array([1.0, -2.0, 0.5])
    expected = solve_dual([written_graph((X[0][0], edges, strengths[:, None]), Y[0])], 1.0)
    for x in ((X[0][0], edges, strengths), as_networkx((X[0][0], edges, strengths, None), nx.MultiGraph)):
        assert_agrees(fit([x], Y[:1]), *expected)


def test_the_hard_margin_needs_exact_inference():
    X, Y = random_graphs(0, ["star", "clique"], n_features=20)
    optimum = solve_dual([written_graph(x, y) for x, y in zip(X, Y)], 100, relaxed=False)[0]
    assert_agrees(fit(X, Y, Graph(inference="exact"), C=np.inf, tol=0.1), optimum)
    with pytest.raises(ValueError, match="C=inf needs exact inference"):
        fit(X, Y, C=np.inf)


def test_edge_features_are_for_all_or_none(model):
    featured, bare, y = (NODES, [(0, 1)], [[1.0]]), (NODES, [(0, 1)]), [0, 1, 2]
    with pytest.raises(ValueError, match="example 1 has no edge features"):
        fit([featured, bare], [y, y])
    with pytest.raises(ValueError, match="example 0 has some edge features"):
        model.predict([featured])
    with pytest.raises(ValueError, match="edge features: example 0 has 2 features, expected 1"):
        fit([featured, (NODES, [])], [y, y]).predict([(*bare, [[1, 2]])])


@pytest.mark.parametrize(
    ("structure", "x", "y", "message"),
    [
        (Graph(inference="best"), (NODES, []), [0, 1, 2], "inference must be one of"),
        (Graph(directed="yes"), (NODES, []), [0, 1, 2], "directed must be True or False"),
        (Graph(directed=True), with_edge("b", "c"), [0, 1, 2], "example 0: its edges have no direction"),
        (Graph(), with_edge("b", "c"), {"a": 0, "c": 1}, "example 0: node 'b' has no label"),
        (Graph(), (NODES, []), [0, 1], "example 0 has 3 rows of features, but 2 labels"),
        (Graph(), nx.Graph(), [], "every example is empty"),
        (Graph(inference="exact"), grid(np.eye(20)), [0, 1] * 200, "example 0 is too large for an exact search"),
    ],
)
def test_bad_parameters_and_labels(structure, x, y, message):
    with pytest.raises(ValueError, match=message):
        fit([x], [y], structure)


@pytest.mark.parametrize(
    ("restriction", "message"),
    [
        ({"known": [{9: 0}]}, "example 0: known names the node 9"),
        ({"known": [{1: 7}]}, "example 0, known at 1: label 7 is not one of"),
        ({"known": [[0, 1]]}, "an item for each of its 5 nodes"),
        ({"known": [None, None]}, "X has 1 examples, but known has 2"),
        ({"forbidden": []}, "Graph cannot predict with forbidden"),
    ],
)
def test_bad_restrictions(model, restriction, message):
    with pytest.raises(ValueError, match=message):
        model.predict(X[:1], **restriction)


def test_cora_agrees_with_its_known_optimum(data_dir):
    data = np.load(data_dir / "graphs" / "cora.npz")
    features = sparse.csr_array((data["data"], data["indices"], data["indptr"]), shape=data["shape"])

    def subgraph(kept):
        edges = data["edges"][kept[data["edges"]].all(axis=1)]
        return [(features[kept], (np.cumsum(kept) - 1)[edges])], [data["labels"][kept]]

    model = fit(*subgraph(data["train_mask"]), Graph(fit_intercept=False), C=0.1, tol=1e-3)
    assert_overlaps(model, 29.5203, 29.5204)
    assert model.score(*subgraph(~data["train_mask"])) >= 0.79
