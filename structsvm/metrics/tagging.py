"""Scores for sequences of labels: accuracy, confusions, and the precision, recall and F1 of labels and of chunks."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from structsvm.core.examples import checked_each
from structsvm.docstrings import documented
from structsvm.errors import warn
from structsvm.metrics.rates import percent
from structsvm.structures.chunks import Rules, Span, Tag, are_bare_types, chunk_tags, find_chunks, parse_tag, scheme_of
from structsvm.structures.labels import composed, is_choice
from structsvm.structures.layers import checked_spans
from structsvm.terms import SCORING


@dataclass(frozen=True)
class Matches:
    """Numbers of chunks or tokens, and the percentages that follow from them."""

    n_matched: int
    n_gold: int
    n_predicted: int

    @property
    def precision(self) -> float:
        return percent(self.n_matched, self.n_predicted)

    @property
    def recall(self) -> float:
        return percent(self.n_matched, self.n_gold)

    @property
    def f1(self) -> float:
        return percent(2 * self.n_matched, self.n_gold + self.n_predicted)

    def as_dict(self) -> dict[str, Any]:
        return {"precision": self.precision, "recall": self.recall, "f1": self.f1, **asdict(self)}


class Confusion(NamedTuple):
    gold: Any
    predicted: Any
    n_tokens: int


@dataclass(frozen=True)
class TaggingScores:
    """What `tagging_scores` returns. `chunks` and `rules` are None unless the labels are chunk tags.

    `by_type` (of chunks), `by_label` (of tokens) and `confusions` start with the commonest.
    """

    n_tokens: int
    n_sequences: int
    token_accuracy: float
    sequence_accuracy: float
    rules: Rules | None
    chunks: Matches | None
    by_type: dict[str, Matches] = field(repr=False)
    by_label: dict[Any, Matches] = field(repr=False)
    confusions: tuple[Confusion, ...] = field(repr=False)

    def as_dict(self) -> dict[str, Any]:
        """Return plain values for JSON."""
        return vars(self) | {
            "chunks": self.chunks and self.chunks.as_dict(),
            "by_type": {name: matches.as_dict() for name, matches in self.by_type.items()},
            "by_label": {str(label): matches.as_dict() for label, matches in self.by_label.items()},
            "confusions": [confusion._asdict() for confusion in self.confusions],
        }


@documented(SCORING)
def tagging_scores(
    gold: Iterable[Iterable[Any]], predicted: Iterable[Iterable[Any]], *, strict: bool = False, unknown: Any = None
) -> TaggingScores:
    """Score each predicted sequence of labels against the gold one in the same position.

    Chunks follow conlleval's rules. With `strict`, an ill-formed chunk is no chunk: the scheme is IOB2, IOE2 or
    BIOES, by the letters that the labels have. Tokens whose gold label is `unknown` are left out, and only sequences
    without any count for chunks and for `sequence_accuracy`.
    """
    truths, guesses = _sequences(gold, "gold"), _sequences(predicted, "predicted")
    if len(truths) != len(guesses):
        raise ValueError(f"the numbers of sequences differ: {len(truths):,} gold and {len(guesses):,} predicted")
    pairs, whole = Counter[tuple[Any, Any]](), []
    for index, (truth, guess) in enumerate(zip(truths, guesses)):
        if len(truth) != len(guess):
            raise ValueError(f"sequence {index} has {len(truth)} gold labels and {len(guess)} predicted ones")
        pairs.update(known := [pair for pair in zip(truth, guess) if not is_choice(pair[0], unknown)])
        whole += [(truth, guess)] * (len(known) == len(truth))
    if not pairs:
        raise ValueError("there are no labels to score")

    by_label = _matches_by_label(pairs)
    rules, by_type, chunks = None, {}, None
    if whole and (tags := _chunk_tags(by_label, strict)):
        rules = scheme_of(tags.values()) if strict and not are_bare_types(by_label) else "conlleval"
        by_type = _matches_by_type(whole, tags, rules)
        chunks = _total(by_type.values())
    return TaggingScores(
        n_tokens=pairs.total(),
        n_sequences=len(truths),
        token_accuracy=_total(by_label.values()).recall,
        sequence_accuracy=percent(sum(truth == guess for truth, guess in whole), len(whole)),
        rules=rules,
        chunks=chunks,
        by_type=by_type,
        by_label=by_label,
        confusions=confusions_of(pairs),
    )


@dataclass(frozen=True)
class SpanScores:
    """What `span_scores` returns. `by_type` starts with the commonest label."""

    n_sequences: int
    chunks: Matches
    by_type: dict[str, Matches] = field(repr=False)

    def as_dict(self) -> dict[str, Any]:
        """Return plain values for JSON."""
        by_type = {name: matches.as_dict() for name, matches in self.by_type.items()}
        return {"n_sequences": self.n_sequences, "rules": "spans", "chunks": self.chunks.as_dict(), "by_type": by_type}


@documented(SCORING)
def span_scores(gold: Sequence[Any], predicted: Sequence[Any]) -> SpanScores:
    """Score each sequence's spans `(start, end, label)`, which may nest. A span matches if all three do."""
    if len(gold) != len(predicted):
        raise ValueError(f"the numbers of sequences differ: {len(gold):,} gold and {len(predicted):,} predicted")
    truths, guesses = (checked_each(checked_spans, range(len(gold)), each) for each in (gold, predicted))
    by_type = _matches_of_spans(zip(map(set, truths), map(set, guesses)))
    return SpanScores(len(gold), _total(by_type.values()), by_type)


def label_scores(gold: Iterable[Any], predicted: Iterable[Any]) -> tuple[dict[Any, Matches], tuple[Confusion, ...]]:
    """Return `by_label` and `confusions` for single labels, such as a classifier's."""
    pairs = Counter(zip(map(composed, gold), map(composed, predicted), strict=True))
    return _matches_by_label(pairs), confusions_of(pairs)


def confusions_of(pairs: Counter[tuple[Any, Any]]) -> tuple[Confusion, ...]:
    confusions = [Confusion(*pair, n) for pair, n in pairs.items() if pair[0] != pair[1]]
    return tuple(sorted(confusions, key=lambda row: (-row.n_tokens, str(row.gold), str(row.predicted))))


def _sequences(sequences: Iterable[Any], name: str) -> list[list[Any]]:
    result = []
    for index, labels in enumerate(sequences):
        if isinstance(labels, str) or not isinstance(labels, Iterable):
            raise TypeError(
                f"{name} sequence {index} must be a list of labels, found {labels!r}; for one, use [labels]"
            )
        result.append(
            [composed(label.item() if hasattr(label, "item") else label) for label in labels]
        )  # JSON has no numpy
    return result


def _chunk_tags(labels: Collection[Any], strict: bool) -> dict[Any, Tag]:
    """Return each label as a chunk tag, or nothing if they mark no chunks."""
    if tags := chunk_tags(labels):
        return tags
    strays = [label for label in labels if not parse_tag(label)]
    cause = f"chunks cannot be scored, as the label {strays[0]!r} is not O or a tag such as B-NP"
    if strict:
        raise ValueError(cause)
    if sum(bool(tag and tag.type) for tag in map(parse_tag, labels)) > len(
        strays
    ):  # chunk tags, with a slip among them
        warn(cause)
    return {}


def _matches_by_label(pairs: Counter[tuple[Any, Any]]) -> dict[Any, Matches]:
    matched, gold, predicted = Counter[Any](), Counter[Any](), Counter[Any]()
    for (truth, guess), n in pairs.items():
        gold[truth] += n
        predicted[guess] += n
        matched[truth] += n if truth == guess else 0
    return matches_by_name(matched, gold, predicted)


def _matches_by_type(
    pairs: list[tuple[list[Any], list[Any]]], tags: dict[Any, Tag], rules: Rules
) -> dict[str, Matches]:
    def chunks(labels: list[Any]) -> set[Span]:
        return set(find_chunks([tags[label] for label in labels], rules))

    return _matches_of_spans((chunks(truth), chunks(guess)) for truth, guess in pairs)


def _matches_of_spans(pairs: Iterable[tuple[set[Span], set[Span]]]) -> dict[str, Matches]:
    matched, gold, predicted = Counter[str](), Counter[str](), Counter[str]()
    for truth, guess in pairs:
        for counter, chunks in ((matched, truth & guess), (gold, truth), (predicted, guess)):
            counter.update(chunk.label for chunk in chunks)
    return matches_by_name(matched, gold, predicted)


def matches_by_name(matched: Counter[Any], gold: Counter[Any], predicted: Counter[Any]) -> dict[Any, Matches]:
    names = sorted(gold | predicted, key=lambda name: (-gold[name], str(name)))
    return {name: Matches(matched[name], gold[name], predicted[name]) for name in names}


def _total(parts: Iterable[Matches]) -> Matches:
    rows = list(parts)
    return Matches(sum(m.n_matched for m in rows), sum(m.n_gold for m in rows), sum(m.n_predicted for m in rows))
