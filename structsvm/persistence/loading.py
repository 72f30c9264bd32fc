"""From an estimator to a model file, and back."""

from collections.abc import Callable
from functools import partial
from typing import Any

import structsvm
from structsvm.arrays import State
from structsvm.core.structure import CodeNeededError, Structure
from structsvm.docstrings import documented
from structsvm.io.atomic import PathLike
from structsvm.persistence.code import FUNCTIONS, Supplied, without_code
from structsvm.persistence.folders import found_from, seen_from, with_folders
from structsvm.persistence.model_file import ModelFileError, read_model, write_model
from structsvm.persistence.structures import built_in, plain
from structsvm.persistence.upgrades.version_2 import upgraded_file
from structsvm.terms import METHODS

_ESTIMATORS = (
    "DependencyParser",
    "EnclosingBall",
    "MaxMarginParser",
    "MulticlassSVM",
    "OneClassSVM",
    "OutputCodeSVM",
    "RankSVM",
    "StructuredSVM",
    "Tagger",
    "Transducer",
)


def save(path: PathLike, kind: str, state: State) -> None:
    """Write the state of an estimator of some public class, without its code."""
    state = {name: plain(value) for name, value in state.items()}
    original = state.pop("structure", None)  # the model has its own copy, from which `load` makes this again
    write_model(
        path, {"estimator": kind, "state": with_folders(without_code(state, original), partial(seen_from, path))}
    )


@documented(METHODS)
def load(
    path: PathLike, structure: Structure | None = None, *, encoder: Any = None, **functions: Callable[..., Any]
) -> Any:
    """Read a model that `save` or `structsvm train` wrote, as the class that was trained.

    Nothing that the file names is imported or run.

    Parameters
    ----------
    structure : Structure or None
        For a model of your own structure, an instance made with the same arguments as for training. What it
        learnt in the fit comes from the file.
    """
    if strays := set(functions) - set(FUNCTIONS):
        raise TypeError(f"load() got an unexpected keyword argument {min(strays)!r}")
    estimator = read_estimator(path, Supplied(structure, functions))
    try:
        return estimator.reconnect(encoder=encoder, **functions)
    except CodeNeededError as error:
        raise ValueError(f"cannot load {path}: {error}") from None


def read_estimator(path: PathLike, supplied: Supplied) -> Any:
    """Return the estimator in a file, without opening its encoder. A fault is a `ValueError` that names the file."""
    content = read_model(path)
    if not isinstance(content, dict):
        raise ModelFileError(f"{path} is damaged: its manifest holds no model")
    if "checkpoint" in content:
        raise ModelFileError(f"{path} is a checkpoint, not a model: finish its fit with structsvm train --resume")
    try:
        content = upgraded_file(content)
        return _estimator_of(content | {"state": with_folders(content["state"], partial(found_from, path))}, supplied)
    except CodeNeededError as error:
        raise ValueError(f"cannot load {path}: {error}") from None
    except (ValueError, TypeError, KeyError, IndexError, AttributeError, OverflowError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        fault = "is damaged" if supplied.structure is None else "is damaged, or does not match the structure given"
        raise ModelFileError(f"{path} {fault}: {cause}") from None


def _estimator_of(content: State, supplied: Supplied) -> Any:
    if content["estimator"] not in _ESTIMATORS:
        raise ValueError(f"unknown estimator {content['estimator']!r}")
    supplied.check_covers(content["state"])
    state = supplied.into(content["state"])
    if content["estimator"] == "StructuredSVM":
        fitted = state["model_"]["structure"]
        is_built_in = built_in(type(fitted).__name__) is type(fitted)
        state["structure"] = type(fitted)(**fitted.get_params(deep=False)) if is_built_in else supplied.structure
    estimator = getattr(structsvm, content["estimator"]).from_state(state)
    estimator.check_loaded()
    return estimator
