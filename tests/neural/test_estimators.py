import copy
import json
import pickle
import shutil

import numpy as np
import pytest
import tiny
from sklearn.base import clone
from toys import at_temperature

from structsvm import DependencyParser, MaxMarginParser, StructuredSVM, Tagger, load
from structsvm.cli import main
from structsvm.datasets import load_toy_dependencies, load_toy_treebank
from structsvm.encoders import Encoder
from structsvm.neural import pretrained
from structsvm.structures import Chain

pytestmark = pytest.mark.xdist_group("encoders")

TREES, HEADS = load_toy_treebank(), load_toy_dependencies()
X, Y = [tree.words for tree in HEADS], [tree.tags for tree in HEADS]
WORDS = X[-5:]


@pytest.fixture(scope="module")
def tagger(tiny_encoder):
    return Tagger(encoder=tiny_encoder).fit(X[:100], Y[:100])


@pytest.fixture(scope="module")
def parser(tiny_encoder):
    return MaxMarginParser(encoder=tiny_encoder, max_iter=6).fit(TREES[:200])


@pytest.fixture(scope="module")
def dependency_parser(tiny_encoder):
    return DependencyParser(encoder=Encoder(tiny_encoder, n_layers=1), max_iter=6).fit(HEADS[:200])


@pytest.fixture(params=["tagger", "parser", "dependency_parser"])
def model(request):
    return request.getfixturevalue(request.param)


def test_the_tagger_reaches_the_optimum_of_a_plain_chain(tagger):
    inputs = list(tagger._inputs(X[:100]))
    named = [
        [dict.fromkeys(a, 1.0) | {f"v{j}": v for j, v in enumerate(b.tolist())} for a, b in zip(*x)] for x in inputs
    ]
    plain = Tagger("given").fit(named, Y[:100])
    assert tagger.certificate_ == "exact" and max(plain.dual_, tagger.dual_) <= min(plain.primal_, tagger.primal_)
    assert Tagger().fit(X[:100], Y[:100]).dual_ > tagger.primal_


def test_the_tagger_ranks_restricts_and_learns_more(tagger):
    tagger = at_temperature(copy.copy(tagger), 1.0)
    (best, *_), (confidence, *_) = tagger.k_best(WORDS[0], 3, probabilities=True), tagger.predict_confidence(WORDS)
    assert best[0] == tagger.predict(WORDS)[0] == confidence.output and best[1] == pytest.approx(confidence.probability)
    assert tagger.predict([["the", "dog"]], known=[["VERB", None]])[0][0] == "VERB"
    more = pickle.loads(pickle.dumps(tagger)).partial_fit([["the", "zzz"]] * 20, [["DET", "NEW"]] * 20)
    assert more.predict([["the", "zzz"]]) == [["DET", "NEW"]]


def test_the_parsers_learn_and_claim_no_certificate(parser, dependency_parser):
    assert parser.score(TREES[200:]) > 0.55 and dependency_parser.score(HEADS[200:]) > 0.55  # from random vectors
    for each in (parser, dependency_parser):
        assert "non-convex" in each.certificate_ and np.isnan(each.gap_) and not hasattr(each, "coef_")
        assert each.history_[-1]["loss"] < 0.6 * each.history_[0]["loss"]


def test_the_parsers_refuse_partial_fit_and_l1(parser, dependency_parser, tiny_encoder):
    for model, trees in ((parser, TREES), (dependency_parser, HEADS)):
        with pytest.raises(ValueError, match="with an encoder cannot learn from more trees"):
            model.partial_fit(trees[:5])
        with pytest.raises(ValueError, match="l1 does not go with an encoder"):
            type(model)(encoder=tiny_encoder, l1=1).fit(trees[:5])


def test_a_fit_repeats_and_leaves_the_global_seed_alone(tiny_encoder):
    import torch

    before, model = torch.get_rng_state(), MaxMarginParser(encoder=tiny_encoder, max_iter=1)
    assert len({clone(model).fit(TREES[:10]).history_[0]["loss"] for _ in range(2)}) == 1
    assert torch.equal(before, torch.get_rng_state())


def test_trees_are_ranked_restricted_and_given_probabilities(parser):
    words, parser = TREES[-1].leaves(), pickle.loads(pickle.dumps(parser)).calibrate(TREES[200:230])
    ranked, (confidence,) = parser.k_best(words, 5, probabilities=True), parser.predict_confidence([words])
    assert ranked[0] == (parser.predict([words])[0], pytest.approx(confidence.probability))
    assert len({str(tree) for tree, _ in ranked}) == 5 and sum(p for _, p in ranked) <= 1
    assert min(confidence.parts.values()) >= confidence.probability - 1e-9
    ((tree, _),) = parser.k_best(words, 1, required=[("PP", 1, 3)])
    assert words[1:3] in [each.leaves() for each in tree.subtrees() if each.label() == "PP"]
    assert parser.predict([[("dogs", "MINE"), ("bark", "V")]])[0].pos()[0] == ("dogs", "MINE")


def test_heads_are_ranked_restricted_and_given_probabilities(dependency_parser):
    words, parser = ["the", "dog", "sleeps"], pickle.loads(pickle.dumps(dependency_parser)).calibrate(HEADS[200:230])
    ranked = parser.k_best(words, 100, probabilities=True)
    assert len(ranked) == 7 and sum(p for _, p in ranked) == pytest.approx(1)
    (best,) = (each.output for each in parser.predict_confidence([words]))
    assert (best.heads, best.relations) == (ranked[0][0].heads, ranked[0][0].relations)
    assert best.confidence[0] == pytest.approx(sum(p for tree, p in ranked if tree.heads[0] == best.heads[0]))
    assert parser.predict([words], known=[[0, None, None]])[0].heads[0] == 0
    assert [len(each) for each in parser.predict([[], ["dogs"]])] == [0, 1] and parser.predict([]) == []


def test_raw_text(model):
    assert [each.words for each in model.predict_text("The dog sleeps. A cat eats.")][1] == ["A", "cat", "eats", "."]


def test_a_model_finds_its_encoder_elsewhere_and_refuses_another(model, tiny_encoder, tmp_path):
    model.save(path := tmp_path / "model")
    moved = shutil.copytree(tiny_encoder, tmp_path / "moved")
    for again in (load(path), load(path, encoder=moved), pickle.loads(pickle.dumps(model))):
        assert again.predict(WORDS) == model.predict(WORDS)
    load(path, encoder=moved).save(tmp_path / "again")
    assert getattr(again := load(tmp_path / "again"), "tagger_", again).encoder == again.encoder == str(moved)
    with pytest.raises(ValueError, match="gives other vectors"):
        load(path, encoder=tiny.encoder(tmp_path / "other", seed=1))
    with pytest.raises(ValueError, match="encoder=FOLDER"):
        load(path, encoder=tmp_path / "absent")


def test_what_does_not_go_with_an_encoder_is_refused(tiny_encoder, tmp_path):
    with pytest.raises(ValueError, match="markov_order does not go with an encoder"):
        MaxMarginParser(encoder=tiny_encoder, markov_order=1).fit(TREES[:5])
    with pytest.raises(ValueError, match="needs words"):
        Tagger("given", encoder=tiny_encoder).fit([[["a"]]], ["x"])
    StructuredSVM(Chain()).fit([np.eye(2)], ["ab"]).save(tmp_path / "plain")
    with pytest.raises(ValueError, match="encoder"):
        load(tmp_path / "plain", encoder=tiny_encoder)


@pytest.mark.parametrize("task", ["tagger", "parser", "dependency-parser"])
def test_the_commands(task, tiny_encoder, tmp_path, monkeypatch, capsys):
    def run(command):
        assert main(command.split()) == 0
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    shutil.copytree(tiny_encoder, "encoder")
    texts = map(str, TREES[:30]) if task == "parser" else (tree.conllu() for tree in HEADS[:30])
    (tmp_path / "train").write_text("".join(texts))
    (tmp_path / "text").write_text("The dog sleeps.")
    out = run(f"train {task} train -o model --dev train -q --encoder encoder --encoder-layers 1 --encoder-cache cache")
    assert ("Certificate (exact)" if task == "tagger" else "non-convex") in out and list(tmp_path.glob("cache/*"))
    shutil.move("encoder", "moved")
    assert "encoder" in run("inspect model") and json.loads(run("inspect model --json"))
    assert main(["evaluate", "model", "train"]) == 2 and "--encoder FOLDER" in capsys.readouterr().err
    assert json.loads(run("evaluate model train --json --encoder moved"))
    assert run("predict model text --text --encoder moved --k-best 2 --confidence").count("sleeps") >= 2


def test_some_brackets(tiny_encoder):
    words, parser = [tree.leaves() for tree in TREES[:11]], MaxMarginParser(encoder=tiny_encoder)
    with pytest.raises(ValueError, match="tree 10: some of its brackets cross"):
        parser.fit(words, [*TREES[:10], [(0, 2), (1, 3)]])
    with pytest.warns(UserWarning, match="the first is sentence 10"):
        parser.fit(words, [*TREES[:10], [("ZZ", 0, 1), ("VP", 1, 3)]])
    assert ("VP", 1, 3) in at_temperature(parser, 1.0).predict_confidence(words[10:])[0].parts


def test_a_tree_of_raw_text_can_be_printed_and_read(parser):
    (found,) = parser.predict_text("He (Bob) left.")
    assert type(found.tree).fromstring(str(found.tree)).leaves() == ["He", "-LRB-", "Bob", "-RRB-", "left", "."]


def test_no_sentence_is_encoded_twice(model, monkeypatch):
    seen, pieces_of = [], pretrained.pieces_of
    monkeypatch.setattr(pretrained, "pieces_of", lambda tokenizer, x: seen.append(x) or pieces_of(tokenizer, x))
    data = {Tagger: (X[:9], Y[:9]), MaxMarginParser: (TREES[:9],), DependencyParser: (HEADS[:9],)}[type(model)]
    clone(model).fit(*data).predict(WORDS)
    assert len(seen) == len(set(seen)) >= 14
