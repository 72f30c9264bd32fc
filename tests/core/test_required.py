"""`known` and `allowed` on rows that an output need not use, against enumeration."""

import itertools

import numpy as np
import pytest
from scipy.special import softmax
from toys import at_temperature

from structsvm import Block, DynamicProgram, PartStructure, StructuredSVM, check_structure, choose


def links(n):
    """Each item has at most one of two links, and no two neighbours have any."""
    every = itertools.product([None, 0, 1], repeat=n)
    return [y for y in every if all(None in pair for pair in itertools.pairwise(y))]


class Links:
    def blocks(self):
        return [Block("links", 2, 2)]

    def part_features(self, x):
        return [x]

    def cells(self, x, y):
        return [(0, row, column) for row, column in enumerate(y) if column is not None]

    def cell_losses(self, x, y):
        return [np.array([[-1.0 if column == own else 1.0 for column in range(2)] for own in y])]


class Listed(Links, PartStructure):
    def candidates(self, x):
        return links(len(x))


class Recurrent(Links, DynamicProgram):
    def output(self, x, cells):
        chosen = {row: column for _, row, column in cells}
        return tuple(chosen.get(row) for row in range(len(x)))

    def recurrence(self, n, scores):
        before, best = 0, 0
        for row in range(n):
            before, best = best, choose([best, before + choose(scores[0][row])])
        return best


X = list(np.random.default_rng(0).normal(size=(6, 4, 2)))
Y = [(None, 0, None, 1), (1, None, None, None), (None,) * 4] * 2


@pytest.fixture(scope="module", params=[Listed, Recurrent])
def model(request):
    return at_temperature(StructuredSVM(request.param()).fit(X, Y), 0.5)


@pytest.mark.parametrize(
    "restriction, holds",
    [
        ({"known": {0: 0}}, lambda y: y[0] == 0),
        ({"known": {0: 1, 2: 0}}, lambda y: (y[0], y[2]) == (1, 0)),
        ({"allowed": {1: {0, 1}, 3: []}}, lambda y: y[1] is not None and y[3] is None),
    ],
)
def test_the_outputs_are_just_those_that_have_the_cell(model, restriction, holds):
    best = model.predict(X, **{name: [each] * len(X) for name, each in restriction.items()})
    for x, found in zip(X, best):
        listed = list(filter(holds, links(4)))
        scores = np.array([model.coef_ @ model.structure_.joint_feature(x, y) for y in listed])
        assert found == listed[scores.argmax()]
        assert dict(model.k_best(x, 99, **restriction)) == pytest.approx(dict(zip(listed, scores)))
        chances = softmax(scores / 0.5)
        assert dict(model.k_best(x, 99, probabilities=True, **restriction)) == pytest.approx(dict(zip(listed, chances)))
        has = np.array([[[own == column for column in range(2)] for own in y] for y in listed])
        assert np.allclose(model.predict_marginals(x, **restriction)[0], np.tensordot(chances, has, 1))
        most = np.where(has, scores[:, None, None], -np.inf).max(axis=0)
        assert np.allclose(model.max_marginals(x, **restriction)[0], most)


def test_cells_that_no_output_has_together_are_refused(model):
    with pytest.raises(ValueError, match="example 1: no output has a cell in every row"):
        model.predict(X[:2], known=[None, {0: 0, 1: 0}])
    with pytest.raises(ValueError, match="no output has a cell in every row"):
        model.predict_marginals(X[0], known={0: 0, 1: 0})
    assert model.k_best(X[0], 3, known={0: 0, 1: 0}) == []


@pytest.mark.parametrize("base", [Listed, Recurrent])
def test_a_partial_truth_of_another_type_than_an_output_passes_the_check(base):
    class Partly(base):
        def ruled_out_cells(self, x, y):
            return [np.array([[row in y["never"]] * 2 for row in range(len(x))])]

        def cell_losses(self, x, y):
            return [1.0 * self.ruled_out_cells(x, y)[0]]

    check_structure(Partly(), X[:2], [{"never": {0}}, {"never": {1, 2}}], n_trials=1)
