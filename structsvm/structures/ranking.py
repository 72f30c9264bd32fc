"""The order of a query's rows, as `RankSVM` learns it."""

from collections.abc import Callable, Sequence

import numpy as np

from structsvm.arrays import Floats, Input, Ints, Matrix, Output, gather, owners
from structsvm.core.batches import Batch, Encoded, Outputs, TrainingBatch, Traits, Truth
from structsvm.core.parts import PartStructure
from structsvm.docstrings import documented
from structsvm.errors import ExampleError
from structsvm.features.numeric import stack_matrices
from structsvm.inference import ranking
from structsvm.kinds import check_kind, one_of
from structsvm.pickling import public
from structsvm.terms import STRUCTURE
from structsvm.weights.blocks import Block, Rows
from structsvm.weights.cells import CellVectors, pack
from structsvm.weights.scorers import Scorer

MEASURES = {"pairs": ranking.pairs, "ndcg": ranking.ndcg, "average_precision": ranking.average_precision}


@public("structsvm.structures")
@documented(methods=STRUCTURE)
class Ranking(PartStructure):
    """`x` has a row of features for each item of a query, and `y` their grades. A prediction is their scores.

    A ranking's cells are the rows, each with a coefficient that is relative to the true ranking's.

    Parameters
    ----------
    measure : {"pairs", "ndcg", "average_precision"}
        The loss, as for `RankSVM`.
    n_features : int, optional
        If given, the cells are the features, summed over the rows. That is faster where the rows are more.
    """

    def __init__(self, measure: str = "pairs", n_features: int | None = None) -> None:
        self.measure = measure
        self.n_features = n_features

    def blocks(self) -> Sequence[Block]:
        check_kind("Ranking", "measure", self.measure, [one_of(MEASURES)])
        return [Block("features", None, 1) if self.n_features is None else Block("features", 1, self.n_features)]

    def batch_features(self, X: Sequence[Input], first: int) -> Encoded:
        if self.n_features is None:
            return Encoded([X])
        return Encoded([Rows(None, np.arange(len(X) + 1))], {"rows": stack_matrices(X, self.n_features, False, first)})

    def batch_truth(self, batch: Batch, Y: Sequence[Output]) -> Truth:
        starts = _rows(batch).starts
        for example, (y, n_rows) in enumerate(zip(Y, np.diff(starts))):
            if np.shape(y) != (n_rows,) or not n_rows or not np.isfinite(y).all():
                raise ExampleError(example, None, f"a query needs rows, and a finite grade for each of its {n_rows}")
        grades = np.concatenate(list(Y), dtype=np.float64)
        batch.notes["grades"] = grades, ranking.levels_of(grades, starts)
        return Truth(CellVectors(np.zeros(len(Y) + 1, np.int64), np.empty(0, np.int64), np.empty(0)))

    def batch_traits(self, batch: TrainingBatch) -> Traits:
        signature = [batch.notes["grades"][0], np.array([list(MEASURES).index(self.measure)])]
        if self.n_features is not None:
            matrix, starts = _rows(batch)
            signature += [starts, matrix @ np.cos(np.arange(self.n_features))]
        return super().batch_traits(batch)._replace(signature=signature)

    def search_batch(self, batch: TrainingBatch, weights: Floats, rescaling: str) -> Outputs:
        places, starts = gather(_rows(batch).starts, batch.examples)
        grades, levels = (each[places] for each in batch.notes["grades"])
        coefs, losses = MEASURES[self.measure](self._scores(batch, weights), grades, levels, starts)
        if self.n_features is None:
            return Outputs(_cells(coefs, starts, lambda rows: pack(0, rows, 0)), losses)
        sums = [own @ matrix for own, matrix in zip(np.split(coefs, starts[1:-1]), _matrices(batch))]
        starts = self.n_features * np.arange(len(batch) + 1)
        return Outputs(_cells(np.concatenate(sums), starts, lambda features: pack(0, 0, features)), losses)

    def predict_batch(self, batch: Batch, scorer: Scorer) -> Sequence[Output]:
        return np.split(self._scores(batch, scorer), _rows(batch).starts[1:-1]) if len(batch) else []

    def _scores(self, batch: Batch, weights: Floats | Scorer) -> Floats:
        (table,) = batch.scores(weights)
        if self.n_features is None:
            return np.broadcast_to(table[:, 0], batch.starts(0)[-1]).copy()
        return np.concatenate([matrix @ table[0] for matrix in _matrices(batch)])


def _rows(batch: Batch) -> Rows:
    """Return the rows of the whole data set's queries."""
    return batch.notes.get("rows", batch.rows[0])


def _matrices(batch: Batch) -> list[Matrix]:
    matrix, starts = _rows(batch)
    return [matrix[starts[example] : starts[example + 1]] for example in batch.examples]


def _cells(coefs: Floats, starts: Ints, keys_of: Callable[[Ints], Ints]) -> CellVectors:
    """`keys_of` takes places among a query's own coefficients."""
    used = np.flatnonzero(coefs)
    return CellVectors(np.searchsorted(used, starts), keys_of(used - starts[owners(starts)[used]]), coefs[used])
