"""`fit` and `predict` for the estimators."""

import copy
from collections.abc import Iterable
from typing import Any, TypeVar

import dask
from distributed import Client, get_client
from scipy import sparse

from structsvm.distributed.cluster import Cluster, checked_bag, quietly, while_connected
from structsvm.distributed.tagging import train_tagger
from structsvm.distributed.training import check_distributable, train
from structsvm.distributed.worker import as_examples
from structsvm.estimators.multiclass import MulticlassSVM
from structsvm.estimators.structured import StructuredSVM
from structsvm.estimators.tagging import Tagger

Model = TypeVar("Model")


def fit(model: Model, bag: Any, client: Client | None = None) -> Model:
    """Train a `StructuredSVM`, a `MulticlassSVM`, a `Tagger` or a `MaxMarginParser` on a cluster, and return it.

    The bag holds `(x, y)` or `(x, y, weight)`; for the parser it may hold trees. The certificate means what it
    does on one machine. `history_` also has the `rounds` and the `bytes` of weights exchanged so far.
    By default, the client is Dask's current one.
    """
    estimator: Any = model
    if not isinstance(model, StructuredSVM | MulticlassSVM | Tagger):
        from structsvm.distributed.parsing import MaxMarginParser, train_parser  # nltk is slow to import

        if not isinstance(model, MaxMarginParser):
            kinds = "StructuredSVM, MulticlassSVM, Tagger and MaxMarginParser"
            raise TypeError(f"a cluster can train {kinds}, not {type(model).__name__}")
    check_distributable(estimator)
    with while_connected(client := client or get_client()), estimator._all_or_nothing():
        cluster = Cluster(client, bag)
        vars(estimator).pop("feature_names_in_", None)
        if isinstance(model, StructuredSVM | MulticlassSVM | Tagger):
            examples = cluster.map(as_examples, cluster.partitions, cluster.firsts)
            if isinstance(model, Tagger):
                train_tagger(model, cluster, examples)
            else:
                train(model, model._structure(), cluster, examples)
        else:
            train_parser(estimator, cluster)
        if isinstance(model, MulticlassSVM):
            model.n_features_in_ = model.structure_.feature_encoders_[0].n_inputs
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
