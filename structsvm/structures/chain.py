"""Chain Markov networks: a label for each token of a sequence."""

from collections.abc import Collection, Iterable, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from structsvm.arrays import Floats, Ints, offsets
from structsvm.features.numeric import with_constant
from structsvm.inference.chain import k_best, max_marginals, max_product, sum_product
from structsvm.structures.chain_backend import ChainBackend
from structsvm.structures.labelling import EDGES, NODES, Marginals, NodeLabelling
from structsvm.structures.restrictions import Forbidden
from structsvm.weights.space import Block, Rows, split_weights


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
    forbidden : "BIO", "BIOES" or list of pairs, optional
        Transitions `(label, next label)` that no output has. In a pair, None is the start or the end.
    transition_features : True or list, optional
        The features of a token that are also paired with the transition into it: all, those in some columns,
        or the named ones that start with some prefixes.
    min_count : int
        Drop the named features that occur less often than this in training.
    n_buckets : int, optional
        Hash the named features into this many columns, and keep no vocabulary.
    """

    _backend_type = ChainBackend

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
    ) -> None:
        super().__init__(labels, cost_matrix, fit_intercept, min_count=min_count, n_buckets=n_buckets)
        self.forbidden = forbidden
        self.transition_features = transition_features

    def tables(self, w: Floats) -> tuple[Floats, Floats]:
        """Split weights into the (features, labels) table and `transitions[label, next label]`.

        With `transition_features` there is a table of transitions for each, and then the constant one.
        """
        nodes, transitions = split_weights(self.blocks(), w)
        transitions = transitions.reshape(-1, *self._costs.shape)
        return nodes, transitions[0] if self._selected is None else transitions

    def marginals(self, x: Any, w: Floats) -> Marginals:
        """Return the marginals of the nodes and edges under `p(y) ~ exp(w . phi(x, y))`, by sum-product."""
        return self._sum_product(self.part_scores(x, w))

    def max_marginals(self, x: Any, w: Floats) -> Floats:
        """Return, for each token and label, the score of the best labelling that has it."""
        nodes, transitions = self._alone(self.part_scores(x, w))
        return max_marginals(nodes, transitions, offsets([len(nodes)]))

    def k_best(self, x: Any, w: Floats, k: int) -> list[tuple[Any, float]]:
        """Return up to `k` labellings with their scores, best first."""
        found = k_best(*self._alone(self.part_scores(x, w)), k)
        return [(self._label_set.decode(path, offsets([len(path)]))[0], score) for path, score in found]

    def blocks(self) -> Sequence[Block]:
        n_selected = 0 if self._selected is None else len(self._selected)
        return [self._node_block(), Block("transitions", n_selected + 1, len(self._label_set) ** 2)]

    def part_features(self, x: Any) -> Sequence[Any]:
        edges = self._edge_rows(tokens := self._encoder.encode([x]))
        return [tokens.matrix, np.ones((edges.starts[1], 1)) if edges.matrix is None else edges.matrix]

    def cells(self, x: Any, y: Any) -> Iterable[Sequence[float]]:
        labels = self._label_set.encode(list(y))
        pairs = labels[:-1] * len(self._label_set) + labels[1:]
        nodes = [(NODES, t, label) for t, label in enumerate(labels)]
        return nodes + [(EDGES, t, pair) for t, pair in enumerate(pairs)]

    def decode(self, x: Any, scores: list[Floats]) -> Any:
        columns, (score,) = max_product(*self._alone(scores), starts := offsets([len(scores[NODES])]))
        if score == -np.inf:
            raise ValueError("no labelling is feasible")
        return self._label_set.decode(columns, starts)[0]

    def loss_augmented_decode(self, x: Any, y: Any, scores: list[Floats]) -> Any:
        return self.decode(x, [scores[NODES] + self._costs[self._label_set.encode(list(y))], scores[EDGES]])

    def _sum_product(self, scores: list[Floats]) -> Marginals:
        return Marginals(*sum_product(*self._alone(scores))[:2])

    def _alone(self, scores: list[Floats]) -> tuple[Floats, Floats]:
        nodes, edges = scores
        if not len(edges):
            edges = np.zeros((1, self._costs.size))
        elif (edges == edges[0]).all():  # one table for all is decoded faster
            edges = edges[:1]
        return self._scores(np.array(nodes), edges, offsets([len(nodes)]))

    def _scores(self, nodes: Floats, edges: Floats, starts: Ints) -> tuple[Floats, Floats]:
        """Return what the decoders take. `edges` has a row per edge, or the one that all share."""
        if len(edges) == 1:
            transitions = edges.reshape(self._costs.shape)
        else:
            transitions = np.zeros((len(nodes), *self._costs.shape))
            transitions[_later_tokens(starts)] = edges.reshape(-1, *self._costs.shape)
        if self._forbidden is None:
            return nodes, transitions
        self._forbidden.restrict_ends(nodes, starts)
        return nodes, transitions + self._forbidden.pairs

    def _edge_rows(self, tokens: Rows) -> Rows:
        starts = offsets(np.maximum(np.diff(tokens.starts) - 1, 0))
        if self._selected is None:
            return Rows(None, starts)
        matrix = tokens.matrix[_later_tokens(tokens.starts)][:, self._selected]
        return Rows(with_constant(matrix) if sparse.issparse(matrix) else np.c_[matrix, np.ones(len(matrix))], starts)

    def _labels_known(self) -> None:
        super()._labels_known()
        self._forbidden = None if self.forbidden is None else Forbidden.of(self.forbidden, self._label_set)
        self._selected = self._transition_columns()

    def _transition_columns(self) -> Ints | None:
        wanted, encoder = self.transition_features, self._encoder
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

    def _saved_params(self) -> dict[str, Any]:
        pairs = {"forbidden": self.forbidden.tolist()} if isinstance(self.forbidden, np.ndarray) else {}
        return super()._saved_params() | pairs  # an array that holds None is one of objects

    def _meaning(self) -> Any:
        return super()._meaning(), self._selected


def _later_tokens(starts: Ints) -> Ints:
    """Return the tokens that a transition leads into."""
    later = np.ones(starts[-1] + 1, bool)
    later[starts] = False
    return np.flatnonzero(later)
