"""Cutting a grammar's trees into the pieces that become rules in Chomsky normal form.

First each production becomes steps with at most two children. A tree is then its steps, parents first and left
before right. A piece is all of a tree that lies over one span: a chain of steps with one nonempty child, with
their empty subtrees, down to a word or to a step with two nonempty children.

A cycle is a nonterminal below itself over the same span. Pieces have none, so there are finitely many.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from structsvm.parsing.notation import Production

#: The most steps that a conversion may write down. Unary and empty rules can multiply them exponentially.
MAX_STEPS = 10_000_000

Path = tuple[int, ...]  # steps


class Step(NamedTuple):
    parent: int
    children: tuple[int, ...]
    weight: float
    word: str | None = None


class Piece(NamedTuple):
    before: Path  # from the top step to the bottom one, with the empty subtrees on the left
    after: Path  # the empty subtrees on the right
    weight: float
    labels: tuple[str, ...]  # of the chain, top down


class Steps:
    """A grammar with at most two children a rule. Its symbols are nonterminals, words, and tails of long rules."""

    def __init__(self, productions: Sequence[Production], start: str) -> None:
        self.steps: list[Step] = []
        self.labels: list[str | None] = []  # None for a symbol that makes no node
        self.hints: list[str] = []  # what each symbol starts with, to name it by
        #: The steps of each production: its own, then the one before each further child but the last.
        self.of_production: dict[tuple[str, tuple[tuple[str, bool], ...]], Path] = {}
        self.of_word: dict[str, int] = {}
        self._symbols: dict[tuple[str, bool] | tuple[int, ...], int] = {}
        self._only_step: dict[int, int] = {}
        self.start = self._symbol(start, False)
        for production in productions:
            if production.probability != 0:
                self._add(production)

    def _symbol(self, text: str, is_word: bool) -> int:
        if (text, is_word) not in self._symbols:
            symbol = self._symbols[text, is_word] = len(self.labels)
            self.labels.append(None if is_word else text)
            self.hints.append(text)
            if is_word:
                self.of_word[text] = len(self.steps)
                self.steps.append(Step(symbol, (), 0.0, text))
        return self._symbols[text, is_word]

    def _tail(self, pair: tuple[int, ...]) -> int:
        if pair not in self._symbols:
            symbol = self._symbols[pair] = len(self.labels)
            self.labels.append(None)
            self.hints.append(f"{self.hints[pair[0]]}-{self.hints[pair[1]]}"[:40])
            self._only_step[symbol] = len(self.steps)
            self.steps.append(Step(symbol, pair, 0.0))
        return self._symbols[pair]

    def _add(self, production: Production) -> None:
        lhs, rhs, probability = production
        parent, children, tails = self._symbol(lhs, False), [self._symbol(*each) for each in rhs], []
        while len(children) > 2:
            children[-2:] = [self._tail(tuple(children[-2:]))]
            tails.append(self._only_step[children[-1]])
        self.of_production.setdefault((lhs, rhs), (len(self.steps), *tails[::-1]))
        self.steps.append(Step(parent, tuple(children), math.log(probability or 1.0)))


class Cutter:
    """Lists the pieces under each symbol, in an order that depends only on the order of the productions."""

    def __init__(self, grammar: Steps) -> None:
        self.steps, self.labels, self.hints = grammar.steps, grammar.labels, grammar.hints
        productive = _closure((step.parent, step.children) for step in self.steps)
        usable = {index: step for index, step in enumerate(self.steps) if productive.issuperset(step.children)}
        self.nullable = _closure((step.parent, step.children) for step in usable.values() if step.word is None)
        #: The symbols that can cover at least one word.
        self.nonempty = _closure(
            [(step.parent, ()) for step in usable.values() if step.word is not None]
            + [(step.parent, (child,)) for step in usable.values() for child in step.children]
        )
        self._bottoms: defaultdict[int, list[int]] = defaultdict(list)
        self._links: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)  # step, and its child that goes on
        self._vanishing: defaultdict[int, list[int]] = defaultdict(list)
        for index, (parent, children, _, word) in usable.items():
            if word is not None or (len(children) == 2 and self.nonempty.issuperset(children)):
                self._bottoms[parent].append(index)
            if word is None and self.nullable.issuperset(children):
                self._vanishing[parent].append(index)
            for side in range(len(children)):
                if len(children) == 1 or children[1 - side] in self.nullable:
                    self._links[parent].append((index, side))
        #: The nonterminals that can be below themselves over one span.
        self.cyclic = self._find_cyclic()
        self._empties: dict[tuple[int, frozenset[int]], list[tuple[Path, float]]] = {}
        self._spent = 0

    def pieces(self, top: int) -> Iterator[Piece]:
        pending: list[tuple[int, frozenset[int], Piece]] = [(top, frozenset(), Piece((), (), 0.0, ()))]
        while pending:
            symbol, above, (before, after, weight, labels) = pending.pop()
            above |= {symbol} & self.cyclic
            labels += () if (label := self.labels[symbol]) is None else (label,)
            for bottom in self._bottoms[symbol]:
                self._spend(len(before) + len(after) + 1, top)
                yield Piece((*before, bottom), after, weight + self.steps[bottom].weight, labels)
            for index, side in reversed(self._links[symbol]):
                _, children, own, _ = self.steps[index]
                if children[side] in above or children[side] not in self.nonempty:
                    continue
                beside = self._empty_trees(children[1 - side], frozenset()) if len(children) == 2 else [((), 0.0)]
                for empty, its_weight in beside:
                    self._spend(len(before) + len(after) + len(empty) + 1, top)
                    left, right = (empty, ()) if side else ((), empty)
                    longer = Piece((*before, index, *left), right + after, weight + own + its_weight, labels)
                    pending.append((children[side], above, longer))

    def _empty_trees(self, symbol: int, above: frozenset[int]) -> list[tuple[Path, float]]:
        if symbol in above:
            return []
        if (symbol, above) not in self._empties:
            trees, below = [], above | ({symbol} & self.cyclic)
            for index in self._vanishing[symbol]:
                self._spend(len(below) + 1, symbol)
                for parts in product(*[self._empty_trees(child, below) for child in self.steps[index].children]):
                    path = sum((part for part, _ in parts), start=(index,))
                    self._spend(len(path), symbol)
                    trees.append((path, self.steps[index].weight + sum(weight for _, weight in parts)))
            self._empties[symbol, above] = trees
        return self._empties[symbol, above]

    def _find_cyclic(self) -> set[int]:
        pairs = [(parent, self.steps[i].children[side]) for parent, links in self._links.items() for i, side in links]
        parents, children = np.array(pairs, np.int32).reshape(-1, 2).T
        graph = coo_array((np.ones(len(pairs)), (parents, children)), shape=(len(self.labels),) * 2)
        component = connected_components(graph, connection="strong")[1]
        on_cycle = parents[component[parents] == component[children]].tolist()
        return {symbol for symbol in on_cycle if self.labels[symbol] is not None}

    def _spend(self, steps: int, symbol: int) -> None:
        self._spent += steps
        if self._spent > MAX_STEPS:
            raise ValueError(
                f"in Chomsky normal form the grammar is over the limit of {MAX_STEPS:,} steps, reached at "
                f"{self.hints[symbol]}. Each chain of unary and empty rules becomes a rule of its own: use fewer "
                "of them, or for a treebank's grammar use Grammar.from_trees"
            )


def _closure(clauses: Iterable[tuple[int, tuple[int, ...]]]) -> set[int]:
    """Return the least set that holds each clause's head whenever it holds all of its body."""
    waiting, ready, found = defaultdict(list), [], set()
    for head, body in clauses:
        for symbol in body:
            waiting[symbol].append((head, body))
        if not body:
            ready.append(head)
    while ready:
        if (symbol := ready.pop()) not in found:
            found.add(symbol)
            ready += [head for head, body in waiting[symbol] if found.issuperset(body)]
    return found
