"""Decoding and the hinge when the scores of the cells are given, and there are no features or weights."""

import contextlib
from collections.abc import Sequence
from typing import cast

from structsvm.arrays import Floats, Input, Output
from structsvm.core.batches import has_any
from structsvm.core.decoders import decoder_of, has_cells
from structsvm.core.encoding import batch_cells, masked, outline_of
from structsvm.core.learning import count_alone
from structsvm.core.parts import PartStructure, decodes_batches, search_each
from structsvm.core.restrictions import Restrictions
from structsvm.core.structure import implements
from structsvm.core.truths import check_truth_is_allowed, training_batch
from structsvm.weights.cells import CellVectors
from structsvm.weights.scorers import GivenScores
from structsvm.weights.space import Space


class ScoredBatch:
    """A batch of examples. Its methods take a table for each block: all the examples' rows, or one that they share."""

    def __init__(
        self,
        structure: PartStructure,
        X: Sequence[Input],
        Y: Sequence[Output] | None = None,
        restrictions: Restrictions | None = None,
    ) -> None:
        self._decoder = decoder_of(structure)
        if not has_cells(structure):
            raise TypeError(f"{type(structure).__name__} has no cells to score: write it as a PartStructure")
        _initialise_if_new(structure, X, Y)
        self._Y = Y
        self.batch = masked(structure, outline_of(structure, X), restrictions or Restrictions())

    def best(self, scores: list[Floats]) -> Sequence[Output]:
        """Return each example's best output."""
        return self._decoder.predict(self.batch, GivenScores(scores))

    def violations(self, scores: list[Floats]) -> tuple[CellVectors, Floats]:
        """Return each example's most violated cells less those of its truth, and their loss."""
        assert self._Y is not None
        decoder, structure = self._decoder, self._decoder.structure
        given = cast(Floats, GivenScores(scores))  # a batch takes a scorer in place of weights
        batch = training_batch(self.batch, self._Y, cast(Space, None), decoder.truth(self.batch, self._Y))
        if batch.completions is not None:
            if not has_any(batch.completions):
                raise ValueError(f"{decoder.name} cannot complete a partial truth from given scores")
            batch.truth = decoder.complete(batch, given)
        check_truth_is_allowed(batch)
        batch.truth_totals = batch.totals(batch.truth, batch.losses)
        if not decoder.searches_tables(batch):
            (cells, losses, _), _ = search_each(structure, batch, given, structure.loss_augmented_decode)
        elif decodes_batches(structure):
            cells, losses, _ = PartStructure.search_batch(structure, batch, given, "margin")
        else:
            cells = batch_cells(structure, batch, self.best(batch.plus(batch.scores(given), batch.losses)))
            losses = batch.loss_of(cells)
        return cells.minus(batch.truth, batch.examples), losses


def _initialise_if_new(structure: PartStructure, X: Sequence[Input], Y: Sequence[Output] | None) -> None:
    """A structure that has yet to learn its labels learns them from this batch."""
    with contextlib.suppress(AttributeError):
        structure.blocks()
        return
    try:
        if not implements(structure, "initialize"):
            count_alone(structure, X, () if Y is None else Y)
        elif Y is not None:
            structure.initialize(X, Y)
        structure.blocks()
    except (AttributeError, ValueError):
        if Y is not None:
            raise
        name = type(structure).__name__
        raise ValueError(f"{name} has no labels yet: give it labels, or call its initialize(X, Y) first") from None
