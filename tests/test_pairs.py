"""Every feature with every structure. The table in docs/reference/contract.md says which pairs are refused."""

import pickle
import re
from pathlib import Path

import cvxpy as cp
import dask.bag
import numpy as np
import pytest
from oracles import assert_agrees
from pairs import CASES
from scipy.special import softmax

from structsvm import PartStructure, StructuredSVM, distributed, load
from structsvm.weights import sparse_space
from structsvm.weights.scorers import SparseWeights

C = 0.5
MANUAL = (Path(__file__).parent.parent / "docs/reference/contract.md").read_text(encoding="utf-8")


def table():
    lines = re.findall(r"^\| (.*) \|$", MANUAL.partition("## What works with what")[2].partition("\n## ")[0], re.M)
    (_, *features), *rows = (line.split(" | ") for line in lines)
    return {name: dict(zip(features, answers)) for name, *answers in rows}


def svm(case, **options):
    return StructuredSVM(case.structure, C, tol=1e-4).set_params(**options)


def fitted(case, **options):
    return svm(case, **options).fit(case.X, case.Y)


def features_of(model, x, outputs):
    return np.array([model.structure_.joint_feature(x, y) for y in outputs])


def scores_of(model, x, outputs):
    return features_of(model, x, outputs) @ model.coef_


def optimum(model, case, loss=None, costs=None, l1=0.0, signs=None, centre=0.0):
    """Solve the problem as a QP with a constraint for each output."""
    loss = loss or model.structure_.loss_on
    w, slack = cp.Variable(len(model.coef_)), cp.Variable(len(case.Y))
    constraints = [] if signs is None else [cp.multiply(signs, w) >= 0]
    for i, (x, y) in enumerate(zip(case.X, case.Y)):
        outputs = case.outputs(x)
        differences = features_of(model, x, outputs) - features_of(model, x, [y])
        constraints.append(slack[i] >= np.array([loss(x, y, other) for other in outputs]) + differences @ w)
    costs = np.ones(len(case.Y)) if costs is None else np.array(costs)
    objective = cp.sum_squares(w - centre) / 2 + l1 * cp.norm1(w) + C * costs @ slack
    return cp.Problem(cp.Minimize(objective), constraints).solve(solver="CLARABEL")


def text(outputs):
    return [str(y.tolist() if isinstance(y, np.ndarray | np.generic) else y) for y in outputs]


def k_best(case, train):
    model, x = train(), case.X[0]
    expected = np.sort(scores_of(model, x, case.outputs(x)))[::-1][:5]
    outputs, scores = zip(*model.k_best(x, 5))
    assert scores == pytest.approx(expected)
    assert scores_of(model, x, outputs) == pytest.approx(expected)


def marginals(case, train):
    model, x = train(), case.X[0]
    presented = model.predict_marginals(x)
    outputs = case.outputs(x)
    chances = softmax(scores_of(model, x, outputs))
    if not isinstance(case.structure, PartStructure):
        assert presented == pytest.approx(chances @ features_of(model, x, outputs))
        return
    found = model.model_.posterior([x]).scored(0).marginals()
    expected = [np.zeros_like(each) for each in found]
    for y, chance in zip(outputs, chances):
        for block, row, column, *coef in model.structure_.cells(x, y):
            expected[block][row, column] += chance * np.prod(coef)
    assert np.concatenate(found, axis=None) == pytest.approx(np.concatenate(expected, axis=None))


def calibration(case, train):
    model, x = train().calibrate(case.X, case.Y), case.X[0]
    chances = softmax(scores_of(model, x, case.outputs(x)) / model.temperature_)
    assert model.temperature_ != 1
    assert model.predict_confidence([x])[0].probability == pytest.approx(chances.max())


def saving(case, train):
    model = train()
    model.save("model")
    assert_same(load("model", structure=case.structure), model, case)


def pickling(case, train):
    model = train()
    assert_same(pickle.loads(pickle.dumps(model)), model, case)


def assert_same(copy, model, case):
    assert np.array_equal(copy.coef_, model.coef_)
    assert (copy.dual_, copy.primal_) == (model.dual_, model.primal_)
    assert text(copy.predict(case.X)) == text(model.predict(case.X))


def partial_fit(case, train):
    model = train()
    centre = model.coef_
    model.partial_fit(case.X, case.Y)
    assert_agrees(model, optimum(model, case, centre=centre))


def warm_starts(case, train):
    model = train(warm_start=True, C=C / 2).set_params(C=C).fit(case.X, case.Y)
    assert_agrees(model, optimum(model, case))
    assert model.set_params(tol=1e-2).fit(case.X, case.Y).n_iter_ <= 2
    free = fitted(case)
    for l1 in (0.2, 0.0):
        assert_agrees(model.set_params(l1=l1).fit(case.X, case.Y), optimum(free, case, l1=l1))


def l1(case, train):
    assert_agrees(train(l1=0.2), optimum(fitted(case), case, l1=0.2))


def signs(case, train):
    free = fitted(case)
    signs = np.resize([1, -1, 0], len(free.coef_))
    model = train(signs=signs)
    assert (model.coef_ * signs >= 0).all()
    assert_agrees(model, optimum(free, case, signs=signs))


def class_weights(case, train):
    weights = {label: 2.0 + index for index, label in enumerate(case.labels)}
    model = train(class_weight=weights)
    if case.is_flat:
        expected = optimum(model, case, costs=[weights[y] for y in case.Y])
    else:
        expected = optimum(model, case, loss=lambda x, y, z: sum(map(weights.get, case.mistakes(y, z))))
    assert_agrees(model, expected)


def partial_labels(case, train):
    """The slack of a partly known output is against its best completion."""
    Y = [case.partly.y, *case.Y[1:]]
    model, slack = train(Y=Y, structure=case.partly.structure), 0.0
    for example, (x, y) in enumerate(zip(case.X, Y)):
        outputs = case.outputs(x)
        scores = scores_of(model, x, outputs)
        losses = np.array([model.structure_.loss_on(x, y, z) if example else case.partly.loss(z) for z in outputs])
        slack += (scores + losses).max() - scores[losses == 0].max()
    objective = model.coef_ @ model.coef_ / 2 + C * slack
    assert model.converged_
    assert model.objective(case.X, Y) == pytest.approx(objective)
    assert objective <= model.primal_ + 1e-9


def sparse_weights(case, train):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sparse_space, "LEAST_COLUMNS", 1)
        patch.setattr(sparse_space, "LEAST_SIZE", 1)
        model, lasso = train(), train(l1=0.2)
        centre = model.coef_
        assert_agrees(model, optimum(model, case))
        assert_agrees(lasso, optimum(model, case, l1=0.2))
        assert_agrees(model.partial_fit(case.X, case.Y), optimum(model, case, centre=centre))
    if isinstance(case.structure, PartStructure):
        assert isinstance(model.model_.scorer, SparseWeights)
        assert isinstance(lasso.model_.scorer, SparseWeights)


def threads(case, train):
    assert_same(train(n_jobs=2), train(), case)


def plain_fit(case, train):
    model = train()
    assert_agrees(model, optimum(model, case))
    model.save("model")
    assert_same(load("model", structure=case.structure), model, case)


FEATURES = {
    "k-best": k_best,
    "Marginals": marginals,
    "Calibration": calibration,
    "Partial labels": partial_labels,
    "Saving": saving,
    "Pickling": pickling,
    "partial_fit": partial_fit,
    "Warm starts": warm_starts,
    "l1": l1,
    "Signs": signs,
    "Class weights": class_weights,
    "Sparse weights": sparse_weights,
    "Threads": threads,
}
ON_DASK = {"A plain fit": plain_fit} | {
    name: FEATURES[name] for name in ("l1", "Signs", "Class weights", "Partial labels")
}


def check(name, feature, test, fit):
    case = CASES[name]

    def train(Y=case.Y, **options):
        return fit(svm(case, **options), case.X, Y)

    if table()[name].get(feature) != "no":
        test(case, train)
        return
    with pytest.raises(ValueError, match=type(case.structure).__name__ + r"\b"):
        test(case, train)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.filterwarnings("error:warm_start")
@pytest.mark.parametrize("feature", FEATURES)
@pytest.mark.parametrize("name", CASES)
def test_a_pair(name, feature):
    check(name, feature, FEATURES[feature], StructuredSVM.fit)


@pytest.mark.xdist_group("cluster")
@pytest.mark.parametrize("feature", ON_DASK)
@pytest.mark.parametrize("name", CASES)
def test_a_pair_on_dask(name, feature, client):
    def fit(model, X, Y):
        bag = dask.bag.from_sequence(list(zip(X, Y)), npartitions=2)
        return distributed.fit(model.set_params(tol=1e-2), bag, client=client)

    check(name, feature, ON_DASK[feature], fit)


def test_the_table_has_every_case():
    assert table().keys() == CASES.keys()
    assert all(row.keys() <= FEATURES.keys() for row in table().values())


def test_the_contract_is_small_and_in_the_manual():
    methods = [name for name in dir(PartStructure) if callable(getattr(PartStructure, name)) and name[0] != "_"]
    assert len(methods) <= 35
    assert [name for name in methods if f"`{name}(" not in MANUAL] == []
