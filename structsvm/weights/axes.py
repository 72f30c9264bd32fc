"""The names along one side of a block of weights: labels, named features or hashed keys."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property
from itertools import product
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np

from structsvm.arrays import Array, Ints, State, equal

Keys: TypeAlias = Sequence[Hashable] | Array


class Axis(ABC):
    """What each row, or each column, of a block stands for.

    Weights follow their keys when later data adds or removes some. A subclass that a structure keeps as an attribute
    has a `kind`, under which its state is saved.
    """

    kind: ClassVar[str]
    _kinds: ClassVar[dict[str, type["Axis"]]] = {}

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            cls._kinds[cls.kind] = cls

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    def keys(self) -> Keys | None:
        """The name of each place; None if the places have only numbers."""
        return None

    def places_in(self, other: "Axis") -> Ints | None:
        """Return where each place is in another axis, or -1 if it is gone. Return None if the two do not line up."""
        if other is self:
            return np.arange(len(self))
        mine, theirs = self.keys, other.keys
        if mine is None or theirs is None:
            same = type(other) is type(self) and equal(self.state(), other.state())
            return np.arange(len(self)) if same else None
        places = {key: place for place, key in enumerate(_listed(theirs))}
        return np.array([places.get(key, -1) for key in _listed(mine)], np.int64)

    def state(self) -> State:
        """Return the axis as plain data."""
        return {"size": len(self)}

    @classmethod
    def from_state(cls, state: State) -> Self:
        """Undo `state`."""
        return cls(**state)

    def saved(self) -> State:
        """Return the state with its kind."""
        return {"kind": self.kind, "state": self.state()}

    @classmethod
    def restored(cls, saved: State) -> "Axis":
        """Undo `saved`."""
        if saved["kind"] not in cls._kinds:
            raise ValueError(f"unknown kind of axis {saved['kind']!r}")
        return cls._kinds[saved["kind"]].from_state(saved["state"])


class Numbered(Axis):
    """Places that have only numbers, and so cannot grow."""

    def __init__(self, size: int) -> None:
        self._size = size

    def __len__(self) -> int:
        return self._size


class Names(Axis):
    """Keys that follow from other axes, such as the pairs of labels. They are listed only when they are needed."""

    def __init__(self, size: int, keys: Callable[[], Iterable[Hashable]]) -> None:
        self._size = size
        self._list_keys = keys

    @classmethod
    def of(cls, keys: Sequence[Hashable]) -> Self:
        return cls(len(keys), lambda: keys)

    @classmethod
    def pairs(cls, first: Sequence[Hashable], second: Sequence[Hashable]) -> Self:
        return cls(len(first) * len(second), lambda: product(first, second))

    def __len__(self) -> int:
        return self._size

    @cached_property
    def keys(self) -> Keys:
        return list(self._list_keys())


class Tally(NamedTuple):
    """What some examples say of an axis, in a form that adds up over the partitions of a data set.

    `total(counts, known)` makes the axis from a list with the `counts` of each partition. In `partial_fit`, `known` is
    the axis so far, which is to grow; otherwise it is None.
    """

    counts: Any
    total: Callable[[list[Any], Any], Any]


def _listed(keys: Keys) -> Sequence[Hashable]:
    return keys.tolist() if isinstance(keys, np.ndarray) else keys
