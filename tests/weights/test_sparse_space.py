"""Fits that hold only the touched weights, against the same fits on whole tables."""

import pickle

import numpy as np
import pytest
from oracles import assert_agrees, chain_phi, hamming, labellings, random_chains, solve_qp
from scipy import sparse

from structsvm import Checkpoint, MaxMarginParser, StructuredSVM, load
from structsvm.datasets import load_toy_treebank
from structsvm.structures import Chain
from structsvm.weights import sparse_space
from structsvm.weights.slots import Slots
from structsvm.weights.sparse_space import SparseWeights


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
    assert isinstance(model._coef, SparseWeights)
    assert_agrees(model, *solve_qp(X, Y, chain_phi(3), hamming, labellings(3), 1.0))
    assert model.score(X, Y) == model.score(list(map(sparse.csr_array, X)), Y)


@pytest.mark.parametrize("options", [{}, {"n_jobs": 2}, {"solver": "n_slack"}])
def test_it_is_the_model_of_whole_tables(options, listing, tmp_path):
    (X, Y), (new, _) = words(0), words(1)
    whole = StructuredSVM(Chain(), tol=1e-6, **options).fit(X, Y)
    listing()
    model = StructuredSVM(Chain(), tol=1e-6, **options).fit(X, Y)
    assert isinstance(model._coef, SparseWeights)
    assert max(model.dual_, whole.dual_) <= min(model.primal_, whole.primal_) + 1e-9
    assert model.objective(X, Y) == pytest.approx(model.primal_)
    model.save(tmp_path / "model")
    x = max(new, key=len)
    for copy in (model, load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert copy.coef_ == pytest.approx(whole.coef_, abs=0.03)
        assert copy.max_marginals(x) == pytest.approx(model.structure_.max_marginals(x, model.coef_))
        assert copy.predict(new) == [model.structure_.argmax(each, model.coef_) for each in new]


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
    assert isinstance(parser._coef, SparseWeights) and isinstance(parser.tagger_._coef, SparseWeights)
    found, parser._coef = parser.predict(sentences), parser.coef_
    assert found == parser.predict(sentences) and parser.score(trees) > 0.9


def test_weights_out_of_range_are_refused():
    blocks = [sparse_space.Block("a", 2, 3)]
    with pytest.raises(ValueError, match="do not match"):
        SparseWeights.from_state({"listed": [0], "steps": np.array([3, 4]), "values": np.ones(2)}, blocks)
