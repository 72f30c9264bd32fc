"""What runs on a worker: one partition of the examples, bound to the structure."""

import contextlib
import copy
import dataclasses
import threading
from collections.abc import Iterator, Sequence, Sized
from typing import Any, NamedTuple

import numpy as np

from structsvm.arrays import Floats
from structsvm.core.adapters import adapted, joint_features
from structsvm.core.encoding import features_by_block, learnt_features
from structsvm.core.examples import sample_weights
from structsvm.core.problem import Problem
from structsvm.core.structure import Structure
from structsvm.distributed.packed_weights import Packed, pack, unpack
from structsvm.features.encoder import FeatureEncoder
from structsvm.solvers.partitions import Partition
from structsvm.solvers.run import Settings

_LIVE: dict[tuple[str, int], Any] = {}  # by fit and first example


class Examples(NamedTuple):
    X: Sequence[Any]
    Y: Sequence[Any]
    weights: Floats
    first: int  # the place of the first one in the whole set


def as_examples(items: list[Any], first: int) -> Examples:
    for index, item in enumerate(items, first):
        if type(item) not in (tuple, list) or len(item) not in (2, 3):
            raise ValueError(f"example {index}: the bag must hold (x, y) or (x, y, weight), got {type(item).__name__}")
    with numbered_from(first):  # one partition may have no weight at all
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


def has_positions(examples: Examples) -> bool:
    """Say whether any sequence has a label. Anything that is no sequence is left for the structure to refuse."""
    return any(not isinstance(y, Sized) or len(y) for y in examples.Y)


def summarise(examples: Examples, structure: Any) -> Any:
    with numbered_from(examples.first):
        return copy.deepcopy(structure).summarise_partition(examples.X, examples.Y)


def initialised(examples: Examples, structure: Structure) -> Structure:
    with numbered_from(examples.first):
        (structure := copy.deepcopy(structure)).initialize(examples.X, examples.Y)
    return structure


def summarise_features(examples: Examples, structure: Any) -> dict[int, Any]:
    """Return a summary of each block whose features are learnt."""
    with numbered_from(examples.first):
        features, learnt = features_by_block(structure, examples.X), learnt_features(structure.blocks())
        return {block: FeatureEncoder.summarise(features[block], options)[0] for block, options in learnt.items()}


@dataclasses.dataclass(eq=False, repr=False)
class PartitionHandle:
    """Dask's handle on a partition's solver.

    A copy, moved or spilled to disk, finds the solver if it is in the same process, and otherwise starts a new one.
    """

    examples: Examples
    structure: Structure
    C: float
    settings: Settings
    fit: str

    def describe(self) -> dict[str, Any]:
        problem, features, *_ = self._live()
        facts = {name: getattr(problem, name) for name in ("certificate", "exact", "rescales_slack")}
        return facts | {"weight": self.examples.weights.sum(), "form": pack(problem.space.zeros(), features)}

    def call(self, method: str, arguments: list[Packed | float]) -> Any:
        _, features, partition, lock = self._live()
        with lock, numbered_from(self.examples.first):
            given = (unpack(each, features) if isinstance(each, Packed) else each for each in arguments)
            report = getattr(partition, method)(*given)
            return report._replace(vectors=[pack(vector, features) for vector in report.vectors])

    def _live(self) -> tuple[Problem, Any, Partition, threading.Lock]:
        X, Y, weights, first = self.examples
        if (self.fit, first) not in _LIVE:
            with numbered_from(first):
                problem = Problem(own := adapted(copy.deepcopy(self.structure)), X, Y)
            if problem.latent or any(block.sign for block in problem.space.blocks):
                raise ValueError("partial labels and signed weights cannot be used on a cluster: train on one machine")
            settings = dataclasses.replace(self.settings, seed=self.settings.seed + first, max_time=np.inf)
            partition = Partition(problem, self.C * weights, settings)
            _LIVE[self.fit, first] = problem, joint_features(own), partition, threading.Lock()
        return _LIVE[self.fit, first]


def release(fit: str) -> None:
    for key in [key for key in list(_LIVE) if key[0] == fit]:
        _LIVE.pop(key, None)
