"""`DynamicProgram`: a structure whose decoders all come from one recurrence."""

import dataclasses
import threading
import weakref
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from structsvm.arrays import Floats, Input, Ints, Output, len_of, owners
from structsvm.core.batches import Batch, CellTable, TrainingBatch, Traits, Truth
from structsvm.core.distribution import Distribution
from structsvm.core.encoding import places_of
from structsvm.core.examples import for_each, inputs_of
from structsvm.core.parameters import attributes_of, quick_digest
from structsvm.core.parts import PartStructure
from structsvm.core.polytopes import Simplices
from structsvm.core.structure import StructureError, about_example, derived
from structsvm.core.truths import true_cells
from structsvm.docstrings import documented
from structsvm.inference import hypergraph
from structsvm.inference.builder import MAX_BYTES, RecurrenceError
from structsvm.inference.recurrence import trace
from structsvm.inference.steps import Hypergraph
from structsvm.pickling import public
from structsvm.terms import STRUCTURE
from structsvm.weights.cells import CellVectors, unpack

# The graphs that are kept between predictions, and during a fit, as multiples of `max_bytes`.
_KEPT, _KEPT_IN_A_FIT = 0.25, 2.0
_SLOW = 1 << 20  # alternatives for each example, from which decoding outweighs a solver's steps
UNDERIVED = "the recurrence cannot derive the true output {!r} from its cells(x, y)"
_MOST_FLAT = 2048  # classes: the simplex needs a square table of their losses


@public()
@documented(methods=STRUCTURE)
class DynamicProgram(PartStructure):
    """A structure whose outputs are the derivations of a recurrence.

    Write `blocks`, `part_features`, `cells`, `output` and `recurrence`. Decoding, loss-augmented decoding, k-best,
    marginals, max-marginals and constraints follow, at compiled speed. By default, each cell of block 0 that the
    truth lacks costs 1; write `cell_losses` for another loss.
    """

    #: The most memory that one input's hypergraph and its chart may take.
    max_bytes: float = MAX_BYTES

    def size(self, x: Input) -> Hashable:
        """Return all that the recurrence needs to know of an input."""
        return len_of(x)

    def recurrence(self, size: Any, scores: list[Any]) -> Any:
        """Return the best score of any output, written with `+`, `choose` and `Chart`.

        `scores` has a symbolic (rows, columns) table for each block. This runs once for each size.
        """
        raise self._missing("recurrence(size, scores)")

    @derived
    def batch_truth(self, batch: Batch, Y: Sequence[Output]) -> Truth:
        truth = super().batch_truth(batch, Y)
        if truth.ruled_out is None:
            return truth._replace(losses=[_cost_of_other_cells(batch, truth.cells)])
        table = truth.ruled_out[0]
        return truth._replace(losses=[table and table._replace(values=1.0 * np.isinf(table.values))])

    def batch_traits(self, batch: TrainingBatch) -> Traits:
        traits, (keys, key_of) = super().batch_traits(batch), self._keys(batch)
        checksums, n_edges, is_flat = [], [], True
        for key in range(len(keys)):
            graph = self._graph(batch, key)
            checksums.append(graph.checksum())
            n_edges.append(graph.n_edges)
            is_flat = is_flat and _is_flat(graph)
        for examples in np.array_split(batch.examples, -(-len(batch) // traits.batch_size)):
            self._check_derives_truth(dataclasses.replace(batch, examples=examples))
        if np.array(n_edges)[key_of].mean() > _SLOW:
            traits = traits._replace(slow_decoder=True, batch_size=max(traits.batch_size, 8))
        labels = unpack(batch.truth.keys)[2]
        if is_flat and batch.completions is None and len(labels) == len(batch) and (batch.truth.coefs == 1).all():
            traits = traits._replace(polytope=Simplices.flat(labels, 1.0 - np.eye(batch.blocks[0].n_columns)))
        return traits._replace(signature=[np.array(checksums)[key_of]])

    def decode_batch(self, batch: Batch, scores: list[Floats]) -> CellVectors:
        cells, best = self._best(batch, scores)
        if not np.isfinite(best).all():
            j = int(np.isfinite(best).argmin())
            raise ValueError(f"example {batch.numbers[j]}: {_infeasible(self.hypergraph(batch, j), best[j])}")
        return cells

    def output_distribution(self, batch: Batch, scores: list[Floats]) -> "Derivations":
        return Derivations(self, batch, scores)

    def hypergraph(self, batch: Batch, position: int = 0) -> Hypergraph:
        """Return the traced recurrence of one of a batch's examples."""
        return self._graph(batch, self._keys(batch)[1][batch.examples[position]])

    def _best(self, batch: Batch, scores: list[Floats]) -> tuple[CellVectors, Floats]:
        used, which = np.unique(self._keys(batch)[1][batch.examples], return_inverse=True)
        first_rows = [batch.starts(b)[:-1] * (len(table) == batch.starts(b)[-1]) for b, table in enumerate(scores)]
        graphs = [self._graph(batch, key) for key in used.tolist()]
        for block, table in enumerate(scores):  # where all rows are the same, all examples read the same few
            if len(table) != batch.starts(block)[-1]:
                scores[block] = table.repeat(max((graph.shapes[block][0] for graph in graphs), default=0), axis=0)
        return hypergraph.best(graphs, which, scores, first_rows)

    def _check_derives_truth(self, batch: TrainingBatch) -> None:
        """Let each true cell score 1 and forbid the others. A truth that is out of reach would void the certificate."""
        truth, scores, wanted = batch.truth.take(batch.examples), [], np.zeros(len(batch))
        (blocks, rows, columns), owner = unpack(truth.keys), owners(truth.starts)
        for b, (_, _, width) in enumerate(batch.blocks):
            if batch.space.is_constant(b):  # a table for each example could be huge
                scores.append(np.zeros((1, width)))
                continue
            scores.append(np.full((batch.starts(b)[-1], width), -np.inf))
            scores[b][(rows + batch.starts(b)[owner])[blocks == b], columns[blocks == b]] = 1.0
            wanted += np.bincount(owner, truth.coefs * (blocks == b), len(batch))
        underived = batch.examples[self._best(batch, scores)[1] < wanted]
        if len(underived):
            raise StructureError(f"example {underived[0]}: {UNDERIVED.format(batch.Y[underived[0]])}")

    def _keys(self, batch: Batch) -> tuple[list[tuple[Any, int]], Ints]:
        """Return the distinct sizes of a data set, each with its first example, and the one that each example has."""

        def find() -> tuple[list[tuple[Any, int]], Ints]:
            numbers, widths = range(batch.first, batch.first + len_of(batch.X)), [b.n_columns for b in batch.blocks]
            firsts: dict[Any, int] = {}

            def first_like(example: int, x: Input, n_rows: list[int]) -> int:
                if not isinstance(size := self.size(x), Hashable):
                    raise StructureError(f"size(x) must be hashable, as a number or a tuple is; got {size!r}")
                return firsts.setdefault((size, tuple(zip(n_rows, widths))), example)

            n_rows = np.column_stack([np.diff(starts) for _, starts in batch.rows]).tolist()
            like = for_each(first_like, numbers, range(len(numbers)), inputs_of(batch.X), n_rows)
            return list(firsts.items()), np.searchsorted(list(firsts.values()), like)

        return batch.note("sizes", find)

    def _graph(self, batch: Batch, index: int) -> Hypergraph:
        """A fit needs its graphs in every pass, so it keeps more of them than the structure does."""
        key, example = self._keys(batch)[0][index]
        own, of_fit = batch.note("graphs", lambda: _Graphs.of(self)), batch.note("graphs of a fit", _Graphs)
        if (graph := of_fit.kept.get(key) or own.kept.get(key)) is None:
            with about_example(batch.first + example):
                graph = own.keep(key, self._traced(*key), _KEPT * self.max_bytes)
        return of_fit.keep(key, graph, _KEPT_IN_A_FIT * self.max_bytes) if isinstance(batch, TrainingBatch) else graph

    def _traced(self, size: Any, shapes: Sequence[tuple[int, int]]) -> Hypergraph:
        try:
            return trace(lambda scores: self.recurrence(size, scores), shapes, self.max_bytes)
        except RecurrenceError as error:
            message = f"{type(self).__name__}.recurrence, for size {size!r}: {error}"
            raise StructureError(message).with_traceback(error.__traceback__) from None


Program = TypeVar("Program", bound=DynamicProgram)


class Derivations(Distribution[Program]):
    """The derivations of a recurrence, by inside-outside over its hypergraph."""

    @cached_property
    def graph(self) -> Hypergraph:
        return self.structure.hypergraph(self.batch)

    def k_best(self, k: int) -> list[tuple[Output, float]]:
        found = hypergraph.k_best(self.graph, self.scores, k)
        return [(self.structure.output(self.x, places_of(keys)), score) for keys, score in found]

    def marginals(self) -> list[Floats]:
        tables, log_partition = hypergraph.marginals(self.graph, self.scores)
        if not np.isfinite(log_partition):
            raise ValueError(_infeasible(self.graph, log_partition))
        return tables

    def max_marginals(self) -> Any:
        return hypergraph.max_marginals(self.graph, self.scores)

    def log_partition(self) -> float:
        return hypergraph.log_partition(self.graph, self.scores)

    def sample(self, n: int, rng: np.random.Generator) -> list[Output]:
        if not (found := hypergraph.sample(self.graph, self.scores, n, rng)):
            raise ValueError(_infeasible(self.graph, self.log_partition()))
        return [self.structure.output(self.x, places_of(keys)) for keys in found]


def _infeasible(graph: Hypergraph, score: float) -> str:
    if score != -np.inf:
        return "the scores overflow: scale the features or lower C"
    cause = "each has a forbidden cell" if hypergraph.count(graph) else "the recurrence derives none for this size"
    return f"no output is feasible, as {cause}"


def _cost_of_other_cells(batch: Batch, truth: CellVectors) -> CellTable:
    """Charge 1 for each cell of block 0 that the truth lacks."""
    rows, columns = true_cells(batch, truth)
    # Rows with the same single true column share their losses, as do those with none.
    kinds, width = np.full(batch.starts(0)[-1], -1), batch.blocks[0].n_columns
    kinds[rows] = np.where(np.bincount(rows)[rows] == 1, columns, width + rows)
    distinct, index = np.unique(kinds, return_inverse=True)
    losses = np.ones((len(distinct), width))
    losses[index[rows], columns] = 0.0
    return CellTable(losses, index)


class _Graphs:
    """The traced graphs of one structure. They are kept apart from it, so that no copy or file holds them."""

    _all: dict[int, "_Graphs"] = {}  # noqa: RUF012

    def __init__(self, attributes: str | None = None) -> None:
        self.attributes = attributes
        self.kept: dict[Any, Hypergraph] = {}
        self._n_bytes = 0
        self._lock = threading.Lock()

    @classmethod
    def of(cls, structure: DynamicProgram) -> "_Graphs":
        """Return a structure's graphs. They are dropped if an attribute that a recurrence might read has changed."""
        attributes = attributes_of(structure)
        attributes.pop("feature_encoders_", None)
        now, known = quick_digest(attributes), cls._all.get(id(structure))
        if known is None:
            weakref.finalize(structure, cls._all.pop, id(structure), None)
        if known is None or now is None or known.attributes != now:
            known = cls._all[id(structure)] = cls(now)
        return known

    def keep(self, key: Any, graph: Hypergraph, room: float) -> Hypergraph:
        """Add a graph. Passes over the data are cyclic, so a full cache drops its newest graphs, not its oldest."""
        with self._lock:
            if key not in self.kept:
                self._n_bytes += graph.n_bytes
                while self.kept and self._n_bytes > room:
                    self._n_bytes -= self.kept.popitem()[1].n_bytes
                self.kept[key] = graph
        return graph


def _is_flat(graph: Hypergraph) -> bool:
    """Say whether a graph only picks one cell of a single row. A solver can step on that simplex with no decoder."""
    ((n_rows, width), *others) = graph.shapes
    if others or n_rows != 1 or graph.longest != 1 or not 1 < width <= _MOST_FLAT or hypergraph.count(graph) != width:
        return False
    return bool((hypergraph.max_marginals(graph, [np.zeros((1, width))])[0] == 0).all())
