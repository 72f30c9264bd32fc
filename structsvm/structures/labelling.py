"""What the structures that give a label to each node have in common."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, Self, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from structsvm.arrays import Array, Floats, Input, Ints, Label, Output
from structsvm.core.batches import Batch, Tables, Truth, by_rows
from structsvm.core.distribution import Distribution, ratio
from structsvm.core.parameters import cached_unsaved
from structsvm.core.parts import PartStructure
from structsvm.core.restrictions import Restrictions
from structsvm.core.structure import derived
from structsvm.docstrings import documented
from structsvm.features.encoder import Features
from structsvm.structures.labels import LabelSet, check_few_states, flatten, share_right, verdicts
from structsvm.structures.partial import Truths, ranked
from structsvm.structures.states import States
from structsvm.terms import STRUCTURE
from structsvm.weights.axes import Names, Tally
from structsvm.weights.blocks import Block
from structsvm.weights.cells import CellVectors
from structsvm.weights.scorers import Scorer

NODES, EDGES = range(2)


class Marginals(NamedTuple):
    nodes: Floats  # (nodes, labels)
    edges: Floats  # (edges, labels, labels)


@documented(methods=STRUCTURE)
class Labelling(PartStructure):
    """Block 0 holds node features by state, and the loss sums `cost_matrix[true, predicted]` over nodes."""

    label_set_: LabelSet
    unknown: Label = None
    hidden_states: int = 1

    def __init__(
        self,
        labels: Iterable[Label] | None = None,
        cost_matrix: ArrayLike | None = None,
        fit_intercept: bool = True,
        *,
        min_count: int = 1,
        n_buckets: int | None = None,
        unknown: Label = None,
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
    def labels_(self) -> list[Label]:
        """The labels, in the order of the columns of every table."""
        return list(self.label_set_.labels)

    @property
    def states_(self) -> list[Label]:
        """The names of the columns of the weights: the labels, or with `hidden_states` such as "B-PER/2"."""
        if self.hidden_states == 1:
            return self.labels_
        return [f"{label}/{state + 1}" for label, state in self.node_states.keys]

    @property
    def feature_names_(self) -> list[str] | None:
        """The named features, in the order of the rows of the node weights; None if numeric or hashed."""
        names = self.feature_encoders_[NODES].names
        return None if names is None else list(names)

    @cached_unsaved
    def node_states(self) -> States:
        return States(self.label_set_, self._label_costs(), self.hidden_states, self.unknown)

    def count_axes(self, X: Sequence[Input], Y: Sequence[Output]) -> Iterator[dict[str, Tally]]:
        flat, starts, container = self._flatten(X, Y)
        options = {"declared": self.labels, "container": container, "unknown": self.unknown}
        yield {"label_set_": LabelSet.count(flat, starts, **options)}

    def labels_of(self, x: Input, y: Output) -> list[Label]:
        """Return the label of each of an example's nodes."""
        return self._flatten([x], [y])[0]

    def prediction_score(
        self, X: Sequence[Input], Y: Sequence[Output], predicted: Sequence[Output], sample_weight: Floats
    ) -> float:
        """Return the share of right labels."""
        return share_right(self._listed(X, Y), predicted, sample_weight, self.unknown)

    def _label_costs(self) -> Floats:
        return self.label_set_.costs(self.cost_matrix)

    def _features(self) -> Features:
        return Features(self.fit_intercept, self.min_count, self.n_buckets)

    def _node_block(self) -> Block:
        return Block("nodes", self._features(), Names.of(self.node_states.keys))

    def _listed(self, X: Sequence[Input], Y: Sequence[Output]) -> Sequence[Sequence[Label]]:
        """Return each output as a sequence with a label for each node."""
        return Y

    def _flatten(
        self, X: Sequence[Input], Y: Sequence[Output], lengths: Ints | None = None
    ) -> tuple[list[Label], Ints, str]:
        return flatten(self._listed(X, Y), lengths)

    def _truths(self, batch: Batch, Y: Sequence[Output], lengths: Ints) -> Truths:
        """Encode the true labels, and keep them in the batch's notes."""
        flat, starts, _ = self._flatten(batch.X, Y, lengths)
        truths = batch.notes["truths"] = self.node_states.truths(flat, starts)
        return truths

    def _truth(self, batch: Batch, truths: Truths, cells: CellVectors) -> Truth:
        """Return the truth of nodes that each have a row."""
        node_states = self.node_states
        ruled_out = node_states.ruled_out(truths)
        return Truth(
            cells,
            losses=[node_states.losses(truths)],
            ruled_out=None if ruled_out is None else [ruled_out],
            guesses=partial(node_states.guesses, batch.rows[NODES].matrix, truths) if self.hidden_states > 1 else None,
            node_labels=partial(node_states.known_labels, truths, batch.starts(NODES)),
        )

    def _node_masks(self, batch: Batch, restrictions: Restrictions, nodes: Sequence[Sequence[Any]]) -> list[Tables]:
        """Return the mask of block 0 for `known` and `allowed`, given the names of each example's nodes."""
        mask = restrictions.node_mask(batch.numbers.tolist(), nodes, len(self.label_set_), self.label_set_.encode)
        return [[by_rows(mask.repeat(self.hidden_states, axis=1).reshape(-1, batch.blocks[NODES].n_columns))]]


@documented(methods=STRUCTURE)
class NodeLabelling(Labelling):
    """An output is a sequence of labels, one for each node."""

    def count_axes(self, X: Sequence[Input], Y: Sequence[Output]) -> Iterator[dict[str, Tally]]:
        yield from super().count_axes(X, Y)
        check_few_states(len(self.label_set_), self.hidden_states)

    @derived
    def loss(self, y: Output, y_hat: Output) -> float:
        if len(y) != len(y_hat):
            raise ValueError(f"cannot compare sequences of {len(y)} and {len(y_hat)} labels")
        return self.node_states.loss(list(y), list(y_hat))

    def predict_batch(self, batch: Batch, scorer: Scorer) -> Sequence[Output]:
        return self.outputs_of(batch, self.decode_batch(batch, batch.scores(scorer)))

    def outputs_of(self, batch: Batch, cells: CellVectors) -> Sequence[Output]:
        """Return the labelling that has each example's cells."""
        return self.label_set_.decode(self.node_states.of_cells(cells) // self.hidden_states, batch.starts(NODES))

    def training_marginals(self, tables: list[Floats]) -> Marginals:
        return label_marginals(self.node_states, tables[NODES], tables[EDGES])


def label_marginals(node_states: States, nodes: Floats, edges: Floats) -> Marginals:
    """Sum the marginals of states, and of their pairs, over the hidden states."""
    by_state = (len(node_states.labels), node_states.n_hidden)
    return Marginals(node_states.by_label(nodes).sum(axis=2), edges.reshape(-1, *by_state, *by_state).sum(axis=(2, 4)))


Labeller = TypeVar("Labeller", bound=Labelling)


class Labellings(Distribution[Labeller]):
    """The labellings of one example. A part is a node with its label."""

    def state_marginals(self) -> Floats:
        """Return the probability of each state of each node."""
        return self.marginals()[NODES]

    def state_max_marginals(self) -> Floats:
        """Return the score of the best labelling that has each state at each node."""
        raise NotImplementedError

    def max_marginals(self) -> Floats:
        """Return the score of the best labelling that has each label at each node."""
        return self.structure.node_states.by_label(self.state_max_marginals()).max(axis=2)

    def k_best(self, k: int) -> list[tuple[Output, float]]:
        """Rank labellings, each by its best states. This needs exact max-marginals."""
        structure, node_states = cast(NodeLabelling, self.structure), self.structure.node_states
        found: list[CellVectors] = []

        def best(allowed: Array) -> Ints:
            found.append(structure.decode_batch(self.batch, self._only(allowed).scores))
            return node_states.of_cells(found[-1]) // node_states.n_hidden

        allowed = node_states.by_label(self.scores[NODES]).max(axis=2) > -np.inf
        if not allowed.any(axis=1).all() or np.isneginf(self.max_marginals()).all(axis=1).any():
            return []
        ranking = ranked(allowed, best, lambda allowed: self._only(allowed).max_marginals())
        return [(structure.outputs_of(self.batch, found[-1])[0], score) for _, score in islice(ranking, k)]

    def probability(self, y: Output) -> float:
        if self.structure.hidden_states == 1:
            return super().probability(y)
        labels = self.structure.label_set_
        allowed = np.eye(len(labels), dtype=bool)[labels.encode(self.structure.labels_of(self.x, y))]
        return ratio(self._only(allowed).log_partition(), self.log_partition())

    def entropy(self) -> float:
        if self.structure.hidden_states > 1:
            raise ValueError("with hidden_states, the entropy of the labels has no exact algorithm")
        return super().entropy()

    def parts(self, y: Output) -> list[tuple[int, Label]]:
        return list(enumerate(self.structure.labels_of(self.x, y)))

    def part_probabilities(self, parts: list[tuple[int, Label]]) -> Floats:
        nodes, labels = zip(*parts)
        by_label = self.structure.node_states.by_label(self.state_marginals()).sum(axis=2)
        return by_label[nodes, self.structure.label_set_.encode(list(labels))]

    def verdicts(self, y: Output, y_hat: Output) -> dict[tuple[int, Label], bool]:
        return node_verdicts(self.structure.labels_of(self.x, y), self.parts(y_hat), self.structure.unknown)

    def _only(self, allowed: Array) -> Self:
        """Keep the labellings within a (nodes, labels) table of what is allowed."""
        nodes = self.scores[NODES]
        mask = self.structure.node_states.mask(allowed).reshape(nodes.shape)
        return self.with_scores([nodes + mask, *self.scores[1:]])


def node_verdicts(
    truths: Sequence[Label], parts: list[tuple[int, Label]], unknown: Label
) -> dict[tuple[int, Label], bool]:
    """Say of each node's predicted label whether it is right, unless its truth is unknown."""
    if len(truths) != len(parts):
        raise ValueError(f"it has {len(parts)} nodes, but {len(truths)} labels")
    found = zip(parts, verdicts(truths, (label for _, label in parts), unknown))
    return {part: right for part, right in found if right is not None}
