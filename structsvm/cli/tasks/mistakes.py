"""What `evaluate` prints of a tagger's or a parser's mistakes: the wrong sentences, and the unknown words."""

from collections.abc import Collection, Iterator, Sequence
from itertools import groupby

from structsvm.cli.report import Json
from structsvm.escaping import visible
from structsvm.features.spelling import plain
from structsvm.metrics import unknown_word_accuracy

Sequences = Sequence[Sequence[str]]

_CONTEXT = 4  # words on each side of a wrong label
_LONGEST = 12  # words, beyond which only the ends of a span are shown
_END = 5


def on_unknown_words(
    words: Sequences, gold: Sequences, predicted: Sequences, vocabulary: Collection[str] | None, mark: object = None
) -> Json:
    """There is no figure if the model does not know which words it saw."""
    if vocabulary is None:
        return {"unknown_words": None}
    words = [[word if word in vocabulary else plain(word) for word in sentence] for sentence in words]
    return {"unknown_words": unknown_word_accuracy(words, gold, predicted, vocabulary, unknown=mark)._asdict()}


def first(wrong_sentences: list[Json], n: int) -> Json:
    return {"n_wrong_sentences": len(wrong_sentences), "errors": wrong_sentences[:n]}


def show(result: Json) -> None:
    if "errors" not in result:
        return
    for error in result["errors"]:
        where = f"{error['file']}, line {error['line']}" if "line" in error else f"Tree {error['tree']}"
        print(visible(f"{where}: {' '.join(error['words'])}"))
        for line in _wrong_labels(error) if "gold" in error else _wrong_brackets(error):
            print("    " + visible(line))
    print(f"Shown: {len(result['errors']):,} of {result['n_wrong_sentences']:,} wrong sentences.")


def show_unknown_words(result: Json) -> None:
    unknown = result.get("unknown_words")
    if unknown and unknown["n_tokens"]:
        print(f"Unknown words: {unknown['accuracy']:.2f} of the labels are right, on {unknown['n_tokens']:,} tokens.")


def _wrong_labels(error: Json) -> Iterator[str]:
    """Yield a line for each run of wrong labels."""
    gold = error["gold"]
    predicted = error["predicted"]
    for is_wrong, run in groupby(range(len(gold)), lambda t: gold[t] != predicted[t]):
        if is_wrong:
            positions = list(run)
            start, end = positions[0], positions[-1] + 1
            labels = f"gold {' '.join(gold[start:end])}, predicted {' '.join(predicted[start:end])}"
            yield f"{_in_context(error['words'], start, end)}: {labels}"


def _wrong_brackets(error: Json) -> Iterator[str]:
    for kind in ("missed", "extra"):
        for label, start, end in error[kind]:
            yield f"{kind} {label}: {_in_context(error['words'], start, end)}"


def _in_context(words: list[str], start: int, end: int) -> str:
    inside = words[start:end]
    if len(inside) > _LONGEST:
        inside = [*inside[:_END], "...", *inside[-_END:]]
    before = words[max(start - _CONTEXT, 0) : start]
    after = words[end : end + _CONTEXT]
    return " ".join([*before, f"[{' '.join(inside)}]", *after])
