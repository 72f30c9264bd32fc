"""What an estimator asks of a structure: whole data sets at a time."""

import contextlib
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import joblib
import numpy as np

from structsvm.arrays import Floats
from structsvm.core.problem import Problem
from structsvm.core.structure import Structure, StructureError


class Backend(ABC):
    """Runs a structure over data sets. `coef` is always a flat vector in the public order."""

    #: The keywords that `predict` takes to restrict the outputs.
    restrictions: tuple[str, ...] = ()

    def __init__(self, structure: Any) -> None:
        self.structure = structure

    def learn(self, X: Sequence[Any], Y: Sequence[Any]) -> Problem:
        """Initialise the structure from a training set, and bind it to that set."""
        self.structure.initialize(X, Y)
        return self.bind(X, Y)

    @abstractmethod
    def bind(self, X: Sequence[Any], Y: Sequence[Any]) -> Problem:
        """Bind the initialised structure to a data set."""

    @abstractmethod
    def predict(self, X: Sequence[Any], coef: Floats, n_jobs: int) -> Any:
        """Return the best output for each input."""

    @abstractmethod
    def n_weights(self) -> int: ...

    @abstractmethod
    def marginals(self, tables: list[Floats]) -> Any:
        """Present one example's marginals, given as a (rows, columns) table per block."""

    def score(self, X: Sequence[Any], Y: Sequence[Any], predicted: Any, sample_weight: Floats) -> float:
        """Return minus the mean loss."""
        losses = [self.structure.loss_on(x, y, y_hat) for x, y, y_hat in zip(X, Y, predicted)]
        return 0.0 - float(np.average(losses, weights=sample_weight))

    def intercept_under_kernel(self) -> bool:
        """Say whether the last feature of block 0 is the constant one. Raise if that block can take no kernel."""
        raise ValueError(
            f"a kernel needs the features of nodes or parts, which {type(self.structure).__name__} does not give: "
            "use a structure of labels, or write a PartStructure"
        )

    def present(self, coef: Floats) -> Any:
        """Return the weights in the form that the structure's decoders take."""
        return coef

    def adopt(self, other: "Backend", coef: Floats) -> Floats | None:
        """Return the weights of an earlier fit as a start for this one; None if they do not line up."""
        return coef if type(other) is type(self) and len(coef) == self.n_weights() else None

    def state(self) -> dict[str, Any]:
        """Return, as plain data, what a model file needs besides the structure."""
        return {}

    def restore(self, state: dict[str, Any]) -> None:  # noqa: B027
        """Undo `state`."""


@contextlib.contextmanager
def about_example(index: int) -> Iterator[None]:
    """Name the example in any error that a structure's method raises."""
    try:
        yield
    except StructureError as error:
        raise StructureError(f"example {index}: {error}").with_traceback(error.__traceback__) from None
    except Exception as error:
        error.add_note(f"while working on example {index}")
        raise


def checked_loss(structure: Structure, x: Any, y: Any, y_hat: Any) -> float:
    loss = structure.loss_on(x, y, y_hat)
    try:
        valid = np.ndim(loss) == 0 and 0 <= float(loss) < math.inf
    except (TypeError, ValueError):
        valid = False
    if not valid:
        raise StructureError(f"the loss of {y_hat!r} is {loss}; it must be a finite number, at least 0")
    return float(loss)


def check_truth_costs_nothing(structure: Structure, x: Any, y: Any) -> None:
    if (loss := checked_loss(structure, x, y, y)) > 1e-12:
        raise StructureError(f"the loss of the true output is {loss}; it must be zero")


def attributes_of(instance: Any) -> dict[str, Any]:
    """Return an object's attributes, those in slots included."""
    state: Any = object.__getstate__(instance)
    return {
        name: value for part in (state if isinstance(state, tuple) else [state]) for name, value in (part or {}).items()
    }


def digest(value: Any) -> str | None:
    """Hash any value; None if it cannot be pickled."""
    try:
        return str(joblib.hash(value))
    except Exception:
        return None
