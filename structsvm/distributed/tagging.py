"""A `Tagger` on a cluster: its features are made on the workers."""

from typing import Any

from structsvm.distributed.cluster import Cluster
from structsvm.distributed.training import train
from structsvm.distributed.worker import Examples, numbered_from
from structsvm.estimators.tagging import Tagger


def train_tagger(tagger: Tagger, cluster: Cluster, examples: list[Any]) -> None:
    light = Tagger(tagger.features, extra_features=tagger.extra_features, forbidden=tagger.forbidden)
    tagger._learn(cluster.gather(_facts, examples, cluster.put(light)))
    light._spec = tagger._spec | {"vocabulary": None}
    train(tagger, tagger._structure(), cluster, cluster.map(_featurised, examples, cluster.put(light)))


def _facts(examples: Examples, tagger: Tagger) -> Any:
    with numbered_from(examples.first):
        return tagger._survey(examples.X, examples.Y)[1]


def _featurised(examples: Examples, tagger: Tagger) -> Examples:
    return examples._replace(X=tagger._inputs(examples.X), Y=tagger._survey(examples.X, examples.Y)[0])
