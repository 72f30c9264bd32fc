"""`fit` and `predict` for the estimators."""

import copy
from collections.abc import Iterable
from typing import Any, TypeVar

import dask
from distributed import Client, get_client
from scipy import sparse

from structsvm.distributed.cluster import Cluster, checked_bag, quietly
from structsvm.distributed.training import check_distributable, train
from structsvm.distributed.worker import as_examples
from structsvm.estimators.multiclass import MulticlassSVM
from structsvm.estimators.structured import StructuredSVM

Model = TypeVar("Model")


def fit(model: Model, bag: Any, client: Client | None = None) -> Model:
    """Train a `StructuredSVM`, a `MulticlassSVM` or a `MaxMarginParser` on a cluster, and return it.

    The bag holds `(x, y)` or `(x, y, weight)`; for the parser it may hold trees. The certificate means what it
    does on one machine. `history_` also has the `rounds` and the `bytes` of weights exchanged so far.
    By default, the client is Dask's current one.
    """
    estimator: Any = model
    if isinstance(model, StructuredSVM | MulticlassSVM):
        structure = model.structure if isinstance(model, StructuredSVM) else model._structure()
        check_distributable(model)
        cluster = Cluster(client or get_client(), bag)
        with model._all_or_nothing():
            train(model, structure, cluster, cluster.map(as_examples, cluster.partitions, cluster.firsts))
            if isinstance(model, MulticlassSVM):
                model.n_features_in_ = model.structure_.feature_encoders_[0].n_inputs
                model.__dict__.pop("feature_names_in_", None)
        return estimator
    from structsvm.distributed.parsing import MaxMarginParser, train_parser  # nltk is slow to import

    if not isinstance(model, MaxMarginParser):
        raise TypeError(
            f"a cluster can train StructuredSVM, MulticlassSVM and MaxMarginParser, not {type(model).__name__}"
        )
    check_distributable(model)
    with model._all_or_nothing():
        train_parser(model, Cluster(client or get_client(), bag))
    return estimator


def predict(model: Any, bag: Any, client: Client | None = None) -> Any:
    """Return a bag with the output for each input of a bag. The outputs stay on the workers until they are read."""
    bag, client, light = checked_bag(bag), client or get_client(), copy.copy(model)
    for name in ("_solver_state", "_marginals_layout", "_true_tags", "_jackknifed"):
        vars(light).pop(name, None)
    light.callback = None
    with quietly():
        return client.persist(bag.map_partitions(_predict, dask.delayed(light, traverse=False, pure=False)))


def _predict(inputs: Iterable[Any], model: Any) -> list[Any]:
    if not (inputs := list(inputs)):
        return []
    return list(model.predict(_stacked(inputs) if hasattr(model, "n_features_in_") else inputs))


def _stacked(rows: list[Any]) -> Any:
    return sparse.vstack([row.reshape(1, -1) for row in rows]) if sparse.issparse(rows[0]) else rows
