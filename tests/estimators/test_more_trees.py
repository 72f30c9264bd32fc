"""`partial_fit` and `l1` for the two parsers. The sentences here are model-labelled."""

import copy
import pickle

import cvxpy as cp
import numpy as np
import pytest
from nltk import Tree
from oracles import assert_agrees

from structsvm import Dependencies, DependencyParser, MaxMarginParser, StructuredSVM, load
from structsvm.datasets import load_toy_dependencies, load_toy_treebank
from structsvm.grammar import Grammar
from structsvm.structures import Parse

TREES, HEADS = load_toy_treebank(), load_toy_dependencies()
OLD = [
    Tree.fromstring(text)
    for text in ("(S (N we) (VP (V eat) (N rice)))", "(S (NP (N cats) (N fish)) (V swim))", "(S (N we) (V fish))")
]
NEW = [
    Tree.fromstring(text)
    for text in ("(S (AP (A big) (N cats)) (V eat))", "(S (NP (N fish) (N eat)) (V rice))", "(S (N we) (V hop))")
]
GREETING = Tree.fromstring("(GREET (HI ahoy) (WHO (HI there) (MATE matey)))")
AHOY = Dependencies(["ahoy", "matey"], ["HI", "MATE"], [0, 1], ["root", "greeted"])


def width(words, tags, start, end):
    return [f"{words[start]} {end - start}"]


def words_of(trees):
    return [tree.leaves() for tree in trees]


def spans_of(tree):
    leaves = tree.treepositions("leaves")
    under = ([k for k, leaf in enumerate(leaves) if leaf[: len(node)] == node] for node in tree.treepositions())
    return [(each[0], each[-1] + 1) for each in under]


@pytest.fixture(scope="module")
def parser():
    return MaxMarginParser().fit(TREES[:100])


@pytest.fixture(scope="module")
def dependency_parser():
    return DependencyParser().fit(HEADS[:100])


@pytest.mark.parametrize("grammar", [None, Grammar.from_trees(OLD + NEW)])
def test_a_grown_grammar_keeps_its_scores_and_reaches_the_centred_optimum(grammar):
    old = StructuredSVM(Parse(grammar=grammar, span_features=width), 1, tol=1e-7).fit(words_of(OLD * 2), OLD * 2)
    unmoved = copy.copy(old).set_params(C=1e-9, tol=0.01).partial_fit(words_of(NEW * 2), NEW * 2)
    for x in words_of(OLD):
        for tree, score in old.k_best(x, 100):
            assert unmoved.structure_.joint_feature(x, tree) @ unmoved.coef_ == pytest.approx(score, abs=1e-6)
    model = copy.copy(old).partial_fit(words_of(NEW * 2), NEW * 2)
    phi, w, slacks = model.structure_.joint_feature, cp.Variable(len(model.coef_)), []
    for x, y in zip(words_of(NEW), NEW):
        rivals = [tree for tree, _ in model.k_best(x, 10_000)]
        slacks.append(cp.max(cp.hstack([model.structure_.loss(y, z) + (phi(x, z) - phi(x, y)) @ w for z in rivals])))
    assert_agrees(model, cp.Problem(cp.Minimize(cp.sum_squares(w - unmoved.coef_) / 2 + 2 * sum(slacks))).solve())


@pytest.mark.parametrize("features", ["default", "lexical"])
def test_a_parser_learns_new_labels_and_keeps_the_old(features, tmp_path):
    (before := MaxMarginParser(features).fit(TREES[:100])).save(tmp_path / "model")
    model = load(tmp_path / "model").partial_fit([Tree(TREES[0].label(), [GREETING])] * 30)
    model.save(tmp_path / "model")
    for each in (model, load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert list(each.predict([GREETING.leaves()])[0]) == [GREETING]
        assert each.score(TREES[200:]) > before.score(TREES[200:]) - 0.02


def test_a_dependency_parser_learns_new_labels_and_keeps_the_old(dependency_parser, tmp_path):
    dependency_parser.save(tmp_path / "model")
    model = load(tmp_path / "model").partial_fit([AHOY] * 30)
    model.save(tmp_path / "model")
    for each in (model, load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        (found,) = each.predict([AHOY.words])
        assert (found.tags, found.heads, found.relations) == (AHOY.tags, AHOY.heads, AHOY.relations)
        assert each.score(HEADS[200:]) > dependency_parser.score(HEADS[200:]) - 0.02


def test_a_new_phrase_over_a_new_tag_is_not_pruned(parser):
    tree = Tree.fromstring("(ROOT (S (NP (PRP We)) (VP (VBD met) (TIME (IN in) (MONTH May))) (. .)))")
    assert copy.copy(parser).partial_fit([tree] * 100).predict([tree.leaves()]) == [tree]


def test_what_the_first_fit_settled_is_refused(parser, dependency_parser):
    of_parser = {"features": "basic", "prune": False, "span_features": width, "grammar": Grammar.from_trees(TREES)}
    of_heads = {"projective": False, "n_candidates": 3, "extra_templates": "word[h]"}
    for model, trees, changes in ((parser, TREES, of_parser), (dependency_parser, HEADS, of_heads)):
        for name, value in changes.items():
            with pytest.raises(ValueError, match=f"cannot change {name}"):
                copy.copy(model).set_params(**{name: value}).partial_fit(trees[:5])


def test_a_dependency_parser_that_began_too_small_says_so():
    with pytest.warns(UserWarning, match="far fewer words"):
        DependencyParser().fit(HEADS[:3]).partial_fit(HEADS[3:60])


@pytest.mark.parametrize(("kind", "trees"), [(MaxMarginParser, TREES), (DependencyParser, HEADS)])
@pytest.mark.filterwarnings("ignore:warm_start", "ignore:the first fit")
def test_more_trees_help_and_a_copy_is_left_alone(kind, trees):
    before = kind().partial_fit(trees[:8])
    score, model = before.score(trees[200:]), copy.copy(before).partial_fit(more := trees[8:150])
    assert model.score(trees[200:]) > score == before.score(trees[200:])
    assert model.converged_ and model.objective(more) == pytest.approx(model.primal_)
    afresh, warm = kind(tol=1e-3).fit(more), model.set_params(warm_start=True, tol=1e-3).fit(more)
    assert max(afresh.dual_, warm.dual_) <= min(afresh.primal_, warm.primal_)


def test_known_brackets_and_heads_are_enough(parser, dependency_parser):
    (best, _), *others = parser.k_best(words := max(words_of(TREES[200:]), key=len), 20)
    bracket = min({span for tree, _ in others for span in spans_of(tree)} - set(spans_of(best)))
    model = copy.copy(parser).set_params(C=5).partial_fit([words], [[bracket]])
    assert bracket in spans_of(model.predict([words])[0])
    tree = HEADS[200]
    heads = [2, *[None] * (len(tree) - 1)] if tree.heads[0] != 2 else [3, *[None] * (len(tree) - 1)]
    model = copy.copy(dependency_parser).set_params(C=5)
    model.partial_fit([Dependencies(tree.words, tree.tags, heads, [None] * len(tree))])
    assert model.predict([tree.words])[0].heads[0] == heads[0]


def test_a_failure_leaves_the_parser_as_it_was(parser, dependency_parser):
    for model, trees in ((parser, TREES), (dependency_parser, HEADS)):
        tagger, score = model.tagger_, model.score(trees[200:])
        with pytest.raises(ValueError, match="sample_weight"):
            model.partial_fit(trees[100:150], sample_weight=[1])
        assert model.tagger_ is tagger and model.score(trees[200:]) == score


def test_crossing_arcs_are_counted(dependency_parser):
    crossing = Dependencies(list("abcd"), ["X"] * 4, [3, 4, 0, 3], ["dep", "dep", "root", "dep"])
    with pytest.warns(UserWarning, match="1 of 2 trees have crossing arcs"):
        copy.copy(dependency_parser).partial_fit([crossing, AHOY])


@pytest.mark.parametrize(("kind", "trees"), [(MaxMarginParser, TREES), (DependencyParser, HEADS)])
def test_l1_makes_a_parsers_weights_zero(kind, trees, tmp_path):
    plain, small = kind().fit(trees[:100]), kind(C=0.2, l1=0.2).fit(trees[:100])
    assert np.count_nonzero(small.coef_) < np.count_nonzero(plain.coef_) / 4
    assert (
        small.objective(trees[:100]) == pytest.approx(small.primal_)
        and small.score(trees[200:]) > plain.score(trees[200:]) - 0.05
    )
    small.save(tmp_path / "model")
    assert load(tmp_path / "model").l1 == 0.2
    with pytest.raises(ValueError, match="l1"):
        kind(l1=-1).fit(trees[:5])
