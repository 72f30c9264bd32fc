"""What the backends of users' structures share: their methods are called one example at a time."""

import zlib
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from structsvm.arrays import Floats, Ints
from structsvm.core.problem import Outputs, Problem
from structsvm.interface.backend import about_example, attributes_of, check_truth_costs_nothing, checked_loss, digest
from structsvm.weights.cells import CellVectors


class ExamplewiseProblem(Problem):
    batch_size = 16

    def __init__(self, structure: Any, X: Sequence[Any], Y: Sequence[Any]) -> None:
        self.structure, self.X, self.Y = structure, X, Y
        self.exact = bool(structure.exact)
        truth = []
        for index in range(len(Y)):
            with about_example(index):
                truth.append(self.cells(index, Y[index]))
                check_truth_costs_nothing(structure, X[index], Y[index])
        self.truth = CellVectors.stack(truth)
        self._signature = digest((type(structure).__qualname__, attributes_of(structure), X, Y, self.truth))
        self._witnesses: dict[int, tuple[Any, tuple[int, float]]] = {}  # each example's last wrong output

    @abstractmethod
    def cells(self, example: int, y: Any) -> tuple[Ints, Floats]:
        """Return the keys and coefficients of an output."""

    @abstractmethod
    def decode(self, example: int, weights: Floats, rescaling: str) -> Any:
        """Return the most violated output."""

    @abstractmethod
    def decoder_weights(self, weights: Floats) -> Any:
        """Return the `w` that the structure's methods take."""

    def search(self, examples: Ints, weights: Floats, rescaling: str) -> Outputs:
        vectors, losses = [], np.empty(len(examples))
        bounds = None if self.exact else np.full(len(examples), np.nan)
        w = self.decoder_weights(weights) if not self.exact else None
        for item, example in enumerate(examples.tolist()):
            x, y = self.X[example], self.Y[example]
            with about_example(example):
                y_hat = self.decode(example, weights, rescaling)
                vectors.append(self.cells(example, y_hat))
                losses[item] = checked_loss(self.structure, x, y, y_hat)
                if losses[item]:
                    self._witnesses[example] = y_hat, _summary(vectors[-1], losses[item])
                if bounds is not None and rescaling == "margin":
                    bounds[item] = self.structure.loss_augmented_bound(x, y, w)
        return Outputs(CellVectors.stack(vectors), losses, bounds)

    def fingerprint(self) -> Any:
        return self._signature, self._witnesses

    def matches(self, fingerprint: Any) -> bool:
        """No hash sees a global that the loss or the features read, so outputs are also worked out again."""
        return (
            self._signature is not None
            and isinstance(fingerprint, tuple)
            and fingerprint[0] == self._signature
            and all(
                _summary(self.cells(example, y_hat), self.structure.loss_on(self.X[example], self.Y[example], y_hat))
                == summary
                for example, (y_hat, summary) in fingerprint[1].items()
            )
        )


def _summary(cells: tuple[Ints, Floats], loss: float) -> tuple[int, float]:
    return zlib.crc32(cells[0].tobytes() + cells[1].tobytes()), float(loss)
