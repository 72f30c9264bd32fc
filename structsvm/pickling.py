"""What a pickle holds: public classes, under their public names, and plain state with a version."""

from collections.abc import Callable
from typing import Any, TypeVar

Class = TypeVar("Class", bound=type)

VERSION = 2  # the first release wrote none
#: For each older version, the function that brings an object's state up to the next. See `persistence.migrations`.
UPGRADES: dict[int, Callable[[dict[str, Any]], dict[str, Any]]] = {}
_KEY = "_structsvm_version"
_PUBLIC_MODULES = ("structsvm", "structsvm.structures", "structsvm.grammar", "structsvm.encoders")


def public(module: str = "structsvm") -> Callable[[Class], Class]:
    """Have pickles name a class by the module that users import it from, so that its file may move."""

    def rename(kind: Class) -> Class:
        kind.__module__ = module
        return kind

    return rename


def is_internal(value: Any) -> bool:
    """Say whether a value, or one in a dict, is of a class of ours that is not public."""
    if type(value) is dict:
        return any(map(is_internal, value.values()))
    return type(value).__module__.startswith("structsvm.") and type(value).__module__ not in _PUBLIC_MODULES


def versioned(state: dict[str, Any]) -> dict[str, Any]:
    return state | {_KEY: VERSION}


def upgraded(state: dict[str, Any]) -> dict[str, Any]:
    """Undo `versioned`, for this version or an older one."""
    state = dict(state)
    if (version := state.pop(_KEY, 1)) > VERSION:
        raise ValueError(f"this pickle has version {version}, and this structsvm reads up to {VERSION}: upgrade it")
    for older in range(version, VERSION):
        state = UPGRADES[older](state)
    return state
