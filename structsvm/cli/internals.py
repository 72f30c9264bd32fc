"""What the commands need of models beyond their public attributes. No other module of the commands reads those."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import BaseEstimator

from structsvm.arrays import Floats
from structsvm.encoders import Encoder
from structsvm.estimators.splitting import split_text
from structsvm.estimators.tagging import Function, Tagger
from structsvm.features.encoder import FeatureEncoder
from structsvm.io.dependencies import Dependencies
from structsvm.neural.vectors import Vectors
from structsvm.persistence.input_spec import InputSpec
from structsvm.weights.kernels import KernelWeights
from structsvm.weights.sparse_space import SparseWeights

if TYPE_CHECKING:  # they load NLTK
    from structsvm import DependencyParser, MaxMarginParser
    from structsvm.parsing.grammar import Grammar


def as_tagger(model: BaseEstimator, spec: InputSpec, features: Function | None, extra: Sequence[Function]) -> Tagger:
    return Tagger._of(model, spec, features, extra)


def spec_to_save(tagger: Tagger, of_files: InputSpec) -> InputSpec:
    """Return a tagger's own spec, with what the command knows of its files."""
    own = tagger._input_spec()
    return dataclasses.replace(own, format=of_files.format, layout=of_files.layout, held_out=of_files.held_out)


def input_encoder(model: BaseEstimator) -> FeatureEncoder | None:
    """Return what turns inputs into the features of block 0. Parsers have none."""
    return getattr(model.structure_, "feature_encoders_", {}).get(0)


def take_column_names(model: BaseEstimator) -> Sequence[str] | None:
    """Remove and return the columns of the data frame that a model was trained on, so that it accepts plain arrays."""
    return vars(model).pop("feature_names_in_", None)


def weight_counts(model: BaseEstimator) -> dict[str, int]:
    """Return `n_weights`, and for a linear model `n_nonzero_weights`. A kernel's weights are not explicit."""
    network = getattr(model, "_network", None)
    if network:
        return {"n_weights": sum(layer.size for layer in network["weights"].values())}
    weights = model._coef
    if isinstance(weights, KernelWeights):
        return {}
    values = weights.values if isinstance(weights, SparseWeights) else weights
    return {"n_weights": len(weights), "n_nonzero_weights": int(np.count_nonzero(values))}


def vectors_of(model: BaseEstimator, spec: InputSpec | None = None) -> Vectors | None:
    """Return the record of the pretrained encoder that a model was trained with, if it had one."""
    if spec is not None and spec.vectors:
        return Vectors.from_state(spec.vectors)
    return model._vectors()


def locate_encoder(model: BaseEstimator, encoder: Encoder) -> None:
    model._locate_encoder(encoder)


def split_for_tagger(tagger: Tagger, text: str) -> list[Dependencies]:
    return tagger._split(text)


def split_for_dependency_parser(parser: "DependencyParser", text: str) -> list[Dependencies]:
    return split_text(text, parser._splitter)


def label_probabilities(tagger: Tagger, x: Any, labels: Sequence[object], forbidden: object) -> Floats:
    """Return the probability of each token's label, in a labelling that need not be the best."""
    return tagger._part_probabilities(tagger._inputs([x])[0], labels, forbidden=forbidden)


def entity_probabilities(tagger: Tagger, x: Any, labels: Sequence[object], forbidden: object) -> list[float]:
    return tagger._entity_probabilities(x, labels, forbidden=forbidden)


def likeliest_classes(classifier: BaseEstimator, x: Any, k: int) -> list[tuple[object, float]]:
    return classifier._with_probabilities(x, classifier.structure_.k_best(x, classifier._coef, k))


def parser_vocabulary(parser: "MaxMarginParser") -> set[str] | None:
    return parser._vocabulary()


def grammar_state(grammar: "Grammar") -> object:
    """Return plain data that tells one grammar from another."""
    return grammar._cnf.state()


def written_words(grammar: "Grammar") -> set[str] | None:
    """Return the words of a grammar that was written as rules; None for one that was read off trees."""
    from structsvm.parsing.converted import ConvertedCNF

    return set(grammar._cnf.words()) if isinstance(grammar._cnf, ConvertedCNF) else None
