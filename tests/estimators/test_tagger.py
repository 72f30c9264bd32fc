"""The labels here are model-labelled."""

import pickle

import numpy as np
import pytest
from seqeval.metrics.sequence_labeling import get_entities
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_predict

from structsvm import StructuredSVM, Tagger, load, spans
from structsvm.features.words import default_templates
from structsvm.metrics import tagging_scores
from structsvm.structures import Chain

X = [s.split() for s in ("Ulm sleeps", "we left New York", "rain fell in Bonn", "New Delhi wakes", "we sleep")]
Y = [s.split() for s in ("B-L O", "O O B-L I-L", "O O O B-L", "B-L I-L O", "O O")]


def gazetteer(words):
    return [["place"] * (word.lower() in ("ulm", "bonn", "kiel", "new")) for word in words]


def vectors(words):
    return np.array([[word in ("Ulm", "Bonn", "kiel"), 1.0] for word in words])


def test_it_is_a_chain_over_the_commands_features():
    tagger, rows = Tagger().fit(X, Y), [default_templates(1)([(word,) for word in x]) for x in X]
    assert (tagger.coef_ == StructuredSVM(Chain(), 0.1).fit(rows, Y).coef_).all()
    assert tagger.predict([[], *X]) == [[], *Y] == tagger.predict([[], *([(word,) for word in x] for x in X)])
    assert tagger.entities(X[1:2]) == [[(2, 4, "L", "New York")]]
    assert tagger.evaluate(X, Y).chunks.f1 == 100 == 100 * tagger.score(X, Y)
    assert tagger.k_best(X[0], 2)[0][0] == Y[0] and tagger.predict_marginals(X[0]).nodes.shape == (2, 3)
    assert tagger.predict(X[:1], known=[{0: "O"}]) == [["O", "O"]]


@pytest.mark.parametrize("extra", [gazetteer, vectors, [gazetteer, vectors]])
def test_extra_features_count_and_must_be_given_again(extra, tmp_path):
    def constant(words):
        return [{"bias": 1}] * len(words)

    tagger, new = Tagger(constant, extra_features=extra, C=100).fit(X, Y), [["we", "left", "for", "kiel"]]
    assert tagger.predict(new) == [["O", "O", "O", "B-L"]]
    tagger.save(path := tmp_path / "model")
    assert load(path, features=constant, extra_features=extra).predict([list(zip(*new))]) == tagger.predict(new)
    with pytest.raises(ValueError, match="extra_features"):
        Tagger.load(path, constant)
    with pytest.raises(ValueError, match="right function"):
        Tagger.load(path, lambda words: [["other"]] * len(words), extra)


def test_copies(tmp_path):
    (tagger := Tagger(forbidden="BIO", C=2).fit(X, Y)).save(path := tmp_path / "model")
    for copy in (load(path), Tagger.load(path), pickle.loads(pickle.dumps(tagger)), clone(tagger).fit(X, Y)):
        assert (repr(copy), copy.predict(X), copy.primal_) == (repr(tagger), Y, tagger.primal_)
        assert copy.vocabulary_ == {word for x in X for word in x}


def test_scikit_learn_searches_it():
    assert GridSearchCV(Tagger(), {"C": [0.1, 1]}, cv=2).fit(X * 2, Y * 2).best_score_ == 1
    assert list(cross_val_predict(Tagger(C=10), X * 2, Y * 2, cv=2)) == Y * 2


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (["Ulm sleeps"], "example 0: expected a list of tokens.*split it"),
        ([["a"], [("b", "N")]], "example 1, position 0: expected 1 columns"),
        ([["a", float("nan")]], "example 0, position 1: a token is a string"),
    ],
)
def test_bad_sentences(inputs, message):
    with pytest.raises(ValueError, match=message):
        Tagger().fit(X, Y).predict(inputs)


def test_swapped_columns_are_refused():
    words, tags = [[f"w{i}"] for i in range(150)], [["NV"[i % 2]] for i in range(150)]
    with pytest.raises(ValueError, match="150 labels for 2 distinct tokens"):
        Tagger().fit(tags, words)
    assert len(Tagger(many_labels=True, tol=0.9).fit(tags, words).labels_) == 150


SCHEMES = {
    "BIO": "B-L I-L I-L B-P O",
    "BIOES": "B-L I-L E-L S-P O",
    "BILOU": "B-L I-L L-L U-P O",
    "BMES": "B-L M-L E-L S-P O",
    "bmewo": "b-L m-L e-L w-P o",
    "IOE": "I-L I-L E-L E-P O",
    "IOB2": "L-B L-I L-I P-B O",
}


@pytest.mark.parametrize("scheme", SCHEMES)
def test_every_scheme_gives_spans_scores_and_constraints(scheme):
    labels = SCHEMES[scheme].replace("L-B", "LOC-B").replace("L-I", "LOC-I").split()
    assert [(start, end, kind[0]) for start, end, kind in spans(labels)] == [(0, 3, "L"), (3, 4, "P")]
    assert tagging_scores([labels], [[*labels[:3], *labels[4:] * 2]], strict=True).chunks.recall == 50
    tagger = Tagger(forbidden=scheme).fit([list("abcde")], [labels])
    for found, _ in tagger.k_best(list("edcb"), 1000):
        assert tagging_scores([found, labels], [found, labels], strict=True).chunks.n_gold == len(spans(found)) + 2


def test_spans_agree_with_seqeval():
    rng = np.random.default_rng(0)
    for _ in range(200):
        labels = rng.choice(["O", "B-x", "I-x", "E-x", "S-x", "B-y", "I-y"], 6).tolist()
        assert spans(labels) == [(start, last + 1, kind) for kind, start, last in get_entities(labels)]


@pytest.mark.parametrize(
    ("scheme", "broken", "right"),
    [("BIO", "O I-L I-L I-P", "O B-L I-L B-P"), ("BMES", "B-L M-L O E-L", "B-L E-L O S-L")],
)
def test_labels_that_break_the_scheme_are_repaired_and_counted(scheme, broken, right):
    with pytest.warns(UserWarning, match=f"2 of the training labels broke the scheme {scheme}"):
        tagger = Tagger(forbidden=scheme, C=10).fit([list("abcd")], [broken.split()])
    assert tagger.predict([list("abcd")]) == [right.split()]


def test_labels_in_two_unicode_forms_are_one():
    words, labels = [["a", "b", "c"]], [["caf\u00e9", "cafe\u0301", "tea"]]
    tagger = Tagger().fit(words, labels)
    assert tagger.labels_ == ["caf\u00e9", "tea"]
    assert tagger.score(words, labels) == 1 and tagger.evaluate(words, labels).token_accuracy == 100
