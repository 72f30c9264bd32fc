"""The scores of the CoNLL 2018 shared task on parsing from raw text (Zeman and others 2018)."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import takewhile
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from structsvm.arrays import Ints
from structsvm.docstrings import documented
from structsvm.metrics.tagging import Confusion, Matches, confusions_of, matches_by_name
from structsvm.terms import SCORING


@dataclass(frozen=True)
class DependencyScores:
    """Each score has a `precision`, a `recall` and an `f1` in percent. With the true words, all three are the accuracy.

    `by_relation` has the labelled attachment score of each relation. `confusions` has the wrong relations of the words
    whose heads are right. Both start with the commonest.
    """

    tokens: Matches
    sentences: Matches
    words: Matches
    upos: Matches
    uas: Matches
    las: Matches
    xpos: Matches
    ufeats: Matches
    alltags: Matches
    lemmas: Matches
    by_relation: dict[str, Matches]
    confusions: tuple[Confusion, ...]

    def __repr__(self) -> str:
        scores = (f"{name} {each.f1:.2f}" for name, each in vars(self).items() if isinstance(each, Matches))
        return f"<DependencyScores, as F1: {', '.join(scores)}>"

    def as_dict(self, *, relations: bool = False) -> dict[str, Any]:
        """Return the scores as plain values for JSON, and with `relations` the last two fields too."""
        scores = {name: each.as_dict() for name, each in vars(self).items() if isinstance(each, Matches)}
        if not relations:
            return scores
        by_relation = {name: each.as_dict() for name, each in self.by_relation.items()}
        return scores | {"by_relation": by_relation, "confusions": [each._asdict() for each in self.confusions]}


class _Word(NamedTuple):
    """Offsets are those of the word's token, and do not count spaces. `head` counts through the corpus."""

    start: int
    end: int
    multiword: bool
    form: str
    tag: Any
    head: int | None
    relation: Any
    lemma: str
    xpos: str
    feats: str


_ROOT = -1
_UNIVERSAL_FEATURES = """
    PronType NumType Poss Reflex Foreign Abbr Gender Animacy Number Case Definite Degree VerbForm Mood Tense Aspect
    Voice Evident Polarity Person Polite
""".split()  # noqa: SIM905


@lru_cache(maxsize=1 << 12)
def _universal(feats: str) -> str:
    return "|".join(sorted(each for each in feats.split("|") if each.partition("=")[0] in _UNIVERSAL_FEATURES))


class _Corpus:
    def __init__(self, sentences: Iterable[Any]) -> None:
        self.words, self.tokens, self.sentences = list[_Word](), set[tuple[int, int]](), set[tuple[int, int]]()
        forms, at = [], 0
        for sentence in sentences:
            first, begin, blanks = len(self.words), at, [None] * len(sentence)
            others = (sentence.columns.get(name) or "_" * len(sentence) for name in ("lemma", "xpos", "feats"))
            labels = zip(sentence.tags or blanks, sentence.heads or blanks, sentence.relations or blanks, *others)
            for token in sentence.surface():
                forms.append(form := _without_spaces(token.form))
                self.tokens.add(span := (at, at := at + len(form)))
                for word, (tag, head, relation, lemma, xpos, feats) in zip(token.words, labels):
                    head = None if head is None else first + head - 1 if head else _ROOT
                    place = *span, len(token.words) > 1, (word if token.words[1:] else form).lower()
                    relation = relation and relation.split(":")[0]
                    self.words.append(_Word(*place, tag, head, relation, lemma, xpos, _universal(feats)))
            self.sentences.add((begin, at))
        self.text = "".join(forms)


@documented(SCORING)
def dependency_scores(gold: Iterable[Any], predicted: Iterable[Any]) -> DependencyScores:
    """Compare two lists of `Dependencies` that spell the same text, and may split it differently.

    Punctuation counts, and the subtypes of relations do not. True heads and relations that are None are left out.
    """
    truth, guess = _Corpus(gold), _Corpus(predicted)
    pairs, attached = _paired(truth, guess)

    def matches(right: Iterable[_Word], is_known: Callable[[_Word], bool]) -> Matches:
        n_left_out = sum(not is_known(a) for a, _ in pairs)
        return Matches(sum(map(is_known, right)), sum(map(is_known, truth.words)), len(guess.words) - n_left_out)

    def agreeing(*names: str) -> Matches:
        of = attrgetter(*names)
        return Matches(sum(of(a) == of(b) for a, b in pairs), len(truth.words), len(guess.words))

    labelled = [a for a, b in attached if a.relation == b.relation and _has_arc(a)]
    predicted = Counter(word.relation for word in guess.words) - Counter(
        b.relation for a, b in pairs if not _has_arc(a)
    )
    true = Counter(word.relation for word in filter(_has_arc, truth.words))
    return DependencyScores(
        tokens=Matches(len(truth.tokens & guess.tokens), len(truth.tokens), len(guess.tokens)),
        sentences=Matches(len(truth.sentences & guess.sentences), len(truth.sentences), len(guess.sentences)),
        words=Matches(len(pairs), len(truth.words), len(guess.words)),
        upos=agreeing("tag"),
        uas=matches((a for a, _ in attached), lambda word: word.head is not None),
        las=matches(labelled, _has_arc),
        xpos=agreeing("xpos"),
        ufeats=agreeing("feats"),
        alltags=agreeing("tag", "xpos", "feats"),
        lemmas=Matches(sum(a.lemma in ("_", b.lemma) for a, b in pairs), len(truth.words), len(guess.words)),
        by_relation=matches_by_name(Counter(word.relation for word in labelled), true, predicted),
        confusions=confusions_of(Counter((a.relation, b.relation) for a, b in attached if _has_arc(a))),
    )


def attachments_by_sentence(gold: Sequence[Any], predicted: Iterable[Any]) -> Ints:
    """Return the numerator and the denominator of LAS within the text of each true sentence."""
    truth, guess = _Corpus(gold), _Corpus(predicted)
    (pairs, attached), starts = _paired(truth, guess), sorted(start for start, _ in truth.sentences)
    right = [a for a, b in attached if a.relation == b.relation and _has_arc(a)]

    def counts(words: Iterable[_Word]) -> Ints:
        return np.bincount(np.searchsorted(starts, [word.start for word in words], "right") - 1, minlength=len(gold))

    total = counts(filter(_has_arc, truth.words)) + counts(guess.words) - counts(b for a, b in pairs if not _has_arc(a))
    return np.column_stack([2 * counts(right), total])


def _paired(truth: _Corpus, guess: _Corpus) -> tuple[list[tuple[_Word, _Word]], list[tuple[_Word, _Word]]]:
    """Return the true words with their predicted partners, and those pairs of them whose heads agree."""
    if truth.text != guess.text:
        at = len(list(takewhile(bool, map(str.__eq__, truth.text, guess.text))))
        raise ValueError(
            f"the texts differ: the gold one has {truth.text[at : at + 20]!r} for {guess.text[at : at + 20]!r}"
        )
    partner = {g: t for t, g in _aligned(truth.words, guess.words)}
    pairs, heads = [(truth.words[t], guess.words[g]) for g, t in partner.items()], partner | {_ROOT: _ROOT}
    attached = [(a, b) for a, b in pairs if b.head in heads and a.head == heads[b.head]]
    return pairs, attached


def _has_arc(word: _Word) -> bool:
    return None not in (word.head, word.relation)


def _without_spaces(form: str) -> str:
    return form if form.isalnum() else "".join(c for c in form if unicodedata.category(c) not in ("Zs", "Cf"))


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
