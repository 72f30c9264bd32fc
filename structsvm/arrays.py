"""The names of common types, and the offsets that cut a flat array into ragged pieces."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any  # a 2-D float64 array or a scipy CSR array

# A structure chooses the form of its inputs, outputs and labels, and the library never looks inside them.
Input: TypeAlias = Any
Output: TypeAlias = Any
Label: TypeAlias = Any
#: Numbers, strings, arrays and plain containers of those, by name: what a file or a pickle holds of an object.
State: TypeAlias = dict[str, Any]


def len_of(items: Any) -> int:
    """Return the length of a sequence or the rows of a matrix, which a sparse one keeps from `len`."""
    return items.shape[0] if hasattr(items, "shape") else len(items)


def offsets(sizes: Sequence[int] | Array) -> Ints:
    """Return `starts` such that piece i of the given sizes is `flat[starts[i]:starts[i + 1]]`."""
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.add.accumulate(sizes, dtype=np.int64, out=starts[1:])
    return starts


def sizes_of(starts: Ints) -> Ints:
    """Undo `offsets`. On a few pieces this is several times as fast as `np.diff`."""
    return starts[1:] - starts[:-1]


def gather(starts: Ints, pieces: Ints) -> tuple[Ints, Ints]:
    """Return the flat positions of the chosen pieces, and the pieces' offsets among those positions."""
    first = starts[pieces]
    sizes = starts[pieces + 1] - first
    new_starts = offsets(sizes)
    return (first - new_starts[:-1]).repeat(sizes) + np.arange(new_starts[-1]), new_starts


def owners(starts: Ints) -> Ints:
    """Return the piece of each flat position."""
    return np.arange(len(starts) - 1).repeat(sizes_of(starts))


def piece_at(starts: Ints, position: int) -> tuple[int, int]:
    """Return the piece that holds a flat position, and the position within it."""
    piece = int(np.searchsorted(starts, position, side="right")) - 1
    return piece, int(position - starts[piece])


def equal(a: Any, b: Any) -> bool:
    """Compare nested dicts, lists and arrays by value."""
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(equal(value, b[key]) for key, value in a.items())
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        return len(a) == len(b) and all(x is y or equal(x, y) for x, y in zip(a, b))
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return np.array_equal(a, b)
    return not getattr(a, "ndim", 0) and not getattr(b, "ndim", 0) and bool(a == b)


def read_only(array: Array) -> Array:
    """Return a view of an array through which it cannot be changed."""
    view = array.view()
    view.flags.writeable = False
    return view


def writable(array: Array, dtype: type) -> Array:
    """Return an array, or a copy, in the one form that compiled code is compiled for."""
    array = np.ascontiguousarray(array, dtype)
    return array if array.flags.writeable else array.copy()
