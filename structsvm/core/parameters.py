"""scikit-learn's parameters for any structure, and comparisons of what an object holds."""

import copy
import hashlib
import inspect
import pickle
import reprlib
from collections.abc import Iterable
from functools import cached_property
from types import SimpleNamespace
from typing import Any, Self, TypeVar

import joblib

from structsvm.arrays import State, equal
from structsvm.docstrings import documented

Value = TypeVar("Value")

_DERIVED_NAMES: dict[type, set[str]] = {}
_BRIEF = reprlib.Repr()
_BRIEF.maxstring = _BRIEF.maxother = 80


@documented()
class Parameters:
    """The arguments of `__init__` that it stores under their own names are parameters, as in scikit-learn."""

    __slots__ = ()

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the arguments of `__init__`, as in scikit-learn.

        Parameters
        ----------
        deep : bool
            Include those of any structures within this one.
        """
        params = {name: getattr(self, name) for name in _stored(self)}
        for name, value in list(params.items()) if deep else ():
            if hasattr(value, "get_params") and not isinstance(value, type):
                params |= {f"{name}__{inner}": each for inner, each in value.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Change some arguments of `__init__`, as in scikit-learn.

        Parameters
        ----------
        **params
            The new values by their names.
        """
        current = self.get_params(deep=False)
        if strays := {name.partition("__")[0] for name in params} - set(current):
            raise ValueError(
                f"Invalid parameter {min(strays)!r} for {type(self).__name__}. Its parameters are the arguments that "
                f"__init__ stores under their own names: {list(current)}"
            )
        own = {name: value for name, value in params.items() if name in current}
        if own and list(current) == list(_arguments(self)):
            type(self).__init__(self, **current | own)
        else:
            for name, value in own.items():
                setattr(self, name, value)
        for name in params.keys() - own.keys():
            outer, _, inner = name.partition("__")
            getattr(self, outer).set_params(**{inner: params[name]})
        forget_cached(self)
        return self

    def __sklearn_clone__(self) -> Self:
        return copy.deepcopy(self)

    def __repr__(self) -> str:
        arguments, params = _arguments(self), self.get_params(deep=False)
        changed = {name: value for name, value in params.items() if not equal(value, arguments[name].default)}
        shown = (f"{name}={' '.join(_BRIEF.repr(value).split())}" for name, value in changed.items())
        return f"{type(self).__name__}({', '.join(shown)})"


def _arguments(instance: Parameters) -> dict[str, inspect.Parameter]:
    if type(instance).__init__ is object.__init__:
        return {}
    return dict(list(inspect.signature(type(instance).__init__).parameters.items())[1:])


def _stored(instance: Parameters) -> list[str]:
    named = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
    attributes = attributes_of(instance)
    return [name for name, argument in _arguments(instance).items() if argument.kind in named and name in attributes]


def attributes_of(instance: object) -> State:
    """Return an object's attributes, with those in slots, and without what its cached properties have worked out."""
    state: Any = object.__getstate__(instance)
    parts = state if isinstance(state, tuple) else [state]
    cached = _derived_names(instance)
    return {name: value for part in parts for name, value in (part or {}).items() if name not in cached}


def forget_cached(instance: object) -> None:
    """Have an object's cached properties worked out again, as what they follow from has changed."""
    for name in _derived_names(instance):
        vars(instance).pop(name, None)


def _derived_names(instance: object) -> set[str]:
    kind = type(instance)
    if kind not in _DERIVED_NAMES:
        members = [pair for each in kind.__mro__ for pair in vars(each).items()]
        _DERIVED_NAMES[kind] = {name for name, member in members if isinstance(member, cached_unsaved)}
    return _DERIVED_NAMES[kind]


class cached_unsaved(cached_property[Value]):
    """A cached property that follows from a structure's parameters and axes. No copy, file or pickle holds it."""


def digest(value: object) -> str | None:
    """Hash any value; None if it cannot be pickled."""
    try:
        return str(joblib.hash(value))
    except Exception:
        return None


def quick_digest(value: object) -> str | None:
    """Hash any value as `digest` does, but far faster. Equal values may differ if they share objects differently."""
    try:
        pickle.dump(value, SimpleNamespace(write=(hashed := hashlib.sha256()).update), pickle.HIGHEST_PROTOCOL)
        return hashed.hexdigest()
    except Exception:
        return None


def text_digest(items: Iterable[object]) -> str:
    """Hash some values by their `repr`, which is the same in every process for strings, numbers and lists of those."""
    hashed = hashlib.sha256()
    for item in items:
        hashed.update(repr(item).encode("utf-8", "surrogatepass"))
    return hashed.hexdigest()
