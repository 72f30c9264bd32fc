"""From what a structure says of one example at a time to the arrays of a data set."""

import struct
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from structsvm.arrays import Floats, Ints, len_of, offsets, owners, piece_at
from structsvm.core.batches import Batch, CellTable, Tables
from structsvm.core.structure import StructureError, about_example
from structsvm.features.encoder import FeatureEncoder, Features
from structsvm.features.numeric import stack_matrices
from structsvm.weights.cells import CellVectors, pack, unpack
from structsvm.weights.space import Block, Rows


def for_each(function: Callable[..., Any], numbers: Sequence[int], *arguments: Any) -> list[Any]:
    """Call a structure's method on each example, and name the example in any error."""
    results: list[Any] = []
    with about_example(lambda: numbers[len(results)]):
        for items in zip(*arguments):
            results.append(function(*items))
    return results


def inputs_of(X: Any, examples: Sequence[int] | None = None) -> Iterator[Any]:
    """Yield `X[i]` for some positions, or for all. scipy's own indexing would take longer than a whole fit."""
    examples = range(len_of(X)) if examples is None else examples
    if not sparse.issparse(X) or not len(examples) or (template := X[examples[0]]).format != "csr":
        yield from (X[example] for example in examples)
        return
    for example in examples:
        row, (first, last) = object.__new__(type(template)), X.indptr[example : example + 2].tolist()
        row.__dict__.update(vars(template))
        row.data, row.indices = X.data[first:last].copy(), X.indices[first:last].copy()
        row.indptr = np.array([0, last - first], row.indices.dtype)
        yield row


def learnt_features(blocks: Sequence[Block]) -> dict[int, Features]:
    """Check a structure's blocks. Return those whose features are learnt from the training set."""
    for block in blocks:
        learnt = isinstance(block, Block) and isinstance(block.n_features, Features | None)
        if not isinstance(block, Block) or not all(isinstance(n, Integral) and int(n) > 0 for n in block[1 + learnt :]):
            raise StructureError(f"expected Block(name, n_features, n_columns) with positive sizes: {block!r}")
    return {index: size or Features() for index, (_, size, _) in enumerate(blocks) if not isinstance(size, Integral)}


def checked_features(blocks: Sequence[Block], features: Any) -> list[Any]:
    """Return the result of `part_features`, with each matrix as wide as a block of a stated size."""
    if len(features := list(features)) != len(blocks):
        raise StructureError(f"part_features returned {len(features)} matrices for {len(blocks)} blocks")
    for index, ((name, width, _), matrix) in enumerate(zip(blocks, features)):
        if hasattr(matrix, "tocsr") and matrix.ndim == 1:
            features[index] = matrix = matrix.reshape(1, -1)
        if width is None or type(width) is Features:
            continue
        matrix = matrix if hasattr(matrix, "tocsr") else np.asarray(matrix)
        features[index] = matrix = np.empty((0, width)) if matrix.shape == (0,) else matrix
        if matrix.shape[1:] != (width,):
            hint = "; for named features, give the block None as its number of features" * (matrix.dtype.kind in "OU")
            raise StructureError(f"block {name!r} needs rows of {width} features, got shape {matrix.shape}{hint}")
    return features


def stacked_features(structure: Any, X: Sequence[Any], learn: bool, first: int) -> list[Rows]:
    """Return each block's rows. With `learn`, the structure gets its `feature_encoders_`."""
    learnt, blocks, rows = learnt_features(structure.blocks()), structure.blocks(), []
    if learn and learnt:
        structure.feature_encoders_ = {}
    for index, (block, matrices) in enumerate(zip(blocks, features_by_block(structure, X, first))):
        try:
            if index not in learnt:
                rows.append(stack_matrices(matrices, block.n_features, False, first))
            elif learn:
                structure.feature_encoders_[index], encoded = FeatureEncoder.learn(matrices, learnt[index])
                rows.append(encoded)
            else:
                rows.append(structure.feature_encoders_[index].encode(matrices, first))
        except ValueError as error:
            raise StructureError(f"{error} (from part_features, in block {block.name!r})") from None
        matrix = rows[index].matrix
        if index and isinstance(matrix, np.ndarray) and matrix.shape[1] == 1 and (matrix == 1).all():
            rows[index] = Rows(None, rows[index].starts)  # scored once for a batch; a kernel needs block 0's matrix
    return rows


def features_by_block(structure: Any, X: Sequence[Any], first: int = 0) -> list[list[Any]]:
    blocks, numbers = structure.blocks(), range(first, first + len_of(X))
    features = for_each(lambda x: checked_features(blocks, structure.part_features(x)), numbers, inputs_of(X))
    return [[each[block] for each in features] for block in range(len(blocks))]


def packed_cells(
    listed: Sequence[Any], outputs: Sequence[Any], n_rows: Ints, widths: Sequence[int], numbers: Sequence[int] = ()
) -> CellVectors:
    """Check and pack the results of `cells` for some outputs. `n_rows` is (outputs, blocks)."""
    starts, cells = offsets(list(map(len, listed))), list(chain.from_iterable(listed))
    try:
        table = _as_table(cells)
    except (TypeError, ValueError, OverflowError, struct.error):
        position = next(index for index, cell in enumerate(cells) if not _is_cell(cell))
        fault = f"a cell must be numbers: (block, row, column[, coefficient]), got {cells[position]!r}"
    else:
        places = np.where(np.isfinite(table), table, -1)[:, :3].clip(-1, 2.0**62).astype(np.int64)
        blocks, rows, columns = places.T
        valid: Any = ((places == table[:, :3]) & (places >= 0)).all(axis=1) & (blocks < len(widths))
        valid &= (rows < n_rows[owners(starts), blocks * valid]) & (columns < np.take(widths, blocks * valid))
        coefs = table[:, 3].copy() if table.shape[1] == 4 else np.ones(len(table))
        if (valid := valid & np.isfinite(coefs)).all():
            return CellVectors(starts, pack(blocks, rows, columns), coefs)
        item, _ = piece_at(starts, position := int(valid.argmin()))
        fault = (
            f"cell {tuple(cells[position])} of output {outputs[item]!r} is not a whole-numbered place with a finite "
            f"coefficient in blocks whose (rows, columns) are {np.column_stack([n_rows[item], widths]).tolist()}"
        )
    raise StructureError(f"example {numbers[piece_at(starts, position)[0]]}: {fault}" if len(numbers) else fault)


def _as_table(cells: list[Any]) -> Floats:
    if (sizes := set(map(len, cells))) - {3, 4}:
        raise ValueError
    cells = [(*cell, 1.0)[:4] for cell in cells] if len(sizes) > 1 else cells
    width = max(sizes, default=3)  # `struct` reads a mix of Python's and NumPy's numbers twice as fast as NumPy does
    return np.frombuffer(struct.pack(f"{len(cells) * width}d", *chain.from_iterable(cells))).reshape(-1, width)


def _is_cell(cell: Any) -> bool:
    try:
        return bool(len(_as_table([cell])))
    except (TypeError, ValueError, OverflowError, struct.error):
        return False


def cells_of(structure: Any, x: Any, y: Any, shapes: Sequence[tuple[int, ...]]) -> list[tuple[int, int, int, float]]:
    """Return one output's cells, checked against the blocks' shapes, each with its coefficient."""
    n_rows, widths = zip(*shapes)
    _, keys, coefs = packed_cells([list(structure.cells(x, y))], [y], np.array([n_rows]), widths)
    return list(zip(*(each.tolist() for each in unpack(keys)), coefs.tolist()))


def checked_table(table: Any, shape: tuple[int, ...], method: str, block: Block) -> Floats:
    """Return one of the tables of `cell_losses`, or a mask as 0 and minus infinity."""
    try:
        values = np.asarray(table, np.float64)
        values = values if values.shape == shape else np.broadcast_to(values, shape)
    except (TypeError, ValueError):
        got = getattr(table, "shape", type(table).__name__)
        raise StructureError(f"{method} must give block {block.name!r} a table of shape {shape}, got {got}") from None
    if method != "cell_losses":
        if not ((values == 0) | (values == 1) | (values == -np.inf)).all():
            raise StructureError(f"{method} must give block {block.name!r} True where a cell is forbidden")
        return np.where(values != 0, -np.inf, 0.0)
    if not np.isfinite(values).all():
        raise StructureError(f"cell_losses gave block {block.name!r} a NaN or infinite loss")
    return values


def tables_of(structure: Any, method: str, shapes: Sequence[tuple[int, ...]], *arguments: Any) -> list[Floats | None]:
    """Return the checked result of `cell_losses` or `forbidden_cells` for one example."""
    if (tables := getattr(structure, method)(*arguments)) is None:
        return [None] * len(shapes)
    if not isinstance(tables, list | tuple) or len(tables) != len(shapes):
        raise StructureError(f"{method} must return a list with a table or None for each of the {len(shapes)} blocks")
    return [
        None if table is None else checked_table(table, shape, method, block)
        for table, shape, block in zip(tables, shapes, structure.blocks())
    ]


def stacked_tables(structure: Any, method: str, batch: Batch, *more: Sequence[Any]) -> Tables:
    """Join the results of `cell_losses` or `forbidden_cells` over a data set. Equal rows are kept once."""
    widths, n_rows = [block.n_columns for block in batch.blocks], row_counts(batch.rows).tolist()
    distinct: list[dict[bytes, int]] = [{bytes(8 * width): 0} for width in widths]

    def index(sizes: list[int], *arguments: Any) -> list[list[int]]:
        tables = tables_of(structure, method, list(zip(sizes, widths)), *arguments)
        return [
            [0] * size if table is None else [seen.setdefault(row.tobytes(), len(seen)) for row in table]
            for table, size, seen in zip(tables, sizes, distinct)
        ]

    indices, tables = for_each(index, batch.numbers.tolist(), n_rows, inputs_of(batch.X), *more), []
    for block, seen in enumerate(distinct):
        values = np.frombuffer(bytearray().join(seen)).reshape(len(seen), -1)
        places = np.fromiter(chain.from_iterable(each[block] for each in indices), np.int64)
        shared = len(seen) == 2 and places.all()
        tables.append(None if len(seen) == 1 else CellTable(values[1:]) if shared else CellTable(values, places))
    return tables


def row_counts(rows: Sequence[Rows]) -> Ints:
    """Return the (examples, blocks) numbers of rows."""
    return np.column_stack([np.diff(starts) for _, starts in rows])
