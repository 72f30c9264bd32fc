"""Graph cuts against enumeration and networkx, and associative networks against a general solver."""

import cvxpy as cp
import networkx as nx
import numpy as np
import pytest
from networks import SHAPES, every_labelling
from oracles import assert_agrees, hamming, labellings

from structsvm import StructuredSVM, check_structure, load
from structsvm.inference import cuts
from structsvm.inference.network import Network, Topology
from structsvm.structures import Graph, grid


def network_of(nodes, edges, rewards):
    topology = Topology.build(np.array([0, len(nodes)]), np.array([0, len(edges)]), np.reshape(edges, (-1, 2)))
    return Network.build(topology, nodes, rewards[:, :, None] * np.eye(nodes.shape[1]), np.arange(len(edges)))


@pytest.mark.parametrize("n_labels", [2, 3])
def test_cuts_equal_enumeration(n_labels):
    for seed in range(150):
        rng = np.random.default_rng(seed)
        edges = list(nx.gnp_random_graph(n := int(rng.integers(1, 12 - 2 * n_labels)), 0.6, seed).edges)
        draw = (
            (lambda *shape, rng=rng: rng.normal(size=shape))
            if seed % 2
            else (lambda *shape, rng=rng: 1.0 * rng.integers(-2, 3, shape))
        )
        network = network_of(3 * draw(n, n_labels), edges, abs(draw(len(edges), n_labels)))
        listed, scores = every_labelling(network.nodes, edges, network.tables)
        found = cuts.best_labels(network)
        assert found.bounds[0] >= scores.max() - 1e-9
        for labels in (found.labels, cuts.expanded(network, np.zeros(n, np.int64))):
            near = np.any([((listed == labels) | (listed == k)).all(axis=1) for k in range(n_labels)], axis=0)
            assert network.scores(labels)[0] == pytest.approx((scores if n_labels == 2 else scores[near]).max())


def test_a_large_cut_equals_networkxs():
    rng, (_, edges) = np.random.default_rng(0), grid(np.zeros((25, 25)), diagonal=True)
    nodes, rewards, flows = rng.integers(40, size=(625, 2)), rng.integers(8, size=len(edges)), nx.DiGraph()
    arcs = [("s", v, a) for v, a in enumerate(nodes[:, 0])] + [(v, "t", b) for v, b in enumerate(nodes[:, 1])]
    flows.add_weighted_edges_from(
        arcs + [(u, v, r) for ends in (edges, edges[:, ::-1]) for (u, v), r in zip(ends, rewards)], "capacity"
    )
    best = nodes.sum() + rewards.sum() - nx.minimum_cut_value(flows, "s", "t")
    assert cuts.best_labels(network_of(nodes, edges, np.c_[rewards, rewards])).bounds[0] == best


@pytest.mark.parametrize(("n_labels", "inference"), [(2, "auto"), (2, "exact"), (3, "exact"), (3, "auto")])
def test_training_equals_a_general_solver(n_labels, inference, tmp_path):
    rng, shapes = np.random.default_rng(0), [SHAPES[name] for name in ("clique", "triangle with a tail", "square")]
    Y = [np.sort(np.arange(n) % n_labels) for n, _ in shapes]
    X = [(y[:, None] + rng.normal(size=(n, 2)), edges, rng.random((len(edges), 2))) for y, (n, edges) in zip(Y, shapes)]

    def phi(x, y):
        each = np.eye(n_labels)[list(y)]
        return np.r_[(np.c_[x[0], np.ones(len(y))].T @ each).ravel(), (x[2].T @ each[x[1],].prod(axis=1)).ravel()]

    w = cp.Variable(5 * n_labels)
    slacks = [
        cp.max(cp.hstack([hamming(y, z) + (phi(x, z) - phi(x, y)) @ w for z in labellings(n_labels)(y)]))
        for x, y in zip(X, Y)
    ]
    optimum = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + sum(slacks)), [w[3 * n_labels :] >= 0]).solve("CLARABEL")
    structure, exact = Graph(associative=True, inference=inference), (n_labels, inference) != (3, "auto")
    model = StructuredSVM(structure, tol=1e-5 if exact else 0.05).fit(X, Y)
    assert_agrees(model, optimum, w.value)
    assert model.certificate_ == ("exact" if exact else "bounded")
    assert np.allclose(model.structure_.joint_feature(X[0], Y[0]), phi(X[0], Y[0]))
    tables = model.structure_.tables(model.coef_)[1]
    assert (tables >= 0).all() and (tables == tables * np.eye(n_labels)).all()
    model.save(tmp_path / "model")
    best = max((z for z in labellings(n_labels)(Y[0]) if z[0] == 1), key=lambda z: model.coef_ @ phi(X[0], z))
    assert tuple(load(tmp_path / "model").predict(X[:1], known=[{0: 1}])[0]) == best
    assert model.marginals_[0].nodes.sum() == pytest.approx(4) and model.predict_marginals(
        X[0]
    ).edges.sum() == pytest.approx(6)
    if exact:
        check_structure(structure, X, Y, n_trials=1)


def test_refusals():
    with pytest.raises(ValueError, match="example 0: edge 1 has a negative feature"):
        StructuredSVM(Graph(associative=True)).fit([(np.eye(3), [(0, 1), (1, 2)], [1, -1])], [[0, 1, 1]])
    with pytest.raises(ValueError, match="'cutting_plane' cannot train with the signs of Graph's weights"):
        StructuredSVM(Graph(associative=True), solver="cutting_plane").fit([(np.eye(2), [(0, 1)])], [[0, 1]])


@pytest.mark.parametrize("diagonal", [False, True])
def test_a_volume(diagonal):
    labels = 1 * (np.indices((3, 4, 5)).sum(axis=0) > 4)
    x, places = grid(labels[..., None] * 1.0, diagonal), np.argwhere(labels >= 0)
    apart = np.linalg.norm(places[:, None] - places, np.inf if diagonal else 1, axis=2)
    assert sorted(map(sorted, x[1].tolist())) == np.argwhere(np.triu(apart == 1)).tolist()
    assert StructuredSVM(Graph(associative=True)).fit([x], [labels]).score([x], [labels]) == 1
