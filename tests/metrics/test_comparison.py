import json

import numpy as np
import pytest
from nltk import Tree
from scipy.stats import binomtest

from structsvm import DependencyParser, Tagger, spans
from structsvm.cli import main
from structsvm.datasets import load_toy_dependencies
from structsvm.metrics import compare, dependency_scores, tagging_scores

TREES = load_toy_dependencies()


def test_single_labels_agree_with_the_sign_test_and_the_normal_interval():
    first, second = [1] * 330 + [0] * 70, [1] * 290 + [0] * 40 + [1] * 25 + [0] * 45
    found, gains = compare([1] * 400, first, second), 100 * np.subtract(first, second)
    assert found[:4] == ("accuracy", 82.5, 78.75, 3.75)
    assert found.p_value == pytest.approx(binomtest(40, 65).pvalue, abs=0.015)
    assert [found.low, found.high] == pytest.approx(3.75 + np.array([-1.96, 1.96]) * gains.std() / 20, abs=0.3)
    assert compare([1] * 400, first, first)[3:7] == (0, 0, 0, 1)


def test_chunks_spans_and_trees_are_scored_by_f1():
    rng = np.random.default_rng(0)
    sides = [[list(map(str, rng.choice(["O", "B-A", "I-A"], 6))) for _ in range(30)] for _ in range(3)]
    found = compare(*sides)
    assert found.measure == "F1" and found.second == pytest.approx(tagging_scores(sides[0], sides[2]).chunks.f1)
    assert compare(*[list(map(spans, side)) for side in sides]) == found
    right, wrong = map(Tree.fromstring, ["(S (NP (D a) (N b)) (V c))", "(S (D a) (VP (N b) (V c)))"])
    assert compare([right] * 2, [right] * 2, [right, wrong])[:3] == ("F1", 100, 75)
    with pytest.raises(ValueError, match="the second model has 29"):
        compare(*sides[:2], sides[2][1:])


def test_parsers_may_split_the_text_in_their_own_ways(tmp_path, capsys):
    parsers, gold = [DependencyParser().fit(TREES[:n]) for n in (120, 4)], TREES[200:]
    outputs = [each.predict_text(" ".join(tree.text for tree in gold)) for each in parsers]
    found = compare(gold, *outputs)
    assert found[1:3] == pytest.approx([dependency_scores(gold, each).las.f1 for each in outputs])
    assert 0 < found.low < found.difference < found.high and found.p_value < 0.001

    (test := tmp_path / "test").write_text("".join(tree.conllu() for tree in gold), encoding="utf-8")
    models = [*parsers, *(each.tagger_ for each in parsers), Tagger().fit([["a"]], [["X"]])]
    paths = [str(tmp_path / str(number)) for number in range(len(models))]
    for model, path in zip(models, paths):
        model.save(path)
    assert main(["compare", *paths[:2], str(test), "--text", "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == found._asdict()
    assert main(["compare", *paths[2:4], str(test)]) == 0 and "accuracy" in capsys.readouterr().out
    assert main(["compare", paths[0], paths[4], str(test)]) == 2 and "cannot be compared" in capsys.readouterr().err
