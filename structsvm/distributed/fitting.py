"""`fit` and `predict` for the estimators."""

from collections.abc import Iterable
from typing import Any, TypeVar

import dask
from distributed import Client, get_client
from scipy import sparse

from structsvm.distributed.cluster import Cluster, checked_bag, quietly, while_connected
from structsvm.distributed.data import Partitions
from structsvm.distributed.training import check_solver
from structsvm.estimators.base import Estimator
from structsvm.estimators.flat import FlatEstimator
from structsvm.estimators.pipeline import Pipeline

Fitted = TypeVar("Fitted", bound=Estimator)


def fit(model: Fitted, bag: Any, client: Client | None = None) -> Fitted:
    """Train a `StructuredSVM`, a `MulticlassSVM`, a `Tagger` or either parser on a cluster, and return it.

    The bag holds `(x, y)` or `(x, y, weight)`; for a parser it may hold trees. The certificate means what it
    does on one machine. `history_` also has the `rounds` and the `bytes` of weights exchanged so far.
    By default, the client is Dask's current one.
    """
    if not isinstance(model, Estimator) or not model.trains_on_partitions:
        kinds = "StructuredSVM, MulticlassSVM, Tagger, MaxMarginParser and DependencyParser"
        raise TypeError(f"a cluster can train {kinds}, not {type(model).__name__}")
    check_solver(model.solver_settings())
    if model.get_params(deep=False).get("encoder") is not None:
        raise ValueError("encoder cannot be used on a cluster: train on one machine")
    client = client or get_client()
    with while_connected(client):
        return model.fit_data(Partitions.of_examples(Cluster(client, bag), isinstance(model, Pipeline)))


def predict(model: Any, bag: Any, client: Client | None = None) -> Any:
    """Return a bag with the output for each input of a bag. The outputs stay on the workers until they are read."""
    bag, client = checked_bag(bag), client or get_client()
    light = model.for_prediction() if isinstance(model, Estimator) else model
    with quietly():
        return client.persist(bag.map_partitions(_predict, dask.delayed(light, traverse=False, pure=False)))


def _predict(inputs: Iterable[Any], model: Any) -> list[Any]:
    if not (inputs := list(inputs)):
        return []
    return list(model.predict(_stacked(inputs) if isinstance(model, FlatEstimator) else inputs))


def _stacked(rows: list[Any]) -> Any:
    return sparse.vstack([row.reshape(1, -1) for row in rows]) if sparse.issparse(rows[0]) else rows
