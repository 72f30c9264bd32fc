"""Inference on networks: the best labelling with an upper bound, marginals and max-marginals."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import entr, logsumexp, softmax

from structsvm.arrays import Array, Floats, Ints, gather
from structsvm.inference import polytope
from structsvm.inference.drawing import draw, draw_many
from structsvm.inference.messages import Messages, absorb_leaves, choose_labels, propagate, trws_sweep, upper_bounds
from structsvm.inference.network import Network, Topology

METHODS = ("auto", "exact", "lp", "trws", "loopy")
_ROUNDS, _SWEEPS = 50, 4  # of TRW-S: labels are chosen once a round
_CLOSED, _STALLED = 1e-11, 1e-3  # a gap, as a share of the scores; a round's gain, as a share of the gap
_LOOPY_SWEEPS, _LOOPY_SETTLED = 100, 1e-8
_SMALL_BITS = 24  # "auto" finishes exactly on a core with at most 2 ** this labellings


class Labelled(NamedTuple):
    labels: Ints  # (nodes,)
    bounds: Floats  # (graphs,) upper bounds on the best score
    unproved: Array  # (graphs,) whether a labelling may fall short of the best


_LISTED_BITS = 12


def best_labels(network: Network, method: str, examples: Ints) -> Labelled:
    """`examples` numbers the graphs, for messages."""
    topology = network.topology
    if method == "exact":
        check_small_enough(topology, network.nodes.shape[1], examples)
    if method == "loopy":
        labels = np.full(len(network.nodes), -1)
        choose_labels(network, _beliefs(network, summing=False), np.arange(topology.n_graphs), labels)
        return Labelled(labels, np.where(topology.has_cycle, np.inf, network.scores(labels)), topology.has_cycle)
    found, state = trws(network)
    wanted = found.unproved & (method != "trws")
    if method == "auto" and wanted.any():
        n_labels = network.nodes.shape[1]
        wanted &= (topology.core_sizes() * np.log2(n_labels) <= _SMALL_BITS) & ~_too_large(topology, n_labels)
    for graph in np.flatnonzero(wanted):
        alone, nodes = network.take(np.array([graph])), slice(*topology.node_starts[graph : graph + 2])
        with naming(examples[graph]):
            if method == "lp":
                (of_nodes, of_edges), before = polytope.relaxed_marginals(alone), found.labels[nodes].copy()
                found.labels[nodes] = of_nodes.argmax(axis=1)
                choose_labels(network, state, np.array([graph]), found.labels)
                found.labels[nodes] = max(found.labels[nodes], before, key=lambda labels: alone.scores(labels)[0])
                relaxed = np.vdot(of_nodes, alone.nodes) + np.vdot(of_edges, alone.tables[alone.table_of])
                found.bounds[graph] = max(relaxed, alone.scores(found.labels[nodes])[0])
            else:
                found.labels[nodes] = polytope.exact_labels(alone)
                found.bounds[graph], found.unproved[graph] = alone.scores(found.labels[nodes])[0], False
    return found


def bounds_from(network: Network, messages: Floats, n_sweeps: int) -> Floats:
    """Return upper bounds on the graphs' best scores, starting from some messages. They are exact on forests."""
    state, graphs = Messages.start(network, messages), np.arange(network.topology.n_graphs)
    absorb_leaves(network, state)
    for _ in range(n_sweeps):
        trws_sweep(network, state, graphs)
    upper_bounds(network, state, graphs, bounds := np.empty(len(graphs)))
    return bounds


def sum_product(network: Network) -> tuple[Floats, Floats]:
    """Return the (nodes, K) and (edges, K, K) marginals of `p ~ exp(score)`. Large cyclic graphs get estimates."""
    if listed := _listed(network):
        (labels, scores), (first, second) = listed, network.topology.ends.T
        each = np.eye(network.nodes.shape[1])[labels]
        weighted = each * softmax(scores)[:, None, None]
        return weighted.sum(axis=0), np.einsum("yea,yeb->eab", weighted[:, first], each[:, second])
    state = _beliefs(network, summing=True)
    apart = state.beliefs[network.topology.ends] - state.messages
    edges = network.tables[network.table_of] + apart[:, 0, :, None] + apart[:, 1, None, :]
    return softmax(state.beliefs, axis=1), softmax(edges, axis=(1, 2))


def log_partition(network: Network) -> float:
    """Return Bethe's estimate for one graph, which is exact on a forest. A tiny graph is enumerated."""
    if listed := _listed(network):
        return float(logsumexp(listed[1]))
    nodes, edges = sum_product(network)
    entropy = entr(edges).sum() - (np.diff(network.topology.half_starts) - 1) @ entr(nodes).sum(axis=1)
    return float(np.vdot(nodes, network.nodes) + np.vdot(edges, network.tables[network.table_of]) + entropy)


def is_exact(network: Network) -> bool:
    """Say whether the marginals of one graph are exact, and not estimates."""
    n_nodes, n_labels = network.nodes.shape
    return not network.topology.has_cycle.any() or n_nodes <= _LISTED_BITS / np.log2(max(n_labels, 2))


def sample(network: Network, n: int, rng: np.random.Generator) -> Ints:
    """Return (n, nodes) labellings of one graph whose marginals are exact. A forest is drawn from its roots down."""
    if listed := _listed(network):
        return listed[0][draw_many(listed[1], n, rng)]
    topology, labels = network.topology, np.empty((n, len(network.nodes)), np.int64)
    with np.errstate(divide="ignore"):
        nodes, edges = map(np.log, sum_product(network))
    for node in topology.order[::-1]:
        if topology.up[node] < 0:
            labels[:, node] = draw_many(nodes[node], n, rng)
            continue
        edge, side = divmod(topology.up[node], 2)
        by_parent = edges[edge] if side else edges[edge].T
        labels[:, node] = draw(by_parent[labels[:, topology.ends[edge, 1 - side]]], rng)
    return labels


def max_marginals(network: Network, method: str) -> Floats:
    """Return the best score of one graph with each label at each node.

    On a cycle, "exact" searches once for each; the other methods return the estimate of belief propagation.
    """
    only = np.zeros(1, np.int64)
    labels = best_labels(network, method, only).labels
    if method != "exact" or not network.topology.has_cycle[0]:
        beliefs = _beliefs(network, summing=False).beliefs
        return network.scores(labels)[0] + beliefs - beliefs.max(axis=1, keepdims=True)
    scores = np.empty_like(network.nodes)
    for node, label in np.ndindex(scores.shape):
        known = np.where(np.arange(len(scores)) == node, label, -1)
        scores[node, label] = network.scores(
            np.where(known < 0, best_labels(network.given(known), method, only).labels, known)
        )[0]
    return scores


def check_small_enough(topology: Topology, n_labels: int, examples: Ints) -> None:
    for graph in np.flatnonzero(_too_large(topology, n_labels)):
        n_nodes = topology.core_sizes()[graph]
        raise ValueError(
            f"example {examples[graph]} is too large for an exact search: it has {n_nodes:,} nodes "
            f"on or between cycles, and {np.diff(topology.edge_starts)[graph] * n_labels**2:,} pairs of labels on its "
            f"edges. The limits are {polytope.MAX_EXACT_NODES} and {polytope.MAX_EXACT_PAIRS:,}: use inference='auto'"
        )


@contextlib.contextmanager
def naming(example: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"example {example}: {error}") from None


def _too_large(topology: Topology, n_labels: int) -> Array:
    too_many_pairs = np.diff(topology.edge_starts) * n_labels**2 > polytope.MAX_EXACT_PAIRS
    return topology.has_cycle & (too_many_pairs | (topology.core_sizes() > polytope.MAX_EXACT_NODES))


def trws(network: Network, messages: Floats | None = None, n_rounds: int = _ROUNDS) -> tuple[Labelled, Messages]:
    """Sweep each graph until a labelling meets its bound, or the bound stops falling."""
    topology, state = network.topology, Messages.start(network, messages)
    active, bounds = np.arange(topology.n_graphs), np.full(topology.n_graphs, np.inf)
    labels, latest, scores = *np.zeros((2, len(network.nodes)), np.int64), -bounds
    largest_in_table = np.abs(network.tables).max(axis=(1, 2))
    rounding = _CLOSED * topology.totals(np.abs(network.nodes).max(axis=1), largest_in_table[network.table_of])
    absorb_leaves(network, state)
    for _ in range(n_rounds):
        for _ in range(_SWEEPS):
            trws_sweep(network, state, active)
        before, latest[gather(topology.node_starts, active)[0]] = bounds.copy(), -1
        upper_bounds(network, state, active, bounds)
        choose_labels(network, state, active, latest)
        reached = network.scores(latest)
        np.copyto(labels, latest, where=np.repeat(reached > scores, np.diff(topology.node_starts)))
        scores = np.maximum(scores, reached)
        unproved = topology.has_cycle & (bounds - scores > rounding)
        if not len(active := np.flatnonzero(unproved & (before - bounds > _STALLED * (bounds - scores)))):
            break
    return Labelled(labels, np.maximum(bounds, scores), unproved), state


def _listed(network: Network) -> tuple[Ints, Floats] | None:
    """Return every labelling with its score, if there are cycles and few labellings."""
    (n_nodes, n_labels), (first, second) = network.nodes.shape, network.topology.ends.T
    if not network.topology.has_cycle.any() or not is_exact(network):
        return None
    labels = np.indices([n_labels] * n_nodes).reshape(n_nodes, -1).T
    edges = network.tables[network.table_of, labels[:, first], labels[:, second]]
    return labels, network.nodes[np.arange(n_nodes), labels].sum(axis=1) + edges.sum(axis=1)


def _beliefs(network: Network, summing: bool) -> Messages:
    """Send messages in from the leaves, round the cores until they settle, and out again."""
    topology, state = network.topology, Messages.start(network)
    leaves = topology.up[topology.order]
    leaves, core = leaves[leaves >= 0], topology.halves[topology.in_core[topology.halves >> 1]]
    propagate(network, state, leaves ^ 1, summing, False)
    for sweep in range(_LOOPY_SWEEPS if len(core) else 0):
        if propagate(network, state, core[::-1].copy() if sweep % 2 else core, summing, True) < _LOOPY_SETTLED:
            break
    propagate(network, state, leaves[::-1].copy(), summing, False)
    return state
