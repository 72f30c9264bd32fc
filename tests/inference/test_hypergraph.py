"""Every query on a hypergraph, against a list of all derivations made in plain Python."""

import itertools
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from structsvm.inference.hypergraph import best, count, k_best, marginals, max_marginals
from structsvm.inference.recurrence import Chart, choose, trace
from structsvm.weights.cells import pack

# Each structure returns the shapes of its tables, its recurrence, and its derivations as lists of (block, row, column).


def chain(n, labels, transposed=False):
    def recurrence(scores):
        moves, ending = scores[1].reshape(labels, labels), scores[0][0]
        for row in scores[0][1:]:
            ending = row + (choose(ending + moves, axis=1) if transposed else choose(ending[:, None] + moves, axis=0))
        return choose(ending)

    derivations = [
        [(0, t, k) for t, k in enumerate(y)]
        + [(1, 0, labels * b + a if transposed else labels * a + b) for a, b in itertools.pairwise(y)]
        for y in itertools.product(range(labels), repeat=n)
    ]
    return [(n, labels), (1, labels**2)], recurrence if n else lambda scores: 0, derivations


def second_order(n, labels):
    def recurrence(scores):
        letters, pairs, triples = scores[0], scores[1], scores[2].reshape(labels, labels, labels)
        ending = letters[0][:, None] + letters[1] + pairs
        for t in range(2, n):
            ending = choose(ending[:, :, None] + triples, axis=0) + pairs + letters[t]
        return choose(ending)

    derivations = [
        [(0, t, k) for t, k in enumerate(y)]
        + [(1, a, b) for a, b in itertools.pairwise(y)]
        + [(2, a, labels * b + c) for a, b, c in zip(y, y[1:], y[2:])]
        for y in itertools.product(range(labels), repeat=n)
    ]
    return [(n, labels), (labels, labels), (labels, labels**2)], recurrence, derivations


def segments(n, lengths, labels=2):
    def recurrence(scores):
        spans, prefix = scores[0].reshape(n, n + 1, labels), [0]
        for end in range(1, n + 1):
            prefix.append(
                choose([prefix[end - size] + choose(spans[end - size, end]) for size in lengths if size <= end])
            )
        return prefix[n]

    def from_(start):
        if start >= n:
            return [[]] * (start == n)
        options = itertools.product(lengths, range(labels))
        return [[(0, start * (n + 1) + start + size, k), *rest] for size, k in options for rest in from_(start + size)]

    return [(n * (n + 1), labels)], recurrence, from_(0)


def brackets(n):
    def recurrence(scores):
        inside = Chart((n, n + 1))
        for i in reversed(range(n)):
            for j in range(i + 1, n + 1):
                inside[i, j] = 0 if j == i + 1 else choose(inside[i, i + 1 : j] + inside[i + 1 : j, j])
                inside[i, j] += scores[0][i, j]
        return inside[0, n]

    def trees(i, j):
        below = [a + b for k in range(i + 1, j) for a in trees(i, k) for b in trees(k, j)]
        return [[(0, i, j), *cells] for cells in below or [[]]]

    return [(n, n + 1)], recurrence, trees(0, n)


def eisner(n):
    def recurrence(scores):
        right, left, right_arc, left_arc = (Chart((n, n)) for _ in range(4))
        right[range(n), range(n)] = left[range(n), range(n)] = 0
        for width in range(1, n):
            i = np.arange(n - width)[:, None]
            j, k = i + width, i + np.arange(width)
            facing = choose(right[i, k] + left[k + 1, j], axis=1)[:, None]
            right_arc[i, j], left_arc[i, j] = facing + scores[0][i, j], facing + scores[0][j, i]
            left[i, j] = choose(left[i, k] + left_arc[k, j], axis=1)[:, None]
            right[i, j] = choose(right_arc[i, k + 1] + right[k + 1, j], axis=1)[:, None]
        return right[0, n - 1]

    def is_projective_tree(heads):
        def descends(word, ancestor):
            return ancestor in itertools.accumulate(range(n), lambda at, _: heads[at], initial=word)

        between = ((word, h) for m, h in enumerate(heads) for word in range(min(h, m) + 1, max(h, m)))
        return all(descends(word, 0) for word in range(n)) and all(descends(*pair) for pair in between)

    trees = filter(is_projective_tree, itertools.product([0], *[range(n)] * (n - 1)))
    return [(n, n)], recurrence, [[(0, h, m) for m, h in enumerate(heads) if m] for heads in trees]


def alignment(n, m):
    def recurrence(scores):
        table = Chart((n + 1, m + 1))
        for i, j in np.ndindex(table.shape):
            moves = [table[i - 1, j] + scores[1][i - 1, 0]] if i else []
            moves += [table[i, j - 1]] if j else []
            moves += [table[i - 1, j - 1] + scores[0][i - 1, j - 1]] if i and j else []
            table[i, j] = choose(moves or [0])
        return table[n, m]

    def paths(i, j):
        if min(i, j) < 0 or i == j == 0:
            return [[]] * (i == j == 0)
        deleted = [[*path, (1, i - 1, 0)] for path in paths(i - 1, j)]
        return deleted + paths(i, j - 1) + [[*path, (0, i - 1, j - 1)] for path in paths(i - 1, j - 1)]

    return [(n, m), (n, 1)], recurrence, paths(n, m)


def subsets(n):
    derivations = [[(0, t, 0) for t in range(n) if y[t]] for y in itertools.product((0, 1), repeat=n)]
    return [(n, 1)], lambda scores: choose([scores[0], 0]).sum(), derivations


def twice(n):
    derivations = [[(0, 0, a), (0, 0, b)] for a in range(n) for b in range(n)]
    return [(1, n)], lambda scores: (one := choose(scores[0])) + one, derivations


def flat(n):
    return [(1, n)], lambda scores: choose(scores[0][0]), [[(0, 0, k)] for k in range(n)]


def one_cell():
    return [(2, 2)], lambda scores: scores[0][1, 0], [[(0, 1, 0)]]


def nothing():
    return [(1, 2)], lambda scores: -np.inf, []


CASES = [(chain, 0, 3), (chain, 1, 3), (chain, 5, 3), (chain, 2, 35), (chain, 2, 19, True), (chain, 4, 3, True)]
CASES += [(second_order, 5, 3), (segments, 5, (1, 2, 3)), (segments, 5, (2,)), (segments, 0, (1,)), (brackets, 6)]
CASES += [(eisner, 1), (eisner, 6), (alignment, 3, 4), (alignment, 0, 2), (subsets, 7), (subsets, 0), (twice, 3)]
CASES += [(flat, 0), (flat, 16), (flat, 50), (one_cell,), (nothing,)]


def draw(shapes, seed):
    """Scores that are ordinary, tied or huge, with forbidden cells for odd seeds."""
    rng = np.random.default_rng(seed)
    tables = [rng.normal(size=shape) * (1, 1, 1, 1, 1e4, 1e4, 15, 15)[seed % 8] for shape in shapes]
    tables = [table.round() if seed % 8 in (2, 3) else table for table in tables]
    return [np.where(rng.random(table.shape) < 0.2 * (seed % 2), -np.inf, table) for table in tables]


def feasible(derivations, tables):
    scored = [(sum(tables[b][r, c] for b, r, c in cells), cells) for cells in derivations]
    return sorted((pair for pair in scored if pair[0] > -np.inf), reverse=True)


def keys_of(cells):
    return sorted(pack(*cell) for cell in cells)


def best_of_one(graph, tables):
    vectors, scores = best([graph], np.zeros(1, np.int64), tables, [np.zeros(1, np.int64)] * len(tables))
    return vectors.keys, scores[0]


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case[0].__name__}{case[1:]}")
def test_queries_agree_with_enumeration(case):
    shapes, recurrence, derivations = case[0](*case[1:])
    graph = trace(recurrence, shapes)
    assert graph.shapes == tuple(shapes) and count(graph) == len(derivations)
    for seed in range(8):
        tables = draw(shapes, seed)
        scored = feasible(derivations, tables)
        score_of = {tuple(keys_of(cells)): score for score, cells in scored}
        assert count(graph, tables) == len(scored)

        keys, score = best_of_one(graph, tables)
        assert score == pytest.approx(scored[0][0] if scored else -np.inf)
        assert score_of[tuple(sorted(keys))] == pytest.approx(score) if scored else not len(keys)

        for k in (0, 1, 5, len(derivations) + 1):
            found = k_best(graph, tables, k)
            expected = [score for score, _ in scored[:k]]
            np.testing.assert_allclose([score for _, score in found], expected, atol=1e-8)
            np.testing.assert_allclose([score_of[tuple(sorted(keys))] for keys, _ in found], expected, atol=1e-8)
        assert sorted(sorted(keys) for keys, _ in found) == sorted(keys_of(cells) for _, cells in scored)

        log_z = np.logaddexp.reduce([-np.inf] + [score for score, _ in scored])
        expected, most = [np.zeros(shape) for shape in shapes], [np.full(shape, -np.inf) for shape in shapes]
        for score, cells in scored:
            for b, r, c in cells:
                expected[b][r, c] += math.exp(score - log_z)
                most[b][r, c] = max(most[b][r, c], score)
        counts, found_log_z = marginals(graph, tables)
        assert found_log_z == pytest.approx(log_z, rel=1e-12, abs=1e-12)
        for mine, theirs in zip(counts + max_marginals(graph, tables), expected + most, strict=True):
            np.testing.assert_allclose(mine, theirs, atol=1e-9)


@pytest.mark.parametrize("seed", range(6))
def test_batch_of_mixed_sizes_with_shared_rows(seed):
    rng = np.random.default_rng(seed)
    structures = [chain(n, 2) for n in range(7)]
    graphs = [trace(recurrence, shapes) for shapes, recurrence, _ in structures]
    tables, which = draw([(30, 2), (2, 4)], seed), rng.choice([0, 1, 2, 3, 5, 6], 80)
    first_rows = [rng.integers(25, size=80), rng.integers(2, size=80) * (seed % 3 > 0)]
    with ThreadPoolExecutor(3) as threads:
        results = list(threads.map(lambda _: best(graphs, which, tables, first_rows), range(3)))
    for vectors, scores in results:
        assert (vectors.coefs == 1).all() and len(vectors.coefs) == len(vectors.keys) == vectors.starts[-1]
        for j, n in enumerate(which):
            scored = feasible(structures[n][2], [table[first[j] :] for table, first in zip(tables, first_rows)])
            winners = [keys_of(cells) for score, cells in scored if score > scored[0][0] - 1e-9] or [[]]
            assert sorted(vectors.keys[vectors.starts[j] : vectors.starts[j + 1]]) in winners
            assert scores[j] == pytest.approx(scored[0][0] if scored else -np.inf)


def test_empty_batch():
    vectors, scores = best([], np.empty(0, np.int64), [np.empty((0, 2))], [np.empty(0, np.int64)])
    assert vectors.starts.tolist() == [0] and not len(scores)


@pytest.mark.parametrize("case", [(chain, 2, 19), (chain, 2, 19, True), (eisner, 5), (one_cell,)])
def test_nan_forbids_a_cell_and_infinity_does_no_harm(case):
    shapes, recurrence, _ = case[0](*case[1:])
    graph = trace(recurrence, shapes)
    for seed in range(1, 20, 2):
        tables = draw(shapes, seed)
        with_nan = [np.where(table == -np.inf, np.nan, table) for table in tables]
        assert best_of_one(graph, with_nan)[1] == best_of_one(graph, tables)[1]
        assert marginals(graph, with_nan)[1] == marginals(graph, tables)[1]
        with_infinity = [np.where(table > 1, np.inf, table) for table in tables]
        assert len(best_of_one(graph, with_infinity)[0]) in (0, graph.longest)
        assert len(k_best(graph, with_infinity, 5)) <= 5
        marginals(graph, with_infinity)


def test_long_input_overflows_only_the_count():
    graph = trace(lambda scores: sum(choose(row) for row in scores[0]), [(400, 10)])
    counts, log_z = marginals(graph, [np.zeros((400, 10))])
    assert count(graph) == np.inf and log_z == pytest.approx(400 * math.log(10))
    np.testing.assert_allclose(counts[0], 0.1)
    assert count(graph, [np.vstack([np.zeros((399, 10)), np.full(10, -np.inf)])]) == 0


@pytest.mark.parametrize(
    ("which", "shapes", "first_rows", "message"),
    [
        ([1], [(1, 3)], [[0]], "only 1"),
        ([-1], [(1, 3)], [[0]], "negative"),
        ([0], [(1, 4)], [[0]], "does not fit"),
        ([0], [(1, 3)], [[1]], "needs rows within"),
        ([0], [(1, 3)], [[-1]], "needs rows within"),
        ([0], [(1, 3)], [[0, 0]], "needs rows within"),
        ([0], [(1, 3), (1, 3)], [[0], [0]], "number of blocks"),
    ],
)
def test_batch_indices_are_checked(which, shapes, first_rows, message):
    graph = trace(flat(3)[1], [(1, 3)])
    with pytest.raises(ValueError, match=message):
        best([graph], np.array(which), [np.zeros(shape) for shape in shapes], [np.array(rows) for rows in first_rows])


@pytest.mark.parametrize("query", [marginals, max_marginals, count, lambda graph, tables: k_best(graph, tables, 1)])
def test_table_shapes_are_checked(query):
    with pytest.raises(ValueError, match="do not fit"):
        query(trace(flat(3)[1], [(1, 3)]), [np.zeros((3, 1))])
