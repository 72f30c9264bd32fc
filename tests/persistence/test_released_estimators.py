"""Pickles and model files of version 2 open whole, and go on learning. The fixtures are never regenerated."""

import pickle
import shutil

import pytest
from persistence.released_cases import MODELS
from persistence.released_data import FOLDER
from persistence.released_facts import (
    assert_answers,
    assert_answers_after_training,
    assert_overlaps,
    recorded,
    unpickled,
)

from structsvm import load

EXPECTED = recorded("models")
STORED = [(name, form) for name, facts in EXPECTED.items() for form in ("pickle", "file") if form in facts]


@pytest.fixture(autouse=True)
def in_a_folder(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if "encoder" in request.node.name:
        shutil.copytree(request.getfixturevalue("tiny_encoder"), "tiny")


def opened(name, form):
    if form == "pickle":
        return unpickled(FOLDER / "models" / f"{name}.pickle.gz")
    return load(FOLDER / "models" / f"{name}.ssvm", **MODELS[name].given())


def stored_again(model, name, form):
    if form == "pickle":
        return pickle.loads(pickle.dumps(model))
    model.save("again.ssvm")
    return load("again.ssvm", **MODELS[name].given())


def facts(name, form):
    found = EXPECTED[name]["both"] | EXPECTED[name][form]
    if name == "own_chain":  # they have the form of a chain's now, which another test checks
        found.pop("marginals_", None)
    return found


def main_facts(name, form):
    """Leave out the slower questions whose answers follow from the others'."""
    derived = ("k_best", "k_best probabilities", "max_marginals", "predict_marginals", "entities", "score")
    return {question: each for question, each in facts(name, form).items() if question not in derived}


def test_every_case_has_its_fixtures():
    assert EXPECTED.keys() == MODELS.keys()


@pytest.mark.parametrize("name, form", STORED)
def test_it_opens_whole_and_can_be_stored_again(name, form):
    model, data = opened(name, form), MODELS[name].data()
    again = stored_again(model, name, form)
    assert_answers(model, data, facts(name, form))
    assert_answers(again, data, main_facts(name, form))


@pytest.mark.parametrize("name", [name for name, form in STORED if form == "file"])
def test_its_pickle_saves_a_model_file(name):
    model = stored_again(opened(name, "pickle"), name, "file")
    assert_answers(model, MODELS[name].data(), main_facts(name, "file"))


@pytest.mark.filterwarnings("error:warm_start")
@pytest.mark.parametrize("name", [name for name, each in EXPECTED.items() if "warm" in each])
def test_its_pickle_warm_starts(name):
    """A convex fit ends at the same optimum. Where the pickle has the dual solution, it begins there."""
    model = opened(name, "pickle")
    dual, primal = model.dual_, model.primal_
    model.set_params(warm_start=True).fit(*MODELS[name].data().train)
    if EXPECTED[name]["warm"] == "not convex":
        assert model.primal_ <= primal * (1 + model.tol)
    else:
        assert_overlaps(model, dual, primal)
    if EXPECTED[name]["warm"] == "dual" and name != "own_chain":  # its cells were in another order
        assert model.history_[0]["dual"] >= dual - 1e-9


@pytest.mark.parametrize("name, form", [(name, form) for name, form in STORED if "partial_fit" in EXPECTED[name]])
def test_it_learns_from_new_labels_and_features(name, form):
    model, data = opened(name, form), MODELS[name].data()
    expected = EXPECTED[name]["partial_fit"]
    model.set_params(tol=1e-3).partial_fit(*data.later)
    assert_overlaps(model, *expected["bracket"])
    assert_answers_after_training(model, data, expected["facts"])


def test_a_subclass_of_a_chain_keeps_its_training_marginals():
    model, (X, _) = opened("own_chain", "pickle"), MODELS["own_chain"].data().train
    for x, (nodes, _) in zip(X, model.marginals_, strict=True):
        assert nodes.sum(axis=1) == pytest.approx([1] * len(x))
