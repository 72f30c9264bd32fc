"""Fits whose weights are float32 and rounded, against a general QP solver."""

import numpy as np
import pytest
from oracles import chain_phi, hamming, labellings, primal_value, solve_qp
from scipy import sparse

from structsvm import Checkpoint, StructuredSVM, load
from structsvm.structures import Chain, Multiclass
from structsvm.training import local
from structsvm.training.train import without_unused_features
from structsvm.weights import scorers

N_FEATURES, C = 1400, 0.3  # so many weights that Newton's method never takes over


@pytest.fixture(autouse=True)
def few_count_as_many(monkeypatch):
    monkeypatch.setattr(local, "MANY_WEIGHTS", 1)
    monkeypatch.setattr(scorers, "MANY_WEIGHTS", 1)


def chains(seed, length):
    rng = np.random.default_rng(seed)
    X = [np.pad(rng.random((length, 12)) < 0.3, ((0, 0), (0, N_FEATURES - 12))) * 1.0 for _ in range(25)]
    return X, [rng.integers(3, size=length).tolist() for _ in X]


def fitted(X, Y, **params):
    model = StructuredSVM(Chain(), C, **params)
    return model.fit(list(map(sparse.csr_array, X)), Y)


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("tol", [0.1, 0.01, 0.001])
def test_the_certificate_is_for_the_weights_that_a_chain_keeps(tol, n_jobs):
    X, Y = chains(0, 3)
    optimum = solve_qp([x[:, :12] for x in X], Y, chain_phi(3), hamming, labellings(3), C)[0]
    model = fitted(X, Y, tol=tol, n_jobs=n_jobs)
    assert model.model_.scorer.tables()[0].dtype == np.float32 and model.coef_.dtype == np.float64
    assert model.dual_ <= optimum <= model.primal_ and model.gap_ <= tol
    assert model.primal_ == pytest.approx(
        primal_value(model.coef_, X, Y, chain_phi(3), hamming, labellings(3), C), 1e-12
    )
    assert np.array_equal(model.coef_, fitted(X, Y, tol=tol).coef_)


def test_the_certificate_is_for_the_weights_that_a_classifier_keeps():
    X, Y = chains(1, 1)
    optimum = solve_qp([x[:, :12] for x in X], Y, chain_phi(3), hamming, labellings(3), C)[0]
    rows, labels = sparse.csr_array(np.vstack(X)), np.ravel(Y)
    model = StructuredSVM(Multiclass(), C).fit(rows, labels)
    assert model.model_.scorer.tables()[0].dtype == np.float32
    assert model.dual_ <= optimum <= model.primal_ and model.gap_ <= 0.01
    w = np.r_[model.coef_, np.zeros(9)]
    assert model.primal_ == pytest.approx(primal_value(w, X, Y, chain_phi(3), hamming, labellings(3), C), 1e-12)


def test_a_tight_gap_is_not_rough():
    assert fitted(*chains(0, 3), tol=1e-6).model_.scorer.tables()[0].dtype == np.float64


@pytest.mark.parametrize("scale", [1e-6, 1e3])
def test_rounding_follows_the_scale_of_the_loss(scale):
    X, Y = chains(0, 3)
    model = StructuredSVM(Chain(cost_matrix=scale * (1 - np.eye(3))), C * min(scale, 1))
    assert model.fit(list(map(sparse.csr_array, X)), Y).converged_


def test_rounded_weights_are_saved_as_small_integers_and_exactly(tmp_path):
    model = fitted(*chains(0, 3), tol=0.1)
    assert model.model_.scorer.state()["values"].dtype in (np.int8, np.int16)
    model.save(tmp_path / "model")
    assert np.array_equal(load(tmp_path / "model").coef_, model.coef_)


def test_a_rough_fit_goes_on_to_a_tight_one(tmp_path):
    X, Y = chains(0, 3)
    optimum = fitted(X, Y, tol=1e-7).primal_
    with Checkpoint(tmp_path / "state"):
        warm = fitted(X, Y, tol=0.1, warm_start=True)
    with Checkpoint(tmp_path / "state"):
        resumed = fitted(X, Y, tol=1e-7)
    warm.set_params(tol=1e-7).fit(list(map(sparse.csr_array, X)), Y)
    assert [resumed.primal_, warm.primal_] == pytest.approx([optimum] * 2, 1e-6)


def test_dropping_the_features_without_weights_changes_no_score():
    X = [[[f"w{k}", "common"]] for k in range(40)]
    model = StructuredSVM(Chain()).fit(X, [["a"]] * 39 + [["b"]], sample_weight=np.arange(40) % 2).model_
    small = without_unused_features(model)
    assert len(small.blocks[0].features) < 30
    assert np.array_equal(small.posterior(X).scores(), model.posterior(X).scores())


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("params", [{"tol": 0.1}, {"tol": 0.02}, {"max_iter": 3}], ids=str)
def test_a_finished_fit_resumes_to_the_very_same_weights(params, tmp_path):
    models = []
    for _ in range(2):
        with Checkpoint(tmp_path / "state"):
            models.append(fitted(*chains(0, 3), **params))
    assert np.array_equal(models[0].coef_, models[1].coef_)
