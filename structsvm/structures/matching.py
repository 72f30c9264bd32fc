"""Bipartite matchings: links between the items of two lists."""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import chain, islice
from numbers import Integral, Real
from typing import Any, NoReturn

import numpy as np

from structsvm.arrays import Floats, Input, Output
from structsvm.core.batches import Batch, Tables, Truth
from structsvm.core.distribution import Distribution
from structsvm.core.examples import checked_each
from structsvm.core.parts import PartStructure
from structsvm.core.restrictions import Restrictions
from structsvm.docstrings import documented
from structsvm.features.encoder import Features
from structsvm.inference import assignment
from structsvm.inference.assignment import Links
from structsvm.pickling import public
from structsvm.terms import LABELLING, STRUCTURE
from structsvm.weights.blocks import Block


@public("structsvm.structures")
@documented(LABELLING, methods=STRUCTURE)
class Matching(PartStructure):
    """Links between n items and m others, in which each item has at most one link.

    `x` is an (n, m, features) array, or has a list of strings or a dict at `x[i][j]`. `y` is a list of links `(i, j)`.

    Parameters
    ----------
    fit_intercept : bool
        Append a constant feature 1 to each link. Its weight sets how readily items are linked at all.
    missing_cost : float
        The loss for each true link that an output lacks.
    wrong_cost : float
        The loss for each of its links that is not true.
    """

    has_marginals = False  # their sum is a permanent, which has no fast algorithm

    def __init__(
        self,
        fit_intercept: bool = True,
        *,
        missing_cost: float = 1.0,
        wrong_cost: float = 1.0,
        min_count: int = 1,
        n_buckets: int | None = None,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.missing_cost = missing_cost
        self.wrong_cost = wrong_cost
        self.min_count = min_count
        self.n_buckets = n_buckets

    def blocks(self) -> Sequence[Block]:
        for name, cost in {"missing_cost": self.missing_cost, "wrong_cost": self.wrong_cost}.items():
            if not isinstance(cost, Real) or not 0 <= float(cost) < math.inf:
                raise ValueError(f"{name} must be a finite number from 0, got {cost!r}")
        return [Block("links", Features(self.fit_intercept, self.min_count, self.n_buckets), 1)]

    def part_features(self, x: Input) -> Sequence[Any]:
        n, m = _sides(x)
        if isinstance(x, np.ndarray) and x.ndim == 3:
            return [x.reshape(n * m, x.shape[2])]
        return [list(chain.from_iterable(x))]

    def cells(self, x: Input, y: Output) -> list[tuple[int, int, int]]:
        return [(0, row, 0) for row in _rows(y, *_sides(x))]

    def cell_losses(self, x: Input, y: Output) -> Sequence[Floats]:
        n, m = _sides(x)
        losses = np.full((n * m, 1), float(self.wrong_cost))
        losses[_rows(y, n, m)] = -self.missing_cost
        return [losses]

    def decode(self, x: Input, scores: list[Floats]) -> Links:
        return assignment.best(scores[0].reshape(_sides(x)))

    def batch_truth(self, batch: Batch, Y: Sequence[Output]) -> Truth:
        checked_each(self.cells, batch.numbers.tolist(), batch.inputs(), Y)
        return super().batch_truth(batch, Y)

    def batch_masks(self, batch: Batch, restrictions: Restrictions) -> list[Tables]:
        """`known` lists links that an output must have, and `forbidden` those that none may have.

        `allowed` maps some items i to the only items j that they may be linked with.
        """
        if not restrictions.given:
            return []
        numbers = batch.numbers.tolist()

        def of_rows(number: int, x: Input) -> dict[int, list[int]]:
            known, allowed = (None if each is None else each[number] for each in restrictions[:2])
            return _restricted_rows(*_sides(x), known, allowed, restrictions.forbidden)

        allowed = dict(zip(numbers, checked_each(of_rows, numbers, numbers, batch.inputs())))
        return super().batch_masks(batch, Restrictions(allowed=allowed))

    def output_distribution(self, batch: Batch, scores: list[Floats]) -> "Matchings":
        return Matchings(self, batch, scores)


class Matchings(Distribution[Matching]):
    """The matchings of one example, which can be ranked but not summed."""

    def k_best(self, k: int) -> list[tuple[Output, float]]:
        return list(islice(assignment.ranked(self.scores[0].reshape(_sides(self.x))), k))

    def max_marginals(self) -> list[Floats]:
        return [assignment.max_marginals(self.scores[0].reshape(_sides(self.x))).reshape(-1, 1)]

    def marginals(self) -> NoReturn:
        raise ValueError("a Matching has no marginals or probabilities: use k_best or max_marginals")

    def log_partition(self) -> NoReturn:
        self.marginals()

    def sample(self, n: int, rng: np.random.Generator) -> NoReturn:
        self.marginals()


def _sides(x: Input) -> tuple[int, int]:
    if isinstance(x, np.ndarray) and x.ndim == (2 if x.dtype == object else 3):
        return x.shape[0], x.shape[1]
    if not isinstance(x, list | tuple) or not all(isinstance(row, list | tuple | np.ndarray) for row in x):
        found = f"shape {x.shape}" if hasattr(x, "shape") else f"{x!r:.60}"
        raise ValueError(f"expected an (n, m, features) array, or the features of each pair at x[i][j]; got {found}")
    if len(widths := set(map(len, x))) > 1:
        raise ValueError(f"each x[i] needs the features of the same m items, but they have {sorted(widths)}")
    return len(x), max(widths, default=0)


def _pairs(links: Any) -> Links:
    if isinstance(links, str | Mapping) or not isinstance(links, Collection):
        raise ValueError(f"expected a list of links (i, j), got {links!r:.60}")
    for link in links:
        if np.shape(link) != (2,) or not all(isinstance(end, Integral) for end in link):
            raise ValueError(f"a link is a pair of integers (i, j), got {link!r:.60}")
    return [(int(i), int(j)) for i, j in links]


def _rows(links: Any, n: int, m: int) -> list[int]:
    """Return the rows of the links of a matching."""
    pairs = _pairs(links)
    for i, j in pairs:
        if not (0 <= i < n and 0 <= j < m):
            raise ValueError(f"the link {(i, j)} is outside its {n} by {m} items, which count from 0")
    for name, ends in zip("ij", zip(*pairs)):
        item, n_links = Counter(ends).most_common(1)[0]
        if n_links > 1:
            raise ValueError(f"{n_links} links have {name} = {item}, but a matching uses each item at most once")
    return [i * m + j for i, j in pairs]


def _restricted_rows(n: int, m: int, known: Any, allowed: Any, forbidden: Any) -> dict[int, list[int]]:
    """Return the columns that some rows may use: none if the link is ruled out, and its one column if it is known."""
    if allowed is not None and not isinstance(allowed, Mapping):
        raise ValueError(f"allowed needs a dict from items i to the items j that they may have, got {allowed!r:.60}")
    is_open = np.ones((n, m), bool)
    for i, partners in (allowed or {}).items():
        if not isinstance(i, Integral) or not 0 <= int(i) < n:
            raise ValueError(f"allowed names the item {i!r}, which it does not have")
        if isinstance(partners, str) or not isinstance(partners, Collection):
            raise ValueError(f"allowed needs a list or a set of items for {i}, got {partners!r}")
        is_open[int(i)] = False
        is_open.flat[[row for j in partners for row in _rows([(i, j)], n, m)]] = True
    for i, j in _pairs(() if forbidden is None else forbidden):
        if min(i, j) < 0:
            raise ValueError(f"the forbidden link {(i, j)} is outside the items, which count from 0")
        is_open[i : i + 1, j : j + 1] = False  # the list is for all the examples, and some are smaller
    needed = _rows(() if known is None else list(known.items()) if isinstance(known, Mapping) else known, n, m)
    for row in needed:
        if not is_open.flat[row]:
            raise ValueError(f"the known link {divmod(row, m)} is not allowed")
    return {row: [] for row in np.flatnonzero(~is_open).tolist()} | {row: [0] for row in needed}
