"""Scores with more rows than tokens, as with subwords and padding."""

import pytest

from structsvm.structures import Chain, DependencyTree

torch = pytest.importorskip("torch", reason="the encoders extra is not installed")

from structsvm.torch import decode, hinge_loss  # noqa: E402

CHAIN = Chain(labels=[0, 1, 2])
X, Y = [["a", "b", "c"], ["d", "e"]], [[0, 2, 1], [1, 1]]
PADDED = torch.tensor([[-100, 0, 2, -100, 1, -100], [-100, 1, -100, 1, -100, -100]])
MASK = PADDED != -100
GENERATOR = torch.Generator().manual_seed(0)
NODES, MOVES = torch.randn(2, 6, 3, generator=GENERATOR, requires_grad=True), torch.randn(3, 3, generator=GENERATOR)


def with_gradient(*arguments, **options):
    losses = hinge_loss(CHAIN, *arguments, "none", **options)
    return losses.tolist(), torch.autograd.grad(losses.sum(), NODES)[0].tolist()


def test_a_mask_or_minus_100_picks_the_rows():
    expected, ids = with_gradient(X, Y, [NODES[MASK], MOVES]), torch.zeros(2, 6)
    assert with_gradient(X, Y, [NODES, MOVES], mask=MASK) == expected
    assert with_gradient(X, PADDED, [NODES, MOVES]) == expected
    assert with_gradient(ids, PADDED, [NODES, MOVES]) == expected
    assert with_gradient(ids, PADDED, [NODES.reshape(12, 3), MOVES]) == expected
    assert with_gradient(ids, PADDED, [[each, MOVES] for each in NODES]) == expected
    assert with_gradient(ids, PADDED, [NODES, MOVES], lengths=[6, 5]) == expected
    assert with_gradient(ids, PADDED, [NODES, MOVES], mask=torch.ones(2, 6)) == expected
    assert decode(CHAIN, ids, [NODES, MOVES], mask=MASK) == decode(CHAIN, X, [NODES[MASK], MOVES])


def test_lengths_say_that_the_rest_is_padding():
    expected = with_gradient(X, Y, [NODES[:, :3], MOVES])
    assert with_gradient(X, Y, [NODES, MOVES], lengths=[3, 2]) == expected
    padded = torch.tensor([[0, 2, 1, 0, 0, 0], [1, 1, 0, 0, 0, 0]])
    assert with_gradient(torch.zeros(2, 6), padded, [NODES, MOVES], lengths=torch.tensor([3, 2])) == expected


def test_heads_may_be_padded_with_minus_100():
    arcs = torch.randn(2, 4, 5, generator=GENERATOR)
    found = hinge_loss(DependencyTree(), X, torch.tensor([[2, 0, 2, -100], [0, 1, -100, -100]]), arcs)
    assert found == hinge_loss(DependencyTree(), X, [[2, 0, 2], [0, 1]], arcs[:, :3, :4])


@pytest.mark.parametrize(
    "options, message",
    [
        ({}, "scores for 6 positions, but no example has over 3: pass mask="),
        ({"mask": MASK[:1]}, "2 examples, but mask has 1"),
        ({"mask": MASK.flip(0)}, "example 0: its input has 3 items, but it has 2 tokens"),
        ({"mask": PADDED}, "True or False"),
        ({"mask": MASK, "lengths": [3, 2]}, "not both"),
    ],
)
def test_rows_that_are_not_accounted_for_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        hinge_loss(CHAIN, X, Y, [NODES, MOVES], **options)


def test_no_float64_goes_to_the_scores_device(monkeypatch):
    """Apple's GPU has none."""
    moved, to = [], torch.Tensor.to
    monkeypatch.setattr(torch.Tensor, "to", lambda self, where: moved.append((self.dtype, where)) or to(self, where))
    assert hinge_loss(CHAIN, X, Y, [NODES[MASK], MOVES]).dtype == torch.float32
    assert {dtype for dtype, where in moved if isinstance(where, torch.device)} == {torch.float32}
