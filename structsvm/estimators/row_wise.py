"""`RowWise`: scikit-learn's transformers, for inputs that are sequences."""

from itertools import chain, pairwise
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils.validation import check_is_fitted

from structsvm.arrays import len_of, offsets
from structsvm.docstrings import documented
from structsvm.pickling import public


@public()
@documented()
class RowWise(TransformerMixin, BaseEstimator):
    """Fit a transformer to the rows of all the sequences together, and apply it to each sequence.

    Parameters
    ----------
    transformer : estimator
        A scikit-learn transformer of one matrix.

    Attributes
    ----------
    transformer_ : estimator
        Its fitted copy.

    Examples
    --------
    >>> from sklearn.preprocessing import StandardScaler
    >>> from structsvm import RowWise
    >>> RowWise(StandardScaler()).fit_transform([[[1.0]], [[3.0]]])[1].tolist()
    [[1.0]]
    """

    def __init__(self, transformer: Any) -> None:
        self.transformer = transformer

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit a copy of the transformer to the rows of all the sequences.

        Parameters
        ----------
        X : list of arrays
            The sequences.
        y : None
            Not used.
        """
        self.transformer_ = clone(self.transformer).fit(_stacked(X))
        return self

    def transform(self, X: Any) -> list[Any]:
        """Transform the rows of each sequence.

        Parameters
        ----------
        X : list of arrays
            The sequences.
        """
        check_is_fitted(self)
        rows = self.transformer_.transform(_stacked(X))
        return [rows[first:last] for first, last in pairwise(offsets(list(map(len_of, X))).tolist())]


def _stacked(X: Any) -> Any:
    if any(map(sparse.issparse, X)):
        return sparse.vstack(list(X), format="csr")
    return np.concatenate(list(X)) if all(hasattr(x, "shape") for x in X) else list(chain.from_iterable(X))
