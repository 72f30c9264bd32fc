"""What a fit minimises: C, the penalty on the weights, and the weights of the losses."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from structsvm.arrays import Array, Floats, Label
from structsvm.core.decoders import Decoder
from structsvm.core.model import Model
from structsvm.training.kernel_choice import KernelChoice
from structsvm.weights.blocks import Block
from structsvm.weights.penalty import penalty_from_norm


@dataclass(frozen=True)
class Objective:
    """`penalty(w) + C sum_i s_i slack_i(w)`, with the parameters of `StructuredSVM`."""

    C: float
    l1: float = 0.0
    #: Returns a sign for each weight of some blocks.
    signs: Callable[[Sequence[Block]], ArrayLike] | None = None
    class_weight: str | Mapping[Label, float] | None = None
    kernel: KernelChoice | None = None
    #: For `partial_fit`: the model that grows, and on whose weights the penalty is centred.
    earlier: Model | None = None
    #: Whether the earlier weights of frequent features are held more firmly than the others.
    holds_frequent_features: bool = False

    def costs(self, weights: Floats) -> Floats:
        """Return what each example's slack is multiplied by. With C = inf, a weight only says whether it counts."""
        return np.sign(weights) if math.isinf(self.C) else self.C * weights

    def value(self, squared_norm: float, l1_norm: float, slack: float) -> float:
        """Return the primal objective, given the slacks' sum under `costs`."""
        if math.isinf(self.C):
            return penalty_from_norm(squared_norm) if slack <= 1e-9 * max(1.0, squared_norm) else math.inf
        return float(penalty_from_norm(squared_norm) + self.l1 * l1_norm + slack)

    def checked_signs(self, decoder: Decoder, solver: str) -> Array:
        """Return the sign of each weight, or none if all are free. Refuse a penalty that the fit cannot take."""
        signs = self._signs(decoder)
        asked = ["l1"] if self.l1 else []
        if len(signs):
            asked.append("signs" if self.signs is not None else f"the signs of {decoder.name}'s weights")
        if self.earlier is not None:
            asked.append("partial_fit")
        if asked and (obstacle := self._obstacle(solver)):
            advice = "use the linear kernel, a finite C, and the solver 'marginal_dual' or 'n_slack'"
            raise ValueError(f"{obstacle} cannot train with {' or '.join(asked)}: {advice}")
        return signs

    def _obstacle(self, solver: str) -> str | None:
        if solver not in ("marginal_dual", "n_slack"):
            return f"solver={solver!r}"
        if self.kernel is not None:
            return f"kernel={self.kernel.kind!r}"
        return "C=inf" if math.isinf(self.C) else None

    def _signs(self, decoder: Decoder) -> Array:
        blocks = decoder.blocks()
        if self.signs is None and not any(block.sign for block in blocks):
            return np.empty(0, np.int8)
        if decoder.joint_features is not None and decoder.joint_features.columns is not None:
            raise ValueError("signs need joint features that are a vector, and these are named")
        own = np.repeat([block.sign for block in blocks], [block.size for block in blocks])
        given = np.zeros_like(own) if self.signs is None else np.ravel(self.signs(blocks))
        if given.shape != own.shape or not np.isin(given, (-1, 0, 1)).all():
            shapes = ", ".join(f"{block.n_features} x {block.n_columns} for {block.name!r}" for block in blocks)
            raise ValueError(
                f"signs needs -1, 0 or 1 for each of the {len(own):,} weights ({shapes}); got {given!r:.80}"
            )
        if (given * own < 0).any():
            place = (given * own).argmin()
            raise ValueError(f"signs[{place}] is {given[place]}, against the sign that its block has")
        signs = np.where(own, own, given).astype(np.int8)
        return signs if signs.any() else signs[:0]
