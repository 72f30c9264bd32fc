"""Inside-outside over the recurrence of `eisner`, for one sentence, in memory that is the square of its length.

All values lie in one vector: a zero, the goal, the arcs, the siblings, and the five tables of items. The ways to make
an item are listed whenever they are needed, each as the places of the four values that it adds up.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from structsvm.arrays import Array, Floats, Ints
from structsvm.compiled import compiled, inlined
from structsvm.inference.drawing import seeds, uniform

_CLOSED_RIGHT, _CLOSED_LEFT, _OPEN_RIGHT, _OPEN_LEFT, _GAP = range(5)
_ZERO, _GOAL, _ARCS = range(3)


class _Places(NamedTuple):
    n_words: int
    siblings: int  # where their scores start
    n_columns: int  # of those; 0 if there are none
    items: int
    columns: Ints  # of each word, as a head of siblings


class ProjectiveChart:
    """The inside values of one sentence. They are logarithms of sums, or with `is_max` maxima."""

    def __init__(self, scores: Sequence[Floats], columns: Ints, is_max: bool) -> None:
        """`scores` has the arcs and perhaps the siblings, as `best_projective` takes them."""
        n, arcs = len(columns), scores[0]
        siblings = scores[1] if len(scores) > 1 else np.empty(((n + 2) ** 2, 0))
        is_within = not siblings.size or 0 <= columns.min(initial=0) <= columns.max(initial=0) < siblings.shape[1]
        if arcs.size != n * (n + 1) or len(siblings) != (n + 2) ** 2 or not is_within:
            raise ValueError("the scores do not fit the sentence")
        self._shapes, self._is_max = [table.shape for table in scores], is_max
        self._at = _Places(n, _ARCS + arcs.size, siblings.shape[1], _ARCS + arcs.size + siblings.size, columns)
        self._values = np.concatenate([[0.0, 0.0], arcs, siblings, np.zeros(5 * (n + 2) ** 2)], axis=None)
        self._ways = np.empty((n + 1, 4), np.int64)
        _inside(self._at, self._values, self._ways, np.empty(n + 1), is_max)

    @property
    def total(self) -> float:
        """The log partition function, or the best tree's score."""
        return float(self._values[_GOAL])

    def marginals(self) -> list[Floats]:
        """Return each cell's probability, or the score of the best tree that has it."""
        found = np.full(len(self._values), -np.inf if self._is_max else 0.0)
        found[_GOAL] = self.total if self._is_max else 1.0
        _outside(self._at, self._values, self._ways, found, self._is_max)
        tables = found[_ARCS : self._at.siblings], found[self._at.siblings : self._at.items]
        return [table.reshape(shape).copy() for table, shape in zip(tables, self._shapes)]

    def sample(self, n: int, rng: np.random.Generator) -> list[list[int]]:
        """Return the heads of `n` trees that are drawn by their probabilities. Some tree must be feasible."""
        n_words, trees = self._at.n_words, []
        for seed in seeds(n, rng):
            used = np.zeros(len(self._values), bool)
            _draw(self._at, self._values, self._ways, seed, used)
            trees.append(used[_ARCS : self._at.siblings].reshape(n_words, n_words + 1).argmax(axis=1).tolist())
        return trees


@compiled
def _inside(at: _Places, values: Floats, ways: Ints, scores: Floats, is_max: bool) -> None:
    for number in range(_n_steps(at)):
        item, n_ways = _list_ways(at, number, ways)
        best = -np.inf
        for k in range(n_ways):
            scores[k] = _score(values, ways, k)
            best = max(best, scores[k])
        if not is_max and best > -np.inf:
            total = 0.0
            for k in range(n_ways):
                total += np.exp(scores[k] - best)
            best += np.log(total)
        if n_ways:
            values[item] = best


@compiled
def _outside(at: _Places, values: Floats, ways: Ints, found: Floats, is_max: bool) -> None:
    """Each way passes its share of an item's marginal on to the values that it adds up."""
    for number in range(_n_steps(at) - 1, -1, -1):
        item, n_ways = _list_ways(at, number, ways)
        for k in range(n_ways if values[item] > -np.inf else 0):
            behind = _score(values, ways, k) - values[item]
            share = found[item] + behind if is_max else found[item] * np.exp(behind)
            for j in range(4):
                place = ways[k, j]
                found[place] = max(found[place], share) if is_max else found[place] + share


@compiled
def _draw(at: _Places, values: Floats, ways: Ints, seed: int, used: Array) -> None:
    """Each item that is used takes one of its ways, by that way's share of its sum."""
    used[_GOAL] = True
    for number in range(_n_steps(at) - 1, -1, -1):
        item, n_ways = _list_ways(at, number, ways)
        if n_ways and used[item]:
            chosen, rest = 0, uniform(seed, number)
            for k in range(n_ways):
                share = np.exp(_score(values, ways, k) - values[item])
                if share > 0.0 and rest >= 0.0:
                    chosen, rest = k, rest - share
            for j in range(4):
                used[ways[chosen, j]] = True


@inlined
def _score(values: Floats, ways: Ints, k: int) -> float:
    return values[ways[k, 0]] + values[ways[k, 1]] + values[ways[k, 2]] + values[ways[k, 3]]


@inlined
def _n_steps(at: _Places) -> int:
    """There is a step for each width, first word and kind of item, in that order, and then one for the goal."""
    return 5 * at.n_words**2 + 1


@compiled
def _list_ways(at: _Places, number: int, ways: Ints) -> tuple[int, int]:
    """Write the ways to make a step's item. Return the item's place, and how many there are."""
    n, count = at.n_words, 0
    if number == _n_steps(at) - 1:
        for h in range(1, n + 1):
            count = _add(
                ways, count, _item(at, _CLOSED_LEFT, h, 1), _item(at, _CLOSED_RIGHT, h, n), _arc(at, 0, h), _ZERO
            )
        return _GOAL, count
    a, kind = 1 + number // 5 % n, _GAP - number % 5
    b, side = a + number // (5 * n), kind % 2
    if b > n or (a == b and kind > _CLOSED_LEFT):
        return _ZERO, 0
    if kind == _GAP:
        for m in range(a, b):
            count = _add(ways, count, _item(at, _CLOSED_RIGHT, a, m), _item(at, _CLOSED_LEFT, b, m + 1), _ZERO, _ZERO)
        return _item(at, _GAP, a, b), count
    h, d, way, begin = (b, a, -1, n + 1) if side else (a, b, 1, 0)
    if a == b:
        count = _add(ways, count, _step(at, h, begin, n + 1 - begin), _ZERO, _ZERO, _ZERO)
    elif kind > _CLOSED_LEFT:
        arc = _arc(at, h, d)
        count = _add(ways, count, _item(at, _CLOSED_LEFT - side, d, h + way), _step(at, h, begin, d), arc, _ZERO)
        for s in range(a + 1, b):
            gap = _item(at, _GAP, min(s, d), max(s, d))
            count = _add(ways, count, _item(at, kind, h, s), gap, _step(at, h, s, d), arc)
    else:
        for m in range(a + 1 - side, b + 1 - side):
            opened = _item(at, _OPEN_RIGHT + side, h, m)
            count = _add(ways, count, opened, _item(at, kind, m, d), _step(at, h, m, n + 1 - begin), _ZERO)
    return _item(at, kind, h, d), count


@inlined
def _add(ways: Ints, count: int, first: int, second: int, third: int, fourth: int) -> int:
    ways[count, 0], ways[count, 1], ways[count, 2], ways[count, 3] = first, second, third, fourth
    return count + 1


@inlined
def _item(at: _Places, kind: int, a: int, b: int) -> int:
    return at.items + (kind * (at.n_words + 2) + a) * (at.n_words + 2) + b


@inlined
def _arc(at: _Places, head: int, word: int) -> int:
    return _ARCS + (word - 1) * (at.n_words + 1) + head


@inlined
def _step(at: _Places, head: int, before: int, after: int) -> int:
    row = before * (at.n_words + 2) + after
    return at.siblings + row * at.n_columns + at.columns[head - 1] if at.n_columns else _ZERO
