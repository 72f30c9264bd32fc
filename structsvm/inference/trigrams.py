"""A trigram model of numbered units, with Kneser-Ney smoothing. A trigram is one key, with 21 bits for each unit."""

from typing import NamedTuple, Self

import numpy as np

from structsvm.arrays import Array, Floats, Ints, owners

EDGE = 0  # the unit before a string and after it
_BITS, _DISCOUNT, _UNSEEN = 21, 0.8, 1e-3
MOST_UNITS = 1 << _BITS


def keys_of(first: Ints | int, second: Ints | int, third: Ints | int) -> Ints:
    return np.asarray((first << 2 * _BITS) | (second << _BITS) | third)


def shifted(units: Ints, starts: Ints, distance: int) -> Ints:
    """Return the rows that lie some way before each row of `units`, within its own string."""
    earlier = np.roll(units, distance, axis=0)
    earlier[np.arange(len(units)) - starts[owners(starts)] < distance] = EDGE
    return earlier


def counted(units: Ints, starts: Ints) -> Ints:
    """Return the sorted keys of the trigrams in some strings, above their counts."""
    before, last = shifted(units, starts, 1), starts[1:] - 1
    keys = np.r_[keys_of(shifted(units, starts, 2), before, units), keys_of(before[last], units[last], EDGE)]
    return np.array(np.unique(keys, return_counts=True))


class _Table(NamedTuple):
    keys: Ints
    values: Array

    def __call__(self, wanted: Ints) -> Array:
        """A key that is not there has 0."""
        places = np.searchsorted(self.keys, wanted).clip(max=len(self.keys) - 1)
        return self.values[places] * (self.keys[places] == wanted)


class Trigrams(NamedTuple):
    """For each order from 1: the counts of its n-grams, and the total and the number of those after each context."""

    orders: list[tuple[_Table, _Table, _Table]]

    @classmethod
    def of(cls, counts: Ints, left_out: Ints | None = None) -> Self:
        """Both arguments are results of `counted`."""
        keys, times = counts
        if left_out is not None:
            times = times - _Table(*left_out)(keys)
        keys, times, orders = keys[times > 0], times[times > 0], []
        for order in (3, 2, 1):
            contexts, firsts, sizes = np.unique(keys >> _BITS, return_index=True, return_counts=True)
            totals = np.add.reduceat(times, firsts)
            orders.append((_Table(keys, times), _Table(contexts, totals), _Table(contexts, sizes)))
            keys, times = np.unique(_last(keys, order - 1), return_counts=True)
        return cls(orders[::-1])

    def log_probabilities(self, keys: Ints) -> Floats:
        """Return that of each trigram's last unit, given the other two."""
        distinct, places = np.unique(keys, return_inverse=True)
        chances = np.full(len(distinct), _UNSEEN)
        for order, (counts, totals, sizes) in enumerate(self.orders, 1):
            grams = _last(distinct, order)
            total = totals(grams >> _BITS)
            smoothed = np.maximum(counts(grams) - _DISCOUNT, 0) + _DISCOUNT * sizes(grams >> _BITS) * chances
            np.divide(smoothed, total, out=chances, where=total > 0)
        return np.log(chances)[places].reshape(keys.shape)


def _last(keys: Ints, n_units: int) -> Ints:
    return keys & ((1 << n_units * _BITS) - 1)
