"""The compiled steps of `local_polytope`. With `pull = message + penalty * side`, the gradients per unit cost are

node v, state k:       loss + score + sum over its edges of pull[e, v, k] - penalty * degree * mass[v, k]
edge e, state (a, b):  score - (pull[e, u, a] - penalty * mass[u, a]) - (pull[e, v, b] - penalty * mass[v, b])
"""

from typing import NamedTuple

import numpy as np

from structsvm.arrays import Array, Floats, Ints
from structsvm.compiled import compiled, inlined, prefetch
from structsvm.core.polytopes import Simplices
from structsvm.weights.products import DENSE, Pool, add_cell, score_cell, score_columns

NODES, EDGES = range(2)
_EDGE_STEPS = 3
_SETTLED = 1e-14
_CACHED = 2048  # simplices that a sweep may expect to find in the cache


class Iterate(NamedTuple):
    nodes: Floats  # (nodes, K) mass
    edges: Floats  # (edges, K * K) mass
    messages: Floats  # (edges, 2, K): the multipliers of the ties
    sides: Floats  # (edges, 2, K): each edge's mass, summed to either end
    pulls: Floats  # (nodes, K), summed over each node's edges; no rows if there is no edge
    awake: Array  # (nodes + edges,) whether a simplex may have a step to take
    costs: Floats  # (nodes + edges,)
    curvatures: Floats  # (nodes + edges,) cost * |features|^2
    degrees: Floats  # (nodes,)


class Scratch(NamedTuple):
    """Each is as long as the largest simplex, and at least 2 K."""

    scores: Floats
    values: Floats
    before: Floats
    states: Ints
    firsts: Ints
    seconds: Ints


@compiled
def sweep(
    shape: Simplices,
    at: Iterate,
    pool: Pool,
    order: Ints,
    rows: Ints,
    weights: Floats,
    penalty: float,
    whole: bool,
    scratch: Scratch,
) -> float:
    """Step on each simplex in `order`, and return the sum of their gaps beforehand.

    `rows` has the nodes' rows in `tables`. Unless `whole`, a node with no edge stays within its support.
    """
    gap = 0.0
    for item in range(len(order)):
        if len(order) > _CACHED:
            _prefetch(shape, at, pool, order[min(item + 8, len(order) - 1)], order[min(item + 4, len(order) - 1)])
        if order[item] < len(at.nodes):
            gap += _step_node(shape, at, pool, order[item], rows[item], weights, penalty, whole, scratch)
        else:
            gap += _step_edge(shape, at, pool, order[item], weights, penalty, scratch)
    return gap


@inlined
def _prefetch(shape: Simplices, at: Iterate, pool: Pool, far: int, near: int) -> None:
    """In random order a step mostly waits for memory. What `near` needs is known from what was fetched for it."""
    (n_nodes, n_states), edge = at.nodes.shape, far - len(at.nodes)
    prefetch(shape.rows, far), prefetch(shape.first_column, far), prefetch(at.costs, far), prefetch(at.curvatures, far)
    if edge < 0:
        prefetch(shape.truth, far), prefetch(shape.loss_weights, far), prefetch(at.degrees, far)
        _prefetch_run(at.nodes, far * n_states, n_states), _prefetch_run(at.pulls, far * n_states, n_states)
    else:
        prefetch(shape.ends, 2 * edge), _prefetch_run(at.edges, edge * n_states**2, n_states**2)
        _prefetch_run(at.messages, 2 * edge * n_states, 2 * n_states)
        _prefetch_run(at.sides, 2 * edge * n_states, 2 * n_states)
    if near >= n_nodes:
        for node in shape.ends[near - n_nodes]:
            _prefetch_run(at.nodes, node * n_states, n_states), _prefetch_run(at.pulls, node * n_states, n_states)
    elif pool.layout[NODES].storage == DENSE:
        width = pool.layout[NODES].n_features
        _prefetch_run(pool.values, pool.layout[NODES].values_at + shape.rows[near] * width, width)


@inlined
def _prefetch_run(array: Array, first: int, size: int) -> None:
    for line in range(min((size + 14) // 8, 24)):
        prefetch(array, first + min(8 * line, size - 1))


@inlined
def _step_node(
    shape: Simplices,
    at: Iterate,
    pool: Pool,
    node: int,
    row: int,
    weights: Floats,
    penalty: float,
    whole: bool,
    scratch: Scratch,
) -> float:
    """The cells of a node are orthogonal and equally long, so the exact step is a projection."""
    mass, first, truth = at.nodes[node], shape.first_column[node], shape.truth[node]
    gradient, values, states, stiffness = scratch.scores, scratch.values, scratch.states, penalty * at.degrees[node]
    whole = whole or stiffness > 0.0
    if whole:
        score_columns(pool, NODES, row, first, weights, gradient[: len(mass)])
    least, most, mean = np.inf, -np.inf, 0.0
    for k in range(len(mass)):
        if whole or mass[k] > 0.0:
            slope = gradient[k] if whole else score_cell(pool, NODES, row, first + k, weights)
            slope += shape.loss_weights[node] * shape.losses[truth, k]
            if stiffness > 0.0:
                slope += at.pulls[node, k] - stiffness * mass[k]
            gradient[k], most, mean = slope, max(most, slope), mean + mass[k] * slope
            least = min(least, slope) if mass[k] > 0.0 else least
    size, curvature = 0, max(at.curvatures[node] + stiffness, 1e-12 * (most - least), 1e-300)
    for k in range(len(mass)):
        if mass[k] > 0.0 or (whole and gradient[k] > least):
            states[size], values[size] = k, mass[k] + (gradient[k] - most) / curvature
            size += 1
    at.awake[node] = size > 1
    if size == 1:
        return 0.0
    level, moved = _water_level(values, size), 0.0
    for j in range(size):
        change = max(values[j] - level, 0.0) - mass[states[j]]
        mass[states[j]] = max(values[j] - level, 0.0)
        if change != 0.0 and states[j] != truth:
            add_cell(pool, NODES, row, first + states[j], -at.costs[node] * change, weights)
            moved += change
    if moved != 0.0:  # the true state's own change is too coarse when nearly all the mass is on it
        add_cell(pool, NODES, row, first + truth, at.costs[node] * moved, weights)
    return at.costs[node] * (most - mean)


@inlined
def _water_level(values: Floats, size: int) -> float:
    """Return the level above which the values sum to 1 (Michelot 1986)."""
    level, count = -np.inf, size + 1
    while True:
        total, above = 0.0, 0
        for j in range(size):
            if values[j] > level:
                total, above = total + values[j], above + 1
        if above >= count or above == 0:
            return level
        level, count = (total - 1.0) / above, above


@inlined
def _step_edge(
    shape: Simplices, at: Iterate, pool: Pool, item: int, weights: Floats, penalty: float, scratch: Scratch
) -> float:
    """Take a few pairwise steps among the states that have mass or could gain it."""
    edge, n_states, columns = item - len(at.nodes), at.nodes.shape[1], shape.pair_columns
    mass, u, v, sides = at.edges[edge], shape.ends[edge, 0], shape.ends[edge, 1], at.sides[edge]
    scores, gradient, before, states, firsts, seconds = scratch
    score_columns(pool, EDGES, shape.rows[item], shape.first_column[item], weights, scores[: columns[-1] + 1])
    for k in range(n_states):
        before[k] = at.messages[edge, 0, k] + penalty * (sides[0, k] - at.nodes[u, k])
        before[n_states + k] = at.messages[edge, 1, k] + penalty * (sides[1, k] - at.nodes[v, k])
    size = _list_states(mass, sides, columns, scratch)
    at.awake[item] = size > 1
    if size == 1:
        return 0.0
    most, mean = -np.inf, 0.0
    for j in range(size):
        firsts[j], seconds[j] = np.uint32(states[j]) // np.uint32(n_states), np.uint32(states[j]) % np.uint32(n_states)
        before[j] = mass[np.uint64(states[j])]
        most, mean = max(most, gradient[j]), mean + before[j] * gradient[j]

    for _ in range(_EDGE_STEPS):
        top, source = 0, -1
        for j in range(size):
            top = j if gradient[j] > gradient[top] else top
            source = j if mass[states[j]] > 0.0 and (source < 0 or gradient[j] < gradient[source]) else source
        if gradient[top] <= gradient[source]:
            break
        curvature = 2.0 * (
            at.curvatures[item] + 2.0 * penalty - _overlap(scratch, columns, at.curvatures[item], penalty, top, source)
        )
        step = min(mass[states[source]], (gradient[top] - gradient[source]) / curvature)
        mass[states[source]] -= step
        mass[states[top]] += step
        for j in range(size):
            gained = _overlap(scratch, columns, at.curvatures[item], penalty, j, top)
            gradient[j] -= step * (gained - _overlap(scratch, columns, at.curvatures[item], penalty, j, source))

    for k in range(n_states):
        sides[0, k] = sides[1, k] = 0.0
    for j in range(size):
        sides[0, firsts[j]] += mass[states[j]]
        sides[1, seconds[j]] += mass[states[j]]
        change = mass[states[j]] - before[j]
        if change != 0.0:
            at.pulls[u, firsts[j]] += penalty * change
            at.pulls[v, seconds[j]] += penalty * change
            column = shape.first_column[item] + columns[states[j]]
            add_cell(pool, EDGES, shape.rows[item], column, -at.costs[item] * change, weights)
    return at.costs[item] * (most - mean)


@inlined
def _list_states(mass: Floats, sides: Floats, columns: Ints, scratch: Scratch) -> int:
    """List an edge's states that have mass or could gain it, with their gradients, and return their number.

    `scratch.before` has what each end takes from a state's score. Most rows of a large table have no such state.
    """
    n_states, scores = sides.shape[1], scratch.scores
    of_first, of_second = scratch.before, scratch.before[n_states:]
    least = np.inf
    for a in range(n_states):
        for b in range(n_states if sides[0, a] > 0.0 else 0):
            state = np.uint64(a * n_states + b)
            slope = scores[np.uint64(columns[state])] - of_first[a] - of_second[b]
            least = min(least, slope if mass[state] > 0.0 else np.inf)
    size, is_in_order = 0, columns[-1] == len(columns) - 1
    for a in range(n_states):
        if is_in_order and sides[0, a] <= 0.0:
            row, needed, n_reaching = scores[a * n_states :], least + of_first[a], 0
            for b in range(n_states):
                n_reaching += row[b] - of_second[b] >= needed
            if not n_reaching:
                continue
        for b in range(n_states):  # with no branch, as it could not be predicted
            state, place = np.uint64(a * n_states + b), np.uint64(size)
            slope = scores[np.uint64(columns[state])] - of_first[a] - of_second[b]
            scratch.states[place], scratch.values[place] = state, slope
            size += (slope >= least) | (sides[0, a] > 0.0 and mass[state] > 0.0)
    return size


@inlined
def _overlap(scratch: Scratch, columns: Ints, curvature: float, penalty: float, j: int, k: int) -> float:
    """Return the Hessian's entry for two of an edge's listed states."""
    same_ends = int(scratch.firsts[j] == scratch.firsts[k]) + int(scratch.seconds[j] == scratch.seconds[k])
    return curvature * (columns[scratch.states[j]] == columns[scratch.states[k]]) + penalty * same_ends


@compiled
def update_messages(ends: Ints, at: Iterate, penalty: float) -> None:
    """Move each multiplier by the residual of its tie, and wake the simplices that it concerns."""
    for edge in range(len(ends)):
        for side in range(2):
            node, moved = ends[edge, side], False
            messages, pulls, sums, mass = at.messages[edge, side], at.pulls[node], at.sides[edge, side], at.nodes[node]
            for k in range(len(mass)):
                unsettled = abs(sums[k] - mass[k]) > _SETTLED
                change = penalty * (sums[k] - mass[k]) * unsettled
                messages[k] += change
                pulls[k] += change
                moved |= unsettled
            at.awake[node] |= moved
            at.awake[len(at.nodes) + edge] |= moved


@compiled
def repair(shape: Simplices, at: Iterate, pool: Pool, weights: Floats, out: Floats, scratch: Scratch) -> None:
    """Make each edge's table sum to its ends, and move `weights` to match. `out` takes the tables, if it has rows.

    Rows and columns in excess are scaled down, and what is then missing is added as a table of rank one.
    """
    n_states, table = at.nodes.shape[1], scratch.scores
    first_short, second_short = scratch.values[:n_states], scratch.values[n_states:]
    for edge in range(len(shape.ends)):
        item, first, second = len(at.nodes) + edge, at.nodes[shape.ends[edge, 0]], at.nodes[shape.ends[edge, 1]]
        mass, sides, residual = at.edges[edge], at.sides[edge], 0.0
        for k in range(n_states):
            residual = max(residual, abs(sides[0, k] - first[k]), abs(sides[1, k] - second[k]))
            first_short[k], second_short[k] = first[k], second[k]
        if residual <= _SETTLED:
            continue
        missing = 0.0
        for a in range(n_states):
            for b in range(n_states):
                kept = mass[a * n_states + b]
                if kept > 0.0:
                    kept *= min(1.0, first[a] / sides[0, a], second[b] / sides[1, b])
                    first_short[a] -= kept
                    second_short[b] -= kept
                table[a * n_states + b] = kept
            missing += max(first_short[a], 0.0)
        for a in range(n_states):
            for b in range(n_states):
                state = a * n_states + b
                if first_short[a] > 0.0 and second_short[b] > 0.0:
                    table[state] += first_short[a] * second_short[b] / missing
                change = table[state] - mass[state]
                if change != 0.0:
                    column = shape.first_column[item] + shape.pair_columns[state]
                    add_cell(pool, EDGES, shape.rows[item], column, -at.costs[item] * change, weights)
                    if len(out):
                        out[edge, state] = table[state]


@compiled
def expected_loss(shape: Simplices, at: Iterate) -> float:
    """Return the linear term of the dual."""
    total = 0.0
    for node in range(len(at.nodes)):
        mass, losses, loss = at.nodes[node], shape.losses[shape.truth[node]], 0.0
        for k in range(len(mass)):
            loss += mass[k] * losses[k]
        total += at.costs[node] * shape.loss_weights[node] * loss
    return total
