"""Multi-label classification: a network with a binary node for each label."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.special import entr, logsumexp, softmax

from structsvm.arrays import Floats, Ints, len_of
from structsvm.core.batches import Batch, Encoded, map_batches
from structsvm.core.parts import PartStructure
from structsvm.errors import ExampleError
from structsvm.features.encoder import FeatureEncoder
from structsvm.inference import graph
from structsvm.inference.network import Network, Topology
from structsvm.pickling import public
from structsvm.structures.graph_inputs import as_graph
from structsvm.structures.labelling import NODES, Marginals
from structsvm.structures.labels import LabelSet
from structsvm.structures.multiclass import as_nodes
from structsvm.structures.pairwise import Layout, Pairwise
from structsvm.structures.partial import Truths
from structsvm.weights.cells import CellVectors
from structsvm.weights.space import Block, Rows, split_weights

_MOST_ENUMERATED = 12  # labels
_MOST_EDGES = 50_000_000  # over a data set, which counts as 2,000 examples at the least


@public("structsvm.structures")
class MultiLabel(Pairwise):
    """A set of labels per example: features by label and value, plus a 2 x 2 table for each edge between labels.

    `x` is as for `Multiclass`, and `y` is a row of 0 and 1. The loss counts the wrong labels.

    Parameters
    ----------
    edges : "full", "tree", None or list of pairs
        Join every two labels, those of the training set's Chow-Liu tree, none, or the given columns.
    inference
        As for `Graph`. With up to 12 labels, "auto" is "exact", by enumeration.
    cost_matrix : array of shape (2, 2), optional
        `cost_matrix[true, predicted]` for one label.
    label_costs : array of shape (labels,), optional
        Multiplies the cost of each label's mistakes.
    fit_intercept, min_count, n_buckets
        As for `Chain`.
    """

    prediction_batch_size = 512
    labels = label_costs = None

    def __init__(
        self,
        edges: Any = "full",
        *,
        inference: str = "auto",
        cost_matrix: Any = None,
        label_costs: Any = None,
        fit_intercept: bool = True,
        min_count: int = 1,
        n_buckets: int | None = None,
    ) -> None:
        super().__init__(None, cost_matrix, fit_intercept, min_count=min_count, n_buckets=n_buckets)
        self.edges = edges
        self.label_costs = label_costs
        self.inference = inference

    def tables(self, w: Floats) -> tuple[Floats, Floats]:
        """Return the (features, labels) weights in favour of each label, and a 2 x 2 table for each of `edges_`."""
        nodes, edges = split_weights(self.blocks(), w)
        return nodes[:, 1::2] - nodes[:, ::2] if isinstance(nodes, np.ndarray) else nodes, edges.reshape(-1, 2, 2)

    def blocks(self) -> Sequence[Block]:
        return [
            Block("labels", self.feature_encoders_[NODES].n_features, 2 * self.n_labels_),
            Block("edges", 1, 4 * len(self.edges_)),
        ]

    @property
    def _method(self) -> str:
        return "exact" if self.inference == "auto" and self.n_labels_ <= _MOST_ENUMERATED else self.inference

    def encode_batch(self, X: Sequence[Any], Y: Any = None, *, learn: bool = False, first: int = 0) -> Encoded:
        if Y is None:
            return self._encoded(self._layout(X, first), None)
        rows, truths = self._encode_nodes(as_nodes(X), learn), _indicators(Y, None if learn else self.n_labels_)
        if learn:
            self._choose_edges(truths.T.astype(np.float64) @ truths, len(truths))
        return self._encoded(self._layout_of(rows), Truths(truths.ravel(), None))

    def loss(self, y: Any, y_hat: Any) -> float:
        rows = _indicators([y, y_hat], self.n_labels_)
        return float(self._costs[rows[0], rows[1]] @ self._label_costs())

    def label_scores(self, X: Sequence[Any], w: Any, n_jobs: int = 1) -> Floats:
        """Return, for each example and label, the best score with the label less the best without it."""

        def score(first: int, last: int) -> Floats:
            network = self._network(self._layout_in(batch := self.batch_of(X[first:last], first)), batch.scores(w))
            if not self._enumerates_outputs(self._method):
                each = [graph.max_marginals(network.take(one), self._method) for one in batch.examples[:, None]]
                return np.diff(np.reshape(each, (-1, self.n_labels_, 2)))[:, :, 0]
            outputs, scores = self._all_scores(network)
            return np.column_stack([scores[:, has].max(axis=1) - scores[:, ~has].max(axis=1) for has in outputs.T == 1])

        return np.concatenate(map_batches(score, len_of(X), self.prediction_batch_size, n_jobs) or [score(0, 0)])

    def decode_marginals(self, batch: Batch, scores: list[Floats]) -> list[Floats]:
        if not self._enumerates_outputs(self._method):
            return super().decode_marginals(batch, scores)
        outputs, values = self._all_scores(self._network(self._layout_in(batch), scores))
        chances, states = softmax(values[0]), (outputs, outputs[:, self.edges_] @ np.array([2, 1]))
        return [np.tensordot(chances, np.eye(n)[each], 1).reshape(1, -1) for each, n in zip(states, (2, 4))]

    def marginals(self, x: Any, w: Any, **restrictions: Any) -> Marginals:
        """Return the marginals under `p(y) ~ exp(w . phi(x, y))`. They are estimates only if inference is."""
        return self.training_marginals(PartStructure.marginals(self, x, w, **restrictions))

    def decode_log_partition(self, batch: Batch, scores: list[Floats]) -> float:
        if not self._enumerates_outputs(self._method):
            return super().decode_log_partition(batch, scores)
        return float(logsumexp(self._all_scores(self._network(self._layout_in(batch), scores))[1]))

    def node_labels(self, X: Sequence[Any], Y: Sequence[Any]) -> Sequence[Sequence[Any]]:
        raise ValueError("MultiLabel takes label_costs and cost_matrix in place of class_weight")

    def learn_more(self, X: Sequence[Any], Y: Sequence[Any]) -> None:
        self.feature_encoders_[NODES] = self.feature_encoders_[NODES].grown(as_nodes(X), self._options())

    def weight_names(self) -> list[tuple[Any, Any]]:
        edges = list(product(map(tuple, self.edges_.tolist()), range(4)))
        return [(self.feature_encoders_[NODES].all_names, None), (None, edges)]

    def summarise_partition(self, X: Sequence[Any], Y: Sequence[Any]) -> Any:
        truths = _indicators(Y, None).astype(np.float64)
        return FeatureEncoder.summarise(as_nodes(X), self._options())[0], truths.T @ truths, len(truths)

    def initialize_from_summaries(self, summaries: Sequence[Any]) -> None:
        features, together, sizes = zip(*summaries)
        if len(widths := set(map(len, together))) > 1:
            raise ValueError(f"the partitions differ in their number of labels: {sorted(widths)}")
        self.feature_encoders_ = {NODES: FeatureEncoder.merged(features, self._options())}
        self._choose_edges(np.sum(together, axis=0), sum(sizes))

    def _choose_edges(self, together: Floats, n_examples: int) -> None:
        self.n_labels_: int = len(together)
        n_pairs = self.n_labels_ * (self.n_labels_ - 1) // 2
        if isinstance(self.edges, str) and self.edges == "full" and n_pairs * max(n_examples, 2000) > _MOST_EDGES:
            raise ValueError(
                f"joining every two of {self.n_labels_:,} labels makes {n_pairs:,} edges in each of {n_examples:,} "
                'examples, which is too many to hold: use edges="tree", or None'
            )
        if not isinstance(self.edges, str):
            edges = [] if self.edges is None else self.edges
        elif self.edges in ("full", "tree"):
            edges = (
                np.column_stack(np.triu_indices(self.n_labels_, 1))
                if self.edges == "full"
                else _chow_liu(together, n_examples)
            )
        else:
            raise ValueError(f"edges must be 'full', 'tree', None or pairs of labels, got {self.edges!r}")
        self._set_edges(edges)

    def _set_edges(self, edges: Any) -> None:
        try:
            self.edges_: Ints = as_graph((range(self.n_labels_), edges), False, 0).edges
        except ExampleError as error:
            raise ValueError(f"edges between labels: {error.cause}") from None
        self.label_set_ = LabelSet([0, 1], "array")
        self._labels_known()

    def _layout(self, X: Sequence[Any], first_example: int = 0) -> Layout:
        return self._layout_of(self.feature_encoders_[NODES].encode(as_nodes(X, first_example), first_example))

    def _layout_of(self, rows: Rows) -> Layout:
        n_examples, n_labels, n_edges = len(rows.starts) - 1, self.n_labels_, len(self.edges_)
        ends = (self.edges_ + n_labels * rows.starts[:-1, None, None]).reshape(-1, 2)
        topology = Topology.build(n_labels * rows.starts, n_edges * rows.starts, ends)
        columns = np.r_[np.tile(2 * np.arange(n_labels), n_examples), np.tile(4 * np.arange(n_edges), n_examples)]
        weights, names = np.tile(self._label_costs(), n_examples), [range(n_labels)] * n_examples
        return Layout([rows, Rows(None, rows.starts)], topology, np.zeros_like(columns), columns, weights, names)

    def batch_outputs(self, batch: Batch, cells: CellVectors) -> Any:
        return self._columns(cells).reshape(-1, self.n_labels_)

    def _label_costs(self) -> Floats:
        costs = np.ones(self.n_labels_) if self.label_costs is None else np.asarray(self.label_costs)
        if (
            costs.shape != (self.n_labels_,)
            or costs.dtype.kind not in "iuf"
            or not ((costs >= 0) & (costs < np.inf)).all()
        ):
            raise ValueError(
                f"label_costs needs a finite number >= 0 for each of the {self.n_labels_} labels, got {costs}"
            )
        return costs.astype(np.float64)

    def _enumerates_outputs(self, method: str) -> bool:
        return method == "exact" and self.n_labels_ <= _MOST_ENUMERATED

    def _all_scores(self, network: Network) -> tuple[Ints, Floats]:
        """Return every output, and its score in each example."""
        outputs = np.arange(2**self.n_labels_)[:, None] >> np.arange(self.n_labels_) & 1
        nodes = network.nodes.reshape(-1, self.n_labels_, 2)
        scores = np.diff(nodes)[:, :, 0] @ outputs.T.astype(np.float64) + nodes[:, :, 0].sum(axis=1, keepdims=True)
        scores += network.tables[np.arange(len(self.edges_)), *outputs[:, self.edges_].transpose(2, 0, 1)].sum(axis=1)
        return outputs, scores

    def _best(self, network: Network, method: str, examples: Ints) -> graph.Labelled:
        if not self._enumerates_outputs(method):
            return super()._best(network, method, examples)
        outputs, scores = self._all_scores(network)
        return graph.Labelled(outputs[scores.argmax(axis=1)].ravel(), scores.max(axis=1), np.zeros(len(scores), bool))

    def weights_meaning(self) -> Any:
        return self.learned_state()

    def learned_state(self) -> dict[str, Any]:
        return super().learned_state() | {"n_labels": self.n_labels_, "edges": self.edges_}

    def restore_learned(self, state: dict[str, Any]) -> None:
        self._restore_vocabularies(state)
        self.n_labels_ = int(state["n_labels"])
        if not 0 < self.n_labels_ <= 1 << 24:
            raise ValueError(f"it declares {self.n_labels_} labels")
        self._set_edges(state["edges"])


def _indicators(Y: Sequence[Any], n_labels: int | None) -> Ints:
    for example, y in enumerate(Y):
        if getattr(y, "ndim", 1) != 1 or not isinstance(y, list | tuple | np.ndarray) or not len(y):
            raise ExampleError(example, None, f"expected a row of 0 and 1, got {y!r}; see MultiLabelBinarizer")
        if len(y) != (n_labels := n_labels or len(y)):
            raise ExampleError(example, None, f" has {len(y)} labels, expected {n_labels}")
    rows = Y if isinstance(Y, np.ndarray) and Y.ndim == 2 else np.array([np.fromiter(y, object) for y in Y])
    for example, label in np.argwhere((rows != 0) & (rows != 1)):
        raise ExampleError(example, None, f"label {label} is {rows[example].tolist()[label]!r}; it must be 0 or 1")
    return rows.astype(np.int64)


def _chow_liu(together: Floats, n_examples: int) -> Ints:
    """Return the spanning tree of greatest mutual information. `together` counts the examples with both labels."""
    both = together / n_examples
    each = both.diagonal()
    joint = np.stack([both, each[:, None] - both, each - both, 1 - each[:, None] - each + both]).clip(0)
    entropies = entr(each) + entr(1 - each)
    information = entropies[:, None] + entropies - entr(joint).sum(axis=0)
    return np.column_stack(minimum_spanning_tree(np.triu(2 - information, 1)).nonzero())
