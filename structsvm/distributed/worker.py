"""What runs on a worker: one partition of the examples, bound to the structure."""

import contextlib
import copy
import dataclasses
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from structsvm.arrays import Array, Floats, Label
from structsvm.core.decoders import decoder_of
from structsvm.core.examples import sample_weights
from structsvm.core.problem import Problem
from structsvm.core.structure import Structure
from structsvm.distributed.packed_weights import Packed, pack, unpack
from structsvm.solvers.partitions import Partition
from structsvm.solvers.run import Settings
from structsvm.training.examples import Examples
from structsvm.training.loss_weights import label_counts, weigh
from structsvm.weights.cells import CellVectors

Result = TypeVar("Result")
_LIVE: dict[tuple[str, int], "_Live"] = {}  # by fit and partition


def examples_of(items: list[Any], first: int, takes_trees: bool) -> Examples:
    """A parser's bag may hold bare trees, whose inputs are then None."""
    if takes_trees:
        items = [item if type(item) in (tuple, list) else (None, item) for item in items]
    for index, item in enumerate(items, first):
        if type(item) not in (tuple, list) or len(item) not in (2, 3):
            raise ValueError(f"example {index}: the bag must hold (x, y) or (x, y, weight), got {type(item).__name__}")
    given = [item[2] if len(item) == 3 else 1.0 for item in items]
    with numbered_from(first):
        weights = sample_weights([*given, 1.0], len(items) + 1)[:-1]  # one partition may have no weight at all
    return Examples([item[0] for item in items], [item[1] for item in items], weights, first=first)


def call(value: Any, function: Callable[..., Result], *arguments: Any) -> Result:
    with numbered_from(value.first if isinstance(value, Examples) else 0):
        return function(value, *arguments)


@contextlib.contextmanager
def numbered_from(first: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        if not first:
            raise
        raise ValueError(f"counting from example {first} of the bag as 0, {error}") from error


class Facts(NamedTuple):
    """What the coordinator needs to know of a partition's problem."""

    certificate: str
    exact: bool
    rescales_slack: bool
    latent: bool
    labels: Counter[Label]
    zeros: Packed  # which settles the form of whole joint features


@dataclass(frozen=True, eq=False, repr=False)
class PartitionHandle:
    """Dask's handle on a partition's solver. It says all that is needed to start that again.

    A copy, moved or spilled to disk, finds the solver if it is in the same process, and otherwise starts a new one.
    """

    examples: Examples
    structure: Structure
    C: float
    settings: Settings
    fit: str
    number: int
    class_weights: Mapping[Label, float] | None = None
    #: With partial labels: the number of the round, its completions of the truths, and how many of those it changed.
    round: int = 0
    truth: CellVectors | None = None
    n_changed: int = 0

    def facts(self, counts_labels: bool) -> Facts:
        problem = self._live().problem
        if problem.offset:
            raise ValueError(f"{problem.decoder.name} cannot be trained on partitions: its data set is one example")
        labels = label_counts(problem) if counts_labels else Counter[Label]()
        zeros = pack(problem.space.zeros(), problem.decoder.joint_features)
        return Facts(problem.certificate, problem.exact, problem.rescales_slack, problem.latent, labels, zeros)

    def with_class_weights(self, class_weights: Mapping[Label, float]) -> Self:
        return dataclasses.replace(self, class_weights=class_weights)

    def completed(self, weights: Packed) -> Self:
        """Return the handle of the next round, in which the truths are completed by these weights."""
        live = self._live()
        with live.lock, numbered_from(self.examples.first):
            live.follow(self)
            problem, n_changed = live.problem, 0
            if problem.latent:
                n_changed = len(problem.complete(problem.space.from_coef(unpack(weights, None))))
            live.round = None
            return dataclasses.replace(self, round=self.round + 1, truth=problem.truth, n_changed=n_changed)

    def call(self, method: str, arguments: list[Packed | float], waiting: Array | None) -> Any:
        live = self._live()
        features = live.problem.decoder.joint_features
        with live.lock, numbered_from(self.examples.first):
            given = [unpack(each, features) if isinstance(each, Packed) else each for each in arguments]
            partition = live.follow(self)
            partition.hold_back(waiting)
            report = getattr(partition, method)(*given)
            return report._replace(vectors=[pack(vector, features) for vector in report.vectors])

    def _live(self) -> "_Live":
        key = self.fit, self.number
        if key not in _LIVE:
            decoder = decoder_of(copy.deepcopy(self.structure))
            with numbered_from(self.examples.first):
                _LIVE[key] = _Live(Problem(decoder, decoder.batch(self.examples.X), self.examples.Y))
        return _LIVE[key]


class _Live:
    """A partition's problem, and its solver for one round."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.lock = threading.Lock()
        self.round: int | None = None
        self._first_truth = problem.truth
        self._costs: Floats | None = None

    def follow(self, handle: PartitionHandle) -> Partition:
        """Return the solver of a handle's round."""
        if self._costs is None:
            self._costs = weigh(self.problem, handle.C * handle.examples.weights, handle.class_weights, None)
        if self.round != handle.round:
            if self.problem.latent:
                self.problem.take_truth(self._first_truth if handle.truth is None else handle.truth)
            seed = handle.settings.seed + handle.number
            settings = dataclasses.replace(handle.settings, seed=seed, max_time=np.inf)
            self._partition, self.round = Partition(self.problem, self._costs, settings), handle.round
        return self._partition


def release(fit: str) -> None:
    for key in [key for key in list(_LIVE) if key[0] == fit]:
        _LIVE.pop(key, None)
