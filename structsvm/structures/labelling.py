"""What the structures that give a label to each node have in common."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from structsvm.arrays import Floats, Ints
from structsvm.features.encoder import FeatureEncoder, Options
from structsvm.interface.built_in import BuiltIn, BuiltInBackend
from structsvm.structures.labels import LabelSet, flatten, share_right
from structsvm.weights.space import Block, Rows

NODES, EDGES = range(2)


class Marginals(NamedTuple):
    nodes: Floats  # (nodes, labels)
    edges: Floats  # (edges, labels, labels)


class Labelling(BuiltIn):
    """Block 0 holds node features by label, and the loss sums `cost_matrix[true, predicted]` over nodes."""

    _encoder: FeatureEncoder

    def __init__(
        self,
        labels: Any = None,
        cost_matrix: Any = None,
        fit_intercept: bool = True,
        *,
        min_count: int = 1,
        n_buckets: int | None = None,
    ) -> None:
        self.labels = labels
        self.cost_matrix = cost_matrix
        self.fit_intercept = fit_intercept
        self.min_count = min_count
        self.n_buckets = n_buckets

    @property
    def labels_(self) -> list[Any]:
        """The labels, in the order of the columns of every table."""
        return list(self._label_set.labels)

    @property
    def feature_names_(self) -> list[str] | None:
        """The named features, in the order of the rows of the node weights; None if numeric or hashed."""
        return None if self._encoder.names is None else list(self._encoder.names)

    def _options(self) -> Options:
        return Options(self.fit_intercept, self.min_count, self.n_buckets)

    def _node_block(self) -> Block:
        return Block("nodes", self._encoder.n_features, len(self._label_set))

    def _encode(self, nodes: Sequence[Any], Y: Sequence[Any], learn: bool) -> tuple[Rows, Ints]:
        """Return the features and the label columns of every node. If `learn`, discover both first."""
        rows = self._encode_nodes(nodes, learn)
        return rows, self._encode_labels(Y, np.diff(rows.starts), learn)

    def _encode_nodes(self, nodes: Sequence[Any], learn: bool, first_example: int = 0) -> Rows:
        if not learn:
            return self._encoder.encode(nodes, first_example)
        self._encoder, rows = FeatureEncoder.learn(nodes, self._options())
        return rows

    def _encode_labels(self, Y: Sequence[Any], lengths: Ints, learn: bool) -> Ints:
        flat, starts, container = self._flatten(Y, lengths)
        if learn:
            self._label_set = LabelSet.learn(self.labels, flat, starts, container)
            self._labels_known()
        return self._label_set.encode(flat, starts)

    def _nodes(self, X: Sequence[Any]) -> Sequence[Any]:
        """Return the features of each example's nodes."""
        return X

    def _listed(self, X: Sequence[Any], Y: Sequence[Any]) -> Sequence[Any]:
        """Return the outputs as `_flatten` takes them."""
        return Y

    def _survey(self, X: Sequence[Any], Y: Sequence[Any]) -> Any:
        features, starts = FeatureEncoder.survey(self._nodes(X), self._options())
        labels = LabelSet.learn(self.labels, *self._flatten(self._listed(X, Y), np.diff(starts)))
        return {"features": features, **labels.state()}

    def _settle(self, surveys: Sequence[Any]) -> None:
        self._encoder = FeatureEncoder.merged([each["features"] for each in surveys], self._options())
        seen = [label for each in surveys for label in each["labels"]]
        self._label_set = LabelSet.learn(self.labels, seen, np.array([0, len(seen)]), surveys[0]["container"])
        self._labels_known()

    def _labels_known(self) -> None:
        self._costs: Floats = self._label_set.costs(self.cost_matrix)

    def _flatten(self, Y: Sequence[Any], lengths: Ints) -> tuple[list[Any], Ints, str]:
        return flatten(Y, lengths)

    def _meaning(self) -> Any:
        return self._encoder.state(), self._label_set.labels

    def _state(self) -> dict[str, Any]:
        return {"features": self._encoder.state(), "labels": self._label_set.state()}

    def _restore(self, state: dict[str, Any]) -> None:
        self._restore_vocabularies(state)
        self._labels_known()

    def _restore_vocabularies(self, state: dict[str, Any]) -> None:
        self._encoder = FeatureEncoder.from_state(state["features"])
        self._label_set = LabelSet(**state["labels"])


class NodeLabelling(Labelling):
    """An output is a sequence of labels, one for each node."""

    def loss(self, y: Any, y_hat: Any) -> float:
        if len(y) != len(y_hat):
            raise ValueError(f"cannot compare sequences of {len(y)} and {len(y_hat)} labels")
        return float(self._costs[self._label_set.encode(list(y)), self._label_set.encode(list(y_hat))].sum())


class SequenceBackend(BuiltInBackend):
    """What the backends of such structures share."""

    def score(self, X: Sequence[Any], Y: Sequence[Any], predicted: Any, sample_weight: Floats) -> float:
        return share_right(self.structure._listed(X, Y), predicted, sample_weight)

    def marginals(self, tables: list[Floats]) -> Marginals:
        n_labels = tables[NODES].shape[1]
        return Marginals(tables[NODES], tables[EDGES].reshape(-1, n_labels, n_labels))
