"""From an estimator's kernel parameters to a space, and a kernel's weights in a model file."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from structsvm.arrays import Floats, Matrix
from structsvm.core.adapters import WholeVectors, unwrapped
from structsvm.core.parts import PartStructure
from structsvm.estimators import parameters
from structsvm.weights.kernel_space import KernelSpace
from structsvm.weights.kernels import Expansion, Kernel, KernelWeights, shifted, squared_norms
from structsvm.weights.space import Space, n_weights
from structsvm.weights.sparse_space import SparseWeights

_FAR = 2000  # twice the ratio of an offset to the largest range


@dataclass(kw_only=True, eq=False, repr=False)
class WithKernel:
    """The parameters of an estimator's kernel."""

    kernel: str | Callable[[Any, Any], Any] = "linear"
    degree: int = 3
    gamma: float | str = "scale"
    coef0: float = 0.0
    cache_size: float = 512


def is_linear(estimator: Any) -> bool:
    parameters.check(estimator, "kernel")
    return estimator.kernel == "linear"


def kernel_space(estimator: Any, own: PartStructure, costs: Floats, space: Space) -> Space:
    """Return the space with the estimator's kernel, unless that is linear, on its first block."""
    if is_linear(estimator):
        return space
    structure = unwrapped(own)
    if isinstance(own, WholeVectors):
        raise ValueError(
            f"a kernel needs the features of nodes or parts, which {type(structure).__name__} does not give: "
            "use a structure of labels, or write a PartStructure"
        )
    if not own.exact:
        raise ValueError("a kernel needs an exact decoder, as loss_augmented_bound takes explicit weights")
    encoder = getattr(structure, "feature_encoders_", {}).get(0)
    intercept = encoder is not None and encoder.intercept
    matrix, weights = space.matrix(0), np.repeat(costs, np.diff(space.starts[0]))
    kernel = chosen_kernel(estimator, matrix[:, :-1] if intercept else matrix, weights, intercept)
    with_kernel = KernelSpace(space, kernel, cache_bytes(estimator))
    kernel.check(with_kernel.points)
    return with_kernel


def chosen_kernel(estimator: Any, matrix: Matrix, weights: Floats, intercept: bool) -> Kernel:
    parameters.check(estimator, "gamma", "degree", "coef0")
    gamma, n_features = estimator.gamma, max(matrix.shape[1], 1)
    if gamma == "scale" and estimator.kernel in ("poly", "rbf"):
        matrix = _without_offsets(matrix) if estimator.kernel == "rbf" else matrix
        gamma = 1.0 / (n_features * _variance(matrix, weights) or 1.0)
    else:
        gamma = 1.0 / n_features if isinstance(gamma, str) else float(gamma)
    return Kernel(estimator.kernel, gamma, int(estimator.degree), float(estimator.coef0), intercept)


def cache_bytes(estimator: Any) -> float:
    parameters.check(estimator, "cache_size")
    return 2.0**20 * estimator.cache_size


def _without_offsets(matrix: Matrix) -> Matrix:
    """Centre the columns, such as timestamps, whose size dwarfs every column's spread. Distances ignore it."""
    if not matrix.shape[0]:
        return matrix
    own = matrix.copy() if sparse.issparse(matrix) else matrix  # scipy's `min` reorders the entries
    low, high = (np.ravel(end.toarray() if sparse.issparse(end) else end) for end in (own.min(0), own.max(0)))
    if not (far := np.abs(low + high) > _FAR * (high - low).max()).any():
        return matrix
    means = np.asarray(matrix.mean(axis=0)).ravel()
    return shifted(matrix, far * (means - (0.0 if far.all() else means[~far].mean())))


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
    if isinstance(coef, SparseWeights):
        return coef.state()
    return vars(coef) | {"expansion": coef.expansion.state()} if isinstance(coef, KernelWeights) else coef


def restored_weights(state: Any, own: PartStructure, function: Any) -> Any:
    """Undo `weights_state`. `function` is the kernel that was handed to `load`, if any."""
    blocks = own.sized_blocks()
    if not isinstance(state, dict):
        return _checked_vector(state, n_weights(blocks))
    if "steps" in state:
        return SparseWeights.from_state(state, blocks)
    expansion = Expansion.from_state(state["expansion"], function, blocks[0][1:])
    return KernelWeights(expansion, _checked_vector(state["rest"], n_weights(blocks[1:])), float(state["squared_norm"]))


def _checked_vector(coef: Any, size: int) -> Floats:
    if not isinstance(coef, np.ndarray) or coef.shape != (size,) or coef.dtype != np.float64:
        raise ValueError(f"the structure has {size} weights, but the file has {np.shape(coef)}")
    if not np.isfinite(coef).all():
        raise ValueError("a weight is NaN or infinite")
    return coef
