"""Splitting raw text into sentences, tokens and words, by a chain over its characters."""

import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from typing import Any, Self

import numpy as np

from structsvm.arrays import Array
from structsvm.estimators.stage import Items, Stage
from structsvm.features.templates import code
from structsvm.features.word_shapes import shape
from structsvm.io.dependencies import Dependencies, Token
from structsvm.io.raw_text import paragraphs, sentence_of_tokens, split_by_rules
from structsvm.structures.heads import MAX_WORDS

# What ends with a character. Spaces are no items, but each character knows whether one follows it.
_NOTHING, _WORD, _TOKEN, _SENTENCE = range(4)
_RUN = re.compile(r"\S+")
_REACH = 12  # characters of a run, on each side
_ATTRIBUTES = ("word", "kind", "left", "right", "left_shape", "right_shape", "letters", "letters_ahead")
_TEMPLATES = """
    word[s]; word[s] word[s+1]; word[s-1] word[s] word[s+1]; word[s] word[s+1] word[s+2]; word[s-1] word[s]
    word[s+1] word[s+2] kind[s]; word[s-2] word[s-1] word[s] kind[s+1]; kind[s-1] kind[s] kind[s+1] kind[s+2]
    kind[s-3] kind[s-2] kind[s-1] kind[s] kind[s+1]; left[s] kind[s+1]; right[s+1] kind[s] kind[s+1]; left[s] right[s+1]
    left_shape[s] right_shape[s+1]; letters[s] kind[s] word[s+1]; letters[s-1] word[s] kind[s+1]
    word[s] letters_ahead[s+1] kind[s+1]; letters[s] word[s+1] letters_ahead[s+2]; letters[s] letters_ahead[s+1] kind[s]
    left_shape[s] kind[s] right[s+1]; left[s] right_shape[s+1]; word[s] before[s] kind[s+1]
    kind[s] right[s+1] after[s+1]
"""
_SENTENCES_IN_A_ROW, _CHARACTERS_AT_A_TIME = 8, 1 << 16


@dataclass
class Splitter:
    """`expansions` has the words of the tokens that they do not spell. `spaced` says that a word may hold a space."""

    stage: Stage
    expansions: dict[str, list[str]]
    spaced: bool

    @classmethod
    def trained(cls, sentences: Sequence[Dependencies], earlier: Self | None = None, **params: Any) -> Self | None:
        """Learn from the sentences that have their text, going on from any `earlier`. Return that if none has."""
        if not (written := [each.tokens for each in sentences if each.text and each.tokens]):
            return earlier
        texts, labels, readings = [], list[int](), defaultdict[str, Counter[tuple[str, ...]]](Counter)
        for tokens in written:
            gaps = [after.start > token.end for token, after in zip(tokens, tokens[1:])]
            texts.append("".join(token.form + " " * gap for token, gap in zip(tokens, [*gaps, False])))
            for form, _, _, words in tokens:
                spelled = "".join(words) == form or len(words) == 1
                for word in words if spelled and words[1:] else [form]:
                    labels += [*[_NOTHING] * (len("".join(word.split())) - 1), _WORD] if word.strip() else []
                labels[-1] = _TOKEN
                readings[form][() if spelled else words] += 1
            labels[-1] = _SENTENCE
        gap = " " * (sum(text.count(" ") for text in texts) > len(labels) / 50)  # some scripts have no spaces
        joined = [
            gap.join(texts[first : first + _SENTENCES_IN_A_ROW]) for first in range(0, len(texts), _SENTENCES_IN_A_ROW)
        ]
        templates = [each.strip() for each in re.split("[;\n]", _TEMPLATES.strip())]
        expansions = {form: list(words) for form, seen in readings.items() if (words := seen.most_common(1)[0][0])}
        spaced = any(len(form.split()) > 1 for form in readings)
        if earlier is not None:
            stage = earlier.stage.with_more("splitter", _items(joined), labels, **params)
            return cls(stage, earlier.expansions | expansions, earlier.spaced or spaced)
        stage = Stage.trained("splitter", templates, _items(joined), labels, chain=True, C=0.1, tol=0.15, **params)
        return cls(stage, expansions, spaced)

    def split(self, text: str) -> Iterator[Dependencies]:
        batch = []
        for begin, end in (found := paragraphs(text)):
            batch.append((begin, end))
            if end - batch[0][0] > _CHARACTERS_AT_A_TIME or end == found[-1][1]:
                labels = iter(self.stage.predict(_items([text[first:last] for first, last in batch])))
                for first, last in batch:
                    yield from self._sentences(text, first, last, labels)
                batch = []

    def state(self) -> dict[str, Any]:
        return vars(self) | {"stage": self.stage.state()}

    @classmethod
    def from_state(cls, state: dict[str, Any] | None) -> Self | None:
        return None if state is None else cls(Stage.from_state(state["stage"]), state["expansions"], state["spaced"])

    def _sentences(self, text: str, first: int, last: int, labels: Iterator[int]) -> Iterator[Dependencies]:
        tokens, cuts = list[Token](), list[int]()
        for run in _RUN.finditer(text, first, last):
            cuts = cuts or [run.start()]
            for end, label in zip(range(run.start() + 1, run.end() + 1), labels):
                if end == run.end():
                    goes_on = (
                        self.spaced
                        and label == _NOTHING
                        and text[end : end + 1] == " "
                        and text[end + 1 : end + 2].strip()
                    )
                    label = _SENTENCE if end == last else label if goes_on else max(label, _TOKEN)
                if label >= _WORD:
                    cuts.append(end)
                if label >= _TOKEN:
                    form, words = text[cuts[0] : end], [text[a:b] for a, b in zip(cuts, cuts[1:])]
                    tokens.append(Token(form, cuts[0], end, tuple(self.expansions.get(form, words))))
                    cuts = [end] * (end < run.end())
                if label == _SENTENCE:
                    yield sentence_of_tokens(text, tokens)
                    tokens = []


def split_text(text: str, splitter: Splitter | None, most_words: int | None = MAX_WORDS) -> list[Dependencies]:
    """Return the sentences of a text, by a model's splitter or else by NLTK. A long one is cut, with a warning."""
    found = []
    for sentence in split_by_rules(text) if splitter is None else splitter.split(text):
        tokens = sentence.surface()
        if most_words is None or len(sentence) <= most_words:
            found.append(sentence)
            continue
        cause = f"the sentence at character {tokens[0].start} has {len(sentence):,} words"
        warnings.warn(f"{cause}, over the limit of {most_words}, so it is cut into pieces", stacklevel=3)
        while tokens:
            n_fit = max(
                1, sum(total <= most_words for total in accumulate(len(each.words) for each in tokens[:most_words]))
            )
            found.append(sentence_of_tokens(text, tokens[:n_fit]))
            tokens = tokens[n_fit:]
    return found


def _items(texts: Sequence[str]) -> Items:
    """`before` and `after` are the runs of characters on either side of a character's own."""
    runs = [text.split() for text in texts]
    flat = [run for each in runs for run in each]
    codes, sizes = np.concatenate(list(map(_codes, flat))), list(map(len, flat))
    attributes: dict[str, Any] = dict(zip(_ATTRIBUTES, np.ascontiguousarray(codes.T)))
    lower = np.array([0, *(code(run[:_REACH].lower()) for run in flat), 0], np.uint64)
    attributes |= {"before": np.repeat(lower[:-2], sizes), "after": np.repeat(lower[2:], sizes)}
    return Items([sum(map(len, each)) for each in runs], attributes)


@lru_cache(maxsize=1 << 15)
def _codes(run: str) -> Array:
    """Return the attributes of each character of a run. Its last character has the space after it as well."""
    rows = []
    for at, character in enumerate(run):
        space, left, right = " " * (at == len(run) - 1), run[max(at + 1 - _REACH, 0) : at + 1], run[at : at + _REACH]
        letters = re.split(r"\W", left[:-1])[-1] + character, character + re.split(r"\W", right[1:])[0]
        own = character.lower() + space, shape(character) + space, left.lower() + space, right.lower()
        rows.append(list(map(code, [*own, shape(left[::-1]) + space, shape(right), *map(str.lower, letters)])))
    return np.array(rows, np.uint64)
