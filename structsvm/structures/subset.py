"""One-class learning as a structure: the data set is one example, and an output picks its outliers."""

from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any

import numpy as np

from structsvm.arrays import Floats, Input, Output, len_of
from structsvm.core.batches import Batch, Encoded, Tables, TrainingBatch, Traits, Truth, by_rows
from structsvm.core.encoding import batch_of
from structsvm.core.examples import inputs_of, sample_weights
from structsvm.core.parts import PartStructure
from structsvm.core.polytopes import CappedSimplex
from structsvm.core.restrictions import Restrictions
from structsvm.docstrings import documented
from structsvm.features.encoder import Features
from structsvm.pickling import public
from structsvm.terms import STRUCTURE
from structsvm.weights.blocks import Block
from structsvm.weights.cells import CellVectors, pack, unpack
from structsvm.weights.kernels import squared_norms
from structsvm.weights.scorers import Scorer


@public("structsvm.structures")
@documented(methods=STRUCTURE)
class Subset(PartStructure):
    """An output picks `nu * n` of the points, one perhaps in part, and phi is minus their mean.

    `x` is a (points, features) matrix, or `(matrix, weights)`. There is no true output: `y` is None, its
    phi is 0, and it is no candidate. An output is a vector of shares that sum to 1. `OneClassSVM` and
    `EnclosingBall` are the usual way to train this.

    Parameters
    ----------
    nu : float
        In (0, 1]. Any value up to `1 / n` gives the hard margin.
    ball : bool
        If False there is no loss, and the problem is the one-class SVM. If True the loss is half the
        points' mean squared norm, and the problem is half that of the enclosing ball.
    """

    prediction_batch_size = 1

    def __init__(self, nu: float = 0.1, ball: bool = False) -> None:
        self.nu = nu
        self.ball = ball

    def blocks(self) -> Sequence[Block]:
        return [Block("points", Features(), 1)]

    def cells(self, x: Input, y: Output) -> Iterable[Sequence[float]]:
        return [] if y is None else [(0, row, 0, -y[row]) for row in np.flatnonzero(y).tolist()]

    def batch_features(self, X: Sequence[Input], first: int) -> Encoded:
        return Encoded([[self._split(x)[0] for x in inputs_of(X)]])

    def batch_truth(self, batch: Batch, Y: Sequence[Output]) -> Truth:
        if len(batch) != 1 or Y[0] is not None:
            raise ValueError("Subset takes the whole data set as one example, with no truth: fit([points], [None])")
        points = batch.rows[0].matrix
        if points is None:
            points = batch_of(self, batch.X).rows[0].matrix
        return Truth(CellVectors.stack([(np.empty(0, np.int64), np.empty(0))]), self._losses(squared_norms(points)))

    def batch_masks(self, batch: Batch, restrictions: Restrictions) -> list[Tables]:
        restrictions.refuse(self, *restrictions.given)
        return []

    def batch_traits(self, batch: TrainingBatch) -> Traits:
        norms, caps = batch.space.squared_norms(0), self._caps(batch)
        if not batch.space.linear:  # the lengths of the points are then the kernel's
            batch.losses = self._losses(norms)
        simplex = CappedSimplex(caps, 0.0 - batch.expanded(batch.losses)[0][:, 0])
        # At the optimum the best output is worth at least -|w|^2. That w is a mean of the points, and the plane's
        # is the shortest. The offset is also the scale of rounding, so a stray far point must not set it.
        bound = (simplex.best(norms if self.ball else -norms) * norms).sum()
        offset = 2.0 * max(float(bound), float(np.median(norms[caps > 0])))
        return Traits(1, 20, polytope=simplex, offset=offset, signature=simplex)

    def decode_batch(self, batch: Batch, scores: list[Floats]) -> CellVectors:
        if not len(batch):
            return CellVectors.stack([])
        caps = self._caps(batch)
        mass = CappedSimplex(caps, caps).best(-scores[0][:, 0])
        rows = np.flatnonzero(mass)
        return CellVectors.stack([(pack(0, rows, 0), -mass[rows])])

    def predict_batch(self, batch: Batch, scorer: Scorer) -> list[Floats]:
        _, keys, coefs = self.decode_batch(batch, batch.scores(scorer))
        return [np.bincount(unpack(keys)[1], -coefs, batch.starts(0)[-1]).astype(float)] * len(batch)

    def prediction_score(
        self, X: Sequence[Input], Y: Sequence[Output], predicted: Sequence[Output], sample_weight: Floats
    ) -> float:
        raise ValueError("Subset has no true output to score against: use objective, or OneClassSVM")

    def training_marginals(self, tables: list[Floats]) -> Floats:
        return np.abs(tables[0][:, 0])

    def _losses(self, squared_norms: Floats) -> Tables:
        return [by_rows(-0.5 * squared_norms[:, None] * bool(self.ball))]

    def _caps(self, batch: Batch) -> Floats:
        return batch.note("caps", lambda: self._split(batch.X[0])[1])

    def _split(self, x: Input) -> tuple[Any, Floats]:
        """Return the points and their caps."""
        if not isinstance(self.nu, Real) or isinstance(self.nu, bool) or not 0 < float(self.nu) <= 1:
            raise ValueError(f"nu must be a number in (0, 1], got {self.nu!r}")
        if not isinstance(self.ball, bool | np.bool_):
            raise ValueError(f"ball must be True or False, got {self.ball!r}")
        if isinstance(x, tuple) and len(x) != 2:
            raise ValueError(f"x must be a matrix of points, or (points, weights); got a tuple of {len(x)} items")
        points, weights = x if isinstance(x, tuple) else (x, None)
        if not len_of(points):
            raise ValueError("there are no points")
        weights = sample_weights(weights, len_of(points))
        return points, np.minimum(weights / (self.nu * weights.sum()), 1.0)
