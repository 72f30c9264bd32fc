"""What the structures that give a label to each node have in common."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from structsvm.arrays import Floats, Ints
from structsvm.core.batches import Batch, CellTable, Tables, TrainingBatch
from structsvm.core.parts import PartStructure
from structsvm.core.restrictions import Restrictions
from structsvm.features.encoder import FeatureEncoder, Features
from structsvm.structures.labels import LabelSet, flatten, share_right
from structsvm.weights.cells import CellVectors, unpack
from structsvm.weights.space import Block, Rows

NODES, EDGES = range(2)


class Marginals(NamedTuple):
    nodes: Floats  # (nodes, labels)
    edges: Floats  # (edges, labels, labels)


class Labelling(PartStructure):
    """Block 0 holds node features by label, and the loss sums `cost_matrix[true, predicted]` over nodes."""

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
        return list(self.label_set_.labels)

    @property
    def feature_names_(self) -> list[str] | None:
        """The named features, in the order of the rows of the node weights; None if numeric or hashed."""
        names = self.feature_encoders_[NODES].names
        return None if names is None else list(names)

    def initialize(self, X: Sequence[Any], Y: Sequence[Any]) -> None:
        self.encode_batch(X, Y, learn=True)

    def know(self, encoder: FeatureEncoder, labels: Sequence[Any]) -> None:
        """Take the features and the labels as given, in place of learning them."""
        self.feature_encoders_, self.label_set_ = {NODES: encoder}, LabelSet(labels)
        self._labels_known()

    def batch_losses(self, batch: TrainingBatch) -> Tables | None:
        return [CellTable(self._costs, batch.notes["labels"])]

    def _options(self) -> Features:
        return Features(self.fit_intercept, self.min_count, self.n_buckets)

    def _node_block(self) -> Block:
        return Block("nodes", self.feature_encoders_[NODES].n_features, len(self.label_set_))

    def _encode_nodes(self, nodes: Sequence[Any], learn: bool, first_example: int = 0) -> Rows:
        if not learn:
            return self.feature_encoders_[NODES].encode(nodes, first_example)
        encoder, rows = FeatureEncoder.learn(nodes, self._options())
        self.feature_encoders_ = {NODES: encoder}
        return rows

    def _encode_labels(self, Y: Sequence[Any], lengths: Ints, learn: bool) -> Ints:
        flat, starts, container = self._flatten(Y, lengths)
        if learn:
            self.label_set_ = LabelSet.learn(self.labels, flat, starts, container)
            self._labels_known()
        return self.label_set_.encode(flat, starts)

    def _nodes(self, X: Sequence[Any]) -> Sequence[Any]:
        """Return the features of each example's nodes."""
        return X

    def _listed(self, X: Sequence[Any], Y: Sequence[Any]) -> Sequence[Any]:
        """Return the outputs as `_flatten` takes them."""
        return Y

    def summarise_partition(self, X: Sequence[Any], Y: Sequence[Any]) -> Any:
        features, starts = FeatureEncoder.summarise(self._nodes(X), self._options())
        labels = LabelSet.learn(self.labels, *self._flatten(self._listed(X, Y), np.diff(starts)))
        return {"features": features, **labels.state()}

    def initialize_from_summaries(self, summaries: Sequence[Any]) -> None:
        features = [each["features"] for each in summaries]
        self.feature_encoders_ = {NODES: FeatureEncoder.merged(features, self._options())}
        seen = [label for each in summaries for label in each["labels"]]
        self.label_set_ = LabelSet.learn(self.labels, seen, np.array([0, len(seen)]), summaries[0]["container"])
        self._labels_known()

    def _allowed(self, batch: Batch, restrictions: Restrictions, nodes: Sequence[Sequence[Any]]) -> Tables:
        """Return the mask of block 0 for `known` and `allowed`, given the names of each example's nodes."""
        mask = restrictions.node_mask(batch.numbers.tolist(), nodes, len(self._costs), self.label_set_.encode)
        mask = mask.reshape(-1, batch.blocks[NODES].n_columns)
        return [CellTable(mask, np.arange(len(mask)))]

    def _labels_known(self) -> None:
        self._costs: Floats = self.label_set_.costs(self.cost_matrix)

    def _flatten(self, Y: Sequence[Any], lengths: Ints) -> tuple[list[Any], Ints, str]:
        return flatten(Y, lengths)

    def weights_meaning(self) -> Any:
        return self.feature_encoders_[NODES].state(), self.label_set_.labels

    def learned_state(self) -> dict[str, Any]:
        return {"features": self.feature_encoders_[NODES].state(), "labels": self.label_set_.state()}

    def restore_learned(self, state: dict[str, Any]) -> None:
        self._restore_vocabularies(state)
        self._labels_known()

    def _restore_vocabularies(self, state: dict[str, Any]) -> None:
        self.feature_encoders_ = {NODES: FeatureEncoder.from_state(state["features"])}
        self.label_set_ = LabelSet(**state["labels"])


class NodeLabelling(Labelling):
    """An output is a sequence of labels, one for each node."""

    def loss(self, y: Any, y_hat: Any) -> float:
        if len(y) != len(y_hat):
            raise ValueError(f"cannot compare sequences of {len(y)} and {len(y_hat)} labels")
        return float(self._costs[self.label_set_.encode(list(y)), self.label_set_.encode(list(y_hat))].sum())

    def prediction_score(self, X: Sequence[Any], Y: Sequence[Any], predicted: Any, sample_weight: Floats) -> float:
        """Return the share of right labels."""
        return share_right(self._listed(X, Y), predicted, sample_weight)

    def training_marginals(self, tables: list[Floats]) -> Marginals:
        return Marginals(tables[NODES].reshape(-1, len(self._costs)), tables[EDGES].reshape(-1, *self._costs.shape))

    def _columns(self, cells: CellVectors) -> Ints:
        """Return the label of each node, from cells that list the nodes in order."""
        blocks, _, columns = unpack(cells.keys)
        return columns[blocks == NODES] % len(self._costs)
