"""Data sets as they come in: inputs, outputs and sample weights."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from typing import Any

import numpy as np
from scipy import sparse

from structsvm.arrays import Floats, Input, Matrix, len_of
from structsvm.core.structure import about_example
from structsvm.errors import ExampleError
from structsvm.features.encoder import Indexed
from structsvm.features.named import from_pandas
from structsvm.features.on_demand import OnDemand
from structsvm.features.templates import Items


def as_examples(items: Any, name: str) -> Any:
    """Return something that can be indexed by position, with one item per example."""
    if type(items) is list:
        return items
    if sparse.issparse(items):
        return items.tocsr()
    if hasattr(items, "to_numpy"):
        return from_pandas(items) if name == "X" else items.to_numpy()
    if isinstance(items, str | Mapping | set) or not isinstance(items, Iterable) or getattr(items, "ndim", 1) == 0:
        raise TypeError(f"{name} must be a sequence with one item per example, got {type(items).__name__}")
    return items if isinstance(items, list | np.ndarray | OnDemand | Indexed | Items) else list(items)


def paired_examples(X: Any, Y: Any) -> tuple[Any, Any]:
    X, Y = as_examples(X, "X"), as_examples(Y, "Y")
    Y = Y.toarray() if sparse.issparse(Y) else Y
    if len_of(X) != len(Y):
        raise ValueError(f"X has {len_of(X)} examples, but Y has {len(Y)}")
    if not len(Y):
        raise ValueError("the data set is empty: X and Y need at least one example")
    return X, Y


def column_names(X: Any) -> list[str] | None:
    """Return the names of the columns, if the inputs are a numeric table, its rows, or a table for each example."""
    return next((names for _, names in _tables(X)), None)


def check_columns(X: Any, expected: list[str]) -> None:
    for example, names in _tables(X):
        if names != expected:
            fault = "are in another order" if sorted(names) == sorted(expected) else "differ"
            raise ValueError(
                f"the columns of {'X' if example is None else f'example {example}'} {fault}: the feature names should "
                f"match those of training, which are {expected!r:.200}, but they are {names!r:.200}"
            )


def _tables(X: Any) -> Iterator[tuple[int | None, list[str]]]:
    items = [(None, X)] if hasattr(X, "columns") else enumerate(X) if isinstance(X, list | tuple) else ()
    for example, item in items:
        if hasattr(item, "to_numpy") and isinstance(from_pandas(item), np.ndarray):  # one with text is read by name
            names = list(item.columns if hasattr(item, "columns") else item.index if item.dtype.kind in "biuf" else ())
            if names and all(isinstance(name, str) for name in names):
                yield example, names


def sample_weights(sample_weight: Any, n_examples: int) -> Floats:
    if sample_weight is None:
        return np.ones(n_examples)
    try:
        weights = np.array(sample_weight, np.float64)
    except (TypeError, ValueError):
        raise ValueError("sample_weight must be numbers") from None
    weights = np.full(n_examples, weights) if weights.ndim == 0 else weights
    if weights.shape != (n_examples,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but there are {n_examples} examples")
    if len(bad := np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))):
        raise ValueError(f"sample_weight of example {bad[0]} is {weights[bad[0]]}; it must be finite and >= 0")
    if not weights.any():
        raise ValueError("sample_weight is zero for every example")
    return weights


def inputs_of(X: Sequence[Input], examples: Sequence[int] | None = None) -> Iterator[Input]:
    """Yield `X[i]` for some positions, or for all. scipy's own indexing would take longer than a whole fit."""
    examples = range(len_of(X)) if examples is None else examples
    if sparse.issparse(X) and len(examples) and X[examples[0]].format == "csr":
        return _sparse_rows(X, examples)
    return (X[example] for example in examples)


def _sparse_rows(X: Matrix, examples: Sequence[int]) -> Iterator[Matrix]:
    template = X[examples[0]]
    for example in examples:
        row, (first, last) = object.__new__(type(template)), X.indptr[example : example + 2].tolist()
        row.__dict__.update(vars(template))
        row.data, row.indices = X.data[first:last].copy(), X.indices[first:last].copy()
        row.indptr = np.array([0, last - first], row.indices.dtype)
        yield row


def for_each(function: Callable[..., Any], numbers: Sequence[int], *arguments: Any) -> list[Any]:
    """Call a structure's method on each example, and name the example in any error."""
    results: list[Any] = []
    with about_example(lambda: numbers[len(results)]):
        for items in zip(*arguments):
            results.append(function(*items))
    return results


def checked_each(check: Callable[..., Any], numbers: Iterable[int], *columns: Iterable[Any]) -> list[Any]:
    """Like `for_each`, for a function of ours that says what is wrong with an example. Its error gets the number."""
    results = []
    for number, *items in zip(numbers, *columns):
        try:
            results.append(check(*items))
        except ValueError as error:
            raise ExampleError(number, None, str(error)) from None
    return results


def check_longest(X: Sequence[Input], most: int) -> None:
    for example, x in enumerate(X):
        if isinstance(x, Sized) and len(x) > most:
            raise ExampleError(example, None, f"it has {len(x):,} items, over the limit of {most:,}")
