"""Checkpoints resume, from Python and from every release. The fixtures are never regenerated."""

import json
import math
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from oracles import assert_agrees, chain_phi, hamming, labellings, random_chains, solve_qp
from sklearn.metrics.pairwise import rbf_kernel
from toys import Classes, Named, TwoBlocks, random_classes

from structsvm import Checkpoint, MulticlassSVM, StructuredSVM, load
from structsvm.cli import main
from structsvm.persistence.model_file import read_model
from structsvm.persistence.upgrades.version_2 import upgraded_checkpoint
from structsvm.structures import Chain

RELEASED = sorted((Path(__file__).parent.parent / "fixtures" / "checkpoints").glob("v*/*.state"))


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def passes(path):
    return sorted(
        entry["model"]["certificate"]["n_iter"] for entry in upgraded_checkpoint(read_model(path))["fits"].values()
    )


@pytest.mark.parametrize("path", RELEASED, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_released_checkpoint_resumes(path):
    expected = json.loads((path.parent / "expected.json").read_text())[path.stem]
    shutil.copytree(path.parent, ".", dirs_exist_ok=True)
    assert main(f"train {expected['command']} --tol 0.02 -q --checkpoint {path.name} --resume -o model".split()) == 0
    model = load("model")
    assert all(0 < after - before <= 2 for before, after in zip(passes(path), passes(path.name), strict=True))
    assert model.converged_ and model.n_iter_ > expected["n_iter"]
    assert expected["dual"] - 1e-9 <= model.dual_ <= model.primal_ <= expected["primal"] + 1e-9


def chains():
    X, Y = random_chains(0)
    return Chain(), X, Y, solve_qp(X, Y, chain_phi(3), hamming, labellings(3), 1.0)[0]


def parts():
    (X, Y), structure = TwoBlocks.data(np.random.default_rng(0)), TwoBlocks()
    return structure, X, Y, solve_qp(X, Y, structure.phi, structure.loss, structure.candidates, 1.0)[0]


def named():
    """Class 2 is never true, so its features turn up during the fit."""
    (X, Y), plain = random_classes(0, 30), Classes()
    return Named(), X, Y % 2, solve_qp(X, Y % 2, plain.joint_feature, plain.loss, plain.candidates, 1.0)[0]


def interrupt(model):
    if model.n_iter_ >= 3:
        raise KeyboardInterrupt


@pytest.mark.parametrize(
    "case, solver",
    [
        *(
            (case, solver)
            for case in (chains, parts, named)
            for solver in ("marginal_dual", "n_slack", "cutting_plane")
        ),
        *((case, "exponentiated_gradient") for case in (chains, parts)),
    ],
)
def test_an_interrupted_fit_reaches_the_optimum(case, solver):
    structure, X, Y, optimum = case()
    tol = 1e-3 if solver == "exponentiated_gradient" else 1e-7
    model = StructuredSVM(structure, 1.0, solver=solver, tol=tol, callback=interrupt, random_state=0)
    with pytest.raises(KeyboardInterrupt), Checkpoint("state", every=0):
        model.fit(X, Y)
    assert passes("state") == [3]
    with Checkpoint("state"):
        assert_agrees(model.set_params(callback=None).fit(X, Y), optimum)
    assert model.history_[0]["iteration"] == 4
    dual = model.dual_
    with Checkpoint("state"):
        assert model.fit(X, Y).history_[0]["dual"] >= dual - 1e-9
    assert_agrees(model, optimum)


@pytest.mark.parametrize("case", [chains, parts, named])
def test_other_data_is_refused(case):
    structure, X, Y, _ = case()
    with Checkpoint("state"):
        StructuredSVM(structure).fit(X, Y)
    before = Path("state").read_bytes()
    with pytest.raises(ValueError, match="checkpoint for other data"), Checkpoint("state"):
        StructuredSVM(structure).fit([2 * x for x in X], Y)
    assert Path("state").read_bytes() == before


@pytest.mark.parametrize("identity", [{"features": 2}, None])
def test_another_identity_is_refused(identity):
    with Checkpoint("state", identity={"features": 1}):
        MulticlassSVM().fit(*random_classes(0))
    with pytest.raises(ValueError, match="differ in features"), Checkpoint("state", identity=identity):
        pass
    assert Checkpoint.current is None


def test_a_kernel_function_resumes_in_another_process():
    script = """
from sklearn.metrics.pairwise import rbf_kernel
from structsvm import Checkpoint, MulticlassSVM
from toys import random_classes
with Checkpoint("state"):
    MulticlassSVM(kernel=lambda a, b: rbf_kernel(a, b, gamma=1)).fit(*random_classes(0))
"""
    search_path = os.pathsep.join(sys.path)
    subprocess.run([sys.executable, "-c", script], check=True, env=os.environ | {"PYTHONPATH": search_path})
    (before,) = passes("state")
    exec(script, {})
    assert passes("state")[0] > before
    with pytest.raises(ValueError, match="checkpoint for other data"):
        exec(script.replace("gamma=1", "gamma=2"), {})


def test_one_checkpoint_can_be_entered_again():
    checkpoint, model = Checkpoint("state", every=0), MulticlassSVM(kernel=rbf_kernel, tol=1e-8, callback=interrupt)
    with pytest.raises(KeyboardInterrupt), checkpoint:
        model.fit(*random_classes(0))
    with checkpoint:
        assert model.set_params(callback=None).fit(*random_classes(0)).history_[0]["iteration"] == 4


def test_nesting_is_refused():
    with Checkpoint("outer") as outer:
        with pytest.raises(RuntimeError, match="cannot be nested"), Checkpoint("inner"):
            pass
        assert Checkpoint.current is outer


@pytest.mark.parametrize("bad", [*({"every": each} for each in (-1, math.nan, "60", None, True)), {"identity": "a"}])
def test_bad_arguments_are_refused(bad):
    with pytest.raises(ValueError, match=f"{next(iter(bad))} must be"):
        Checkpoint("state", **bad)


def test_names_that_no_file_can_hold_are_refused_before_the_fit():
    class Opaque(Named):
        def joint_feature(self, x, y):
            return {(y, int): 1.0}

    with pytest.raises(ValueError, match="names of joint features"), Checkpoint("state"):
        StructuredSVM(Opaque()).fit(*random_classes(0))
