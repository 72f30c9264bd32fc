"""The pickles in `fixtures/pickles` were written by the releases of each version, and are never regenerated."""

import copy
import gzip
import importlib
import io
import pickle
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest

from structsvm import Dependencies, StructuredSVM
from structsvm.structures import Chain

FIXTURES = Path(__file__).parents[1] / "fixtures" / "pickles"
MODELS = sorted(
    str(path.relative_to(FIXTURES)) for path in FIXTURES.glob("*/*.gz") if path.name[:7] not in ("objects", "grammar")
)


def opened(name):
    return pickle.loads(gzip.decompress((FIXTURES / name).read_bytes()))


def assert_same(found, expected):
    if isinstance(expected, dict):
        assert found.keys() == expected.keys()
        assert_same([found[key] for key in expected], list(expected.values()))
    elif isinstance(expected, list | tuple):
        assert len(found) == len(expected)
        for pair in zip(found, expected):
            assert_same(*pair)
    elif isinstance(expected, Dependencies):
        assert found == expected
    elif np.asarray(expected).dtype.kind == "f":
        np.testing.assert_allclose(found, expected, atol=1e-9)
    else:
        assert np.array_equal(found, expected)


def numbers(value):
    """Return the numbers in some nested tables, in order."""
    if isinstance(value, float | np.ndarray):
        return np.ravel(value).tolist()
    return [number for each in (value.values() if isinstance(value, dict) else value) for number in numbers(each)]


def classes_named(value):
    """Return the (module, name) of each class or function of ours that a pickle of the value names."""
    named = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            named.add((module, name))
            return super().find_class(module, name)

    Recorder(io.BytesIO(pickle.dumps(value))).load()
    return {(module, name) for module, name in named if module.partition(".")[0] == "structsvm"}


def assert_only_public(value):
    for module, name in classes_named(value):
        assert module in ("structsvm", "structsvm.structures", "structsvm.grammar", "structsvm.encoders")
        assert name in importlib.import_module(module).__all__


@pytest.mark.parametrize("again", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_a_released_estimator_opens_whole(name, again):
    case = opened(name)
    model = pickle.loads(pickle.dumps(case["model"])) if again else case["model"]
    assert_same(model.predict(case["X"]), case["predicted"])
    assert model.primal_ == case["primal"]
    if case["marginals"] is not None:
        assert_same(numbers(model.marginals_), case["marginals"])


@pytest.mark.parametrize("name", MODELS)
def test_a_new_pickle_names_only_public_classes(name):
    model = (case := opened(name))["model"]
    assert_only_public(model)
    with warnings.catch_warnings(action="ignore"):
        assert_only_public(model.fit(case["X"], case["Y"]))


@pytest.mark.parametrize("name", ["parser", "parse", "parser_written_grammar"])
def test_a_released_parser_learns_more(name):
    model = (case := opened(f"v1/{name}.pickle.gz"))["model"]
    before = model.predict(case["X"])
    assert model.set_params(C=1e-6, tol=0.01).partial_fit(case["X"], case["Y"]).predict(case["X"]) == before


@pytest.mark.parametrize("name", ["chain_marginal_dual", "chain_n_slack", "chain_kernel", "multiclass_svm", "graph"])
def test_a_released_estimator_warm_starts_from_its_dual_solution(name):
    model = (case := opened(f"v1/{name}.pickle.gz"))["model"]
    dual = model.dual_
    model.set_params(warm_start=True, max_iter=1, tol=1.0).fit(case["X"], case["Y"])
    assert model.dual_ >= dual * (1 - 1e-9)


def test_released_structures_weights_and_marginals_open():
    saved = opened("v1/objects.pickle.gz")
    assert isinstance(saved["unfitted"][0], StructuredSVM)
    assert_same(saved["structure"].argmax(saved["x"], saved["coef"]), saved["y"])
    assert dict(saved["named_weights"]) == saved["as_dict"]
    assert_same(saved["marginals"][0], saved["first_marginals"])
    assert_only_public([saved["unfitted"], saved["structure"], saved["block"]])


def test_released_grammars_open():
    for grammar, sentence, best, text in opened("v1/grammars.pickle.gz"):
        assert_only_public(grammar)
        for each in (grammar, pickle.loads(pickle.dumps(grammar)), copy.deepcopy(grammar)):
            assert each.to_string() == text
            assert [tree for tree, _ in each.k_best(sentence, 3)] == [tree for tree, _ in best]


def test_a_released_pickle_opens_before_anything_is_imported():
    code = "import gzip, pickle, sys; print(len(pickle.load(gzip.open(sys.argv[1]))['model'].classes_))"
    command = [sys.executable, "-c", code, FIXTURES / "v1" / "output_code_svm_joint.pickle.gz"]
    assert int(subprocess.run(command, capture_output=True, check=True).stdout) > 1


def test_a_pickle_from_a_later_release_is_refused():
    with pytest.raises(ValueError, match=r"version 99.*upgrade"):
        Chain().__setstate__(Chain().__getstate__() | {"_structsvm_version": 99})
