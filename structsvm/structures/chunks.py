"""The chunks that a sequence of tags marks.

A tag is `O`, or a letter and perhaps a type, in either order and either case. B begins a chunk, I (or M) is inside
one, E (or L) ends one, and S (or U or W) is a chunk by itself. conlleval's rules make a chunk of every run of tags,
however ill formed. Strict rules keep only the runs that the scheme allows. Beside `O`, the labels may also be bare
types, and each run of one is then a chunk.
"""

import functools
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from structsvm.arrays import Label
from structsvm.docstrings import documented

Rules: TypeAlias = Literal["conlleval", "IOB2", "IOE2", "BIOES"]

#: The letters of a chunk of one token, and of the first, the middle and the last tokens of a longer one.
LETTERS = {"IOB2": tuple("BBII"), "IOE2": tuple("EIIE"), "BIOES": tuple("SBIE")}

_SPELLINGS = [r"(?P<letter>[BIESLUMW])(?:[-_](?P<type>.+))?", r"(?P<type>.+)[-_](?P<letter>[BIESLUMW])"]
_SYNONYMS = {"L": "E", "U": "S", "W": "S", "M": "I"}


class Tag(NamedTuple):
    letter: str
    type: str


class Span(NamedTuple):
    """The tokens from `start` up to, and not including, `end`."""

    start: int
    end: int
    label: str


OUTSIDE = Tag("O", "")


@documented()
def spans(labels: Iterable[str], *, strict: bool = False) -> list[Span]:
    """Return the `(start, end, label)` of each chunk that some tags mark, in any common scheme.

    Parameters
    ----------
    labels : list of str
        A chunk tag for each token.
    strict : bool
        Leave out ill-formed chunks. The scheme is then judged from these labels.
    """
    if isinstance(labels, str):
        raise TypeError(f"expected one label for each token, got the string {labels!r}")
    labels = list(labels)
    if are_bare_types(["O", *labels]):
        return list(find_chunks(list(map(_inside, labels)), "conlleval"))
    tags = []
    for position, label in enumerate(labels):
        if (tag := parse_tag(label)) is None:
            raise ValueError(f"the label {label!r} at position {position} is not O or a chunk tag such as B-LOC")
        tags.append(tag)
    return list(find_chunks(tags, scheme_of(tags) if strict else "conlleval"))


def chunk_tags(labels: Collection[Label]) -> dict[Label, Tag]:
    """Return the tag that each of a set of labels stands for, or nothing if they mark no chunks."""
    tags = {label: tag for label in labels if (tag := parse_tag(label))}
    if len(tags) == len(labels):
        return tags
    return {label: _inside(label) for label in labels} if are_bare_types(labels) else {}


def are_bare_types(labels: Collection[Label]) -> bool:
    """Say whether labels are `O` and types with no letter. Among labels of one character, `O` is just a letter."""
    types = [label for label in labels if not isinstance(label, str) or label != "O"]
    are_names = all(isinstance(label, str) and len(label) > 1 and not re.match("[BI][-_]", label) for label in types)
    return len(types) < len(labels) and are_names and not all(map(parse_tag, types))


def parse_tag(label: Any) -> Tag | None:
    """Return None if the label is not a chunk tag."""
    if not isinstance(label, str) or (match := _match(label)) is None:
        return OUTSIDE if isinstance(label, str) and label in ("O", "o") else None
    return Tag(_SYNONYMS.get(letter := match["letter"].upper(), letter), match["type"] or "")


def scheme_of(tags: Iterable[Tag]) -> Rules:
    letters = {tag.letter for tag in tags}
    return "IOB2" if letters <= set("BIO") else "IOE2" if letters <= set("IOE") else "BIOES"


def spelling_of(labels: Collection[str], types: Sequence[str]) -> list[str]:
    """Return how `labels` tag a token outside, and then each type alone, first, in the middle and last."""
    if are_bare_types({"O", *labels}):
        return ["O", *list(types) * 4]
    spelled: dict[Any, str] = {parse_tag(label): label for label in sorted(labels)}
    tags = [Tag(letter, type) for letter in LETTERS[scheme_of(spelled)] for type in types]
    return [spelled.get(tag, "-".join(filter(None, tag))) for tag in (OUTSIDE, *tags)]


def find_chunks(tags: Sequence[Tag], rules: Rules) -> Iterator[Span]:
    start = 0
    for end, (last, following) in enumerate(zip(tags, [*tags[1:], OUTSIDE]), 1):
        if continues(last, following):
            continue
        if last.letter != "O" and (rules == "conlleval" or _is_well_formed(tags[start], last, end - start, rules)):
            yield Span(start, end, last.type)
        start = end


def respelled(label: str, letter: str) -> str:
    """Return a chunk tag with another letter."""
    match = _match(label)
    assert match is not None
    return label[: match.start("letter")] + letter + label[match.end("letter") :]


def letter_of(label: str) -> str:
    """Return a chunk tag's letter as it is spelled."""
    return label if (match := _match(label)) is None else match["letter"]


def spread(label: str, n_tokens: int) -> list[str]:
    """Return the labels of the pieces of one token, so that they mark the same chunk."""
    tag = parse_tag(label)
    if tag is None or tag.letter in "OI" or n_tokens < 2:
        return [label] * n_tokens
    is_bilou = letter_of(label).upper() in "UL"
    first, last = "B" if tag.letter in "BS" else "I", "I" if tag.letter == "B" else "L" if is_bilou else "E"
    return [respelled(label, letter) for letter in (first, *"I" * (n_tokens - 2), last)]


def _inside(label: str) -> Tag:
    return OUTSIDE if label == "O" else Tag("I", label)


@functools.lru_cache(maxsize=1 << 12)
def _match(label: str) -> re.Match[str] | None:
    return next(filter(None, (re.fullmatch(spelling, label, re.IGNORECASE) for spelling in _SPELLINGS)), None)


def continues(before: Tag, after: Tag) -> bool:
    return before.letter in "BI" and after.letter in "IE" and before.type == after.type


def _is_well_formed(first: Tag, last: Tag, length: int, rules: Rules) -> bool:
    alone, opens, _, closes = LETTERS[rules]
    return first.letter == alone if length == 1 else (first.letter, last.letter) == (opens, closes)
