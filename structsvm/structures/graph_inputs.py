"""A graph as people give it: a networkx graph, a tuple of arrays, or an image."""

import math
from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from structsvm.arrays import Floats, Ints, len_of
from structsvm.docstrings import documented
from structsvm.errors import ExampleError


class GraphInput(NamedTuple):
    node_features: Any
    edges: Ints  # (edges, 2)
    edge_features: Any  # None if there are none
    loss_weights: Floats
    names: Sequence[Any]


@documented()
def grid(features: Any, diagonal: bool = False, by_direction: bool = False) -> tuple[Any, ...]:
    """Return the graph of an image or a volume, with its nodes in the order of `labels.ravel()`.

    Edges go right and down, and on to the next slice.

    Parameters
    ----------
    features : array
        An image of shape (rows, columns) or (rows, columns, features), or a volume of shape (slices, rows,
        columns, features).
    diagonal : bool
        Join all the nodes that touch.
    by_direction : bool
        Give each edge its direction as a feature, so that each direction has a table of its own.
    """
    if (features := np.asarray(features)).ndim not in (2, 3, 4):
        shapes = "(rows, columns), (rows, columns, features) or (slices, rows, columns, features)"
        raise ValueError(f"expected an array of {shapes}, got shape {features.shape}")
    features = features[:, :, None] if features.ndim == 2 else features
    at = np.arange(math.prod(features.shape[:-1])).reshape(features.shape[:-1])
    steps = [step for step in product((0, 1, -1), repeat=at.ndim) if step > (0,) * at.ndim]
    steps = sorted(steps, key=np.count_nonzero)[: None if diagonal else at.ndim]
    kept = {0: slice(None), 1: slice(-1), -1: slice(1, None)}

    def ends(step: tuple[int, ...], way: int) -> Ints:
        return at[tuple(kept[way * move] for move in step)].ravel()

    edges = [np.column_stack([ends(step, 1), ends(step, -1)]) for step in steps]
    graph = features.reshape(at.size, features.shape[-1]), np.concatenate(edges)
    return (*graph, np.eye(len(edges)).repeat(list(map(len, edges)), axis=0)) if by_direction else graph


def as_graph(x: Any, directed: bool, example: int) -> GraphInput:
    try:
        if hasattr(x, "is_directed"):
            graph = _from_networkx(x, directed)
        elif isinstance(x, tuple | list) and 2 <= len(x) <= 4 and hasattr(x[0], "__len__"):
            graph = _from_arrays(*x)
        else:
            raise ValueError(
                f"expected a networkx graph or (node_features, edges[, edge_features]), got {type(x).__name__}"
            )
        return _checked(graph, directed)
    except ValueError as error:
        raise ExampleError(example, None, f"{error}") from None


def _from_networkx(graph: Any, directed: bool) -> GraphInput:
    if directed and not graph.is_directed() and graph.number_of_edges():
        raise ValueError("its edges have no direction: use a DiGraph, or Graph(directed=False)")
    places, edges = {name: index for index, name in enumerate(graph)}, list(graph.edges(data="features"))
    for name, features in graph.nodes(data="features"):
        if features is None:
            raise ValueError(
                f"node {name!r} has no 'features' attribute; an edge to a missing node creates such a node"
            )
    bare = [(first, second) for first, second, features in edges if features is None]
    if 0 < len(bare) < len(edges):
        raise ValueError(f"edge {bare[0]!r} has no 'features' attribute, but other edges have")
    return GraphInput(
        _rows([features for _, features in graph.nodes(data="features")]),
        np.array([(places[first], places[second]) for first, second, _ in edges], np.int64).reshape(-1, 2),
        None if len(bare) == len(edges) else _rows([features for _, _, features in edges]),
        _numbers([weight for _, weight in graph.nodes(data="loss_weight", default=1.0)]),
        list(places),
    )


def _from_arrays(nodes: Any, edges: Any, edge_features: Any = None, loss_weights: Any = None) -> GraphInput:
    n_nodes = len_of(nodes)
    if isinstance(edges, set | frozenset) and edge_features is None:  # features would need an order
        edges = sorted(edges, key=repr)
    try:
        given = np.column_stack(edges.nonzero()) if sparse.issparse(edges) else np.asarray(edges)
    except ValueError:
        raise ValueError("each edge must be a pair of nodes") from None
    given = given if given.size else np.empty((0, 2), np.int64)
    if given.ndim != 2 or given.shape[1] != 2 or given.dtype.kind not in "iuf":
        raise ValueError(f"edges must be (edges, 2) numbers of nodes, got shape {given.shape} of {given.dtype}")
    is_node = (given >= 0) & (given < n_nodes) & (given == np.floor(given))
    if not is_node.all():
        edge, side = np.argwhere(~is_node)[0]
        raise ValueError(
            f"edge {edge}, {tuple(given[edge].tolist())}, leads to the missing node {given[edge, side]}; "
            f"there are {n_nodes} nodes, numbered from 0"
        )
    if edge_features is not None and (not hasattr(edge_features, "__len__") or len_of(edge_features) != len(given)):
        raise ValueError(f"there are {len(given)} edges, so edge_features needs {len(given)} rows")
    if isinstance(edge_features, list | tuple) or getattr(edge_features, "ndim", 2) == 1:
        edge_features = _rows(list(edge_features))
    weights = np.ones(n_nodes) if loss_weights is None else _numbers(loss_weights)
    return GraphInput(nodes, given.astype(np.int64), edge_features, weights, range(n_nodes))


def _checked(graph: GraphInput, directed: bool) -> GraphInput:
    edges, names, weights = graph.edges, graph.names, graph.loss_weights
    if (is_loop := edges[:, 0] == edges[:, 1]).any():
        edge = is_loop.argmax()
        raise ValueError(f"edge {edge} is a self-loop at node {names[edges[edge, 0]]!r}; remove it")
    if weights.shape != (len(names),):
        raise ValueError(f"there are {len(names)} nodes, but the loss weights have shape {weights.shape}")
    if not (is_weight := np.isfinite(weights) & (weights >= 0)).all():
        node = int(is_weight.argmin())
        raise ValueError(f"the loss weight of node {names[node]!r} is {weights[node]}; it must be finite and >= 0")
    if graph.edge_features is not None:
        return graph
    _, firsts = np.unique((edges if directed else np.sort(edges, axis=1)) @ [len(names), 1], return_index=True)
    return graph._replace(edges=edges[np.sort(firsts)])


def _rows(items: list[Any]) -> Any:
    if items and all(map(sparse.issparse, items)):
        return sparse.vstack([item.reshape(1, -1) for item in items], format="csr")
    return [[item] if np.isscalar(item) else item for item in items]


def _numbers(weights: Any) -> Floats:
    try:
        return np.array(weights, np.float64)
    except (TypeError, ValueError):
        raise ValueError("the loss weights must be numbers") from None
