"""Chain Markov networks: a label for each token of a sequence."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from structsvm.arrays import Floats, Input, Ints, Label, Output, offsets, owners, sizes_of
from structsvm.compiled import compiled
from structsvm.core.batches import Batch, Encoded, Tables, TrainingBatch, Traits, Truth
from structsvm.core.encoding import sized_blocks
from structsvm.core.parameters import cached_unsaved
from structsvm.core.polytopes import Simplices
from structsvm.core.restrictions import Restrictions
from structsvm.docstrings import documented
from structsvm.errors import ExampleError
from structsvm.features.numeric import with_constant
from structsvm.inference.chain import (
    k_best,
    log_partition,
    max_marginals,
    max_product,
    node_marginals,
    sample,
    sum_product,
)
from structsvm.pickling import public
from structsvm.structures.labelling import EDGES, NODES, Labellings, NodeLabelling
from structsvm.structures.labels import least_loss
from structsvm.structures.transitions import Forbidden, selected_columns
from structsvm.terms import LABELLING, STRUCTURE
from structsvm.weights.axes import Axis, Names
from structsvm.weights.blocks import Block, Rows, split_weights
from structsvm.weights.cells import CellVectors, cell_key

# A mixture of whole labellings moves slowly on a long sequence, so the solver steps on its tokens and edges instead.
_LONG, _MOST_PAIRS = 2000, 1 << 27


@public("structsvm.structures")
@documented(LABELLING, methods=STRUCTURE)
class Chain(NodeLabelling):
    """A label for each token: token features by label, plus a directed table of transitions.

    `x` is a (tokens, features) array or sparse matrix, or for each token a list of strings or a dict.
    `y` is a sequence of labels. The loss is summed over tokens.
    """

    def __init__(
        self,
        labels: Iterable[Label] | None = None,
        cost_matrix: ArrayLike | None = None,
        fit_intercept: bool = True,
        *,
        forbidden: Any = None,
        transition_features: Any = None,
        min_count: int = 1,
        n_buckets: int | None = None,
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
        self.forbidden = forbidden
        self.transition_features = transition_features

    def tables(self, w: Floats) -> tuple[Floats, Floats]:
        """Split weights into the (features, labels) table and `transitions[label, next label]`.

        With `transition_features` there is a table of transitions for each, and then the constant one.
        """
        nodes, transitions, *_ = split_weights(sized_blocks(self), w)
        return nodes, self.pair_tables(transitions)

    def pair_tables(self, weights: Floats) -> Floats:
        """Return the second of `tables`, from the weights of its block."""
        tables = weights.reshape(-1, *self.node_states.costs.shape)
        return tables[0] if self.transition_columns_ is None else tables

    @cached_unsaved
    def transition_columns_(self) -> Ints | None:
        """The columns of the tokens' features that are also paired with the transitions."""
        if NODES not in self.feature_encoders_:
            return None
        return selected_columns(self.transition_features, self.feature_encoders_[NODES])

    def blocks(self) -> Sequence[Block]:
        keys = self.node_states.keys
        return [self._node_block(), Block("transitions", self._transition_axis(), Names.pairs(keys, keys))]

    def batch_features(self, X: Sequence[Input], first: int) -> Encoded:
        return Encoded([X, self._edge_rows])

    def batch_truth(self, batch: Batch, Y: Sequence[Output]) -> Truth:
        truths = self._truths(batch, Y, batch.lengths(NODES))
        return self._truth(batch, truths, self._cells(self.node_states.some_states(truths), batch.starts(NODES)))

    def batch_masks(self, batch: Batch, restrictions: Restrictions) -> list[Tables]:
        """`forbidden` lists transitions, as the parameter does."""
        masks = []
        if self._forbidden is not None:
            masks.append(self._forbidden.masks(batch.starts(NODES), self.hidden_states))
        if restrictions.on_nodes:
            masks += self._node_masks(batch, restrictions, list(map(range, batch.lengths(NODES))))
        if restrictions.forbidden is not None:
            more = self._forbidden_by(restrictions.forbidden)
            masks.append(more.masks(batch.starts(NODES), self.hidden_states))
        return masks

    def batch_traits(self, batch: TrainingBatch) -> Traits:
        costs, truths = self.node_states.costs, batch.notes["truths"]
        if self._forbidden is not None and truths.allowed is None:
            self._forbidden.check(truths.kinds, batch.starts(NODES), self.label_set_)
        traits = super().batch_traits(batch)
        traits = traits._replace(least_loss=least_loss(costs), signature=[costs, *(self._forbidden or ())])
        if (polytope := self._polytope(batch)) is not None:
            return traits._replace(polytope=polytope)
        return traits._replace(markov_order=1, sweeps_per_pass=3)

    def decode_batch(self, batch: Batch, scores: list[Floats]) -> CellVectors:
        starts, (nodes, transitions) = batch.starts(NODES), self.trellis(batch, scores)
        labels, best = max_product(nodes, transitions, starts)
        if np.count_nonzero(best == -np.inf):
            j = int((best == -np.inf).argmax())
            blocked = np.flatnonzero(np.isinf(nodes[starts[j] : starts[j + 1]]).all(axis=1))
            cause = (
                f"no label is allowed at position {blocked[0]}" if len(blocked) else "each has a forbidden transition"
            )
            raise ExampleError(batch.numbers[j], None, f"no labelling is feasible, as {cause}")
        return self._cells(labels, starts)

    def output_distribution(self, batch: Batch, scores: list[Floats]) -> "Paths":
        return Paths(self, batch, scores)

    def trellis(self, batch: Batch, scores: list[Floats]) -> tuple[Floats, Floats]:
        """Return the tokens' scores, and the table that leads into each token, or the one that all share."""
        nodes, edges, shape = scores[NODES], scores[EDGES], self.node_states.costs.shape
        if not len(edges):
            return nodes, np.zeros(shape)
        if len(edges) == 1 or (len(batch) == 1 and (edges == edges[0]).all()):
            return nodes, edges[0].reshape(shape)
        transitions = np.zeros((len(nodes), *shape))
        transitions[_later_tokens(batch.starts(NODES))] = edges.reshape(-1, *shape)
        return nodes, transitions

    @cached_unsaved
    def _forbidden(self) -> Forbidden | None:
        is_empty = self.forbidden is None or (isinstance(self.forbidden, list | tuple) and not self.forbidden)
        return None if is_empty else Forbidden.of(self.forbidden, self.label_set_)

    @cached_unsaved
    def _schemes(self) -> dict[str, Forbidden]:
        return {}

    def _forbidden_by(self, rules: Any) -> Forbidden:
        """A tagger asks for its scheme in every prediction, so a scheme's table is kept."""
        if not (isinstance(rules, list) and len(rules) == 1 and isinstance(rules[0], str)):
            return Forbidden.of(rules, self.label_set_)
        if rules[0] not in self._schemes:
            self._schemes[rules[0]] = Forbidden.of(rules, self.label_set_)
        return self._schemes[rules[0]]

    def _transition_axis(self) -> Axis | int:
        if self.transition_columns_ is None:
            return 1
        columns, names = self.transition_columns_.tolist(), self.feature_encoders_[NODES].names
        return Names.of([*(columns if names is None else map(names.__getitem__, columns)), None])

    def _edge_rows(self, earlier: list[Rows]) -> Rows:
        tokens, token_starts = earlier[NODES]
        starts = offsets(np.maximum(sizes_of(token_starts) - 1, 0))
        if tokens is None or self.transition_columns_ is None:
            return Rows(None, starts)
        matrix = tokens[_later_tokens(token_starts)][:, self.transition_columns_]
        return Rows(with_constant(matrix) if sparse.issparse(matrix) else np.c_[matrix, np.ones(len(matrix))], starts)

    def _polytope(self, batch: TrainingBatch) -> Simplices | None:
        """Return the tokens and edges of the training set, if its sequences are long and those fit in memory."""
        costs, lengths = self.node_states.costs, batch.lengths(NODES)
        known = self.node_states.known(batch.notes["truths"])
        fits = batch.space.linear and self._forbidden is None and lengths.sum() * costs.size <= _MOST_PAIRS
        if not fits or known is None or lengths @ lengths <= _LONG * lengths.sum():
            return None
        labels, later = self.node_states.of_cells(batch.truth), _later_tokens(batch.starts(NODES))
        rows = np.r_[: len(labels), : len(later)]
        return Simplices(
            examples=np.concatenate([owners(batch.starts(block)) for block in (NODES, EDGES)]),
            rows=rows,
            first_column=np.zeros_like(rows),
            truth=np.r_[labels, labels[later - 1] * len(costs) + labels[later]],
            losses=costs,
            loss_weights=known,
            ends=np.column_stack([later - 1, later]),
            pair_columns=np.arange(costs.size),
        )

    def _cells(self, labels: Ints, starts: Ints) -> CellVectors:
        cell_starts, keys = np.zeros_like(starts), np.empty(2 * len(labels), np.int64)
        _write_cells(labels, starts, len(self.node_states), cell_starts, keys)
        return CellVectors(cell_starts, keys[: cell_starts[-1]], np.ones(cell_starts[-1]))


class Paths(Labellings[Chain]):
    """The labellings of one sequence, by the forward-backward algorithm."""

    @cached_property
    def _trellis(self) -> tuple[Floats, Floats]:
        return self.structure.trellis(self.batch, self.scores)

    def k_best(self, k: int) -> list[tuple[Output, float]]:
        if self.structure.hidden_states > 1:
            return super().k_best(k)
        labels, starts = self.structure.label_set_, self.batch.starts(NODES)
        return [(labels.decode(path, starts)[0], score) for path, score in k_best(*self._trellis, k)]

    def marginals(self) -> list[Floats]:
        """Any further block has the tokens' rows and columns."""
        nodes, edges, _ = sum_product(*self._trellis)
        return [nodes, edges.reshape(self.scores[EDGES].shape), *(nodes.copy() for _ in self.scores[2:])]

    def state_marginals(self) -> Floats:
        return node_marginals(*self._trellis)

    def state_max_marginals(self) -> Floats:
        return max_marginals(*self._trellis, self.batch.starts(NODES))

    def log_partition(self) -> float:
        return log_partition(*self._trellis)

    def sample(self, n: int, rng: np.random.Generator) -> list[Output]:
        labels = sample(*self._trellis, n, rng) // self.structure.hidden_states
        return self.structure.label_set_.decode(labels.ravel(), labels.shape[1] * np.arange(n + 1))


def _later_tokens(starts: Ints) -> Ints:
    """Return the tokens that a transition leads into."""
    later = np.ones(starts[-1] + 1, bool)
    later[starts] = False
    return np.flatnonzero(later)


@compiled
def _write_cells(labels: Ints, starts: Ints, n_labels: int, cell_starts: Ints, keys: Ints) -> None:
    end = 0
    for chain in range(len(starts) - 1):
        first = starts[chain]
        for t in range(starts[chain + 1] - first):
            keys[end] = cell_key(NODES, t, labels[first + t])
            end += 1
            if t > 0:
                keys[end] = cell_key(EDGES, t - 1, labels[first + t - 1] * n_labels + labels[first + t])
                end += 1
        cell_starts[chain + 1] = end
