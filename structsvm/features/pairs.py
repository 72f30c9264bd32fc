"""Feature templates over pairs of words, hashed in compiled code.

A template is a conjunction such as `word[h] tag[d+1] distance`. An index counts from the head `h` or the dependent
`d`. The terms without an index describe the pair:

- `direction`: whether the dependent is on the left or the right, or the head is the root;
- `distance`: the direction, and the number of words apart, in bins;
- `like_head` and `like_dependent`: how many words between them have that one's tag, up to 3;
- `between`: each tag between them, as a feature of its own, and whether it occurs more than once.
"""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from structsvm.arrays import Array, Ints, Matrix, offsets, owners
from structsvm.compiled import compiled, inlined
from structsvm.features.numeric import indicators
from structsvm.features.templates import Tokens, code

#: The bits that each term has in the number that describes a pair.
_OF_PAIRS = {"direction": 0x3, "distance": 0x3F, "like_head": 0xC0, "like_dependent": 0x300, "between": 0}
_DISTANCES = ("1", "2", "3", "4", "5", "6-7", "8-10", "11-15", "16-20", "21-30", "31+")
_BINS = np.searchsorted([2, 3, 4, 5, 6, 8, 11, 16, 21, 31], np.arange(32), side="right")
_TERM = re.compile(r"(\w+)\[([hd])([+-][12])?\]")
_MIX = np.uint64(0x9E3779B97F4A7C15)
N_CLASSES = 64  # tags that `between` tells apart
_HEAD, _DEPENDENT, _MASK, _BETWEEN, _SALT = range(5)


def parse_template(template: Any, attributes: Sequence[str]) -> list[tuple[str, str, int]]:
    """Return each term's name, `h` or `d` or nothing, and shift."""
    if not isinstance(template, str) or not template.split():
        raise ValueError(f"a template is a string such as 'word[h] tag[d] direction', got {template!r}")
    terms = []
    for term in template.split():
        if (match := _TERM.fullmatch(term)) and match[1] in attributes:
            terms.append((match[1], match[2], int(match[3] or 0)))
        elif term in _OF_PAIRS:
            terms.append((term, "", 0))
        else:
            raise ValueError(
                f"template {template!r}: {term!r} is none of {', '.join(_OF_PAIRS)}, nor one of "
                f"{', '.join(attributes)} with an index from [h-2] to [h+2] or from [d-2] to [d+2]"
            )
    return terms


class Request(NamedTuple):
    """The features of some pairs, by their positions. A pair that is not `kept` has only feature 0."""

    templates: Sequence[str]
    n_bits: int
    heads: Array
    dependents: Array
    kept: Array | None = None


class Pairs:
    """Sentences end to end, each with a mark before it, which is the root, and one after it.

    Word d of sentence i is at the position `first[i] + d`. An attribute has a code for each word, and `classes` numbers
    each word's tag below `N_CLASSES`.
    """

    def __init__(self, lengths: Ints, attributes: Mapping[str, Array], classes: Ints) -> None:
        self.lengths, self.first, self._attributes = lengths, offsets(lengths + 2)[:-1], attributes
        self.sentence_of = owners(offsets(lengths))
        #: The position of each word.
        self.words = np.arange(lengths.sum()) + 2 * self.sentence_of + 1
        self._classes = np.full(lengths.sum() + 2 * len(lengths), -1)
        self._classes[self.words] = classes
        marked = np.ones((len(attributes), len(self._classes)), np.uint64)
        marked[:, self.words] = list(attributes.values())
        self._tokens = Tokens(lengths + 2, dict(zip(attributes, marked)))

    def arcs(self) -> tuple[Array, Array]:
        """Return the positions of the head and the dependent of every arc: for each word, the root and each word."""
        widths = self.lengths[self.sentence_of] + 1
        heads = np.repeat(self.first[self.sentence_of] - offsets(widths)[:-1], widths) + np.arange(widths.sum())
        return heads.astype(np.int32), np.repeat(self.words.astype(np.int32), widths)

    def rows(self, *requests: Request) -> list[Matrix]:
        """Return a (pairs, 2 ** n_bits) indicator matrix for each request.

        Their indices lie end to end in one array, so that training need not copy them.
        """
        jobs = [self._job(request) for request in requests]
        indptrs = [np.zeros(len(request.heads) + 1, np.int32) for request in requests]
        starts = offsets([_count_features(*job, indptr) for (job, _), indptr in zip(jobs, indptrs)])
        if starts[-1] >= 1 << 31:
            raise ValueError("the sentences have over 2^31 features in all: use fewer templates or candidates")
        matrices, every, places = [], np.empty(starts[-1], np.int32), self._tokens.places
        for request, (job, halves), indptr, (first, last) in zip(requests, jobs, indptrs, pairwise(starts.tolist())):
            keys = self._tokens.keys(halves, places, places).T.astype(np.uint32, "C")
            _write_features(*job, keys, request.n_bits, every[first:last])
            matrices.append(indicators(every[first:last], indptr, 1 << request.n_bits))
        return matrices

    def _job(self, request: Request) -> tuple[tuple[Array, Array, Array, Ints, Array], list[str]]:
        """Return the checked arguments that both compiled steps begin with, and the halves of the templates."""
        heads, dependents = np.asarray(request.heads, np.int32), np.asarray(request.dependents, np.int32)
        kept = np.ones(len(heads), bool) if request.kept is None else request.kept
        if not len(heads) == len(dependents) == len(kept) or _lies_outside(heads, dependents, len(self._classes)):
            raise ValueError("a pair lies outside the sentences")
        plan, halves = _plan(tuple(request.templates), tuple(self._attributes))
        return (heads, dependents, kept, self._classes, plan), halves

    def name(self, template: str, head: int, dependent: int, texts: Mapping[int, str]) -> str:
        """Spell out one feature of a pair, for a template without `between`. `texts` has what each code stands for."""
        number, values = _describe(head, dependent, self._classes)[0], []
        direction = ("left", "right", "root")[min(number & 3, 2)]
        of_pair: dict[str, Any] = {"direction": direction, "distance": f"{direction} {_DISTANCES[number >> 2 & 15]}"}
        of_pair |= {"like_head": number >> 6 & 3, "like_dependent": number >> 8 & 3}
        words = self.words[self.sentence_of == self.sentence_of[np.searchsorted(self.words, dependent)]]
        for term, (name, end, shift) in zip(template.split(), parse_template(template, list(self._attributes))):
            if end and (at := (head if end == "h" else dependent) + shift) in words:
                values.append(f"{term}={texts[int(self._attributes[name][np.searchsorted(self.words, at)])]}")
            else:
                values.append(f"{term}={of_pair.get(name, '<edge>')}")
        return " ".join(values)


@lru_cache(maxsize=64)
def _plan(templates: tuple[str, ...], attributes: tuple[str, ...]) -> tuple[Array, list[str]]:
    """Return how to make each template, and the halves that they are made of: what each reads at one end."""
    halves: dict[str, int] = {}
    plan = np.zeros((len(templates), 5), np.uint64)
    for row, template in zip(plan, templates):
        terms = parse_template(template, attributes)
        for column, end, side in ((_HEAD, "h", "s"), (_DEPENDENT, "d", "e")):
            half = " ".join(f"{name}[{side}{shift:+}]" for name, at, shift in terms if at == end)
            row[column] = halves.setdefault(half, len(halves))
        row[_MASK] = np.bitwise_or.reduce([0, *(_OF_PAIRS[name] for name, end, _ in terms if not end)])
        row[_BETWEEN], row[_SALT] = ("between", "", 0) in terms, code(" ".join(template.split()))
    return plan, list(halves)


@compiled
def _lies_outside(heads: Array, dependents: Array, size: int) -> bool:
    is_outside = False
    for pair in range(len(heads)):
        is_outside |= not (0 <= heads[pair] < size and 0 <= dependents[pair] < size)
    return is_outside


@compiled
def _describe(head: int, dependent: int, classes: Ints) -> tuple[int, int, int]:
    """Return the number that describes a pair, and as bits the tags that lie between them at least once and twice."""
    once = twice = like_head = like_dependent = 0
    of_head, of_dependent = classes[head], classes[dependent]
    at_edge = of_head < 0 or of_dependent < 0
    for position in range(np.uint64(min(head, dependent) + 1), np.uint64(max(head, dependent))):
        bit = 1 << classes[position]
        twice |= once & bit
        once |= bit
        like_head += classes[position] == of_head
        like_dependent += classes[position] == of_dependent
    number = (dependent > head) + 2 * at_edge + (_BINS[min(abs(dependent - head), 31)] << 2)
    return number + (min(like_head, 3) << 6) + (min(like_dependent, 3) << 8), once, twice


@inlined
def _bucket(key: Any, n_bits: int) -> Any:
    return ((key ^ (key >> np.uint64(32))) * _MIX) >> np.uint64(64 - n_bits)


@compiled
def _count_features(heads: Array, dependents: Array, kept: Array, classes: Ints, plan: Array, indptr: Array) -> int:
    """Fill the offsets of the pairs' features, and return their number."""
    end = n_between = 0
    for t in range(len(plan)):
        n_between += plan[t, _BETWEEN] != 0
    for pair in range(len(heads)):
        end += len(plan) - n_between if kept[pair] else 1
        tags = _describe(heads[pair], dependents[pair], classes)[1] if n_between and kept[pair] else 0
        while tags:
            end, tags = end + n_between, tags & (tags - 1)
        indptr[pair + 1] = end
    return end


@compiled
def _write_features(
    heads: Array, dependents: Array, kept: Array, classes: Ints, plan: Array, keys: Array, n_bits: int, indices: Array
) -> None:
    """`keys` is (positions, halves). Indices are unsigned, as numba tests a signed one for wrapping round."""
    end, one = np.uint64(0), np.uint64(1)
    for pair in range(len(heads)):
        if not kept[pair]:
            indices[end] = 0
            end += one
            continue
        number, once, twice = _describe(heads[pair], dependents[pair], classes)
        at_head, at_dependent = keys[heads[pair]], keys[dependents[pair]]
        for t in range(np.uint64(len(plan))):
            key = (np.uint64(at_head[plan[t, _HEAD]]) << np.uint64(32)) + at_dependent[plan[t, _DEPENDENT]]
            key += (plan[t, _SALT] + (np.uint64(number) & plan[t, _MASK])) * _MIX
            if not plan[t, _BETWEEN]:
                indices[end] = _bucket(key, n_bits)
                end += one
                continue
            tags = once
            while tags:
                bit = tags & -tags
                indices[end] = _bucket(key + _bucket(np.uint64(bit), 63) * np.uint64(3 if twice & bit else 1), n_bits)
                end, tags = end + one, tags ^ bit
