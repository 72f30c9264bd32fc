"""A structure at its plainest: a joint feature map, a loss, and a way to search the outputs."""

import contextlib
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self, TypeAlias, TypeVar

import numpy as np
from scipy import sparse

from structsvm.arrays import Floats, Input, Output
from structsvm.core.parameters import Parameters
from structsvm.docstrings import documented
from structsvm.pickling import public
from structsvm.terms import STRUCTURE

#: Weights in the form of the joint features: a vector, or a mapping from names.
Coef: TypeAlias = Any
Method = TypeVar("Method", bound=Callable[..., Any])

_DERIVED: set[Callable[..., Any]] = set()


def derived(method: Method) -> Method:
    """Mark a method that only follows from others, or reports that it is missing. Training uses those others."""
    _DERIVED.add(method)
    return method


class StructureError(ValueError):
    """A structure's methods are missing, or disagree with each other."""

    cause: "StructureError | None" = None  # the same fault, before the example was named


class CodeNeededError(ValueError):
    """A model file cannot hold code, so `load` must be handed it."""


@public()
@documented(methods=STRUCTURE)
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
    #: The most items that an input may have, if there is a limit. It is checked before any input is decoded.
    longest_input: int | None = None
    _decoders = "argmax(x, w) and loss_augmented_argmax(x, y, w)"

    @derived
    def initialize(self, X: Sequence[Input], Y: Sequence[Output]) -> None:
        """Learn sizes or vocabularies from the training set. A fit calls this on its own copy."""

    @derived
    def merge(self, others: Sequence[Self]) -> None:
        """On a cluster, each worker's copy is initialised from its own examples. Add what the others learned."""
        raise self._missing("merge(others)")

    @derived
    def joint_feature(self, x: Input, y: Output) -> Any:
        """Return phi(x, y): a vector, a sparse row, or `{name: value}`."""
        raise self._missing("joint_feature(x, y)")

    @derived
    def loss(self, y: Output, y_hat: Output) -> float:
        """Return the cost of predicting `y_hat` when the truth is `y`: at least 0, and 0 for the truth."""
        raise self._missing("loss(y, y_hat) or loss_on(x, y, y_hat)")

    @derived
    def loss_on(self, x: Input, y: Output, y_hat: Output) -> float:
        """Return the loss on input `x`. Write this in place of `loss` if the loss depends on the input."""
        return self.loss(y, y_hat)

    @derived
    def candidates(self, x: Input) -> Iterable[Output]:
        """Return every output for `x`, the true one included."""
        raise self._missing(f"candidates(x), or both {self._decoders}")

    @derived
    def argmax(self, x: Input, w: Coef) -> Output:
        """Return the output that maximises `w . phi(x, y_hat)`."""
        return best_candidate(self, x, lambda y_hat: dot(w, self.joint_feature(x, y_hat)))

    @derived
    def loss_augmented_argmax(self, x: Input, y: Output, w: Coef) -> Output:
        """Return the output that maximises `loss(y, y_hat) + w . phi(x, y_hat)`."""
        return most_violated(self, x, y, lambda y_hat: dot(w, self.joint_feature(x, y_hat)), "margin")

    @derived
    def slack_rescaled_argmax(self, x: Input, y: Output, w: Coef) -> Output:
        """Return the output that maximises `loss(y, y_hat) * (1 + w . phi(x, y_hat) - w . phi(x, y))`."""
        return most_violated(self, x, y, lambda y_hat: dot(w, self.joint_feature(x, y_hat)), "slack")

    @derived
    def loss_augmented_bound(self, x: Input, y: Output, w: Coef) -> float:
        """Return an upper bound on `loss(y, y_hat) + w . phi(x, y_hat)`. Used only if `exact` is False."""
        return math.nan

    def prediction_score(
        self, X: Sequence[Input], Y: Sequence[Output], predicted: Sequence[Output], sample_weight: Floats
    ) -> float:
        """Return what an estimator's `score` reports. By default, that is minus the mean loss."""
        losses = [self.loss_on(x, y, y_hat) for x, y, y_hat in zip(X, Y, predicted)]
        return 0.0 - float(np.average(losses, weights=sample_weight))

    def _missing(self, methods: str) -> StructureError:
        return StructureError(f"{type(self).__name__} must define {methods}")


def implements(structure: object, *methods: str) -> bool:
    """Say whether a structure has written any of these methods, as against leaving it to be derived."""
    for name in methods:
        method = getattr(type(structure), name, None)
        if callable(method) and method not in _DERIVED:
            return True
    return False


def refuse_override(structure: Structure, method: str, advice: str) -> None:
    """For a structure that cannot honour a method of the contract: refuse a subclass that writes it."""
    if implements(structure, method):
        raise StructureError(f"{type(structure).__name__}.{method} would be passed over: {advice}")


@contextlib.contextmanager
def about_example(index: int | Callable[[], int]) -> Iterator[None]:
    """Name the example in any error that a structure's method raises. Around a loop, pass a function."""
    try:
        yield
    except Exception as error:
        number = index() if callable(index) else index
        if isinstance(error, StructureError):
            cause = error.cause or error  # an outer loop knows the example's number better than an inner one
            named = StructureError(f"example {number}: {cause}")
            named.cause = cause
            raise named.with_traceback(error.__traceback__) from None
        error.add_note(f"while working on example {number}")
        raise


def checked_loss(structure: Structure, x: Input, y: Output, y_hat: Output) -> float:
    loss = structure.loss_on(x, y, y_hat)
    try:
        valid = (isinstance(loss, float) or np.ndim(loss) == 0) and 0 <= float(loss) < math.inf
    except (TypeError, ValueError):
        valid = False
    if not valid:
        raise StructureError(f"the loss of {y_hat!r} is {loss}; it must be a finite number, at least 0")
    return float(loss)


def check_truth_costs_nothing(structure: Structure, x: Input, y: Output) -> None:
    if (loss := checked_loss(structure, x, y, y)) > 1e-12:
        raise StructureError(f"the loss of the true output is {loss}; it must be zero")


def as_vector(phi: Any) -> Floats:
    return phi.toarray().ravel() if sparse.issparse(phi) else np.ravel(phi)


def dot(w: Coef, phi: Any) -> float:
    """Return `w . phi` for a joint feature in any of its forms."""
    if isinstance(phi, Mapping):
        return sum(w[name] * value for name, value in phi.items())
    if len(vector := as_vector(phi)) != len(w):
        raise StructureError(f"joint_feature returned {len(vector)} values, expected {len(w)}")
    return float(vector @ w)


def hinge(loss: float, advantage: float, rescaling: str) -> float:
    """Return the slack that an output asks for, given how far it outscores the truth."""
    return loss + advantage if rescaling == "margin" else loss * (1.0 + advantage)


def listed_candidates(structure: Structure, x: Input, purpose: str) -> list[Output]:
    if not implements(structure, "candidates"):
        name = type(structure).__name__
        raise StructureError(f"{name} has no {purpose}: define candidates(x), or write it as a DynamicProgram")
    if not (outputs := list(structure.candidates(x))):
        raise StructureError("candidates(x) is empty")
    return outputs


def best_candidate(structure: Structure, x: Input, value_of: Callable[[Output], float | None]) -> Output:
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


def most_violated(structure: Structure, x: Input, y: Output, score: Callable[[Output], Any], rescaling: str) -> Output:
    truth = score(y)

    def slack(y_hat: Output) -> float | None:
        value = score(y_hat)
        return None if value is None else hinge(structure.loss_on(x, y, y_hat), value - truth, rescaling)

    return best_candidate(structure, x, slack)
