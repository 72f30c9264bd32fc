import pytest
from nltk.tree import ImmutableParentedTree, ImmutableTree, ParentedTree, Tree

from structsvm.io.cleaning import MAX_DEPTH, clean_tree

parse = Tree.fromstring
RAW = "( (S (NP-SBJ-1 (PRP We)) (VP (VBD tried) (S (NP-SBJ (-NONE- *-1)) (VP (-NONE- *?*))))))"


@pytest.mark.parametrize("kind", [Tree, ParentedTree, ImmutableTree, ImmutableParentedTree])
def test_makes_a_plain_copy(kind):
    tree = kind.fromstring(RAW)
    cleaned = clean_tree(tree)
    assert cleaned == parse("( (S (NP (PRP We)) (VP (VBD tried))))")
    assert {type(node) for node in cleaned.subtrees()} == {Tree}
    assert not {id(node) for node in cleaned.subtrees()} & {id(node) for node in tree.subtrees()}
    assert tree == kind.fromstring(RAW)


def test_each_step_is_optional():
    assert clean_tree(parse(RAW), function_tags=False) == parse("( (S (NP-SBJ-1 (PRP We)) (VP (VBD tried))))")
    assert clean_tree(parse(RAW), traces=False) == parse(RAW.replace("-SBJ-1", "").replace("-SBJ", ""))


@pytest.mark.parametrize(
    ("label", "category"),
    [("NP-SBJ-1", "NP"), ("NP=2", "NP"), ("ADVP|PRT", "ADVP"), ("-LRB-", "-LRB-"), ("-", "-"), ("", ""), (7, 7)],
)
def test_phrases_are_cut_and_tags_are_not(label, category):
    assert clean_tree(Tree(label, [Tree(label, ["a"]), "b"])) == Tree(category, [Tree(label, ["a"]), "b"])


@pytest.mark.parametrize("text", ["(-NONE- *)", "(S (NP (-NONE- *)))", "(())"])
def test_nothing_left(text):
    assert clean_tree(parse(text)) is None


def test_depth_limit():
    tree = "a"
    for _ in range(MAX_DEPTH):
        tree = Tree("X", [tree])
    assert clean_tree(tree).leaves() == ["a"]
    with pytest.raises(ValueError, match="more than 300 brackets deep"):
        clean_tree(Tree("X", [tree]))


def test_text_is_not_a_tree():
    with pytest.raises(TypeError, match="found str"):
        clean_tree("(S a)")
