"""A tagger obeys the scheme of its training labels, and bare types mark entities."""

import itertools
import pickle

import numpy as np
import pytest
from toys import at_temperature

from structsvm import Tagger, load, spans
from structsvm.metrics import tagging_scores

WORDS = [["Ada", "King", "Bo", "saw", "New", "York"], ["we", "saw", "Oslo"]]
#: For each scheme, labels that obey it.
SCHEMES = {
    "IOB2": ["B-P I-P B-P O B-L I-L", "O O B-L"],
    "IOE2": ["I-P E-P E-P O I-L E-L", "O O E-L"],
    "BIOES": ["B-P L-P U-P O B-L L-L", "O O U-L"],
    "IOB1": ["I-P I-P B-P O I-L I-L", "O O I-L"],
    "IOE1": ["I-P E-P I-P O I-L I-L", "O O I-L"],
}


def written(chunks, n, scheme):
    """Return the one way in which a scheme marks some chunks."""
    labels = ["O"] * n
    for start, end, kind in chunks:
        letters = ["I"] * (end - start)
        if scheme in ("IOB2", "BIOES") or (scheme == "IOB1" and any(c[1:] == (start, kind) for c in chunks)):
            letters[0] = "B"
        if scheme == "IOE2" or (scheme == "IOE1" and any(c[::2] == (end, kind) for c in chunks)):
            letters[-1] = "E"
        if scheme == "BIOES":
            letters[-1] = "L" if end - start > 1 else "U"
        labels[start:end] = [f"{letter}-{kind}" for letter in letters]
    return labels


def obeys(labels, scheme):
    return list(labels) == written(spans(labels), len(labels), scheme)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_the_outputs_are_just_those_of_the_training_labels_scheme(scheme, tmp_path):
    tagger = Tagger().fit(WORDS, [line.split() for line in SCHEMES[scheme]])
    tagger.save(tmp_path / "model")
    expected = {y for y in itertools.product(tagger.labels_, repeat=3) if obeys(y, scheme)}
    for each in (tagger, load(tmp_path / "model"), pickle.loads(pickle.dumps(tagger))):
        assert each.scheme_ == scheme
        assert {tuple(y) for y, _ in each.k_best(["York", "King", "saw"], 1000)} == expected
        assert all(obeys(y, scheme) for y in each.predict(list(map(list, itertools.permutations(WORDS[0], 2)))))


def test_other_rules_add_to_the_scheme_and_an_empty_list_forbids_nothing():
    Y = [line.split() for line in SCHEMES["IOB2"]]
    for ranked in (
        Tagger().fit(WORDS, Y).k_best(["York"], 9, forbidden=[(None, "O")]),
        Tagger(forbidden=[("B-P", None)]).fit(WORDS, Y).k_best(["York"], 9),
    ):
        assert len(ranked) == 2 and not any(y[0].startswith("I") for y, _ in ranked)
    assert len(Tagger(forbidden=[]).fit(WORDS, Y).k_best(["York"], 9)) == 5


def test_a_rare_slip_leaves_the_scheme_and_a_habit_does_not():
    X, Y = [["Ada", "King"]] * 150 + [["King"]], [["B-P", "I-P"]] * 150 + [["I-P"]]
    tagger = Tagger().fit(X, Y)
    assert tagger.predict([["King"]]) == [["B-P"]] and Tagger().fit(X[-9:], Y[-9:]).scheme_ is None
    assert tagger.partial_fit([["Bo"]], [["B-X"]]).scheme_ == "IOB2"
    assert tagger.partial_fit([["King"]] * 30, [["I-P"]] * 30).predict([["King"]]) == [["I-P"]]


def test_a_scheme_that_could_not_label_one_token_is_not_assumed():
    assert len(Tagger().fit([list("abc")], [list("BME")]).predict([["a"]])[0]) == 1


@pytest.mark.parametrize("other", [["?", "O"], ["?", "I-X"], [{"O", "B-X"}, "O"]])
def test_slips_are_repaired_beside_unknown_labels(other):
    with pytest.warns(UserWarning, match="1 of the training labels"):
        tagger = Tagger(forbidden="BIO", unknown="?", C=10).fit([["a", "b"], ["c", "d"]], [["O", "I-X"], other])
    assert tagger.predict([["a", "b"]]) == [["O", "B-X"]]
    assert tagger.objective([["a", "b"], ["c", "d"]], [["O", "I-X"], other]) <= tagger.primal_ * 1.001


BARE = [["person-actor", "person-actor", "O", "e-book"], ["e-book"]]


@pytest.mark.parametrize("segments", [False, True])
def test_runs_of_a_bare_type_are_entities(segments):
    X, Y = [["Mae", "West", "read", "Emma"], ["Mae"]], [BARE[0][:3] + ["art-novel"], ["person-actor"]]
    tagger = Tagger(segments=segments, C=10).fit(X, Y)
    assert tagger.predict(X) == Y and tagger.evaluate(X, Y).chunks.n_matched == 3
    assert tagger.entities(X)[0] == [(0, 2, "person-actor", "Mae West"), (3, 4, "art-novel", "Emma")]
    assert tagger.predict_text("Mae West read Emma")[0].entities[0] == (0, 8, "person-actor", "Mae West")


def test_bare_types_are_scored_and_parts_of_speech_are_not():
    assert spans(BARE[0]) == [(0, 2, "person-actor"), (3, 4, "e-book")]
    guess = [["person-actor", "O", "O", "e-book"], ["e-book"]]
    assert (
        tagging_scores(BARE, guess).chunks.n_matched == tagging_scores(BARE, guess, strict=True).chunks.n_matched == 2
    )
    assert tagging_scores([["O", "V", "N"]], [["O", "V", "N"]]).chunks is None


@pytest.mark.parametrize("options", [{}, {"transition_features": ["shape="]}, {"hidden_states": 2}])
def test_an_entitys_probability_equals_enumeration(options):
    tagger = at_temperature(Tagger(C=1, **options).fit(WORDS, [line.split() for line in SCHEMES["IOB2"]]), 0.7)
    words = ["Ada", "King", "New", "York"]
    listed = tagger.k_best(words, 1000, probabilities=True)
    (found,) = tagger.entities([words], confidence=True)
    expected = [sum(p for y, p in listed if entity[:3] in spans(y)) for entity, _ in found]
    assert len(found) == 2 and np.allclose([p for _, p in found], expected)


@pytest.mark.parametrize("segments", [False, True])
@pytest.mark.parametrize("method", ["score", "calibrate", "evaluate"])
def test_more_labels_than_words_are_refused(segments, method):
    tagger = Tagger(segments=segments).fit(WORDS, [line.split() for line in SCHEMES["IOB2"]])
    with pytest.raises(ValueError, match="5"):
        getattr(tagger, method)([WORDS[1]], [["O", "O", "B-L", "O", "O"]])
