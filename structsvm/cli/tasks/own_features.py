"""`--features FILE.py:FUNCTION`: the only code of the user's that a command runs."""

import inspect
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from types import ModuleType
from typing import Any

from structsvm.cli.flags import Flags

_MODULE = "structsvm_features"


@dataclass(frozen=True)
class OwnFeatures:
    """It holds the file's source, so that it can go to a worker on which the file does not exist."""

    path: str
    name: str
    source: bytes

    @classmethod
    def named(cls, argument: str) -> "OwnFeatures":
        path, _, name = argument.rpartition(":")
        if not path or not name.isidentifier():
            raise ValueError(f"--features takes FILE.py:FUNCTION, as in features.py:word_features; got {argument!r}")
        with open(path, "rb") as file:
            features = cls(path, name, file.read())
        _function(features)
        return features

    def __call__(self, sentence: list[Any]) -> Any:
        try:
            rows = _function(self)(sentence)
            return list(rows) if isinstance(rows, Iterator) else rows
        except (Exception, SystemExit) as error:
            raise ValueError(_describe(error, self.path)) from None

    def __str__(self) -> str:
        return f"{self.path}:{self.name}"


def own_functions(args: Flags) -> tuple[OwnFeatures | None, list[OwnFeatures]]:
    """Return the function of `--features`, and those of `--extra-features`."""
    features = OwnFeatures.named(args.features) if args.features else None
    return features, [OwnFeatures.named(each) for each in args.extra_features or ()]


@lru_cache(maxsize=16)
def _function(features: OwnFeatures) -> Callable[..., Any]:
    """Run the file as a module, with its folder on the path so that it can import its neighbours."""
    module = sys.modules[_MODULE] = ModuleType(_MODULE)
    module.__file__ = os.path.abspath(features.path)
    folder = os.path.dirname(module.__file__)
    if folder not in sys.path:
        sys.path.append(folder)
    try:
        exec(compile(features.source, features.path, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        raise ValueError(f"cannot run {features.path}: {_describe(error, features.path)}") from None
    function = getattr(module, features.name, None)
    if not callable(function):
        known = [name for name, value in vars(module).items() if inspect.getmodule(value) is module]
        raise ValueError(f"{features.path} has no function {features.name}; it defines {', '.join(known) or 'none'}")
    return function


def _describe(error: BaseException, path: str) -> str:
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == path]
    return f"{type(error).__name__}: {error}" + (f" ({path}, line {lines[-1]})" if lines else "")
