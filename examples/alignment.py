"""A learnt edit alignment: which letters of one spelling stand for which of another.

An input is two strings. An output is a string of moves, each of which pairs two letters (=), deletes one of the
first string (-) or inserts one of the second (+).
"""

import itertools
import random

from structsvm import Block, Chart, DynamicProgram, StructuredSVM, check_structure, choose
from structsvm.datasets import load_ocr

MOVES = {"=": (1, 1), "-": (1, 0), "+": (0, 1)}


class Alignment(DynamicProgram):
    """Row (i, j) stands for having read i letters of one string and j of the other. Its columns are the moves."""

    def blocks(self):
        return [Block("moves", None, len(MOVES))]

    def part_features(self, x):
        source, target = x[0] + "$", x[1] + "$"
        return [[["move", f"source {a}", f"target {b}", f"both {a}{b}"] for a, b in itertools.product(source, target)]]

    def cells(self, x, y):
        i = j = 0
        for move in y:
            yield 0, i * (len(x[1]) + 1) + j, list(MOVES).index(move)
            i, j = i + MOVES[move][0], j + MOVES[move][1]

    def output(self, x, cells):
        return "".join(list(MOVES)[column] for _, _, column in sorted(cells))

    def size(self, x):
        return len(x[0]), len(x[1])

    def recurrence(self, size, scores):
        n, m = size
        moves, rest = scores[0].reshape(n + 1, m + 1, 3), Chart((n + 2, m + 2))  # rest[i, j]: from there to the end
        for i, j in itertools.product(range(n, -1, -1), range(m, -1, -1)):
            ways = [moves[i, j, k] + rest[i + down, j + across] for k, (down, across) in enumerate(MOVES.values())]
            rest[i, j] = 0 if (i, j) == size else choose(ways)
        return rest[0, 0]


def respell(word, rng):
    """Return a word beside a made-up spelling of it, and the moves between the two."""
    changes = {"c": ("k", "="), "x": ("ks", "=+"), "y": ("i", "="), "e": ("", "-"), "o": ("ou", "=+"), "s": ("z", "=")}
    pieces = [changes[letter] if letter in changes and rng.random() < 0.7 else (letter, "=") for letter in word]
    return (word, "".join(text for text, _ in pieces)), "".join(moves for _, moves in pieces)


if __name__ == "__main__":
    rng, words = random.Random(0), sorted({"".join(y) for y in load_ocr().Y})
    X, Y = zip(*(respell(word, rng) for word in words[::2] * 4))
    X_test, Y_test = zip(*(respell(word, rng) for word in words[1::2]))

    check_structure(Alignment(), X[:3], Y[:3])
    model = StructuredSVM(Alignment(), C=1).fit(X, Y)
    found = model.predict(X_test)
    print(f"{sum(map(str.__eq__, found, Y_test))} of {len(found)} new words are aligned exactly")
    for moves, score in model.k_best(pair := ("toxic", "touksik"), 3):
        source, target = map(iter, pair)
        print(f"\n{''.join('.' if move == '+' else next(source) for move in moves)}  {score:.2f}")
        print("".join("." if move == "-" else next(target) for move in moves))
