"""Feature templates over the spans of sentences, with no string built per span.

A template is a conjunction such as `tag[s] word[e-1] length`. An index counts from the span's start `s` or
from its end `e`, which is one past its last word. A position between words is the span with `s == e`.
Besides the attributes of tokens there are `length` (binned), `tags` (all of a short span's) and `outline`
(the runs of capitalised words, plain words, numbers and marks).

A feature is a 64-bit hash of its template and its values.
"""

import dataclasses
import re
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple, Self

import numpy as np

from structsvm.arrays import Array, Ints, Matrix, State, gather, offsets, owners
from structsvm.compiled import compiled, prefetch
from structsvm.features.numeric import indicators
from structsvm.weights.axes import Axis, Tally
from structsvm.weights.blocks import Rows

_PAD = 3  # blank tokens between sentences: the furthest that a template looks
_LENGTH_BINS = np.array([2, 3, 4, 5, 6, 8, 11, 16, 21, 31])
_MOST_IN_SEQUENCE = 6
_OF_SPANS = ("length", "tags", "outline")
_START, _END, _WHOLE = range(3)
_TERM = re.compile(r"(\w+)(?:\[([se])([+-]\d)?\])?")
_MOST_OF_A_TEMPLATE = 1 << 20  # features of items
_FEW_ITEMS = 20_000  # with more, a feature must be seen twice
_BASE = np.uint64(0x9E3779B97F4A7C15)


@lru_cache(maxsize=1 << 18)
def code(text: str) -> int:
    """A hash that is the same in every process, and never 0, which is the blank token's."""
    data = text.encode("utf-8", "surrogatepass")
    return 1 + (zlib.crc32(data) | (zlib.adler32(data) & 0x7FFFFFFF) << 32)


def codes(texts: Sequence[str]) -> Array:
    return np.fromiter(map(code, texts), np.uint64, len(texts))


class Tokens:
    """The attributes of a batch of sentences, end to end. Sentence i begins at `first[i]`."""

    def __init__(self, lengths: Ints, attributes: Mapping[str, Sequence[str] | Array]) -> None:
        """An attribute has a string for each token, or is an array of their codes."""
        edges = offsets(lengths + _PAD) + _PAD
        self.first = edges[:-1]
        self._names = tuple(attributes)
        #: Where each token is.
        self.places = owners(starts := offsets(lengths)) * _PAD + np.arange(_PAD, starts[-1] + _PAD)
        self._codes = np.zeros((len(attributes), edges[-1] + 1), np.uint64)
        self._codes[:, self.places] = [
            each if isinstance(each, np.ndarray) else codes(each) for each in attributes.values()
        ]

    def codes_of(self, name: str) -> Array:
        return self._codes[self._names.index(name)]

    def keys(self, templates: Sequence[str], starts: Ints, ends: Ints) -> Array:
        """Return the (templates, spans) features."""
        if len(starts) != len(ends) or _lies_outside(starts, ends, self._codes.shape[1]):
            raise ValueError("a span lies outside the sentences")
        seeds, terms, salts, of_spans = _plan(tuple(templates), self._names)
        wholes = np.empty((len(of_spans), len(starts)), np.uint64)
        for row, name in zip(wholes, of_spans):
            row[:] = _scramble(self._of_span(name, starts, ends))
        keys = seeds.repeat(len(starts)).reshape(len(seeds), len(starts))
        _add_terms(terms, salts, self._codes, wholes, starts, ends, keys)
        return keys

    def _of_span(self, name: str, starts: Ints, ends: Ints) -> Array:
        if name == "length":
            return np.searchsorted(_LENGTH_BINS, ends - starts, side="right").astype(np.uint64)
        if name == "tags":
            return _sequence_hashes(self.codes_of("tag"), starts, ends)
        kinds = self.codes_of("kind")
        begins_run = np.concatenate([[True], kinds[1:] != kinds[:-1]])
        run = np.cumsum(begins_run) - 1
        return _sequence_hashes(kinds[begins_run], run[starts], run[ends - 1] + 1)


class _Plan(NamedTuple):
    """A key is its template's seed, plus a salted hash of each of its terms."""

    seeds: Array
    terms: Ints  # (terms, 4): its template, its attribute, what it counts from, and its shift
    salts: Array
    of_spans: list[str]  # the attributes of whole spans


@lru_cache(maxsize=64)
def _plan(templates: tuple[str, ...], attributes: tuple[str, ...]) -> _Plan:
    terms, salts, of_spans = [], [], dict[str, int]()
    for number, template in enumerate(templates):
        for term in template.split():
            name, side, shift = _read(term, template, attributes)
            row = of_spans.setdefault(name, len(of_spans)) if side == _WHOLE else attributes.index(name)
            terms.append((number, row, side, shift))
            salts.append(code(template + term) | 1)
    return _Plan(codes(templates), np.array(terms, np.int64).reshape(-1, 4), np.array(salts, np.uint64), list(of_spans))


def _read(term: str, template: str, attributes: Sequence[str]) -> tuple[str, int, int]:
    """Return a term's attribute, the end of the span that it counts from, and its shift."""
    if match := _TERM.fullmatch(term):
        name, side, shift = match[1], match[2], int(match[3] or 0)
        if name in (attributes if side else _OF_SPANS) and -_PAD <= shift < _PAD:
            return name, {"s": _START, "e": _END, None: _WHOLE}[side], shift
    raise ValueError(
        f"template {template!r}: {term!r} is none of {', '.join(_OF_SPANS)}, nor one of {', '.join(attributes)} "
        f"with an index from [s-{_PAD}] to [e+{_PAD - 1}]"
    )


def _scramble(values: Array) -> Array:
    values = (values ^ (values >> np.uint64(31))) * _BASE
    return values ^ (values >> np.uint64(29))


def _sequence_hashes(codes: Array, starts: Ints, ends: Ints) -> Array:
    """Hash `codes[start:end]`. All long sequences hash to 0."""
    by_length = np.zeros((_MOST_IN_SEQUENCE + 2, len(codes)), np.uint64)
    for length in range(1, _MOST_IN_SEQUENCE + 1):
        by_length[length] = _scramble(by_length[length - 1] + np.roll(codes, 1 - length))
    return by_length[np.minimum(ends - starts, _MOST_IN_SEQUENCE + 1), starts]


class FeatureTable(Axis):
    """The features that are kept, each with its column, in a hash table."""

    kind = "templates"
    keys: Array = np.empty(0, np.uint64)

    def __init__(self, templates: Sequence[str], keys: Array) -> None:
        if keys.dtype != np.uint64 or keys.ndim != 1:
            raise ValueError("feature keys must be a vector of uint64")
        self.templates = list(templates)
        self.keys = keys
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

    def only(self, is_kept: Array) -> "FeatureTable":
        return FeatureTable(self.templates, self.keys[is_kept])

    def grown(self, keys: Array) -> "FeatureTable":
        """Return a table with some more features, in which the present ones keep their columns."""
        return FeatureTable(self.templates, np.concatenate([self.keys, keys[~np.isin(keys, self.keys)]]))

    def __len__(self) -> int:
        return len(self.keys)

    def state(self) -> State:
        return {"templates": self.templates, "keys": self.keys}

    def encode(self, items: "Items", first_example: int = 0) -> Rows:
        return Rows(self.rows(items.tokens, items.places, items.places), items.starts)

    def rows(self, tokens: Tokens, starts: Ints, ends: Ints) -> Matrix:
        """Return the (spans, features) indicator matrix."""
        keys = tokens.keys(self.templates, starts, ends)
        indptr, indices = np.zeros(len(starts) + 1, np.int32), np.empty(keys.size + 1, np.int32)
        _look_up(self.keys, self._slots, keys, indptr, indices)
        return indicators(indices[: indptr[-1]].copy(), indptr, len(self))


@dataclass(frozen=True)
class Items(Sequence[Any]):
    """Examples whose features are templates. Example i has the tokens `places[starts[i]:starts[i + 1]]`."""

    templates: Sequence[str]
    tokens: Tokens
    places: Ints
    starts: Ints
    #: The tokens whose features are counted in training, which may be more than those that have a label.
    counted: Ints

    @classmethod
    def of(
        cls, templates: Sequence[str], lengths: Sequence[int], attributes: Mapping[str, Sequence[str] | Array]
    ) -> Self:
        """Make an example of each sequence. An attribute has a string, or the code of one, for each item."""
        sizes = np.asarray(lengths, np.int64)
        tokens = Tokens(sizes, attributes)
        return cls(templates, tokens, tokens.places, offsets(sizes), tokens.places)

    def apart(self, chosen: Ints | slice = slice(None)) -> Self:
        """Make an example of each chosen item."""
        places = self.places[chosen]
        return dataclasses.replace(self, places=places, starts=np.arange(len(places) + 1))

    def only(self, chosen: Ints) -> Self:
        """Like `apart`, but leave out the features of the other items too."""
        return dataclasses.replace(self.apart(chosen), counted=self.places[chosen])

    def attribute(self, name: str) -> Array:
        """Return the code of an attribute of each item."""
        return self.tokens.codes_of(name)[self.places]

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, index: Any) -> Self:
        if isinstance(index, slice) and index.indices(len(self)) == (0, len(self), 1):
            return self
        places, starts = gather(self.starts, np.atleast_1d(np.arange(len(self))[index]))
        return dataclasses.replace(self, places=self.places[places], starts=starts)

    def tally(self) -> Tally:
        """Count the features, for a `FeatureTable` of the frequent ones."""
        seen = (self.tokens.keys([template], self.counted, self.counted) for template in self.templates)
        counts = [np.unique(keys, return_counts=True) for keys in seen]
        return Tally((len(self.counted), counts), partial(_frequent_features, self.templates))


def _frequent_features(
    templates: Sequence[str], partitions: list[tuple[int, list[Any]]], known: FeatureTable | None
) -> FeatureTable:
    sizes, counts = zip(*partitions)
    min_count = 2 if sum(sizes) > _FEW_ITEMS else 1
    kept = []
    for of_template in zip(*counts):
        keys, times = map(np.concatenate, zip(*of_template))
        kept.append(FeatureTable.learn([], keys, min_count, _MOST_OF_A_TEMPLATE, times).keys)
    keys = np.concatenate(kept)
    return FeatureTable(templates, keys) if known is None else known.grown(keys)


@compiled
def _lies_outside(starts: Ints, ends: Ints, size: int) -> bool:
    is_outside = False
    for span in range(len(starts)):
        is_outside |= not _PAD <= starts[span] <= ends[span] <= size - _PAD
    return is_outside


@compiled
def _add_terms(terms: Ints, salts: Array, tokens: Array, wholes: Array, starts: Ints, ends: Ints, keys: Array) -> None:
    for term in range(len(terms)):
        row, attribute, side, shift = keys[terms[term, 0]], terms[term, 1], terms[term, 2], terms[term, 3]
        if side == _WHOLE:
            for span in range(len(row)):
                row[span] += wholes[attribute, span] * salts[term]
            continue
        values, positions = tokens[attribute], starts if side == _START else ends
        for span in range(len(row)):
            value = values[np.uint64(positions[span] + shift)] * salts[term]
            value = (value ^ (value >> np.uint64(31))) * _BASE  # as in `_scramble`
            row[span] += value ^ (value >> np.uint64(29))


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
