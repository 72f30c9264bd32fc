"""From sentences of tokens to named features: a built-in set or the user's own, and any extra ones."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from structsvm.errors import ExampleError
from structsvm.features.name_templates import NameTemplates, Templated
from structsvm.features.named import is_named
from structsvm.features.on_demand import OnDemand
from structsvm.features.treebank_words import treebank_templates
from structsvm.features.words import VERSION, default_templates

PRESETS = ("default", "treebank", "given")


class Survey(NamedTuple):
    """What a training set's tokens are like."""

    words: set[str]
    n_distinct: int
    n_tokens: int
    n_columns: int
    plain: bool  # whether a token is a word, and not a tuple
    others: frozenset[tuple[str, ...]] = (
        frozenset()
    )  # the columns after the word, of up to two tokens that differ in them

    @classmethod
    def merged(cls, parts: Sequence["Survey"]) -> "Survey":
        words, filled = set().union(*(part.words for part in parts)), max(parts, key=lambda part: part.n_columns)
        n_distinct = len(words) or sum(part.n_distinct for part in parts)
        others = frozenset().union(*(part.others for part in parts))
        return cls(words, n_distinct, sum(part.n_tokens for part in parts), filled.n_columns, filled.plain, others)


def survey(X: Sequence[Any], of_words: bool) -> Survey:
    if not of_words:  # only lists of names are counted as equal
        n_tokens = sum(x.shape[0] if hasattr(x, "shape") else len(x) for x in X)
        names = {hash(str(row)) for x in X if isinstance(x, list) for row in x}
        return Survey(set(), len(names) or n_tokens, n_tokens, 0, False)
    words, n_tokens, n_columns, plain = set[str](), 0, 0, False
    others: set[tuple[str, ...]] = set()
    for index, x in enumerate(X):
        if (sentence := as_tuples(x, n_columns, index)) and not n_columns:
            n_columns, plain = len(sentence[0]), isinstance(next(iter(x)), str)
        words.update(map(itemgetter(0), sentence))
        n_tokens += len(sentence)
        if n_columns > 1 and len(others) < 2:
            others.update(token[1:] for token in sentence)
    return Survey(words, len(words), n_tokens, n_columns, plain, frozenset(sorted(others)[:2]))


def as_tuples(sentence: Any, n_columns: int, example: int) -> list[tuple[str, ...]]:
    """Return a checked sentence. With `n_columns=0`, the first token says how many columns there are."""
    if type(sentence) is not list and (isinstance(sentence, str | Mapping) or not hasattr(sentence, "__len__")):
        advice = (
            "; split it into words, and pass [words] for one sentence; or use fit_text or predict_text for raw text"
        )
        hint = advice if isinstance(sentence, str) else ""
        raise ExampleError(example, None, f"expected a list of tokens, got {sentence!r:.60}{hint}")
    sentence = sentence.to_numpy() if hasattr(sentence, "to_numpy") else sentence
    if (kinds := set(map(type, sentence))) == {str} and n_columns <= 1:
        return list(zip(sentence))
    if kinds == {tuple} and set(map(len, sentence)) == {n_columns}:
        with contextlib.suppress(TypeError):
            "".join(chain.from_iterable(sentence))  # the quickest way to see that all are strings
            return list(sentence)
    tokens = [tuple(token) if isinstance(token, tuple | list | np.ndarray) else (token,) for token in sentence]
    for position, token in enumerate(tokens):
        if len(token) != (n_columns := n_columns or len(token) or 1):
            cause = f"expected {n_columns} columns for each token, as in training; got {token!r:.60}"
            raise ExampleError(example, position, cause)
        for column in token:
            if not isinstance(column, str):
                raise ExampleError(example, position, f"a token is a string or a tuple of strings, got {column!r:.60}")
    return tokens


class TokenFeatures(NamedTuple):
    """The user's functions get tokens in the form that they had in training, whichever form is given now."""

    features: str | Callable[[list[Any]], Any]
    extra: list[Callable[[list[Any]], Any]]
    n_columns: int
    plain: bool
    #: Whether the built-in features read each word in its plain spelling.
    respells: bool = True

    @property
    def version(self) -> int:
        return VERSION if self.respells else 1

    def lazily(self, X: Sequence[Any]) -> Sequence[Any]:
        """Return each sentence's features, which are made when they are read: their strings take much memory."""
        if callable(self.features) or self.extra:
            return OnDemand(self._rows, list(enumerate(X)))
        if self.features == "given":
            return X
        return Templated(self._templates(self.n_columns or 1), X, self._tokens)

    def _templates(self, n_columns: int) -> NameTemplates:
        return (default_templates if self.features == "default" else treebank_templates)(n_columns, self.respells)

    def _tokens(self, sentence: Any, example: int) -> list[tuple[str, ...]]:
        return as_tuples(sentence, self.n_columns or 1, example)

    def _rows(self, numbered: tuple[int, Any]) -> Any:
        example, sentence = numbered
        tokens = sentence if self.features == "given" else as_tuples(sentence, self.n_columns, example)
        if not len(tokens):
            return []
        given = [token[0] for token in tokens] if self.plain else tokens
        if callable(self.features):
            rows = _called(self.features, given, example)
        else:
            rows = tokens if self.features == "given" else self._templates(len(tokens[0]))(tokens)
        for index, function in enumerate(self.extra):
            rows = [_joined(row, more, f"extra{index}") for row, more in zip(rows, _called(function, given, example))]
        return rows


def _called(function: Callable[[list[Any]], Any], sentence: list[Any], example: int) -> Any:
    name = getattr(function, "__name__", function)
    try:
        rows = function(list(sentence))
        rows = list(rows) if isinstance(rows, Iterator) else rows
    except ValueError as error:
        raise ExampleError(example, None, f"{name} failed on this sentence: {error}") from error
    if not (isinstance(rows, list | tuple) or getattr(rows, "ndim", 0) == 2):
        found = "one dict" if isinstance(rows, Mapping) else type(rows).__name__
        raise ExampleError(example, None, f"{name} must return a list with the features of each token, not {found}")
    if (n_rows := len(rows) if isinstance(rows, list | tuple) else rows.shape[0]) != len(sentence):
        cause = f"{name} returned {n_rows} rows of features for this sentence of {len(sentence)}"
        raise ExampleError(example, None, cause)
    return rows


def _joined(row: Any, more: Any, name: str) -> Any:
    """Return two rows of features as one. A vector gets a name, and a single string is a feature."""
    more = [more] if isinstance(more, str) else () if more is None else more
    if isinstance(row, list) and isinstance(more, list | tuple) and False not in (is_named(row), is_named(more)):
        return [*row, *more]
    return _as_dict(row, "own") | _as_dict(more, name)


def _as_dict(row: Any, name: str) -> dict[Any, Any]:
    if isinstance(row, Mapping):
        return dict(row)
    if is_named(row) is False:
        return {name: row.toarray().ravel() if hasattr(row, "toarray") else row}
    return dict.fromkeys(sorted(row) if isinstance(row, set | frozenset) else row, 1.0)
