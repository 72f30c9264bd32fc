"""A semi-Markov model (Sarawagi and Cohen 2004): labelled segments of a sequence, with tokens between them."""

from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from itertools import chain, product
from numbers import Integral
from typing import Any, Self

import numpy as np

from structsvm.arrays import Floats, Input, Ints, Label, Output, len_of
from structsvm.core.batches import Batch, CellTable, Encoded, Tables, TrainingBatch, Traits, Truth, by_rows
from structsvm.core.distribution import ratio
from structsvm.core.dynamic_program import Derivations, DynamicProgram
from structsvm.core.encoding import packed_cells, row_counts
from structsvm.core.examples import for_each
from structsvm.core.restrictions import Restrictions
from structsvm.core.structure import about_example
from structsvm.core.truths import true_cells
from structsvm.docstrings import documented
from structsvm.errors import ExampleError
from structsvm.features.encoder import Features
from structsvm.features.on_demand import OnDemand
from structsvm.inference.recurrence import Chart, choose
from structsvm.pickling import public
from structsvm.structures.chunks import Span, spelling_of
from structsvm.structures.labelling import node_verdicts
from structsvm.structures.labels import LabelSet, check_few_states, is_choice, members
from structsvm.structures.segment_truths import are_tags, is_whole, seen_in, spans_of
from structsvm.terms import LABELLING, STRUCTURE
from structsvm.weights.axes import Names, Tally
from structsvm.weights.blocks import Block, Rows

TOKENS, LENGTHS, NEIGHBOURS, SPANS = range(4)
# A token's column 0 is for lying outside. Then come runs of a column for each label: four for the token's place in a
# segment, one that those share, and two for the tokens on either side of it. Its *state* is outside, or its place.
ROLES = ("alone", "first", "middle", "last", "within", "before", "after")
_ALONE, _FIRST, _MIDDLE, _LAST, _WITHIN, _BEFORE, _AFTER = range(len(ROLES))


@public("structsvm.structures")
@documented(LABELLING, methods=STRUCTURE)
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
    unknown : optional
        A mark for a tag that is not known. As a segment's label, it says that nothing is known of those tokens. A
        set of tags or labels is any of its members.
    """

    labels_: list[Label]
    max_length_: int
    #: The chunk tag of each state, if training had tags.
    tags_: list[str] | None
    unknown: Label = None

    def __init__(
        self,
        max_length: int | None = None,
        span_features: Callable[[Any, int, int], Any] | None = None,
        *,
        labels: Iterable[Label] | None = None,
        fit_intercept: bool = True,
        min_count: int = 1,
        n_buckets: int | None = None,
        unknown: Label = None,
    ) -> None:
        self.max_length = max_length
        self.span_features = span_features
        self.labels = labels
        self.fit_intercept = fit_intercept
        self.min_count = min_count
        self.n_buckets = n_buckets
        self.unknown = unknown

    @property
    def feature_names_(self) -> list[str] | None:
        return self.feature_encoders_[TOKENS].names

    @property
    def n_states(self) -> int:
        return 1 + _WITHIN * len(self.labels_)

    def count_axes(self, X: Sequence[Input], Y: Sequence[Output]) -> Iterator[dict[str, Tally]]:
        if self.max_length is not None and not (isinstance(self.max_length, Integral) and self.max_length > 0):
            raise ValueError(f"max_length must be a positive integer or None, got {self.max_length!r}")
        seen = seen_in(Y, self.unknown, self.max_length)
        yield {"labels_": Tally(seen.labels, self._all_labels), "max_length_": Tally(seen.longest, self._longest)}
        check_few_states(len(self.labels_))
        yield {"tags_": Tally(seen.tags, self._all_tags)}

    def blocks(self) -> Sequence[Block]:
        labels, features = self.labels_, Features(self.fit_intercept, self.min_count, self.n_buckets)
        blocks = [
            Block("tokens", features, Names(1 + len(ROLES) * len(labels), lambda: [None, *product(ROLES, labels)])),
            Block("lengths", 1, Names.pairs(range(self.max_length_), labels)),
            Block("neighbours", 1, Names.pairs([*labels, None], [*labels, None])),
        ]
        if self.span_features is None:
            return blocks
        return [*blocks, Block("spans", features._replace(intercept=False), Names.of(labels))]

    def cells(self, x: Input, y: Output) -> Iterable[Sequence[float]]:
        return self._cells(len_of(x), y)

    def output(self, x: Input, cells: list[tuple[int, int, int]]) -> Output:
        k = len(self.labels_)
        states = [column for block, _, column in sorted(cells) if block == TOKENS and column < self.n_states]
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

    def batch_features(self, X: Sequence[Input], first: int) -> Encoded:
        constant = Rows(None, np.arange(len_of(X) + 1))
        if self.span_features is None:
            return Encoded([X, constant, constant])
        return Encoded([X, constant, constant, OnDemand(self._span_rows, X)])

    def batch_truth(self, batch: Batch, Y: Sequence[Output]) -> Truth:
        """A node is a token. Its label is its tag, or that of its segment, or "O"."""
        numbers, lengths = batch.numbers.tolist(), batch.lengths(TOKENS).tolist()
        whole = [is_whole(y, self.unknown) for y in Y]
        listed = for_each(lambda n, y, known: self._cells(n, y) if known else [], numbers, lengths, Y, whole)
        cells = packed_cells(listed, Y, row_counts(batch), [block.n_columns for block in batch.blocks], numbers)
        rows, columns = true_cells(batch, cells)
        kinds = np.zeros(sum(lengths), np.int64)
        kinds[rows[columns < self.n_states]] = columns[columns < self.n_states]
        allowed: dict[tuple[int, ...], int] = {(state,): state for state in range(self.n_states)}
        for example in np.flatnonzero(np.logical_not(whole)).tolist():
            with about_example(numbers[example]):
                choices = self._choices(lengths[example], Y[example])
            first = batch.starts(TOKENS)[example]
            kinds[first : first + len(choices)] = [allowed.setdefault(each, len(allowed)) for each in choices]
        losses = np.zeros((len(allowed), batch.blocks[TOKENS].n_columns))
        losses[:, : self.n_states] = [np.isin(np.arange(self.n_states), each, invert=True) for each in allowed]
        return Truth(
            cells,
            losses=[CellTable(losses, kinds)],
            ruled_out=None if all(whole) else [CellTable(np.where(losses, -np.inf, 0.0), kinds)],
            node_labels=lambda: list(map(self._token_labels, lengths, Y)),
        )

    def batch_masks(self, batch: Batch, restrictions: Restrictions) -> list[Tables]:
        """A node is a token. Its labels are chunk tags if training had those, and else the segments' labels or "O"."""
        restrictions.refuse(self, "forbidden")
        if not restrictions.on_nodes:
            return []
        width, tokens = batch.blocks[TOKENS].n_columns, list(map(range, batch.lengths(TOKENS)))

        def columns(labels: list[Label]) -> Ints:
            return np.r_[self._states_of(labels), self.n_states : width]

        return [[by_rows(restrictions.node_mask(batch.numbers.tolist(), tokens, width, columns))]]

    def batch_traits(self, batch: TrainingBatch) -> Traits:
        return super().batch_traits(batch)._replace(least_loss=1.0, sweeps_per_pass=4)

    def output_distribution(self, batch: Batch, scores: list[Floats]) -> "Segmentations":
        return Segmentations(self, batch, scores)

    def prediction_score(
        self, X: Sequence[Input], Y: Sequence[Output], predicted: Sequence[Output], sample_weight: Floats
    ) -> float:
        """Return the F1 of whole segments, from 0 to 1, over the examples that are wholly known."""
        matched = total = 0.0
        for example, (y, y_hat, weight) in enumerate(zip(Y, predicted, sample_weight.tolist())):
            if are_tags(y, self.unknown) and are_tags(y_hat) and len(y) != len(y_hat):
                raise ExampleError(example, None, f" has {len(y_hat)} tokens, but {len(y)} labels")
            if is_whole(y, self.unknown):
                true, found = set(spans_of(y)), set(spans_of(y_hat))
                matched += weight * 2 * len(true & found)
                total += weight * (len(true) + len(found))
        return matched / total if total else 1.0

    def places(self, start: int, end: int, label: Label) -> Ints:
        """Return the state of each token of a segment."""
        return 1 + np.array(_places(end - start)) * len(self.labels_) + self._label(label)

    def _all_labels(self, counts: list[list[Label]], known: list[Label] | None) -> list[Label]:
        seen = list(chain(known or (), *counts))
        if not seen and self.labels is None:
            raise ValueError("no example has a segment: there are no labels to learn from")
        counted, total = LabelSet.count(seen, declared=self.labels, unknown=self.unknown)
        return total([counted], None).labels

    def _longest(self, counts: list[int], known: int | None) -> int:
        return int(self.max_length or max([*counts, known or 1]))

    def _all_tags(self, counts: list[set[str]], known: list[str] | None) -> list[str] | None:
        tags = set(known or ()).union(*counts)
        return spelling_of(tags, self.labels_) if tags else None

    def _span_rows(self, x: Input) -> list[Any]:
        assert self.span_features is not None
        n_tokens, rows = len_of(x), []
        for start in range(n_tokens):
            for end in range(start + 1, start + self.max_length_ + 1):
                features = self.span_features(x, start, end) if end <= n_tokens else None
                rows.append(features or [])
        return rows

    def _cells(self, n: int, y: Output) -> list[tuple[int, int, int]]:
        k, cells = len(self.labels_), []
        path: list[int] = []  # the label of each segment, and k for each token outside
        reached = 0
        for start, end, name in self._checked_spans(n, y, self.max_length_):
            label = self._label(name)
            cells += [(TOKENS, t, 0) for t in range(reached, start)]
            path += [k] * (start - reached) + [label]
            roles = [*enumerate(_places(end - start), start), *((t, _WITHIN) for t in range(start, end))]
            roles += [(start - 1, _BEFORE), (end, _AFTER)]
            cells += [(TOKENS, t, 1 + role * k + label) for t, role in roles if 0 <= t < n]
            cells.append((LENGTHS, 0, (end - start - 1) * k + label))
            if self.span_features is not None:
                cells.append((SPANS, start * self.max_length_ + end - start - 1, label))
            reached = end
        cells += [(TOKENS, t, 0) for t in range(reached, n)]
        path += [k] * (n - reached)
        return cells + [(NEIGHBOURS, 0, a * (k + 1) + b) for a, b in zip(path, path[1:])]

    def _choices(self, n: int, y: Output) -> list[tuple[int, ...]]:
        """Return the states that each token of a partly known output may have."""
        every = tuple(range(self.n_states))
        if are_tags(y, self.unknown):
            _check_length(n, y)
            tags = [members(tag, self.unknown) for tag in y]
            return [tuple(self._states_of(each).tolist()) if each else every for each in tags]
        choices: list[tuple[int, ...]] = [(0,)] * n
        for start, end, given in self._checked_spans(n, y, None):
            places = [self.places(start, end, label).tolist() for label in members(given, self.unknown)]
            choices[start:end] = list(zip(*places)) or [every] * (end - start)
        return choices

    def _checked_spans(self, n: int, y: Output, max_length: int | None) -> list[Span]:
        if are_tags(y):
            _check_length(n, y)
        found = spans_of(y, max_length)
        if found and found[-1].end > n:
            raise ValueError(f"the segment {tuple(found[-1])} runs past the {n} tokens")
        return found

    def _states_of(self, labels: list[Label]) -> Ints:
        names = self.tags_ or ["O", *self.labels_ * _WITHIN]
        known = LabelSet(list(dict.fromkeys(names)))
        return np.flatnonzero(np.isin(known.encode(names), known.encode(labels)))

    def _token_labels(self, n: int, y: Output) -> list[Label]:
        labels = list(y) if are_tags(y, self.unknown) else ["O"] * n
        if not are_tags(y, self.unknown):
            for start, end, label in spans_of(y):
                labels[start:end] = [label] * (end - start)
        return [None if is_choice(label, self.unknown) else label for label in labels]

    def _label(self, name: Label) -> int:
        if name not in self.labels_:
            raise ValueError(f"label {name!r} is not one of the model's labels {self.labels_}")
        return self.labels_.index(name)


class Segmentations(Derivations[Segments]):
    """The segmentations of one sequence. A part is a segment, or with chunk tags a token's position and its tag."""

    def parts(self, y: Output) -> list[Any]:
        return list(enumerate(y)) if are_tags(y) else list(map(tuple, spans_of(y)))

    def part_probabilities(self, parts: list[Any]) -> Floats:
        if self.structure.tags_ is None:
            whole = self.log_partition()
            return np.array([ratio(self._with_segment(*segment).log_partition(), whole) for segment in parts])
        states, tags = self.marginals()[TOKENS][:, : self.structure.n_states], np.array(self.structure.tags_)
        return np.array([states[t, tags == tag].sum() for t, tag in parts])

    def verdicts(self, y: Output, y_hat: Output) -> dict[Any, bool]:
        unknown = self.structure.unknown
        if are_tags(y, unknown) and are_tags(y_hat):
            return node_verdicts(y, self.parts(y_hat), unknown)
        return super().verdicts(y, y_hat) if is_whole(y, unknown) else {}

    def _with_segment(self, start: int, end: int, label: Label) -> Self:
        tokens, kept = self.scores[TOKENS].copy(), (np.arange(start, end), self.structure.places(start, end, label))
        tokens[start:end, : self.structure.n_states] = -np.inf
        tokens[kept] = self.scores[TOKENS][kept]
        return self.with_scores([tokens, *self.scores[1:]])


def _check_length(n: int, tags: Sized) -> None:
    if len(tags) != n:
        raise ValueError(f"it has {n} tokens, but {len(tags)} labels")


def _places(length: int) -> list[int]:
    return [_ALONE] if length == 1 else [_FIRST, *[_MIDDLE] * (length - 2), _LAST]
