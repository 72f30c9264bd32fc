import os
from pathlib import Path

import pytest
import tiny

from structsvm.datasets import load_ocr


@pytest.fixture(scope="session")
def ocr():
    return load_ocr()


@pytest.fixture(scope="session")
def data_dir():
    """The corpora whose licences keep them out of the project. See docs/benchmarks.md."""
    folder = os.environ.get("STRUCTSVM_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("STRUCTSVM_DATA does not name a folder of corpora")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    pytest.importorskip("transformers", reason="the encoders extra is not installed")
    return str(tiny.encoder(tmp_path_factory.mktemp("encoder")))
