"""Kernels, computed a tile at a time, and weights as expansions over support vectors."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from structsvm.arrays import Floats, Ints, Matrix, State
from structsvm.compiled import compiled

_TILE_ROWS, _TILE_ENTRIES = 400, 160_000  # large enough for BLAS, and small enough for the processor's cache
_DENSE_ENOUGH = 0.05  # BLAS beats a sparse product from about this density
_N_CHECKED = 256
# Far from the origin, `|a|^2 + |b|^2 - 2 a.b` loses its digits, so the origin moves to the median of a few points.
_CANCELS, _N_MEDIAN = 1e4, 5


class Points(NamedTuple):
    """Rows of features, with their squared norms and their places in the set that they came from."""

    matrix: Matrix
    norms: Floats
    ids: Ints

    def take(self, which: Ints | slice) -> "Points":
        return Points(self.matrix[which], self.norms[which], self.ids[which])


def squared_norms(matrix: Matrix) -> Floats:
    if sparse.issparse(matrix):
        return np.asarray(matrix.multiply(matrix).sum(axis=1), np.float64).ravel()
    return np.einsum("ij,ij->i", matrix, matrix)


def shifted(matrix: Matrix, origin: Floats) -> Matrix:
    """Return the rows less a vector. A sparse matrix stays sparse."""
    if not sparse.issparse(matrix):
        return matrix - origin
    return sparse.csr_array(matrix - sparse.csr_array(np.ones((matrix.shape[0], 1))) @ sparse.csr_array(origin[None]))


@dataclass(frozen=True)
class Kernel:
    """`kind` is "poly", "rbf", "precomputed", or a function of two matrices.

    With `intercept`, the last feature is the constant one: the kernel leaves it out, and adds 1 instead.
    """

    kind: str | Callable[[Any, Any], Any]
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0
    intercept: bool = False

    def points(self, matrix: Matrix) -> Points:
        """A user's function gets the matrices as they came, dense or sparse."""
        matrix, (n_rows, n_features) = matrix[:, :-1] if self.intercept else matrix, matrix.shape
        if sparse.issparse(matrix) and not callable(self.kind) and matrix.nnz >= _DENSE_ENOUGH * n_rows * n_features:
            matrix = matrix.toarray()
        return Points(matrix, squared_norms(matrix), np.arange(n_rows))

    def gram(self, left: Points, right: Points) -> Floats:
        values = np.empty((len(left.ids), len(right.ids)))
        for rows, columns, tile in self.tiles(left, right):
            values[rows, columns] = tile
        return values

    def diagonal(self, points: Points) -> Floats:
        if self.kind == "rbf":
            return np.full(len(points.ids), 1.0 + self.intercept)
        if self.kind == "poly":
            return (self.gamma * points.norms + self.coef0) ** self.degree + self.intercept
        pieces = (points.take(slice(first, first + 64)) for first in range(0, len(points.ids), 64))
        return np.concatenate([np.empty(0), *(self._tile(piece, piece).diagonal() for piece in pieces)])

    def tiles(self, left: Points, right: Points) -> Iterator[tuple[slice, slice, Floats]]:
        """Yield the values of the kernel piece by piece, each with its rows and columns."""
        for first_row in range(0, len(left.ids), _TILE_ROWS):
            rows = slice(first_row, first_row + _TILE_ROWS)
            some = left.take(rows)
            width = _TILE_ENTRIES // len(some.ids) * (16 if sparse.issparse(right.matrix) else 1)
            for first in range(0, len(right.ids), width):
                columns = slice(first, first + width)
                yield rows, columns, self._tile(some, right.take(columns))

    def check(self, points: Points) -> None:
        """Refuse a kernel that is plainly no inner product, for the certificate would mean nothing."""
        n_points = len(points.ids)
        with np.errstate(over="ignore"):
            diagonal = self.diagonal(points)
        if not np.isfinite(diagonal).all():
            raise ValueError("the kernel overflows: scale the features, or lower gamma or degree")
        if self.kind == "rbf" or (self.kind == "poly" and self.coef0 >= 0) or not n_points:
            return
        sample = points.take(
            np.unique(np.append(np.linspace(0, n_points - 1, _N_CHECKED), diagonal.argmin()).astype(int))
        )
        gram = self.gram(sample, sample) - self.intercept
        if np.abs(gram - gram.T).max() > 1e-5 * np.abs(gram).max():
            raise ValueError("the kernel is not symmetric: k(a, b) differs from k(b, a)")
        eigenvalues = np.linalg.eigvalsh(gram)
        if eigenvalues[0] < -1e-6 * np.abs(eigenvalues).max() - 1e-12 * self.intercept:
            raise ValueError(
                f"the kernel is not positive semi-definite: on {len(gram)} of the training points, "
                f"its eigenvalues run from {eigenvalues[0]:.3g} to {eigenvalues[-1]:.3g}"
            )

    def _tile(self, left: Points, right: Points) -> Floats:
        if callable(self.kind):
            tile = _checked(self.kind(left.matrix, right.matrix), (len(left.ids), len(right.ids)))
        elif self.kind == "precomputed":
            tile = _dense(left.matrix[:, right.ids])
        elif self.kind == "poly":
            tile = _dense(left.matrix @ right.matrix.T)
            _raise_to_power(tile.reshape(-1), self.gamma, self.coef0, self.degree, np.empty(512))
        else:
            if len(right.ids) and self.gamma * right.norms[:_N_MEDIAN].min() > _CANCELS:
                origin = np.median(_dense(right.matrix[:_N_MEDIAN]), axis=0)
                left, right = (Points(m := shifted(p.matrix, origin), squared_norms(m), p.ids) for p in (left, right))
            tile = _dense(left.matrix @ right.matrix.T)
            _scaled_distances(tile, left.norms, right.norms, -self.gamma)
            np.exp(tile, out=tile)
        if self.intercept:
            tile += 1.0
        return tile


def _dense(values: Any) -> Floats:
    return np.ascontiguousarray(values.toarray() if sparse.issparse(values) else values, np.float64)


def _checked(values: Any, shape: tuple[int, int]) -> Floats:
    found = values.shape if sparse.issparse(values) else np.shape(values)
    if found != shape:
        raise ValueError(
            f"the kernel was given matrices of {shape[0]} and {shape[1]} rows, "
            f"so it must return shape {shape}, but it returned shape {found}"
        )
    if not np.isfinite(tile := _dense(values).copy()).all():
        raise ValueError("the kernel returned a NaN or infinite value")
    return tile


@compiled
def _raise_to_power(products: Floats, gamma: float, coef0: float, degree: int, base: Floats) -> None:
    """A run at a time, so that the loop over the entries is the inner one, and vectorises."""
    for first in range(0, len(products), len(base)):
        run = products[first : first + len(base)]
        for k in range(len(run)):
            run[k] = base[k] = gamma * run[k] + coef0
        for _ in range(degree - 1):
            for k in range(len(run)):
                run[k] *= base[k]


@compiled
def _scaled_distances(products: Floats, left_norms: Floats, right_norms: Floats, scale: float) -> None:
    for i in range(len(left_norms)):
        row, norm = products[i], left_norms[i]
        for j in range(len(row)):
            distance = norm + right_norms[j] - 2.0 * row[j]
            row[j] = scale * distance if distance > 0.0 else 0.0


class Expansion:
    """A table of weights in a kernel's feature space: `features @ expansion` is `k(features, support) @ coefs`."""

    __array_ufunc__ = None  # makes numpy hand `@` to this class

    def __init__(self, kernel: Kernel, support: Points, coefs: Floats) -> None:
        if kernel.kind == "precomputed":  # its support vectors are only columns of the matrix given
            support = support._replace(matrix=np.empty((len(coefs), 0)))
        self.kernel, self.support, self.coefs = kernel, support, coefs

    def __rmatmul__(self, features: Matrix) -> Floats:
        return self.scores(self.kernel.points(features))

    def scores(self, points: Points) -> Floats:
        scores = np.zeros((len(points.ids), self.coefs.shape[1]))
        for rows, columns, tile in self.kernel.tiles(points, self.support):
            scores[rows] += tile @ self.coefs[columns]
        if not np.isfinite(scores).all():
            raise ValueError("the kernel overflows on these inputs: their features are too large")
        return scores

    def state(self) -> State:
        settings = dict(vars(self.kernel))
        kernel = {"kernel": settings.pop("kind"), **settings}  # a function is saved by the name of its parameter
        return kernel | {"ids": self.support.ids, "vectors": self.support.matrix, "coefs": self.coefs}

    @classmethod
    def from_state(cls, state: State, shape: tuple[int, int]) -> "Expansion":
        """`shape` is the (features, columns) of the table that this stands for."""
        ids, vectors, coefs = state["ids"], state["vectors"], state["coefs"]
        numbers = float(state["gamma"]), int(state["degree"]), float(state["coef0"]), bool(state["intercept"])
        kernel = Kernel(state["kernel"], *numbers)
        if not callable(kernel.kind) and kernel.kind not in ("poly", "rbf", "precomputed"):
            raise ValueError(f"unknown kernel {kernel.kind!r}")
        width, by_index = shape[0] - kernel.intercept, kernel.kind == "precomputed"
        consistent = (
            (ids.dtype, vectors.dtype, coefs.dtype) == (np.int64, np.float64, np.float64)
            and (ids.shape, coefs.shape) == ((len(ids),), (len(ids), shape[1]))
            and vectors.shape == (len(ids), 0 if by_index else width)
            and (not by_index or ((ids >= 0) & (ids < width)).all())
        )
        if not consistent or not np.isfinite(coefs).all() or not np.isfinite(vectors.sum()):
            raise ValueError("the support vectors do not match their coefficients or the features")
        return cls(kernel, Points(vectors, squared_norms(vectors), ids), coefs)
