"""Runs `Graph` and `MultiLabel` over data sets."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from structsvm.arrays import Floats, Ints, gather, offsets
from structsvm.core.parts import len_of
from structsvm.core.polytopes import Simplices
from structsvm.core.problem import Outputs, Problem
from structsvm.inference import graph
from structsvm.inference.network import Network, Topology
from structsvm.inference.polytope import relaxed_marginals
from structsvm.interface.built_in import map_batches
from structsvm.structures.labelling import EDGES, NODES, Marginals, SequenceBackend
from structsvm.structures.labels import least_loss
from structsvm.structures.restrictions import columns_of, per_node
from structsvm.weights.cells import CellVectors, pack
from structsvm.weights.space import Rows, Space, scored, split_weights

_NODES_PER_BATCH = 2048
_TIGHTENING_SWEEPS = 2


class Layout(NamedTuple):
    """Networks, and where the cells of their nodes and edges are. The next two arrays list nodes, then edges."""

    rows: list[Rows]
    topology: Topology
    item_rows: Ints  # within the example
    first_column: Ints
    loss_weights: Floats  # (nodes,)
    names: Sequence[Sequence[Any]]  # of each example's nodes

    def take(self, examples: Ints) -> tuple["Layout", Ints]:
        """Return some of the networks, without their features, and the places of their nodes."""
        topology, nodes, edges = self.topology.take(examples)
        items = np.r_[nodes, len(self.loss_weights) + edges]
        return Layout(
            [], topology, self.item_rows[items], self.first_column[items], self.loss_weights[nodes], ()
        ), nodes

    def network(self, nodes: Floats, edges: Floats, pair_columns: Ints, shared: bool) -> Network:
        """Take the scores of the cells. If `shared`, `edges` is the one row that every edge has."""
        n_labels, width = math.isqrt(len(pair_columns)), pair_columns[-1] + 1
        tables = edges.reshape(-1, width)
        tables = tables if width == len(pair_columns) else tables.take(pair_columns, axis=1)
        table_of = self.first_column[len(self.loss_weights) :] // width if shared else np.arange(len(tables))
        return Network.build(
            self.topology, nodes.reshape(-1, n_labels), tables.reshape(-1, n_labels, n_labels), table_of
        )


class PairwiseProblem(Problem):
    concurrent = True
    sweeps_per_pass = 4

    def __init__(self, structure: Any, layout: Layout, labels: Ints) -> None:
        self._structure, self._pairs, self._labels = structure, structure._pair_columns, labels
        self.space, self._shared = Space(structure.blocks(), layout.rows), layout.rows[EDGES].matrix is None
        self._layout, topology = layout._replace(rows=[], names=()), layout.topology
        self._losses = layout.loss_weights[:, None] * structure._costs[labels]
        self.batch_size = max(1, _NODES_PER_BATCH * topology.n_graphs // max(len(labels), 1))
        self.truth, self.has_marginals = self._cells(layout, labels), not topology.has_cycle.any()
        self.least_loss = least_loss(structure._costs) * (layout.loss_weights.min() if len(labels) else 0.0)
        if structure._method == "exact" and not self.has_marginals:
            graph.check_small_enough(topology, len(structure._costs), np.arange(topology.n_graphs))
            return
        if not self.has_marginals:
            self.certificate, self.least_loss = "relaxed", None  # a fractional output can be barely wrong
        owners = [np.repeat(np.arange(topology.n_graphs), np.diff(starts)) for starts in topology[:2]]
        rows = np.concatenate([starts[each] for starts, each in zip(self.space.starts, owners)]) + layout.item_rows
        places = np.concatenate(owners), rows, layout.first_column, np.r_[labels, self._edge_states(topology, labels)]
        self.marginal_shape = Simplices(*places, structure._costs, layout.loss_weights, topology.ends, self._pairs)

    def slack_bounds(self, weights: Floats, messages: Floats) -> Floats:
        network = self._network(self._layout, np.arange(self.space.n_examples), weights, self._losses)
        return graph.bounds_from(network, messages, _TIGHTENING_SWEEPS) - network.scores(self._labels)

    def search(self, examples: Ints, weights: Floats, rescaling: str) -> Outputs:
        layout, nodes = self._layout.take(examples)
        network, starts = self._network(layout, examples, weights, self._losses[nodes]), layout.topology.node_starts
        labels, _, unproved = self._structure._best(
            network, "exact" if self.certificate == "exact" else "trws", examples
        )
        cells, losses = self._cells(layout, labels), layout.topology.totals(self._losses[nodes, labels])
        if not unproved.any():
            return Outputs(cells, losses)
        vectors = list(zip(np.split(cells.keys, cells.starts[1:-1]), np.split(cells.coefs, cells.starts[1:-1])))
        for item in np.flatnonzero(unproved):
            with graph.naming(examples[item]):
                marginals = relaxed_marginals(network.take(np.array([item])))
            vectors[item] = self._fractional_cells(layout.take(np.array([item]))[0], *marginals)
            losses[item] = np.vdot(marginals[NODES], self._losses[nodes[starts[item] : starts[item + 1]]])
        return Outputs(CellVectors.stack(vectors), losses)

    def gibbs(self, example: int, scores: list[Floats], loss_scale: float) -> tuple[list[Floats], float]:
        layout, nodes = self._layout.take(np.array([example]))
        losses = self._losses[nodes]
        network = layout.network(
            scores[NODES].reshape(losses.shape) + loss_scale * losses, scores[EDGES], self._pairs, False
        )
        of_nodes, of_edges = graph.sum_product(network)
        by_column = np.zeros((len(of_edges), self._pairs[-1] + 1))
        np.add.at(by_column.T, self._pairs, of_edges.reshape(-1, len(self._pairs)).T)
        return [of_nodes.reshape(scores[NODES].shape), by_column.reshape(scores[EDGES].shape)], float(
            np.vdot(of_nodes, losses)
        )

    def fingerprint(self) -> str:
        return self.certificate + self.checksum(self._losses, self._layout.topology.ends, self._pairs)

    def _network(self, layout: Layout, examples: Ints, weights: Floats, losses: Floats) -> Network:
        nodes = self.space.row_scores(weights, NODES, examples)[0].reshape(losses.shape) + losses
        edges = self.space.table(weights, EDGES) if self._shared else self.space.row_scores(weights, EDGES, examples)[0]
        return layout.network(nodes, edges, self._pairs, self._shared)

    def _edge_states(self, topology: Topology, labels: Ints) -> Ints:
        return labels[topology.ends] @ np.array([self._losses.shape[1], 1])

    def _cells(self, layout: Layout, labels: Ints) -> CellVectors:
        topology, blocks = layout.topology, np.arange(len(layout.item_rows)) >= len(labels)
        columns = layout.first_column + np.r_[labels, self._pairs[self._edge_states(topology, labels)]]
        pieces = np.r_[topology.node_starts[:-1], len(labels) + topology.edge_starts]
        items, starts = gather(pieces, np.arange(2 * topology.n_graphs).reshape(2, -1).T.ravel())
        return CellVectors(
            starts[::2].copy(), pack(blocks.astype(np.int64), layout.item_rows, columns)[items], np.ones(len(items))
        )

    def _fractional_cells(self, layout: Layout, nodes: Floats, edges: Floats) -> tuple[Ints, Floats]:
        (node, label), (edge, pair) = np.nonzero(nodes), np.nonzero(edges)
        items, states = np.r_[node, len(nodes) + edge], np.r_[label, self._pairs[pair]]
        keys = pack(
            (items >= len(nodes)).astype(np.int64), layout.item_rows[items], layout.first_column[items] + states
        )
        return keys, np.r_[nodes[node, label], edges[edge, pair]]


class PairwiseBackend(SequenceBackend):
    restrictions = ("known",)
    batch_size = 32

    def bind(self, X: Sequence[Any], Y: Sequence[Any], learn: bool = False) -> Problem:
        return PairwiseProblem(self.structure, *self.structure._encode_set(X, Y, learn))

    def predict(self, X: Sequence[Any], coef: Floats, n_jobs: int, known: Any = None) -> Any:
        structure, (node_weights, edge_weights) = self.structure, split_weights(self.structure.blocks(), coef)

        def decode(first: int, last: int) -> tuple[Ints, Ints]:
            layout = structure._layout(X[first:last], first)
            nodes, edges = (rows.matrix for rows in layout.rows)
            scores = scored(nodes, node_weights), edge_weights if edges is None else scored(edges, edge_weights)
            network, examples = layout.network(*scores, structure._pair_columns, edges is None), np.arange(first, last)
            sizes = np.diff(layout.topology.node_starts)
            if known is None:
                return structure._best(network, structure._method, examples).labels, sizes
            fixed = self._known_columns(layout, known[first:last], first)
            return np.where(
                fixed < 0, graph.best_labels(network.given(fixed), structure._method, examples).labels, fixed
            ), sizes

        batches = [(np.empty(0, np.int64),) * 2, *map_batches(decode, len_of(X), self.batch_size, n_jobs)]
        labels, sizes = map(np.concatenate, zip(*batches))
        return structure._outputs(labels, offsets(sizes))

    def marginals(self, tables: list[Floats]) -> Marginals:
        pairs, n_labels = self.structure._pair_columns, len(self.structure._costs)
        nodes, edges = tables
        if edges.shape[1] == pairs[-1] + 1 < len(pairs):  # a mixture of outputs does not tell (a, b) from (b, a)
            edges = (edges / np.bincount(pairs))[:, pairs]
        return super().marginals([nodes.reshape(-1, n_labels), edges])

    def _known_columns(self, layout: Layout, known: Sequence[Any], first_example: int) -> Ints:
        fixed = np.full(len(layout.loss_weights), -1)
        for example, (given, names, start) in enumerate(
            zip(known, layout.names, layout.topology.node_starts), first_example
        ):
            for node, label in per_node(given, names, "known", example):
                (fixed[start + node],) = columns_of(self.structure._label_set, [label], "known", example, names[node])
        return fixed
