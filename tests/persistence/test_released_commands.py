"""The model files that `structsvm train` wrote in version 2 work as they did. They are never regenerated."""

import shutil

import pytest
from persistence.released_cases import COMMANDS
from persistence.released_data import FOLDER, INPUTS
from persistence.released_facts import (
    assert_answers,
    assert_answers_after_training,
    assert_holds,
    assert_overlaps,
    opened_from_command,
    printed,
    recorded,
    run,
)

EXPECTED = recorded("commands")


@pytest.fixture(autouse=True)
def beside_the_model(name, request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(INPUTS, ".", dirs_exist_ok=True)
    shutil.copy(FOLDER / "commands" / f"{name}.ssvm", "model.ssvm")
    if "encoder" in name:
        shutil.copytree(request.getfixturevalue("tiny_encoder"), "tiny")


def assert_prints(outputs):
    for command, output in outputs.items():
        assert_holds(printed(command), output, command)


@pytest.mark.parametrize("name", COMMANDS)
def test_the_commands_print_what_they_did(name):
    assert_prints(EXPECTED[name]["printed"])


@pytest.mark.parametrize("name", COMMANDS)
def test_it_opens_whole_in_python(name):
    assert_answers(opened_from_command("model.ssvm", COMMANDS[name].train), None, EXPECTED[name]["facts"])


@pytest.mark.parametrize("name", [name for name in COMMANDS if name.startswith("tagger")])
def test_a_tagger_that_is_saved_again_reads_files_as_it_did(name):
    opened_from_command("model.ssvm", COMMANDS[name].train).save("model.ssvm")
    outputs = EXPECTED[name]["printed"]
    assert_prints({command: output for command, output in outputs.items() if not command.startswith("inspect")})


@pytest.mark.parametrize("name", [name for name, each in EXPECTED.items() if "from" in each])
def test_training_goes_on_from_it(name):
    expected = EXPECTED[name]["from"]
    run(expected["command"])
    model = opened_from_command("later.ssvm", COMMANDS[name].train)
    assert_overlaps(model, *expected["bracket"])
    assert_answers_after_training(model, None, expected["facts"])
