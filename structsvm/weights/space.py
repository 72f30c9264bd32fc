"""The features of a data set, laid out against blocks of weights."""

import copy
import functools
import zlib
from collections.abc import Callable, Iterator, Sequence, Sized
from typing import Any, Self

import numpy as np
from scipy import sparse

from structsvm.arrays import Array, Floats, Ints, Matrix, gather, offsets, owners, writable
from structsvm.weights import products
from structsvm.weights.blocks import MAX_WEIGHTS, Block, Rows, n_weights, split_weights
from structsvm.weights.cells import MAX_BLOCKS, MAX_COLUMNS, MAX_ROWS, CellVectors
from structsvm.weights.kernels import squared_norms

#: A value for each weight, given a block and arrays of features and columns that broadcast together.
PerWeight = Callable[[int, Ints, Ints], Floats]

# A share of the squared norm, which is about a hundred times what rounding the weights to float32 can change it by.
_SINGLE_ROUNDING = 1e-5
_NO_ROWS, _NO_VALUES = np.empty((0, 1), np.int64), np.empty(0)


def scored(matrix: Matrix, table: Any) -> Floats:
    """Return `matrix @ table`. For sparse rows, this is faster than scipy and lets other threads run."""
    if isinstance(matrix, np.ndarray) or not isinstance(table, np.ndarray):
        return matrix @ table
    (n_rows, n_features), n_columns = matrix.shape, table.shape[1]
    if n_features != len(table):
        raise ValueError(f"expected rows of {len(table)} features, got {n_features}")
    storage = _sparse_storage(matrix)
    pool = products.Pool(
        layout=np.array([(storage, n_features, 0, 1, n_columns, 0, 0, 0)], products.LAYOUT),
        first_row=_NO_ROWS,
        indptr=_joined_offsets([matrix.indptr]),
        indices=_join([matrix.indices], np.uint32),
        values=_join([matrix.data], np.float64) if storage == products.SPARSE else _NO_VALUES,
    )
    weights = writable(table, np.float32 if table.dtype == np.float32 else np.float64)
    scores = np.empty((n_rows, n_columns))
    products.score_rows(pool, 0, np.arange(n_rows), weights.reshape(-1), scores)
    return scores


def _sparse_storage(matrix: Matrix) -> int:
    values = matrix.data[:1] if matrix.data.strides == (0,) else matrix.data
    return products.SPARSE if np.count_nonzero(values != 1) else products.INDICATOR


class Space:
    """The weight space of one data set.

    Solvers treat `weights` as opaque vectors to add and scale. Inside, a block with dense features keeps
    each column contiguous; `to_coef` and `from_coef` convert to and from the public order.
    """

    #: Whether the weights are plain coordinates, so that `a @ b` is their inner product.
    linear = True
    #: How often to step on the rows in focus, which may cost far less than bringing them there.
    visits = 1
    #: The type of a weight. Sums of weights are float64 whatever it is.
    dtype: type = np.float64

    def __init__(self, blocks: Sequence[Block], rows: Sequence[Rows]) -> None:
        _check_shapes(blocks, rows)
        self._blocks = list(blocks)
        self.starts = [block_rows.starts for block_rows in rows]
        self.pool = _pool(blocks, rows)

    @property
    def blocks(self) -> list[Block]:
        return self._blocks

    @functools.cached_property
    def _storages(self) -> list[int]:
        return self.pool.layout["storage"].tolist()

    @property
    def n_examples(self) -> int:
        return len(self.starts[0]) - 1

    def shapes(self, example: int) -> list[tuple[int, int]]:
        """Return the (rows, columns) of an example's cells in each block."""
        n_rows = self.pool.first_row[example + 1] - self.pool.first_row[example]
        return [(size, block.n_columns) for size, block in zip(n_rows.tolist(), self.blocks)]

    def is_constant(self, block: int) -> bool:
        """Say whether every row of a block is the single feature 1."""
        return self._storages[block] == products.CONSTANT

    @property
    def size(self) -> int:
        """The length of a vector of weights, which may grow during a fit."""
        return n_weights(self.blocks)

    @property
    def has_only_indicators(self) -> bool:
        return set(self._storages) <= {products.CONSTANT, products.INDICATOR}

    def in_single_precision(self) -> Self:
        """Return the same space with float32 weights. Sparse features wait on memory, and these take half of it."""
        space = copy.copy(self)
        space.dtype = np.float32
        return space

    def zeros(self) -> Floats:
        return np.zeros(self.size, self.dtype)

    def padded(self, weights: Floats) -> Floats:
        """Return `weights`, with zeros for any columns that were added since it was made."""
        missing = self.size - len(weights)
        return np.concatenate([weights, np.zeros(missing, weights.dtype)]) if missing else weights

    def readable(self, weights: Floats) -> Floats:
        """Return `weights`, made fit to be scored with."""
        return self.padded(weights)

    def reserve(self, examples: Ints, vectors: CellVectors) -> None:
        """Make room for the weights that adding these vectors would change. This may lengthen the space."""

    def from_places(self, places: Ints, values: Floats) -> Floats:
        """Return the weights that have these values at these places of the public order, and are otherwise 0."""
        coef = self.zeros()
        coef[places] = values
        return self.from_coef(coef)

    def spread(self, value_of: PerWeight) -> Floats:
        """Return a vector with a value for each weight."""
        values = self.zeros()
        for index, block in enumerate(self.blocks):
            features, columns = np.ogrid[: block.n_features, : block.n_columns]
            self.table(values, index)[:] = value_of(index, features, columns)
        return values

    def table(self, weights: Floats, block: int) -> Floats:
        """View one block of `weights` as (features, columns)."""
        _, n_features, n_columns = self.blocks[block]
        at = self.pool.layout[block]
        flat = weights[at["weight_at"] :][: n_features * n_columns]
        if at["storage"] in (products.DENSE, products.KERNEL):
            return flat.reshape(n_columns, n_features).T
        return flat.reshape(n_features, n_columns)

    def to_coef(self, weights: Floats) -> Floats:
        weights = self.padded(weights)
        return np.concatenate([self.table(weights, block).ravel() for block in range(len(self.blocks))], dtype=float)

    def from_coef(self, coef: Floats) -> Floats:
        weights = self.zeros()
        for block, table in enumerate(split_weights(self.blocks, self.padded(np.asarray(coef)))):
            self.table(weights, block)[:] = table
        return weights

    def squared_norm(self, weights: Floats) -> float:
        return float(weights @ weights) if weights.dtype == np.float64 else products.sum_of_squares(weights)

    def most_squared_norm(self, weights: Floats) -> float:
        """Bound the squared norm of the weights that these were rounded from, as a dual value needs."""
        return self.squared_norm(weights) * (1 + _SINGLE_ROUNDING if weights.dtype == np.float32 else 1.0)

    def matrix(self, block: int) -> Matrix:
        """Return a block's features; None if they are constant. Sparse ones are copied, as SciPy sorts in place."""
        at, shape = self.pool.layout[block], (int(self.starts[block][-1]), self.blocks[block].n_features)
        values = self.pool.values[at["values_at"] :]
        if at["storage"] == products.CONSTANT:
            return None
        if at["storage"] == products.DENSE:
            return values[: shape[0] * shape[1]].reshape(shape)
        indptr, indices = self.sparse_rows(block)
        values = np.ones(indptr[-1]) if at["storage"] == products.INDICATOR else values[: indptr[-1]].copy()
        return sparse.csr_array((values, indices.astype(np.int64), indptr.copy()), shape=shape)

    def squared_norms(self, block: int) -> Floats:
        """Return the squared norm of each row's features."""
        matrix = self.matrix(block)
        return np.ones(self.starts[block][-1]) if matrix is None else squared_norms(matrix)

    def totals(self) -> Floats:
        """Return the sum of each example's features in block 0."""
        at, ends = self.pool.layout[0], self.starts[0]
        if at["storage"] in (products.SPARSE, products.INDICATOR):
            ends = self.pool.indptr[ends]
        if at["storage"] in (products.CONSTANT, products.INDICATOR):
            return np.diff(ends).astype(np.float64)
        dense = at["storage"] == products.DENSE
        values = self.matrix(0) @ np.ones(at["n_features"]) if dense else self.pool.values[: ends[-1]]
        return np.bincount(owners(ends), values, self.n_examples).astype(np.float64)

    def feature_counts(self, block: int) -> Ints:
        """Return the number of rows that have each feature of a block."""
        if self.is_constant(block):
            return self.starts[block][-1:]
        return np.ravel((self.matrix(block) != 0).sum(axis=0))

    def sparse_rows(self, block: int) -> tuple[Ints, Array]:
        """Return the offsets and the indices of a sparse block's rows."""
        at = self.pool.layout[block]
        indptr = self.pool.indptr[at["indptr_at"] :][: self.starts[block][-1] + 1]
        return indptr, self.pool.indices[at["indices_at"] :][: indptr[-1]]

    def gram(self, rows: Ints) -> Floats:
        """Return the inner products of some rows of block 0."""
        gram = (matrix := self.matrix(0)[rows]) @ matrix.T
        return np.ascontiguousarray(gram.toarray() if sparse.issparse(gram) else gram)

    def add_rows(self, weights: Floats, rows: Ints, coefs: Floats) -> None:
        """Add the cells of some distinct rows of block 0, with (rows, columns) coefficients."""
        self.table(weights, 0)[:] += self.matrix(0)[rows].T @ coefs

    def trim(self, weights: Floats, like: Floats) -> None:
        """Under a kernel, drop from `weights` the faint support vectors that `like` does without."""

    def focus_on_rows(self, weights: Floats, rows: Ints) -> Iterator[tuple[slice, Ints, products.Pool, Floats]]:
        """Cut a list of rows of block 0 into pieces. Yield each, with rows, tables and weights for compiled code.

        What that code adds has reached `weights` by the next piece. The row -1 stands for one of another block.
        """
        yield slice(None), rows, self.pool, weights

    def focus_on_examples(self, weights: Floats | None, examples: Ints) -> Iterator[tuple[slice, products.Pool, Any]]:
        """Likewise for a list of examples. Inner products need no weights."""
        yield slice(None), self.pool, weights

    def row_scores(self, weights: Floats, block: int, examples: Ints) -> tuple[Floats, Ints]:
        """Return the (rows, columns) scores of the examples' cells in a block, and each example's offset."""
        rows, starts = gather(self.starts[block], examples)
        return self.scores_of_rows(weights, block, rows), starts

    def cell_scores(self, weights: Floats, example: int) -> list[Floats]:
        """Return the (rows, columns) scores of one example's cells in each block."""
        return [
            self.scores_of_rows(weights, block, np.arange(starts[example], starts[example + 1]))
            for block, starts in enumerate(self.starts)
        ]

    def scores_of_rows(self, weights: Floats, block: int, rows: Ints) -> Floats:
        storage = self._storages[block]
        if not len(rows):
            return np.empty((0, self.blocks[block].n_columns))
        if storage == products.CONSTANT:
            return self.table(weights, block).astype(np.float64).repeat(len(rows), axis=0)
        if storage == products.DENSE:
            matrix = self.matrix(block)
            in_order = len(rows) == len(matrix) and (np.diff(rows) == 1).all()
            return (matrix if in_order else matrix.take(rows, axis=0)) @ self.table(weights, block)
        scores = np.empty((len(rows), self.blocks[block].n_columns))
        products.score_rows(self.pool, block, rows, weights, scores)
        return scores

    def score(self, weights: Floats, examples: Ints, vectors: CellVectors) -> Floats:
        """Return the score of each vector; vector j belongs to `examples[j]`."""
        scores = np.empty(len(examples))
        scratch = np.empty(len(vectors.keys))
        products.score_vectors(self.pool, examples, vectors, self.readable(weights), scratch, scores)
        return scores

    def combine(self, examples: Ints, vectors: CellVectors, scales: Floats) -> Floats:
        """Return the weights `sum_j scales[j] * vectors[j]`, in float64."""
        self.reserve(examples, vectors)
        weights = np.zeros(self.size)
        products.add_vectors(self.pool, examples, vectors, scales, weights)
        return weights

    def checksum(self) -> int:
        checksum = 0
        for array in self.pool._replace(indptr=self.pool.indptr.astype(np.int64)):  # whatever its width here
            checksum = zlib.crc32(array.data, checksum)
        return checksum


class OpenSpace(Space):
    """One constant row per example, and a column for each of a set of features that may grow in a fit."""

    def __init__(self, features: Sized, n_examples: int) -> None:
        self._features = features
        super().__init__(self.blocks, [Rows(None, np.arange(n_examples + 1))])

    @property
    def blocks(self) -> list[Block]:
        return [Block("joint features", 1, len(self._features))]


def _check_shapes(blocks: Sequence[Block], rows: Sequence[Rows]) -> None:
    if not 0 < len(blocks) <= MAX_BLOCKS:
        raise ValueError(f"a structure needs from 1 to {MAX_BLOCKS} blocks, got {len(blocks)}")
    for block, (matrix, starts) in zip(blocks, rows, strict=True):
        if block.n_features * block.n_columns > MAX_WEIGHTS:
            raise ValueError(
                f"block {block.name!r} needs {block.n_features:,} features by {block.n_columns:,} columns of weights, "
                f"over the limit of {MAX_WEIGHTS:,}: use fewer features or labels"
            )
        if not 0 <= block.n_columns <= MAX_COLUMNS:
            raise ValueError(f"block {block.name!r} has {block.n_columns} columns; the limit is {MAX_COLUMNS}")
        if starts.dtype != np.int64 or len(starts) != len(rows[0].starts) or starts[0] or (np.diff(starts) < 0).any():
            raise ValueError(f"block {block.name!r} needs int64 offsets that rise from 0, one more than the examples")
        if (most_rows := np.diff(starts).max(initial=0)) > MAX_ROWS:
            raise ValueError(f"an example has {most_rows} rows in {block.name!r}; the limit is {MAX_ROWS}")
        shape = (int(starts[-1]), 1) if matrix is None else matrix.shape
        if shape != (starts[-1], block.n_features):
            raise ValueError(
                f"block {block.name!r} needs {starts[-1]} rows of {block.n_features} features, got {shape}"
            )


def _pool(blocks: Sequence[Block], rows: Sequence[Rows]) -> products.Pool:
    layout = np.zeros(len(blocks), products.LAYOUT)
    pools: dict[str, list[Array]] = {"indptr": [], "indices": [], "values": []}
    for index, (block, (matrix, _)) in enumerate(zip(blocks, rows)):
        at = layout[index]
        at["n_features"], at["weight_at"] = block.n_features, n_weights(blocks[:index])
        at["column_stride"], at["feature_stride"] = 1, block.n_columns
        for name, pool in pools.items():
            at[f"{name}_at"] = sum(map(len, pool))
        if matrix is None:
            at["storage"] = products.CONSTANT
        elif sparse.issparse(matrix):
            at["storage"] = _sparse_storage(matrix)
            pools["indptr"].append(matrix.indptr)
            pools["indices"].append(matrix.indices)
            if at["storage"] == products.SPARSE:
                pools["values"].append(matrix.data)
        else:
            at["storage"], at["column_stride"], at["feature_stride"] = products.DENSE, block.n_features, 1
            pools["values"].append(matrix.ravel())
    return products.Pool(
        layout,
        np.column_stack([starts for _, starts in rows]),
        _joined_offsets(pools["indptr"]),
        _join(pools["indices"], np.uint32),
        _join(pools["values"], np.float64),
    )


def _joined_offsets(pieces: list[Array]) -> Array:
    return _join(pieces, np.int32 if all(each[-1] < 1 << 31 for each in pieces) else np.int64)


def _join(pieces: list[Array], dtype: type) -> Array:
    if len(pieces) > 1 and _lie_end_to_end(pieces):
        pieces = [pieces[0].base]  # type: ignore[list-item]
    if len(pieces) == 1 and (pieces[0].dtype, dtype) == (np.int32, np.uint32):
        pieces = [pieces[0].view(dtype)]
    if len(pieces) == 1:
        return writable(pieces[0], dtype)
    return np.concatenate(pieces + [np.empty(0, dtype)], dtype=dtype, casting="unsafe")


def _lie_end_to_end(pieces: list[Array]) -> bool:
    """Say whether some vectors, in their order, are the whole of one other."""
    whole, starts = pieces[0].base, offsets(list(map(len, pieces)))
    if not isinstance(whole, np.ndarray) or whole.shape != (starts[-1],):
        return False
    return all(a.__array_interface__ == b.__array_interface__ for a, b in zip(pieces, np.split(whole, starts[1:-1])))
