"""Folding RNA by Zuker's recurrence. An input is a string of bases, and an output a list of pairs (i, j) that nest."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.sparse import csr_array

from structsvm import Block, Chart, DynamicProgram, StructuredSVM, choose

HAIRPIN, STACK, BULGE, OUTER, INNER, MULTI, BRANCH, FREE = range(8)  # what a pair does for a loop
SHAPES = [(a, size - a) for size in range(2, 31) for a in range(1, size)]  # the unpaired bases on a loop's two sides
SHAPES += [shape for size in range(1, 31) for shape in ((0, size), (size, 0))]
A, B = np.transpose(SHAPES)
KINDS = np.array([[0, 0, 0, 1, 0], [0, 0, 2, 0, 0], [0, 3, 0, 4, 0], [5, 0, 6, 0, 0], [0] * 5])  # of A, C, G, U, other


def row(i, j, n):
    return (j - i) * (2 * n + 1 - j + i) // 2 + i  # a row for each i <= j, in order of j - i


def pairable(x):
    bases = np.array(["ACGU".find(base) % 5 for base in x + "N"])
    span, i = np.nonzero(KINDS[bases, sliding_window_view(np.pad(bases, (0, len(x)), "edge"), len(x) + 1)][4:])
    return bases, i, i + span + 4


class Zuker(DynamicProgram):
    def size(self, x):
        return -(-len(x) // 32) * 32  # padded, so that inputs of like lengths share a hypergraph

    def blocks(self):
        return [Block("pairs", 7, 1), Block("roles", 357, 8), Block("loops", 1, len(SHAPES) + 31)]

    def part_features(self, x):
        (bases, i, j), n = pairable(x), self.size(x)
        kind, n_rows = KINDS[bases[i], bases[j]], row(0, n, n)
        neighbours = np.c_[5 * bases[i + 1] + bases[j - 1], 25 + 5 * bases[i - 1] + bases[j + 1], 0 * i + 50]
        starts = np.cumsum(np.bincount(row(i, j, n) + 1, minlength=n_rows + 1))
        roles = np.ones(neighbours.size), (51 * kind[:, None] + neighbours).ravel(), 3 * starts
        return [csr_array((np.ones(len(i)), kind, starts), (n_rows, 7)), csr_array(roles, (n_rows, 357)), [[1.0]]]

    def forbidden_cells(self, x):
        (_, i, j), n = pairable(x), self.size(x)
        return [np.bincount(row(i, j, n), minlength=row(0, n, n))[:, None] == 0, None, None]

    def cell_losses(self, x, y):
        losses = np.full((row(0, n := self.size(x), n), 1), 0.3)  # of a wrong pair; a missing one costs 1
        losses[[row(i, j, n) for i, j in y]] = -1.0
        return [losses, None, None]

    def cells(self, x, y):
        n, outermost = self.size(x), []
        for i, j in sorted(y, reverse=True):
            inner = [pair for pair in outermost if pair[0] < j]
            outermost, at = [(i, j), *outermost[len(inner) :]], row(i, j, n)
            yield 0, at, 0
            if not inner:
                yield from [(1, at, HAIRPIN), (2, 0, len(SHAPES) + min(j - i - 1, 30))]
            elif len(inner) > 1:
                yield from [(1, at, MULTI), *((1, row(*pair, n), BRANCH) for pair in inner)]
            elif (shape := (inner[0][0] - i - 1, j - inner[0][1] - 1)) == (0, 0):
                yield 1, at, STACK
            else:
                yield from [(1, at, OUTER if all(shape) else BULGE), (2, 0, SHAPES.index(shape))]
                yield 1, row(*inner[0], n), INNER if all(shape) else BULGE
        yield from ((1, row(*pair, n), FREE) for pair in outermost)

    def output(self, x, cells):
        firsts, rows = row(0, np.arange(n := self.size(x)), n), [at for block, at, _ in cells if block == 0]
        spans = np.searchsorted(firsts, rows, "right") - 1
        return sorted((i, i + span) for i, span in zip((rows - firsts[spans]).tolist(), spans.tolist()))

    def recurrence(self, n, scores):
        """A chart's entry [d, i] is about the bases from i to i + d. In `ending` and `free`, it is [d, i + d]."""
        closed, inner, bulged, ending, one, some, many, free = (Chart((n, n)) for _ in range(8))
        loops, is_interior, outside = scores[2][0], A * B > 0, Chart(n + 1)
        for d in range(4, n):
            m, rows, fits = n - d, slice(row(0, d, n), row(0, d + 1, n)), d - 6 >= A + B
            role = scores[1][rows].T
            ways = [role[HAIRPIN] + loops[len(SHAPES) + min(d - 1, 30)]]
            ways += [role[STACK] + closed[d - 2, 1 : m + 1], role[MULTI] + many[d - 2, 1 : m + 1]]
            for chart, k, own in (inner, fits & is_interior, OUTER), (bulged, fits & ~is_interior, BULGE):
                within = sliding_window_view(chart, m, axis=1)[d - 2 - A[k] - B[k], 1 + A[k]]
                ways.append(role[own] + choose(within + loops[np.flatnonzero(k), None], axis=0))
            closed[d, :m] = scores[0][rows, 0] + choose(ways)
            here = closed[d, :m]
            inner[d, :m], bulged[d, :m], free[d, d:] = here + role[INNER], here + role[BULGE], here + role[FREE]
            ending[d, d:] = choose([here + role[BRANCH], ending[d - 1, d - 1 : -1]])
            one[d, :m] = choose([ending[d, d:], one[d - 1, 1 : m + 1]])
            many[d, :m] = choose(some[:d, :m] + ending[d - 1 :: -1, d:], axis=0)
            some[d, :m] = choose([one[d, :m], many[d, :m]])
        outside[0] = 0
        for j in range(n):
            outside[j + 1] = choose([outside[j], choose(outside[j::-1] + free[: j + 1, j])])
        return outside[n]


if __name__ == "__main__":  # benchmarks/rna.py trains on real folds
    model = StructuredSVM(Zuker()).fit(["GGGCAAAAGCCCA"], [[(0, 11), (1, 10), (2, 9), (3, 8)]])
    print(model.k_best("AGCGGAAAACCGCA", 2))
