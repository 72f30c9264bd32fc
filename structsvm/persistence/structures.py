"""A structure as plain data, for a model file."""

import copy
import inspect
from collections.abc import KeysView, ValuesView
from typing import Any

from structsvm import structures
from structsvm.core.structure import CodeNeededError, Structure
from structsvm.interface.backend import attributes_of, digest
from structsvm.interface.built_in import BuiltIn
from structsvm.persistence.model_file import is_saveable


def plain(value: Any) -> Any:
    """Return a parameter that is a pandas object or a view of a dict as an array or a list."""
    if hasattr(value, "to_numpy"):
        return value.to_numpy()
    return list(value) if isinstance(value, KeysView | ValuesView) else value


def structure_state(fitted: Structure, original: Structure) -> dict[str, Any]:
    """Describe a built-in structure whole, and a user's by its attributes.

    An attribute that is not plain data is left for the instance handed to `load` to supply. That is right
    only if the fit did not change it.
    """
    kind = type(fitted)
    if (
        isinstance(fitted, BuiltIn)
        and kind.__name__ in structures.__all__
        and getattr(structures, kind.__name__) is kind
    ):
        params = {name: plain(value) for name, value in fitted._saved_params().items()}
        return {"built_in": kind.__name__, "params": params, "learned": fitted._state()}
    before, attributes, nested = attributes_of(original), {}, {}
    for name, value in attributes_of(fitted).items():
        if isinstance(value, Structure):
            nested[name] = structure_state(value, before.get(name, value))
        elif is_saveable(value):
            attributes[name] = value
        elif isinstance(fitted, BuiltIn) and type(value).__module__.startswith("structsvm."):
            continue  # `learned` has it
        elif name not in before or not _unchanged(value, before[name]):
            attributes[name] = value  # writing it raises the error that names it
    learned = fitted._state() if isinstance(fitted, BuiltIn) else None
    return {"class": kind.__name__, "learned": learned, "attributes": attributes, "nested": nested}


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
        if state["built_in"] not in structures.__all__ or not state["built_in"][0].isupper():
            raise ValueError(f"unknown structure {state['built_in']!r}")
        original = getattr(structures, state["built_in"])._from_saved_params(state["params"], supplied)
    elif not isinstance(supplied, Structure):
        name = state["class"]
        raise CodeNeededError(f"it was trained with your own structure: call load(path, structure={name}(...))")
    else:
        original = supplied
    fitted = copy.deepcopy(original)
    attributes = dict(state.get("attributes", {}))
    for name, inner in state.get("nested", {}).items():
        attributes[name] = restore_structure(inner, getattr(fitted, name, None))[1]
    for name, value in attributes.items():
        member = getattr(type(fitted), name, None)
        if name.startswith("__") or callable(member) or isinstance(member, property):
            raise ValueError(f"attribute {name!r} would replace a method")
        object.__setattr__(fitted, name, value)
    if state["learned"] is not None:
        fitted._restore(state["learned"])
    return original, fitted
