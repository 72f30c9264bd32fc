import numpy as np
import pytest
from oracles import crosses, dependency_trees
from scipy.special import softmax

from structsvm import StructuredSVM
from structsvm.inference import arborescence
from structsvm.inference.eisner import best_projective
from structsvm.structures import DependencyTree
from structsvm.structures.heads import nearest_projective
from structsvm.testing import StructureContract


class Trees(StructureContract):
    X = tuple([(word, word.upper()) for word in text] for text in ("abc", "c", "bacb", "", "ca", "abca"))
    Y = ([2, 0, 2], [0], [2, 0, 4, 2], [], [0, 1], [4, 1, 1, 0])

    def outputs(self, x):
        return dependency_trees(len(x), self.structure.projective)


class TestProjective(Trees):
    structure = DependencyTree(templates=["word[h] word[d] direction", "tag[d] between"])


class TestSiblings(Trees):
    structure = DependencyTree(siblings=True, templates=["word[h] word[d]"], n_candidates=3)


class TestCrossing(Trees):
    structure = DependencyTree(False, templates=["word[h] word[d] distance"])
    Y = (*Trees.Y[:-1], [3, 4, 0, 3])


@pytest.mark.parametrize("projective", [True, False])
def test_decoders_equal_enumeration_under_masks(projective):
    rng, every = np.random.default_rng(0), np.array(list(dependency_trees(5, projective)))
    for share in np.linspace(0, 0.7, 150):
        arcs = np.where(rng.random((5, 6)) < share, -np.inf, rng.normal(size=(5, 6)).round(1))
        heads, (score,) = (best_projective if projective else arborescence.best_arborescences)(arcs, np.array([0, 5]))
        assert score == pytest.approx(arcs[range(5), every].sum(axis=1).max())
        if score > -np.inf:
            assert heads.tolist() in every.tolist() and arcs[range(5), heads].sum() == pytest.approx(score)


@pytest.mark.parametrize("scale", [1, 300])
def test_matrix_tree_marginals_survive_extreme_scores_and_masks(scale):
    rng, every = np.random.default_rng(1), np.array(list(dependency_trees(4, False)))
    for _ in range(40):
        arcs, expected = np.where(rng.random((4, 5)) < 0.3, -np.inf, scale * rng.normal(size=(4, 5))), np.zeros((4, 5))
        if (scores := arcs[range(4), every].sum(axis=1)).max() > -np.inf:
            np.add.at(expected, (np.arange(4), every), softmax(scores)[:, None])
            np.testing.assert_allclose(arborescence.marginals(arcs), expected, atol=1e-9)


def test_the_nearest_projective_tree_keeps_the_most_heads():
    flat = np.array(list(dependency_trees(5, True)))
    for heads in map(np.array, dependency_trees(5, False)):
        found = nearest_projective(heads, np.array([0, 5]))
        assert not crosses(found) and (found == heads).sum() == (flat == heads).sum(axis=1).max()


def test_a_projective_model_says_how_many_trees_it_changed():
    with pytest.warns(UserWarning, match="1 of 6 trees have crossing arcs"):
        assert StructuredSVM(DependencyTree()).fit(Trees.X, TestCrossing.Y).structure_.n_changed_ == 1


def test_known_heads_hold_even_if_they_are_no_candidates():
    model = StructuredSVM(DependencyTree(siblings=True, n_candidates=1)).fit(Trees.X, Trees.Y)
    (heads,) = model.predict(Trees.X[2:3], known=[{0: 4}], allowed=[{1: {1, 3}}])
    assert heads[0] == 4 and heads[1] in (1, 3)
    with pytest.raises(ValueError, match="example 0: no projective tree"):
        model.predict(Trees.X[:1], known=[{0: 0, 1: 0}])


@pytest.mark.parametrize(
    ("options", "x", "y", "message"),
    [
        ({}, "abc", [2, 3, 2], "position 1: the heads form a cycle: 2 -> 3 -> 2"),
        ({}, "abc", [0, 1, 0], "position 2: words 1 and 3 both have the head 0"),
        ({}, "abc", [0, 1, 4], "position 2: the head 4 is neither"),
        ({}, "abc", [0, 1], "a head for each of its 3 words"),
        ({}, "a" * 401, range(401), "401 words, over the limit of 400"),
        ({"extra_templates": ["lemma[h]"]}, "a", [0], "'lemma.h.' is none of"),
        ({"projective": False, "siblings": True}, "a", [0], "needs projective=True"),
    ],
)
def test_bad_input_is_named(options, x, y, message):
    with pytest.raises(ValueError, match=message):
        StructuredSVM(DependencyTree(**options)).fit([list(x)], [y])
