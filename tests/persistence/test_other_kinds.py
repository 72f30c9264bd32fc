"""The kinds of model that format version 3 was the first to hold. The fixtures are never regenerated."""

import gzip
import json
import pickle
from pathlib import Path

import numpy as np
import pytest

from structsvm import load

FOLDER = Path(__file__).parent.parent / "fixtures" / "kinds" / "v3"
EXPECTED = {}
for path in sorted(FOLDER.glob("*.json")):
    EXPECTED |= json.loads(path.read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", EXPECTED)
@pytest.mark.parametrize("is_file", [True, False])
def test_it_opens_and_predicts_as_it_did(name, is_file):
    path, expected = FOLDER / f"{name}.{'ssvm' if is_file else 'pickle.gz'}", EXPECTED[name]
    model = load(path) if is_file else pickle.loads(gzip.decompress(path.read_bytes()))
    if "text" in expected:
        found = [tree.conllu("1") for tree in model.predict_text(expected["text"])]
    else:
        found = model.predict(expected["X"])
    if isinstance(found, np.ndarray):
        assert found == pytest.approx(expected["Y"])
    else:
        assert json.loads(json.dumps(found)) == expected["Y"]
    assert model.primal_ == expected["primal"]
