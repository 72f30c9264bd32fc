"""Links between the items of two lists, and between the items of one."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from structsvm.docstrings import documented
from structsvm.escaping import visible
from structsvm.plot import canvas
from structsvm.terms import PICTURES

Link = tuple[int, int]
_LETTER = 0.095  # inches
_TEXT = {"ha": "center", "va": "center", "parse_math": False, "color": canvas.INK}


@documented(PICTURES)
def alignment(
    first: Sequence[Any],
    second: Sequence[Any],
    links: Iterable[Link],
    truth: Iterable[Link] | None = None,
    *,
    ax: Any = None,
) -> Any:
    """Draw one list above another, with the links between their items.

    Parameters
    ----------
    first : sequence
        The items above.
    second : sequence
        The items below.
    links : list of pairs
        Each `(i, j)` links `first[i]` with `second[j]`.
    truth : list of pairs, or None
        The true links. Wrong ones are then red, and missing ones dotted.
    """
    styled = _styled(links, truth, len(first), len(second))
    sizes = [np.array([len(visible(item)) + 2 for item in items]) * _LETTER for items in (first, second)]
    width = max(1.0, *map(np.sum, sizes))
    above, below = (np.cumsum(own) - own / 2 + (width - own.sum()) / 2 for own in sizes)
    ax = canvas.axes(ax, width + 0.2, 1.5)
    for items, places, height in (first, above, 1.15), (second, below, -0.15):
        for item, place in zip(items, places):
            ax.text(place, height, visible(item), size=11, **_TEXT)
    for (i, j), style in styled:
        ax.plot([above[i], below[j]], [1, 0], linewidth=1.1, **style)
    ax.set(xlim=(0, width), ylim=(-0.3, 1.3))
    ax.set_axis_off()
    return ax


@documented(PICTURES)
def fold(sequence: Sequence[Any], pairs: Iterable[Link], truth: Iterable[Link] | None = None, *, ax: Any = None) -> Any:
    """Draw an arc over a sequence for each pair of its items, such as the bases of RNA.

    Parameters
    ----------
    sequence : sequence
        The items.
    pairs : list of pairs
        The places `(i, j)` of each pair.
    truth : list of pairs, or None
        The true links. Wrong ones are then red, and missing ones dotted.
    """
    n = len(sequence)
    styled = _styled(pairs, truth, n, n)
    height = max((abs(j - i) / 4 for (i, j), _ in styled), default=1) + 1
    width = min(max(_LETTER * 1.2 * n, 2), 12)
    ax = canvas.axes(ax, width, width * height / (n + 1) + 0.5)
    for place, item in enumerate(sequence if n <= 200 else ()):
        ax.text(place, 0, visible(item), size=min(9, 900 / n), family="monospace", **_TEXT | {"va": "top"})
    angles = np.linspace(0, np.pi, 60)
    for (i, j), style in styled:
        radius = abs(j - i) / 2
        ax.plot((i + j) / 2 + radius * np.cos(angles), 0.5 + radius * np.sin(angles) / 2, linewidth=0.9, **style)
    ax.set(xlim=(-1, n), ylim=(-2, height))
    ax.set_axis_off()
    return ax


def _styled(links: Iterable[Link], truth: Iterable[Link] | None, n: int, m: int) -> list[tuple[Link, dict[str, str]]]:
    found = {(i, j) for i, j in links}
    true = found if truth is None else {(i, j) for i, j in truth}
    for i, j in found | true:
        if not (0 <= i < n and 0 <= j < m):
            raise ValueError(f"the link {(i, j)} is outside the {n} by {m} items, which count from 0")
    kinds = [
        (true - found, {"color": canvas.FAINT, "linestyle": ":"}),
        (true & found, {"color": canvas.BLUE}),
        (found - true, {"color": canvas.RED}),
    ]
    return [(link, style) for own, style in kinds for link in sorted(own)]
