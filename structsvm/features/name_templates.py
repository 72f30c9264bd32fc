"""Templates for the named features of tokens. Compiled code hashes each name, and makes no string of it.

A template is a format such as `"pair={lower[-1]} {lower}"`: each field is an attribute of the token or of a neighbour.
`{lower:3}` is the attribute's first three characters, and `{lower:-3}` its last three. If it has fewer, the token lacks
that feature.

The hash is the one that a `Vocabulary` would give the name, so a model cannot tell how its features were made.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, pairwise, repeat
from typing import Any, NamedTuple, cast

import numpy as np

from structsvm.arrays import Array, Ints, offsets
from structsvm.compiled import compiled, inlined
from structsvm.features.on_demand import OnDemand
from structsvm.features.vocabulary import ABSENT, FNV_BASIS, FNV_PRIME, hashed_further

Token = tuple[str, ...]
Attributes = Sequence[str]

_FIELD = re.compile(r"\{(\w+)(?:\[(-?\d)\])?(?::(-?\d))?\}")
_END = b"\xff"  # a byte that UTF-8 never has
_CACHED_TOKENS = 1 << 16
_SENTENCES_AT_ONCE = 128  # few enough to stay in the processor's cache


class _Plan(NamedTuple):
    """Template j starts with its `prefixes[j]`, and goes on with the pieces from `starts[j]` to `starts[j + 1]`."""

    prefixes: Ints  # a literal
    states: Array  # the hash of that
    starts: Ints
    fields: Ints  # for each piece, an attribute; or `~literal`
    shifts: Ints
    cuts: Ints  # the characters to take from its start, or from its end if negative; 0 for all
    n_literals: int
    n_attributes: int


class _Records(dict[Any, bytes]):
    """The attributes of the tokens that were met lately. A token that is here needs no check."""

    def __init__(self, describe: Callable[[Token], Attributes], n_columns: int) -> None:
        self._describe, self._n_columns = describe, n_columns

    def __missing__(self, given: Any) -> bytes:
        token = given if isinstance(given, tuple) else (given,)
        if len(token) != self._n_columns or not all(map(isinstance, token, repeat(str))):
            raise TypeError(f"expected a token of {self._n_columns} strings, got {given!r:.60}")
        if len(self) >= _CACHED_TOKENS:
            self.clear()
        record = self[given] = _record(self._describe(token))
        return record


class NameTemplates:
    """`describe` gives a token's attributes, and `edges` has those of the places before and after a sentence."""

    def __init__(
        self,
        templates: Sequence[str],
        attributes: Sequence[str],
        describe: Callable[[Token], Attributes],
        edges: tuple[Attributes, Attributes],
        n_columns: int,
    ) -> None:
        self._arguments = templates, attributes, describe, edges, n_columns
        literals: list[str] = []
        prefixes, sizes, pieces = [], [], list[tuple[int, int, int]]()
        for template in templates:
            prefix, *rest = _FIELD.split(template)
            prefixes.append(len(literals))
            literals.append(prefix)
            known = len(pieces)
            for name, shift, cut, literal in zip(rest[::4], rest[1::4], rest[2::4], rest[3::4]):
                pieces.append((attributes.index(name), int(shift or 0), int(cut or 0)))
                if literal:
                    pieces.append((~len(literals), 0, 0))
                    literals.append(literal)
            sizes.append(len(pieces) - known)
        states = np.array([_state_after(literals[prefix]) for prefix in prefixes], np.uint64)
        fields, shifts, cuts = np.array(pieces, np.int64).T.copy()
        self.plan = _Plan(
            np.array(prefixes), states, offsets(sizes), fields, shifts, cuts, len(literals), len(attributes)
        )
        self._preamble = b"".join(map(_record, (literals, *edges)))
        self._records = _Records(describe, n_columns)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return type(self), self._arguments

    def __len__(self) -> int:
        return len(self.plan.prefixes)

    def __call__(self, sentence: Sequence[Token]) -> list[list[str]]:
        """Return the names of each token's features."""
        tokens = self.read([sentence])
        is_present = tokens.hashes != ABSENT
        names = tokens.names(np.flatnonzero(is_present))
        ends = offsets(is_present.reshape(len(sentence), len(self)).sum(axis=1))
        return [names[first:last] for first, last in pairwise(ends.tolist())]

    def read(self, sentences: Sequence[Sequence[Token]]) -> "HashedTokens":
        """Raise `TypeError` unless each token is a tuple of `n_columns` strings, or a word where that is 1."""
        records = map(self._records.__getitem__, chain.from_iterable(sentences))
        text = np.frombuffer(self._preamble + b"".join(records), np.uint8)
        return HashedTokens(self.plan, text, np.fromiter(map(len, sentences), np.int64, len(sentences)))


class HashedTokens:
    """The features of some sentences' tokens. `hashes` is flat, with a place for each token and template."""

    def __init__(self, plan: _Plan, text: Array, lengths: Ints) -> None:
        self.lengths, self._plan, self._text = lengths, plan, text
        n_tokens = sum(lengths.tolist())
        self._bounds = np.empty(plan.n_literals + plan.n_attributes * (n_tokens + 2) + 1, np.int64)
        self._sentences = np.empty((n_tokens, 2), np.int64)
        self.hashes = np.empty(n_tokens * len(plan.prefixes), np.uint64)
        _hash_names(plan, text, lengths, self._bounds, self._sentences, self.hashes)

    def names(self, places: Array) -> list[str]:
        """Spell out the features at some places of `hashes`."""
        arguments = self._plan, self._text, self._bounds, self._sentences, places.astype(np.int64)
        spelled = np.empty(_spell(*arguments, np.empty(0, np.uint8)), np.uint8)
        _spell(*arguments, spelled)
        text = spelled.tobytes()
        if b"\0" in text:
            return [name.decode("utf-8", "surrogatepass") for name in text.split(_END)[:-1]]
        return text.replace(_END, b"\0").decode("utf-8", "surrogatepass").split("\0")[:-1]  # several times as fast


class Templated(OnDemand):
    """Sentences of tokens, each of which reads as the names of its tokens' features.

    `as_tuples(sentence, example)` gives the tokens of a sentence in any form, or says what is wrong with it.
    """

    def __init__(
        self,
        templates: NameTemplates,
        sentences: Sequence[Any],
        as_tuples: Callable[[Any, int], list[Token]],
        examples: range | None = None,
    ) -> None:
        self.templates, self._sentences, self._as_tuples = templates, sentences, as_tuples
        super().__init__(self._names, range(len(sentences)) if examples is None else examples)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return Templated(self.templates, self._sentences, self._as_tuples, cast(range, self._items[index]))
        return super().__getitem__(index)

    @property
    def has_tokens(self) -> bool:
        return any(map(self._tokens, self._items))

    def hashed(self) -> Iterator[HashedTokens]:
        """Yield the features of a few sentences at a time."""
        for first in range(0, len(self) or 1, _SENTENCES_AT_ONCE):
            examples = self._items[first : first + _SENTENCES_AT_ONCE]
            sentences = list(map(self._sentences.__getitem__, examples))
            try:
                found = self.templates.read(sentences) if set(map(type, sentences)) <= {list, tuple} else None
            except TypeError:
                found = None
            yield found or self.templates.read(list(map(self._tokens, examples)))

    def _tokens(self, example: int) -> list[Token]:
        return self._as_tuples(self._sentences[example], example)

    def _names(self, example: int) -> list[list[str]]:
        return self.templates(self._tokens(example))


def _record(attributes: Attributes) -> bytes:
    text = "\0".join(attributes)
    if text.count("\0") >= len(attributes):
        return b"".join(each.encode("utf-8", "surrogatepass") + _END for each in attributes)
    return text.encode("utf-8", "surrogatepass").replace(b"\0", _END) + _END  # several times as fast


def _state_after(prefix: str) -> int:
    state = int(FNV_BASIS)
    for byte in prefix.encode():
        state = (state ^ byte) * int(FNV_PRIME) % 2**64
    return state


@inlined
def _bytes_of(plan: _Plan, text: Array, bounds: Ints, piece: int, token: int, first: int, last: int) -> tuple[int, int]:
    """Return where a piece of a token's feature is in the text, or -1. The sentence runs from `first` to `last`.

    The text has the literals, then the attributes of the two edges, and then those of each token.
    """
    at, field, cut = token + plan.shifts[piece], plan.fields[piece], plan.cuts[piece]
    record = 0 if at < first else 1 if at >= last else at + 2
    place = np.uint64(~field if field < 0 else plan.n_literals + record * plan.n_attributes + field)
    begin, end = bounds[place], bounds[place + np.uint64(1)] - 1
    if cut == 0:
        return begin, end
    at, limit, step = (begin, end, 1) if cut > 0 else (end, begin, -1)
    for _ in range(abs(cut)):
        if at == limit:
            return -1, -1
        at += step
        while text[np.uint64(at)] & 0xC0 == 0x80:  # within a character
            at += step
    return (begin, at) if cut > 0 else (at, end)


@compiled
def _hash_names(plan: _Plan, text: Array, lengths: Ints, bounds: Ints, sentences: Ints, hashes: Array) -> None:
    """Also fill `bounds` with where each field starts, and `sentences` with the ends of each token's sentence."""
    count = bounds[0] = 0
    for k in range(len(text)):
        bounds[np.uint64(count + 1)] = k + 1
        count += text[k] == 0xFF
    first = 0
    for length in lengths:
        sentences[first : first + length, 0] = first
        sentences[first : first + length, 1] = first + length
        first += length
    for template in range(len(plan.states)):  # a template's branches are much alike from token to token
        for token in range(len(sentences)):
            state = plan.states[template]
            for piece in range(np.uint64(plan.starts[template]), np.uint64(plan.starts[template + 1])):
                begin, end = _bytes_of(plan, text, bounds, piece, token, sentences[token, 0], sentences[token, 1])
                if begin < 0:
                    state = ABSENT
                    break
                for k in range(np.uint64(begin), np.uint64(end)):
                    state = hashed_further(state, text[k])
            hashes[np.uint64(token * len(plan.states) + template)] = state


@inlined
def _copy(text: Array, begin: int, end: int, spelled: Array, size: int) -> int:
    for k in range(end - begin if len(spelled) else 0):
        spelled[size + k] = text[begin + k]
    return size + end - begin


@compiled
def _spell(plan: _Plan, text: Array, bounds: Ints, sentences: Ints, places: Ints, spelled: Array) -> int:
    """Write the names, each with its end mark, and return their length. Without room in `spelled`, only measure."""
    size = 0
    for place in places:
        token, template = divmod(place, len(plan.prefixes))
        prefix = plan.prefixes[template]
        size = _copy(text, bounds[prefix], bounds[prefix + 1] - 1, spelled, size)
        for piece in range(plan.starts[template], plan.starts[template + 1]):
            begin, end = _bytes_of(plan, text, bounds, piece, token, sentences[token, 0], sentences[token, 1])
            size = _copy(text, begin, end, spelled, size)
        size = _copy(text, len(text) - 1, len(text), spelled, size)
    return size
