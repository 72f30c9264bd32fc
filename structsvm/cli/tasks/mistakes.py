"""What `evaluate` says of a tagger's or a parser's mistakes: the wrong sentences, and the unknown words."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, groupby
from typing import Any

from structsvm.cli.escaping import visible
from structsvm.metrics.rates import percent

Sequences = Sequence[Sequence[str]]

_CONTEXT = 4  # words on each side of a wrong label


def on_unknown_words(
    words: Sequences, gold: Sequences, predicted: Sequences, vocabulary: Collection[str] | None, mark: Any = None
) -> dict[str, Any] | None:
    """Return the accuracy on the words that training never saw; None if the model does not know which those are."""
    if vocabulary is None:
        return None
    tokens = zip(*map(chain.from_iterable, (words, gold, predicted)))
    right = [truth == guess for word, truth, guess in tokens if word not in vocabulary and truth != mark]
    return {"n_tokens": len(right), "accuracy": percent(sum(right), len(right))}


def of_labels(
    place: dict[str, Any], words: Sequence[str], gold: Sequence[str], predicted: Sequence[str], mark: Any = None
) -> Any:
    """Describe a tagged sentence, unless it is right wherever the truth is not the `mark` for unknown."""
    right = all(truth in (guess, mark) for truth, guess in zip(gold, predicted))
    return None if right else place | {"words": words, "gold": gold, "predicted": predicted}


def of_brackets(place: dict[str, Any], words: Sequence[str], gold: Iterable[Any], predicted: Iterable[Any]) -> Any:
    """Describe a parse by its wrong `(label, start, end)`, unless it has none."""
    truth, guess = Counter(gold), Counter(predicted)
    wrong = {"missed": truth - guess, "extra": guess - truth}
    wrong_lists = {name: sorted(each.elements(), key=lambda b: (b[1], -b[2])) for name, each in wrong.items()}
    return None if truth == guess else place | {"words": words} | wrong_lists


def first_of(described: Iterable[Any], n: int) -> dict[str, Any]:
    wrong = list(filter(None, described))
    return {"n_wrong_sentences": len(wrong), "errors": wrong[:n]}


def show(scores: dict[str, Any]) -> None:
    for error in scores.get("errors", ()):
        where = f"{error['file']}, line {error['line']}" if "line" in error else f"Tree {error['tree']}"
        print(visible(f"{where}: {' '.join(error['words'])}"))
        for line in _wrong_labels(error) if "gold" in error else _wrong_brackets(error):
            print("    " + visible(line))
    if "errors" in scores:
        print(f"Shown: {len(scores['errors']):,} of {scores['n_wrong_sentences']:,} wrong sentences.")


def show_unknown_words(scores: dict[str, Any]) -> None:
    if (unknown := scores.get("unknown_words")) and unknown["n_tokens"]:
        print(f"Unknown words: {unknown['accuracy']:.2f} of the labels are right, on {unknown['n_tokens']:,} tokens.")


def _wrong_labels(error: dict[str, Any]) -> Iterator[str]:
    words, gold, predicted = error["words"], error["gold"], error["predicted"]
    for wrong, run in groupby(range(len(words)), lambda t: gold[t] != predicted[t]):
        if wrong:
            start, end = (places := list(run))[0], places[-1] + 1
            labels = f"gold {' '.join(gold[start:end])}, predicted {' '.join(predicted[start:end])}"
            yield f"{_in_context(words, start, end)}: {labels}"


def _wrong_brackets(error: dict[str, Any]) -> Iterator[str]:
    for kind in ("missed", "extra"):
        yield from (f"{kind} {label}: {_in_context(error['words'], start, end)}" for label, start, end in error[kind])


def _in_context(words: Sequence[str], start: int, end: int) -> str:
    inside = words[start:end] if end - start <= 12 else [*words[start : start + 5], "...", *words[end - 5 : end]]
    return " ".join([*words[max(start - _CONTEXT, 0) : start], f"[{' '.join(inside)}]", *words[end : end + _CONTEXT]])
