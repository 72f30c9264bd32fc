"""The best derivations, marginals and counts of any hypergraph.

A derivation scores the sum of the cells that it uses. `tables` holds the cells' scores, a (rows, columns) array for
each block. Minus infinity forbids a cell, and so does NaN. See `steps` for the items and steps of a graph.
"""

import functools
import heapq
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from structsvm.arrays import Floats, Ints, offsets
from structsvm.compiled import compiled, inlined
from structsvm.inference.drawing import seeds, uniform
from structsvm.inference.steps import (
    EMPTY,
    FIRST_CELL,
    IMPOSSIBLE,
    Hypergraph,
    Run,
    item_at,
    item_values,
    maximise,
    maximise_step,
    runs,
    step_of,
)
from structsvm.weights.cells import CellVectors, cell_key

_NEGLIGIBLE = -40.0  # an alternative this far behind the best adds less than a rounding error to their sum
_CHUNK = 4096  # alternatives whose shares are worked out at a time
_TAYLOR = tuple(1 / math.factorial(power) for power in range(14, -1, -1))


class _Batch(NamedTuple):
    cells: Floats  # the scores of all tables, joined
    sources: Ints  # (blocks, examples): where each table starts in `cells`
    order: Ints  # the examples, grouped by graph
    values: Floats
    loaded: Ints  # (blocks, 3): the first item, size and source of each table that `values` holds
    pending: Ints  # a stack of items
    room: Ints  # where each example's keys start
    keys: Ints
    sizes: Ints
    scores: Floats


def best(
    graphs: Sequence[Hypergraph], which: Ints, tables: Sequence[Floats], first_rows: Sequence[Ints]
) -> tuple[CellVectors, Floats]:
    """Return the best derivation of each example, with a cell as often as it is used, and its score.

    Example j has the graph `graphs[which[j]]`, and its table of block b starts at `tables[b][first_rows[b][j]]`.
    An infeasible example has no cells and scores minus infinity.
    """
    n = len(which)
    if not n:
        return CellVectors.stack([]), np.empty(0)
    counts = np.bincount(which, minlength=len(graphs)).tolist()
    if len(counts) > len(graphs):
        raise ValueError(f"an example asks for graph {len(counts) - 1}, but there are only {len(graphs)}")
    sources = _sources(graphs, which, tables, first_rows)
    room = offsets(np.array([graph.longest for graph in graphs])[which])
    cells = tables[0] if len(tables) == 1 else np.concatenate([*tables, ()], axis=None)
    batch = _Batch(
        np.require(cells, np.float64, ["C", "W"]).ravel(),
        sources,
        np.argsort(which, kind="stable"),
        item_values(max(graph.n_items for graph in graphs)),
        np.zeros((len(tables), 3), np.int64),
        np.empty(max(len(graph.steps) for graph in graphs) + 1, np.int64),
        room,
        np.empty(room[-1], np.int64),
        np.empty(n, np.int64),
        np.empty(n),
    )
    for graph, size, end in zip(graphs, counts, itertools.accumulate(counts)):
        if size:
            _decode(graph, batch, end - size, end)
    _close_gaps(room, batch.sizes, batch.keys)
    return CellVectors(room, batch.keys[: room[-1]], np.ones(room[-1])), batch.scores


def k_best(graph: Hypergraph, tables: Sequence[Floats], k: int) -> list[tuple[Ints, float]]:
    """Return the keys and scores of up to `k` feasible derivations, best first.

    A derivation is a series of choices, made depth first. A candidate has made some of them, and will make the rest
    in the best way. Each choice leaves a new candidate, which takes the next alternative there.
    """
    values = _loaded(graph, tables)
    maximise(graph, values)
    firsts = graph.steps["first"].astype(np.int64)

    @functools.cache
    def ranked(item: int) -> list[tuple[float, list[int]]]:
        """Return each feasible alternative's distance from the best, and its terms."""
        step = int(np.searchsorted(firsts, item, "right")) - 1
        terms = np.empty((graph.steps["alternatives"][step], 2), np.int64)
        _list_alternatives(graph, step, item, terms)
        with np.errstate(invalid="ignore"):
            scores = values[terms].sum(axis=1)
            order = np.argsort(-scores, kind="stable")[: min(k, np.count_nonzero(scores > -np.inf))]
            return list(zip((values[item] - scores[order]).tolist(), terms[order].tolist()))

    key_of = functools.cache(lambda item: _key(graph.blocks, item))
    age = itertools.count()
    found: list[tuple[Ints, float]] = []
    # Pending items and used keys are linked lists of (head, rest), which candidates share.
    heap: list[tuple[float, int, int, Any, Any]] = [(-float(values[graph.root]), next(age), 0, (graph.root, ()), ())]
    while heap and len(found) < k and heap[0][0] < np.inf:
        cost, _, rank, pending, used = heapq.heappop(heap)
        while pending:
            item, rest = pending
            if item >= graph.first_output:
                alternatives = ranked(item)
                regret, (left, right) = alternatives[rank]
                if rank + 1 < len(alternatives):
                    further = alternatives[rank + 1][0] - regret
                    heapq.heappush(heap, (cost + further, next(age), rank + 1, pending, used))
                rest, rank = (left, (right, rest)), 0
            elif item >= FIRST_CELL:
                used = (key_of(item), used)
            pending = rest
        keys = []
        while used:
            key, used = used
            keys.append(key)
        found.append((np.array(keys[::-1], np.int64), -cost))
    return found


def log_partition(graph: Hypergraph, tables: Sequence[Floats]) -> float:
    """Return the logarithm of the sum of `exp(score)` over all derivations."""
    return float(_summed(graph, tables)[graph.root])


def marginals(graph: Hypergraph, tables: Sequence[Floats]) -> tuple[list[Floats], float]:
    """Return each cell's expected count under `p ~ exp(score)`, and the log partition function.

    Without a feasible derivation these are zeros and minus infinity.
    """
    values = _summed(graph, tables)
    counts = np.zeros(len(values))
    _outside(graph, values, _room_for_shares(graph), counts)
    return _tables(graph, counts), float(values[graph.root])


def sample(graph: Hypergraph, tables: Sequence[Floats], n: int, rng: np.random.Generator) -> list[Ints]:
    """Return the keys of `n` derivations that are drawn from `p ~ exp(score)`; none if none is feasible."""
    values = _summed(graph, tables)
    if not np.isfinite(values[graph.root]):
        return []
    pending, keys = np.empty(len(graph.steps) + 1, np.int64), np.empty(graph.longest, np.int64)
    return [keys[: _draw(graph, values, seed, pending, keys)].copy() for seed in seeds(n, rng)]


def max_marginals(graph: Hypergraph, tables: Sequence[Floats]) -> list[Floats]:
    """Return, for each cell, the score of the best derivation that uses it, or minus infinity if none does."""
    values = _loaded(graph, tables)
    maximise(graph, values)
    outside = np.full(len(values), -np.inf)
    _best_outside(graph, values, outside)
    return _tables(graph, outside + values)


def count(graph: Hypergraph, tables: Sequence[Floats] | None = None) -> float:
    """Return the number of derivations that use no forbidden cell: exact up to 2^53, and infinite on overflow."""
    counts = np.ones(graph.n_items) if tables is None else (_loaded(graph, tables) > -np.inf).astype(np.float64)
    counts[EMPTY], counts[IMPOSSIBLE] = 1.0, 0.0
    _count(graph, counts)
    return float(counts[graph.root])


def _sources(graphs: Sequence[Hypergraph], which: Ints, tables: Sequence[Floats], first_rows: Sequence[Ints]) -> Ints:
    """Return where each example's tables start among the joined tables, after checking that they lie inside."""
    if {len(first_rows), *(len(graph.blocks) for graph in graphs)} != {len(tables)}:
        raise ValueError(f"there are {len(tables)} tables, but the graphs or first rows have another number of blocks")
    blocks = np.array([graph.blocks for graph in graphs])
    sources, start = np.empty((len(tables), len(which)), np.int64), 0
    for b, (table, first) in enumerate(zip(tables, first_rows)):
        if table.ndim != 2 or set(blocks[:, b, 2].tolist()) != {table.shape[1]}:
            raise ValueError(f"the table of block {b} has shape {table.shape}, which does not fit the graphs")
        if len(first) != len(which) or first.min() < 0 or (len(table) - first - blocks[:, b, 1][which]).min() < 0:
            raise ValueError(f"each example needs rows within the {len(table)} of the table of block {b}")
        sources[b] = first
        sources[b] = start + sources[b] * table.shape[1]
        start += table.size
    return sources


def _tables(graph: Hypergraph, values: Floats) -> list[Floats]:
    return [values[first : first + r * c].reshape(r, c) for first, r, c in graph.blocks.tolist()]


def _loaded(graph: Hypergraph, tables: Sequence[Floats]) -> Floats:
    values = item_values(graph.n_items)
    places = _tables(graph, values)
    if (shapes := [np.shape(table) for table in tables]) != [place.shape for place in places]:
        raise ValueError(f"tables of shapes {shapes} do not fit a graph for {list(graph.shapes)}")
    for place, table in zip(places, tables):
        np.fmax(table, -np.inf, out=place)
    return values


def _summed(graph: Hypergraph, tables: Sequence[Floats]) -> Floats:
    values = _loaded(graph, tables)
    _inside(graph, values, _room_for_shares(graph))
    return values


def _room_for_shares(graph: Hypergraph) -> Floats:
    return np.empty(max(_CHUNK, graph.steps["alternatives"].max(initial=0)))


@compiled
def _decode(graph: Hypergraph, batch: _Batch, begin: int, end: int) -> None:
    values, loaded = batch.values, batch.loaded
    for j in batch.order[begin:end]:
        for b in range(len(graph.blocks)):
            first, size, source = graph.blocks[b, 0], graph.blocks[b, 1] * graph.blocks[b, 2], batch.sources[b, j]
            if (loaded[b, 0], loaded[b, 1], loaded[b, 2]) != (first, size, source):
                loaded[b, 0], loaded[b, 1], loaded[b, 2] = first, size, source
                for k in range(size):
                    values[np.uint64(first + k)] = batch.cells[np.uint64(source + k)]
        maximise(graph, values)
        batch.scores[j], batch.sizes[j] = -np.inf, 0
        if values[graph.root] > -np.inf:
            batch.scores[j] = values[graph.root]
            batch.sizes[j] = _trace_back(graph, values, batch.pending, batch.keys[batch.room[j] : batch.room[j + 1]])


@inlined
def _trace_back(graph: Hypergraph, values: Floats, pending: Ints, keys: Ints) -> int:
    """Write the keys of the best derivation and return their number. Each item's best alternative is found again."""
    pending[0], depth, size = graph.root, 1, 0
    while depth:
        depth -= 1
        item = pending[depth]
        if item >= graph.first_output:
            s = step_of(graph, item)
            left, right = _runs_of(graph, s, item)
            chosen, top, goal = 0, -np.inf, values[item]
            for k in range(graph.steps[s].alternatives):
                score = values[item_at(graph, left, k)] + values[item_at(graph, right, k)]
                if score >= goal:
                    chosen = k
                    break
                chosen, top = (k, score) if score > top else (chosen, top)
            pending[depth], pending[depth + 1] = item_at(graph, right, chosen), item_at(graph, left, chosen)
            depth += 2
        elif item >= FIRST_CELL and size < len(keys):
            keys[size] = _key(graph.blocks, item)
            size += 1
    return size


@compiled
def _draw(graph: Hypergraph, values: Floats, seed: int, pending: Ints, keys: Ints) -> int:
    """Like `_trace_back`, but take each alternative by its share of its item's sum."""
    pending[0], depth, size, n_draws = graph.root, 1, 0, 0
    while depth:
        depth -= 1
        item = pending[depth]
        if item >= graph.first_output:
            s = step_of(graph, item)
            left, right = _runs_of(graph, s, item)
            chosen, rest = 0, uniform(seed, n_draws)
            for k in range(graph.steps[s].alternatives):
                share = np.exp(values[item_at(graph, left, k)] + values[item_at(graph, right, k)] - values[item])
                if share > 0.0:
                    chosen, rest = k, rest - share
                if rest < 0.0:
                    break
            pending[depth], pending[depth + 1] = item_at(graph, right, chosen), item_at(graph, left, chosen)
            depth, n_draws = depth + 2, n_draws + 1
        elif item >= FIRST_CELL and size < len(keys):
            keys[size] = _key(graph.blocks, item)
            size += 1
    return size


@inlined
def _runs_of(graph: Hypergraph, s: int, item: int) -> tuple[Run, Run]:
    place, columns = np.uint32(item - graph.steps[s].first), np.uint32(graph.steps[s].columns)
    return runs(graph, s, int(place // columns), int(place % columns))


@compiled
def _key(blocks: Ints, item: int) -> int:
    b = 0
    while not 0 <= item - blocks[b, 0] < blocks[b, 1] * blocks[b, 2]:
        b += 1
    place, columns = np.uint32(item - blocks[b, 0]), np.uint32(blocks[b, 2])
    return cell_key(b, int(place // columns), int(place % columns))


@compiled
def _close_gaps(starts: Ints, sizes: Ints, keys: Ints) -> None:
    end = 0
    for j in range(len(sizes)):
        for k in range(sizes[j]):
            keys[end + k] = keys[starts[j] + k]
        starts[j] = end
        end += sizes[j]
    starts[-1] = end


@compiled
def _list_alternatives(graph: Hypergraph, s: int, item: int, terms: Ints) -> None:
    left, right = _runs_of(graph, s, item)
    for k in range(len(terms)):
        terms[k, 0], terms[k, 1] = item_at(graph, left, k), item_at(graph, right, k)


@compiled
def _inside(graph: Hypergraph, values: Floats, shares: Floats) -> None:
    """`value = logsumexp_k (left + right)`, as the best alternative and the sum of all relative to that."""
    for s in range(len(graph.steps)):
        maximise_step(graph, s, values)
        n, (first, end) = graph.steps[s].alternatives, _items_of(graph, s)
        for begin in range(first, end if n > 1 else first, len(shares) // n):
            stop = min(begin + len(shares) // n, end)
            _fill_shares(graph, s, begin, stop, values, shares)
            for item in range(begin, stop):
                total, own = 0.0, shares[(item - begin) * n :]
                for k in range(n):
                    total += own[k]
                values[item] += np.log(total) if total > 1.0 else 0.0


@compiled
def _outside(graph: Hypergraph, values: Floats, shares: Floats, counts: Floats) -> None:
    """Each item shares its expected count among its alternatives."""
    counts[graph.root] = values[graph.root] > -np.inf
    for s in range(len(graph.steps) - 1, -1, -1):
        n, (first, end) = graph.steps[s].alternatives, _items_of(graph, s)
        for begin in range(first, end, len(shares) // n):
            stop = min(begin + len(shares) // n, end)
            _fill_shares(graph, s, begin, stop, values, shares)
            for item in range(begin, stop):
                if counts[item] > 0.0:
                    left, right = _runs_of(graph, s, item)
                    total, own = 0.0, shares[(item - begin) * n :]
                    for k in range(n):
                        total += own[k]
                    flow = counts[item] / total  # among huge scores, rounding keeps the total from being 1
                    for k in range(n):
                        counts[item_at(graph, left, k)] += flow * own[k]
                        counts[item_at(graph, right, k)] += flow * own[k]


@inlined
def _items_of(graph: Hypergraph, s: int) -> tuple[int, int]:
    step = graph.steps[s]
    return step.first, step.first + step.rows * step.columns


@compiled
def _fill_shares(graph: Hypergraph, s: int, begin: int, stop: int, values: Floats, shares: Floats) -> None:
    """Write `exp(left + right - value)` for each alternative of some items of a step."""
    n = graph.steps[s].alternatives
    for item in range(begin, stop):
        left, right = _runs_of(graph, s, item)
        value, own = values[item], shares[(item - begin) * n :]
        for k in range(n):
            own[k] = values[item_at(graph, left, k)] + values[item_at(graph, right, k)] - value
    _exponentiate(shares[: (stop - begin) * n])


@inlined
def _exponentiate(gaps: Floats) -> None:
    """`exp(x) = exp(x / 64)^64` by a Taylor series, which vectorises. Negligible gaps and NaN become 0."""
    for k in range(len(gaps)):
        small, power = (gaps[k] if gaps[k] > _NEGLIGIBLE else 0.0) / 64, 0.0
        for coefficient in _TAYLOR:
            power = power * small + coefficient
        for _ in range(6):
            power *= power
        gaps[k] = power if gaps[k] > _NEGLIGIBLE else 0.0


@compiled
def _best_outside(graph: Hypergraph, values: Floats, outside: Floats) -> None:
    """`outside[left] = max (outside[item] + value[right])` over the alternatives that hold `left`, and vice versa."""
    outside[graph.root] = 0.0
    for s in range(len(graph.steps) - 1, -1, -1):
        first, end = _items_of(graph, s)
        for item in range(first, end):
            left, right = _runs_of(graph, s, item)
            for k in range(graph.steps[s].alternatives if outside[item] > -np.inf else 0):
                a, b = item_at(graph, left, k), item_at(graph, right, k)
                outside[a] = max(outside[a], outside[item] + values[b])
                outside[b] = max(outside[b], outside[item] + values[a])


@compiled
def _count(graph: Hypergraph, counts: Floats) -> None:
    for s in range(len(graph.steps)):
        first, end = _items_of(graph, s)
        for item in range(first, end):
            left, right = _runs_of(graph, s, item)
            counts[item] = 0.0
            for k in range(graph.steps[s].alternatives):
                product = counts[item_at(graph, left, k)] * counts[item_at(graph, right, k)]
                counts[item] += product if product > 0.0 else 0.0  # 0 * inf is NaN
