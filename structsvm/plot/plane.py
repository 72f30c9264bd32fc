"""Models of two features, drawn over the plane."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from structsvm.arrays import Floats
from structsvm.docstrings import documented
from structsvm.escaping import visible
from structsvm.estimators.one_class import OneClassSVM
from structsvm.plot import canvas
from structsvm.terms import PICTURES

_STEPS, _PADDING = 300, 0.12


@documented(PICTURES)
def one_class(model: Any, X: Any, *, ax: Any = None) -> Any:
    """Draw the boundary of a fitted `OneClassSVM` or `EnclosingBall`, and the (points, 2) `X`. Outliers are red."""
    points = _points(X)
    across, up, scores = _over_plane(model, model.decision_function, points)
    outside = model.predict(_as_trained(model, points)) < 0
    ax = canvas.axes(ax, 4.5, 4.5)
    if scores.max() > 0:
        ax.contourf(across, up, scores, [0, np.inf], colors=["#d4e7f4"])
    if scores.min() < 0 < scores.max():
        ax.contour(across, up, scores, [0], colors=[canvas.BLUE], linewidths=1.5)
    ax.scatter(*points[~outside].T, s=7, color=canvas.INK, linewidths=0, label="inlier", zorder=3)
    ax.scatter(*points[outside].T, s=18, color=canvas.RED, marker="x", linewidths=1.1, label="outlier", zorder=3)
    ax.set(xticks=[], yticks=[], aspect="equal")
    return ax


@documented(PICTURES)
def one_class_grid(X: Any, nus: Sequence[float], gammas: Sequence[float], *, figure: Any = None) -> Any:
    """Fit and draw an RBF `OneClassSVM` for each nu (down) and gamma (across), and return the figure.

    The kernel's width is `1 / sqrt(2 gamma)`, so a larger gamma gives a tighter boundary.

    Parameters
    ----------
    nus : list of float
        The values of `nu`.
    gammas : list of float
        The values of `gamma`.
    figure : matplotlib.figure.Figure or None
        Where to draw. With None, a new figure is made.
    """
    points = _points(X)
    if not len(nus) or not len(gammas):
        raise ValueError("nus and gammas each need at least one value")
    canvas.require_matplotlib()
    models = [[OneClassSVM(nu, gamma=gamma).fit(points) for gamma in gammas] for nu in nus]
    figure = canvas.new_figure(2.9 * len(gammas), 2.4 * len(nus)) if figure is None else figure
    panels = figure.subplots(len(nus), len(gammas), squeeze=False)
    for (row, column), ax in np.ndenumerate(panels):
        model = models[row][column]
        one_class(model, points, ax=ax)
        ax.set_xlabel(
            f"{np.mean(model.predict(points) < 0):.0%} outside, {len(model.support_)} support vectors", size=9
        )
        ax.set_title(f"gamma = {gammas[column]:.3g}" if row == 0 else "")
        ax.set_ylabel(f"nu = {nus[row]:.3g}" if column == 0 else "", size="large")
    return figure


@documented(PICTURES)
def regions(model: Any, X: Any, y: Any, *, ax: Any = None) -> Any:
    """Colour the plane by a fitted classifier's prediction, and the (points, 2) `X` by their true classes `y`.

    Parameters
    ----------
    y : array
        The true class of each point.
    """
    points, y = _points(X), np.asarray(y)
    if y.shape != (len(points),):
        raise ValueError(f"X has {len(points)} points, but y has shape {y.shape}")
    across, up, predicted = _over_plane(model, model.predict, points)
    classes = np.union1d(predicted, y)
    ax = canvas.axes(ax, 4.5, 4.7)
    colours, extent = canvas.colours(len(classes)), (across[0], across[-1], up[0], up[-1])
    ax.imshow(0.72 + 0.28 * colours[np.searchsorted(classes, predicted)], extent=extent, origin="lower", aspect="auto")
    for label, colour in zip(classes, colours):
        ax.scatter(*points[y == label].T, s=20, color=colour, edgecolors="white", linewidths=0.5, label=visible(label))
    ax.set(xticks=[], yticks=[])
    canvas.legend_below(ax, list(zip(ax.collections[-len(classes) :], classes)))
    return ax


def _points(X: Any) -> Floats:
    if len(shape := np.shape(X)) != 2 or shape[1] != 2 or not shape[0]:
        raise ValueError(f"this picture needs points with two features, but X has shape {shape}")
    points = np.asarray(X.toarray() if sparse.issparse(X) else X, np.float64)
    if not np.isfinite(points).all():
        raise ValueError("X has a NaN or infinite value")
    return points


def _as_trained(model: Any, points: Floats) -> Any:
    """A model that was fitted on a table expects its columns' names."""
    if not hasattr(model, "feature_names_in_"):
        return points
    try:
        import pandas
    except ImportError:
        return points
    return pandas.DataFrame(points, columns=model.feature_names_in_)


def _over_plane(model: Any, function: Any, points: Floats) -> tuple[Floats, Floats, Any]:
    """Return the steps along each axis of a box round the points, and the function's (up, across) values."""
    low, high = points.min(axis=0), points.max(axis=0)
    padding = _PADDING * np.where(high > low, high - low, 1.0)
    across, up = np.linspace(low - padding, high + padding, _STEPS).T
    mesh = np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2)
    return across, up, np.asarray(function(_as_trained(model, mesh))).reshape(_STEPS, _STEPS)
