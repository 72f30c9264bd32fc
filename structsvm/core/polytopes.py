"""The two shapes of marginals on which a solver can step directly, with no decoder."""

from typing import Any, NamedTuple

import numpy as np

from structsvm.arrays import Floats, Ints
from structsvm.weights.space import Space


class Simplices(NamedTuple):
    """A distribution over K states for each node, and over K x K for each edge, which sums to those at its ends.

    The first four arrays list the nodes, example by example, and then the edges. A node's state k is the
    cell in column `first_column + k` of block 0. An edge's state `a * K + b` is the cell in column
    `first_column + pair_columns[a * K + b]` of block 1.
    """

    examples: Ints
    rows: Ints  # among all the rows of the block
    first_column: Ints
    truth: Ints  # the true state
    losses: Floats  # (K, K): of a node's state, given the true one
    loss_weights: Floats  # (nodes,)
    ends: Ints  # (edges, 2) nodes
    pair_columns: Ints  # (K * K,)

    @classmethod
    def flat(cls, truth: Ints, losses: Floats) -> "Simplices":
        """Return the shape in which each example is one node."""
        every, no_edges = np.arange(len(truth)), np.empty((0, 2), np.int64)
        return cls(every, every, np.zeros_like(truth), truth, losses, np.ones(len(truth)), no_edges, no_edges.ravel())

    def fit(self, space: Space) -> bool:
        """Say whether every node and edge is a place in a space, as compiled code takes for granted."""
        n_nodes, n_states, of_edges = len(self.loss_weights), len(self.losses), np.zeros(len(self.examples), np.int64)
        of_edges[n_nodes:] = 1
        if set(map(len, self[:4])) != {n_nodes + len(self.ends)} or of_edges.max(initial=0) >= len(space.blocks):
            return False
        n_rows, n_columns = space.pool.first_row[-1], np.array([block.n_columns for block in space.blocks])
        last_column = self.first_column + np.where(of_edges, self.pair_columns.max(initial=0), n_states - 1)
        limits: list[Any] = [space.n_examples, n_rows[of_edges], np.inf, n_states ** (1 + of_edges)]
        limits += [n_columns[of_edges], n_nodes]
        return (
            self.losses.shape == (n_states, n_states)
            and (not len(self.ends) or (len(self.pair_columns) == n_states**2 and self.pair_columns.min() >= 0))
            and all(((a >= 0) & (a < end)).all() for a, end in zip((*self[:4], last_column, self.ends), limits))
        )


class CappedSimplex(NamedTuple):
    """One example, whose marginals are `0 <= mass <= caps` with `sum mass = 1`.

    Row j of block 0 has one cell, with the coefficient `-mass[j]` and the loss `mass[j] * losses[j]`.
    """

    caps: Floats
    losses: Floats

    def best(self, values: Floats) -> Floats:
        """Return the mass that maximises `values . mass`."""
        order = (-values).argsort(kind="stable")
        caps, mass = self.caps[order], self.caps.copy()
        left = 1.0 - (caps.cumsum() - caps)
        mass[order] = (left * (left > 1e-13)).clip(0.0, caps)
        return mass

    def fit(self, space: Space) -> bool:
        """Say whether a space is one example with these rows."""
        return space.n_examples == 1 and space.shapes(0) == [(len(self.caps), 1)] == [(len(self.losses), 1)]
