import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics.pairwise import pairwise_kernels, rbf_kernel
from toys import random_classes

from structsvm import EnclosingBall, MulticlassSVM, OneClassSVM, OutputCodeSVM
from structsvm.weights.kernel_space import RowCache
from structsvm.weights.kernels import Kernel

every_estimator = pytest.mark.parametrize("estimator", [MulticlassSVM, OutputCodeSVM, OneClassSVM, EnclosingBall])


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("form, density", [(np.asarray, 1), (sparse.csr_array, 0.5), (sparse.csr_array, 0.02)])
@pytest.mark.parametrize("kind, options", [("rbf", {}), ("poly", {"degree": 3, "coef0": 0.5})])
def test_tiles_agree_with_scikit_learn(kind, options, form, density, intercept):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(450, 40)) * (rng.random((450, 40)) < density)
    kernel = Kernel(kind, 0.1, intercept=intercept, **options)
    points = kernel.points(form(np.column_stack([X, np.ones(450)]) if intercept else X))
    expected = pairwise_kernels(X, metric=kind, gamma=0.1, **options) + intercept
    np.testing.assert_allclose(kernel.gram(points, points), expected, atol=1e-11)
    np.testing.assert_allclose(kernel.diagonal(points), expected.diagonal())


@pytest.mark.parametrize("n_slots", [0, 3, 50, 2000])
def test_the_cache_gives_the_same_sums_at_any_size(n_slots):
    rng = np.random.default_rng(0)
    X, kernel = rng.normal(size=(1100, 2)), Kernel("rbf")
    cache = RowCache(kernel, kernel.points(X), 8 * len(X) * n_slots)
    for size in rng.integers(40, size=12):
        rows, coefs = rng.choice(60, size, replace=False), rng.normal(size=(size, 3)).clip(0)
        cache.add_to(columns := np.zeros((3, len(X))), rows, coefs)
        np.testing.assert_allclose(columns, coefs.T @ rbf_kernel(X[:60], X, gamma=1)[rows], atol=1e-12)


@every_estimator
@pytest.mark.parametrize(
    "options, message",
    [
        ({"kernel": "sigmoid"}, "'kernel' parameter"),
        ({"kernel": np.eye(2)}, "'kernel' parameter"),
        ({"kernel": lambda a, b: (a @ b.T)[:-1]}, r"must return shape \(12, 12\), but it returned shape \(11, 12\)"),
        ({"kernel": lambda a, b: 1.0}, r"returned shape \(\)"),
        ({"kernel": lambda a, b: a @ b.T * np.nan}, "NaN or infinite"),
        ({"kernel": lambda a, b: -a @ b.T}, "not positive semi-definite"),
        ({"kernel": lambda a, b: np.tanh(a @ b.T - 1)}, "not positive semi-definite"),
        ({"kernel": lambda a, b: a @ b.T + a[:, :1]}, "not symmetric"),
        ({"kernel": "poly", "coef0": -5}, "not positive semi-definite"),
        ({"kernel": "poly", "degree": 400, "gamma": 100}, "overflows"),
        ({"kernel": "poly", "degree": 1.5}, "'degree' parameter"),
        ({"kernel": "poly", "coef0": np.nan}, "'coef0' parameter"),
        ({"kernel": "rbf", "gamma": 0}, "'gamma' parameter"),
        ({"kernel": "rbf", "gamma": "wide"}, "'gamma' parameter"),
        ({"kernel": "rbf", "cache_size": 0}, "'cache_size' parameter"),
        ({"kernel": "precomputed"}, "must be a square matrix"),
    ],
)
def test_a_bad_kernel_is_named(estimator, options, message):
    with pytest.raises(ValueError, match=message):
        estimator(**options).fit(*random_classes(0))


@every_estimator
def test_an_indefinite_matrix_is_refused(estimator):
    with pytest.raises(ValueError, match="not positive semi-definite"):
        estimator(kernel="precomputed").fit([[1, 2], [2, 1]], [0, 1])


@every_estimator
def test_a_function_gets_sparse_input_as_it_came(estimator):
    X, y = random_classes(0)
    X += 5
    model = estimator(kernel=lambda a, b: (a @ b.T).toarray(), tol=1e-8).fit(sparse.csr_matrix(X), y)
    expected = estimator(kernel="linear", tol=1e-8).fit(X, y).decision_function(X)
    assert model.decision_function(sparse.csr_matrix(X)) == pytest.approx(expected, abs=1e-2)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("gamma", ["scale", "auto"])
def test_gamma_is_as_in_scikit_learn(gamma, form):
    X, y = random_classes(0)
    X = X.clip(0)
    model = MulticlassSVM(kernel="rbf", gamma=gamma, tol=1e-9).fit(form(X), y)
    expected = MulticlassSVM(kernel="rbf", gamma=0.5 / (X.var() if gamma == "scale" else 1), tol=1e-9).fit(X, y)
    assert model.primal_ == pytest.approx(expected.primal_)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("value", [0.1, 0.3, 0.7])
def test_gamma_is_one_when_the_entries_are_equal(value, form):
    model = OneClassSVM().fit(form(np.full((7, 3), value)))
    assert model.score_samples([[value, value, value + 1]]) == pytest.approx([np.exp(-1)])


def test_an_overflow_at_prediction_is_named():
    model = MulticlassSVM(kernel="poly").fit(*random_classes(0))
    with np.errstate(all="ignore"), pytest.raises(ValueError, match="overflows"):
        model.predict([[1e150, 1e150]])
