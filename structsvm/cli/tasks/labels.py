"""A model's labels as files spell them, and the reverse."""

from collections.abc import Iterable

import numpy as np

from structsvm.cli.tasks.examples import FileExamples
from structsvm.io.svmlight import NO_LABELS
from structsvm.io.table import as_integers


def spelled(label: object) -> str:
    """A row of 0 and 1 becomes the numbers of its labels, as in `0,2`."""
    if isinstance(label, np.ndarray) and label.ndim:
        return ",".join(map(str, np.flatnonzero(label))) or NO_LABELS
    if isinstance(label, float) and label.is_integer():
        return str(int(label))
    return str(label)


def as_number(label: str) -> str:
    """Spell a number in one way, so that 1.0 and +1 are 1. Other text stays as it is."""
    if integers := as_integers([label]):
        return str(integers[label])
    try:
        return label if label.isdecimal() else spelled(float(label))
    except ValueError:
        return label


def true_labels(examples: FileExamples, model_labels: Iterable[object]) -> list[list[str]]:
    """Return the labels of a file, spelled as the model's would be."""
    if all(isinstance(label, str) for label in model_labels):
        return [item.labels for item in examples.items]
    return [list(map(as_number, item.labels)) for item in examples.items]
