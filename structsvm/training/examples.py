"""A training set, or one partition of it."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from structsvm.arrays import Floats
from structsvm.core.examples import paired_examples, sample_weights


@dataclass(frozen=True)
class Examples:
    X: Any
    Y: Any
    #: Each multiplies its example's C.
    weights: Floats
    #: For each example, a weight for the loss of each of its nodes.
    loss_weight: Any = None
    #: The place of the first example in the whole training set.
    first: int = 0

    @classmethod
    def of(cls, X: Any, Y: Any, sample_weight: ArrayLike | None = None, loss_weight: Any = None) -> Self:
        """Check a data set as a user gives it."""
        X, Y = paired_examples(X, Y)
        return cls(X, Y, sample_weights(sample_weight, len(Y)), loss_weight)

    @classmethod
    def unweighted(cls, X: Any, Y: Any, first: int = 0) -> Self:
        return cls(X, Y, np.ones(len(Y)), None, first)

    def __len__(self) -> int:
        return len(self.Y)

    def with_inputs(self, X: Any) -> Self:
        return dataclasses.replace(self, X=X)

    def run(self, places: slice) -> Self:
        """Return some neighbouring examples."""
        return type(self)(self.X[places], self.Y[places], self.weights[places], None, self.first + places.start)
