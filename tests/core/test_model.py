"""A fitted model is a value: nothing changes it, and a new fit shares nothing with it."""

import copy
import dataclasses
import pickle

import dask.bag
import nltk
import numpy as np
import pytest
import toys
from oracles import random_chains
from sklearn.exceptions import ConvergenceWarning

from structsvm import DependencyParser, MaxMarginParser, Model, MulticlassSVM, StructuredSVM, Tagger, distributed, load
from structsvm.cli import main
from structsvm.datasets import load_toy_dependencies, load_toy_treebank
from structsvm.io import read_dependencies, read_trees
from structsvm.structures import Chain, Multiclass

X, Y = random_chains(0)
TREES = load_toy_dependencies()[:60]
WORDS, TAGS = [tree.words for tree in TREES], [tree.tags for tree in TREES]


def test_it_is_frozen():
    estimator = StructuredSVM(Chain()).fit(X, Y)
    with pytest.raises(dataclasses.FrozenInstanceError):
        estimator.model_.temperature = 2.0
    with pytest.raises(AttributeError):
        estimator.primal_ = 0.0
    with pytest.raises(ValueError, match="read-only"):
        estimator.coef_[0] = 1.0


@pytest.mark.parametrize("change", ["calibrate", "partial_fit", "fit"])
def test_later_training_leaves_it_alone(change):
    tagger = Tagger(warm_start=True).fit(WORDS[:20], TAGS[:20])
    model, before = tagger.model_, pickle.dumps(tagger.model_)
    getattr(tagger, change)(WORDS[20:], TAGS[20:])
    assert tagger.model_ is not model
    assert pickle.dumps(model) == before


def test_its_state_is_all_of_it():
    model = StructuredSVM(Chain()).fit(X, Y).calibrate(X, Y).model_
    again = Model.from_state(model.state())
    assert np.array_equal(again.coef, model.coef)
    assert (again.temperature, again.certificate) == (model.temperature, model.certificate)


@pytest.mark.xdist_group("cluster")
@pytest.mark.parametrize("change", ["calibrate", "partial_fit"])
def test_a_new_fit_on_dask_is_a_fresh_model(change, client):
    model = getattr(StructuredSVM(Chain()).fit(X, Y), change)(X, Y)
    distributed.fit(model, dask.bag.from_sequence(list(zip(X, Y)), npartitions=2), client=client)
    assert model.temperature_ is None
    assert model.dual_ - 1e-9 <= model.objective(X, Y) <= model.primal_ + 1e-9


@pytest.mark.parametrize("params", [{"features": "treebank"}, {"segments": True}, {"n_buckets": 8}, {"kernel": "rbf"}])
def test_parameters_do_not_change_a_fitted_tagger(params, tmp_path):
    tagger = Tagger().fit(WORDS[:30], TAGS[:30])
    before = tagger.predict(WORDS[30:])
    tagger.set_params(**params).save(tmp_path / "model")
    assert tagger.predict(WORDS[30:]) == load(tmp_path / "model").predict(WORDS[30:]) == before


def test_parameters_do_not_change_a_fitted_parser():
    trees = load_toy_treebank()[:30]
    parser, sentences = MaxMarginParser().fit(trees[:20]), [tree.leaves() for tree in trees[20:]]
    before = parser.predict(sentences)
    assert parser.set_params(features="basic", markov_order=0, prune=False).predict(sentences) == before
    parser = DependencyParser().fit(TREES[:30])
    before = parser.score(TREES[30:])
    assert parser.set_params(projective=False, n_candidates=1).score(TREES[30:]) == before


def test_a_tagger_from_the_command_line_is_a_tagger(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sentences = ("".join(f"{word} {tag}\n" for word, tag in zip(*each)) for each in zip(WORDS, TAGS))
    (tmp_path / "tags.txt").write_text("\n".join(sentences), encoding="utf-8")
    assert not main(["train", "tagger", "tags.txt", "-o", "model", "-q"])
    loaded = load("model")
    assert type(loaded) is Tagger
    assert loaded.score(WORDS, TAGS) > 0.95


def test_a_tagger_loads_with_its_parameters(tmp_path):
    tagger = Tagger(many_labels=True).fit(WORDS, TAGS)
    tagger.save(tmp_path / "model")
    assert load(tmp_path / "model").get_params() == tagger.get_params()


def test_a_warm_start_may_add_l1():
    rows, classes = toys.random_classes(0)
    model = MulticlassSVM(warm_start=True, tol=1e-6).fit(rows, classes).set_params(l1=0.1).fit(rows, classes)
    assert model.primal_ == pytest.approx(MulticlassSVM(l1=0.1, tol=1e-6).fit(rows, classes).primal_, rel=1e-5)


def test_a_parsers_pickle_holds_no_sentence_and_no_path(tmp_path):
    phrases, heads = tmp_path / "secret.mrg", tmp_path / "secret.conllu"
    phrases.write_text("\n".join(map(str, load_toy_treebank()[:20])), encoding="utf-8")
    heads.write_text("".join(f"# note = secret\n{tree.conllu()}\n" for tree in TREES[:20]), encoding="utf-8")
    for parser, trees in [(MaxMarginParser(), read_trees(phrases)), (DependencyParser(), read_dependencies(heads))]:
        pickled = pickle.dumps(parser.set_params(warm_start=True).fit(trees))
        for sign in (b"secret", b"nltk.tree", b"Sentence", b"Dependencies"):
            assert sign not in pickled


def test_a_function_that_is_set_after_the_fit_is_not_needed_to_load(tmp_path):
    tagger = Tagger().fit(WORDS, TAGS).set_params(features=lambda words: [[word] for word in words])
    tagger.save(tmp_path / "model")
    assert load(tmp_path / "model").predict(WORDS) == tagger.predict(WORDS)
    with pytest.raises(ValueError, match="partial_fit cannot change features"):
        tagger.partial_fit(WORDS, TAGS)


@pytest.mark.parametrize("word", ["encoder", "structure", "features", "model", "attributes"])
def test_a_word_or_a_label_may_be_one_of_the_keys_of_a_file(word, tmp_path):
    classifier = StructuredSVM(Multiclass(), class_weight={word: 3.0}).fit(np.eye(2), [word, "other"])
    classifier.save(tmp_path / "model")
    assert load(tmp_path / "model").class_weight == classifier.class_weight
    tree = nltk.Tree.fromstring(f"(S (NP (DT the) (NN {word})) (VP (VBZ works)))")
    MaxMarginParser().fit([tree] * 6).save(tmp_path / "model")
    assert load(tmp_path / "model").predict([tree.leaves()]) == [tree]


def test_a_warning_names_the_users_line():
    with pytest.warns(ConvergenceWarning) as found:
        Tagger(max_iter=1).fit(WORDS, TAGS)
    assert found[0].filename == __file__


def test_partial_fit_follows_a_change_to_balanced_weights():
    rows, classes = toys.random_classes(0, n=10)
    model = MulticlassSVM(class_weight={0: 9}, tol=1e-6).fit(rows, classes)
    by_hand = copy.copy(model).set_params(class_weight={0: 10 / 12, 1: 10 / 9, 2: 10 / 9}).partial_fit(rows, classes)
    model.set_params(class_weight="balanced").partial_fit(rows, classes)
    assert model.primal_ == pytest.approx(by_hand.primal_)
