"""What can be said of a word that was never seen, in any language."""

from functools import lru_cache
from itertools import groupby

_PENN = {"(": "-LRB-", ")": "-RRB-", "{": "-LCB-", "}": "-RCB-", "[": "-LSB-", "]": "-RSB-"}


def penn_spelling(word: str) -> str:
    """Return a word as a treebank writes it, which is not how raw text writes a bracket."""
    return _PENN.get(word, word)


def shape(word: str) -> str:
    """Return the runs of capitals, other letters, digits and marks: `Xx` for "Word", `d.d` for "3.14"."""
    if word.isascii():
        return _outline(word.encode().translate(_ASCII_KINDS).decode())
    return _outline("".join(map(_kind, word)))


@lru_cache(maxsize=1 << 12)
def _outline(kinds: str) -> str:
    return "".join([kind for kind, _ in groupby(kinds)][:6])


@lru_cache(maxsize=1 << 12)
def _kind(character: str) -> str:
    return "X" if character.isupper() else "x" if character.isalpha() else "d" if character.isdigit() else character


_ASCII_KINDS = bytes(ord(_kind(chr(byte))) for byte in range(256))


def affixes(word: str, size: int) -> tuple[str, str]:
    """Return the prefix and the suffix of a size, which may be 0 or less."""
    return (word[:size], word[-size:]) if size > 0 else ("", "")


def signatures(word: str) -> list[str]:
    """Return ever narrower classes of the word: every word, its shape, then its shape with its ending."""
    return ["", shape(word), *(f"{shape(word)} {word[-size:].lower()}" for size in (1, 2, 3) if len(word) > size + 1)]
