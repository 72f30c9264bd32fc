"""Files, pickles and checkpoints of version 3 open whole. The fixtures are never regenerated.

The models are those of version 2, stored again, so the answers that version 2 recorded must still hold.
"""

import copy
import shutil

import pytest
from persistence import released_data
from persistence.released_cases import CHECKPOINTS, COMMANDS, MODELS
from persistence.released_facts import assert_answers, assert_overlaps, printed, recorded, train, unpickled

from structsvm import Checkpoint, load

FOLDER = released_data.FOLDER.parent / "v3"
EXPECTED = recorded("models")


def stored(pattern):
    return pytest.mark.parametrize("path", sorted(FOLDER.glob(pattern)), ids=lambda path: path.name)


@pytest.fixture(autouse=True)
def in_a_folder(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if "encoder" in request.node.name:
        shutil.copytree(request.getfixturevalue("tiny_encoder"), "tiny")


@stored("models/*")
def test_a_model_opens_whole(path):
    name, is_file = path.name.partition(".")[0], path.suffix == ".ssvm"
    model = load(path, **MODELS[name].given()) if is_file else unpickled(path)
    facts = EXPECTED[name]["both"] | ({} if is_file else EXPECTED[name]["pickle"])
    assert_answers(model, MODELS[name].data(), facts)


@stored("checkpoints/*")
def test_a_checkpoint_of_two_passes_resumes(path):
    case = CHECKPOINTS[path.stem]
    shutil.copy(path, "fit.state")
    with Checkpoint("fit.state"):
        model = train(copy.deepcopy(case.model), case)
    afresh = train(copy.deepcopy(case.model), case)
    assert model.history_[0]["iteration"] > 2
    assert_overlaps(model, afresh.dual_, afresh.primal_)


@stored("commands/*")
def test_a_model_from_a_command_reads_its_files(path):
    shutil.copytree(released_data.INPUTS, ".", dirs_exist_ok=True)
    earlier, use = released_data.FOLDER / "commands" / path.name, COMMANDS[path.stem].use
    assert printed(f"evaluate {path} {use}") == printed(f"evaluate {earlier} {use}")
