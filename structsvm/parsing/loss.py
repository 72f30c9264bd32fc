"""The loss of a parse: a sum over its labelled spans.

Under a written grammar, two trees can have the same labelled spans and differ in their unary chains. They
need a margin too. Each word, and each split between words, belongs to exactly one node of a binary tree; it
costs 1 if that node has the same symbol as in the truth, but another chain.
"""

import math
from collections.abc import Callable
from numbers import Real

import numpy as np

from structsvm.arrays import Array, Floats, Ints
from structsvm.compiled import compiled
from structsvm.inference.cky import END, RULE, SPLIT, START, SYMBOL, ScoredSpans, row_of, span_row
from structsvm.parsing.scoring import Scoring

SpanLoss = Callable[[str, int, int, dict[tuple[int, int], str]], float]


class Loss:
    """The loss against one true derivation. A labelled span of the truth costs nothing."""

    def __init__(self, scoring: Scoring, truth: Ints, span_loss: SpanLoss | None) -> None:
        self._symbols, self._truth, self._span_loss = scoring.cnf.symbols, truth, span_loss
        self._columns = scoring.columns
        self._kept: Floats | None = None
        #: What it costs to miss each of the truth's spans. With None, that is 1.
        self.weights: Floats | None = None

    @property
    def counts_spans(self) -> bool:
        """Whether the loss is just the number of wrong spans, which the compiled search adds for itself."""
        return self._span_loss is None and self.weights is None and self._columns.chain_of_class is None

    def add_to(self, chart: ScoredSpans, lexical: Ints) -> None:
        """Make each derivation of a chart score its loss too. `lexical` has each item's lexical rule."""
        chart.scores[:] += self.of_items(chart.starts, chart.symbols)
        if self._columns.chain_of_class is not None:
            leaves, classes = np.flatnonzero(lexical >= 0), np.arange(self._columns.n_classes)
            word_starts = chart.starts[span_row(np.arange(chart.n_words), np.arange(chart.n_words) + 1)]
            words = np.searchsorted(word_starts, leaves, side="right") - 1
            chart.scores[leaves] += self._wrong_at_words(words, chart.symbols[leaves], lexical[leaves])
            chart.at_split[:, 1:-1] += self._wrong_at_splits(np.arange(1, chart.n_words), classes[:, None])

    def of_derivation(self, derivation: Ints) -> float:
        if self.weights is not None:
            found = set(map(tuple, derivation[:, [START, END, SYMBOL]].tolist()))
            missed = [tuple(span) not in found for span in self._truth[:, [START, END, SYMBOL]].tolist()]
            loss = float(self.weights[missed].sum())
        elif self._span_loss is None:
            loss = len(derivation) - _count_shared(derivation, self._truth)
        else:
            loss = sum(self._costs(derivation[:, [START, END, SYMBOL]]))
        if self._columns.chain_of_class is not None:
            leaves, phrases = _leaves_and_phrases(derivation)
            loss += self._wrong_at_words(leaves[:, START], leaves[:, SYMBOL], leaves[:, RULE]).sum()
            loss += self._wrong_at_splits(phrases[:, SPLIT], self._columns.rules.column[phrases[:, RULE]]).sum()
        return float(loss)

    def _wrong_at_words(self, words: Ints, symbols: Ints, rules: Ints) -> Array:
        true, chain = _leaves_and_phrases(self._truth)[0][words], self._columns.leaf
        return (symbols == true[:, SYMBOL]) & (chain[rules] != chain[true[:, RULE]])

    def _wrong_at_splits(self, splits: Ints, classes: Ints) -> Array:
        columns, phrases = self._columns, _leaves_and_phrases(self._truth)[1]
        assert columns.chain_of_class is not None
        true, (symbol, chain) = columns.rules.column[phrases[splits - 1, RULE]], columns.chain_of_class.T
        return (symbol[classes] == symbol[true]) & (chain[classes] != chain[true])

    def of_items(self, starts: Ints, symbols: Ints) -> Floats:
        """Return the loss of each item. A user's function is asked once, as the candidates are fixed."""
        if self.weights is not None:  # every derivation has as many spans as the truth, and they share its total
            losses = np.full(len(symbols), self.weights.mean())
            for (start, _, end, symbol, _), weight in zip(self._truth.tolist(), self.weights.tolist()):
                items = slice(starts[span_row(start, end)], starts[span_row(start, end) + 1])
                losses[items] -= weight * (symbols[items] == symbol)
            return losses
        if self._span_loss is None:
            add_to_wrong_items(starts, symbols, self._truth, losses := np.zeros(len(symbols)))
            return losses
        if self._kept is None:
            n_words = self._truth[0, END]
            rows = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
            ends = np.repeat(np.arange(n_words + 1), np.arange(n_words + 1))[rows]
            self._kept = np.array(self._costs(np.column_stack([span_row(0, ends) - rows, ends, symbols])))
        return self._kept

    def _costs(self, spans: Ints) -> list[float]:
        gold = {(start, end): self._symbols[symbol] for start, _, end, symbol, _ in self._truth.tolist()}
        return [
            0.0
            if gold.get((start, end)) == self._symbols[symbol]
            else self._cost(self._symbols[symbol], start, end, gold)
            for start, end, symbol in spans.tolist()
        ]

    def _cost(self, symbol: str, start: int, end: int, gold: dict[tuple[int, int], str]) -> float:
        assert self._span_loss is not None
        cost = self._span_loss(symbol, start, end, gold)
        if not isinstance(cost, float | Real | np.bool_) or not 0 <= float(cost) < math.inf:
            raise ValueError(f"span_loss({symbol!r}, {start}, {end}, ...) is {cost!r}; it must be finite, at least 0")
        return float(cost)


def _leaves_and_phrases(derivation: Ints) -> tuple[Ints, Ints]:
    """Return the nodes over one word, and the others, each in the order of their splits."""
    nodes = derivation[np.argsort(derivation[:, SPLIT])]
    is_leaf = nodes[:, END] - nodes[:, START] == 1
    return nodes[is_leaf], nodes[~is_leaf]


@compiled
def _count_shared(nodes: Ints, truth: Ints) -> int:
    """Both list their spans by rising start, and then by falling end."""
    count = other = 0
    for node in range(len(nodes)):
        place = nodes[node, START], -nodes[node, END]
        while other + 1 < len(truth) and (truth[other, START], -truth[other, END]) < place:
            other += 1
        count += (truth[other, START], -truth[other, END]) == place and truth[other, SYMBOL] == nodes[node, SYMBOL]
    return count


@compiled
def add_to_wrong_items(starts: Ints, symbols: Ints, truth: Ints, scores: Floats) -> None:
    """Add 1 to each item that the truth lacks."""
    for item in range(starts[-1]):
        scores[item] += 1.0
    for node in range(len(truth)):
        row = row_of(truth[node, START], truth[node, END])
        for item in range(starts[row], starts[row + 1]):
            scores[item] -= symbols[item] == truth[node, SYMBOL]
