"""A step of a pipeline: a label for each item of a sequence, from templates over the items' attributes."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np

from structsvm.arrays import Array, Ints, Matrix, gather, offsets
from structsvm.core.batches import map_batches
from structsvm.estimators.progress import note
from structsvm.estimators.structured import StructuredSVM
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
        verbose, min_count = params.pop("verbose", False), 1 + (len(labels) > _FEW_ITEMS)
        kept = [
            FeatureTable.learn(
                [each], items.tokens.keys([each], items.places, items.places), min_count, _MOST_FEATURES
            ).keys
            for each in templates
        ]
        structure = (Chain if chain else Multiclass)(fit_intercept=False)
        stage = cls(FeatureTable(templates, np.concatenate(kept)), StructuredSVM(structure, warm_start=chain, **params))
        if chain:
            stage.model.fit(*stage._sequences(items, labels))
        else:
            known = np.flatnonzero([label is not None for label in labels])
            stage.model.fit(stage._rows(items)[known], [labels[j] for j in known.tolist()])
        if verbose:
            note(f"{name}: {stage.model.history_[-1]['seconds']:.1f} s, gap {stage.model.gap_:.2%}")
        return stage

    def predict(self, items: Items) -> list[Any]:
        return self._labels(self.model, self._rows(items), items.starts)

    def jackknifed(self, items: Items, labels: Sequence[Any]) -> list[Any]:
        """Return the training set's labels, each from a chain that did not train on its sequence."""
        (X, Y), rows = self._sequences(items, labels), self._rows(items)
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

    def _sequences(self, items: Items, labels: Sequence[Any]) -> tuple[list[Matrix], list[Sequence[Any]]]:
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
