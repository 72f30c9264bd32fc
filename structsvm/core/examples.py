"""Data sets as they come in: inputs, outputs and sample weights."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from scipy import sparse

from structsvm.arrays import Floats, len_of
from structsvm.features.encoder import OnDemand
from structsvm.features.named import from_pandas


def as_examples(items: Any, name: str) -> Any:
    """Return something that can be indexed by position, with one item per example."""
    if sparse.issparse(items):
        return items.tocsr()
    if hasattr(items, "to_numpy"):
        return from_pandas(items) if name == "X" else items.to_numpy()
    if isinstance(items, str | Mapping | set) or not isinstance(items, Iterable) or getattr(items, "ndim", 1) == 0:
        raise TypeError(f"{name} must be a sequence with one item per example, got {type(items).__name__}")
    return items if isinstance(items, list | np.ndarray | OnDemand) else list(items)


def paired_examples(X: Any, Y: Any) -> tuple[Any, Any]:
    X, Y = as_examples(X, "X"), as_examples(Y, "Y")
    Y = Y.toarray() if sparse.issparse(Y) else Y
    if len_of(X) != len(Y):
        raise ValueError(f"X has {len_of(X)} examples, but Y has {len(Y)}")
    if not len(Y):
        raise ValueError("the data set is empty: X and Y need at least one example")
    return X, Y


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
