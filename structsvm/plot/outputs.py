"""Structured outputs beside the truth."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from structsvm.docstrings import documented
from structsvm.escaping import visible
from structsvm.plot import canvas
from structsvm.structures.graph_inputs import as_graph
from structsvm.terms import PICTURES

_HEIGHT, _WIDTH = 16, 8  # of a letter, in pixels
_AS_TEXT = {"parse_math": False}
_PITCH, _LINE, _SPACE = 10, 7, 9  # from letter to letter, from reading to reading, and between words


@documented(PICTURES)
def words(X: Sequence[Any], Y: Sequence[Any], readings: Mapping[str, Any] | None = None, *, ax: Any = None) -> Any:
    """Draw words from `load_ocr`, over their true letters `Y` and each named list of readings. Mistakes are red.

    Parameters
    ----------
    X : list of arrays
        The pixels of each word.
    Y : list
        Its true letters.
    readings : dict or None
        For each name, a list of predicted words.
    """
    lines = {"truth": Y, **(readings or {})}
    _check_words(X, lines)
    width = max(9, *map(len, X), min(sum(len(x) + 1 for x in X) - 1, 24)) * _PITCH
    places, left, top, height = [], 0, 0, _HEIGHT + _LINE * len(lines) + _SPACE
    for x in X:
        if left + len(x) * _PITCH > width:
            left, top = 0, top + height
        places.append((left, top))
        left += len(x) * _PITCH + _SPACE
    width = max(left + len(x) * _PITCH for (left, _), x in zip(places, X))
    ax = canvas.axes(ax, 1 + width / 32, (top + height) / 32)

    page = np.zeros((top + height - _SPACE + 2, width))
    for word, (left, top) in enumerate(places):
        for letter, pixels in enumerate(np.asarray(X[word])):
            at = left + letter * _PITCH
            page[top : top + _HEIGHT, at : at + _WIDTH] = pixels.reshape(_HEIGHT, _WIDTH)
            for line, read in enumerate(each[word][letter] for each in lines.values()):
                style = {"color": canvas.INK} if read == Y[word][letter] else {"color": canvas.RED, "weight": "bold"}
                ax.text(
                    at + _WIDTH / 2,
                    _baseline(top, line),
                    visible(read),
                    ha="center",
                    family="monospace",
                    size=12,
                    **style,
                    **_AS_TEXT,
                )
    for top in sorted({top for _, top in places}):
        for line, name in enumerate(lines):
            ax.text(-3, _baseline(top, line), visible(name), ha="right", color="#666666", **_AS_TEXT)
    ax.imshow(page, cmap="Greys", vmin=0, vmax=1.1, extent=(0, width, len(page), 0), interpolation="nearest")
    ax.set_ylim(len(page), -3)
    ax.set_axis_off()
    return ax


@documented(PICTURES)
def graph(x: Any, labels: Any, truth: Any = None, *, positions: Any = None, ax: Any = None) -> Any:
    """Draw a graph with a colour for each label.

    Parameters
    ----------
    x : graph
        A networkx graph, or `(node_features, edges, ...)`.
    labels : sequence or dict
        The label of each node.
    truth : sequence, dict or None
        The true labels. A node that differs gets a red ring.
    positions : sequence, dict or None
        The (x, y) of each node. With None, the layout is by springs, and is the same for the same graph.
    """
    import networkx as nx

    if not isinstance(x, nx.Graph):
        given, x = as_graph(x, False, 0), nx.Graph()
        x.add_nodes_from(given.names)
        x.add_edges_from(given.edges.tolist())
    labels = _by_node(x, labels, "labels")
    truth = labels if truth is None else _by_node(x, truth, "truth")
    if positions is None:
        positions = nx.spring_layout(nx.Graph(x), seed=0, weight=None)
    points = np.array(_by_node(x, positions, "positions"), np.float64).reshape(len(x), 2)

    ax = canvas.axes(ax, 5, 5)
    from matplotlib.collections import LineCollection

    at, size = dict(zip(x, points)), np.clip(7000 / max(len(x), 1), 6, 120)
    ax.add_collection(LineCollection([(at[a], at[b]) for a, b in x.edges()], colors=canvas.FAINT, lw=0.6, zorder=1))
    kinds = sorted({*labels, *truth}, key=str)
    for kind, colour in zip(kinds, canvas.colours(len(kinds))):
        mine = np.array([label == kind for label in labels])
        ax.scatter(*points[mine].T, s=size, color=colour, edgecolors="white", linewidths=0.5, label=visible(kind))
    if (wrong := np.array([label != right for label, right in zip(labels, truth)])).any():
        ax.scatter(*points[wrong].T, s=2.4 * size, facecolors="none", edgecolors=canvas.RED, lw=1.2, label="wrong")
    ax.set_axis_off()
    names = [*kinds, "wrong"][: len(kinds) + wrong.any()]
    canvas.legend_below(ax, list(zip(ax.collections[-len(names) :], names)))
    return ax


def _baseline(top: int, line: int) -> int:
    return top + _HEIGHT + _LINE * (line + 1)


def _check_words(X: Sequence[Any], lines: Mapping[str, Any]) -> None:
    if not len(X):
        raise ValueError("X has no words to draw")
    for word, x in enumerate(X):
        if np.shape(x)[1:] != (_HEIGHT * _WIDTH,):
            raise ValueError(f"word {word} has shape {np.shape(x)}, but a word is (letters, {_HEIGHT * _WIDTH}) pixels")
    for name, line in lines.items():
        if list(map(len, line)) != list(map(len, X)):
            raise ValueError(f"{name!r} needs a label for each letter of each of the {len(X)} words")


def _by_node(graph: Any, values: Any, name: str) -> list[Any]:
    if isinstance(values, Mapping):
        missing = [node for node in graph if node not in values]
        if missing:
            raise ValueError(f"{name} has nothing for node {missing[0]!r}")
        return [values[node] for node in graph]
    if len(values) != len(graph):
        raise ValueError(f"the graph has {len(graph)} nodes, but {name} has {len(values)} items")
    return list(values)
