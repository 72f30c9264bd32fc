"""The base of the built-in structures, and the choice of a backend for any structure."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ClassVar, TypeVar

from sklearn.base import BaseEstimator

from structsvm.arrays import Floats
from structsvm.core.parts import PartStructure
from structsvm.core.problem import Problem
from structsvm.core.structure import Structure, StructureError, overrides
from structsvm.core.whole_vectors import PlainBackend
from structsvm.interface.backend import Backend, digest
from structsvm.interface.part_backend import PartBackend
from structsvm.weights.space import n_weights

Item = TypeVar("Item")

_WHOLE_METHODS = ("joint_feature", "argmax", "loss_augmented_argmax", "slack_rescaled_argmax")
_OBJECTIVE_METHODS = ("cells", "loss", "loss_on", "candidates")
_PART_METHODS = ("initialize", "blocks", "part_features", "decode", "loss_augmented_decode")


class BuiltIn(PartStructure, BaseEstimator):
    """A structure whose backend decodes many examples in one compiled call.

    Its parameters are scikit-learn parameters, so that a grid search can reach them.
    """

    _backend_type: ClassVar[type["BuiltInBackend"]]

    def initialize(self, X: Sequence[Any], Y: Sequence[Any]) -> None:
        self._backend_type(self).learn(X, Y)

    def _survey(self, X: Sequence[Any], Y: Sequence[Any]) -> Any:
        """Return what `initialize` would learn from one share of a training set, in a form that merges."""
        raise ValueError(f"{type(self).__name__} cannot be trained on partitions")

    def _settle(self, surveys: Sequence[Any]) -> bool | None:
        """Initialise from the surveys of all the shares. Return True to have them surveyed again."""
        raise NotImplementedError

    def _saved_params(self) -> dict[str, Any]:
        return self.get_params(deep=False)

    @classmethod
    def _from_saved_params(cls, params: dict[str, Any], supplied: Any) -> "BuiltIn":
        """`supplied` is what the user handed to `load`, if anything."""
        return cls(**params)

    def _meaning(self) -> Any:
        """Return what gives each weight its meaning: two fits can share weights if this is equal."""
        return self._state()

    def _state(self) -> dict[str, Any]:
        """Return what `initialize` learned, as plain data."""
        raise NotImplementedError

    def _restore(self, state: dict[str, Any]) -> None:
        raise NotImplementedError


class BuiltInBackend(Backend):
    def learn(self, X: Sequence[Any], Y: Sequence[Any]) -> Problem:
        return self.bind(X, Y, learn=True)

    @abstractmethod
    def bind(self, X: Sequence[Any], Y: Sequence[Any], learn: bool = False) -> Problem:
        """With `learn`, initialise the structure in the same pass over the data."""

    def n_weights(self) -> int:
        return n_weights(self.structure.blocks())

    def intercept_under_kernel(self) -> bool:
        encoder = getattr(self.structure, "_encoder", None)
        return super().intercept_under_kernel() if encoder is None else encoder.intercept

    def adopt(self, other: Backend, coef: Floats) -> Floats | None:
        same = type(other) is type(self) and digest(other.structure._meaning()) == digest(self.structure._meaning())
        return coef if same else None


class SubclassBackend(PartBackend):
    """Runs a user's subclass of a built-in structure through its methods, and scores it as its base does."""

    def intercept_under_kernel(self) -> bool:
        return self.structure._backend_type(self.structure).intercept_under_kernel()

    def score(self, X: Sequence[Any], Y: Sequence[Any], predicted: Any, sample_weight: Floats) -> float:
        return self.structure._backend_type(self.structure).score(X, Y, predicted, sample_weight)


def backend_for(structure: Structure) -> Backend:
    """Choose the fastest backend that honours every method that the structure overrides."""
    if not isinstance(structure, Structure):
        hint = ", not the class itself" if isinstance(structure, type) else f", got {structure!r}"
        raise TypeError(f"structure must be an instance of structsvm.Structure, such as Chain(){hint}")
    if not isinstance(structure, PartStructure) or overrides(structure, PartStructure, *_WHOLE_METHODS):
        return PlainBackend(structure)
    if not isinstance(structure, BuiltIn):
        return PartBackend(structure)
    base = next(cls for cls in type(structure).__mro__ if "_backend_type" in vars(cls))
    if not overrides(structure, base, *_OBJECTIVE_METHODS, *_PART_METHODS):
        return structure._backend_type(structure)
    has_decoder = vars(PartStructure)["loss_augmented_decode"] is not getattr(base, "loss_augmented_decode", None)
    inherits_decoder = has_decoder and not overrides(structure, base, "loss_augmented_decode")
    if inherits_decoder and overrides(structure, base, *_OBJECTIVE_METHODS):
        raise StructureError(
            f"{type(structure).__name__} changes the outputs or the loss of {base.__name__}, "
            "so it must also define loss_augmented_decode(x, y, scores)"
        )
    return SubclassBackend(structure)


def map_batches(work: Callable[[int, int], Item], n_items: int, size: int, n_jobs: int) -> list[Item]:
    """Return `work(first, last)` for each batch of `size` items, in order, on `n_jobs` threads."""
    firsts = range(0, n_items, size)
    lasts = [min(first + size, n_items) for first in firsts]
    if n_jobs == 1 or len(firsts) < 2:
        return list(map(work, firsts, lasts))
    pool = ThreadPoolExecutor(n_jobs)
    try:
        return list(pool.map(work, firsts, lasts))
    finally:
        pool.shutdown(cancel_futures=True)
