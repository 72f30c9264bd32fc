import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from structsvm import load
from structsvm.persistence.checkpoint import Checkpoint
from structsvm.persistence.model_file import read_model, write_model

FITS = [
    *(
        f"tagger words --solver {name}"
        for name in ("marginal_dual", "cutting_plane", "n_slack", "exponentiated_gradient")
    ),
    "tagger words --kernel rbf",
    "classifier table",
    "classifier table --code all_pairs -j 2",
    "one-class table --label-column y",
]
pytestmark = pytest.mark.filterwarnings("default::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture(autouse=True)
def files(run):
    rng = np.random.default_rng(0)
    Path("words").write_text(
        "".join(f"w{w} {'ABC'[y]}\n" + "\n" * (t % 5 == 4) for t, (w, y) in enumerate(_pairs(rng)))
    )
    Path("table").write_text("a,b,y\n" + "".join(f"{rng.normal(y):.3f},{w},{y}\n" for w, y in _pairs(rng)))


def _pairs(rng):
    return rng.integers(0, [6, 3], (60, 2)).tolist()


@pytest.mark.parametrize("fit", FITS)
def test_a_finished_fit_resumes_in_one_pass(succeeds, fit):
    for name in ("first", "second"):
        succeeds(f"train {fit} --tol 0.02 --checkpoint state --resume -o {name}")
    first, second = load("first"), load("second")
    assert second.converged_ and 0 < second.n_iter_ - first.n_iter_ <= 2
    assert second.primal_ <= first.primal_ + 1e-9 and first.dual_ - 1e-9 <= second.dual_ <= first.primal_


def test_an_interrupted_path_goes_on(run, succeeds, monkeypatch):
    command, write = (
        "train tagger words -C 0.1,1 --dev words --checkpoint state --checkpoint-every 0",
        Checkpoint._write,
    )

    def interrupt(checkpoint):
        write(checkpoint)
        if len(checkpoint._entries) == 2:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "_write", interrupt)
        assert run(f"{command} -o model")[0] == 130
    assert len(read_model("state")["fits"]) == 2 and Checkpoint.current is None
    assert succeeds(f"{command} -o model --resume").count("held-out") == 2


def test_a_real_kill_loses_little(succeeds):
    command = "train tagger words -o model -C 1 -q --checkpoint state --checkpoint-every 0"
    endless = f"{command} --tol 0 --max-iter 1000000 --solver exponentiated_gradient"
    process = subprocess.Popen([sys.executable, "-m", "structsvm", *endless.split()])
    try:
        while not Path("state").exists() or _passes() < 20:
            assert process.poll() is None
            time.sleep(0.02)
    finally:
        process.kill()
        process.wait()
    passes = _passes()
    assert not Path("model").exists()
    succeeds(f"{endless} --resume --max-iter {passes + 1}")
    succeeds(f"{endless} --max-iter {passes} -o unbroken --checkpoint other")
    resumed, unbroken = load("model"), load("unbroken")
    assert [entry["iteration"] for entry in resumed.history_] == [passes + 1]
    assert resumed.gap_ <= 1.05 * unbroken.gap_ and resumed.dual_ <= unbroken.primal_


def _passes():
    (entry,) = read_model("state")["fits"].values()
    return entry["model"]["certificate"]["n_iter"]


def test_another_fit_is_refused(succeeds, refused):
    Path("f.py").write_text("def f(sentence):\n    return sentence\n")
    succeeds("train tagger words -o model --checkpoint state")
    before, again = Path("state").read_bytes(), "-o other --checkpoint state --resume"
    assert "add --resume" in refused("train tagger words -o other --checkpoint state")
    assert "their data" in refused(f"train tagger words words {again}")
    assert "their kind" in refused(f"train classifier table {again}")
    assert "differ in -C" in refused(f"train tagger words -C 3 {again}")
    assert "other data or features" in refused(f"train tagger words --features f.py:f {again}")
    assert "not a checkpoint" in refused("train tagger words -o other --checkpoint model --resume")
    assert "not a model" in refused("predict state words")
    assert Path("state").read_bytes() == before
    Path("state").write_bytes(before[: len(before) // 2])
    assert "damaged" in refused(f"train tagger words {again}")


@pytest.mark.parametrize("fit", [FITS[0], FITS[1], FITS[3], FITS[5], FITS[7]])
def test_no_damaged_array_reaches_a_solver(succeeds, refused, fit):
    command = f"train {fit} --tol 0.2 -o model --checkpoint state --resume -q"
    succeeds(command)
    content = read_model("state")
    (entry,) = content["fits"].values()
    for holder in (entry["model"]["scorer"], entry["dual"]):
        for name, array in list(holder.items()):
            if isinstance(array, np.ndarray) and array.size:
                wild = array.astype(np.int64 if array.dtype.kind == "u" else array.dtype)
                wild.flat[-1] += 10**12 if wild.dtype == np.int64 else np.nan
                for holder[name] in (wild, array[:-1]):
                    write_model("state", content)
                    assert "state is damaged" in refused(command), name
                holder[name] = array
