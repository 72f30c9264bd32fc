"""Aligning the words of sentences with those of their translations, as a `Matching`.

The features follow Taskar, Lacoste-Julien and Klein (2005). They need no dictionary: words that translate each other
occur in the same pairs of sentences, in like places, and are often spelled alike.
"""

from collections import Counter
from difflib import SequenceMatcher
from functools import cache
from itertools import product

import numpy as np

from structsvm import StructuredSVM
from structsvm.structures import Matching


class LinkFeatures:
    """Counts of the words of some pairs of sentences, which need no links."""

    def __init__(self, pairs):
        self.first, self.second, self.both = Counter(), Counter(), Counter()
        for first, second in pairs:
            first, second = set(map(stem, first)), set(map(stem, second))
            self.first.update(first)
            self.second.update(second)
            self.both.update(product(first, second))

    def __call__(self, first, second):
        """Return the (words, words, features) array of a pair of sentences."""
        stems = list(map(stem, first)), list(map(stem, second))
        rows = np.array([self.first[word] for word in stems[0]])[:, None]
        columns = np.array([self.second[word] for word in stems[1]])
        both = np.array([[self.both[a, b] for b in stems[1]] for a in stems[0]])
        dice = 2 * both / (rows + columns + 1)
        share = dice**2 / (dice.max(axis=1, keepdims=True) * dice.max(axis=0) + 1e-9)  # beside each word's best
        apart = np.abs(
            (np.arange(len(first))[:, None] + 0.5) / len(first) - (np.arange(len(second)) + 0.5) / len(second)
        )
        spelling = np.array([[likeness(a.lower(), b.lower()) for b in second] for a in first])
        marks = np.not_equal.outer(*([word[0].isalnum() for word in words] for words in (first, second)))
        features = [dice, share, dice * (1 - apart), apart, np.sqrt(apart), spelling, spelling**3, marks]
        features += [np.abs(np.log((rows + 1) / (columns + 1))) / 3, np.log(both + 1) / 3]
        padded = np.pad(np.maximum(share * dice, spelling**3), 2)
        for down, across in (1, 1), (-1, -1), (2, 2), (-2, -2), (1, -1), (-1, 1), (1, 2), (-1, -2):  # the neighbours
            features.append(np.roll(padded, (down, across), (0, 1))[2:-2, 2:-2])
        return np.stack(features, axis=2)


def stem(word):
    return word.lower()[:5]


@cache
def likeness(a, b):
    return SequenceMatcher(None, a, b).ratio() * (a == b or min(len(a), len(b)) > 3)


def one_to_one(links):
    """A matching links a word at most once, so keep the first link of each."""
    kept = []
    for i, j in sorted(links):
        if all(i != a and j != b for a, b in kept):
            kept.append((i, j))
    return kept


def train(pairs, links, features):
    model = StructuredSVM(Matching(missing_cost=6), C=1)
    return model.fit([features(*pair) for pair in pairs], list(map(one_to_one, links)))


if __name__ == "__main__":  # benchmarks/matching.py trains on real sentences
    nouns = {"table": "table", "house": "maison", "car": "voiture", "flower": "fleur", "door": "porte"}
    colours = {"red": "rouge", "blue": "bleue", "green": "verte", "white": "blanche"}
    pairs = [(["the", a, b], ["la", nouns[b], colours[a]]) for a, b in product(colours, nouns)]
    features = LinkFeatures(pairs)
    model = train(pairs[:-1], [[(0, 0), (1, 2), (2, 1)]] * (len(pairs) - 1), features)
    english, french = pairs[-1]
    for links, score in model.k_best(features(english, french), 2):
        print(f"{score:.2f}", [(english[i], french[j]) for i, j in links])
