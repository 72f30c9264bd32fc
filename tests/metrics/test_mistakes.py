"""Lists of mistakes, against the counts of the scorers. The sentences here are model-labelled."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from nltk import Tree
from scipy import sparse

from structsvm import Dependencies
from structsvm.datasets import load_toy_dependencies
from structsvm.metrics import (
    bracket_mistakes,
    classification_mistakes,
    dependency_mistakes,
    dependency_scores,
    evalb,
    tagging_mistakes,
    unknown_word_accuracy,
)


def test_classes():
    gold, predicted = np.random.default_rng(0).integers(3, size=(2, 50))
    expected = [(i, gold[i], predicted[i]) for i in np.flatnonzero(gold != predicted)]
    assert classification_mistakes(gold, predicted) == expected
    assert classification_mistakes(["a", "?", "b"], ["a", "a", "a"], unknown="?") == [(2, "b", "a")]


@pytest.mark.parametrize("container", [list, np.array, pd.DataFrame, sparse.csr_matrix])
def test_rows_of_labels(container):
    found = classification_mistakes(container([[1, 0], [1, 1]]), np.array([[1, 0], [0, 1]]))
    assert found == [(1, [1, 1], [0, 1])]


def test_tags():
    gold, predicted = np.random.default_rng(0).integers(2, size=(2, 40, 3))
    found = tagging_mistakes(gold, predicted)
    places = [[each.example, t] for each in found for t in each.positions]
    assert places == np.argwhere(gold != predicted).tolist()
    assert len(found) == (gold != predicted).any(axis=1).sum()
    assert all(each.gold == gold[each.example].tolist() for each in found)


def test_partly_known_tags():
    gold = [["?", {"A", "B"}], ["?", {"A", "B"}, "A"]]
    (mistake,) = tagging_mistakes(gold, [["C", "B"], ["C", "C", "B"]], unknown="?")
    assert (mistake.example, mistake.positions) == (1, [1, 2])


def test_unknown_words():
    words = [["the", "zork", "blips"], ["a", "frob"]]
    gold = [["D", "N", "V"], ["D", "?"]]
    predicted = [["N", "N", "N"], ["D", "N"]]
    assert unknown_word_accuracy(words, gold, predicted, {"the", "a"}, unknown="?") == (2, 50.0)


def test_wrong_arcs_are_those_that_las_counts():
    gold = load_toy_dependencies()
    rng = np.random.default_rng(0)

    def spoiled(tree):
        heads = [0 if rng.random() < 0.1 else head for head in tree.heads]
        relations = [rng.choice([name, name + ":sub", "dep"], p=[0.8, 0.1, 0.1]) for name in tree.relations]
        return dataclasses.replace(tree, heads=heads, relations=relations)

    parsed = list(map(spoiled, gold))
    las = dependency_scores(gold, parsed).las
    assert sum(len(each.positions) for each in dependency_mistakes(gold, parsed)) == las.n_gold - las.n_matched > 0


def test_an_unknown_head_is_never_wrong():
    gold = Dependencies(["a", "b", "c"], heads=[None, 0, 2], relations=[None, "root", None])
    parsed = Dependencies(["a", "b", "c"], heads=[3, 0, 1], relations=["x", "root", "y"])
    assert dependency_mistakes([gold], [parsed]) == [(0, [2], gold, parsed)]


def test_brackets():
    gold = Tree.fromstring("( (S (NP-SBJ (D the) (N tide)) (VP (V turned) (NP (-NONE- *)))) )")
    right = Tree.fromstring("(TOP (S (NP (D the) (V tide)) (VP (V turned))))")
    wrong = Tree.fromstring("(S (S (D the) (VP (N tide) (V turned))))")
    second, third = bracket_mistakes([gold] * 3, [right, wrong, None])
    assert second == (1, ["the", "tide", "turned"], [("NP", 0, 2), ("VP", 2, 3)], [("S", 0, 3), ("VP", 1, 3)])
    assert (third.example, third.missed, third.extra) == (2, [("S", 0, 3), ("NP", 0, 2), ("VP", 2, 3)], [])
    counts = evalb([gold[0]], [wrong]).overall
    assert len(second.missed) == counts.n_gold - counts.n_matched
    assert len(second.extra) == counts.n_parsed - counts.n_matched


ONE_WORD = Tree.fromstring("(S (N a))")


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (classification_mistakes, ([1, 2], [1]), "2 gold and 1 predicted"),
        (tagging_mistakes, ([["A"]], [["A", "B"]]), "1 gold labels and 2 predicted"),
        (tagging_mistakes, (["A"], ["A"]), r"use \[labels\]"),
        (unknown_word_accuracy, ([["a", "b"]], [["A"]], [["A"]], set()), "2 words and 1 labels"),
        (dependency_mistakes, ([Dependencies(["a"])], [Dependencies(["a"])]), "with heads"),
        (dependency_mistakes, ([Dependencies(["a"], heads=[0])], [Dependencies(["b"], heads=[0])]), "other words"),
        (bracket_mistakes, (ONE_WORD, ONE_WORD), r"use \[tree\]"),
        (bracket_mistakes, ([ONE_WORD], [Tree.fromstring("(S (N a) (N b))")]), "its parse has 2"),
    ],
)
def test_refusals(function, arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        function(*arguments)
