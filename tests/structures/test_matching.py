from itertools import combinations, permutations

import numpy as np
import pytest
from oracles import assert_agrees, solve_qp

from structsvm import StructuredSVM
from structsvm.structures import Matching
from structsvm.testing import StructureContract

RNG = np.random.default_rng(0)
X = [RNG.normal(size=(n, m, 2)) for n, m in [(2, 3), (3, 3), (3, 2), (0, 2), (1, 1)]]
Y = [[(0, 1)], [(0, 2), (1, 0), (2, 1)], [(0, 0), (2, 1)], [], []]


def matchings(x):
    n, m = x.shape[:2]
    sizes = range(min(n, m) + 1)
    return [list(zip(a, b)) for k in sizes for a in combinations(range(n), k) for b in permutations(range(m), k)]


def phi(x, y):
    return sum((np.append(x[link], 1) for link in y), np.zeros(3))


@pytest.fixture(scope="module")
def model():
    return StructuredSVM(Matching(missing_cost=2), tol=1e-4).fit(X, Y)


class TestContract(StructureContract):
    structure, X, Y = Matching(), X, Y

    def outputs(self, x):
        return matchings(x)


def test_the_optimum_is_that_of_a_qp(model):
    def loss(y, z):
        return 2 * len(set(y) - set(z)) + len(set(z) - set(y))

    assert_agrees(model, *solve_qp(X, Y, phi, loss, matchings, 1.0))


@pytest.mark.parametrize(
    ("restrictions", "holds"),
    [
        ({"known": [(0, 0)]}, lambda y: (0, 0) in y),
        ({"known": {1: 2, 2: 0}}, lambda y: {(1, 2), (2, 0)} <= set(y)),
        ({"forbidden": [(0, 2), (1, 0), (7, 7)]}, lambda y: not {(0, 2), (1, 0)} & set(y)),
        ({"allowed": {0: {1}, 2: []}}, lambda y: all(i == 1 or (i, j) == (0, 1) for i, j in y)),
    ],
)
def test_restrictions_equal_enumeration(model, restrictions, holds):
    expected = {tuple(y): phi(X[1], y) @ model.coef_ for y in matchings(X[1]) if holds(y)}
    outputs, scores = zip(*model.k_best(X[1], 100, **restrictions))
    assert dict(zip(map(tuple, outputs), scores)) == pytest.approx(expected)
    assert scores == pytest.approx(sorted(expected.values(), reverse=True))
    each = {name: given if name == "forbidden" else [given] for name, given in restrictions.items()}
    assert expected[tuple(model.predict([X[1]], **each)[0])] == pytest.approx(scores[0])


def test_named_features():
    def named(first, second):
        return [[[f"{a} {b}"] for b in second] for a in first]

    model = StructuredSVM(Matching(), C=10).fit([named("ab", "BA"), named("bc", "CB")], [[(0, 1), (1, 0)]] * 2)
    assert model.predict([named("cab", "BCA")]) == [[(0, 1), (1, 2), (2, 0)]]


def test_many_examples_train_with_no_probabilities():
    model = StructuredSVM(Matching()).fit(X * 50, Y * 50)
    assert model.temperature_ is None
    for ask in (model.predict_marginals, model.entropy, model.sample, lambda x: model.predict_confidence([x])):
        with pytest.raises(ValueError, match=r"has no (marginals or )?probabilities"):
            ask(X[0])


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (X[0], [(0, 1), (1, 1)], "2 links have j = 1"),
        (X[0], [(2, 0)], "outside its 2 by 3 items"),
        (X[0], [(-1, 0)], "outside its 2 by 3 items"),
        (X[0], [1, 0], "a link is a pair of integers"),
        (np.ones((2, 3)), [], r"\(n, m, features\)"),
        ([[["a"]], []], [], "the same m items"),
    ],
)
def test_bad_input_names_its_example(x, y, message):
    with pytest.raises(ValueError, match=f"(?s)(?=.*example 1).*{message}"):
        StructuredSVM(Matching()).fit([X[0], x], [[], y])
