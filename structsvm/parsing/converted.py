"""Any context-free grammar in Chomsky normal form, with its weights and its trees."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from nltk import Tree

from structsvm.arrays import Floats, Ints
from structsvm.inference.cky import END, RULE, START
from structsvm.parsing.cnf import CNF, check_length
from structsvm.parsing.notation import Production
from structsvm.parsing.unary_chains import Cutter, Piece, Steps


class ConvertedCNF(CNF):
    """Each rule is one piece of tree (see `pieces`), so derivations match the trees without a cycle one to one.

    Saved weights are indexed by rule: the order of symbols and rules is part of the model file's format.

    A production without a weight has probability 1, and counts once however often it is given. One that is
    repeated with a weight is a derivation each time, which is how a converted grammar is written down.
    """

    def __init__(self, productions: Iterable[Sequence[Any]], start: str) -> None:
        self.productions, self.start = _checked(productions), start
        self._grammar = grammar = Steps(self.productions, start)
        cutter = Cutter(grammar)
        if grammar.start not in cutter.nonempty:
            raise ValueError(f"the start symbol {start} derives no sentence{self._undefined()}")
        self._ids, tops = {grammar.start: 0}, [grammar.start]
        self._binary: list[Piece] = []
        self._lexical: list[Piece] = []
        triples, lexical_symbols, by_word = [], [], defaultdict(list)
        try:
            for top in tops:  # grows, to the symbols that the start can reach
                for piece in cutter.pieces(top):
                    _, children, _, word = grammar.steps[piece.before[-1]]
                    if word is not None:
                        by_word[word].append(len(self._lexical))
                        lexical_symbols.append(self._ids[top])
                        self._lexical.append(piece)
                        continue
                    for child in children:
                        if self._ids.setdefault(child, len(tops)) == len(tops):
                            tops.append(child)
                    triples.append([self._ids[symbol] for symbol in (top, *children)])
                    self._binary.append(piece)
        except RecursionError:
            raise ValueError("the grammar's empty subtrees are too deep to convert") from None
        self.symbols = _names(grammar, tops)
        self.binary = np.array(triples, np.int64).reshape(-1, 3)
        self.binary_weights = np.array([piece.weight for piece in self._binary], np.float64)
        self.lexical_symbols = np.array(lexical_symbols, np.int64)
        self.root_weights = np.where(np.arange(len(tops)) == 0, 0.0, -np.inf)
        self._lexical_weights = np.array([piece.weight for piece in self._lexical], np.float64)
        self._by_word = dict(by_word)
        self._rule_ids: dict[tuple[Any, ...], int] = {}
        cyclic = {index for index, step in enumerate(grammar.steps) if step.parent in cutter.cyclic}
        #: For each binary rule, and each lexical one: could a cycle be put into it, so without end?
        self.binary_cycles, self.lexical_cycles = (
            np.array([not cyclic.isdisjoint(piece.before + piece.after) for piece in pieces], bool)
            for pieces in (self._binary, self._lexical)
        )
        self.has_cycles = bool(self.binary_cycles.any() or self.lexical_cycles.any())
        for production in self.productions if self.has_cycles else ():
            if (production.probability or 0) > 1:  # going round a cycle might then gain weight
                raise ValueError(f"{production} weighs more than 1, which a grammar with cycles must not")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.productions, self.start)

    def state(self) -> dict[str, Any]:
        productions = [[lhs, [list(each) for each in rhs], probability] for lhs, rhs, probability in self.productions]
        return {"productions": productions, "start": self.start}

    def words(self) -> Iterable[str]:
        return self._grammar.of_word

    def leaves(self, word: str) -> tuple[Ints, Floats]:
        rules = np.array(self._by_word.get(word, ()), np.int64)
        return rules, self._lexical_weights[rules]

    def binary_labels(self, rule: int) -> tuple[str, ...]:
        return self._binary[rule].labels

    def lexical_labels(self, rule: int) -> tuple[str, ...]:
        return self._lexical[rule].labels

    def tree(self, derivation: Ints, words: Sequence[str]) -> Tree:
        path: list[int] = []
        unfinished: list[tuple[int, Piece]] = []
        for start, end, rule in derivation[:, [START, END, RULE]].tolist():
            piece = (self._lexical if end - start == 1 else self._binary)[rule]
            path += piece.before
            unfinished.append((end, piece))
            while end - start == 1 and unfinished and unfinished[-1][0] == end:
                path += unfinished.pop()[1].after
        root: list[Any] = []
        pending, remaining = [root], iter(words)
        for index in path:
            step, siblings = self._grammar.steps[index], pending.pop()
            if step.word is not None:
                siblings.append(next(remaining))
            elif (label := self._grammar.labels[step.parent]) is not None:
                siblings.append(Tree(label, []))
                siblings = siblings[-1]
            pending += [siblings] * len(step.children)
        return root[0]

    def derivation(self, tree: Tree) -> Ints:
        path = self._path(tree)
        steps = [self._grammar.steps[index] for index in path]
        # For the subtree at each place in the path: its number of words, where it stops, and its nonempty children.
        widths, stops, nonempty = [0] * len(path), [0] * len(path), [list[int]() for _ in path]
        for place in reversed(range(len(path))):
            widths[place], stops[place] = int(steps[place].word is not None), place + 1
            for _ in steps[place].children:
                child = stops[place]
                nonempty[place] += [child] if widths[child] else []
                widths[place], stops[place] = widths[place] + widths[child], stops[child]
        check_length(widths[0])
        if not self._rule_ids:  # only training needs it
            self._rule_ids = {p[:2]: rule for each in (self._binary, self._lexical) for rule, p in enumerate(each)}
        rows, pending = [], [(0, 0)]
        while pending:
            top, start = pending.pop()
            bottom = top
            while len(nonempty[bottom]) == 1:
                bottom = nonempty[bottom][0]
            rule = self._rule_ids.get((tuple(path[top : bottom + 1]), tuple(path[stops[bottom] : stops[top]])))
            if rule is None:
                raise ValueError(
                    f"at words {start} to {start + widths[top]} a nonterminal is below itself over the same span, "
                    "and the grammar keeps only trees without such a cycle"
                )
            split = start
            if nonempty[bottom]:
                left, right = nonempty[bottom]
                split += widths[left]
                pending += [(right, split), (left, start)]
            rows.append((start, split, start + widths[top], self._ids[steps[top].parent], rule))
        return np.array(rows, np.int64)

    def _path(self, tree: Tree) -> list[int]:
        """Return a tree's steps, parents first and left before right."""
        if not isinstance(tree, Tree):
            raise ValueError(f"expected an nltk.Tree, got {type(tree).__name__}")
        if tree.label() != self.start:
            raise ValueError(f"its root is {tree.label()!r}, and the grammar's start symbol is {self.start!r}")
        path: list[int] = []
        pending: list[Any] = [tree]
        while pending:
            node = pending.pop()
            if not isinstance(node, Tree):
                path.append(self._grammar.of_word[node] if isinstance(node, str) else node)
                continue
            rhs = tuple((child.label(), False) if isinstance(child, Tree) else (child, True) for child in node)
            if not all(isinstance(text, str) for text, _ in rhs):
                raise ValueError("its labels and leaves must be strings")
            if (steps := self._grammar.of_production.get((node.label(), rhs))) is None:
                raise ValueError(f"the grammar has no rule {Production(node.label(), rhs, None)}")
            interleaved = [each for pair in zip(steps, node) for each in pair] if len(node) else list(steps)
            pending += (interleaved + node[len(steps) :])[::-1]
        return path

    def _undefined(self) -> str:
        defined = {production.lhs for production in self.productions}
        for production in self.productions:
            for text, is_word in production.rhs:
                if not is_word and text not in defined:
                    return f": {text} has no rule. If it is a word, put it in quotes"
        return ""


def unused_name(name: str, taken: Counter[str]) -> str:
    """Return the name, with a number if it is taken, and take it."""
    chosen = name
    while taken[chosen]:
        taken[name] += 1
        chosen = f"{name}_{taken[name]}"
    taken[chosen] = 1
    return chosen


def _names(grammar: Steps, symbols: list[int]) -> list[str]:
    """Nonterminals keep their names. Words and tails get new ones that NLTK can read."""
    taken = Counter(label for label in grammar.labels if label is not None)
    return [
        unused_name("_" + re.sub(r"[^\w-]", "", grammar.hints[symbol]), taken) if label is None else label
        for symbol, label in ((symbol, grammar.labels[symbol]) for symbol in symbols)
    ]


def _checked(productions: Iterable[Sequence[Any]]) -> list[Production]:
    kept, seen = [], set()
    for lhs, rhs, probability in productions:
        rhs = tuple((text, bool(is_word)) for text, is_word in rhs)
        if not isinstance(lhs, str) or not all(isinstance(text, str) for text, _ in rhs):
            raise ValueError(f"words and nonterminals must be strings, and are not in a rule for {lhs!r}")
        production = Production(lhs, rhs, None if probability is None else float(probability))
        if not 0 <= (production.probability or 0) < math.inf:
            raise ValueError(f"the weight of {production} must be finite and at least 0, got {probability}")
        if probability is not None or production not in seen:
            kept.append(production)
            seen.add(production)
    return kept
