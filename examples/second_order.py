"""A second-order chain on handwritten words: weights for triples of letters, as well as for letters and pairs.

python examples/second_order.py [small|large]
"""

import sys
from string import ascii_lowercase

import numpy as np

from structsvm import Block, DynamicProgram, StructuredSVM, choose
from structsvm.datasets import load_ocr
from structsvm.structures import Chain


class SecondOrder(DynamicProgram):
    def __init__(self, alphabet=ascii_lowercase):
        self.alphabet = alphabet

    def blocks(self):
        k = len(self.alphabet)
        return [Block("letters", None, k), Block("pairs", 1, k**2), Block("triples", 1, k**3)]

    def part_features(self, x):
        return [np.c_[x, np.ones(len(x))], [[1]], [[1]]]

    def cells(self, x, y):
        k, y = len(self.alphabet), [self.alphabet.index(letter) for letter in y]
        return (
            [(0, t, a) for t, a in enumerate(y)]
            + [(1, 0, a * k + b) for a, b in zip(y, y[1:])]
            + [(2, 0, (a * k + b) * k + c) for a, b, c in zip(y, y[1:], y[2:])]
        )

    def output(self, x, cells):
        return [self.alphabet[column] for block, _, column in sorted(cells) if block == 0]

    def recurrence(self, n, scores):
        k = len(self.alphabet)
        letters, pairs, triples = scores[0], scores[1].reshape(k, k), scores[2].reshape(k, k, k)
        if n < 2:
            return choose(letters, axis=1).sum()
        best = letters[0][:, None] + pairs + letters[1]  # best[a, b]: the word so far, ending in a and b
        for t in range(2, n):
            best = choose(best[:, :, None] + triples, axis=0) + pairs + letters[t]
        return choose(best)


if __name__ == "__main__":
    train, test = load_ocr().split(sys.argv[1] if sys.argv[1:] else "small")
    for structure in (Chain(), SecondOrder()):
        model = StructuredSVM(structure, C=0.1).fit(train.X, train.Y)
        error = np.mean(np.concatenate(model.predict(test.X)) != np.concatenate(test.Y))
        print(f"{structure}: {error:.1%} of letters wrong, optimum in [{model.dual_:.1f}, {model.primal_:.1f}]")
