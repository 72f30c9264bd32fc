"""An output with its probabilities."""

from typing import Any, NamedTuple

from structsvm.arrays import Output
from structsvm.core.distribution import Distribution


class Confidence(NamedTuple):
    """An output, the probability that all of it is right, and that of each of its parts."""

    output: Output
    probability: float
    #: A token or a node is `(position, label)`, an arc `(position, head)`, a segment `(start, end, label)`, and a
    #: bracket `(label, start, end)`. A part of your own structure is a cell of block 0, as `(row, column)`.
    parts: dict[Any, float]


def confidence_in(distribution: Distribution, y: Output) -> Confidence:
    probability = distribution.probability(y)  # this refuses what is no output of the input
    parts = distribution.parts(y)
    chances = distribution.part_probabilities(parts).clip(0.0, 1.0).tolist() if parts else []
    return Confidence(y, probability, dict(zip(parts, chances)))
