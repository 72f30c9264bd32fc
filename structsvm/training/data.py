"""A data set that may be in partitions, so that a pipeline is written once for one machine and for a cluster."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, cast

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
