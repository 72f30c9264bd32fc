"""The commands on files as people have them, and beside Python. The labels and trees here are model-labelled."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from structsvm import MulticlassSVM, Tagger, load
from structsvm.io import read_conll, read_svmlight

TRAIN = "1\tUlm\tB-LOC\n2\tsleeps\tO\n\n1\twe\tO\n2\tleft\tO\n3\tBonn\tB-LOC\n"


def test_it_says_how_it_read_the_file(run):
    said = run("train tagger train -o model", train=TRAIN)[2].splitlines()[0]
    assert said == (
        "Read train as conll, in utf-8; the word is column 2; the label is column 3. "
        "Line 1 on: Ulm -> B-LOC | sleeps -> O"
    )


@pytest.mark.parametrize("new", ["Ulm\nsleeps\n", "1\tUlm\n2\tsleeps\n", "1 Ulm O\n2 sleeps O\n", "Ulm O\nsleeps O\n"])
def test_later_files_may_count_their_tokens_or_not(succeeds, new):
    succeeds("train tagger train -o model -C 10", train=TRAIN)
    assert [line.split()[-1] for line in succeeds("predict model new", new=new).strip().splitlines()] == ["B-LOC", "O"]


def test_a_model_moves_between_python_and_the_commands(succeeds):
    succeeds("train tagger train -o model --input-columns 2", train=TRAIN)
    X, Y = read_conll("train")
    assert Tagger.load("model").predict(X) == Tagger.load("model").predict([[w for (w,) in x] for x in X]) == Y
    assert isinstance(load("model"), Tagger) and load("model").predict(X) == Y
    Tagger.load("model").save("again")
    Tagger().fit([[word for (word,) in x] for x in X], Y).save("python")
    assert succeeds("predict model train") == succeeds("predict again train") == succeeds("predict python train")


def test_extra_features_move_too(succeeds, refused):
    code = "def places(sentence): return [['place'] * (token[0] in ('Ulm', 'Bonn', 'kiel')) for token in sentence]"
    succeeds("train tagger train -o model --extra-features f.py:places", train=TRAIN, **{"f.py": code})
    assert "--extra-features" in refused("predict model train")
    assert "B-LOC" in succeeds("predict model train --extra-features f.py:places")
    exec(code, names := {})
    assert "place" in Tagger.load("model", extra_features=names["places"]).structure_.feature_names_


def test_errors_and_unknown_words(succeeds):
    succeeds("train tagger train -o model", train=TRAIN)
    gold = "we\tO\nleft\tO\nBonn\tO\n\nUlm\tB-LOC\nsnores\tO\n"
    shown = succeeds("evaluate model gold --errors", gold=gold)
    assert "gold, line 1: we left Bonn\n    we left [Bonn]: gold O, predicted B-LOC\nShown: 1 of 1 wrong" in shown
    assert json.loads(succeeds("evaluate model gold --json"))["unknown_words"] == {"n_tokens": 1, "accuracy": 100}


def test_a_parsers_errors(succeeds):
    succeeds("train parser trees -o model", trees="(S (NP (D the) (N dog)) (V ran))\n" * 3)
    shown = succeeds("evaluate model gold --errors", gold="(S (D the) (VP (N cat) (V ran)))\n")
    assert "Tree 1: the cat ran\n    missed VP: the [cat ran]\n    extra NP: [the cat] ran\n" in shown
    assert "Unknown words: 100.00 of the labels are right, on 1 tokens" in shown


def test_a_terminal_escape_is_shown_and_not_obeyed(run):
    outputs = [run("train tagger train -o model", train=TRAIN.replace("B-LOC", "\x1b[2J"))]
    outputs += [run(command, gold=TRAIN) for command in ("evaluate model gold --errors", "inspect model")]
    assert all("\x1b" not in out + err and r"\x1b[2J" in out + err for _, out, err in outputs)


def test_costs_and_unlabelled_lines(run, succeeds, refused):
    said = refused("train classifier train -o model", train="+1 cost:2 1:1\n0 1:2\n-1 2:1\n-1 1:1\n")
    assert "line 2" in said and "--no-zero-is-label" in said
    succeeds("train classifier train -o model --no-zero-is-label")
    assert "--no-zero-is-label" in refused("evaluate model train")
    expected = MulticlassSVM().fit([[0, 1, 0], [0, 0, 1], [0, 1, 0]], [1, -1, -1], [2, 1, 1])
    assert load("model").coef_ == pytest.approx(expected.coef_)
    assert json.loads(run("evaluate model train --json --no-zero-is-label")[1])["n_examples"] == 3


def test_multi_label_files(succeeds):
    text = "0,2 1:1\n1 2:1\n 3:1\n"
    succeeds("train classifier train -o model -C 10 --dev train", train=text)
    assert succeeds("predict model train") == text
    assert json.loads(succeeds("evaluate model train --json"))["micro_f1"] == 100
    assert load("model").score(*read_svmlight("train")) == 1


def test_evalb_names_a_line_of_several_trees_and_can_trust_the_gold_punctuation(succeeds, refused):
    gold, parsed = "(S (NP (N a)) (V b) (. !))\n", "(S (NP (N a)) (V b) (N !))\n"
    assert "line 1: " in refused("evalb gold two", gold=gold, two="(NP (N a)) (VP (V b) (. !))\n")
    scores = [json.loads(succeeds(f"evalb gold p --json {flag}", p=parsed)) for flag in ("", "--gold-punctuation")]
    assert [(each["overall"]["n_errors"], each["overall"]["f1"]) for each in scores] == [(1, 0), (0, 100)]


def test_lost_progress_does_not_lose_the_model(tmp_path):
    (tmp_path / "train").write_text(TRAIN)
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "structsvm", "train", "tagger", "train", "--dev", "train", "-o", "model"]
    subprocess.run(command, cwd=tmp_path, stdout=writing, stderr=writing, check=True)
    os.close(writing)
    assert Tagger.load(tmp_path / "model").labels_ == ["B-LOC", "O"]


def test_the_draft_of_a_killed_write_is_removed(succeeds):
    succeeds("train tagger train -o model --checkpoint state", train=TRAIN, **{".state.0123abcd.tmp": "half"})
    assert sorted(os.listdir()) == ["model", "state", "train"]


def test_the_spanish_files_as_they_come(succeeds, run, data_dir):
    folder = data_dir / "nltk_data/corpora/conll2002"
    Path("train").write_bytes((folder / "esp.train").read_text(encoding="utf-8").encode("latin-1"))
    status, _, said = run("train tagger train -o model --forbid BIO --tol 0.3")
    assert status == 0 and said.count("warning") == said.count("were repaired") == 1
    X, Y = read_conll(folder / "esp.testb")
    Path("tagged").write_text(succeeds(f"predict model {folder / 'esp.testb'}"), encoding="utf-8")
    assert read_conll("tagged", label_column=3)[1] == (tagger := Tagger.load("model")).predict(X)
    assert tagger.evaluate(X, Y).chunks.f1 > 75 and {"España", "según"} <= tagger.vocabulary_
