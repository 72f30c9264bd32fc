"""A structure as plain data, for a model file."""

import copy
import inspect
from collections.abc import KeysView, ValuesView
from typing import Any

import numpy as np

from structsvm import structures
from structsvm.core.parameters import attributes_of, digest
from structsvm.core.structure import CodeNeededError, Structure
from structsvm.persistence.model_file import is_saveable
from structsvm.pickling import is_internal

# Structures written before these methods existed may have attributes of the same names.
_NEWER_METHODS = ("output", "k_best", "marginals", "max_marginals", "n_nodes", "node_labels", "weight_names")
_MEANING = ("joint_feature", "blocks", "part_features", "cells", "encode_batch", "recurrence")


def plain(value: Any) -> Any:
    """Return a parameter that is a pandas object or a view of a dict as an array or a list."""
    if hasattr(value, "to_numpy"):
        value = value.to_numpy()
    if isinstance(value, np.ndarray) and value.dtype == object and value.ndim > 1:
        return value.tolist()
    return list(value) if isinstance(value, KeysView | ValuesView) else value


def structure_state(fitted: Structure, original: Structure) -> dict[str, Any]:
    """Describe a built-in structure whole, and a user's by its attributes.

    An attribute that is not plain data is left for the instance handed to `load` to supply. That is right
    only if the fit did not change it.
    """
    kind = type(fitted)
    if _built_in(kind.__name__) is kind:
        params = getattr(fitted, "saved_params", lambda: fitted.get_params(deep=False))()
        params = {name: plain(value) for name, value in params.items()}
        return {"built_in": kind.__name__, "params": params, "learned": fitted.learned_state()}
    before, learned, attributes, nested = attributes_of(original), fitted.learned_state(), {}, {}
    for name, value in attributes_of(fitted).items():
        if isinstance(value, Structure):
            nested[name] = structure_state(value, before.get(name, value))
        elif is_saveable(value):
            attributes[name] = value
        elif learned is not None and is_internal(value):
            continue  # `learned` has it
        elif name not in before or not _unchanged(value, before[name]):
            attributes[name] = value  # writing it raises the error that names it
    return {"class": kind.__name__, "learned": learned, "attributes": attributes, "nested": nested}


def _built_in(name: str) -> Any:
    """Return the built-in structure of this name, or None."""
    found = getattr(structures, name) if name in structures.__all__ else None
    return found if isinstance(found, type) and issubclass(found, Structure) else None


def _unchanged(value: Any, before: Any) -> bool:
    if value is before:
        return True
    if type(value) in (list, tuple) and type(before) is type(value) and len(value) == len(before):
        return all(map(_unchanged, value, before))
    if type(value) is type(before) is dict:
        return _unchanged(list(value.items()), list(before.items()))
    if inspect.ismethod(value) and inspect.ismethod(before):
        return value.__func__ is before.__func__
    return (signature := digest(value)) is not None and signature == digest(before)


def restore_structure(state: dict[str, Any], supplied: Structure | None) -> tuple[Structure, Structure]:
    """Return the structure as it was before the fit, and as it was after."""
    if "built_in" in state:
        if (kind := _built_in(state["built_in"])) is None:
            raise ValueError(f"unknown structure {state['built_in']!r}")
        if supplied is not None:
            _check_class(supplied, kind.__name__)
        original = getattr(kind, "from_saved_params", lambda params, _: kind(**params))(state["params"], supplied)
    elif not isinstance(supplied, Structure):
        name = state["class"]
        raise CodeNeededError(f"it was trained with your own structure: call load(path, structure={name}(...))")
    else:
        _check_class(original := supplied, state["class"])
    fitted = copy.deepcopy(original)
    attributes = dict(state.get("attributes", {}))
    for name, inner in state.get("nested", {}).items():
        attributes[name] = restore_structure(inner, getattr(fitted, name, None))[1]
    for name, value in attributes.items():
        member = getattr(type(fitted), name, None)
        if name.startswith("__") or (callable(member) and name not in _NEWER_METHODS) or isinstance(member, property):
            raise ValueError(f"attribute {name!r} would replace a method")
        object.__setattr__(fitted, name, value)
    if state["learned"] is not None:
        fitted.restore_learned(state["learned"])
    return original, fitted


def _check_class(supplied: Any, name: str) -> None:
    """Refuse any class but the saved one, or a subclass that leaves the weights their meaning."""
    names = [kind.__name__ for kind in type(supplied).__mro__]
    if name not in names or any(
        set(vars(kind)) & set(_MEANING) for kind in type(supplied).__mro__[: names.index(name)]
    ):
        raise CodeNeededError(f"it was trained with the structure {name}, and the one given is {names[0]}")
