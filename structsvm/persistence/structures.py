"""A structure as plain data, for a model file."""

import copy
import inspect
from collections.abc import KeysView, ValuesView
from typing import Any

import numpy as np

from structsvm import structures
from structsvm.arrays import State
from structsvm.core.parameters import attributes_of, digest
from structsvm.core.parts import AXES_KEY, FEATURES_KEY, PartStructure, with_plain_axes
from structsvm.core.structure import CodeNeededError, Structure, implements
from structsvm.persistence.model_file import is_saveable
from structsvm.pickling import VERSION_KEY

_MEANING = ("joint_feature", "blocks", "part_features", "cells", "batch_features", "batch_truth", "recurrence")


def plain(value: Any) -> Any:
    """Return a parameter that is a pandas object or a view of a dict as an array or a list."""
    if hasattr(value, "to_numpy"):
        value = value.to_numpy()
    if isinstance(value, np.ndarray) and value.dtype == object and value.ndim > 1:
        return value.tolist()
    return list(value) if isinstance(value, KeysView | ValuesView) else value


def built_in(name: str) -> type[PartStructure] | None:
    """Return the built-in structure of this name, or None."""
    found = getattr(structures, name) if name in structures.__all__ else None
    return found if isinstance(found, type) and issubclass(found, PartStructure) else None


def structure_state(fitted: Structure, original: Structure) -> State:
    """Describe a built-in structure whole, and a user's by its attributes.

    An attribute that is not plain data is left for the instance handed to `load` to supply. That is right
    only if the fit did not change it.
    """
    name, state = type(fitted).__name__, _attributes(fitted)
    if built_in(name) is type(fitted):
        return {"built_in": name, "attributes": {name: plain(value) for name, value in state.items()}}
    before, attributes, nested = attributes_of(original), {}, {}
    for key, value in state.items():
        if isinstance(value, Structure):
            nested[key] = structure_state(value, before.get(key, value))
        elif is_saveable(value) or key not in before or not _unchanged(value, before[key]):
            attributes[key] = value  # if it cannot be saved, writing it raises the error that names it
    return {"class": name, "attributes": attributes, "nested": nested}


def restore_structure(state: State, supplied: Structure | None) -> Structure:
    """Undo `structure_state`."""
    if "built_in" in state:
        if (kind := built_in(state["built_in"])) is None:
            raise ValueError(f"unknown structure {state['built_in']!r}")
        if supplied is not None:
            _check_class(supplied, kind.__name__)
        return _with_attributes(kind(), state["attributes"])
    if not isinstance(supplied, Structure):
        raise CodeNeededError(
            f"it was trained with your own structure: call load(path, structure={state['class']}(...))"
        )
    _check_class(supplied, state["class"])
    fitted = copy.deepcopy(supplied)
    own = _attributes(fitted)
    nested = {name: restore_structure(inner, own.get(name)) for name, inner in state["nested"].items()}
    return _with_attributes(fitted, own | state["attributes"] | nested)


def _library_class(structure: Structure) -> Any:
    """A file holds what this class makes of the attributes, whatever a subclass does for its pickles."""
    return next(kind for kind in type(structure).__mro__ if kind.__module__.partition(".")[0] == "structsvm")


def _attributes(structure: Structure) -> State:
    if not isinstance(structure, PartStructure):
        return attributes_of(structure)
    state = _library_class(structure).__getstate__(structure)
    return state if VERSION_KEY in state else with_plain_axes(state)


def _with_attributes(structure: Structure, attributes: State) -> Structure:
    known = attributes_of(structure)
    for name in attributes.keys() - known.keys():
        if (
            name.startswith("__")
            or implements(structure, name)
            or isinstance(getattr(type(structure), name, None), property)
        ):
            raise ValueError(f"attribute {name!r} would replace a method")
    if isinstance(structure, PartStructure):
        _library_class(structure).__setstate__(structure, attributes)
    else:
        for name, value in attributes.items():
            if name not in (AXES_KEY, FEATURES_KEY, VERSION_KEY):
                object.__setattr__(structure, name, value)
    return structure


def _unchanged(value: Any, before: Any) -> bool:
    if value is before:
        return True
    if type(value) in (list, tuple) and type(before) is type(value) and len(value) == len(before):
        return all(map(_unchanged, value, before))
    if type(value) is type(before) is dict:
        return _unchanged(list(value.items()), list(before.items()))
    if inspect.ismethod(value) and inspect.ismethod(before):
        return value.__func__ is before.__func__
    signature = digest(value)
    return signature is not None and signature == digest(before)


def _check_class(supplied: Structure, name: str) -> None:
    """Refuse any class but the saved one, or a subclass that leaves the weights their meaning."""
    kinds = type(supplied).__mro__
    names = [kind.__name__ for kind in kinds]
    if name not in names or any(vars(kind).keys() & _MEANING for kind in kinds[: names.index(name)]):
        raise CodeNeededError(f"it was trained with the structure {name}, and the one given is {names[0]}")
