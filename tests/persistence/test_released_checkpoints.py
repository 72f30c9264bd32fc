"""Fits that version 2 left half done go on from their checkpoints. The fixtures are never regenerated.

`passes` is how far the interrupted fit had come, and `bracket` is the certificate of one that was never interrupted.
A name that ends in `.tagger` is a parser that was stopped in its tagger. The tags that it then trains on may differ
slightly, and so may its optimum.
"""

import copy
import shutil

import pytest
from persistence.released_cases import CHECKPOINTS, COMMAND_CHECKPOINTS
from persistence.released_data import FOLDER, INPUTS
from persistence.released_facts import assert_overlaps, opened_from_command, recorded, run, train

from structsvm import Checkpoint

FROM_PYTHON = recorded("checkpoints")
FROM_COMMANDS = recorded("command_checkpoints")


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_resumed(model, expected):
    """A fit that started afresh would have earlier passes in its history, and a lower dual at first."""
    assert model.converged_
    if "bracket" in expected:
        assert_overlaps(model, *expected["bracket"])
    if "passes" in expected:
        assert model.history_[0]["iteration"] > expected["passes"]
    if "tagger_passes" in expected:
        assert model.tagger_.history_[0]["iteration"] > expected["tagger_passes"]
    if "task_passes" in expected:  # a task of a code that had finished takes one more
        assert model.n_iter_ > expected["task_passes"]
    if "dual" in expected:
        assert model.history_[0]["dual"] >= expected["dual"] - 1e-9


@pytest.mark.parametrize("name", FROM_PYTHON)
def test_a_fit_from_python_resumes(name):
    case = CHECKPOINTS[name.partition(".")[0]]
    shutil.copy(FOLDER / "checkpoints" / f"{name}.state", "fit.state")
    model = copy.deepcopy(case.model).set_params(tol=FROM_PYTHON[name]["tol"])
    with Checkpoint("fit.state", identity={"case": name, "sizes": (1, 2.5)}):
        train(model, case)
    expected = dict(FROM_PYTHON[name])
    if name == "own_chain":  # its cells were in another order, so it goes on from its weights
        del expected["dual"]
    assert_resumed(model, expected)


@pytest.mark.parametrize("name", FROM_COMMANDS)
def test_a_command_resumes(name):
    options, expected = COMMAND_CHECKPOINTS[name.partition(".")[0]], FROM_COMMANDS[name]
    shutil.copytree(INPUTS, ".", dirs_exist_ok=True)
    shutil.copy(FOLDER / "commands" / "tagger_words.ssvm", ".")
    shutil.copy(FOLDER / "command_checkpoints" / f"{name}.state", "fit.state")
    run(f"train {options} --tol {expected['tol']} -q --checkpoint fit.state --resume -o model.ssvm")
    assert_resumed(opened_from_command("model.ssvm", options), expected)
