"""A parse as its brackets: their probabilities, and the loss when only some are known."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from nltk import Tree

from structsvm.arrays import Array, Floats, Ints
from structsvm.core.restrictions import Restrictions
from structsvm.errors import warn
from structsvm.inference import forest
from structsvm.inference.cky import END, START, SYMBOL, Rules, ScoredSpans, span_row
from structsvm.io.phrases import ROOT_LABELS, brackets_of, chains_of
from structsvm.parsing.cnf import CNF, Bracket, checked_bracket

Phrase = tuple[str, int, int]  # a label, its start and its end


def is_partial(y: Any) -> bool:
    return isinstance(y, list | tuple | set) and not isinstance(y, Tree)


def judged(y: Any, brackets: Sequence[tuple[str, int, int]]) -> dict[Any, bool]:
    """Say of each bracket whether a tree has it. Against a list of brackets, some may have no answer."""
    if not is_partial(y):
        return dict(zip(brackets, map(set(brackets_of(y)).__contains__, brackets)))
    true, crossed = set(map(tuple, y)), crossing([each[-2:] for each in y], [each[1:] for each in brackets])
    return {each: not wrong for each, wrong in zip(brackets, crossed) if wrong or each in true}


def met(brackets: Any, tree: Tree) -> list[Bracket]:
    """Return the brackets that a tree has."""
    has = {(label, *span) for span, labels in chains_of(tree, tags=True).items() for label in labels}
    has.add((tree.label(), 0, len(tree.leaves())))
    return [each for each in brackets if any(tuple(each) in (own, own[1:], (None, *own[1:])) for own in has)]


def warned_of_losses(Y: Sequence[Any], kept: list[Any]) -> list[Any]:
    """Return the truths that are kept, with a warning if any has lost brackets."""
    if short := [index for index, (y, some) in enumerate(zip(Y, kept)) if len(some) < len(y)]:
        cause = f"the grammar cannot make some known brackets of {len(short):,} sentences, so those are not learnt"
        warn(f"{cause}; the first is sentence {short[0]}")
    return kept


def crossing(known: Any, spans: Any) -> Array:
    """Say of each `(start, end)` whether it crosses a known one."""
    (first, last), (start, end) = np.reshape(known, (-1, 2)).T, np.reshape(spans, (-1, 2)).T[:, :, None]
    return (((start < first) & (first < end) & (end < last)) | ((first < start) & (start < last) & (last < end))).any(
        axis=1
    )


def bracket_marginals(cnf: CNF, rules: Rules, chart: ScoredSpans, lexical: Ints) -> dict[Phrase, float] | None:
    """Return, for each `(label, start, end)` in some parse, the probability that the parse has it."""
    marginals = forest.span_marginals(rules, chart, cnf.label_groups[1])
    if marginals is None:
        return None
    found = defaultdict[Phrase, float](float)
    for bracket, share in _by_bracket(cnf, chart, lexical, *marginals, absent=0.0):
        found[bracket] += share
    return dict(found)


def bracket_max_marginals(cnf: CNF, rules: Rules, chart: ScoredSpans, lexical: Ints) -> dict[Phrase, float] | None:
    """Return, for each `(label, start, end)` in some parse, the score of the best parse that has it."""
    scores = forest.span_max_marginals(rules, chart, cnf.label_groups[1])
    if scores is None:
        return None
    found: dict[Phrase, float] = {}
    for bracket, score in _by_bracket(cnf, chart, lexical, *scores, absent=-np.inf):
        found[bracket] = max(score, found.get(bracket, -np.inf))
    return found


def _by_bracket(
    cnf: CNF, chart: ScoredSpans, lexical: Ints, items: Floats, by_group: Floats, absent: float
) -> Iterator[tuple[Phrase, float]]:
    """Yield the value of each word's item, and of each longer span's group of rules, for every label that it has."""
    labels_of = cnf.label_groups[0]
    for start in range(chart.n_words):
        for end in range(chart.n_words, start, -1):
            row = span_row(start, end)
            if end - start == 1:
                leaves = [item for item in range(chart.starts[row], chart.starts[row + 1]) if items[item] != absent]
                chains = [(cnf.lexical_labels(lexical[item]), items[item]) for item in leaves]
            else:
                chains = [(labels_of[group], by_group[row, group]) for group in np.flatnonzero(by_group[row] != absent)]
            for labels, value in chains:
                for label in dict.fromkeys(labels):
                    yield (label, start, end), float(value)


def top_labels(cnf: CNF, derivations: Sequence[Ints]) -> list[list[str | None]]:
    """Return the outermost label of each node of some derivations; None for one that binarising made."""
    labels_of, groups = cnf.label_groups

    def top(start: int, end: int, rule: int) -> str | None:
        labels = cnf.lexical_labels(rule) if end - start == 1 else labels_of[groups[rule]]
        return labels[0] if labels else None

    return [[top(start, end, rule) for start, _, end, _, rule in nodes.tolist()] for nodes in derivations]


def bracket_restrictions(restrictions: Restrictions, example: int) -> tuple[list[Bracket], list[Bracket]]:
    """Return the brackets that one example's tree must have, and those that it must not.

    Its `known` is a list of brackets, or a dict from a word's position or a `(start, end)` to a label.
    """
    known = None if restrictions.known is None else restrictions.known[example]
    forbidden = list(restrictions.forbidden or ())
    if not isinstance(known, Mapping):
        return list(known or ()), forbidden
    places = [at if isinstance(at, tuple) else (at, at + 1) for at in known]
    return [(label, *span) for span, label in zip(places, known.values())], forbidden


def only(cnf: CNF, rules: Rules, chart: ScoredSpans, lexical: Ints, tree: Tree, tags: bool) -> ScoredSpans:
    """Keep the derivations that have just a tree's brackets, and with `tags` its tags too."""
    chains, (labels_of, groups), scores = chains_of(tree, tags), cnf.label_groups, chart.scores.copy()

    def fits(labels: tuple[str, ...], span: tuple[int, int]) -> bool:
        return tuple(label for label in labels if label not in ROOT_LABELS) == chains.get(span, ())

    for start in range(chart.n_words):
        for item in range(*chart.starts[span_row(start, start + 1) :][:2]):
            if not fits(cnf.lexical_labels(lexical[item])[: None if tags else -1], (start, start + 1)):
                scores[item] = -np.inf
    allowed = cnf.constrain(
        rules, chart._replace(scores=scores), lexical, [span for span in chains if span[1] - span[0] > 1], ()
    )
    wanted, spans = np.zeros(len(allowed.mask_of), np.int64), [(0, 0), *chains]
    wanted[[span_row(*span) for span in chains]] = range(1, len(spans))
    own = np.array([rules.mask(np.array([fits(labels, span) for labels in labels_of], bool)[groups]) for span in spans])
    return allowed._replace(masks=allowed.masks[allowed.mask_of] & own[wanted], mask_of=np.arange(len(wanted)))


class BracketLoss:
    """A labelled span costs 1 if it crosses a known bracket, or stands in its place and cannot have its label."""

    def __init__(self, cnf: CNF, brackets: Any, n_words: int) -> None:
        self.brackets: list[Bracket] = list(brackets)
        self._known, self._cnf = [checked_bracket(each, n_words) for each in self.brackets], cnf
        self._n_words = n_words

    def add_to(self, chart: ScoredSpans, lexical: Ints) -> None:
        chart.scores[:] += self.of_items(chart.starts, chart.symbols)

    def of_items(self, starts: Ints, symbols: Ints) -> Floats:
        ends = np.repeat(np.arange(self._n_words + 1), np.arange(self._n_words + 1))
        spans = np.column_stack([span_row(0, ends) - np.arange(len(ends)), ends])
        return self._costs(spans, np.repeat(np.arange(len(ends)), np.diff(starts)), symbols)

    def of_derivation(self, derivation: Ints) -> float:
        return float(self._costs(derivation[:, [START, END]], np.arange(len(derivation)), derivation[:, SYMBOL]).sum())

    def _costs(self, spans: Ints, places: Ints, symbols: Ints) -> Floats:
        wrong = crossing([each[1:] for each in self._known], spans)[places]
        for label, *span in self._known:
            if span != [0, self._n_words] or not self._cnf.fixed_root or label not in (None, self._cnf.start):
                wrong |= (spans == span).all(axis=1)[places] & ~self._cnf.may_have(label)[symbols]
        return 1.0 * wrong
