import pytest
from nltk import Tree

from structsvm.io import read_parses

LINES = [f"(S (NP (PRP We)) (VP (VBD {verb})))" for verb in ("left", "won", "ate")]
GOLD = list(map(Tree.fromstring, LINES))


def test_blank_lines_are_failures_only_if_the_count_calls_for_them(tmp_path):
    path = tmp_path / "parsed"
    path.write_text("\n\n".join(LINES))
    assert read_parses(path, GOLD) == read_parses(tmp_path, GOLD) == GOLD
    path.write_text(f"{LINES[0]}\n\n{LINES[2]}\n\n")
    assert read_parses(path, GOLD) == [GOLD[0], None, GOLD[2]]


def test_a_stray_blank_line_is_refused(tmp_path):
    path = tmp_path / "parsed"
    path.write_text(f"{LINES[0]}\n\n{LINES[1]}\n")
    with pytest.raises(ValueError, match=r"line 3: .* those of gold tree 2"):
        read_parses(path, GOLD)
