import gc
import os
import sys
from pathlib import Path

import dask
import pytest
import tiny
from distributed import Client, LocalCluster

from structsvm.datasets import load_ocr

os.environ["MPLBACKEND"] = "agg"
gc.set_threshold(50_000)  # importing and compiling make many objects and little garbage


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file's tests share a worker, so that its fixtures are built and its code is compiled once."""
    for item in items:
        if not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(item.path.stem))
    gc.freeze()


@pytest.fixture(autouse=True)
def no_figure_is_left_open():
    yield
    if "matplotlib.pyplot" in sys.modules:
        sys.modules["matplotlib.pyplot"].close("all")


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


@pytest.fixture(scope="session")
def client():
    """A cluster of two worker processes. Its tests are in the xdist group "cluster"."""
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    patience = dask.config.set({"distributed.comm.timeouts.connect": "6s"})  # spent on the killed worker
    with patience, LocalCluster(**options, silence_logs=50) as cluster, Client(cluster, set_as_default=False) as client:
        yield client
