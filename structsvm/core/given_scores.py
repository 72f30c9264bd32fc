"""Decoding and the hinge when the scores of the cells are given, and there are no features or weights."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from structsvm.arrays import Floats, len_of
from structsvm.core.adapters import Adapter, WholeVectors, adapted
from structsvm.core.batches import Batch, TrainingBatch
from structsvm.core.encoding import for_each, inputs_of, packed_cells, row_counts
from structsvm.core.parts import PartStructure, search_each
from structsvm.core.problem import loss_tables
from structsvm.core.restrictions import Restrictions
from structsvm.core.structure import overrides
from structsvm.weights.cells import CellVectors
from structsvm.weights.space import Rows


@dataclasses.dataclass(kw_only=True)
class _Given(TrainingBatch):
    """Its `weights` are the tables of scores themselves."""

    def _unmasked(self, weights: Any) -> list[Floats]:
        return [table.copy() for table in weights]


class GivenScores:
    """A batch of examples. Its methods take a table for each block: all the examples' rows, or one that they share."""

    def __init__(
        self, structure: Any, X: Sequence[Any], Y: Any = None, restrictions: Restrictions | None = None
    ) -> None:
        if isinstance(own := adapted(structure), WholeVectors):
            raise TypeError(f"{type(structure).__name__} has no cells to score: write it as a PartStructure")
        self._structure: PartStructure = structure
        self._batched = not isinstance(own, Adapter) and overrides(structure, PartStructure, "decode_batch")
        rows, truth, notes = structure.encode_shapes(X, Y)
        rows, more = [Rows(None, starts) for _, starts in rows], {"Y": Y, "space": None, "truth": truth}
        self.batch = _Given(structure.sized_blocks(), X, rows, np.arange(len_of(X)), 0, notes or {}, **more)
        self._own = own
        structure.masked(self.batch, restrictions)

    def best(self, scores: list[Floats]) -> Sequence[Any]:
        """Return each example's best output."""
        if self._batched or isinstance(self._own, Adapter):
            return self._own.predict_batch(self.batch, scores)
        return self._each(self.batch, self.batch.scores(scores))

    def violations(self, scores: list[Floats]) -> tuple[CellVectors, Floats]:
        """Return each example's most violated cells less those of its truth, and their loss."""
        structure, batch = self._structure, self.batch
        if (completions := self._own.batch_completions(batch)) is not None:
            batch.completions = batch.checked_tables(completions, "batch_completions")
            batch.truth = self._completed(scores)
        if self._batched:
            batch.losses = loss_tables(structure, batch)
            batch.truth_totals = batch.totals(batch.checked_cells(batch.truth, "encode_batch"), batch.losses)
            cells, losses, _ = PartStructure.search_batch(structure, batch, scores, "margin")  # type: ignore[arg-type]
        else:
            (cells, losses, _), _ = search_each(structure, batch, scores, "margin")  # type: ignore[arg-type]
        for example in np.flatnonzero(sum(batch.totals(batch.truth, tables) for tables in batch.masks)):
            raise ValueError(f"example {example}: the true output has a forbidden cell")
        return cells.minus(batch.truth, batch.examples), losses

    def _completed(self, scores: list[Floats]) -> CellVectors:
        structure, batch = self._structure, self.batch
        if not any(table is not None for table in batch.completions or ()):
            raise ValueError(f"{type(structure).__name__} cannot complete a partial truth from given scores")
        scores = batch.plus(batch.scores(scores), batch.completions or ())
        if self._batched:
            return structure.decode_batch(batch, scores)
        outputs, widths = self._each(batch, scores), [block.n_columns for block in batch.blocks]
        listed = [list(structure.cells(x, y)) for x, y in zip(inputs_of(batch.X), outputs)]
        return packed_cells(listed, outputs, row_counts(batch.rows), widths)

    def _each(self, batch: Batch, scores: list[Floats]) -> list[Any]:
        return for_each(self._structure.decode, range(len(batch)), inputs_of(batch.X), batch.each(scores))
