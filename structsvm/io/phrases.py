"""The phrases of a tree, as labelled spans of its words."""

from typing import Any

from nltk import Tree

ROOT_LABELS = ("", "ROOT", "TOP")

Chains = dict[tuple[int, int], tuple[str, ...]]


def chains_of(tree: Tree, tags: bool = False) -> Chains:
    """Return the labels, top down, over each `(start, end)` that has a node. An outer ROOT is left out."""
    chains: Chains = {}
    pending: list[tuple[Any, int | None]] = [(tree, None)]
    position = 0
    while pending:
        node, start = pending.pop()
        if not isinstance(node, Tree):
            position += 1
        elif start is None:
            pending += [(node, position), *((child, None) for child in reversed(node))]
        elif (
            start < position
            and node.label() not in ROOT_LABELS
            and (tags or len(node) > 1 or isinstance(node[0], Tree))
        ):
            chains[start, position] = (node.label(), *chains.get((start, position), ()))
    return chains


def brackets_of(tree: Tree) -> list[tuple[str, int, int]]:
    """Return the label, start and end of each phrase, from the bottom up. Unlike EVALB's, these count punctuation."""
    return [(label, *span) for span, labels in chains_of(tree).items() for label in reversed(labels)]
