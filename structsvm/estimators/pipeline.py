"""What both parsers are: a model of trees, with other stages around it, which a network may score."""

import dataclasses
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, ClassVar, Self, cast

from structsvm.arrays import Floats, State, equal
from structsvm.docstrings import documented
from structsvm.errors import warn
from structsvm.estimators.base import Estimator
from structsvm.estimators.parameters import Solving
from structsvm.neural.scorer import NetworkScorer
from structsvm.neural.vectors import EncoderLike
from structsvm.terms import METHODS
from structsvm.training.stages import Jackknifed

_LONG, _MOST_PAIRS = 150, 1 << 19


@documented(methods=METHODS)
class Pipeline(Solving, Estimator):
    """With an `encoder`, a network scores the cells, in place of features and weights."""

    encoder: Any
    #: The training set as the earlier stages labelled it; None after a fit on a cluster or with an encoder.
    _jackknifed: Jackknifed | None = None

    trains_on_partitions = True
    _not_in_files: ClassVar[tuple[str, ...]] = ("callback", "memory_", "_jackknifed")
    _holds_frequent_features = True

    @property
    def coef_(self) -> Floats:
        return self._model.coef

    def reconnect(self, encoder: EncoderLike | None = None, **functions: Any) -> Self:
        if (network := self._network) is None:
            return super().reconnect(encoder)
        self.encoder = encoder or self.encoder
        scorer = dataclasses.replace(network, vectors=network.vectors.at(encoder))
        self.model_ = dataclasses.replace(self.model_, scorer=scorer)
        self._reconnect_tagger(encoder)
        return self

    def _reconnect_tagger(self, encoder: EncoderLike | None) -> None:
        raise NotImplementedError

    @property
    def _network(self) -> NetworkScorer | None:
        scorer = self._model.scorer
        return scorer if isinstance(scorer, NetworkScorer) else None

    def _threads_for_trees(self) -> int:
        """A network has PyTorch's own threads, and the vectors that it remembers belong to this one."""
        return self._n_threads() if self._network is None else 1

    def _kept_labels(self, inputs: str, truths: str | None = None) -> list[Any] | None:
        """Return what the earlier stages said of a training set with these hashes, if it is the last one."""
        kept = self._jackknifed
        if kept is None or kept.inputs != inputs or truths not in (None, kept.truths):
            return None
        return kept.labels

    def _check_goes_with_encoder(self, *unwanted: str) -> None:
        params = self.get_params(deep=False)
        fields = dataclasses.fields(cast(Any, self))
        changed = {field.name for field in fields if not equal(params.get(field.name, field.default), field.default)}
        if refused := [name for name in (*unwanted, "l1") if name in changed]:
            raise ValueError(
                f"{refused[0]} does not go with an encoder, whose vectors take the place of features and rules"
            )
        if idle := [name for name in ("C", "tol", "solver", "warm_start") if name in changed]:
            warn(f"with an encoder, {' and '.join(idle)} will have no effect on a parser")

    def _check_can_learn_more(self) -> None:
        if self._network is not None or self.encoder is not None:
            raise ValueError("a parser with an encoder cannot learn from more trees alone: fit it on all of them")

    def _take_state(self, state: State) -> None:
        super()._take_state(state)
        if "model_" in state and self._network is not None:
            self.encoder = self.encoder or self._network.vectors.name


def small_enough(lengths: Sequence[int], most_sentences: int) -> list[tuple[int, int]]:
    """Cut sentences into runs to parse at a time. A run has few long ones, as memory grows with their squares."""
    cuts, n_pairs = [0], 0
    for number, length in enumerate(lengths):
        if number - cuts[-1] == most_sentences or n_pairs > _MOST_PAIRS:
            cuts.append(number)
            n_pairs = 0
        n_pairs += length**2 if length > _LONG else 0
    return list(pairwise([*cuts, len(lengths)]))
