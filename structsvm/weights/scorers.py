"""A fitted model's weights, which turn rows of features into tables of scores."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from structsvm.arrays import Array, Floats, Input, Ints, Matrix, State, writable
from structsvm.weights.blocks import MANY_WEIGHTS, MAX_WEIGHTS, Block, Rows, n_weights, split_weights
from structsvm.weights.kernel_space import KernelSpace
from structsvm.weights.kernels import Expansion
from structsvm.weights.space import Space, scored
from structsvm.weights.sparse_space import SlotLayout, SparseSpace, weights_per_feature


class Scorer(ABC):
    """Gives each cell of a batch its score. A subclass that a model can hold has a `kind`, under which it is saved."""

    kind: ClassVar[str]
    _kinds: ClassVar[dict[str, type["Scorer"]]] = {}

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            cls._kinds[cls.kind] = cls

    @abstractmethod
    def scores(self, rows: Sequence[Rows], X: Sequence[Input]) -> list[Floats]:
        """Return a new (rows, columns) table for each block. Where every row is the same, it may have just one."""

    def coef(self) -> Floats:
        """Return all the weights as one vector: each block's (features, columns) table, flattened by rows."""
        raise AttributeError("coef_ needs a linear model")

    @property
    def squared_norm(self) -> float:
        raise ValueError("the model has no objective, as its scores are not linear in any weights")

    def over(self, rows: Sequence[Rows]) -> tuple[Space, Floats] | None:
        """Return a space over some rows and the weights in it, for a decoder that scores cells as it needs them."""
        return None

    def start_in(self, space: Space) -> Floats:
        """Return the weights in the space of a training set, for a solver to go on from."""
        raise NotImplementedError

    def state(self) -> State:
        raise NotImplementedError

    @classmethod
    def from_state(cls, state: State, blocks: Sequence[Block]) -> "Scorer":
        raise NotImplementedError

    def saved(self) -> State:
        """Return the state with its kind."""
        return {"kind": self.kind, **self.state()}

    @classmethod
    def restored(cls, saved: State, blocks: Sequence[Block]) -> "Scorer":
        """Undo `saved`, and check the result against the blocks."""
        if saved["kind"] not in cls._kinds:
            raise ValueError(f"unknown kind of weights {saved['kind']!r}")
        return cls._kinds[saved["kind"]].from_state(saved, blocks)


class GivenScores(Scorer):
    """Scores that come from elsewhere, for one batch."""

    def __init__(self, tables: Sequence[Floats]) -> None:
        self._tables = tables

    def scores(self, rows: Sequence[Rows], X: Sequence[Input]) -> list[Floats]:
        return [np.array(table, np.float64, order="C") for table in self._tables]


class Weights(Scorer):
    """A scorer with a table of weights for each block."""

    blocks: list[Block]

    @abstractmethod
    def tables(self) -> list[Any]:
        """Return a (features, columns) table for each block. One that is not held whole can only be multiplied by."""

    def scores(self, rows: Sequence[Rows], X: Sequence[Input]) -> list[Floats]:
        pairs = zip(rows, self.tables())
        return [
            np.array(table, np.float64) if matrix is None else scored(matrix, table) for (matrix, _), table in pairs
        ]


class LinearWeights(Weights):
    """Weights that are explicit, and so can follow a change of features or labels."""

    @abstractmethod
    def nonzero(self) -> tuple[Ints, Floats]:
        """Return the sorted places in `coef()` of the weights that are not 0, and those weights."""

    def state(self) -> State:
        """The steps between places are small numbers, which compress well."""
        places, values = self.nonzero()
        steps = np.diff(places, prepend=-1)
        steps = steps.astype(np.min_scalar_type(steps.max(initial=0)))
        return {"size": n_weights(self.blocks), "steps": steps} | _narrowest(values)

    @staticmethod
    def _read(state: State, blocks: Sequence[Block]) -> tuple[Ints, Floats]:
        steps, values, size = state["steps"], state["values"], n_weights(blocks)
        if "unit" in state:
            values = values.astype(np.float64) * float(state["unit"])
        if state["size"] not in (size, None) or max(block.size for block in blocks) > MAX_WEIGHTS:
            raise ValueError(f"the structure has {size} weights, but the file has {state['size']}")
        fits = steps.dtype.kind in "iu" and values.dtype == np.float64 and steps.shape == values.shape == (len(values),)
        if not fits or not ((steps > 0) & (steps <= size)).all() or steps.sum(dtype=np.int64) > size:
            raise ValueError("the non-zero weights do not match the structure")
        if not np.isfinite(values).all():
            raise ValueError("a weight is NaN or infinite")
        return np.cumsum(steps, dtype=np.int64) - 1, values


def _narrowest(values: Floats) -> State:
    """Return weights as they are, or as small multiples of a unit if they were rounded to that."""
    sizes = np.abs(values)
    if len(values) and sizes.max() < sizes.min() * 2**31:
        unit = float(sizes.min())
        multiples = np.rint(values / unit)
        if (multiples * unit == values).all():
            return {"values": multiples.astype(np.min_scalar_type(-1 - int(sizes.max() / unit))), "unit": unit}
    return {"values": values}


class DenseWeights(LinearWeights):
    """Every weight, in one vector. Many weights are held as float32 if that changes none, as they then score faster."""

    kind = "dense"

    def __init__(self, blocks: Sequence[Block], coef: Floats) -> None:
        self.blocks = list(blocks)
        self._coef = _compact(coef)
        self._tables = split_weights(blocks, self._coef)

    def tables(self) -> list[Floats]:
        return self._tables

    def coef(self) -> Floats:
        return self._coef.astype(np.float64, copy=False)

    @property
    def squared_norm(self) -> float:
        return float((coef := self.coef()) @ coef)

    def nonzero(self) -> tuple[Ints, Floats]:
        places = np.flatnonzero(self._coef)
        return places, self._coef[places].astype(np.float64)

    def over(self, rows: Sequence[Rows]) -> tuple[Space, Floats] | None:
        if any(isinstance(matrix, np.ndarray) for matrix, _ in rows):  # a space would hold those tables transposed
            return None
        return Space(self.blocks, rows), writable(self._coef, self._coef.dtype.type)

    def start_in(self, space: Space) -> Floats:
        if isinstance(space, SparseSpace):
            return space.from_places(*self.nonzero())
        return space.from_coef(self._coef)

    @classmethod
    def from_state(cls, state: State, blocks: Sequence[Block]) -> Self:
        places, values = cls._read(state, blocks)
        coef = np.zeros(n_weights(blocks))
        coef[places] = values
        return cls(blocks, coef)


def _compact(coef: Floats) -> Array:
    if len(coef) < MANY_WEIGHTS:
        return coef
    with np.errstate(over="ignore"):
        single = coef.astype(np.float32)
    return single if (single == coef).all() else coef


class SparseWeights(LinearWeights):
    """Only the weights that are not 0. The `listed` blocks are never held whole."""

    kind = "sparse"

    def __init__(self, blocks: Sequence[Block], listed: list[int], places: Ints, values: Floats) -> None:
        self.blocks = list(blocks)
        self.listed = listed
        self._places, self._values = places, values

    def tables(self) -> list[Any]:
        layout, weights = self._laid_out
        plain = np.split(weights[: layout.plain[-1]], layout.plain[1:-1])
        return [
            _ListedTable(self, index) if index in self.listed else plain[index].reshape(block[1:])
            for index, block in enumerate(self.blocks)
        ]

    def coef(self) -> Floats:
        coef = np.zeros(n_weights(self.blocks))
        coef[self._places] = self._values
        return coef

    @property
    def squared_norm(self) -> float:
        return float(self._values @ self._values)

    def nonzero(self) -> tuple[Ints, Floats]:
        return self._places, self._values

    def over(self, rows: Sequence[Rows]) -> tuple[Space, Floats]:
        layout, weights = self._laid_out
        rows = [Rows(_as_sparse(matrix), starts) for matrix, starts in rows]
        return SparseSpace(Space(self.blocks, rows), layout), weights

    def start_in(self, space: Space) -> Floats:
        return space.from_places(self._places, self._values)

    def state(self) -> State:
        return super().state() | {"listed": self.listed}

    @classmethod
    def from_state(cls, state: State, blocks: Sequence[Block]) -> Self:
        listed = sorted(set(state["listed"]))
        if not listed or not set(listed) <= set(range(len(blocks))):
            raise ValueError("the non-zero weights do not match the structure")
        return cls(blocks, listed, *cls._read(state, blocks))

    @cached_property
    def _laid_out(self) -> tuple[SlotLayout, Floats]:
        counts = {block: weights_per_feature(self.blocks, block, self._places) for block in self.listed}
        layout = SlotLayout(self.blocks, counts)
        return layout, layout.from_nonzero(self._places, self._values)


class _ListedTable:
    __array_ufunc__ = None  # makes numpy hand `@` to this class

    def __init__(self, weights: SparseWeights, block: int) -> None:
        self._weights, self._block = weights, block

    def __rmatmul__(self, matrix: Matrix) -> Floats:
        rows = [Rows(sparse.csr_array((0, block.n_features)), np.zeros(2, np.int64)) for block in self._weights.blocks]
        rows[self._block] = Rows(matrix, np.array([0, matrix.shape[0]]))
        space, weights = self._weights.over(rows)
        return space.scores_of_rows(weights, self._block, np.arange(matrix.shape[0]))


def _as_sparse(matrix: Matrix) -> Matrix:
    return sparse.csr_array(matrix) if isinstance(matrix, np.ndarray) else matrix


class KernelWeights(Weights):
    """The first block is an expansion over support vectors. The others are linear, and flattened in `rest`."""

    kind = "kernel"

    def __init__(self, blocks: Sequence[Block], expansion: Expansion, expansion_norm: float, rest: Floats) -> None:
        """`expansion_norm` is the squared norm of the first block."""
        self.blocks = list(blocks)
        self.expansion = expansion
        self.rest = rest
        self._expansion_norm = expansion_norm

    def tables(self) -> list[Any]:
        return [self.expansion, *split_weights(self.blocks[1:], self.rest)]

    def coef(self) -> Floats:
        raise AttributeError("coef_ needs the linear kernel: under another, the weights are not explicit")

    @property
    def squared_norm(self) -> float:
        return self._expansion_norm + float(self.rest @ self.rest)

    def start_in(self, space: Space) -> Floats:
        """The space must have the very rows of the fit."""
        assert isinstance(space, KernelSpace)
        return space.resumed(self.expansion, self.rest)

    def state(self) -> State:
        return self.expansion.state() | {"squared_norm": self._expansion_norm, "rest": self.rest}

    @classmethod
    def from_state(cls, state: State, blocks: Sequence[Block]) -> Self:
        rest, size = state["rest"], n_weights(blocks[1:])
        if rest.shape != (size,) or rest.dtype != np.float64:
            raise ValueError(f"the structure has {size} weights beside the kernel's, but the file has {rest.shape}")
        if not np.isfinite(rest).all():
            raise ValueError("a weight is NaN or infinite")
        expansion = Expansion.from_state(state, (blocks[0].n_features, blocks[0].n_columns))
        return cls(blocks, expansion, float(state["squared_norm"]), rest)


def scorer_of(blocks: Sequence[Block], space: Space, weights: Floats) -> Weights:
    """Return a solver's weights in the form that a model keeps."""
    if isinstance(space, KernelSpace):
        return KernelWeights(blocks, *space.expansion(weights), space.rest(weights))
    if isinstance(space, SparseSpace):
        return SparseWeights(blocks, space.layout.listed, *space.layout.nonzero(weights))
    return DenseWeights(blocks, space.to_coef(weights))
