"""A model file holds no code. Saving takes it out of an estimator's state, and loading puts back what it is handed."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from structsvm.arrays import State
from structsvm.core.parameters import attributes_of
from structsvm.core.structure import CodeNeededError, Structure
from structsvm.persistence.model_file import Code
from structsvm.persistence.structures import restore_structure, structure_state

#: The parameters that may be functions of the user's.
FUNCTIONS = ("decoding", "kernel", "span_features", "rule_features", "span_loss", "features", "extra_features")
_FOR_TRAINING = ("span_loss",)  # prediction does without
_FOR_PREDICTION = ("decoding",)  # it reads the parameter itself; any other that it needs is in a fitted value
#: The keys under which a state holds another. The keys of any other dict may be the user's words or labels.
_HOLDERS = {"model_", "model", "scorer", "attributes", "reading_", "vectors", "splitter"}
_HOLDERS |= {"_splitter", "_tagger", "_stages", "tagger", "roles", "relations", "morphology", "multiwords"}


def without_code(state: State, original: Structure | None = None) -> State:
    """`original` is the structure as it was before the fit."""
    return {name: _without_code(name, value, original) for name, value in state.items()}


def _without_code(name: str, value: Any, original: Structure | None) -> Any:
    if isinstance(value, Structure):
        described = structure_state(value, original or value)
        return without_code(described) if "built_in" in described else described
    if name in FUNCTIONS and callable(value):
        return Code(name)
    if name in FUNCTIONS and isinstance(value, list | tuple) and any(map(callable, value)):
        return Code(name, len(value))
    if name == "encoder":  # the model's `Vectors` name it
        return None
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return None
    return without_code(value, original) if is_state(name, value) else value


@dataclass(frozen=True)
class Supplied:
    """The code that was handed to `load`. A function may also be a parameter of the structure.

    Unless it is `needed`, missing code is stood in for by a function that refuses to run.
    """

    structure: Structure | None = None
    functions: Mapping[str, Any] = field(default_factory=dict)
    needed: bool = True

    def into(self, state: State) -> State:
        """Undo `without_code`."""
        return {name: self._restored(name, value) for name, value in state.items()}

    def check_covers(self, state: State) -> None:
        """Name all the functions that a file needs and that were not handed over."""
        fitted = {name: value for name, value in state.items() if name in (*_HOLDERS, *_FOR_PREDICTION)}
        missing = {code.name: code for code in _codes_in(fitted) if self._given(code) is None}
        missing = {name: missing[name] for name in FUNCTIONS if name in missing and name not in _FOR_TRAINING}
        if missing and self.needed:
            raise _missing(*missing.values())

    def _restored(self, name: str, value: Any) -> Any:
        if isinstance(value, Code):
            return self._function(value)
        if name != "structure" or type(value) is not dict:
            return self.into(value) if is_state(name, value) else value
        if "built_in" in value:
            return restore_structure(self.into(value), self.structure)
        return restore_structure(value, self.structure)

    def _function(self, code: Code) -> Any:
        given = self._given(code)
        if given is not None or code.name in _FOR_TRAINING:
            return given
        stand_in = partial(_refuse, code)
        return stand_in if code.length is None else [stand_in] * code.length

    def _given(self, code: Code) -> Any:
        given = self.functions.get(code.name)
        if given is None and self.structure is not None:
            given = attributes_of(self.structure).get(code.name)
        functions = list(given) if isinstance(given, list | tuple) else [given]
        if len(functions) != (code.length or 1) or not all(map(callable, functions)):
            return None
        return functions[0] if code.length is None else functions


def is_state(name: str, value: Any) -> bool:
    return name in _HOLDERS and type(value) is dict


def _codes_in(state: State) -> Iterator[Code]:
    for name, value in state.items():
        if isinstance(value, Code):
            yield value
        elif is_state(name, value) or name == "structure":
            yield from _codes_in(value)


def _missing(*codes: Code) -> CodeNeededError:
    names = " and ".join(code.name for code in codes)
    arguments = ", ".join(f"{code.name}=..." for code in codes)
    how_many = "".join(f", with the {code.length} functions that it had" for code in codes if (code.length or 1) > 1)
    return CodeNeededError(f"it was trained with your own {names}: call load(path, {arguments}){how_many}")


def _refuse(code: Code, *arguments: object) -> None:
    raise _missing(code)
