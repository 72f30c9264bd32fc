"""True outputs that are only partly known, and hidden states, against enumeration."""

import itertools
import pickle

import numpy as np
import pytest
from oracles import chain_phi, labellings, random_chains
from scipy.special import softmax
from second_order import SecondOrder
from sklearn.datasets import load_digits
from toys import at_temperature

from structsvm import (
    DependencyParser,
    MaxMarginParser,
    MulticlassSVM,
    PartStructure,
    StructuredSVM,
    check_structure,
    load,
)
from structsvm.datasets import load_toy_dependencies, load_toy_treebank
from structsvm.parsing.brackets import brackets_of
from structsvm.structures import Chain, DependencyTree, Graph, Multiclass, Parse

X, WHOLE = random_chains(0)
Y = [[0, 1, 2], ["?"], [{0, 1}, "?", 2, 1], [], [1, "?"], ["?", 0, {1, 2}], [2, 2, "?", 0]]
PATHS = [(x, [(t, t + 1) for t in range(len(x) - 1)]) for x in X]


def fits(label, state):
    return label == "?" or state in (label if isinstance(label, set) else [label])


def objective(w, Y, n_hidden):
    phi, total = chain_phi(3 * n_hidden), w @ w / 2
    for x, y in zip(X, Y):
        listed = list(labellings(3 * n_hidden)(x))
        scores = np.array([w @ phi(x, z) for z in listed])
        losses = np.array([sum(not fits(label, state // n_hidden) for label, state in zip(y, z)) for z in listed])
        total += (scores + losses).max() - scores[losses == 0].max()
    return total


def assert_never_rises(model):
    ends = list({entry["round"]: entry["primal"] for entry in model.history_}.values())
    assert all(after <= before * (1 + model.tol) for before, after in itertools.pairwise(ends))
    assert model.converged_ and model.certificate_.endswith(", for the last convex fit")


@pytest.mark.parametrize("solver", ["marginal_dual", "cutting_plane", "n_slack"])
@pytest.mark.parametrize("n_hidden", [1, 2])
@pytest.mark.parametrize("graph", [False, True])
@pytest.mark.parametrize("sets", [False, True])
def test_the_objective_is_that_of_the_best_completions(solver, n_hidden, graph, sets):
    options, inputs = {"unknown": "?", "hidden_states": n_hidden}, PATHS if graph else X
    labels = Y if sets else [["?" if isinstance(label, set) else label for label in y] for y in Y]
    model = StructuredSVM(Graph(True, **options) if graph else Chain(**options), solver=solver, tol=1e-4)
    value = objective(model.fit(inputs, labels).coef_, labels, n_hidden)
    assert model.objective(inputs, labels) == pytest.approx(value) and value <= model.primal_ + 1e-9
    assert value >= model.dual_ * 0.98 and model.structure_.labels_ == [0, 1, 2]
    assert_never_rises(model)


def test_whole_labels_make_the_ordinary_problem():
    plain, marked = (StructuredSVM(Chain(unknown=mark)).fit(X, WHOLE) for mark in (None, -1))
    assert (plain.primal_, plain.certificate_) == (marked.primal_, marked.certificate_)


def test_the_score_counts_what_is_known():
    model = StructuredSVM(Chain(unknown="?")).fit(X, Y)
    pairs = [pair for y, z in zip(Y, model.predict(X)) for pair in zip(y, z) if pair[0] != "?"]
    assert model.score(X, Y) == pytest.approx(np.mean([fits(*pair) for pair in pairs]))
    assert model.structure_.loss([{0, 1}, "?", 2], [2, 1, 2]) == 1


@pytest.mark.parametrize("graph", [False, True])
def test_hidden_states_are_summed_or_maximised_out(graph, tmp_path):
    inputs = PATHS if graph else X
    model = StructuredSVM(Graph(True, hidden_states=2) if graph else Chain(hidden_states=2)).fit(inputs, WHOLE)
    at_temperature(model, 1.0)
    states = np.array([z for z in labellings(6)(X[2]) if z[1] // 2 != 1])
    scores, labels, only = (
        np.array([model.coef_ @ chain_phi(6)(X[2], z) for z in states]),
        states // 2,
        {"allowed": {1: [0, 2]}},
    )
    best, total = {}, {}
    for y, score, chance in zip(map(tuple, labels), scores, softmax(scores)):
        best[y], total[y] = max(best.get(y, -np.inf), score), total.get(y, 0) + chance
    ranked = model.k_best(inputs[2], 99, **only)
    assert {tuple(y): score for y, score in ranked} == pytest.approx(best)
    assert [score for _, score in ranked] == pytest.approx(sorted(best.values(), reverse=True))
    assert all(p == pytest.approx(total[tuple(y)]) for y, p in model.k_best(inputs[2], 4, probabilities=True, **only))
    assert np.allclose(
        model.predict_marginals(inputs[2], **only).nodes, np.tensordot(softmax(scores), np.eye(3)[labels], 1)
    )
    model.save(tmp_path / "model")
    for each in (load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert list(each.predict([inputs[2]], allowed=[{1: [0, 2]}])[0]) == list(ranked[0][0])


def test_hidden_states_learn_parity():
    rows, digits = load_digits(return_X_y=True)
    models = [MulticlassSVM(hidden_states=n).fit(rows[::2] / 16, digits[::2] % 2) for n in (1, 5)]
    plain, hidden = (model.score(rows[1::2] / 16, digits[1::2] % 2) for model in models)
    assert plain < 0.92 < 0.95 < hidden and models[1].decision_function(rows).shape == digits.shape
    assert_never_rises(models[1])


def test_sets_of_classes():
    rng = np.random.default_rng(0)
    classes = rng.integers(4, size=200)
    rows = np.eye(4)[classes] + 0.2 * rng.normal(size=(200, 4))
    model = StructuredSVM(Multiclass()).fit(rows, [{k, (k + rng.integers(1, 4)) % 4} for k in classes])
    assert model.score(rows, classes) > 0.95


def test_a_graph_with_cycles_and_few_labels():
    from structsvm.structures import grid

    rng, labels = np.random.default_rng(0), np.tri(20, dtype=int)
    image, few = (
        grid(labels + 0.6 * rng.normal(size=labels.shape)),
        np.where(rng.random(labels.shape) < 0.3, labels, -1),
    )
    for structure in (Graph(unknown=-1), Graph(unknown=-1, associative=True)):
        model = StructuredSVM(structure, 0.1).fit([image], [few])
        assert model.score([image], [labels]) > 0.9
        assert_never_rises(model)


class PartlyKnown(SecondOrder):
    def ruled_out_cells(self, x, y):
        return [np.array([[letter not in ("?", other) for other in self.alphabet] for letter in y]), None, None]


class PartlyKnownOneByOne(PartStructure):
    """The same, with a decoder for one example."""

    __init__, blocks, part_features = PartlyKnown.__init__, PartlyKnown.blocks, PartlyKnown.part_features
    cells, ruled_out_cells = PartlyKnown.cells, PartlyKnown.ruled_out_cells

    def cell_losses(self, x, y):
        return self.ruled_out_cells(x, y)

    def decode(self, x, scores):
        return PartlyKnown(self.alphabet).decode(x, scores)


@pytest.mark.parametrize("kind", [PartlyKnown, PartlyKnownOneByOne])
def test_a_mask_of_ones_own(kind):
    inputs, words = [x for x in X if len(x) > 1], ["abc", "?bca", "a?", "c?b", "bb?a"]
    check_structure(kind("abc"), inputs, words, n_trials=1)
    model = StructuredSVM(kind("abc"), tol=1e-4).fit(inputs, words)
    total = model.coef_ @ model.coef_ / 2
    for x, y in zip(inputs, words):
        listed = list(itertools.product("abc", repeat=len(y)))
        scores = np.array([model.coef_ @ model.structure_.joint_feature(x, z) for z in listed])
        losses = np.array([sum(a not in ("?", b) for a, b in zip(y, z)) for z in listed])
        total += (scores + losses).max() - scores[losses == 0].max()
    assert model.objective(inputs, words) == pytest.approx(total)
    assert_never_rises(model)


@pytest.mark.parametrize("options", [{"projective": False}, {"siblings": True}])
@pytest.mark.filterwarnings("ignore:.*crossing arcs")
def test_some_heads(options):
    trees, rng = load_toy_dependencies(), np.random.default_rng(0)
    inputs, heads = [list(zip(tree.words, tree.tags)) for tree in trees], [tree.heads for tree in trees]
    half = [[head if rng.random() < 0.5 else None for head in y] for y in heads[:120]]
    model = StructuredSVM(DependencyTree(**options), 0.1).fit(inputs[:120], half)
    assert model.score(inputs[200:], heads[200:]) > 0.85 and model.score(inputs[:120], half) > 0.97
    assert model.structure_.loss_on(inputs[0], [None] * len(heads[0]), heads[0]) == 0
    assert_never_rises(model)


def test_a_dependency_parser_takes_some_heads():
    trees = load_toy_dependencies()
    for tree in trees[:100]:
        tree.heads[::2] = [None] * len(tree.heads[::2])
    assert_never_rises(parser := DependencyParser(False, splitter=False).fit(trees[:100]))
    assert parser.evaluate(trees[200:]).uas.f1 > 75
    for tree in (own := parser.predict(trees[200:220])):
        tree.heads[0] = tree.relations[-1] = None
    assert parser.score(own) == 1 and parser.evaluate(own).uas.n_gold == sum(map(len, own)) - 20


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.filterwarnings("ignore:the grammar cannot make")
def test_some_brackets(labelled):
    trees = load_toy_treebank()
    words, brackets = (
        [tree.leaves() for tree in trees],
        [[each[not labelled :] for each in brackets_of(tree)[::2]] for tree in trees],
    )
    few, more = (MaxMarginParser(C=0.1).fit(words[:n], trees[:40] + brackets[40:n]) for n in (40, 90))
    assert_never_rises(more)

    def missed(parser):
        found = [{each[not labelled :] for each in brackets_of(tree)} for tree in parser.predict(words[40:90])]
        return sum(len(set(known) - own) for known, own in zip(brackets[40:90], found))

    assert missed(more) < missed(few)


def test_brackets_alone_train_a_written_grammar():
    from structsvm.grammar import Grammar

    grammar, words = Grammar.from_string("S -> S S | 'a' | 'b'"), [list("aab"), list("baa"), list("abaa")]
    model = StructuredSVM(Parse(grammar=grammar), 5).fit(words, known := [[(0, 2)], [("S", 1, 3)], [(2, 4)]])
    for brackets, tree in zip(known, model.predict(words)):
        assert ("S", *brackets[0][-2:]) in brackets_of(tree) and model.structure_.loss(brackets, tree) == 0
    assert model.structure_.loss([(1, 3)], model.predict(words)[0]) == 1
    with pytest.raises(ValueError, match="tree 0: some of its brackets cross"):
        model.fit(words[:1], [[(0, 2), (1, 3)]])
    with pytest.warns(UserWarning, match="cannot make some known brackets of 1 sentences"):
        assert ("S", 1, 3) in brackets_of(model.fit(words[:1], [[("T", 0, 1), (1, 3)]]).predict(words[:1])[0])
    with pytest.raises(ValueError, match="needs some whole trees"):
        StructuredSVM(Parse()).fit(words, known)


@pytest.mark.parametrize(
    ("structure", "labels", "message"),
    [
        (Chain(unknown="?"), [["?"] * len(y) for y in Y], "every label is unknown"),
        (Chain(unknown="?"), [[0, set(), 1], *Y[1:]], "example 0, position 1: its set of labels is empty"),
        (Chain([0, 1, 2], unknown="?"), [[0, {7}, 1], *Y[1:]], "example 0, position 1: label 7 is not one"),
        (Chain([0, 1, 2], unknown=2), WHOLE, "not among the labels"),
        (Chain(hidden_states=0), WHOLE, "hidden_states must be an integer"),
        (Chain(unknown="?", forbidden=[(0, 1)]), Y, "example 0: no labelling is feasible"),
    ],
)
def test_refusals(structure, labels, message):
    with pytest.raises(ValueError, match=message):
        StructuredSVM(structure).fit(X, labels)


def test_a_classifier_takes_unknown_labels():
    rows, classes = np.concatenate(X), np.concatenate(WHOLE)
    marked = np.where(np.arange(len(classes)) % 4 == 3, -1, classes)
    model = MulticlassSVM(unknown=-1).fit(rows, marked)
    assert model.classes_.tolist() == [0, 1, 2]
    known = marked >= 0
    assert model.score(rows, marked) == np.mean(model.predict(rows[known]) == marked[known])
    assert model.objective(rows, marked) == pytest.approx(model.objective(rows[known], marked[known]))
