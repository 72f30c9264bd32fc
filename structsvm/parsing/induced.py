"""The grammar of a treebank, with relative-frequency weights."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from nltk import Tree

from structsvm.arrays import Floats, Ints
from structsvm.features.word_shapes import penn_spelling, signatures
from structsvm.inference.cky import END, START, SYMBOL
from structsvm.io.phrases import ROOT_LABELS
from structsvm.parsing.cnf import CNF, check_length
from structsvm.parsing.transforms import binary_nodes, open_nodes, read_symbol

_RARE = 2  # words seen at most this often stand in for unknown ones
_WELL_KNOWN = 10  # a word seen more often than this takes only the tags that it was seen with
_UNLIKELY = 2e-3  # a tag this improbable for a word, and never seen with it, is left out

Node = tuple[int, int, int, str, tuple[str, ...]]  # start, split, end, symbol, the children's symbols


class InducedCNF(CNF):
    """Symbols are those of `binarise`. There is one lexical rule per symbol that was seen over a word.

    An outer ROOT, TOP or unlabelled bracket is no part of the grammar: it is put back on each parse.
    """

    def __init__(
        self,
        options: dict[str, Any],
        wrapper: str | None,
        symbols: list[str],
        binary: Ints,
        binary_counts: Ints,
        leaf_counts: Ints,
        root_counts: Ints,
        lexicon: dict[str, dict[str, int]],
    ) -> None:
        self._leaf_counts, self._root_counts, self.fixed_root = leaf_counts, root_counts, wrapper is not None
        self.options, self.wrapper, self.symbols, self.lexicon = options, wrapper, symbols, lexicon
        self.binary, self.binary_counts = np.array(binary, np.int64).reshape(-1, 3), binary_counts
        _check_counts(len(symbols), self.binary, binary_counts, leaf_counts, root_counts)
        self.meanings = [read_symbol(symbol) for symbol in symbols]
        self.start = wrapper if wrapper is not None else self.meanings[int(root_counts.argmax())].labels[0]
        totals = np.bincount(self.binary[:, 0], binary_counts, len(symbols)) + leaf_counts
        self.binary_weights = np.log(binary_counts / totals[self.binary[:, 0]])
        with np.errstate(divide="ignore"):
            self.root_weights = np.log(root_counts / root_counts.sum())
        self.lexical_symbols = np.flatnonzero(leaf_counts)
        self._leaf_weights = np.log((leaf_counts / totals)[self.lexical_symbols])
        leaf_tags = [(self.meanings[symbol].labels or ("",))[-1] for symbol in self.lexical_symbols]
        self.tags = sorted(set(leaf_tags))
        self.tag_ids = {tag: index for index, tag in enumerate(self.tags)}
        #: The tag of each lexical rule. A word with no node of its own has the tag "".
        self.lexical_tags = np.array([self.tag_ids[tag] for tag in leaf_tags], np.int64)
        self._tag_counts = np.bincount(self.lexical_tags, leaf_counts[self.lexical_symbols])
        if strays := {tag for counts in lexicon.values() for tag in counts} - set(self.tags):
            raise ValueError(f"the lexicon has the tag {min(strays)!r}, which no symbol has")
        self._by_signature: dict[str, Floats] = {}
        for word, counts in lexicon.items():
            for signature in signatures(word) if sum(counts.values()) <= _RARE else ():
                self._by_signature[signature] = self._by_signature.get(signature, 0.0) + self._count_vector(word)
        names = np.array(symbols, object)
        self._rule_ids = {tuple(row): rule for rule, row in enumerate(names[self.binary].tolist())}
        self._rule_ids |= {(name,): rule for rule, name in enumerate(names[self.lexical_symbols])}
        self._symbol_ids = {symbol: index for index, symbol in enumerate(symbols)}

    @classmethod
    def from_trees(cls, trees: Iterable[Tree], **options: Any) -> "InducedCNF":
        """`options` are those of `binarise`."""
        return cls.from_counts([cls.count(trees, options)], options)

    @staticmethod
    def count(trees: Iterable[Tree], options: dict[str, Any]) -> tuple[Counter[Any], ...]:
        """Count the rules, the roots, the outer brackets and the (word, tag) pairs."""
        counts: tuple[Counter[Any], ...] = tuple(Counter() for _ in range(4))
        rules, roots, wrappers, tagged = counts
        for index, tree in enumerate(trees):
            try:
                nodes, words = _nodes(tree, options)
            except ValueError as error:
                raise ValueError(f"tree {index}: {error}") from None
            wrappers[tree.label() if tree.label() in ROOT_LABELS else None] += 1
            roots[nodes[0][3]] += 1
            for start, _, _, symbol, children in nodes:
                rules[symbol, *children] += 1
                if not children:
                    tagged[words[start], (read_symbol(symbol).labels or ("",))[-1]] += 1
        return counts

    @classmethod
    def from_counts(cls, partitions: Sequence[Sequence[Counter[Any]]], options: dict[str, Any]) -> "InducedCNF":
        rules, roots, wrappers, tagged = (sum(each[1:], each[0]) for each in zip(*partitions))
        lexicon: dict[str, dict[str, int]] = {}
        for (word, tag), count in tagged.items():
            lexicon.setdefault(word, {})[tag] = count
        if not rules:
            raise ValueError("the treebank is empty")
        symbols = sorted({rule[0] for rule in rules})
        ids = {symbol: index for index, symbol in enumerate(symbols)}
        binary = sorted(rule for rule in rules if len(rule) == 3)
        return cls(
            options,
            wrappers.most_common(1)[0][0],
            symbols,
            np.array([[ids[symbol] for symbol in rule] for rule in binary], np.int64),
            np.array([rules[rule] for rule in binary], np.int64),
            np.array([rules[symbol,] for symbol in symbols]),
            np.array([roots[symbol] for symbol in symbols]),
            lexicon,
        )

    def grown(self, partitions: Sequence[Sequence[Counter[Any]]]) -> "InducedCNF":
        """Return the grammar of its own trees and the counts of some more. The outer bracket stays as it is."""
        rules, roots, _, tagged = (sum(each[1:], each[0].copy()) for each in zip(*partitions))
        names = np.array(self.symbols, object)
        rules += Counter(dict(zip(map(tuple, names[self.binary].tolist()), self.binary_counts.tolist())))
        rules += Counter(dict(zip(zip(self.symbols), self._leaf_counts.tolist())))
        roots += Counter(dict(zip(self.symbols, self._root_counts.tolist())))
        tagged += Counter({(word, tag): n for word, counts in self.lexicon.items() for tag, n in counts.items()})
        return self.from_counts([(rules, roots, Counter([self.wrapper]), tagged)], self.options)

    def state(self) -> dict[str, Any]:
        kept = {
            name: getattr(self, name)
            for name in ("options", "wrapper", "symbols", "binary", "binary_counts", "lexicon")
        }
        return kept | {"leaf_counts": self._leaf_counts, "root_counts": self._root_counts}

    def words(self) -> Iterable[str]:
        return self.lexicon

    def tag_probabilities(self, word: str) -> Floats:
        """Return P(tag | word). A rarely seen word is smoothed toward the rare words of its signature."""
        counts = self._count_vector(word)
        if counts.sum() > _WELL_KNOWN:
            return counts / counts.sum()
        guess = self._tag_counts / self._tag_counts.sum()
        for signature in signatures(word):
            if (seen := self._by_signature.get(signature)) is not None:
                guess = (seen + 2 * guess) / (seen.sum() + 2)
        if word not in self.lexicon and (lower := self._count_vector(word.lower())).any():
            guess = (guess + lower / lower.sum()) / 2
        guess = (counts + 0.5 * guess) / (counts.sum() + 0.5)
        return np.where((guess >= min(_UNLIKELY, guess.max())) | (counts > 0), guess, 0.0)

    def leaves(self, word: str) -> tuple[Ints, Floats]:
        word = word if word in self.lexicon else penn_spelling(word)
        occurrences = max(sum(self.lexicon.get(word, {}).values()), 1)
        emissions = (self.tag_probabilities(word) * occurrences / self._tag_counts)[self.lexical_tags]
        rules = np.flatnonzero(emissions)
        return rules, self._leaf_weights[rules] + np.log(emissions[rules])

    def binary_labels(self, rule: int) -> tuple[str, ...]:
        return self.meanings[self.binary[rule, 0]].labels

    def lexical_labels(self, rule: int) -> tuple[str, ...]:
        return self.meanings[self.lexical_symbols[rule]].labels

    def tree(self, derivation: Ints, words: Sequence[str], tags: Sequence[str] | None = None) -> Tree:
        """`tags` take the place of the derivation's own."""
        top: list[Any] = []
        pending = [top]
        for start, end, symbol in derivation[:, [START, END, SYMBOL]].tolist():
            labels = self.meanings[symbol].labels
            children = open_nodes(
                (*labels[:-1], tags[start]) if tags and labels and end - start == 1 else labels, pending.pop()
            )
            if end - start == 1:
                children.append(words[start])
            else:
                pending += [children, children]
        if self.wrapper is None:
            return top[0]
        # An outer bracket over several children is a symbol of the grammar, and needs no second one.
        return Tree(self.wrapper, list(top[0]) if top[0].label() in ROOT_LABELS else top)

    def derivation(self, tree: Tree) -> Ints:
        rows = []
        for start, split, end, symbol, children in _nodes(tree, self.options)[0]:
            if (rule := self._rule_ids.get((symbol, *children))) is None:
                raise ValueError(f"the grammar has no rule {symbol} -> {' '.join(children) or 'a word'}")
            rows.append((start, split, end, self._symbol_ids[symbol], rule))
        if self.root_weights[rows[0][SYMBOL]] == -np.inf:
            raise ValueError(f"the grammar has no root {self.symbols[rows[0][SYMBOL]]}")
        return np.array(rows, np.int64)

    def _count_vector(self, word: str) -> Floats:
        counts = np.zeros(len(self.tags))
        for tag, count in self.lexicon.get(word, {}).items():
            counts[self.tag_ids[tag]] = count
        return counts


def _check_counts(n_symbols: int, binary: Ints, binary_counts: Ints, leaf_counts: Ints, root_counts: Ints) -> None:
    """These may come from a model file, and compiled code checks no index."""
    if binary.size and not 0 <= binary.min() <= binary.max() < n_symbols:
        raise ValueError(f"a rule names a symbol outside the grammar's {n_symbols}")
    for counts, size in ((binary_counts, len(binary)), (leaf_counts, n_symbols), (root_counts, n_symbols)):
        if counts.shape != (size,) or counts.dtype.kind != "i" or (counts < 0).any():
            raise ValueError("the grammar's counts do not match its symbols and rules")
    if not (binary_counts.all() and leaf_counts.any() and root_counts.any()):
        raise ValueError("the grammar has a rule that was never seen, no tags, or no root")


def _nodes(tree: Tree, options: dict[str, Any]) -> tuple[list[Node], list[str]]:
    """Return the nodes of the binarised tree, in the order of a derivation, and its words."""
    if not isinstance(tree, Tree):
        raise ValueError(f"expected an nltk.Tree, got {type(tree).__name__}")
    if tree.label() in ROOT_LABELS and len(tree) == 1 and isinstance(tree[0], Tree):
        tree = tree[0]
    order = binary_nodes(tree, **options)
    words = [own[0] for _, own in order if own]
    check_length(len(words))
    if not all(isinstance(word, str) for word in words):
        raise ValueError("its leaves must be strings")
    nodes: list[Node] = []
    subtrees: list[Node] = []  # those that still lack a parent, the leftmost last
    start = len(words)
    for symbol, own in reversed(order):
        if own:
            start -= 1
            node: Node = start, start, start + 1, symbol, ()
        else:
            left, right = subtrees.pop(), subtrees.pop()
            node = left[0], left[2], right[2], symbol, (left[3], right[3])
        subtrees.append(node)
        nodes.append(node)
    return nodes[::-1], words
