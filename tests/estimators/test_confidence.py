"""Probabilities against enumeration, and calibration against a known temperature."""

import itertools
import pickle

import numpy as np
import pytest
from oracles import chain_phi, labellings, random_chains
from scipy.special import softmax
from second_order import SecondOrder
from toys import at_temperature

from structsvm import (
    DependencyParser,
    MaxMarginParser,
    MulticlassSVM,
    OutputCodeSVM,
    StructuredSVM,
    Tagger,
    load,
    spans,
)
from structsvm.datasets import load_toy_dependencies, load_toy_treebank
from structsvm.grammar import Grammar
from structsvm.metrics import reliability
from structsvm.parsing.brackets import brackets_of
from structsvm.structures import Chain, DependencyTree, Graph, Multiclass, MultiLabel, OutputCode, Parse, Segments

X, Y = random_chains(0)
ROWS, CLASSES = np.concatenate(X), np.concatenate(Y)
TREES = [list("abc"), list("bca"), list("cabb")], [[2, 0, 2], [0, 1, 2], [3, 3, 0, 3]]
CASES = {
    "chain": (Chain(), X, Y),
    "graph": (Graph(), [(x, [(0, t) for t in range(1, len(x))]) for x in X], Y),
    "cycles": (Graph(inference="exact"), [(x, list(itertools.combinations(range(len(x)), 2))) for x in X], Y),
    "own": (SecondOrder([0, 1, 2]), [x for x in X if len(x) > 1], [y for y in Y if len(y) > 1]),
    "classes": (Multiclass(), ROWS, CLASSES),
    "code": (OutputCode("all_pairs"), ROWS, CLASSES),
    "labels": (MultiLabel(), ROWS, 1 * (ROWS > 0)),
    "projective": (DependencyTree(siblings=True), *TREES),
    "crossing": (DependencyTree(False), *TREES),
    "segments": (Segments(), X[:3], [[(0, 2, "A")], [(0, 1, "B")], [(1, 2, "A"), (2, 4, "B")]]),
    "tags": (Segments(), X[:3], [["B-A", "I-A", "O"], ["B-B"], ["O", "B-A", "B-B", "I-B"]]),
    "parse": (
        Parse(grammar=Grammar.from_string("S -> S S | A S | 'a'\nA -> S S | B\nB -> 'a'")),
        [list("aaa"), list("aaaa"), list("aaaa")],
        [[("A", 0, 2)], [(1, 3)], [("A", 1, 2)]],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_probabilities_equal_enumeration(name, tmp_path):
    structure, inputs, outputs = CASES[name]
    model = StructuredSVM(structure, 0.3).fit(inputs, outputs)
    before = model.predict(inputs)
    model.calibrate(inputs, outputs).save(tmp_path / "model")
    model, x = pickle.loads(pickle.dumps(load(tmp_path / "model", structure=structure))), inputs[2]
    assert list(map(str, before)) == list(map(str, model.predict(inputs))) and model.temperature_ != 1
    listed, scores = zip(*model.k_best(x, 2000))
    chances, (best,) = softmax(np.array(scores) / model.temperature_), model.predict_confidence([x])
    assert [p for _, p in model.k_best(x, 5, probabilities=True)] == pytest.approx(chances[:5], abs=1e-9)
    assert best.probability == pytest.approx(chances[0]) and best.parts
    parts_of = model.model_.posterior([x]).scored(0).parts
    for part, chance in best.parts.items():
        assert chance == pytest.approx(chances @ [part in parts_of(y) for y in listed])


def test_restrictions_apply():
    model, only = at_temperature(StructuredSVM(Chain()).fit(X, Y), 1.0), {"known": {0: 1}, "forbidden": [(1, 1)]}
    listed = [z for z in labellings(3)(X[2]) if z[0] == 1 and (1, 1) not in itertools.pairwise(z)]
    chances = softmax([model.coef_ @ chain_phi(3)(X[2], z) for z in listed])
    (best,) = model.predict_confidence(X[2:3], known=[{0: 1}], forbidden=[(1, 1)])
    assert best.probability == pytest.approx(chances.max()) and best.parts[0, 1] == pytest.approx(1)
    assert [p for _, p in model.k_best(X[2], 99, probabilities=True, **only)] == pytest.approx(sorted(chances)[::-1])


def test_calibration_finds_the_temperature_that_drew_the_labels():
    rng, model = np.random.default_rng(0), MulticlassSVM().fit(ROWS, CLASSES)
    assert not hasattr(model, "predict_proba")
    true = softmax(model.decision_function(rows := rng.normal(size=(3000, 3))) / 0.3, axis=1)
    drawn = (true.cumsum(axis=1) < rng.random((3000, 1))).sum(axis=1)
    assert model.calibrate(rows, drawn).temperature_ == pytest.approx(0.3, rel=0.1)
    assert np.abs(model.predict_proba(rows) - true).max() < 0.05
    assert model.fit(ROWS, CLASSES).temperature_ is None


def test_letters_are_calibrated(ocr):
    train, test = ocr.split("small")
    model = StructuredSVM(Chain(), 0.1).fit(train.X, train.Y).calibrate(test.X[::10], test.Y[::10])
    pairs = zip(model.predict_confidence(test.X[5::10]), test.Y[5::10])
    assert reliability(*zip(*((p, y[t] == k) for best, y in pairs for (t, k), p in best.parts.items()))).error < 0.025


@pytest.mark.parametrize("options", [{}, {"forbidden": "BIO"}, {"segments": True}])
def test_an_entitys_probability_is_that_of_just_its_chunk(options):
    words, tags = [["a", "b", "c", "a"], ["c", "a", "b", "b"]], [["B-X", "I-X", "O", "B-Y"], ["O", "B-X", "I-X", "I-X"]]
    tagger = Tagger(**options).fit(words, tags).calibrate(words, tags[:1] * 2)
    listed, chances = zip(*tagger.k_best(words[0], 999, probabilities=True))
    (found,) = tagger.entities(words[:1], confidence=True)
    assert found
    for entity, chance in found:
        same = [entity[:3] in spans(y) and y[entity.start] == listed[0][entity.start] for y in listed]
        assert chance == pytest.approx(np.dot(chances, same))


def test_parsers(tmp_path):
    trees, dependencies = load_toy_treebank(), load_toy_dependencies()
    MaxMarginParser().fit(trees[:40]).calibrate(trees[40:80]).save(tmp_path / "model")
    parser, words = load(tmp_path / "model"), max((tree.leaves() for tree in trees[80:90]), key=len)
    (best,), ranked = parser.predict_confidence([words]), parser.k_best(words, 5, probabilities=True)
    assert list(best.parts) == brackets_of(best.output) and ranked[0] == best[:2] and parser.temperature_ != 1
    assert 0 < best.probability <= min(best.parts.values()) + 1e-9 and sum(p for _, p in ranked) <= 1 + 1e-9
    lacking = parser.k_best(words, 1, forbidden=[weakest := min(best.parts, key=best.parts.get)], probabilities=True)
    again = {str(tree): p for tree, p in parser.k_best(words, 50, probabilities=True)}[str(lacking[0][0])]
    assert lacking[0][1] == pytest.approx(again / (1 - best.parts[weakest]))

    parser = DependencyParser(splitter=False).fit(dependencies[:40]).calibrate(dependencies[40:80])
    (best,), ranked = parser.predict_confidence([words]), parser.k_best(words, 2, probabilities=True)
    assert best.output.confidence == pytest.approx(ranked[0][0].confidence) and best.probability == ranked[0][1]
    assert ranked[1][1] < best.probability <= min(best.output.confidence) + 1e-9


def test_reliability():
    found = reliability([0.05, 0.95, 0.85, 1.0], [False, True, False, False])
    assert found.counts.tolist() == [1, 1, 2] and found.error == pytest.approx((0.05 + 0.85 + 0.95) / 4)
    with pytest.raises(ValueError, match="from 0 to 1"):
        reliability([1.5], [True])


def test_labels_of_another_kind_calibrate_nothing():
    with pytest.raises(ValueError, match="no prediction is right"):
        StructuredSVM(Chain()).fit(X, Y).calibrate(X, [list(map(str, y)) for y in Y])


@pytest.mark.parametrize("model", [MulticlassSVM(), OutputCodeSVM("all_pairs")], ids=["multiclass", "code"])
def test_classifiers_rank_and_calibrate(model):
    model.fit(ROWS, CLASSES).calibrate(ROWS, CLASSES)
    chances = softmax(model.decision_function(ROWS) / model.temperature_, axis=1)
    assert model.predict_proba(ROWS) == pytest.approx(chances)
    labels, found = zip(*model.k_best(ROWS[0], 2, probabilities=True))
    assert list(labels) == np.argsort(-chances[0])[:2].tolist()
    assert found == pytest.approx(chances[0, list(labels)])


def test_a_parsers_marginals_and_known_brackets_equal_enumeration():
    structure, sentences, brackets = CASES["parse"]
    parser, words = MaxMarginParser("basic", grammar=structure.grammar).fit(sentences, brackets), list("aaaa")
    trees = at_temperature(parser, 0.5).k_best(words, 10_000, probabilities=True)
    marginals = parser.predict_marginals(words)
    for bracket in {bracket for tree, _ in trees for bracket in brackets_of(tree)}:
        having = [(tree, p) for tree, p in trees if bracket in brackets_of(tree)]
        assert marginals[bracket] == pytest.approx(sum(p for _, p in having))
        (best,) = parser.predict([words], known=[[bracket]])
        assert best in [tree for tree, p in having if p == pytest.approx(having[0][1])]


def test_a_dependency_parsers_marginals_equal_enumeration():
    parser, words = DependencyParser().fit(load_toy_dependencies()[:40]), ["The", "cat", "sleeps", "."]
    parser.calibrate(load_toy_dependencies()[40:50])
    expected = np.zeros((4, 5))
    for tree, chance in parser.k_best(words, 1000, probabilities=True):
        expected[range(4), tree.heads] += chance
    assert parser.predict_marginals(words) == pytest.approx(expected)


@pytest.mark.parametrize("labels", [["O"], ["O"] * 3])
def test_the_confidence_of_an_output_of_the_wrong_length(labels):
    tagger = at_temperature(Tagger().fit([["in", "Ulm"]], [["O", "B-L"]]), 1.0)
    with pytest.raises(ValueError, match="labels"):
        tagger.confidence_of(["in", "Ulm"], labels)
