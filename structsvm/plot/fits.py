"""What a fit did, and the tables that it holds."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from structsvm.arrays import Floats
from structsvm.docstrings import documented
from structsvm.escaping import visible
from structsvm.metrics import calibration
from structsvm.plot import canvas
from structsvm.structures.chain import Chain
from structsvm.structures.graph import Graph
from structsvm.terms import PICTURES, SCORING

_LEAST_GAP = 1e-12  # anything less is rounding, and a log scale has no 0


@documented(PICTURES)
def convergence(models: Any, *, ax: Any = None) -> Any:
    """Draw the gap against the solver's time.

    Parameters
    ----------
    models : estimator or dict
        A fitted model, or several by their names.
    """
    named = models if isinstance(models, Mapping) else {None: models}
    for model in named.values():
        check_is_fitted(model)
        if np.isnan(model.gap_):
            raise ValueError("the model has no gap to draw: it has a hidden layer, or an inexact decoder with no bound")
    ax = canvas.axes(ax, 5.5, 3.6)
    for (name, model), colour in zip(named.items(), canvas.colours(len(named))):
        seconds, gaps = ([entry[key] for entry in model.history_] for key in ("seconds", "gap"))
        ax.plot(seconds, np.maximum(gaps, _LEAST_GAP), color=colour, marker="o", markevery=[-1], ms=4, label=name)
    ax.set(xlabel="seconds in the solver", ylabel="relative gap", yscale="log", xlim=(0, None))
    ax.yaxis.set_major_formatter(lambda gap, _: f"{100 * gap:g}%")
    ax.yaxis.set_minor_formatter("")
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color="#e8e8e8")
    if isinstance(models, Mapping):
        canvas.legend(ax, list(zip(ax.lines[-len(named) :], named)))
    return ax


@documented(PICTURES, SCORING)
def reliability(probabilities: Any, right: Any = None, *, n_bins: int = 10, ax: Any = None) -> Any:
    """Draw the share of right answers against their stated probability. A dot's area shows the size of its bin.

    To compare several models, give a dict from names to `(probabilities, right)`.

    Parameters
    ----------
    probabilities : array or dict
        The stated probability of each answer, or a dict of models.
    """
    named = probabilities if isinstance(probabilities, Mapping) else {"": (probabilities, right)}
    curves = {name: calibration.reliability(chances, truth, n_bins) for name, (chances, truth) in named.items()}
    ax, entries = canvas.axes(ax, 4.4, 4.2), []
    ax.plot([0, 1], [0, 1], color=canvas.FAINT, linestyle="--", linewidth=1)
    for (name, curve), colour in zip(curves.items(), canvas.colours(len(curves))):
        (line,) = ax.plot(*curve[:2], color=colour)
        ax.scatter(*curve[:2], s=8 + 300 * curve.counts / curve.counts.sum(), color=colour, clip_on=False, zorder=3)
        entries.append((line, f"{name}{': ' * bool(name)}calibration error {curve.error:.1%}"))
    ax.set(xlabel="stated probability", ylabel="share that is right", xlim=(0, 1), ylim=(0, 1), aspect="equal")
    ax.spines[["top", "right"]].set_visible(False)
    canvas.legend(ax, entries, loc="lower right", fontsize="small")
    return ax


@documented(PICTURES)
def code_matrix(model: Any, *, ax: Any = None) -> Any:
    """Draw the code of a fitted `OutputCodeSVM`: +1 is blue, -1 is orange, and 0 is pale."""
    check_is_fitted(model)
    if not hasattr(model, "code_"):
        raise ValueError(f"code_matrix needs an OutputCodeSVM, got {type(model).__name__}")
    n_classes, n_tasks = model.code_.shape
    ax = canvas.axes(ax, min(2.5 + 0.2 * n_tasks, 11), min(1.5 + 0.2 * n_classes, 11))
    plus, minus = canvas.colours(2)
    cells = np.array([minus, [0.94] * 3, plus])[model.code_ + 1]
    ax.pcolormesh(np.arange(n_tasks), np.arange(n_classes), cells, edgecolors="white", lw=0.5 * (n_tasks <= 100))
    ax.set_yticks(range(n_classes), list(map(visible, model.classes_)), parse_math=False)
    ax.set(xticks=[], ylim=(n_classes - 0.5, -0.5), frame_on=False)
    ax.set_xlabel(f"{n_tasks} tasks, distance {model.min_distance_:g}", size="small")
    ax.tick_params(length=0, labelsize="small")
    return ax


@documented(PICTURES)
def transitions(model: Any, *, ax: Any = None) -> Any:
    """Draw the weight of each pair of neighbouring labels, for a fitted model of a `Chain` or a `Graph`."""
    table, structure = _pair_table(model), model.structure_
    labels, limit = list(map(visible, structure.states_)), np.abs(table).max() or 1.0
    side = min(3 + 0.09 * len(labels), 11)
    ax = canvas.axes(ax, side + 1.3, side)
    image = ax.imshow(table, cmap="RdBu", vmin=-limit, vmax=limit)
    ax.set_xticks(range(len(labels)), labels, rotation=90 * (max(map(len, labels)) > 2), parse_math=False)
    ax.set_yticks(range(len(labels)), labels, parse_math=False)
    ax.set(ylabel="label", xlabel="next label" if getattr(structure, "directed", True) else "neighbour's label")
    ax.tick_params(length=0, labelsize="small")
    ax.figure.colorbar(image, cax=ax.inset_axes((1.03, 0, 0.04, 1)), label="weight")
    return ax


def _pair_table(model: Any) -> Floats:
    check_is_fitted(model)
    if not isinstance(structure := getattr(model, "structure_", None), Chain | Graph):
        raise ValueError("transitions needs a StructuredSVM of a Chain or a Graph")
    table = structure.pair_tables(model.model_.scorer.tables()[1])
    if table.ndim != 2:
        raise ValueError("the model has a table for each feature of its edges: read them from structure_.tables")
    return table
