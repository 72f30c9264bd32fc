"""Markov networks on any graph (Taskar, Guestrin and Koller, NIPS 2003)."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from structsvm.arrays import Floats, Ints, offsets
from structsvm.core.batches import Encoded
from structsvm.features.encoder import FeatureEncoder, Features
from structsvm.inference.network import Topology
from structsvm.pickling import public
from structsvm.structures.graph_inputs import GraphInput, as_graph
from structsvm.structures.labelling import EDGES
from structsvm.structures.pairwise import Layout, Pairwise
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
    labels, cost_matrix, fit_intercept, min_count, n_buckets
        As for `Chain`. The last three concern the features of nodes.
    """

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
    ) -> None:
        super().__init__(labels, cost_matrix, fit_intercept, min_count=min_count, n_buckets=n_buckets)
        self.directed = directed
        self.inference = inference

    def tables(self, w: Floats) -> tuple[Floats, Floats]:
        """Split weights into the (features, labels) table and the edges' (labels, labels) table.

        With edge features, there is one of the latter for each.
        """
        nodes, edges = split_weights(self.blocks(), w)
        edges = edges[:, self._pair_columns].reshape(-1, *self._costs.shape)
        return nodes, edges if EDGES in self.feature_encoders_ else edges[0]

    def blocks(self) -> Sequence[Block]:
        n_features = self.feature_encoders_[EDGES].n_features if EDGES in self.feature_encoders_ else 1
        return [self._node_block(), Block("edges", n_features, int(self._pair_columns[-1]) + 1)]

    def encode_batch(self, X: Sequence[Any], Y: Any = None, *, learn: bool = False, first: int = 0) -> Encoded:
        layout = self._layout(X, first, learn)
        return self._encoded(layout, None if Y is None else self._truths(layout, Y, learn))

    def _layout(self, X: Sequence[Any], first_example: int = 0, learn: bool = False) -> Layout:
        graphs = [as_graph(x, self.directed, example) for example, x in enumerate(X, first_example)]
        nodes = self._encode_nodes([each.node_features for each in graphs], learn, first_example)
        edges = self._encode_edges(graphs, learn, first_example)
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

    def _truths(self, layout: Layout, Y: Sequence[Any], learn: bool) -> Ints:
        return super()._truths(layout, self._in_node_order(layout.names, Y), learn)

    def _in_node_order(self, names: Sequence[Sequence[Any]], Y: Sequence[Any]) -> list[Any]:
        for example, (nodes, y) in enumerate(zip(names, Y)):
            for node in (node for node in nodes if node not in y) if isinstance(y, Mapping) else ():
                raise ValueError(f"example {example}: node {node!r} has no label")
        Y = [y.ravel() if isinstance(y, np.ndarray) and y.ndim == 2 else y for y in Y]  # the labels of an image
        return [[y[node] for node in nodes] if isinstance(y, Mapping) else y for nodes, y in zip(names, Y)]

    def _listed(self, X: Sequence[Any], Y: Sequence[Any]) -> Sequence[Any]:
        return self._in_node_order([as_graph(x, self.directed, index).names for index, x in enumerate(X)], Y)

    def _nodes(self, X: Sequence[Any]) -> Sequence[Any]:
        return [as_graph(x, self.directed, index).node_features for index, x in enumerate(X)]

    def summarise_partition(self, X: Sequence[Any], Y: Sequence[Any]) -> Any:
        graphs = [as_graph(x, self.directed, index) for index, x in enumerate(X)]
        features = [each.edge_features for each in graphs if len(each.edges) and each.edge_features is not None]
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
        if not isinstance(self.directed, bool | np.bool_):
            raise ValueError(f"directed must be True or False, got {self.directed!r}")
        if not self.directed:  # one column for each unordered pair
            low, high = np.sort(np.divmod(self._pair_columns, len(self._costs)), axis=0)
            self._pair_columns = high * (high + 1) // 2 + low

    def weights_meaning(self) -> Any:
        return super().weights_meaning(), self.learned_state()["edge_features"], bool(self.directed)

    def learned_state(self) -> dict[str, Any]:
        encoder = self.feature_encoders_.get(EDGES)
        return super().learned_state() | {"edge_features": encoder and encoder.state()}

    def restore_learned(self, state: dict[str, Any]) -> None:
        super().restore_learned(state)
        if state["edge_features"]:
            self.feature_encoders_[EDGES] = FeatureEncoder.from_state(state["edge_features"])
