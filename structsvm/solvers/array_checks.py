"""Checks of the arrays in a saved state, as compiled code checks no bounds. Each raises ValueError."""

from typing import Any

import numpy as np

from structsvm.arrays import Floats, Ints

SLIP = 1e-6  # how far rounding may take a distribution's sum from 1


def require(condition: Any, fault: str) -> None:
    if not condition:
        raise ValueError(f"an array has {fault}")


def floats(array: Any, shape: tuple[int, ...], least: float = -np.inf) -> Floats:
    require(isinstance(array, np.ndarray) and (array.dtype, array.shape) == (np.float64, shape), "a wrong shape")
    require(np.isfinite(array).all() and (array >= least).all(), "a value out of range")
    return np.ascontiguousarray(array)


def indices(array: Any, end: int) -> Ints:
    require(isinstance(array, np.ndarray) and (array.dtype, array.ndim) == (np.int64, 1), "a wrong shape")
    require(not len(array) or 0 <= array.min() <= int(array.max()) < end, "an index out of range")
    return array


def distributions(array: Any, shape: tuple[int, ...]) -> Floats:
    require((np.abs(floats(array, shape, -SLIP).sum(axis=-1) - 1) < SLIP).all(), "mass that does not sum to 1")
    return np.ascontiguousarray(array)
