"""`fit` and `predict` for the estimators."""

from collections.abc import Iterable
from typing import Any, TypeVar

import dask
from distributed import Client, get_client
from scipy import sparse

from structsvm.distributed.cluster import Cluster, checked_bag, quietly, while_connected
from structsvm.distributed.data import Partitions
from structsvm.distributed.training import check_solver
from structsvm.docstrings import documented
from structsvm.estimators.base import Estimator
from structsvm.estimators.flat import FlatEstimator
from structsvm.estimators.pipeline import Pipeline

Fitted = TypeVar("Fitted", bound=Estimator)


@documented()
def fit(model: Fitted, bag: Any, client: Client | None = None) -> Fitted:
    """Train a model on a cluster, and return it.

    The certificate means what it does on one machine. `history_` also has the `rounds` and the `bytes` of weights
    exchanged so far.

    Parameters
    ----------
    model : estimator
        A `StructuredSVM`, a `MulticlassSVM`, a `Tagger` or either parser.
    bag : dask.bag.Bag
        The examples, as `(x, y)` or `(x, y, weight)`. For a parser it may hold trees.
    client : distributed.Client or None
        The cluster. None stands for Dask's current client.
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


@documented()
def predict(model: Any, bag: Any, client: Client | None = None) -> Any:
    """Return a bag with the output for each input of a bag. The outputs stay on the workers until they are read.

    Parameters
    ----------
    model : estimator
        The fitted model.
    bag : dask.bag.Bag
        The inputs.
    client : distributed.Client or None
        The cluster. None stands for Dask's current client.
    """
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
