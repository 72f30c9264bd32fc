"""The chunks that a sequence of tags marks.

A tag is `O`, or a letter and perhaps a type, in either order and either case. B begins a chunk, I (or M) is inside
one, E (or L) ends one, and S (or U or W) is a chunk by itself. conlleval's rules make a chunk of every run of tags,
however ill formed. Strict rules keep only the runs that the scheme allows.
"""

import functools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

Rules: TypeAlias = Literal["conlleval", "IOB2", "IOE2", "BIOES"]

SCHEMES: dict[str, Rules] = {"BIO": "IOB2", "IOB2": "IOB2", "IOE": "IOE2", "IOE2": "IOE2"}
SCHEMES |= dict.fromkeys(["BIOES", "IOBES", "BILOU", "BIOUL", "BMES", "BMEOW", "BMEWO"], "BIOES")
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


def spans(labels: Iterable[str], *, strict: bool = False) -> list[Span]:
    """Return the `(start, end, label)` of each chunk that some tags mark, in any common scheme.

    With `strict`, an ill-formed chunk is left out. The scheme is then judged from these labels.
    """
    if isinstance(labels, str):
        raise TypeError(f"expected one label for each token, got the string {labels!r}")
    tags = []
    for position, label in enumerate(labels):
        if (tag := parse_tag(label)) is None:
            raise ValueError(f"the label {label!r} at position {position} is not O or a chunk tag such as B-LOC")
        tags.append(tag)
    return list(find_chunks(tags, scheme_of(tags) if strict else "conlleval"))


def marking(labels: Sequence[str], span: Span, every: Sequence[str]) -> dict[int, list[str]]:
    """Return the tags that the tokens of a chunk and its two neighbours may have, if it is to stay just that chunk."""
    tags: dict[str, Any] = {label: parse_tag(label) for label in every}
    allowed = {t: [labels[t]] for t in range(span.start, span.end)}
    if span.start:
        allowed[span.start - 1] = [label for label in every if not _continues(tags[label], tags[labels[span.start]])]
    if span.end < len(labels):
        allowed[span.end] = [label for label in every if not _continues(tags[labels[span.end - 1]], tags[label])]
    return allowed


def parse_tag(label: Any) -> Tag | None:
    """Return None if the label is not a chunk tag."""
    if not isinstance(label, str) or (match := _match(label)) is None:
        return OUTSIDE if isinstance(label, str) and label in ("O", "o") else None
    return Tag(_SYNONYMS.get(letter := match["letter"].upper(), letter), match["type"] or "")


def scheme_of(tags: Iterable[Tag]) -> Rules:
    letters = {tag.letter for tag in tags}
    return "IOB2" if letters <= set("BIO") else "IOE2" if letters <= set("IOE") else "BIOES"


def spelling_of(labels: Iterable[str], types: Sequence[str]) -> list[str]:
    """Return how `labels` tag a token outside, and then each type alone, first, in the middle and last."""
    spelled: dict[Any, str] = {parse_tag(label): label for label in sorted(labels)}
    tags = [Tag(letter, type) for letter in LETTERS[scheme_of(spelled)] for type in types]
    return [spelled.get(tag, "-".join(filter(None, tag))) for tag in (OUTSIDE, *tags)]


def find_chunks(tags: Sequence[Tag], rules: Rules) -> Iterator[Span]:
    start = 0
    for end, (last, following) in enumerate(zip(tags, [*tags[1:], OUTSIDE]), 1):
        if _continues(last, following):
            continue
        if last.letter != "O" and (rules == "conlleval" or _is_well_formed(tags[start], last, end - start, rules)):
            yield Span(start, end, last.type)
        start = end


def may_follow(before: Tag, after: Tag, rules: Rules) -> bool:
    """Say whether a scheme allows two tags in a row. The ends of a sequence count as outside."""
    if _continues(before, after):
        return True
    alone, first, _, last = LETTERS[rules]
    return before.letter in "O" + alone + last and after.letter in "O" + alone + first


def repaired(Y: Sequence[Any], rules: Rules) -> tuple[Sequence[Any], int]:
    """Return sequences of tags with the same chunks in a scheme's letters, and the number of tags that changed.

    They are left alone unless they already use that scheme, but for slips.
    """
    matches = {label: _match(label) for label in {label for y in Y for label in y} if parse_tag(label)}
    tags: dict[Any, Any] = {label: parse_tag(label) for label in sorted(matches)}
    if any(label not in tags for y in Y for label in y) or scheme_of(tags.values()) != rules:
        return Y, 0
    spelled = {tags[label].letter: match["letter"] for label in tags if (match := matches[label])}
    (alone, first, middle, last), result, n_changed = LETTERS[rules], [], 0
    for y in Y:
        labels, before = list(y), n_changed
        for start, end, _ in find_chunks([tags[label] for label in y], "conlleval"):
            for at, letter in enumerate(first + middle * (end - start - 2) + last if end - start > 1 else alone, start):
                if tags[label := labels[at]].letter != letter and (match := matches[label]):
                    place, n_changed = match.start("letter"), n_changed + 1
                    labels[at] = label[:place] + spelled.get(letter, letter) + label[place + 1 :]
        result.append(y if n_changed == before else labels)
    return result, n_changed


@functools.lru_cache(maxsize=1 << 12)
def _match(label: str) -> re.Match[str] | None:
    return next(filter(None, (re.fullmatch(spelling, label, re.IGNORECASE) for spelling in _SPELLINGS)), None)


def _continues(before: Tag, after: Tag) -> bool:
    return before.letter in "BI" and after.letter in "IE" and before.type == after.type


def _is_well_formed(first: Tag, last: Tag, length: int, rules: Rules) -> bool:
    alone, opens, _, closes = LETTERS[rules]
    return first.letter == alone if length == 1 else (first.letter, last.letter) == (opens, closes)
