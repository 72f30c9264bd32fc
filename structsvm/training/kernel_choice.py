"""From an estimator's kernel parameters to a kernel, and to a space under it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from structsvm.arrays import Floats, Matrix
from structsvm.core.decoders import Decoder
from structsvm.features.encoder import FeatureEncoder
from structsvm.weights.kernel_space import KernelSpace
from structsvm.weights.kernels import Kernel, shifted, squared_norms
from structsvm.weights.space import Space

_FAR = 2000  # twice the ratio of an offset to the largest range


@dataclass(frozen=True)
class KernelChoice:
    """A kernel other than the linear one. `gamma` may still be "scale" or "auto"."""

    kind: str | Callable[[Matrix, Matrix], Matrix]
    gamma: float | str
    degree: int
    coef0: float
    cache_bytes: float

    def for_rows(self, matrix: Matrix, weights: Floats, intercept: bool) -> Kernel:
        """Return the kernel for some weighted rows of features."""
        n_features = max(matrix.shape[1], 1)
        if self.gamma == "scale" and self.kind in ("poly", "rbf"):
            matrix = _without_offsets(matrix) if self.kind == "rbf" else matrix
            gamma = 1.0 / (n_features * _variance(matrix, weights) or 1.0)
        else:
            gamma = 1.0 / n_features if isinstance(self.gamma, str) else float(self.gamma)
        return Kernel(self.kind, gamma, self.degree, self.coef0, intercept)

    def space(self, decoder: Decoder, costs: Floats, space: Space) -> Space:
        """Return the space with this kernel on its first block."""
        if decoder.joint_features is not None:
            raise ValueError(
                f"a kernel needs the features of nodes or parts, which {decoder.name} does not give: "
                "use a structure of labels, or write a PartStructure"
            )
        if not decoder.structure.exact:
            raise ValueError("a kernel needs an exact decoder, as loss_augmented_bound takes explicit weights")
        features = space.blocks[0].features
        intercept = isinstance(features, FeatureEncoder) and features.intercept
        matrix, weights = space.matrix(0), np.repeat(costs, np.diff(space.starts[0]))
        kernel = self.for_rows(matrix[:, :-1] if intercept else matrix, weights, intercept)
        with_kernel = KernelSpace(space, kernel, self.cache_bytes)
        kernel.check(with_kernel.points)
        return with_kernel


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
