"""Binarisation and unary collapsing, and their exact undoing.

In a binarised tree each node has two subtrees or one word, and its label is one symbol:

    NP            an ordinary node
    S+VP          a chain of single children, top down; over a word, the chain ends in the tag
    @NP           part of an NP's children; with a Markov order, `@NP<DT<JJ` names the children just before
    NP^S          an NP under an S, with parent annotation
    @             a word that had no node of its own

A backslash escapes any of these marks within a label.
"""

import re
from functools import lru_cache
from typing import Any, NamedTuple

from nltk import Tree

from structsvm.docstrings import documented
from structsvm.terms import PARSING

_MARKS = re.compile(r"[\\+@<^]")
_TOKENS = re.compile(r"([+@<^]?)((?:\\.|[^\\+@<^])*)", re.DOTALL)


class Symbol(NamedTuple):
    labels: tuple[str, ...]  # the nodes that it stands for, top down
    part_of: str | None  # if it stands for none: the node whose children it groups


@documented(PARSING)
def binarise(tree: Tree, markov_order: int = 0, parent_annotation: bool = False, direction: str = "right") -> Tree:
    """Return the tree in Chomsky normal form. `unbinarise` restores it exactly.

    Parameters
    ----------
    tree : Tree
        Any tree.
    direction : {"right", "left"}
        The side from which children are grouped. "right" gives `(A B (@A C D))`.
    """
    built: list[Tree] = []
    for symbol, words in reversed(binary_nodes(tree, markov_order, parent_annotation, direction)):
        built.append(Tree(symbol, words or [built.pop(), built.pop()]))
    return built[0]


class _Rest(NamedTuple):
    """The children of a node from one on, in the order in which they are split off."""

    children: list[Any]
    first: int


def binary_nodes(
    tree: Tree, markov_order: int = 0, parent_annotation: bool = False, direction: str = "right"
) -> list[tuple[str, list[Any]]]:
    """Return the nodes of `binarise`, parents first and left before right. Each is a symbol with one word or none."""
    _check_tree(tree)
    if direction not in ("left", "right"):
        raise ValueError(f"direction must be 'left' or 'right', got {direction!r}")
    if not isinstance(markov_order, int) or markov_order < 0:
        raise ValueError(f"markov_order must be an integer, at least 0, got {markov_order!r}")
    found: list[tuple[str, list[Any]]] = []
    pending: list[tuple[Any, str | None]] = [(tree, None)]
    while pending:
        node, parent = pending.pop()
        if isinstance(node, Tree):
            chain, children = _unary_chain(node)
            annotated = parent_annotation and parent is not None and len(children) + len(chain) > 2
            symbol = "+".join(chain) + (f"^{parent}" if annotated else "")
            children, first, parent = children if direction == "right" else children[::-1], 0, chain[-1]
        elif isinstance(node, _Rest):
            children, first = node
            history = [f"<{_escape(each)}" for each in children[max(0, first - markov_order) : first]]
            symbol = f"@{parent}{''.join(history)}"
        else:
            symbol, children = "@", [node]
        found.append((symbol, children if len(children) == 1 else []))
        if len(children) > 1:
            near = children[first], parent
            far = children[-1] if first + 2 == len(children) else _Rest(children, first + 1), parent
            pending += (far, near) if direction == "right" else (near, far)
    return found


def _unary_chain(node: Tree) -> tuple[list[str], list[Any]]:
    """Return the labels from a node down through its single children, and the children of the last."""
    chain, children = [_escape(node)], list(node)
    while len(children) == 1 and isinstance(children[0], Tree):
        node = children[0]
        chain.append(_escape(node))
        children = list(node)
    if not children:
        raise ValueError(f"node {node.label()!r} has no children")
    return chain, children


@documented()
def unbinarise(tree: Tree) -> Tree:
    """Undo `binarise`.

    Parameters
    ----------
    tree : Tree
        A result of `binarise`.
    """
    _check_tree(tree)
    if not read_symbol(tree.label()).labels:
        raise ValueError(f"the root {tree.label()!r} is only part of a node: pass the whole binarised tree")
    root: list[Any] = []
    pending = [(tree, root)]
    while pending:
        node, siblings = pending.pop()
        if not isinstance(node, Tree):
            siblings.append(node)
            continue
        children = open_nodes(read_symbol(node.label()).labels, siblings)
        pending += [(child, children) for child in reversed(node)]
    return root[0]


def open_nodes(labels: tuple[str, ...], siblings: list[Any]) -> list[Any]:
    """Append a chain of new nodes to `siblings`, and return the list that its children go in."""
    for label in labels:
        node = Tree(label, [])
        siblings.append(node)
        siblings = node
    return siblings


@lru_cache(maxsize=1 << 16)
def read_symbol(symbol: str) -> Symbol:
    tokens = [(m[1], re.sub(r"\\(.)", r"\1", m[2])) for m in _TOKENS.finditer(symbol) if m[0]]
    if symbol.startswith("@"):
        return Symbol((), tokens[0][1])
    unlabelled = ("",) if not tokens or tokens[0][0] else ()
    return Symbol(unlabelled + tuple(text for mark, text in tokens if mark in ("", "+")), None)


def _check_tree(tree: Any) -> None:
    if not isinstance(tree, Tree):
        raise ValueError(f"expected an nltk.Tree, got {type(tree).__name__}")


def _escape(node: Any) -> str:
    label = node.label() if isinstance(node, Tree) else ""
    if not isinstance(label, str):
        raise ValueError(f"a node's label must be a string, got {label!r}")
    return label if label.isalnum() else _MARKS.sub(r"\\\g<0>", label)
