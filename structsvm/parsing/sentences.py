"""A sentence as the parser takes it."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from nltk import Tree

from structsvm.io.cleaning import clean_tree
from structsvm.io.trees import check_writable_words
from structsvm.parsing.cnf import check_length


class Sentence(NamedTuple):
    words: Sequence[str]
    tags: Sequence[str] | None = None
    #: For each word, the tags that the parse may choose, best first, each with how far it trails the best.
    #: Without these, it must use the given tags.
    choices: Sequence[Sequence[tuple[str, float]]] | None = None


def as_sentence(x: Any) -> Sentence:
    """Take a list of words, or of (word, tag) pairs."""
    if isinstance(x, Sentence):
        return x
    if isinstance(x, str | Tree) or not isinstance(x, Iterable):
        hint = {str: ": split it into words first", Tree: ": use its leaves()"}.get(type(x), "")
        raise ValueError(f"expected a list of words or of (word, tag) pairs, got {type(x).__name__}{hint}")
    tokens = list(x)
    check_length(len(tokens))
    if all(isinstance(token, str) for token in tokens):
        return Sentence(list(map(str, tokens)))
    for position, token in enumerate(tokens):
        is_pair = type(token) in (tuple, list) and len(token) == 2 and all(isinstance(part, str) for part in token)
        if not (isinstance(token, str) if isinstance(tokens[0], str) else is_pair):
            raise ValueError(f"expected all words or all (word, tag) pairs, got {token!r} at position {position}")
    return Sentence([word for word, _ in tokens], [tag for _, tag in tokens])


def as_sentences(X: Iterable[Any]) -> list[Sentence]:
    return _each("sentence", as_sentence, X)


def writable_sentences(X: Iterable[Any]) -> list[Sentence]:
    """Like `as_sentences`, but refuse a word or a tag that no tree could be written with."""
    sentences = as_sentences(X)
    _each("sentence", lambda sentence: check_writable_words([*sentence.words, *(sentence.tags or ())]), sentences)
    return sentences


def each_tree(function: Callable[[Any], Any], trees: Iterable[Any]) -> list[Any]:
    return _each("tree", function, trees)


def _each(noun: str, function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    """Apply a function to each item, and name the item in any error."""
    results = []
    for index, item in enumerate(items):
        try:
            results.append(function(item))
        except ValueError as error:
            raise ValueError(f"{noun} {index}: {error}") from None
    return results


def sentences_of(trees: Iterable[Any]) -> list[Sentence]:
    """Return the words and tags of each tree, without its traces."""
    return each_tree(lambda tree: as_sentence(cleaned(tree).pos()), trees)


class _Cleaned(Tree):
    """The root of a tree that `cleaned` need not look at again. It is never handed to a user."""


def cleaned_once(tree: Any) -> Tree:
    """Like `cleaned`, for a training tree, which is cleaned by each step that reads it."""
    result = cleaned(tree)
    return _Cleaned(result.label(), result)


def cleaned(tree: Any) -> Tree:
    if type(tree) is _Cleaned:
        return Tree(tree.label(), tree)
    if not isinstance(tree, Tree):
        raise ValueError(f"expected an nltk.Tree, got {type(tree).__name__}")
    if (result := clean_tree(tree)) is None:
        raise ValueError("it has no words")
    if strays := [leaf for leaf in result.leaves() if not isinstance(leaf, str)]:
        raise ValueError(f"its leaves must be words, each under its tag, got {strays[0]!r}")
    return result
