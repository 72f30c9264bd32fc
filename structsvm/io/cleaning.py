"""Removing what a treebank records beyond the bare phrase structure: traces, function tags and indices."""

import functools
import re
from collections.abc import Iterator
from typing import Any

from nltk.tree import Tree

# The most brackets that may be open at once. NLTK's methods recurse, and Python allows 1,000 frames.
MAX_DEPTH = 300
TOO_DEEP = f"the tree is nested more than {MAX_DEPTH} brackets deep, which is the limit"
TRACE = "-NONE-"

# A category is either set between hyphens, like -LRB-, or ends at the first separator.
_CATEGORY = re.compile(r"-[^-=|]+-|[^-=|]+")


def is_preterminal(node: Tree) -> bool:
    """Whether the node is a tag over one word."""
    return len(node) == 1 and not isinstance(node[0], Tree)


def clean_tree(tree: Tree, *, traces: bool = True, function_tags: bool = True) -> Tree | None:
    """Return a cleaned copy as a plain `Tree`, or None if nothing is left.

    `traces` removes the words tagged `-NONE-`, and then every constituent that has no words. `function_tags`
    cuts `NP-SBJ-1` and `NP=2` to `NP`, and `ADVP|PRT` to `ADVP`. Part-of-speech tags are never cut, as many tag
    sets use those characters.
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
            elif traces and child.label() == TRACE:
                continue
            elif is_preterminal(child):
                kept.append(Tree(child.label(), child))
            else:
                stack.append((child.label(), iter(child), []))
                break
        else:
            stack.pop()
            if stack and (kept or not traces):
                stack[-1][2].append(Tree(_category(label) if function_tags and isinstance(label, str) else label, kept))
    return result[0] if result else None


@functools.lru_cache(maxsize=4096)
def _category(label: str) -> str:
    match = _CATEGORY.match(label)
    return match.group() if match else label
