"""Answers worked out without the package: enumeration and a general QP solver."""

import itertools

import cvxpy as cp
import networkx as nx
import nltk
import numpy as np


def solve_qp(X, Y, phi, loss, outputs, C, weights=None, rescaling="margin"):
    """Return the optimum and the weights, with one constraint for every output of every example."""
    weights = np.ones(len(Y)) if weights is None else np.asarray(weights)
    w, slack = cp.Variable(len(phi(X[0], Y[0]))), cp.Variable(len(Y))
    constraints = []
    for i, (x, y) in enumerate(zip(X, Y)):
        listed = list(outputs(x))
        differences = np.array([phi(x, other) - phi(x, y) for other in listed])
        losses = np.array([loss(y, other) for other in listed], float)
        if rescaling == "slack":
            differences = differences * losses[:, None]
        constraints.append(slack[i] >= losses + differences @ w)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + C * weights @ slack), constraints)
    problem.solve(solver="CLARABEL", tol_gap_abs=1e-10, tol_gap_rel=1e-10, tol_feas=1e-10)
    return problem.value, w.value


def primal_value(w, X, Y, phi, loss, outputs, C):
    slacks = [max(loss(y, z) + w @ (phi(x, z) - phi(x, y)) for z in outputs(x)) for x, y in zip(X, Y)]
    return w @ w / 2 + C * sum(slacks)


def assert_agrees(model, optimum, w=None):
    """The certificate holds the optimum. P is 1-strongly convex, so the gap also bounds the weights' error."""
    slop = 1e-7 * max(1, abs(optimum))
    assert model.converged_
    assert model.dual_ - slop <= optimum <= model.primal_ + slop
    if w is not None:
        assert np.linalg.norm(model.coef_ - w) <= np.sqrt(2 * (model.primal_ - model.dual_ + slop))


def assert_overlaps(model, low, high):
    assert model.gap_ <= model.tol
    assert model.dual_ <= high
    assert model.primal_ >= low


def hamming(y, z):
    return sum(a != b for a, b in zip(y, z))


def labellings(n_labels):
    return lambda x: itertools.product(range(n_labels), repeat=len(x))


def chain_phi(n_labels, intercept=True):
    def phi(x, y):
        nodes, transitions = np.zeros((x.shape[1] + intercept, n_labels)), np.zeros((n_labels, n_labels))
        for row, label in zip(x, y):
            nodes[:, label] += np.append(row, 1) if intercept else row
        for pair in itertools.pairwise(y):
            transitions[pair] += 1
        return np.concatenate([nodes.ravel(), transitions.ravel()])

    return phi


def random_chains(seed, lengths=(3, 1, 4, 0, 2, 3, 4), n_features=3, n_labels=3):
    rng = np.random.default_rng(seed)
    Y = [rng.integers(n_labels, size=length) for length in lengths]
    Y[0][:] = np.arange(lengths[0]) % n_labels
    centres = rng.normal(size=(n_labels, n_features))
    return [centres[y] + rng.normal(size=(len(y), n_features)) for y in Y], Y


def crosses(heads):
    arcs = [sorted(arc) for arc in enumerate(heads, 1)]
    return any(a < c < b < d for (a, b), (c, d) in itertools.product(arcs, arcs))


def dependency_trees(n, projective):
    found = []
    for heads in itertools.product(range(n + 1), repeat=n):
        graph = nx.DiGraph(zip(heads, range(1, n + 1)))
        if not n or (heads.count(0) == 1 and nx.is_arborescence(graph) and not (projective and crosses(heads))):
            found.append(list(heads))
    return found


def span_trees(words):
    """Return every tree whose phrases are A or B, with at most one over a span."""

    def children(words):
        return span_trees(words) + ([nltk.Tree("X", words)] if len(words) == 1 else [])

    def rows(words):
        splits = ((children(words[:k]), words[k:]) for k in range(1, len(words)))
        return [[a, *b] for firsts, rest in splits for a in firsts for b in [[c] for c in children(rest)] + rows(rest)]

    return [nltk.Tree(label, row) for row in rows(words) or [[nltk.Tree("X", words)]] for label in "AB"]


def segmentations(start, n, longest):
    if start == n:
        yield []
        return
    yield from segmentations(start + 1, n, longest)
    for end in range(start + 1, min(start + longest, n) + 1):
        yield from ([(start, end, label), *rest] for label in "ab" for rest in segmentations(end, n, longest))
