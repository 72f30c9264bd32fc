"""`DynamicProgram`: a structure whose decoders all come from one recurrence."""

import dataclasses
import threading
import weakref
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from structsvm.arrays import Floats, Ints, len_of, owners
from structsvm.core.batches import Batch, CellTable, Tables, TrainingBatch, Traits
from structsvm.core.encoding import cells_of, for_each, inputs_of, row_counts, tables_of
from structsvm.core.parameters import attributes_of, quick_digest
from structsvm.core.parts import PartStructure, takes_partial
from structsvm.core.polytopes import Simplices
from structsvm.core.structure import StructureError, about_example
from structsvm.inference import hypergraph
from structsvm.inference.hypergraph import Hypergraph
from structsvm.inference.recurrence import RecurrenceError, trace
from structsvm.pickling import public
from structsvm.weights.cells import CellVectors, pack, unpack

_CACHE_BYTES = 1 << 29  # of the graphs that one structure keeps
_UNDERIVED = "the recurrence cannot derive the true output {!r} from its cells(x, y)"
_MOST_FLAT = 2048  # classes: the simplex needs a square table of their losses
_RIVALS = 20  # derivations that `check_recurrence` compares under each of a few random scores


@public()
class DynamicProgram(PartStructure):
    """A structure whose outputs are the derivations of a recurrence.

    Write `blocks`, `part_features`, `cells`, `output` and `recurrence`. Decoding, loss-augmented decoding, k-best,
    marginals, max-marginals and constraints follow, at compiled speed. By default, each cell of block 0 that the
    truth lacks costs 1; write `cell_losses` for another loss.
    """

    def size(self, x: Any) -> Hashable:
        """Return all that the recurrence needs to know of an input."""
        return len_of(x)

    def recurrence(self, size: Any, scores: list[Any]) -> Any:
        """Return the best score of any output, written with `+`, `choose` and `Chart`.

        `scores` has a symbolic (rows, columns) table for each block. This runs once for each size.
        """
        raise self._missing("recurrence(size, scores)")

    def cell_losses(self, x: Any, y: Any) -> Sequence[Any] | None:
        if takes_partial(self):
            ruled_out = tables_of(self, "ruled_out_cells", shapes := self.part_shapes(x), x, y)[0]
            return [None if ruled_out is None else np.isinf(ruled_out), *[None] * (len(shapes) - 1)]
        losses = np.ones((shapes := self.part_shapes(x))[0])
        for block, row, column, _ in cells_of(self, x, y, shapes):
            if block == 0:
                losses[row, column] = 0.0
        return [losses, *[None] * (len(shapes) - 1)]

    def batch_losses(self, batch: TrainingBatch) -> Tables | None:
        if batch.completions is not None:
            return [(table := batch.completions[0]) and table._replace(values=1.0 * np.isinf(table.values))]
        blocks, rows, columns = unpack(batch.truth.keys)
        rows, columns = (rows + batch.starts(0)[owners(batch.truth.starts)])[blocks == 0], columns[blocks == 0]
        # Rows with the same single true column share their losses, as do those with none.
        kinds, width = np.full(batch.starts(0)[-1], -1), batch.blocks[0].n_columns
        kinds[rows] = np.where(np.bincount(rows)[rows] == 1, columns, width + rows)
        distinct, index = np.unique(kinds, return_inverse=True)
        losses = np.ones((len(distinct), width))
        losses[index[rows], columns] = 0.0
        return [CellTable(losses, index)]

    def batch_traits(self, batch: TrainingBatch) -> Traits:
        (keys, _), traits = self._keys(batch), super().batch_traits(batch)
        for examples in np.array_split(batch.examples, -(-len(batch) // traits.batch_size)):
            self._check_derives_truth(dataclasses.replace(batch, examples=examples))
        graphs = (self._graph(batch, key) for key in range(len(keys)))
        checksums, flat = map(np.array, zip(*((graph.checksum(), _is_flat(graph)) for graph in graphs)))
        labels = unpack(batch.truth.keys)[2]
        if flat.all() and batch.completions is None and len(labels) == len(batch) and (batch.truth.coefs == 1).all():
            traits = traits._replace(polytope=Simplices.flat(labels, 1.0 - np.eye(batch.blocks[0].n_columns)))
        return traits._replace(signature=[checksums[self._keys(batch)[1]]])

    def training_marginals(self, tables: list[Floats]) -> Any:
        return tables[: len(self.blocks())]

    def decode_batch(self, batch: Batch, scores: list[Floats]) -> CellVectors:
        cells, best = self._best(batch, scores)
        for j in np.flatnonzero(~np.isfinite(best)):
            graph = self._graph(batch, self._keys(batch)[1][batch.examples[j]])
            raise ValueError(f"example {batch.numbers[j]}: {self._infeasible(graph, best[j])}")
        return cells

    def decode_k_best(self, batch: Batch, scores: list[Floats], k: int) -> list[tuple[Any, float]]:
        x, found = batch.X[batch.examples[0]], hypergraph.k_best(self._only_graph(batch), scores, k)
        return [(self.output(x, _as_cells(keys)), score) for keys, score in found]

    def decode_marginals(self, batch: Batch, scores: list[Floats]) -> list[Floats]:
        tables, log_partition = hypergraph.marginals(graph := self._only_graph(batch), scores)
        if not np.isfinite(log_partition):
            raise ValueError(self._infeasible(graph, log_partition))
        return tables

    def decode_max_marginals(self, batch: Batch, scores: list[Floats]) -> list[Floats]:
        return hypergraph.max_marginals(self._only_graph(batch), scores)

    def decode_log_partition(self, batch: Batch, scores: list[Floats]) -> float:
        return hypergraph.marginals(self._only_graph(batch), scores)[1]

    def n_derivations(self, x: Any) -> float:
        """Return the number of the recurrence's derivations for an input that have no forbidden cell."""
        batch, scores = self.batch_of_one(x, [np.zeros(shape) for shape in self.part_shapes(x)])
        return hypergraph.count(self._only_graph(batch), scores)

    def check_recurrence(self, x: Any, y: Any, rng: np.random.Generator) -> None:
        """Raise `StructureError` unless each output has one derivation, whose cells are those of `cells`."""
        batch, masks = self.batch_of_one(x, [np.zeros(shape) for shape in self.part_shapes(x)])
        graph, shapes = self._only_graph(batch), [mask.shape for mask in masks]

        def keys_of(output: Any) -> Counter[int]:
            counts: Counter[int] = Counter()
            for *place, coef in cells_of(self, x, output, shapes):
                counts[pack(*map(int, place))] += coef  # type: ignore[assignment]
            return counts

        truth, only_true = keys_of(y), [np.full(shape, -np.inf) for shape in shapes]
        for block, row, column in map(unpack, truth):
            only_true[block][row, column] = 1.0 + masks[block][row, column]
        found = hypergraph.k_best(graph, only_true, 50 * _RIVALS)
        if len(found) < 50 * _RIVALS and not any(Counter(keys.tolist()) == truth for keys, _ in found):
            raise StructureError(_UNDERIVED.format(y))
        for _ in range(3):
            seen: list[Counter[int]] = []
            for keys, _ in hypergraph.k_best(graph, [mask + rng.normal(size=mask.shape) for mask in masks], _RIVALS):
                output = self.output(x, _as_cells(keys))
                if (counts := keys_of(output)) in seen:
                    raise StructureError(
                        f"the recurrence is ambiguous: it derives {output!r} in more than one way, so marginals and "
                        "k-best would count it more than once"
                    )
                if counts != Counter(keys.tolist()):
                    raise StructureError(
                        f"the recurrence derives the cells {sorted(_as_cells(keys))}, and output makes {output!r} of "
                        "them, but cells(x, y) gives that output others: they disagree, or the recurrence is ambiguous"
                    )
                seen.append(counts)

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
        for example in batch.examples[self._best(batch, scores)[1] < wanted]:
            raise StructureError(f"example {example}: {_UNDERIVED.format(batch.Y[example])}")

    def _keys(self, batch: Batch) -> tuple[list[tuple[Any, int]], Ints]:
        """Return the distinct sizes of a data set, each with its first example, and the one that each example has."""

        def find() -> tuple[list[tuple[Any, int]], Ints]:
            numbers, widths = range(batch.first, batch.first + len_of(batch.X)), [b.n_columns for b in batch.blocks]
            firsts: dict[Any, int] = {}

            def first_like(example: int, x: Any, n_rows: list[int]) -> int:
                if not isinstance(size := self.size(x), Hashable):
                    raise StructureError(f"size(x) must be hashable, as a number or a tuple is; got {size!r}")
                return firsts.setdefault((size, tuple(zip(n_rows, widths))), example)

            like = for_each(
                first_like, numbers, range(len(numbers)), inputs_of(batch.X), row_counts(batch.rows).tolist()
            )
            return list(firsts.items()), np.searchsorted(list(firsts.values()), like)

        return batch.note("sizes", find)

    def _only_graph(self, batch: Batch) -> Hypergraph:
        return self._graph(batch, self._keys(batch)[1][batch.examples[0]])

    def _graph(self, batch: Batch, index: int) -> Hypergraph:
        (key, example), graphs = self._keys(batch)[0][index], batch.note("graphs", lambda: _Graphs.of(self))
        if (graph := graphs.kept.get(key)) is None:
            with about_example(batch.first + example):
                try:
                    graph = graphs.keep(key, trace(lambda scores: self.recurrence(key[0], scores), key[1]))
                except RecurrenceError as error:
                    message = f"{type(self).__name__}.recurrence, for size {key[0]!r}: {error}"
                    raise StructureError(message).with_traceback(error.__traceback__) from None
        return graph

    def _infeasible(self, graph: Hypergraph, score: float) -> str:
        if score != -np.inf:
            return "the scores overflow: scale the features or lower C"
        cause = "each has a forbidden cell" if hypergraph.count(graph) else "the recurrence derives none for this size"
        return f"no output is feasible, as {cause}"


class _Graphs:
    """The traced graphs of one structure. They are kept apart from it, so that no copy or file holds them."""

    _all: dict[int, "_Graphs"] = {}  # noqa: RUF012

    def __init__(self, attributes: str | None) -> None:
        self.attributes, self.kept, self._lock = attributes, dict[Any, Hypergraph](), threading.Lock()

    @classmethod
    def of(cls, structure: DynamicProgram) -> "_Graphs":
        """Return a structure's graphs. They are dropped if an attribute that a recurrence might read has changed."""
        attributes = {name: value for name, value in attributes_of(structure).items() if name != "feature_encoders_"}
        now, known = quick_digest(attributes), cls._all.get(id(structure))
        if known is None:
            weakref.finalize(structure, cls._all.pop, id(structure), None)
        if known is None or now is None or known.attributes != now:
            known = cls._all[id(structure)] = cls(now)
        return known

    def keep(self, key: Any, graph: Hypergraph) -> Hypergraph:
        """Add a graph. Passes over the data are cyclic, so a full cache drops its newest graphs, not its oldest."""
        with self._lock:
            while self.kept and graph.n_bytes + sum(each.n_bytes for each in self.kept.values()) > _CACHE_BYTES:
                self.kept.popitem()
            self.kept[key] = graph
        return graph


def _is_flat(graph: Hypergraph) -> bool:
    """Say whether a graph only picks one cell of a single row. A solver can step on that simplex with no decoder."""
    ((n_rows, width), *others) = graph.shapes
    if others or n_rows != 1 or graph.longest != 1 or not 1 < width <= _MOST_FLAT or hypergraph.count(graph) != width:
        return False
    return bool((hypergraph.max_marginals(graph, [np.zeros((1, width))])[0] == 0).all())


def _as_cells(keys: Ints) -> list[tuple[int, int, int]]:
    return list(zip(*(each.tolist() for each in unpack(keys))))
