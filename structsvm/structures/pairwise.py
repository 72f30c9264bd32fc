"""What `Graph` and `MultiLabel` share: a label for each node of a network, and a table for each edge."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from structsvm.arrays import Floats, Input, Ints, Output, gather, owners, piece_at
from structsvm.core.batches import Batch, Outputs, Tables, TrainingBatch, Traits, Truth, by_rows
from structsvm.core.encoding import batch_around
from structsvm.core.parameters import cached_unsaved
from structsvm.core.parts import scores_of
from structsvm.core.polytopes import Simplices
from structsvm.core.restrictions import Restrictions
from structsvm.docstrings import documented
from structsvm.inference import cuts, graph
from structsvm.inference.network import Network, Topology
from structsvm.inference.polytope import relaxed_marginals
from structsvm.structures.labelling import EDGES, NODES, Labellings, Marginals, NodeLabelling, label_marginals
from structsvm.structures.labels import least_loss
from structsvm.structures.partial import Truths
from structsvm.terms import STRUCTURE
from structsvm.weights.cells import CellVectors, pack

_NODES_PER_BATCH = 2048
_TIGHTENING_SWEEPS = 2


class Layout(NamedTuple):
    """Networks, and where the cells of their nodes and edges are. The next two arrays list nodes, then edges."""

    topology: Topology
    item_rows: Ints  # within the example
    first_column: Ints
    loss_weights: Floats  # (nodes,)
    names: Sequence[Sequence[Any]]  # of each example's nodes

    def take(self, examples: Ints) -> "Layout":
        """Return some of the networks, without their names."""
        if len(examples) == self.topology.n_graphs and (np.diff(examples) == 1).all():
            return self
        topology, nodes, edges = self.topology.take(examples)
        items = np.r_[nodes, len(self.loss_weights) + edges]
        return Layout(topology, self.item_rows[items], self.first_column[items], self.loss_weights[nodes], ())


@documented(methods=STRUCTURE)
class Pairwise(NodeLabelling):
    """A pairwise Markov network. With cycles, training is over the local polytope unless inference is exact."""

    inference: str
    prediction_batch_size = 32

    def upper_bound(self, x: Input, w: Floats) -> float:
        """Return a score that no labelling of `x` exceeds."""
        scores = scores_of(self, x, w)
        network = self.network(self.layout(batch_around(self, x, scores)), scores)
        method = "trws" if self.method == "loopy" else self.method
        return float(self._best(network, method, np.zeros(1, np.int64)).bounds[0])

    @property
    def method(self) -> str:
        """The way of inference."""
        if not isinstance(self.inference, str) or self.inference not in graph.METHODS:
            raise ValueError(f"inference must be one of {', '.join(map(repr, graph.METHODS))}; got {self.inference!r}")
        return self.inference

    @cached_unsaved
    def pair_columns(self) -> Ints:
        """The column of each pair of states, or -1 if it scores nothing."""
        return np.arange(self.node_states.costs.size)

    def batch_truth(self, batch: Batch, Y: Sequence[Output]) -> Truth:
        layout, node_states = self.layout(batch), self.node_states
        truths = self._truths(batch, Y, np.diff(layout.topology.node_starts))
        width = batch.blocks[NODES].n_columns
        ruled_out = node_states.ruled_out(truths)
        return Truth(
            self._cells(layout, node_states.some_states(truths)),
            losses=[by_rows(self._node_losses(layout, truths).reshape(-1, width))],
            ruled_out=None if ruled_out is None else [by_rows(ruled_out.values[truths.kinds].reshape(-1, width))],
            node_labels=partial(node_states.known_labels, truths, layout.topology.node_starts),
        )

    def batch_masks(self, batch: Batch, restrictions: Restrictions) -> list[Tables]:
        restrictions.refuse(self, "forbidden")
        return self._node_masks(batch, restrictions, self.layout(batch).names) if restrictions.on_nodes else []

    def batch_traits(self, batch: TrainingBatch) -> Traits:
        layout, truths = self.layout(batch), batch.notes["truths"]
        topology, n_nodes = layout.topology, len(layout.loss_weights)
        traits = Traits(
            batch_size=max(1, _NODES_PER_BATCH * len(batch) // max(n_nodes, 1)),
            sweeps_per_pass=4,
            certificate="relaxed" if self._is_relaxed(batch) else "exact",
            has_marginals=not topology.has_cycle.any(),
            least_loss=least_loss(self.node_states.costs) * float(layout.loss_weights.min() if n_nodes else 0),
            signature=[self._node_losses(layout, truths), topology.ends, self.pair_columns],
        )
        if self.method == "exact" and topology.has_cycle.any():
            self._check_small_enough(topology, batch.examples)
            return traits
        return traits._replace(polytope=self._polytope(batch), bound_slacks=self._bound_slacks)

    def decode_batch(self, batch: Batch, scores: list[Floats]) -> CellVectors:
        layout = self.layout(batch)
        network = self.network(layout, scores)
        allowed = scores[NODES].reshape(network.nodes.shape) > -np.inf
        if allowed.all():
            return self._cells(layout, self._best(network, self.method, batch.numbers).labels)
        if not allowed.any(axis=1).all():
            example, node = piece_at(layout.topology.node_starts, int(allowed.any(axis=1).argmin()))
            raise ValueError(f"example {batch.numbers[example]}: no label is allowed at node {node}")
        known = np.where(allowed.sum(axis=1) == 1, allowed.argmax(axis=1), -1)
        labels = self._best_of_any(network.given(known), self.method, batch.numbers).labels
        return self._cells(layout, np.where(known < 0, labels, known))

    def search_batch(self, batch: TrainingBatch, weights: Floats, rescaling: str) -> Outputs:
        """Return each example's most violated vertex of the polytope, which may be fractional if that is relaxed."""
        layout = self.layout(batch)
        network = self.network(layout, batch.plus(batch.scores(weights), batch.losses))
        labels, _, unproved = self._best(network, "trws" if self._is_relaxed(batch) else "exact", batch.examples)
        cells = self._cells(layout, labels)
        if unproved.any():
            vectors = list(zip(np.split(cells.keys, cells.starts[1:-1]), np.split(cells.coefs, cells.starts[1:-1])))
            for item in np.argwhere(unproved):
                with graph.naming(batch.examples[item[0]]):
                    vectors[item[0]] = self._fractional_cells(layout.take(item), *relaxed_marginals(network.take(item)))
            cells = CellVectors.stack(vectors)
        return Outputs(cells, batch.loss_of(cells))

    def output_distribution(self, batch: Batch, scores: list[Floats]) -> "NetworkLabellings":
        return NetworkLabellings(self, batch, scores)

    def training_marginals(self, tables: list[Floats]) -> Marginals:
        (nodes, edges), pairs = tables, self.pair_columns
        if edges.shape[1] == pairs[-1] + 1 < len(pairs):  # a mixture of outputs does not tell (a, b) from (b, a)
            edges = np.where(pairs < 0, np.nan, (edges / np.bincount(pairs[pairs >= 0]))[:, pairs])
        return label_marginals(self.node_states, nodes, edges)

    def layout(self, batch: Batch) -> Layout:
        """Return the networks of a batch's examples."""
        return batch.note("layout", lambda: self._layout(batch.X, batch.first)).take(batch.examples)

    def network(self, layout: Layout, scores: list[Floats]) -> Network:
        """Return the networks under some scores. Minus infinity becomes a score that nothing can make up for."""
        nodes, edges = scores[NODES], scores[EDGES]
        n_states, pairs = len(self.node_states), self.pair_columns
        if nodes.sum() + edges.sum() == -np.inf:
            largest = sum(np.abs(table[table > -np.inf]).max(initial=0) for table in scores)
            floor = -1e3 - 2 * largest * len(layout.item_rows)
            nodes, edges = np.maximum(nodes, floor), np.maximum(edges, floor)
        width = pairs[-1] + 1
        tables = edges.reshape(-1, width)
        if width != n_states**2:
            tables = tables.take(pairs, axis=1) * (pairs >= 0)
        if len(edges) == 1:  # all examples share the tables
            table_of = layout.first_column[len(layout.loss_weights) :] // width
        else:
            table_of = np.arange(len(tables))
        by_pair = tables.reshape(-1, n_states, n_states)
        return Network.build(layout.topology, nodes.reshape(-1, n_states), by_pair, table_of)

    def _layout(self, X: Sequence[Input], first: int) -> Layout:
        raise NotImplementedError

    def _is_relaxed(self, batch: Batch) -> bool:
        return batch.note("relaxed", lambda: self.method != "exact" and batch.notes["layout"].topology.has_cycle.any())

    def _node_losses(self, layout: Layout, truths: Truths) -> Floats:
        return layout.loss_weights[:, None] * self.node_states.losses(truths).values[truths.kinds]

    def _polytope(self, batch: TrainingBatch) -> Simplices | None:
        known = self.node_states.known(batch.notes["truths"])
        if known is None or self.pair_columns.min() < 0:
            return None
        layout, labels = self.layout(batch), self.node_states.of_cells(batch.truth)
        examples = owners(layout.topology.node_starts), owners(layout.topology.edge_starts)
        first_rows = np.concatenate([batch.starts(block)[each] for block, each in enumerate(examples)])
        return Simplices(
            examples=np.concatenate(examples),
            rows=first_rows + layout.item_rows,
            first_column=layout.first_column,
            truth=np.r_[labels, self._pairs(layout.topology, labels)],
            losses=self.node_states.costs,
            loss_weights=layout.loss_weights * known,
            ends=layout.topology.ends,
            pair_columns=self.pair_columns,
        )

    def _bound_slacks(self, batch: TrainingBatch, weights: Floats, messages: Floats) -> Floats:
        network = self.network(batch.notes["layout"], batch.plus(batch.scores(weights), batch.losses))
        bounds = graph.bounds_from(network, messages, _TIGHTENING_SWEEPS)
        return bounds - network.scores(self.node_states.of_cells(batch.truth))

    def _check_small_enough(self, topology: Topology, examples: Ints) -> None:
        graph.check_small_enough(topology, len(self.node_states), examples)

    def _best(self, network: Network, method: str, examples: Ints) -> graph.Labelled:
        return self._best_of_any(network, method, examples)

    def _best_of_any(self, network: Network, method: str, examples: Ints) -> graph.Labelled:
        """The network may have lost the edges of its known nodes."""
        by_cuts = method == "auto" or (method == "exact" and len(self.node_states) == 2)
        if self.pair_columns.min() < 0 and by_cuts and cuts.is_associative(network):
            return cuts.best_labels(network)
        return graph.best_labels(network, method, examples)

    def _pairs(self, topology: Topology, labels: Ints) -> Ints:
        return labels[topology.ends] @ np.array([len(self.node_states), 1])

    def _cells(self, layout: Layout, labels: Ints) -> CellVectors:
        topology, blocks = layout.topology, np.arange(len(layout.item_rows)) >= len(labels)
        columns = layout.first_column + np.r_[labels, self.pair_columns[self._pairs(topology, labels)]]
        pieces = np.r_[topology.node_starts[:-1], len(labels) + topology.edge_starts]
        items, starts = gather(pieces, np.arange(2 * topology.n_graphs).reshape(2, -1).T.ravel())
        keys = pack(blocks.astype(np.int64), layout.item_rows, np.maximum(columns, 0))
        return CellVectors(starts[::2].copy(), keys[items], 1.0 * (columns[items] >= 0))

    def _fractional_cells(self, layout: Layout, nodes: Floats, edges: Floats) -> tuple[Ints, Floats]:
        (node, label), (edge, pair) = np.nonzero(nodes), np.nonzero(edges)
        items, states = np.r_[node, len(nodes) + edge], np.r_[label, self.pair_columns[pair]]
        blocks = (items >= len(nodes)).astype(np.int64)
        keys = pack(blocks, layout.item_rows[items], layout.first_column[items] + states)
        return keys, np.r_[nodes[node, label], edges[edge, pair]]


Networked = TypeVar("Networked", bound=Pairwise)


class NetworkLabellings(Labellings[Networked]):
    """The labellings of one network, by belief propagation. On a large cycle, its answers are estimates."""

    @cached_property
    def network(self) -> Network:
        return self.structure.network(self.structure.layout(self.batch), self.scores)

    def k_best(self, k: int) -> list[tuple[Output, float]]:
        if self.structure.method != "exact" and self.structure.layout(self.batch).topology.has_cycle[0]:
            raise ValueError("on a graph with cycles, k_best needs inference='exact'")
        return super().k_best(k)

    def sum_product(self) -> tuple[Floats, Floats]:
        """Return the marginals of the nodes' states and of the edges' pairs of states."""
        return graph.sum_product(self.network)

    def marginals(self) -> list[Floats]:
        (nodes, edges), pairs = self.sum_product(), self.structure.pair_columns
        by_column, used = np.zeros((len(edges), pairs[-1] + 1)), pairs >= 0
        np.add.at(by_column.T, pairs[used], edges.reshape(-1, len(pairs)).T[used])
        return [nodes.reshape(self.scores[NODES].shape), by_column.reshape(self.scores[EDGES].shape)]

    def presented_marginals(self) -> Marginals:
        return label_marginals(self.structure.node_states, *self.sum_product())

    def state_max_marginals(self) -> Floats:
        found = graph.max_marginals(self.network, self.structure.method)
        return np.where(np.isneginf(self.scores[NODES]).reshape(found.shape), -np.inf, found)

    def log_partition(self) -> float:
        return graph.log_partition(self.network)

    def sample(self, n: int, rng: np.random.Generator) -> list[Output]:
        self._check_exact("sample")
        structure, node_states = self.structure, self.structure.node_states
        indicators = np.eye(len(node_states.labels), dtype=bool)
        alone = (self._only(indicators[states // node_states.n_hidden]) for states in self.sampled_states(n, rng))
        return [structure.outputs_of(self.batch, structure.decode_batch(self.batch, each.scores))[0] for each in alone]

    def entropy(self) -> float:
        self._check_exact("entropy")
        return super().entropy()

    def sampled_states(self, n: int, rng: np.random.Generator) -> Ints:
        return graph.sample(self.network, n, rng)

    @property
    def is_exact(self) -> bool:
        return graph.is_exact(self.network)

    def _check_exact(self, method: str) -> None:
        if not self.is_exact:
            raise ValueError(f"{method} needs exact marginals, and those of a large graph with cycles are estimates")
