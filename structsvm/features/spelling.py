"""One plain spelling for the typographic and Unicode variants of a text, so that they all get the same features."""

import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
import regex

from structsvm.arrays import Ints

# A grapheme cluster, with any invisible characters after it. A zero-width space may part two words, so it is none.
_UNIT = regex.compile(r"\s|\X[\p{Cf}--\u200b]*", regex.V1)
_BEYOND_ASCII = regex.compile(r"[\x00-\x7f]?[^\x00-\x7f]+")
_INVISIBLE = regex.compile(r"\p{Cf}+")
INSIDE = -1


def plain(word: str) -> str:
    """Return a word in the form NFKC, with straight quotes and plain hyphens, and without invisible characters."""
    return word if word.isascii() else _plain(word)


def plain_words(words: Sequence[str]) -> Sequence[str]:
    return words if "".join(words).isascii() else list(map(plain, words))


@lru_cache(maxsize=1 << 16)
def _plain(word: str) -> str:
    found = "".join(map(_plain_character, unicodedata.normalize("NFKC", word.replace("\u00b4", "'"))))
    has_same_spaces = (
        bool(found) and len(found.split()) == len(word.split()) and found[0].isspace() == word[0].isspace()
    )
    return found if has_same_spaces else word


@lru_cache(maxsize=1 << 14)
def _plain_character(character: str) -> str:
    name, category = unicodedata.name(character, ""), unicodedata.category(character)
    if category == "Cf":
        return ""
    if name.endswith("APOSTROPHE") or "QUOTATION MARK" in name:
        return "'" if "SINGLE" in name or "APOSTROPHE" in name else '"'
    return "-" if name == "HYPHEN" else character


class PlainText(NamedTuple):
    """`places` has the offset in the original of each offset in `text`, or `INSIDE` if that is within a cluster.

    Invisible characters that follow no letter or mark become a space.
    """

    text: str
    places: Ints

    @classmethod
    def of(cls, original: str, respells: bool = True) -> Self:
        pieces, places, done = [], [], 0
        for match in _BEYOND_ASCII.finditer(original):
            pieces.append(original[done : match.start()])
            places.append(np.arange(done, match.start()))
            own, done = [], match.start()
            for unit in _UNIT.findall(match[0]):
                pieces.append(" " if _INVISIBLE.fullmatch(unit) else plain(unit) if respells else unit)
                own += [done, *[INSIDE] * (len(pieces[-1]) - 1)]
                done += len(unit)
            places.append(np.array(own))
        return cls("".join([*pieces, original[done:]]), np.concatenate([*places, np.arange(done, len(original) + 1)]))
