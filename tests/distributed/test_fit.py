"""Fits on a cluster of two worker processes, against the optima that one machine and a QP solver find."""

import os
import signal

import dask.bag
import numpy as np
import pytest
import toys
from alignment import Alignment
from distributed import get_worker
from oracles import assert_agrees, assert_overlaps, chain_phi, hamming, labellings, random_chains, solve_qp
from programs import alignments, examples_of
from sklearn.base import clone

from structsvm import (
    DependencyParser,
    MaxMarginParser,
    MulticlassSVM,
    OneClassSVM,
    StructuredSVM,
    StructureError,
    Tagger,
    load,
)
from structsvm.cli import main
from structsvm.datasets import load_toy_dependencies, load_toy_treebank
from structsvm.distributed import fit, predict
from structsvm.distributed.cluster import Cluster
from structsvm.distributed.data import Partitions
from structsvm.structures import Chain, Graph, Multiclass, MultiLabel, OutputCode, Subset

pytestmark = pytest.mark.xdist_group("cluster")


def bag(*columns, n=4):
    return dask.bag.from_sequence(list(zip(*columns)), npartitions=n)


def assert_as_on_one_machine(model, X, Y, client, repaired=None):
    alone, shared = clone(model).fit(X, Y), fit(clone(model), bag(X, Y), client=client)
    assert_overlaps(shared, alone.dual_ - 1e-9, alone.primal_ + 1e-9)
    assert shared.certificate_ == alone.certificate_
    assert shared.dual_ - 1e-9 <= shared.objective(X, repaired or Y) <= shared.primal_ + 1e-9
    return shared


@pytest.mark.parametrize("solver", ["marginal_dual", "cutting_plane"])
def test_chains_reach_the_optimum_of_a_qp(client, solver):
    (X, Y), weights = random_chains(0), [1, 2, 0, 1, 0.5, 1, 1]
    model = fit(StructuredSVM(Chain(), 0.5, tol=1e-3, solver=solver), bag(X, Y, weights), client=client)
    assert_agrees(model, *solve_qp(X, Y, chain_phi(3), hamming, labellings(3), 0.5, weights))
    assert model.objective(X, Y, weights) == pytest.approx(model.primal_)
    assert model.history_[-1]["bytes"] > 0 and model.history_[-1]["rounds"] >= model.n_iter_


def test_labels_and_names_are_merged_across_partitions(client, tmp_path):
    X, Y = [[["a", "x"]], [["a"], ["rare"]], [["b", "x"]], [["b"], ["c"]]], [["A"], ["A", "B"], ["C"], ["C", "D"]]
    model = assert_as_on_one_machine(StructuredSVM(Chain(min_count=2)), X, Y, client)
    assert (model.structure_.feature_names_, model.structure_.labels_) == (["a", "x", "b"], list("ABCD"))
    model.save(tmp_path / "model")
    assert client.compute(predict(model, dask.bag.from_sequence(X, npartitions=3), client)).result() == load(
        tmp_path / "model"
    ).predict(X)


@pytest.mark.parametrize(
    "structure", [Multiclass(), OutputCode("all_pairs"), toys.Classes(), toys.Named()], ids=lambda s: type(s).__name__
)
def test_flat_structures(client, structure):
    assert_as_on_one_machine(StructuredSVM(structure, 0.3), *toys.random_classes(0), client)


@pytest.mark.parametrize("tokens", [[["a"], ["b"]], np.eye(2)], ids=["named", "numeric"])
def test_a_partition_of_only_empty_sequences(client, tokens):
    assert_as_on_one_machine(StructuredSVM(Chain(), tol=0.1), [tokens[:0], tokens], [[], ["A", "B"]], client)
    with pytest.raises(ValueError, match="empty"):
        fit(StructuredSVM(Chain()), bag([tokens[:0]] * 2, [[], []]), client=client)


def test_a_dynamic_program_with_named_features(client):
    X, Y = examples_of(alignments, [("ab", "ba"), ("", "ab"), ("ccb", "b"), ("bab", "adb")])
    assert_as_on_one_machine(StructuredSVM(Alignment(), 0.3), X, Y, client)


def test_a_tagger(client):
    X, Y = [["in", "Ulm"], ["Ulm", "sleeps"], ["to", "New", "York"]], [["O", "I-L"], ["B-L", "O"], ["O", "B-L", "I-L"]]
    with pytest.warns(UserWarning, match="1 of the training labels"):
        tagger = assert_as_on_one_machine(Tagger(C=1, forbidden="BIO"), X, Y, client, [["O", "B-L"], *Y[1:]])
    assert tagger.vocabulary_ == {word for x in X for word in x}
    assert tagger.predict(X)[0] == ["O", "B-L"]


def test_multiclass_svm(client):
    X, y = toys.random_classes(1)
    model = assert_as_on_one_machine(MulticlassSVM(0.3), X, y, client)
    assert (
        client.compute(predict(model, dask.bag.from_sequence(X, npartitions=2), client)).result()
        == model.predict(X).tolist()
    )


def test_a_part_structure_with_slack_rescaling(client):
    X, Y = toys.TwoBlocks.data(np.random.default_rng(0))
    assert_as_on_one_machine(StructuredSVM(toys.TwoBlocks(), solver="cutting_plane", rescaling="slack"), X, Y, client)


def test_networks(client):
    rng = np.random.default_rng(0)
    X = [
        (rng.normal(size=(3, 2)), [(0, 1), (1, 2), (2, 0)][: 2 + i // 3], rng.random((2 + i // 3, 2))) for i in range(6)
    ]
    assert (
        assert_as_on_one_machine(StructuredSVM(Graph(), 0.3), X, rng.integers(3, size=(6, 3)), client).certificate_
        == "relaxed"
    )
    assert_as_on_one_machine(
        StructuredSVM(MultiLabel("tree"), 0.3), rng.normal(size=(20, 2)), rng.integers(2, size=(20, 4)), client
    )


def test_initialize_needs_merge_when_partitions_differ(client):
    class Counted(toys.Classes):
        def initialize(self, X, Y):
            self.most = max(Y)

    class Merged(Counted):
        def merge(self, others):
            self.most = max(each.most for each in (self, *others))

    X, Y = np.eye(4), [0, 1, 1, 2]
    with pytest.raises(StructureError, match="'most' different values"):
        fit(StructuredSVM(Counted()), bag(X, Y), client=client)
    assert fit(StructuredSVM(Merged()), bag(X, Y), client=client).structure_.most == 2


def test_the_parser(client):
    trees = load_toy_treebank()
    partitions, lexical = dask.bag.from_sequence(trees[:30], npartitions=3), MaxMarginParser("lexical", tol=0.1)
    alone, shared = clone(lexical).fit(trees[:30]), fit(clone(lexical), partitions, client=client)
    assert_overlaps(shared, alone.dual_, alone.primal_)
    assert shared.objective(trees[:30]) == pytest.approx(shared.primal_)
    tagged = fit(MaxMarginParser(), partitions, client=client)
    assert tagged.converged_ and tagged.score(trees[:30]) > 0.85
    sentences = dask.bag.from_sequence([tree.leaves() for tree in trees[30:34]], npartitions=2)
    assert client.compute(predict(tagged, sentences, client)).result() == tagged.predict(
        [t.leaves() for t in trees[30:34]]
    )


def test_the_stages_of_a_large_treebank_are_trained_in_rounds(client, monkeypatch):
    trees = load_toy_treebank()[:30]
    partitions, alone = dask.bag.from_sequence(trees, npartitions=2), MaxMarginParser().fit(trees).tagger_
    np.testing.assert_array_equal(fit(MaxMarginParser(), partitions, client=client).tagger_.coef_, alone.coef_)
    monkeypatch.setattr("structsvm.distributed.data._MOST_TOGETHER", 10)
    shared = fit(MaxMarginParser(), partitions, client=client).tagger_
    assert shared.history_[-1]["rounds"] > 0
    assert_overlaps(shared, alone.dual_, alone.primal_)


def test_partitions_stay_on_their_workers_after_they_are_copied(client):
    data = Partitions.of_examples(Cluster(client, bag(range(6), range(6), n=2)), takes_trees=False)
    homes = data.gather(lambda _: get_worker().address)
    assert len(set(homes)) == 2
    assert data.together().side_by_side(lambda here, _: (here.value.X, get_worker().address), 2) == [
        (list(range(6)), home) for home in homes
    ]
    assert data.map(len).gather(lambda _: get_worker().address) == homes


def test_workers_get_equal_shares_of_unequal_partitions(client):
    unequal = dask.bag.from_sequence(range(201), partition_size=100)
    cluster = Cluster(client, unequal)
    assert cluster.gather(list, cluster.partitions) == [list(range(100)), list(range(100, 201))]


def test_the_dependency_parser(client):
    trees = load_toy_dependencies()
    alone = DependencyParser().fit(trees[:100])
    shared = fit(DependencyParser(), dask.bag.from_sequence(trees[:100], npartitions=2), client=client)
    assert shared.converged_
    assert shared.score(trees[150:]) > alone.score(trees[150:]) - 0.03


def test_hidden_states(client):
    """Each class has two opposite clusters, which no linear model separates."""
    rng, corners = np.random.default_rng(0), np.array([[1, 1], [1, -1], [-1, -1], [-1, 1]])
    X, y = corners[np.arange(80) % 4] + 0.1 * rng.normal(size=(80, 2)), np.arange(80) % 2
    assert fit(MulticlassSVM(hidden_states=2), bag(X, y, n=2), client=client).score(X, y) == 1


def test_an_associative_network(client):
    X, Y = random_chains(0, n_labels=2)
    graphs = [(x, [(t - 1, t) for t in range(1, len(x))]) for x in X]
    assert_as_on_one_machine(StructuredSVM(Graph(associative=True)), graphs, Y, client)


def test_a_run_repeats_exactly(client):
    first, again = (fit(StructuredSVM(Chain(), tol=0.1), bag(*random_chains(1)), client=client) for _ in range(2))
    assert (first.coef_ == again.coef_).all()


@pytest.mark.parametrize(
    ("model", "items", "message"),
    [
        (StructuredSVM(Chain(), kernel="rbf"), [([[1.0]], "a")], "linear kernel"),
        (StructuredSVM(Chain(), solver="n_slack"), [([[1.0]], "a")], "solver must be"),
        (StructuredSVM(Subset()), [([[1.0]], None)], "cannot be trained on partitions"),
        (OneClassSVM(), [[1.0]], "not OneClassSVM"),
        (StructuredSVM(Chain()), [([[1.0]], "a"), "stray"], "example 1: the bag must hold"),
        (StructuredSVM(Chain()), [([[1.0]], "a"), ([[np.nan]], "b")], "from example 1 of the bag.*is nan"),
        (StructuredSVM(Chain()), [([[1.0]], "a"), ([[1.0, 2.0]], "b")], "number of features"),
    ],
)
def test_mistakes(client, model, items, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fit(model, dask.bag.from_sequence(items, npartitions=2), client=client)


def test_the_command_line(client, tmp_path, capsys):
    (tmp_path / "train").write_text("the D\ncat N\n\na D\ndog N\n\n" * 3)
    train = ["train", "tagger", f"{tmp_path}/train", "-o", f"{tmp_path}/model", "-q"]
    assert main([*train, "--scheduler", client.scheduler.address]) == 0
    assert "rounds" in load(tmp_path / "model").history_[-1]
    assert main(["predict", f"{tmp_path}/model", f"{tmp_path}/train"]) == 0
    assert "cat N N" in capsys.readouterr().out


def test_a_killed_worker_costs_only_time(client, ocr):
    train, killed = ocr.split("small")[0], []

    def kill_one(model):
        if model.n_iter_ >= 6 and not killed:
            killed.append(min(client.run(os.getpid).values()))
            os.kill(killed[0], signal.SIGKILL)

    model = fit(StructuredSVM(Chain(), 0.1, callback=kill_one), bag(train.X, train.Y), client=client)
    assert killed
    assert_overlaps(model, 230.3801, 230.3804)
    assert all(entry["dual"] <= 230.3804 and entry["primal"] >= 230.3801 for entry in model.history_)
    assert model.objective(train.X, train.Y) == pytest.approx(model.primal_)


def test_a_fit_calibrates_itself_as_on_one_machine(client):
    random = np.random.default_rng(0)
    y = random.integers(3, size=1500)
    X = np.eye(3)[y] * 1.5 + random.normal(size=(1500, 3))
    there = fit(MulticlassSVM(tol=0.05), bag(X, y), client=client)
    assert there.temperature_ == pytest.approx(MulticlassSVM(tol=0.05).fit(X, y).temperature_, rel=0.3)
    assert there.predict_proba(X).max(axis=1).mean() == pytest.approx(there.score(X, y), abs=0.05)
