"""Bracket scores as a parser reports them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from nltk import Tree

from structsvm.arrays import Floats
from structsvm.io.cleaning import clean_tree
from structsvm.io.phrases import ROOT_LABELS
from structsvm.io.trees import with_escaped_brackets
from structsvm.metrics.brackets import BracketScores, evalb


def bracket_scores(
    gold: Sequence[Tree], parsed: Sequence[Tree | None], count_failures: bool = False, gold_punctuation: bool = False
) -> BracketScores:
    """Score every sentence. A mark that a parser mistags would make EVALB leave its sentence out.

    So the gold tags say what is punctuation. With `count_failures` alone, each tree's own do, and such a sentence
    counts against recall. The outer bracket never counts, as a parser gets that one for nothing.
    """

    def under_top(tree: Any) -> Any:
        if not isinstance(tree, Tree):
            return tree
        tree = with_escaped_brackets(tree)
        return Tree("TOP", list(tree)) if tree.label() in ROOT_LABELS else tree

    # EVALB knows only the Penn Treebank's empty elements.
    gold = [(isinstance(tree, Tree) and clean_tree(tree, function_tags=False)) or tree for tree in gold]
    options = {"count_failures": True, "gold_punctuation": gold_punctuation or not count_failures}
    return evalb(map(under_top, gold), map(under_top, parsed), **options)


def weighted_f1(gold: Sequence[Any], parsed: Sequence[Any], sample_weight: Floats) -> float:
    """Return the bracket F1, from 0 to 1."""
    rows = bracket_scores(gold, parsed).sentences
    matched, total = sample_weight @ np.array([(2 * row.n_matched, row.n_gold + row.n_parsed) for row in rows])
    return float(matched / total) if total else 0.0
