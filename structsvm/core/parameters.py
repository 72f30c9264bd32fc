"""scikit-learn's parameters for any structure, and comparisons of what an object holds."""

import copy
import hashlib
import inspect
import pickle
import reprlib
from types import SimpleNamespace
from typing import Any, Self

import joblib
import numpy as np

_BRIEF = reprlib.Repr()
_BRIEF.maxstring = _BRIEF.maxother = 80


class Parameters:
    """The arguments of `__init__` that it stores under their own names are parameters, as in scikit-learn."""

    __slots__ = ()

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters by name; with `deep`, also theirs, as `name__inner`."""
        params = {name: getattr(self, name) for name in _stored(self)}
        for name, value in list(params.items()) if deep else ():
            if hasattr(value, "get_params") and not isinstance(value, type):
                params |= {f"{name}__{inner}": each for inner, each in value.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters. `__init__` runs again if it stores them all, so that what it derives from them follows."""
        current = self.get_params(deep=False)
        for name in sorted({name.partition("__")[0] for name in params} - set(current)):
            raise ValueError(
                f"Invalid parameter {name!r} for {type(self).__name__}. Its parameters are the arguments that "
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
        return self

    def __sklearn_clone__(self) -> Self:
        return copy.deepcopy(self)

    def __repr__(self) -> str:
        arguments, params = _arguments(self), self.get_params(deep=False)
        changed = {name: value for name, value in params.items() if not equal(value, arguments[name].default)}
        shown = (f"{name}={' '.join(_BRIEF.repr(value).split())}" for name, value in changed.items())
        return f"{type(self).__name__}({', '.join(shown)})"


def _arguments(instance: Any) -> dict[str, inspect.Parameter]:
    if type(instance).__init__ is object.__init__:
        return {}
    return dict(inspect.signature(instance.__init__).parameters)


def _stored(instance: Any) -> list[str]:
    named = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
    attributes = attributes_of(instance)
    return [name for name, argument in _arguments(instance).items() if argument.kind in named and name in attributes]


def attributes_of(instance: Any) -> dict[str, Any]:
    """Return an object's attributes, those in slots included."""
    state: Any = object.__getstate__(instance)
    parts = state if isinstance(state, tuple) else [state]
    return {name: value for part in parts for name, value in (part or {}).items()}


def digest(value: Any) -> str | None:
    """Hash any value; None if it cannot be pickled."""
    try:
        return str(joblib.hash(value))
    except Exception:
        return None


def quick_digest(value: Any) -> str | None:
    """Hash any value as `digest` does, but far faster. Equal values may differ if they share objects differently."""
    try:
        pickle.dump(value, SimpleNamespace(write=(hashed := hashlib.sha256()).update), pickle.HIGHEST_PROTOCOL)
        return hashed.hexdigest()
    except Exception:
        return None


def equal(a: Any, b: Any) -> bool:
    """Compare nested dicts, lists and arrays by value."""
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(equal(value, b[key]) for key, value in a.items())
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        return len(a) == len(b) and all(x is y or equal(x, y) for x, y in zip(a, b))
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return np.array_equal(a, b)
    return not getattr(a, "ndim", 0) and not getattr(b, "ndim", 0) and bool(a == b)
