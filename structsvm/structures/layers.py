"""Spans that nest, as layers of chunk tags with the outermost first."""

from collections.abc import Collection, Sequence
from numbers import Integral
from typing import Any

from structsvm.arrays import Label
from structsvm.structures.chunks import Span, spans
from structsvm.structures.labels import composed

#: For each span over a token, from the outermost in: "B" at its first token or "I" at a later one, and its label.
Stack = tuple[tuple[str, Label], ...]


def is_span(item: Any) -> bool:
    has_three = isinstance(item, tuple | list) and len(item) == 3
    return has_three and isinstance(item[0], Integral) and isinstance(item[1], Integral)


def checked_spans(y: Any, n_tokens: int | None = None) -> list[Span]:
    """Return distinct spans, each before those within it. Those over the same tokens keep their order."""
    if isinstance(y, str) or not isinstance(y, Collection) or not all(map(is_span, y)):
        raise ValueError(f"expected a list of spans (start, end, label), got {y!r:.80}")
    plain = []
    for start, end, label in sorted(y, key=repr) if isinstance(y, set | frozenset) else y:
        if not 0 <= start < end <= (end if n_tokens is None else n_tokens):
            within = "" if n_tokens is None else f" <= {n_tokens}, the number of tokens"
            raise ValueError(f"the span {(start, end, label)!r} needs 0 <= start < end{within}")
        if not isinstance(label, str | Integral):
            raise ValueError(f"the label of the span {(start, end, label)!r} must be a string or an integer")
        name: Any = composed(str(label)) if isinstance(label, str) else int(label)
        plain.append(Span(int(start), int(end), name))
    return sorted(dict.fromkeys(plain), key=lambda span: (span.start, -span.end))


def stacks_of(y: Any, n_tokens: int) -> list[Stack]:
    stacks: list[Stack] = [()] * n_tokens
    around: list[Span] = []
    for span in checked_spans(y, n_tokens):
        around = [outer for outer in around if outer.end > span.start]
        if around and around[-1].end < span.end:
            raise ValueError(f"the spans {tuple(around[-1])} and {tuple(span)} cross, but spans may only nest")
        around.append(span)
        for token in range(span.start, span.end):
            stacks[token] += (("I" if token > span.start else "B", span.label),)
    return stacks


def spans_in(stacks: Sequence[Stack]) -> list[Span]:
    """Undo `stacks_of`."""
    found = []
    for start, stack in enumerate(stacks):
        for depth, (letter, label) in enumerate(stack):
            if letter == "B":
                end = start + 1
                while end < len(stacks) and goes_on(stacks[end], depth):
                    end += 1
                found.append(Span(start, end, label))
    return list(dict.fromkeys(found))


def goes_on(stack: Stack, depth: int) -> bool:
    return depth < len(stack) and stack[depth][0] == "I"


def may_follow(before: Stack, after: Stack) -> bool:
    """Say whether each span that goes on was there before."""
    labels = [label for letter, label in after if letter == "I"]
    return labels == [label for _, label in before[: len(labels)]]


def tags_of(y: Any, n_tokens: int, n_layers: int = 1) -> list[list[str]]:
    """Return each token's BIO tag in each layer, of which there are at least `n_layers`."""
    stacks = stacks_of(y, n_tokens)
    n_layers = max([n_layers, *map(len, stacks)])
    return [[*(f"{letter}-{label}" for letter, label in stack), *"O" * (n_layers - len(stack))] for stack in stacks]


def spans_of_tags(tags: Sequence[Sequence[str]]) -> list[Span]:
    """Undo `tags_of`, for tags in any common scheme."""
    return checked_spans([span for layer in zip(*tags) for span in spans(layer)])
