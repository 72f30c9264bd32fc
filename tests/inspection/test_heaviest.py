"""`heaviest_weights`, against `coef_` and against the scores that the named weights add up to."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.metrics.pairwise import rbf_kernel
from toys import Classes, Named, TwoBlocks, random_classes

from structsvm import (
    Block,
    DependencyParser,
    EnclosingBall,
    Features,
    MaxMarginParser,
    MulticlassSVM,
    OneClassSVM,
    OutputCodeSVM,
    PartStructure,
    StructuredSVM,
    Tagger,
    heaviest_weights,
)
from structsvm.datasets import load_toy_dependencies, load_toy_treebank
from structsvm.structures import Chain, Graph, Multiclass, MultiLabel

X, Y = random_classes(0, 30)
SENTENCES = [[["a", "x"], ["b"], ["c", "x"]], [["b"], ["a"]], [["c"], ["c", "x"], ["a"]]]
TAGS = [["A", "B", "C"], ["B", "A"], ["C", "B", "A"]]


def every(model, title, **options):
    """Return all of a table's weights by their names."""
    return {tuple(names.values()): value for names, value in heaviest_weights(model, 10**6, **options)[title]}


def nonzero(weights):
    return pytest.approx({names: value for names, value in weights.items() if value})


@pytest.mark.parametrize("n", [1, 4, 100])
def test_the_heaviest_come_first(n):
    model = MulticlassSVM().fit(X, Y)
    expected = sorted([*model.coef_.ravel(), *model.intercept_], key=abs, reverse=True)[:n]
    assert [weight.value for weight in heaviest_weights(model, n)["features"]] == expected


def test_the_names_of_numeric_features():
    def expected(names):
        rows = np.column_stack([model.coef_, model.intercept_])
        return nonzero({(name, y): rows[y, j] for y in range(3) for j, name in enumerate([*names, "(constant)"])})

    model = MulticlassSVM().fit(X, Y)
    assert every(model, "features") == expected(["feature 0", "feature 1"])
    assert every(model, "features", feature_names=np.array(["p", "q"])) == expected("pq")
    model.fit(pd.DataFrame(X, columns=["u", "v"]), Y)
    assert every(model, "features") == expected("uv")


@pytest.mark.parametrize("model", [StructuredSVM(Chain(fit_intercept=True)), Tagger("given", C=1)])
def test_a_chains_named_weights_add_up_to_its_scores(model):
    model.fit(SENTENCES, TAGS)
    nodes = every(model, "features")
    pairs = every(model, "transitions")
    for y, score in model.k_best(SENTENCES[0], 10):
        cells = [(name, label) for names, label in zip(SENTENCES[0], y) for name in [*names, "(constant)"]]
        total = sum(nodes.get(cell, 0) for cell in cells) + sum(pairs.get(pair, 0) for pair in pairwise(y))
        assert total == pytest.approx(score)


def test_transition_features_and_buckets():
    model = StructuredSVM(Chain(transition_features=["x"])).fit(SENTENCES, TAGS)
    assert {feature for feature, _, _ in every(model, "transitions")} == {"x", "(constant)"}
    model = StructuredSVM(Multiclass(n_buckets=4, fit_intercept=False)).fit([["a"], ["b", "c"]], [0, 1])
    assert all(feature.startswith("bucket ") for feature, _ in every(model, "features"))


def test_a_graph():
    edges = np.array([[0, 1], [1, 2]])
    model = StructuredSVM(Graph()).fit([(x, edges) for x in X.reshape(-1, 3, 2)], list(Y.reshape(-1, 3)))
    _, table = model.structure_.tables(model.coef_)
    assert every(model, "edges") == nonzero(dict(np.ndenumerate(table)))


def test_multi_label_weights_give_the_decision_function():
    model = StructuredSVM(MultiLabel(None, fit_intercept=False)).fit(X, np.eye(3, dtype=int)[Y])
    scores = model.decision_function(np.eye(2))
    assert every(model, "features") == nonzero({(f"feature {j}", y): scores[j, y] for j, y in np.ndindex(2, 3)})


def test_segments():
    model = Tagger("given", segments=True, C=1).fit(SENTENCES[:2], [["B-N", "I-N", "O"], ["O", "B-V"]])
    assert set(every(model, "lengths")) <= {(1, "N"), (2, "N"), (1, "V"), (2, "V")}
    assert every(model, "features")["b", "outside"] != 0


def test_a_codes_tasks():
    model = OutputCodeSVM("one_vs_all").fit(X, Y)
    assert every(model, "features")["feature 1", "2 against 0, 1 (2)"] == model.coef_[2, 1]


def test_one_class_models():
    plane = OneClassSVM(kernel="linear").fit(X + 5)
    ball = EnclosingBall().fit(X + 5)
    assert every(plane, "features") == nonzero({("feature 0",): plane.coef_[0], ("feature 1",): plane.coef_[1]})
    assert every(ball, "features") == nonzero({("feature 0",): ball.center_[0], ("feature 1",): ball.center_[1]})


def test_support_vectors_give_the_decision_function():
    model = MulticlassSVM(kernel="rbf", gamma=0.5, fit_intercept=False).fit(X, Y)
    coefs = np.zeros((len(X), 3))
    for place, value in every(model, "support_vectors").items():
        coefs[place] = value
    assert rbf_kernel(X, X, gamma=0.5) @ coefs == pytest.approx(model.decision_function(X), abs=1e-5)


def test_whole_joint_features():
    vector = StructuredSVM(Classes()).fit(X, Y)
    named = StructuredSVM(Named()).fit(X, Y)
    assert every(vector, "features") == nonzero({(f"feature {j}",): value for j, value in enumerate(vector.coef_)})
    assert every(named, "features") == nonzero({(name,): value for name, value in named.coef_.items()})


def test_a_users_blocks():
    model = StructuredSVM(TwoBlocks()).fit(*TwoBlocks.data(np.random.default_rng(0)))
    for title, table in {"nodes": model.coef_[:6].reshape(3, 2), "count": model.coef_[6:].reshape(3, 1)}.items():
        assert every(model, title) == nonzero({(f"feature {j}", k): value for (j, k), value in np.ndenumerate(table)})


class Twins(PartStructure):
    """Two blocks of named features, which have one name."""

    def blocks(self):
        return [Block("words", None, 2), Block("words", Features(intercept=True), 2)]

    def part_features(self, x):
        return [[[x]], [[x.upper()]]]

    def cells(self, x, y):
        return [(0, 0, y), (1, 0, y)]

    def loss(self, y, y_hat):
        return float(y != y_hat)

    def candidates(self, x):
        return range(2)


def test_a_users_named_blocks():
    model = StructuredSVM(Twins()).fit(["a", "b", "c"], [0, 1, 1])
    first = every(model, "words")
    second = every(model, "words (1)")
    for y, score in model.k_best("a", 2):
        assert first["a", y] + second["A", y] + second["(constant)", y] == pytest.approx(score)


def test_a_constituency_parser():
    parser = MaxMarginParser().fit(load_toy_treebank()[:30])
    assert list(heaviest_weights(parser)) == ["rules", "features", "tagger_features", "tagger_transitions"]
    assert ("S -> NP VP",) in every(parser, "rules") or ("VP -> VBD NP",) in every(parser, "rules")
    assert every(parser, "features")["tag[s]=DT", "start", "NP"] > 0
    assert set(every(parser, "features").values()) <= set(parser.coef_)
    assert every(parser, "tagger_transitions") == every(parser.tagger_, "transitions")


def test_a_dependency_parser():
    parser = DependencyParser().fit(load_toy_dependencies()[:30])
    weights = heaviest_weights(parser, 5)["features"]
    assert len(weights) == 5 and {weight.value for weight in weights} <= set(parser.coef_)
    with pytest.raises(ValueError, match="names its own features"):
        heaviest_weights(parser, feature_names=["a"])


def test_refusals():
    with pytest.raises(NotFittedError):
        heaviest_weights(MulticlassSVM())
    model = MulticlassSVM().fit(X, Y)
    with pytest.raises(ValueError, match="has 1 names, but the model has 2"):
        heaviest_weights(model, feature_names=["a"])
    for n in (0, -1, 1.5):
        with pytest.raises(ValueError, match="n must be"):
            heaviest_weights(model, n)
