"""The best matchings of a (rows, columns) table of scores, in which minus infinity forbids a link.

Each row also gets a column of its own that scores 0, which it takes if it has no link. A matching is then one
assignment of the rows, as SciPy's solver finds them.
"""

import heapq
from collections.abc import Iterator
from itertools import count

import numpy as np
from scipy.optimize import linear_sum_assignment

from structsvm.arrays import Floats, Ints

Links = list[tuple[int, int]]


def best(scores: Floats) -> Links:
    rows, columns = linear_sum_assignment(np.maximum(scores, 0.0), maximize=True)
    is_worth_it = scores[rows, columns] > 0
    return list(zip(rows[is_worth_it].tolist(), columns[is_worth_it].tolist()))


def ranked(scores: Floats) -> Iterator[tuple[Links, float]]:
    """Yield every matching with its score, best first (Murty 1968).

    Those that remain after one is found are split by the first row in which they differ from it.
    """
    n_rows, n_columns = scores.shape
    whole = np.c_[scores, np.where(np.eye(n_rows, dtype=bool), 0.0, -np.inf)]
    heap: list[tuple[float, int, Ints, int, Links]] = []
    age = count()

    def offer(kept: Ints, banned: Links) -> None:
        """Add the best assignment whose first rows take the `kept` columns, and that has no `banned` link."""
        table = whole.copy()
        for link in banned:
            table[link] = -np.inf
        table[:, kept] = -np.inf
        try:
            columns = np.append(kept, linear_sum_assignment(table[len(kept) :], maximize=True)[1])
        except ValueError:  # SciPy's way to say that there is none
            return
        heapq.heappush(heap, (-float(whole[np.arange(n_rows), columns].sum()), next(age), columns, len(kept), banned))

    offer(np.empty(0, np.int64), [])
    while heap:
        cost, _, columns, n_kept, banned = heapq.heappop(heap)
        yield [(row, column) for row, column in enumerate(columns.tolist()) if column < n_columns], 0.0 - cost
        for row in range(n_kept, n_rows):
            offer(columns[:row], [*banned, (row, columns[row])])


def max_marginals(scores: Floats) -> Floats:
    """Return the score of the best matching that has each link."""
    found = scores.copy()
    for row, column in np.argwhere(np.isfinite(scores)):
        rest = np.delete(np.delete(scores, row, 0), column, 1)
        found[row, column] += sum(rest[link] for link in best(rest))
    return found
