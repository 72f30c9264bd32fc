"""How sure an estimator is: calibration, and the probabilities of outputs and their parts."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from structsvm.arrays import Floats
from structsvm.core.batches import Batch
from structsvm.core.confidence import Case, Confidence, Tempered, fit_temperature
from structsvm.core.encoding import inputs_of
from structsvm.core.parts import PartStructure
from structsvm.core.structure import about_example
from structsvm.estimators.base import StructureEstimator


class Confident(StructureEstimator):
    """Its methods take inputs and outputs as the structure does."""

    @property
    def temperature_(self) -> float | None:
        """What `calibrate` divides the scores by; None until then."""
        return self._temperature

    def _calibrate(self, X: Any, Y: Any, predicted: Any) -> Self:
        structure = self._with_parts()

        def cases() -> Iterator[Case]:
            for example in np.random.default_rng(0).permutation(len(Y)).tolist():
                with about_example(example):
                    batch, scores = structure.batch_of_one(x := X[example], self._part_scores(x, self._coef))
                    yield self._case(batch, scores, Y[example], predicted[example])

        self._temperature = fit_temperature(cases)
        return self

    def _case(self, batch: Batch, scores: list[Floats], y: Any, y_hat: Any) -> Case:
        verdicts = self._fitted.judged_parts(batch.X[0], y, y_hat)

        def probabilities(temperature: float) -> Floats:
            return self._fitted.part_probabilities(batch, [table / temperature for table in scores], list(verdicts))

        return np.array(list(verdicts.values()), bool), probabilities

    def _confidences(self, X: Any, predicted: Any, **restrictions: Any) -> list[Confidence]:
        """`known` and `allowed` have an item for each example."""
        structure, found = self._with_parts(), []
        for example, (x, y) in enumerate(zip(inputs_of(X), predicted)):
            with about_example(example):
                batch, scores = self._tempered_scores(x, **own_restrictions(restrictions, example))
                parts = structure.output_parts(x, y)
                chances = structure.part_probabilities(batch, scores, parts).clip(0.0, 1.0).tolist() if parts else []
                found.append(Confidence(y, structure.output_probability(batch, scores, y), dict(zip(parts, chances))))
        return found

    def _with_probabilities(
        self, x: Any, ranked: list[tuple[Any, float]], **restrictions: Any
    ) -> list[tuple[Any, float]]:
        batch, scores = self._tempered_scores(x, **restrictions)
        return [(y, self._fitted.output_probability(batch, scores, y)) for y, _ in ranked]

    def _part_probabilities(self, x: Any, y: Any, **restrictions: Any) -> Floats:
        parts = self._with_parts().output_parts(x, y)
        return (
            self._fitted.part_probabilities(*self._tempered_scores(x, **restrictions), parts).clip(0, 1)
            if parts
            else np.empty(0)
        )

    def _tempered(self) -> Any:
        return self._coef if self._temperature is None else Tempered(self._coef, self._temperature)

    def _tempered_scores(self, x: Any, **restrictions: Any) -> tuple[Batch, list[Floats]]:
        return self._with_parts().batch_of_one(x, self._part_scores(x, self._tempered()), **restrictions)

    def _part_scores(self, x: Any, weights: Any) -> list[Floats]:
        return self._fitted.part_scores(x, weights)

    def _with_parts(self) -> PartStructure:
        if not isinstance(self.structure_, PartStructure) or self._joint_features is not None:
            raise ValueError(f"{type(self._fitted).__name__} has no probabilities: write it as a PartStructure")
        return self._fitted


def own_restrictions(restrictions: dict[str, Any], example: int) -> dict[str, Any]:
    """Return one example's share of the restrictions of `predict`."""
    return {name: each if each is None or name == "forbidden" else each[example] for name, each in restrictions.items()}
