"""`check_structure`: find the usual mistakes in a structure before they spoil a fit."""

import copy
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, cast

import numpy as np

from structsvm.arrays import Floats, Input, Output
from structsvm.core.decoders import decoder_of
from structsvm.core.dynamic_program import UNDERIVED, DynamicProgram
from structsvm.core.encoding import batch_around, cells_of, places_of, shapes_of, sized_blocks
from structsvm.core.examples import for_each, inputs_of, paired_examples
from structsvm.core.parts import PartStructure, plus_tables, scores_of
from structsvm.core.problem import Problem
from structsvm.core.structure import (
    Structure,
    StructureError,
    about_example,
    check_truth_costs_nothing,
    checked_loss,
    hinge,
    implements,
)
from structsvm.core.whole_vectors import JointFeatures
from structsvm.docstrings import documented
from structsvm.inference import hypergraph
from structsvm.weights.blocks import n_weights

_MAX_CANDIDATES = 500
_RIVALS = 20  # derivations of a recurrence that are compared under each of a few random scores
# Small weights let the loss decide, large ones the score.
_SCALES = (1e-3, 0.1, 1.0, 10.0)


@documented()
def check_structure(
    structure: Structure, X: Sequence[Input], Y: Sequence[Output], n_trials: int = 3, random_state: int | None = 0
) -> None:
    """Raise `StructureError`, naming the example, if the structure's methods disagree.

    Each decoder runs under random weights (`n_trials` at each of four scales, and near each of those). Its
    output must be as good as every rival: the truth, the first 500 candidates if there are any, and all
    that the decoders returned under the other weights. Passing is good evidence, but no proof.

    A recurrence must also derive the truth, derive no output twice, and agree with `cells` and `output`.

    Parameters
    ----------
    structure : Structure
        The structure to check. It is left as it was.
    X : sequence
        Some inputs. Each is decoded about 50 times, so give only a few of a large data set.
    Y : sequence
        Their true outputs.
    n_trials : int
        The number of random weights at each scale.
    random_state : int
        Seeds those weights.
    """
    X, Y = paired_examples(X, Y)
    structure = copy.deepcopy(structure)
    decoder = decoder_of(structure)
    batch = decoder.learn(X, Y)
    features, rng, numbers = JointFeatures(), np.random.default_rng(random_state), range(len(Y))
    outputs = Y
    if isinstance(structure, PartStructure) and implements(structure, "ruled_out_cells"):
        outputs = for_each(partial(_completed, structure), numbers, inputs_of(X), Y)
    if isinstance(structure, DynamicProgram):
        for_each(partial(_check_recurrence, structure, rng), numbers, inputs_of(X), outputs)
        Problem(decoder, batch, Y)  # it checks the loss against its tables
    for index in range(len(Y)):
        with about_example(index):
            y = Y[index]
            _Trial(structure, features, X[index], y).run(y if outputs is Y else outputs[index], rng, n_trials)


def _unweighted_scores(structure: PartStructure, x: Input) -> list[Floats]:
    """Return 0 for each cell, or minus infinity if it is forbidden."""
    return scores_of(structure, x, np.zeros(n_weights(sized_blocks(structure))))


def _completed(structure: PartStructure, x: Input, y: Output) -> Output:
    """Return an output that agrees with a partly known truth, to stand in for it."""
    found = structure.decode(x, plus_tables(structure, "ruled_out_cells", _unweighted_scores(structure, x), x, y))
    if loss := structure.loss_on(x, y, found):
        raise StructureError(f"{found!r} has no cell that {y!r} rules out, so its loss must be 0, not {loss}")
    return found


def _check_recurrence(program: DynamicProgram, rng: np.random.Generator, x: Input, y: Output) -> None:
    """Each output must have one derivation, whose cells are those of `cells`."""
    masks = _unweighted_scores(program, x)
    graph, shapes = program.hypergraph(batch_around(program, x, masks)), shapes_of(masks)

    def counts_of(output: Output) -> Counter[tuple[int, int, int]]:
        counts: Counter[Any] = Counter()
        for block, row, column, coef in cells_of(program, x, output, shapes):
            counts[block, row, column] += cast(int, coef)
        return counts

    truth, only_true = counts_of(y), [np.full(shape, -np.inf) for shape in shapes]
    for block, row, column in truth:
        only_true[block][row, column] = 1.0 + masks[block][row, column]
    found = hypergraph.k_best(graph, only_true, 50 * _RIVALS)
    if len(found) < 50 * _RIVALS and not any(Counter(places_of(keys)) == truth for keys, _ in found):
        raise StructureError(UNDERIVED.format(y))
    for _ in range(3):
        seen = []
        for keys, _ in hypergraph.k_best(graph, [mask + rng.normal(size=mask.shape) for mask in masks], _RIVALS):
            output = program.output(x, places_of(keys))
            counts = counts_of(output)
            if counts in seen:
                raise StructureError(
                    f"the recurrence is ambiguous: it derives {output!r} in more than one way, so marginals and "
                    "k-best would count it more than once"
                )
            if counts != Counter(places_of(keys)):
                raise StructureError(
                    f"the recurrence derives the cells {sorted(places_of(keys))}, and output makes {output!r} of "
                    "them, but cells(x, y) gives that output others: they disagree, or the recurrence is ambiguous"
                )
            seen.append(counts)


class _Trial:
    """The outputs met for one example, and the tests of the decoders against them."""

    def __init__(self, structure: Structure, features: JointFeatures, x: Input, y: Output) -> None:
        self.structure, self.features, self.x, self.y = structure, features, x, y
        self.outputs: list[Any] = []
        self.vectors: list[tuple[Any, Floats]] = []
        self.losses: list[float] = []
        self.base = PartStructure if isinstance(structure, PartStructure) else Structure

    def run(self, right: Output, rng: np.random.Generator, n_trials: int) -> None:
        """`right` is the truth, or an output that agrees with all that is known of it."""
        if right is self.y:
            check_truth_costs_nothing(self.structure, self.x, self.y)
        first, again = self.meet(right), self.meet(right)
        if not self.same_output(first, again):
            raise StructureError("joint_feature gives different results for the same x and y")
        if implements(self.structure, "candidates"):
            listed = [self.meet(y) for y in islice(self.structure.candidates(self.x), _MAX_CANDIDATES)]
            if len(listed) < _MAX_CANDIDATES and not any(self.same_output(first, k) for k in listed):
                raise StructureError(f"the true output {right!r} is not among candidates(x)")

        decoded = [(w, self.decode(w)) for w in self.weights(rng, n_trials)]
        if self.structure.exact:
            for decoder in ("plain", "margin", "slack"):
                for w, found in decoded:
                    if decoder in found:
                        self.check_best(decoder, w, found[decoder], decoded)
        else:
            for w, _ in decoded:
                self.check_bound(w)

    def meet(self, y_hat: Output) -> int:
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
        if implements(structure, slack_decoder):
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
