"""Bracket scores as a parser reports them."""

from collections.abc import Sequence
from typing import Any

from nltk import Tree

from structsvm.metrics.brackets import BracketScores, evalb
from structsvm.parsing.induced import ROOT_LABELS


def bracket_scores(gold: Sequence[Tree], parsed: Sequence[Tree | None], count_failures: bool) -> BracketScores:
    """EVALB counts an outer bracket unless it is TOP, and a parser gets that one for nothing."""

    def under_top(tree: Any) -> Any:
        return Tree("TOP", list(tree)) if isinstance(tree, Tree) and tree.label() in ROOT_LABELS else tree

    return evalb(map(under_top, gold), map(under_top, parsed), count_failures=count_failures)
