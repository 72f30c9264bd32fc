"""Fits that hold only the touched weights, against the same fits on whole tables."""

import copy
import dataclasses
import pickle
import tracemalloc

import numpy as np
import pytest
from oracles import assert_agrees, chain_phi, hamming, labellings, random_chains, solve_qp
from scipy import sparse

from structsvm import Checkpoint, MaxMarginParser, StructuredSVM, load
from structsvm.datasets import load_toy_treebank
from structsvm.structures import Chain
from structsvm.weights import sparse_space
from structsvm.weights.blocks import Block
from structsvm.weights.scorers import DenseWeights, SparseWeights
from structsvm.weights.slots import Slots


@pytest.fixture
def listing(monkeypatch):
    def start():
        monkeypatch.setattr(sparse_space, "LEAST_COLUMNS", 1)
        monkeypatch.setattr(sparse_space, "LEAST_SIZE", 1)
        monkeypatch.setattr(sparse_space, "_FREQUENT", 0.5)

    return start


def words(seed, n_labels=20):
    rng = np.random.default_rng(seed)
    Y = [rng.integers(n_labels, size=rng.integers(6)).tolist() for _ in range(60)]
    return [[{f"w{(y * 7 + rng.zipf(1.5)) % 200}": 1.0, "n": rng.random()} for y in labels] for labels in Y], Y


def as_dense(estimator):
    dense = copy.copy(estimator)
    dense.model_ = dataclasses.replace(estimator.model_, scorer=DenseWeights(estimator.model_.blocks, estimator.coef_))
    return dense


def test_slots_agree_with_a_dict():
    rng, slots, known = np.random.default_rng(0), Slots(5, [np.arange(50) % 7 == 0], [40]), {}
    for _ in range(30):
        features, columns = rng.integers(50, size=60), rng.integers(40, size=60)
        for pair, position in zip(zip(features, columns), slots.place(features, columns)):
            assert known.setdefault(pair, position) == position
    assert len(set(known.values())) == len(known) and 5 <= min(known.values()) <= max(known.values()) < slots.capacity


def test_the_optimum_is_that_of_a_qp(listing):
    listing()
    X, Y = random_chains(0)
    model = StructuredSVM(Chain(), tol=1e-5).fit(list(map(sparse.csr_array, X)), Y)
    assert isinstance(model.model_.scorer, SparseWeights)
    assert_agrees(model, *solve_qp(X, Y, chain_phi(3), hamming, labellings(3), 1.0))
    assert model.score(X, Y) == model.score(list(map(sparse.csr_array, X)), Y)


@pytest.mark.parametrize("options", [{}, {"n_jobs": 2}, {"solver": "n_slack"}])
def test_it_is_the_model_of_whole_tables(options, listing, tmp_path):
    (X, Y), (new, _) = words(0), words(1)
    whole = StructuredSVM(Chain(), tol=1e-6, **options).fit(X, Y)
    listing()
    model = StructuredSVM(Chain(), tol=1e-6, **options).fit(X, Y)
    assert isinstance(model.model_.scorer, SparseWeights)
    assert max(model.dual_, whole.dual_) <= min(model.primal_, whole.primal_) + 1e-9
    assert model.objective(X, Y) == pytest.approx(model.primal_)
    model.save(tmp_path / "model")
    x = max(new, key=len)
    for again in (model, load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert again.coef_ == pytest.approx(whole.coef_, abs=0.03)
        assert again.max_marginals(x) == pytest.approx(as_dense(model).max_marginals(x))
        assert again.predict(new) == [model.structure_.argmax(each, model.coef_) for each in new]


def test_warm_starts_and_checkpoints_cross_between_the_two_forms(listing, tmp_path):
    X, Y = words(0)
    with Checkpoint(tmp_path / "state"):
        model = StructuredSVM(Chain(), warm_start=True).fit(X, Y)
    listing()
    n_passes = model.n_iter_
    for more in (1, 2):
        with Checkpoint(tmp_path / "state"):
            assert StructuredSVM(Chain()).fit(X, Y).n_iter_ == n_passes + more
    assert [model.fit(X, Y).n_iter_ for _ in range(2)] == [1, 1]
    assert model.set_params(solver="cutting_plane").fit(X, Y).converged_


def test_a_parser(listing, tmp_path):
    trees = load_toy_treebank()[:40]
    listing()
    MaxMarginParser().fit(trees).save(tmp_path / "model")
    parser, sentences = load(tmp_path / "model"), [tree.leaves() for tree in trees]
    assert isinstance(parser.model_.scorer, SparseWeights) and isinstance(parser.tagger_.model_.scorer, SparseWeights)
    assert parser.predict(sentences) == as_dense(parser).predict(sentences) and parser.score(trees) > 0.9


def test_weights_out_of_range_are_refused():
    blocks = [Block("a", 2, 3)]
    with pytest.raises(ValueError, match="do not match"):
        SparseWeights.from_state({"listed": [0], "size": 6, "steps": np.array([3, 4]), "values": np.ones(2)}, blocks)


def test_l1_and_partial_fit_take_no_more_memory_than_a_plain_fit(monkeypatch):
    def peak_of(fit, *data):
        tracemalloc.start()
        model = fit(*data)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert isinstance(model.model_.scorer, SparseWeights)
        return peak

    monkeypatch.setattr(sparse_space, "LEAST_SIZE", 1)
    rng = np.random.default_rng(0)
    Y = rng.integers(200, size=(150, 5)).tolist()
    X = [[[f"{y}-{n}" for n in rng.integers(60, size=10)] for y in labels] for labels in Y]
    StructuredSVM(Chain(), l1=0.05).fit(X[:20], Y[:20]).partial_fit(X[:2], Y[:2])  # compiles
    model, lasso = (StructuredSVM(Chain(), l1=l1, tol=0.2) for l1 in (0.0, 0.05))
    plain = peak_of(model.fit, X, Y)
    assert peak_of(lasso.fit, X, Y) < 1.3 * plain
    assert peak_of(model.partial_fit, X[:2], Y[:2]) < 1.3 * plain


def test_partial_fit_on_examples_that_are_already_met():
    """The optimum is then 0, but for the rounding in the old weights."""
    rng = np.random.default_rng(0)
    Y = rng.integers(300, size=(300, 5)).tolist()
    X = [[[f"{y}-{n}" for n in rng.integers(60, size=10)] for y in labels] for labels in Y[:2]]
    assert StructuredSVM(Chain()).fit(X, Y[:2]).partial_fit(X, Y[:2]).primal_ < 1e-9
