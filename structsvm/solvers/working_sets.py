"""A small set of constraints for each example, with a point of the dual on them.

Example i spreads a mass of `costs[i] = C * s_i` over its constraints, and

    w = - sum_j mass_j * vector_j            D = sum_j mass_j * loss_j - 1/2 |w|^2
"""

from typing import Any, NamedTuple

import numpy as np

from structsvm.arrays import Floats, Ints, offsets
from structsvm.core.problem import Constraints, Problem
from structsvm.solvers import working_set_storage as storage
from structsvm.solvers.array_checks import floats, indices, require
from structsvm.solvers.paths import Flows
from structsvm.solvers.working_set_storage import AT, EMPTY_SIZE, N_CONSTRAINTS, N_ENTRIES, SIZE, Heap, Scratch
from structsvm.weights.cells import CellVectors, unpack
from structsvm.weights.penalty import Penalty
from structsvm.weights.space import Space

# Words of records to visit in one compiled call, which Ctrl-C cannot interrupt.
_WORDS_PER_CALL = 1 << 21
_FEW = 256


class DualPoint(NamedTuple):
    """The constraints that have mass, sorted by example. The rest of `costs` is on the true outputs."""

    constraints: Constraints
    masses: Floats
    costs: Floats

    def saved(self) -> dict[str, Any]:
        examples, vectors, losses, _ = self.constraints
        arrays = {"examples": examples, "losses": losses, "masses": self.masses, "costs": self.costs}
        return {"kind": "mixtures", **arrays, **vectors._asdict()}

    def without(self, examples: Ints) -> "DualPoint":
        kept = np.flatnonzero(~np.isin(self.constraints.examples, examples))
        return DualPoint(self.constraints.take(kept), self.masses[kept], self.costs)

    @classmethod
    def restored(cls, saved: dict[str, Any], problem: Problem) -> "DualPoint":
        space, costs = problem.space, floats(saved["costs"], (problem.space.n_examples,), 0.0)
        examples, keys = indices(saved["examples"], space.n_examples), indices(saved["keys"], 1 << 63)
        starts = indices(saved["starts"], len(keys) + 1)
        require(len(starts) == len(examples) + 1 and (starts[0], starts[-1]) == (0, len(keys)), "a wrong shape")
        require((np.diff(starts) >= 0).all() and (np.diff(examples) >= 0).all(), "indices out of order")
        require(np.isin(np.flatnonzero(np.diff(keys) <= 0) + 1, starts).all(), "indices out of order")
        blocks, rows, columns = unpack(keys)
        indices(blocks, len(space.blocks))
        n_rows = np.diff(space.pool.first_row, axis=0)[np.repeat(examples, np.diff(starts)), blocks]
        n_columns = np.array([block.n_columns for block in space.blocks])[blocks]
        require(((rows < n_rows) & (columns < n_columns)).all() and costs[examples].all(), "an index out of range")
        vectors = CellVectors(starts, keys, floats(saved["coefs"], keys.shape))
        losses, masses = floats(saved["losses"], examples.shape), floats(saved["masses"], examples.shape, 0.0)
        return cls(Constraints(examples, vectors, losses), masses, costs)

    @staticmethod
    def marginal_tables(saved: dict[str, Any], layout: dict[str, Any], example: int) -> list[Floats]:
        """Return the truth plus the weighted constraints, each of which is an output less the truth."""
        mine = np.arange(*np.searchsorted(saved["examples"], [example, example + 1]))
        n_rows = layout["first_row"][example + 1] - layout["first_row"][example]
        tables = [np.zeros(shape) for shape in zip(n_rows, layout["n_columns"])]
        vectors = CellVectors(saved["starts"], saved["keys"], saved["coefs"]).take(mine)
        away = vectors.scaled(saved["masses"][mine] / saved["costs"][example])
        for _, keys, coefs in (CellVectors(**layout["truth"]).take(np.array([example])), away):
            blocks, rows, columns = unpack(keys)
            for block, table in enumerate(tables):
                np.add.at(table, (rows[blocks == block], columns[blocks == block]), coefs[blocks == block])
        return [np.where(np.abs(table) < 1e-14, 0.0, table) for table in tables]


class WorkingSets:
    """A constraint is dropped once it has been idle for `patience` visits.

    With a `markov_order`, constraints are stretches of a sequence, and the cost limits the mass over each position.
    """

    def __init__(
        self,
        space: Space,
        costs: Floats,
        patience: int,
        markov_order: int | None = None,
        penalty: Penalty | None = None,
    ) -> None:
        self.space, self.costs, self.patience = space, costs, patience
        self._order = -1 if markov_order is None else markov_order
        self.penalty = penalty or Penalty()
        self._take(space.zeros())
        #: Each example's share of the duality gap over its working set, at its last visit.
        self.gaps = np.zeros(len(costs))
        headers = np.zeros((len(costs), 5), np.int64)
        headers[:, AT], headers[:, SIZE], headers[:, N_CONSTRAINTS] = (
            EMPTY_SIZE * np.arange(len(costs)),
            EMPTY_SIZE,
            1,
        )
        self._top = EMPTY_SIZE * len(costs)
        self._heap = _heap(headers, np.zeros(max(8 * self._top, 1 << 16)))
        self._heap.reals[headers[:, AT]] = costs
        self._scratch = self._new_scratch(1024)

    @property
    def size(self) -> int:
        """The words in use, with the holes between records: a measure of the work in a sweep."""
        return self._top

    def insert(self, constraints: Constraints) -> None:
        """Add constraints, with no mass."""
        self._insert(constraints, np.zeros(len(constraints.examples)))

    def restore(self, point: DualPoint) -> None:
        """Start from the dual point of a fit with other costs, scaled to be feasible under these."""
        examples = point.constraints.examples
        masses = point.masses * np.minimum(1.0, self.costs[examples] / point.costs[examples])
        self._insert(point.constraints, masses)
        self.refresh()

    def scale_costs(self, ratio: float) -> None:
        """Scale the masses too. The weights are left to the caller."""
        at, sizes = self._heap.headers[:, AT], self._heap.headers[:, N_CONSTRAINTS]
        self._heap.reals[np.repeat(at - offsets(sizes)[:-1], sizes) + np.arange(sizes.sum())] *= ratio
        self.costs = ratio * self.costs

    def ascend(self, examples: Ints) -> None:
        """Improve the dual on each of these examples in turn."""
        for chunk in self._chunks(examples):
            for piece, pool, weights in self.space.focus_on_examples(self.weights, chunk):
                for _ in range(self.space.visits):
                    shrinking = (self.penalty, self.unshrunk) if self.penalty.shrinks else (None, weights)
                    storage.ascend(
                        self._heap, pool, chunk[piece], weights, self.gaps, self._order, self._scratch, *shrinking
                    )

    def most_violated(self, examples: Ints, weights: Floats) -> tuple[Floats, float]:
        """Sum the examples' most violated constraints, weighted by cost. Return the vector and the loss."""
        plane, loss, weights = self.space.zeros(), 0.0, self.space.padded(weights)
        for chunk in self._chunks(examples):
            loss += storage.add_most_violated(
                self._heap, self.space.pool, chunk, self.costs, weights, plane, self._scratch
            )
        return plane, loss

    def unsettled(self, rng: np.random.Generator) -> Ints:
        """Return the examples with a gap. Of many, each has a chance in proportion to its gap."""
        examples = np.flatnonzero(self.gaps)
        if len(examples) <= _FEW:
            return examples
        return examples[rng.random(len(examples)) * self.gaps[examples].mean() < self.gaps[examples]]

    def expected_loss(self) -> float:
        return storage.expected_loss(self._heap)

    def dual(self) -> float:
        return self.penalty.dual(self.space, self.expected_loss(), self.weights, self.unshrunk)

    def refresh(self) -> DualPoint:
        """Rebuild the weights from the masses, free of the rounding of many updates. Return the point."""
        point = self.point()
        self._take(self.space.combine(point.constraints.examples, point.constraints.vectors, -point.masses))
        return point

    def point(self) -> DualPoint:
        most, entries = self._heap.headers[:, N_CONSTRAINTS].sum(), self._heap.headers[:, N_ENTRIES].sum()
        examples, losses, masses = np.empty(most, np.int64), np.empty(most), np.empty(most)
        starts, keys, coefs = np.zeros(most + 1, np.int64), np.empty(entries, np.int64), np.empty(entries)
        count = storage.export(self._heap, examples, CellVectors(starts, keys, coefs), losses, masses)
        vectors = CellVectors(starts[: count + 1], keys[: starts[count]], coefs[: starts[count]])
        return DualPoint(Constraints(examples[:count], vectors, losses[:count]), masses[:count], self.costs)

    @property
    def unshrunk(self) -> Floats:
        """The weights before the penalty shrinks them."""
        return self._unshrunk if self.penalty.shrinks else self.weights

    def _take(self, combined: Floats) -> None:
        combined = combined.astype(self.space.dtype, copy=False)
        combined[: len(self.penalty.centre)] += self.penalty.centre
        self.weights, self._unshrunk = self.penalty.shrunk(combined), combined if self.penalty.shrinks else np.empty(0)

    def _insert(self, constraints: Constraints, masses: Floats) -> None:
        examples, vectors, losses, _ = constraints
        self.space.reserve(examples, vectors)
        self.weights = self.space.padded(self.weights)
        if self.penalty.shrinks:
            self._unshrunk = self.space.padded(self._unshrunk)
        for piece, pool, _ in self.space.focus_on_examples(None, examples):
            done, stop, _ = piece.indices(len(examples))
            while done < stop:
                items = examples[:stop], vectors, losses, masses
                done, self._top, wanted = storage.insert(
                    self._heap, self._top, pool, *items, done, self.patience, self._order, self._scratch
                )
                if wanted:
                    self._make_room(wanted)

    def _make_room(self, wanted: int) -> None:
        if wanted > len(self._scratch.kept):
            self._scratch = self._new_scratch(2 * wanted)
        if self._top + wanted > len(self._heap.reals):
            self._top = storage.compact(self._heap, np.argsort(self._heap.headers[:, AT]))
            if 1.5 * (self._top + wanted) > len(self._heap.reals):
                words = np.empty(2 * (self._top + wanted))
                words[: self._top] = self._heap.reals[: self._top]
                self._heap = _heap(self._heap.headers, words)

    def _new_scratch(self, size: int) -> Scratch:
        widest = max(block.n_features for block in self.space.blocks)
        per_cell, products, values, before = np.empty((4, size))
        n_positions = 0 if self._order < 0 else int(np.diff(self.space.starts[0]).max()) + self._order
        places, kept = np.empty((2, size), np.int64)
        return Scratch(
            per_cell,
            products,
            values,
            before,
            places,
            kept,
            np.zeros(widest, self.space.dtype),
            Flows.empty(size + n_positions),
        )

    def _chunks(self, examples: Ints) -> list[Ints]:
        size = max(1, _WORDS_PER_CALL * len(self.costs) // self._top)
        return [examples[first : first + size] for first in range(0, len(examples), size)]


def _heap(headers: Ints, words: Floats) -> Heap:
    return Heap(headers, words, words.view(np.int64), words.view(np.uint32))
