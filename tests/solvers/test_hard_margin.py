import math

import cvxpy as cp
import numpy as np
import pytest
from oracles import assert_agrees, chain_phi, hamming, labellings, random_chains
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel
from toys import Classes, Named, Pairs, TwoBlocks, random_classes

from structsvm import MulticlassSVM, OutputCodeSVM, StructuredSVM, load
from structsvm.solvers import SOLVERS
from structsvm.structures import Chain, Subset

every_solver = pytest.mark.parametrize("solver", SOLVERS)


def hard_optimum(X, Y, loss=hamming):
    phi = chain_phi(3)
    rows = [(phi(x, y) - phi(x, z), loss(y, z)) for x, y in zip(X, Y) for z in labellings(3)(x)]
    differences, losses = map(np.array, zip(*rows))
    w = cp.Variable(differences.shape[1])
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2), [differences @ w >= losses]).solve(solver="CLARABEL")


def clusters():
    y = np.arange(15) % 3
    return 3 * np.eye(3)[y] + np.random.default_rng(0).normal(size=(15, 3)) / 2, y


@every_solver
def test_classes_with_costs(solver):
    (X, y), costs = clusters(), np.array([[0, 1, 3], [2, 0, 1], [0.5, 4, 0]])
    tol = 1e-2 if solver == "exponentiated_gradient" else 1e-6
    model = MulticlassSVM(math.inf, cost_matrix=costs, solver=solver, tol=tol).fit(X, y)
    assert_agrees(model, hard_optimum(X[:, None], y[:, None], lambda a, b: costs[a[0], b[0]]))
    scores = model.decision_function(X)
    assert (scores[np.arange(15), y, None] - scores >= costs[y] - 1e-9).all()
    assert model.objective(X, y) == pytest.approx(model.primal_)
    assert model.objective(X, y[::-1]) == math.inf


@pytest.mark.parametrize("solver", ["marginal_dual", "n_slack", "cutting_plane"])
def test_chains(solver):
    X, Y = random_chains(0, n_features=8)
    assert_agrees(StructuredSVM(Chain(), math.inf, solver=solver, tol=1e-5).fit(X, Y), hard_optimum(X, Y))


@pytest.mark.parametrize("solver", ["marginal_dual", "n_slack"])
def test_a_kernel_separates_what_a_plane_cannot(solver, tmp_path):
    X, y = random_classes(0, 24)
    features = np.linalg.cholesky(rbf_kernel(X, gamma=3))
    model = MulticlassSVM(math.inf, kernel="rbf", gamma=3, solver=solver, tol=1e-5).fit(X, y)
    assert_agrees(model, hard_optimum(features[:, None], y[:, None]))
    model.save(tmp_path / "model")
    assert load(tmp_path / "model").objective(X, y) == pytest.approx(model.primal_)


@pytest.mark.parametrize("scale", [1e-6, 1, 1e8])
def test_two_points_at_any_scale(scale):
    model = MulticlassSVM(math.inf, fit_intercept=False, tol=1e-9).fit([[-scale], [scale]], [0, 1])
    assert model.coef_.item() * scale == pytest.approx(1)


def test_a_small_margin_is_found():
    X, y = load_iris(return_X_y=True)
    assert MulticlassSVM(math.inf, kernel="rbf", gamma=1).fit(X, y).score(X, y) == 1


def test_an_example_of_no_weight_does_not_count():
    model = MulticlassSVM(math.inf, fit_intercept=False, tol=1e-9).fit([[-1], [1], [1]], [0, 1, 0], [5, 0.1, 0])
    assert model.primal_ == pytest.approx(0.25)


def test_warm_start_from_and_to_a_soft_margin():
    (X, y), model = clusters(), MulticlassSVM(tol=1e-7, warm_start=True)
    for C in (0.01, math.inf, math.inf, 0.01):
        assert_agrees(model.set_params(C=C).fit(X, y), MulticlassSVM(C, tol=1e-9).fit(X, y).primal_)


@pytest.mark.parametrize("joint", [False, True])
def test_output_codes(joint):
    X, y = clusters()
    model = OutputCodeSVM(decoding="margin", joint=joint, C=math.inf).fit(X, y)
    assert model.score(X, y) == 1
    assert model.objective(X, y) == pytest.approx(model.primal_)
    with pytest.raises(ValueError, match="does not separate"):
        model.fit([[1], [1], [2]], [0, 1, 2])


@every_solver
@pytest.mark.parametrize("value, intercept", [(1, True), (0, False)])
def test_one_point_with_two_labels(value, intercept, solver):
    with pytest.raises(ValueError, match=r"does not separate.* after \d\d? passes"):
        MulticlassSVM(math.inf, fit_intercept=intercept, solver=solver).fit([[value], [value]], [0, 1])


@pytest.mark.parametrize("solver", ["marginal_dual", "n_slack", "cutting_plane"])
def test_noise_is_refused_within_a_few_passes(solver):
    rng = np.random.default_rng(0)
    with pytest.raises(ValueError, match=r"does not separate.* after [12]?\d passes.* Use a finite C"):
        MulticlassSVM(math.inf, solver=solver).fit(rng.normal(size=(1000, 3)), rng.integers(3, size=1000))


COSTS = np.array([[0, 0.05, 3], [2, 0, 1], [0.5, 4, 0]])


class Costly(Classes):
    def __init__(self, costs=COSTS):
        self.costs = costs

    def loss(self, y, y_hat):
        return self.costs[y, y_hat]


class Uneven(TwoBlocks):
    def loss(self, y, y_hat):
        return float(np.not_equal(y, y_hat) @ [0.02, 1, 3])


class Approximate(Classes):
    exact = False


def uneven_data():
    rng = np.random.default_rng(0)
    X = list(rng.normal(size=(5, 3, 3)))
    return X, [tuple((x @ [1, -2, 0.5] > 0).astype(int).tolist()) for x in X]


def assert_is_the_hard_optimum(model, X, Y, phi):
    structure = model.structure
    rows = [(phi(x, y) - phi(x, z), structure.loss(y, z)) for x, y in zip(X, Y) for z in structure.candidates(x)]
    differences, losses = map(np.array, zip(*rows))
    margins, w = losses if model.rescaling == "margin" else np.sign(losses), cp.Variable(differences.shape[1])
    optimum = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2), [differences @ w >= margins]).solve(solver="CLARABEL")
    assert_agrees(model, optimum, w.value)
    assert (differences @ model.coef_ >= margins - 1e-10).all()
    assert model.objective(X, Y) == pytest.approx(model.primal_) == model.coef_ @ model.coef_ / 2


EVERY_WAY = [*((solver, "margin") for solver in SOLVERS), ("n_slack", "slack"), ("cutting_plane", "slack")]
BY_DECODER = [way for way in EVERY_WAY if way[0] != "exponentiated_gradient"]


@pytest.mark.parametrize("solver, rescaling", BY_DECODER)
def test_a_users_parts(solver, rescaling):
    (X, Y), model = uneven_data(), StructuredSVM(Uneven(), math.inf, solver=solver, rescaling=rescaling, tol=1e-5)
    assert_is_the_hard_optimum(model.fit(X, Y), X, Y, Uneven.phi)


def test_exponentiated_gradient_needs_losses_of_one_size():
    """A very cheap mistake asks for a huge C, at which this solver stalls. It must say so."""
    (X, Y), model = uneven_data(), StructuredSVM(TwoBlocks(), math.inf, solver="exponentiated_gradient", tol=0.02)
    assert_is_the_hard_optimum(model.fit(X, Y), X, Y, TwoBlocks.phi)
    with pytest.warns(ConvergenceWarning):
        model.set_params(structure=Uneven(), max_iter=200).fit(X, Y)
    assert model.dual_ < StructuredSVM(Uneven(), math.inf).fit(X, Y).dual_ < model.primal_


@pytest.mark.parametrize("tol", [0.5, 1e-6])
@pytest.mark.parametrize("solver, rescaling", BY_DECODER)
def test_a_users_whole_vectors(solver, rescaling, tol):
    X, y = clusters()
    model = StructuredSVM(Costly(), math.inf, solver=solver, rescaling=rescaling, tol=tol).fit(X, y)
    assert_is_the_hard_optimum(model, X, y, Costly().joint_feature)


@pytest.mark.parametrize("solver", ["marginal_dual", "n_slack", "cutting_plane"])
def test_named_features_that_turn_up_during_the_fit(solver):
    X, y = (each[np.arange(15) % 3 < 2] for each in clusters())
    named, plain = (StructuredSVM(each, math.inf, solver=solver, tol=1e-6).fit(X, y) for each in (Named(), Classes()))
    assert named.converged_ and named.primal_ == pytest.approx(plain.primal_, rel=1e-5)


@pytest.mark.parametrize("rescaling", ["margin", "slack"])
@pytest.mark.parametrize("length, loss", [(1e-7, 1), (1e7, 1), (1, 1e-8), (1, 1e8)])
def test_unknown_losses_at_any_scale(length, loss, rescaling):
    (X, y), options = clusters(), {"C": math.inf, "solver": "n_slack", "rescaling": rescaling, "tol": 1e-5}
    scaled, plain = StructuredSVM(Costly(loss * COSTS), **options), StructuredSVM(Costly(), **options)
    unit = (loss if rescaling == "margin" else 1) / length
    assert scaled.fit(length * X, y).primal_ / unit**2 == pytest.approx(plain.fit(X, y).primal_, rel=1e-4)


@pytest.mark.parametrize("loss", [1, 1e-8])
def test_slack_rescaling_with_known_losses(loss):
    X, y = clusters()
    options = {"cost_matrix": loss * COSTS, "solver": "n_slack", "rescaling": "slack", "tol": 1e-6}
    assert_agrees(MulticlassSVM(math.inf, **options).fit(X, y), hard_optimum(X[:, None], y[:, None]))


def test_a_free_mistake_that_nobody_declared_still_binds():
    (X, y), structure = clusters(), Costly(np.array([[0, 0, 1], [1, 0, 1], [1, 1, 0]]))
    model = StructuredSVM(structure, math.inf, solver="n_slack", tol=1e-6).fit(X, y)
    assert_is_the_hard_optimum(model, X, y, structure.joint_feature)


@every_solver
def test_a_users_parts_that_do_not_separate(solver):
    x = np.eye(4, 3)
    with pytest.raises(ValueError, match=r"does not separate.* after \d\d? passes"):
        StructuredSVM(Pairs(), math.inf, solver=solver).fit([x, x], [(0, 1), (2, 3)])


@pytest.mark.parametrize("solver, rescaling", BY_DECODER)
def test_a_users_whole_vectors_that_do_not_separate(solver, rescaling):
    with pytest.raises(ValueError, match=r"does not separate.* after \d\d? passes"):
        StructuredSVM(Costly(), math.inf, solver=solver, rescaling=rescaling).fit(*random_classes(0, 30))


def test_each_refusal_names_its_cause():
    with pytest.raises(ValueError, match=r"^C=inf needs a positive loss"):
        MulticlassSVM(math.inf, cost_matrix=[[0, 0, 1], [1, 0, 1], [1, 1, 0]]).fit(*clusters())
    with pytest.raises(ValueError, match=r"^C=inf needs an exact decoder"):
        StructuredSVM(Approximate(), math.inf).fit(*clusters())
    with pytest.raises(ValueError, match=r"^C=inf needs a true output"):
        StructuredSVM(Subset(), math.inf).fit([clusters()[0]], [None])
