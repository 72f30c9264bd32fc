"""Feature templates over the spans of sentences, with no string built per span.

A template is a conjunction such as `tag[s] word[e-1] length`. An index counts from the span's start `s` or
from its end `e`, which is one past its last word. A position between words is the span with `s == e`.
Besides the attributes of tokens there are `length` (binned), `tags` (all of a short span's) and `outline`
(the runs of capitalised words, plain words, numbers and marks).

A feature is a 64-bit hash of its template and its values.
"""

import re
import zlib
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import sparse

from structsvm.arrays import Array, Ints, Matrix, offsets
from structsvm.compiled import compiled, prefetch

_PAD = 3  # blank tokens between sentences: the furthest that a template looks
_LENGTH_BINS = np.array([2, 3, 4, 5, 6, 8, 11, 16, 21, 31])
_MOST_IN_SEQUENCE = 6
_OF_SPANS = ("length", "tags", "outline")
_TERM = re.compile(r"(\w+)(?:\[([se])([+-]\d)?\])?")
_BASE = np.uint64(0x9E3779B97F4A7C15)


@lru_cache(maxsize=1 << 18)
def code(text: str) -> int:
    """A hash that is the same in every process, and never 0, which is the blank token's."""
    data = text.encode("utf-8", "surrogatepass")
    return 1 + (zlib.crc32(data) | (zlib.adler32(data) & 0x7FFFFFFF) << 32)


class Tokens:
    """The attributes of a batch of sentences, end to end. Sentence i begins at `first[i]`."""

    def __init__(self, lengths: Ints, attributes: Mapping[str, Sequence[str] | Array]) -> None:
        """An attribute has a string for each token, or is an array of their codes."""
        edges = offsets(lengths + _PAD) + _PAD
        self.first = edges[:-1]
        places = np.repeat(self.first - offsets(lengths)[:-1], lengths) + np.arange(lengths.sum())
        self._codes = {name: np.zeros(edges[-1] + 1, np.uint64) for name in attributes}
        for name, values in attributes.items():
            self._codes[name][places] = (
                values if isinstance(values, np.ndarray) else np.fromiter(map(code, values), np.uint64, len(places))
            )

    def keys(self, templates: Sequence[str], starts: Ints, ends: Ints) -> Array:
        """Return the (templates, spans) features."""
        if len(starts) and not _PAD <= starts.min() <= ends.max() <= len(self._codes["word"]) - _PAD:
            raise ValueError("a span lies outside the sentences")
        whole: dict[str, Array] = {}
        keys = np.empty((len(templates), len(starts)), np.uint64)
        for row, template in zip(keys, templates):
            row[:] = code(template)
            for term in template.split():
                name, side, shift = self._read(term, template)
                salt = np.uint64(code(template + term) | 1)
                if side:
                    _add_term(self._codes[name], starts if side == "s" else ends, shift, salt, row)
                    continue
                if name not in whole:
                    whole[name] = _scramble(self._of_span(name, starts, ends))
                row += whole[name] * salt
        return keys

    def _read(self, term: str, template: str) -> tuple[str, str | None, int]:
        """Return a term's attribute, the end of the span that it counts from, and its shift."""
        if match := _TERM.fullmatch(term):
            name, side, shift = match[1], match[2], int(match[3] or 0)
            if name in (self._codes if side else _OF_SPANS) and -_PAD <= shift < _PAD:
                return name, side, shift
        raise ValueError(
            f"template {template!r}: {term!r} is none of {', '.join(_OF_SPANS)}, nor one of {', '.join(self._codes)} "
            f"with an index from [s-{_PAD}] to [e+{_PAD - 1}]"
        )

    def _of_span(self, name: str, starts: Ints, ends: Ints) -> Array:
        if name == "length":
            return np.searchsorted(_LENGTH_BINS, ends - starts, side="right").astype(np.uint64)
        if name == "tags":
            return _sequence_hashes(self._codes["tag"], starts, ends)
        kinds = self._codes["kind"]
        begins_run = np.concatenate([[True], kinds[1:] != kinds[:-1]])
        run = np.cumsum(begins_run) - 1
        return _sequence_hashes(kinds[begins_run], run[starts], run[ends - 1] + 1)


def _scramble(values: Array) -> Array:
    values = (values ^ (values >> np.uint64(31))) * _BASE
    return values ^ (values >> np.uint64(29))


def _sequence_hashes(codes: Array, starts: Ints, ends: Ints) -> Array:
    """Hash `codes[start:end]`. All long sequences hash to 0."""
    by_length = np.zeros((_MOST_IN_SEQUENCE + 2, len(codes)), np.uint64)
    for length in range(1, _MOST_IN_SEQUENCE + 1):
        by_length[length] = _scramble(by_length[length - 1] + np.roll(codes, 1 - length))
    return by_length[np.minimum(ends - starts, _MOST_IN_SEQUENCE + 1), starts]


class FeatureTable:
    """The features that are kept, each with its column, in a hash table."""

    def __init__(self, templates: Sequence[str], keys: Array) -> None:
        if keys.dtype != np.uint64 or keys.ndim != 1:
            raise ValueError("feature keys must be a vector of uint64")
        self.templates, self.keys = list(templates), keys
        self._slots = np.full(1 << (4 * len(keys) + 1).bit_length(), -1, np.int32)
        _place(keys, self._slots)

    @classmethod
    def learn(
        cls, templates: Sequence[str], seen: Array, min_count: int, most: int, times: Array | None = None
    ) -> "FeatureTable":
        """Keep the `most` commonest features that were seen `min_count` times, commonest first.

        `times` says how often each of `seen` counts.
        """
        keys, places = np.unique(seen, return_inverse=True)
        counts = np.bincount(places.ravel(), times, len(keys))
        order = np.argsort(-counts, kind="stable")
        return cls(templates, keys[order[: min(most, int((counts >= min_count).sum()))]])

    def grown(self, keys: Array) -> "FeatureTable":
        """Return a table with some more features, in which the present ones keep their columns."""
        return FeatureTable(self.templates, np.concatenate([self.keys, keys[~np.isin(keys, self.keys)]]))

    def __len__(self) -> int:
        return len(self.keys)

    def rows(self, tokens: Tokens, starts: Ints, ends: Ints) -> Matrix:
        """Return the (spans, features) indicator matrix."""
        keys = tokens.keys(self.templates, starts, ends)
        indptr, indices = np.zeros(len(starts) + 1, np.int32), np.empty(keys.size + 1, np.int32)
        _look_up(self.keys, self._slots, keys, indptr, indices)
        data = np.ones(indptr[-1], np.int8)
        return sparse.csr_array((data, indices[: len(data)].copy(), indptr), shape=(len(starts), len(self)))


@compiled
def _add_term(codes: Array, positions: Ints, shift: int, salt: Any, keys: Array) -> None:
    for span in range(len(keys)):
        value = codes[positions[span] + shift] * salt
        value = (value ^ (value >> np.uint64(31))) * _BASE  # as in `_scramble`
        keys[span] += value ^ (value >> np.uint64(29))


@compiled
def _place(keys: Array, slots: Array) -> None:
    for column in range(len(keys)):
        slot = np.int64(keys[column] >> np.uint64(20)) & (len(slots) - 1)
        while slots[slot] >= 0:
            slot = (slot + 1) & (len(slots) - 1)
        slots[slot] = column


@compiled
def _look_up(known: Array, slots: Array, keys: Array, indptr: Array, indices: Array) -> None:
    end = 0
    for span in range(keys.shape[1]):
        for template in range(keys.shape[0]):
            key, ahead = keys[template, span], keys[template, min(span + 2, keys.shape[1] - 1)]
            prefetch(slots, np.int64(ahead >> np.uint64(20)) & (len(slots) - 1))
            slot = np.int64(key >> np.uint64(20)) & (len(slots) - 1)
            while slots[slot] >= 0 and known[slots[slot]] != key:
                slot = (slot + 1) & (len(slots) - 1)
            indices[end] = slots[slot]
            end += slots[slot] >= 0
        indptr[span + 1] = end
