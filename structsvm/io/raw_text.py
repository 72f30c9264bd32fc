"""Raw text as sentences, tokens and words. A splitter proposes where each ends, within rules that hold for all."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import pairwise

import numpy as np
import regex

from structsvm.arrays import Array
from structsvm.errors import warn
from structsvm.features.spelling import INSIDE, PlainText, plain
from structsvm.io.dependencies import Dependencies, Token

#: What ends at an offset of a text. A word that ends no token is within a multiword token.
NOTHING, WORD, TOKEN, SENTENCE = range(4)
#: A letter of a script that has no spaces between its words.
DENSE = r"[[\p{lb=ID}\p{lb=CJ}\p{lb=SA}]&&[\p{L}\p{M}]]"
Run = tuple[int, int]
#: Takes a text in its plain spelling and its paragraphs, and returns what ends at each of its offsets.
Proposer = Callable[[str, list[Run]], Array]

_LINE = re.compile(r"\S(?:.*\S)?")
_PARAGRAPH = re.compile(r"\S(?:.*\S)?(?:[^\S\n]*\n[^\S\n]*\S(?:.*\S)?)*")
_FILLED = regex.compile(r"[^\s\x1c-\x1f\p{Cf}]|\Z")
_IN_URL, _IN_NAME = rf"""[[!-~\w]--[<>"()]--{DENSE}]""", rf"[[\w\-]--{DENSE}]"
_ADDRESS = regex.compile(
    rf"(?<![a-z])(?:(?:https?|ftp)://|www\.)(?:{_IN_URL}|\({_IN_URL}*\))+(?<![.,;:!?'\]}}*])"
    rf"|(?<![{_IN_NAME}.+]){_IN_NAME}[{_IN_NAME}.+]*+@{_IN_NAME}++(?:\.{_IN_NAME}++)+",
    regex.V1 | regex.IGNORECASE,
)
_GLUED = re.compile(r"[^\W\d_]{2,}(?:[,;!?]|n['\u2019]t|['\u2019](?:s|re|ll|ve))")


def addresses(text: str) -> list[Run]:
    """Return the start and end of each URL and e-mail address."""
    may_have_one = "@" in text or "://" in text or "www." in text.lower()
    return [match.span() for match in _ADDRESS.finditer(text)] if may_have_one else []


def tokens_of(text: str, propose: Proposer, lines: bool = False, respells: bool = True) -> Iterator[list[Token]]:
    """Yield the tokens of each sentence. With `lines`, each line is one sentence."""
    if not isinstance(text, str):
        raise TypeError(f"expected the text as one string, got {type(text).__name__}")
    simple = PlainText.of(text, respells)
    runs = [match.span() for match in (_LINE if lines else _PARAGRAPH).finditer(simple.text)]
    ends = propose(simple.text, runs)
    for first, last in addresses(simple.text):
        ends[first + 1 : last] = NOTHING
        ends[last] = max(ends[last], TOKEN)
        if simple.text[first - 1 : first].strip():
            ends[first] = max(ends[first], TOKEN)
    for at in np.flatnonzero((ends > NOTHING) & (simple.places == INSIDE)).tolist():
        later = next(each for each in range(at, len(ends)) if simple.places[each] != INSIDE)
        ends[later], ends[at] = max(ends[later], ends[at]), NOTHING
    for first, last in runs:
        if lines:
            ends[first:last] = np.minimum(ends[first:last], TOKEN)
        _keep_closing_marks(simple.text, first, last, ends)
        ends[last] = SENTENCE
        cuts = first + 1 + np.flatnonzero(ends[first + 1 : last + 1])
        yield from _sentences(text, int(simple.places[first]), simple.places[cuts].tolist(), ends[cuts].tolist())


def _keep_closing_marks(text: str, first: int, last: int, ends: Array) -> None:
    """A bracket or a quote that closes just after a sentence is part of it."""
    n_quotes, counted = 0, first
    for at in (first + np.flatnonzero(ends[first:last] == SENTENCE)).tolist():
        while at < last and not text[at].isspace():
            n_quotes, counted = n_quotes + text.count('"', counted, at), max(at, counted)
            if not (n_quotes % 2 if text[at] == '"' else unicodedata.category(text[at]) == "Pe"):
                break
            ends[at], ends[at + 1] = TOKEN, SENTENCE
            at += 1


def _sentences(text: str, start: int, offsets: list[int], kinds: list[int]) -> Iterator[list[Token]]:
    tokens, words, at = [], [], start
    for end, kind in zip(offsets, kinds):
        words.append(text[at:end])
        at = end
        if kind >= TOKEN:
            tokens.append(Token(text[start:end], start, end, tuple(words)))
            words = []
            start = at = _after_gap(text, end)
        if kind == SENTENCE:
            yield tokens
            tokens = []


def _after_gap(text: str, at: int) -> int:
    return next(_FILLED.finditer(text, at)).start()


def sentences_of(text: str, sentences: Sequence[list[Token]]) -> list[Dependencies]:
    """Make a sentence of each list of tokens. Together they keep all the spacing of their text."""
    found, done = list[Dependencies](), 0
    for tokens, following in zip(sentences, [*(each[0].start for each in sentences[1:]), len(text)]):
        start, end = tokens[0].start, tokens[-1].end
        between = [text[before.end : after.start] for before, after in pairwise(tokens)]
        before = "" if found else text[:start]
        after = None if end == len(text) else text[end:following]
        sentence = Dependencies([word for token in tokens for word in token.words], text=text[start:end], tokens=tokens)
        sentence.spaces = [before, *between, after]
        sentence.starts_paragraph = not found or text.count("\n", done, start) > 1
        found.append(sentence)
        done = end
    return found


def penn_words(sentence: Dependencies) -> list[str]:
    """Spell quotes as the Penn Treebank does. One opens if it touches only the next word, and else they take turns."""
    spelled, offsets, is_open = list(map(plain, sentence.words)), sentence.offsets, False
    touches = [False, *(before[1] == after[0] for before, after in pairwise(offsets)), False]
    for at, word in enumerate(spelled):
        follows_word = touches[at] and spelled[at - 1] not in ("``", "`", "(", "[", "{")
        if word == '"':
            is_open = touches[at + 1] if follows_word != touches[at + 1] else not is_open and at < len(spelled) - 1
            if follows_word and touches[at + 1] and not spelled[at + 1][0].isalnum():
                is_open = False
            spelled[at] = "``" if is_open else "''"
        elif word == "'" and touches[at + 1] and not follows_word:
            spelled[at] = "`"
    return spelled


def warn_if_untokenised(sentences: Sequence[Sequence[str]], vocabulary: Callable[[], Collection[str] | None]) -> None:
    """Warn if words that training never had look like two, as `shares,` and `didn't` do. Treebanks have a few."""
    glued = [word for words in sentences for word in words if not word.isalpha() and _GLUED.fullmatch(word)]
    most = sum(map(len, sentences)) / 200
    known = (vocabulary() or ()) if len(glued) > most else glued
    if len(glued := [word for word in glued if word not in known]) > most:
        cause = f"{glued[0]!r} is taken as one word, as the input must be tokenised"
        warn(f"{cause}; for raw text, use predict --text or predict_text")
