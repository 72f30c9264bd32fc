"""The two shapes of marginals on which a solver can step directly, with no decoder."""

from typing import NamedTuple

from structsvm.arrays import Floats, Ints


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
