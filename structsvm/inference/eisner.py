"""Projective dependency trees with one root: Eisner's algorithm, with adjacent siblings (McDonald and Pereira 2006).

Words count from 1, and 0 is the root. A sentence of n words has `arcs[d - 1, h]` for the head h of word d. A head's
dependents on its right form a path from 0 to n + 1, and those on its left a path from n + 1 to 0. The step from s to
d on such a path scores `siblings[s * (n + 2) + d, columns[h - 1]]`.
"""

import numpy as np

from structsvm.arrays import Array, Floats, Ints
from structsvm.compiled import compiled, inlined

# The items over the words from a to b. A closed half has all of its head's dependents on that side, and an open one
# ends at the latest. A gap is the closed halves of a and b, which face each other.
_CLOSED_RIGHT, _CLOSED_LEFT, _OPEN_RIGHT, _OPEN_LEFT, _GAP = range(5)


def best_projective(
    arcs: Floats, starts: Ints, siblings: Floats | None = None, columns: Ints | None = None
) -> tuple[Ints, Floats]:
    """Return the heads and the scores of some sentences, whose words are cut by `starts` and whose tables are flat."""
    lengths = np.diff(starts)
    if siblings is None or columns is None:
        siblings, columns = np.empty((0, 1)), np.zeros(starts[-1], np.int64)
    elif len(siblings) != ((lengths + 2) ** 2).sum() or columns.max(initial=0) >= siblings.shape[1]:
        raise ValueError("the scores of siblings do not fit the sentences")
    if arcs.size != lengths @ (lengths + 1) or len(columns) != starts[-1]:
        raise ValueError("the scores of arcs do not fit the sentences")
    size = int(lengths.max(initial=0)) + 2
    heads, scores = np.zeros(starts[-1], np.int64), np.zeros(len(lengths))
    scratch = np.empty((5, size, size)), np.empty((5, size, size), np.int32), np.empty((4 * size, 3), np.int64)
    _decode(np.ravel(arcs), np.ascontiguousarray(siblings), columns, starts, *scratch, heads, scores)
    return heads, scores


@compiled
def _decode(
    arcs: Floats,
    siblings: Floats,
    columns: Ints,
    starts: Ints,
    chart: Floats,
    splits: Array,
    stack: Ints,
    heads: Ints,
    scores: Floats,
) -> None:
    for j in range(len(scores)):
        n = starts[j + 1] - starts[j]
        _fill(n, arcs, siblings, columns[starts[j] :], chart, splits)
        best, root = -np.inf if n else 0.0, 0
        for h in range(1, n + 1):
            score = chart[_CLOSED_LEFT, h, 1] + chart[_CLOSED_RIGHT, h, n] + arcs[(h - 1) * (n + 1)]
            if score > best:
                best, root = score, h
        if root:
            _trace_back(n, root, splits, stack, heads[starts[j] :])
        scores[j], arcs, siblings = best, arcs[n * (n + 1) :], siblings[min((n + 2) ** 2, len(siblings)) :]


@inlined
def _step(siblings: Floats, n: int, before: int, after: int, column: int) -> float:
    """Indices are unsigned here and in `_fill`, as numba tests a signed one for wrapping round."""
    return siblings[np.uint64(before * (n + 2) + after), np.uint64(column)] if len(siblings) else 0.0


@inlined
def _better(best: float, split: int, score: float, place: int) -> tuple[float, int]:
    """With no branch, as it could not be predicted."""
    return score if score > best else best, split + (score > best) * (place - split)


@compiled
def _fill(n: int, arcs: Floats, siblings: Floats, columns: Ints, chart: Floats, splits: Array) -> None:
    """A half is indexed by its head, then its other end. A gap is stored both ways round."""
    for h in range(1, n + 1):
        chart[_CLOSED_RIGHT, h, h] = _step(siblings, n, 0, n + 1, columns[h - 1])
        chart[_CLOSED_LEFT, h, h] = _step(siblings, n, n + 1, 0, columns[h - 1])
    for width in range(1, n):
        for a in range(1, n - width + 1):
            b, best, split = a + width, -np.inf, a
            rightward, leftward = chart[_CLOSED_RIGHT, a], chart[_CLOSED_LEFT, b]
            for m in range(a, b):
                best, split = _better(best, split, rightward[np.uint64(m)] + leftward[np.uint64(m + 1)], m)
            chart[_GAP, a, b] = chart[_GAP, b, a] = best
            splits[_GAP, a, b] = split
            for side in range(2):
                h, d, way, begin = (b, a, -1, n + 1) if side else (a, b, 1, 0)
                column, opened, closed = columns[h - 1], chart[_OPEN_RIGHT + side, h], chart[_CLOSED_RIGHT + side]
                best, split = chart[_CLOSED_LEFT - side, d, h + way] + _step(siblings, n, begin, d, column), h
                gaps = chart[_GAP, d]
                for s in range(a + 1, b):
                    score = opened[np.uint64(s)] + gaps[np.uint64(s)] + _step(siblings, n, s, d, column)
                    best, split = _better(best, split, score, s)
                opened[d], splits[_OPEN_RIGHT + side, h, d] = best + arcs[(d - 1) * (n + 1) + h], split
                best, split = -np.inf, d
                for m in range(a + 1 - side, b + 1 - side):
                    score = opened[np.uint64(m)] + closed[np.uint64(m), np.uint64(d)]
                    best, split = _better(best, split, score + _step(siblings, n, m, n + 1 - begin, column), m)
                closed[h, d], splits[_CLOSED_RIGHT + side, h, d] = best, split


@inlined
def _push(stack: Ints, size: int, kind: int, a: int, b: int) -> int:
    stack[size, 0], stack[size, 1], stack[size, 2] = kind, a, b
    return size + (a != b)


@compiled
def _trace_back(n: int, root: int, splits: Array, stack: Ints, heads: Ints) -> None:
    size = _push(stack, _push(stack, 0, _CLOSED_LEFT, root, 1), _CLOSED_RIGHT, root, n)
    while size:
        size -= 1
        kind, a, b = stack[size, 0], stack[size, 1], stack[size, 2]
        m, side = splits[kind, a, b], kind % 2
        if kind == _GAP:
            size = _push(stack, _push(stack, size, _CLOSED_RIGHT, a, m), _CLOSED_LEFT, b, m + 1)
        elif kind <= _CLOSED_LEFT:
            size = _push(stack, _push(stack, size, _OPEN_RIGHT + side, a, m), kind, m, b)
        else:
            heads[b - 1] = a
            if m == a:
                size = _push(stack, size, _CLOSED_LEFT - side, b, a + 1 - 2 * side)
            else:
                size = _push(stack, _push(stack, size, kind, a, m), _GAP, min(m, b), max(m, b))
