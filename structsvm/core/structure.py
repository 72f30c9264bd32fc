"""The first level of the interface: a joint feature map, a loss, and a way to search the outputs."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse


class StructureError(ValueError):
    """A structure's methods are missing, or disagree with each other."""


class CodeNeededError(ValueError):
    """A model file cannot hold code, so `load` must be handed it."""


class Structure:
    """A prediction problem.

    Write `joint_feature`, `loss`, and either `candidates` or both `argmax` and `loss_augmented_argmax`.
    `check_structure` tests that they agree.

    A decoder's `w` has the form of the joint features: a vector, or for named features a mapping in which
    unseen names weigh 0.
    """

    #: Set to False if `loss_augmented_argmax` may miss the best output. A fit then has a primal value only
    #: if `loss_augmented_bound` is written.
    exact: bool = True

    def initialize(self, X: Sequence[Any], Y: Sequence[Any]) -> None:
        """Learn sizes or vocabularies from the training set. A fit calls this on its own copy."""

    def merge(self, others: Sequence[Any]) -> None:
        """On a cluster, each worker's copy is initialised from its own examples. Add what the others learned."""
        raise self._missing("merge(others)")

    def joint_feature(self, x: Any, y: Any) -> Any:
        """Return phi(x, y): a vector, a sparse row, or `{name: value}`."""
        raise self._missing("joint_feature(x, y)")

    def loss(self, y: Any, y_hat: Any) -> float:
        """Return the cost of predicting `y_hat` when the truth is `y`: at least 0, and 0 for the truth."""
        raise self._missing("loss(y, y_hat) or loss_on(x, y, y_hat)")

    def loss_on(self, x: Any, y: Any, y_hat: Any) -> float:
        """Return the loss on input `x`. Write this in place of `loss` if the loss depends on the input."""
        return self.loss(y, y_hat)

    def candidates(self, x: Any) -> Iterable[Any]:
        """Return every output for `x`, the true one included."""
        raise self._missing("candidates(x), or both argmax(x, w) and loss_augmented_argmax(x, y, w)")

    def argmax(self, x: Any, w: Any) -> Any:
        """Return the output that maximises `w . phi(x, y_hat)`."""
        return best_candidate(self, x, lambda y_hat: dot(w, self.joint_feature(x, y_hat)))

    def loss_augmented_argmax(self, x: Any, y: Any, w: Any) -> Any:
        """Return the output that maximises `loss(y, y_hat) + w . phi(x, y_hat)`."""
        return most_violated(self, x, y, lambda y_hat: dot(w, self.joint_feature(x, y_hat)), "margin")

    def slack_rescaled_argmax(self, x: Any, y: Any, w: Any) -> Any:
        """Return the output that maximises `loss(y, y_hat) * (1 + w . phi(x, y_hat) - w . phi(x, y))`."""
        return most_violated(self, x, y, lambda y_hat: dot(w, self.joint_feature(x, y_hat)), "slack")

    def loss_augmented_bound(self, x: Any, y: Any, w: Any) -> float:
        """Return an upper bound on `loss(y, y_hat) + w . phi(x, y_hat)`. Used only if `exact` is False."""
        return math.nan

    def _missing(self, methods: str) -> StructureError:
        return StructureError(f"{type(self).__name__} must define {methods}")


def overrides(structure: Structure, base: type, *methods: str) -> bool:
    """Say whether the structure has its own version of any of these methods of `base`."""
    return any(getattr(type(structure), method) is not getattr(base, method) for method in methods)


def dot(w: Any, phi: Any) -> float:
    """Return `w . phi` for a joint feature in any of its forms."""
    if isinstance(phi, Mapping):
        return sum(w[name] * value for name, value in phi.items())
    vector = phi.toarray().ravel() if sparse.issparse(phi) else np.ravel(phi)
    if len(vector) != len(w):
        raise StructureError(f"joint_feature returned {len(vector)} values, expected {len(w)}")
    return float(vector @ w)


def hinge(loss: float, advantage: float, rescaling: str) -> float:
    """Return the slack that an output asks for, given how far it outscores the truth."""
    return loss + advantage if rescaling == "margin" else loss * (1.0 + advantage)


def best_candidate(structure: Structure, x: Any, value_of: Callable[[Any], float]) -> Any:
    best, most = None, -math.inf
    for y_hat in structure.candidates(x):
        value = value_of(y_hat)
        if not math.isfinite(value):
            raise StructureError(f"the joint feature or the loss of candidate {y_hat!r} is NaN or infinite")
        if value > most:
            best, most = y_hat, value
    if most == -math.inf:
        raise StructureError("candidates(x) is empty")
    return best


def most_violated(structure: Structure, x: Any, y: Any, score: Callable[[Any], float], rescaling: str) -> Any:
    truth = score(y)
    return best_candidate(
        structure, x, lambda y_hat: hinge(structure.loss_on(x, y, y_hat), score(y_hat) - truth, rescaling)
    )
