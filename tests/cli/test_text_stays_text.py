"""What the commands and writers put out reads back as it was, or is refused."""

import dataclasses
import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from nltk import Tree
from toys import at_temperature

from structsvm import Dependencies, DependencyParser, MaxMarginParser, MulticlassSVM, Tagger, load, plot
from structsvm.datasets import load_toy_dependencies, load_toy_treebank
from structsvm.io import read_conll, read_conllu


def test_labels_that_look_like_formulas_read_back(succeeds):
    succeeds("train tagger train.csv -o model -C 10", **{"train.csv": "word,label\nbob,@bob\n-,-\n=x,+y\n"})
    Path("out.csv").write_text(succeeds("predict model train.csv"))
    assert "'@bob" in Path("out.csv").read_text()  # a spreadsheet does not run it
    assert read_conll("out.csv", input_columns=[0]) == ([[("bob",), ("-",), ("=x",)]], [["@bob", "-", "+y"]])


def conllu(*rows):
    return "".join("\t".join([number, form, *"_______", misc]) + "\n" for number, form, misc in rows) + "\n"


@pytest.mark.parametrize(
    "label, inherited", [("I-LOC", ["I-LOC"] * 2), ("B-LOC", ["B-LOC", "I-LOC"]), ("S-LOC", ["B-LOC", "E-LOC"])]
)
def test_the_words_of_a_multiword_token_inherit_its_entity(label, inherited, succeeds):
    rows = ("1", "Puerta", "NE=B-LOC"), ("2-3", "del", f"NE={label}"), ("2", "de", "_"), ("3", "el", "_")
    succeeds("train tagger train.conllu --label-column misc:NE -o model -C 10", **{"train.conllu": conllu(*rows)})
    Path("out.conllu").write_text(succeeds("predict model train.conllu"))
    for name in ("train.conllu", "out.conllu"):
        assert read_conllu(name, label_column="misc:NE")[1] == [["B-LOC", *inherited]]
    assert "\n2-3\tdel" + "\t_" * 8 + "\n" in Path("out.conllu").read_text()


@pytest.mark.parametrize("text", ["we\nsaw\nBad Ems\n", "Bad Ems\n", "we\n" * 300 + "Bad Ems\n"], ids=len)
def test_a_word_with_a_space_in_a_file_of_one_column(text, succeeds):
    succeeds("train tagger train -o model -C 10", train="we\tO\nsaw\tO\nBad Ems\tB-LOC\n")
    assert succeeds("predict model new", new=text).endswith("Bad Ems\tB-LOC\n\n")
    assert succeeds("predict model labelled", labelled="we O\nsaw O\n") == "we O O\nsaw O O\n\n"


def test_swapped_columns_are_refused_when_a_model_learns_more(succeeds, refused):
    succeeds("train tagger train -o model", train="Ada B-PER\nleft O\nOslo B-LOC\n")
    before = Path("model").read_bytes()
    assert "--many-labels" in refused("train tagger swapped --from model -o model", swapped="B-PER Bo\nO saw\nO us\n")
    assert Path("model").read_bytes() == before
    table = "x,kind\n" + "".join(f"{n},k{n}\n" for n in range(30))
    assert "--many-labels" in refused("train classifier ids.csv -o other", **{"ids.csv": table})
    succeeds("train classifier ids.csv -o other --many-labels")


def test_a_label_with_a_tab_is_refused_between_tabs(refused):
    at_temperature(Tagger().fit([["a", "b"]], [["x\ty", "x\ty"]]), 1.0).save("tagger")
    at_temperature(MulticlassSVM().fit([[0.0], [1.0]], ["x\ty", "x\nz"]), 1.0).save("classifier")
    assert "tab or a line break" in refused("predict tagger text --text", text="a b")
    assert "tab or a line break" in refused("predict classifier rows.csv --confidence", **{"rows.csv": "x\n1\n"})


@pytest.mark.parametrize(
    "change", [{"tags": ["A\tB"]}, {"relations": ["a\nb"]}, {"columns": {"lemma": ["a\rb"]}}, {"tags": [""]}]
)
def test_conllu_refuses_a_field_that_would_break_it(change):
    with pytest.raises(ValueError, match="tab or a line break"):
        dataclasses.replace(Dependencies(["Go"], ["VERB"], [0], ["root"]), **change).conllu()


def test_parsed_raw_text_is_valid_conllu(tmp_path):
    parser = DependencyParser().fit(load_toy_dependencies()[:30])
    trees = parser.predict_text("We saw a dog. We saw a dog.") + parser.predict_text("Cats didn't run.")
    trees += parser.predict([["Dogs", "bark"]] * 2)
    (tmp_path / "out.conllu").write_text("".join(tree.conllu() for tree in trees), encoding="utf-8")
    validator = Path(sys.executable).parent / "udvalidate"
    done = subprocess.run([validator, "--lang", "ud", "--level", "2", tmp_path / "out.conllu"], capture_output=True)
    assert done.returncode == 0, done.stderr


def test_roots_get_the_relations_that_they_had(tmp_path):
    verb = Dependencies(["Dogs", "bark"], ["N", "V"], [2, 0], ["Sb", "Pred"])
    noun = Dependencies(["Big", "dogs"], ["A", "N"], [2, 0], ["Atr", "ExD"])
    joined = Dependencies(["Run", "and", "bark"], ["V", "C", "V"], [2, 0, 2], ["Pred", "Coord", "Pred"])
    parser = DependencyParser().fit([verb, verb, noun] * 10).partial_fit([joined, verb, noun] * 10)
    parser.save(tmp_path / "model")
    for each in (parser, load(tmp_path / "model")):
        assert [tree.relations for tree in each.predict([verb, noun, joined])] == [
            tree.relations for tree in (verb, noun, joined)
        ]


@pytest.fixture(scope="module")
def parser():
    return at_temperature(MaxMarginParser().fit(load_toy_treebank()[:30]), 1.0)


def test_a_parsers_trees_read_back(parser):
    words = ["I", "saw", "(", "the", "dog(s)", ")", "."]
    trees = [*parser.predict([words]), parser.k_best(words, 1)[0][0], parser.predict_confidence([words])[0].output]
    assert all(Tree.fromstring(str(tree)) == tree and tree.leaves()[2] == "-LRB-" for tree in trees)
    assert trees[0].fallback is False
    with pytest.raises(ValueError, match="sentence 1: the word 'New York' would not read back"):
        parser.predict([words, ["in", "New York"]])
    with pytest.raises(ValueError, match=r"sentence 1: .* got nan at position 1"):
        parser.predict([words, ["a", np.nan]])


def test_a_mistagged_mark_loses_no_sentence(parser, succeeds):
    gold = load_toy_treebank()[30:34]
    gold[0][gold[0].treepositions("leaves")[-1][:-1]].set_label("SYM")
    scores = parser.evaluate(gold)
    assert scores.overall.n_valid == 4 and parser.score(gold) == pytest.approx(scores.f1 / 100)
    parser.save("model")
    printed = succeeds("evaluate model gold --json", gold="\n".join(tree.pformat() for tree in gold))
    assert json.loads(printed)["overall"]["n_valid"] == 4


def test_control_characters_leave_a_picture_well_formed(tmp_path):
    odd = "a\x1b[0m\x00\ufffe"
    model = MulticlassSVM().fit([[0.0, 0.0], [1.0, 1.0]], [odd, "b"])
    for ax in (
        plot.dependencies(Dependencies([odd], [odd], [0], [odd])),
        plot.transitions(Tagger().fit([["a", "b"]], [[odd, "b"]])),
        plot.regions(model, [[0.0, 0.0], [1.0, 1.0]], [odd, "b"]),
        plot.convergence({odd: model, "b": model}),
        plot.words([np.zeros((1, 128))], [[odd]], {odd: [[odd]]}),
    ):
        ax.figure.savefig(tmp_path / "picture.svg")
        assert ElementTree.parse(tmp_path / "picture.svg") and "a\\x1b[0m" in (tmp_path / "picture.svg").read_text()
