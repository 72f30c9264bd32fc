"""Model files of every kind and format version keep opening. These fixtures are never regenerated.

Beside each file, `expected.json` has inputs, and what the model predicted for them when it was saved.
"""

import gzip
import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import programs
import pytest
import toys

from structsvm import load

FIXTURES = sorted((Path(__file__).parent.parent / "fixtures" / "models").glob("v*/*.ssvm"))
WITH_ENCODERS = sorted((Path(__file__).parent.parent / "fixtures" / "encoders").glob("v*/*.[sg]*"))


def plain(y):
    if hasattr(y, "heads"):
        return [y.tags, y.heads, y.relations]
    return y.pformat(margin=9999) if hasattr(y, "pformat") else np.asarray(y).tolist()


@pytest.mark.parametrize("path", FIXTURES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_it_opens_and_predicts_as_it_did(path):
    expected = json.loads((path.parent / "expected.json").read_text())[path.stem]
    model = load(path, (vars(toys) | vars(programs))[expected["structure"]]() if "structure" in expected else None)
    assert [plain(y) for y in model.predict(expected["X"])] == expected["Y"]
    assert model.primal_ == expected["primal"]
    assert getattr(model, "temperature_", None) == expected.get("temperature")


@pytest.mark.parametrize("path", WITH_ENCODERS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_model_with_an_encoder_does_too(path, tiny_encoder, tmp_path, monkeypatch):
    """Most weights of the parsers' networks were set to 0, to keep their files small."""
    expected = json.loads((path.parent / "expected.json").read_text())[path.name.partition(".")[0]]
    monkeypatch.chdir(tmp_path)
    shutil.copytree(tiny_encoder, "tiny")
    moved = "tiny" if path.parent.name == "v3" else None  # those name a folder that is gone
    model = load(path, encoder=moved) if path.suffix == ".ssvm" else pickle.loads(gzip.decompress(path.read_bytes()))
    assert [plain(y) for y in model.predict(expected["X"])] == expected["Y"]
    assert model.k_best(expected["X"][0], 1)[0][1] == pytest.approx(expected["score"], rel=1e-3)
