import cvxpy as cp
import numpy as np
import pytest
import toys
from oracles import assert_agrees, solve_qp
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel

from structsvm import MulticlassSVM, OutputCodeSVM, StructuredSVM, check_structure, load
from structsvm.solvers import SOLVERS
from structsvm.structures import OutputCode

LOSSES = {
    "hinge": lambda z: max(0, 1 - z),
    "vote": lambda z: 0.5 if z == 0 else z < 0,
    "margin": lambda z: -z,
    "logistic": lambda z: np.log1p(np.exp(-z)),
    "exponential": lambda z: np.exp(-z),
}
CODE = np.array([[1, 1, 0, 1], [-1, 1, 1, 0], [0, -1, 1, -1], [-1, -1, -1, 1]])
either_way = pytest.mark.parametrize("joint", [False, True])


def classes(n=24, seed=0):
    y = np.arange(n) % 4
    return 2 * np.eye(4, 3)[y] + np.random.default_rng(seed).normal(size=(n, 3)), y


@pytest.mark.parametrize("kernel", ["linear", "rbf", "precomputed"])
@pytest.mark.parametrize("intercept", [True, False])
def test_separate_tasks_are_binary_svms(kernel, intercept):
    (X, y), weights = classes(), np.arange(24) % 3
    gram = rbf_kernel(X, gamma=0.5)
    features = X if kernel == "linear" else np.linalg.cholesky(gram)
    features = np.column_stack([features, np.full(24, intercept)])
    W = cp.Variable((features.shape[1], 4))
    slack = cp.sum(cp.multiply(weights[:, None] * (CODE[y] != 0), cp.pos(1 - cp.multiply(CODE[y], features @ W))))
    optimum = cp.Problem(cp.Minimize(cp.sum_squares(W) / 2 + 0.7 * slack)).solve(solver="CLARABEL")
    X = gram if kernel == "precomputed" else X
    model = OutputCodeSVM(CODE, C=0.7, kernel=kernel, gamma=0.5, fit_intercept=intercept, tol=1e-9).fit(X, y, weights)
    assert_agrees(model, optimum)
    assert model.objective(X, y, weights) == pytest.approx(model.primal_, rel=1e-10)
    assert model.task_scores(X) == pytest.approx(outputs := features @ W.value, abs=1e-3)
    assert model.task_losses_ == pytest.approx(weights @ np.maximum(0, 1 - CODE[y] * outputs), abs=1e-2)
    if kernel == "linear":
        assert np.column_stack([model.coef_, model.intercept_]) == pytest.approx(W.value.T, abs=1e-3)


@pytest.mark.parametrize(
    "solver, cost, kernel",
    [
        *((solver, cost, "linear") for solver in SOLVERS for cost in ("zero_one", "distance")),
        *((solver, "distance", "rbf") for solver in SOLVERS if solver != "cutting_plane"),
    ],
)
def test_joint_training_agrees_with_a_qp(solver, cost, kernel):
    X, y = classes(12)
    features = X if kernel == "linear" else np.linalg.cholesky(rbf_kernel(X, gamma=0.5))

    def loss(a, b):
        return a != b if cost == "zero_one" else CODE[a] @ (CODE[a] - CODE[b]) / 2

    optimum, _ = solve_qp(features, y, lambda x, k: np.kron([*x, 1], CODE[k]), loss, lambda _: range(4), 0.2)
    tol = 1e-3 if solver == "exponentiated_gradient" else 1e-7
    model = OutputCodeSVM(CODE, joint=True, C=0.2, cost=cost, kernel=kernel, gamma=0.5, solver=solver, tol=tol)
    assert_agrees(model.fit(X, y), optimum)
    assert model.objective(X, y) == pytest.approx(model.primal_, rel=1e-10)


def test_the_structure_keeps_the_contract_and_decodes_by_margin(tmp_path):
    X, y = classes()
    check_structure(OutputCode(CODE, cost="distance"), X, y)
    StructuredSVM(OutputCode(CODE)).fit(X, y).save(tmp_path / "model")
    assert np.array_equal(load(tmp_path / "model").predict(X), OutputCodeSVM(CODE, "margin", True).fit(X, y).predict(X))


@pytest.mark.parametrize("decoding", LOSSES)
def test_decoding_sums_a_loss_over_the_tasks(decoding):
    X, y = classes()
    model = OutputCodeSVM(CODE, decoding).fit(X, names := np.array([*"abcd"])[y])
    totals = np.array([[sum(map(LOSSES[decoding], row * f)) for row in CODE] for f in model.task_scores(X)])
    assert model.decision_function(X) == pytest.approx(-totals)
    assert np.array_equal(model.predict(X), names[totals.argmin(axis=1)])


@either_way
@pytest.mark.parametrize("code", ["one_vs_all", "all_pairs", "minimal", "random", ["minimal", CODE]], ids=str)
def test_the_error_bound_holds(code, joint):
    (X, y), weights = classes(60), 1 + np.arange(60) % 3
    for decoding in ["hinge", "vote", "logistic", "exponential", lambda z: (1 - z) ** 2]:
        model = OutputCodeSVM(code, decoding, joint, C=0.1).fit(X, y, weights)
        assert 0 < weights @ (model.predict(X) != y) <= model.error_bound_
        if decoding == "hinge":
            assert model.error_bound_ == pytest.approx(model.task_losses_.sum() / model.min_distance_)


def test_margin_decoding_has_no_bound():
    assert np.isnan(OutputCodeSVM(decoding="margin").fit(*classes()).error_bound_)


def test_a_users_loss_and_code_are_saved(tmp_path):
    X, y = classes()
    model = OutputCodeSVM(["random", CODE], lambda z: (1 - z) ** 2, random_state=None).fit(X, y)
    model.save(tmp_path / "model")
    with pytest.raises(ValueError, match="your own decoding"):
        load(tmp_path / "model")
    loaded = load(tmp_path / "model", decoding=model.decoding)
    assert np.array_equal(loaded.decision_function(X), model.decision_function(X))
    assert loaded.error_bound_ == model.error_bound_


@either_way
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_classes_of_no_weight_keep_their_columns(joint, kernel):
    X, y = np.eye(4), np.array([40, 7, 9, 8])
    model = OutputCodeSVM("all_pairs", "margin", joint, C=10, kernel=kernel).fit(X, y, [1, 0, 1, 0])
    assert model.classes_.tolist() == [7, 8, 9, 40]
    assert model.predict(X)[[0, 2]].tolist() == [40, 9]


def test_tasks_that_stop_short_warn_once():
    X, y = classes()
    with pytest.warns(ConvergenceWarning, match="4 tasks stopped") as caught:
        model = OutputCodeSVM(C=100, tol=1e-9, max_iter=1).fit(X, y)
    assert (len(caught), model.n_iter_, model.converged_) == (1, 1, False)
    assert model.gap_ == pytest.approx(1 - model.dual_ / model.primal_)
    assert model.objective(X, y) == pytest.approx(model.primal_)


@either_way
@pytest.mark.parametrize(
    "options, message",
    [
        ({"decoding": "hamming"}, "'decoding' parameter"),
        ({"decoding": np.sum}, "same shape"),
        ({"cost": "hinge"}, "^cost must be"),
        ({"solver": "smo"}, "'solver' parameter"),
        ({"C": 0}, "'C' parameter"),
        ({"code": CODE[:, :1]}, "cannot tell class"),
    ],
)
def test_a_bad_parameter_is_named(options, message, joint):
    with pytest.raises(ValueError, match=message):
        OutputCodeSVM(joint=joint, **options).fit(*classes())


def test_separate_tasks_take_l1_and_class_weights():
    (rows, classes), weights = toys.random_classes(0), np.array([3.0, 1.0, 0.5])
    model = OutputCodeSVM("all_pairs", l1=0.4, class_weight={0: 3, 2: 0.5}, tol=1e-6).fit(rows, classes)
    table, signs = cp.Variable((3, 3)), model.code_[classes]
    hinges = cp.multiply(abs(signs), cp.pos(1 - cp.multiply(signs, np.c_[rows, np.ones(len(rows))] @ table)))
    objective = cp.sum_squares(table) / 2 + 0.4 * cp.sum(cp.abs(table)) + cp.sum(weights[classes] @ hinges)
    optimum = cp.Problem(cp.Minimize(objective)).solve(solver="CLARABEL")
    assert_agrees(model, optimum)
    assert model.objective(rows, classes) == pytest.approx(optimum, rel=1e-5)


@pytest.mark.parametrize("kind", [MulticlassSVM, OutputCodeSVM])
def test_a_label_is_the_same_in_any_unicode_form(kind):
    X, y, composed = np.eye(2)[[0, 1] * 5], ["e\u0301", "b"] * 5, ["\xe9", "b"] * 5
    model = kind().fit(X, y)
    assert model.score(X, composed) == 1
    assert model.calibrate(X, composed).temperature_ == model.calibrate(X, y).temperature_


def test_classes_that_all_weigh_nothing():
    with pytest.raises(ValueError, match="zero for every example"):
        OutputCodeSVM(class_weight={0: 0, 1: 0}).fit(np.eye(2), [0, 1])
