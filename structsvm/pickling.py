"""What a pickle holds: public classes, under their public names, and plain state with a version."""

from collections.abc import Callable
from typing import Any, TypeVar

#: As in `arrays`, which is not imported here, as `import structsvm` does without NumPy.
State = dict[str, Any]
Class = TypeVar("Class", bound=type)

VERSION = 3  # a pickle of version 1 has none
#: For each older version, the function that brings the state of an object of some class up to the next.
UPGRADES: dict[int, Callable[[type, State], State]] = {}
VERSION_KEY = "_structsvm_version"


def public(module: str = "structsvm") -> Callable[[Class], Class]:
    """Have pickles name a class by the module that users import it from, so that its file may move."""

    def rename(kind: Class) -> Class:
        kind.__module__ = module
        return kind

    return rename


def versioned(state: State) -> State:
    return state | {VERSION_KEY: VERSION}


def upgraded(kind: type, state: State) -> State:
    """Undo `versioned`, for this version or an older one."""
    state = dict(state)
    if (version := state.pop(VERSION_KEY, 1)) > VERSION:
        raise ValueError(f"this pickle has version {version}, and this structsvm reads up to {VERSION}: upgrade it")
    for older in range(version, VERSION):
        state = UPGRADES[older](kind, state)
    return state
