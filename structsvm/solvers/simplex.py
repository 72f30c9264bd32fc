"""Pairwise ascent on a small concave quadratic over a simplex.

    maximise  losses . mass - 1/2 mass' gram mass    subject to  mass >= 0, with its sum held fixed

A step moves mass to the coordinate of largest gradient, from the one whose exact line search gains most
(the second-order choice of Fan, Chen and Lin, JMLR 2005).
"""

import numpy as np

from structsvm.arrays import Floats
from structsvm.compiled import compiled, inlined

_MOST_PIVOTS, _RIDGE = 50, 1e-15


@inlined
def _top_and_gap(mass: Floats, gradient: Floats) -> tuple[int, float]:
    top = 0
    for j in range(1, len(mass)):
        if gradient[j] > gradient[top]:
            top = j
    gap = 0.0
    for j in range(len(mass)):
        gap += mass[j] * (gradient[top] - gradient[j])
    return top, gap


@compiled
def ascend_simplex(
    gram: Floats, stride: int, mass: Floats, gradient: Floats, max_steps: int, ratio: float, floor: float
) -> tuple[float, float]:
    """Update `mass` and `gradient` in place, and return the duality gap before and after.

    `gram[j * stride + k]` is entry (j, k). Stops at a gap of `floor`, or of `ratio` times the first.
    """
    top, first_gap = _top_and_gap(mass, gradient)
    gap = first_gap
    for _ in range(max_steps):
        if gap <= max(floor, ratio * first_gap):
            break
        top_row = gram[top * stride :]
        source, best_step, best_gain = -1, 0.0, 0.0
        for j in range(len(mass)):
            slope = gradient[top] - gradient[j]
            if mass[j] > 0.0 and slope > 0.0:
                curvature = top_row[top] - 2.0 * top_row[j] + gram[j * stride + j]
                step = mass[j] if slope >= mass[j] * curvature else slope / curvature
                gain = step * (slope - 0.5 * step * curvature)
                if gain > best_gain:
                    source, best_step, best_gain = j, step, gain
        if source < 0:
            break
        mass[source] -= best_step
        mass[top] += best_step
        source_row = gram[source * stride :]
        for j in range(len(mass)):
            gradient[j] -= best_step * (top_row[j] - source_row[j])
        top, gap = _top_and_gap(mass, gradient)
    return first_gap, gap


def pivot_simplex(gram: Floats, losses: Floats, mass: Floats, accuracy: float) -> None:
    """Improve `mass` by an active-set method (Wolfe 1976), which the Gram matrix's condition does not slow.

    Each step goes toward the optimum over the vertices in use, until it is there or one has no mass left.
    """
    used = np.flatnonzero(mass)
    for _ in range(_MOST_PIVOTS):
        block = gram[np.ix_(used, used)]
        scale = max(float(block.trace()), np.finfo(float).tiny)
        system = np.ones((len(used) + 1, len(used) + 1))
        system[:-1, :-1], system[-1, -1] = block / scale + _RIDGE * np.eye(len(used)), 0.0
        slopes = losses[used] - block @ mass[used]
        step = np.linalg.solve(system, np.append((slopes - slopes.max()) / scale, 0.0))[:-1]
        room = np.divide(mass[used], -step, out=np.full(len(used), np.inf), where=step < 0)
        mass[used] = np.maximum(mass[used] + min(room.min(), 1.0) * step, 0.0)
        if room.min() < 1:
            mass[used[room.argmin()]] = 0.0
            used = np.delete(used, room.argmin())
        mass /= mass.sum()
        if room.min() >= 1:
            gradient = losses - gram @ mass
            if gradient.max() - gradient @ mass <= accuracy:
                return
            used = np.union1d(used, gradient.argmax())
