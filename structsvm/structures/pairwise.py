"""What `Graph` and `MultiLabel` share: a label for each node of a network, and a table for each edge."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from structsvm.arrays import Floats, Ints, offsets
from structsvm.core.structure import overrides
from structsvm.inference import graph
from structsvm.inference.network import Network
from structsvm.structures.labelling import EDGES, NODES, Marginals, NodeLabelling
from structsvm.structures.pairwise_backend import Layout

_ALONE = np.zeros(1, np.int64)


class Pairwise(NodeLabelling):
    inference: str

    def marginals(self, x: Any, w: Floats) -> Marginals:
        """Return the marginals under `p(y) ~ exp(w . phi(x, y))`, by sum-product. A cycle makes them estimates."""
        return Marginals(*graph.sum_product(self._network_of(x, self.part_scores(x, w))))

    def max_marginals(self, x: Any, w: Floats) -> Floats:
        """Return, for each node and label, the score of the best labelling that has it.

        On a cycle these are the estimates of belief propagation, unless inference is exact.
        """
        return graph.max_marginals(self._network_of(x, self.part_scores(x, w)), self._method)

    def upper_bound(self, x: Any, w: Floats) -> float:
        """Return a score that no labelling of `x` exceeds."""
        method = "trws" if self._method == "loopy" else self._method
        return float(graph.best_labels(self._network_of(x, self.part_scores(x, w)), method, _ALONE).bounds[0])

    def part_features(self, x: Any) -> Sequence[Any]:
        return [np.ones((starts[1], 1)) if matrix is None else matrix for matrix, starts in self._layout([x]).rows]

    def cells(self, x: Any, y: Any) -> Iterable[Sequence[float]]:
        layout = self._layout([x])
        labels = self._truths(layout, [y], learn=False)
        first, second = labels[layout.topology.ends].T
        columns = layout.first_column + np.r_[labels, self._pair_columns[first * len(self._costs) + second]]
        return [(int(item >= len(labels)), *cell) for item, cell in enumerate(zip(layout.item_rows, columns))]

    def loss_on(self, x: Any, y: Any, y_hat: Any) -> float:
        if overrides(self, Pairwise, "loss"):
            return self.loss(y, y_hat)
        layout = self._layout([x])
        truths, labels = (self._truths(layout, [each], learn=False) for each in (y, y_hat))
        return float(layout.loss_weights @ self._costs[truths, labels])

    def decode(self, x: Any, scores: list[Floats]) -> Any:
        labels = self._best(self._network_of(x, scores), self._method, _ALONE).labels
        return self._label_set.decode(labels, offsets([len(labels)]))[0]

    def loss_augmented_decode(self, x: Any, y: Any, scores: list[Floats]) -> Any:
        """This one is always exact, as a subclass's certificate rests on it."""
        layout = self._layout([x])
        losses = layout.loss_weights[:, None] * self._costs[self._truths(layout, [y], learn=False)]
        network = self._network_of(x, [scores[NODES] + losses.reshape(scores[NODES].shape), scores[EDGES]])
        return self._label_set.decode(self._best(network, "exact", _ALONE).labels, layout.topology.node_starts)[0]

    @property
    def _method(self) -> str:
        return self.inference

    def _layout(self, X: Sequence[Any], first_example: int = 0) -> Layout:
        raise NotImplementedError

    def _encode_set(self, X: Sequence[Any], Y: Sequence[Any], learn: bool) -> tuple[Layout, Ints]:
        """Return the layout and the true labels' columns. If `learn`, discover features and labels first."""
        raise NotImplementedError

    def _truths(self, layout: Layout, Y: Sequence[Any], learn: bool) -> Ints:
        return self._encode_labels(Y, np.diff(layout.topology.node_starts), learn)

    def _outputs(self, labels: Ints, starts: Ints) -> Any:
        return self._label_set.decode(labels, starts)

    def _best(self, network: Network, method: str, examples: Ints) -> graph.Labelled:
        return graph.best_labels(network, method, examples)

    def _network_of(self, x: Any, scores: list[Floats]) -> Network:
        return self._layout([x]).network(scores[NODES], scores[EDGES], self._pair_columns, shared=False)

    def _labels_known(self) -> None:
        super()._labels_known()
        if not isinstance(self.inference, str) or self.inference not in graph.METHODS:
            raise ValueError(f"inference must be one of {', '.join(map(repr, graph.METHODS))}; got {self.inference!r}")
        self._pair_columns: Ints = np.arange(self._costs.size)
