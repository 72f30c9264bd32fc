"""The compiled side of the working sets: one record per example, packed in a heap.

A record holds an example's constraints, the dual mass on each, and their Gram matrix. Constraint 0 is the
true output, with no cells and no loss. The constraints of one example share most of their cells, so the
record lists each cell once, and a visit scores and updates each once.
"""

from typing import Any, NamedTuple

import numpy as np

from structsvm.arrays import Array, Floats, Ints
from structsvm.compiled import compiled, inlined, prefetch
from structsvm.solvers.paths import Flows, ascend_paths, lay_out
from structsvm.solvers.simplex import ascend_simplex
from structsvm.weights.cells import MAX_ROWS, CellVectors, cell_of
from structsvm.weights.penalty import Penalty, shrink_cells
from structsvm.weights.products import (
    DENSE,
    Pool,
    add_cells,
    inner_cells,
    prefetch_features,
    prefetch_offsets,
    score_cells,
)

# The columns of `Heap.headers`.
AT, SIZE, N_CONSTRAINTS, N_CELLS, N_ENTRIES = range(5)
# A record that holds only the true output is this many zero words.
EMPTY_SIZE = 9

_PREFETCHED, _STRIDE = 2048, 16  # words; the processor fetches neighbouring lines by itself
_STEPS = 8  # pairwise steps in one visit, beyond one per constraint
_ROUNDS = 8
_RATIO = 0.1  # a visit ends once it has cut the example's gap to this share


class Heap(NamedTuple):
    headers: Ints  # (examples, 5)
    reals: Floats  # the words of the heap
    ints: Ints  # the same memory
    halves: Array  # the same memory, as uint32


class Record(NamedTuple):
    mass: Floats  # (constraints,)
    losses: Floats  # (constraints,)
    idle: Ints  # (constraints,) visits since each was last of use
    hashes: Ints  # (constraints,)
    firsts: Ints  # (constraints,) the positions that each stretch runs between; see `paths`
    lasts: Ints
    starts: Ints  # (constraints + 1,) into `coefs` and `cells`
    gram: Floats  # (constraints * constraints,)
    keys: Ints  # (cells,) sorted
    coefs: Floats  # (entries,)
    cells: Array  # (entries,) positions in `keys`


class Scratch(NamedTuple):
    """Room for one visit: each array but `zeros` is as long as the largest record."""

    per_cell: Floats
    products: Floats
    values: Floats
    before: Floats
    places: Ints
    kept: Ints
    zeros: Floats  # as long as the widest block
    network: Flows


@inlined
def _size(n_constraints: int, n_cells: int, n_entries: int) -> int:
    return n_constraints * (7 + n_constraints) + 1 + n_entries + (n_entries + 1) // 2 + n_cells


@inlined
def _record_at(heap: Heap, at: int, m: int, n_cells: int, n_entries: int) -> Record:
    gram_at = at + 7 * m + 1
    coefs_at = gram_at + m * m
    cells_at = coefs_at + n_entries
    keys_at = cells_at + (n_entries + 1) // 2
    return Record(
        heap.reals[at : at + m],
        heap.reals[at + m : at + 2 * m],
        heap.ints[at + 2 * m : at + 3 * m],
        heap.ints[at + 3 * m : at + 4 * m],
        heap.ints[at + 4 * m : at + 5 * m],
        heap.ints[at + 5 * m : at + 6 * m],
        heap.ints[at + 6 * m : gram_at],
        heap.reals[gram_at:coefs_at],
        heap.ints[keys_at : keys_at + n_cells],
        heap.reals[coefs_at:cells_at],
        heap.halves[2 * cells_at : 2 * cells_at + n_entries],
    )


@inlined
def _record(heap: Heap, example: int) -> Record:
    row = heap.headers[example]
    return _record_at(heap, row[AT], row[N_CONSTRAINTS], row[N_CELLS], row[N_ENTRIES])


@inlined
def _dot(record: Record, j: int, per_cell: Floats) -> float:
    coefs, cells = record.coefs[record.starts[j] : record.starts[j + 1]], record.cells[record.starts[j] :]
    total = 0.0
    for k in range(len(coefs)):
        total += coefs[k] * per_cell[cells[k]]
    return total


@inlined
def _spread(record: Record, j: int, scale: float, per_cell: Floats) -> None:
    coefs, cells = record.coefs[record.starts[j] : record.starts[j + 1]], record.cells[record.starts[j] :]
    for k in range(len(coefs)):
        per_cell[cells[k]] += scale * coefs[k]


@inlined
def _clear(array: Array, size: int) -> None:
    for k in range(size):
        array[k] = 0


@inlined
def _hash(keys: Ints, coefs: Floats, loss: float) -> int:
    """A constraint with no cells and no loss hashes to 0, like the true output."""
    state: Any = np.float64(loss).view(np.int64)
    for k in range(len(keys)):
        state = (state ^ (state >> 29) ^ keys[k]) * 0x2545F4914F6CDD1D
        state = (state ^ (state >> 32) ^ np.float64(coefs[k]).view(np.int64)) * 0x2545F4914F6CDD1D
    return state


@inlined
def _survivors(old: Record, patience: int, kept: Ints, used: Ints) -> tuple[int, int]:
    """List the constraints worth keeping, and flag their cells. Return their number and their entries'."""
    _clear(used, len(old.keys))
    n_kept = n_entries = 0
    for j in range(len(old.mass)):
        if j == 0 or old.mass[j] > 0.0 or old.idle[j] < patience:
            kept[n_kept] = j
            n_kept += 1
            n_entries += old.starts[j + 1] - old.starts[j]
            for k in range(old.starts[j], old.starts[j + 1]):
                used[old.cells[k]] = 1
    return n_kept, n_entries


@inlined
def _merge_keys(old_keys: Ints, places: Ints, keys: Ints, key_places: Array, merged: Ints) -> int:
    """Merge `keys` with the old keys that `places` flags, and write where each went. Return the length."""
    size = k = 0
    for cell in range(len(old_keys)):
        if places[cell]:
            while k < len(keys) and keys[k] <= old_keys[cell]:
                merged[size], key_places[k] = keys[k], size
                size += keys[k] < old_keys[cell]
                k += 1
            merged[size], places[cell] = old_keys[cell], size
            size += 1
    for rest in range(k, len(keys)):
        merged[size], key_places[rest] = keys[rest], size
        size += 1
    return size


@inlined
def _copy_survivors(old: Record, kept: Ints, places: Ints, new: Record) -> None:
    end = new.starts[0] = 0
    for j in range(len(kept)):
        source = kept[j]
        new.mass[j], new.losses[j] = old.mass[source], old.losses[source]
        new.idle[j], new.hashes[j] = old.idle[source], old.hashes[source]
        new.firsts[j], new.lasts[j] = old.firsts[source], old.lasts[source]
        for k in range(len(kept)):
            new.gram[j * len(new.mass) + k] = old.gram[source * len(old.mass) + kept[k]]
        for k in range(old.starts[source], old.starts[source + 1]):
            new.coefs[end], new.cells[end] = old.coefs[k], places[old.cells[k]]
            end += 1
        new.starts[j + 1] = end


@inlined
def _place_stretch(record: Record, keys: Ints, order: int, mass: float, network: Flows) -> None:
    """Give the last constraint its positions, and as much of `mass` as they have to spare."""
    first, last = MAX_ROWS, 0
    for k in range(len(keys)):
        block, row, _ = cell_of(keys[k])
        first, last = (min(first, row), max(last, row + order + 1)) if block == 0 else (first, last)
    record.firsts[-1], record.lasts[-1], record.mass[-1] = min(first, last), max(last, 1), 0.0
    if mass > 0.0:
        lay_out(record.mass, record.firsts, record.lasts, network)
        for position in range(record.firsts[-1], record.lasts[-1]):
            mass = min(mass, network.spare[position])
        record.mass[-1] = max(mass, 0.0)


@compiled
def insert(
    heap: Heap,
    top: int,
    pool: Pool,
    examples: Ints,
    vectors: CellVectors,
    losses: Floats,
    masses: Floats,
    first: int,
    patience: int,
    order: int,
    scratch: Scratch,
) -> tuple[int, int, int]:
    """Add constraints `first` onward, moving `masses` to them from the true outputs, and drop idle ones.

    A changed record is written afresh at `top`. Returns the next constraint, the new top, and the size of
    the record that did not fit in the heap or the scratch arrays (0 if all did).
    """
    for item in range(first, len(examples)):
        example = examples[item]
        keys = vectors.keys[vectors.starts[item] : vectors.starts[item + 1]]
        coefs = vectors.coefs[vectors.starts[item] : vectors.starts[item + 1]]
        old, signature, known = _record(heap, example), _hash(keys, coefs, losses[item]), False
        for j in range(len(old.mass)):
            if old.hashes[j] == signature:
                old.idle[j], known = 0, True
        if known:
            continue

        last, n_entries = _survivors(old, patience, scratch.kept, scratch.places)
        m, most_cells = last + 1, len(old.keys) + len(keys)
        room = _size(m, most_cells, n_entries + len(keys))
        if top + room > len(heap.reals) or room > len(scratch.kept):
            return item, top, room
        new = _record_at(heap, top, m, most_cells, n_entries + len(keys))
        n_cells = _merge_keys(old.keys, scratch.places, keys, new.cells[n_entries:], new.keys)
        _copy_survivors(old, scratch.kept[:last], scratch.places, new)
        for k in range(len(keys)):
            new.coefs[n_entries + k] = coefs[k]
        new.starts[m] = n_entries + len(keys)
        new.losses[last], new.idle[last], new.hashes[last] = losses[item], 0, signature
        if order < 0:
            new.mass[last] = min(masses[item], new.mass[0])
            new.mass[0] -= new.mass[last]
        else:
            _place_stretch(new, keys, order, masses[item], scratch.network)

        _clear(scratch.per_cell, n_cells)
        _spread(new, last, 1.0, scratch.per_cell)
        inner_cells(pool, example, new.keys[:n_cells], scratch.per_cell, scratch.zeros, scratch.products)
        for j in range(m):
            new.gram[j * m + last] = new.gram[last * m + j] = _dot(new, j, scratch.products)

        row = heap.headers[example]
        row[AT], row[N_CONSTRAINTS], row[N_CELLS], row[N_ENTRIES] = top, m, n_cells, len(new.coefs)
        row[SIZE] = _size(m, n_cells, len(new.coefs))
        top += row[SIZE]
    return len(examples), top, 0


@inlined
def _evaluate(record: Record, pool: Pool, example: int, weights: Floats, scratch: Scratch) -> None:
    """Set `scratch.values` to `loss + w . vector` for each constraint: the gradient of the dual."""
    score_cells(pool, example, record.keys, weights, scratch.per_cell)
    for j in range(len(record.mass)):
        scratch.values[j] = record.losses[j] + _dot(record, j, scratch.per_cell)


@inlined
def _prefetch_examples(heap: Heap, pool: Pool, examples: Ints, item: int) -> None:
    """In random order, a visit would wait for its header, then its record, then its rows' offsets and features.

    Each of those is asked for one visit before the next, whose place it gives.
    """
    last = len(examples) - 1
    soon, later, latest = examples[min(item + 1, last)], examples[min(item + 2, last)], examples[min(item + 3, last)]
    prefetch(heap.headers, 5 * latest)
    prefetch(pool.first_row, len(pool.layout) * latest)
    for word in range(0, min(heap.headers[later, SIZE], _PREFETCHED), 8):
        prefetch(heap.reals, heap.headers[later, AT] + word)
    at = pool.layout[0]
    if at.storage == DENSE:
        first, last = pool.first_row[soon, 0] * at.n_features, pool.first_row[soon + 1, 0] * at.n_features
        for word in range(first, min(last, first + _PREFETCHED), _STRIDE):
            prefetch(pool.values, at.values_at + word)
    else:
        prefetch_offsets(pool, later)
        prefetch_features(pool, soon, _record(heap, soon).keys)


@compiled
def ascend(
    heap: Heap,
    pool: Pool,
    examples: Ints,
    weights: Floats,
    gaps: Floats,
    order: int,
    scratch: Scratch,
    penalty: Penalty | None,
    unshrunk: Floats,
) -> None:
    """Take pairwise steps on each example's own simplex, and only then write to the weights.

    `gaps[example]` becomes the example's share of the duality gap, as it was before the steps. Without a penalty
    that shrinks, `unshrunk` is the weights.
    """
    for item in range(len(examples)):
        example = examples[item]
        record = _record(heap, example)
        m = len(record.mass)
        _evaluate(record, pool, example, weights, scratch)
        _prefetch_examples(heap, pool, examples, item)
        for j in range(m):
            scratch.before[j] = record.mass[j]
        if order < 0:
            gaps[example], _ = ascend_simplex(record.gram, m, record.mass, scratch.values, m + _STEPS, _RATIO, 0.0)
        else:
            where = record.firsts, record.lasts
            gaps[example] = ascend_paths(
                record.gram, record.mass, scratch.values, *where, _ROUNDS, _RATIO, scratch.network
            )
        _clear(scratch.per_cell, len(record.keys))
        for j in range(m):
            record.idle[j] = 0 if record.mass[j] > 0.0 else record.idle[j] + 1
            if record.mass[j] != scratch.before[j]:
                _spread(record, j, record.mass[j] - scratch.before[j], scratch.per_cell)
        add_cells(pool, example, record.keys, scratch.per_cell, -1.0, unshrunk)
        if penalty is not None:
            shrink_cells(pool, example, record.keys, scratch.per_cell, penalty, unshrunk, weights)


@compiled
def add_most_violated(
    heap: Heap, pool: Pool, examples: Ints, costs: Floats, weights: Floats, plane: Floats, scratch: Scratch
) -> float:
    """Add each example's most violated constraint, times its cost, to `plane`. Return the matching loss."""
    loss = 0.0
    for item in range(len(examples)):
        example = examples[item]
        record = _record(heap, example)
        _evaluate(record, pool, example, weights, scratch)
        top = 0
        for j in range(len(record.mass)):
            record.idle[j] += 1
            if scratch.values[j] > scratch.values[top]:
                top = j
        record.idle[top] = 0
        _clear(scratch.per_cell, len(record.keys))
        _spread(record, top, 1.0, scratch.per_cell)
        add_cells(pool, example, record.keys, scratch.per_cell, costs[example], plane)
        loss += costs[example] * record.losses[top]
    return loss


@compiled
def expected_loss(heap: Heap) -> float:
    """Return the linear term of the dual."""
    total = 0.0
    for example in range(len(heap.headers)):
        at, m = heap.headers[example, AT], heap.headers[example, N_CONSTRAINTS]
        for j in range(m):
            total += heap.reals[at + j] * heap.reals[at + m + j]
    return total


@compiled
def export(heap: Heap, examples: Ints, vectors: CellVectors, losses: Floats, masses: Floats) -> int:
    """Write out the constraints that have mass, apart from the true outputs. Return their number."""
    count = end = 0
    for example in range(len(heap.headers)):
        record = _record(heap, example)
        for j in range(1, len(record.mass)):
            if record.mass[j] > 0.0:
                examples[count], losses[count], masses[count] = example, record.losses[j], record.mass[j]
                for k in range(record.starts[j], record.starts[j + 1]):
                    vectors.keys[end], vectors.coefs[end] = record.keys[record.cells[k]], record.coefs[k]
                    end += 1
                count += 1
                vectors.starts[count] = end
    return count


@compiled
def compact(heap: Heap, order: Ints) -> int:
    """Close the holes between the records, which `order` lists by address. Return the new top."""
    top = 0
    for item in range(len(order)):
        row = heap.headers[order[item]]
        source, target = heap.ints[row[AT] :], heap.ints[top:]
        for k in range(row[SIZE]):
            target[k] = source[k]
        row[AT] = top
        top += row[SIZE]
    return top
