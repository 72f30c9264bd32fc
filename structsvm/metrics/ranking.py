"""How well scores order the rows of queries."""

import math
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import kendalltau

from structsvm.arrays import Array, Floats, Ints, offsets, owners
from structsvm.docstrings import documented
from structsvm.inference.ranking import by_query, gains_of, levels_of, tie_means
from structsvm.terms import SCORING


class Queries(NamedTuple):
    """Query q has the rows `order[starts[q]:starts[q + 1]]`."""

    order: Ints
    starts: Ints

    @classmethod
    def of(cls, qid: ArrayLike | None, n_rows: int) -> Self:
        """The rows of a query may lie anywhere. Without `qid` there is one query."""
        if qid is None:
            return cls(np.arange(n_rows), np.array([0, n_rows]))
        names = np.asarray(qid)
        if names.shape != (n_rows,):
            raise ValueError(f"qid needs one value for each of the {n_rows:,} rows, got shape {names.shape}")
        numbers: dict[Any, int] = {}
        query = np.array([numbers.setdefault(name, len(numbers)) for name in names.tolist()], np.int64)
        for name, number in numbers.items():
            if name is None or (isinstance(name, float) and math.isnan(name)):
                raise ValueError(f"row {np.argmax(query == number)} has no qid")
        return cls(np.argsort(query, kind="stable"), offsets(np.bincount(query)))

    def n_pairs(self, grades: Floats) -> Floats:
        """Return each query's number of pairs of rows with different grades, which are in the queries' order."""
        query = owners(self.starts)
        groups = self.starts[query] + levels_of(grades, self.starts)
        return np.bincount(query, np.diff(self.starts)[query] - np.bincount(groups)[groups]) / 2


class RankingScores(NamedTuple):
    """Each score is from 0 to 1, or NaN if no query has what it needs."""

    #: The mean NDCG of the first k rows, with gains of `2^grade - 1`, over the queries that have a grade above 0.
    ndcg: float
    #: The mean average precision of the rows whose grades are above 0, over the same queries.
    average_precision: float
    #: The share of the pairs with different grades that are in order; for two grades, the area under the ROC curve.
    pairs: float
    n_queries: int


@documented(SCORING)
def ranking_scores(
    y: ArrayLike, scores: ArrayLike, qid: ArrayLike | None = None, *, k: int | None = 10
) -> RankingScores:
    """Score the order of each query's rows against their grades `y`. Rows with equal scores share their places.

    Parameters
    ----------
    y : array
        The grade of each row.
    scores : array
        The score of each row.
    k : int or None
        How many of each query's first rows count for NDCG. None is all.
    """
    grades, found = checked_numbers(y, "y"), checked_numbers(scores, "scores")
    if len(grades) != len(found) or not len(grades):
        raise ValueError(f"there must be a score for each grade, and at least one; got {len(found)} and {len(grades)}")
    if k is not None and (not isinstance(k, Integral) or k < 1):
        raise ValueError(f"k must be None or an integer from 1, got {k!r}")
    queries = Queries.of(qid, len(grades))
    grades, found, starts = grades[queries.order], found[queries.order], queries.starts
    ties = starts[owners(starts)] + levels_of(-found, starts)
    return RankingScores(
        _ndcg(grades, found, starts, ties, k or len(grades)),
        _average_precision(grades > 0, starts, ties),
        _share_in_order(grades, found, queries),
        len(starts) - 1,
    )


def checked_numbers(values: ArrayLike, name: str) -> Floats:
    try:
        numbers = np.asarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a number for each row: {error}") from None
    if numbers.ndim != 1:
        raise ValueError(f"{name} must be a number for each row, got shape {numbers.shape}")
    if not np.isfinite(numbers).all():
        row = int(np.isfinite(numbers).argmin())
        raise ValueError(f"{name} must be finite, but is {numbers[row]} in row {row}")
    return numbers


def _ndcg(grades: Floats, scores: Floats, starts: Ints, ties: Ints, k: int) -> float:
    query, gains = owners(starts), gains_of(grades, starts)
    ranks = np.arange(len(grades)) - starts[query]
    discounts = (ranks < k) / np.log2(2 + ranks)
    found = np.bincount(query, tie_means(gains, ties)[by_query(-scores, starts)] * discounts)
    return _mean_ratio(found, np.bincount(query, gains[by_query(-grades, starts)] * discounts))


def _average_precision(is_relevant: Any, starts: Ints, ties: Ints) -> float:
    """A row's precision counts all the rows that tie with it."""
    query = owners(starts)

    def up_to_each(counted: Any) -> Floats:
        sums = np.r_[0, np.bincount(ties, counted).cumsum()]
        return sums[ties + 1] - sums[starts[query]]

    precisions = up_to_each(is_relevant) / up_to_each(None)
    return _mean_ratio(np.bincount(query, precisions * is_relevant), np.bincount(query, is_relevant))


def _share_in_order(grades: Floats, scores: Floats, queries: Queries) -> float:
    """Kendall's tau gives the pairs in order less those out of order, without listing them."""
    n_pairs, n_untied, surplus = queries.n_pairs(grades), queries.n_pairs(scores), 0.0
    for query in np.flatnonzero(n_pairs * n_untied):
        rows = slice(*queries.starts[query : query + 2])
        surplus += kendalltau(grades[rows], scores[rows]).statistic * math.sqrt(n_pairs[query] * n_untied[query])
    return float(0.5 + 0.5 * surplus / n_pairs.sum()) if n_pairs.any() else math.nan


def _mean_ratio(parts: Array, wholes: Array) -> float:
    return float(np.mean(parts[wholes > 0] / wholes[wholes > 0])) if wholes.any() else math.nan
