"""The penalty, the weights of losses, and learning more later, each against a general solver."""

import copy
import pickle

import cvxpy as cp
import numpy as np
import pytest
from oracles import assert_agrees, chain_phi, hamming, labellings, random_chains, solve_qp
from pairs import OwnDecoder
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score

from structsvm import Block, MulticlassSVM, PartStructure, Structure, StructuredSVM, Tagger, load
from structsvm.datasets import load_toy_dependencies
from structsvm.structures import Chain, DependencyTree, Graph, Multiclass, MultiLabel, Segments

X, Y = random_chains(0)
PHI = chain_phi(3)
SIGNS = np.random.default_rng(1).integers(-1, 2, size=21)


def optimum(X=X, Y=Y, phi=PHI, losses=None, outputs=labellings(3), l1=0.0, signs=0, centre=0, stiffness=1):  # noqa: B008
    w = cp.Variable(len(phi(X[0], Y[0])))
    total = cp.sum(cp.multiply(stiffness, cp.square(w - centre))) / 2 + l1 * cp.norm1(w - centre)
    for i, (x, y) in enumerate(zip(X, Y)):
        listed = list(outputs(x))
        costs = np.array([hamming(y, z) if losses is None else losses(i, z) for z in listed])
        total += cp.max(costs + np.array([phi(x, z) - phi(x, y) for z in listed]) @ w)
    problem = cp.Problem(cp.Minimize(total), [cp.multiply(signs, w) >= 0] if np.any(signs) else [])
    return problem.solve(solver="CLARABEL", tol_gap_abs=1e-10, tol_gap_rel=1e-10), w.value


class Whole(Structure):
    joint_feature, loss, candidates = staticmethod(PHI), staticmethod(hamming), staticmethod(labellings(3))


@pytest.mark.parametrize("structure", [Chain(), Whole()], ids=repr)
@pytest.mark.parametrize("solver", ["marginal_dual", "n_slack"])
@pytest.mark.parametrize("penalty", [{"l1": 0.6}, {"signs": SIGNS}, {"l1": 0.3, "signs": SIGNS}], ids=" ".join)
def test_the_penalty(structure, solver, penalty):
    value, w = optimum(**penalty)
    model = StructuredSVM(structure, tol=1e-7, solver=solver, max_iter=10_000, **penalty).fit(X, Y)
    assert_agrees(model, value, w)
    assert model.objective(X, Y) == pytest.approx(value, rel=1e-6)
    assert (model.coef_ * penalty.get("signs", 0) >= 0).all() and (model.coef_ == 0).sum() >= 3


def test_a_block_can_have_a_sign():
    class Signed(PartStructure):
        def blocks(self):
            return [Block("nodes", 4, 3), Block("moves", 1, 9, sign=-1)]

        def part_features(self, x):
            return [np.c_[x, np.ones(len(x))], [[1]]]

        def cells(self, x, y):
            return [(0, t, k) for t, k in enumerate(y)] + [(1, 0, 3 * a + b) for a, b in zip(y, y[1:])]

        loss, candidates = staticmethod(hamming), staticmethod(labellings(3))

    assert_agrees(StructuredSVM(Signed(), tol=1e-6).fit(X, Y), *optimum(signs=np.r_[[0] * 12, [-1] * 9]))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"l1": 1, "solver": "cutting_plane"}, "solver='cutting_plane' cannot train with l1"),
        ({"signs": SIGNS, "solver": "exponentiated_gradient"}, "'exponentiated_gradient' cannot train with signs"),
        ({"l1": 1, "kernel": "rbf"}, "kernel='rbf' cannot train with l1"),
        ({"l1": 1, "C": np.inf}, "C=inf cannot"),
        ({"l1": -1}, "'l1' parameter"),
        ({"signs": [1, 0]}, "each of the 21 weights"),
        ({"class_weight": {7: 2}}, "the label 7, which no example has"),
        ({"class_weight": "even"}, "must be None, 'balanced' or a dict"),
    ],
)
def test_refusals(params, message):
    with pytest.raises(ValueError, match=message):
        StructuredSVM(Chain(), **params).fit(X, Y)


def test_l1_drops_named_features_and_keeps_the_model(tmp_path):
    trees = load_toy_dependencies()[:60]
    words, tags = [tree.words for tree in trees], [tree.tags for tree in trees]
    full, small = (Tagger(C=1, l1=l1).fit(words, tags) for l1 in (0, 1))
    assert len(small.structure_.feature_names_) < len(full.structure_.feature_names_) / 4
    assert small.dual_ <= small.objective(words, tags) <= small.primal_ + 1e-9
    small.save(tmp_path / "model")
    assert load(tmp_path / "model").predict(words) == small.predict(words)


@pytest.mark.parametrize("graph", [False, True])
def test_weights_of_nodes_and_classes(graph):
    weights, by_class = [np.arange(len(y)) / 2 for y in Y], {0: 3.0, 2: 0.5}
    scales = [each * [by_class.get(label, 1) for label in y] for each, y in zip(weights, Y)]
    inputs = [(x, [(t, t + 1) for t in range(len(x) - 1)]) for x in X] if graph else X
    model = StructuredSVM(Graph(directed=True) if graph else Chain(), tol=1e-6, class_weight=by_class)
    value, w = optimum(losses=lambda i, z: scales[i] @ (Y[i] != z))
    assert_agrees(model.fit(inputs, Y, loss_weight=weights), value, w)
    assert model.objective(inputs, Y, loss_weight=weights) == pytest.approx(value, rel=1e-5)
    with pytest.raises(ValueError, match=r"example 0 has 3 .*, but 1 loss weights"):
        model.fit(inputs, Y, loss_weight=[[1]] * len(Y))


def test_balanced_classes_are_scikit_learns():
    from sklearn.utils.class_weight import compute_sample_weight

    rows, y = np.concatenate(X), np.concatenate(Y)
    expected = MulticlassSVM(tol=1e-7).fit(rows, y, compute_sample_weight("balanced", y))
    assert_agrees(MulticlassSVM(tol=1e-6, class_weight="balanced").fit(rows, y), expected.primal_)


def test_a_cost_for_each_label():
    rows, costs = np.concatenate(X), np.array([3.0, 0.5])
    sets = (rows[:, :2] + rows[:, 2:] > 0.3).astype(int)
    model = StructuredSVM(MultiLabel(label_costs=costs), tol=1e-6).fit(rows, sets)
    outputs, phi = lambda x: map(np.array, labellings(2)("ab")), model.structure_.joint_feature
    assert_agrees(model, *optimum(rows, sets, phi, lambda i, z: costs @ (sets[i] != z), outputs))
    assert model.structure_.loss([0, 1], [1, 1]) == 3
    with pytest.raises(ValueError, match="each of the 2 labels"):
        StructuredSVM(MultiLabel(label_costs=[1])).fit(rows, sets)


@pytest.mark.parametrize("edges", ["full", None])
@pytest.mark.parametrize("inference", ["auto", "trws"])
def test_decision_functions_serve_roc_auc(edges, inference):
    rows = np.random.default_rng(0).normal(size=(90, 3))
    model = StructuredSVM(MultiLabel(edges, inference=inference)).fit(rows, sets := 1 * (rows[:, :2] > 0))
    scores = model.decision_function(rows)
    assert np.allclose(scores[0], np.diff(model.max_marginals(rows[0])).ravel())
    assert ((scores > 0) == model.predict(rows)).all() and roc_auc_score(sets, scores) > 0.99
    for each, truth in ((model, sets), (StructuredSVM(Multiclass()), sets[:, 0])):
        assert cross_val_score(each, rows, truth, scoring="roc_auc", error_score="raise").min() > 0.9


def test_partial_fit_is_centred_on_the_old_weights_and_takes_a_new_label():
    model = StructuredSVM(Chain(), tol=1e-7).fit(X, [np.where(y == 1, 0, y) for y in Y])
    nodes, moves = model.structure_.tables(model.coef_)
    centre = np.r_[np.insert(nodes, 1, 0, 1).ravel(), np.insert(np.insert(moves, 1, 0, 0), 1, 0, 1).ravel()]
    more, before = random_chains(5), copy.copy(model)
    assert_agrees(model.partial_fit(*more), *optimum(*more, centre=centre))
    assert model.dual_ <= model.objective(*more) <= model.primal_ + 1e-9
    assert model.structure_.labels_ == [0, 1, 2] and before.structure_.labels_ == [0, 2]
    with pytest.raises(ValueError, match="example 0"):
        model.partial_fit([np.ones((1, 9))], [[0]])
    assert model.structure_.labels_ == [0, 1, 2]


@pytest.mark.parametrize("l1", [0, 0.2])
def test_a_tagger_holds_its_frequent_features_more_firmly(l1):
    old, new = [[["a"], ["b"]], [["b"], ["a", "c"]]], [[["a"], ["a", "d"], ["a"]], [["b"], ["d"]]]
    tagger = Tagger("given", C=1, tol=1e-7, fit_intercept=False).fit(old, [[0, 1], [1, 0]])
    nodes, moves = tagger.structure_.tables(tagger.coef_)
    centre = np.r_[np.pad(nodes, (0, 1)).ravel(), np.pad(moves, (0, 1)).ravel()]
    stiffness = np.r_[
        np.pad(2 * np.sqrt([[3] * 2, [1] * 2, [1] * 2]), (0, 1), constant_values=1).ravel(),
        np.pad(np.full((2, 2), 2 * 3**0.5), (0, 1), constant_values=1).ravel(),
    ]
    tagger.set_params(l1=l1, max_iter=10_000).partial_fit(new, labels := [[1, 2, 0], [1, 2]])
    dense = [np.array([[name in token for name in "abcd"] for token in x], float) for x in new]
    assert_agrees(tagger, *optimum(dense, labels, chain_phi(3, False), l1=l1, centre=centre, stiffness=stiffness))


def test_partial_fit_with_l1_and_signs_leaves_alone_what_it_does_not_need():
    model = StructuredSVM(Chain(), tol=1e-7, l1=0.3, signs=SIGNS, max_iter=10_000).fit(X, Y)
    centre, more = model.coef_.copy(), random_chains(5)
    assert_agrees(model.partial_fit(*more), *optimum(*more, l1=0.3, signs=SIGNS, centre=centre))
    tagger = Tagger("given", C=1, l1=0.2, fit_intercept=False).fit([[["a"]], [["b"]]], [[0], [1]])
    old = tagger.structure_.tables(tagger.coef_)[0].copy()
    for _ in range(5):
        tagger.partial_fit([[["c"]]], [[0]])
    assert old.all() and np.array_equal(tagger.structure_.tables(tagger.coef_)[0][:2], old)


def test_partial_fit_of_a_tagger_takes_a_new_mark_and_refuses_another_structure():
    tagger = Tagger().fit([["a", "b"]], [["A", "B"]])
    assert tagger.set_params(unknown="?").partial_fit([["a", "b"]], [["A", "?"]]).labels_ == ["A", "B"]
    for name, value in {"segments": True, "hidden_states": 2, "n_buckets": 9}.items():
        with pytest.raises(ValueError, match=f"cannot change {name}"):
            copy.copy(tagger).set_params(unknown=None, **{name: value}).partial_fit([["a"]], [["A"]])


@pytest.mark.parametrize("token", [["b", "a", "a"], {"b": 0.5, "a": 2.0}], ids=["repeated", "out of order"])
def test_partial_fit_takes_a_tokens_features_as_they_are(token):
    old = Tagger("given", C=1, tol=1e-7).fit([[["a"], ["b"]]], [[0, 1]])
    tidy = {"a": 2.0, "b": 1.0 if isinstance(token, list) else 0.5}
    model, expected = (copy.copy(old).partial_fit([[each, ["a"], ["b"]]], [[1, 1, 0]]) for each in (token, tidy))
    assert model.primal_ == pytest.approx(expected.primal_)
    assert model.objective([[token, ["a"], ["b"]]], [[1, 1, 0]]) == pytest.approx(model.primal_)


def named(labels):
    return [[f"is {label}"] for label in labels]


@pytest.mark.parametrize(
    ("structure", "x_of", "y_of"),
    [
        (Chain(transition_features=True), named, list),
        (Chain(hidden_states=2, forbidden="BIO"), named, list),
        (Segments(), named, list),
        (Graph(), lambda y: (named(y), [(0, 1)], [[y[0]]]), list),
        (Multiclass(), lambda y: named(y)[0], lambda y: y[0]),
    ],
    ids=lambda each: type(each).__name__,
)
def test_partial_fit_learns_new_names_and_keeps_the_old(structure, x_of, y_of, tmp_path):
    old, new = [["B-X", "O"], ["O", "B-X"], ["B-X", "I-X"]], [["B-A", "O"], ["O", "B-A"]]
    StructuredSVM(structure, 5).fit(list(map(x_of, old)), list(map(y_of, old))).save(tmp_path / "model")
    model = load(tmp_path / "model").set_params(C=0.5).partial_fit(list(map(x_of, new * 3)), list(map(y_of, new * 3)))
    for each in (model, pickle.loads(pickle.dumps(model))):
        assert list(each.predict(list(map(x_of, old + new)))) == list(map(y_of, old + new))


def test_partial_fit_of_a_classifier_and_a_tree():
    rows, y = np.concatenate(X), np.concatenate(Y)
    model = MulticlassSVM().partial_fit(rows[y < 2], y[y < 2]).partial_fit(rows, y)
    assert model.classes_.tolist() == [0, 1, 2] and model.coef_.shape == (3, 3) and model.converged_
    trees = load_toy_dependencies()
    inputs, heads = [list(zip(tree.words, tree.tags)) for tree in trees], [tree.heads for tree in trees]
    model = StructuredSVM(DependencyTree(False), 0.1).fit(inputs[:5], heads[:5])
    assert model.score(inputs[200:], heads[200:]) < model.partial_fit(inputs[5:99], heads[5:99]).score(
        inputs[200:], heads[200:]
    )


def test_a_warm_start_keeps_its_dual_though_the_vocabulary_grew():
    trees = load_toy_dependencies()
    words, tags = (
        [tree.words for tree in trees] + [["quokkas", "hop"]],
        [tree.tags for tree in trees] + [["ANIMAL", "VERB"]],
    )
    model = Tagger(warm_start=True, tol=1e-3).fit(words[:-1], tags[:-1])
    dual, cold = model.dual_, Tagger(tol=1e-3).fit(words, tags)
    model.fit(words[::-1], tags[::-1])  # sentences with the same tags may swap their duals, which costs a little
    assert model.history_[0]["dual"] >= 0.995 * dual > cold.history_[0]["dual"] and model.n_iter_ < cold.n_iter_
    assert max(model.dual_, cold.dual_) <= min(model.primal_, cold.primal_)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_classifiers_signs_have_the_shape_of_its_weights(n_classes):
    rows, y = np.concatenate(X), np.concatenate(Y) % n_classes
    signs = -np.sign(MulticlassSVM().fit(rows, y).coef_) * [1, 0, 0]
    model, w = MulticlassSVM(signs=signs, tol=1e-6).fit(rows, y), cp.Variable((4, n_classes))
    scores, coef = np.c_[rows, np.ones(len(y))] @ w, (w[:3, 1:] - w[:3, :1] if n_classes == 2 else w[:3]).T
    slack = cp.sum(cp.max(scores + 1 - np.eye(n_classes)[y], axis=1)) - cp.sum(scores[np.arange(len(y)), y])
    best = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + slack), [cp.multiply(signs, coef) >= 0]).solve("CLARABEL")
    assert_agrees(model, best)
    assert (model.coef_ * signs >= 0).all()


def test_loss_weights_with_a_decoder_of_ones_own():
    inputs, truths = [x for x in X if len(x)], [y for y in Y if len(y)]
    weights = [np.arange(1.0, len(y) + 1) for y in truths]
    model = StructuredSVM(OwnDecoder(), tol=1e-5).fit(inputs, truths, loss_weight=weights)

    def loss(y, z):
        return sum(t + 1 for t in range(len(y)) if y[t] != z[t])

    assert_agrees(model, *solve_qp(inputs, truths, model.structure_.joint_feature, loss, labellings(3), 1.0))
