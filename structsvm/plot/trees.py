"""A dependency tree, as arcs over its words."""

from typing import Any

import numpy as np

from structsvm.docstrings import documented
from structsvm.escaping import visible
from structsvm.io.dependencies import Dependencies
from structsvm.plot import canvas
from structsvm.structures.heads import first_fault
from structsvm.terms import PICTURES

_LETTER, _LEVEL = 0.095, 0.3  # inches


@documented(PICTURES)
def dependencies(tree: Dependencies, truth: Dependencies | None = None, *, ax: Any = None) -> Any:
    """Draw a sentence's arcs, from head to dependent.

    Parameters
    ----------
    tree : Dependencies
        The parse.
    truth : Dependencies or None
        The true tree. Wrong tags, heads and relations are then red.
    """
    if not isinstance(tree, Dependencies) or not tree.heads or None in tree.heads or first_fault(tree.heads):
        raise ValueError("expected one Dependencies whose heads form a tree, as DependencyParser.predict returns")
    if truth is not None and truth.words != tree.words:
        raise ValueError("the truth has other words than the tree")
    n, heads = len(tree), tree.heads
    tags, relations = tree.tags or [""] * n, [each or "" for each in tree.relations or [""] * n]
    sizes = [
        max(len(visible(word)), 0.8 * len(tag), 0.75 * len(name), 3) + 2
        for word, tag, name in zip(tree.words, tags, relations)
    ]
    centres, levels = _LETTER * (np.cumsum(sizes) - np.array(sizes) / 2), _levels(heads)
    width, top = _LETTER * sum(sizes), _LEVEL * (max(levels) + 0.5)
    ax = canvas.axes(ax, width + 0.2, top + 0.75)

    def colour(name: str, t: int) -> str:
        right = getattr(truth, name, None)
        return canvas.INK if not right or not getattr(tree, name) or right[t] == getattr(tree, name)[t] else canvas.RED

    style = {"ha": "center", "va": "center", "parse_math": False}
    for t, (head, x, level) in enumerate(zip(heads, centres, levels)):
        ax.text(x, -0.14, visible(tree.words[t]), size=11, color=canvas.INK, **style)
        ax.text(x, -0.36, visible(tags[t]), size=8, color=colour("tags", t).replace(canvas.INK, canvas.BLUE), **style)
        y, ink = _LEVEL * level, colour("heads", t)
        source = centres[head - 1] + np.sign(t + 1 - head) * (0.04 + 0.1 / level) if head else x
        ax.plot([source, source, x, x], [0 if head else y, y, y, 0.06], color=ink, linewidth=0.9)
        ax.plot(x, 0.05, marker="v", markersize=4, color=ink)
        box = {"facecolor": "white", "edgecolor": "none", "pad": 1}
        ax.text((source + x) / 2, y, visible(relations[t]), size=7.5, color=colour("relations", t), bbox=box, **style)
    ax.set(xlim=(0, width), ylim=(-0.5, top))
    ax.set_axis_off()
    return ax


def _levels(heads: list[int]) -> list[int]:
    """Put each arc above the shorter ones that it overlaps, and the root's above all."""
    levels, heights = [0] * len(heads), np.zeros(len(heads) + 1, int)  # over the gap after each word
    for word in sorted(range(1, len(heads) + 1), key=lambda d: abs(heads[d - 1] - d) if heads[d - 1] else len(heads)):
        gaps = slice(*sorted((heads[word - 1], word))) if heads[word - 1] else slice(None)
        heights[gaps] = levels[word - 1] = int(heights[gaps].max()) + 1
    return levels
