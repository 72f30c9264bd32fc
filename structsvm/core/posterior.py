"""What a model believes of some inputs."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from structsvm.arrays import Floats, Input, Output, len_of
from structsvm.core.batches import Batch, Item, Remark, map_batches
from structsvm.core.confidence import Confidence, confidence_in
from structsvm.core.decoders import Decoder
from structsvm.core.distribution import Distribution
from structsvm.core.examples import for_each
from structsvm.core.restrictions import Restrictions
from structsvm.core.structure import StructureError, implements
from structsvm.errors import warn
from structsvm.features.encoder import FeatureEncoder
from structsvm.features.on_demand import OnDemand
from structsvm.weights.scorers import Scorer

#: A fit of fewer examples has too few to spare for calibrating itself.
LEAST_TO_CALIBRATE = 200
NOT_CALIBRATED = (
    "the model is not calibrated, so it has no probabilities: call calibrate(X, Y) on held-out examples, or train with "
    f"--dev. A fit calibrates itself only from {LEAST_TO_CALIBRATE} examples"
)


@dataclass(frozen=True, eq=False)
class Posterior:
    """Some inputs under a model's scores, a temperature and restrictions. Each method has an answer for each input.

    Scores rank the outputs, and probabilities are those of `p(y) ~ exp(score(y) / temperature)`. Messages number the
    examples from `first`.
    """

    decoder: Decoder
    scorer: Scorer
    #: None if the model is not calibrated.
    temperature: float | None
    X: Sequence[Input]
    restrictions: Restrictions
    n_jobs: int = 1
    first: int = 0
    #: Whether to warn of what is odd about the inputs.
    warns: bool = True

    def __len__(self) -> int:
        return len_of(self.X)

    @property
    def honest_temperature(self) -> float:
        """Refuse a model that has none: at any other, its probabilities would be far off."""
        if not self.decoder.has_probabilities:
            can_rank = implements(self.decoder.structure, "output_distribution")
            advice = "it can only rank outputs" if can_rank else "define candidates(x), or write it as a DynamicProgram"
            raise StructureError(f"{self.decoder.name} has no probabilities: {advice}")
        if self.temperature is None:
            raise ValueError(NOT_CALIBRATED)
        return self.temperature

    def map(self, function: Callable[[Batch], Item]) -> list[Item]:
        """Call a function on each batch of the inputs, on `n_jobs` threads. No inputs are one empty batch."""
        size = self.decoder.planned(self.X, self.first)
        if self.n_jobs > 1:
            size = min(size, 1 + len(self) // (8 * self.n_jobs))

        def work(first: int, last: int) -> Item:
            return function(self.decoder.batch(self.X[first:last], self.first + first, self.restrictions))

        return map_batches(work, len(self), size, self.n_jobs) or [work(0, 0)]

    def best(self) -> Any:
        """Return the best output for each input: a list, or an array if the structure's batches give arrays."""

        def predict(batch: Batch) -> tuple[Sequence[Output], list[Remark]]:
            return self.decoder.predict(batch, self.scorer), batch.remarks + _unknown_features(batch)

        outputs, remarks = zip(*self.map(predict))
        if self.warns:
            _warn(chain.from_iterable(remarks), len(self))
        return np.concatenate(outputs) if isinstance(outputs[0], np.ndarray) else list(chain.from_iterable(outputs))

    @cached_property
    def predictions(self) -> Any:
        """What `best` returns, for a caller that asks many times."""
        return self.best()

    def scores(self, block: int = 0) -> Floats:
        """Return the scores of all the inputs' rows in a block."""
        return np.concatenate(self.map(lambda batch: batch.scores(self.scorer)[block]))

    def k_best(self, k: int, probabilities: bool = False) -> list[list[tuple[Output, float]]]:
        """Return up to `k` outputs with their scores or their `probabilities`, best first."""

        temperature = self.honest_temperature if probabilities else 1.0

        def rank(example: int) -> list[tuple[Output, float]]:
            scored = self.scored(example)
            if not probabilities:
                return scored.k_best(k)
            tempered = scored.tempered(temperature)
            return [(y, tempered.probability(y)) for y, _ in scored.k_best(k)]

        return self._each(rank)

    def marginals(self) -> list[Any]:
        return self._each(lambda example: self.distribution(example).presented_marginals())

    def max_marginals(self) -> list[Any]:
        """Return the score of the best output that has each part."""
        return self._each(lambda example: self.scored(example).max_marginals())

    def samples(self, n: int, rng: np.random.Generator) -> list[list[Output]]:
        """Return `n` outputs, each drawn independently by its probability."""
        return self._each(lambda example: self.distribution(example).sample(n, rng))

    def entropies(self) -> list[float]:
        return self._each(lambda example: self.distribution(example).entropy())

    def confidences(self, outputs: Sequence[Output] | None = None) -> list[Confidence]:
        """Return an output, by default the best, with its probability and those of its parts."""
        temperature = self.honest_temperature
        chosen = self.best() if outputs is None else outputs
        return self._each(lambda example: confidence_in(self.scored(example).tempered(temperature), chosen[example]))

    def scored(self, example: int) -> Distribution:
        """Return one input's distribution at the temperature 1, so that its scores are the model's own."""
        X = self.X[example : example + 1]
        if isinstance(X, OnDemand):  # a distribution reads its input again
            X = list(X)
        batch = self.decoder.batch(X, self.first + example, self.restrictions)
        return self.decoder.distribution(batch, next(batch.each(batch.scores(self.scorer))))

    def distribution(self, example: int) -> Distribution:
        """Return one input's distribution at the model's temperature, or at 1 if it has none."""
        return self.scored(example).tempered(self.temperature or 1.0)

    def _each(self, answer: Callable[[int], Item]) -> list[Item]:
        if len(self) == 1:
            return [answer(0)]
        return for_each(answer, range(self.first, self.first + len(self)), range(len(self)))


def _unknown_features(batch: Batch) -> list[Remark]:
    """Unseen names are ignored, so inputs of the wrong kind would get outputs like any other."""
    features = batch.blocks[0].features
    if batch.first == 0 and isinstance(features, FeatureEncoder) and features.knows_none(batch.rows[0].matrix):
        return [Remark(_warn_of_unknown_features, [0])]
    return []


def _warn_of_unknown_features(examples: list[int], n_examples: int) -> None:
    cause = "the model knows no feature of these inputs, so its outputs ignore them"
    warn(f"{cause}; are the format and the features right?")


def _warn(remarks: Iterable[Remark], n_examples: int) -> None:
    gathered = defaultdict[Callable[[list[Any], int], None], list[Any]](list)
    for report, items in remarks:
        gathered[report] += items
    for report, items in gathered.items():
        if items:
            report(items, n_examples)
