"""The true output of a segmentation as people give it: a list of segments, or a chunk tag for each token.

Either may be only partly known. A tag, or a segment's label, is then a set of labels or the mark for an unknown one.
"""

from collections.abc import Collection, Sequence
from itertools import islice
from numbers import Integral
from typing import NamedTuple

from structsvm.arrays import Label, Output
from structsvm.errors import ExampleError
from structsvm.structures.chunks import Span, spans
from structsvm.structures.labels import is_choice, members


def are_tags(y: Output, unknown: Label = None) -> bool:
    return bool(len(y)) and (isinstance(y[0], str) or is_choice(y[0], unknown))


def is_whole(y: Output, unknown: Label) -> bool:
    """Say whether all of an output is known."""
    labels = y if are_tags(y, unknown) else (each.label for each in spans_of(y))
    return not any(is_choice(label, unknown) for label in labels)


def spans_of(y: Output, max_length: int | None = None) -> list[Span]:
    """Return an output's segments in order."""
    given = spans(y) if are_tags(y) else y
    for each in given:
        if (
            not isinstance(each, Collection)
            or len(each) != 3
            or not all(isinstance(at, Integral) for at in islice(each, 2))
        ):
            raise ValueError(f"a segment is (start, end, label), got {each!r}")
    found = sorted((Span(int(start), int(end), label) for start, end, label in given), key=lambda span: span[:2])
    for before, span in zip([Span(0, 0, ""), *found], found):
        if not before.end <= span.start < span.end:
            raise ValueError(f"the segment {tuple(span)} is empty, starts below 0 or overlaps another")
        if max_length is not None and span.end - span.start > max_length:
            raise ValueError(
                f"the segment {tuple(span)} is longer than max_length={max_length}; raise that, or omit it"
            )
    return found


class Seen(NamedTuple):
    """What some outputs have."""

    labels: list[Label]
    longest: int
    tags: set[str]


def seen_in(Y: Sequence[Output], unknown: Label, max_length: int | None) -> Seen:
    labels, longest, tags = list[Label](), 1, set[str]()
    for example, y in enumerate(Y):
        try:
            if is_whole(y, unknown):
                found = spans_of(y, max_length)
                lengths = [end - start for start, end, _ in found]
            else:
                found, lengths = _known_segments(y, unknown)
        except ValueError as error:
            raise ExampleError(example, None, str(error)) from None
        labels += [label for span in found for label in members(span.label, unknown)]
        longest = max([longest, *lengths])
        if are_tags(y, unknown):
            tags.update(tag for each in y for tag in members(each, unknown))
    return Seen(list(dict.fromkeys(labels)), longest, tags)


def _known_segments(y: Output, unknown: Label) -> tuple[list[Span], list[int]]:
    """Return the segments that a partly known output shows, and how long each may have to be."""
    if not are_tags(y, unknown):
        found = spans_of(y)
        return found, [end - start for start, end, label in found if members(label, unknown)]
    is_open = [False, *(is_choice(tag, unknown) for tag in y), False]
    found = spans(["O" if is_choice(tag, unknown) else tag for tag in y])
    lengths = [end - start + is_open[start] + is_open[end + 1] for start, end, _ in found]
    in_sets = [tag for each in y if is_choice(each, unknown) for tag in members(each, unknown)]
    return found + [span for tag in in_sets for span in spans([tag])], lengths
