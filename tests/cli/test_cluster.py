"""`train --scheduler` finds the optimum that one machine does. The sentences here are model-labelled."""

import pytest
from distributed import LocalCluster

from structsvm import load
from structsvm.datasets import load_toy_dependencies

pytestmark = pytest.mark.xdist_group("cluster")

CONLL = "Ann B-PER\nLee I-PER\nsails O\n\nin O\nOslo B-LOC\n\nBo B-PER\nsails O\nin O\nRome B-LOC\n\n"
TABLE = "a,b,kind\n" + "".join(f"{k % 3},{k % 3 == 1:d}.{k},{k % 3 + 1}\n" for k in range(12))


@pytest.fixture(scope="module")
def scheduler():
    options = {"n_workers": 1, "threads_per_worker": 2, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options, silence_logs=50) as cluster:
        yield cluster.scheduler_address


@pytest.mark.parametrize(
    "options",
    [
        "tagger words --l1 0.05 --class-weight B-PER=2",
        "classifier table.csv --l1 0.1 --class-weight balanced --dev table.csv",
    ],
)
def test_a_convex_fit(succeeds, scheduler, options):
    succeeds(f"train {options} -o here", **{"words": CONLL, "table.csv": TABLE})
    succeeds(f"train {options} -o there --scheduler {scheduler}")
    here, there = load("here"), load("there")
    assert "rounds" in there.history_[-1] and there.converged_
    assert max(here.dual_, there.dual_) <= min(here.primal_, there.primal_) + 1e-9


@pytest.mark.parametrize(
    ("kind", "data", "unknown"),
    [("tagger", CONLL, "Eve ?\nsails O\n\n"), ("classifier", TABLE, "1,1,?\n")],
    ids=["tagger", "classifier"],
)
def test_partial_labels_and_hidden_states(succeeds, scheduler, kind, data, unknown):
    options = f"--unknown ? --hidden-states 2 -C 10 --scheduler {scheduler}"
    assert "last convex fit" in succeeds(f"train {kind} data -o model {options}", data=data + unknown)
    assert "Accuracy 100.00" in succeeds("evaluate model data")


def test_a_dependency_parser(succeeds, scheduler):
    trees = load_toy_dependencies()[:30]
    trees[0].heads[0] = None
    train, dev = ("".join(tree.conllu() for tree in some) for some in (trees, trees[1:10]))
    options = f"--partial --l1 0.001 --dev dev --scheduler {scheduler}"
    succeeds(f"train dependency-parser train -o model {options}", train=train, dev=dev)
    parser = load("model")
    assert "rounds" in parser.history_[-1] and parser.temperature_
    assert parser.score(trees[1:]) > 0.8
