"""A cluster that loses its only worker, or its scheduler, during a fit."""

import threading

import dask.bag
import pytest
from distributed import Client, LocalCluster
from oracles import assert_overlaps, random_chains

from structsvm import StructuredSVM
from structsvm.distributed import cluster as cluster_module
from structsvm.distributed import fit
from structsvm.structures import Chain

X, Y = random_chains(0)


@pytest.fixture
def client(monkeypatch):
    monkeypatch.setattr(cluster_module, "_PATIENCE", 0.2)
    options = {"n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options, silence_logs=50) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


def fit_with(client, in_third_round):
    model = StructuredSVM(Chain(), tol=1e-3, callback=lambda so_far: so_far.n_iter_ == 3 and in_third_round() and False)
    return fit(model, dask.bag.from_sequence(list(zip(X, Y)), npartitions=2), client)


def test_the_fit_waits_for_a_new_worker(client):
    def replace_the_worker():
        client.submit(int).result()
        threading.Timer(0.0, client.cluster.scale, [0]).start()
        threading.Timer(4.0, client.cluster.scale, [1]).start()

    alone = StructuredSVM(Chain(), tol=1e-3).fit(X, Y)
    with pytest.warns(UserWarning, match="waiting for one to join"):
        assert_overlaps(fit_with(client, replace_the_worker), alone.dual_, alone.primal_)


def test_a_closed_scheduler_is_one_error(client):
    with pytest.raises(ConnectionError, match="the Dask scheduler closed"):
        fit_with(client, client.cluster.close)
