"""The parameters that shape an estimator's objective: its penalty, and the weights of its losses."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from structsvm.arrays import Array, Floats
from structsvm.core.adapters import joint_features, unwrapped
from structsvm.core.problem import Problem
from structsvm.errors import ExampleError
from structsvm.estimators import parameters
from structsvm.weights.penalty import Penalty
from structsvm.weights.space import Block, n_weights


@dataclass(kw_only=True, eq=False, repr=False)
class Shaping:
    l1: float = 0.0
    signs: Any = None
    class_weight: Any = None

    def _weight_signs(self, blocks: Sequence[Block]) -> Any:
        """Return `signs` in the order of the structure's weights."""
        return self.signs


def penalty_of(estimator: Any, problem: Problem, centre: Any, stiffness: Any) -> Penalty:
    """Return an estimator's penalty in a problem's space, or refuse one that its solver or kernel cannot take."""
    l1, space = getattr(estimator, "l1", 0.0), problem.space
    parameters.check(type(estimator).__name__, l1=l1)
    given = estimator._weight_signs(space.blocks) if isinstance(estimator, Shaping) else None
    signs, structure = _signs(given, problem), type(unwrapped(problem.structure)).__name__
    sign_name = "signs" if given is not None else f"the signs of {structure}'s weights"
    names = ["l1"] * bool(l1) + [sign_name] * bool(signs.any()) + ["partial_fit"] * (centre is not None)
    obstacles = {
        f"solver={estimator.solver!r}": estimator.solver not in ("marginal_dual", "n_slack"),
        f"kernel={estimator.kernel!r}": not space.linear,
        "C=inf": math.inf == estimator.C,
        structure: bool(problem.offset),
    }
    for obstacle in (name for name, holds in obstacles.items() if holds and names):
        advice = "use the linear kernel, a finite C, and the solver 'marginal_dual' or 'n_slack'"
        raise ValueError(f"{obstacle} cannot train with {' or '.join(names)}: {advice}")
    penalty = Penalty(float(l1))
    if signs.any():
        penalty = penalty._replace(signs=space.from_coef(signs).astype(np.int8))
    if stiffness is not None:
        penalty = penalty._replace(stiffness=space.from_coef(stiffness))
    return penalty if centre is None else penalty._replace(centre=space.from_coef(centre))


def stiffness_by_frequency(problem: Problem, is_old: Array) -> Floats:
    """Hold an old weight more firmly if its feature is frequent, as many of the old examples will have settled it."""
    space, counts = problem.space, []
    for index, block in enumerate(space.blocks):
        rows = space.starts[index][-1] if space.is_constant(index) else (space.matrix(index) != 0).sum(axis=0)
        counts.append(np.ravel(rows).repeat(block.n_columns))
    return np.where(is_old, 2 * np.sqrt(np.maximum(np.concatenate(counts), 1.0)), 1.0)


def _signs(given: Any, problem: Problem) -> Array:
    blocks = problem.space.blocks
    if given is None and not any(block.sign for block in blocks):
        return np.zeros(0)
    own = np.repeat([block.sign for block in blocks], [block.n_features * block.n_columns for block in blocks])
    if (features := joint_features(problem.structure)) is not None and features.columns is not None:
        raise ValueError("signs need joint features that are a vector, and these are named")
    signs = np.zeros_like(own) if given is None else np.ravel(given)
    if signs.shape != own.shape or not np.isin(signs, (-1, 0, 1)).all():
        shapes = ", ".join(f"{block.n_features} x {block.n_columns} for {block.name!r}" for block in blocks)
        raise ValueError(
            f"signs needs -1, 0 or 1 for each of the {n_weights(blocks):,} weights ({shapes}); got {given!r:.80}"
        )
    for place in np.flatnonzero(signs * own < 0):
        raise ValueError(f"signs[{place}] is {signs[place]}, against the sign that its block has")
    return np.where(own, own, signs)


def class_weights(class_weight: Any, labels: Sequence[Sequence[Any]], partial: bool = False) -> dict[Any, float]:
    """Return the weight of each label that has one. "balanced" gives every label the same total."""
    counts = Counter(label for y in labels for label in y if label is not None)
    if isinstance(class_weight, str) and class_weight == "balanced":
        return {label: counts.total() / (len(counts) * count) for label, count in counts.items()}
    if not isinstance(class_weight, Mapping):
        raise ValueError(
            f"class_weight must be None, 'balanced' or a dict from labels to weights, got {class_weight!r}"
        )
    for label, weight in class_weight.items():
        if label not in counts and not partial:
            raise ValueError(f"class_weight has the label {label!r}, which no example has")
        if not isinstance(weight, int | float | np.number) or not 0 <= float(weight) < math.inf:
            raise ValueError(f"the class_weight of {label!r} is {weight!r}; it must be finite and >= 0")
    return {label: float(weight) for label, weight in class_weight.items()}


def node_weights(
    loss_weight: Any, by_label: dict[Any, float] | None, labels: Any, n_examples: int
) -> list[Floats] | None:
    """Return the weight of each node's loss, for each example."""
    of_classes = None if by_label is None else [np.array([by_label.get(label, 1.0) for label in y]) for y in labels]
    if loss_weight is None:
        return of_classes
    if not hasattr(loss_weight, "__len__") or len(loss_weight) != n_examples:
        raise ValueError(f"loss_weight needs a sequence of weights for each of the {n_examples} examples")
    found = []
    for example, given in enumerate(loss_weight):
        weights = np.ravel(given)
        if weights.dtype.kind not in "biuf" or not (np.isfinite(weights) & (weights >= 0)).all():
            raise ExampleError(example, None, f"its loss_weight must be finite numbers >= 0, got {given!r:.80}")
        if of_classes is not None and len(weights) != len(of_classes[example]):
            raise ExampleError(
                example, None, f" has {len(of_classes[example])} labels, but {len(weights)} loss weights"
            )
        found.append(weights * (1.0 if of_classes is None else of_classes[example]))
    return found
