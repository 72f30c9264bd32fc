"""Markov networks on any graph (Taskar, Guestrin and Koller, NIPS 2003)."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np

from structsvm.arrays import Floats, Ints, offsets, piece_at
from structsvm.core.batches import Batch, Encoded, Outputs, TrainingBatch, Traits
from structsvm.errors import ExampleError
from structsvm.features.encoder import FeatureEncoder, Features
from structsvm.inference import cuts
from structsvm.inference.network import Topology
from structsvm.pickling import public
from structsvm.structures.graph_inputs import GraphInput, as_graph
from structsvm.structures.labelling import EDGES
from structsvm.structures.pairwise import Layout, Pairwise
from structsvm.structures.partial import Truths
from structsvm.weights.space import Block, Rows, split_weights


@public("structsvm.structures")
class Graph(Pairwise):
    """A label for each node: node features by label, plus edge features by pair of labels.

    `x` is a networkx graph with a `features` attribute on its nodes, and perhaps `features` on its edges and
    `loss_weight` on its nodes. Or it is `(node_features, edges[, edge_features[, loss_weights]])`. Features are
    dense, sparse or named. Without features, edges share one table and a repeated edge counts once.
    `y` has a label for each node, in their order or as a dict. For a `grid`, it may be an image.

    Parameters
    ----------
    directed : bool
        If False, the tables of the edges are symmetric.
    inference : {"auto", "exact", "lp", "trws", "loopy"}
        How to predict on a graph with cycles. "auto" is TRW-S, finished by an exact search on a small graph.
        Training is over the local polytope, except with "exact".
    associative : bool
        An edge can only reward equal labels, so its features must not be negative. "auto" is then a graph cut for
        two labels, which is exact at any size, and alpha-expansion with a bound for more.
    labels, cost_matrix, unknown, hidden_states, fit_intercept, min_count, n_buckets
        As for `Chain`. The last three concern the features of nodes.
    """

    associative = False

    def __init__(
        self,
        directed: bool = False,
        *,
        inference: str = "auto",
        labels: Any = None,
        cost_matrix: Any = None,
        fit_intercept: bool = True,
        min_count: int = 1,
        n_buckets: int | None = None,
        associative: bool = False,
        unknown: Any = None,
        hidden_states: int = 1,
    ) -> None:
        super().__init__(
            labels,
            cost_matrix,
            fit_intercept,
            min_count=min_count,
            n_buckets=n_buckets,
            unknown=unknown,
            hidden_states=hidden_states,
        )
        self.associative = associative
        self.directed = directed
        self.inference = inference

    def tables(self, w: Floats) -> tuple[Floats, Floats]:
        """Split weights into the (features, labels) table and the edges' (labels, labels) table.

        With edge features, there is one of the latter for each.
        """
        nodes, edges = split_weights(self.blocks(), w)
        edges = np.where(self._pair_columns < 0, 0.0, edges[:, self._pair_columns]).reshape(-1, *self._costs.shape)
        return nodes, edges if EDGES in self.feature_encoders_ else edges[0]

    def blocks(self) -> Sequence[Block]:
        n_features = self.feature_encoders_[EDGES].n_features if EDGES in self.feature_encoders_ else 1
        return [
            self._node_block(),
            Block("edges", n_features, int(self._pair_columns[-1]) + 1, sign=int(self.associative)),
        ]

    def encode_batch(self, X: Sequence[Any], Y: Any = None, *, learn: bool = False, first: int = 0) -> Encoded:
        layout = self._layout(X, first, learn)
        return self._encoded(layout, None if Y is None else self._truths(layout, Y, learn))

    def batch_traits(self, batch: TrainingBatch) -> Traits:
        traits = super().batch_traits(batch)
        if self.exact or not self.associative:
            return traits
        batch.note("messages", lambda: np.zeros((batch.starts(EDGES)[-1], 2, len(self._costs))))
        return traits._replace(certificate="bounded")

    def search_batch(self, batch: TrainingBatch, weights: Floats, rescaling: str) -> Outputs:
        if not self.associative:
            return super().search_batch(batch, weights, rescaling)
        network = self._network(layout := self._layout_in(batch), batch.plus(batch.scores(weights), batch.losses))
        if self.exact:
            labels, bounds, _ = self._best(network, "exact", batch.examples)
        else:
            kept, edges = batch.notes["messages"], batch.places(EDGES)
            labels, bounds, _ = cuts.best_labels(network, messages := kept[edges])
            kept[edges] = messages
        return Outputs(cells := self._cells(layout, labels), batch.loss_of(cells), None if self.exact else bounds)

    def learn_more(self, X: Sequence[Any], Y: Sequence[Any]) -> None:
        super().learn_more(X, Y)
        if EDGES in self.feature_encoders_:
            self.feature_encoders_[EDGES] = self.feature_encoders_[EDGES].grown(self._edge_features(X), Features())

    def weight_names(self) -> list[tuple[Any, Any]]:
        (nodes,), encoder = super().weight_names(), self.feature_encoders_.get(EDGES)
        pairs = zip(self._pair_columns.tolist(), product(nodes[1], nodes[1]))
        names = {column: pair if self.directed else frozenset(pair) for column, pair in pairs if column >= 0}
        return [nodes, (encoder and encoder.all_names, [names[column] for column in range(len(names))])]

    def _is_relaxed(self, batch: Batch) -> bool:
        return not self.associative and super()._is_relaxed(batch)

    def _check_small_enough(self, topology: Topology, examples: Ints) -> None:
        if not self.associative or len(self._costs) > 2:
            super()._check_small_enough(topology, examples)

    def _edge_features(self, X: Sequence[Any]) -> list[Any]:
        graphs = (as_graph(x, self.directed, index) for index, x in enumerate(X))
        return [each.edge_features for each in graphs if len(each.edges) and each.edge_features is not None]

    def _layout(self, X: Sequence[Any], first_example: int = 0, learn: bool = False) -> Layout:
        graphs = [as_graph(x, self.directed, example) for example, x in enumerate(X, first_example)]
        nodes = self._encode_nodes([each.node_features for each in graphs], learn, first_example)
        edges = self._encode_edges(graphs, learn, first_example)
        for edge in (edges.matrix < 0).nonzero()[0] if self.associative and edges.matrix is not None else ():
            example, place = piece_at(edges.starts, edge)
            cause = f"edge {place} has a negative feature, which an associative network cannot take"
            raise ExampleError(first_example + example, None, f"{cause}: use a similarity such as exp(-distance)")
        ends = np.concatenate([np.empty((0, 2), np.int64), *(g.edges + at for g, at in zip(graphs, nodes.starts))])
        rows = np.concatenate([np.arange(s[-1]) - s[:-1].repeat(np.diff(s)) for s in (nodes.starts, edges.starts)])
        weights, names = np.concatenate([[], *(each.loss_weights for each in graphs)]), [each.names for each in graphs]
        topology = Topology.build(nodes.starts, edges.starts, ends)
        return Layout([nodes, edges], topology, rows, np.zeros_like(rows), weights, names)

    def _encode_edges(self, graphs: list[GraphInput], learn: bool, first_example: int) -> Rows:
        bare = {
            index: each.edge_features is None for index, each in enumerate(graphs, first_example) if len(each.edges)
        }
        featured = not all(bare.values()) if learn else EDGES in self.feature_encoders_
        for example in (index for index, lacks in bare.items() if lacks == featured):
            has, others = ("no", "have") if featured else ("some", "have none")
            raise ValueError(f"example {example} has {has} edge features, but the training examples {others}")
        if not featured:
            return Rows(None, offsets([len(each.edges) for each in graphs]))
        features: list[Any] = [each.edge_features if len(each.edges) else [] for each in graphs]
        try:
            if learn:
                self.feature_encoders_[EDGES], rows = FeatureEncoder.learn(features, Features())
                return rows
            return self.feature_encoders_[EDGES].encode(features, first_example)
        except ValueError as error:
            raise ValueError(f"edge features: {error}") from None

    def _truths(self, layout: Layout, Y: Sequence[Any], learn: bool) -> Truths:
        return super()._truths(layout, self._in_node_order(layout.names, Y), learn)

    def _in_node_order(self, names: Sequence[Sequence[Any]], Y: Sequence[Any]) -> list[Any]:
        for example, (nodes, y) in enumerate(zip(names, Y)):
            for node in (node for node in nodes if node not in y) if isinstance(y, Mapping) else ():
                raise ValueError(f"example {example}: node {node!r} has no label")
        Y = [y.ravel() if isinstance(y, np.ndarray) and y.ndim in (2, 3) else y for y in Y]  # an image, or a volume
        return [[y[node] for node in nodes] if isinstance(y, Mapping) else y for nodes, y in zip(names, Y)]

    def _listed(self, X: Sequence[Any], Y: Sequence[Any]) -> Sequence[Any]:
        return self._in_node_order([as_graph(x, self.directed, index).names for index, x in enumerate(X)], Y)

    def _nodes(self, X: Sequence[Any]) -> Sequence[Any]:
        return [as_graph(x, self.directed, index).node_features for index, x in enumerate(X)]

    def summarise_partition(self, X: Sequence[Any], Y: Sequence[Any]) -> Any:
        features = self._edge_features(X)
        return super().summarise_partition(X, Y) | {
            "edges": FeatureEncoder.summarise(features, Features())[0] if features else None
        }

    def initialize_from_summaries(self, summaries: Sequence[Any]) -> None:
        featured = [each["edges"] for each in summaries if each["edges"]]
        super().initialize_from_summaries(summaries)
        if featured:
            self.feature_encoders_[EDGES] = FeatureEncoder.merged(featured, Features())

    def _labels_known(self) -> None:
        super()._labels_known()
        for name in ("directed", "associative"):
            if not isinstance(flag := getattr(self, name), bool | np.bool_):
                raise ValueError(f"{name} must be True or False, got {flag!r}")
        if self.associative:
            first, second = np.divmod(self._pair_columns, len(self._costs))
            self._pair_columns = np.where(first == second, first, -1)
            self.exact = len(self._costs) <= 2 or self.inference == "exact"
        elif not self.directed:  # one column for each unordered pair
            low, high = np.sort(np.divmod(self._pair_columns, len(self._costs)), axis=0)
            self._pair_columns = high * (high + 1) // 2 + low

    def weights_meaning(self) -> Any:
        return (
            super().weights_meaning(),
            self.learned_state()["edge_features"],
            bool(self.directed),
            bool(self.associative),
        )

    def learned_state(self) -> dict[str, Any]:
        encoder = self.feature_encoders_.get(EDGES)
        return super().learned_state() | {"edge_features": encoder and encoder.state()}

    def restore_learned(self, state: dict[str, Any]) -> None:
        super().restore_learned(state)
        if state["edge_features"]:
            self.feature_encoders_[EDGES] = FeatureEncoder.from_state(state["edge_features"])
