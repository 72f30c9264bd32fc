"""What `Graph` and `MultiLabel` share: a label for each node of a network, and a table for each edge."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from structsvm.arrays import Floats, Ints, gather, owners, piece_at
from structsvm.core.batches import Batch, CellTable, Encoded, Outputs, Tables, TrainingBatch, Traits
from structsvm.core.polytopes import Simplices
from structsvm.core.restrictions import Restrictions
from structsvm.inference import cuts, graph
from structsvm.inference.network import Network, Topology
from structsvm.inference.polytope import relaxed_marginals
from structsvm.structures.labelling import EDGES, NODES, Marginals, NodeLabelling
from structsvm.structures.labels import least_loss
from structsvm.structures.partial import Truths
from structsvm.weights.cells import CellVectors, pack, unpack
from structsvm.weights.space import Rows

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

    def take(self, examples: Ints) -> "Layout":
        """Return some of the networks, without their features and names."""
        if len(examples) == self.topology.n_graphs and (np.diff(examples) == 1).all():
            return self
        topology, nodes, edges = self.topology.take(examples)
        items = np.r_[nodes, len(self.loss_weights) + edges]
        return Layout([], topology, self.item_rows[items], self.first_column[items], self.loss_weights[nodes], ())


class Pairwise(NodeLabelling):
    """A pairwise Markov network. With cycles, training is over the local polytope unless inference is exact."""

    inference: str
    prediction_batch_size = 32

    def marginals(self, x: Any, w: Any, **restrictions: Any) -> Marginals:
        """Return the marginals under `p(y) ~ exp(w . phi(x, y))`, by sum-product. A cycle makes them estimates."""
        return super().training_marginals(list(graph.sum_product(self._alone(x, w, restrictions))))

    def upper_bound(self, x: Any, w: Floats) -> float:
        """Return a score that no labelling of `x` exceeds."""
        method = "trws" if self._method == "loopy" else self._method
        return float(self._best(self._alone(x, w, {}), method, np.zeros(1, np.int64)).bounds[0])

    def part_features(self, x: Any) -> Sequence[Any]:
        return [np.ones((starts[1], 1)) if matrix is None else matrix for matrix, starts in self._layout([x]).rows]

    def cells(self, x: Any, y: Any) -> Iterable[Sequence[float]]:
        self._truths(layout := self._layout([x]), [y], learn=False)
        states = self._states_of(self._labels_of(x, y))
        _, keys, coefs = self._cells(layout, states)
        return list(zip(*unpack(keys[coefs != 0])))

    def cell_losses(self, x: Any, y: Any) -> Sequence[Any]:
        layout = self._layout([x])
        return [self._node_losses(layout, self._truths(layout, [y], learn=False)), None]

    def loss_augmented_decode(self, x: Any, y: Any, scores: list[Floats]) -> Any:
        """Return the most violated labelling. The search is always exact, as a subclass's certificate rests on it."""
        batch, scores = self.batch_of_one(x, scores)
        losses = [
            None if table is None else CellTable(table, np.arange(len(table))) for table in self.cell_losses(x, y)
        ]
        return self.batch_outputs(batch, self._decoded(batch, batch.plus(scores, losses), "exact"))[0]

    def batch_losses(self, batch: TrainingBatch) -> Tables:
        losses = self._node_losses(batch.notes["layout"], batch.notes["truths"])
        return [CellTable(losses, np.arange(len(losses)))]

    def batch_restrictions(self, batch: Batch, restrictions: Restrictions) -> list[Tables]:
        restrictions.refuse(self, "forbidden")
        return [self._allowed(batch, restrictions, self._layout_in(batch).names)]

    def batch_traits(self, batch: TrainingBatch) -> Traits:
        layout, labels, topology = batch.notes["layout"], self._columns(batch.truth), batch.notes["layout"].topology
        traits = Traits(
            batch_size=max(1, _NODES_PER_BATCH * len(batch) // max(len(labels), 1)),
            sweeps_per_pass=4,
            certificate="relaxed" if self._is_relaxed(batch) else "exact",
            has_marginals=not topology.has_cycle.any(),
            least_loss=least_loss(self._costs) * float(layout.loss_weights.min() if len(labels) else 0),
            signature=[self._node_losses(layout, batch.notes["truths"]), topology.ends, self._pair_columns],
        )
        if self._method == "exact" and not traits.has_marginals:
            self._check_small_enough(topology, batch.examples)
            return traits
        if (known := self._loss_weights(batch)) is None or self._pair_columns.min() < 0:
            return traits
        examples = [owners(starts) for starts in topology[:2]]
        rows = np.concatenate([batch.starts(block)[each] for block, each in enumerate(examples)]) + layout.item_rows
        places = np.concatenate(examples), rows, layout.first_column, np.r_[labels, self._pairs(topology, labels)]
        polytope = Simplices(*places, self._costs, layout.loss_weights * known, topology.ends, self._pair_columns)
        return traits._replace(polytope=polytope)

    def decode_batch(self, batch: Batch, scores: list[Floats]) -> CellVectors:
        return self._decoded(batch, scores, self._method)

    def decode_k_best(self, batch: Batch, scores: list[Floats], k: int) -> list[tuple[Any, float]]:
        if self._method != "exact" and self._layout_in(batch).topology.has_cycle[0]:
            raise ValueError("on a graph with cycles, k_best needs inference='exact'")
        return self._k_best_labels(batch, scores, k)

    def decode_log_partition(self, batch: Batch, scores: list[Floats]) -> float:
        return graph.log_partition(self._network(self._layout_in(batch), scores))

    def search_batch(self, batch: TrainingBatch, weights: Floats, rescaling: str) -> Outputs:
        """Return each example's most violated vertex of the polytope, which may be fractional if that is relaxed."""
        layout = self._layout_in(batch)
        network = self._network(layout, batch.plus(batch.scores(weights), batch.losses))
        labels, _, unproved = self._best(network, "trws" if self._is_relaxed(batch) else "exact", batch.examples)
        cells = self._cells(layout, labels)
        if unproved.any():
            vectors = list(zip(np.split(cells.keys, cells.starts[1:-1]), np.split(cells.coefs, cells.starts[1:-1])))
            for item in np.argwhere(unproved):
                with graph.naming(batch.examples[item[0]]):
                    vectors[item[0]] = self._fractional_cells(layout.take(item), *relaxed_marginals(network.take(item)))
            cells = CellVectors.stack(vectors)
        return Outputs(cells, batch.loss_of(cells))

    def slack_bounds(self, batch: TrainingBatch, weights: Floats, messages: Floats) -> Floats:
        network = self._network(batch.notes["layout"], batch.plus(batch.scores(weights), batch.losses))
        return graph.bounds_from(network, messages, _TIGHTENING_SWEEPS) - network.scores(self._columns(batch.truth))

    def decode_marginals(self, batch: Batch, scores: list[Floats]) -> list[Floats]:
        nodes, edges = graph.sum_product(self._network(self._layout_in(batch), scores))
        by_column = np.zeros((len(edges), self._pair_columns[-1] + 1))
        used = self._pair_columns >= 0
        np.add.at(by_column.T, self._pair_columns[used], edges.reshape(-1, len(used)).T[used])
        return [nodes.reshape(scores[NODES].shape), by_column.reshape(scores[EDGES].shape)]

    def training_marginals(self, tables: list[Floats]) -> Marginals:
        (nodes, edges), pairs = tables, self._pair_columns
        if edges.shape[1] == pairs[-1] + 1 < len(pairs):  # a mixture of outputs does not tell (a, b) from (b, a)
            edges = np.where(pairs < 0, np.nan, (edges / np.bincount(pairs[pairs >= 0]))[:, pairs])
        return super().training_marginals([nodes, edges])

    @property
    def _method(self) -> str:
        return self.inference

    def _is_relaxed(self, batch: Batch) -> bool:
        return batch.note("relaxed", lambda: self._method != "exact" and batch.notes["layout"].topology.has_cycle.any())

    def _layout(self, X: Sequence[Any], first_example: int = 0) -> Layout:
        raise NotImplementedError

    def _layout_in(self, batch: Batch) -> Layout:
        return batch.note("layout", lambda: self._layout(batch.X, batch.first)).take(batch.examples)

    def _encoded(self, layout: Layout, truths: Truths | None) -> Encoded:
        notes: dict[str, Any] = {"layout": layout._replace(rows=[])}
        if truths is None:
            return Encoded(layout.rows, None, notes)
        notes |= self._notes(layout.rows[NODES], truths, guess=bool(layout.topology.has_cycle.any()))
        return Encoded(layout.rows, self._cells(layout, notes["labels"]), notes)

    def _truths(self, layout: Layout, Y: Sequence[Any], learn: bool) -> Truths:
        return self._encode_labels(Y, np.diff(layout.topology.node_starts), learn)

    def _node_losses(self, layout: Layout, truths: Truths) -> Floats:
        losses = layout.loss_weights[:, None] * self._losses(truths)[truths.kinds]
        return losses.reshape(-1, self.blocks()[NODES].n_columns)

    def _check_small_enough(self, topology: Topology, examples: Ints) -> None:
        graph.check_small_enough(topology, len(self._costs), examples)

    def _max_marginals(self, batch: Batch, scores: list[Floats]) -> Floats:
        found = graph.max_marginals(self._network(self._layout_in(batch), scores), self._method)
        return self._by_label(np.where(np.isneginf(scores[NODES]).reshape(found.shape), -np.inf, found)).max(axis=2)

    def _alone(self, x: Any, w: Any, restrictions: dict[str, Any]) -> Network:
        batch, scores = self.batch_of_one(x, self.part_scores(x, w), **restrictions)
        return self._network(self._layout_in(batch), scores)

    def _network(self, layout: Layout, scores: list[Floats]) -> Network:
        """Return the networks under some scores. Minus infinity becomes a score that nothing can make up for."""
        nodes, edges, n_labels, width = scores[NODES], scores[EDGES], len(self._costs), self._pair_columns[-1] + 1
        if nodes.sum() + edges.sum() == -np.inf:
            largest = sum(np.abs(table[table > -np.inf]).max(initial=0) for table in scores)
            floor = -1e3 - 2 * largest * len(layout.item_rows)
            nodes, edges = np.maximum(nodes, floor), np.maximum(edges, floor)
        tables = edges.reshape(-1, width)
        tables = tables if width == n_labels**2 else tables.take(self._pair_columns, axis=1) * (self._pair_columns >= 0)
        table_of = (
            layout.first_column[len(layout.loss_weights) :] // width if len(edges) == 1 else np.arange(len(tables))
        )
        return Network.build(
            layout.topology, nodes.reshape(-1, n_labels), tables.reshape(-1, n_labels, n_labels), table_of
        )

    def _decoded(self, batch: Batch, scores: list[Floats], method: str) -> CellVectors:
        network, nodes = self._network(layout := self._layout_in(batch), scores), scores[NODES]
        if (allowed := nodes.reshape(network.nodes.shape) > -np.inf).all():
            return self._cells(layout, self._best(network, method, batch.numbers).labels)
        for node in np.flatnonzero(~allowed.any(axis=1)).tolist():
            example, place = piece_at(layout.topology.node_starts, node)
            raise ValueError(f"example {batch.numbers[example]}: no label is allowed at node {place}")
        known = np.where(allowed.sum(axis=1) == 1, allowed.argmax(axis=1), -1)
        labels = self._best_of_any(network.given(known), method, batch.numbers).labels
        return self._cells(layout, np.where(known < 0, labels, known))

    def _best(self, network: Network, method: str, examples: Ints) -> graph.Labelled:
        return self._best_of_any(network, method, examples)

    def _best_of_any(self, network: Network, method: str, examples: Ints) -> graph.Labelled:
        """The network may have lost the edges of its known nodes."""
        by_cuts = self._pair_columns.min() < 0 and (method == "auto" or (method, len(self._costs)) == ("exact", 2))
        return (
            cuts.best_labels(network)
            if by_cuts and cuts.is_associative(network)
            else graph.best_labels(network, method, examples)
        )

    def _pairs(self, topology: Topology, labels: Ints) -> Ints:
        return labels[topology.ends] @ np.array([len(self._costs), 1])

    def _cells(self, layout: Layout, labels: Ints) -> CellVectors:
        topology, blocks = layout.topology, np.arange(len(layout.item_rows)) >= len(labels)
        columns = layout.first_column + np.r_[labels, self._pair_columns[self._pairs(topology, labels)]]
        pieces = np.r_[topology.node_starts[:-1], len(labels) + topology.edge_starts]
        items, starts = gather(pieces, np.arange(2 * topology.n_graphs).reshape(2, -1).T.ravel())
        keys = pack(blocks.astype(np.int64), layout.item_rows, np.maximum(columns, 0))
        return CellVectors(starts[::2].copy(), keys[items], 1.0 * (columns[items] >= 0))

    def _fractional_cells(self, layout: Layout, nodes: Floats, edges: Floats) -> tuple[Ints, Floats]:
        (node, label), (edge, pair) = np.nonzero(nodes), np.nonzero(edges)
        items, states = np.r_[node, len(nodes) + edge], np.r_[label, self._pair_columns[pair]]
        blocks = (items >= len(nodes)).astype(np.int64)
        keys = pack(blocks, layout.item_rows[items], layout.first_column[items] + states)
        return keys, np.r_[nodes[node, label], edges[edge, pair]]

    def _labels_known(self) -> None:
        super()._labels_known()
        if not isinstance(self.inference, str) or self.inference not in graph.METHODS:
            raise ValueError(f"inference must be one of {', '.join(map(repr, graph.METHODS))}; got {self.inference!r}")
        #: The column of each pair of states, or -1 if it scores nothing.
        self._pair_columns: Ints = np.arange(self._costs.size)
