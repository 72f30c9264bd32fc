"""Splitting raw text into sentences, tokens and words, by a chain over its characters."""

import re
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, groupby
from typing import Any, Self

import numpy as np

from structsvm.arrays import Array, State
from structsvm.core.model import Model
from structsvm.errors import warn
from structsvm.features.templates import Items, code
from structsvm.features.word_shapes import shape
from structsvm.io.collector import collector_paused
from structsvm.io.dependencies import Dependencies, Token
from structsvm.io.raw_text import paragraphs, sentence_of_tokens, split_by_rules
from structsvm.solvers.run import Settings
from structsvm.structures.chain import Chain
from structsvm.structures.heads import MAX_WORDS
from structsvm.training.data import Data
from structsvm.training.examples import Examples
from structsvm.training.stages import Stage

# What ends with a character. Spaces are no items, but each character knows whether one follows it.
_NOTHING, _WORD, _TOKEN, _SENTENCE = range(4)
_RUN, _NO_LETTER = re.compile(r"\S+"), re.compile(r"\W")
_REACH = 12  # characters of a run, on each side
_ATTRIBUTES = ("word", "kind", "left", "left_shape", "letters", "right", "right_shape", "letters_ahead")
_LISTED = """
    word[s]; word[s] word[s+1]; word[s-1] word[s] word[s+1]; word[s] word[s+1] word[s+2]; word[s-1] word[s]
    word[s+1] word[s+2] kind[s]; word[s-2] word[s-1] word[s] kind[s+1]; kind[s-1] kind[s] kind[s+1] kind[s+2]
    kind[s-3] kind[s-2] kind[s-1] kind[s] kind[s+1]; left[s] kind[s+1]; right[s+1] kind[s] kind[s+1]; left[s] right[s+1]
    left_shape[s] right_shape[s+1]; letters[s] kind[s] word[s+1]; letters[s-1] word[s] kind[s+1]
    word[s] letters_ahead[s+1] kind[s+1]; letters[s] word[s+1] letters_ahead[s+2]; letters[s] letters_ahead[s+1] kind[s]
    left_shape[s] kind[s] right[s+1]; left[s] right_shape[s+1]; word[s] before[s] kind[s+1]
    kind[s] right[s+1] after[s+1]
"""
_TEMPLATES = [each.strip() for each in re.split("[;\n]", _LISTED.strip())]
_SENTENCES_IN_A_ROW, _CHARACTERS_AT_A_TIME = 8, 1 << 16


_CONTEXT = 200  # characters on each side of a piece of a long paragraph
_LONGEST_KEPT = 50  # characters of a run whose attributes are worth keeping
_STAGE = Stage("splitter", C=0.1, tol=0.15)


@dataclass(frozen=True)
class Splitter:
    """`expansions` has the words of the tokens that they do not spell. `spaced` says that a word may hold a space."""

    model: Model
    expansions: dict[str, list[str]]
    spaced: bool

    @classmethod
    def trained(cls, treebank: Data[Examples], settings: Settings, earlier: Self | None = None) -> Self | None:
        """Learn from the trees that have their text, going on from any `earlier`. Return that if none has."""
        readings = sum(treebank.gather(_readings), Counter[tuple[str, tuple[str, ...]]]())
        if not readings:
            return earlier
        start = None if earlier is None else earlier.model
        model = _STAGE.model(treebank.map(_characters), Chain(fit_intercept=False), settings, start)
        commonest: dict[str, tuple[str, ...]] = {}
        for (form, words), _ in readings.most_common():
            commonest.setdefault(form, words)
        expansions = {form: list(words) for form, words in commonest.items() if words}
        spaced = any(len(form.split()) > 1 for form in commonest)
        if earlier is None:
            return cls(model, expansions, spaced)
        return cls(model, earlier.expansions | expansions, earlier.spaced or spaced)

    def state(self) -> State:
        return vars(self) | {"model": self.model.state()}

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(Model.from_state(state["model"]), state["expansions"], state["spaced"])

    def split(self, text: str) -> Iterator[Dependencies]:
        found = paragraphs(text)
        labels = self._labels(text, found)
        for first, last in found:
            yield from self._sentences(text, first, last, labels)

    def _labels(self, text: str, found: list[tuple[int, int]]) -> Iterator[int]:
        """Yield what ends with each character but the spaces. A long paragraph is read in pieces that overlap."""
        pieces = [
            (
                max(first, at - _CONTEXT),
                at,
                min(at + _CHARACTERS_AT_A_TIME, last),
                min(at + _CHARACTERS_AT_A_TIME + _CONTEXT, last),
            )
            for first, last in found
            for at in range(first, last, _CHARACTERS_AT_A_TIME)
        ]
        for _, group in groupby(pieces, lambda piece: piece[1] // _CHARACTERS_AT_A_TIME):
            if batch := [piece for piece in group if not text[piece[1] : piece[2]].isspace()]:
                predicted = self.model.posterior(_items([text[begin:end] for begin, _, _, end in batch])).best()
                for (begin, first, last, _), labels in zip(batch, predicted):
                    yield from labels[_n_filled(text[begin:first]) : _n_filled(text[begin:last])]

    def _sentences(self, text: str, first: int, last: int, labels: Iterator[int]) -> Iterator[Dependencies]:
        tokens, cuts = list[Token](), list[int]()
        for run in _RUN.finditer(text, first, last):
            cuts = cuts or [run.start()]
            for end, label in zip(range(run.start() + 1, run.end() + 1), labels):
                if end == last:
                    label = _SENTENCE
                elif end == run.end() and not self._goes_on(text, end, label):
                    label = max(label, _TOKEN)
                if label >= _WORD:
                    cuts.append(end)
                if label >= _TOKEN:
                    form, words = text[cuts[0] : end], [text[a:b] for a, b in zip(cuts, cuts[1:])]
                    tokens.append(Token(form, cuts[0], end, tuple(self.expansions.get(form, words))))
                    cuts = [end] * (end < run.end())
                if label == _SENTENCE:
                    yield sentence_of_tokens(text, tokens)
                    tokens = []

    def _goes_on(self, text: str, end: int, label: int) -> bool:
        """Say whether a word goes on across the single space at `end`."""
        is_single_space = text[end : end + 1] == " " and bool(text[end + 1 : end + 2].strip())
        return self.spaced and label == _NOTHING and is_single_space


def split_text(text: str, splitter: Splitter | None, most_words: int = MAX_WORDS) -> list[Dependencies]:
    """Return the sentences of a text, by a model's splitter or else by NLTK. A long one is cut, with a warning."""
    found = []
    with collector_paused():
        for sentence in split_by_rules(text) if splitter is None else splitter.split(text):
            if len(sentence) <= most_words:
                found.append(sentence)
                continue
            tokens = sentence.surface()
            cause = f"the sentence at character {tokens[0].start} has {len(sentence):,} words"
            warn(f"{cause}, over the limit of {most_words:,}, so it is cut into pieces")
            found += [sentence_of_tokens(text, piece) for piece in _pieces(tokens, most_words)]
    return found


def _pieces(tokens: list[Token], most_words: int) -> Iterator[list[Token]]:
    first = n_words = 0
    for number, token in enumerate(tokens):
        if n_words and n_words + len(token.words) > most_words:
            yield tokens[first:number]
            first, n_words = number, 0
        n_words += len(token.words)
    yield tokens[first:]


def _n_filled(text: str) -> int:
    return sum(map(len, text.split()))


def _written(treebank: Examples) -> list[list[Token]]:
    return [tree.tokens for tree in treebank.Y if tree.text and tree.tokens]


def _is_spelled(token: Token) -> bool:
    return len(token.words) == 1 or "".join(token.words) == token.form


def _readings(treebank: Examples) -> Counter[tuple[str, tuple[str, ...]]]:
    """Count each token with its words, or with none if it spells them."""
    tokens = chain.from_iterable(_written(treebank))
    return Counter((token.form, () if _is_spelled(token) else tuple(token.words)) for token in tokens)


def _characters(treebank: Examples) -> Examples:
    """Return runs of a few sentences, with what ends at each of their characters."""
    texts, labels = [], []
    for tokens in _written(treebank):
        gaps = [after.start > token.end for token, after in zip(tokens, tokens[1:])]
        texts.append("".join(token.form + " " * gap for token, gap in zip(tokens, [*gaps, False])))
        labels.append(_ends(tokens))
    if not texts:
        return Examples.unweighted([], [])
    has_spaces = sum(text.count(" ") for text in texts) > sum(map(len, labels)) / 50  # some scripts have none
    runs = [slice(first, first + _SENTENCES_IN_A_ROW) for first in range(0, len(texts), _SENTENCES_IN_A_ROW)]
    joined = [(" " if has_spaces else "").join(texts[run]) for run in runs]
    return Examples.unweighted(_items(joined), [list(chain.from_iterable(labels[run])) for run in runs], treebank.first)


def _ends(tokens: Sequence[Token]) -> list[int]:
    labels: list[int] = []
    for token in tokens:
        pieces = token.words if _is_spelled(token) and len(token.words) > 1 else [token.form]
        for piece in filter(str.strip, pieces):
            labels += [_NOTHING] * (len("".join(piece.split())) - 1) + [_WORD]
        labels[-1] = _TOKEN
    labels[-1] = _SENTENCE
    return labels


def _items(texts: Sequence[str]) -> Items:
    """`before` and `after` are the runs of characters on either side of a character's own."""
    runs = [text.split() for text in texts]
    flat = [run for each in runs for run in each]
    codes, sizes = (
        np.concatenate([(_kept_codes if len(run) <= _LONGEST_KEPT else _codes)(run) for run in flat]),
        list(map(len, flat)),
    )
    attributes: dict[str, Any] = dict(zip(_ATTRIBUTES, np.ascontiguousarray(codes.T)))
    lower = np.array([0, *(code(run[:_REACH].lower()) for run in flat), 0], np.uint64)
    attributes |= {"before": np.repeat(lower[:-2], sizes), "after": np.repeat(lower[2:], sizes)}
    return Items.of(_TEMPLATES, [sum(map(len, each)) for each in runs], attributes)


def _codes(run: str) -> Array:
    """Return the attributes of each character of a run. Its last character has the space after it as well."""
    rows: list[bytes] = []
    for at in range(len(run)):
        space, left, right = " " * (at == len(run) - 1), run[max(at + 1 - _REACH, 0) : at + 1], run[at : at + _REACH]
        rows += _of_left(left, space), _of_right(right)
    return np.frombuffer(b"".join(rows), np.uint64).reshape(len(run), -1)


@lru_cache(maxsize=1 << 16)
def _of_left(left: str, space: str) -> bytes:
    """Return the attributes that a character and those before it settle."""
    character = left[-1]
    letters = _NO_LETTER.split(left[:-1])[-1] + character
    spaced = character.lower(), shape(character), left.lower(), shape(left[::-1])
    return array("Q", [*(code(each + space) for each in spaced), code(letters.lower())]).tobytes()


@lru_cache(maxsize=1 << 16)
def _of_right(right: str) -> bytes:
    """Return the attributes that a character and those after it settle."""
    letters = right[0] + _NO_LETTER.split(right[1:])[0]
    return array("Q", map(code, (right.lower(), shape(right), letters.lower()))).tobytes()


_kept_codes = lru_cache(maxsize=1 << 15)(_codes)
