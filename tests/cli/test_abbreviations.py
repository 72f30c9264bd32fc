"""The fixture lists the flags of each command in the first release, which accepted any unambiguous prefix."""

import json
from pathlib import Path

import pytest

from structsvm.cli.arguments import parse_arguments

RELEASED = json.loads((Path(__file__).parents[1] / "fixtures" / "flags.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("command", RELEASED)
def test_a_released_abbreviation_keeps_its_meaning(command, capsys):
    def outcome(*words):
        files = {"train": ["a", "-o", "b"], "demo": [], "inspect": ["a"]}.get(command.split()[0], ["a", "b"])
        try:
            return repr(parse_arguments([*command.split(), *files, *words]))
        except SystemExit:
            return capsys.readouterr()

    for flag in RELEASED[command]:
        prefixes = [flag[:end] for end in range(3, len(flag)) if flag[:end] != "--text"]
        clear = [each for each in prefixes if sum(other.startswith(each) for other in RELEASED[command]) == 1]
        expected = outcome(flag, "1")
        assert [each for each in clear if outcome(each, "1") != expected] == []


def test_values_and_newer_flags_are_left_alone():
    args = parse_arguments(["predict", "--enc=latin-1", "--encoder", "name", "--text", "--", "--enc"])
    assert (args.encoding, args.encoder, args.text, args.model) == ("latin-1", "name", True, "--enc")
