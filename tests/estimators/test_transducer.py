import pickle
import random
from collections import Counter
from itertools import product

import numpy as np
import pytest
from scipy.stats import entropy

from structsvm import Transducer, load
from structsvm.inference.alignment import aligned
from structsvm.metrics import error_rates

SOUNDS = {"a": ["a"], "e": ["e"], "i": ["_"], "x": ["k", "s"], "h": [], "t": ["|"], "c": ["k"]}


def said(word):
    """A c is soft before an e."""
    return [sound for a, b in zip(word, word[1:] + " ") for sound in (["s"] if a + b == "ce" else SOUNDS[a])]


def words(n, seed):
    rng = random.Random(seed)
    return ["".join(rng.choices(list(SOUNDS), k=rng.randint(2, 6))) for _ in range(n)]


@pytest.fixture(scope="module")
def model():
    return Transducer(C=1).fit(X := words(300, 0), list(map(said, X)))


def test_it_learns_rules_with_context_and_any_symbols(model, tmp_path):
    X = words(100, 1)
    assert model.score(X, list(map(said, X))) > 0.95
    assert model.align(["xhce"]) == [[("x", ("k", "s")), ("h", ()), ("c", ("s",)), ("e", ("e",))]]
    model.save(tmp_path / "model")
    assert load(tmp_path / "model").predict(X) == pickle.loads(pickle.dumps(model)).predict(X) == model.predict(X)
    assert model.predict(["", "TÂXE"]) == [[], said("taxe")]


def test_every_pair_is_aligned_whatever_its_lengths():
    X, Y = ["w", "abcdefg", "ab", "ab" * 300], [tuple("doubleyou"), (), tuple("abcdefghijk"), tuple("xyz" * 300)]
    for x, y, chunks in zip(X, Y, aligned(X, Y)):
        assert len(chunks) == len(x) and sum(chunks, ()) == y


def kneser_ney(strings):
    """Return the log-probability of a string under the trigrams of some others."""

    def trigrams(string):
        padded = [None, None, *string, None]
        return zip(padded, padded[1:], padded[2:])

    counts = {3: Counter(gram for string in strings for gram in trigrams(string))}
    for order in (2, 1):
        counts[order] = Counter(gram[1:] for gram in counts[order + 1])

    def chance(gram):
        if not gram:
            return 1e-3
        after = [count for other, count in counts[len(gram)].items() if other[:-1] == gram[:-1]]
        own, shorter = max(counts[len(gram)][gram] - 0.8, 0), chance(gram[1:])
        return (own + 0.8 * len(after) * shorter) / sum(after) if after else shorter

    return lambda string: sum(np.log(chance(gram)) for gram in trigrams(string))


def test_probabilities_sum_over_alignments():
    X, Y = ["aa", "a", "ab", "ba", "aab"], ["x", "x", "y", "yx", "xxy"]
    model = Transducer().fit(X, Y)
    model.model_ = model.model_.at_temperature(2.0)
    structure, x, chances = model.structure_, list("aab"), Counter()
    fluency, weights = kneser_ney(map(zip, X, aligned(X, list(map(tuple, Y))))), []
    for chunks in product(*(dict(structure.choices)[symbol] for symbol in x)):
        score = structure.joint_feature(x, list(chunks)) @ model.model_.coef + 0.12 * fluency(zip(x, chunks))
        chances["".join(sum(chunks, ()))] += np.exp(score / 2)
        weights.append(np.exp(score / 2))
    expected = {y: chance / chances.total() for y, chance in chances.items()}
    assert len(expected) < np.prod([len(dict(structure.choices)[symbol]) for symbol in x])
    assert dict(model.k_best("aab", 100, probabilities=True)) == pytest.approx(expected)
    (best,) = model.predict_confidence(["aab"])
    assert best.probability == pytest.approx(expected[best.output])
    assert set(model.sample("aab", 50)) <= set(expected)
    assert model.entropy("aab") == pytest.approx(entropy(weights))
    assert model.k_best("", 2, probabilities=True) == [("", 1.0)] and model.predict_confidence([""])[0].probability == 1
    assert model.sample("") == [""] and model.entropy("") == 0 and model.predict([]) == []


def test_it_calibrates_itself(model):
    X = words(60, 2)
    found = model.predict_confidence(X)
    right = np.mean([best.output == said(x) for x, best in zip(X, found)])
    assert np.mean([best.probability for best in found]) == pytest.approx(right, abs=0.1)
    small, held_out = Transducer(C=1).fit(X, list(map(said, X))), words(60, 3)
    assert small.temperature_ is None
    assert small.calibrate(held_out, list(map(said, held_out))).temperature_ > 0


def test_new_symbols_are_copied_in_spelling_and_otherwise_left_out(model):
    speller = Transducer(C=10).fit(["colour", "honour", "hour", "cool"], ["color", "honor", "hour", "cool"])
    with pytest.warns(UserWarning, match=r"\['!'\], so they are copied"):
        assert speller.predict(["colour!"]) == ["color!"]
    with pytest.warns(UserWarning, match="left out"):
        assert model.predict(["a!"]) == [["a"]]


def test_syllables_are_letters_and_integers_are_symbols():
    model = Transducer(C=10).fit(["가", "나", "노", "도", "다"], ["ga", "na", "no", "do", "da"])
    assert model.predict(["고"]) == ["go"]
    assert Transducer(C=10).fit([[1, 2], [2], [1]], [["1", 5], [5], ["1"]]).predict([[2, 1]]) == [[5, "1"]]


def test_error_rates_count_variants_once():
    assert error_rates(["kitten", "a"], ["sitting", "a"]) == pytest.approx((50, 300 / 7, 2, 7))
    assert error_rates(["rid", "red", "a"], ["red", "red", "b"], ["read", "read", "a"]) == (50, 25, 2, 4)


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        ("", "a", "input is empty"),
        (None, "a", "expected a string"),
        ("a", [0.5], "expected a string"),
        ("a" * 1001, "a", "limit"),
    ],
)
def test_bad_input_names_its_example(x, y, message):
    with pytest.raises(ValueError, match=f"example 1.*{message}"):
        Transducer().fit(["a", x], ["a", y])
