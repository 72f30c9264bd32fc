"""From entities that are marked by their characters to sentences of words that a tagger can learn from."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, pairwise
from typing import Any, NamedTuple

from structsvm.core.examples import checked_each
from structsvm.errors import warn
from structsvm.io.dependencies import Token
from structsvm.io.raw_text import tokens_of
from structsvm.io.splitting_rules import rules_for
from structsvm.structures.chunks import Span
from structsvm.structures.layers import checked_spans, tags_of


class LabelledSentence(NamedTuple):
    example: int
    words: list[str]
    #: These count words.
    spans: list[Span]


def labelled_sentences(
    texts: Sequence[Any], spans: Sequence[Any], lines: bool = False, places: Sequence[str] = ()
) -> list[LabelledSentence]:
    """Split texts so that every entity is whole words within one sentence, and warn of those that needed more.

    `places` says where each text is, for that warning.
    """
    notes: dict[str, list[tuple[str, int]]] = {}
    numbers = range(len(texts))
    found = checked_each(partial(_sentences, lines, notes), numbers, numbers, texts, spans)
    for what, entities in notes.items():
        first, example = entities[0]
        place = places[example] if places else f"in example {example}"
        warn(f"{len(entities):,} of the entities {what}; the first is {first!r:.60}, {place}")
    return [sentence for own in found for sentence in own]


def are_nested(sentences: Sequence[LabelledSentence]) -> bool:
    return any(later.start < span.end for each in sentences for span, later in pairwise(each.spans))


def outputs_of(sentences: Sequence[LabelledSentence]) -> list[list[Any]]:
    """Return BIO tags, or the spans themselves if any nest."""
    if are_nested(sentences):
        return [each.spans for each in sentences]
    return [[tag for (tag,) in tags_of(each.spans, len(each.words))] for each in sentences]


def checked_entities(text: Any, spans: Any) -> list[Span]:
    if not isinstance(text, str):
        raise ValueError(f"expected a text, got {text!r:.60}")
    entities, around = checked_spans(spans), list[Span]()
    for span in entities:
        if span.end > len(text):
            hint = "; JavaScript's offsets count an emoji as two" if max(text, default="") > "\uffff" else ""
            raise ValueError(f"the entity {tuple(span)} ends after its text, which has {len(text):,} characters{hint}")
        if text[span.start : span.end].isspace():
            raise ValueError(f"the entity {tuple(span)} has nothing but spaces")
        around = [outer for outer in around if outer.end > span.start]
        if around and text[around[-1].end : span.end].strip() and text[span.start : around[-1].end].strip():
            raise ValueError(f"the entities {tuple(around[-1])} and {tuple(span)} cross, but entities may only nest")
        around.append(span)
    return entities


def trimmed(text: str, span: Span) -> Span:
    """Return an entity without the spaces at its ends."""
    own = text[span.start : span.end]
    return Span(span.end - len(own.lstrip()), span.start + len(own.rstrip()), span.label)


def _words(sentences: list[list[Token]], entities: list[Span]) -> Iterator[tuple[int, int]]:
    """Yield the ends of the tokens, each cut at the edges of any entities within it."""
    edges = sorted({edge for span in entities for edge in span[:2]})
    for _, start, end, _ in chain.from_iterable(sentences):
        yield from pairwise([start, *edges[bisect_left(edges, start + 1) : bisect_left(edges, end)], end])


def _oddities(text: str, sentences: list[list[Token]], given: list[Span]) -> Iterator[tuple[str, str]]:
    """Yield what is to be said of some entities, each with its text."""
    whole = {edge for token in chain.from_iterable(sentences) for edge in (token.start, token.end)}
    firsts = [tokens[0].start for tokens in sentences]
    for span in given:
        own, (start, end, _) = text[span.start : span.end], trimmed(text, span)
        if (start, end) != span[:2]:
            yield "start or end with a space, which is left out of them", own
        if not whole >= {start, end}:
            yield "start or end inside a word, which is cut there so that they are kept", own
        if bisect_left(firsts, start + 1) < bisect_left(firsts, end):
            yield "go on past what looks like the end of a sentence, where a prediction would stop", own


def _sentences(
    lines: bool, notes: dict[str, list[tuple[str, int]]], example: int, text: Any, spans: Any
) -> list[LabelledSentence]:
    given = checked_entities(text, spans)
    entities = checked_spans([trimmed(text, span) for span in given])
    sentences = list(tokens_of(text, rules_for(None), lines))
    for what, own_text in _oddities(text, sentences, given):
        notes.setdefault(what, []).append((own_text, example))

    words = list(_words(sentences, entities))
    starts = [start for start, _ in words]
    in_words = [Span(bisect_left(starts, start), bisect_left(starts, end), label) for start, end, label in entities]
    within = {place for span in in_words for place in range(span.start + 1, span.end)}
    firsts = [first for tokens in sentences if (first := bisect_left(starts, tokens[0].start)) not in within]
    span_starts, found = [span.start for span in in_words], []
    for first, last in pairwise([*firsts, len(words)]):
        own = in_words[bisect_left(span_starts, first) : bisect_left(span_starts, last)]
        moved = [Span(start - first, end - first, label) for start, end, label in own]
        found.append(LabelledSentence(example, [text[start:end] for start, end in words[first:last]], moved))
    return found
