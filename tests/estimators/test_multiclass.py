import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks
from toys import random_classes

from structsvm import MulticlassSVM


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks([MulticlassSVM()])
def test_scikit_learn_checks(estimator, check):
    if "sample_weight_equivalence" in repr(check):
        estimator = MulticlassSVM(tol=1e-12)
    check(estimator)


@pytest.mark.filterwarnings("ignore:Liblinear failed")  # the peer says so now and then, from the same seed
def test_agrees_with_liblinear():
    X, y = load_iris(return_X_y=True)
    peer = LinearSVC(multi_class="crammer_singer", tol=1e-8, max_iter=10**6, random_state=0).fit(X, y)
    model = MulticlassSVM(tol=1e-9).fit(X, y)
    assert model.coef_ == pytest.approx(peer.coef_, abs=1e-3)
    assert model.intercept_ == pytest.approx(peer.intercept_, abs=1e-3)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("intercept", [True, False])
def test_coef_gives_the_decision_function(n_classes, intercept):
    X, y = random_classes(0)
    model = MulticlassSVM(fit_intercept=intercept).fit(X, y % n_classes)
    assert (X @ model.coef_.T + model.intercept_).squeeze() == pytest.approx(model.decision_function(X))
    assert model.objective(X, y % n_classes) == pytest.approx(model.primal_)
    assert np.sum(model.marginals_, axis=1) == pytest.approx(np.ones(len(y)))


def test_a_class_of_no_weight_keeps_its_column():
    X, y = np.eye(3), np.array(["c", "a", "b"])
    model = MulticlassSVM(C=10).fit(X, y, sample_weight=[1, 0, 1])
    assert model.classes_.tolist() == ["a", "b", "c"]
    assert model.decision_function(X).argmax(axis=1)[[0, 2]].tolist() == [2, 1]


def test_a_failed_fit_names_the_example_and_changes_nothing():
    X, y = random_classes(0)
    model = MulticlassSVM().fit(X, y)
    with pytest.raises(ValueError, match="example 1: feature 2 is nan"):
        model.fit([[1, 2, 3], [1, 2, np.nan]], [0, 1])
    assert model.objective(X, y) == pytest.approx(model.primal_)


def test_declared_labels_are_sorted_with_their_costs():
    X, y = random_classes(0)
    model = MulticlassSVM(labels=[1, 0], cost_matrix=[[0, 5], [1, 0]]).fit(X, y % 2)
    expected = MulticlassSVM(cost_matrix=[[0, 1], [5, 0]]).fit(X, y % 2)
    assert model.decision_function(X) == pytest.approx(expected.decision_function(X))
