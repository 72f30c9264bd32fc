"""A weighted grammar in Chomsky normal form that remembers the trees it stands for."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from structsvm.arrays import Array, Floats, Ints, offsets
from structsvm.inference.cky import END, RULE, START, Rules, ScoredSpans, span_row

if TYPE_CHECKING:
    from nltk import Tree

#: The longest sentence that is parsed. Time grows with the cube of the length, and memory with the square.
MAX_WORDS = 500

Bracket = tuple[int, int] | tuple[str, int, int]


class CNF(ABC):
    """Binary rules, lexical rules, and the symbols that may be the root. Weights are logarithms.

    Two rules may have the same symbols, if they stand for different pieces of tree. So derivations and
    trees match one to one. A derivation is an array with the columns of `inference.chart`, in which a
    leaf's RULE is its lexical rule.
    """

    symbols: list[str]
    binary: Ints  # (rules, 3): parent, left, right
    binary_weights: Floats
    lexical_symbols: Ints  # (lexical rules,)
    root_weights: Floats  # (symbols,); minus infinity where a symbol cannot be the root
    start: str  # the label of a tree's root
    fixed_root: bool = True  # if not, `start` is only the commonest label there

    @abstractmethod
    def leaves(self, word: str) -> tuple[Ints, Floats]:
        """Return the lexical rules that can produce a word, and their weights for it."""

    @abstractmethod
    def words(self) -> Iterable[str]:
        """Return the words that the grammar lists."""

    @abstractmethod
    def binary_labels(self, rule: int) -> tuple[str, ...]:
        """Return the labels, top down, of the tree nodes that a binary rule puts over its whole span."""

    @cached_property
    def label_groups(self) -> tuple[list[tuple[str, ...]], Ints]:
        """The distinct chains of labels, and the one that each binary rule has."""
        chains: dict[tuple[str, ...], int] = {}
        groups = [chains.setdefault(self.binary_labels(rule), len(chains)) for rule in range(len(self.binary))]
        return list(chains), np.array(groups, np.int64)

    @abstractmethod
    def lexical_labels(self, rule: int) -> tuple[str, ...]:
        """Return the labels, top down, of the tree nodes that a lexical rule puts over its word."""

    @abstractmethod
    def tree(self, derivation: Ints, words: Sequence[str]) -> "Tree":
        """Return the tree that a derivation stands for."""

    @abstractmethod
    def derivation(self, tree: "Tree") -> Ints:
        """Undo `tree`. Raises ValueError, naming the production, if the grammar cannot make the tree."""

    @abstractmethod
    def state(self) -> dict[str, Any]:
        """Return the grammar as plain data, for a model file."""

    def may_have(self, label: str | None) -> Array:
        """Say of each symbol whether some rule of it makes a node with this label, or with None any node."""
        return np.bincount(np.r_[self.binary[:, 0], self.lexical_symbols], self._makes(label), len(self.symbols)) > 0

    def _makes(self, label: str | None) -> Array:
        """Say that of each binary rule, and then of each lexical one."""
        if label not in (known := vars(self).setdefault("_made", {})):
            chains = (
                *map(self.binary_labels, range(len(self.binary))),
                *map(self.lexical_labels, range(len(self.lexical_symbols))),
            )
            known[label] = np.array([_has(labels, label) for labels in chains], bool)
        return known[label]

    def full_chart(self, rules: Rules, words: Sequence[str]) -> tuple[ScoredSpans, Ints]:
        """Return a sentence's chart under the grammar's own weights, and each item's lexical rule."""
        check_length(len(words))
        phrases = np.unique(self.binary[:, 0])
        symbols, scores, lexical = [], [], []
        for end, word in enumerate(words, 1):
            leaves, weights = self.leaves(word)
            symbols += [self.lexical_symbols[leaves]] + [phrases] * (end - 1)
            scores += [weights, np.zeros(len(phrases) * (end - 1))]
            lexical += [leaves, np.full(len(phrases) * (end - 1), -1)]
        items = offsets([len(each) for each in symbols]), np.concatenate(symbols), np.concatenate(scores)
        chart = ScoredSpans.build(
            rules, *items, self.root_weights, self.binary_weights, np.zeros((len(words) + 1, 3, 1))
        )
        return chart, np.concatenate(lexical)

    def constrain(
        self, rules: Rules, chart: ScoredSpans, lexical: Ints, required: Iterable[Bracket], forbidden: Iterable[Bracket]
    ) -> ScoredSpans:
        """Keep the trees that have every required bracket and no forbidden one.

        A bracket is `(start, end)` or `(label, start, end)`, with `end` one past its last word.
        """
        chart = chart._replace(scores=chart.scores.copy(), mask_of=chart.mask_of.copy())
        masks, n_words = list(chart.masks), chart.n_words
        for wanted, bracket in [(True, b) for b in required] + [(False, b) for b in forbidden]:
            label, start, end = checked_bracket(bracket, n_words)
            row = span_row(start, end)
            items = slice(chart.starts[row], chart.starts[row + 1])
            if end - start == n_words and (label is None or (self.fixed_root and label == self.start)):
                chart.scores[items] -= 0.0 if wanted else np.inf
            elif end - start == 1:
                fits = [_has(self.lexical_labels(rule), label) == wanted for rule in lexical[items]]
                chart.scores[items] += np.where(fits, 0.0, -np.inf)
            else:
                masks.append(masks[chart.mask_of[row]] & rules.mask(self._makes(label)[: len(self.binary)] == wanted))
                chart.mask_of[row] = len(masks) - 1
            if wanted:  # a binary tree has a span exactly when none of its spans crosses it
                inner, before, after = np.arange(start + 1, end)[:, None], np.arange(start), np.arange(end, n_words) + 1
                masks.append(np.zeros_like(masks[0]))
                chart.mask_of[span_row(before, inner)] = chart.mask_of[span_row(inner, after)] = len(masks) - 1
        return chart._replace(masks=np.array(masks))


def with_lexical_rules(derivation: Ints, lexical: Ints) -> Ints:
    """Replace the chart items at a decoded derivation's leaves by their lexical rules, in place."""
    leaves = derivation[:, END] - derivation[:, START] == 1
    derivation[leaves, RULE] = lexical[derivation[leaves, RULE]]
    return derivation


def check_length(n_words: int) -> None:
    if not 0 < n_words <= MAX_WORDS:
        raise ValueError(f"it has {n_words} words, and a sentence must have from 1 to {MAX_WORDS}")


def _has(labels: tuple[str, ...], label: str | None) -> bool:
    return bool(labels) if label is None else label in labels


def checked_bracket(bracket: Any, n_words: int) -> tuple[str | None, int, int]:
    if isinstance(bracket, tuple | list) and len(bracket) in (2, 3):
        label, (start, end) = bracket[0] if len(bracket) == 3 else None, bracket[-2:]
        whole = isinstance(start, int | np.integer) and isinstance(end, int | np.integer)
        if whole and isinstance(label, str | None) and 0 <= start < end <= n_words:
            return label, int(start), int(end)
    raise ValueError(
        f"a bracket is (start, end) or (label, start, end), with 0 <= start < end <= {n_words}: {bracket!r}"
    )
