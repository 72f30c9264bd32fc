"""A structure at its plainest: a joint feature map, a loss, and a way to search the outputs."""

import contextlib
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import softmax

from structsvm.arrays import Floats
from structsvm.core.parameters import Parameters
from structsvm.pickling import public


class StructureError(ValueError):
    """A structure's methods are missing, or disagree with each other."""


class CodeNeededError(ValueError):
    """A model file cannot hold code, so `load` must be handed it."""


@public()
class Structure(Parameters):
    """A prediction problem.

    Write `joint_feature`, `loss`, and either `candidates` or both `argmax` and `loss_augmented_argmax`.
    `check_structure` tests that they agree.

    A decoder's `w` has the form of the joint features: a vector, or for named features a mapping in which
    unseen names weigh 0.
    """

    #: Set to False if `loss_augmented_argmax` may miss the best output. A fit then has a primal value only
    #: if `loss_augmented_bound` is written.
    exact: bool = True
    _decoders = "argmax(x, w) and loss_augmented_argmax(x, y, w)"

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
        raise self._missing(f"candidates(x), or both {self._decoders}")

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

    def k_best(self, x: Any, w: Any, k: int) -> list[tuple[Any, float]]:
        """Return up to `k` outputs with their scores, best first."""
        scored = [(y, dot(w, self.joint_feature(x, y))) for y in listed_candidates(self, x, "k_best")]
        return sorted(scored, key=lambda pair: -pair[1])[:k]

    def marginals(self, x: Any, w: Any) -> Any:
        """Return the expected joint features under `p(y) ~ exp(w . phi(x, y))`."""
        vectors = [self.joint_feature(x, y) for y in listed_candidates(self, x, "marginals")]
        weighted = list(zip(softmax([dot(w, phi) for phi in vectors]).tolist(), vectors))
        if not isinstance(vectors[0], Mapping):
            return sum(p * _as_vector(phi) for p, phi in weighted)
        expected: dict[Any, float] = {}
        for p, phi in weighted:
            expected |= {name: expected.get(name, 0.0) + p * value for name, value in phi.items()}
        return expected

    def prediction_score(self, X: Sequence[Any], Y: Sequence[Any], predicted: Any, sample_weight: Floats) -> float:
        """Return what an estimator's `score` reports. By default, that is minus the mean loss."""
        losses = [self.loss_on(x, y, y_hat) for x, y, y_hat in zip(X, Y, predicted)]
        return 0.0 - float(np.average(losses, weights=sample_weight))

    def learned_state(self) -> dict[str, Any] | None:
        """Return, as plain data, what the fit learned and is not in plain attributes. A model file keeps both."""
        return None

    def restore_learned(self, state: dict[str, Any]) -> None:
        """Undo `learned_state`."""

    def weights_meaning(self) -> Any:
        """Return plain data that gives each weight its meaning. A warm start needs it to be unchanged."""
        return self.learned_state()

    def _missing(self, methods: str) -> StructureError:
        return StructureError(f"{type(self).__name__} must define {methods}")


def overrides(structure: Structure, base: type, *methods: str) -> bool:
    """Say whether the structure has its own version of any of these methods of `base`."""
    return any(getattr(type(structure), method) is not getattr(base, method) for method in methods)


def depth(structure: Structure, *methods: str) -> int:
    """Return how far up the structure's classes the first of these methods is defined: 0 is its own class."""
    return next(index for index, cls in enumerate(type(structure).__mro__) if not vars(cls).keys().isdisjoint(methods))


@contextlib.contextmanager
def about_example(index: int | Callable[[], int]) -> Iterator[None]:
    """Name the example in any error that a structure's method raises. Around a loop, pass a function."""
    try:
        yield
    except Exception as error:
        index = index() if callable(index) else index
        if isinstance(error, StructureError):
            named = StructureError(f"example {index}: {(cause := getattr(error, 'cause', error))}")
            named.cause = cause  # type: ignore[attr-defined]  # an outer loop knows the example's number better
            raise named.with_traceback(error.__traceback__) from None
        error.add_note(f"while working on example {index}")
        raise


def checked_loss(structure: Structure, x: Any, y: Any, y_hat: Any) -> float:
    loss = structure.loss_on(x, y, y_hat)
    try:
        valid = not getattr(loss, "ndim", 0) and 0 <= float(loss) < math.inf
    except (TypeError, ValueError):
        valid = False
    if not valid:
        raise StructureError(f"the loss of {y_hat!r} is {loss}; it must be a finite number, at least 0")
    return float(loss)


def check_truth_costs_nothing(structure: Structure, x: Any, y: Any) -> None:
    if (loss := checked_loss(structure, x, y, y)) > 1e-12:
        raise StructureError(f"the loss of the true output is {loss}; it must be zero")


def _as_vector(phi: Any) -> Floats:
    return phi.toarray().ravel() if sparse.issparse(phi) else np.ravel(phi)


def dot(w: Any, phi: Any) -> float:
    """Return `w . phi` for a joint feature in any of its forms."""
    if isinstance(phi, Mapping):
        return sum(w[name] * value for name, value in phi.items())
    if len(vector := _as_vector(phi)) != len(w):
        raise StructureError(f"joint_feature returned {len(vector)} values, expected {len(w)}")
    return float(vector @ w)


def hinge(loss: float, advantage: float, rescaling: str) -> float:
    """Return the slack that an output asks for, given how far it outscores the truth."""
    return loss + advantage if rescaling == "margin" else loss * (1.0 + advantage)


def listed_candidates(structure: Structure, x: Any, purpose: str) -> list[Any]:
    if not overrides(structure, Structure, "candidates"):
        name = type(structure).__name__
        raise StructureError(f"{name} has no {purpose}: define candidates(x), or write it as a DynamicProgram")
    if not (outputs := list(structure.candidates(x))):
        raise StructureError("candidates(x) is empty")
    return outputs


def best_candidate(structure: Structure, x: Any, value_of: Callable[[Any], float | None]) -> Any:
    """Return the candidate of most value. The value None rules one out."""
    best, most, fault = None, -math.inf, "candidates(x) is empty"
    for y_hat in structure.candidates(x):
        if (value := value_of(y_hat)) is None:
            fault = "no output is feasible: every candidate has a forbidden cell"
        elif not math.isfinite(value):
            raise StructureError(f"the joint feature or the loss of candidate {y_hat!r} is NaN or infinite")
        elif value > most:
            best, most = y_hat, value
    if most == -math.inf:
        raise StructureError(fault)
    return best


def most_violated(structure: Structure, x: Any, y: Any, score: Callable[[Any], Any], rescaling: str) -> Any:
    truth = score(y)

    def slack(y_hat: Any) -> float | None:
        value = score(y_hat)
        return None if value is None else hinge(structure.loss_on(x, y, y_hat), value - truth, rescaling)

    return best_candidate(structure, x, slack)
