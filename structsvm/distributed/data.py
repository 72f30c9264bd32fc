"""A Dask bag as the `Data` that the estimators train on."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import compress
from typing import Any, TypeVar

from structsvm.core.structure import Structure
from structsvm.distributed.cluster import Cluster
from structsvm.distributed.learning import initialised
from structsvm.distributed.training import OnCluster
from structsvm.distributed.worker import call, examples_of
from structsvm.training.data import Data
from structsvm.training.examples import Examples
from structsvm.training.objective import Objective
from structsvm.training.train import Trainable

Value = TypeVar("Value")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Partitions(Data[Value]):
    """`held` has a future for the value of each partition, which stays on its worker."""

    cluster: Cluster
    held: list[Any]

    @classmethod
    def of_examples(cls, cluster: Cluster, takes_trees: bool) -> "Partitions[Examples]":
        return Partitions(cluster, cluster.map(examples_of, cluster.partitions, cluster.firsts, takes_trees))

    def map(self, function: Callable[..., Result], *arguments: Any) -> "Partitions[Result]":
        return Partitions(self.cluster, self.cluster.map(call, self.held, *self._sent(function, *arguments)))

    def gather(self, function: Callable[..., Result], *arguments: Any) -> list[Result]:
        return self.cluster.gather(call, self.held, *self._sent(function, *arguments))

    def bind(self, structure: Structure, objective: Objective, learnt: bool = False) -> Trainable:
        filled: Partitions[Examples] = Partitions(self.cluster, list(compress(self.held, self.gather(len))))
        return OnCluster(filled, structure if learnt else initialised(structure, filled), objective)

    def _sent(self, *arguments: Any) -> list[Any]:
        return [each.held if isinstance(each, Partitions) else self.cluster.put(each) for each in arguments]
