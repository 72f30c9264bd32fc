"""Model files of every kind and format version keep opening. These fixtures are never regenerated.

Beside each file, `expected.json` has inputs, and what the model predicted for them when it was saved.
"""

import json
from pathlib import Path

import numpy as np
import programs
import pytest
import toys

from structsvm import load

FIXTURES = sorted((Path(__file__).parent.parent / "fixtures" / "models").glob("v*/*.ssvm"))


def plain(y):
    return y.pformat(margin=9999) if hasattr(y, "pformat") else np.asarray(y).tolist()


@pytest.mark.parametrize("path", FIXTURES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_it_opens_and_predicts_as_it_did(path):
    expected = json.loads((path.parent / "expected.json").read_text())[path.stem]
    model = load(path, (vars(toys) | vars(programs))[expected["structure"]]() if "structure" in expected else None)
    assert [plain(y) for y in model.predict(expected["X"])] == expected["Y"]
    assert model.primal_ == expected["primal"]
