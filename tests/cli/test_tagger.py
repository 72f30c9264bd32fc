"""The sentences here are model-labelled."""

import gzip
import io
import json
import re
import sys
from pathlib import Path

import pytest

from structsvm import StructuredSVM, Tagger, load
from structsvm.features.words import default_templates
from structsvm.io import read_conll, read_crfsuite, read_svmlight
from structsvm.metrics import tagging_scores
from structsvm.persistence.model_file import read_model, write_model
from structsvm.structures import Chain

CONLL = (
    "The DT B-NP\ntide NN I-NP\nturned VBD B-VP\n. . O\n\n"
    "A DT B-NP\nboat NN I-NP\nleft VBD B-VP\nthe DT B-NP\nbay NN I-NP\n\n"
    "Gulls NNS B-NP\ncried VBD B-VP\n. . O\n\n"
)
CONLLU = "# text = Sí ya\n1\tSí\t_\tINTJ\t_\t_\t_\t_\t_\t_\n2\tya\t_\tADV\t_\t_\t_\t_\t_\t_\n\n"
CRFSUITE = "A\tw=a\tlen:2\nB\tw=b\n\nB\tw=b\nA\tw=a\n\n"
SVM_HMM = "1 qid:1 1:1\n2 qid:1 2:1 # two\n2 qid:2 2:1\n1 qid:2 1:1\n"
FEATURES = """
def words(sentence):
    return [{"w": token[0]} for token in sentence]
def tags(sentence):
    return (["t=" + token[1]] for token in sentence)
def fails(sentence):
    return [[str(1 / (len(sentence) - 5))] for _ in sentence]
def short(sentence):
    return [["a"]]
def numbers(sentence):
    return [["a", len(sentence) == 5 or "b"] for _ in sentence]
"""
RELEASED = Path(__file__).parent.parent / "fixtures" / "command_line" / "v1"


@pytest.fixture(autouse=True)
def files(run):
    Path("train").write_text(CONLL)
    Path("f.py").write_text(FEATURES)


def test_it_is_the_estimator_that_python_fits(succeeds):
    succeeds("train tagger train -o model")
    sentences, Y = read_conll("train")
    X = list(map(default_templates(len(sentences[0][0])), sentences))
    assert (load("model").coef_ == StructuredSVM(Chain(), 0.1).fit(X, Y).coef_).all()
    gold = CONLL.replace("bay NN I-NP", "bay NN B-NP")
    scores = json.loads(succeeds("evaluate model gold --json", gold=gold))
    assert scores.pop("unknown_words")["n_tokens"] == 0
    assert scores == tagging_scores(read_conll("gold")[1], load("model").predict(sentences)).as_dict()
    assert f"F1 {scores['chunks']['f1']:.2f}" in succeeds("evaluate model gold")


def test_unseen_words_are_tagged_by_their_other_columns(succeeds):
    succeeds("train tagger train -o model")
    assert succeeds("predict model new", new="Xx DT\nyy NN\nzz VBD\n") == "Xx DT B-NP\nyy NN I-NP\nzz VBD B-VP\n\n"


@pytest.mark.parametrize("text", [CONLLU, CRFSUITE, SVM_HMM], ids=["conllu", "crfsuite", "svmlight"])
def test_predict_writes_the_format_that_it_read(succeeds, text):
    succeeds("train tagger data -o model -C 10", data=text)
    assert succeeds("predict model data") == text
    assert json.loads(succeeds("evaluate model data data --json"))["token_accuracy"] == 100


def test_a_label_column_and_both_formats_of_columns(succeeds):
    succeeds("train tagger train -o model --label-column 2 -C 10")
    assert succeeds("predict model words", words="The\ntide\n") == "The DT\ntide NN\n\n"
    assert "\tDT\t" in succeeds("predict model ud --label-column xpos", ud=CONLLU.replace("Sí", "The"))


def test_gzip_on_standard_input(succeeds, monkeypatch):
    for command in ("train tagger - -o model", "predict model"):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(CONLL.encode()))))
        out = succeeds(command)
    assert out.startswith("The DT B-NP B-NP\n")


def test_predictions_are_utf8_in_any_locale(succeeds, monkeypatch):
    succeeds("train tagger data -o model -C 10", data=CONLLU)
    monkeypatch.delenv("PYTHONIOENCODING", raising=False)
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written := io.BytesIO(), "ascii", newline=""))
    succeeds("predict model data")
    assert written.getvalue().decode() == CONLLU


def test_predict_streams(succeeds, run):
    succeeds("train tagger train -o model")
    status, out, err = run("predict model long", long=CONLL * 400 + "one column too many\n")
    assert status == 2 and "long, line 6001" in err and out.count("\n") > 4000


@pytest.mark.parametrize(
    "options",
    [
        *(f"--solver {name}" for name in ("cutting_plane", "n_slack", "exponentiated_gradient")),
        "--forbid bio --min-count 2",
        "--forbid-pair O I-NP --n-buckets 512 --no-intercept",
        "--transition-features column2= --transition-features shape=",
        "--kernel poly --degree 2 --gamma 0.1 --coef0 1",
    ],
)
def test_options(succeeds, options):
    succeeds(f"train tagger train -o model -C 1 --tol 0.05 {options}")
    assert json.loads(succeeds("evaluate model train --json --strict"))["chunks"]["f1"] == 100
    assert "The heaviest transitions" in succeeds("inspect model")


def test_transitions_can_be_forbidden_only_in_prediction(succeeds):
    succeeds("train tagger slips -o model", slips="the DT B-NP\ntide NN I-NP\n\ntide NN I-NP\n")
    assert "I-NP" in succeeds("predict model word", word="tide NN\n")
    assert "I-NP" not in succeeds("predict model word --forbid BIO")


def test_the_scheme_of_the_training_labels_is_obeyed(succeeds):
    succeeds("train tagger train -o model")
    assert "I-NP" not in succeeds("predict model word", word="tide NN\n")


def test_own_features_are_needed_again(succeeds, refused, run):
    succeeds("train tagger train -o model --features f.py:words -C 10")
    assert "f.py" not in str(read_model("model"))
    assert "--features" in refused("predict model train")
    status, out, err = run("evaluate model train --features f.py:words")
    assert (status, err) == (0, "") and "F1 100.00" in out
    assert "the right function" in run("predict model train --features f.py:tags")[2]


def test_the_best_of_a_path_is_saved(run):
    status, out, err = run("train tagger train -o model --features f.py:words --dev train -C 10,1e-3,1")
    scores = {float(C): float(score) for C, score in re.findall(r"C = (\S+): held-out F1 (\S+)", out)}
    assert status == 0 and list(scores) == [1e-3, 1, 10] and re.search(r"pass +\d+ +held-out F1", err)
    model = load("model", features=lambda sentence: [{"w": token[0]} for token in sentence])
    assert (model.C, model.warm_start) == (max(scores, key=scores.get), False)
    assert model.objective(*read_conll("train")) == pytest.approx(model.primal_)


def test_models_from_python(succeeds, refused, run):
    Path("named").write_text(CRFSUITE), Path("numbered").write_text(SVM_HMM)
    for name, read in (("named", read_crfsuite), ("numbered", read_svmlight)):
        StructuredSVM(Chain()).fit(*read(name)).save(f"{name}.ssvm")
        assert succeeds(f"predict {name}.ssvm {name}") == Path(name).read_text()
        assert "Accuracy 100.00" in succeeds(f"evaluate {name}.ssvm {name}")
    assert "--features" in refused("predict named.ssvm train")
    assert succeeds("predict named.ssvm words --features f.py:words", words="b\na\n") == "b B\na A\n\n"
    assert "knows no feature" in run("predict named.ssvm train --features f.py:tags")[2]


def test_inspect_agrees_with_the_weights(succeeds):
    succeeds("train tagger train -o model")
    summary, model = json.loads(succeeds("inspect model --json --top 3")), load("model")
    chain, (feature, *_), (pair, *_) = model.structure_, *summary["heaviest"].values()
    nodes, transitions = chain.tables(model.coef_)
    column = chain.labels_.index
    assert nodes[chain.feature_names_.index(feature["feature"]), column(feature["label"])] == feature["weight"]
    assert transitions[column(pair["from"]), column(pair["to"])] == pair["weight"]
    assert (abs(feature["weight"]), abs(pair["weight"])) == (abs(nodes).max(), abs(transitions).max())
    assert (summary["certificate"]["gap"], summary["settings"]["C"]) == (model.gap_, 0.1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-o no/model", "cannot write no/model"),
        ("-o train", "cannot write train"),
        ("--checkpoint no/state", "cannot write no/state"),
        ("--resume", "needs --checkpoint"),
        ("-C 1,2", "needs --dev"),
        ("-C 0", "'C' parameter"),
        ("--dev missing", "missing"),
        ("--degree 2", "--kernel poly"),
        ("--label-column 4", "3 columns.*column 4"),
        ("--label-column 0", "count from 1"),
        ("--forbid BIOES", "train, line 1: at token 3.*forbidden"),
        ("--features f.py", "FILE.py:FUNCTION"),
        ("--features f.py:absent", "no function absent.*words"),
        ("--features train:words", "cannot run train: SyntaxError"),
        ("--features f.py:fails", r"train, line 6: f.py:fails failed.*ZeroDivisionError.*f.py, line 7"),
        ("--features f.py:short", "train, line 1: .*1 rows.* of 4"),
        ("--features f.py:numbers", "train, line 6: .*must be a string"),
        ("--scheduler nowhere --kernel rbf", "linear kernel"),
        ("--scheduler nowhere --checkpoint state", "--checkpoint cannot"),
    ],
)
def test_mistakes(refused, options, message):
    assert re.search(message, refused(f"train tagger train -o model {options}"))
    assert not Path("model").exists() and Path("train").read_text() == CONLL


@pytest.mark.parametrize(
    "change", [{"format": "xml"}, {"kind": "parser"}, {"layout": {"path": "x"}}, {"held_out": [1]}, {"more": 1}]
)
def test_damaged_settings_for_the_commands(succeeds, refused, change):
    succeeds("train tagger train -o model")
    tagger = load("model")
    tagger.command_line_ |= change
    tagger.save("model")
    assert "damaged or too new" in refused("predict model train")
    assert "damaged or too new" in refused("inspect model")


def test_a_damaged_record_of_own_features(succeeds, refused):
    succeeds("train tagger train -o model --features f.py:words")
    content = read_model("model")
    content["state"]["reading_"]["probe"] = 1
    write_model("model", content)
    assert "damaged" in refused("train tagger train -o next --from model --features f.py:words")


@pytest.mark.parametrize("change", [{"feature_version": 3}, {"kind": "parser"}, {"layout": {"path": "x"}}])
def test_a_newer_or_damaged_recipe(refused, change):
    content = read_model(RELEASED / "tagger.ssvm")
    write_model("model", content | {"command_line": content["command_line"] | change})
    for command in ("predict model train", "inspect model"):
        assert re.search("newer|too new", refused(command))


def test_a_released_model_predicts_as_it_did(succeeds):
    """The fixture is never regenerated. Its vocabulary also pins the names of the built-in features."""
    for name in ("tagger.ssvm", "input.txt"):
        Path(name).write_bytes((RELEASED / name).read_bytes())
    assert succeeds("predict tagger.ssvm input.txt") == (RELEASED / "expected.txt").read_text()
    names = {name for x in read_conll("train")[0] for row in default_templates(len(x[0]))(x) for name in row}
    assert names == set(load("tagger.ssvm").structure_.feature_names_)


def test_a_released_model_tags_words_from_python():
    X, Y = read_conll(RELEASED / "expected.txt")
    Tagger.load(RELEASED / "tagger.ssvm").save("again")
    assert Tagger.load(RELEASED / "tagger.ssvm").predict(X) == load("again").predict(X) == Y
