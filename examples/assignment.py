"""A structure with whole joint features: a perfect matching, decoded by scipy's assignment solver.

Each example is a set of items and a shuffled, distorted copy of it. The model learns which products of
coordinates reveal a match. `x[i, j]` holds the features of pairing i with j, and `y[i]` is i's partner.
"""

import numpy as np
from scipy.optimize import linear_sum_assignment

from structsvm import Structure, StructuredSVM, check_structure


class Assignment(Structure):
    def joint_feature(self, x, y):
        return x[np.arange(len(y)), y].sum(axis=0)

    def loss(self, y, y_hat):
        return np.sum(y != y_hat)

    def argmax(self, x, w):
        return linear_sum_assignment(x @ w, maximize=True)[1]

    def loss_augmented_argmax(self, x, y, w):
        wrong = np.arange(len(y)) != y[:, None]  # the loss splits over pairs, like the score
        return linear_sum_assignment(x @ w + wrong, maximize=True)[1]


def make_examples(rng, distortion, n_examples, n_items=8):
    X, Y = [], []
    for _ in range(n_examples):
        left, y = rng.normal(size=(n_items, len(distortion))), rng.permutation(n_items)
        right = np.empty_like(left)
        right[y] = left @ distortion + 0.5 * rng.normal(size=left.shape)
        X.append(np.einsum("ia,jb->ijab", left, right).reshape(n_items, n_items, -1))
        Y.append(y)
    return X, Y


rng = np.random.default_rng(0)
distortion = rng.normal(size=(5, 5))
X, Y = make_examples(rng, distortion, 60)
X_test, Y_test = make_examples(rng, distortion, 200)

check_structure(Assignment(), X[:10], Y[:10])
for solver in ("marginal_dual", "cutting_plane", "n_slack"):
    model = StructuredSVM(Assignment(), C=0.1, solver=solver).fit(X, Y)
    print(
        f"{solver:<14} optimum in [{model.dual_:.3f}, {model.primal_:.3f}], "
        f"{-model.score(X_test, Y_test):.2f} of 8 items mismatched (7 by chance)"
    )
