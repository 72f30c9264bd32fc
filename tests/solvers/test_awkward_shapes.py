"""Problems on which the default solver changes its method: bad scaling, long chains and grids."""

import numpy as np
import pytest
from oracles import assert_agrees, chain_phi, hamming, labellings, random_chains, solve_qp
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.preprocessing import scale

from structsvm import MulticlassSVM, StructuredSVM
from structsvm.solvers.marginal_dual import local_polytope
from structsvm.structures import Chain, Graph, Multiclass, chain, grid

WINE, CANCER = load_wine(return_X_y=True), load_breast_cancer(return_X_y=True)


@pytest.mark.parametrize(("X", "y", "C"), [(*WINE, 1.0), (*CANCER, 1.0), (scale(CANCER[0]), CANCER[1], 1e4)])
def test_bad_scaling(X, y, C):
    costs, weights = (1 - np.eye(y.max() + 1)) * (1 + np.arange(y.max() + 1)), np.arange(len(y)) % 3
    model = StructuredSVM(Multiclass(cost_matrix=costs), C, tol=1e-4, max_iter=100).fit(X, y, weights)

    def phi(x, label):
        return np.outer(np.append(x, 1), np.eye(len(costs))[label]).ravel()

    optimum, _ = solve_qp(X, y, phi, lambda a, b: costs[a, b], lambda _: range(len(costs)), C, weights)
    assert_agrees(model, optimum)
    assert model.objective(X, y, weights) == pytest.approx(model.primal_)


def test_a_fit_that_ended_by_newtons_method_resumes():
    model = MulticlassSVM(warm_start=True).fit(*WINE)
    dual = model.dual_
    assert model.set_params(tol=1e-6).fit(*WINE).dual_ >= dual and model.converged_


@pytest.mark.parametrize("structure", [Chain(), Chain(transition_features=[0])], ids=repr)
def test_long_chains_reach_the_same_optimum(structure, monkeypatch):
    X, Y = random_chains(0)
    by_mixtures = StructuredSVM(structure, tol=1e-6).fit(X, Y)
    monkeypatch.setattr(chain, "_LONG", 1)
    model = StructuredSVM(structure, tol=1e-4).fit(X, Y)
    assert model.memory_.dual["kind"] == "tied" and model.certificate_ == "exact"
    assert model.dual_ <= by_mixtures.primal_ and by_mixtures.dual_ <= model.primal_
    assert [each.nodes.shape for each in model.marginals_] == [(len(y), 3) for y in Y]
    if structure.transition_features is None:
        assert_agrees(model, *solve_qp(X, Y, chain_phi(3), hamming, labellings(3), 1.0))


def test_the_dual_value_of_a_grid_rises_early():
    rng, labels = np.random.default_rng(0), (np.add.outer(np.arange(40), np.arange(40)) // 20 % 2)
    model = StructuredSVM(Graph(), 0.1).fit([grid(np.eye(2)[labels] + rng.normal(size=(40, 40, 2)))], [labels])
    assert model.history_[1]["dual"] > 0


def test_visiting_a_network_in_runs_reaches_the_optimum(monkeypatch):
    X, Y = random_chains(0)
    monkeypatch.setattr(chain, "_LONG", 1)
    monkeypatch.setattr(local_polytope, "_RUNS", 5)
    model = StructuredSVM(Chain(), tol=1e-4).fit(X, Y)
    assert_agrees(model, *solve_qp(X, Y, chain_phi(3), hamming, labellings(3), 1.0))
