"""`class_weight` and `loss_weight`: what each mistake's loss is multiplied by."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Sized
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from structsvm.arrays import Array, Floats, Label
from structsvm.core.model import Model
from structsvm.core.problem import Problem
from structsvm.errors import ExampleError

ClassWeights = Mapping[Label, float]


def label_counts(problem: Problem) -> Counter[Label]:
    try:
        return Counter(label for labels in problem.node_labels() for label in labels if label is not None)
    except TypeError:
        raise ValueError(f"{problem.decoder.name} has no labels for class_weight: use sample_weight") from None


def class_weights(class_weight: str | ClassWeights, counts: Counter[Label], earlier: Model | None) -> ClassWeights:
    """Return the weight of each label that has one. "balanced" gives every label the same total.

    After an `earlier` fit, these examples may lack some labels, and "balanced" keeps the weights that it had then.
    """
    if isinstance(class_weight, str) and class_weight == "balanced":
        if earlier is not None and earlier.class_weights is not None:
            return earlier.class_weights
        return {label: counts.total() / (len(counts) * count) for label, count in counts.items()}
    if not isinstance(class_weight, Mapping):
        raise ValueError(
            f"class_weight must be None, 'balanced' or a dict from labels to weights, got {class_weight!r}"
        )
    for label, weight in class_weight.items():
        if label not in counts and earlier is None:
            raise ValueError(f"class_weight has the label {label!r}, which no example has")
        if not isinstance(weight, int | float | np.number) or not 0 <= float(weight) < math.inf:
            raise ValueError(f"the class_weight of {label!r} is {weight!r}; it must be finite and >= 0")
    return {label: float(weight) for label, weight in class_weight.items()}


def weigh(problem: Problem, costs: Floats, by_label: ClassWeights | None, loss_weight: Any) -> Floats:
    """Weigh the losses of a problem's nodes. Return the costs, which take the weights of examples that are one node."""
    if by_label is None and loss_weight is None:
        return costs
    labels = problem.node_labels()
    of_classes = [_by_class(each, by_label) for each in labels]
    if problem.weighs_examples:
        costs = costs * np.concatenate(of_classes)
        if loss_weight is None:
            return costs
        of_classes = [np.ones(1)] * len(labels)
    weights = of_classes if loss_weight is None else list(map(np.multiply, of_classes, _checked(loss_weight, labels)))
    if problem.weighs_nodes:
        problem.weigh(weights)
        return costs
    if any(len(each) != 1 for each in weights):
        name = "class_weight" if loss_weight is None else "loss_weight"
        cause = "its loss must be a sum over the cells of block 0, as cell_losses(x, y) states one"
        raise ValueError(f"{problem.decoder.name} cannot weigh single nodes by {name}: {cause}")
    return costs * np.concatenate(weights)


def _by_class(labels: Sequence[Label], by_label: ClassWeights | None) -> Floats:
    return np.array([by_label.get(label, 1.0) for label in labels]) if by_label else np.ones(len(labels))


def _checked(loss_weight: Any, labels: Sequence[Sized]) -> list[Array]:
    if not isinstance(loss_weight, Sized) or len(loss_weight) != len(labels):
        raise ValueError(f"loss_weight needs a sequence of weights for each of the {len(labels)} examples")
    found = []
    for example, (given, nodes) in enumerate(zip(cast(Iterable[ArrayLike], loss_weight), labels)):
        weights = np.ravel(given)
        if weights.dtype.kind not in "biuf" or not (np.isfinite(weights) & (weights >= 0)).all():
            raise ExampleError(example, None, f"its loss_weight must be finite numbers >= 0, got {given!r:.80}")
        if len(weights) != len(nodes):
            raise ExampleError(example, None, f" has {len(nodes)} nodes, but {len(weights)} loss weights")
        found.append(weights)
    return found
