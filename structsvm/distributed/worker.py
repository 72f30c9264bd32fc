"""What runs on a worker: one share of the examples, bound to the structure."""

import contextlib
import copy
import dataclasses
import threading
from collections.abc import Iterator, Sequence, Sized
from typing import Any, NamedTuple

import numpy as np

from structsvm.arrays import Floats
from structsvm.core.examples import sample_weights
from structsvm.core.structure import Structure, overrides
from structsvm.distributed.packed_weights import Packed, pack, unpack
from structsvm.interface.built_in import BuiltIn, backend_for
from structsvm.solvers.partitions import Partition
from structsvm.solvers.run import Settings

_LIVE: dict[tuple[str, int], "_Live"] = {}  # by fit and first example


class Examples(NamedTuple):
    X: Sequence[Any]
    Y: Sequence[Any]
    weights: Floats
    first: int  # the place of the first one in the whole set


def as_examples(items: list[Any], first: int) -> Examples:
    for index, item in enumerate(items, first):
        if type(item) not in (tuple, list) or len(item) not in (2, 3):
            raise ValueError(f"example {index}: the bag must hold (x, y) or (x, y, weight), got {type(item).__name__}")
    with numbered_from(first):  # one share may have no weight at all
        weights = sample_weights([*(item[2] if len(item) == 3 else 1.0 for item in items), 1.0], len(items) + 1)[:-1]
    return Examples([item[0] for item in items], [item[1] for item in items], weights, first)


@contextlib.contextmanager
def numbered_from(first: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        if not first:
            raise
        raise ValueError(f"counting from example {first} of the bag as 0, {error}") from error


def surveys(structure: Structure) -> bool:
    """Say whether the structure's own `_survey` stands for its `initialize`."""
    return isinstance(structure, BuiltIn) and not overrides(structure, BuiltIn, "initialize")


def has_positions(examples: Examples) -> bool:
    """Say whether any sequence has a label. Anything that is no sequence is left for the survey to refuse."""
    return any(not isinstance(y, Sized) or len(y) for y in examples.Y)


def survey(examples: Examples, structure: Any) -> Any:
    structure = copy.deepcopy(structure)
    with numbered_from(examples.first):
        if surveys(structure):
            return structure._survey(examples.X, examples.Y)
        structure.initialize(examples.X, examples.Y)
    return structure


class Shard:
    """Dask's handle on a share's solver. A copy, moved or spilled to disk, finds the solver if it is in the same
    process, and otherwise starts a new one."""

    def __init__(self, examples: Examples, structure: Structure, C: float, settings: Settings, fit: str) -> None:
        self._recipe, self._fit = (examples, structure, C, settings), fit

    def describe(self) -> dict[str, Any]:
        live = self._live()
        facts = {name: getattr(live.problem, name) for name in ("certificate", "exact", "rescales_slack")}
        return facts | {
            "weight": self._recipe[0].weights.sum(),
            "form": pack(live.problem.space.zeros(), live.features),
        }

    def call(self, method: str, arguments: list[Packed | float]) -> Any:
        live = self._live()
        with live.lock, numbered_from(self._recipe[0].first):
            report = getattr(live.share, method)(
                *(unpack(each, live.features) if isinstance(each, Packed) else each for each in arguments)
            )
            return report._replace(vectors=[pack(vector, live.features) for vector in report.vectors])

    def _live(self) -> "_Live":
        key = self._fit, self._recipe[0].first
        if key not in _LIVE:
            _LIVE[key] = _Live(*self._recipe)
        return _LIVE[key]


def release(fit: str) -> None:
    for key in [key for key in list(_LIVE) if key[0] == fit]:
        _LIVE.pop(key, None)


class _Live:
    def __init__(self, examples: Examples, structure: Structure, C: float, settings: Settings) -> None:
        with numbered_from(examples.first):
            self.problem = backend_for(copy.deepcopy(structure)).bind(examples.X, examples.Y)
        self.features, self.lock = getattr(self.problem, "features", None), threading.Lock()
        own = dataclasses.replace(settings, seed=settings.seed + examples.first, max_time=np.inf)
        self.share = Partition(self.problem, C * examples.weights, own)
