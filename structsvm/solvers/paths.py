"""Ascent on one sequence's dual when its constraints are stretches of wrong labels.

    maximise  losses . mass - 1/2 mass' gram mass    subject to  mass >= 0, with at most `cost` over any position

Stretches that share no position combine freely, so a few of them stand for exponentially many whole outputs. The mass
is a flow from the first position to the last, in which a stretch is an arc and what is left follows the truth.

A round finds the path of largest gradient, and the one of least gradient among those with flow (Garber and Meshi, NIPS
2016). Wherever the two part and meet again, it moves flow from one to the other with an exact line search.
"""

from typing import NamedTuple

import numpy as np

from structsvm.arrays import Floats, Ints
from structsvm.compiled import compiled, inlined

_NO_FLOW = 1e-13  # as a share of the cost


class Flows(NamedTuple):
    """Scratch arrays, each longer than the positions and than the stretches. Arc 0 follows the truth for a position."""

    spare: Floats  # the flow on the truth, out of each position
    best: Floats  # the gradient of the best path to each position
    worst: Floats
    best_arc: Ints  # the last arc of that path
    worst_arc: Ints
    arriving: Ints  # a stretch that ends at each position, or 0
    also: Ints  # for each stretch, another with the same end, or 0
    cycle: Ints  # the stretches that gain flow, and minus those that lose it

    @classmethod
    def empty(cls, size: int) -> "Flows":
        return cls(*np.empty((3, size)), *np.empty((5, size), np.int64))


@inlined
def lay_out(mass: Floats, firsts: Ints, lasts: Ints, net: Flows) -> tuple[int, int]:
    """Fill `spare`, `arriving` and `also`, and return the positions that the stretches run between."""
    low, high = firsts[len(mass) - 1], 0
    for j in range(1, len(mass)):
        low, high = min(low, firsts[j]), max(high, lasts[j])
    for position in range(low, high + 1):
        net.spare[position], net.arriving[position] = 0.0, 0
    for j in range(1, len(mass)):
        first, last = np.uint64(firsts[j]), np.uint64(lasts[j])
        net.spare[first] -= mass[j]
        net.spare[last] += mass[j]
        net.also[j], net.arriving[last] = net.arriving[last], j
    left = mass[0]
    for position in range(low, high):
        left += net.spare[position]
        net.spare[position] = left
    return low, high


@inlined
def _find_paths(mass: Floats, gradient: Floats, firsts: Ints, low: int, high: int, net: Flows) -> None:
    best = worst = net.best[low] = net.worst[low] = 0.0
    for position in range(low + 1, high + 1):
        here = np.uint64(position)
        best_arc, worst_arc, arc = 0, 0, net.arriving[here]
        worst = worst if net.spare[np.uint64(position - 1)] > _NO_FLOW * mass[0] else np.inf
        while arc:
            j = np.uint64(arc)
            value = net.best[np.uint64(firsts[j])] + gradient[j]
            best_arc, best = (arc, value) if value > best else (best_arc, best)
            value = net.worst[np.uint64(firsts[j])] + gradient[j] if mass[j] > 0.0 else np.inf
            worst_arc, worst = (arc, value) if value < worst else (worst_arc, worst)
            arc = net.also[j]
        net.best[here], net.worst[here], net.best_arc[here], net.worst_arc[here] = best, worst, best_arc, worst_arc


@inlined
def _move(
    gram: Floats, mass: Floats, gradient: Floats, firsts: Ints, lasts: Ints, net: Flows, size: int, room: float
) -> None:
    """Step along the first `size` arcs of `net.cycle`, by at most `room`."""
    slope = curvature = 0.0
    for a in range(size):
        j, sign = abs(net.cycle[a]), 1.0 if net.cycle[a] > 0 else -1.0
        slope += sign * gradient[j]
        for b in range(size):
            curvature += (sign if net.cycle[b] > 0 else -sign) * gram[j * len(mass) + abs(net.cycle[b])]
    step = room if slope >= room * curvature else slope / curvature
    for a in range(size if slope > 0.0 else 0):
        j, change = abs(net.cycle[a]), step if net.cycle[a] > 0 else -step
        row = gram[j * len(mass) :]
        mass[j] += change
        for k in range(len(mass)):
            gradient[k] -= change * row[k]
        for position in range(firsts[j], lasts[j]):
            net.spare[position] -= change


@compiled
def ascend_paths(
    gram: Floats, mass: Floats, gradient: Floats, firsts: Ints, lasts: Ints, rounds: int, ratio: float, net: Flows
) -> float:
    """Update `mass` and `gradient` until the duality gap is `ratio` times the first, and return the first.

    `mass[0]` is the cost, and stays. Stretch j, from 1 on, runs from position `firsts[j]` to `lasts[j]`.
    """
    low, high = lay_out(mass, firsts, lasts, net)
    first_gap = 0.0
    for done in range(rounds if high else 0):
        _find_paths(mass, gradient, firsts, low, high, net)
        gap = mass[0] * net.best[high]
        for j in range(1, len(mass)):
            gap -= mass[j] * gradient[j]
        if net.best[high] <= net.worst[high] or gap <= ratio * first_gap:
            break
        first_gap = first_gap if done else gap
        up, down, size, room = high, high, 0, mass[0]
        while up > low or down > low:
            if up == down and net.best_arc[up] == net.worst_arc[up]:
                up = down = firsts[net.best_arc[up]] if net.best_arc[up] else up - 1
                continue
            if up >= down:
                arc = net.cycle[size] = net.best_arc[up]
                up = firsts[arc] if arc else up - 1
            else:
                arc = net.worst_arc[down]
                net.cycle[size], room = -arc, min(room, mass[arc] if arc else net.spare[down - 1])
                down = firsts[arc] if arc else down - 1
            size += arc > 0
            if up == down:
                _move(gram, mass, gradient, firsts, lasts, net, size, max(room, 0.0))
                size, room = 0, mass[0]
    return first_gap
