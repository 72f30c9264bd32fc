"""Chain Markov networks: a label for each token of a sequence."""

from collections.abc import Collection, Iterable, Sequence
from itertools import product
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from structsvm.arrays import Floats, Ints, len_of, offsets, owners
from structsvm.compiled import compiled
from structsvm.core.batches import Batch, Encoded, Tables, TrainingBatch, Traits
from structsvm.core.parts import is_bypassed
from structsvm.core.polytopes import Simplices
from structsvm.core.restrictions import Restrictions
from structsvm.errors import ExampleError
from structsvm.features.encoder import FeatureEncoder
from structsvm.features.numeric import with_constant
from structsvm.inference.chain import k_best, log_partition, max_marginals, max_product, node_marginals, sum_product
from structsvm.pickling import public
from structsvm.structures.labelling import EDGES, NODES, Marginals, NodeLabelling
from structsvm.structures.labels import LabelSet, least_loss
from structsvm.structures.partial import Truths
from structsvm.structures.transitions import Forbidden
from structsvm.weights.cells import CellVectors, cell_key
from structsvm.weights.space import Block, Rows, split_weights

# A mixture of whole labellings moves slowly on a long sequence, so the solver steps on its tokens and edges instead.
_LONG, _MOST_PAIRS = 2000, 1 << 27


@public("structsvm.structures")
class Chain(NodeLabelling):
    """A label for each token: token features by label, plus a directed table of transitions.

    `x` is a (tokens, features) array or sparse matrix, or for each token a list of strings or a dict.
    `y` is a sequence of labels. The loss is summed over tokens.

    Parameters
    ----------
    labels : sequence, optional
        Every label, in the order of `cost_matrix`. By default, the sorted labels of the training set.
    cost_matrix : array of shape (labels, labels), optional
        `cost_matrix[true, predicted]` for one token. By default, every mistake costs 1.
    fit_intercept : bool
        Append a constant feature 1 to each token, which is regularised like the others.
    forbidden : "BIO", "BIOES", "IOE" or list of pairs, optional
        Transitions `(label, next label)` that no output has. In a pair, None is the start or the end.
        "BIOES" also covers BILOU, BMES and BMEWO.
    transition_features : True or list, optional
        The features of a token that are also paired with the transition into it: all, those in some columns,
        or the named ones that start with some prefixes.
    min_count : int
        Drop the named features that occur less often than this in training.
    n_buckets : int, optional
        Hash the named features into this many columns, and keep no vocabulary.
    unknown : optional
        A mark, such as "?", for a label of `y` that is not known. A set in `y` is any of its members.
    hidden_states : int
        Split each label into this many states, which training works out for itself.
    """

    def __init__(
        self,
        labels: Any = None,
        cost_matrix: Any = None,
        fit_intercept: bool = True,
        *,
        forbidden: Any = None,
        transition_features: Any = None,
        min_count: int = 1,
        n_buckets: int | None = None,
        unknown: Any = None,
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
        nodes, transitions, *_ = split_weights(self.blocks(), w)
        transitions = transitions.reshape(-1, *self._costs.shape)
        return nodes, transitions[0] if self.transition_columns_ is None else transitions

    def marginals(self, x: Any, w: Any, **restrictions: Any) -> Marginals:
        """Return the marginals of the nodes and edges under `p(y) ~ exp(w . phi(x, y))`, by sum-product."""
        return self.training_marginals(super().marginals(x, w, **restrictions))

    def blocks(self) -> Sequence[Block]:
        n_selected = 0 if self.transition_columns_ is None else len(self.transition_columns_)
        return [self._node_block(), Block("transitions", n_selected + 1, self._costs.size)]

    def part_features(self, x: Any) -> Sequence[Any]:
        edges = self._edge_rows(tokens := self.feature_encoders_[NODES].encode([x]))
        return [tokens.matrix, np.ones((edges.starts[1], 1)) if edges.matrix is None else edges.matrix]

    def cells(self, x: Any, y: Any) -> Iterable[Sequence[float]]:
        labels = self._states_of(list(y))
        pairs = labels[:-1] * len(self.label_set_) + labels[1:]
        nodes = [(NODES, t, label) for t, label in enumerate(labels)]
        return nodes + [(EDGES, t, pair) for t, pair in enumerate(pairs)]

    def cell_losses(self, x: Any, y: Any) -> Sequence[Any]:
        truths = Truths.of(self.label_set_, list(y), None, self.unknown)
        return [self._losses(truths)[truths.kinds], None]

    def encode_batch(self, X: Sequence[Any], Y: Any = None, *, learn: bool = False, first: int = 0) -> Encoded:
        return self._encoded(self._encode_nodes(X, learn, first), Y, learn)

    def encode_shapes(self, X: Sequence[Any], Y: Any = None) -> Encoded:
        """Only the length of each `x` counts."""
        if self.transition_features is not None or is_bypassed(self):
            return super().encode_shapes(X, Y)
        starts = offsets(list(map(len_of, X)))
        if not hasattr(self, "label_set_"):
            if Y is None and self.labels is None:
                raise ValueError("Chain has no labels yet: give it labels=[...]")
            flat = [] if Y is None else self._flatten(Y, np.diff(starts))[0]
            self.know(FeatureEncoder(False, 1), LabelSet.learn(self.labels, flat, starts, unknown=self.unknown).labels)
        return self._encoded(Rows(None, starts), Y, False)

    def _encoded(self, tokens: Rows, Y: Any, learn: bool) -> Encoded:
        if Y is None:
            return Encoded([tokens, self._edge_rows(tokens)])
        truths = self._encode_labels(Y, np.diff(tokens.starts), learn)
        if self._forbidden is not None and truths.allowed is None:
            self._forbidden.check(truths.kinds, tokens.starts, self.label_set_)
        notes = self._notes(tokens, truths)
        return Encoded([tokens, self._edge_rows(tokens)], self._cells(notes["labels"], tokens.starts), notes)

    batch_losses = NodeLabelling.batch_losses  # an inherited one would give way to this class's `cell_losses`

    def batch_forbidden(self, batch: Batch) -> Tables | None:
        return None if self._forbidden is None else self._forbidden.masks(batch.starts(NODES), self.hidden_states)

    def batch_restrictions(self, batch: Batch, restrictions: Restrictions) -> list[Tables]:
        masks = [self._allowed(batch, restrictions, list(map(range, np.diff(batch.starts(NODES)))))]
        if restrictions.forbidden is not None:
            masks.append(
                Forbidden.of(restrictions.forbidden, self.label_set_).masks(batch.starts(NODES), self.hidden_states)
            )
        return masks

    def batch_traits(self, batch: TrainingBatch) -> Traits:
        signature = [self._costs, *(self._forbidden or ())]
        traits = super().batch_traits(batch)._replace(least_loss=least_loss(self._costs), signature=signature)
        lengths = np.diff(batch.starts(NODES))
        fits = batch.space.linear and self._forbidden is None and lengths.sum() * self._costs.size <= _MOST_PAIRS
        if not fits or lengths @ lengths <= _LONG * lengths.sum() or (weights := self._loss_weights(batch)) is None:
            return traits._replace(markov_order=1, sweeps_per_pass=3)
        labels, later, n_labels = self._columns(batch.truth), _later_tokens(batch.starts(NODES)), len(self._costs)
        rows, examples = (
            np.r_[: len(labels), : len(later)],
            np.concatenate([owners(batch.starts(b)) for b in (NODES, EDGES)]),
        )
        truth, ends = np.r_[labels, labels[later - 1] * n_labels + labels[later]], np.column_stack([later - 1, later])
        shape = examples, rows, np.zeros_like(rows), truth, self._costs, weights, ends
        return traits._replace(polytope=Simplices(*shape, np.arange(n_labels**2)))

    def decode_batch(self, batch: Batch, scores: list[Floats]) -> CellVectors:
        labels, best = max_product(scores[NODES], self._transitions(batch, scores), starts := batch.starts(NODES))
        for j in np.flatnonzero(best == -np.inf).tolist():
            blocked = np.flatnonzero(np.isinf(scores[NODES][starts[j] : starts[j + 1]]).all(axis=1))
            cause = (
                f"no label is allowed at position {blocked[0]}" if len(blocked) else "each has a forbidden transition"
            )
            raise ExampleError(batch.numbers[j], None, f"no labelling is feasible, as {cause}")
        return self._cells(labels, starts)

    def decode_k_best(self, batch: Batch, scores: list[Floats], k: int) -> list[tuple[Any, float]]:
        if self.hidden_states > 1:
            return self._k_best_labels(batch, scores, k)
        found = k_best(scores[NODES], self._transitions(batch, scores), k)
        return [(self.label_set_.decode(path, batch.starts(NODES))[0], score) for path, score in found]

    def decode_marginals(self, batch: Batch, scores: list[Floats]) -> list[Floats]:
        nodes, edges, _ = sum_product(scores[NODES], self._transitions(batch, scores))
        return [nodes, edges.reshape(scores[EDGES].shape)]

    def decode_log_partition(self, batch: Batch, scores: list[Floats]) -> float:
        return log_partition(scores[NODES], self._transitions(batch, scores))

    def weight_names(self) -> list[tuple[Any, Any]]:
        ((names, states),), selected = super().weight_names(), self.transition_columns_
        features = None if names is None or selected is None else [*(names[j] for j in selected.tolist()), None]
        return [(names, states), (features, list(product(states, states)))]

    def _state_marginals(self, batch: Batch, scores: list[Floats]) -> Floats:
        return node_marginals(scores[NODES], self._transitions(batch, scores))

    def _max_marginals(self, batch: Batch, scores: list[Floats]) -> Floats:
        return self._by_label(max_marginals(scores[NODES], self._transitions(batch, scores), batch.starts(NODES))).max(
            axis=2
        )

    def _transitions(self, batch: Batch, scores: list[Floats]) -> Floats:
        """Return the table that leads into each token, or the one that all share, which is decoded faster."""
        if not len(edges := scores[EDGES]):
            return np.zeros(self._costs.shape)
        if len(edges) == 1 or (len(batch) == 1 and (edges == edges[0]).all()):
            return edges[0].reshape(self._costs.shape)
        transitions = np.zeros((len(scores[NODES]), *self._costs.shape))
        transitions[_later_tokens(batch.starts(NODES))] = edges.reshape(-1, *self._costs.shape)
        return transitions

    def _cells(self, labels: Ints, starts: Ints) -> CellVectors:
        cell_starts, keys = np.zeros_like(starts), np.empty(2 * len(labels), np.int64)
        _write_cells(labels, starts, len(self._costs), cell_starts, keys)
        return CellVectors(cell_starts, keys[: cell_starts[-1]], np.ones(cell_starts[-1]))

    def _edge_rows(self, tokens: Rows) -> Rows:
        starts = offsets(np.maximum(np.diff(tokens.starts) - 1, 0))
        if self.transition_columns_ is None:
            return Rows(None, starts)
        matrix = tokens.matrix[_later_tokens(tokens.starts)][:, self.transition_columns_]
        return Rows(with_constant(matrix) if sparse.issparse(matrix) else np.c_[matrix, np.ones(len(matrix))], starts)

    def _labels_known(self) -> None:
        super()._labels_known()
        self._forbidden = None if self.forbidden is None else Forbidden.of(self.forbidden, self.label_set_)
        self.transition_columns_ = self._wanted_columns()

    def _wanted_columns(self) -> Ints | None:
        wanted, encoder = self.transition_features, self.feature_encoders_[NODES]
        if wanted is None or isinstance(wanted, bool | np.bool_):
            return np.arange(encoder.n_inputs) if wanted else None
        items = [wanted] if isinstance(wanted, str) or not isinstance(wanted, Collection) else list(wanted)
        if encoder.names is not None and all(isinstance(item, str) for item in items):
            for prefix in items:
                if not any(name.startswith(prefix) for name in encoder.names):
                    raise ValueError(f"transition_features: no feature's name starts with {prefix!r}")
            return np.flatnonzero([name.startswith(tuple(items)) for name in encoder.names])
        are_columns = all(isinstance(j, Integral) and not isinstance(j, bool) for j in items)
        if encoder.vocabulary is None and are_columns and all(0 <= int(j) < encoder.n_inputs for j in items):
            return np.unique(np.array(items, np.int64))
        raise ValueError(
            f"transition_features must be True, prefixes of named features that are not hashed, or numeric "
            f"columns below {encoder.n_inputs}; got {wanted!r}"
        )

    def weights_meaning(self) -> Any:
        return super().weights_meaning(), self.transition_columns_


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
