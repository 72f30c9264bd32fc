"""Raw text: its paragraphs, and NLTK's split of them, for a model that has not learnt one."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence

from structsvm.errors import warn
from structsvm.io.dependencies import Dependencies, Token

_PARAGRAPH = re.compile(r"\S(?:.*\S)?(?:[^\S\n]*\n[^\S\n]*\S(?:.*\S)?)*")
_ABBREVIATIONS = "mr mrs ms dr prof st jr sr inc corp co ltd vs e.g i.e u.s u.k a.m p.m jan feb aug sept oct nov dec"
# NLTK respells a straight quote, and does not know a curly apostrophe. These stand-ins keep every offset.
_STAND_INS = str.maketrans({'"': "»", "\u2019": "'"})
_GLUED = re.compile(r"[^\W\d_]{2,}(?:[,;!?]|n['\u2019]t|['\u2019](?:s|re|ll|ve))")


def paragraphs(text: str) -> list[tuple[int, int]]:
    """Return the start and end of each run of lines that are not blank."""
    if not isinstance(text, str):
        raise TypeError(f"expected the text as one string, got {type(text).__name__}")
    return [match.span() for match in _PARAGRAPH.finditer(text)]


def sentence_of_tokens(text: str, tokens: list[Token]) -> Dependencies:
    words = [word for token in tokens for word in token.words]
    return Dependencies(words, text=text[tokens[0].start : tokens[-1].end], tokens=tokens)


def split_by_rules(text: str) -> Iterator[Dependencies]:
    """Yield the sentences that NLTK finds, with their words split as in the Penn Treebank."""
    from nltk.tokenize import NLTKWordTokenizer, punkt  # this takes a second

    known = punkt.PunktParameters()
    known.abbrev_types = set(_ABBREVIATIONS.split())
    for begin, end in paragraphs(text):
        for first, last in punkt.PunktSentenceTokenizer(known).span_tokenize(text[begin:end]):
            at, found = (
                begin + first,
                NLTKWordTokenizer().span_tokenize(text[begin + first : begin + last].translate(_STAND_INS)),
            )
            yield sentence_of_tokens(
                text, [Token(form := text[at + a : at + b], at + a, at + b, (form,)) for a, b in found]
            )


def penn_words(words: Sequence[str]) -> list[str]:
    """Spell quotes and apostrophes as the Penn Treebank does. Straight quotes open and close in turn."""
    spelled, n_quotes = [], 0
    for word in words:
        n_quotes += word == '"'
        quotes = {'"': "``" if n_quotes % 2 else "''", "\u201c": "``", "\u201d": "''", "\u2018": "`"}
        spelled.append(quotes.get(word, word.replace("\u2019", "'")))
    return spelled


def warn_if_untokenised(sentences: Sequence[Sequence[str]], vocabulary: Callable[[], Collection[str] | None]) -> None:
    """Warn if words that training never had look like two, as `shares,` and `didn't` do. Treebanks have a few."""
    glued = [word for words in sentences for word in words if not word.isalpha() and _GLUED.fullmatch(word)]
    most = sum(map(len, sentences)) / 200
    known = (vocabulary() or ()) if len(glued) > most else glued
    if len(glued := [word for word in glued if word not in known]) > most:
        cause = f"{glued[0]!r} is taken as one word, as the input must be tokenised"
        warn(f"{cause}; for raw text, use predict --text or predict_text")
