"""A semi-Markov model (Sarawagi and Cohen 2004): labelled segments of a sequence, with tokens between them."""

from collections.abc import Callable, Iterable, Sequence
from itertools import product
from numbers import Integral
from typing import Any

import numpy as np

from structsvm.arrays import Floats, Ints, len_of
from structsvm.core.batches import Batch, CellTable, Tables, TrainingBatch, Traits
from structsvm.core.confidence import ratio
from structsvm.core.dynamic_program import DynamicProgram
from structsvm.core.restrictions import Restrictions
from structsvm.core.structure import CodeNeededError
from structsvm.errors import ExampleError
from structsvm.features.encoder import Features
from structsvm.inference.recurrence import Chart, choose
from structsvm.pickling import public
from structsvm.structures.chunks import Span, spans, spelling_of
from structsvm.structures.labels import LabelSet
from structsvm.weights.cells import unpack
from structsvm.weights.space import Block

TOKENS, LENGTHS, NEIGHBOURS, SPANS = range(4)
# A token's column 0 is for lying outside. Then come runs of a column for each label: four for the token's place in a
# segment, one that those share, and two for the tokens on either side of it.
ROLES = ("alone", "first", "middle", "last", "within", "before", "after")
_ALONE, _FIRST, _MIDDLE, _LAST, _WITHIN, _BEFORE, _AFTER = range(len(ROLES))


@public("structsvm.structures")
class Segments(DynamicProgram):
    """A segment scores by its tokens, its ends, its length, its neighbour's label and your features of its span.

    `x` is as for `Chain`. `y` is a list of `(start, end, label)` that do not overlap, with `end` exclusive. Or it has
    a chunk tag for each token, and then so do predictions. The loss counts the tokens whose label, or whose place in
    their segment, is wrong.

    Parameters
    ----------
    max_length : int, optional
        The most tokens in a segment. By default, as many as the longest in training has.
    span_features : callable, optional
        `span_features(x, start, end)` returns a list of strings or a dict, such as whether a gazetteer has the span.
    labels, fit_intercept, min_count, n_buckets
        As for `Chain`.
    """

    def __init__(
        self,
        max_length: int | None = None,
        span_features: Callable[[Any, int, int], Any] | None = None,
        *,
        labels: Any = None,
        fit_intercept: bool = True,
        min_count: int = 1,
        n_buckets: int | None = None,
    ) -> None:
        self.max_length, self.span_features, self.labels = max_length, span_features, labels
        self.fit_intercept, self.min_count, self.n_buckets = fit_intercept, min_count, n_buckets

    @property
    def feature_names_(self) -> list[str] | None:
        return self.feature_encoders_[TOKENS].names

    def initialize(self, X: Sequence[Any], Y: Sequence[Any]) -> None:
        if self.max_length is not None and not (isinstance(self.max_length, Integral) and self.max_length > 0):
            raise ValueError(f"max_length must be a positive integer or None, got {self.max_length!r}")
        found = []
        for example, y in enumerate(Y):
            try:
                found += _spans_of(y, self.max_length)
            except ValueError as error:
                raise ExampleError(example, None, str(error)) from None
        if not found and self.labels is None:
            raise ValueError("no example has a segment: there are no labels to learn from")
        self.labels_ = LabelSet.learn(self.labels, [span.label for span in found], np.array([0, len(found)])).labels
        self.max_length_ = int(self.max_length or max((end - start for start, end, _ in found), default=1))
        tags = {tag for y in Y if _are_tags(y) for tag in y}
        #: The chunk tag of each of a token's first columns, if training had tags.
        self.tags_ = spelling_of(tags, self.labels_) if tags else None

    def blocks(self) -> Sequence[Block]:
        k, features = len(self.labels_), Features(self.fit_intercept, self.min_count, self.n_buckets)
        blocks = [Block("tokens", features, 1 + len(ROLES) * k), Block("lengths", 1, self.max_length_ * k)]
        return [*blocks, Block("neighbours", 1, (k + 1) ** 2), Block("spans", Features(), k)][
            : 3 + bool(self.span_features)
        ]

    def part_features(self, x: Any) -> Sequence[Any]:
        if self.span_features is None:
            return [x, np.ones((1, 1)), np.ones((1, 1))]
        n, lengths = len_of(x), range(1, self.max_length_ + 1)
        rows = [self.span_features(x, t, t + size) or [] if t + size <= n else [] for t in range(n) for size in lengths]
        return [x, np.ones((1, 1)), np.ones((1, 1)), rows]

    def cells(self, x: Any, y: Any) -> Iterable[Sequence[float]]:
        n, k, cells = len_of(x), len(self.labels_), []
        if _are_tags(y) and len(y) != n:
            raise ValueError(f"it has {n} tokens, but {len(y)} labels")
        path, reached = [], 0
        for start, end, name in [*_spans_of(y, self.max_length_), (n, n, None)]:
            cells += [(TOKENS, t, 0) for t in range(reached, start)]
            path += [k] * (start - reached)
            if start < end:
                label, reached = self._label(start, end, name, n), end
                roles = [
                    *enumerate(_places(end - start), start),
                    *((t, _WITHIN) for t in range(start, end)),
                    (start - 1, _BEFORE),
                ]
                cells += [(TOKENS, t, 1 + role * k + label) for t, role in [*roles, (end, _AFTER)] if 0 <= t < n]
                cells.append((LENGTHS, 0, (end - start - 1) * k + label))
                cells += [(SPANS, start * self.max_length_ + end - start - 1, label)] if self.span_features else []
                path.append(label)
        return cells + [(NEIGHBOURS, 0, a * (k + 1) + b) for a, b in zip(path, path[1:])]

    def output(self, x: Any, cells: list[tuple[int, int, int]]) -> Any:
        k = len(self.labels_)
        states = [c for _, _, c in sorted(cell for cell in cells if cell[0] == TOKENS and cell[2] <= _WITHIN * k)]
        if self.tags_ is not None:
            return [self.tags_[state] for state in states]
        starts = [t for t, state in enumerate(states) if (state - 1) // k in (_ALONE, _FIRST)]
        lasts = [t for t, state in enumerate(states) if (state - 1) // k in (_ALONE, _LAST)]
        return [(start, last + 1, self.labels_[(states[last] - 1) % k]) for start, last in zip(starts, lasts)]

    def recurrence(self, size: Any, scores: list[Any]) -> Any:
        n, k, longest = size, len(self.labels_), min(self.max_length_, size)
        alone, first, middle, last, within, before, after = (
            scores[TOKENS][:, 1:].reshape(n, len(ROLES), k).swapaxes(0, 1)
        )
        lengths, neighbours = scores[LENGTHS].reshape(-1, k), scores[NEIGHBOURS].reshape(k + 1, k + 1)
        segments, begun = Chart((n + 1, longest + 1, k)), first + within  # by their end and their length
        for length in range(1, longest + 1):
            tokens = alone + within if length == 1 else begun[:-1] + (last + within)[length - 1 :]
            begun = begun if length == 1 else begun[:-1] + (middle + within)[length - 1 :]
            own = scores[SPANS][length - 1 :: self.max_length_][: n - length + 1] if self.span_features else 0
            segments[length:, length] = tokens + lengths[length - 1] + own
        entered, ended = Chart((n + 1, k + 1)), Chart((n + 1, k + 1))  # what begins at a token, and what ends before it
        entered[0] = 0
        for t in range(1, n + 1):
            sizes = np.arange(1, min(t, longest) + 1)
            ended[t, :k] = choose(entered[t - sizes, :k] + segments[t, sizes], axis=0) + (after[t] if t < n else 0)
            ended[t, k] = entered[t - 1, k] + scores[TOKENS][t - 1, 0]
            best = choose(ended[t][:, None] + neighbours, axis=0)
            entered[t, :k], entered[t, k] = best[:k] + before[t - 1], best[k]
        return choose(ended[n]) if n else 0

    def cell_losses(self, x: Any, y: Any) -> Sequence[Any]:
        costs = self._costs()
        states = [c for block, _, c in sorted(map(tuple, self.cells(x, y))) if block == TOKENS and c < len(costs)]
        return [costs[np.array(states, np.int64)], *[None] * (len(self.blocks()) - 1)]

    def batch_losses(self, batch: TrainingBatch) -> Tables:
        (blocks, rows, columns), costs = unpack(batch.truth.keys), self._costs()
        rows += np.repeat(batch.starts(TOKENS)[:-1], np.diff(batch.truth.starts))
        states, chosen = np.zeros(batch.starts(TOKENS)[-1], np.int64), (blocks == TOKENS) & (columns < len(costs))
        states[rows[chosen]] = columns[chosen]
        return [CellTable(costs, states)]

    def batch_restrictions(self, batch: Batch, restrictions: Restrictions) -> list[Tables]:
        """A node is a token. Its labels are chunk tags if training had those, and else the segments' labels or "O"."""
        restrictions.refuse(self, "forbidden")
        names, width = self.tags_ or ["O", *self.labels_ * _WITHIN], batch.blocks[TOKENS].n_columns
        known = LabelSet(list(dict.fromkeys(names)))

        def columns(labels: list[Any]) -> Ints:
            return np.r_[np.flatnonzero(np.isin(known.encode(names), known.encode(labels))), len(names) : width]

        mask = restrictions.node_mask(
            batch.numbers.tolist(), list(map(range, np.diff(batch.starts(0)))), width, columns
        )
        return [[CellTable(mask, np.arange(len(mask)))]]

    def batch_traits(self, batch: TrainingBatch) -> Traits:
        return super().batch_traits(batch)._replace(least_loss=1.0, sweeps_per_pass=4)

    def output_parts(self, x: Any, y: Any) -> list[Any]:
        return list(enumerate(y)) if _are_tags(y) else list(map(tuple, _spans_of(y)))

    def part_probabilities(self, batch: Batch, scores: list[Floats], parts: list[Any]) -> Floats:
        if self.tags_ is not None:
            tokens, tags = self.decode_marginals(batch, scores)[TOKENS][:, : len(self.tags_)], np.array(self.tags_)
            return np.array([tokens[t, tags == tag].sum() for t, tag in parts])
        k, whole, found = len(self.labels_), self.decode_log_partition(batch, scores), []
        for start, end, name in parts:
            tokens, label = scores[TOKENS].copy(), self.labels_.index(name)
            kept = np.arange(start, end), 1 + np.array(_places(end - start)) * k + label
            tokens[start:end, : 1 + _WITHIN * k], tokens[kept] = -np.inf, scores[TOKENS][kept]
            found.append(ratio(self.decode_log_partition(batch, [tokens, *scores[1:]]), whole))
        return np.array(found)

    def node_labels(self, X: Sequence[Any], Y: Sequence[Any]) -> Sequence[Sequence[Any]]:
        """A token's label is its tag, or that of its segment, or "O"."""
        found = [list(y) if _are_tags(y) else ["O"] * len_of(x) for x, y in zip(X, Y)]
        for labels, y in zip(found, Y):
            for start, end, label in () if _are_tags(y) else _spans_of(y):
                labels[start:end] = [label] * (end - start)
        return found

    def learn_more(self, X: Sequence[Any], Y: Sequence[Any]) -> None:
        known = [[(0, self.max_length_, label)] for label in self.labels_]
        tags = None if self.tags_ is None else {*self.tags_, *(tag for y in Y if _are_tags(y) for tag in y)}
        self.initialize(X, [*Y, *known])
        self.tags_ = spelling_of(tags, self.labels_) if tags else None
        super().learn_more(X, Y)

    def weight_names(self) -> list[tuple[Any, Any]]:
        labels, ends = self.labels_, [*self.labels_, None]
        columns = [
            [None, *product(ROLES, labels)],
            list(product(range(self.max_length_), labels)),
            list(product(ends, ends)),
            labels,
        ]
        return [(features, names) for (features, _), names in zip(super().weight_names(), columns)]

    def prediction_score(self, X: Sequence[Any], Y: Sequence[Any], predicted: Any, sample_weight: Floats) -> float:
        """Return the F1 of whole segments, from 0 to 1."""
        pairs = [(set(_spans_of(y)), set(_spans_of(y_hat))) for y, y_hat in zip(Y, predicted)]
        matched, total = sample_weight @ np.array([(2 * len(a & b), len(a) + len(b)) for a, b in pairs])
        return float(matched / total) if total else 1.0

    def weights_meaning(self) -> Any:
        return self.learned_state()

    def learned_state(self) -> dict[str, Any]:
        return (super().learned_state() or {}) | {"segments": [self.labels_, self.max_length_, self.tags_]}

    def restore_learned(self, state: dict[str, Any]) -> None:
        super().restore_learned(state)
        self.labels_, self.max_length_, self.tags_ = state["segments"]

    def saved_params(self) -> dict[str, Any]:
        return self.get_params(deep=False) | {"span_features": self.span_features is not None}

    @classmethod
    def from_saved_params(cls, params: dict[str, Any], supplied: Any) -> "Segments":
        if params["span_features"] and getattr(supplied, "span_features", None) is None:
            raise CodeNeededError("it has your span features: call load(path, structure=Segments(span_features=...))")
        return cls(**params).set_params(span_features=supplied.span_features if params["span_features"] else None)

    def _costs(self) -> Floats:
        """Return the loss of each of a token's columns, for each true place and label."""
        n_states = 1 + _WITHIN * len(self.labels_)
        return np.pad(1.0 - np.eye(n_states), [(0, 0), (0, (len(ROLES) - _WITHIN) * len(self.labels_))])

    def _label(self, start: int, end: int, name: Any, n: int) -> int:
        if end > n:
            raise ValueError(f"the segment {start, end, name} runs past the {n} tokens")
        if name not in self.labels_:
            raise ValueError(f"label {name!r} is not one of the model's labels {self.labels_}")
        return self.labels_.index(name)


def _places(length: int) -> list[int]:
    return [_ALONE] if length == 1 else [_FIRST, *[_MIDDLE] * (length - 2), _LAST]


def _are_tags(y: Any) -> bool:
    return bool(len(y)) and isinstance(y[0], str)


def _spans_of(y: Any, max_length: int | None = None) -> list[Span]:
    """Return an output's segments in order."""
    for each in (found := spans(y) if _are_tags(y) else y):
        if not hasattr(each, "__len__") or len(each) != 3 or not all(isinstance(at, Integral) for at in each[:2]):
            raise ValueError(f"a segment is (start, end, label), got {each!r}")
    found = sorted((Span(int(start), int(end), label) for start, end, label in found), key=lambda span: span[:2])
    for before, span in zip([Span(0, 0, ""), *found], found):
        if not before.end <= span.start < span.end:
            raise ValueError(f"the segment {tuple(span)} is empty, starts below 0 or overlaps another")
        if span.end - span.start > (max_length or span.end):
            raise ValueError(
                f"the segment {tuple(span)} is longer than max_length={max_length}; raise that, or omit it"
            )
    return found
