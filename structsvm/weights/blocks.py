"""Blocks of weights, and the rows of features that they score."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from structsvm.arrays import Floats, Ints, Matrix, offsets
from structsvm.docstrings import documented
from structsvm.pickling import public
from structsvm.weights.axes import Axis, Numbered

MANY_WEIGHTS = 1 << 20  # more than the processor's cache holds
MAX_WEIGHTS = 1 << 29  # in one block; a fit holds a few copies, at 8 bytes each


class _Shape(NamedTuple):
    name: str
    n_features: Any  # an integer; or before the features are learnt, None or `Features`
    n_columns: int


@public()
@documented()
class Block(_Shape):
    """A table of weights, with a row for each feature and a column for each kind of part, such as a label.

    Parameters
    ----------
    name : str
        What messages and `heaviest_weights` call the block.
    n_features : int, None, Features or Axis
        The number of features. With None or `Features(...)`, they are learnt from the training set, and may be
        named. An `Axis` names its places.
    n_columns : int or Axis
        The number of columns.
    sign : {0, 1, -1}
        1 keeps all the weights at 0 or above, and -1 at 0 or below.
    """

    # These are no items of the tuple, which programs unpack as three.
    sign = 0
    _features: Axis | None = None
    _columns: Axis | None = None

    def __new__(cls, name: str, n_features: Any, n_columns: int | Axis, sign: int = 0) -> Self:
        if sign not in (-1, 0, 1):
            raise ValueError(f"the sign of block {name!r} must be -1, 0 or 1, got {sign!r}")
        self = super().__new__(cls, name, _size(n_features), _size(n_columns))
        self.sign = int(sign)
        self._features = n_features if isinstance(n_features, Axis) else None
        self._columns = n_columns if isinstance(n_columns, Axis) else None
        return self

    def __reduce__(self) -> tuple[type[Self], tuple[object, ...]]:
        return type(self), (*self, self.sign)

    @property
    def features(self) -> Axis:
        """What the rows of the table stand for."""
        return Numbered(self.n_features) if self._features is None else self._features

    @property
    def columns(self) -> Axis:
        """What the columns of the table stand for."""
        return Numbered(self.n_columns) if self._columns is None else self._columns

    @property
    def size(self) -> int:
        """The number of weights."""
        return self.n_features * self.n_columns

    def with_features(self, features: Axis) -> "Block":
        """Return the block with other features.

        Parameters
        ----------
        features : int or Axis
            What takes the place of `n_features`.
        """
        return Block(self.name, features, self.columns, self.sign)


def _size(axis: Any) -> Any:
    return len(axis) if isinstance(axis, Axis) else axis


class Rows(NamedTuple):
    """The features of one block: example i owns `matrix[starts[i]:starts[i + 1]]`.

    Without a matrix, every row is the single feature 1.
    """

    matrix: Matrix
    starts: Ints


def n_weights(blocks: Sequence[Block]) -> int:
    return sum(block.size for block in blocks)


def weight_starts(blocks: Sequence[Block]) -> Ints:
    """Return where each block's table starts in a flat vector of weights."""
    return offsets([block.size for block in blocks])


def split_weights(blocks: Sequence[Block], coef: Floats) -> list[Floats]:
    """View a flat vector as one (features, columns) table per block."""
    if np.shape(coef) != (n_weights(blocks),):
        raise ValueError(f"expected a vector of {n_weights(blocks)} weights, got shape {np.shape(coef)}")
    pieces = pairwise(weight_starts(blocks).tolist())
    return [coef[first:last].reshape(block[1:]) for block, (first, last) in zip(blocks, pieces)]
