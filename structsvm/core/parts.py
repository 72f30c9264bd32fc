"""The second level of the interface: structures whose score is a sum over parts."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from scipy.special import softmax

from structsvm.arrays import Floats, Ints
from structsvm.core.structure import Structure, StructureError, best_candidate, most_violated
from structsvm.weights.space import Block, split_weights


class PartStructure(Structure):
    """A structure made of parts. The joint feature vector is never built, and the solver's work is compiled.

    Weights come in blocks. For each block, an input has a matrix with one row of features per part. A cell
    `(block, row, column)` scores `features[block][row] . W[block][:, column]`, and an output is a list of
    cells.

    Write `blocks`, `part_features`, `cells`, `loss`, and either `candidates` or both `decode` and
    `loss_augmented_decode`. A decoder's `scores` holds one (rows, columns) array per block, which it may
    overwrite.
    """

    def blocks(self) -> Sequence[Block]:
        """Return the blocks of weights. This is called after `initialize`."""
        raise self._missing("blocks()")

    def part_features(self, x: Any) -> Sequence[Any]:
        """Return one dense or sparse (rows, features) matrix per block."""
        raise self._missing("part_features(x)")

    def cells(self, x: Any, y: Any) -> Iterable[Sequence[float]]:
        """Return an output's cells, each `(block, row, column)` or `(block, row, column, coefficient)`.

        `block` is a position in `blocks()`. The coefficient is any real number, and 1 if left out.
        """
        raise self._missing("cells(x, y)")

    def decode(self, x: Any, scores: list[Floats]) -> Any:
        """Return the output whose cells score most."""
        return best_candidate(self, x, lambda y_hat: total_score(self, x, y_hat, scores))

    def loss_augmented_decode(self, x: Any, y: Any, scores: list[Floats]) -> Any:
        """Return the output that maximises `loss(y, y_hat) + score(y_hat)`."""
        return most_violated(self, x, y, lambda y_hat: total_score(self, x, y_hat, scores), "margin")

    def slack_rescaled_decode(self, x: Any, y: Any, scores: list[Floats]) -> Any:
        """Return the output that maximises `loss(y, y_hat) * (1 + score(y_hat) - score(y))`."""
        return most_violated(self, x, y, lambda y_hat: total_score(self, x, y_hat, scores), "slack")

    def loss_augmented_marginals(
        self, x: Any, y: Any, scores: list[Floats], loss_scale: float
    ) -> tuple[list[Floats], float]:
        """Return each cell's expected coefficient, shaped like `scores`, and the expected loss.

        The distribution is `p(y_hat) ~ exp(score(y_hat) + loss_scale * loss(y, y_hat))`. Only the
        "exponentiated_gradient" solver needs this, and `candidates` supplies it.
        """
        outputs, tables = list(self.candidates(x)), [np.zeros_like(table) for table in scores]
        losses = np.array([self.loss_on(x, y, y_hat) for y_hat in outputs], np.float64)
        shares = softmax(loss_scale * losses + [total_score(self, x, y_hat, scores) for y_hat in outputs])
        for y_hat, share in zip(outputs, shares):
            for block, row, column, coef in zip(*checked_cells(self, x, y_hat, [table.shape for table in scores])):
                tables[block][row, column] += share * coef
        return tables, float(shares @ losses)

    def candidates(self, x: Any) -> Iterable[Any]:
        raise self._missing("candidates(x), or both decode(x, scores) and loss_augmented_decode(x, y, scores)")

    def part_scores(self, x: Any, w: Floats) -> list[Floats]:
        """Return the score of every cell of `x`: one (rows, columns) array per block."""
        tables = split_weights(self.blocks(), np.asarray(w) if isinstance(w, list | tuple) else w)
        return [matrix @ table for matrix, table in zip(checked_features(self, x), tables)]

    def joint_feature(self, x: Any, y: Any) -> Floats:
        """Return phi(x, y): each block's (features, columns) table, flattened by rows, one after another."""
        features = checked_features(self, x)
        counts = [np.zeros((len_of(m), block.n_columns)) for m, block in zip(features, self.blocks())]
        for block, row, column, coef in zip(*checked_cells(self, x, y, [table.shape for table in counts])):
            counts[block][row, column] += coef
        return np.concatenate([(matrix.T @ table).ravel() for matrix, table in zip(features, counts)])

    def argmax(self, x: Any, w: Any) -> Any:
        return self.decode(x, self.part_scores(x, w))

    def loss_augmented_argmax(self, x: Any, y: Any, w: Any) -> Any:
        return self.loss_augmented_decode(x, y, self.part_scores(x, w))

    def slack_rescaled_argmax(self, x: Any, y: Any, w: Any) -> Any:
        return self.slack_rescaled_decode(x, y, self.part_scores(x, w))


def len_of(items: Any) -> int:
    """`len`, which sparse matrices refuse."""
    return items.shape[0] if hasattr(items, "shape") else len(items)


def checked_features(structure: PartStructure, x: Any) -> list[Any]:
    """Return `part_features(x)`, with each matrix as wide as its block."""
    blocks, features = structure.blocks(), list(structure.part_features(x))
    if len(features) != len(blocks):
        raise StructureError(f"part_features returned {len(features)} matrices for {len(blocks)} blocks")
    for index, (block, matrix) in enumerate(zip(blocks, features)):
        matrix = matrix if hasattr(matrix, "tocsr") else np.asarray(matrix)
        if matrix.shape == (0,):
            matrix = np.empty((0, block.n_features))
        if matrix.ndim != 2 or matrix.shape[1] != block.n_features:
            raise StructureError(
                f"block {block.name!r} needs rows of {block.n_features} features, got shape {matrix.shape}"
            )
        features[index] = matrix
    return features


def checked_cells(
    structure: PartStructure, x: Any, y: Any, shapes: Sequence[tuple[int, ...]] | Ints
) -> tuple[Ints, Ints, Ints, Floats]:
    """Return the blocks, rows, columns and coefficients of `cells(x, y)`, each within its block's shape."""
    cells = structure.cells(x, y)
    listed = [(*cell, 1.0) if len(cell) == 3 else tuple(cell) for cell in cells]
    try:
        table = np.array(listed, np.float64).reshape(len(listed), 4)
    except (TypeError, ValueError):
        raise StructureError("a cell must be numbers: (block, row, column[, coefficient])") from None
    valid: Any = np.isfinite(table).all(axis=1)
    places = np.where(valid[:, None], table[:, :3], -1).clip(-1, 2.0**62).astype(np.int64)
    valid &= ((places == table[:, :3]) & (places >= 0)).all(axis=1) & (places[:, 0] < len(shapes))
    valid[valid] = (places[valid, 1:] < np.asarray(shapes)[places[valid, 0]]).all(axis=1)
    if not valid.all():
        raise StructureError(
            f"cell {listed[int(np.argmin(valid))]} of output {y!r} is not a whole-numbered place with a finite "
            f"coefficient in blocks whose (rows, columns) are {np.asarray(shapes).tolist()}"
        )
    return places[:, 0], places[:, 1], places[:, 2], table[:, 3]


def total_score(structure: PartStructure, x: Any, y: Any, scores: list[Floats]) -> float:
    cells = checked_cells(structure, x, y, [table.shape for table in scores])
    return sum(coef * scores[block][row, column] for block, row, column, coef in zip(*cells))
