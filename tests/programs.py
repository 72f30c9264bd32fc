"""Small dynamic programs, each with its data, its outputs, and a joint feature map and loss written apart from it."""

import itertools

import numpy as np

from structsvm import Block, Chart, DynamicProgram, choose


class Labels(DynamicProgram):
    """A chain of three labels, with the default loss."""

    def blocks(self):
        return [Block("labels", None, 3), Block("moves", 1, 9)]

    def part_features(self, x):
        return [x, np.ones((1, 1))]

    def cells(self, x, y):
        return [(0, t, k) for t, k in enumerate(y)] + [(1, 0, 3 * a + b) for a, b in zip(y, y[1:])]

    def output(self, x, cells):
        return [column for block, _, column in sorted(cells) if block == 0]

    def recurrence(self, n, scores):
        if n == 0:
            return 0
        best, moves = scores[0][0], scores[1].reshape(3, 3)
        for t in range(1, n):
            best = choose(best[:, None] + moves, axis=0) + scores[0][t]
        return choose(best)


class Rising(Labels):
    """Forbidden cells: a label never falls, and a token whose first feature is above 1 is not label 0."""

    def forbidden_cells(self, x):
        return [(x[:, :1] > 1) & (np.arange(3) == 0), np.tri(3, k=-1, dtype=bool).reshape(1, 9)]

    @staticmethod
    def outputs(x):
        rising = map(list, itertools.combinations_with_replacement(range(3), len(x)))
        return [y for y in rising if not any(label == 0 and row[0] > 1 for label, row in zip(y, x))]


class Brackets(DynamicProgram):
    """Spans: a binary tree over the tokens, as the sorted list of its spans of two or more."""

    def blocks(self):
        return [Block("spans", 2, 1)]

    def part_features(self, x):
        return [np.array([[x[i] * x[j], j - i] for i in range(len(x)) for j in range(len(x))])]

    def cells(self, x, y):
        return [(0, first * len(x) + last, 0) for first, last in y]

    def output(self, x, cells):
        return sorted(divmod(row, len(x)) for _, row, _ in cells)

    def recurrence(self, n, scores):
        spans, best = scores[0].reshape(n, n), Chart((n, n))
        best[range(n), range(n)] = 0
        for width in range(1, n):
            first = np.arange(n - width)
            split, last = first[:, None] + np.arange(width), first + width
            halves = best[first[:, None], split] + best[split + 1, last[:, None]]
            best[first, last] = choose(halves, axis=1) + spans[first, last]
        return best[0, n - 1]

    @staticmethod
    def outputs(x):
        def trees(i, j):
            if i == j:
                return [[]]
            return [[(i, j), *a, *b] for k in range(i, j) for a in trees(i, k) for b in trees(k + 1, j)]

        return list(map(sorted, trees(0, len(x) - 1)))

    @staticmethod
    def phi(x, y):
        return sum((np.array([x[i] * x[j], j - i]) for i, j in y), np.zeros(2))

    @staticmethod
    def cost(y, z):
        return len(set(z) - set(y))


class Apart(DynamicProgram):
    """Empty derivations: any set of tokens of which no two are neighbours. A miss costs twice a false alarm."""

    def blocks(self):
        return [Block("picked", 2, 1)]

    def part_features(self, x):
        return [x]

    def cells(self, x, y):
        return [(0, t, 0) for t in y]

    def output(self, x, cells):
        return sorted(row for _, row, _ in cells)

    def cell_losses(self, x, y):
        return [np.array([-2.0 if t in y else 1.0 for t in range(len(x))]).reshape(-1, 1)]

    def recurrence(self, n, scores):
        before, best = 0, 0
        for t in range(n):
            before, best = best, choose([best, before + scores[0][t, 0]])
        return best

    @staticmethod
    def outputs(x):
        subsets = (list(each) for k in range(len(x) + 1) for each in itertools.combinations(range(len(x)), k))
        return [y for y in subsets if 1 not in np.diff(y)]

    @staticmethod
    def phi(x, y):
        return x[y].sum(axis=0)

    @staticmethod
    def cost(y, z):
        return len(set(z) - set(y)) + 2 * len(set(y) - set(z))


def alignments(x):
    def rest(n, m):
        ways = [("=", n - 1, m - 1), ("-", n - 1, m), ("+", n, m - 1)]
        return [move + tail for move, a, b in ways if min(a, b) >= 0 for tail in rest(a, b)] or [""]

    return rest(len(x[0]), len(x[1]))


def examples_of(outputs, X, seed=0):
    """Pair each input with a random one of its outputs."""
    rng = np.random.default_rng(seed)
    return X, [(listed := outputs(x))[rng.integers(len(listed))] for x in X]


def random_inputs(lengths, *shape):
    rng = np.random.default_rng(1)
    return [rng.normal(size=(n, *shape)) for n in lengths]
