"""Many examples at a time: what a structure's batch methods take and return."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np

from structsvm.arrays import Array, Floats, Input, Ints, Label, Output, gather, sizes_of
from structsvm.compiled import compiled
from structsvm.core.examples import inputs_of
from structsvm.core.polytopes import CappedSimplex, Simplices
from structsvm.core.structure import StructureError
from structsvm.docstrings import documented
from structsvm.weights.blocks import Block, Rows
from structsvm.weights.cells import CellVectors, cell_of, unpack
from structsvm.weights.scorers import Scorer
from structsvm.weights.space import Space

Item = TypeVar("Item")


#: A block's features for a data set. They are ready `Rows`; or an item for each example, as `part_features` would give
#: it; or a function that makes them from the rows of the earlier blocks.
BlockFeatures = Rows | Sequence[Any] | Callable[[list[Rows]], Rows]


@documented()
class Encoded(NamedTuple):
    """The features of a data set.

    Parameters
    ----------
    features : list
        For each block: `Rows`, an item for each example, or a function of the rows of the earlier blocks.
    notes : dict or None
        Anything else that the structure wants at hand in `Batch.notes`.
    """

    features: Sequence[BlockFeatures]
    notes: dict[str, Any] | None = None


@documented()
class CellTable(NamedTuple):
    """A value for each cell of a block, over a data set. Row r has `values[which[r]]`.

    Without `which`, every row has `values[0]`.

    Parameters
    ----------
    values : array of shape (distinct rows, columns)
        The values.
    which : array or None
        For each row of the data set, its row of `values`.
    """

    values: Floats
    which: Ints | None = None


Tables = Sequence[CellTable | None]  # one for each block


@documented()
class Outputs(NamedTuple):
    """What the loss-augmented decoder found for a batch.

    Parameters
    ----------
    cells : CellVectors
        The cells of each output.
    losses : array
        Its loss.
    bounds : array or None
        For an inexact decoder, an upper bound on each maximum, or NaN.
    """

    cells: CellVectors
    losses: Floats
    bounds: Floats | None = None


@documented()
class Truth(NamedTuple):
    """The true outputs of a data set, and what mistakes cost.

    Parameters
    ----------
    cells : CellVectors
        The cells of each true output.
    losses : list
        A `CellTable` of losses for each block, or None.
    ruled_out : list or None
        If some truth is only partly known, tables with minus infinity for the cells that contradict it.
    guesses : callable or None
        Returns scores by which to complete the truths at first. With None, the known parts teach that.
    node_labels : callable or None
        Returns the true label of each example's nodes, or None where it is not known. A node has an equal share
        of its example's cells in block 0. With None, a node is a row, and its label is its true column.
    weigh : callable or None
        Takes a weight for each node of each example, if the loss is in no table.
    flat : bool
        Whether each example is one node, whose class weight multiplies the example's C and not its loss.
    """

    cells: CellVectors
    losses: Tables = ()
    ruled_out: Tables | None = None
    guesses: Callable[[], Tables] | None = None
    node_labels: Callable[[], Sequence[Sequence[Label]]] | None = None
    weigh: Callable[[Sequence[Floats]], None] | None = None
    flat: bool = False


class Remark(NamedTuple):
    """Something to warn of once, after all batches: `warn` gets all their `items`, and the number of examples."""

    warn: Callable[[list[Any], int], None]
    items: Sequence[Any]


@documented()
class Traits(NamedTuple):
    """What a solver may know of a structure on one training set.

    Parameters
    ----------
    batch_size : int
        How many examples to decode at a time. That should be enough to hide Python's overhead, and no more.
    sweeps_per_pass : int
        About how many sweeps over the working sets cost as much as a pass of the decoder.
    slow_decoder : bool
        Whether decoding a few examples is worth a thread.
    concurrent : bool
        Whether several threads may decode at once.
    certificate : str
        Names the set of outputs that the decoder searches.
    rescales_slack : bool
        Whether `search_batch` can maximise the slack-rescaled hinge.
    has_marginals : bool
        Whether the marginals under the loss are exact.
    polytope : Simplices, CappedSimplex or None
        The shape of the marginals and of `batch.truth`, for a solver to step on directly.
    least_loss : float or None
        The least loss of a wrong output, if it is known.
    offset : float
        A constant that is added to every output's loss, and is no part of the objective. It keeps the true
        output from ever being the best, where that is no candidate.
    signature : list of arrays, or None
        What settles the outputs and their losses, beside the features, the truth and the tables. Warm starts
        and checkpoints compare it. With None, they compare the structure's attributes and the data.
    markov_order : int or None
        For a sequence, says that row r of any block depends only on the labels of block 0's rows r to `r +
        markov_order`. Mistakes that lie further apart are then learnt from separately, which is faster.
    bound_slacks : callable or None
        With `Simplices`, bounds each example's slack from above, given the batch, the weights and the
        multipliers of the edges. With None, the decoder finds the slacks.
    """

    batch_size: int
    sweeps_per_pass: int = 2
    slow_decoder: bool = False
    concurrent: bool = True
    certificate: str = "exact"
    rescales_slack: bool = False
    has_marginals: bool = False
    polytope: Simplices | CappedSimplex | None = None
    least_loss: float | None = None
    offset: float = 0.0
    signature: Sequence[Array] | None = None
    markov_order: int | None = None
    bound_slacks: "Callable[[TrainingBatch, Floats, Floats], Floats] | None" = None


@documented()
@dataclasses.dataclass
class Batch:
    """Some examples of a data set: those at the positions `examples` of `X`.

    The scores of a block are one (rows, columns) array, in which example j has the rows from `starts(block)[j]` to
    `starts(block)[j + 1]`. If every row is the same, the array may hold just one, as in NumPy's broadcasting.

    Parameters
    ----------
    blocks : list of Block
        The blocks of weights.
    X : sequence
        The inputs of the whole data set.
    rows : list of Rows
        Its features in each block.
    examples : array
        The places of this batch's examples in `X`.
    first : int
        The number that messages give to `X[0]`.
    notes : dict
        Anything else that the structure keeps at hand.
    masks : list
        Tables with minus infinity for the cells that are ruled out.
    remarks : list of Remark
        What to warn of.
    """

    blocks: Sequence[Block]
    X: Sequence[Input]
    rows: list[Rows]
    examples: Ints
    first: int = 0
    notes: dict[str, Any] = dataclasses.field(default_factory=dict)
    masks: list[Tables] = dataclasses.field(default_factory=list)
    remarks: list[Remark] = dataclasses.field(default_factory=list)

    def __post_init__(self) -> None:
        self._gathered: dict[int, tuple[Ints, Ints]] = {}

    def __len__(self) -> int:
        return len(self.examples)

    @property
    def numbers(self) -> Ints:
        """The examples' numbers, for messages."""
        return self.first + self.examples

    def note(self, name: str, make: Callable[[], Item]) -> Item:
        """Return something about the whole data set. It is made once, unless `batch_features` supplied it."""
        if name not in self.notes:
            self.notes[name] = make()
        return self.notes[name]

    def starts(self, block: int) -> Ints:
        """Return the offsets of the examples among the batch's rows of a block."""
        return self._gather(block)[1]

    def places(self, block: int) -> Ints:
        """Return where the batch's rows of a block are among those of the data set."""
        return self._gather(block)[0]

    def lengths(self, block: int) -> Ints:
        """Return each example's number of rows in a block."""
        return sizes_of(self.starts(block))

    def inputs(self) -> Iterator[Input]:
        """Yield each example's input."""
        return inputs_of(self.X, self.examples.tolist())

    def expanded(self, tables: Tables) -> list[Floats]:
        """Return tables as arrays with a row for each of the batch's rows. A missing one is all zeros."""
        zeros = [np.zeros((self.starts(index)[-1], block.n_columns)) for index, block in enumerate(self.blocks)]
        return self.plus(zeros, tables)

    def scores(self, weights: Any) -> list[Floats]:
        """Return each block's scores under a `Scorer`, with minus infinity for the forbidden cells."""
        scores = self._unmasked(weights)
        for tables in self.masks:
            scores = self.plus(scores, tables)
        return scores

    def plus(self, scores: list[Floats], tables: Tables, scale: float = 1.0) -> list[Floats]:
        """Add tables to the batch's scores, in place where the shapes allow it."""
        for block, table in enumerate(tables):
            if table is not None:
                extra = (
                    table.values[:1]
                    if table.which is None
                    else table.values.take(table.which[self.places(block)], axis=0)
                )
                out = scores[block] if len(extra) in (1, len(scores[block])) else None
                scores[block] = np.add(scores[block], extra if scale == 1 else scale * extra, out=out)
        return scores

    def each(self, scores: list[Floats]) -> Iterator[list[Floats]]:
        """Yield each example's own (rows, columns) table of every block."""
        pieces = []
        for block, table in enumerate(scores):
            starts = self.starts(block).tolist()
            table = table if len(table) == starts[-1] else table.repeat(starts[-1], axis=0)
            pieces.append([table[first:last] for first, last in pairwise(starts)])
        return map(list, zip(*pieces))

    def totals(self, cells: CellVectors, tables: Tables) -> Floats:
        """Return the sum of some tables over each example's cells, which must have been checked."""
        totals = np.zeros(len(self))
        for block, table in enumerate(tables):
            if table is not None:
                index = np.empty(0, np.int64) if table.which is None else table.which
                _add_totals(cells, block, self.rows[block].starts[self.examples], index, table.values, totals)
        return totals

    def checked_cells(self, cells: CellVectors, method: str) -> CellVectors:
        """Return the cells that a structure's method gave, if each is within its example's tables."""
        if not isinstance(cells, CellVectors) or not cells.is_well_formed(len(self)):
            raise StructureError(f"{method} must give CellVectors with one vector for each of {len(self)} examples")
        first_rows = self.note("first rows", lambda: np.column_stack([starts for _, starts in self.rows]))
        widths = np.array([block.n_columns for block in self.blocks])
        example, key = _first_stray(cells, self.examples, first_rows, widths)
        if example >= 0:
            raise StructureError(f"example {self.first + example}: {method} gave the missing cell {unpack(key)}")
        return cells

    def checked_tables(self, tables: Tables | None, method: str) -> Tables:
        """Return the tables that a structure's method gave, if they fit the data set. None is no table at all."""
        if tables is not None and len(tables) > len(self.blocks):
            raise StructureError(f"{method} must return a table or None for each of the {len(self.blocks)} blocks")
        checked: list[CellTable | None] = [None] * len(self.blocks)
        for index, (table, block, rows) in enumerate(zip(tables or (), self.blocks, self.rows)):
            if table is not None:
                values = np.ascontiguousarray(table.values, np.float64)
                places = None if table.which is None else np.ascontiguousarray(table.which, np.int64)
                if values.shape[1:] != (block.n_columns,) or not _picks_rows(places, rows.starts[-1], len(values)):
                    raise StructureError(f"{method} gave a table that does not fit block {block.name!r}")
                checked[index] = CellTable(values, places)
        return checked

    def _gather(self, block: int) -> tuple[Ints, Ints]:
        if block not in self._gathered:
            self._gathered[block] = gather(self.rows[block].starts, self.examples)
        return self._gathered[block]

    def _unmasked(self, weights: Any) -> list[Floats]:
        return weights.scores(self.rows, self.X)


@dataclasses.dataclass(kw_only=True)
class TrainingBatch(Batch):
    """A batch with true outputs. Its features are in `space`, which also gives `weights` their form."""

    Y: Sequence[Output]
    space: Space
    truth: CellVectors  # of the whole data set, as are the next two
    losses: Tables = ()
    truth_totals: Floats | None = None  # of `losses`
    completions: Tables | None = None  # if some truth is partly known: minus infinity for the cells that it rules out

    def loss_of(self, cells: CellVectors) -> Floats:
        """Return each example's loss: the sum of the loss tables over its cells, less that over the truth's."""
        totals = self.totals(self.checked_cells(cells, "the decoder"), self.losses)
        return totals if self.truth_totals is None else totals - self.truth_totals[self.examples]

    def _unmasked(self, weights: Any) -> list[Floats]:
        if isinstance(weights, Scorer):
            return super()._unmasked(weights)
        return [
            self.space.table(weights, block).astype(np.float64)
            if self.space.is_constant(block)
            else self.space.scores_of_rows(weights, block, self.places(block))
            for block in range(len(self.blocks))
        ]


def _picks_rows(which: Ints | None, n_rows: int, n_distinct: int) -> bool:
    if which is None:
        return n_distinct > 0 or not n_rows
    return which.shape == (n_rows,) and not np.count_nonzero(which.view(np.uint64) >= n_distinct)


def has_any(tables: Tables) -> bool:
    return any(table is not None for table in tables)


def by_rows(values: Floats) -> CellTable:
    """Return a table that has values of its own for every row."""
    return CellTable(values, np.arange(len(values)))


def map_batches(work: Callable[[int, int], Item], n_items: int, size: int, n_jobs: int) -> list[Item]:
    """Return `work(first, last)` for each batch of `size` items, in order, on `n_jobs` threads."""
    firsts = range(0, n_items, size)
    lasts = [min(first + size, n_items) for first in firsts]
    if n_jobs == 1 or len(firsts) < 2:
        return list(map(work, firsts, lasts))
    pool = ThreadPoolExecutor(n_jobs)
    try:
        return list(pool.map(work, firsts, lasts))
    finally:
        pool.shutdown(cancel_futures=True)


@compiled
def _add_totals(cells: CellVectors, wanted: int, first_rows: Ints, index: Ints, values: Floats, totals: Floats) -> None:
    for j in range(len(totals)):
        for k in range(cells.starts[j], cells.starts[j + 1]):
            block, row, column = cell_of(cells.keys[k])
            if block == wanted and cells.coefs[k] != 0.0:
                totals[j] += cells.coefs[k] * values[index[first_rows[j] + row] if len(index) else 0, column]


@compiled
def _first_stray(cells: CellVectors, examples: Ints, first_rows: Ints, widths: Ints) -> tuple[int, int]:
    """Return the example and the key of the first cell that does not exist, or -1."""
    for j, example in enumerate(examples):
        for key in cells.keys[cells.starts[j] : cells.starts[j + 1]]:
            block, row, column = cell_of(key)
            if not 0 <= block < len(widths):
                return example, key
            if column >= widths[block] or row >= first_rows[example + 1, block] - first_rows[example, block]:
                return example, key
    return -1, 0
