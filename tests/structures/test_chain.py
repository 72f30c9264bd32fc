"""`Chain`: forbidden transitions, restricted labels, features on transitions, and confidence."""

import itertools
import pickle
import re

import numpy as np
import pytest
from networks import max_marginals_of
from oracles import assert_agrees, chain_phi, hamming, labellings, random_chains, solve_qp
from scipy import sparse
from scipy.special import softmax
from sklearn.base import clone

from structsvm import StructuredSVM, check_structure, load
from structsvm.structures import Chain

SOLVERS = ["marginal_dual", "cutting_plane", "n_slack", "exponentiated_gradient"]
X, Y = random_chains(0)


def fit(X, Y, structure=None, **options):
    tol = 1e-3 if options.get("solver") == "exponentiated_gradient" else 1e-6
    return StructuredSVM(structure or Chain(), **{"tol": tol} | options).fit(X, Y)


def without(pairs):
    return lambda x: [
        y for y in labellings(3)(x) if not y or set(itertools.pairwise([None, *y, None])).isdisjoint(pairs)
    ]


def phi_with(columns):
    def phi(x, y):
        transitions = np.zeros((len(columns) + 1, 3, 3))
        for t in range(1, len(y)):
            transitions[:, y[t - 1], y[t]] += [*x[t, columns], 1]
        return np.r_[chain_phi(3)(x, y)[:-9], transitions.ravel()]

    return phi


PAIRS = [(None, 1), (2, 0), (0, 0), (0, None)]
LEGAL = [np.array(without(PAIRS)(x)[7 * k % len(without(PAIRS)(x))], int) for k, x in enumerate(X)]


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("columns", [None, [0, 2]])
def test_training_leaves_out_forbidden_outputs(solver, columns):
    model = fit(X, LEGAL, Chain(forbidden=PAIRS, transition_features=columns), solver=solver)
    assert_agrees(model, *solve_qp(X, LEGAL, phi_with(columns or []), hamming, without(PAIRS), 1.0))
    assert model.objective(X, LEGAL) == pytest.approx(model.primal_)


@pytest.mark.parametrize(
    ("form", "wanted", "columns"),
    [
        (np.array, True, [0, 1, 2]),
        (np.array, np.True_, [0, 1, 2]),
        (np.array, 1, [1]),
        (np.array, [], []),
        (np.array, range(2), [0, 1]),
        (sparse.csr_array, np.array([2, 0, 2]), [0, 2]),
        (lambda x: [dict(zip(["ab", "b", "ac"], row)) for row in x], "a", [0, 2]),
        (lambda x: [{"v": row} for row in x], ("v[1]", "v[2]"), [1, 2]),
    ],
)
def test_transition_features(form, wanted, columns, tmp_path):
    inputs, phi = list(map(form, X)), phi_with(columns)
    model = fit(inputs, Y, Chain(transition_features=wanted))
    assert_agrees(model, *solve_qp(X, Y, phi, hamming, labellings(3), 1.0))
    assert model.structure_.tables(model.coef_)[1].shape == (len(columns) + 1, 3, 3)
    model.save(tmp_path / "m")
    test = random_chains(1)[0]
    best = [max(labellings(3)(x), key=lambda y, x=x: model.coef_ @ phi(x, y)) for x in test]
    assert list(map(tuple, load(tmp_path / "m").predict(list(map(form, test))))) == best
    assert [tuple(model.predict([form(x)])[0]) for x in test] == best


@pytest.mark.parametrize("solver", ["marginal_dual", "exponentiated_gradient"])
def test_under_a_kernel_transition_features_stay_linear(solver):
    model = fit(X, Y, Chain(transition_features=[1]), kernel="poly", degree=1, gamma=1.0, solver=solver)
    optimum, w = solve_qp(X, Y, phi_with([1]), hamming, labellings(3), 1.0)
    assert_agrees(model, optimum)
    assert model.k_best(X[0], 1)[0][1] == pytest.approx(w @ phi_with([1])(X[0], model.predict(X)[0]), abs=0.1)


@pytest.mark.parametrize("columns", [None, [1]])
def test_confidence_agrees_with_enumeration(columns):
    structure = Chain(forbidden=PAIRS, transition_features=columns)
    model = fit(X, LEGAL, structure)
    for x in random_chains(1)[0]:
        paths = np.array(without(PAIRS)(x), int)
        scores = np.array([model.coef_ @ phi_with(columns or [])(x, y) for y in paths])
        found, order = model.k_best(x, 5), np.argsort(-scores)[:5]
        assert [list(y) for y, _ in found] == paths[order].tolist()
        assert [score for _, score in found] == pytest.approx(scores[order])
        assert model.max_marginals(x) == pytest.approx(max_marginals_of(paths, scores, 3))
        assert np.allclose(model.predict_marginals(x).nodes, np.einsum("p,ptk->tk", softmax(scores), np.eye(3)[paths]))
    check_structure(structure, X, LEGAL, n_trials=1)
    with pytest.raises(ValueError, match="'k' parameter"):
        model.k_best(X[0], 0)


@pytest.mark.parametrize("columns", [None, [1]])
def test_restricted_prediction_agrees_with_enumeration(columns):
    model, rng = fit(X, Y, Chain(transition_features=columns), n_jobs=2), np.random.default_rng(0)
    test, known, allowed, expected = random_chains(1, [3, 4, 2, 0, 3] * 28)[0], [], [], []
    for x in test:
        paths = without(PAIRS)(x)
        some = paths[rng.integers(len(paths))]
        known.append({t: label for t, label in enumerate(some) if rng.random() < 0.2})
        allowed.append([{label, rng.integers(3)} if rng.random() < 0.5 else None for label in some])
        paths = [y for y in paths if all(y[t] == label for t, label in known[-1].items())]
        paths = [y for y in paths if all(kept is None or label in kept for label, kept in zip(y, allowed[-1]))]
        expected.append(max(paths, key=lambda y, x=x: model.coef_ @ phi_with(columns or [])(x, y)))
    assert list(map(tuple, model.predict(test, known=known, allowed=allowed, forbidden=PAIRS))) == expected


SCHEMES = [
    ("BIO", "O B-X I-X B-Y I-Y", r"(O |B-(.) (I-\2 )*)*"),
    ("BIO", "B I", r"(B (I )*)*"),
    ("BIOES", "O B-X I-X E-X S-X B-Y E-Y", r"(O |S-. |B-(.) (I-\2 )*E-\2 )*"),
    ("BIOES", "O B_X I_X L_X U_X", r"(O |U_X |B_X (I_X )*L_X )*"),
]


@pytest.mark.parametrize(("scheme", "labels", "pattern"), SCHEMES)
def test_a_scheme_allows_exactly_the_well_formed_sequences(scheme, labels, pattern):
    labels = labels.split()
    model = StructuredSVM(Chain(labels, forbidden=scheme)).fit([np.ones((1, 1))], [labels[:1]])
    for length in (1, 2, 3):
        found = model.k_best(np.ones((length, 1)), 1000)
        expected = [y for y in itertools.product(labels, repeat=length) if re.fullmatch(pattern, " ".join(y) + " ")]
        assert sorted(tuple(y) for y, _ in found) == sorted(expected)


@pytest.mark.parametrize("size", [1e3, 1e12, 1e100])
def test_no_score_is_large_enough_for_a_forbidden_transition(size):
    tokens, y = np.eye(3), ["O", "B-X", "I-X"]
    x = size * np.array([[2, 0, 0], [0, 0, 1]])
    free, strict = fit([tokens], [y], C=10), fit([tokens], [y], Chain(forbidden="BIO"), C=10)
    assert free.predict([x]) == [["O", "I-X"]]
    for model, found in ((free, free.predict([x], forbidden="BIO")), (strict, strict.predict([x]))):
        legal = [z for z in itertools.product(y, repeat=2) if z[0] != "I-X" and z != ("O", "I-X")]
        scores = {z: model.coef_ @ model.structure_.joint_feature(x, z) for z in legal}
        assert scores[tuple(found[0])] == pytest.approx(max(scores.values()))
    assert {tuple(z) for z, _ in strict.k_best(x, 9)} == set(legal)
    assert strict.max_marginals(x)[0, 1] == -np.inf
    assert strict.predict_marginals(x).nodes.sum(axis=1) == pytest.approx([1, 1])


@pytest.mark.parametrize(
    ("restriction", "message"),
    [
        ({"allowed": [None, {1: []}]}, "example 1: no labelling is feasible, as no label is allowed at position 1"),
        ({"known": [None, {0: "I"}]}, "example 1: no labelling is feasible, as no label is allowed at position 0"),
        ({"known": [None, {1: "O"}], "allowed": [None, {1: ["B"]}]}, "no label is allowed at position 1"),
        ({"known": [None, ["O", "I", None]]}, "example 1: no labelling is feasible, as each has a forbidden"),
        ({"allowed": [None, {1: "B"}]}, "example 1, allowed at 1: expected a list or a set of labels"),
        ({"allowed": [None, {1: ["Z"]}]}, "example 1, allowed at 1: label 'Z' is not one of"),
        ({"known": [None, {3: "O"}]}, "example 1: known names the node 3"),
        ({"known": [None, ["O"]]}, "an item for each of its 3 nodes"),
        ({"forbidden": "IOB"}, "forbidden must be 'BIO', 'BIOES', 'IOE' or a list of pairs"),
        ({"forbidden": ("O", "I")}, "a forbidden transition is a pair"),
        ({"forbidden": [("O", "Z")]}, "forbidden.*label 'Z' is not one of"),
    ],
)
def test_bad_restrictions(restriction, message):
    model = fit([np.eye(3)], [["O", "B", "I"]], Chain(forbidden="BIO"))
    with pytest.raises(ValueError, match=message):
        model.predict([np.eye(3)] * 2, **restriction)


@pytest.mark.parametrize(
    ("structure", "y", "message"),
    [
        (Chain(forbidden="BIO"), "OOI", "example 1, position 2: the true label 'I' is forbidden after 'O'"),
        (Chain(forbidden="BIO"), "IOO", "example 1, position 0: the true label 'I' is forbidden at the start"),
        (Chain(forbidden="BIOES"), "OBI", "example 1, position 2: the true label 'I' is forbidden at the end"),
        (Chain(forbidden="BIO"), "OBE", "forbidden='BIO' needs labels such as.*got 'E'"),
        (Chain(forbidden="BIO"), ["O", "O", "Bad"], "got 'Bad'"),
        (Chain(transition_features=[3]), "OOB", "columns below 3"),
        (Chain(transition_features=["w="]), "OOB", "transition_features must be"),
        (Chain(transition_features=[True, False, True]), "OOB", "transition_features must be"),
    ],
)
def test_bad_training_sets(structure, y, message):
    with pytest.raises(ValueError, match=message):
        fit([np.eye(3)] * 2, ["OOO", y], structure)


def test_prefixes_need_a_vocabulary_that_has_them():
    with pytest.raises(ValueError, match="no feature's name starts with 'b'"):
        fit([[["a"], ["a"]]], ["AB"], Chain(transition_features=["a", "b"]))
    with pytest.raises(ValueError, match="not hashed"):
        fit([[["a"], ["a"]]], ["AB"], Chain(transition_features="a", n_buckets=8))


@pytest.mark.parametrize("container", [list, set, lambda pairs: np.array(pairs, object)])
def test_clone_pickle_and_save(container, tmp_path):
    model, test = fit(X, LEGAL, Chain(forbidden=container(PAIRS), transition_features={1})), random_chains(1)[0]
    model.save(tmp_path / "m")
    for other in (clone(model).fit(X, LEGAL), pickle.loads(pickle.dumps(model)), load(tmp_path / "m")):
        assert list(map(list, other.predict(test))) == list(map(list, model.predict(test)))
        assert other.objective(X, LEGAL) == model.objective(X, LEGAL)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_warm_start_forgets_outputs_that_became_forbidden(solver):
    model = fit(X, LEGAL, solver=solver, warm_start=True).set_params(structure__forbidden=PAIRS)
    assert_agrees(model.fit(X, LEGAL), *solve_qp(X, LEGAL, chain_phi(3), hamming, without(PAIRS), 1.0))


def test_a_subclass_may_score_each_transition_apart():
    class Steered(Chain):
        def decode(self, x, scores):
            scores[1][-1, 2 * 3 + 1] += 100
            return super().decode(x, scores)

    structure = Steered()
    structure.initialize(X, Y)
    assert list(structure.argmax(X[2], np.zeros(21))[-2:]) == [2, 1]
