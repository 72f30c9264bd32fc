"""Pairwise Markov networks, many at a time, and the order in which to peel off their trees.

A labelling scores `sum_v nodes[v, y_v] + sum_e tables[table_of[e], y_u, y_v]`, where `(u, v) = ends[e]`.
Removing leaves for as long as there are any leaves a graph's core: nothing but roots, if it is a forest.
"""

from typing import NamedTuple

import numpy as np

from structsvm.arrays import Array, Floats, Ints, gather, offsets, owners
from structsvm.compiled import compiled


class Topology(NamedTuple):
    """Several graphs, end to end. The half-edge `2 * e + side` is edge e as node `ends[e, side]` sees it."""

    node_starts: Ints  # (graphs + 1,)
    edge_starts: Ints
    ends: Ints  # (edges, 2)
    half_starts: Ints  # (nodes + 1,) into `halves`
    halves: Ints
    order: Ints  # (nodes,): for each graph, its leaves as they were removed, then its other nodes
    n_leaves: Ints  # (graphs,)
    up: Ints  # (nodes,): the half-edge that a leaf was left with
    in_core: Array  # (edges,)

    @classmethod
    def build(cls, node_starts: Ints, edge_starts: Ints, ends: Ints) -> "Topology":
        ends, graphs = np.ascontiguousarray(ends, np.int64), owners(edge_starts)[:, None]
        inside = len(ends) == len(graphs) and ((ends >= node_starts[graphs]) & (ends < node_starts[graphs + 1])).all()
        if not inside or (ends[:, 0] == ends[:, 1]).any():
            raise ValueError("every edge must join two different nodes of its own graph")
        degrees, halves = np.bincount(ends.ravel(), minlength=node_starts[-1]), np.argsort(ends.ravel(), kind="stable")
        peeling = np.empty_like(degrees), np.zeros(len(node_starts) - 1, np.int64), np.full(len(degrees), -1)
        topology = cls(node_starts, edge_starts, ends, offsets(degrees), halves, *peeling, np.ones(len(ends), bool))
        _peel(topology, degrees)
        return topology

    @property
    def n_graphs(self) -> int:
        return len(self.n_leaves)

    @property
    def has_cycle(self) -> Array:
        return np.diff(offsets(self.in_core)[self.edge_starts]) > 0

    def core_sizes(self) -> Ints:
        """Return the number of each graph's nodes that lie on or between cycles."""
        return np.bincount(owners(self.node_starts)[np.unique(self.ends[self.in_core])], minlength=self.n_graphs)

    def take(self, graphs: Ints) -> tuple["Topology", Ints, Ints]:
        """Return some of the graphs, and the places that their nodes and edges have here."""
        (nodes, node_starts), (edges, edge_starts) = gather(self.node_starts, graphs), gather(self.edge_starts, graphs)
        shifts = np.repeat(node_starts[:-1] - self.node_starts[graphs], np.diff(edge_starts))
        return Topology.build(node_starts, edge_starts, self.ends[edges] + shifts[:, None]), nodes, edges

    def totals(self, of_nodes: Floats, of_edges: Floats | None = None) -> Floats:
        """Sum values over each graph."""
        totals = np.bincount(owners(self.node_starts), of_nodes, self.n_graphs).astype(np.float64)
        return totals if of_edges is None else totals + np.bincount(owners(self.edge_starts), of_edges, self.n_graphs)


class Network(NamedTuple):
    topology: Topology
    nodes: Floats  # (nodes, K)
    tables: Floats  # (tables, K, K)
    table_of: Ints  # (edges,)

    @classmethod
    def build(cls, topology: Topology, nodes: Floats, tables: Floats, table_of: Ints) -> "Network":
        nodes, tables = (np.require(scores, np.float64, ["C", "W"]) for scores in (nodes, tables))
        consistent = (
            nodes.shape == (len(topology.order), tables.shape[-1])
            and tables.shape[1:] == nodes.shape[1:] * 2
            and table_of.shape == (len(topology.ends),)
            and ((table_of >= 0) & (table_of < len(tables))).all()
        )
        if not consistent or not nodes.shape[1]:
            raise ValueError(f"node scores {nodes.shape} and edge scores {tables.shape} do not fit the graphs")
        if not np.isfinite(nodes.sum() + tables.sum()):
            raise ValueError("the scores overflow: scale the features or lower C")
        return cls(topology, nodes, tables, np.ascontiguousarray(table_of, np.int64))

    def scores(self, labels: Ints) -> Floats:
        """Return each graph's score for a labelling."""
        first, second = labels[self.topology.ends].T
        return self.topology.totals(
            self.nodes[np.arange(len(labels)), labels], self.tables[self.table_of, first, second]
        )

    def take(self, graphs: Ints) -> "Network":
        topology, nodes, edges = self.topology.take(graphs)
        return Network(topology, self.nodes[nodes], self.tables, self.table_of[edges])

    def given(self, known: Ints) -> "Network":
        """Cut the edges of the nodes whose label is not -1, and add them to their neighbours' scores.

        The best labels of the other nodes are then the best that go with the known ones.
        """
        topology, nodes = self.topology, self.nodes.copy()
        ends, labels = topology.ends, known[topology.ends]
        for side, tables in enumerate((self.tables, self.tables.transpose(0, 2, 1))):
            cut = np.flatnonzero(labels[:, side] >= 0)
            np.add.at(nodes, ends[cut, 1 - side], tables[self.table_of[cut], labels[cut, side]])
        kept = labels.max(axis=1, initial=-1) < 0
        rest = Topology.build(topology.node_starts, offsets(kept)[topology.edge_starts], ends[kept])
        return Network(rest, nodes, self.tables, self.table_of[kept])


@compiled
def _peel(topology: Topology, degrees: Ints) -> None:
    for graph in range(len(topology.n_leaves)):
        first, last = topology.node_starts[graph], topology.node_starts[graph + 1]
        end = first
        for start in range(first, last):
            node = start
            while degrees[node] == 1:
                for k in range(topology.half_starts[node], topology.half_starts[node + 1]):
                    if topology.in_core[topology.halves[k] >> 1]:
                        topology.up[node] = topology.halves[k]
                half, topology.order[end], degrees[node] = topology.up[node], node, 0
                node, topology.in_core[half >> 1] = topology.ends[half >> 1, 1 - (half & 1)], False
                degrees[node] -= 1
                end += 1
        topology.n_leaves[graph] = end - first
        for node in range(first, last):
            if topology.up[node] < 0:
                topology.order[end] = node
                end += 1
