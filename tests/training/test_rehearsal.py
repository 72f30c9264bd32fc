"""A fit calibrates itself: against held-out letters, and against data whose true probabilities are known."""

import copy
import pickle

import numpy as np
import pytest
from oracles import assert_overlaps
from programs import Labels
from scipy.special import softmax
from toys import Classes

from structsvm import MaxMarginParser, MulticlassSVM, OutputCodeSVM, StructuredSVM, Tagger, load, spans
from structsvm.datasets import load_toy_treebank
from structsvm.io import read_conll
from structsvm.metrics import reliability
from structsvm.structures import Chain, Graph, Multiclass, MultiLabel
from structsvm.training.rehearsal import folds


def noisy_classes(n, seed):
    """The labels are drawn from a softmax, so no model can be surer than that."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3))
    return X, np.array([rng.choice(3, p=row) for row in softmax(2 * X, axis=1)])


ROWS, CLASSES = noisy_classes(600, 0)
NEW_ROWS, NEW_CLASSES = noisy_classes(1500, 1)


def error_on_labels(model, X, Y):
    found = zip(model.predict_confidence(X), Y)
    return reliability(*zip(*((p, y[t] == label) for best, y in found for (t, label), p in best.parts.items()))).error


def test_letters_have_honest_probabilities_and_the_certificate_is_for_all_the_words(ocr):
    train, test = ocr.split("small")
    model = StructuredSVM(Chain(), C=0.1).fit(train.X, train.Y)
    assert error_on_labels(model, test.X[::8], test.Y[::8]) < 0.05
    assert_overlaps(model, 230.3801, 230.3804)
    assert model.objective(train.X, train.Y) == pytest.approx(model.primal_)
    assert all(entry["dual"] <= 230.3804 and entry["primal"] >= 230.3801 for entry in model.history_)
    refined = copy.copy(model).calibrate(test.X[1::8], test.Y[1::8])
    assert refined.temperature_ != model.temperature_ == pytest.approx(refined.temperature_, rel=0.2)


def test_spanish_labels_and_entities_have_honest_probabilities_and_obey_bio(data_dir):
    folder = data_dir / "nltk_data/corpora/conll2002"
    (X, Y), (new_X, new_Y) = (read_conll(folder / name, input_columns=[0]) for name in ("esp.train", "esp.testa"))
    tagger = Tagger().fit(X[:2500], Y[:2500])
    found = zip(tagger.entities(new_X[:700], confidence=True), new_Y)
    assert reliability(*zip(*((p, each[:3] in spans(y)) for own, y in found for each, p in own))).error < 0.08
    assert error_on_labels(tagger, new_X[:300], new_Y) < 0.05
    assert all(spans(y) == spans(y, strict=True) for y in tagger.predict(new_X))


@pytest.mark.parametrize(
    "model",
    [
        MulticlassSVM(),
        MulticlassSVM(solver="cutting_plane"),
        MulticlassSVM(solver="n_slack", rescaling="slack"),
        MulticlassSVM(kernel="rbf"),
        MulticlassSVM(l1=1.0),
        MulticlassSVM(hidden_states=2),
        OutputCodeSVM(),
        OutputCodeSVM("all_pairs", kernel="rbf"),
        OutputCodeSVM(decoding="margin", joint=True),
    ],
    ids=repr,
)
def test_every_classifier_calibrates_itself(model):
    model.fit(ROWS, CLASSES)
    chances, right = model.predict_proba(NEW_ROWS).max(axis=1), model.predict(NEW_ROWS) == NEW_CLASSES
    assert reliability(chances, right).error < 0.06


def in_threes(rows):
    return list(rows.reshape(-1, 3, *rows.shape[1:]))


@pytest.mark.parametrize(
    "structure, inputs",
    [
        (Chain(hidden_states=2), in_threes),
        (Graph(), lambda rows: [(x, [(0, 1), (1, 2)]) for x in in_threes(rows)]),
        (Labels(), in_threes),
    ],
    ids=["hidden states", "graph", "own"],
)
def test_other_structures_do_too(structure, inputs):
    model = StructuredSVM(structure, C=0.1, tol=0.05).fit(inputs(ROWS), [y.tolist() for y in in_threes(CLASSES)])
    assert error_on_labels(model, inputs(NEW_ROWS[:900]), in_threes(NEW_CLASSES)) < 0.08


def test_sets_of_labels_whole_outputs_and_trees_get_a_temperature():
    assert StructuredSVM(MultiLabel(), C=0.1).fit(ROWS, np.eye(3, dtype=int)[CLASSES]).temperature_
    assert StructuredSVM(Classes(), C=0.1, tol=0.1).fit(ROWS[:200], CLASSES[:200].tolist()).temperature_
    assert MaxMarginParser("basic", tol=0.3).fit(load_toy_treebank()[:200]).temperature_


def test_the_temperature_is_stored_and_is_the_same_on_threads(tmp_path):
    model = StructuredSVM(Chain()).fit(in_threes(ROWS), in_threes(CLASSES))
    model.save(tmp_path / "model")
    threaded = StructuredSVM(Chain(), n_jobs=2).fit(in_threes(ROWS), in_threes(CLASSES))
    others = load(tmp_path / "model"), pickle.loads(pickle.dumps(model)), threaded
    assert model.temperature_ and {each.temperature_ for each in others} == {model.temperature_}


def test_a_warm_start_is_not_judged_on_examples_that_its_start_has_seen():
    X = np.c_[ROWS, 3 * np.eye(len(ROWS))]  # each example can be learnt by heart
    model = MulticlassSVM(warm_start=True).fit(X, CLASSES)
    assert model.temperature_ == pytest.approx(model.fit(X, CLASSES).temperature_, rel=0.2)
    new = np.c_[NEW_ROWS, np.zeros((len(NEW_ROWS), len(ROWS)))]
    assert reliability(model.predict_proba(new).max(axis=1), model.predict(new) == NEW_CLASSES).error < 0.07


def test_partial_fit_calibrates_again_only_if_it_has_enough_examples():
    model = MulticlassSVM().fit(ROWS, CLASSES)
    before = model.temperature_
    assert model.partial_fit(NEW_ROWS[:20], NEW_CLASSES[:20]).temperature_ == before
    assert model.partial_fit(10 * NEW_ROWS[:300], NEW_CLASSES[:300]).temperature_ != before


def test_examples_without_weight_are_neither_counted_nor_judged():
    weights = np.arange(600) % 2
    spoilt = np.where(weights, CLASSES, (CLASSES + 1) % 3)
    kept, ignored = (MulticlassSVM().fit(ROWS, y, weights) for y in (CLASSES, spoilt))
    assert kept.temperature_ == pytest.approx(ignored.temperature_)
    assert MulticlassSVM().fit(ROWS, CLASSES, np.arange(600) < 100).temperature_ is None


@pytest.mark.parametrize("n", [200, 333, 5000])
def test_folds_are_disjoint_and_have_only_examples_that_count(n):
    weights = np.random.default_rng(n).random(2 * n) < 0.7
    taken = [np.concatenate([np.arange(2 * n)[run] for run in fold]) for fold in folds(weights, 0)]
    assert weights[every := np.concatenate(taken)].all() and len(set(every)) == len(every)
    assert all(len(fold) == pytest.approx(min(weights.sum() / 5, 400), rel=0.15) for fold in taken)


def test_a_small_fit_refuses_every_probability_and_names_calibrate():
    words, labels = [["Ada", "left", "Oslo"]] * 3, [["B-PER", "O", "B-LOC"]] * 3
    tagger, flat = Tagger().fit(words, labels), StructuredSVM(Multiclass()).fit(ROWS[:50], CLASSES[:50])
    parser, codes = MaxMarginParser("basic").fit(load_toy_treebank()[:5]), OutputCodeSVM().fit(ROWS[:50], CLASSES[:50])
    for ask in (
        lambda: tagger.predict_confidence(words),
        lambda: tagger.entities(words, confidence=True),
        lambda: tagger.confidence_of(words[0], labels[0]),
        lambda: tagger.k_best(words[0], 2, probabilities=True),
        lambda: flat.predict_confidence(ROWS[:1]),
        lambda: parser.predict_confidence([["I", "see"]]),
        lambda: codes.k_best(ROWS[0], 2, probabilities=True),
        lambda: codes.predict_proba(ROWS),
    ):
        with pytest.raises((ValueError, AttributeError), match=r"call calibrate\(X, Y\)"):
            ask()
    assert tagger.calibrate(words, labels).predict_confidence(words)[0].output == labels[0]


def test_endless_candidates_beside_a_decoder_are_not_listed():
    class Endless(Classes):
        def argmax(self, x, w):
            return max(range(3), key=lambda y: w @ self.joint_feature(x, y))

        def loss_augmented_argmax(self, x, y, w):
            return max(range(3), key=lambda z: (z != y) + w @ self.joint_feature(x, z))

        def candidates(self, x):
            while True:
                yield 0

    assert StructuredSVM(Endless(), tol=0.3).fit(ROWS[:200], CLASSES[:200].tolist()).temperature_ is None


def test_class_weights_of_zero_are_refused_and_change_nothing():
    model = MulticlassSVM().fit(ROWS[:30], CLASSES[:30])
    before = model.model_
    with pytest.raises(ValueError, match="the weight is zero for every example"):
        model.set_params(class_weight=dict.fromkeys(range(3), 0)).partial_fit(ROWS[:30], CLASSES[:30])
    tagger = Tagger().fit([["a", "b"]], [["x", "y"]])
    weights = tagger.coef_
    tagger.set_params(class_weight={"x": 0, "y": 0}).partial_fit([["a", "b"]], [["x", "y"]])
    assert model.model_ is before and tagger.coef_ == pytest.approx(weights)
