"""`Chain` and `Multiclass`: labels, kinds of features, marginals and bad input."""

import enum

import numpy as np
import pandas as pd
import pytest
from oracles import chain_phi, labellings, random_chains
from scipy import sparse
from scipy.special import softmax
from toys import random_classes

from structsvm import StructuredSVM, load
from structsvm.structures import Chain, Multiclass

Tag = enum.Enum("Tag", "A B C")


def fit(X, Y, structure=None, **options):
    return StructuredSVM(structure or Chain(), **options).fit(X, Y)


@pytest.mark.parametrize("names", [[7, 40, -3], ["x", "yy", "z"], [1, "1", 2.5], [(0, 1), (1, 0), ()], list(Tag)])
def test_labels_come_back_as_given(names):
    X, Y = [np.eye(3)[[0, 1, 2, 1]], np.eye(3)[[2]]], [[names[k] for k in (0, 1, 2, 1)], [names[2]]]
    predicted = fit(X, Y, C=10).predict(X)
    assert predicted == Y
    assert [type(label) for label in predicted[0]] == [type(label) for label in Y[0]]
    assert fit(np.eye(3), names, Multiclass(), C=10).predict(np.eye(3)).tolist() == names


@pytest.mark.parametrize("container", [list, tuple, np.array, "".join])
def test_sequences_come_back_in_the_callers_container(container):
    X, y = [np.eye(2)], container(["a", "b"])
    (predicted,) = fit(X, [y], C=10).predict(X)
    assert type(predicted) is type(y) and list(predicted) == ["a", "b"]


def test_a_declared_label_keeps_its_column():
    model = fit([np.eye(2)], [["b", "a"]], Chain(labels=["b", "unseen", "a"]), C=10)
    nodes, transitions = model.structure_.tables(model.coef_)
    assert model.structure_.labels_ == ["b", "unseen", "a"]
    assert nodes[:2].argmax(axis=1).tolist() == [0, 2]
    assert np.unravel_index(transitions.argmax(), (3, 3)) == (0, 2)


def test_every_form_of_the_same_features_gives_the_same_model():
    X, Y = random_chains(0, n_features=4)
    X = [(x > 0).astype(int) for x in X]
    forms = {
        "lists": lambda x: x.tolist(),
        "float32": lambda x: np.asfortranarray(x, np.float32),
        "coo": sparse.coo_array,
        "strings": lambda x: [[f"f{j}" for j in np.flatnonzero(row)] for row in x],
        "sets": lambda x: [{f"f{j}" for j in np.flatnonzero(row)} for row in x],
        "numbers": lambda x: [{f"f{j}": value for j, value in enumerate(row)} for row in x],
        "mixed": lambda x: [
            {"a": bool(row[0]), "b": 1.0 * row[1], "c": row[2], **({"d": "on"} if row[3] else {})} for row in x
        ],
    }
    expected = fit(X, Y, tol=1e-8)
    for name, form in forms.items():
        inputs = [form(x) for x in X]
        model = fit(inputs, Y, tol=1e-8)
        assert model.primal_ == pytest.approx(expected.primal_), name
        assert model.objective(inputs, Y) == pytest.approx(model.primal_), name
        assert model.score(inputs, Y) == expected.score(X, Y), name


def test_every_form_of_flat_features_gives_the_same_model():
    X, Y = random_classes(0)
    matrix = sparse.csr_array(X)
    expected = fit(X, Y, Multiclass(), tol=1e-8)
    for inputs in (X.tolist(), matrix, list(matrix), list(sparse.csr_matrix(X)), [{"a": a, "b": b} for a, b in X]):
        model = fit(inputs, Y, Multiclass(), tol=1e-8)
        assert model.coef_ == pytest.approx(expected.coef_, abs=1e-3)
        assert (model.predict(inputs) == expected.predict(X)).all()


def test_unseen_names_are_ignored():
    model = fit([[["a"], ["b"]], [["b"]]], [["A", "B"], ["B"]], C=10)
    assert model.predict([[["new", "a"], {"b": 1, "other": 9.0}]]) == [["A", "B"]]
    assert model.structure_.feature_names_ == ["a", "b"]


def test_prediction_agrees_with_enumeration_at_every_length():
    model = fit(*random_chains(0))
    X, _ = random_chains(1)
    best = [max(labellings(3)(x), key=lambda y, x=x: model.coef_ @ chain_phi(3)(x, y)) for x in X]
    assert [tuple(y) for y in model.predict(X)] == best
    assert [tuple(model.structure_.argmax(x, model.coef_)) for x in X] == best
    assert len(model.predict([[]])[0]) == 0 and model.predict([]) == []


def test_gibbs_marginals_agree_with_enumeration():
    X, Y = random_chains(0)
    model = fit(X, Y)
    paths = np.array(list(labellings(3)(X[0])))
    probabilities = softmax([model.coef_ @ chain_phi(3)(X[0], y) for y in paths])
    expected = np.einsum("p,ptk->tk", probabilities, np.eye(3)[paths])
    assert model.model_.posterior(X[:1]).marginals()[0].nodes == pytest.approx(expected)


@pytest.mark.parametrize("solver", ["marginal_dual", "n_slack"])
def test_training_marginals_are_consistent_and_give_the_dual_value(solver):
    X, Y = random_chains(0)
    model = fit(X, Y, C=2.0, solver=solver)
    w, loss = 0, 0
    for x, y, (nodes, edges) in zip(X, Y, model.marginals_, strict=True):
        assert (nodes >= 0).all() and (edges >= 0).all() and np.allclose(nodes.sum(axis=1), 1)
        assert np.allclose(edges.sum(axis=2), nodes[:-1]) and np.allclose(edges.sum(axis=1), nodes[1:])
        expected = np.concatenate([(np.c_[x, np.ones(len(x))].T @ nodes).ravel(), edges.sum(axis=0).ravel()])
        w = w + 2.0 * (chain_phi(3)(x, y) - expected)
        loss += 2.0 * (1 - nodes[range(len(y)), y]).sum()
    assert loss - w @ w / 2 == pytest.approx(model.dual_)


def test_score_counts_labels_and_takes_unseen_ones_as_wrong():
    X = [np.eye(2), np.eye(2)[:1]]
    model = fit(X, ["ab", "a"], C=10)
    assert model.score(X, ["ab", "z"]) == pytest.approx(2 / 3)
    assert model.score(X, ["ab", "z"], sample_weight=[1, 2]) == 0.5


GOOD = np.ones((2, 3))
OUT_OF_RANGE = sparse.csr_array(([1.0], [7], [0, 0, 1]), shape=(2, 3))


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ([[1, 2, 3], [1, np.nan, 3]], "example 1, position 1: feature 1 is nan"),
        (sparse.csr_array([[0, 0, np.inf], [1, 0, 0]]), "example 1, position 0: feature 2 is inf"),
        (GOOD * 1e200, "example 1, position 0: .*too large"),
        (np.ones((2, 4)), "example 1 has 4 features, expected 3"),
        (np.ones(3), "example 1: expected a 2-D array"),
        ([[1, 2, 3], [1]], "example 1: its rows of features differ"),
        ([["a"], ["b"]], "example 1: features must be real numbers"),
        (GOOD * 1j, "example 1: features must be real numbers"),
        (OUT_OF_RANGE, "example 1, position 1: .*index out of range"),
    ],
)
def test_bad_numeric_features(x, message):
    with pytest.raises(ValueError, match=message):
        fit([GOOD, x], ["ab", "ab"])
    with pytest.raises(ValueError, match=message.replace("example 1", "example 300")):
        fit([GOOD], ["ab"]).predict([GOOD] * 300 + [x])


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (["the", "cat"], r"example 1, position 0: .*write \['the'\]"),
        ([["a"], [3]], "example 1, position 1: a named feature must be a string"),
        ([["a"], {"b": float("nan")}], "example 1, position 1: feature 'b' is nan"),
        ([{"b": None}, ["a"]], "example 1, position 0: feature 'b' must be"),
        ("ab", "example 1: expected a sequence"),
    ],
)
def test_bad_named_features(x, message):
    good = [["a"], ["b"]]
    with pytest.raises(ValueError, match=message):
        fit([good, x], ["ab", "ab"])
    with pytest.raises(ValueError, match=message):
        fit([good], ["ab"]).predict([good, x])


@pytest.mark.parametrize(
    ("structure", "Y", "message"),
    [
        (Chain(), ["ab", "abc"], "example 1 has 2 rows of features, but 3 labels"),
        (Chain(), ["ab", 3], "example 1: expected a sequence of labels"),
        (Chain(), ["ab", ["a", None]], "example 1, position 1: None is not a valid label"),
        (Chain(), ["ab", [np.nan, 1]], "example 1, position 0: nan is not a valid label"),
        (Chain(labels="ab"), ["ab", "ac"], "example 1, position 1: label 'c' is not one of"),
        (Chain(labels="aab"), ["ab", "ab"], "distinct"),
        (Chain(cost_matrix=np.zeros((3, 3))), ["ab", "ab"], "cost_matrix has shape"),
        (Chain(cost_matrix=np.ones((2, 2))), ["ab", "ab"], "zeros on the diagonal"),
        (Chain(fit_intercept="no"), ["ab", "ab"], "fit_intercept"),
    ],
)
def test_bad_labels_and_parameters(structure, Y, message):
    with pytest.raises(ValueError, match=message):
        fit([GOOD, GOOD], Y, structure)


def test_named_features_are_refused_by_a_numeric_model():
    with pytest.raises(ValueError, match="trained on numeric features"):
        fit([GOOD], ["ab"]).predict([[["a"]]])


def test_pandas_tables_keep_their_columns(tmp_path):
    table = pd.DataFrame({"a": ["x", "y"], "b": ["y", "x"]})
    assert fit(table, [0, 1], Multiclass(), C=10).predict(table[["b", "a"]]).tolist() == [0, 1]
    fit([table], [pd.Series([0, 1])], Chain(labels=pd.Index([0, 1])), C=10).save(tmp_path / "m")
    assert load(tmp_path / "m").predict([pd.Series(table.to_dict("records"))]) == [[0, 1]]


def test_a_subclass_scores_as_its_base():
    class Same(Chain):
        def initialize(self, X, Y):
            super().initialize(X, Y)

    X, Y = random_chains(0)
    assert fit(X, Y, Same(), tol=1e-8).score(X, Y) == fit(X, Y, tol=1e-8).score(X, Y)
