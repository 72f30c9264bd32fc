"""Random choices, for sampling outputs."""

from typing import Any

import numpy as np

from structsvm.arrays import Floats, Ints
from structsvm.compiled import inlined


def draw(log_weights: Floats, rng: np.random.Generator) -> Ints:
    """Choose a column of each row, with a chance in proportion to the exponential of its entry."""
    return np.argmax(log_weights + rng.gumbel(size=log_weights.shape), axis=-1)


def draw_many(log_weights: Floats, n: int, rng: np.random.Generator) -> Ints:
    """Choose `n` times among the entries of one vector, of which some must be finite."""
    weights = np.exp(log_weights - np.max(log_weights))
    return rng.choice(len(weights), n, p=weights / weights.sum())


def seeds(n: int, rng: np.random.Generator) -> list[int]:
    """Return a seed for each sample that compiled code is to draw."""
    return rng.integers(2**62, size=n).tolist()


@inlined
def uniform(seed: int, number: int) -> float:
    """Return an item of a seed's stream of numbers from 0 up to 1, by SplitMix64 (Steele, Lea and Flood 2014)."""
    state: Any = np.uint64(seed) + np.uint64(number + 1) * np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return ((state ^ (state >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53
