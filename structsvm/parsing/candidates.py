"""The labelled spans that a sentence's parses may use.

With tags, a phrase symbol may start at a position only if, in training, it started at a word with the same
tag and after a word with the same tag as there; and likewise for its end. That set depends on the sentence
alone, never on the weights, so it is fixed throughout a fit.
"""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from structsvm.arrays import Array, Ints, offsets
from structsvm.compiled import compiled
from structsvm.inference.cky import END, START, SYMBOL, row_of
from structsvm.parsing.cnf import CNF
from structsvm.parsing.induced import InducedCNF
from structsvm.parsing.sentences import Sentence

_WELL_SEEN = 200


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


class CandidateFilter:
    """`seen[place, tag, symbol]` is for the words before and at a phrase's start, then its end; or None."""

    def __init__(self, cnf: CNF, seen: Array | None) -> None:
        self.cnf, self.seen = cnf, seen
        self._phrases = np.isin(np.arange(len(cnf.symbols)), cnf.binary[:, 0])
        self._with_tag: dict[str, list[int]] = {}
        if isinstance(cnf, InducedCNF):
            self._with_tag = {
                tag: np.flatnonzero(cnf.lexical_tags == index).tolist() for tag, index in cnf.tag_ids.items()
            }
        self._tag_ids = {tag: index for index, tag in enumerate(self._with_tag)}
        if seen is not None and (seen.dtype, seen.shape) != (bool, (4, len(self._tag_ids) + 2, len(cnf.symbols))):
            raise ValueError("the table of pruned symbols does not match the grammar")

    @classmethod
    def summarise(cls, cnf: CNF, sentences: Sequence[Sentence], derivations: Sequence[Ints]) -> tuple[Array, Array]:
        """Count the phrases at each place, and each tag."""
        blank = cls(cnf, None)
        counts, occurrences = (
            np.zeros((4, len(blank._tag_ids) + 2, len(cnf.symbols)), np.int64),
            np.zeros(len(blank._tag_ids) + 2, np.int64),
        )
        for sentence, nodes in zip(sentences, derivations):
            tags, phrases = blank._padded_tags(sentence), nodes[nodes[:, END] - nodes[:, START] > 1]
            np.add.at(occurrences, tags[1:], 1)
            for table, (column, shift) in zip(counts, [(START, 0), (START, 1), (END, 0), (END, 1)]):
                table[tags[phrases[:, column] + shift], phrases[:, SYMBOL]] += 1
        return counts, occurrences

    @classmethod
    def merged(cls, cnf: CNF, summaries: Sequence[tuple[Array, Array]]) -> "CandidateFilter":
        counts, occurrences = (np.sum(each, axis=0) for each in zip(*summaries))
        seen = counts > 0
        seen[:, occurrences < _WELL_SEEN] = cls(cnf, None)._phrases  # a rare or unseen tag rules nothing out
        return cls(cnf, seen)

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
            tags = self._padded_tags(sentence)
            may_start = self.seen[0, tags[:-1]] & self.seen[1, tags[1:]]
            may_end = self.seen[2, tags[:-1]] & self.seen[3, tags[1:]]
        leaves = [self._leaves(sentence, position) for position in range(len(sentence.words))]
        for start, _, end, symbol, rule in [] if truth is None else truth.tolist():
            if end - start > 1:
                may_start[start, symbol] = may_end[end, symbol] = True
            elif rule not in leaves[start]:
                leaves[start] = [*leaves[start], rule]
        return Candidates(may_start, may_end, offsets(list(map(len, leaves))), np.fromiter(chain(*leaves), np.int64))

    def _padded_tags(self, sentence: Sentence) -> Ints:
        edge, unknown = len(self._tag_ids), len(self._tag_ids) + 1
        return np.array([edge, *(self._tag_ids.get(tag, unknown) for tag in sentence.tags or ()), edge])

    def _leaves(self, sentence: Sentence, position: int) -> list[int]:
        rules: list[int] = []
        for tag, _ in sentence.choices[position] if sentence.choices else ():
            rules += self._with_tag.get(tag, ())
        if sentence.tags and not sentence.choices:
            rules += self._with_tag.get(sentence.tags[position], ())
        return rules or self.cnf.leaves(sentence.words[position])[0].tolist()
