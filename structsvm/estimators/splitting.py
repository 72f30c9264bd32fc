"""Splitting raw text into sentences, tokens and words, by a chain over its characters."""

import dataclasses
import random
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, groupby, islice, pairwise
from typing import Self, TypeVar

import numpy as np

from structsvm.arrays import Array, State
from structsvm.core.model import Model
from structsvm.errors import ExampleError, warn
from structsvm.estimators.multiwords import Multiwords
from structsvm.features.characters import character_items, lower_case_words
from structsvm.features.spelling import plain
from structsvm.io.collector import collector_paused
from structsvm.io.dependencies import Dependencies, Token
from structsvm.io.raw_text import NOTHING, SENTENCE, TOKEN, WORD, Run, sentences_of, tokens_of
from structsvm.io.splitting_rules import rules_for
from structsvm.solvers.run import Settings
from structsvm.structures.chain import Chain
from structsvm.training.data import Data
from structsvm.training.examples import Examples
from structsvm.training.stages import Stage

Result = TypeVar("Result")

_RUN = re.compile(r"\S+")
_SENTENCES_IN_A_ROW, _CHARACTERS_AT_A_TIME = 8, 1 << 16
_CONTEXT = 200  # characters on each side of a piece of a long paragraph
_FEW_SENTENCES = 5000
_STAGE = Stage("splitter", C=0.05, tol=0.1)
_DENSE_STAGE = Stage("splitter", C=0.1, tol=0.1)
_STARTS = 4  # is added to the label of a word's first character, in a script without spaces


@dataclass(frozen=True)
class Splitter:
    #: None if the treebank does not show which of its tokens touch.
    model: Model | None
    multiwords: Multiwords
    #: Whether a word may hold a space.
    spaced: bool
    #: Whether the model reads text in its plain spelling, as those of format version 2 do not.
    respells: bool
    #: Hashes of the words that the first training set had in lower case.
    lower_case: Array

    @classmethod
    def trained(cls, treebank: Data[Examples], settings: Settings, earlier: Self | None = None) -> Self | None:
        """Learn from the trees that have their tokens, going on from any `earlier`. Return that if none has."""
        if not any(treebank.gather(_has_tokens)):
            return earlier
        multiwords = Multiwords.trained(treebank, settings, earlier.multiwords if earlier else None)
        if earlier is None:
            earlier = cls(None, multiwords, False, True, np.unique(np.concatenate(treebank.gather(_lower_case))))
        model, spaced = earlier.model, earlier.spaced or any(treebank.gather(_has_spaced_words))
        if any(treebank.gather(_shows_spacing)):
            is_dense = _lacks_spaces(treebank) if model is None else max(model.structure.labels_) >= _STARTS
            is_small = sum(treebank.gather(len)) < _FEW_SENTENCES
            examples = treebank.map(_characters, earlier.respells, earlier.lower_case, is_dense, is_small)
            model = (_DENSE_STAGE if is_dense else _STAGE).model(examples, Chain(fit_intercept=False), settings, model)
        return dataclasses.replace(earlier, model=model, multiwords=multiwords, spaced=spaced)

    def state(self) -> State:
        return vars(self) | {"model": self.model and self.model.state(), "multiwords": self.multiwords.state()}

    @classmethod
    def from_state(cls, state: State) -> Self:
        model = state["model"] and Model.from_state(state["model"])
        if "multiwords" not in state:
            return cls(model, Multiwords(state["expansions"], None), state["spaced"], False, np.empty(0, np.uint64))
        multiwords = Multiwords.from_state(state["multiwords"])
        return cls(model, multiwords, state["spaced"], state["respells"], state["lower_case"])

    def __call__(self, text: str, paragraphs: list[Run]) -> Array:
        """Return what ends at each offset."""
        ends, labels = np.zeros(len(text) + 1, np.int8), self._labels(text, paragraphs)
        for run in _RUN.finditer(text):
            first, last = run.span()
            own = list(islice(labels, last - first))
            is_single_space = text[last : last + 1] == " " and bool(text[last + 1 : last + 2].strip())
            if not (self.spaced and own[-1] == NOTHING and is_single_space):
                own[-1] = max(own[-1], TOKEN)
            ends[first + 1 : last + 1] = own
        return ends

    def _labels(self, text: str, paragraphs: list[Run]) -> Iterator[int]:
        """Yield what ends with each character but the spaces. A long paragraph is read in pieces that overlap."""
        assert self.model is not None
        step = _CHARACTERS_AT_A_TIME
        pieces = [
            (max(first, at - _CONTEXT), at, min(at + step, last), min(at + step + _CONTEXT, last))
            for first, last in paragraphs
            for at in range(first, last, step)
        ]
        for _, group in groupby(pieces, lambda piece: piece[1] // step):
            if batch := [piece for piece in group if not text[piece[1] : piece[2]].isspace()]:
                items = character_items([text[begin:end] for begin, _, _, end in batch], self.lower_case)
                for (begin, first, last, _), labels in zip(batch, self.model.posterior(items).best()):
                    own = labels[_n_filled(text[begin:first]) : _n_filled(text[begin:last])]
                    yield from (np.array(own) % _STARTS).tolist()


def split_text(
    text: str, splitter: Splitter | None, words: Callable[[], frozenset[str] | None], most_words: int, lines: bool
) -> list[Dependencies]:
    """Return the sentences of a text, by a splitter or else by some `words`. A long one is cut, with a warning."""
    with collector_paused():
        if splitter is not None and splitter.model is not None:
            sentences = list(tokens_of(text, splitter, lines, splitter.respells))
        else:
            sentences = list(tokens_of(text, rules_for(words()), lines))
        if splitter is not None:
            sentences = splitter.multiwords.in_text(sentences)
        return sentences_of(text, [piece for tokens in sentences for piece in _pieces(tokens, most_words)])


def over_texts(
    texts: str | Iterable[str],
    split: Callable[[str], list[Dependencies]],
    analyse: Callable[[list[Dependencies], list[str]], Sequence[Result]],
) -> list[Result] | list[list[Result]]:
    """Analyse the sentences of all the texts together. Return a list for each text, or just that of a single one."""
    if isinstance(texts, bytes) or not isinstance(texts, Iterable):
        raise TypeError(f"expected the text as one string, or a list of texts; got {type(texts).__name__}")
    listed = [texts] if isinstance(texts, str) else list(texts)
    for example, text in enumerate(listed):
        if not isinstance(text, str):
            raise ExampleError(example, None, f"expected a text, got {text!r:.60}")
    sentences = list(map(split, listed))
    sources = [text for text, own in zip(listed, sentences) for _ in own]
    results = iter(analyse(list(chain.from_iterable(sentences)), sources))
    found = [list(islice(results, len(own))) for own in sentences]
    return found[0] if isinstance(texts, str) else found


def _pieces(tokens: list[Token], most_words: int) -> Iterator[list[Token]]:
    if (n_words := sum(len(token.words) for token in tokens)) > most_words:
        cause = f"the sentence at character {tokens[0].start} has {n_words:,} words"
        warn(f"{cause}, over the limit of {most_words:,}, so it is cut into pieces")
    first = n_words = 0
    for number, token in enumerate(tokens):
        if n_words and n_words + len(token.words) > most_words:
            yield tokens[first:number]
            first, n_words = number, 0
        n_words += len(token.words)
    yield tokens[first:]


def _n_filled(text: str) -> int:
    return sum(map(len, text.split()))


def _lower_case(treebank: Examples) -> Array:
    return lower_case_words({plain(token.form) for tree in treebank.Y for token in tree.tokens or ()})


def _has_tokens(treebank: Examples) -> bool:
    return any(tree.tokens for tree in treebank.Y)


def _has_spaced_words(treebank: Examples) -> bool:
    return any(" " in plain(token.form) for tree in treebank.Y for token in tree.tokens or ())


def _touch(tokens: Sequence[Token]) -> bool:
    return any(before.end == after.start for before, after in pairwise(tokens))


def _shows_spacing(treebank: Examples) -> bool:
    return any(_touch(tree.tokens or ()) for tree in treebank.Y)


def _count_gaps(treebank: Examples) -> tuple[int, int]:
    """Return the number of places between two tokens, and how many of those have a space."""
    gaps = [before.end < after.start for tree in treebank.Y for before, after in pairwise(tree.tokens or ())]
    return len(gaps), sum(gaps)


def _lacks_spaces(treebank: Data[Examples]) -> bool:
    n_gaps, n_spaces = np.sum(treebank.gather(_count_gaps), axis=0)
    return bool(n_spaces < n_gaps / 3)


def _characters(treebank: Examples, respells: bool, lower_case: Array, is_dense: bool, is_small: bool) -> Examples:
    """Return runs of a few sentences, with what ends at each of their characters."""
    written = [tree.tokens for tree in treebank.Y if tree.tokens and (tree.text or _touch(tree.tokens))]
    if not written:
        return Examples.unweighted([], [])
    if is_small:  # in another order, the same sentences give new examples of where two meet
        written += random.Random(0).sample(written, len(written))
    texts, labels = zip(*(_labelled(tokens, plain if respells else str) for tokens in written))
    if is_dense:
        labels = tuple(
            [end + _STARTS * (before > NOTHING) for before, end in pairwise([TOKEN, *own])] for own in labels
        )
    # In a script without spaces, sentences may touch, or have a line break between them.
    texts = tuple(text + " " * (not is_dense or number % 3 == 0) for number, text in enumerate(texts))
    runs = [slice(first, first + _SENTENCES_IN_A_ROW) for first in range(0, len(texts), _SENTENCES_IN_A_ROW)]
    items = character_items(["".join(texts[run]) for run in runs], lower_case, is_dense)
    return Examples.unweighted(items, [list(chain.from_iterable(labels[run])) for run in runs], treebank.first)


def _labelled(tokens: Sequence[Token], spelled: Callable[[str], str]) -> tuple[str, list[int]]:
    """Return a sentence's text, and what ends with each character but the spaces."""
    text, labels, done = [], list[int](), tokens[0].start
    for form, start, end, words in tokens:
        text.append(" " * (start > done))
        for word in filter(str.strip, map(spelled, words if "".join(words) == form else [form])):
            text.append(word)
            labels += [NOTHING] * (_n_filled(word) - 1) + [WORD]
        labels[-1], done = TOKEN, end
    labels[-1] = SENTENCE
    return "".join(text), labels
