"""The user's labels, their columns, and the cost of confusing them."""

import unicodedata
from collections.abc import Hashable, Iterable, Sequence
from functools import partial
from itertools import chain, pairwise, repeat
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from structsvm.arrays import Array, Floats, Ints, Label, Output, State, offsets
from structsvm.docstrings import documented
from structsvm.errors import ExampleError
from structsvm.features.numeric import place
from structsvm.limits import MOST_CLASSES, MOST_STATES
from structsvm.weights.axes import Axis, Tally

_CONTAINERS: dict[str, Any] = {"array": np.ndarray, "str": str, "tuple": tuple, "list": object}


@documented()
class LabelSet(Axis):
    """The labels of a structure, in the order of their columns.

    Parameters
    ----------
    labels : sequence
        The distinct labels.
    container : {"list", "tuple", "str", "array"}
        How the user holds a sequence of them.
    """

    kind = "labels"

    def __init__(self, labels: Sequence[Hashable], container: str = "list") -> None:
        check_few_classes(len(labels))
        self.labels, self.container = [_plain(label) for label in labels], container
        try:
            self.columns = {label: column for column, label in enumerate(self.labels)}
        except TypeError:
            raise ValueError(f"labels must be strings, integers or other hashable values: {labels!r}") from None
        if not self.labels or len(self.columns) != len(self.labels):
            raise ValueError(f"labels must be one or more distinct values, got {self.labels!r}")
        self._objects = np.fromiter(self.labels, object, len(self.labels))
        simple = set(map(type, self.labels)) in ({str}, {int}, {bool}, {float})
        self.array: Array = np.array(self.labels) if simple else self._objects

    @classmethod
    def count(
        cls,
        flat: list[Label],
        starts: Ints | None = None,
        *,
        declared: Iterable[Label] | None = None,
        container: str = "list",
        unknown: Label = None,
    ) -> Tally:
        """Tally some labels. The total is the declared labels in their order, or else the ones seen, sorted.

        `starts` cuts the labels into examples, for messages.
        """
        declared = None if declared is None else list(declared)
        if unknown is not None and (not _is_label(unknown) or unknown in (declared or ())):
            raise ValueError(f"unknown must be a mark such as '?' or -1 that is not among the labels, got {unknown!r}")
        seen = (
            []
            if declared is not None
            else _distinct(flat, np.arange(len(flat) + 1) if starts is None else starts, unknown)
        )
        return Tally((seen, len(flat), container), partial(cls._total, declared))

    @classmethod
    def _total(
        cls, declared: list[Label] | None, counts: list[tuple[list[Label], int, str]], known: Self | None
    ) -> Self:
        container = max(counts, key=lambda each: each[1] > 0)[2] if known is None else known.container
        if declared is not None:
            return cls(declared, container)
        earlier = [] if known is None else known.labels
        seen = list(dict.fromkeys(chain(earlier, *(labels for labels, _, _ in counts))))
        if not seen:
            cause = "label is unknown" if any(size for _, size, _ in counts) else "example is empty"
            raise ValueError(f"every {cause}: there are no labels to learn from")
        forms = set(map(composed, earlier))
        new = {composed(label): label for label in reversed(seen) if composed(label) not in forms}
        seen = [*earlier, *new.values()]
        try:
            return cls(sorted(seen), container)
        except TypeError:
            return cls(sorted(seen, key=repr), container)

    @property
    def keys(self) -> list[Label]:
        return self.labels

    def __len__(self) -> int:
        return len(self.labels)

    def encode(self, flat: list[Label], starts: Ints | None = None) -> Ints:
        """Return the column of each label. `starts` cuts them into examples, for messages."""
        try:
            columns = np.fromiter(map(self.columns.get, flat, repeat(-1)), np.int64, len(flat))
        except TypeError:
            columns = np.array([self.columns.get(label, -1) if _is_label(label) else -1 for label in flat])
        if len(columns) and columns.min() < 0:
            by_form = {composed(label): column for label, column in self.columns.items()}
            for at in np.flatnonzero(columns < 0).tolist():
                columns[at] = by_form.get(composed(flat[at]), -1) if isinstance(flat[at], str) else -1
        if len(columns) and columns.min() < 0:
            position = int(columns.argmin())
            shown = ", ".join(map(repr, self.labels[:30])) + (", ..." if len(self) > 30 else "")
            cause = f"label {flat[position]!r} is not one of the model's labels ({shown})"
            raise ValueError(cause) if starts is None else ExampleError(*place(starts, position, 0), cause)
        return columns

    def decode(self, columns: Ints, starts: Ints) -> list[Any]:
        """Return one sequence of labels per example, in the user's kind of container."""
        flat = self.array[columns] if self.container == "array" else self._objects[columns].tolist()
        pieces = [flat[first:last] for first, last in pairwise(starts.tolist())]
        if self.container == "str" and all(type(label) is str and len(label) == 1 for label in self.labels):
            return list(map("".join, pieces))
        return list(map(tuple, pieces)) if self.container == "tuple" else pieces

    def costs(self, cost_matrix: ArrayLike | None) -> Floats:
        """Return `costs[true, predicted]`: the checked matrix, or by default 1 for every mistake."""
        if cost_matrix is None:
            return 1.0 - np.eye(len(self))
        try:
            costs = np.array(cost_matrix, np.float64, order="C")
        except (TypeError, ValueError):
            raise ValueError("cost_matrix must be a square table of numbers") from None
        if costs.shape != (len(self),) * 2:
            raise ValueError(
                f"cost_matrix has shape {costs.shape}, but there are {len(self)} labels; "
                "pass labels=[...] if some are missing from the training set"
            )
        if not np.isfinite(costs).all() or (costs < 0).any() or costs.diagonal().any():
            raise ValueError("cost_matrix must be finite and non-negative, with zeros on the diagonal")
        return costs

    def state(self) -> State:
        return {"labels": self.labels, "container": self.container}


def composed(label: Label) -> Label:
    """Return a label in one Unicode form, as two that differ only in how their accents are composed are the same."""
    return unicodedata.normalize("NFC", label) if isinstance(label, str) and not label.isascii() else label


def least_loss(costs: Floats) -> float:
    """Return the least cost of a mistake."""
    return float(np.min(costs[~np.eye(len(costs), dtype=bool)], initial=costs.max() or 1.0))


def check_few_classes(n_labels: int) -> None:
    if n_labels > MOST_CLASSES:
        raise ValueError(f"there are {n_labels:,} labels, over the limit of {MOST_CLASSES:,}")


def check_few_states(n_labels: int, n_hidden: int = 1) -> None:
    """Refuse more labels than a structure can give a weight for each pair of."""
    if isinstance(n_hidden, Integral) and n_labels * n_hidden > MOST_STATES:
        counted = f"{n_labels:,} labels" + (f" of {n_hidden} hidden states each" if n_hidden > 1 else "")
        raise ValueError(f"there are {counted}, over the limit of {MOST_STATES:,} where neighbours have weights")


def _distinct(flat: list[Label], starts: Ints, unknown: Label) -> list[Label]:
    try:
        given = list(dict.fromkeys(flat))
    except TypeError:  # some are sets
        given = flat
    seen = [member for label in given for member in members(label, unknown)]
    if not all(map(_is_label, seen)):
        position = [all(map(_is_label, members(label, unknown))) for label in flat].index(False)
        raise ExampleError(*place(starts, position, 0), f"{flat[position]!r} is not a valid label")
    return list(dict.fromkeys(seen))


def flatten(Y: Sequence[Output], lengths: Ints | None = None) -> tuple[list[Label], Ints, str]:
    """Join one sequence of labels per example. Return them, their offsets, and the kind of container."""
    flat: list[Label] = []
    sizes = []
    for index, y in enumerate(Y):
        labels = y if type(y) is list else _as_list(y, index)
        if lengths is not None and len(labels) != lengths[index]:
            raise ExampleError(index, None, f" has {lengths[index]} rows of features, but {len(labels)} labels")
        flat += labels
        sizes.append(len(labels))
    sample = next((y for y in Y if len(y)), None)
    container = next(name for name, kind in _CONTAINERS.items() if isinstance(sample, kind))
    return flat, offsets(sizes), container


def _as_list(y: Output, example: int) -> list[Label]:
    if not hasattr(y, "__len__") or getattr(y, "ndim", 1) != 1:
        raise ExampleError(example, None, f"expected a sequence of labels, got {y!r}")
    return y.tolist() if hasattr(y, "tolist") else list(y)


def share_right(Y: Sequence[Output], predicted: Sequence[Any], sample_weight: Floats, unknown: Label = None) -> float:
    """Return the share of right labels among those that are known. Each label has its example's weight."""
    lengths = np.array([len(y_hat) for y_hat in predicted])
    found = verdicts(flatten(Y, lengths)[0], flatten(predicted, lengths)[0], unknown)
    weights = np.repeat(sample_weight, lengths) * [each is not None for each in found]
    if not weights.any():
        raise ValueError("there are no labels to score")
    return float(np.average(list(map(bool, found)), weights=weights))


def verdicts(truths: Iterable[Label], guesses: Iterable[Label], unknown: Label) -> list[bool | None]:
    """Say whether each guess is right, or None if the truth is unknown."""
    allowed = ([] if truth is None else members(truth, unknown) for truth in truths)
    return [composed(guess) in map(composed, labels) if labels else None for labels, guess in zip(allowed, guesses)]


def is_choice(label: Label, unknown: Label) -> bool:
    """A frozenset can be a label, so it is a choice only where labels may be unknown."""
    if unknown is None or isinstance(label, set | frozenset):
        return isinstance(label, set | frozenset if unknown is not None else set)
    return isinstance(label, Hashable) and bool(label == unknown)


def members(label: Label, unknown: Label) -> list[Label]:
    if not is_choice(label, unknown):
        return [label]
    return list(label) if isinstance(label, set | frozenset) else []


def _plain(label: Label) -> Any:
    return label.item() if isinstance(label, np.generic) else label


def _is_label(label: Label) -> bool:
    return isinstance(label, Hashable) and label is not None and bool(label == label)
