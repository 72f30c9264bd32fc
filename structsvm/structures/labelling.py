"""What the structures that give a label to each node have in common."""

from collections.abc import Sequence
from itertools import islice
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from structsvm.arrays import Array, Floats, Ints, offsets
from structsvm.core.batches import Batch, CellTable, Tables, TrainingBatch
from structsvm.core.confidence import ratio
from structsvm.core.encoding import inputs_of
from structsvm.core.parts import PartStructure
from structsvm.core.restrictions import Restrictions
from structsvm.errors import ExampleError
from structsvm.features.encoder import FeatureEncoder, Features
from structsvm.structures.labels import LabelSet, flatten, is_choice, share_right, verdicts
from structsvm.structures.partial import Truths, guessed_states, ranked
from structsvm.weights.cells import CellVectors, unpack
from structsvm.weights.space import Block, Rows

NODES, EDGES = range(2)
_MOST_HIDDEN = 100


class Marginals(NamedTuple):
    nodes: Floats  # (nodes, labels)
    edges: Floats  # (edges, labels, labels)


class Labelling(PartStructure):
    """Block 0 holds node features by label, and the loss sums `cost_matrix[true, predicted]` over nodes.

    A column is a state: a label, or with `hidden_states` one of its variants. `_costs` is between states.
    """

    unknown: Any = None
    hidden_states: int = 1

    def __init__(
        self,
        labels: Any = None,
        cost_matrix: Any = None,
        fit_intercept: bool = True,
        *,
        min_count: int = 1,
        n_buckets: int | None = None,
        unknown: Any = None,
        hidden_states: int = 1,
    ) -> None:
        self.labels = labels
        self.cost_matrix = cost_matrix
        self.fit_intercept = fit_intercept
        self.min_count = min_count
        self.n_buckets = n_buckets
        self.unknown = unknown
        self.hidden_states = hidden_states

    @property
    def labels_(self) -> list[Any]:
        """The labels, in the order of the columns of every table."""
        return list(self.label_set_.labels)

    @property
    def states_(self) -> list[Any]:
        """The names of the columns of the weights: the labels, or with `hidden_states` such as "B-PER/2"."""
        return (
            self.labels_
            if self.hidden_states == 1
            else [f"{label}/{state + 1}" for label, state in self._state_names()]
        )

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
        return [CellTable(self._losses(truths := batch.notes["truths"]), truths.kinds)]

    def batch_completions(self, batch: TrainingBatch) -> Tables | None:
        if (truths := batch.notes["truths"]).allowed is None and self.hidden_states == 1:
            return None
        return [CellTable(self._mask(truths.table(len(self.label_set_))), truths.kinds)]

    def batch_guesses(self, batch: TrainingBatch) -> Tables | None:
        if (rows := batch.notes.pop("rows", None)) is None:
            return None
        states = guessed_states(rows, batch.notes["truths"], len(self.label_set_), self.hidden_states)
        return [CellTable(np.eye(len(self._costs)), states)]

    def output_parts(self, x: Any, y: Any) -> list[Any]:
        return list(enumerate(self._labels_of(x, y)))

    def judged_parts(self, x: Any, y: Any, y_hat: Any) -> dict[Any, bool]:
        truths, parts = self._labels_of(x, y), self.output_parts(x, y_hat)
        if len(truths) != len(parts):
            raise ValueError(f"it has {len(parts)} nodes, but {len(truths)} labels")
        found = zip(parts, verdicts(truths, (label for _, label in parts), self.unknown))
        return {part: right for part, right in found if right is not None}

    def part_probabilities(self, batch: Batch, scores: list[Floats], parts: list[Any]) -> Floats:
        nodes, labels = zip(*parts)
        return self._by_label(self._state_marginals(batch, scores)).sum(axis=2)[
            nodes, self.label_set_.encode(list(labels))
        ]

    def output_probability(self, batch: Batch, scores: list[Floats], y: Any) -> float:
        if self.hidden_states == 1:
            return super().output_probability(batch, scores, y)
        labels = self.label_set_.encode(self._labels_of(batch.X[0], y))
        given = [scores[NODES] + self._mask(np.eye(len(self.label_set_), dtype=bool)[labels]), *scores[1:]]
        return ratio(self.decode_log_partition(batch, given), self.decode_log_partition(batch, scores))

    def node_labels(self, X: Sequence[Any], Y: Sequence[Any]) -> Sequence[Sequence[Any]]:
        listed = map(self._labels_of, inputs_of(X), Y)
        return [[None if is_choice(label, self.unknown) else label for label in labels] for labels in listed]

    def learn_more(self, X: Sequence[Any], Y: Sequence[Any]) -> None:
        self.feature_encoders_[NODES] = self.feature_encoders_[NODES].grown(self._nodes(X), self._options())
        flat = self.labels_ + [label for x, y in zip(inputs_of(X), Y) for label in self._labels_of(x, y)]
        try:
            self.label_set_ = LabelSet.learn(
                self.labels, flat, offsets([len(flat)]), self.label_set_.container, self.unknown
            )
        except ExampleError:  # encoding the labels says where the fault is
            return
        self._labels_known()

    def weight_names(self) -> list[tuple[Any, Any]]:
        return [(self.feature_encoders_[NODES].all_names, self._state_names())]

    def _state_names(self) -> list[tuple[Any, int]]:
        return [(label, state) for label in self.labels_ for state in range(self.hidden_states)]

    def _labels_of(self, x: Any, y: Any) -> list[Any]:
        """Return the label of each of an example's nodes."""
        (listed,) = self._listed([x], [y])
        return listed.tolist() if hasattr(listed, "tolist") else list(listed)

    def _by_label(self, table: Floats) -> Floats:
        """View a value for each state of some nodes as (nodes, labels, hidden states)."""
        return table.reshape(-1, len(self.label_set_), self.hidden_states)

    def _mask(self, allowed: Array) -> Floats:
        return np.where(allowed, 0.0, -np.inf).repeat(self.hidden_states, axis=1)

    def _losses(self, truths: Truths) -> Floats:
        return truths.losses(self._costs[:: self.hidden_states])

    def _state_marginals(self, batch: Batch, scores: list[Floats]) -> Floats:
        return self.decode_marginals(batch, scores)[NODES]

    def _states_of(self, labels: list[Any]) -> Ints:
        """Return the states of a whole output."""
        if self.hidden_states > 1:
            raise ValueError("with hidden_states, an output's labels do not settle its cells or its joint features")
        return self.label_set_.encode(labels)

    def _loss(self, truth: list[Any], labels: list[Any]) -> float:
        truths = Truths.of(self.label_set_, truth, None, self.unknown)
        return float(self._losses(truths)[truths.kinds, self.label_set_.encode(labels) * self.hidden_states].sum())

    def _notes(self, rows: Rows, truths: Truths, guess: bool = False) -> dict[str, Any]:
        """`labels` has a state for each node that its truth allows."""
        notes: dict[str, Any] = {"truths": truths, "labels": truths.some_labels() * self.hidden_states}
        return (
            notes | {"rows": rows.matrix} if self.hidden_states > 1 or (guess and truths.allowed is not None) else notes
        )

    def _columns(self, cells: CellVectors) -> Ints:
        """Return the state of each node, from cells that list the nodes in order."""
        blocks, _, columns = unpack(cells.keys)
        return columns[blocks == NODES] % len(self._costs)

    def _loss_weights(self, batch: TrainingBatch) -> Floats | None:
        """Return 1 for each known node and 0 for the others; None if sets of labels make the losses less simple."""
        kinds = batch.notes["truths"].kinds
        return None if (kinds > len(self.label_set_)).any() else 1.0 * (kinds < len(self.label_set_))

    def _options(self) -> Features:
        return Features(self.fit_intercept, self.min_count, self.n_buckets)

    def _node_block(self) -> Block:
        return Block("nodes", self.feature_encoders_[NODES].n_features, len(self._costs))

    def _encode_nodes(self, nodes: Sequence[Any], learn: bool, first_example: int = 0) -> Rows:
        if not learn:
            return self.feature_encoders_[NODES].encode(nodes, first_example)
        encoder, rows = FeatureEncoder.learn(nodes, self._options())
        self.feature_encoders_ = {NODES: encoder}
        return rows

    def _encode_labels(self, Y: Sequence[Any], lengths: Ints, learn: bool) -> Truths:
        flat, starts, container = self._flatten(Y, lengths)
        if learn:
            self.label_set_ = LabelSet.learn(self.labels, flat, starts, container, self.unknown)
            self._labels_known()
        return Truths.of(self.label_set_, flat, starts, self.unknown)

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
        mask = restrictions.node_mask(batch.numbers.tolist(), nodes, len(self.label_set_), self.label_set_.encode)
        mask = mask.repeat(self.hidden_states, axis=1).reshape(-1, batch.blocks[NODES].n_columns)
        return [CellTable(mask, np.arange(len(mask)))]

    def _labels_known(self) -> None:
        if not isinstance(n := self.hidden_states, Integral) or isinstance(n, bool) or not 1 <= n <= _MOST_HIDDEN:
            raise ValueError(f"hidden_states must be an integer from 1 to {_MOST_HIDDEN}, got {n!r}")
        self._costs: Floats = self.label_set_.costs(self.cost_matrix).repeat(n, axis=0).repeat(n, axis=1)

    def _flatten(self, Y: Sequence[Any], lengths: Ints) -> tuple[list[Any], Ints, str]:
        return flatten(Y, lengths)

    def weights_meaning(self) -> Any:
        return self.feature_encoders_[NODES].state(), self.label_set_.labels, self.hidden_states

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
        return self._loss(list(y), list(y_hat))

    def prediction_score(self, X: Sequence[Any], Y: Sequence[Any], predicted: Any, sample_weight: Floats) -> float:
        """Return the share of right labels."""
        return share_right(self._listed(X, Y), predicted, sample_weight, self.unknown)

    def training_marginals(self, tables: list[Floats]) -> Marginals:
        edges = tables[EDGES].reshape(-1, *(len(self.label_set_), self.hidden_states) * 2)
        return Marginals(self._by_label(tables[NODES]).sum(axis=2), edges.sum(axis=(2, 4)))

    def max_marginals(self, x: Any, w: Any, **restrictions: Any) -> Floats:
        """Return, for each node and label, the score of the best labelling that has it.

        On a cycle these are the estimates of belief propagation, unless inference is exact.
        """
        return self._max_marginals(*self.batch_of_one(x, self.part_scores(x, w), **restrictions))

    def batch_outputs(self, batch: Batch, cells: CellVectors) -> Any:
        return self.label_set_.decode(self._columns(cells) // self.hidden_states, batch.starts(NODES))

    def _max_marginals(self, batch: Batch, scores: list[Floats]) -> Floats:
        raise NotImplementedError

    def _k_best_labels(self, batch: Batch, scores: list[Floats], k: int) -> list[tuple[Any, float]]:
        """Rank labellings, each by its best states. This needs exact max-marginals."""

        def given(allowed: Array) -> list[Floats]:
            return [scores[NODES] + self._mask(allowed).reshape(scores[NODES].shape), *scores[1:]]

        def best(allowed: Array) -> Ints:
            found.append(self.decode_batch(batch, given(allowed)))
            return self._columns(found[-1]) // self.hidden_states

        found, allowed = list[CellVectors](), self._by_label(scores[NODES]).max(axis=2) > -np.inf
        if not allowed.any(axis=1).all() or np.isneginf(self._max_marginals(batch, scores)).all(axis=1).any():
            return []
        each = islice(ranked(allowed, best, lambda allowed: self._max_marginals(batch, given(allowed))), k)
        return [(self.batch_outputs(batch, found[-1])[0], score) for _, score in each]
