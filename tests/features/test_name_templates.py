"""The compiled names of tokens' features, against the same names made in Python."""

import pickle

import numpy as np
import pytest

from structsvm import Tagger
from structsvm.features import name_templates
from structsvm.features.encoder import FeatureEncoder, Features
from structsvm.features.name_templates import NameTemplates
from structsvm.features.tokens import TokenFeatures

WORDS = ["", "a", "İİ", "a\0b", "\udc80x", "(", "<s>", "Ünï-Code", "北京市", "😀😀😀", "3.14", "internationalisation"]


def sentences(n):
    rng = np.random.default_rng(0)
    return [
        [tuple(WORDS[k] for k in rng.integers(len(WORDS), size=2)) for _ in range(rng.integers(5))] for _ in range(n)
    ]


def test_fields_shifts_and_cuts():
    listed = ["one={word}", "{tag[-2]}|{word[1]}.", "first={word:2}", "last={word[-1]:-3} {tag}"]
    templates = NameTemplates(listed, ["word", "tag"], tuple, (("<", "S"), (">", "E")), 2)
    for sentence in sentences(100):
        words, tags = zip(("<", "S"), ("<", "S"), *sentence, (">", "E"))
        expected = [
            [
                f"one={words[t]}",
                f"{tags[t - 2]}|{words[t + 1]}.",
                *[f"first={words[t][:2]}"] * (len(words[t]) >= 2),
                *[f"last={words[t - 1][-3:]} {tags[t]}"] * (len(words[t - 1]) >= 3),
            ]
            for t in range(2, len(sentence) + 2)
        ]
        assert templates(sentence) == pickle.loads(pickle.dumps(templates))(sentence) == expected


def test_the_default_names_of_a_word():
    (names,) = TokenFeatures("default", [], 1, True).lazily([["Él3"]])[0]
    assert names[:7] == ["word=Él3", "lower=él3", "shape=Xxd", "prefix=é", "prefix=él", "suffix=3", "suffix=l3"]
    assert {"lower[-1,0]=<s> él3", "suffix[1]=/s>", "shape[-1,0,1]=<s> Xxd </s>"} < set(names) and len(names) == 18


@pytest.mark.parametrize("preset", ["default", "treebank"])
@pytest.mark.parametrize("options", [Features(), Features(True), Features(True, 3), Features(True, 1, 64)], ids=str)
def test_templates_and_their_names_get_the_same_columns(preset, options, monkeypatch):
    monkeypatch.setattr(name_templates, "_CACHED_TOKENS", 20)
    X = TokenFeatures(preset, [], 2, False).lazily(sentences(400))
    (encoder, rows), (by_names, named_rows) = (FeatureEncoder.learn(x, options) for x in (X[:200], list(X[:200])))
    assert encoder.names == by_names.names
    for found, expected in ((rows, named_rows), (encoder.encode(X[200:]), encoder.encode(list(X[200:])))):
        assert np.array_equal(found.starts, expected.starts)
        assert np.array_equal(found.matrix.indptr, expected.matrix.indptr)
        assert np.array_equal(found.matrix.indices, expected.matrix.indices)


@pytest.mark.parametrize("bad", [["a", 3], ["a", ("b", "c")], ["a", ["b", "c"]], ["a", None]], ids=str)
def test_a_bad_token_is_named_wherever_it_is(bad):
    tagger = Tagger().fit([["a", "b"]], [["x", "y"]])
    assert tagger.predict([np.array(["a", "b"]), [["a"], ["b"]], ("a", "b")]) == [["x", "y"]] * 3
    with pytest.raises(ValueError, match="example 300, position 1"):
        tagger.predict([["a"]] * 300 + [bad])
