"""The true outputs of a batch: checking them, naming their nodes and weighing their losses."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from structsvm.arrays import Floats, Ints, Label, Output, owners
from structsvm.core.batches import Batch, CellTable, Tables, TrainingBatch, Truth, by_rows
from structsvm.core.structure import StructureError
from structsvm.weights.blocks import Rows
from structsvm.weights.cells import CellVectors, unpack
from structsvm.weights.space import Space


def training_batch(batch: Batch, Y: Sequence[Output], space: Space, truth: Truth) -> TrainingBatch:
    """The result has no features, as the space has its own copy of them."""
    rows = [Rows(None, starts) for _, starts in batch.rows]
    return TrainingBatch(
        batch.blocks,
        batch.X,
        rows,
        batch.examples,
        notes=batch.notes,
        masks=batch.masks,
        Y=Y,
        space=space,
        truth=truth.cells,
        losses=truth.losses,
        completions=truth.ruled_out,
    )


def check_truth_is_allowed(batch: TrainingBatch) -> None:
    for tables in batch.masks:
        forbidden = np.flatnonzero(batch.totals(batch.truth, tables))
        if len(forbidden):
            raise StructureError(f"example {forbidden[0]}: the true output has a forbidden cell")


def true_cells(batch: Batch, truth: CellVectors) -> tuple[Ints, Ints]:
    """Return the row, among all of block 0, and the column of each true cell there."""
    blocks, rows, columns = unpack(truth.keys)
    rows = rows + batch.starts(0)[owners(truth.starts)]
    return rows[blocks == 0], columns[blocks == 0]


def true_columns(batch: TrainingBatch) -> list[list[Label]]:
    """Return the one column that the truth has in each row of block 0, by its name if it has one; or else None."""
    starts, table = batch.starts(0), batch.completions[0] if batch.completions else None
    if batch.completions is None:
        rows, columns = true_cells(batch, batch.truth)
    else:
        rows, columns = np.nonzero(batch.expanded([table])[0] == 0)
    alone = np.bincount(rows, minlength=starts[-1])[rows] == 1
    names = batch.blocks[0].columns.keys
    labels: list[Label] = [None] * starts[-1]
    for row, column in zip(rows[alone].tolist(), columns[alone].tolist()):
        labels[row] = column if names is None else names[column]
    return [labels[first:last] for first, last in pairwise(starts.tolist())]


def weighted_losses(batch: TrainingBatch, weights: Sequence[Floats]) -> Tables:
    """Scale the losses of block 0, in which each node of an example has an equal run of the cells."""
    table, *others = batch.losses
    assert table is not None
    n_nodes, n_rows = np.array(list(map(len, weights))), batch.lengths(0)
    flat = np.concatenate([np.empty(0), *weights])
    if (n_nodes > n_rows).any():  # several nodes share a row
        whole = batch.expanded(batch.losses)[0]
        cells_per_node = n_rows * whole.shape[1] // np.maximum(n_nodes, 1)
        return [by_rows(whole * flat.repeat(cells_per_node.repeat(n_nodes)).reshape(whole.shape)), *others]
    scales = flat.repeat((n_rows // np.maximum(n_nodes, 1)).repeat(n_nodes))
    which = np.zeros(len(scales), np.int64) if table.which is None else table.which
    distinct, index = np.unique(which + 1j * scales, return_inverse=True)
    return [CellTable(table.values[distinct.real.astype(np.int64)] * distinct.imag[:, None], index), *others]
