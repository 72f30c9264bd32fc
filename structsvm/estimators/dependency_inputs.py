"""The checked forms of the trees and sentences that a dependency parser is given."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from structsvm.arrays import Input, Ints, offsets
from structsvm.core.examples import as_examples, paired_examples
from structsvm.errors import ExampleError
from structsvm.estimators.dependency_stages import COLUMNS, TokenRow
from structsvm.features.tokens import as_tuples
from structsvm.io.dependencies import Dependencies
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


def _true_heads(trees: Examples) -> tuple[Ints, Ints]:
    """Return the checked heads end to end, and the sentences' offsets."""
    lengths = np.array(list(map(len, trees.Y)))
    return checked_heads([tree.heads for tree in trees.Y], lengths), offsets(lengths)


def checked_columns(trees: Examples) -> list[str]:
    """Check some training trees, and return the names of the first one's other columns."""
    _check_trees(trees.Y)
    _true_heads(trees)
    return list(trees.Y[0].columns)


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


def with_columns(
    tokens: list[TokenRow], sentences: Sequence[Dependencies], columns: list[str] | None, first: int = 0
) -> list[TokenRow]:
    """Add the columns that the user's templates read."""
    names = (columns or [])[len(COLUMNS) :]
    if not names:
        return tokens
    for example, sentence in enumerate(sentences, first):
        missing = [name for name in names if name not in sentence.columns]
        if missing and sentence.words:
            cause = f"the model's templates read the column {missing[0]}, which this sentence lacks"
            raise ExampleError(example, None, cause)

    def widened(own: TokenRow, sentence: Dependencies) -> TokenRow:
        more = zip(*(sentence.columns.get(name, ()) for name in names))
        return [(*token, *others) for token, others in zip(own, more)]

    return list(map(widened, tokens, sentences))
