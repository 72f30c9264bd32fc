"""What the pictures share. matplotlib loads only to draw, so `help(structsvm)` works without it."""

from typing import Any

import numpy as np

from structsvm.arrays import Floats
from structsvm.escaping import visible

INK, FAINT, BLUE, RED = "#222222", "#b8b8b8", "#0072b2", "#d62728"
# Okabe and Ito's colours, which colour-blind readers can tell apart. Red is kept for mistakes.
_COLOURS = (BLUE, "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#f0e442", "#777777")


def require_matplotlib() -> None:
    try:
        import matplotlib  # noqa: F401
    except ImportError as error:
        raise ImportError('pictures need matplotlib: in the structsvm folder, run pip install ".[plot]"') from error


def new_figure(width: float, height: float) -> Any:
    require_matplotlib()
    from matplotlib import pyplot

    return pyplot.figure(figsize=(width, height), layout="constrained")


def axes(ax: Any, width: float, height: float) -> Any:
    return new_figure(width, height).add_subplot() if ax is None else ax


def colours(n_colours: int) -> Floats:
    """Return that many different colours, as rows of red, green and blue."""
    from matplotlib import colormaps, colors

    if n_colours <= len(_COLOURS):
        return colors.to_rgba_array(_COLOURS)[:n_colours, :3]
    return colormaps["turbo"](np.linspace(0.05, 0.95, n_colours))[:, :3]


def legend(ax: Any, entries: list[tuple[Any, Any]], **style: Any) -> None:
    """Name some artists. matplotlib would drop a name that starts with `_`, and read `$` as mathematics."""
    made = ax.legend([artist for artist, _ in entries], ["?"] * len(entries), frameon=False, **style)
    for text, (_, name) in zip(made.get_texts(), entries):
        text.set(text=visible(name), parse_math=False)


def legend_below(ax: Any, entries: list[tuple[Any, Any]]) -> None:
    """Outside the panel, where it hides no points."""
    style = {"fontsize": "small", "handletextpad": 0.1, "columnspacing": 0.8}
    legend(ax, entries, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=5, **style)
