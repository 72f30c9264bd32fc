"""Markov networks on any graph (Taskar, Guestrin and Koller, NIPS 2003)."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import product
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from structsvm.arrays import Floats, Input, Ints, Label, Output, offsets, owners, piece_at
from structsvm.core.batches import Batch, BlockFeatures, Encoded, Outputs, Tables, TrainingBatch, Traits, Truth
from structsvm.core.encoding import sized_blocks
from structsvm.core.parameters import cached_unsaved
from structsvm.core.restrictions import Restrictions
from structsvm.docstrings import documented
from structsvm.errors import ExampleError
from structsvm.features.encoder import Features
from structsvm.inference import cuts
from structsvm.inference.network import Topology
from structsvm.pickling import public
from structsvm.structures.graph_inputs import GraphInput, as_graph
from structsvm.structures.labelling import EDGES, NODES
from structsvm.structures.pairwise import Layout, Pairwise
from structsvm.terms import LABELLING, STRUCTURE
from structsvm.weights.axes import Names, Tally
from structsvm.weights.blocks import Block, Rows, split_weights


@public("structsvm.structures")
@documented(LABELLING, methods=STRUCTURE)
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
    """

    has_edge_features_: bool

    def __init__(
        self,
        directed: bool = False,
        *,
        inference: str = "auto",
        labels: Iterable[Label] | None = None,
        cost_matrix: ArrayLike | None = None,
        fit_intercept: bool = True,
        min_count: int = 1,
        n_buckets: int | None = None,
        associative: bool = False,
        unknown: Label = None,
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
        nodes, edges = split_weights(sized_blocks(self), w)
        return nodes, self.pair_tables(edges)

    def pair_tables(self, weights: Floats) -> Floats:
        """Return the second of `tables`, from the weights of its block."""
        tables = np.where(self.pair_columns < 0, 0.0, weights[:, self.pair_columns])
        tables = tables.reshape(-1, *self.node_states.costs.shape)
        return tables if self.has_edge_features_ else tables[0]

    @cached_unsaved
    def exact(self) -> bool:
        return not self.associative or len(self.node_states) <= 2 or self.inference == "exact"

    @cached_unsaved
    def pair_columns(self) -> Ints:
        for name, flag in {"directed": self.directed, "associative": self.associative}.items():
            if not isinstance(flag, bool | np.bool_):
                raise ValueError(f"{name} must be True or False, got {flag!r}")
        pairs = np.arange(self.node_states.costs.size)
        low, high = np.sort(np.divmod(pairs, len(self.node_states)), axis=0)
        if self.associative:
            return np.where(low == high, low, -1)
        return pairs if self.directed else high * (high + 1) // 2 + low

    def count_axes(self, X: Sequence[Input], Y: Sequence[Output]) -> Iterator[dict[str, Tally]]:
        graphs = (as_graph(x, self.directed, example) for example, x in enumerate(X))
        featured = any(len(each.edges) and each.edge_features is not None for each in graphs)
        of_edges = Tally(featured, lambda counts, known: any(counts) if known is None else known)
        rounds = super().count_axes(X, Y)
        yield next(rounds) | {"has_edge_features_": of_edges}
        yield from rounds

    def blocks(self) -> Sequence[Block]:
        pairs = Names(int(self.pair_columns[-1]) + 1, self._pair_names)
        features = Features() if self.has_edge_features_ else 1
        return [self._node_block(), Block("edges", features, pairs, sign=int(self.associative))]

    def batch_features(self, X: Sequence[Input], first: int) -> Encoded:
        graphs = [as_graph(x, self.directed, example) for example, x in enumerate(X, first)]
        for example, each in enumerate(graphs, first):
            if len(each.edges) and (each.edge_features is None) == self.has_edge_features_:
                has, others = ("no", "have") if self.has_edge_features_ else ("some", "have none")
                raise ValueError(f"example {example} has {has} edge features, but the training examples {others}")
        layout = _layout_of(graphs)
        edges: BlockFeatures = Rows(None, layout.topology.edge_starts)
        if self.has_edge_features_:
            edges = [each.edge_features if len(each.edges) else [] for each in graphs]
        return Encoded([[each.node_features for each in graphs], edges], {"layout": layout})

    def batch_truth(self, batch: Batch, Y: Sequence[Output]) -> Truth:
        """Around a cycle, the unknown labels are first guessed from the nodes' features."""
        truth = super().batch_truth(batch, Y)
        if self.hidden_states > 1 or (truth.ruled_out is not None and self.layout(batch).topology.has_cycle.any()):
            guesses = partial(self.node_states.guesses, batch.rows[NODES].matrix, batch.notes["truths"])
            return truth._replace(guesses=guesses)
        return truth

    def batch_masks(self, batch: Batch, restrictions: Restrictions) -> list[Tables]:
        if self.associative:
            _check_not_negative(batch.rows[EDGES], batch.first)
        return super().batch_masks(batch, restrictions)

    def batch_traits(self, batch: TrainingBatch) -> Traits:
        traits = super().batch_traits(batch)
        if self.exact or not self.associative:
            return traits
        batch.note("messages", lambda: np.zeros((batch.starts(EDGES)[-1], 2, len(self.node_states))))
        return traits._replace(certificate="bounded")

    def search_batch(self, batch: TrainingBatch, weights: Floats, rescaling: str) -> Outputs:
        if not self.associative:
            return super().search_batch(batch, weights, rescaling)
        layout, bounds = self.layout(batch), None
        network = self.network(layout, batch.plus(batch.scores(weights), batch.losses))
        if self.exact:
            labels = self._best(network, "exact", batch.examples).labels
        else:
            messages = batch.notes["messages"][batch.places(EDGES)]
            labels, bounds, _ = cuts.best_labels(network, messages)
            batch.notes["messages"][batch.places(EDGES)] = messages
        cells = self._cells(layout, labels)
        return Outputs(cells, batch.loss_of(cells), bounds)

    def _pair_names(self) -> list[Hashable]:
        keys = self.node_states.keys
        names: dict[int, Hashable] = {}
        for column, pair in zip(self.pair_columns.tolist(), product(keys, keys)):
            names[column] = pair if self.directed else frozenset(pair)
        return [names[column] for column in range(self.pair_columns[-1] + 1)]

    def _is_relaxed(self, batch: Batch) -> bool:
        return not self.associative and super()._is_relaxed(batch)

    def _check_small_enough(self, topology: Topology, examples: Ints) -> None:
        if not self.associative or len(self.node_states) > 2:
            super()._check_small_enough(topology, examples)

    def _layout(self, X: Sequence[Input], first: int) -> Layout:
        return _layout_of([as_graph(x, self.directed, example) for example, x in enumerate(X, first)])

    def _listed(self, X: Sequence[Input], Y: Sequence[Output]) -> list[Sequence[Label]]:
        return [self._in_node_order(x, y, example) for example, (x, y) in enumerate(zip(X, Y))]

    def _in_node_order(self, x: Input, y: Output, example: int) -> Sequence[Label]:
        if isinstance(y, np.ndarray) and y.ndim in (2, 3):  # an image, or a volume
            return cast(Sequence[Label], y.ravel())
        if not isinstance(y, Mapping):
            return y
        nodes = as_graph(x, self.directed, example).names
        if missing := [node for node in nodes if node not in y]:
            raise ValueError(f"example {example}: node {missing[0]!r} has no label")
        return [y[node] for node in nodes]


def _layout_of(graphs: Sequence[GraphInput]) -> Layout:
    node_starts = offsets([len(each.names) for each in graphs])
    edge_starts = offsets([len(each.edges) for each in graphs])
    ends = np.concatenate([np.empty((0, 2), np.int64), *(each.edges + at for each, at in zip(graphs, node_starts))])
    rows = np.concatenate([np.arange(starts[-1]) - starts[owners(starts)] for starts in (node_starts, edge_starts)])
    loss_weights = np.concatenate([[], *(each.loss_weights for each in graphs)])
    topology = Topology.build(node_starts, edge_starts, ends)
    return Layout(topology, rows, np.zeros_like(rows), loss_weights, [each.names for each in graphs])


def _check_not_negative(edges: Rows, first: int) -> None:
    negative = [] if edges.matrix is None else (edges.matrix < 0).nonzero()[0]
    if len(negative):
        example, edge = piece_at(edges.starts, negative[0])
        cause = f"edge {edge} has a negative feature, which an associative network cannot take"
        raise ExampleError(first + example, None, f"{cause}: use a similarity such as exp(-distance)")
