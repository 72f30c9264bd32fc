"""A user's classes and functions, as `fixtures/released` names them. Their names and behaviour must never change."""

import itertools

import numpy as np

from structsvm import Block, DynamicProgram, Features, PartStructure, Structure, Tagger, choose
from structsvm.structures import Chain

TREES = ("ash", "elm", "oak", "fir", "yew", "box")
TAGS = ("O", "B-PER", "I-PER", "B-LOC", "I-LOC", "B-ORG", "B-DATE", "B-LANG")


class Centred(Structure):
    """Whole vectors, with a parameter and an attribute that the fit sets."""

    def __init__(self, scale=1.0):
        self.scale = scale

    def initialize(self, X, Y):
        self.mean_ = np.mean(X, axis=0)

    def joint_feature(self, x, y):
        return np.kron(np.eye(len(TREES))[TREES.index(y)], self.scale * (x - self.mean_))

    def loss(self, y, y_hat):
        return float(y != y_hat)

    def candidates(self, x):
        return TREES


class Named(Structure):
    """Named joint features, of which some turn up only during the fit."""

    def joint_feature(self, x, y):
        return {(str(y), j): value for j, value in enumerate(x)}

    def loss(self, y, y_hat):
        return float(y != y_hat)

    def argmax(self, x, w):
        return max(TREES, key=lambda z: self.value(x, z, w))

    def loss_augmented_argmax(self, x, y, w):
        return max(TREES, key=lambda z: self.loss(y, z) + self.value(x, z, w))

    def value(self, x, y, w):
        return sum(w[y, j] * value for j, value in enumerate(x))


class Parts(PartStructure):
    """Two blocks, of which one has a sign and a fractional coefficient."""

    def __init__(self, sign=0):
        self.sign = sign

    def blocks(self):
        return [Block("classes", 3, len(TREES)), Block("priors", 1, len(TREES), sign=self.sign)]

    def part_features(self, x):
        return [np.array([x]), np.ones((1, 1))]

    def cells(self, x, y):
        return [(0, 0, TREES.index(y)), (1, 0, TREES.index(y), 0.5)]

    def loss(self, y, y_hat):
        return float(y != y_hat)

    def candidates(self, x):
        return TREES


class Program(DynamicProgram):
    """A chain over words, whose named features are learnt."""

    def blocks(self):
        return [Block("words", Features(intercept=True), len(TAGS)), Block("moves", 1, len(TAGS) ** 2)]

    def part_features(self, x):
        return [[{word: 1.0, "length": len(word) / 4} for word in x], np.ones((1, 1))]

    def cells(self, x, y):
        numbers = [TAGS.index(tag) for tag in y]
        moves = [(1, 0, len(TAGS) * a + b) for a, b in itertools.pairwise(numbers)]
        return [(0, t, k) for t, k in enumerate(numbers)] + moves

    def output(self, x, cells):
        return [TAGS[column] for block, _, column in sorted(cells) if block == 0]

    def recurrence(self, n, scores):
        best = scores[0][0]
        moves = scores[1].reshape(len(TAGS), len(TAGS))
        for t in range(1, n):
            best = choose(best[:, None] + moves, axis=0) + scores[0][t]
        return choose(best)


class WordChain(Chain):
    """A subclass of a built-in structure that makes its own features."""

    def initialize(self, X, Y):
        super().initialize([endings(x) for x in X], Y)

    def part_features(self, x):
        return super().part_features(endings(x))


class OwnTagger(Tagger):
    def count_entities(self, X):
        return sum(map(len, self.entities(X)))


def endings(sentence):
    return [{"end": word[-2:], "title": word.istitle(), "length": len(word) / 4} for word in sentence]


def cities(sentence):
    return [{"city": word in {"Oslo", "York", "Delhi"}} for word in sentence]


def word_vectors(sentence):
    return np.array([[len(word) / 4, ord(word[0]) / 128] for word in sentence])


def segment_width(x, start, end):
    return [f"width={end - start}"]


def span_edges(words, tags, start, end):
    return [f"edges={words[start]} {words[end - 1]}"]


def rule_place(words, tags, position):
    return {"place": position / len(words)}


def lenient(symbol, start, end, gold):
    return 0.5 if (start, end) in gold else 1.0


def quadratic(a, b):
    return (a @ b.T / 4 + 1) ** 2


def squared(margins):
    return (1 - margins) ** 2


def never_stop(model):
    return False
