import json
import pickle
import re
import subprocess
import sys

import pytest
from sklearn.base import clone

from structsvm import Dependencies, DependencyParser, MaxMarginParser, Token, load, plot
from structsvm.datasets import load_toy_dependencies, load_toy_treebank
from structsvm.io import read_dependencies

TREES = load_toy_dependencies()
TRAIN, TEST = ("".join(tree.conllu() for tree in some) for some in (TREES[:250], TREES[250:]))
ODD = """# newdoc

# text = Vino al mar
1\tVino\tvenir\tVERB\tV\tMood=Ind\t0\troot\t0:root\tNote=x
2-3\tal\t_\t_\t_\t_\t_\t_\t_\t_
2\ta\ta\tADP\t_\t_\t4\tcase\t_\t_
3\tel\tel\tDET\t_\t_\t4\tdet\t_\t_
3.1\tgran\t_\t_\t_\t_\t_\t_\t4:amod\t_
4\tmar\tmar\tNOUN\t_\t_\t1\tobl:arg\t_\t_

# the end
"""


def rows(*heads):
    return "".join(f"{d}\tw\t_\tX\t_\t_\t{head}\tdep\t_\t_\n" for d, head in enumerate(heads, 1)) + "\n"


@pytest.fixture(scope="module")
def parser():
    return DependencyParser().fit(TREES[:250])


@pytest.fixture
def saved(parser, tmp_path):
    parser.save(tmp_path / "model")


def test_the_command_trains_what_python_does(succeeds, parser):
    out = succeeds("train dependency-parser train -o model --dev test -q -j 2", train=TRAIN, test=TEST)
    scores = json.loads(succeeds("evaluate model test --json --errors 1"))
    assert scores["las"]["f1"] == parser.evaluate(TREES[250:]).las.f1 > 75 and len(scores["errors"]) == 1
    assert f"held-out LAS {scores['las']['f1']:.2f}" in out and "Certificate (exact)" in out
    assert json.loads(succeeds("evaluate model test --json --text"))["words"]["f1"] > 98
    assert json.loads(succeeds("evaluate model test --json --keep-tags"))["upos"]["f1"] == 100
    assert any(
        "[d]=" in each["feature"] for each in json.loads(succeeds("inspect model --json"))["heaviest"]["features"]
    )


def test_predict_keeps_every_other_line_and_column(succeeds, saved):
    def others(text):
        return [row[:3] + row[4:6] + row[9:] for row in (line.split("\t") for line in text.splitlines())]

    parsed = succeeds("predict model odd", odd=ODD)
    assert others(parsed) == [row for row in others(ODD) if not re.fullmatch(r"\d+\.\d+", row[0])]
    assert {line.split("\t")[8] for line in parsed.splitlines() if line[:1].isdigit()} == {"_"}  # DEPS was the gold's


@pytest.mark.parametrize("option", ["--text", ""])
def test_the_output_passes_the_official_validator(succeeds, saved, tmp_path, option):
    text = "He didn't see\nthe dog. We did!\n\nShe sleeps" if option else "He sleeps .\n\n1 dog barks\n"
    (tmp_path / "out").write_text(succeeds(f"predict model {option} text", text=text), encoding="utf-8")
    command = [sys.executable, "-m", "udtools.cli", "--lang", "en", "--level", "2", "out"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "PASSED" in done.stdout + done.stderr and len(read_dependencies("out")) == 2 + bool(option)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (rows(0, 3, 2), "line 5: the heads form a cycle"),
        (rows(0, 0), "line 5: words 1 and 2 both have the head 0"),
        (rows(0, 7), "line 5: the head 7 is neither"),
        (rows(0, "_"), "line 5: the word has no HEAD"),
        (rows(*range(401)), "line 4: the sentence has 401 words"),
    ],
    ids=range(5),
)
def test_a_bad_tree_is_named_or_skipped(refused, run, bad, message):
    assert f"bad, {message}" in refused("train dependency-parser bad -o model", bad=rows(0, 1) + bad + rows(2, 0))
    status, _, err = run("train dependency-parser bad -o model --skip-bad")
    assert status == 0 and "skipped 1 bad" in err and "Training on 2 trees" in err


def test_copies_parse_alike(parser, saved, tmp_path):
    text = " ".join(tree.text for tree in TREES[250:260])
    for other in (load(tmp_path / "model"), pickle.loads(pickle.dumps(parser)), clone(parser).fit(TREES[:250])):
        assert other.predict_text(text) == parser.predict_text(text)
    assert parser.dual_ <= parser.objective(TREES[:250]) <= parser.primal_ + 1e-9


def test_k_best_and_constraints(parser):
    words = TREES[260].words
    found = parser.k_best(words, 4)
    assert found[0][0] == parser.predict([words])[0] and len({tuple(tree.heads) for tree, _ in found}) == 4
    (forced,) = parser.predict([words], known=[{0: 0}])
    assert forced.heads[0] == 0 and forced.relations.count("root") == 1 and forced.relations[0] == "root"
    assert parser.predict([[]]) == [Dependencies([], [], [], [])] and parser.predict_text(" \n") == []


def test_a_treebank_with_crossing_arcs_gets_a_parser_that_allows_them():
    trees = [Dependencies(list("abcd"), list("ABCD"), [3, 4, 0, 3], ["x", "y", "root", "z"])] * 6
    assert DependencyParser().fit(trees).predict([list("abcd")]) == trees[:1]


def test_templates_read_other_columns():
    def tree(head):
        return Dependencies(["w", "w"], ["X", "X"], [[0, 1], [2, 0]][head], ["a", "a"], {"mine": ["HD", "DH"][head]})

    parser = DependencyParser(extra_templates=["mine[h] mine[d]"], C=1).fit([tree(0), tree(1)] * 5)
    assert [each.heads for each in parser.predict([tree(0), tree(1)])] == [[0, 1], [2, 0]]
    with pytest.raises(ValueError, match="read the column mine"):
        parser.predict([["w"]])


def test_multiword_tokens_that_do_not_spell_their_words_are_learnt(tmp_path):
    (tmp_path / "odd").write_text(ODD * 20, encoding="utf-8")
    (tree,) = DependencyParser().fit(read_dependencies(tmp_path / "odd")).predict_text(" Vino  al mar")
    assert tree.tokens[1] == Token("al", 7, 9, ("a", "el")) and tree.offsets == [(1, 5), (7, 9), (7, 9), (10, 13)]
    assert tree.relations == ["root", "case", "det", "obl:arg"]


def test_a_tagger_of_conllu_splits_as_its_treebank_does(succeeds):
    succeeds("train tagger odd -o model -q", odd=ODD * 20)
    assert succeeds("predict model --text text", text="Vino al mar").splitlines()[1:3] == [
        "a\tADP\t5\t7",
        "el\tDET\t5\t7",
    ]


@pytest.mark.parametrize("option", ["", "--segments"])
def test_entities_have_offsets(succeeds, option):
    succeeds(f"train tagger train -o model -q -C 10 {option}", train="Dr. O\nAda B-PER\nKing I-PER\nleft O\n. O\n")
    lines = succeeds("predict model --text text --json", text="Dr. Ada\nKing left. Dr. Ada King left.").splitlines()
    assert [json.loads(line)["entities"] for line in lines] == [
        [{"start": start, "end": start + 8, "label": "PER", "text": text}]
        for start, text in ((4, "Ada\nKing"), (23, "Ada King"))
    ]
    assert "The heaviest features" in succeeds("inspect model")


def test_the_constituency_parser_splits_text_and_warns_of_unsplit_words(succeeds):
    parser, text = MaxMarginParser("basic").fit(load_toy_treebank()[:60]), 'He didn\u2019t say "no", did he?'
    (found,) = parser.predict_text(text)
    assert found.tree.leaves() == ["He", "did", "n't", "say", "``", "no", "''", ",", "did", "he", "?"]
    assert [text[start:end] for start, end in found.offsets] == found.words
    with pytest.warns(UserWarning, match="'shares,' is taken as one word"):
        parser.predict([["He", "has", "shares,", "too"]])
    parser.save("model")
    assert json.loads(succeeds("predict model --text text --json", text=text))["tokens"][2]["start"] == 6


def test_the_picture_keeps_text_as_text_and_marks_mistakes():
    truth = Dependencies(["$a$", "b"], ["X", "Y"], [2, 0], ["det", "root"])
    ax = plot.dependencies(Dependencies(truth.words, ["X", "Z"], truth.heads, truth.relations), truth)
    assert [text.get_text() for text in ax.texts if text.get_color() == "#d62728"] == ["Z"]
    assert not any(text.get_parse_math() for text in ax.texts)


def test_a_header_row_is_skipped_and_a_title_is_named(saved, succeeds, refused):
    header = "ID\tFORM\tLEMMA\tUPOS\tXPOS\tFEATS\tHEAD\tDEPREL\tDEPS\tMISC\n"
    assert succeeds("predict model a", a=header + rows(2, 0)) == header + succeeds("predict model b", b=rows(2, 0))
    assert "line 1" in refused("predict model c", c="My treebank\n" + rows(2, 0))


def test_text_that_is_not_what_it_claims_is_named(saved, refused):
    assert "leave out --text" in refused("predict model a --text", a=ODD)
    assert "line 4: its `# text` line does not" in refused("evaluate model b --text", b=ODD.replace("= Vino", "= Fue"))


def test_an_earlier_confidence_is_not_kept(saved, succeeds):
    sure = succeeds("predict model a --confidence", a=ODD)
    assert succeeds("predict model b", b=sure) == succeeds("predict model a")
    assert succeeds("predict model b --confidence") == sure
