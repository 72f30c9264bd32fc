"""`choose_C`, against separate fits and against scikit-learn's search."""

import copy
import math

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, PredefinedSplit

from structsvm import (
    Checkpoint,
    DependencyParser,
    MaxMarginParser,
    MulticlassSVM,
    OneClassSVM,
    OutputCodeSVM,
    Tagger,
    choose_C,
)
from structsvm.datasets import load_toy_dependencies, load_toy_treebank

EVERY_X, EVERY_Y = make_classification(160, 12, n_informative=5, n_classes=3, flip_y=0.1, random_state=1)
X, Y = EVERY_X[:60], EVERY_Y[:60]
DEV = EVERY_X[60:], EVERY_Y[60:]
VALUES = [0.001, 0.03, 1.0]


@pytest.mark.parametrize("scoring", [None, "f1_macro"])
@pytest.mark.parametrize("estimator", [MulticlassSVM(tol=1e-7), OutputCodeSVM(tol=1e-7)], ids=["warm", "cold"])
def test_it_agrees_with_a_grid_search(estimator, scoring):
    split = PredefinedSplit([-1] * 60 + [0] * 100)
    search = GridSearchCV(estimator, {"C": VALUES}, cv=split, scoring=scoring, refit=False).fit(EVERY_X, EVERY_Y)
    best = choose_C(estimator, X, Y, dev=DEV, values=[1, 0.001, 0.03, 1], scoring=scoring)
    assert list(best.scores) == VALUES
    assert list(best.scores.values()) == pytest.approx(search.cv_results_["mean_test_score"])
    assert best.C == best.model.C == search.best_params_["C"]


@pytest.mark.parametrize(("scores", "winner"), [([1, 2, 2], 1), ([0, 0, 0], 0), ([-3, -2, -1], 2), ([2, 1, 2], 0)])
def test_the_winner_is_untouched_by_later_fits_and_a_tie_goes_to_the_smaller(scores, winner):
    estimator = MulticlassSVM(tol=1e-7)
    best = choose_C(estimator, X, Y, dev=DEV, values=VALUES, scoring=lambda model, *_: scores[VALUES.index(model.C)])
    alone = clone(estimator).set_params(C=VALUES[winner]).fit(X, Y)
    assert best.model.get_params() == alone.get_params()
    assert best.model.objective(X, Y) == pytest.approx(alone.primal_, rel=1e-6)
    assert estimator.get_params() == MulticlassSVM(tol=1e-7).get_params()
    with pytest.raises(NotFittedError):
        estimator.predict(X)


@pytest.mark.parametrize("warm_start", [True, False])
def test_each_fit_starts_from_the_last(warm_start):
    starts = []

    def fit(model, X, Y):
        starts.append((model.warm_start, hasattr(model, "coef_")))
        model.fit(X, Y)

    choose_C(MulticlassSVM(), X, Y, dev=DEV, values=VALUES, fit=fit, warm_start=warm_start)
    assert starts == [(False, False), (warm_start, warm_start), (warm_start, warm_start)]


def test_other_keywords_go_to_fit():
    weights = np.arange(len(Y)) % 3
    best = choose_C(MulticlassSVM(), X, Y, dev=DEV, values=[0.1], sample_weight=weights)
    assert best.model.primal_ == MulticlassSVM(0.1).fit(X, Y, weights).primal_


def test_a_tagger_learns_more_from_the_same_start_at_each_C():
    trees = load_toy_dependencies()
    words = [tree.words for tree in trees]
    tags = [tree.tags for tree in trees]
    first = Tagger().fit(words[:5], tags[:5])
    before = first.coef_.copy()
    more = words[5:20], tags[5:20]
    dev = words[20:], tags[20:]
    best = choose_C(first, *more, dev=dev, values=VALUES, fit=Tagger.partial_fit, warm_start=False)
    assert best.scores == {C: copy.deepcopy(first).set_params(C=C).partial_fit(*more).score(*dev) for C in VALUES}
    assert np.array_equal(first.coef_, before)


@pytest.mark.parametrize(
    ("parser", "load"), [(MaxMarginParser(), load_toy_treebank), (DependencyParser(), load_toy_dependencies)]
)
def test_a_parser_takes_trees_alone(parser, load):
    trees = load()
    best = choose_C(parser, trees[:30], dev=trees[30:45], values=[0.01, 0.1])
    assert best.model.score(trees[30:45]) == best.scores[best.C] == max(best.scores.values())
    assert best.scores[0.01] == clone(parser).set_params(C=0.01).fit(trees[:30]).score(trees[30:45])


def test_a_path_resumes_from_a_checkpoint(tmp_path):
    def last_model():
        with Checkpoint(tmp_path / "state"):
            return choose_C(MulticlassSVM(), X, Y, dev=DEV, values=VALUES, scoring=lambda model, *_: model.C).model

    first = last_model()
    assert last_model().history_[0]["iteration"] == first.n_iter_ + 1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"estimator": OneClassSVM()}, "has no parameter C"),
        ({"values": []}, "values is empty"),
        ({"values": 0.1}, "must be a list"),
        ({"values": [1, -1]}, "'C' parameter of choose_C"),
        ({"dev": DEV[0]}, "dev must be"),
        ({"scoring": "nonsense"}, "'scoring' parameter"),
        ({"scoring": lambda *_: math.nan}, "is NaN"),
    ],
)
def test_refusals(changes, message):
    arguments = {"estimator": MulticlassSVM(), "X": X, "Y": Y, "dev": DEV, "values": VALUES}
    with pytest.raises((TypeError, ValueError), match=message):
        choose_C(**arguments | changes)
