"""What inspection needs of a fitted model beyond its public attributes. No other module here reads those."""

from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from structsvm.arrays import Floats
from structsvm.core.parts import PartStructure
from structsvm.features.encoder import FeatureEncoder
from structsvm.features.templates import FeatureTable
from structsvm.weights.kernels import Expansion, KernelWeights
from structsvm.weights.space import Block, split_weights


class ParseNames(NamedTuple):
    """What a fitted `Parse` knows of the places of its weights."""

    rules: list[str]
    labels: list[str]
    words: list[str]
    tags: list[str]
    features: list[FeatureTable]


def has_network(model: BaseEstimator) -> bool:
    return getattr(model, "_network", None) is not None


def has_whole_joint_features(model: BaseEstimator) -> bool:
    return model._joint_features is not None


def weights_of(model: BaseEstimator) -> Floats | KernelWeights:
    """Return the weights as a structure's `tables` takes them."""
    return model._coef if isinstance(model._coef, KernelWeights) else np.asarray(model._coef)


def blocks_of(model: BaseEstimator) -> list[tuple[Block, Floats | Expansion]]:
    """Return each block with its (features, columns) table. Under a kernel, the first has an expansion."""
    blocks = model.structure_.sized_blocks()
    return list(zip(blocks, split_weights(blocks, weights_of(model))))


def feature_encoders(structure: PartStructure) -> dict[int, FeatureEncoder]:
    """Return the encoder of each block whose features were learnt."""
    return getattr(structure, "feature_encoders_", {})


def named_arc_features(model: BaseEstimator) -> list[tuple[str, float]]:
    """The features of arcs are hashed. Only `DependencyParser` keeps some names, with their weights."""
    return getattr(model, "_heaviest", [])


def parse_names(model: BaseEstimator) -> ParseNames:
    parse = model.structure_
    cnf = parse._cnf
    symbols = cnf.symbols
    return ParseNames(
        rules=[f"{symbols[parent]} -> {symbols[left]} {symbols[right]}" for parent, left, right in cnf.binary],
        labels=parse._scoring.columns.label_names,
        words=list(cnf.words()),
        tags=list(getattr(cnf, "tags", ())),  # a written grammar has none
        features=parse._featuriser.tables,
    )
