"""Splitting raw text without a trained splitter: by NLTK's rules, and by what the words of a training set show."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import pairwise

import numpy as np
import regex

from structsvm.arrays import Array
from structsvm.features.spelling import plain
from structsvm.io.raw_text import DENSE, SENTENCE, TOKEN, Run, addresses

_ABBREVIATIONS = "mr mrs ms dr prof st jr sr inc corp co ltd vs e.g i.e u.s u.k a.m p.m jan feb aug sept oct nov dec"
_CLUSTER = regex.compile(r"\X")
_APART = regex.compile(rf"(?P<dense>{DENSE}+)|[\p{{P}}\p{{Extended_Pictographic}}]", regex.V1)
_INNER_MARK = regex.compile(r"(?<=\w)\p{P}(?=\w)")
# The ends of sentences that NLTK does not know, as it needs one of ASCII's marks with a space after it.
_END = regex.compile(rf"(?:[\p{{STerm}}--\p{{ASCII}}]|(?<={DENSE}\p{{P}}?)[!?])\p{{STerm}}*", regex.V1)
_LONGEST = 12  # characters of a word that is looked for within a run, and pieces that one may have


class Rules:
    """A run of characters that is a known word stays whole, and any other is cut as the known words suggest."""

    def __init__(self, words: Iterable[str] = ()) -> None:
        self._known = {plain(word).lower() for word in words}
        self._inner_marks = set(_INNER_MARK.findall("\n".join(self._known)))
        n_single = sum(bool(_CLUSTER.fullmatch(word)) for word in self._known)
        self._are_characters = n_single > 0.98 * len(self._known) and len(self._known) > 5
        self._abbreviations = {*_ABBREVIATIONS.split(), *(word[:-1] for word in self._known if self._is_short(word))}

    def __call__(self, text: str, paragraphs: list[Run]) -> Array:
        from nltk.tokenize import NLTKWordTokenizer, punkt  # this takes a second

        known, ends = punkt.PunktParameters(), np.zeros(len(text) + 1, np.int8)
        known.abbrev_types = self._abbreviations
        of_sentences, of_words = punkt.PunktSentenceTokenizer(known), NLTKWordTokenizer()
        text = _without_addresses(text)
        for begin, end in _cut_at_other_marks(text, paragraphs):
            for first, last in of_sentences.span_tokenize(text[begin:end]):
                at, sentence = begin + first, text[begin + first : begin + last]
                spans = list(of_words.span_tokenize(sentence.replace('"', "»")))  # NLTK would respell a straight quote
                for start, stop in self._joined(sentence, spans):
                    ends[[at + start + cut for cut in self._cuts(sentence[start:stop])]] = TOKEN
                if spans:
                    ends[at + spans[-1][1]] = SENTENCE
        return ends

    def _is_short(self, word: str) -> bool:
        """Say whether a word is an abbreviation, and not another word that has kept its full stop."""
        bare = word[:-1]
        return word.endswith(".") and bare.replace(".", "").isalpha() and (len(bare) == 1 or bare not in self._known)

    def _joined(self, sentence: str, spans: list[Run]) -> Iterator[Run]:
        """Undo NLTK's cuts within known words, such as `don't` or `AT&T`."""
        first = 0
        while first < len(spans):
            best = first
            for last in range(first + 1, min(first + _LONGEST, len(spans))):
                if spans[last][0] > spans[last - 1][1]:
                    break
                word = sentence[spans[first][0] : spans[last][1]].lower()
                if word in self._known and (word[-1] not in ".,;:!?" or self._is_short(word)):
                    best = last
            yield spans[first][0], spans[best][1]
            first = best + 1

    def _cuts(self, word: str) -> list[int]:
        """Return where the pieces of one of NLTK's words end."""
        if self._are_characters:
            return [match.end() for match in _CLUSTER.finditer(word)]
        cuts = [0]
        for match in () if word.lower() in self._known else _APART.finditer(word):
            cuts += (
                self._known_words(word, *match.span())
                if match["dense"]
                else self._at_mark(word, cuts[-1], match.start())
            )
        return [*filter(None, cuts), len(word)]

    def _known_words(self, word: str, first: int, last: int) -> list[int]:
        """Cut a run without spaces into the longest words that are known, or else into characters."""
        cuts = [first]
        while (at := cuts[-1]) < last:
            sizes = range(min(_LONGEST, last - at), 1, -1)
            cuts.append(at + next((size for size in sizes if word[at : at + size] in self._known), 1))
        return cuts

    def _at_mark(self, word: str, start: int, at: int) -> list[int]:
        mark = word[at]
        if not mark.isascii():
            return [] if mark in self._inner_marks and 0 < at < len(word) - 1 else [at, at + 1]
        if mark == "'" and at == 0:
            return [1] * (len(word) > len("'ll"))
        if mark == "." or not (word[at - 1 : at].isalpha() and word[at + 1 : at + 2].isalpha()):
            return []
        if word[start : at + 1].lower() in self._known:
            return [at + 1]
        if word[at:].lower() in self._known:
            return [at]
        return [at, at + 1] * (mark != "'" and mark in self._known and mark not in self._inner_marks)


@lru_cache(maxsize=4)
def rules_for(words: frozenset[str] | None) -> Rules:
    return Rules(words or ())


def _without_addresses(text: str) -> str:
    """Put letters in place of each, so that its marks end nothing."""
    pieces, done = list[str](), 0
    for first, last in addresses(text):
        pieces += text[done:first], "X" * (last - first)
        done = last
    return "".join([*pieces, text[done:]])


def _cut_at_other_marks(text: str, paragraphs: list[Run]) -> Iterator[Run]:
    for first, last in paragraphs:
        yield from pairwise([first, *(match.end() for match in _END.finditer(text, first, last)), last])
