"""Cutting the difference between two labellings of a sequence into stretches that do not interact."""

import numpy as np

from structsvm.arrays import Ints
from structsvm.compiled import compiled
from structsvm.core.structure import StructureError
from structsvm.weights.cells import CellVectors, cell_of

_MOST = 32  # stretches from one vector, as a solver holds the inner products of an example's


def stretches(vectors: CellVectors, n_rows: int, order: int) -> tuple[Ints, CellVectors]:
    """Cut each vector wherever `order` rows of block 0 in succession have none of its cells.

    The keys are sorted, and no example has over `n_rows` rows in a block. Returns each stretch's vector, and its cells.
    """
    size = len(vectors.keys)
    owners, keys = np.empty((2, size), np.int64)
    out = CellVectors(np.zeros(size + 2, np.int64), keys, np.empty(size))
    count = _cut(vectors, order, np.empty(n_rows + order + 1, np.int64), owners, out)
    if count < 0:
        raise StructureError(
            f"batch_traits gave markov_order={order}, but two outputs differ in a row r of some block, and not in "
            f"any row of block 0 from r to r + {order}"
        )
    return owners[:count], out._replace(starts=out.starts[: count + 1])


@compiled
def _cut(vectors: CellVectors, order: int, stretch_at: Ints, owners: Ints, out: CellVectors) -> int:
    """Return the number of stretches, or -1. `stretch_at[r + order]` becomes the stretch of any block's row r."""
    count = 0
    for j in range(len(vectors.starts) - 1):
        first, last, known, n_places = vectors.starts[j], vectors.starts[j + 1], count, 0
        for k in range(first, last):
            n_places = max(n_places, cell_of(vectors.keys[k])[1] + order + 1)
        for place in range(n_places):
            stretch_at[place] = -1
        for k in range(first, last):
            block, row, _ = cell_of(vectors.keys[k])
            if block == 0:
                stretch_at[row + order] = 0
        previous, begun, window = -1, -1, 1 + n_places // _MOST
        for place in range(order, n_places):
            if stretch_at[place] == 0:
                if previous < 0 or (place - previous > order and place // window > begun):
                    owners[count], out.starts[count + 2], begun = j, 0, place // window
                    count += 1
                for before in range(place - order, place + 1):
                    stretch_at[before] = count - 1
                previous = place
        for k in range(first, last):
            stretch = stretch_at[cell_of(vectors.keys[k])[1] + order]
            if stretch < 0:
                return -1
            out.starts[stretch + 2] += 1
        end = first
        for stretch in range(known, count):  # each start is first held one place on, and moves up to the next start
            out.starts[stretch + 1], end = end, end + out.starts[stretch + 2]
        for k in range(first, last):
            stretch = stretch_at[cell_of(vectors.keys[k])[1] + order]
            out.keys[out.starts[stretch + 1]], out.coefs[out.starts[stretch + 1]] = vectors.keys[k], vectors.coefs[k]
            out.starts[stretch + 1] += 1
    return count
