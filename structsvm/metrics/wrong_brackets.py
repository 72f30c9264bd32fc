"""The brackets that a constituency parser got wrong. It is apart from `mistakes.py` as NLTK is slow to import."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from nltk.tree import Tree

from structsvm.docstrings import documented
from structsvm.io.cleaning import clean_tree
from structsvm.io.phrases import brackets_of
from structsvm.metrics.mistakes import paired
from structsvm.terms import SCORING

Bracket = tuple[str, int, int]


class BracketMistake(NamedTuple):
    """A wrong parse. A bracket is `(label, start, end)` over `words[start:end]`, from left to right, wider first."""

    example: int
    words: list[str]
    missed: list[Bracket]
    extra: list[Bracket]


@documented(SCORING)
def bracket_mistakes(gold: Iterable[Tree], parsed: Iterable[Tree | None]) -> list[BracketMistake]:
    """Return each parse that lacks a bracket of its gold tree, or has one more. A failed parse, None, lacks them all.

    Traces, function tags and an outer ROOT or TOP are removed first. Unlike EVALB's, these brackets count punctuation.
    """
    if isinstance(gold, Tree | str) or isinstance(parsed, Tree | str):
        raise TypeError("gold and parsed must be lists of trees; use [tree] for one, or read_trees(path) for a file")
    mistakes = []
    for example, (gold_tree, parse) in enumerate(paired(gold, parsed, "trees")):
        words, truth = _contents(gold_tree)
        parsed_words, guess = _contents(parse)
        # A wrong tag can make a word look like a trace, so the parse's own leaves may be what matches.
        if parse and parsed_words and len(words) not in (len(parsed_words), len(parse.leaves())):
            raise ValueError(f"tree {example} has {len(words)} words, but its parse has {len(parsed_words)}")
        if truth != guess:
            mistakes.append(BracketMistake(example, words, _in_order(truth - guess), _in_order(guess - truth)))
    return mistakes


def _contents(tree: Tree | None) -> tuple[list[str], Counter[Bracket]]:
    cleaned = None if tree is None else clean_tree(tree)
    if cleaned is None:
        return [], Counter()
    return cleaned.leaves(), Counter(brackets_of(cleaned))


def _in_order(brackets: Counter[Bracket]) -> list[Bracket]:
    return sorted(brackets.elements(), key=lambda bracket: (bracket[1], -bracket[2]))
