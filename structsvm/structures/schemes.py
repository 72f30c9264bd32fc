"""Schemes of chunk tags: the transitions that each allows, the one that some labels obey, and repairing slips."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np

from structsvm.arrays import Array, Label
from structsvm.structures.chunks import LETTERS, OUTSIDE, Tag, continues, letter_of, parse_tag, respelled, scheme_of
from structsvm.structures.labels import is_choice

#: A scheme's own name, by each name that it is known by.
SCHEMES = {"BIO": "IOB2", "IOB2": "IOB2", "IOE": "IOE2", "IOE2": "IOE2", "IOB1": "IOB1", "IOE1": "IOE1"}
SCHEMES |= dict.fromkeys(["BIOES", "IOBES", "BILOU", "BIOUL", "BMES", "BMEOW", "BMEWO"], "BIOES")
_LETTERS = {"IOB2": "BIO", "IOB1": "BIO", "IOE2": "IOE", "IOE1": "IOE", "BIOES": "BIOES"}
_INFERRED = ("IOB2", "IOE2", "IOB1", "IOE1", "BIOES")
_MOST_SLIPS = 0.01  # as a share of the chunks
_OPEN = object()  # stands for a label that is not wholly known

#: How often each label follows each other. None is the start or the end.
LabelPairs = Counter[tuple[Label, Label]]


def may_follow(before: Tag, after: Tag, scheme: str) -> bool:
    """Say whether a scheme allows two tags in a row. The ends of a sequence count as outside."""
    meets_its_like = "O" not in (before.letter, after.letter) and before.type == after.type
    if scheme == "IOB1":  # B only parts two chunks of one type, as E does in IOE1
        return after.letter != "B" or meets_its_like
    if scheme == "IOE1":
        return before.letter != "E" or meets_its_like
    alone, first, _, last = LETTERS[scheme]
    return continues(before, after) or (before.letter in "O" + alone + last and after.letter in "O" + alone + first)


def is_scheme(name: object) -> bool:
    return isinstance(name, str) and name.upper() in SCHEMES


@lru_cache(maxsize=16)
def ill_formed(name: str, labels: tuple[Label, ...]) -> Array:
    """Say of each `[label, next label]` whether a scheme forbids it. One more row and column are the start and end."""
    scheme, tags = SCHEMES[name.upper()], []
    for label in labels:
        if (tag := parse_tag(label)) is None or tag.letter not in _LETTERS[scheme]:
            example = f"'O', '{'B' if 'B' in _LETTERS[scheme] else 'E'}-PER' and 'I-PER'"
            raise ValueError(f"forbidden={name!r} needs labels such as {example}, got {label!r}")
        tags.append(tag)
    tags.append(OUTSIDE)
    return np.array([[not may_follow(before, after, scheme) for after in tags] for before in tags])


def hashable_labels(y: Sequence[Label]) -> Sequence[Label]:
    """Freeze any label that is a set of choices."""
    return [frozenset(label) if type(label) is set else label for label in y] if set in map(type, y) else y


def count_pairs(Y: Iterable[Sequence[Label]], unknown: Label) -> LabelPairs:
    """Count the neighbouring labels that are both known."""
    pairs = LabelPairs()
    for y in Y:
        pairs.update(pairwise([None, *hashable_labels(y), None]))
    return LabelPairs({pair: n for pair, n in pairs.items() if not any(_is_open(label, unknown) for label in pair)})


def obeyed_scheme(labels: Collection[Label], pairs: LabelPairs, among: Iterable[str] = _INFERRED) -> str | None:
    """Return the first scheme that some labels obey, but for a few slips."""
    tags = {label: tag for label in labels if (tag := parse_tag(label))}
    if len(tags) < len(labels):
        return None
    steps = Counter[tuple[Tag, Tag]]()
    for (before, after), n in pairs.items():
        steps[tags.get(before, OUTSIDE), tags.get(after, OUTSIDE)] += n
    n_chunks = sum(n for (before, after), n in steps.items() if after != OUTSIDE and not continues(before, after))
    letters = {tag.letter for tag in tags.values()}
    for scheme in among:
        n_slips = sum(n for step, n in steps.items() if not may_follow(*step, scheme))
        if _suits(scheme, letters) and n_slips <= _MOST_SLIPS * n_chunks:
            return scheme
    return None


def repaired(Y: Sequence[Any], name: str, unknown: Label) -> tuple[Sequence[Any], int]:
    """Return sequences of tags with the same chunks in a scheme's letters, and the number of tags that changed.

    They are left alone unless they have only that scheme's letters.
    """
    scheme = SCHEMES.get(name.upper(), "")
    labels = sorted({label for y in Y for label in y if not _is_open(label, unknown)}, key=str)
    tags = {label: tag for label in labels if (tag := parse_tag(label))}
    if len(tags) < len(labels) or scheme_of(tags.values()) != scheme:
        return Y, 0
    ends = [*labels, None]
    slips = {(ends[before], ends[after]) for before, after in np.argwhere(ill_formed(name, tuple(labels)))}
    spelled = {tag.letter: letter_of(label) for label, tag in tags.items()}
    result, n_changed = [], 0
    for y in Y:
        own = [_OPEN if _is_open(label, unknown) else label for label in y]
        if not slips.isdisjoint(pairwise([None, *own, None])):
            y = list(y)
            for at, letter in _mended_letters([tags.get(label) for label in own], scheme):
                y[at] = respelled(y[at], spelled.get(letter, letter))
                n_changed += 1
        result.append(y)
    return result, n_changed


def _is_open(label: Label, unknown: Label) -> bool:
    return isinstance(label, set | frozenset) or (unknown is not None and is_choice(label, unknown))


def _suits(scheme: str, letters: set[str]) -> bool:
    """The letters must be a scheme's, and some that it constrains. They must also be able to label a single token."""
    if not letters <= set(_LETTERS[scheme]):
        return False
    if scheme == "BIOES":
        return bool(letters & set("BE")) and bool(letters & set("OS"))
    return letters >= set(_LETTERS[scheme]) - {"O"}


def _mended_letters(tags: Sequence[Tag | None], scheme: str) -> Iterator[tuple[int, str]]:
    """Yield each token whose letter must change, with the right one. Beside an unknown tag, a letter is believed."""
    alone, first, middle, last = LETTERS[scheme]
    padded = [OUTSIDE, *tags, OUTSIDE]
    for at, (before, tag, after) in enumerate(zip(padded, tags, padded[2:])):
        if tag is None or tag == OUTSIDE:
            continue
        starts = tag.letter in "BS" if before is None else not continues(before, tag)
        ends = tag.letter in "ES" if after is None else not continues(tag, after)
        letter = (alone if ends else first) if starts else (last if ends else middle)
        if letter != tag.letter:
            yield at, letter
