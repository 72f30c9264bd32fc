"""Named features, their cut-off and their hashing, against the matrices that they stand for."""

import pickle
from collections import Counter
from types import MappingProxyType

import numpy as np
import pytest
from oracles import assert_agrees, chain_phi, hamming, labellings, random_chains, solve_qp

from structsvm import StructuredSVM, load
from structsvm.features import named
from structsvm.features.encoder import FeatureEncoder, Features
from structsvm.features.on_demand import OnDemand
from structsvm.features.vocabulary import Buckets
from structsvm.structures import Chain, Graph, Multiclass, MultiLabel

MEANINGS = [
    (["a", "b", "a"], {"a": 2, "b": 1}),
    ({"e": [0.5, 0, -2], "a": 3}, {"e[0]": 0.5, "e[2]": -2, "a": 3}),
    ([], {}),
    (frozenset("cb"), {"b": 1, "c": 1}),
    (np.array(["d", "a"]), {"a": 1, "d": 1}),
    ({"on": True, "off": False, "zero": 0, "np": np.True_, "x": np.float32(0.25)}, {"on": 1, "np": 1, "x": 0.25}),
    ({"w": "the", "tags": ["N", "V"], "none": [], 3: "x"}, {"w=the": 1, "tags=N": 1, "tags=V": 1, "3=x": 1}),
    ({"e": np.array([1, 2], np.int8), "f": (True,), "e[0]": 4}, {"e[0]": 5, "e[1]": 2, "f[0]": 1}),
    ({"l": {"w": "a", "n": 2, "r": {"s": {"x"}, "v": [7]}}}, {"l:w=a": 1, "l:n": 2, "l:r:s=x": 1, "l:r:v[0]": 7}),
    ({"l:v": [1.0], "l": {"v": [2.0]}}, {"l:v[0]": 3}),
    (MappingProxyType({"e": np.ones(3, np.float32)}), {"e[0]": 1, "e[1]": 1, "e[2]": 1}),
    ({}, {}),
]


def as_dicts(encoder, rows):
    return [{name: value for name, value in zip(encoder.names, row) if value} for row in rows.matrix.toarray()]


@pytest.mark.parametrize("at_once", [1, 7, 1000])
def test_what_each_row_means(at_once, monkeypatch):
    monkeypatch.setattr(named, "_NAMES_AT_ONCE", at_once)
    given, meant = map(list, zip(*MEANINGS))
    examples = [[], given[:1], given[1:5], [], given[5:], []]
    encoder, rows = FeatureEncoder.learn(examples, Features(intercept=True))
    assert as_dicts(encoder, rows) == as_dicts(encoder, encoder.encode(OnDemand(list, examples))) == meant
    assert rows.starts.tolist() == [0, 0, 1, 5, 5, 12, 12] and (rows.matrix.toarray()[:, -1] == 1).all()
    few = FeatureEncoder.learn([[{"a": 1, "e": [1]}]], Features())[0]
    assert as_dicts(few, few.encode(examples)) == [{k: row[k] for k in ("a", "e[0]") if k in row} for row in meant]


def random_names(seed):
    """Names repeat within a row, as hashed ones do."""
    rng, (_, Y) = np.random.default_rng(seed), random_chains(seed)
    return [[[f"f{k}" for k in label + rng.geometric(0.4, size=6)] for label in y] for y in Y], Y


def counted(X, column, width):
    rows = [[Counter(map(column, row)) for row in x] for x in X]
    return [np.array([[row[j] for j in range(width)] for row in x], float).reshape(-1, width) for x in rows]


@pytest.mark.parametrize("solver", ["marginal_dual", "n_slack", "exponentiated_gradient"])
@pytest.mark.parametrize("options", [{}, {"min_count": 4}, {"n_buckets": 3}], ids=str)
def test_a_fit_agrees_with_the_counted_matrix(solver, options, tmp_path):
    X, Y = random_names(0)
    counts = Counter(name for x in X for row in x for name in row)
    kept = [name for name in counts if counts[name] >= options.get("min_count", 1)]
    column, width = {name: j for j, name in enumerate(kept)}.get, len(kept)
    if "n_buckets" in options:
        column, width, kept = lambda name: Buckets(3).columns([name], learn=False)[0], 3, None
    model = StructuredSVM(Chain(**options), C=0.1, solver=solver, tol=1e-3).fit(X, Y)
    assert model.structure_.feature_names_ == kept
    assert_agrees(model, *solve_qp(counted(X, column, width), Y, chain_phi(3), hamming, labellings(3), 0.1))
    model.save(tmp_path / "m")
    test = random_names(1)[0]
    for other in (load(tmp_path / "m"), pickle.loads(pickle.dumps(model))):
        for x, y in zip(counted(test, column, width), other.predict(test)):
            assert tuple(y) == max(labellings(3)(x), key=lambda z, x=x: model.coef_ @ chain_phi(3)(x, z))


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("kind", [Multiclass, MultiLabel, Graph])
def test_every_structure_takes_hashed_features(kind, kernel):
    X, Y = random_names(0)
    models = []
    dense = counted(X, lambda name: Buckets(2).columns([name], learn=False)[0], 2)
    for inputs, structure in ((X, kind(n_buckets=2)), (dense, kind())):
        rows, labels = [row for x in inputs for row in x], np.concatenate(Y)
        data = {
            Multiclass: (rows, labels),
            MultiLabel: (rows, np.eye(3)[labels]),
            Graph: ([(rows, [(0, 1)])], [labels]),
        }
        models.append(StructuredSVM(structure, kernel=kernel, C=0.1, tol=1e-5).fit(*data[kind]))
    assert models[0].primal_ == pytest.approx(models[1].primal_, rel=2e-5)


def test_numpy_strings_are_saved(tmp_path):
    StructuredSVM(Chain()).fit([np.array([["a", "b"], ["c", "b"]])], ["AB"]).save(tmp_path / "m")
    assert load(tmp_path / "m").structure_.feature_names_ == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"v": [1, np.inf]}, "the vector 'v' has a NaN or infinite value"),
        ({"v": np.ones((2, 2))}, "feature 'v' must be"),
        ({"v": [[1], [1, 2]]}, "feature 'v' must be"),
        ({"v": ["a", 1]}, "feature 'v' must be"),
        ({"v": [1, None]}, "feature 'v' must be"),
        ({"v": b"bytes"}, "feature 'v' must be"),
        ({"v": 1j}, "feature 'v' must be"),
        ({"v": 1e200}, "feature .* too large"),
        ({"v": 10**400}, "a feature is too large"),
        ({3: 1.0}, "a named feature must be a string, got 3"),
        ([("v", 1.0)], "a named feature must be a string"),
        (np.array("a"), "named features are a list of strings or a dict"),
        (None, "named features are a list of strings or a dict"),
    ],
)
def test_a_bad_row_is_named(row, message, monkeypatch):
    monkeypatch.setattr(named, "_NAMES_AT_ONCE", 2)
    with pytest.raises(ValueError, match=f"example 3, position 1: {message}"):
        FeatureEncoder.learn([[["a"], ["b"]]] * 3 + [[["a"], row]], Features())


@pytest.mark.parametrize(
    ("options", "x", "message"),
    [
        ({"min_count": 0}, [["a"]], "min_count must be"),
        ({"min_count": 1.5}, [["a"]], "min_count must be"),
        ({"min_count": 2}, [["a"]], "no feature occurs min_count=2 times; the most is 1"),
        ({"n_buckets": 0}, [["a"]], "n_buckets must be"),
        ({"n_buckets": True}, [["a"]], "n_buckets must be"),
        ({"n_buckets": 1 << 40}, [["a"]], "the limit of"),
        ({"n_buckets": 8, "min_count": 2}, [["a"]], "use one or the other"),
        ({"n_buckets": 8}, [[1.0]], "for named features, but these are numeric"),
    ],
)
def test_bad_options(options, x, message):
    with pytest.raises(ValueError, match=message):
        StructuredSVM(Chain(**options)).fit([x], ["A"])
