"""From the outputs of a code's binary tasks to classes (Allwein, Schapire and Singer, JMLR 2000)."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from structsvm.arrays import Floats, Ints
from structsvm.estimators import parameters
from structsvm.kinds import FUNCTION

# Each is a loss of the margin `R[y, j] * f_j(x)`, and the class of least total loss wins.
_LOSSES: dict[str, Callable[[Floats], Floats]] = {
    "hinge": lambda margins: np.maximum(0.0, 1.0 - margins),
    "vote": lambda margins: (1.0 - np.sign(margins)) / 2,
    "margin": lambda margins: -margins,
    "logistic": lambda margins: np.logaddexp(0.0, -margins),
    "exponential": lambda margins: np.exp(np.minimum(-margins, 500.0)),
}


class Decoding:
    def __init__(self, decoding: Any) -> None:
        parameters.check_choice("OutputCodeSVM", "decoding", decoding, _LOSSES, FUNCTION)
        self._loss = decoding if callable(decoding) else _LOSSES[decoding]

    def loss(self, margins: Floats) -> Floats:
        losses = np.asarray(self._loss(margins), np.float64)
        if losses.shape != margins.shape or not np.isfinite(losses).all():
            raise ValueError("decoding: a loss must turn an array of margins into finite values of the same shape")
        return losses

    def class_losses(self, outputs: Floats, code: Ints) -> Floats:
        """Return `sum_j loss(code[y, j] * outputs[i, j])` for each example i and class y."""
        return sum(self.loss(sign * outputs + 0.0) @ (code == sign).T for sign in (-1, 0, 1))  # type: ignore[return-value]

    def error_bound(self, margins: Floats, weights: Floats, min_distance: float) -> float:
        """Return `total loss / (min_distance * loss(0))`; NaN for a loss of which that is no bound."""
        losses, mirrored, at_zero = self.loss(margins), self.loss(-margins), self.loss(np.zeros((1, 1))).item()
        if (
            at_zero <= 0
            or min(losses.min(), mirrored.min()) < 0
            or (losses + mirrored).min() < 2 * at_zero * (1 - 1e-12)
        ):
            return math.nan
        return float((weights @ losses).sum() / (min_distance * at_zero))
