"""Removing what a treebank records beyond the bare phrase structure: empty elements, markup and function tags."""

import functools
import re
from collections.abc import Collection, Iterator
from typing import Any

from nltk.tree import Tree

from structsvm.docstrings import documented

# The most brackets that may be open at once. NLTK's methods recurse, and Python allows 1,000 frames.
MAX_DEPTH = 300
TOO_DEEP = f"the tree is nested more than {MAX_DEPTH} brackets deep, which is the limit"
TRACE = "-NONE-"

# A category is either set between hyphens, like -LRB-, or ends at the first separator.
_CATEGORY = re.compile(r"-[^-=|]+-|[^-=|]+")
# Treebanks in the style of the Penn historical corpora, and AnCora, put an empty element straight under its phrase.
_EMPTY = re.compile(r"\*(T|ICH|RNR|EXP|PPA|PRO|OP|pro|con|exp|arb|0|\?)\*(-[0-9]+)*|\*-[0-9]+")
_PHRASE = re.compile(r"W[A-Z]*P(-.*)?|(NP|PP|ADJP|ADVP|IP|CP|VP|S|SBAR)[-=].*")
_MARKUP = ("CODE", "ID", "META", "METADATA")  # directly under the outer bracket
_FEATURES = re.compile(r"(?<=.)##.*##$")  # as in `NN##lem=haus##`, of the SPMRL treebanks


def is_preterminal(node: Tree) -> bool:
    """Whether the node is a tag over one word."""
    return len(node) == 1 and not isinstance(node[0], Tree)


def is_markup(tree: Tree) -> bool:
    """Say whether a tree is only a note, such as a page's number, between sentences."""
    return bool(tree) and not tree.label() and all(isinstance(c, Tree) and c.label() in _MARKUP for c in tree)


@documented()
def clean_tree(
    tree: Tree,
    *,
    traces: bool = True,
    function_tags: bool = True,
    drop_labels: Collection[str] = (),
    drop_words: Collection[str] = (),
) -> Tree | None:
    """Return a cleaned copy as a plain `Tree`, or None if nothing is left.

    Parameters
    ----------
    tree : Tree
        Any tree.
    traces : bool
        Remove empty elements, such as the words tagged `-NONE-` and `(NP-SBJ *T*-1)`, and markup, such as `(ID
        1)`. Then remove every constituent that has no words.
    function_tags : bool
        Cut `NP-SBJ-1` and `NP=2` to `NP`, and `ADVP|PRT` to `ADVP`. A part-of-speech tag loses only
        `##features##`, as many tag sets use those other characters.
    drop_labels : collection of str
        More labels whose nodes are to be removed.
    drop_words : collection of str
        More words to remove.
    """
    if not isinstance(tree, Tree):
        raise TypeError(f"expected an nltk.Tree, found {type(tree).__name__}")
    result: list[Tree] = []
    # Each entry is an open node's label, the children still to visit, and the copies of those already seen.
    stack: list[tuple[Any, Iterator[Any], list[Any]]] = [(None, iter([tree]), result)]
    while stack:
        label, children, kept = stack[-1]
        for child in children:
            if not isinstance(child, Tree):
                kept.append(child)
            elif len(stack) > MAX_DEPTH:
                raise ValueError(TOO_DEEP)
            elif child.label() in drop_labels or (traces and _is_no_text(child, label, len(stack))):
                continue
            elif is_preterminal(child):
                if child[0] not in drop_words:
                    tag = child.label()
                    kept.append(
                        Tree(_FEATURES.sub("", tag) if (traces or function_tags) and "##" in str(tag) else tag, child)
                    )
            else:
                stack.append((child.label(), iter(child), []))
                break
        else:
            stack.pop()
            if stack and (kept or not traces):
                stack[-1][2].append(Tree(_category(label) if function_tags and isinstance(label, str) else label, kept))
    return result[0] if result else None


def _is_no_text(node: Tree, parent: Any, depth: int) -> bool:
    if (label := str(node.label())) == TRACE:
        return True
    if not is_preterminal(node) or label in ("META", "METADATA"):
        return label in _MARKUP and depth == 2 and not parent
    if (word := str(node[0])) in ("0", "*"):
        return bool(_PHRASE.fullmatch(label)) or (label == "C" and str(parent).startswith("CP"))
    is_markup = label in _MARKUP and ((depth == 2 and not parent) or word.startswith(("<", "{")))
    return is_markup or (word.startswith("*") and bool(_EMPTY.fullmatch(word)))


@functools.lru_cache(maxsize=4096)
def _category(label: str) -> str:
    match = _CATEGORY.match(_FEATURES.sub("", label))
    return match.group() if match else label
