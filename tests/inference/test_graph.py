"""Inference on networks, against enumeration and a linear programme written apart."""

from types import SimpleNamespace

import numpy as np
import pytest
from networks import FORESTS, SHAPES, every_labelling, max_marginals_of, relaxed_maximum
from scipy.special import softmax

from structsvm.arrays import offsets
from structsvm.inference import graph, polytope
from structsvm.inference.network import Network, Topology

CYCLIC = [name for name in SHAPES if name not in FORESTS]


def random_pieces(seed, names=SHAPES, n_labels=3, ties=False):
    """Return `(nodes, edges, tables)` for each shape, with shuffled nodes. Strong edges make the relaxation loose."""
    rng, pieces = np.random.default_rng(seed), []
    scale = 10.0 ** rng.integers(-3, 4)
    for n_nodes, edges in map(SHAPES.get, names):
        scores = 0.3 * rng.normal(size=(n_nodes, n_labels)), rng.normal(size=(len(edges), n_labels, n_labels))
        nodes, tables = (scale * (each.round() if ties else each) for each in scores)
        pieces.append((nodes, rng.permutation(n_nodes)[np.array(edges, int).reshape(-1, 2)], tables))
    return pieces


def joined(pieces):
    nodes, edges, tables = zip(*pieces)
    starts = offsets(list(map(len, nodes)))
    ends = np.concatenate([each + start for each, start in zip(edges, starts)])
    topology = Topology.build(starts, offsets(list(map(len, edges))), ends)
    return Network.build(topology, np.concatenate(nodes), np.concatenate(tables), np.arange(len(ends)))


def frustrated():
    """Every edge of a triangle wants its ends to differ: two can, and all three in the relaxation."""
    return np.zeros((3, 2)), np.array([(0, 1), (1, 2), (2, 0)]), np.tile(1 - np.eye(2), (3, 1, 1))


def best(network, method):
    return graph.best_labels(network, method, np.arange(network.topology.n_graphs))


def test_cycles_and_cores_are_found():
    topology = joined(random_pieces(0)).topology
    assert topology.has_cycle.tolist() == [name in CYCLIC for name in SHAPES]
    assert topology.core_sizes().tolist() == [3, 4, 4, 7, 0, 0, 0, 0, 0]


@pytest.mark.parametrize("method", graph.METHODS)
def test_labels_and_bounds_hold_the_maximum_between_them(method):
    for seed in range(12):
        pieces = random_pieces(seed, n_labels=1 + seed % 3, ties=seed % 2)
        network, most = joined(pieces), np.array([every_labelling(*piece)[1].max() for piece in pieces])
        labels, bounds, unproved = best(network, method)
        slop = 1e-9 * np.abs(most).max()
        assert (bounds >= most - slop).all()
        assert network.scores(labels)[~unproved] == pytest.approx(most[~unproved], abs=slop)
        assert bounds[~unproved] == pytest.approx(most[~unproved], abs=slop)
        assert not (unproved & (~network.topology.has_cycle | (method in ("auto", "exact")))).any()


def test_lp_gives_the_relaxed_maximum_and_no_worse_labels_than_trws():
    for seed in range(25):
        pieces = random_pieces(seed, CYCLIC)
        network = joined(pieces)
        found, quick = best(network, "lp"), best(network, "trws")
        assert found.bounds == pytest.approx([relaxed_maximum(*piece) for piece in pieces], rel=1e-7)
        assert (network.scores(found.labels) >= network.scores(quick.labels)).all()


def test_a_frustrated_triangle():
    network = joined([frustrated()])
    bounds = {method: best(network, method).bounds[0] for method in graph.METHODS}
    assert bounds == pytest.approx({"auto": 2, "exact": 2, "lp": 3, "trws": 3, "loopy": np.inf})
    assert polytope.relaxed_marginals(network)[0] == pytest.approx(np.full((3, 2), 0.5))


@pytest.mark.parametrize("seed", range(4))
def test_any_messages_bound_the_relaxation_and_sweeps_only_lower_that(seed):
    pieces = random_pieces(seed, [name for name in SHAPES if name != "empty"])
    network, relaxed = joined(pieces), np.array([relaxed_maximum(*piece) for piece in pieces])
    messages = np.random.default_rng(seed).normal(size=(len(network.table_of), 2, 3)) * relaxed.max()
    bounds = np.array([graph.bounds_from(network, messages, n_sweeps) for n_sweeps in range(8)])
    slop, forests = 1e-9 * relaxed.max(), ~network.topology.has_cycle
    assert (np.diff(bounds, axis=0) <= slop).all() and (bounds[-1] >= relaxed - slop).all()
    assert bounds[0, forests] == pytest.approx(relaxed[forests])


@pytest.mark.parametrize("seed", range(8))
def test_marginals_are_exact_on_forests(seed):
    for piece in random_pieces(seed, FORESTS):
        labellings, scores = every_labelling(*piece)
        chosen, shares = np.eye(3)[labellings], softmax(scores)
        nodes, edges = graph.sum_product(joined([piece]))
        assert nodes == pytest.approx(np.einsum("p,pvk->vk", shares, chosen), abs=1e-9)
        ends = chosen[:, piece[1]]
        assert edges == pytest.approx(np.einsum("p,pea,peb->eab", shares, ends[:, :, 0], ends[:, :, 1]), abs=1e-9)
        for method in graph.METHODS:
            expected = max_marginals_of(labellings, scores, 3)
            assert graph.max_marginals(joined([piece]), method) == pytest.approx(expected)


def test_marginals_on_cycles_are_consistent_and_near_under_weak_edges():
    nodes, edges, tables = random_pieces(0, ["square"])[0]
    piece = nodes / np.abs(nodes).max(), edges, 0.5 * tables / np.abs(tables).max()
    labellings, scores = every_labelling(*piece)
    of_nodes, of_edges = graph.sum_product(joined([piece]))
    assert of_edges.sum(axis=2) == pytest.approx(of_nodes[edges[:, 0]], abs=1e-6)
    assert of_nodes == pytest.approx(np.einsum("p,pvk->vk", softmax(scores), np.eye(3)[labellings]), abs=5e-3)


def test_exact_max_marginals_on_cycles():
    for piece in random_pieces(1, CYCLIC):
        expected = max_marginals_of(*every_labelling(*piece), 3)
        assert graph.max_marginals(joined([piece]), "exact") == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(6))
def test_known_labels_give_the_best_of_the_rest(seed):
    pieces = random_pieces(seed)
    network = joined(pieces)
    known = np.random.default_rng(seed).choice([-1, -1, -1, -1, 0, 1, 2], len(network.nodes))
    reached = network.scores(np.where(known < 0, best(network.given(known), "auto").labels, known))
    for piece, fixed, score in zip(pieces, np.split(known, network.topology.node_starts[1:-1]), reached):
        labellings, scores = every_labelling(*piece)
        assert score == pytest.approx(scores[((labellings == fixed) | (fixed < 0)).all(axis=1)].max())


def test_a_search_that_is_too_large_names_its_example():
    size = polytope.MAX_EXACT_NODES + 1
    ring = np.zeros((size, 2)), np.c_[np.arange(size), np.roll(np.arange(size), 1)], np.ones((size, 2, 2))
    with pytest.raises(ValueError, match=f"example 41 is too large for an exact search: it has {size} nodes"):
        graph.best_labels(joined([frustrated(), ring]), "exact", np.array([40, 41]))
    assert best(joined([(ring[0], ring[1][1:], ring[2][1:])]), "exact").bounds == pytest.approx([size - 1])


def test_arrays_are_checked_before_compiled_code():
    nodes, edges, tables = frustrated()
    for bad in ([(0, 3)], [(-1, 0)], [(1, 1)]):
        with pytest.raises(ValueError, match="two different nodes of its own graph"):
            joined([(nodes, np.array(bad), tables[:1]), frustrated()])
    with pytest.raises(ValueError, match="do not fit"):
        joined([(nodes, edges, tables[:2])])
    with pytest.raises(ValueError, match="overflow"):
        joined([(nodes + np.inf, edges, tables)])


def test_a_failure_of_the_integer_programme_gives_its_own_status(monkeypatch):
    topology = Topology.build(np.array([0, 2]), np.array([0, 1]), np.array([[0, 1]]))
    network = Network.build(topology, np.eye(2), np.zeros((1, 2, 2)), np.zeros(1, int))
    failure = SimpleNamespace(success=False, status=4, message="numerical trouble")
    monkeypatch.setattr(polytope.optimize, "milp", lambda *_, **__: failure)
    with pytest.raises(ValueError, match=r"failed \(numerical trouble\)"):
        polytope.exact_labels(network)
