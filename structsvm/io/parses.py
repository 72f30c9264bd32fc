"""A parser's output, lined up with the gold trees."""

import os
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from nltk.tree import Tree

from structsvm.docstrings import documented
from structsvm.io.atomic import PathLike
from structsvm.io.cleaning import clean_tree
from structsvm.io.messages import FormatError
from structsvm.io.reader import Line
from structsvm.io.text import read_lines
from structsvm.io.trees import numbered_trees, read_trees
from structsvm.terms import FILES


class _Slot(NamedTuple):
    """A tree, or a blank line that may stand for a failed parse."""

    line: int
    tree: Tree | None


@documented(FILES)
def read_parses(
    path: PathLike, gold: Sequence[Tree], *, encoding: str | None = None, lemmas: bool | None = None
) -> list[Tree | None]:
    """Return one parse for each gold tree, from a file, a folder, or `-` for standard input.

    If a file of one tree a line has too few trees, its blank lines are failed parses, and become None. A file that
    cannot be lined up with the gold trees raises a `FormatError`.

    Parameters
    ----------
    gold : list of Tree
        The true trees, with which the parses are lined up.
    """
    if str(path) != "-" and os.path.isdir(path):
        return list(read_trees(path, encoding=encoding, lemmas=lemmas))
    lines = list(read_lines(path, encoding))
    trees = _trees(path, lines, lemmas)
    if len(trees) == len(gold):
        return [slot.tree for slot in trees]
    if _is_one_tree_a_line(lines, trees):
        slots = _with_blank_lines(lines, trees, len(gold))
        if len(slots) == len(gold):
            _check_alignment(path, slots, gold)
            return [slot.tree for slot in slots]
    raise _wrong_count(path, trees, len(gold))


def _trees(path: PathLike, lines: list[Line], lemmas: bool | None) -> list[_Slot]:
    trees = []
    for line, tree in numbered_trees(path, lines, lemmas):
        if isinstance(tree, FormatError):
            raise tree
        trees.append(_Slot(line, tree))
    return trees


def _is_one_tree_a_line(lines: list[Line], trees: list[_Slot]) -> bool:
    starts = {slot.line for slot in trees}
    first_lines = [text for line, text in lines if line in starts]
    return len(starts) == len(trees) and all(text.count("(") == text.count(")") for text in first_lines)


def _with_blank_lines(lines: list[Line], trees: list[_Slot], n_gold: int) -> list[_Slot]:
    """Return each tree and blank line in order, without the blank lines at the end that no gold tree needs."""
    blanks = [_Slot(line, None) for line, text in lines if not text.strip()]
    slots = sorted(trees + blanks, key=lambda slot: slot.line)
    while len(slots) > n_gold and slots[-1].tree is None:
        slots.pop()
    return slots


def _check_alignment(path: PathLike, slots: list[_Slot], gold: Sequence[Tree]) -> None:
    """A stray blank line and a missing one can cancel in the count. The words show when they have."""
    sentences = [_words(tree) for tree in gold]
    positions = {words: position for position, words in enumerate(sentences, 1) if words}
    for position, (slot, expected) in enumerate(zip(slots, sentences), 1):
        words = () if slot.tree is None else _words(slot.tree)
        if words != expected and words in positions:
            cause = (
                f"with blank lines as failed parses this is parse {position}, but its words are those of gold tree "
                f"{positions[words]}; write (()) for each failed parse"
            )
            raise FormatError(path, slot.line, cause)


def _words(tree: Tree) -> tuple[str, ...]:
    cleaned = clean_tree(tree)
    return tuple(cleaned.leaves()) if cleaned else ()


def _wrong_count(path: PathLike, trees: list[_Slot], n_gold: int) -> FormatError:
    cause = f"the numbers of trees differ: {n_gold:,} gold and {len(trees):,} parsed"
    if len(trees) < n_gold:
        advice = "write (()) for each failed parse, or one tree a line with blank lines only for failures"
        return FormatError(path, None, f"{cause}; {advice}")
    counts = Counter(slot.line for slot in trees)
    crowded = [line for line, count in counts.items() if count > 1]
    if crowded:
        advice = f"this line has {counts[crowded[0]]}, so if they are one parse, give it a root"
        return FormatError(path, crowded[0], f"{cause}; {advice}")
    return FormatError(path, None, cause)
