"""The states of a node: its labels, each split into hidden states if it has any.

With H hidden states, label k has the states from `k * H` to `k * H + H - 1`.
"""

from itertools import pairwise, product

import numpy as np

from structsvm.arrays import Array, Floats, Ints, Label, Matrix
from structsvm.core.batches import CellTable, Tables
from structsvm.structures.labels import LabelSet
from structsvm.structures.partial import Truths, guessed_states
from structsvm.weights.cells import CellVectors, unpack

_MOST_HIDDEN = 100


class States:
    """The columns of a table of nodes, and the costs between them."""

    def __init__(self, labels: LabelSet, label_costs: Floats, n_hidden: int, unknown: Label) -> None:
        if (
            not isinstance(n_hidden, int | np.integer)
            or isinstance(n_hidden, bool)
            or not 1 <= n_hidden <= _MOST_HIDDEN
        ):
            raise ValueError(f"hidden_states must be an integer from 1 to {_MOST_HIDDEN}, got {n_hidden!r}")
        self.labels = labels
        self.n_hidden = int(n_hidden)
        self.unknown = unknown
        #: `costs[true state, predicted state]`
        self.costs: Floats = label_costs.repeat(n_hidden, axis=0).repeat(n_hidden, axis=1)
        self.keys = list(product(labels.labels, range(n_hidden)))

    def __len__(self) -> int:
        return len(self.costs)

    def by_label(self, table: Floats) -> Floats:
        """View a value for each state of some nodes as (nodes, labels, hidden states)."""
        return table.reshape(-1, len(self.labels), self.n_hidden)

    def mask(self, allowed: Array) -> Floats:
        """Turn a (nodes, labels) table of what is allowed into 0 or minus infinity for each state."""
        return np.where(allowed, 0.0, -np.inf).repeat(self.n_hidden, axis=1)

    def truths(self, flat: list[Label], starts: Ints | None = None) -> Truths:
        return Truths.of(self.labels, flat, starts, self.unknown)

    def some_states(self, truths: Truths) -> Ints:
        """Return a state for each node that its truth allows."""
        return truths.some_labels() * self.n_hidden

    def losses(self, truths: Truths) -> CellTable:
        """Return the loss of each state of each node."""
        return CellTable(truths.losses(self.costs[:: self.n_hidden]), truths.kinds)

    def ruled_out(self, truths: Truths) -> CellTable | None:
        """Return the states that contradict each node's truth; None if the truths settle all the states."""
        if truths.allowed is None and self.n_hidden == 1:
            return None
        return CellTable(self.mask(truths.table(len(self.labels))), truths.kinds)

    def guesses(self, rows: Matrix, truths: Truths) -> Tables:
        return [CellTable(np.eye(len(self)), guessed_states(rows, truths, len(self.labels), self.n_hidden))]

    def known(self, truths: Truths) -> Floats | None:
        """Return 1 for each known node and 0 for the others; None if sets of labels make the losses less simple."""
        n_labels = len(self.labels)
        return None if (truths.kinds > n_labels).any() else (truths.kinds < n_labels).astype(np.float64)

    def known_labels(self, truths: Truths, starts: Ints) -> list[list[Label]]:
        """Return the label of each example's nodes, or None where it is not known."""
        labels = [*self.labels.labels, None]
        flat = [labels[kind] for kind in np.minimum(truths.kinds, len(self.labels)).tolist()]
        return [flat[first:last] for first, last in pairwise(starts.tolist())]

    def loss(self, truth: list[Label], labels: list[Label]) -> float:
        truths = self.truths(truth)
        return float(self.losses(truths).values[truths.kinds, self.labels.encode(labels) * self.n_hidden].sum())

    def of_cells(self, cells: CellVectors) -> Ints:
        """Return the state of each node, from cells that list the nodes of block 0 in order."""
        blocks, _, columns = unpack(cells.keys)
        return columns[blocks == 0] % len(self)
