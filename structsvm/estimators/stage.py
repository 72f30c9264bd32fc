"""A step of a pipeline: a label for each item of a sequence, from templates over the items' attributes."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np

from structsvm.arrays import Array, Ints, Matrix, gather, offsets
from structsvm.core.batches import map_batches
from structsvm.estimators.progress import note_fit
from structsvm.estimators.structured import StructuredSVM
from structsvm.features.encoder import FeatureEncoder
from structsvm.features.templates import FeatureTable, Tokens
from structsvm.inference.chain import max_product
from structsvm.persistence.loading import from_content
from structsvm.structures.chain import Chain
from structsvm.structures.multiclass import Multiclass
from structsvm.weights.space import scored, split_weights

_MOST_FEATURES = 1 << 20  # of one template
_FEW_ITEMS = 20_000  # with more, a feature must be seen twice
FOLDS = 5


def folds_of(n_sentences: int) -> Ints:
    """Neighbouring sentences share their rare words, so a fold is a run of them."""
    return np.arange(n_sentences) * min(FOLDS, n_sentences) // n_sentences


class Items:
    """Sequences end to end. An attribute has a string, or the code of one, for each item."""

    def __init__(self, lengths: Any, attributes: Mapping[str, Sequence[str] | Array]) -> None:
        lengths = np.asarray(lengths, np.int64)
        self.starts, self.tokens = offsets(lengths), Tokens(lengths, attributes)
        self.places: Ints = np.repeat(self.tokens.first - self.starts[:-1], lengths) + np.arange(self.starts[-1])


@dataclass
class Stage:
    """The model is a chain, or labels each item alone."""

    table: FeatureTable
    model: StructuredSVM

    @classmethod
    def trained(
        cls, name: str, templates: Sequence[str], items: Items, labels: Sequence[Any], chain: bool, **params: Any
    ) -> Self:
        """`params` go to `StructuredSVM`. Without `chain`, an item whose label is None is left out."""
        verbose, structure = params.pop("verbose", False), (Chain if chain else Multiclass)(fit_intercept=False)
        table = FeatureTable(templates, _frequent_features(templates, items))
        stage = cls(table, StructuredSVM(structure, warm_start=chain, **params))
        stage.model.fit(*stage._examples(items, labels))
        if verbose:
            note_fit(name, stage.model)
        return stage

    def with_more(self, name: str, items: Items, labels: Sequence[Any], **params: Any) -> Self:
        """Return the stage after `partial_fit` on more items. This one is left as it was."""
        verbose, table = params.pop("verbose", False), self.table.grown(_frequent_features(self.table.templates, items))
        model, known = copy.copy(self.model).set_params(**params), self.model.structure_.labels_
        model._fitted, n_new = copy.copy(model._fitted), len(table) - len(self.table)
        model._fitted.know(FeatureEncoder(False, len(table)), known)
        model._coef = np.insert(np.asarray(model._coef), len(self.table) * len(known), np.zeros(n_new * len(known)))
        stage, model._holds_frequent_features = type(self)(table, model), True
        model.partial_fit(*stage._examples(items, labels))
        if verbose:
            note_fit(name, model)
        return stage

    def predict(self, items: Items) -> list[Any]:
        return self._labels(self.model, self._rows(items), items.starts)

    def jackknifed(self, items: Items, labels: Sequence[Any]) -> list[Any]:
        """Return the training set's labels, each from a chain that did not train on its sequence."""
        (X, Y), rows = self._examples(items, labels), self._rows(items)
        folds = folds_of(len(X))

        def hold_out(fold: int, _: int) -> list[Any]:
            other = copy.copy(self.model).set_params(n_jobs=1).fit(X, Y, folds != fold) if len(X) > 1 else self.model
            places, starts = gather(items.starts, np.flatnonzero(folds == fold))
            return self._labels(other, rows[places], starts)

        return [label for fold in map_batches(hold_out, folds[-1] + 1, 1, self.model._n_threads()) for label in fold]

    def state(self) -> dict[str, Any]:
        return {"templates": self.table.templates, "keys": self.table.keys, "model": self.model._to_content()}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        stage = cls(FeatureTable(state["templates"], state["keys"]), from_content(state["model"], {}))
        if stage.model.structure_.blocks()[0].n_features != len(stage.table):
            raise ValueError("a stage's weights do not match its features")
        return stage

    def _rows(self, items: Items) -> Matrix:
        return self.table.rows(items.tokens, items.places, items.places)

    def _examples(self, items: Items, labels: Sequence[Any]) -> tuple[Any, list[Any]]:
        if not isinstance(self.model.structure, Chain):
            known = np.flatnonzero([label is not None for label in labels])
            return self._rows(items)[known], [labels[j] for j in known.tolist()]
        rows, pieces = self._rows(items), [slice(*ends) for ends in pairwise(items.starts.tolist())]
        return [rows[piece] for piece in pieces], [labels[piece] for piece in pieces]

    @staticmethod
    def _labels(model: StructuredSVM, rows: Matrix, starts: Ints) -> list[Any]:
        labels, (nodes, *transitions) = model.structure_.labels_, split_weights(model.structure_.blocks(), model._coef)
        scores = scored(rows, nodes)
        best = (
            max_product(scores, transitions[0].reshape(len(labels), -1), starts)[0] if transitions else scores.argmax(1)
        )
        return list(map(labels.__getitem__, best.tolist()))


def _frequent_features(templates: Sequence[str], items: Items) -> Array:
    min_count = 1 + (len(items.places) > _FEW_ITEMS)
    seen = (items.tokens.keys([each], items.places, items.places) for each in templates)
    return np.concatenate([FeatureTable.learn([], keys, min_count, _MOST_FEATURES).keys for keys in seen])
