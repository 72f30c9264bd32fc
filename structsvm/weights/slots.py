"""Room for only those weights of a large table that have been touched.

With hundreds of columns, a rare feature meets few of them. A frequent feature has a whole row of the weight vector, and
any other has a linked list of small chunks. Slots are only ever added, so an older, shorter vector stays valid: the
slots that it lacks weigh 0.
"""

from collections.abc import Sequence

import numpy as np

from structsvm.arrays import Array, Floats, Ints
from structsvm.compiled import compiled, inlined

# A chunk is a row of `links`: this many columns or -1, the position of their weights, and the next chunk or 0.
WIDTH, POSITION, NEXT = 6, 6, 7
_GROWTH = 1.25


class Slots:
    """`heads[feature]` is the position of a whole row; or, if negative, minus its first chunk. Chunk 1 is empty."""

    def __init__(self, first: int, whole: Sequence[Array], widths: Sequence[int]) -> None:
        """`whole` flags, for each block, the features that get a whole row. The positions start at `first`."""
        sizes = np.concatenate([flags * width for flags, width in zip(whole, widths)])
        self.heads = np.where(sizes, first + np.cumsum(sizes) - sizes, -1).astype(np.int32)
        self.links = np.zeros((2, NEXT + 1), np.int32)
        self.links[1, :WIDTH] = -1
        self._n_chunks, self._first = 2, first + int(sizes.sum())

    @property
    def capacity(self) -> int:
        return self._first + WIDTH * len(self.links)

    def place(self, features: Ints, columns: Ints) -> Ints:
        """Return the position of each (feature, column), giving a slot to any that has none."""
        positions, done = np.empty(len(features), np.int64), 0
        while True:
            given = features, columns, done, positions
            done, self._n_chunks = _place(self.heads, self.links, self._n_chunks, self._first, *given)
            if done == len(features):
                return positions
            # Another thread may be reading the old array, to which the heads of new chunks do not apply.
            more = int((_GROWTH - 1) * self.capacity / WIDTH) + 64
            self.links = np.concatenate([self.links, np.zeros((more, NEXT + 1), np.int32)])

    def nonzero(self, weights: Floats, first: int, last: int, n_columns: int) -> tuple[Ints, Floats]:
        """Return the places, in their flattened table, of a run of features' non-zero weights; and those weights."""
        places, values = np.empty(size := np.count_nonzero(weights), np.int64), np.empty(size)
        count = _list_nonzero(self.heads[first:last], self.links, n_columns, weights, places, values)
        order = np.argsort(places[:count], kind="stable")
        return places[order], values[order]


@inlined
def position_of(heads: Array, links: Array, feature: int, column: int) -> int:
    """Return where a weight is, or -1."""
    head = heads[feature]
    if head >= 0:
        return head + column
    chunk = -head
    while 0 < chunk < len(links):
        for k in range(WIDTH):
            if links[chunk, k] == column:
                return links[chunk, POSITION] + k
        chunk = links[chunk, NEXT]
    return -1


@inlined
def add_row(heads: Array, links: Array, feature: int, value: float, weights: Floats, first: int, out: Floats) -> None:
    """Add `value` times a feature's weights to `out`, which holds the columns from `first` on."""
    head = heads[feature]
    if head >= 0:
        row = weights[head + first :]
        for c in range(len(out)):
            out[c] += value * row[c]
    chunk = -head
    while 0 < chunk < len(links) and links[chunk, POSITION] + WIDTH <= len(weights):
        for k in range(WIDTH):
            c = links[chunk, k] - first
            if 0 <= c < len(out):
                out[np.uint64(c)] += value * weights[np.uint64(links[chunk, POSITION] + k)]
        chunk = links[chunk, NEXT]


@compiled
def _place(
    heads: Array, links: Array, n_chunks: int, first: int, features: Ints, columns: Ints, done: int, positions: Ints
) -> tuple[int, int]:
    """Place the pairs from `done` on, until `links` is full. Return the next pair and the number of chunks."""
    for item in range(done, len(features)):
        feature, column = features[item], columns[item]
        positions[item] = position_of(heads, links, feature, column)
        if positions[item] >= 0:
            continue
        last, k = -heads[feature], 0
        while links[last, NEXT]:
            last = links[last, NEXT]
        if last == 1 or links[last, WIDTH - 1] >= 0:
            if n_chunks == len(links):
                return item, n_chunks
            for free in range(WIDTH):
                links[n_chunks, free] = -1
            links[n_chunks, POSITION] = first + WIDTH * n_chunks
            if last == 1:
                heads[feature] = -n_chunks
            else:
                links[last, NEXT] = n_chunks
            last, n_chunks = n_chunks, n_chunks + 1
        while links[last, k] >= 0:
            k += 1
        links[last, k], positions[item] = column, links[last, POSITION] + k
    return len(features), n_chunks


@compiled
def _list_nonzero(heads: Array, links: Array, n_columns: int, weights: Floats, places: Ints, values: Floats) -> int:
    count = 0
    for feature, head in enumerate(heads):
        for column in range(n_columns if head >= 0 else 0):
            if weights[head + column] != 0.0:
                places[count], values[count] = feature * n_columns + column, weights[head + column]
                count += 1
        chunk = -head
        while chunk > 1 and links[chunk, POSITION] + WIDTH <= len(weights):
            at = links[chunk, POSITION]
            for k in range(WIDTH):
                if weights[at + k] != 0.0:
                    places[count], values[count] = feature * n_columns + links[chunk, k], weights[at + k]
                    count += 1
            chunk = links[chunk, NEXT]
    return count
