import random

import pytest
from nltk import Tree

from structsvm.grammar import binarise, unbinarise

OPTIONS = [
    {},
    {"markov_order": 1, "direction": "left"},
    {"markov_order": 2, "parent_annotation": True},
    {"markov_order": 99, "parent_annotation": True, "direction": "left"},
]


def odd_tree(rng, depth):
    text = "".join(rng.choices("AB+@<^\\|- \né", k=rng.randrange(4)))
    if depth == 0 or (depth < 4 and rng.random() < 0.3):
        return text
    return Tree(text, [odd_tree(rng, depth - 1) for _ in range(rng.choice([1, 1, 2, 3, 5]))])


def check(tree, options):
    binary = binarise(tree, **options)
    for node in binary.subtrees():
        assert [isinstance(child, Tree) for child in node] in ([True, True], [False])
    assert unbinarise(binary) == tree


@pytest.mark.parametrize("options", OPTIONS)
def test_odd_trees_and_labels(options):
    for seed in range(400):
        tree = odd_tree(random.Random(seed), 4)
        check(tree, options)
        assert tree == odd_tree(random.Random(seed), 4)


def test_a_bare_word_as_the_middle_child():
    tree = Tree.fromstring("(NP (NN cats) and (NN dogs))")
    assert binarise(tree) == Tree.fromstring("(NP (NN cats) (@NP (@ and) (NN dogs)))")
    check(tree, {})


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (OPTIONS[0], "(S (NP (D a) (@NP (J b) (@NP (K c) (N d)))) (VP+V e))"),
        (OPTIONS[1], "(S (NP (@NP<N (@NP<K (D a) (J b)) (K c)) (N d)) (VP+V e))"),
        (OPTIONS[2], "(S (NP^S (D a) (@NP<D (J b) (@NP<D<J (K c) (N d)))) (VP+V^S e))"),
    ],
)
def test_labels(options, expected):
    tree = Tree.fromstring("(S (NP (D a) (J b) (K c) (N d)) (VP (V e)))")
    assert binarise(tree, **options) == Tree.fromstring(expected)


def test_a_tree_deeper_than_the_call_stack():
    tree = Tree("A", ["a"])
    for _ in range(3000):
        tree = Tree("A", ["a", tree])
    tree, depth = unbinarise(binarise(tree)), 0
    while len(tree) == 2:
        tree, depth = tree[1], depth + 1
    assert depth == 3000


@pytest.mark.parametrize(
    ("tree", "options", "message"),
    [
        (Tree("A", [Tree("B", []), "b"]), {}, "'B' has no children"),
        (Tree(1, ["b"]), {}, "must be a string"),
        ("(A b)", {}, "expected an nltk.Tree"),
        (Tree("A", ["b"]), {"markov_order": -1}, "markov_order"),
        (Tree("A", ["b"]), {"direction": "up"}, "direction"),
    ],
)
def test_mistakes(tree, options, message):
    with pytest.raises(ValueError, match=message):
        binarise(tree, **options)


def test_a_tree_that_binarise_did_not_make():
    with pytest.raises(ValueError, match="part of a node"):
        unbinarise(Tree.fromstring("(@NP (J b) (N c))"))


def test_every_wsj_tree(data_dir):
    paths = sorted((data_dir / "nltk_data/corpora/treebank/combined").glob("*.mrg"))
    trees = [tree for path in paths for tree in Tree.fromstring(f"(FILE {path.read_text()})")]
    assert len(trees) == 3914
    for options in OPTIONS:
        for tree in trees:
            check(tree, options)
