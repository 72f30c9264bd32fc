"""Associative networks, whose edges only reward equal labels: graph cuts, and alpha-expansion.

Two labels take one minimum cut, which is exact. More take expansion moves (Boykov, Veksler and Zabih 2001), each of
which is one cut. The maximum flow is found by Boykov and Kolmogorov's two search trees (2004).
"""

import numpy as np

from structsvm.arrays import Floats, Ints
from structsvm.compiled import compiled, inlined
from structsvm.inference import graph
from structsvm.inference.network import Network, Topology

_WARM_ROUNDS = 2
_FREE, _SOURCE, _SINK = 0, 1, -1
_TERMINAL, _ORPHAN = -1, -2  # in place of the half-edge that leads to a node's parent
_TREE, _PARENT, _STAMP, _DEPTH, _QUEUED = range(5)


def is_associative(network: Network) -> bool:
    same = np.eye(network.nodes.shape[1], dtype=bool)
    return not network.tables[:, ~same].any() and bool((network.tables[:, same] >= 0).all())


def best_labels(network: Network, messages: Floats | None = None) -> graph.Labelled:
    """With more than two labels, TRW-S supplies the first labels and the bound.

    Given `messages`, it takes only a few sweeps, from those and into them: training comes back with similar scores.
    """
    if network.nodes.shape[1] == 2:
        labels = _expand(network, np.zeros(len(network.nodes), np.int64), 1)
        return graph.Labelled(labels, network.scores(labels), np.zeros(network.topology.n_graphs, bool))
    found, state = graph.trws(network) if messages is None else graph.trws(network, messages, _WARM_ROUNDS)
    if messages is not None:
        messages[:] = state.messages
    return found._replace(labels=expanded(network, found.labels)) if found.unproved.any() else found


def expanded(network: Network, labels: Ints) -> Ints:
    """Return labels that no expansion improves, starting from these."""
    n_labels = network.nodes.shape[1]
    score, label, n_idle = network.scores(labels).sum(), 0, 0
    while n_idle < n_labels:
        moved = _expand(network, labels, label)
        if (reached := network.scores(moved).sum()) > score + 1e-12 * abs(score):
            labels, score, n_idle = moved, reached, 0
        label, n_idle = (label + 1) % n_labels, n_idle + 1
    return labels


def _expand(network: Network, labels: Ints, label: int) -> Ints:
    """Let each node keep its label or take `label`, whichever is best overall. Those on the source's side take it."""
    n_nodes = len(labels)
    gains, room = (
        network.nodes[:, label] - network.nodes[np.arange(n_nodes), labels],
        np.empty(network.topology.ends.size),
    )
    _add_edges(network.topology.ends, network.tables, network.table_of, labels, label, gains, room)
    state = np.zeros((n_nodes, 5), np.int64)
    _maximum_flow(network.topology, gains, room, state, np.empty(n_nodes + 1, np.int64), np.empty(n_nodes, np.int64))
    return np.where(state[:, _TREE] == _SOURCE, label, labels)


@compiled
def _add_edges(
    ends: Ints, tables: Floats, table_of: Ints, labels: Ints, label: int, gains: Floats, room: Floats
) -> None:
    """Write each edge as a gain for each end that moves, less a cost if just one does."""
    for edge in range(len(ends)):
        u, v, table = ends[edge, 0], ends[edge, 1], tables[table_of[edge]]
        neither, both = table[labels[u], labels[v]], table[label, label]
        first, second = table[label, labels[v]], table[labels[u], label]
        cost = 0.5 * (neither + both - first - second)
        gains[u] += first - neither + cost
        gains[v] += second - neither + cost
        room[2 * edge] = room[2 * edge + 1] = cost


@inlined
def _beyond(topology: Topology, half: int) -> int:
    return topology.ends[half >> 1, 1 - (half & 1)]


@inlined
def _outward(half: int, tree: int) -> int:
    """Return the direction of an edge in which flow passes between a node of a tree and a child across it."""
    return half if tree == _SOURCE else half ^ 1


@inlined
def _activate(node: int, state: Ints, queue: Ints, back: int) -> int:
    if state[node, _QUEUED]:
        return back
    state[node, _QUEUED], queue[back] = 1, node
    return (back + 1) % len(queue)


@compiled
def _maximum_flow(topology: Topology, gains: Floats, room: Floats, state: Ints, queue: Ints, orphans: Ints) -> None:
    """`gains` is the room from the source, or if negative to the sink. `room[half]` leads out of that half's node."""
    front = back = time = 0
    for node in range(len(gains)):
        if gains[node] != 0.0:
            state[node, _TREE], state[node, _PARENT] = _SOURCE if gains[node] > 0 else _SINK, _TERMINAL
            back = _activate(node, state, queue, back)
    while front != back:
        node, bridge = queue[front], -1
        tree = state[node, _TREE]
        for k in range(topology.half_starts[node], topology.half_starts[node + 1] if tree != _FREE else 0):
            half = topology.halves[k]
            other = _beyond(topology, half)
            if room[_outward(half, tree)] > 0.0 and state[other, _TREE] == _FREE:
                state[other, _TREE], state[other, _PARENT] = tree, half ^ 1
                state[other, _STAMP], state[other, _DEPTH] = state[node, _STAMP], state[node, _DEPTH] + 1
                back = _activate(other, state, queue, back)
            elif room[_outward(half, tree)] > 0.0 and state[other, _TREE] != tree:
                bridge = _outward(half, tree)
                break
        if bridge < 0:
            state[node, _QUEUED], front = 0, (front + 1) % len(queue)
            continue
        time += 1
        n_orphans = _augment(topology, bridge, gains, room, state, orphans)
        while n_orphans:
            n_orphans, back = _adopt(topology, room, state, time, orphans, n_orphans - 1, queue, back)


@inlined
def _augment(topology: Topology, bridge: int, gains: Floats, room: Floats, state: Ints, orphans: Ints) -> int:
    """Push flow along the path through an edge that joins the trees. Return the number of nodes cut off."""
    flow, n_orphans = room[bridge], 0
    for pushing in range(2):
        for tree in (_SOURCE, _SINK):
            node = _beyond(topology, _outward(bridge, tree) ^ 1)
            while node >= 0:
                up = state[node, _PARENT]
                half = _outward(up ^ 1, tree)
                left = tree * gains[node] if up == _TERMINAL else room[half]
                if not pushing:
                    flow = min(flow, left)
                elif up == _TERMINAL:
                    gains[node] -= tree * flow
                else:
                    room[half], room[half ^ 1] = left - flow, room[half ^ 1] + flow
                if pushing and left == flow:
                    state[node, _PARENT], orphans[n_orphans] = _ORPHAN, node
                    n_orphans += 1
                node = -1 if up == _TERMINAL else _beyond(topology, up)
    room[bridge], room[bridge ^ 1] = room[bridge] - flow, room[bridge ^ 1] + flow
    return n_orphans


@inlined
def _depth(topology: Topology, state: Ints, start: int, time: int) -> int:
    """Return how far a node is from its terminal, or -1 if it is cut off. The path is stamped, to be walked once."""
    node, steps = start, 0
    while state[node, _STAMP] != time and state[node, _PARENT] >= 0:
        node, steps = _beyond(topology, state[node, _PARENT]), steps + 1
    if state[node, _PARENT] == _ORPHAN:
        return -1
    depth, node = steps + (0 if state[node, _PARENT] == _TERMINAL else state[node, _DEPTH]), start
    for step in range(steps):
        state[node, _STAMP], state[node, _DEPTH] = time, depth - step
        node = _beyond(topology, state[node, _PARENT])
    return depth


@inlined
def _adopt(
    topology: Topology, room: Floats, state: Ints, time: int, orphans: Ints, n_orphans: int, queue: Ints, back: int
) -> tuple[int, int]:
    """Find the last orphan a new parent in its tree, or else set it free and orphan its children."""
    node, least = orphans[n_orphans], len(state)
    tree, best, halves = (
        state[node, _TREE],
        _ORPHAN,
        topology.halves[topology.half_starts[node] : topology.half_starts[node + 1]],
    )
    for half in halves:
        if state[_beyond(topology, half), _TREE] == tree and room[_outward(half ^ 1, tree)] > 0.0:
            depth = _depth(topology, state, _beyond(topology, half), time)
            if 0 <= depth < least:
                best, least = half, depth
    if best >= 0:
        state[node, _PARENT], state[node, _STAMP], state[node, _DEPTH] = best, time, least + 1
        return n_orphans, back
    for half in halves:
        other = _beyond(topology, half)
        if state[other, _TREE] == tree:
            if room[_outward(half ^ 1, tree)] > 0.0:
                back = _activate(other, state, queue, back)
            if state[other, _PARENT] == half ^ 1:
                state[other, _PARENT], orphans[n_orphans] = _ORPHAN, other
                n_orphans += 1
    state[node, _TREE] = _FREE
    return n_orphans, back
