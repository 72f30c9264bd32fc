"""The contract compares each structure's samples with enumeration. These are the other ways to them."""

from collections import Counter
from itertools import product

import numpy as np
import pytest
from scipy.special import entr

from structsvm import DependencyParser, MaxMarginParser, MulticlassSVM, StructuredSVM
from structsvm.datasets import load_toy_dependencies, load_toy_treebank
from structsvm.parsing.brackets import brackets_of
from structsvm.structures import Chain, Graph, grid

RNG = np.random.default_rng(0)
X, Y = [RNG.normal(size=(3, 2)) for _ in range(4)], [[0, 1, 1], [1, 0, 0], [1, 1, 0], [0, 0, 1]]


def assert_drawn_by(drawn, chances):
    counts, n = Counter(drawn), len(drawn)
    for output, chance in chances.items():
        assert abs(counts[output] - n * chance) <= 5 * np.sqrt(n * chance * (1 - chance)) + 2


@pytest.mark.parametrize("hidden_states", [1, 2])
def test_samples_follow_the_temperature_and_the_restrictions(hidden_states):
    model = StructuredSVM(Chain(hidden_states=hidden_states)).fit(X, Y)
    model.model_ = model.model_.at_temperature(0.5)
    outputs = [(a, 1, b) for a, b in product(range(2), repeat=2)]
    chances = {y: model.confidence_of(X[0], list(y), known={1: 1}).probability for y in outputs}
    drawn = list(map(tuple, model.sample(X[0], 3000, known={1: 1})))
    assert set(drawn) <= set(outputs)
    assert_drawn_by(drawn, chances)
    if hidden_states == 1:
        assert model.entropy(X[0], known={1: 1}) == pytest.approx(entr(list(chances.values())).sum())
    else:
        with pytest.raises(ValueError, match="no exact algorithm"):
            model.entropy(X[0])


def test_a_seed_settles_the_samples():
    model = StructuredSVM(Chain()).fit(X, Y)
    assert model.sample(X[0], 50) == model.sample(X[0], 50, random_state=0) != model.sample(X[0], 50, random_state=1)
    with pytest.raises(ValueError, match="from 1 to the limit"):
        model.sample(X[0], 0)


def test_estimates_are_not_passed_off_as_samples():
    x = grid(RNG.normal(size=(6, 6, 2)))
    model = StructuredSVM(Graph()).fit([x], [[0, 1] * 18])
    for method in (model.sample, model.entropy):
        with pytest.raises(ValueError, match="needs exact marginals"):
            method(x)


def test_classes():
    model = MulticlassSVM().fit(rows := np.concatenate(X), labels := np.concatenate(Y)).calibrate(rows, labels)
    (chances,) = model.predict_proba(rows[:1])
    assert_drawn_by(model.sample(rows[0], 2000), dict(enumerate(chances)))
    assert model.entropy(rows[0]) == pytest.approx(entr(chances).sum())


@pytest.mark.parametrize("projective", [True, False])
@pytest.mark.filterwarnings("ignore:.*crossing arcs")
def test_dependency_trees(projective):
    parser = DependencyParser(projective=projective, splitter=False).fit(load_toy_dependencies()[:8])
    parser.model_, words = parser.model_.at_temperature(0.5), ["the", "cat", "ate", "it"]
    chances = {tuple(tree.heads): chance for tree, chance in parser.k_best(words, 100, probabilities=True)}
    assert sum(chances.values()) == pytest.approx(1)
    assert_drawn_by([tuple(tree.heads) for tree in parser.sample(words, 300)], chances)
    assert parser.entropy(words) == pytest.approx(entr(list(chances.values())).sum())


def test_the_brackets_of_sampled_trees():
    trees = load_toy_treebank()[:12]
    parser, words = MaxMarginParser("lexical").fit(trees), trees[0].leaves()
    drawn, brackets = parser.sample(words, 300), Counter()
    for tree in drawn:
        assert tree.leaves() == words
        brackets.update({*brackets_of(tree), *((tag, t, t + 1) for t, (_, tag) in enumerate(tree.pos()))})
    for bracket, chance in parser.predict_marginals(words).items():
        assert brackets[bracket] / 300 == pytest.approx(chance, abs=0.12)
    assert parser.entropy(words) > 0
