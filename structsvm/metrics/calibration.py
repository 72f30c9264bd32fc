"""How well probabilities match the share of right answers."""

from typing import Any, NamedTuple

import numpy as np

from structsvm.arrays import Floats, Ints
from structsvm.docstrings import documented
from structsvm.terms import SCORING


class Reliability(NamedTuple):
    """For each bin of equal width that is not empty: its mean probability, its share of right answers, and its size."""

    confidence: Floats
    accuracy: Floats
    counts: Ints

    @property
    def error(self) -> float:
        """The expected calibration error, from 0 to 1."""
        return float(np.average(np.abs(self.confidence - self.accuracy), weights=self.counts))


@documented(SCORING)
def reliability(probabilities: Any, right: Any, n_bins: int = 10) -> Reliability:
    """Compare the probabilities of some answers with whether each was right."""
    probabilities, right = np.asarray(probabilities, np.float64), np.asarray(right)
    if probabilities.ndim != 1 or probabilities.shape != right.shape or not len(right):
        raise ValueError(f"expected two lists of one length, got shapes {probabilities.shape} and {right.shape}")
    if not ((probabilities >= 0) & (probabilities <= 1)).all() or not np.isin(right, (0, 1)).all() or n_bins < 1:
        raise ValueError("probabilities must lie from 0 to 1, right must be True or False, and n_bins at least 1")
    _, bins, counts = np.unique(
        np.minimum(probabilities * n_bins, n_bins - 1).astype(int), return_inverse=True, return_counts=True
    )
    return Reliability(np.bincount(bins, probabilities) / counts, np.bincount(bins, right) / counts, counts)
