"""Symbolic scores, with which a recurrence written in NumPy style records its hypergraph.

An entry of `Scores` stands for a set of derivations. `+` joins one from each side, and `choose` offers alternatives.
The number 0 is the empty derivation and minus infinity is impossible.
"""

import contextvars
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from structsvm.arrays import Array
from structsvm.docstrings import documented
from structsvm.inference.builder import MAX_BYTES, Builder, RecurrenceError, Shape, are_consecutive
from structsvm.inference.steps import EMPTY, IMPOSSIBLE, Hypergraph

__all__ = ["Chart", "RecurrenceError", "Scores", "choose", "trace"]

_MAX_TERMS = 6  # a longer sum becomes items of its own
_BUILDER: contextvars.ContextVar[Builder] = contextvars.ContextVar("builder")

_UNKNOWN = "the recurrence runs once for each size, before any score is known"
_COMPARE = f"{_UNKNOWN}. Use choose([a, b]) or choose(array, axis) to take the best alternative"
_CONVERT = f"{_UNKNOWN}. Use choose to take the best, np.stack to make an array, and a Chart to store scores"
_ARITHMETIC = (
    "a derivation scores the plain sum of its cells, so scores can only be joined with + and offered to choose. "
    "Put factors, signs and constants into the features"
)

_REARRANGING = {np.reshape, np.ravel, np.transpose, np.swapaxes, np.moveaxis, np.expand_dims, np.squeeze, np.copy}
_REARRANGING |= {np.broadcast_to, np.diagonal, np.flip, np.roll, np.take, np.take_along_axis, np.repeat, np.tile}
_REARRANGING |= {np.lib.stride_tricks.sliding_window_view}
_JOINING = {np.stack, np.concatenate, np.hstack, np.vstack}


def _refusal(what: str, reason: str) -> Callable[..., NoReturn]:
    def refuse(*arguments: Any, **options: Any) -> NoReturn:
        raise RecurrenceError(f"cannot {what}: {reason}")

    return refuse


def _refuse_function(name: str) -> NoReturn:
    if name.endswith("_like"):
        _refusal(f"apply np.{name} to scores", "make a Chart(shape) to store scores")()
    compares = any(word in name for word in ("max", "min", "sort", "greater", "less", "equal", "logaddexp"))
    _refusal(f"apply np.{name} to scores", _COMPARE if compares else _ARITHMETIC)()


def _rearranging(name: str) -> Callable[..., "Scores"]:
    return lambda self, *arguments, **options: self._map(lambda items: getattr(items, name)(*arguments, **options))


class Scores:
    """An array of symbolic scores. It indexes, reshapes and broadcasts as a NumPy array does.

    It is the sum of its terms, which are arrays of item numbers. Each has all the axes, and broadcasts to the shape.
    """

    def __init__(self, terms: list[Array], shape: Shape | None = None) -> None:
        self.terms = terms
        self.shape = terms[0].shape if shape is None else shape
        self.builder = _builder()

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def T(self) -> "Scores":
        return self.transpose()

    reshape, ravel, flatten, copy = map(_rearranging, ("reshape", "ravel", "flatten", "copy"))
    transpose, swapaxes, squeeze, diagonal = map(_rearranging, ("transpose", "swapaxes", "squeeze", "diagonal"))

    def sum(self, axis: int | tuple[int, ...] | None = None) -> "Scores":
        """Join the entries along an axis, or all of them."""
        terms, moved, n_axes = _moved_last(self, axis)
        shape = moved[: self.ndim - n_axes]
        flat = [term.reshape(*shape, math.prod(moved[len(shape) :])) for term in _spread(terms, moved)]
        items = np.concatenate(flat, axis=-1)
        while (n := items.shape[-1]) > 1:
            pairs = _builder().choose([items[..., : n // 2], items[..., n // 2 : n - n % 2]], (*shape, n // 2))
            items = np.concatenate([pairs, items[..., n - n % 2 :]], axis=-1)
        return Scores([items[..., 0] if n else np.full(shape, EMPTY, np.int32)])

    def __len__(self) -> int:
        return len(_spread(self.terms, self.shape)[0])

    def __iter__(self) -> Iterator["Scores"]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        return f"{type(self).__name__}(shape={self.shape})"

    def __getitem__(self, index: Any) -> "Scores":
        return self._map(lambda items: items[index])

    def __setitem__(self, index: Any, value: Any) -> None:
        raise RecurrenceError("cannot assign to these scores: make a Chart(shape) and fill that")

    def __add__(self, other: Any) -> "Scores":
        sides = [_terms(self), _terms(other)]
        if len(sides[0][0]) + len(sides[1][0]) > _MAX_TERMS:
            sides = [([_builder().choose(terms, shape)], shape) for terms, shape in sides]
        (left, shape), (right, other_shape) = sides
        terms = left + right
        if shape != other_shape:
            shape = _common_shape(terms)
            terms = [_with_axes(term, len(shape)) for term in terms]
        adds_nothing = not isinstance(other, Scores) and np.isscalar(other) and other == 0
        return Scores(terms[:-1] if adds_nothing else terms, shape)

    __radd__ = __add__

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> "Scores":
        if ufunc is not np.add:
            _refuse_function(ufunc.__name__)
        if method != "__call__" or options:
            raise RecurrenceError("cannot add scores in this way: write a = a + b or a.sum(axis), or fill a Chart")
        return self + inputs[inputs[0] is self]

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        first, rest = arguments[0], arguments[1:]
        if function in _REARRANGING and first is self:
            return self._map(lambda items: function(items, *rest, **options))
        if function in _JOINING:
            return Scores([function(terms, *rest, **options) for terms in _aligned(first)])
        if function is np.where:
            mask = np.asarray(first)
            return Scores([np.where(mask, *terms) for terms in _aligned(rest)])
        if function is np.sum:
            return self.sum(*rest, **options)
        if function in (np.shape, np.ndim, np.size):
            return function(_spread(self.terms, self.shape)[0], *rest, **options)
        _refuse_function(function.__name__)

    __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = _refusal("compare scores", _COMPARE)
    max = min = argmax = argmin = argsort = _refusal("look for the largest or smallest score", _COMPARE)
    __bool__ = _refusal("branch on a score", _COMPARE)
    __float__ = __int__ = __index__ = item = tolist = _refusal("use a score as a number", _CONVERT)
    __array__ = astype = _refusal("turn scores into a NumPy array", _CONVERT)
    __sub__ = __rsub__ = __neg__ = __abs__ = _refusal("subtract or negate scores", _ARITHMETIC)
    __mul__ = __rmul__ = __matmul__ = __rmatmul__ = __pow__ = dot = _refusal("multiply scores", _ARITHMETIC)
    __truediv__ = __rtruediv__ = __floordiv__ = mean = _refusal("divide scores", _ARITHMETIC)

    def _map(self, rearrange: Callable[[Array], Any]) -> "Scores":
        """Rearrange each term. What is a view in NumPy is one here, which matters for a `Chart`."""
        result = object.__new__(type(self))
        result.terms = [np.asarray(rearrange(term)) for term in _spread(self.terms, self.shape)]
        result.shape, result.builder = result.terms[0].shape, self.builder
        return result


@documented()
class Chart(Scores):
    """A table of scores to fill, whose entries are impossible until assigned. Its slices are views, as in NumPy.

    Parameters
    ----------
    shape : int or tuple of int
        The shape of the table.
    """

    def __init__(self, shape: int | Sequence[int]) -> None:
        _builder().check_room(4 * np.prod(shape, dtype=np.float64), "charts")
        super().__init__([np.full(shape, IMPOSSIBLE, np.int32)])

    def __setitem__(self, index: Any, value: Any) -> None:
        table, builder = self.terms[0], _builder(self)
        table[index] = builder.choose(*_terms(value))
        items = table[index]
        if items.size > 1 and not are_consecutive(items.ravel()):
            # Consecutive items, even for constants, let the steps that read them vectorise.
            table[index] = builder.choose([items, np.full_like(items, EMPTY)], items.shape)

    def __iadd__(self, other: Any) -> Scores:
        if not self.ndim:  # a single entry is a value, not a view
            return self + other
        self[...] = self + other
        return self


@documented()
def choose(alternatives: Any, axis: int | tuple[int, ...] | None = None) -> Scores:
    """Offer alternatives, of which a derivation takes one. For the best derivation this is a maximum.

    A choice without alternatives is impossible.

    Parameters
    ----------
    alternatives : array of scores, or list of them
        The items of a list are broadcast together, and there is a choice for each entry.
    axis : int, tuple of int, or None
        For an array, the axes to choose along. None chooses among all its entries.
    """
    if isinstance(axis, Scores):
        raise RecurrenceError("choose takes its alternatives as one list: write choose([a, b])")
    if isinstance(alternatives, Scores | np.ndarray) or not isinstance(alternatives, Iterable):
        return Scores([_builder().choose(*_moved_last(alternatives, axis))])
    if axis not in (None, 0):
        raise RecurrenceError("a list of alternatives has no axis: write choose(np.stack([a, b]), axis) for that")
    return Scores([_builder().choose(*_stacked(alternatives), 1)])


def trace(
    recurrence: Callable[[list[Scores]], Any], shapes: Sequence[tuple[int, int]], max_bytes: float = MAX_BYTES
) -> Hypergraph:
    """Call `recurrence` with a symbolic (rows, columns) table for each block, and return the graph of its result."""
    builder = Builder(shapes, max_bytes)
    token = _BUILDER.set(builder)
    try:
        result = recurrence([Scores([table]) for table in builder.tables])
        if not isinstance(result, Scores | int | float | np.number | np.ndarray) or np.ndim(result):
            found = "None" if result is None else getattr(result, "shape", type(result).__name__)
            raise RecurrenceError(f"the recurrence must return one score, not {found}: end it with return choose(...)")
        return builder.finish(int(builder.choose(*_terms(result))))
    finally:
        _BUILDER.reset(token)


def _builder(scores: Scores | None = None) -> Builder:
    builder = _BUILDER.get(None)
    if builder is None:
        raise RecurrenceError("scores, choose and Chart work only inside a recurrence, while the library calls it")
    if scores is not None and scores.builder is not builder:
        raise RecurrenceError("these scores are from another call of the recurrence: keep none between calls")
    return builder


def _terms(value: Any) -> tuple[list[Array], Shape]:
    """Return the terms of scores or constants, as they are now, and their shape."""
    if isinstance(value, Scores):
        _builder(value)
        return [value.terms[0].copy("K")] if isinstance(value, Chart) else value.terms, value.shape
    numbers = np.asarray(value)
    if numbers.dtype.kind not in "iuf":
        raise RecurrenceError(f"expected scores, 0 or -inf, not {value!r}. For a mask, use np.where(mask, 0, -np.inf)")
    if (others := numbers[(numbers != 0) & (numbers != -np.inf)]).size:
        raise RecurrenceError(
            f"cannot use the constant {others[0]}, only 0 (the empty derivation) and -inf (impossible): {_ARITHMETIC}"
        )
    return [np.where(numbers == 0, EMPTY, IMPOSSIBLE).astype(np.int32)], numbers.shape


def _common_shape(terms: Sequence[Array]) -> Shape:
    shape = np.broadcast(*terms).shape if len(terms) <= 32 else np.broadcast_shapes(*(term.shape for term in terms))
    _builder().check_room(4 * math.prod(shape), "arrays")
    return shape


def _with_axes(term: Array, n_axes: int) -> Array:
    return term if term.ndim == n_axes else term.reshape((1,) * (n_axes - term.ndim) + term.shape)


def _spread(terms: list[Array], shape: Shape) -> list[Array]:
    """Return terms that have the whole shape."""
    return [term if term.shape == shape else np.broadcast_to(term, shape) for term in terms]


def _aligned(values: Iterable[Any]) -> list[list[Array]]:
    """Return the first term of every value, then the second, and so on. Shorter sums are padded with empty terms."""
    sums = [_spread(*_terms(value)) for value in values]
    _builder().check_room(4 * sum(terms[0].size for terms in sums), "arrays")
    return [
        [terms[k] if k < len(terms) else np.full(terms[0].shape, EMPTY, np.int32) for terms in sums]
        for k in range(max(map(len, sums), default=0))
    ]


def _stacked(alternatives: Iterable[Any]) -> tuple[list[Array], Shape]:
    """Return the terms of some alternatives, which lie along a new last axis, and their shape."""
    sums = [_terms(value)[0] for value in alternatives]
    if not sums:
        return [np.empty(0, np.int32)], (0,)
    shape = _common_shape([term for terms in sums for term in terms])
    _builder().check_room(4 * len(sums) * math.prod(shape), "alternatives")
    stack = np.full((max(map(len, sums)), len(sums), *shape), EMPTY, np.int32)
    for j, terms in enumerate(sums):
        for k, term in enumerate(terms):
            stack[k, j] = term
    return list(stack.transpose(0, *range(2, stack.ndim), 1)), (*shape, len(sums))


def _moved_last(value: Any, axis: int | tuple[int, ...] | None) -> tuple[list[Array], Shape, int]:
    """Return the terms with the given axes, or all of them, at the end; their shape; and the number of those axes."""
    terms, shape = _terms(value)
    if axis is None:
        return terms, shape, len(shape)
    moved = normalize_axis_tuple(axis, len(shape))
    order = [each for each in range(len(shape)) if each not in moved] + list(moved)
    return [term.transpose(order) for term in terms], tuple(map(shape.__getitem__, order)), len(moved)
