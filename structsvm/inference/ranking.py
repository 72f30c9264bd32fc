"""The most violated ranking of each of some queries, without listing their pairs.

Query q has the rows from `starts[q]` to `starts[q + 1]`. Each function returns a coefficient for each row and a
loss for each query, such that the query's slack is `loss + coefficients . scores`.
"""

import numpy as np

from structsvm.arrays import Floats, Ints, owners
from structsvm.compiled import compiled, inlined


def pairs(scores: Floats, grades: Floats, levels: Ints, starts: Ints) -> tuple[Floats, Floats]:
    """The slack is the sum of `max(0, 1 - (s_i - s_j))` over the pairs with `grade_i > grade_j` (Joachims 2006).

    `levels` numbers each query's distinct grades from 0.
    """
    coefs, losses = np.zeros(len(scores)), np.zeros(len(starts) - 1)
    _count_pairs(scores, levels, starts, by_query(scores, starts), np.empty(len(scores) + 1), coefs, losses)
    return coefs, losses


def ndcg(scores: Floats, grades: Floats, levels: Ints, starts: Ints) -> tuple[Floats, Floats]:
    """A ranking scores `sum_i discount(rank_i) s_i`, and its loss is 1 - NDCG, so sorting finds the worst.

    In the true ranking, the rows of one grade share their discounts (Le and Smola 2007).
    """
    query = owners(starts)
    discounts = 1 / np.log2(2 + np.arange(len(scores)) - starts[query])
    ideal, found = np.empty((2, len(scores)))
    ideal[by_query(-grades, starts)] = discounts
    ideal = tie_means(ideal, starts[query] + levels)
    gains = gains_of(grades, starts)
    is_mixed = np.bincount(query, levels, len(starts) - 1)[query] > 0
    gains = np.divide(gains, np.bincount(query, gains * ideal)[query], out=np.zeros_like(gains), where=is_mixed)
    found[by_query(gains - scores, starts)] = discounts
    coefs = (found - ideal) * is_mixed
    return coefs, np.maximum(-np.bincount(query, gains * coefs, len(starts) - 1), 0.0)


def average_precision(scores: Floats, grades: Floats, levels: Ints, starts: Ints) -> tuple[Floats, Floats]:
    """A ranking scores the mean of `+-(s_i - s_j)` over relevant i and other j, and its loss is 1 - AP.

    Each other row finds its own place among the relevant ones (Yue, Finley, Radlinski and Joachims 2007).
    """
    coefs, losses = np.zeros(len(scores)), np.zeros(len(starts) - 1)
    order = by_query(-scores, starts)
    order = order[np.argsort((2 * owners(starts) + (grades <= 0))[order], kind="stable")]
    n_relevant = np.bincount(owners(starts), grades > 0, len(losses)).astype(np.int64)
    _interleave(scores[order], starts, n_relevant, np.empty(len(scores) + 2, np.int64), coefs, losses)
    coefs[order] = coefs.copy()
    return coefs, losses


def by_query(values: Floats, starts: Ints) -> Ints:
    """Return the rows of each query in turn, in rising order of their values."""
    order = np.argsort(values)
    return order if len(starts) == 2 else order[np.argsort(owners(starts)[order], kind="stable")]


def levels_of(values: Floats, starts: Ints) -> Ints:
    """Number each query's distinct values in rising order, from 0."""
    order, levels = by_query(values, starts), np.empty(len(values), np.int64)
    n_rises = np.cumsum(np.diff(values[order], prepend=0.0) > 0)
    levels[order] = n_rises - n_rises[starts[owners(starts)]]
    return levels


def tie_means(values: Floats, groups: Ints) -> Floats:
    """Give each row the mean of its group."""
    return np.bincount(groups, values)[groups] / np.bincount(groups)[groups]


def gains_of(grades: Floats, starts: Ints) -> Floats:
    """Return `2^grade - 1`, scaled for each query so that no grade overflows. A negative grade gains nothing."""
    grades = np.maximum(grades, 0.0)
    tops = np.maximum.reduceat(grades, starts[:-1])[owners(starts)]
    return 2 ** (grades - tops) - 2**-tops


@compiled
def _count_pairs(
    scores: Floats, levels: Ints, starts: Ints, order: Ints, tree: Floats, coefs: Floats, losses: Floats
) -> None:
    """Sweep each query's rows by score, with a Fenwick tree of the levels of those that are within the margin."""
    for query in range(len(losses)):
        rows = order[starts[query] : starts[query + 1]]
        top = 0
        for row in rows:
            top = max(top, levels[row])
        counts, n_added = _emptied(tree[: top + 2]), 0
        for low in rows:
            while n_added < len(rows) and scores[rows[n_added]] - scores[low] < 1.0:
                _add(counts, top - levels[rows[n_added]])
                n_added += 1
            n_higher = _n_below(counts, top - levels[low])
            coefs[low] += n_higher
            losses[query] += n_higher
        counts, n_added = _emptied(counts), 0
        for high in rows[::-1]:
            while n_added < len(rows) and scores[high] - scores[rows[-1 - n_added]] < 1.0:
                _add(counts, levels[rows[-1 - n_added]])
                n_added += 1
            coefs[high] -= _n_below(counts, levels[high])


@inlined
def _emptied(counts: Floats) -> Floats:
    for k in range(len(counts)):
        counts[k] = 0.0
    return counts


@inlined
def _add(counts: Floats, level: int) -> None:
    node = level + 1
    while node < len(counts):
        counts[node] += 1.0
        node += node & -node


@inlined
def _n_below(counts: Floats, level: int) -> float:
    total, node = 0.0, level
    while node:
        total += counts[node]
        node -= node & -node
    return total


@compiled
def _interleave(scores: Floats, starts: Ints, n_relevant: Ints, places: Ints, coefs: Floats, losses: Floats) -> None:
    """Each query has its relevant rows and then its others, both best first."""
    for query in range(len(losses)):
        first, middle, last = starts[query], starts[query] + n_relevant[query], starts[query + 1]
        n_good, n_bad = middle - first, last - middle
        if not n_good or not n_bad:
            continue
        _place_others(scores[first:middle], scores[middle:last], places)
        unit, n_ahead = 2.0 / (n_good * n_bad), 0
        for j in range(n_bad):
            coefs[middle + j] = unit * (n_good - places[j + 1])
        for k in range(n_good):
            while n_ahead < n_bad and places[n_ahead + 1] <= k:
                n_ahead += 1
            coefs[first + k] = -unit * n_ahead
            losses[query] += n_ahead / (n_ahead + k + 1) / n_good


@inlined
def _place_others(good: Floats, bad: Floats, places: Ints) -> None:
    """Set `places[j]` to the number of relevant rows ahead of the j-th other one, which counts from 1.

    That never falls as j rises, so it is found for ever closer j, each between two known ones (Mohapatra et al. 2018).
    """
    places[0], places[len(bad) + 1], stride = 0, len(good), 1
    while 2 * stride <= len(bad):
        stride *= 2
    while stride:
        for j in range(stride, len(bad) + 1, 2 * stride):
            low, high = places[j - stride], places[min(j + stride, len(bad) + 1)]
            places[j], gain, most = high, 0.0, 0.0
            for k in range(high, low, -1):  # what it gains by passing the k-th relevant row
                gain += j / (j + k) - (j - 1) / (j + k - 1) - 2.0 * (good[k - 1] - bad[j - 1]) / len(bad)
                if gain > most:
                    places[j], most = k - 1, gain
        stride //= 2
