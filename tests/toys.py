"""Small users' structures, at both levels of the interface."""

import itertools

import numpy as np
from scipy import sparse

from structsvm import Block, PartStructure, Structure
from structsvm.structures import Chain


class Classes(Structure):
    """The least that a user writes."""

    def joint_feature(self, x, y):
        return np.kron(np.eye(3)[y], x)

    def loss(self, y, y_hat):
        return abs(y - y_hat)

    def candidates(self, x):
        return range(3)


class SparseClasses(Classes):
    def joint_feature(self, x, y):
        return sparse.csr_matrix(super().joint_feature(x, y))


class Decoded(Structure):
    """`Classes`, with decoders in place of candidates."""

    joint_feature, loss = Classes.joint_feature, Classes.loss

    def argmax(self, x, w):
        return int(np.argmax(w.reshape(3, -1) @ x))

    def loss_augmented_argmax(self, x, y, w):
        return int(np.argmax(w.reshape(3, -1) @ x + abs(np.arange(3) - y)))


class Named(Structure):
    """Some names occur only in wrong outputs, so they turn up during the fit."""

    loss = Classes.loss

    def joint_feature(self, x, y):
        return {(y, j): value for j, value in enumerate(x)}

    def argmax(self, x, w):
        return max(range(3), key=lambda y: sum(w[y, j] * value for j, value in enumerate(x)))

    def loss_augmented_argmax(self, x, y, w):
        return max(range(3), key=lambda z: abs(y - z) + sum(w[z, j] * value for j, value in enumerate(x)))


def random_classes(seed, n=12):
    rng = np.random.default_rng(seed)
    Y = np.arange(n) % 3
    return rng.normal(size=(3, 2))[Y] + rng.normal(size=(n, 2)), Y


class Pairs(PartStructure):
    """Pick two of the rows: each counts a half. The coefficients are fractional."""

    def blocks(self):
        return [Block("items", 3, 1)]

    def part_features(self, x):
        return [x]

    def cells(self, x, y):
        return [(0, row, 0, 0.5) for row in y]

    def loss(self, y, y_hat):
        return len(set(y) - set(y_hat)) / 2

    def candidates(self, x):
        return itertools.combinations(range(len(x)), 2)

    @staticmethod
    def phi(x, y):
        return x[list(y)].mean(axis=0)

    @staticmethod
    def data(rng):
        return [rng.normal(size=(4, 3)) for _ in range(6)], [tuple(sorted(rng.permutation(4)[:2])) for _ in range(6)]


CODE = np.array([[1, -1, 0], [-1, 1, 1], [0, -1, -1], [1, 1, -1]])


class Coded(PartStructure):
    """Each class is a row of a code. The coefficients are signed."""

    def blocks(self):
        return [Block("tasks", 2, 3)]

    def part_features(self, x):
        return [[x]]

    def cells(self, x, y):
        return [(0, 0, task, sign) for task, sign in enumerate(CODE[y])]

    def loss(self, y, y_hat):
        return float(y != y_hat)

    def candidates(self, x):
        return range(4)

    @staticmethod
    def phi(x, y):
        return np.outer(x, CODE[y]).ravel()

    @staticmethod
    def data(rng):
        return list(rng.normal(size=(8, 2))), list(np.arange(8) % 4)


class TwoBlocks(PartStructure):
    """Binary labels, with a dense block and a sparse one. A cell of the second is listed several times."""

    def blocks(self):
        return [Block("nodes", 3, 2), Block("count", 3, 1)]

    def part_features(self, x):
        return [x, sparse.csr_array(np.maximum(x[:1], 0))]

    def cells(self, x, y):
        return [(0, t, label) for t, label in enumerate(y)] + [(1, 0, 0, -0.25)] * sum(y)

    def loss(self, y, y_hat):
        return sum(a != b for a, b in zip(y, y_hat))

    def candidates(self, x):
        return itertools.product(range(2), repeat=len(x))

    @staticmethod
    def phi(x, y):
        return np.concatenate([(x.T @ np.eye(2)[list(y)]).ravel(), -0.25 * sum(y) * np.maximum(x[0], 0)])

    @staticmethod
    def data(rng):
        return [rng.normal(size=(3, 3)) for _ in range(5)], [tuple(rng.integers(2, size=3).tolist()) for _ in range(5)]


class Spelled(Chain):
    """A subclass of a built-in structure whose inputs are in a form of its own: a string, with a token per letter."""

    def initialize(self, X, Y):
        super().initialize([[[letter] for letter in x] for x in X], Y)

    def part_features(self, x):
        return super().part_features([[letter] for letter in x])


def span_width(words, tags, start, end):
    return [f"width={end - start}"]


def at_temperature(model, temperature):
    """Give probabilities to a model that is too small to calibrate itself."""
    model.model_ = model.model_.at_temperature(temperature)
    return model
