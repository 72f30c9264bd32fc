"""`RowWise`: scikit-learn's transformers, for inputs that are sequences."""

from itertools import chain, pairwise
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils.validation import check_is_fitted

from structsvm.arrays import len_of, offsets
from structsvm.pickling import public


@public()
class RowWise(TransformerMixin, BaseEstimator):
    """Fit a transformer to the rows of all the sequences together, and apply it to each sequence."""

    def __init__(self, transformer: Any) -> None:
        self.transformer = transformer

    def fit(self, X: Any, y: Any = None) -> Self:
        self.transformer_ = clone(self.transformer).fit(_stacked(X))
        return self

    def transform(self, X: Any) -> list[Any]:
        check_is_fitted(self)
        rows = self.transformer_.transform(_stacked(X))
        return [rows[first:last] for first, last in pairwise(offsets(list(map(len_of, X))).tolist())]


def _stacked(X: Any) -> Any:
    if any(map(sparse.issparse, X)):
        return sparse.vstack(list(X), format="csr")
    return np.concatenate(list(X)) if all(hasattr(x, "shape") for x in X) else list(chain.from_iterable(X))
