"""A structure bound to a training set: all that a solver sees."""

import dataclasses
import math
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from structsvm.arrays import Array, Floats, Input, Ints, Label, Output
from structsvm.core.batches import Batch, Outputs, TrainingBatch, Traits, Truth, has_any
from structsvm.core.decoders import Decoder, OneByOne
from structsvm.core.encoding import sized_blocks
from structsvm.core.examples import for_each, inputs_of
from structsvm.core.parameters import attributes_of, digest, quick_digest
from structsvm.core.parts import PartStructure, losses_in_tables, plus_tables, scores_of
from structsvm.core.polytopes import CappedSimplex, Simplices
from structsvm.core.stretches import stretches
from structsvm.core.structure import StructureError, checked_loss, implements
from structsvm.core.truths import check_truth_is_allowed, training_batch, true_columns, weighted_losses
from structsvm.weights.blocks import n_weights
from structsvm.weights.cells import CellVectors
from structsvm.weights.penalty import Penalty
from structsvm.weights.space import Space

LAST_FIT = "for the last convex fit"
_CHECKED_LOSSES = 8  # examples on which a structure's `loss` is compared with its tables


class Constraints(NamedTuple):
    """Constraint j says: `slack of examples[j] >= losses[j] + w . vectors[j]`."""

    examples: Ints
    vectors: CellVectors
    losses: Floats
    bounds: Floats | None = None  # inexact decoders only: upper bounds on the slack

    def take(self, which: Ints) -> "Constraints":
        return Constraints(self.examples[which], self.vectors.take(which), self.losses[which])


class Fingerprint(NamedTuple):
    """What changes when a problem's outputs, features or losses do. The name is None if they cannot be hashed."""

    name: str | None
    witnesses: Mapping[int, Any]


class Problem:
    """The features and true outputs of a training set, and the decoder over them. It has the attributes of `Traits`.

    `with_kernel` may replace the space by another over the same rows. Before it is solved, `weigh`, `penalise` and
    `use_space` may change it. The first two can clear `polytope`, and so change the algorithm.
    """

    polytope: Simplices | CappedSimplex | None
    least_loss: float | None
    rescales_slack: bool
    has_marginals: bool

    def __init__(
        self, decoder: Decoder, batch: Batch, Y: Sequence[Output], with_kernel: Callable[[Space], Space] | None = None
    ) -> None:
        self.decoder = decoder
        self.exact = bool(decoder.structure.exact)
        self.penalty = Penalty()
        truth = decoder.truth(batch, Y)
        space = decoder.space(batch)
        if space.n_examples != len(Y):
            raise StructureError(f"batch_features must give the rows of all {len(Y)} examples")
        self.space = space if with_kernel is None else with_kernel(space)
        self._whole = training_batch(batch, Y, self.space, truth)
        #: Whether some truth is only partly known, and whether the structure has guessed the rest.
        self.latent, self.guessed = truth.ruled_out is not None, truth.guesses is not None
        self._set_truth(self._first_completion(truth) if self.latent else truth.cells)
        self._take_traits(decoder.traits(self._whole))
        check_truth_is_allowed(self._whole)
        self._stated = truth._replace(guesses=None)  # the guesses hold on to the features
        self._weights_mark: list[Floats] = []
        if not self.latent and decoder.searches_tables(self._whole):
            self._check_losses()

    @property
    def truth(self) -> CellVectors:
        return self._whole.truth

    @property
    def weighs_examples(self) -> bool:
        """Whether a class's weight multiplies the C of its examples, and not the loss of its nodes."""
        return self._stated.flat

    @property
    def weighs_nodes(self) -> bool:
        """Whether the loss of single nodes can be weighed."""
        if self._stated.weigh is not None:
            return True
        table, *others = self._whole.losses or [None]
        return self.decoder.searches_tables(self._whole) and table is not None and not has_any(others)

    def node_labels(self) -> Sequence[Sequence[Label]]:
        """Return the true label of each example's nodes, with None for an unknown one."""
        if self._stated.node_labels is not None:
            return self._stated.node_labels()
        return true_columns(self._whole)

    def weigh(self, weights: Sequence[Floats]) -> None:
        """Multiply the loss of each node of each example by a weight."""
        flat = np.concatenate([np.empty(0), *weights])
        if self._stated.weigh is not None:
            self._stated.weigh(weights)
        else:
            self._whole.losses = weighted_losses(self._whole, weights)
            self._set_truth(self.truth)
        if self._stated.weigh is not None or isinstance(self.decoder, OneByOne):  # no table in the name has them
            self._weights_mark = [flat]
        shape = self.polytope
        if isinstance(shape, Simplices) and len(shape.ends):  # a flat one bounds its slacks without the tables
            self.polytope = shape._replace(loss_weights=shape.loss_weights * flat)
        else:
            self.polytope = None
        self.least_loss = None
        self.rescales_slack &= implements(self.decoder.structure, "search_batch")  # the others ask for the plain loss
        self.has_marginals &= not implements(self.decoder.structure, "loss_augmented_marginals")

    def penalise(self, penalty: Penalty) -> None:
        """Only working sets can take another penalty, so there is then no polytope to step on."""
        self.penalty = penalty
        if not penalty.is_plain:
            self.polytope = None

    def use_space(self, space: Space) -> None:
        """Take another space over the same rows."""
        self.space = self._whole.space = space

    def complete(self, weights: Floats) -> Ints:
        """Give each example the best completion of its truth, if that is better. Return those that changed."""
        weights, every = self.space.readable(weights), self._whole.examples
        found = self._completed(weights)
        better = self.space.score(weights, every, found.minus(self.truth, every)) > 1e-9
        self.take_truth(CellVectors.joined([self.truth, found]).take(every + len(every) * better))
        return np.flatnonzero(better)

    def take_truth(self, truth: CellVectors) -> None:
        """Take other completions of the truths."""
        self._set_truth(truth)
        if isinstance(self.polytope, Simplices):
            now = cast(Simplices, self.decoder.traits(self._whole).polytope)
            self.polytope = self.polytope._replace(truth=now.truth)

    def losses_of(self, examples: Ints, vectors: CellVectors) -> Floats:
        """Return the loss of each difference from a truth; minus infinity if it has a forbidden cell."""
        batch = self._batch(examples)
        return np.sum([batch.totals(vectors, tables) for tables in (batch.losses, *batch.masks)], axis=0)

    def search(self, examples: Ints, weights: Floats, rescaling: str) -> Outputs:
        """Run the loss-augmented decoder."""
        cells, losses, bounds = self.decoder.search(self._batch(examples), weights, rescaling)
        valid = (losses >= -1e-9) & (losses < np.inf)
        if not valid.all():
            j = valid.argmin()
            raise StructureError(f"example {examples[j]}: an output has the loss {losses[j]}; it must be at least 0")
        return Outputs(cells, losses + self.offset, bounds)

    def separate(self, examples: Ints, weights: Floats, rescaling: str, completing: bool = False) -> Constraints:
        """Return the most violated constraint of each example. With `completing`, against its best completion."""
        cells, losses, bounds = self.search(examples, self.space.readable(weights), rescaling)
        if completing:
            truth = self.decoder.complete(self._batch(examples), self.space.readable(weights))
            return Constraints(examples, cells.minus(truth, np.arange(len(examples))), losses)
        vectors = cells.minus(self.truth, examples)
        if rescaling == "slack":
            vectors = vectors.scaled(losses)
        if bounds is not None:
            bounds = bounds - self.space.score(weights, examples, self.truth.take(examples))
        return Constraints(examples, vectors, losses, bounds)

    def in_stretches(self, constraints: Constraints) -> Constraints:
        """Cut constraints under margin rescaling into stretches of wrong labels, if there is a `markov_order`."""
        if self.markov_order is None:
            return constraints
        owners, vectors = stretches(constraints.vectors, self._most_rows, self.markov_order)
        batch = self._batch(constraints.examples[owners])
        return Constraints(batch.examples, vectors, batch.totals(vectors, batch.losses))

    def slack_bounds(self, weights: Floats, messages: Floats) -> Floats:
        """Bound every example's slack from above, on the local polytope; exactly if the certificate is "exact"."""
        if self._bound_slacks is not None:
            return self._bound_slacks(self._whole, weights, messages)
        _, vectors, losses, _ = self.separate(self._whole.examples, weights, "margin")
        return losses + self.space.score(weights, self._whole.examples, vectors)

    def gibbs(self, example: int, scores: list[Floats], loss_scale: float) -> tuple[list[Floats], float]:
        """Return each cell's expected coefficient, and the expected loss, under `p ~ exp(score + loss_scale * loss)`.

        The scores and the result have a (rows, columns) table per block.
        """
        batch, scores = self._batch(np.array([example])), [table.copy() for table in scores]
        for tables in batch.masks:
            scores = batch.plus(scores, tables)
        return self.decoder.under_loss(batch, scores, loss_scale)

    def check_costs(self, costs: Floats) -> None:
        """Refuse values of `C * sample_weight` that make no sense for this problem."""
        if self.offset and (costs != 1).any():
            name = self.decoder.name
            raise ValueError(f"{name} needs C=1 and no sample_weight; to weigh the points, pass x = (points, weights)")

    def fingerprint(self) -> Fingerprint:
        witnesses = self.decoder.witnesses()
        if self._signature is not None:
            return Fingerprint(self._name(self._signature), witnesses)
        return Fingerprint(f"{self._name(())} {self._digests}" if all(self._digests) else None, witnesses)

    def matches(self, earlier: Fingerprint) -> bool:
        """Say whether the dual solution of an earlier problem is one of this problem."""
        mine = self.fingerprint().name
        if mine is None or earlier.name is None or not same_name(earlier.name, mine):
            return False
        return self.decoder.confirms(self._whole, earlier.witnesses)

    def checkpoint_name(self) -> str:
        """Return a name for the problem that is the same in every process. Call this before a fit."""
        if self._signature is not None:
            return self._name(self._signature)
        # Code cannot be hashed, so it is judged by what it finds under some fixed weights.
        every = self._whole.examples
        weights = self.space.combine(every, self.truth, np.random.default_rng(0).normal(size=len(every)) / len(every))
        batches = np.array_split(every, math.ceil(len(every) / self.batch_size))
        found = [self.search(some, self.space.readable(weights), "margin") for some in batches]
        return self._name(()) + f" {_checksum(array for cells, losses, _ in found for array in (*cells, losses))}"

    def _set_truth(self, truth: CellVectors) -> None:
        self._whole.truth = truth
        self._whole.truth_totals = self._whole.totals(truth, self._whole.losses)

    def _take_traits(self, traits: Traits) -> None:
        if traits.polytope is not None and not traits.polytope.fit(self.space):
            raise StructureError("batch_traits gave a polytope that does not fit the blocks")
        self.batch_size = traits.batch_size
        self.sweeps_per_pass = traits.sweeps_per_pass
        self.slow_decoder = traits.slow_decoder
        self.concurrent = traits.concurrent
        self.certificate = f"{traits.certificate}, {LAST_FIT}" if self.latent else traits.certificate
        self.rescales_slack = traits.rescales_slack and not self.latent
        self.has_marginals = traits.has_marginals
        self.polytope = traits.polytope
        self.least_loss = traits.least_loss
        self.offset = traits.offset
        self.markov_order = traits.markov_order
        self._bound_slacks = traits.bound_slacks
        self._signature = traits.signature
        self._most_rows = int(np.diff(self.space.pool.first_row, axis=0).max(initial=0))
        if traits.signature is None:
            structure, whole = self.decoder.structure, self._whole
            of_structure = digest((type(structure).__qualname__, attributes_of(structure)))
            self._digests = of_structure, quick_digest((whole.X, whole.Y))

    def _first_completion(self, truth: Truth) -> CellVectors:
        self._whole.masks.append(self._whole.checked_tables(truth.guesses and truth.guesses(), "batch_truth"))
        completed = self._completed(self.space.zeros())
        self._whole.masks.pop()
        return completed

    def _completed(self, weights: Floats) -> CellVectors:
        batches = map(self._batch, np.array_split(self._whole.examples, math.ceil(len(self._whole) / 64)))
        return CellVectors.joined([self.decoder.complete(batch, weights) for batch in batches])

    def _batch(self, examples: Ints) -> TrainingBatch:
        return dataclasses.replace(self._whole, examples=examples)

    def _name(self, signature: Sequence[Array]) -> str:
        """Return checksums of the features and the truths, then a bar, then one of the losses and the masks."""
        whole = self._whole
        losses = () if isinstance(self.decoder, OneByOne) else whole.losses  # witnesses stand for those
        tables = [table for each in (losses, *whole.masks) for table in each if table is not None]
        rest = _checksum(array for table in tables for array in table if array is not None)
        sums = [_checksum([array]) for array in (*self.truth, *signature, *self._weights_mark)]
        return f"{self.space.checksum()} {sums} | {self.certificate} {rest}"

    def _check_losses(self) -> None:
        structure, some = self.decoder.structure, range(min(_CHECKED_LOSSES, len(self._whole)))
        if implements(structure, "cell_losses", "loss", "loss_on"):
            for_each(partial(_check_loss, structure), some, inputs_of(self._whole.X, some), self._whole.Y)


def same_name(stored: str, name: str) -> bool:
    """Compare the names of two problems. A stored one with no bar says nothing of the tables."""
    return stored in (name, name.partition(" | ")[0])


def _check_loss(structure: PartStructure, x: Input, y: Output) -> None:
    zeros = scores_of(structure, x, np.zeros(n_weights(sized_blocks(structure))))
    losses = plus_tables(structure, "cell_losses", [np.zeros_like(table) for table in zeros], x, y)
    # Training looks only for outputs of high loss, so it would never meet a negative one.
    checked_loss(structure, x, y, structure.decode(x, list(map(np.subtract, zeros, losses))))
    # It also sees only the tables, so a `loss` that says otherwise would be ignored.
    y_hat = structure.decode(x, list(map(np.add, zeros, losses)))
    stated, found = structure.loss_on(x, y, y_hat), losses_in_tables(structure, [x], [y], [y_hat])
    in_tables = 0.0 if found is None else float(found[0])
    if not math.isclose(stated, in_tables):
        raise StructureError(
            f"{type(structure).__name__}.loss gives {stated} for {y_hat!r}, but the loss of its cells is {in_tables}. "
            "The decoder sees only the latter: state the loss in cell_losses(x, y)"
        )


def _checksum(arrays: Iterable[Array]) -> int:
    checksum = 0
    for array in arrays:
        checksum = zlib.crc32(np.ascontiguousarray(array).data, checksum)
    return checksum
