"""Choosing which sentences to label next: those whose labels the tagger is least sure of."""

import numpy as np

from structsvm import Tagger
from structsvm.datasets import load_toy_treebank

X, Y = zip(*(map(list, zip(*tree.pos())) for tree in load_toy_treebank()))
pool, X_test, Y_test = range(len(X) // 2), X[len(X) // 2 :], Y[len(X) // 2 :]
rng = np.random.default_rng(0)


def trained(labelled):
    return Tagger(C=1).fit([X[i] for i in labelled], [Y[i] for i in labelled])


def by_entropy(tagger, x):
    return tagger.entropy(x)


def by_disagreement(tagger, x):
    """The labels of some samples that differ from the prediction."""
    return np.sum(np.array(tagger.sample(x, 30)) != tagger.predict([x]))


def at_random(tagger, x):
    return rng.random()


for doubt in (by_entropy, by_disagreement, at_random):
    labelled = list(pool[:5])
    for _ in range(3):
        tagger = trained(labelled)
        rest = sorted(set(pool) - set(labelled), key=lambda i: -doubt(tagger, X[i]))
        labelled += rest[:5]
    print(
        f"{doubt.__name__:<16} {len(labelled)} sentences, {trained(labelled).score(X_test, Y_test):.1%} of tags right"
    )
