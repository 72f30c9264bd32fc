"""A model file names an encoder's folder by the way there from the file, which tells nothing of the folders above."""

import os
from collections.abc import Callable
from pathlib import Path

from structsvm.arrays import State
from structsvm.io.atomic import PathLike
from structsvm.persistence.code import is_state


def with_folders(state: State, rename: Callable[[str], str]) -> State:
    """Return an estimator's state with another name for each encoder that is in a folder."""
    renamed = {name: with_folders(value, rename) if is_state(name, value) else value for name, value in state.items()}
    vectors = renamed.get("vectors")
    if type(vectors) is dict and vectors["revision"] is None:
        renamed["vectors"] = vectors | {"name": rename(vectors["name"])}
    return renamed


def seen_from(path: PathLike, folder: str) -> str:
    try:
        return "./" + Path(os.path.relpath(os.path.realpath(folder), Path(path).resolve().parent)).as_posix()
    except ValueError:  # it is on another drive
        return os.path.basename(folder)


def found_from(path: PathLike, folder: str) -> str:
    return os.path.normpath(Path(path).resolve().parent / folder) if folder.startswith("./") else folder
