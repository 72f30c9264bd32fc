"""Runs a user's `PartStructure`: its decoder in Python, and everything else compiled."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from structsvm.arrays import Floats, Ints
from structsvm.core.parts import PartStructure, checked_cells, checked_features, len_of
from structsvm.core.problem import Problem
from structsvm.core.structure import StructureError, overrides
from structsvm.features.numeric import stack_matrices
from structsvm.interface.backend import Backend, about_example
from structsvm.interface.examplewise import ExamplewiseProblem
from structsvm.weights.cells import pack
from structsvm.weights.space import Block, Space, n_weights


class PartProblem(ExamplewiseProblem):
    def __init__(self, structure: PartStructure, X: Sequence[Any], Y: Sequence[Any]) -> None:
        self.space = _space(structure, X)
        super().__init__(structure, X, Y)
        self.rescales_slack = overrides(structure, PartStructure, "candidates", "slack_rescaled_decode")
        self.has_marginals = overrides(structure, PartStructure, "candidates", "loss_augmented_marginals")

    def gibbs(self, example: int, scores: list[Floats], loss_scale: float) -> tuple[list[Floats], float]:
        x, y, shapes = self.X[example], self.Y[example], self.space.shapes(example)
        with about_example(example):
            tables, loss = self.structure.loss_augmented_marginals(x, y, [each.copy() for each in scores], loss_scale)
            tables = [np.asarray(table, np.float64) for table in tables]
            if [table.shape for table in tables] != shapes or not np.isfinite(loss + sum(map(np.sum, tables))):
                raise StructureError(
                    f"loss_augmented_marginals must return finite tables of shapes {shapes}, and a loss"
                )
        return tables, float(loss)

    def cells(self, example: int, y: Any) -> tuple[Ints, Floats]:
        *places, coefs = checked_cells(self.structure, self.X[example], y, self.space.shapes(example))
        return pack(*places), coefs

    def decoder_weights(self, weights: Floats) -> Floats:
        return self.space.to_coef(weights)

    def decode(self, example: int, weights: Floats, rescaling: str) -> Any:
        structure, scores = self.structure, self.space.cell_scores(weights, example)
        decoder = structure.loss_augmented_decode if rescaling == "margin" else structure.slack_rescaled_decode
        return decoder(self.X[example], self.Y[example], scores)


class PartBackend(Backend):
    def learn(self, X: Sequence[Any], Y: Sequence[Any]) -> Problem:
        if not overrides(self.structure, PartStructure, "candidates", "decode"):
            self.structure.candidates(X[0])  # says what is missing now, and not at the first prediction
        return super().learn(X, Y)

    def bind(self, X: Sequence[Any], Y: Sequence[Any]) -> Problem:
        return PartProblem(self.structure, X, Y)

    def predict(self, X: Sequence[Any], coef: Floats, n_jobs: int) -> list[Any]:
        outputs = []
        for index in range(len_of(X)):
            with about_example(index):
                with np.errstate(invalid="ignore"):
                    scores = self.structure.part_scores(X[index], coef)
                if not all(np.isfinite(table).all() for table in scores):
                    raise StructureError("part_features returned a NaN or infinite value")
                outputs.append(self.structure.decode(X[index], scores))
        return outputs

    def intercept_under_kernel(self) -> bool:
        if not self.structure.exact:
            raise ValueError("a kernel needs an exact decoder, as loss_augmented_bound takes explicit weights")
        return False

    def n_weights(self) -> int:
        return n_weights(self.structure.blocks())

    def marginals(self, tables: list[Floats]) -> Any:
        return tables


def _space(structure: PartStructure, X: Sequence[Any]) -> Space:
    blocks = structure.blocks()
    for block in blocks:
        if not isinstance(block, Block) or not all(isinstance(n, Integral) and n > 0 for n in block[1:]):
            raise StructureError(f"expected Block(name, n_features, n_columns) with positive sizes: {block!r}")
    features = []
    for index in range(len_of(X)):
        with about_example(index):
            features.append(checked_features(structure, X[index]))
    return Space(
        blocks, [stack_matrices(each, block.n_features, False, 0) for block, each in zip(blocks, zip(*features))]
    )
