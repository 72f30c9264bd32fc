"""The scores of the CoNLL 2018 shared task on parsing from raw text (Zeman and others 2018)."""

import unicodedata
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from structsvm.metrics.tagging import Matches


@dataclass(frozen=True)
class DependencyScores:
    """Each has a `precision`, a `recall` and an `f1` in percent. With the true words, those three are the accuracy."""

    tokens: Matches
    sentences: Matches
    words: Matches
    upos: Matches
    uas: Matches
    las: Matches

    def as_dict(self) -> dict[str, Any]:
        return {name: each.as_dict() for name, each in vars(self).items()}


class _Word(NamedTuple):
    """Offsets are those of the word's token, and do not count spaces. `head` counts through the corpus."""

    start: int
    end: int
    multiword: bool
    form: str
    tag: Any
    head: int | None
    relation: Any


_ROOT = -1


class _Corpus:
    def __init__(self, sentences: Iterable[Any]) -> None:
        self.words, self.tokens, self.sentences = list[_Word](), set[tuple[int, int]](), set[tuple[int, int]]()
        forms, at = [], 0
        for sentence in sentences:
            first, begin, blanks = len(self.words), at, [None] * len(sentence)
            labels = zip(sentence.tags or blanks, sentence.heads or blanks, sentence.relations or blanks)
            for token in sentence.surface():
                forms.append(form := _without_spaces(token.form))
                self.tokens.add(span := (at, at := at + len(form)))
                for word, (tag, head, relation) in zip(token.words, labels):
                    head = None if head is None else first + head - 1 if head else _ROOT
                    spelling = (word if token.words[1:] else form).lower()
                    self.words.append(
                        _Word(*span, len(token.words) > 1, spelling, tag, head, relation and relation.split(":")[0])
                    )
            self.sentences.add((begin, at))
        self.text = "".join(forms)


def dependency_scores(gold: Iterable[Any], predicted: Iterable[Any]) -> DependencyScores:
    """Compare two lists of `Dependencies` that spell the same text, and may split it differently.

    Punctuation counts, and the subtypes of relations do not. True heads and relations that are None are left out.
    """
    truth, guess = _Corpus(gold), _Corpus(predicted)
    if truth.text != guess.text:
        at = len(list(takewhile(bool, map(str.__eq__, truth.text, guess.text))))
        raise ValueError(
            f"the texts differ: the gold one has {truth.text[at : at + 20]!r} for {guess.text[at : at + 20]!r}"
        )
    partner = {g: t for t, g in _aligned(truth.words, guess.words)}
    pairs, heads = [(truth.words[t], guess.words[g]) for g, t in partner.items()], partner | {_ROOT: _ROOT}
    attached = [(a, b) for a, b in pairs if b.head in heads and a.head == heads[b.head]]

    def matches(right: Iterable[_Word], is_known: Callable[[_Word], bool]) -> Matches:
        n_left_out = sum(not is_known(a) for a, _ in pairs)
        return Matches(sum(map(is_known, right)), sum(map(is_known, truth.words)), len(guess.words) - n_left_out)

    return DependencyScores(
        Matches(len(truth.tokens & guess.tokens), len(truth.tokens), len(guess.tokens)),
        Matches(len(truth.sentences & guess.sentences), len(truth.sentences), len(guess.sentences)),
        Matches(len(pairs), len(truth.words), len(guess.words)),
        Matches(sum(a.tag == b.tag for a, b in pairs), len(truth.words), len(guess.words)),
        matches((a for a, _ in attached), lambda word: word.head is not None),
        matches((a for a, b in attached if a.relation == b.relation), lambda a: None not in (a.head, a.relation)),
    )


def _without_spaces(form: str) -> str:
    return form if form.isalnum() else "".join(c for c in form if unicodedata.category(c) != "Zs")


def _aligned(truth: list[_Word], guess: list[_Word]) -> Iterator[tuple[int, int]]:
    """Pair the words of equal spans. Wherever a multiword token is involved, pair them by spelling."""
    sides, at = (truth, guess), [0, 0]
    while at[0] < len(truth) and at[1] < len(guess):
        a, b = words = truth[at[0]], guess[at[1]]
        if not a.multiword and not b.multiword:
            if a[:2] == b[:2]:
                yield at[0], at[1]
            at = [at[0] + (a.start <= b.start), at[1] + (a[:2] == b[:2] or a.start > b.start)]
            continue
        leader = 0 if a.multiword else 1
        at[1 - leader] += not words[1 - leader].multiword and words[1 - leader].start < words[leader].start
        begins, end = tuple(at), words[leader].end
        while True:
            ahead = [(side[i].start, s, side[i]) for s, (side, i) in enumerate(zip(sides, at)) if i < len(side)]
            if not any(word.start < end if word.multiword else word.end <= end for _, _, word in ahead):
                break
            _, s, word = min(ahead)
            at[s], end = at[s] + 1, max(end, word.end) if word.multiword else end
        spellings = ([word.form for word in side[first:last]] for side, first, last in zip(sides, begins, at))
        yield from ((begins[0] + t, begins[1] + g) for t, g in _common_subsequence(*spellings))


def _common_subsequence(first: list[str], second: list[str]) -> Iterator[tuple[int, int]]:
    longest = np.zeros((len(first) + 1, len(second) + 1), int)
    for i, j in reversed(list(np.ndindex(len(first), len(second)))):
        longest[i, j] = (
            longest[i + 1, j + 1] + 1 if first[i] == second[j] else max(longest[i + 1, j], longest[i, j + 1])
        )
    i = j = 0
    while i < len(first) and j < len(second):
        if first[i] == second[j]:
            yield i, j
            i, j = i + 1, j + 1
        else:
            i, j = (i + 1, j) if longest[i, j] == longest[i + 1, j] else (i, j + 1)
