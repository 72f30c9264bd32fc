"""Code matrices: a row per class and a column per binary task, where 0 leaves a class out of a task."""

import math
from itertools import combinations
from typing import Any

import numpy as np

from structsvm.arrays import Array, Floats, Ints

NAMES = ("one_vs_all", "all_pairs", "minimal", "random", "random_sparse")
_TRIES = 100  # random codes to choose among
_MOST_PAIRED = 1000


def code_matrix(code: Any, labels: list[Any], n_tasks: int | None, seed: int) -> Ints:
    """Return the checked matrix for a name, a matrix, or a list of those to set side by side."""
    if len(labels) < 2:
        raise ValueError(f"a code needs two classes or more, but there is only one class: {labels[0]!r}")
    if n_tasks is not None and (not isinstance(n_tasks, int | np.integer) or n_tasks < 1):
        raise ValueError(f"n_tasks must be None or a positive integer, got {n_tasks!r}")
    joined = isinstance(code, list | tuple) and any(isinstance(part, str) or _is_table(part) for part in code)
    rng = np.random.default_rng(seed)
    matrix = np.hstack([_part(part, len(labels), n_tasks, rng) for part in (code if joined else [code])])
    if not _splits(matrix).all():
        column = _splits(matrix).argmin()
        raise ValueError(f"column {column} of the code is no binary task: it needs both a +1 and a -1")
    if not _told_apart(matrix).all():
        first, second = np.argwhere(~_told_apart(matrix))[0]
        raise ValueError(
            f"the code cannot tell class {labels[first]!r} from {labels[second]!r}: "
            "every two rows need a column in which their signs are opposite"
        )
    return matrix


def row_distances(code: Ints) -> Floats:
    """Return `sum_j (1 - R[a, j] R[b, j]) / 2` for every two rows."""
    return (code.shape[1] - code @ code.T.astype(np.float64)) / 2


def min_distance(code: Ints) -> float:
    return float(row_distances(code)[~np.eye(len(code), dtype=bool)].min())


def _is_table(part: Any) -> bool:
    if isinstance(part, list | tuple):
        return len(part) > 0 and isinstance(part[0], list | tuple | np.ndarray)
    return getattr(part, "ndim", 0) == 2


def _part(code: Any, n_classes: int, n_tasks: int | None, rng: np.random.Generator) -> Ints:
    if not isinstance(code, str):
        return _given(code, n_classes)
    if code == "all_pairs" and n_classes > _MOST_PAIRED:
        raise ValueError(
            f"there are {n_classes:,} classes, over the limit of {_MOST_PAIRED} for 'all_pairs': use another code"
        )
    identity, n_bits = np.eye(n_classes, dtype=np.int64), (n_classes - 1).bit_length()
    if code == "one_vs_all":
        return 2 * identity - 1
    if code == "all_pairs":
        return np.column_stack([identity[a] - identity[b] for a, b in combinations(range(n_classes), 2)])
    if code == "minimal":
        return 2 * (np.arange(n_classes)[:, None] >> np.arange(n_bits) & 1) - 1
    if code not in NAMES:
        raise ValueError(
            f"code must be one of {', '.join(map(repr, NAMES))}, a matrix, or a list of those; got {code!r}"
        )
    sparse = code == "random_sparse"
    possible = (3**n_classes - 2 ** (n_classes + 1) + 1) // 2 if sparse else 2 ** (n_classes - 1) - 1
    # The default lengths are those of Allwein, Schapire and Singer, JMLR 2000.
    n_tasks = n_tasks or min(possible, math.ceil((15 if sparse else 10) * math.log2(n_classes)))
    if n_tasks < n_bits:
        raise ValueError(f"n_tasks={n_tasks} is too short to tell {n_classes} classes apart: use at least {n_bits}")
    if n_tasks > possible:
        raise ValueError(f"n_tasks={n_tasks} is too long: {n_classes} classes have only {possible} different tasks")
    tries = (_random(n_classes, n_tasks, sparse, rng, forced=turn == 0) for turn in range(_TRIES))
    return max((matrix for matrix in tries if _told_apart(matrix).all()), key=min_distance)


def _random(n_classes: int, n_tasks: int, sparse: bool, rng: np.random.Generator, forced: bool) -> Ints:
    """Draw different, useful columns. If `forced`, they start with a shuffled minimal code, so the rows differ."""
    columns: dict[bytes, Array] = {}
    drawn = rng.permutation(_part("minimal", n_classes, None, rng)) if forced else np.empty((n_classes, 0), np.int64)
    while True:
        for column in drawn.T[_splits(drawn)]:
            columns.setdefault((column * column[np.flatnonzero(column)[0]]).tobytes(), column)  # up to its sign
        if len(columns) >= n_tasks:
            return np.column_stack(list(columns.values())[:n_tasks])
        drawn = rng.choice([-1, 1, 0, 0] if sparse else [-1, 1], (n_classes, 2 * n_tasks))


def _given(code: Any, n_classes: int) -> Ints:
    try:
        matrix = np.array(code, np.float64)
    except (TypeError, ValueError):
        raise ValueError("a code matrix must be a rectangular table of -1, 0 and +1") from None
    if matrix.ndim != 2 or len(matrix) != n_classes or not matrix.size:
        raise ValueError(f"a code matrix needs a row for each of the {n_classes} classes, got shape {matrix.shape}")
    if len(strays := np.argwhere(~np.isin(matrix, (-1, 0, 1)))):
        row, column = strays[0]
        raise ValueError(f"a code matrix holds -1, 0 and +1, but row {row}, column {column} is {matrix[row, column]}")
    return matrix.astype(np.int64)


def _splits(code: Ints) -> Array:
    return (code.max(axis=0, initial=0) > 0) & (code.min(axis=0, initial=0) < 0)


def _told_apart(code: Ints) -> Array:
    opposite = (code > 0).astype(np.float64) @ (code < 0).T
    return opposite + opposite.T + np.eye(len(code)) > 0
