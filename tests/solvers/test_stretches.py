"""Learning from a sequence's stretches of mistakes separately."""

import itertools

import cvxpy as cp
import numpy as np
import pytest
from oracles import assert_agrees, chain_phi, hamming, labellings, random_chains, solve_qp

from structsvm import Block, PartStructure, StructuredSVM, StructureError
from structsvm.solvers.paths import Flows, ascend_paths
from structsvm.structures import Chain
from structsvm.weights.cells import CellVectors, pack


@pytest.mark.parametrize("seed", range(8))
def test_paths_solve_the_packing_problem(seed):
    rng, m = np.random.default_rng(seed), 25
    vectors, losses, firsts = rng.normal(size=(m, 6)), 3 * rng.random(m), rng.integers(2, 12, m)
    vectors[0], losses[0], lasts = 0, 0, firsts + rng.integers(1, 5, m)
    gram, mass, gradient = vectors @ vectors.T, np.eye(m)[0] * 0.4, losses.copy()
    ascend_paths(gram.ravel(), mass, gradient, firsts, lasts, 10**5, 1e-9, Flows.empty(64))

    covers, best = (firsts <= np.arange(17)[:, None]) & (np.arange(17)[:, None] < lasts), cp.Variable(m - 1)
    objective = cp.Maximize(losses[1:] @ best - cp.sum_squares(vectors[1:].T @ best) / 2)
    optimum = cp.Problem(objective, [best >= 0, covers[:, 1:] @ best <= 0.4]).solve(solver="CLARABEL")
    assert mass.min() >= 0 and (covers[:, 1:] @ mass[1:]).max() <= 0.4 + 1e-12
    assert losses @ mass - mass @ gram @ mass / 2 == pytest.approx(optimum, rel=1e-6)


class Triples(PartStructure):
    """Two labels, with a weight for each run of three."""

    def __init__(self, order=2):
        self.order = order

    def blocks(self):
        return [Block("nodes", 3, 2), Block("triples", 1, 8)]

    def part_features(self, x):
        return [x, np.ones((len(x) - 2, 1))]

    def cells(self, x, y):
        triples = [(1, t, 4 * a + 2 * b + c) for t, (a, b, c) in enumerate(zip(y, y[1:], y[2:]))]
        return [(0, t, label) for t, label in enumerate(y)] + triples

    def cell_losses(self, x, y):
        return [1 - np.eye(2)[list(y)], None]

    def output(self, x, cells):
        return [column for block, _, column in sorted(cells) if block == 0]

    def decode_batch(self, batch, scores):
        def best(tables):
            return max(labellings(2)(tables[0]), key=lambda y: sum(tables[b][t, k] for b, t, k in self.cells(None, y)))

        found = map(best, batch.each(scores))
        keys = [pack(*np.array(self.cells(None, y)).T) for y in found]
        return CellVectors.stack([(each, np.ones(len(each))) for each in keys])

    def batch_traits(self, batch):
        return super().batch_traits(batch)._replace(markov_order=self.order)


def test_a_users_second_order_chain_reaches_the_optimum():
    X, Y = random_chains(1, (7, 6, 3), n_labels=2)
    model = StructuredSVM(Triples(), 0.3, tol=1e-5).fit(X, Y)
    assert_agrees(model, *solve_qp(X, Y, model.structure_.joint_feature, hamming, labellings(2), 0.3))
    with pytest.raises(StructureError, match="markov_order=1"):
        StructuredSVM(Triples(1), 0.3, tol=1e-5).fit(X, Y)


@pytest.mark.parametrize("then", ["marginal_dual", "n_slack"])
def test_stretches_hold_more_mass_than_a_mixture_could_and_any_solver_resumes(then):
    X, Y = random_chains(2, (9, 8, 9), n_labels=2)
    model = StructuredSVM(Chain(), 0.05, tol=1e-6, warm_start=True).fit(X, Y)
    state, optimum = model.memory_.dual, solve_qp(X, Y, chain_phi(2), hamming, labellings(2), 0.05)
    assert np.bincount(state["examples"], state["masses"]).max() > 0.06
    for nodes, edges in model.marginals_:
        assert edges.min() > -1e-9 and np.allclose(edges.sum(axis=2), nodes[:-1]) and np.allclose(nodes.sum(axis=1), 1)
    assert_agrees(model, *optimum)
    state["masses"] *= 3  # as in a damaged checkpoint
    assert_agrees(model.set_params(solver=then).fit(X, Y), *optimum)


def test_neighbouring_stretches_of_a_long_sequence_are_joined():
    X, Y = random_chains(3, (400, 300))
    by_stretches = StructuredSVM(Chain(), 0.01, tol=1e-3).fit(X, Y)
    by_planes = StructuredSVM(Chain(), 0.01, tol=1e-3, solver="cutting_plane").fit(X, Y)
    assert all(a.dual_ <= b.primal_ for a, b in itertools.permutations([by_stretches, by_planes]))
