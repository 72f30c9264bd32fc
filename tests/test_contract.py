"""Every structure, built in or not, inherits the contract's tests."""

import itertools

import nltk
import numpy as np
import pytest
import toys
from alignment import Alignment
from oracles import labellings, random_chains, span_trees
from programs import Apart, Brackets, Labels, Rising, alignments, examples_of, random_inputs
from rna import Zuker
from second_order import SecondOrder
from taxonomy import Taxonomy

from structsvm import StructuredSVM, StructureError
from structsvm.structures import Chain, Graph, Multiclass, MultiLabel, OutputCode, Parse, SpanTree, VectorChain
from structsvm.testing import StructureContract


class Sequences(StructureContract):
    X, Y = random_chains(0)

    def outputs(self, x):
        return labellings(3)(x)


class TestChain(Sequences):
    structure = Chain(cost_matrix=[[0, 1, 2], [1, 0, 1], [3, 1, 0]])


class TestChainWithTransitionFeatures(Sequences):
    structure = Chain(transition_features=[0])


class TestLabels(Sequences):
    structure = Labels()


class TestGraph(Sequences):
    structure = Graph()
    X = tuple((x, [(0, t) for t in range(1, len(x))]) for x in Sequences.X)

    def outputs(self, x):
        return super().outputs(x[0])


class TestVectorChain(Sequences):
    structure = VectorChain()
    X = tuple(([[f"sign={row[0] > 0}"] for row in x], x) for x in Sequences.X)

    def outputs(self, x):
        return super().outputs(x[1])


class TestSpanTree(StructureContract):
    structure = SpanTree()
    X, Y = examples_of(span_trees, [list("abc"), ["a"], list("ab"), list("cab")])

    def outputs(self, x):
        return span_trees(x) + ([nltk.Tree("X", x)] if len(x) == 1 else [])


class TestMultiLabel(StructureContract):
    structure = MultiLabel("tree")
    X, Y = random_inputs([8], 2)[0], (random_inputs([3], 8)[0].T > 0).astype(int)

    def outputs(self, x):
        return itertools.product(range(2), repeat=3)


class Classes(StructureContract):
    X, Y = toys.random_classes(0)


class TestMulticlass(Classes):
    structure = Multiclass()


class TestOutputCode(Classes):
    structure = OutputCode("all_pairs")


class TestWholeVectors(Classes):
    structure = toys.Classes()


class TestNamedJointFeatures(Classes):
    structure = toys.Named()

    def outputs(self, x):
        return range(3)


class TestCandidates(StructureContract):
    structure = toys.TwoBlocks()
    X, Y = toys.TwoBlocks.data(np.random.default_rng(0))


class TestParse(StructureContract):
    """The trees are model-labelled."""

    structure = Parse("basic")
    Y = tuple(
        nltk.Tree.fromstring(text)
        for text in [
            "(S (N we) (VP (V eat) (NP (N rice) (PP (P with) (N beans)))))",
            "(S (N we) (VP (VP (V eat) (N rice)) (PP (P with) (N spoons))))",
            "(S (N cats) (VP (V eat) (N rice)))",
        ]
    )
    X = tuple(tree.leaves() for tree in Y)

    def outputs(self, x):
        rules = list(dict.fromkeys(rule for tree in self.Y for rule in tree.productions()))
        return nltk.ChartParser(nltk.CFG(nltk.Nonterminal("S"), rules)).parse(x)


class TestFlatProgram(Classes):
    structure = Taxonomy(["a", "b", "c"])
    Y = np.array(structure.paths)[Classes.Y].tolist()

    def outputs(self, x):
        return "abc"

    def test_it_is_solved_as_the_built_in_is(self):
        ours, theirs = self.fitted(), StructuredSVM(Multiclass(fit_intercept=False), self.C, tol=1e-3)
        assert ours.coef_ == pytest.approx(theirs.fit(self.X, self.Y).coef_)
        assert ours.marginals_[3] == [pytest.approx(theirs.marginals_[3][None])]


class TestForbiddenCells(StructureContract):
    structure, outputs = Rising(), staticmethod(Rising.outputs)
    X, Y = examples_of(Rising.outputs, random_inputs([4, 1, 3, 5, 0], 2))


class TestSpans(StructureContract):
    structure, outputs = Brackets(), staticmethod(Brackets.outputs)
    X, Y = examples_of(Brackets.outputs, random_inputs([4, 1, 6, 5, 2]))


class TestEmptyDerivations(StructureContract):
    structure, outputs = Apart(), staticmethod(Apart.outputs)
    X, Y = examples_of(Apart.outputs, random_inputs([4, 0, 6, 1, 5], 2))


class TestAlignment(StructureContract):
    structure, outputs = Alignment(), staticmethod(alignments)
    X, Y = examples_of(alignments, [("ab", "ba"), ("", "ab"), ("aab", "b"), ("", ""), ("bab", "aab")])


class TestSecondOrder(Sequences):
    structure = SecondOrder(alphabet=[0, 1, 2])


class TestTaxonomy(Classes):
    structure = Taxonomy(["a/x", "a/y/z", "b"])
    Y = np.array(structure.paths)[Classes.Y].tolist()

    def outputs(self, x):
        return self.structure.paths


class Careless(Labels):
    """Its recurrence reads the moves the wrong way round."""

    def recurrence(self, n, scores):
        return super().recurrence(n, [scores[0], scores[1].reshape(3, 3).T])


@pytest.mark.parametrize("name", ["the_methods_agree", "k_best_equals_enumeration", "marginals_equal_enumeration"])
def test_the_contract_can_fail(name):
    suite = TestLabels()
    suite.structure = Careless()
    with pytest.raises((AssertionError, StructureError)):
        getattr(suite, f"test_{name}")()


class TestZuker(StructureContract):
    class Unpadded(Zuker):
        def size(self, x):
            return len(x)

    structure, X = Unpadded(), ["GGGAAACUC", "GAAACGAAAC", "AAAA"]
    Y = [(0, 8), (2, 6)], [(0, 4), (5, 9)], []

    def outputs(self, x):
        def folds(i, j):
            if j - i < 4:
                return [[]]
            partners = [k for k in range(i + 4, j + 1) if x[i] + x[k] in ("AU", "UA", "CG", "GC", "GU", "UG")]
            paired = [[(i, k), *a, *b] for k in partners for a in folds(i + 1, k - 1) for b in folds(k + 1, j)]
            return folds(i + 1, j) + paired

        return folds(0, len(x) - 1)
