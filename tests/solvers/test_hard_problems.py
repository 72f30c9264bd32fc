"""Problems on which the plain stopping rule or plain steps would fail."""

import itertools

import numpy as np
import pytest
from oracles import assert_agrees, chain_phi, hamming, labellings, solve_qp
from sklearn.datasets import load_wine

from structsvm import Structure, StructuredSVM
from structsvm.structures import Chain, Graph


class BestF1(Structure):
    """The whole data set is one example, and an output picks some of its rows."""

    def joint_feature(self, x, y):
        return np.array(y) @ x / len(x)

    def loss(self, y, y_hat):
        return 1 - 2 * np.dot(y, y_hat) / (sum(y) + sum(y_hat))

    def candidates(self, x):
        return itertools.product([0, 1], repeat=len(x))


@pytest.mark.parametrize("solver", ["marginal_dual", "n_slack", "cutting_plane"])
def test_a_fit_goes_on_although_zero_weights_are_within_tol(solver):
    y = (1, 1, 0, 0, 0, 0, 0, 0)
    x = 0.2 * (np.c_[2 * np.array(y) - 1, np.zeros(8)] + np.random.default_rng(0).normal(0, 0.2, (8, 2)))
    structure = BestF1()
    optimum, w = solve_qp([x], [y], structure.joint_feature, structure.loss, structure.candidates, 1.0)
    assert 0.99 < optimum < 1  # and w = 0 has the value 1
    model = StructuredSVM(structure, solver=solver).fit([x], [y])
    assert_agrees(model, optimum, w)
    assert model.primal_ - optimum <= 0.06 * (1 - optimum) and model.predict([x]) == [y]


def test_an_optimum_of_zero_weights_is_reached():
    X, Y = [np.ones((1, 1))] * 4, [["a"], ["b"]] * 2
    model = StructuredSVM(Chain()).fit(X, Y)
    assert model.converged_ and model.primal_ == pytest.approx(4)


@pytest.mark.parametrize("as_graphs", [False, True])
def test_unscaled_features_take_few_passes(as_graphs):
    rows, classes = load_wine(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(classes))[:177].reshape(-1, 3)
    X, Y = list(rows[order]), list(classes[order])
    structure, inputs = (Graph(True), [(x, [(0, 1), (1, 2)]) for x in X]) if as_graphs else (Chain(), X)
    model = StructuredSVM(structure, max_iter=100, warm_start=True).fit(inputs, Y)
    optimum, w = solve_qp(X, Y, chain_phi(3), hamming, labellings(3), 1.0)
    assert_agrees(model, optimum, w)
    assert model.objective(inputs, Y) == pytest.approx(model.primal_)
    assert np.allclose(model.marginals_[0].nodes.sum(axis=1), 1)
    assert_agrees(model.set_params(tol=1e-4).fit(inputs, Y), optimum, w)
