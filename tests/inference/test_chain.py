import itertools

import numpy as np
import pytest
from networks import every_labelling, max_marginals_of
from scipy.special import logsumexp

from structsvm.arrays import offsets
from structsvm.inference.chain import k_best, max_marginals, max_product, sum_product


def enumerate_scores(nodes, transitions):
    paths = list(itertools.product(range(len(transitions)), repeat=len(nodes)))
    scores = [sum(nodes[range(len(y)), y]) + sum(transitions[pair] for pair in itertools.pairwise(y)) for y in paths]
    return paths, np.array(scores)


def random_scores(seed, length):
    """Scales from tiny to huge, with some parts forbidden; label 0 is always allowed."""
    rng = np.random.default_rng(seed)
    n_labels = 1 + seed % 4
    tables = [10.0 ** rng.integers(-1, 4) * rng.normal(size=(n, n_labels)) for n in (length, n_labels)]
    for table in tables:
        table[:, 1:][rng.random(table[:, 1:].shape) < 0.2] = -np.inf
    return tables


@pytest.mark.parametrize("seed", range(40))
def test_max_product_agrees_with_enumeration(seed):
    nodes, transitions = random_scores(seed, 12)
    starts = offsets([4, 0, 1, 5, 2])
    labels, scores = max_product(nodes, transitions, starts)
    for score, (first, last) in zip(scores, itertools.pairwise(starts)):
        paths, truth = enumerate_scores(nodes[first:last], transitions)
        assert score == pytest.approx(truth.max())
        assert tuple(labels[first:last]) == paths[truth.argmax()]


@pytest.mark.parametrize("seed", range(40))
def test_sum_product_agrees_with_enumeration(seed):
    nodes, transitions = random_scores(seed, 1 + seed % 5)
    paths, scores = enumerate_scores(nodes, transitions)
    node_marginals, edge_marginals, log_partition = sum_product(nodes, transitions)
    assert log_partition == pytest.approx(logsumexp(scores))
    for y, probability in zip(paths, np.exp(scores - logsumexp(scores))):
        node_marginals[range(len(y)), y] -= probability
        edge_marginals[range(len(y) - 1), y[:-1], y[1:]] -= probability
    assert np.allclose(node_marginals, 0) and np.allclose(edge_marginals, 0)


def test_shapes_are_checked_before_compiled_code():
    with pytest.raises(ValueError, match="do not fit"):
        max_product(np.zeros((2, 3)), np.zeros((2, 2)), offsets([2]))
    with pytest.raises(ValueError, match="offsets"):
        max_product(np.zeros((2, 2)), np.zeros((2, 2)), offsets([3]))


def scores_by_token(seed, length):
    """Even seeds give each token its own table of transitions."""
    nodes, transitions = random_scores(seed // 2, length)
    if seed % 2:
        return nodes, transitions
    rng = np.random.default_rng(seed)
    return nodes, transitions + 3 * rng.normal(size=(length, *transitions.shape))


def enumerate_by_token(nodes, transitions):
    tables = np.broadcast_to(transitions, nodes.shape + nodes.shape[1:])[1:]
    return every_labelling(nodes, list(itertools.pairwise(range(len(nodes)))), tables)


@pytest.mark.parametrize("seed", range(24))
def test_joined_chains_agree_with_enumeration(seed):
    (nodes, transitions), starts = scores_by_token(seed, 12), offsets([0, 4, 0, 1, 5, 2, 0])
    (labels, best), confidence = max_product(nodes, transitions, starts), max_marginals(nodes, transitions, starts)
    for score, part in zip(best, itertools.starmap(slice, itertools.pairwise(starts))):
        paths, scores = enumerate_by_token(nodes[part], transitions if seed % 2 else transitions[part])
        assert score == pytest.approx(scores.max()) and (labels[part] == paths[scores.argmax()]).all()
        assert confidence[part] == pytest.approx(max_marginals_of(paths, scores, nodes.shape[1]))


@pytest.mark.parametrize("seed", range(30))
def test_k_best_and_marginals_agree_with_enumeration(seed):
    nodes, transitions = scores_by_token(seed, seed % 5)
    nodes, transitions = (nodes, transitions) if seed % 3 else (nodes.round(), transitions.round())  # with ties
    paths, scores = enumerate_by_token(nodes, transitions)
    feasible = {tuple(path): score for path, score in zip(paths, scores) if score > -np.inf}
    for k in (1, 2, 7, 1000):
        found = k_best(nodes, transitions, k)
        expected = pytest.approx(sorted(feasible.values(), reverse=True)[:k])
        assert [score for _, score in found] == expected
        assert [feasible[path] for path in dict.fromkeys(tuple(path) for path, _ in found)] == expected
    of_nodes, of_edges, log_partition = sum_product(nodes, transitions)
    chosen, shares = np.eye(nodes.shape[1])[paths], np.exp(scores - logsumexp(scores))
    assert log_partition == pytest.approx(logsumexp(scores))
    assert np.allclose(of_nodes, np.einsum("p,ptk->tk", shares, chosen))
    assert np.allclose(of_edges, np.einsum("p,pta,ptb->tab", shares, chosen[:, :-1], chosen[:, 1:]))


def test_a_chain_with_no_feasible_labelling():
    nodes, transitions = np.zeros((3, 2)), np.array([[-np.inf, 0], [-np.inf, -np.inf]])
    assert max_product(nodes, transitions, offsets([3]))[1] == -np.inf
    assert (max_marginals(nodes, transitions, offsets([3])) == -np.inf).all()
    assert k_best(nodes, transitions, 3) == []
    with pytest.raises(ValueError, match="no labelling is feasible"):
        sum_product(nodes, transitions)


@pytest.mark.parametrize("seed", range(4))
def test_many_labels_with_mostly_slight_transitions(seed):
    rng = np.random.default_rng(seed)
    nodes, transitions = 0.3 * rng.normal(size=(30, 100)), rng.normal(size=(100, 100)) * rng.random((100, 100)) ** 20
    transitions[rng.random(transitions.shape) < 0.05 * (seed % 2)] = -np.inf
    best = nodes[0]
    for row in nodes[1:]:
        best = (best[:, None] + transitions).max(axis=0) + row
    labels, (score,) = max_product(nodes, transitions, offsets([30]))
    assert (
        score
        == pytest.approx(best.max())
        == nodes[range(30), labels].sum() + transitions[labels[:-1], labels[1:]].sum()
    )
