"""`check_structure`: find the usual mistakes in a structure before they spoil a fit."""

import copy
import math
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from structsvm.arrays import Floats
from structsvm.core.adapters import adapted
from structsvm.core.dynamic_program import DynamicProgram
from structsvm.core.encoding import for_each, inputs_of, tables_of
from structsvm.core.examples import paired_examples
from structsvm.core.parts import PartStructure, takes_partial
from structsvm.core.problem import Problem
from structsvm.core.structure import (
    Structure,
    StructureError,
    about_example,
    check_truth_costs_nothing,
    checked_loss,
    hinge,
    overrides,
)
from structsvm.core.whole_vectors import JointFeatures
from structsvm.features.encoder import Features
from structsvm.weights.space import n_weights

_MAX_CANDIDATES = 500
# Small weights let the loss decide, large ones the score.
_SCALES = (1e-3, 0.1, 1.0, 10.0)


def check_structure(
    structure: Structure, X: Sequence[Any], Y: Sequence[Any], n_trials: int = 3, random_state: int | None = 0
) -> None:
    """Raise `StructureError`, naming the example, if the structure's methods disagree.

    Each decoder runs under random weights (`n_trials` at each of four scales, and near each of those). Its
    output must be as good as every rival: the truth, the first 500 candidates if there are any, and all
    that the decoders returned under the other weights. Passing is good evidence, but no proof.

    A recurrence must also derive the truth, derive no output twice, and agree with `cells` and `output`.
    """
    X, Y = paired_examples(X, Y)
    structure = copy.deepcopy(structure)
    runner = adapted(structure)
    structure.initialize(X, Y)
    if isinstance(structure, PartStructure) and any(isinstance(b[1], Features | None) for b in structure.blocks()):
        runner.encode_batch(X, Y, learn=True)
    features, rng = JointFeatures(), np.random.default_rng(random_state)
    if isinstance(structure, PartStructure) and takes_partial(structure):
        Y = for_each(lambda x, y: _completed(structure, x, y), range(len(Y)), inputs_of(X), Y)
    if isinstance(structure, DynamicProgram):
        for_each(lambda x, y: structure.check_recurrence(x, y, rng), range(len(Y)), inputs_of(X), Y)
        Problem(runner, X, Y)  # it checks the loss against its tables
    for index in range(len(Y)):
        with about_example(index):
            _Trial(structure, features, X[index], Y[index]).run(rng, n_trials)


def _completed(structure: PartStructure, x: Any, y: Any) -> Any:
    """Return an output that agrees with a partly known truth, to stand in for it."""
    scores = structure.part_scores(x, np.zeros(n_weights(structure.sized_blocks())))
    masks = tables_of(structure, "ruled_out_cells", [table.shape for table in scores], x, y)
    found = structure.decode(x, [table if mask is None else table + mask for table, mask in zip(scores, masks)])
    if loss := structure.loss_on(x, y, found):
        raise StructureError(f"{found!r} has no cell that {y!r} rules out, so its loss must be 0, not {loss}")
    return found


class _Trial:
    """The outputs met for one example, and the tests of the decoders against them."""

    def __init__(self, structure: Structure, features: JointFeatures, x: Any, y: Any) -> None:
        self.structure, self.features, self.x, self.y = structure, features, x, y
        self.outputs: list[Any] = []
        self.vectors: list[tuple[Any, Floats]] = []
        self.losses: list[float] = []
        self.base = PartStructure if isinstance(structure, PartStructure) else Structure

    def run(self, rng: np.random.Generator, n_trials: int) -> None:
        check_truth_costs_nothing(self.structure, self.x, self.y)
        first, again = self.meet(self.y), self.meet(self.y)
        if not self.same_output(first, again):
            raise StructureError("joint_feature gives different results for the same x and y")
        if overrides(self.structure, self.base, "candidates"):
            listed = [self.meet(y) for y in islice(self.structure.candidates(self.x), _MAX_CANDIDATES)]
            if len(listed) < _MAX_CANDIDATES and not any(self.same_output(first, k) for k in listed):
                raise StructureError(f"the true output {self.y!r} is not among candidates(x)")

        decoded = [(w, self.decode(w)) for w in self.weights(rng, n_trials)]
        if self.structure.exact:
            for decoder in ("plain", "margin", "slack"):
                for w, found in decoded:
                    if decoder in found:
                        self.check_best(decoder, w, found[decoder], decoded)
        else:
            for w, _ in decoded:
                self.check_bound(w)

    def meet(self, y_hat: Any) -> int:
        try:
            self.vectors.append(self.features.index(self.structure.joint_feature(self.x, y_hat)))
        except (TypeError, IndexError, KeyError, AttributeError) as error:
            error.add_note(f"the output was {y_hat!r:.200}; a decoder must return one like {self.y!r:.200}")
            raise
        self.losses.append(checked_loss(self.structure, self.x, self.y, y_hat))
        self.outputs.append(y_hat)
        return len(self.outputs) - 1

    def same_output(self, j: int, k: int) -> bool:
        same_phi = np.allclose(self.features.dense(*self.vectors[j]), self.features.dense(*self.vectors[k]))
        return same_phi and math.isclose(self.losses[j], self.losses[k], abs_tol=1e-12)

    def weights(self, rng: np.random.Generator, n_trials: int) -> Iterator[Floats]:
        """Nearby weights give nearby outputs, which are the strongest rivals."""
        for scale in _SCALES * n_trials:
            w = scale * rng.normal(size=len(self.features))
            yield w
            yield w + 0.3 * scale * rng.normal(size=len(w))

    def decode(self, vector: Floats) -> dict[str, int]:
        structure, x, y, w = self.structure, self.x, self.y, self.features.as_given(vector)
        found = {"plain": structure.argmax(x, w), "margin": structure.loss_augmented_argmax(x, y, w)}
        slack_decoder = "slack_rescaled_decode" if self.base is PartStructure else "slack_rescaled_argmax"
        if overrides(structure, self.base, slack_decoder):
            found["slack"] = structure.slack_rescaled_argmax(x, y, w)
        return {decoder: self.meet(y_hat) for decoder, y_hat in found.items()}

    def values(self, decoder: str, w: Floats) -> Floats:
        """Return what a decoder should maximise, for every output met."""
        w = np.pad(w, (0, len(self.features) - len(w)))
        scores = np.array([values @ w[columns] for columns, values in self.vectors])
        if decoder == "plain":
            return scores
        return np.array([hinge(loss, score - scores[0], decoder) for loss, score in zip(self.losses, scores)])

    def beaten_by(self, decoder: str, w: Floats, found: int) -> int | None:
        values = self.values(decoder, w)
        return int(values.argmax()) if values.max() - values[found] > 1e-7 * np.abs(values).max() else None

    def check_best(self, decoder: str, w: Floats, found: int, decoded: list[Any]) -> None:
        if (rival := self.beaten_by(decoder, w, found)) is None:
            return
        name = {"plain": "argmax", "margin": "loss_augmented_argmax", "slack": "slack_rescaled_argmax"}[decoder]
        if self.base is PartStructure:
            name = name.replace("argmax", "decode")
        if decoder == "plain":
            fault = "disagrees with " + ("cells" if self.base is PartStructure else "joint_feature")
        elif all(self.beaten_by("plain", each, outputs[decoder]) is None for each, outputs in decoded):
            fault = "ignores the loss"
        else:
            fault = "does not maximise the loss and the score together"
        values = self.values(decoder, w)
        raise StructureError(
            f"{name} {fault}: it returned {self.outputs[found]!r}, worth {values[found]:.6g}, but "
            f"{self.outputs[rival]!r} is worth {values[rival]:.6g}. If it is approximate by design, set "
            "exact = False"
        )

    def check_bound(self, w: Floats) -> None:
        bound = self.structure.loss_augmented_bound(self.x, self.y, self.features.as_given(w))
        values = self.values("plain", w) + self.losses
        if values.max() - bound > 1e-7 * np.abs(values).max():
            raise StructureError(
                f"loss_augmented_bound is {bound:.6g}, but {self.outputs[values.argmax()]!r} "
                f"is worth {values.max():.6g}"
            )
