"""The hinge and its gradient, against PyTorch's own derivative of a maximum over every output."""

import itertools

import numpy as np
import pytest
from oracles import dependency_trees, span_trees
from programs import Apart, Brackets, Labels, Rising, examples_of, random_inputs

from structsvm.structures import Chain, DependencyTree, SpanTree
from structsvm.torch import decode, hinge_loss

torch = pytest.importorskip("torch", reason="the encoders extra is not installed")


def labellings(x):
    return list(map(list, itertools.product(range(3), repeat=len(x))))


def differences(y, z):
    return sum(a != b for a, b in zip(y, z))


def chain_score(x, y, nodes, moves):
    return nodes[range(len(y)), y].sum() + moves.reshape(3, 3)[y[:-1], y[1:]].sum()


def arc_score(x, y, arcs):
    return arcs.reshape(len(y), -1)[range(len(y)), y].sum()


def bracket_score(x, y, spans):
    return spans[[first * len(x) + last for first, last in y]].sum()


def chain_shapes(x):
    return [(len(x), 3), (1, 9)]


def arc_shapes(x):
    return [(len(x) * (len(x) + 1), 1)]


WORDS, ROWS = [["w"] * n for n in (3, 1, 4, 2)], random_inputs([3, 1, 4, 2], 2)
CASES = {
    "chain": (Chain(labels=range(3)), WORDS, labellings, chain_shapes, chain_score, differences),
    "projective": (
        DependencyTree(),
        WORDS,
        lambda x: dependency_trees(len(x), True),
        arc_shapes,
        arc_score,
        differences,
    ),
    "crossing": (
        DependencyTree(False),
        WORDS,
        lambda x: dependency_trees(len(x), False),
        arc_shapes,
        arc_score,
        differences,
    ),
    "own brackets": (
        Brackets(),
        random_inputs([4, 1, 5]),
        Brackets.outputs,
        lambda x: [(len(x) ** 2, 1)],
        bracket_score,
        Brackets.cost,
    ),
    "own costs": (Apart(), ROWS, Apart.outputs, lambda x: [(len(x), 1)], lambda x, y, rows: rows[y].sum(), Apart.cost),
}


def random_scores(X, shapes, seed):
    rng = np.random.default_rng(seed)
    return [[torch.tensor(rng.normal(size=shape), requires_grad=True) for shape in shapes(x)] for x in X]


def assert_same_with_gradients(found, expected, leaves):
    torch.testing.assert_close(found, expected)
    weights = torch.arange(1.0, len(found) + 1, dtype=found.dtype)
    torch.testing.assert_close(
        *(torch.autograd.grad(each @ weights, leaves, materialize_grads=True) for each in (found, expected))
    )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("case", CASES)
def test_value_gradient_and_decoding_equal_enumeration(case, seed):
    structure, X, outputs, shapes, score, loss = CASES[case]
    Y, scores = examples_of(outputs, X, seed)[1], random_scores(X, shapes, seed)
    expected = [
        max(loss(y, z) + score(x, z, *own) for z in outputs(x)) - score(x, y, *own) for x, y, own in zip(X, Y, scores)
    ]
    assert_same_with_gradients(
        hinge_loss(structure, X, Y, scores, "none"), torch.stack(expected), [*itertools.chain(*scores)]
    )
    best = [max(outputs(x), key=lambda z: score(x, z, *own)) for x, own in zip(X, scores)]
    assert list(map(list, decode(structure, X, scores))) == best


def test_labelled_spans_equal_enumeration():
    X, structure = [list("abc"), ["a"], list("abcd")], SpanTree()
    structure.initialize(*examples_of(span_trees, X * 3))
    Y, scores = examples_of(span_trees, X, 1)[1], random_scores(X, lambda x: [(len(SpanTree.spans(len(x))), 3)], 0)

    def phrases(tree, start=0):
        ends = np.cumsum([start, *(len(child.leaves()) for child in tree if not isinstance(child, str))]).tolist()
        inner = (phrases(child, at).items() for child, at in zip(tree, ends[:-1]))
        return {} if tree.height() == 2 else {(start, ends[-1]): tree.label()} | dict(itertools.chain(*inner))

    def score(tree, table):
        rows = list(map(tuple, SpanTree.spans(len(tree.leaves())).tolist()))
        return sum(table[rows.index(span), " AB".index(label)] for span, label in phrases(tree).items())

    def loss(y, z):
        return len({span for span, _ in phrases(y).items() ^ phrases(z).items()})

    tables = [table * torch.tensor([0, 1, 1]) for (table,) in scores]
    expected = [max(loss(y, z) + score(z, t) for z in span_trees(x)) - score(y, t) for x, y, t in zip(X, Y, tables)]
    found = hinge_loss(structure, X, Y, [table * torch.tensor([0, 1, 1]) for (table,) in scores], "none")
    assert_same_with_gradients(found, torch.stack(expected), [*itertools.chain(*scores)])


@pytest.mark.parametrize("structure", [Chain(labels=range(3)), Labels()])
def test_padded_and_joined_tables_give_the_same(structure):
    Y, nodes = examples_of(labellings, ROWS)[1], [own[0] for own in random_scores(ROWS, chain_shapes, 0)]
    moves = torch.tensor(np.random.default_rng(1).normal(size=(3, 3)), requires_grad=True)
    padded = torch.nn.utils.rnn.pad_sequence(nodes, batch_first=True, padding_value=torch.nan)
    for scores in ([padded, moves], [torch.cat(nodes), moves]):
        expected = hinge_loss(structure, ROWS, Y, [[each, moves] for each in nodes], "none")
        assert hinge_loss(structure, ROWS, Y, scores, "mean").item() == pytest.approx(expected.mean().item())
        assert_same_with_gradients(hinge_loss(structure, ROWS, Y, scores, "none"), expected, [*nodes, moves])


def test_a_partly_known_truth_is_completed():
    ((nodes, moves),) = scores = random_scores(X := WORDS[:1], chain_shapes, 0)
    every = [(z, chain_score(None, z, nodes, moves)) for z in labellings(X[0])]
    expected = max((z[1] != 2) + s for z, s in every) - max(s for z, s in every if z[1] == 2)
    found = hinge_loss(Chain(labels=range(3), unknown=-1), X, [[-1, 2, -1]], scores, "none")
    assert_same_with_gradients(found, expected[None], [nodes, moves])


def test_decoding_obeys_restrictions():
    scores = random_scores(ROWS, chain_shapes, 2)
    best = [max(Rising.outputs(x), key=lambda z: chain_score(x, z, *own)) for x, own in zip(ROWS, scores)]
    assert decode(Rising(), ROWS, scores) == best
    known = [[2] + [None] * (len(x) - 1) for x in ROWS]
    best = [
        max((z for z in labellings(x) if z[0] == 2), key=lambda z: chain_score(x, z, *own))
        for x, own in zip(ROWS, scores)
    ]
    assert list(map(list, decode(Chain(labels=range(3)), ROWS, scores, known=known))) == best


@pytest.mark.parametrize(
    ("nodes", "labels", "message"),
    [
        (torch.zeros(1, 2, 3), [0, 1, 2], r"needs scores of shape \(3, 3\)"),
        (torch.zeros(3, 4), [0, 1, 2], r"got \(3, 4\)"),
        (torch.full((3, 3), torch.nan), [0, 1, 2], "NaN"),
        (torch.zeros(3, 3), [0, 1, 7], "example 0.*7"),
        (torch.zeros(3, 3), [0, 1], "example 0"),
    ],
)
def test_mistakes_are_named(nodes, labels, message):
    with pytest.raises(ValueError, match=message):
        hinge_loss(Chain(labels=range(3)), WORDS[:1], [labels], [nodes, torch.zeros(3, 3)])


def test_arcs_may_be_padded_on_both_axes():
    Y, scores = (
        examples_of(lambda x: dependency_trees(len(x), True), WORDS)[1],
        random_scores("x", lambda _: [(4, 5, 7)], 0)[0][0],
    )
    own = [[table[: len(x), : len(x) + 1].reshape(-1)] for table, x in zip(scores, WORDS)]
    lengths = list(map(len, WORDS))
    with pytest.raises(ValueError, match="lengths="):
        decode(DependencyTree(), WORDS, scores)
    assert decode(DependencyTree(), WORDS, scores, lengths=lengths) == decode(DependencyTree(), WORDS, own)
    found, expected = (
        hinge_loss(DependencyTree(), WORDS, Y, each, "none", lengths=lengths) for each in (scores[..., None], own)
    )
    assert_same_with_gradients(found, expected, [scores])


def test_tokens_may_share_their_scores():
    assert decode(Chain(labels="cab"), ["xyz", "xy"], [torch.arange(3.0), torch.zeros(3, 3)]) == [["b"] * 3, ["b"] * 2]
