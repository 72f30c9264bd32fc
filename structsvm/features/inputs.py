"""What the library does with a block's features, whichever kind they are: matrices, named rows or templates."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from structsvm.arrays import Ints, len_of, offsets
from structsvm.features.encoder import FeatureEncoder, Features, RowPerExample
from structsvm.features.templates import Items
from structsvm.weights.axes import Axis, Tally
from structsvm.weights.blocks import Rows


def learn_features(examples: Sequence[Any], options: Features) -> tuple[Axis, Rows]:
    """Discover the features of a training set, and encode it."""
    if isinstance(examples, Items):
        counts, total = examples.tally()
        table = total([counts], None)
        return table, table.encode(examples)
    return FeatureEncoder.learn(examples, options)


def count_features(examples: Sequence[Any], options: Features) -> Tally:
    """Count the features of a partition of a training set, or of more examples."""
    return examples.tally() if isinstance(examples, Items) else FeatureEncoder.count(examples, options)


def row_starts(examples: Sequence[Any]) -> Ints:
    """Return the offsets of the examples' rows, without encoding them."""
    if isinstance(examples, RowPerExample):
        return np.arange(len_of(examples[0]) + 1)
    return offsets(list(map(len_of, examples)))
