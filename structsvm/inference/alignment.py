"""Aligning each symbol of a string with a chunk of another, by expectation maximisation (Ristad and Yianilos 1998).

The model is `p(chunk | symbol)`, and a chunk may be empty. A pair of n and m symbols has an edge (i, j, k) for symbol i
becoming the k symbols from j on, where k is at most one more than m / n, rounded up. So every pair has an alignment.
"""

from collections.abc import Hashable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from structsvm.arrays import Array, Floats, Ints, offsets
from structsvm.compiled import compiled, inlined

Chunk = tuple[Hashable, ...]
_ROUNDS = 12
_FLOOR = 1e-12  # no edge becomes impossible
_EARLY = 1e-9  # of two equal alignments, as for a doubled letter, the one that writes first wins


class _Lattices(NamedTuple):
    shapes: Ints  # (pairs, 3): n, m + 1, and the lengths that a chunk may have
    starts: Ints  # into `events`
    events: Array  # for each edge, the number of its symbol with its chunk


def aligned(X: Sequence[Sequence[Hashable]], Y: Sequence[Chunk]) -> list[list[Chunk]]:
    """Return a chunk of each y for each symbol of its x. No x may be empty."""
    lattices, symbol_of, is_single = _lattices(X, Y)
    forward, backward = np.empty((2, lattices.shapes[:, 0].max() + 1, lattices.shapes[:, 1].max()))
    chances = np.where(is_single, 1.0, 0.5)
    for _ in range(_ROUNDS):
        counts = np.zeros(len(chances))
        _expect(lattices, chances, forward, backward, np.empty(len(forward)), counts)
        chances = counts / np.bincount(symbol_of, counts)[symbol_of] + _FLOOR
    starts = offsets(lattices.shapes[:, 0])
    lengths = np.empty(starts[-1], np.int64)
    _align(lattices, np.log(chances), forward, np.empty(forward.shape, np.int64), starts, lengths)
    ends = (offsets(lengths[first:last]).tolist() for first, last in pairwise(starts))
    return [[y[first:last] for first, last in pairwise(own)] for y, own in zip(Y, ends)]


def _lattices(X: Sequence[Sequence[Hashable]], Y: Sequence[Chunk]) -> tuple[_Lattices, Ints, Array]:
    """Also return the symbol of each event, and whether its chunk is a single symbol."""
    symbols: dict[Hashable, int] = {}
    chunks: dict[Chunk, int] = {}
    shapes, keys = [], []
    for x, y in zip(X, Y):
        n_lengths = min(-(-len(y) // len(x)) + 1, len(y)) + 1
        own = [chunks.setdefault(y[j : j + k], len(chunks)) for j in range(len(y) + 1) for k in range(n_lengths)]
        keys.append(np.add.outer([symbols.setdefault(symbol, len(symbols)) << 32 for symbol in x], own).ravel())
        shapes.append((len(x), len(y) + 1, n_lengths))
    distinct, events = np.unique(np.concatenate(keys), return_inverse=True)
    is_single = np.array([len(chunk) == 1 for chunk in chunks])[distinct & 0xFFFFFFFF]
    return _Lattices(np.array(shapes), offsets(list(map(len, keys))), events), distinct >> 32, is_single


@inlined
def _reach(i: int, n: int, width: int, n_lengths: int) -> tuple[int, int]:
    """Return the range of j that lies on some alignment after i symbols."""
    return max(0, width - 1 - (n - i) * (n_lengths - 1)), min(width, i * (n_lengths - 1) + 1)


@compiled
def _expect(
    lattices: _Lattices, chances: Floats, forward: Floats, backward: Floats, scales: Floats, counts: Floats
) -> None:
    """Add each event's expected count, by the forward-backward algorithm with each row scaled to sum to 1."""
    for pair in range(len(lattices.shapes)):
        (n, width, n_lengths), events = lattices.shapes[pair], lattices.events[lattices.starts[pair] :]
        forward[0, 0] = 1.0
        for i in range(n):
            (first, stop), (low, high) = _reach(i, n, width, n_lengths), _reach(i + 1, n, width, n_lengths)
            scales[i] = 0.0
            for end in range(low, high):
                total = 0.0
                for j in range(max(first, end - n_lengths + 1), min(stop, end + 1)):
                    total += forward[i, j] * chances[events[(i * width + j) * n_lengths + end - j]]
                forward[i + 1, end] = total
                scales[i] += total
            for end in range(low, high):
                forward[i + 1, end] = max(forward[i + 1, end] / scales[i], 1e-200)
        backward[n, width - 1] = 1.0
        for i in range(n - 1, -1, -1):  # `backward` has the probability of passing through (i, j)
            (first, stop), (low, high) = _reach(i, n, width, n_lengths), _reach(i + 1, n, width, n_lengths)
            for j in range(first, stop):
                backward[i, j] = 0.0
                for end in range(max(low, j), min(high, j + n_lengths)):
                    event = events[(i * width + j) * n_lengths + end - j]
                    share = backward[i + 1, end] * forward[i, j] * chances[event] / (scales[i] * forward[i + 1, end])
                    backward[i, j] += share
                    counts[event] += share


@compiled
def _align(lattices: _Lattices, scores: Floats, best: Floats, taken: Ints, starts: Ints, lengths: Ints) -> None:
    """Write the length of each symbol's chunk in the likeliest alignment."""
    for pair in range(len(lattices.shapes)):
        (n, width, n_lengths), events = lattices.shapes[pair], lattices.events[lattices.starts[pair] :]
        best[0, 0] = 0.0
        for i in range(n):
            (first, stop), (low, high) = _reach(i, n, width, n_lengths), _reach(i + 1, n, width, n_lengths)
            for end in range(low, high):
                best[i + 1, end] = -np.inf
                for j in range(max(first, end - n_lengths + 1), min(stop, end + 1)):
                    score = best[i, j] + scores[events[(i * width + j) * n_lengths + end - j]] + _EARLY * j
                    if score > best[i + 1, end]:
                        best[i + 1, end], taken[i + 1, end] = score, end - j
        end = width - 1
        for i in range(n, 0, -1):
            lengths[starts[pair] + i - 1] = taken[i, end]
            end -= taken[i, end]
