import dataclasses
import pickle
from itertools import product

import pytest

from structsvm import Dependencies, DependencyParser, load
from structsvm.estimators.lemmas import Lemmatiser
from structsvm.io import read_dependencies

CASES, NUMBERS = {"": "Nom", "am": "Acc", "ot": "Dat"}, {"": "Sing", "li": "Plur"}


def tree(noun, number, case, verb):
    """A made-up language, whose nouns take a suffix for their number and then one for their case."""
    feats = [f"Case={CASES[case]}|Number={NUMBERS[number]}", "Tense=Past", "_"]
    columns = {"lemma": [noun, verb + "en", "."], "xpos": ["N", "V", "P"], "feats": feats}
    words = [(noun + number + case).capitalize(), f"ge{verb}t", "."]
    return Dependencies(words, ["NOUN", "VERB", "PUNCT"], [2, 0, 2], [CASES[case].lower(), "root", "punct"], columns)


STEMS = zip(["bur", "dek", "fon", "gus", "hep", "kur"], ["mach", "sag", "kauf", "lob", "hol", "frag"])
TREES = [tree(noun, number, case, verb) for (noun, verb), number, case in product(STEMS, NUMBERS, CASES)] * 2
NEW = [tree("zop", number, case, "wink") for number, case in product(NUMBERS, CASES)]


@pytest.fixture(scope="module")
def parser():
    return DependencyParser(C=1).fit(TREES)


def test_new_words_get_every_column(parser, tmp_path):
    parser.save(tmp_path / "model")
    for each in (parser, load(tmp_path / "model"), pickle.loads(pickle.dumps(parser))):
        assert each.predict([new.words for new in NEW]) == NEW
    assert parser.k_best(NEW[0].words, 1)[0][0] == NEW[0] and parser.predict([[]]) == [Dependencies([], [], [], [])]
    scores = parser.evaluate(NEW)
    assert scores.lemmas.f1 == scores.alltags.f1 == scores.by_relation["acc"].f1 == 100
    (tmp_path / "out").write_text(parser.predict([NEW[4].words])[0].conllu(), encoding="utf-8")
    assert read_dependencies(tmp_path / "out")[0].columns == NEW[4].columns


def test_filled_columns_are_kept_only_when_asked(parser):
    mine = {"lemma": ["mine", "_", "_"], "xpos": ["_", "Z", "_"], "feats": ["Case=Voc", "_", "_"]}
    given = dataclasses.replace(NEW[0], columns=mine)
    assert parser.predict([given])[0].columns == NEW[0].columns
    kept = {"lemma": ["mine", "winken", "."], "xpos": ["N", "Z", "P"], "feats": mine["feats"]}
    assert parser.predict([given], keep_columns=["lemma"])[0].columns == NEW[0].columns | {"lemma": kept["lemma"]}
    assert parser.predict([given], keep_columns=True)[0].columns | {"lemma": kept["lemma"]} == kept
    with pytest.raises(ValueError, match="UPOS has keep_tags"):
        parser.predict([given], keep_columns=["upos"])


def test_a_column_that_the_treebank_lacks_is_left_alone():
    trees = [dataclasses.replace(each, columns=each.columns | {"xpos": ["_"] * 3}) for each in TREES]
    parser = DependencyParser(extra_templates=["lemma[h] feats[d]"]).fit(trees)
    assert parser.predict([NEW[1].words])[0].columns.keys() == {"lemma", "feats"}
    assert parser.predict([NEW[1]])[0].columns["xpos"] == ["N", "V", "P"]
    assert parser.dual_ <= parser.objective(trees) <= parser.primal_ + 1e-9


def test_more_trees_bring_new_features_and_lemmas():
    parser = DependencyParser(C=1).fit([each for each in TREES if "Dat" not in each.columns["feats"][0]])
    parser.partial_fit([each for each in TREES if each.words[0].endswith(("ot", "am"))] * 3)
    assert [each.columns for each in parser.predict(TREES[:6])] == [each.columns for each in TREES[:6]]


def test_lemmas_follow_the_tag_and_the_case_of_their_kind():
    entries = [("saw", "V", "see"), ("saw", "N", "saw"), ("cities", "N", "city"), ("dogs", "N", "dog")]
    entries += [("Dogs", "N", "dog"), ("Alps", "P", "Alp"), ("body", "N", "body"), ("İş", "N", "iş")]
    lemma_of = Lemmatiser([((word, tag, "_", lemma), 1) for word, tag, lemma in entries])
    asked = [("saw", "V"), ("SAW", "N"), ("Bodies", "N"), ("Pyrenees", "P"), ("İşs", "N"), ("s", "N"), ("x", "?")]
    assert [lemma_of(*pair, "_") for pair in asked] == ["see", "saw", "body", "Pyrenee", "iş", "s", "x"]
