import json
import re
import socket
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import toys

from structsvm import EnclosingBall, MulticlassSVM, StructuredSVM, load
from structsvm.cli.tasks import cluster
from structsvm.io import read_table
from structsvm.structures import Graph, MultiLabel

NUMBERS = "width;height;kind\n" + "".join(f"{i},5;0;7\n0;{i},5;40\n-{i},5;-{i},5;3\n" for i in range(1, 6))
MIXED = "colour,size,kind\n" + "red,1,apple\nyellow,1,banana\nblue,1,plum\n" * 3
SVM_LIGHT = "+1 1:1 # yes\n-1 2:1\n"
CRFSUITE = "spam\tw=buy\nham\tw=hello\n"


@pytest.mark.parametrize("text", [NUMBERS, MIXED, SVM_LIGHT, CRFSUITE], ids=["numbers", "mixed", "svm", "named"])
@pytest.mark.parametrize("options", ["", "--kernel rbf", "--code all_pairs", "--code one_vs_all --joint"])
def test_a_classifier(succeeds, text, options):
    succeeds(f"train classifier data -o model --dev data -C 1,10 {options}", data=text)
    assert json.loads(succeeds("evaluate model data --json"))["accuracy"] == 100
    assert len(succeeds("predict model data").splitlines()) == len(text.splitlines())
    assert "The heaviest" in succeeds("inspect model")


def test_it_is_the_estimator_that_python_fits(succeeds):
    succeeds("train classifier data -o model", data=NUMBERS)
    model = load("model")
    assert (
        model.classes_.tolist() == [3, 7, 40] and (model.coef_ == MulticlassSVM().fit(*read_table("data")).coef_).all()
    )
    assert succeeds("predict model new", new="id,height,width\n=a,0,3\n") == "id,height,width,predicted\n'=a,0,3,7\n"
    assert json.loads(succeeds("inspect model --json"))["heaviest"]["features"][0]["feature"] in ("width", "height")


def test_a_later_file_adds_features(succeeds):
    succeeds("train classifier a b -o model", a=SVM_LIGHT, b="2 5:1\n")
    assert succeeds("predict model new", new="0 5:1 9:1\n") == "2 5:1 9:1\n"


@pytest.mark.parametrize("options", ["--gamma 0.1", "--ball"])
def test_one_class(succeeds, refused, options):
    rows = "".join(f"{a:.3f},{b:.3f},fine\n" for a, b in np.random.default_rng(0).normal(size=(50, 2)))
    succeeds(
        f"train one-class data -o model --label-column kind --nu 0.1 --dev data {options}", data="a,b,kind\n" + rows
    )
    assert succeeds("predict model new", new="a,b\n0,0\n9,9\n") == "a,b,predicted\n0,0,1\n9,9,-1\n"
    assert json.loads(succeeds("evaluate model new --json")) == {"n_examples": 2, "n_outliers": 1}
    assert "--inliers" in refused("evaluate model data")
    scores = json.loads(succeeds("evaluate model data --json --inliers fine"))
    assert scores["n_outliers"] <= 5 and scores["accuracy"] == 100 - 2 * scores["n_outliers"]
    assert "offset" in succeeds("inspect model")


def test_one_class_on_named_features(succeeds):
    succeeds("train one-class data -o model --ball --min-count 2", data=MIXED)
    assert succeeds("predict model new", new="colour,size,kind\nred,9,plum\n").endswith(",-1\n")
    assert "colour=red" in succeeds("inspect model")


def test_models_from_python(succeeds, refused):
    Path("data").write_text("a,b,y\n1,0,1\n0,1,2\n")
    MulticlassSVM().fit(np.eye(2), [1.0, 2.0]).save("plain")
    MulticlassSVM().fit(pd.DataFrame({"b": [0, 1], "a": [1, 0]}), [1, 2]).save("named")
    assert "--label-column" in refused("predict plain data")
    for options in ("plain data --label-column y", "named data"):
        assert succeeds(f"predict {options}") == "a,b,y,predicted\n1,0,1,1\n0,1,2,2\n"
    for name in ("plain", "named"):
        assert "Accuracy 100.00" in succeeds(f"evaluate {name} data")
    EnclosingBall().fit(np.eye(3)).save("ball")
    assert "Outliers: 2 of 2" in succeeds("evaluate ball data")


@pytest.mark.parametrize("command", ["evaluate model data", "train classifier data --from model -o next"])
def test_text_for_a_model_of_numbers(refused, command):
    MulticlassSVM().fit(np.eye(2), ["plum", "pear"]).save("model")
    assert "data: the model was trained on numeric features" in refused(command, data=MIXED)


def test_a_model_with_a_function_is_for_python(succeeds, refused):
    MulticlassSVM(kernel=lambda a, b: a @ b.T).fit(np.eye(2), [1, 2]).save("model")
    assert "load(path, kernel=...)" in refused("predict model data", data=NUMBERS)
    summary = json.loads(succeeds("inspect model --json"))
    assert summary["settings"]["kernel"] == "your own function" and "your own code" in summary["note"]


def test_other_structures_can_only_be_inspected(succeeds, refused):
    graph = (np.eye(2), np.array([[0, 1]]), np.ones((1, 2)))
    StructuredSVM(Graph()).fit([graph], [[0, 1]]).save("graph")
    StructuredSVM(MultiLabel("full")).fit(np.eye(2), np.eye(2, dtype=int)).save("labels")
    for name in ("graph", "labels"):
        assert "The heaviest edges" in succeeds(f"inspect {name}")
    assert "only Python" in refused("predict graph data")
    assert succeeds("predict labels data", data="0:1\n1:1\n") == "0 0:1\n1 1:1\n"


@pytest.mark.parametrize(
    "path", sorted(Path(toys.__file__).parent.glob("fixtures/models/v*/*.ssvm")), ids=lambda path: path.stem
)
def test_every_released_model_can_be_inspected(succeeds, path):
    Path("model").write_bytes(path.read_bytes())
    assert json.loads(succeeds("inspect model --json"))["certificate"]["primal"] is not None
    assert "Certificate" in succeeds("inspect model")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("classifier data --label-column age", "no column 'age'"),
        ("classifier data --joint", "needs --code"),
        ("classifier data --min-count 2", "named features"),
        ("classifier - --dev -", "only once"),
        ("classifier same", "every label is 1"),
        ("classifier data --code minimal --scheduler nowhere", "--code cannot"),
        ("one-class data --scheduler nowhere", "one-class"),
        ("one-class data --label-column age", "no column 'age'"),
        ("one-class data --nu 2", "nu must"),
    ],
)
def test_mistakes(refused, command, message):
    assert re.search(message, refused(f"train {command} -o model", data=NUMBERS, same="1 1:1\n1 2:1\n"))


def test_dask_is_missing_or_does_not_answer(refused, monkeypatch):
    monkeypatch.setattr(cluster, "_PATIENCE", 0.2)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))  # it never listens
        command = f"train classifier data -o model --scheduler tcp://127.0.0.1:{ours.getsockname()[1]}"
        assert "no dask scheduler answers" in refused(command, data=NUMBERS)
        monkeypatch.setattr(cluster, "find_spec", lambda name: None)
        assert "needs dask" in refused(command)


def test_a_class_is_the_same_with_a_decimal_mark(succeeds):
    succeeds("train classifier data -o model", data="x;y\n-1;1\n-2;1,0\n1;2,00\n2;2\n")
    assert load("model").classes_.tolist() == [1, 2] and read_table("data")[1].tolist() == [1, 1, 2, 2]
    assert "Accuracy 100.00" in succeeds("evaluate model data")


def test_targets_of_0_are_ambiguous_to_a_model_of_1_and_minus_1(run):
    Path("signs.svm").write_text("1 1:1\n-1 2:1\n")
    Path("zeros.svm").write_text("0 1:1\n")
    assert run("train classifier signs.svm -o model -q")[0] == 0
    status, _, said = run("train classifier zeros.svm --from model -o later -q")
    assert status == 2 and "--zero-is-label" in said
