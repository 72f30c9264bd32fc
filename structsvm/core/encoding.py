"""From what a structure says of one example at a time to the arrays of a data set."""

import contextlib
import math
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from numbers import Integral
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from structsvm.arrays import Floats, Input, Ints, Matrix, Output, len_of, offsets, owners, piece_at, writable
from structsvm.compiled import compiled
from structsvm.core.batches import Batch, CellTable, Encoded, Tables, Truth
from structsvm.core.examples import for_each, inputs_of
from structsvm.core.restrictions import Restrictions
from structsvm.core.structure import StructureError, implements
from structsvm.features.encoder import Features
from structsvm.features.inputs import row_starts
from structsvm.features.numeric import stack_matrices
from structsvm.weights.axes import Axis, Numbered, Tally
from structsvm.weights.blocks import Block, Rows
from structsvm.weights.cells import CellVectors, pack, unpack

Shapes = Sequence[tuple[int, ...]]
Cell = tuple[int, int, int, float]
_FEW_ROWS = 16


class Parts(Protocol):
    """What the functions beneath `PartStructure` use of it."""

    feature_encoders_: Mapping[int, Any]

    def blocks(self) -> Sequence[Block]: ...
    def count_axes(self, X: Sequence[Input], Y: Sequence[Output]) -> Iterator[dict[str, Tally]]: ...
    def part_features(self, x: Input) -> Sequence[Any]: ...
    def cells(self, x: Input, y: Output) -> Iterable[Sequence[float]]: ...
    def batch_features(self, X: Sequence[Input], first: int) -> Encoded: ...
    def batch_truth(self, batch: Batch, Y: Sequence[Output]) -> Truth: ...
    def batch_masks(self, batch: Batch, restrictions: Restrictions) -> list[Tables]: ...


def sized_blocks(structure: Parts) -> list[Block]:
    """Return a structure's blocks, each with the features that were learnt for it."""
    encoders = structure.feature_encoders_
    return [block.with_features(encoders[b]) if b in encoders else block for b, block in enumerate(structure.blocks())]


def learnt_features(blocks: Sequence[Block]) -> dict[int, Features]:
    """Check a structure's blocks. Return those whose features are learnt from the training set."""
    for block in blocks:
        if not isinstance(block, Block) or not _has_sizes(block):
            raise StructureError(f"expected Block(name, n_features, n_columns) with positive sizes: {block!r}")
    return {index: size or Features() for index, (_, size, _) in enumerate(blocks) if not isinstance(size, Integral)}


def _has_sizes(block: Block) -> bool:
    """Only an axis may be empty: a network can have no edges."""
    if isinstance(block.n_features, Features | None):
        return _is_size(block.columns)
    return _is_size(block.features) and _is_size(block.columns)


def _is_size(axis: Axis) -> bool:
    try:
        return len(axis) > 0 or not isinstance(axis, Numbered)
    except (TypeError, ValueError):
        return False


def features_by_example(structure: Parts, X: Sequence[Input], first: int) -> Encoded:
    """Call `part_features` on each input."""
    blocks, numbers = structure.blocks(), range(first, first + len_of(X))
    features = for_each(lambda x: _checked_features(blocks, structure.part_features(x)), numbers, inputs_of(X))
    return Encoded([[each[block] for each in features] for block in range(len(blocks))])


def _checked_features(blocks: Sequence[Block], given: Sequence[Any]) -> list[Any]:
    """Return the result of `part_features`, with each matrix as wide as a block of a stated size."""
    features = list(given)
    if len(features) != len(blocks):
        raise StructureError(f"part_features returned {len(features)} matrices for {len(blocks)} blocks")
    for index, (name, width, _) in enumerate(blocks):
        matrix = features[index]
        is_sparse = type(matrix) is not np.ndarray and sparse.issparse(matrix)
        if is_sparse and matrix.ndim == 1:
            features[index] = matrix = matrix.reshape(1, -1)
        if width is None or type(width) is Features:
            continue
        if not is_sparse:
            matrix = np.asarray(matrix)
        if matrix.shape == (0,):
            matrix = np.empty((0, width))
        if matrix.shape[1:] != (width,):
            hint = "; for named features, give the block None as its number of features" * (matrix.dtype.kind in "OU")
            raise StructureError(f"block {name!r} needs rows of {width} features, got shape {matrix.shape}{hint}")
        features[index] = matrix
    return features


def stated_features(structure: Parts, X: Sequence[Input], first: int = 0) -> Encoded:
    """Return the features of some inputs. `part_features` is never passed over."""
    if implements(structure, "part_features"):
        return features_by_example(structure, X, first)
    return structure.batch_features(X, first)


def batch_of(
    structure: Parts,
    X: Sequence[Input],
    first: int = 0,
    encode: Callable[[int, Sequence[Any]], Rows] | None = None,
    stated: Encoded | None = None,
    settled: tuple[Sequence[Block], Sequence[Block]] | None = None,
) -> Batch:
    """Return some inputs as a batch, with no masks yet.

    `encode` takes the place of the blocks' learnt encoders, and `stated` that of the structure's features. `settled`
    has the structure's blocks, as it states them and with their features, if they are known.
    """
    blocks = structure.blocks() if settled is None else settled[0]
    by_example = stated is None and implements(structure, "part_features")
    features, notes = stated or stated_features(structure, X, first)
    if len(features) != len(blocks):
        raise StructureError(f"batch_features gave features for {len(features)} of {len(blocks)} blocks")
    rows: list[Rows] = []
    for index, (block, given) in enumerate(zip(blocks, features)):
        with about_block(index, block, by_example):
            if isinstance(given, Rows):
                found = given
            elif callable(given):
                found = given(rows)
            elif isinstance(block.n_features, Integral):
                found = stack_matrices(given, int(block.n_features), False, first)
            elif encode is None:
                found = structure.feature_encoders_[index].encode(given, first)
            else:
                found = encode(index, given)
        if by_example and index and _is_constant(found.matrix):  # a kernel needs block 0's matrix
            found = Rows(None, found.starts)
        rows.append(found)
    sized = sized_blocks(structure) if settled is None else settled[1]
    return Batch(sized, X, rows, np.arange(len_of(X)), first, notes or {})


@contextlib.contextmanager
def about_block(index: int, block: Block, by_example: bool) -> Iterator[None]:
    """Say whose features an error is about."""
    try:
        yield
    except ValueError as error:
        if by_example:
            raise StructureError(f"{error} (from part_features, in block {block.name!r})") from None
        if index:
            raise ValueError(f"{block.name.removesuffix('s')} features: {error}") from None
        raise


def _is_constant(matrix: Matrix) -> bool:
    return isinstance(matrix, np.ndarray) and matrix.shape[1] == 1 and bool((matrix == 1).all())


def outline_of(structure: Parts, X: Sequence[Input]) -> Batch:
    """Return some inputs as a batch in which only the numbers of rows count. No feature need have been learnt."""
    return batch_of(structure, X, encode=lambda _, examples: Rows(None, row_starts(examples)))


def batch_around(structure: Parts, x: Input, scores: Sequence[Floats]) -> Batch:
    """Return one input as a masked batch that has no features, and as many rows as some scores have."""
    rows = [Rows(None, np.array([0, len(table)])) for table in scores]
    return masked(structure, Batch(sized_blocks(structure), [x], rows, np.zeros(1, np.int64)), Restrictions())


def masked(structure: Parts, batch: Batch, restrictions: Restrictions) -> Batch:
    """Give a batch of a whole data set its masks."""
    batch.masks = [batch.checked_tables(each, "batch_masks") for each in structure.batch_masks(batch, restrictions)]
    if implements(structure, "forbidden_cells"):
        batch.masks.append(stacked_tables(structure, "forbidden_cells", batch))
    return batch


def truth_of(structure: Parts, batch: Batch, Y: Sequence[Output]) -> Truth:
    """Return the checked truth of a data set. `cell_losses` is never passed over."""
    truth = structure.batch_truth(batch, Y)
    batch.checked_cells(truth.cells, "batch_truth")
    if implements(structure, "cell_losses"):
        truth = truth._replace(losses=stacked_tables(structure, "cell_losses", batch, Y))
    if truth.ruled_out is not None:
        truth = truth._replace(ruled_out=batch.checked_tables(truth.ruled_out, "batch_truth"))
    return truth._replace(losses=batch.checked_tables(truth.losses, "batch_truth"))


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


def batch_cells(structure: Parts, batch: Batch, outputs: Sequence[Output]) -> CellVectors:
    """Return the checked cells of an output for each of a batch's examples."""
    numbers = batch.numbers.tolist()
    listed = for_each(lambda x, y: list(structure.cells(x, y)), numbers, batch.inputs(), outputs)
    return packed_cells(listed, outputs, row_counts(batch), [block.n_columns for block in batch.blocks], numbers)


def cells_of(structure: Parts, x: Input, y: Output, shapes: Shapes) -> list[Cell]:
    """Return one output's cells, checked against the blocks' shapes, each with its coefficient."""
    n_rows, widths = zip(*shapes)
    return listed_cells(packed_cells([list(structure.cells(x, y))], [y], np.array([n_rows]), widths))


def listed_cells(cells: CellVectors) -> list[Cell]:
    return [(*place, coef) for place, coef in zip(places_of(cells.keys), cells.coefs.tolist())]


def places_of(keys: Ints) -> list[tuple[int, int, int]]:
    """Return the block, row and column of each of some packed cells."""
    return list(zip(*(each.tolist() for each in unpack(keys))))


def total_of(structure: Parts, x: Input, y: Output, scores: Sequence[Floats]) -> float | None:
    """Return the sum of some tables over an output's cells; None if it has a forbidden one."""
    return sum_over(cells_of(structure, x, y, shapes_of(scores)), scores)


def sum_over(cells: Iterable[Cell], scores: Sequence[Floats]) -> float | None:
    total = 0.0
    for block, row, column, coef in cells:
        if coef:
            score = scores[block].item(row, column)
            if score == -math.inf:
                return None
            total += coef * score
    return total


def shapes_of(tables: Sequence[Floats]) -> Shapes:
    return [table.shape for table in tables]


def _checked_table(table: Any, shape: tuple[int, ...], method: str, block: Block) -> Floats:
    """Return one of the tables of `cell_losses`, or a mask as 0 and minus infinity."""
    try:
        values = np.asarray(table, np.float64)
        values = values if values.shape == shape else np.broadcast_to(values, shape)
    except (TypeError, ValueError):
        got = table.shape if isinstance(table, np.ndarray) else type(table).__name__
        raise StructureError(f"{method} must give block {block.name!r} a table of shape {shape}, got {got}") from None
    if method != "cell_losses":
        if not ((values == 0) | (values == 1) | (values == -np.inf)).all():
            raise StructureError(f"{method} must give block {block.name!r} True where a cell is forbidden")
        return np.where(values != 0, -np.inf, 0.0)
    if not np.isfinite(values).all():
        raise StructureError(f"cell_losses gave block {block.name!r} a NaN or infinite loss")
    return values


def tables_of(structure: Parts, method: str, shapes: Shapes, *arguments: Any) -> list[Floats | None]:
    """Return the checked result of `cell_losses` or `forbidden_cells` for one example."""
    if (tables := getattr(structure, method)(*arguments)) is None:
        return [None] * len(shapes)
    if not isinstance(tables, list | tuple) or len(tables) != len(shapes):
        raise StructureError(f"{method} must return a list with a table or None for each of the {len(shapes)} blocks")
    return [
        None if table is None else _checked_table(table, shape, method, block)
        for table, shape, block in zip(tables, shapes, structure.blocks())
    ]


def stacked_tables(structure: Parts, method: str, batch: Batch, *more: Sequence[Output]) -> Tables:
    """Join the results of `cell_losses` or `forbidden_cells` over a data set. Equal rows are kept once."""
    widths = [block.n_columns for block in batch.blocks]
    distinct: list[dict[bytes, int]] = [{bytes(8 * width): 0} for width in widths]
    which: list[list[Ints]] = [[np.empty(0, np.int64)] for _ in widths]

    def add(sizes: list[int], *arguments: Any) -> None:
        tables = tables_of(structure, method, list(zip(sizes, widths)), *arguments)
        for table, size, seen, places in zip(tables, sizes, distinct, which):
            places.append(np.zeros(size, np.int64) if table is None else _numbered_rows(table, seen))

    for_each(add, batch.numbers.tolist(), row_counts(batch).tolist(), batch.inputs(), *more)
    return list(map(_as_cell_table, distinct, map(np.concatenate, which)))


def _numbered_rows(table: Floats, seen: dict[bytes, int]) -> Ints:
    """Return each row's number among those that were seen, to which new ones are added."""
    like, numbers = np.empty((2, len(table)), np.int64)
    _find_repeats(writable(table, np.float64).view(np.int64), np.empty(_FEW_ROWS, np.int64), like)
    firsts = np.flatnonzero(like == np.arange(len(table)))
    numbers[firsts] = [seen.setdefault(table[row].tobytes(), len(seen)) for row in firsts.tolist()]
    return numbers[like]


@compiled
def _find_repeats(table: Ints, firsts: Ints, like: Ints) -> None:
    """Point each row at an equal one among the first few distinct rows, or at itself. Most tables have only a few."""
    count = 0
    for row in range(len(table)):
        like[row] = row
        for first in firsts[:count]:
            column = 0
            while column < table.shape[1] and table[row, column] == table[first, column]:
                column += 1
            if column == table.shape[1]:
                like[row] = first
                break
        if like[row] == row and count < len(firsts):
            firsts[count] = row
            count += 1


def _as_cell_table(distinct: dict[bytes, int], which: Ints) -> CellTable | None:
    """The first of the distinct rows is all zeros."""
    if len(distinct) == 1:
        return None
    values = np.frombuffer(bytearray().join(distinct)).reshape(len(distinct), -1)
    if len(distinct) == 2 and all(which):
        return CellTable(values[1:])
    return CellTable(values, np.array(which, np.int64))


def row_counts(batch: Batch) -> Ints:
    """Return the (examples, blocks) numbers of rows."""
    counts = batch.note("row counts", lambda: np.column_stack([np.diff(starts) for _, starts in batch.rows]))
    return counts[batch.examples]
