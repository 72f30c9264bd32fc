"""A data set that may be in partitions, so that a pipeline is written once for one machine and for a cluster."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, Generic, TypeVar, cast

from structsvm.core.batches import map_batches
from structsvm.core.structure import Structure
from structsvm.training.examples import Examples
from structsvm.training.local import OnOneMachine
from structsvm.training.objective import Objective
from structsvm.training.train import Trainable

Value = TypeVar("Value")
Result = TypeVar("Result")


class Data(ABC, Generic[Value]):
    """A value for each partition of a data set, such as its `Examples`.

    A function gets a partition's value and then the other arguments. Of an argument that is `Data`, it gets the value
    of the same partition.
    """

    @abstractmethod
    def map(self, function: Callable[..., Result], *arguments: Any) -> "Data[Result]":
        """Return the function's results, which stay with their partitions."""

    @abstractmethod
    def gather(self, function: Callable[..., Result], *arguments: Any) -> list[Result]:
        """Return the function's results, here."""

    @abstractmethod
    def bind(self: "Data[Examples]", structure: Structure, objective: Objective, learnt: bool = False) -> Trainable:
        """Bind a structure to the examples. It learns its labels and features from them, unless they are `learnt`."""

    @abstractmethod
    def dealt(self, items: Sequence[Result]) -> "Data[list[Result]]":
        """Give each partition its share of a list that has an item for each example."""

    def listed(self: "Data[list[Result]]") -> list[Result]:
        """Undo `dealt`."""
        return list(chain.from_iterable(self.gather(list)))

    def together(self) -> "Data[Value]":
        """Return the same lists or examples, in one piece if they are few, so that their fits need no rounds."""
        return self

    def side_by_side(self, job: Callable[["Data[Value]", int], Result], n_times: int, n_jobs: int = 1) -> list[Result]:
        """Return `job(data, k)` for each k below `n_times`. The calls are independent, so some may run at once."""
        return [job(self, k) for k in range(n_times)]

    def run(self, job: Callable[["Data[Value]"], Result]) -> Result:
        """Return `job(data)`, from wherever the data is."""
        return self.side_by_side(partial(_once, job), 1)[0]


@dataclass(frozen=True)
class Whole(Data[Value]):
    """A data set that is all here."""

    value: Value

    def map(self, function: Callable[..., Result], *arguments: Any) -> "Whole[Result]":
        return Whole(function(self.value, *(each.value if isinstance(each, Whole) else each for each in arguments)))

    def gather(self, function: Callable[..., Result], *arguments: Any) -> list[Result]:
        return [self.map(function, *arguments).value]

    def bind(self, structure: Structure, objective: Objective, learnt: bool = False) -> Trainable:
        return OnOneMachine(structure, cast(Examples, self.value), objective, learnt)

    def dealt(self, items: Sequence[Result]) -> "Whole[list[Result]]":
        return Whole(list(items))

    def side_by_side(self, job: Callable[[Data[Value], int], Result], n_times: int, n_jobs: int = 1) -> list[Result]:
        return map_batches(lambda k, _: job(self, k), n_times, 1, n_jobs)


def _once(job: Callable[[Data[Value]], Result], data: Data[Value], _: int) -> Result:
    return job(data)
