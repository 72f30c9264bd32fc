"""A fitted model, as a value."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from structsvm.arrays import Input, Label, Output, State, read_only
from structsvm.core.calibration import Judge, fit_temperature, part_cases
from structsvm.core.decoders import Decoder, decoder_of, has_cells
from structsvm.core.posterior import Posterior
from structsvm.core.restrictions import Restrictions
from structsvm.core.structure import Coef
from structsvm.core.whole_vectors import JointFeatures
from structsvm.docstrings import documented
from structsvm.pickling import public, upgraded, versioned
from structsvm.terms import METHODS, SOLVER
from structsvm.weights.blocks import Block
from structsvm.weights.scorers import Scorer


@dataclass(frozen=True)
class Certificate:
    """How near a model is to the optimum: `dual <= optimum <= primal`, and `gap` is their relative difference."""

    primal: float
    dual: float
    gap: float
    #: Names the set of outputs that those values refer to.
    outputs: str
    converged: bool
    n_iter: int
    history: tuple[dict[str, float], ...]

    def state(self) -> State:
        return vars(self) | {"history": list(self.history)}

    @classmethod
    def from_state(cls, state: State) -> Self:
        return dataclasses.replace(cls(**state), history=tuple(state["history"]))


@public()
@documented(methods=METHODS + SOLVER)
@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """All that prediction needs, and the proof of how good it is. An estimator has one as `model_`.

    Its weights come only from `train` or `from_state`. It never changes: calibration returns a copy.

    Parameters
    ----------
    structure : Structure
        The fit's own copy of the structure, which knows its labels and features.
    scorer : Scorer
        The weights.
    certificate : Certificate
        The bounds on the optimum, with the history of the fit.
    joint_features : JointFeatures or None
        The columns of a structure that has only whole joint features.
    class_weights : dict or None
        What `class_weight="balanced"` came to for each label, which `partial_fit` keeps.
    temperature : float or None
        What the scores are divided by to give probabilities, or None until calibration.
    """

    structure: Any
    scorer: Scorer
    certificate: Certificate
    joint_features: JointFeatures | None = None
    class_weights: Mapping[Label, float] | None = None
    temperature: float | None = None

    @cached_property
    def decoder(self) -> Decoder:
        decoder = decoder_of(self.structure, self.joint_features)
        decoder.settle()
        return decoder

    @cached_property
    def blocks(self) -> list[Block]:
        """The blocks of weights, with the names of their features and columns."""
        return self.decoder.blocks()

    @property
    def coef(self) -> Coef:
        """The weights, in the form of the structure's joint features."""
        coef = read_only(self.scorer.coef())
        return coef if self.joint_features is None else self.joint_features.as_given(coef)

    def posterior(
        self, X: Sequence[Input], restrictions: Restrictions | None = None, n_jobs: int = 1, first: int = 0
    ) -> Posterior:
        """Return what the model believes of some inputs: their best outputs, k-best, marginals and confidence.

        Parameters
        ----------
        restrictions : Restrictions or None
            What the outputs must obey.
        first : int
            The number that messages give to the first input.
        """
        return Posterior(self.decoder, self.scorer, self.temperature, X, restrictions or Restrictions(), n_jobs, first)

    def calibrated(self, X: Sequence[Input], Y: Sequence[Output], judge: Judge = part_cases, n_jobs: int = 1) -> Self:
        """Return the model with a temperature that is fitted on held-out examples.

        Parameters
        ----------
        judge : callable
            Yields the predictions whose probabilities are to be calibrated.
        """
        posterior = self.posterior(X, n_jobs=n_jobs)
        return self.at_temperature(fit_temperature(lambda: judge(posterior, Y)))

    def at_temperature(self, temperature: float) -> Self:
        """Return the model with another temperature.

        Parameters
        ----------
        temperature : float
            What the scores are to be divided by.
        """
        return dataclasses.replace(self, temperature=temperature)

    def state(self) -> State:
        """Return the model as plain data, but for the structure and any function. Files and pickles hold this."""
        return {
            "structure": self.structure,
            "scorer": self.scorer.saved(),
            "certificate": self.certificate.state(),
            "joint_features": None if self.joint_features is None else self.joint_features.state(),
            "class_weights": self.class_weights,
            "temperature": self.temperature,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        """Undo `state`. Raise `ValueError` if its parts do not fit each other."""
        structure, temperature = state["structure"], state["temperature"]
        if temperature is not None and not 0 < temperature < math.inf:
            raise ValueError("its temperature is not a positive number")
        joint_features = None if has_cells(structure) else JointFeatures.from_state(state["joint_features"])
        scorer = Scorer.restored(state["scorer"], decoder_of(structure, joint_features).blocks())
        certificate = Certificate.from_state(state["certificate"])
        return cls(structure, scorer, certificate, joint_features, state["class_weights"], temperature)

    def __getstate__(self) -> State:
        return versioned(self.state())

    def __setstate__(self, state: State) -> None:
        vars(self).update(vars(self.from_state(upgraded(type(self), state))))

    def __repr__(self) -> str:
        return f"<Model of {self.structure!r}, with a gap of {self.certificate.gap:.3g}>"
