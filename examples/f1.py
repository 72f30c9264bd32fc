"""Optimising F1 directly, for a rare class (Joachims 2005).

F1 is no sum over rows, so the whole data set is one example, and an output labels every row. The loss depends only on
how many rows of each class are called positive, and the best such rows are those that score most.
"""

import numpy as np
from sklearn.datasets import make_classification
from sklearn.metrics import f1_score

from structsvm import Block, MulticlassSVM, PartStructure, StructuredSVM


class F1(PartStructure):
    def blocks(self):
        return [Block("rows", None, 1)]

    def part_features(self, x):
        return [np.c_[x, np.ones(len(x))]]

    def cells(self, x, y):
        return [(0, row, 0) for row in np.flatnonzero(y)]

    def loss(self, y, y_hat):
        return 100 * (1 - 2 * np.sum(y & y_hat) / (y.sum() + y_hat.sum()))

    def decode(self, x, scores):
        return scores[0][:, 0] > 0

    def loss_augmented_decode(self, x, y, scores):
        order = np.argsort(-scores[0][:, 0])
        positives, negatives = order[y[order]], order[~y[order]]
        sums = [np.r_[0, scores[0][rows, 0].cumsum()] for rows in (positives, negatives)]
        right, wrong = np.ogrid[: len(positives) + 1, : len(negatives) + 1]
        values = sums[0][:, None] + sums[1] - 200 * right / (len(positives) + right + wrong)
        n_right, n_wrong = np.unravel_index(values.argmax(), values.shape)
        return np.isin(np.arange(len(y)), np.r_[positives[:n_right], negatives[:n_wrong]])


if __name__ == "__main__":
    X, y = make_classification(6000, 10, weights=[0.95], class_sep=0.8, random_state=1)
    X, X_test, y, y_test = X[:1500], X[1500:], y[:1500] == 1, y[1500:] == 1
    for_errors = MulticlassSVM().fit(X, y).predict(X_test)
    for_f1 = StructuredSVM(F1(), solver="cutting_plane").fit([X], [y]).predict([X_test])[0]
    print(f"Test F1 is {f1_score(y_test, for_errors):.2f} if trained for accuracy,", end=" ")
    print(f"and {f1_score(y_test, for_f1):.2f} if trained for F1.")
