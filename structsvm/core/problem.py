"""A structure bound to a data set: all that a solver sees."""

import zlib
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from structsvm.arrays import Floats, Ints
from structsvm.core.polytopes import CappedSimplex, Simplices
from structsvm.weights.cells import CellVectors
from structsvm.weights.space import Space


class Outputs(NamedTuple):
    """What a decoder found for a batch of examples."""

    cells: CellVectors
    losses: Floats
    # Inexact decoders only: upper bounds on max_y loss + w.phi(x, y), or NaN where there is none.
    bounds: Floats | None = None


class Constraints(NamedTuple):
    """Constraint j says: `slack of examples[j] >= losses[j] + w . vectors[j]`."""

    examples: Ints
    vectors: CellVectors
    losses: Floats
    bounds: Floats | None = None  # inexact decoders only: upper bounds on the slack

    def take(self, which: Ints) -> "Constraints":
        return Constraints(self.examples[which], self.vectors.take(which), self.losses[which])


class Problem(ABC):
    """The features and true outputs of a data set, and the decoder over them."""

    space: Space
    truth: CellVectors

    #: The set of outputs that the decoder searches.
    certificate = "exact"
    #: Whether the decoder always finds the best of them. If not, `search` returns bounds.
    exact = True
    #: Whether `search` can maximise the slack-rescaled hinge.
    rescales_slack = False
    #: Whether `search` may run on several threads at once.
    concurrent = False
    #: Whether decoding a single example is worth a thread.
    slow_decoder = False
    #: Whether `gibbs` gives exact marginals.
    has_marginals = False
    #: How many examples to decode at a time: enough to hide Python's overhead, and no more.
    batch_size = 1
    #: About how many sweeps over the working sets cost as much as one pass of the decoder.
    sweeps_per_pass = 20
    #: The marginals' polytope, if a solver can step on it directly.
    marginal_shape: Simplices | CappedSimplex | None = None
    #: The least loss of a wrong output: 0 if some mistake is free, and None if unknown.
    least_loss: float | None = None
    #: A constant in every wrong output's loss that is no part of the objective. It keeps the true output
    #: from ever being the best, where that is no candidate.
    offset = 0.0

    @abstractmethod
    def search(self, examples: Ints, weights: Floats, rescaling: str) -> Outputs:
        """Run the loss-augmented decoder."""

    @abstractmethod
    def fingerprint(self) -> Any:
        """Return a value that changes when the outputs, features or losses do; None if there is none."""

    def matches(self, fingerprint: Any) -> bool:
        """Say whether the dual solution of an earlier problem, with this fingerprint, is one of this problem."""
        return fingerprint is not None and fingerprint == self.fingerprint()

    def checkpoint_name(self) -> str:
        """Return a name for the data that is the same in every process."""
        fingerprint = self.fingerprint()
        if (name := fingerprint[0] if isinstance(fingerprint, tuple) else fingerprint) is None:
            raise ValueError("this structure cannot have a checkpoint, as nothing would show that its data is the same")
        return f"{name.split(' ', 1)[-1]} | {self.certificate}"

    def learned_columns(self) -> list[Any] | None:
        """Return the names of the joint features met so far, if they have names."""
        return None

    def restore_columns(self, names: list[Any]) -> None:
        """Give the names of `learned_columns` their columns again."""
        raise ValueError("its joint features have names, and these have none")

    def use(self, space: Space) -> None:
        """Take another space over the same rows: one with a kernel."""
        self.space = space

    def check_costs(self, costs: Floats) -> None:  # noqa: B027
        """Refuse values of `C * sample_weight` that make no sense for this problem."""

    def slack_bounds(self, weights: Floats, messages: Floats) -> Floats:
        """With tied simplices: bound every example's slack from above, exactly if the certificate is "exact"."""
        raise NotImplementedError

    def gibbs(self, example: int, scores: list[Floats], loss_scale: float) -> tuple[list[Floats], float]:
        """Return each cell's expected coefficient, and the expected loss, under `p ~ exp(score + loss_scale * loss)`.

        The scores and the result have a (rows, columns) table per block.
        """
        raise NotImplementedError

    def separate(self, examples: Ints, weights: Floats, rescaling: str) -> Constraints:
        """Return the most violated constraint of each example."""
        cells, losses, bounds = self.search(examples, self.space.padded(weights), rescaling)
        vectors = cells.minus(self.truth, examples)
        if rescaling == "slack":
            vectors = vectors.scaled(losses)
        if bounds is not None:
            bounds = bounds - self.space.score(weights, examples, self.truth.take(examples))
        return Constraints(examples, vectors, losses, bounds)

    def checksum(self, *arrays: Floats | Ints) -> str:
        """Return a checksum of the features, the true outputs and some further arrays."""
        sums = [zlib.crc32(np.ascontiguousarray(array).data) for array in (*self.truth, *arrays)]
        return f"{type(self).__name__} {self.space.checksum()} {sums}"
