"""Lemmas: that of a known word from a lexicon, and that of any other by the edits of the known words that end alike."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from difflib import SequenceMatcher
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

from structsvm.features.spelling import plain

#: A word in its plain spelling, its tag, its features and its lemma.
Entry = tuple[str, str, str, str]
Key = tuple[str, ...]
_LONGEST_ENDING, _LONGEST_WORD, _CACHED = 6, 60, 1 << 16
_KNOWN_LEMMA = 300.0  # how much likelier an edit is if it gives a lemma that the tag has had
_NEW_EDIT = 1e-4


class _Edit(NamedTuple):
    """Replace the two ends of a word in lower case."""

    old_start: str
    new_start: str
    old_end: str
    new_end: str

    @classmethod
    def between(cls, word: str, lemma: str) -> "_Edit":
        first, other, size = 0, 0, _n_shared(word, lemma)
        if 2 * size < min(len(word), len(lemma)) and len(word) <= _LONGEST_WORD:
            first, other, size = SequenceMatcher(None, word, lemma).find_longest_match()
        return cls(word[:first], lemma[:other], word[first + size :], lemma[other + size :])

    def of(self, word: str) -> str | None:
        stem = word[len(self.old_start) : len(word) - len(self.old_end)]
        return self.new_start + stem + self.new_end if stem and word.startswith(self.old_start) else None


class Lemmatiser:
    def __init__(self, counts: Iterable[tuple[Entry, int]]) -> None:
        #: In alphabetical order, which says nothing of the sentences.
        self.counts = sorted(counts)
        self._found: dict[tuple[str, str, str], str] = {}

    def __reduce__(self) -> tuple[type, tuple[object]]:
        return type(self), (self.counts,)

    def __call__(self, word: str, tag: str, feats: str) -> str:
        if (lemma := self._found.get((word, tag, feats))) is None:
            if len(self._found) > _CACHED:
                self._found.clear()
            known = (self._lexicon.get(key) for key in _keys(word, tag, feats))
            lemma = self._found[word, tag, feats] = next(filter(None, known), None) or self._guessed(word, tag, feats)
        return lemma

    def _guessed(self, word: str, tag: str, feats: str) -> str:
        lower, (by_end, by_context) = _lower(word), self._edits
        contexts = [by_context[key] for key in _contexts(lower, tag, feats) if key in by_context]
        chances = defaultdict[str, float](float, {lower: _NEW_EDIT})
        for size in range(min(len(lower), _LONGEST_WORD)):
            stem = lower[: len(lower) - size]
            if (stem, tag) in self._lemmas:
                chances[stem] += _NEW_EDIT / (size + 1)
            for edit in by_end.get((tag, lower[len(stem) :], lower[-1]), ()):
                if lemma := edit.of(lower):
                    chance = _NEW_EDIT
                    for counts, n_edits, total in contexts:
                        chance = (counts.get(edit, 0) + n_edits * chance) / (total + n_edits)
                    chances[lemma] += chance
        lemma = max(chances, key=lambda each: chances[each] * (_KNOWN_LEMMA if (each, tag) in self._lemmas else 1))
        if tag in self._lower_case_tags:
            return lemma
        n_same = _n_shared(lower, lemma)
        return word[:n_same] + lemma[n_same:]

    @cached_property
    def _lexicon(self) -> dict[Key, str]:
        totals = Counter[tuple[Key, str]]()
        for (word, tag, feats, lemma), count in self.counts:
            for key in _keys(word, tag, feats):
                totals[key, lemma] += count
        return dict(reversed([pair for pair, _ in totals.most_common()]))

    @cached_property
    def _lemmas(self) -> set[tuple[str, str]]:
        return {(_lower(plain(lemma)), tag) for (_, tag, _, lemma), _ in self.counts}

    @cached_property
    def _lower_case_tags(self) -> set[str]:
        """The tags of which most capitalised words have lemmas in lower case."""
        votes = Counter[str]()
        for (word, tag, _, lemma), _ in self.counts:
            votes[tag] += (word != word.lower()) * (1 if lemma == lemma.lower() else -1)
        return {tag for tag, vote in votes.items() if vote >= 0}

    @cached_property
    def _edits(self) -> tuple[dict[Key, list[_Edit]], dict[Key, tuple[Counter[_Edit], int, int]]]:
        """Return the edits by their tags, the ends that they replace and the last letters; and by their contexts."""
        by_end, by_context = defaultdict[Key, list[_Edit]](list), defaultdict[Key, list[_Edit]](list)
        for (word, tag, feats, lemma), _ in self.counts:
            edit = _Edit.between(lower := _lower(word), _lower(plain(lemma)))
            by_end[tag, edit.old_end, lower[-1:]].append(edit)
            for key in _contexts(lower, tag, feats):
                by_context[key].append(edit)
        regular = {
            key: [edit for edit, n in Counter(edits).items() if n > 1 or edit[:2] == ("", "")]
            for key, edits in by_end.items()
        }
        return regular, {key: (counts := Counter(edits), len(counts), len(edits)) for key, edits in by_context.items()}


def _keys(word: str, tag: str, feats: str) -> list[Key]:
    """Return the keys of the lexicon, from the narrowest."""
    return [(word, tag, feats), (word, tag), (tag, _lower(word), feats, ""), (tag, _lower(word), "", "")]


def _contexts(word: str, tag: str, feats: str) -> list[Key]:
    """Return ever narrower classes of a word."""
    endings = [word[-size:] for size in range(1, min(len(word), _LONGEST_ENDING) + 1)]
    return [(tag,), *((tag, ending) for ending in endings[:3]), *((tag, ending, feats) for ending in endings[1:])]


def _n_shared(first: str, second: str) -> int:
    """Count the letters with which two words both start."""
    return sum(takewhile(bool, map(str.__eq__, first, second)))


def _lower(word: str) -> str:
    """The lower case of Turkish İ would be two characters."""
    return word.replace("İ", "i").lower()
