"""Multi-label classification: a network with a binary node for each label."""

from collections.abc import Iterator, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.special import entr, logsumexp, softmax

from structsvm.arrays import Floats, Input, Ints, Label, Output, len_of
from structsvm.core.batches import Batch, Encoded
from structsvm.core.encoding import sized_blocks
from structsvm.core.parameters import cached_unsaved
from structsvm.core.structure import derived
from structsvm.docstrings import documented
from structsvm.errors import ExampleError
from structsvm.inference import graph
from structsvm.inference.drawing import draw_many
from structsvm.inference.network import Network, Topology
from structsvm.pickling import public
from structsvm.structures.graph_inputs import as_graph
from structsvm.structures.labels import LabelSet, check_few_classes, check_few_states
from structsvm.structures.multiclass import as_nodes
from structsvm.structures.pairwise import Layout, NetworkLabellings, Pairwise
from structsvm.structures.partial import Truths
from structsvm.terms import LABELLING, STRUCTURE
from structsvm.weights.axes import Names, Tally
from structsvm.weights.blocks import Block, Rows, split_weights
from structsvm.weights.cells import CellVectors
from structsvm.weights.scorers import Scorer

_MOST_ENUMERATED = 12  # labels
_MOST_EDGES = 50_000_000  # over a data set, which counts as 2,000 examples at the least
_MOST_LABELS = 1 << 24


@public("structsvm.structures")
@documented(LABELLING, methods=STRUCTURE)
class MultiLabel(Pairwise):
    """A set of labels per example: features by label and value, plus a 2 x 2 table for each edge between labels.

    `x` is as for `Multiclass`, and `y` is a row of 0 and 1. The loss counts the wrong labels.

    Parameters
    ----------
    edges : "full", "tree", None or list of pairs
        Join every two labels, those of the training set's Chow-Liu tree, none, or the given columns.
    inference : {"auto", "exact", "lp", "trws", "loopy"}
        The method of `Graph` by which to decode. With up to 12 labels, "auto" is "exact", by enumeration.
    cost_matrix : array of shape (2, 2), optional
        `cost_matrix[true, predicted]` for one label.
    label_costs : array of shape (labels,), optional
        Multiplies the cost of each label's mistakes.
    """

    prediction_batch_size = 512
    labels = None
    label_set_ = LabelSet([0, 1], "array")
    n_labels_: int
    edges_: Ints

    def __init__(
        self,
        edges: Any = "full",
        *,
        inference: str = "auto",
        cost_matrix: ArrayLike | None = None,
        label_costs: ArrayLike | None = None,
        fit_intercept: bool = True,
        min_count: int = 1,
        n_buckets: int | None = None,
        unknown: Label = None,
    ) -> None:
        super().__init__(None, cost_matrix, fit_intercept, min_count=min_count, n_buckets=n_buckets, unknown=unknown)
        self.edges = edges
        self.label_costs = label_costs
        self.inference = inference

    def tables(self, w: Floats) -> tuple[Floats, Floats]:
        """Return the (features, labels) weights in favour of each label, and a 2 x 2 table for each of `edges_`."""
        nodes, edges = split_weights(sized_blocks(self), w)
        return nodes[:, 1::2] - nodes[:, ::2], edges.reshape(-1, 2, 2)

    @property
    def method(self) -> str:
        method = super().method
        return "exact" if method == "auto" and self.n_labels_ <= _MOST_ENUMERATED else method

    @property
    def enumerates(self) -> bool:
        """Whether inference lists every set of labels."""
        return self.method == "exact" and self.n_labels_ <= _MOST_ENUMERATED

    def count_axes(self, X: Sequence[Input], Y: Sequence[Output]) -> Iterator[dict[str, Tally]]:
        """Neither the labels nor the edges grow."""
        present = 1.0 * (_indicators(Y, None, self.unknown) == 1)
        yield {"n_labels_": Tally(present.shape[1], _common_width)}
        check_few_classes(self.n_labels_)
        together = np.zeros(0)
        if isinstance(self.edges, str) and self.edges == "tree":
            check_few_states(self.n_labels_)
            together = present.T @ present
        yield {"edges_": Tally((together, len(present)), self._chosen_edges)}

    def blocks(self) -> Sequence[Block]:
        edges = Names.pairs(list(map(tuple, self._ends.tolist())), range(4))
        return [Block("labels", self._features(), 2 * self.n_labels_), Block("edges", 1, edges)]

    @derived
    def loss(self, y: Output, y_hat: Output) -> float:
        truth, guess = _indicators([y, y_hat], self.n_labels_, self.unknown)
        return float((self.node_states.costs[truth, guess] * (truth >= 0)) @ self._weight_of_labels())

    def batch_features(self, X: Sequence[Input], first: int) -> Encoded:
        return Encoded([as_nodes(X, first), Rows(None, np.arange(len_of(X) + 1))])

    def outputs_of(self, batch: Batch, cells: CellVectors) -> Any:
        return self.node_states.of_cells(cells).reshape(-1, self.n_labels_)

    def output_distribution(self, batch: Batch, scores: list[Floats]) -> NetworkLabellings:
        return (_Enumerated if self.enumerates else NetworkLabellings)(self, batch, scores)

    def label_scores(self, batch: Batch, scorer: Scorer) -> Floats:
        """Return, for each example and label, the best score with the label less the best without it."""
        network = self.network(self.layout(batch), batch.scores(scorer))
        if not self.enumerates:
            each = [graph.max_marginals(network.take(one), self.method) for one in batch.examples[:, None]]
            return np.diff(np.reshape(each, (-1, self.n_labels_, 2)))[:, :, 0]
        outputs, scores = self.all_scores(network)
        return np.column_stack([scores[:, has].max(axis=1) - scores[:, ~has].max(axis=1) for has in outputs.T == 1])

    def all_scores(self, network: Network) -> tuple[Ints, Floats]:
        """Return every output, and its score in each example."""
        outputs = np.arange(2**self.n_labels_)[:, None] >> np.arange(self.n_labels_) & 1
        nodes = network.nodes.reshape(-1, self.n_labels_, 2)
        scores = np.diff(nodes)[:, :, 0] @ outputs.T.astype(np.float64) + nodes[:, :, 0].sum(axis=1, keepdims=True)
        scores += network.tables[np.arange(len(self.edges_)), *outputs[:, self.edges_].transpose(2, 0, 1)].sum(axis=1)
        return outputs, scores

    @cached_unsaved
    def _ends(self) -> Ints:
        """The edges, checked, as they may come from a file."""
        if not 0 < self.n_labels_ <= _MOST_LABELS:
            raise ValueError(f"it declares {self.n_labels_} labels")
        return self._checked_edges(self.edges_)

    def _checked_edges(self, edges: Any) -> Ints:
        try:
            return as_graph((range(self.n_labels_), edges), False, 0).edges
        except ExampleError as error:
            raise ValueError(f"edges between labels: {error.cause}") from None

    def _chosen_edges(self, counts: list[tuple[Floats, int]], known: Ints | None) -> Ints:
        if known is not None:
            return known
        if not isinstance(self.edges, str):
            return self._checked_edges([] if self.edges is None else self.edges)
        together, n_examples = sum(each for each, _ in counts), sum(size for _, size in counts)
        if self.edges == "tree":
            return self._checked_edges(_chow_liu(cast(Floats, together), n_examples))
        if self.edges != "full":
            raise ValueError(f"edges must be 'full', 'tree', None or pairs of labels, got {self.edges!r}")
        n_pairs = self.n_labels_ * (self.n_labels_ - 1) // 2
        if n_pairs * max(n_examples, 2000) > _MOST_EDGES:
            raise ValueError(
                f"joining every two of {self.n_labels_:,} labels makes {n_pairs:,} edges in each of {n_examples:,} "
                'examples, which is too many to hold: use edges="tree", or None'
            )
        return np.column_stack(np.triu_indices(self.n_labels_, 1))

    def _truths(self, batch: Batch, Y: Sequence[Output], lengths: Ints) -> Truths:
        values = _indicators(Y, self.n_labels_, self.unknown).ravel()
        allowed = np.array([[True, False], [False, True], [True, True]]) if (values < 0).any() else None
        truths = batch.notes["truths"] = Truths(np.where(values < 0, 2, values), allowed)
        return truths

    def _layout(self, X: Sequence[Input], first: int) -> Layout:
        n_examples, n_labels, n_edges = len_of(X), self.n_labels_, len(self._ends)
        starts = np.arange(n_examples + 1)
        ends = (self._ends + n_labels * starts[:-1, None, None]).reshape(-1, 2)
        topology = Topology.build(n_labels * starts, n_edges * starts, ends)
        columns = np.r_[np.tile(2 * np.arange(n_labels), n_examples), np.tile(4 * np.arange(n_edges), n_examples)]
        loss_weights = np.tile(self._weight_of_labels(), n_examples)
        return Layout(topology, np.zeros_like(columns), columns, loss_weights, [range(n_labels)] * n_examples)

    def _weight_of_labels(self) -> Floats:
        costs = np.ones(self.n_labels_) if self.label_costs is None else np.asarray(self.label_costs)
        are_numbers = costs.shape == (self.n_labels_,) and costs.dtype.kind in "iuf"
        if not are_numbers or not ((costs >= 0) & (costs < np.inf)).all():
            raise ValueError(
                f"label_costs needs a finite number >= 0 for each of the {self.n_labels_} labels, got {costs}"
            )
        return costs.astype(np.float64)

    def _best(self, network: Network, method: str, examples: Ints) -> graph.Labelled:
        if method != "exact" or self.n_labels_ > _MOST_ENUMERATED:
            return super()._best(network, method, examples)
        outputs, scores = self.all_scores(network)
        return graph.Labelled(outputs[scores.argmax(axis=1)].ravel(), scores.max(axis=1), np.zeros(len(scores), bool))


class _Enumerated(NetworkLabellings[MultiLabel]):
    """Exact marginals, from the score of every set of labels."""

    def sum_product(self) -> tuple[Floats, Floats]:
        outputs, scores = self.structure.all_scores(self.network)
        chances, pairs = softmax(scores[0]), outputs[:, self.structure.edges_] @ np.array([2, 1])
        return np.tensordot(chances, np.eye(2)[outputs], 1), np.tensordot(chances, np.eye(4)[pairs], 1)

    def log_partition(self) -> float:
        return float(logsumexp(self.structure.all_scores(self.network)[1]))

    def sampled_states(self, n: int, rng: np.random.Generator) -> Ints:
        outputs, scores = self.structure.all_scores(self.network)
        return outputs[draw_many(scores[0], n, rng)]

    @property
    def is_exact(self) -> bool:
        return True


def _common_width(widths: list[int], known: int | None) -> int:
    if len(set(widths)) > 1:
        raise ValueError(f"the partitions differ in their number of labels: {sorted(set(widths))}")
    return known or widths[0]


def _indicators(Y: Sequence[Output], n_labels: int | None, unknown: Label) -> Ints:
    """Return the (examples, labels) truths, with -1 for an unknown one."""
    for example, y in enumerate(Y):
        is_row = isinstance(y, list | tuple) or (isinstance(y, np.ndarray) and y.ndim == 1)
        if not is_row or not len(y):
            raise ExampleError(example, None, f"expected a row of 0 and 1, got {y!r}; see MultiLabelBinarizer")
        n_labels = n_labels or len(y)
        if len(y) != n_labels:
            raise ExampleError(example, None, f" has {len(y)} labels, expected {n_labels}")
    rows = Y if isinstance(Y, np.ndarray) and Y.ndim == 2 else np.array([np.fromiter(y, object) for y in Y])
    if unknown in (0, 1):
        raise ValueError(f"unknown must be a mark such as '?' or -1 that is not among the labels, got {unknown!r}")
    is_unknown = np.zeros(rows.shape, bool) if unknown is None else rows == unknown
    is_valid = (rows == 0) | (rows == 1) | is_unknown
    if not is_valid.all():
        example, label = np.argwhere(~is_valid)[0]
        raise ExampleError(example, None, f"label {label} is {rows[example].tolist()[label]!r}; it must be 0 or 1")
    return np.where(is_unknown, -1, rows == 1).astype(np.int64)


def _chow_liu(together: Floats, n_examples: int) -> Ints:
    """Return the spanning tree of greatest mutual information. `together` counts the examples with both labels."""
    both = together / n_examples
    each = both.diagonal()
    joint = np.stack([both, each[:, None] - both, each - both, 1 - each[:, None] - each + both]).clip(0)
    entropies = entr(each) + entr(1 - each)
    information = entropies[:, None] + entropies - entr(joint).sum(axis=0)
    return np.column_stack(minimum_spanning_tree(np.triu(2 - information, 1)).nonzero())
