"""Structures written as a user would write them, against the built-in ones that solve the same problem."""

import numba
import numpy as np
from scipy import sparse

from benchmarks.harness import bracket
from benchmarks.ocr import C, error, numbered
from examples.second_order import SecondOrder
from structsvm import Block, DynamicProgram, PartStructure, StructuredSVM, choose
from structsvm.datasets import load_ocr
from structsvm.structures import Chain, Multiclass

N_CLASSES, N_WORDS = 50, 30_000


class Described:
    def blocks(self):
        return [Block("letters", 129, 26), Block("moves", 1, 26 * 26)]

    def part_features(self, x):
        return [x, np.ones((1, 1))]

    def cells(self, x, y):
        return [(0, t, k) for t, k in enumerate(y)] + [(1, 0, 26 * a + b) for a, b in zip(y, y[1:])]


class Letters(Described, DynamicProgram):
    def output(self, x, cells):
        return [column for block, row, column in sorted(cells) if block == 0]

    def recurrence(self, n, scores):
        letters, moves = scores[0], scores[1].reshape(26, 26)
        best = letters[0]
        for t in range(1, n):
            best = choose(best[:, None] + moves, axis=0) + letters[t]
        return choose(best)


@numba.njit
def viterbi(letters, moves):
    best, back = letters.copy(), np.zeros(letters.shape, np.int64)
    for t in range(1, len(letters)):
        for b in range(26):
            most = -np.inf
            for a in range(26):
                if best[t - 1, a] + moves[a, b] > most:
                    most, back[t, b] = best[t - 1, a] + moves[a, b], a
            best[t, b] += most
    path = np.full(len(letters), best[-1].argmax())
    for t in range(len(letters) - 1, 0, -1):
        path[t - 1] = back[t, path[t]]
    return path


class OneAtATime(Described, PartStructure):
    """A decoder, cells and a loss that Python calls for each word."""

    def loss(self, y, y_hat):
        return float(np.count_nonzero(y != y_hat))

    def decode(self, x, scores):
        return viterbi(scores[0], scores[1].reshape(26, 26))

    def loss_augmented_decode(self, x, y, scores):
        scores[0] += np.arange(26) != y[:, None]
        return self.decode(x, scores)


class Topic(DynamicProgram):
    def blocks(self):
        return [Block("words", N_WORDS, N_CLASSES)]

    def part_features(self, x):
        return [x]

    def cells(self, x, y):
        return [(0, 0, y)]

    def output(self, x, cells):
        return cells[0][2]

    def recurrence(self, n, scores):
        return choose(scores[0])


def documents(n=20_000, length=80):
    """Return made-up bags of words of unit length. Words follow Zipf's law, and each topic favours its own."""
    rng = np.random.default_rng(0)
    topics, zipf = rng.integers(N_CLASSES, size=n), 1 / np.arange(1, N_WORDS + 1)
    words = rng.choice(N_WORDS, (n, length), p=zipf / zipf.sum())
    words = np.where(rng.random(words.shape) < 0.15, (words + 500 * (1 + topics[:, None])) % N_WORDS, words)
    X = sparse.csr_matrix((np.ones(words.size), (np.arange(n).repeat(length), words.ravel())), (n, N_WORDS)).sign()
    return sparse.csr_matrix(X.multiply(1 / np.sqrt(X.sum(axis=1)))), topics


def compare(bench, case, own, built_in, X, Y, C):
    for structure in (own, built_in):  # compile
        StructuredSVM(structure, tol=0.5).fit(X[:300], Y[:300])
    ours, theirs = bench.race(*(lambda each=each: StructuredSVM(each, C).fit(X, Y) for each in (own, built_in)))
    bench.versus(case, ours, f"`{type(built_in).__name__}`", theirs, bracket(ours.result), bracket(theirs.result))


def run(bench):
    train, test = load_ocr().split("large")
    X, Y = numbered(train)
    compare(bench, "OCR large, a `DynamicProgram`", Letters(), Chain(fit_intercept=False), X, Y, C)
    compare(bench, "OCR large, `decode` with a numba Viterbi", OneAtATime(), Chain(fit_intercept=False), X, Y, C)
    compare(bench, "Sparse text, a `DynamicProgram`", Topic(), Multiclass(fit_intercept=False), *documents(), 1.0)
    fits = bench.race(*(lambda s=s: StructuredSVM(s, C).fit(train.X, train.Y) for s in (SecondOrder(), Chain())))
    errors = [error(test, fit.result.predict(test.X)) for fit in fits]
    bench.versus("OCR large, the second-order example", fits[0], "`Chain`", fits[1], *errors)
