"""Array types, and the offsets that cut a flat array into ragged pieces."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any  # a 2-D float64 array or a scipy CSR array


def len_of(items: Any) -> int:
    """Return the length of a sequence or the rows of a matrix, which a sparse one keeps from `len`."""
    return items.shape[0] if hasattr(items, "shape") else len(items)


def offsets(sizes: Sequence[int] | Array) -> Ints:
    """Return `starts` such that piece i of the given sizes is `flat[starts[i]:starts[i + 1]]`."""
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=starts[1:])
    return starts


def gather(starts: Ints, pieces: Ints) -> tuple[Ints, Ints]:
    """Return the flat positions of the chosen pieces, and the pieces' offsets among those positions."""
    first = starts[pieces]
    sizes = starts[pieces + 1] - first
    new_starts = offsets(sizes)
    return np.repeat(first - new_starts[:-1], sizes) + np.arange(new_starts[-1]), new_starts


def owners(starts: Ints) -> Ints:
    """Return the piece of each flat position."""
    return np.repeat(np.arange(len(starts) - 1), np.diff(starts))


def piece_at(starts: Ints, position: int) -> tuple[int, int]:
    """Return the piece that holds a flat position, and the position within it."""
    piece = int(np.searchsorted(starts, position, side="right")) - 1
    return piece, int(position - starts[piece])
