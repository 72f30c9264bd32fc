"""Spans that may nest, found by one chain whose states are stacks of spans."""

from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from itertools import chain

import numpy as np

from structsvm.arrays import Floats, Input, Ints, Label, Output, offsets, owners
from structsvm.core.batches import Batch, CellTable, Encoded, Tables, TrainingBatch, Traits, Truth
from structsvm.core.distribution import Distribution, ratio
from structsvm.core.examples import checked_each
from structsvm.core.parameters import cached_unsaved
from structsvm.core.parts import PartStructure
from structsvm.core.restrictions import Restrictions
from structsvm.docstrings import documented
from structsvm.features.encoder import Features
from structsvm.features.symbols import spelled
from structsvm.inference import chain as chains
from structsvm.pickling import public
from structsvm.structures.chunks import Span
from structsvm.structures.labels import LabelSet, check_few_states
from structsvm.structures.layers import Stack, checked_spans, goes_on, may_follow, spans_in, stacks_of
from structsvm.terms import LABELLING, STRUCTURE
from structsvm.weights.axes import Names, Tally
from structsvm.weights.blocks import Block, Rows
from structsvm.weights.cells import CellVectors, pack
from structsvm.weights.scorers import Scorer

_MOST_TOKENS = 10_000_000  # in one sequence


@public("structsvm.structures")
@documented(LABELLING, methods=STRUCTURE)
class NestedSpans(PartStructure):
    """`x` has the features of each token, as for `Chain`. `y` is a list of spans `(start, end, label)`, which may nest.

    A token's state is the stack of the spans over it, among the stacks that training had. A state scores by weights of
    its own and by those of each of its tags, so that rare stacks learn from common ones. The loss counts wrong states.
    """

    stacks_: LabelSet

    def __init__(self, fit_intercept: bool = True, *, min_count: int = 1, n_buckets: int | None = None) -> None:
        self.fit_intercept = fit_intercept
        self.min_count = min_count
        self.n_buckets = n_buckets

    @property
    def labels_(self) -> list[Label]:
        return sorted({label for stack in self.stacks_.labels for _, label in stack}, key=str)

    @property
    def depth_(self) -> int:
        """The most spans that lay over one token in training."""
        return max(1, *map(len, self.stacks_.labels))

    def count_axes(self, X: Sequence[Input], Y: Sequence[Output]) -> Iterator[dict[str, Tally]]:
        def stacks(y: Output) -> list[Stack]:
            """The tokens are counted later, with their features."""
            return stacks_of(y, min(max((span.end for span in checked_spans(y)), default=0), _MOST_TOKENS))

        yield {"stacks_": LabelSet.count([(), *chain.from_iterable(checked_each(stacks, range(len(Y)), Y))])}
        check_few_states(len(self.stacks_))

    def blocks(self) -> Sequence[Block]:
        states = [_name(stack) for stack in self.stacks_.labels]
        features = Features(self.fit_intercept, self.min_count, self.n_buckets)
        return [
            Block("tokens", features, Names.of(list(self._columns))),
            Block("transitions", 1, Names.pairs(states, states)),
        ]

    def batch_features(self, X: Sequence[Input], first: int) -> Encoded:
        return Encoded([X, lambda rows: Rows(None, offsets(np.maximum(np.diff(rows[0].starts) - 1, 0)))])

    def batch_truth(self, batch: Batch, Y: Sequence[Output]) -> Truth:
        stacks = checked_each(stacks_of, batch.numbers.tolist(), Y, batch.lengths(0).tolist())
        states = self.stacks_.encode(list(chain.from_iterable(stacks)), batch.starts(0))
        losses = np.zeros(self.incidence.shape)
        losses[:, : len(losses)] = 1 - np.eye(len(losses))
        return Truth(self._cells(states, batch.starts(0)), [CellTable(losses, states)])

    def batch_masks(self, batch: Batch, restrictions: Restrictions) -> list[Tables]:
        restrictions.refuse(self, *restrictions.given)
        return []

    def batch_traits(self, batch: TrainingBatch) -> Traits:
        return super().batch_traits(batch)._replace(markov_order=1, sweeps_per_pass=3, signature=[self.incidence])

    def decode_batch(self, batch: Batch, scores: list[Floats]) -> CellVectors:
        return self._cells(chains.max_product(*self.trellis(batch, scores), batch.starts(0))[0], batch.starts(0))

    def predict_batch(self, batch: Batch, scorer: Scorer) -> Sequence[Output]:
        states, _ = chains.max_product(*self.trellis(batch, batch.scores(scorer)), batch.starts(0))
        return list(map(spans_in, self.stacks_.decode(states, batch.starts(0))))

    def output_distribution(self, batch: Batch, scores: list[Floats]) -> "Nestings":
        return Nestings(self, batch, scores)

    def prediction_score(
        self, X: Sequence[Input], Y: Sequence[Output], predicted: Sequence[Output], sample_weight: Floats
    ) -> float:
        """Return the F1 of the spans, from 0 to 1."""
        pairs = zip(map(set, checked_each(checked_spans, range(len(Y)), Y)), map(set, predicted))
        n_right, n_all = sample_weight @ [(2 * len(true & found), len(true) + len(found)) for true, found in pairs]
        return float(n_right / n_all) if n_all else 1.0

    def trellis(self, batch: Batch, scores: list[Floats]) -> tuple[Floats, Floats]:
        """Return the scores of the tokens' states and of their transitions, with minus infinity for the ill-formed."""
        nodes, (at_start, between) = scores[0] @ self.incidence.T, self._masks
        nodes[batch.starts(0)[:-1][batch.lengths(0) > 0]] += at_start
        return nodes, between + (scores[1][0].reshape(between.shape) if len(scores[1]) else 0.0)

    @cached_unsaved
    def incidence(self) -> Floats:
        """How often each state has each column of block 0."""
        table = np.zeros((len(self.stacks_), len(self._columns)))
        for row, stack in zip(table, self.stacks_.labels):
            np.add.at(row, [self._columns[name] for name in (_name(stack), *_shared(stack))], 1.0)
        return table

    @cached_unsaved
    def _columns(self) -> dict[Hashable, int]:
        """The states come first."""
        names = dict.fromkeys(chain(map(_name, self.stacks_.labels), *map(_shared, self.stacks_.labels)))
        return {name: column for column, name in enumerate(names)}

    @cached_unsaved
    def _masks(self) -> tuple[Floats, Floats]:
        stacks = self.stacks_.labels
        masks = np.where([[may_follow(before, after) for after in stacks] for before in [(), *stacks]], 0.0, -np.inf)
        return masks[0], masks[1:]

    def _cells(self, states: Ints, starts: Ints) -> CellVectors:
        """A token's cells are together, so that those which two outputs share lie in like places."""
        example = owners(starts)
        row = np.arange(len(states)) - starts[example]
        token, column = np.nonzero(self.incidence[states])
        later = np.flatnonzero(row)
        pair = states[later - 1] * len(self.stacks_) + states[later]
        keys = np.r_[pack(0, row[token], column), pack(1, row[later] - 1, pair)]
        coefs = np.r_[self.incidence[states[token], column], np.ones(len(later))]
        order = np.argsort(np.r_[token, later], kind="stable")
        return CellVectors(np.searchsorted(np.r_[token, later][order], starts), keys[order], coefs[order])


def _name(stack: Stack) -> str:
    return " ".join(f"{letter}-{spelled(label)}" for letter, label in stack) or "O"


def _shared(stack: Stack) -> list[str]:
    """Name what a stack has in common with others: for each span, its tag, its label, and its letter at its depth."""
    return [
        name
        for depth, (letter, label) in enumerate(stack, 1)
        for name in (f"any {letter}-{spelled(label)}", f"any {spelled(label)}", f"{letter} in layer {depth}")
    ]


class Nestings(Distribution[NestedSpans]):
    """The nested spans of one sequence, by the forward-backward algorithm. A part is a span."""

    @cached_property
    def _trellis(self) -> tuple[Floats, Floats]:
        return self.structure.trellis(self.batch, self.scores)

    def k_best(self, k: int) -> list[tuple[Output, float]]:
        """Spans over the same tokens may stack in either order, and only the better counts."""
        distinct: dict[frozenset[Span], tuple[Output, float]] = {}
        for n_paths in (k, 4 * k, 32 * k):
            ranked = chains.k_best(*self._trellis, n_paths)
            for states, score in ranked:
                y = self._output(states)
                distinct.setdefault(frozenset(y), (y, score))
            if len(distinct) >= k or len(ranked) < n_paths:
                break
        return list(distinct.values())[:k]

    def marginals(self) -> list[Floats]:
        nodes, edges, _ = chains.sum_product(*self._trellis)
        return [nodes @ self.structure.incidence, edges.reshape(self.scores[1].shape)]

    def presented_marginals(self) -> Floats:
        """Return the probability of each of `stacks_` at each token."""
        return chains.sum_product(*self._trellis)[0]

    def max_marginals(self) -> Floats:
        return chains.max_marginals(*self._trellis, self.batch.starts(0))

    def log_partition(self) -> float:
        return chains.log_partition(*self._trellis)

    def sample(self, n: int, rng: np.random.Generator) -> list[Output]:
        return list(map(self._output, chains.sample(*self._trellis, n, rng)))

    def score(self, y: Output) -> float:
        is_possible = self.structure.stacks_.columns.keys() >= set(stacks_of(y, len(self.scores[0])))
        return super().score(y) if is_possible else -np.inf

    def parts(self, y: Output) -> list[Span]:
        return checked_spans(y)

    def part_probabilities(self, parts: list[Span]) -> Floats:
        depths, whole = range(self.structure.depth_), self.log_partition()
        return np.minimum([sum(ratio(self._log_sum(span, depth), whole) for depth in depths) for span in parts], 1.0)

    def verdicts(self, y: Output, y_hat: Output) -> dict[Span, bool]:
        true = set(checked_spans(y))
        return {span: span in true for span in y_hat}

    def _output(self, states: Ints) -> list[Span]:
        return spans_in([self.structure.stacks_.labels[state] for state in states.tolist()])

    def _log_sum(self, span: Span, depth: int) -> float:
        """Return the log partition function of the outputs that have a span at some depth."""
        (nodes, transitions), stacks = self._trellis, self.structure.stacks_.labels
        begins = np.array([stack[depth : depth + 1] == (("B", span.label),) for stack in stacks])
        if not begins.any():
            return -np.inf
        nodes, is_within = nodes.copy(), np.array([goes_on(stack, depth) for stack in stacks])
        nodes[span.start, ~begins] = -np.inf
        nodes[span.start + 1 : span.end, ~is_within] = -np.inf
        nodes[span.end : span.end + 1, is_within] = -np.inf
        return chains.log_partition(nodes, transitions)
