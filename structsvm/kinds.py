"""The kinds of value that a parameter may have, and the error for any other."""

import math
from collections.abc import Callable, Collection, Sequence
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from structsvm.limits import MOST_RANKED


class InvalidParameterError(ValueError, TypeError):
    pass


class Kind(NamedTuple):
    description: str
    has: Callable[[Any], bool]


def instances(description: str, *classes: type) -> Kind:
    return Kind(description, lambda value: isinstance(value, classes))


def numbers(description: str, holds: Callable[[Any], bool]) -> Kind:
    return Kind(description, lambda value: isinstance(value, Real) and holds(value))


def integers(description: str, holds: Callable[[Any], bool]) -> Kind:
    return Kind(description, lambda value: isinstance(value, Integral) and holds(value))


def one_of(names: Collection[str]) -> Kind:
    return Kind(", ".join(map(repr, names)), lambda value: isinstance(value, str) and value in names)


NONE = instances("None", type(None))
BOOLEAN = instances("True or False", bool, np.bool_)
FUNCTION = Kind("a function", callable)
POSITIVE = numbers("a finite number above 0", lambda value: 0 < value < math.inf)
COUNT = integers("an integer from 1", lambda value: value >= 1)
RANKED = integers(f"an integer from 1 to the limit of {MOST_RANKED:,}", lambda value: 1 <= value <= MOST_RANKED)


def check_kind(owner: str, name: str, value: object, kinds: Sequence[Kind]) -> None:
    if not any(kind.has(value) for kind in kinds):
        allowed = " or ".join(kind.description for kind in kinds)
        raise InvalidParameterError(f"The {name!r} parameter of {owner} must be {allowed}. Got {value!r:.80} instead.")
