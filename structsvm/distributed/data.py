"""A Dask bag as the `Data` that the estimators train on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain, compress, cycle, islice, pairwise
from typing import Any, TypeVar

import numpy as np

from structsvm.arrays import offsets
from structsvm.core.structure import Structure
from structsvm.distributed.cluster import Cluster
from structsvm.distributed.learning import initialised
from structsvm.distributed.training import OnCluster
from structsvm.distributed.worker import call, examples_of
from structsvm.training.data import Data, Whole
from structsvm.training.examples import Examples
from structsvm.training.objective import Objective
from structsvm.training.train import Trainable

Value = TypeVar("Value")
Result = TypeVar("Result")
_MOST_TOGETHER = 50_000  # examples; a tagger of so many sentences takes about 2 GB
_MOST_COPIES = 5  # a jackknife has no more jobs than this


@dataclass(frozen=True)
class Partitions(Data[Value]):
    """`held` has a future for the value of each partition, which stays on its worker."""

    cluster: Cluster
    held: list[Any]

    @classmethod
    def of_examples(cls, cluster: Cluster, takes_trees: bool) -> "Partitions[Examples]":
        return Partitions(cluster, cluster.map(examples_of, cluster.partitions, cluster.firsts, takes_trees))

    def map(self, function: Callable[..., Result], *arguments: Any) -> "Partitions[Result]":
        return self._holding(self.cluster.map(call, self.held, *self._sent(function, *arguments)))

    def gather(self, function: Callable[..., Result], *arguments: Any) -> list[Result]:
        return self.cluster.gather(call, self.held, *self._sent(function, *arguments))

    def bind(self, structure: Structure, objective: Objective, learnt: bool = False) -> Trainable:
        filled: Partitions[Examples] = Partitions(self.cluster, list(compress(self.held, self.gather(len))))
        return OnCluster(filled, structure if learnt else initialised(structure, filled), objective)

    def dealt(self, items: Sequence[Result]) -> "Partitions[list[Result]]":
        shares = [self.cluster.put(list(items[first:last])) for first, last in pairwise(offsets(self.gather(len)))]
        return self._holding(self.cluster.map(_second, self.held, shares))

    def together(self) -> Data[Value]:
        if sum(self.cluster.sizes) > _MOST_TOGETHER:
            return self
        return Copies(self.cluster, self.cluster.map(_joined, self.held[:_MOST_COPIES], *self.held))

    def _holding(self, held: list[Any]) -> "Partitions[Any]":
        return type(self)(self.cluster, held)

    def _sent(self, *arguments: Any) -> list[Any]:
        return [each.held if isinstance(each, Partitions) else self.cluster.put(each) for each in arguments]


class Copies(Partitions[Value]):
    """A data set of which each of a few workers holds the whole. Its fits go through `run` and `side_by_side`."""

    def gather(self, function: Callable[..., Result], *arguments: Any) -> list[Result]:
        return self.cluster.gather(call, self.held[:1], *self._sent(function, *arguments))

    def dealt(self, items: Sequence[Result]) -> "Partitions[list[Result]]":
        return self._holding(self.cluster.map(_second, self.held, self.cluster.put(list(items))))

    def together(self) -> Data[Value]:
        return self

    def side_by_side(self, job: Callable[[Data[Value], int], Result], n_times: int, n_jobs: int = 1) -> list[Result]:
        in_turn = list(islice(cycle(self.held), n_times))
        return self.cluster.gather(_on_whole, in_turn, self.cluster.put(job), list(range(n_times)))


def _second(_: object, value: Result) -> Result:
    return value


def _joined(own: Any, *partitions: Any) -> Any:
    if not isinstance(own, Examples):
        return list(chain.from_iterable(partitions))
    X = [x for each in partitions for x in each.X]
    Y = [y for each in partitions for y in each.Y]
    return Examples(X, Y, np.concatenate([each.weights for each in partitions]))


def _on_whole(value: Value, job: Callable[[Data[Value], int], Result], k: int) -> Result:
    return job(Whole(value), k)
