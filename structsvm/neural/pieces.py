"""From words to a tokenizer's pieces, and from pieces to windows that a model can take."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from structsvm.arrays import Ints

_ESCAPES = {"-LRB-": "(", "-RRB-": ")", "-LCB-": "{", "-RCB-": "}", "-LSB-": "[", "-RSB-": "]"}
_QUOTES = {"``": '"', "''": '"', "`": "'"}
_CLOSES = re.compile(r"[,.;:!?%)\]}]+|''|n['\u2019]t|['\u2019](?:s|re|ll|ve|d|m)?", re.IGNORECASE)
_OPENS = ("(", "[", "{", "``", "`", "$", "¿", "¡")
_STAND_IN = "_"  # for a word of which the tokenizer keeps nothing


class Pieces(NamedTuple):
    ids: Ints
    n_before: int  # special pieces at the start
    n_after: int
    means: Any  # a sparse (words, other pieces) matrix that averages each word's

    def windows(self, size: int) -> Iterator[tuple[Ints, slice, slice]]:
        """Yield each window's pieces, the part of it that counts, and where that lies among the ordinary pieces.

        Windows overlap by half, and a piece counts where it has the most context.
        """
        before, inner, after = np.split(self.ids, [self.n_before, len(self.ids) - self.n_after])
        room = size - len(before) - len(after)
        firsts = [*range(0, len(inner) - room, max(room // 2, 1)), max(len(inner) - room, 0)]
        cuts = [0, *((a + b + room) // 2 for a, b in zip(firsts, firsts[1:])), len(inner)]
        for first, start, end in zip(firsts, cuts, cuts[1:]):
            own = slice(len(before) + start - first, len(before) + end - first)
            yield np.concatenate([before, inner[first : first + room], after]), own, slice(start, end)


def as_written(words: Sequence[str]) -> tuple[str, Ints]:
    """Return a sentence as running text, which is what encoders were trained on, and each word's start and end."""
    text, places, in_quotes, attached = "", [], False, True
    for word in words:
        in_quotes ^= word == '"'
        spelled = _ESCAPES.get(word.upper()) or _QUOTES.get(word) or re.sub(r"\\([/*])", r"\1", word)
        closes = _CLOSES.fullmatch(word if word in _QUOTES else spelled) or (word == '"' and not in_quotes)
        text += ("" if attached or closes else " ") + spelled
        places.append((len(text) - len(spelled), len(text)))
        attached = spelled in _OPENS or word in _OPENS or (word == '"' and in_quotes)
    return text, np.array(places, np.int64)


def pieces_of(tokenizer: Any, words: Sequence[str], again: bool = False) -> Pieces:
    """A piece that straddles two words counts for both."""
    text, places = as_written(words)
    found = tokenizer(text, return_offsets_mapping=True, split_special_tokens=True, verbose=False)
    inner = np.flatnonzero([sequence is not None for sequence in found.sequence_ids()])
    starts, ends = np.array(found["offset_mapping"], np.int64).reshape(-1, 2)[inner].T
    first, last = np.searchsorted(ends, places[:, 0], "right"), np.searchsorted(starts, places[:, 1])
    if (sizes := (last - first) * (places[:, 0] < places[:, 1])).min() < 1:
        if again:
            raise ValueError(f"the tokenizer gives no piece for the word {words[int(sizes.argmin())]!r}")
        return pieces_of(tokenizer, [word if size > 0 else _STAND_IN for word, size in zip(words, sizes)], True)
    indptr = np.r_[0, sizes.cumsum()]
    columns = np.arange(indptr[-1]) + (first - indptr[:-1]).repeat(sizes)
    means = sparse.csr_array(((1 / sizes).repeat(sizes), columns, indptr), (len(words), len(inner)), np.float32)
    return Pieces(np.array(found["input_ids"]), int(inner[0]), len(found["input_ids"]) - 1 - int(inner[-1]), means)
