"""What can be said of a word that was never seen, in any language."""

from functools import lru_cache
from itertools import groupby

_PENN = {"(": "-LRB-", ")": "-RRB-", "{": "-LCB-", "}": "-RCB-", "[": "-LSB-", "]": "-RSB-"}


def penn_spelling(word: str) -> str:
    """Return a word as a treebank writes it, which is not how raw text writes a bracket."""
    return _PENN.get(word, word)


@lru_cache(maxsize=1 << 16)
def shape(word: str) -> str:
    """Return the runs of capitals, other letters, digits and marks: `Xx` for "Word", `d.d` for "3.14"."""
    kinds = ("X" if c.isupper() else "x" if c.isalpha() else "d" if c.isdigit() else c for c in word)
    return "".join(kind for kind, _ in groupby(kinds))[:6]


def signatures(word: str) -> list[str]:
    """Return ever narrower classes of the word: every word, its shape, then its shape with its ending."""
    return ["", shape(word), *(f"{shape(word)} {word[-size:].lower()}" for size in (1, 2, 3) if len(word) > size + 1)]
