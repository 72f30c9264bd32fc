"""The examples that a classifier, a tagger or a dependency parser got wrong. They count from 0, as positions do."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from scipy import sparse

from structsvm.docstrings import documented
from structsvm.io.dependencies import Dependencies
from structsvm.metrics.rates import percent
from structsvm.structures.labels import is_choice
from structsvm.terms import SCORING

Gold = TypeVar("Gold")
Predicted = TypeVar("Predicted")


class ClassificationMistake(NamedTuple):
    """A wrong example. With several labels to an example, `gold` and `predicted` are its rows of 0 and 1."""

    example: int
    gold: object
    predicted: object


class TaggingMistake(NamedTuple):
    """A sentence with a wrong label at each of `positions`. `gold` and `predicted` have all its labels."""

    example: int
    positions: list[int]
    gold: list[object]
    predicted: list[object]


class DependencyMistake(NamedTuple):
    """A sentence with a wrong head or relation at each of `positions`."""

    example: int
    positions: list[int]
    gold: Dependencies
    predicted: Dependencies


class UnknownWords(NamedTuple):
    """How many tokens have a word that training never saw, and the percentage of them whose label is right."""

    n_tokens: int
    accuracy: float


@documented(SCORING)
def classification_mistakes(
    gold: Iterable[object], predicted: Iterable[object], *, unknown: Hashable = None
) -> list[ClassificationMistake]:
    """Return each example whose class, or row of labels, is wrong. One whose gold label is `unknown` is never wrong."""
    return [
        ClassificationMistake(example, _plain(truth), _plain(guess))
        for example, (truth, guess) in enumerate(paired(gold, predicted, "examples"))
        if _is_wrong(_plain(truth), _plain(guess), unknown)
    ]


@documented(SCORING)
def tagging_mistakes(
    gold: Iterable[Iterable[object]], predicted: Iterable[Iterable[object]], *, unknown: Hashable = None
) -> list[TaggingMistake]:
    """Return each sentence that has a wrong label.

    A token whose gold label is `unknown` is never wrong, and one whose gold label is a set may have any label in it.
    """
    mistakes = []
    for example, sentences in enumerate(paired(gold, predicted, "sequences")):
        truths, guesses = _labels(example, *sentences)
        positions = [t for t, pair in enumerate(zip(truths, guesses)) if _is_wrong(*pair, unknown)]
        if positions:
            mistakes.append(TaggingMistake(example, positions, truths, guesses))
    return mistakes


@documented(SCORING)
def dependency_mistakes(gold: Iterable[Dependencies], predicted: Iterable[Dependencies]) -> list[DependencyMistake]:
    """Return each sentence that has a wrong head or relation. Both sides must have the same words.

    As for LAS, the subtypes of relations do not count. A gold head or relation that is None is never wrong.
    """
    mistakes = []
    for example, (truth, guess) in enumerate(paired(gold, predicted, "sentences")):
        true_arcs = _arcs(truth, f"gold sentence {example}")
        arcs = _arcs(guess, f"predicted sentence {example}")
        if truth.words != guess.words:
            raise ValueError(f"sentence {example} has other words than the gold one: parse the gold words")
        positions = [t for t, pair in enumerate(zip(true_arcs, arcs)) if _is_wrong_arc(*pair)]
        if positions:
            mistakes.append(DependencyMistake(example, positions, truth, guess))
    return mistakes


@documented(SCORING)
def unknown_word_accuracy(
    words: Iterable[Sequence[str]],
    gold: Iterable[Iterable[object]],
    predicted: Iterable[Iterable[object]],
    vocabulary: Collection[str],
    *,
    unknown: Hashable = None,
) -> UnknownWords:
    """Score the labels of the words that are not in a vocabulary, such as a tagger's `vocabulary_`.

    As in `tagging_scores`, tokens whose gold label is `unknown`, or a set, are left out.

    Parameters
    ----------
    words : list
        The words of each sentence.
    vocabulary : collection of str
        The words that are known.
    """
    labelled = paired(gold, predicted, "sequences")
    sentences = list(words)
    if len(sentences) != len(labelled):
        raise ValueError(f"there are words for {len(sentences):,} sentences, but labels for {len(labelled):,}")
    right = []
    for example, sentence in enumerate(sentences):
        truths, guesses = _labels(example, *labelled[example])
        if len(sentence) != len(truths):
            raise ValueError(f"sequence {example} has {len(sentence)} words and {len(truths)} labels")
        for word, truth, guess in zip(sentence, truths, guesses):
            if word not in vocabulary and not is_choice(truth, unknown):
                right.append(truth == guess)
    return UnknownWords(len(right), percent(sum(right), len(right)))


def paired(gold: Iterable[Gold], predicted: Iterable[Predicted], noun: str) -> list[tuple[Gold, Predicted]]:
    """Return each gold item with the predicted one in the same position."""
    truths = _items(gold)
    guesses = _items(predicted)
    if len(truths) != len(guesses):
        raise ValueError(f"the numbers of {noun} differ: {len(truths):,} gold and {len(guesses):,} predicted")
    return list(zip(truths, guesses))


def _items(examples: Iterable[Gold]) -> list[Gold]:
    """To iterate over a data frame gives the names of its columns, and over a sparse matrix more matrices."""
    if sparse.issparse(examples):
        return list(sparse.csr_array(examples).toarray())
    return list(np.asarray(examples) if hasattr(examples, "columns") else examples)


def _labels(example: int, gold: Iterable[object], predicted: Iterable[object]) -> tuple[list[object], list[object]]:
    for labels in (gold, predicted):
        if isinstance(labels, str) or not isinstance(labels, Iterable):
            raise TypeError(f"sequence {example} must be a list of labels, found {labels!r}; for one, use [labels]")
    truths = list(map(_plain, gold))
    guesses = list(map(_plain, predicted))
    if len(truths) != len(guesses):
        raise ValueError(f"sequence {example} has {len(truths)} gold labels and {len(guesses)} predicted ones")
    return truths, guesses


def _plain(label: object) -> object:
    return label.tolist() if isinstance(label, np.ndarray | np.generic) else label


def _is_wrong(truth: object, guess: object, unknown: Hashable) -> bool:
    if not is_choice(truth, unknown):
        return truth != guess
    return isinstance(truth, set | frozenset) and guess not in truth


class _Arc(NamedTuple):
    head: int | None
    relation: str | None


def _arcs(sentence: Dependencies, name: str) -> list[_Arc]:
    if not isinstance(sentence, Dependencies) or sentence.heads is None:
        raise ValueError(f"{name}: expected Dependencies with heads, got {sentence!r:.80}")
    relations = sentence.relations or [None] * len(sentence)
    return [_Arc(head, relation and relation.split(":")[0]) for head, relation in zip(sentence.heads, relations)]


def _is_wrong_arc(truth: _Arc, guess: _Arc) -> bool:
    return truth.head not in (None, guess.head) or truth.relation not in (None, guess.relation)
