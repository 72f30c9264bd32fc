"""From an estimator's kernel parameters to a space, and a kernel's weights in a model file."""

import math
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from structsvm.arrays import Floats, Matrix
from structsvm.core.problem import Problem
from structsvm.estimators import parameters
from structsvm.interface.backend import Backend
from structsvm.weights.kernel_space import KernelSpace
from structsvm.weights.kernels import Expansion, Kernel, KernelWeights, squared_norms
from structsvm.weights.space import Block, n_weights

_KINDS = ("linear", "poly", "rbf", "precomputed")


def is_linear(estimator: Any) -> bool:
    kind = estimator.kernel
    if not callable(kind) and not (isinstance(kind, str) and kind in _KINDS):
        raise ValueError(f"kernel must be one of {', '.join(map(repr, _KINDS))}, or a function; got {kind!r}")
    return kind == "linear"


def apply_kernel(estimator: Any, backend: Backend, problem: Problem, costs: Floats) -> None:
    """Put the estimator's kernel, unless it is linear, on the problem's first block."""
    if is_linear(estimator):
        return
    intercept, space = backend.intercept_under_kernel(), problem.space
    matrix, weights = space.matrix(0), np.repeat(costs, np.diff(space.starts[0]))
    kernel = chosen_kernel(estimator, matrix[:, :-1] if intercept else matrix, weights, intercept)
    with_kernel = KernelSpace(space, kernel, cache_bytes(estimator))
    kernel.check(with_kernel.points)
    problem.use(with_kernel)


def chosen_kernel(estimator: Any, matrix: Matrix, weights: Floats, intercept: bool) -> Kernel:
    gamma, n_features = estimator.gamma, max(matrix.shape[1], 1)
    if not isinstance(gamma, str):
        gamma = parameters.positive("gamma", gamma)
    elif parameters.one_of("gamma", gamma, ("scale", "auto")) == "auto" or estimator.kernel not in ("poly", "rbf"):
        gamma = 1.0 / n_features
    else:
        gamma = 1.0 / (n_features * _variance(matrix, weights) or 1.0)
    if not isinstance(estimator.coef0, Real) or not math.isfinite(estimator.coef0):
        raise ValueError(f"coef0 must be a finite number, got {estimator.coef0!r}")
    return Kernel(
        estimator.kernel, gamma, parameters.whole("degree", estimator.degree), float(estimator.coef0), intercept
    )


def cache_bytes(estimator: Any) -> float:
    return 2**20 * parameters.positive("cache_size", estimator.cache_size)


def _variance(matrix: Matrix, weights: Floats) -> float:
    """The variance of all the entries, each with the weight of its row."""
    if not (total := weights.sum() * matrix.shape[1]):
        return 0.0
    mean = float(weights @ np.asarray(matrix.sum(axis=1)).ravel()) / total
    if sparse.issparse(matrix):
        centred = sparse.csr_array(matrix, copy=True)
        centred.sum_duplicates()
        n_zeros = matrix.shape[1] - np.diff(centred.indptr)
        centred.data -= mean
        squares = squared_norms(centred) + n_zeros * mean**2
    else:
        squares = squared_norms(matrix - mean)
    variance = float(weights @ squares) / total
    return variance if variance > (1e-12 * mean) ** 2 else 0.0  # equal entries leave the mean's rounding


def weights_state(coef: Any) -> Any:
    return vars(coef) | {"expansion": coef.expansion.state()} if isinstance(coef, KernelWeights) else coef


def restored_weights(state: Any, backend: Backend, function: Any) -> Any:
    """Undo `weights_state`. `function` is the kernel that was handed to `load`, if any."""
    if not isinstance(state, dict):
        return _checked_vector(state, backend.n_weights())
    blocks: list[Block] = backend.structure.blocks()
    expansion = Expansion.from_state(state["expansion"], function, blocks[0][1:])
    return KernelWeights(expansion, _checked_vector(state["rest"], n_weights(blocks[1:])), float(state["squared_norm"]))


def _checked_vector(coef: Any, size: int) -> Floats:
    if not isinstance(coef, np.ndarray) or coef.shape != (size,) or coef.dtype != np.float64:
        raise ValueError(f"the structure has {size} weights, but the file has {np.shape(coef)}")
    if not np.isfinite(coef).all():
        raise ValueError("a weight is NaN or infinite")
    return coef
