"""The labelled spans that a sentence's parses may use.

With tags, a phrase symbol may start at a position only if it is likely enough to start between the two tags there;
and likewise for its end. That set depends on the sentence alone, never on the weights, so it is fixed throughout a fit.
"""

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from structsvm.arrays import Array, Ints, State, offsets
from structsvm.compiled import compiled
from structsvm.inference.cky import END, START, SYMBOL, row_of
from structsvm.parsing.cnf import CNF
from structsvm.parsing.induced import InducedCNF
from structsvm.parsing.sentences import Sentence

_LEAST_CHANCE, _SMOOTHING = 7e-4, 20.0  # the second is in positions
_PAIR_COUNT = 3  # a rarer pair of tags is judged by each tag alone


class Candidates(NamedTuple):
    """A phrase is a candidate if it may both start and end where it does."""

    may_start: Array  # (words + 1, symbols)
    may_end: Array
    leaf_starts: Ints  # (words + 1,) into `leaves`
    leaves: Ints  # lexical rules

    def items(self, lexical_symbols: Ints) -> tuple[Ints, Ints, Ints]:
        """Return the chart's offsets and symbols, and each item's lexical rule (-1 for a phrase)."""
        n_words = len(self.may_start) - 1
        room = len(self.leaves) + 1 + count_phrases(self, np.empty(self.may_end.shape[1], np.int64))
        starts = np.zeros(n_words * (n_words + 1) // 2 + 1, np.int64)
        symbols, lexical = np.empty(room, np.int64), np.empty(room, np.int64)
        list_items(self, lexical_symbols, np.empty(self.may_end.shape[1], np.int64), starts, symbols, lexical)
        return starts, symbols[:-1], lexical[:-1]


@compiled
def count_phrases(candidates: Candidates, started: Ints) -> int:
    count = 0
    for symbol in range(len(started)):
        started[symbol] = 0
    for end in range(2, len(candidates.may_end)):
        for symbol in range(len(started)):
            started[symbol] += candidates.may_start[end - 2, symbol]
            count += started[symbol] * candidates.may_end[end, symbol]
    return count


@compiled
def list_items(
    candidates: Candidates, lexical_symbols: Ints, ending: Ints, starts: Ints, symbols: Ints, lexical: Ints
) -> None:
    count = 0
    for end in range(1, len(candidates.may_end)):
        for leaf in range(candidates.leaf_starts[end - 1], candidates.leaf_starts[end]):
            lexical[count] = candidates.leaves[leaf]
            symbols[count] = lexical_symbols[lexical[count]]
            count += 1
        starts[row_of(end - 1, end) + 1] = count
        n_ending = 0
        for symbol in range(len(ending)):
            ending[n_ending] = symbol
            n_ending += candidates.may_end[end, symbol]
        for start in range(end - 2, -1, -1):
            for k in range(n_ending):
                symbols[count], lexical[count] = ending[k], -1
                count += candidates.may_start[start, ending[k]]
            starts[row_of(start, end) + 1] = count


class TagPairs(NamedTuple):
    """The phrase symbols that may start, and end, between two tags."""

    row: Ints  # (tags, tags); -1 for a rare pair
    allowed: Array  # (2, rows, symbols)


class CandidateFilter:
    """`seen[place, tag, symbol]` is for the words before and at a phrase's start, then its end; or None.

    `pairs` overrule that, except in models of format version 1, which have none.
    """

    pairs: TagPairs | None = None

    def __init__(self, cnf: CNF, seen: Array | None, pairs: Sequence[Array] | None = None) -> None:
        self.cnf, self.seen, self.pairs = cnf, seen, None if pairs is None else TagPairs(*pairs)
        self._phrases = np.isin(np.arange(len(cnf.symbols)), cnf.binary[:, 0])
        self._with_tag: dict[str, list[int]] = {}
        if isinstance(cnf, InducedCNF):
            self._with_tag = {
                tag: np.flatnonzero(cnf.lexical_tags == index).tolist() for tag, index in cnf.tag_ids.items()
            }
        self.tag_ids = {tag: index for index, tag in enumerate(self._with_tag)}
        n_tags, n_symbols = len(self.tag_ids) + 2, len(cnf.symbols)
        fits = seen is None or (seen.dtype, seen.shape) == (bool, (4, n_tags, n_symbols))
        if self.pairs is not None:
            row, allowed = self.pairs
            fits &= (row.dtype, row.shape, allowed.dtype) == (np.int64, (n_tags, n_tags), bool)
            fits &= row.min() >= -1 and allowed.shape == (2, row.max() + 1, n_symbols)
        if not fits:
            raise ValueError("the table of pruned symbols does not match the grammar")

    @classmethod
    def summarise(cls, cnf: CNF, sentences: Sequence[Sentence], derivations: Sequence[Ints]) -> tuple[Any, Ints]:
        """Count each symbol's starts and then its ends, and the positions, between each pair of tags."""
        blank, n_symbols = cls(cnf, None), len(cnf.symbols)
        n_tags, padded = len(blank.tag_ids) + 2, map(blank.padded_tags, sentences)
        pairs = [tags[:-1] * n_tags + tags[1:] for tags in padded]
        nodes, first = np.concatenate(derivations), offsets(list(map(len, pairs)))[:-1]
        nodes[:, [START, END]] += first.repeat(list(map(len, derivations)))[:, None]
        nodes, pair_at = nodes[nodes[:, END] - nodes[:, START] > 1], np.concatenate(pairs)
        events = [nodes[:, column] * 2 * n_symbols + nodes[:, SYMBOL] for column in (START, END)]
        positions, columns = np.divmod(np.unique(np.r_[events[0], events[1] + n_symbols]), 2 * n_symbols)
        counts = sparse.csr_array((np.ones(len(columns)), (pair_at[positions], columns)), (n_tags**2, 2 * n_symbols))
        return counts, np.bincount(pair_at, minlength=n_tags**2).reshape(n_tags, n_tags)

    @classmethod
    def merged(cls, cnf: CNF, summaries: Sequence[tuple[Any, Ints]]) -> "CandidateFilter":
        """The chance at a pair of tags is smoothed towards what the two would say if they were independent."""
        counts, positions = (sum(each[1:], each[0]) for each in zip(*summaries))
        prior, n_tags = counts.sum(axis=0) / positions.sum(), len(positions)

        def chance(counts: Array, positions: Ints, guess: Array) -> Array:
            return (counts + _SMOOTHING * guess) / (positions[:, None] + _SMOOTHING)

        one, ones = sparse.eye_array(n_tags), np.ones((1, n_tags))
        before = chance((sparse.kron(one, ones) @ counts).toarray(), positions.sum(axis=1), prior)
        after = chance((sparse.kron(ones, one) @ counts).toarray(), positions.sum(axis=0), prior)
        firsts, seconds = np.nonzero(positions >= _PAIR_COUNT)
        guess = np.minimum(before[firsts] * after[seconds] / np.maximum(prior, 1e-300), 1.0)
        at_pairs = chance(counts[firsts * n_tags + seconds].toarray(), positions[firsts, seconds], guess)
        (row := np.full(positions.shape, -1))[firsts, seconds] = np.arange(len(firsts))
        (start_before, end_before), (start_after, end_after), allowed = (
            np.split(each > _LEAST_CHANCE, 2, axis=1) for each in (before, after, at_pairs)
        )
        return cls(cnf, np.stack([start_before, start_after, end_before, end_after]), (row, np.stack(allowed)))

    def grown(self, cnf: CNF, summaries: Sequence[tuple[Any, Ints]]) -> "CandidateFilter":
        """Return the filter for a larger grammar. It allows what this one does, and what some more trees have."""
        blank = CandidateFilter(cnf, None)
        if self.seen is None:
            return blank
        edge, numbers = len(self.tag_ids), {symbol: number for number, symbol in enumerate(self.cnf.symbols)}
        tags = np.array([*(self.tag_ids.get(tag, edge + 1) for tag in blank.tag_ids), edge, edge + 1])
        symbols = np.array([numbers.get(symbol, -1) for symbol in cnf.symbols])
        counts = [each for each, _ in summaries]
        pair, column = sum(counts[1:], counts[0]).nonzero()
        (before, after), (side, symbol) = np.divmod(pair, len(tags)), np.divmod(column, len(symbols))
        seen = self.seen[:, tags][:, :, symbols] & (symbols >= 0)
        seen[2 * side, before, symbol] = seen[2 * side + 1, after, symbol] = True
        if self.pairs is None:
            return CandidateFilter(cnf, seen)
        row, allowed = self.pairs.row[np.ix_(tags, tags)], self.pairs.allowed[:, :, symbols] & (symbols >= 0)
        listed = (rows := row[before, after]) >= 0
        allowed[side[listed], rows[listed], symbol[listed]] = True
        return CandidateFilter(cnf, seen, (row, allowed))

    def state(self) -> State:
        return {"seen": self.seen, "pairs": None if self.pairs is None else list(self.pairs)}

    def prunes(self, sentence: Sentence) -> bool:
        return sentence.tags is not None and bool(self._with_tag)

    def unseen_tags(self, sentences: Sequence[Sentence]) -> list[str]:
        """Return the user's tags that a treebank's grammar lacks."""
        given = {tag for sentence in sentences if sentence.choices is None for tag in sentence.tags or ()}
        return sorted(given - set(self._with_tag)) if self._with_tag else []

    def of(self, sentence: Sentence, truth: Ints | None = None, pruned: bool = True) -> Candidates:
        """The candidates always hold `truth`, a derivation."""
        if self.seen is None or not pruned:
            may_start, may_end = np.tile(self._phrases, (2, len(sentence.words) + 1, 1))
        else:
            tags = self.padded_tags(sentence)
            may_start = self.seen[0, tags[:-1]] & self.seen[1, tags[1:]]
            may_end = self.seen[2, tags[:-1]] & self.seen[3, tags[1:]]
            if self.pairs is not None:
                rows = self.pairs.row[tags[:-1], tags[1:]]
                may_start[rows >= 0], may_end[rows >= 0] = self.pairs.allowed[:, rows[rows >= 0]]
        leaves = [self._leaves(sentence, position) for position in range(len(sentence.words))]
        for start, _, end, symbol, rule in [] if truth is None else truth.tolist():
            if end - start > 1:
                may_start[start, symbol] = may_end[end, symbol] = True
            elif rule not in leaves[start]:
                leaves[start] = [*leaves[start], rule]
        return Candidates(may_start, may_end, offsets(list(map(len, leaves))), np.fromiter(chain(*leaves), np.int64))

    def padded_tags(self, sentence: Sentence) -> Ints:
        edge, unknown = len(self.tag_ids), len(self.tag_ids) + 1
        return np.array([edge, *(self.tag_ids.get(tag, unknown) for tag in sentence.tags or ()), edge])

    def _leaves(self, sentence: Sentence, position: int) -> list[int]:
        rules: list[int] = []
        for tag, _ in sentence.choices[position] if sentence.choices else ():
            rules += self._with_tag.get(tag, ())
        if sentence.tags and not sentence.choices:
            rules += self._with_tag.get(sentence.tags[position], ())
        return rules or self.cnf.leaves(sentence.words[position])[0].tolist()
