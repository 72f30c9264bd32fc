"""The checked forms of the trees and sentences that a dependency parser is given."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice, repeat
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from structsvm.arrays import Input, Ints, offsets
from structsvm.core.examples import as_examples, paired_examples
from structsvm.errors import ExampleError
from structsvm.estimators.dependency_stages import COLUMNS, TokenRow
from structsvm.features.tokens import as_tuples
from structsvm.io.dependencies import OTHER_COLUMNS, Dependencies
from structsvm.io.reader import listed
from structsvm.structures.heads import check_lengths, checked_heads, nearest_projective
from structsvm.training.examples import Examples


def as_treebank(X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Examples:
    """The trees are both the inputs and the outputs."""
    if isinstance(X, Dependencies | str):
        raise TypeError("expected a list of Dependencies: use [tree] for one, or read_dependencies(path) for a file")
    trees = list(as_examples(X, "X") if y is None else paired_examples(X, y)[1])
    if not trees:
        raise ValueError("the treebank is empty")
    _check_trees(trees)
    return Examples.of(trees, trees, sample_weight)


def _check_trees(trees: Sequence[Any]) -> None:
    for example, tree in enumerate(trees):
        if not isinstance(tree, Dependencies) or not (tree.tags and tree.heads and tree.relations):
            raise ExampleError(example, None, f"expected Dependencies with tags, heads and relations, got {tree!r:.80}")
    check_lengths(trees, 0)


def raw_text_of(trees: Sequence[Dependencies]) -> str:
    """Join the texts of some trees, with an empty line before each that starts a paragraph."""
    for example, tree in enumerate(trees):
        if not tree.text:
            raise ExampleError(example, None, "the sentence has no `# text` line")
        if "".join(tree.text.split()) != "".join("".join(token.form for token in tree.surface()).split()):
            raise ExampleError(example, None, "its `# text` line does not spell its words")
    return "".join(("\n\n" if tree.starts_paragraph else " ") + str(tree.text) for tree in trees).lstrip()


def _true_heads(trees: Examples) -> tuple[Ints, Ints]:
    """Return the checked heads end to end, and the sentences' offsets."""
    lengths = np.array(list(map(len, trees.Y)))
    return checked_heads([tree.heads for tree in trees.Y], lengths), offsets(lengths)


def checked_columns(trees: Examples) -> tuple[set[str], set[str]]:
    """Check some training trees. Return the names of their other columns, and of those that are not all blank."""
    _check_trees(trees.Y)
    _true_heads(trees)
    filled = {name for tree in trees.Y for name, values in tree.columns.items() if set(values) != {"_"}}
    return filled.union(trees.Y[0].columns), filled


def count_crossing(trees: Examples) -> tuple[int, int]:
    """Return how many heads would change if no arcs could cross, and the number of words."""
    heads, starts = _true_heads(trees)
    return int(((nearest_projective(heads, starts) != heads) & (heads >= 0)).sum()), len(heads)


def as_sentences(X: Sequence[Input], keep_tags: bool) -> tuple[list[Dependencies], bool]:
    """Return the sentences, and whether to keep their tags, as those of (word, tag) pairs always are."""
    sentences, width = [], 0
    for example, x in enumerate(X):
        if not isinstance(x, Dependencies):
            columns = list(map(list, zip(*as_tuples(x, width, example))))
            width = len(columns) or width
            if width > 2:
                cause = "a token is a word or a (word, tag) pair; give other columns in Dependencies"
                raise ExampleError(example, None, cause)
            x = Dependencies(columns[0] if columns else [], columns[1] if columns[1:] else None)
        sentences.append(x)
    keep_tags = keep_tags or width == 2
    for example, each in enumerate(sentences):
        if keep_tags and each.words and each.tags is None:
            raise ExampleError(example, None, "its tags are to be kept, but not every word has one")
    check_lengths(sentences, 0)
    return sentences, keep_tags


def kept_columns(keep_columns: bool | str | Iterable[str]) -> list[str]:
    if isinstance(keep_columns, bool):
        return list(OTHER_COLUMNS) * keep_columns
    names = [str(name).lower() for name in listed(keep_columns)]
    if strays := set(names).difference(OTHER_COLUMNS):
        raise ValueError(
            f"the columns to keep are among lemma, xpos and feats, got {min(strays)!r}; UPOS has keep_tags"
        )
    return names


def with_columns(
    tokens: list[TokenRow], columns: Iterable[Mapping[str, list[str]]], wanted: list[str] | None, first: int = 0
) -> list[TokenRow]:
    """Return the tokens with just the columns that a structure wants, given the other columns of each sentence."""
    if wanted is None:  # a network reads only the words
        return [[token[:2] for token in own] for own in tokens]
    names, widened = wanted[len(COLUMNS) :], []
    for example, (own, others) in enumerate(zip(tokens, columns if names else repeat({})), first):
        if own and (missing := [name for name in names if name not in others]):
            cause = f"the model's templates read the column {missing[0]}, which this sentence lacks"
            raise ExampleError(example, None, cause)
        widened.append(list(zip(*islice(zip(*own), len(COLUMNS)), *(others.get(name, ()) for name in names))))
    return widened
