"""Symbolic scores, against the same NumPy expressions on numbers."""

import operator
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from structsvm.inference.hypergraph import count, k_best
from structsvm.inference.recurrence import Chart, RecurrenceError, choose, trace

SHAPES = [(3, 4), (1, 4)]
MASK = np.arange(12).reshape(3, 4) % 5 < 2


def choose_numbers(alternatives, axis=None):
    if isinstance(alternatives, list):
        return np.max(np.broadcast_arrays(*alternatives), axis=0) if alternatives else np.float64(-np.inf)
    return np.max(alternatives, axis, initial=-np.inf)


def assert_as_numpy(function):
    """Compare each entry of `function(a, b, choose, chart)` on symbolic scores and on numbers."""
    rng = np.random.default_rng(0)
    tables = [rng.normal(size=shape) for shape in SHAPES]
    expected = np.asarray(function(*tables, choose_numbers, lambda shape: np.full(shape, -np.inf)))
    for index in np.ndindex(expected.shape):

        def entry(scores, index=index):
            result = function(*scores, choose, Chart)
            assert (result.shape, result.ndim, np.size(result)) == (expected.shape, expected.ndim, expected.size)
            return result[index]

        found = k_best(trace(entry, SHAPES), tables, 1)
        assert (found[0][1] if found else -np.inf) == pytest.approx(expected[index])


@pytest.mark.parametrize(
    "expression",
    [
        lambda x: x[-1, ::-2],
        lambda x: x[[2, 0, 0], [1, 3, 3]],
        lambda x: x[MASK],
        lambda x: x[None, ..., 1],
        lambda x: x.reshape(2, -1).T.ravel(),
        lambda x: np.moveaxis(x.reshape(2, 3, 2), 0, -1).swapaxes(0, 1).transpose(2, 0, 1),
        lambda x: np.squeeze(np.expand_dims(np.flip(x, 1), 0)),
        lambda x: np.broadcast_to(np.diagonal(x, 1) + x.diagonal(), (2, len(x))),
        lambda x: np.stack([x[0], x[1] + x[2], np.zeros(4)], axis=1),
        lambda x: np.concatenate([[-np.inf], x[0], x[:, 1] + x[:, 2]]),
        lambda x: np.where(MASK, x, x[0] + x[1]),
        lambda x: np.where(MASK, -np.inf, x[0]),
        lambda x: np.where(MASK, 0, -np.inf) + x,
        lambda x: np.float64(0) + x[0] + 0 + np.zeros((2, 1)),
        lambda x: sum(x.ravel()),
        lambda x: sum([x[:, :1], x[0], x, x[1, 1], x[2]]),
        lambda x: x.sum(),
        lambda x: x.sum(0) + np.sum(x, axis=(-1,))[:, None],
        lambda x: x[:0].sum(axis=0),
    ],
)
def test_arrays_behave_as_in_numpy(expression):
    assert_as_numpy(lambda a, b, choose, chart: expression(a + b))


@pytest.mark.parametrize(
    "expression",
    [
        lambda a, b, choose: choose(a + b, axis=-1),
        lambda a, b, choose: choose(a[:, :, None] + a[:, None, :] + b + b.T, axis=(0, 2)),
        lambda a, b, choose: choose(a[:, [3, 0, 1]][[1, 2, 0]], axis=0),
        lambda a, b, choose: choose(a[MASK]),
        lambda a, b, choose: choose(a + b, axis=()),
        lambda a, b, choose: choose(a[:0], axis=0),
        lambda a, b, choose: choose([a, b + a[:, :1] + a[0, 0], 0, -np.inf]),
        lambda a, b, choose: choose([]) + b,
    ],
)
def test_choose_is_a_maximum(expression):
    assert_as_numpy(lambda a, b, choose, chart: expression(a, b, choose))


def test_charts_have_the_views_and_copies_of_numpy():
    def fill(a, b, choose, chart):
        table = chart((4, 4))
        row, column, copied = table[0], table.T[1], table[[0, 1]]
        table[:3] = a
        earlier, entry, stacked = table[1] + 0, table[2, 2], np.stack([table[2], table[1]])
        table[1] += b[0]
        table[[2, 3], [2, 0]] = 0
        table[2, 1] += entry
        row += table[2]
        entry += a[0, 0]
        column[3] = choose(table[:, 3])
        table[1, 1:] = table[1, :-1]
        return np.vstack([table, row, column, copied, earlier + entry, stacked])

    assert_as_numpy(fill)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda x: x + 1.5, "constant 1.5"),
        (lambda x: choose([x, np.array([0, np.inf, 0, 0])]), "constant inf"),
        (lambda x: x + MASK, "For a mask"),
        (lambda x: choose([x, None]), "not None"),
        (lambda x: 2 * x, "multiply.*features"),
        (lambda x: np.ones(4) * x, "np.multiply.*features"),
        (lambda x: x - x, "subtract"),
        (lambda x: -x, "negate"),
        (lambda x: x / 2, "divide"),
        (lambda x: x == 0, "compare.*Use choose"),
        (lambda x: max(x[0]), "compare.*Use choose"),
        (lambda x: 0 if x[0, 0] else x, "branch.*Use choose"),
        (lambda x: float(x[0, 0]), "as a number"),
        (lambda x: x.max(axis=0), "largest.*Use choose"),
        (lambda x: x.argmax(), "largest.*Use choose"),
        (lambda x: np.max(x), "np.max.*Use choose"),
        (lambda x: np.argmax(x), "np.argmax.*Use choose"),
        (lambda x: np.maximum(x, 0), "np.maximum.*Use choose"),
        (lambda x: np.array([x[0], x[1]]), "np.stack"),
        (lambda x: np.where(x, x, x), "NumPy array"),
        (lambda x: np.zeros_like(x), "Chart"),
        (lambda x: x[x[0, 0]], "before any score is known"),
        (lambda x: operator.setitem(x, 0, 0), "make a Chart"),
        (lambda x: operator.setitem(np.zeros((3, 4)), 0, x[0]), "Chart"),
        (lambda x: operator.iadd(np.zeros(4), x[0]), "a = a \\+ b"),
        (lambda x: choose(x[0], x[1]), "one list"),
        (lambda x: choose([x, x], axis=1), "np.stack"),
        (lambda x: x[0], r"one score, not \(4,\)"),
        (lambda x: None, "one score, not None"),
        (lambda x: [x[0, 0]], "one score, not list"),
        (lambda x: 3, "constant 3"),
        (lambda x: Chart((10**5, 10**5)), "too large"),
        (lambda x: choose(np.broadcast_to(x, (10**9, 3, 4))), "too large"),
        (lambda x: np.broadcast_to(x, (10**5, 1, 3, 4)) + np.broadcast_to(x, (10**5, 3, 4)), "too large"),
        (lambda x: [x := x + x for _ in range(40)][-1][0, 0], "cells in one derivation"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with pytest.raises(RecurrenceError, match=message):
        trace(lambda scores: mistake(scores[0]), SHAPES)


def test_index_errors_are_those_of_numpy():
    with pytest.raises(IndexError, match="index 3 is out of bounds for axis 0 with size 3"):
        trace(lambda scores: scores[0][3, 0], SHAPES)


def test_the_limit_counts_cells_and_steps():
    with pytest.raises(RecurrenceError, match="its cells take it past the limit of 2,048 MB"):
        trace(lambda scores: 0, [(10**5, 10**5)])
    with pytest.raises(RecurrenceError, match="past the limit of 1 MB"):
        trace(lambda scores: choose([choose(scores[0][0]) for _ in range(20_000)]), SHAPES, max_bytes=2**20)


def test_scores_belong_to_one_call():
    kept = []
    trace(lambda scores: kept.extend([scores[0], Chart(2)]) or 0, SHAPES)
    for stale in (lambda scores: kept[0][0, 0], lambda scores: operator.setitem(kept[1], 0, 0)):
        with pytest.raises(RecurrenceError, match="another call"):
            trace(stale, SHAPES)
    with pytest.raises(RecurrenceError, match="only inside a recurrence"):
        Chart(3)


def test_threads_trace_at_once():
    barrier = threading.Barrier(3, timeout=60)

    def recurrence(scores):
        barrier.wait()
        rows = choose(scores[0], axis=1)
        barrier.wait()
        return rows.sum()

    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(lambda n: count(trace(recurrence, [(n, 2)])), [2, 3, 4])) == [4, 8, 16]


def test_checksum_follows_the_graph():
    first, again, other = (trace(lambda s, axis=axis: choose(s[0], axis).sum(), [(3, 3)]) for axis in (0, 0, 1))
    assert first.checksum() == again.checksum() == pickle.loads(pickle.dumps(first)).checksum() != other.checksum()
    assert 0 < first.n_bytes < 1000


def test_rows_that_were_never_filled_take_no_room():
    def recurrence(scores):
        chart = Chart((100, 100))
        chart[50:] = scores[0]
        return choose(choose(chart, axis=0))

    assert trace(recurrence, [(50, 100)]).n_bytes < 1000
