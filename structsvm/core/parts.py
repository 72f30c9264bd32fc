"""The contract: a structure whose score is a sum over cells."""

import functools
from collections.abc import Iterable, Sequence
from itertools import chain, pairwise
from numbers import Integral
from typing import Any

import numpy as np
from scipy.special import logsumexp, softmax

from structsvm.arrays import Floats, len_of
from structsvm.core import encoding
from structsvm.core.batches import Batch, CellTable, Encoded, Outputs, Tables, TrainingBatch, Traits, map_batches
from structsvm.core.confidence import Tempered, ratio
from structsvm.core.encoding import cells_of, for_each, inputs_of, packed_cells, row_counts, tables_of
from structsvm.core.parameters import attributes_of
from structsvm.core.restrictions import Restrictions, numbers_below
from structsvm.core.structure import (
    Structure,
    StructureError,
    best_candidate,
    checked_loss,
    depth,
    listed_candidates,
    most_violated,
    overrides,
)
from structsvm.features.encoder import FeatureEncoder
from structsvm.pickling import is_internal, public, upgraded, versioned
from structsvm.weights.cells import CellVectors, unpack
from structsvm.weights.space import Block, Rows, split_weights

_ROWS_PER_BATCH, _CELLS_PER_BATCH = 1024, 1 << 21
_BATCH_METHODS = ("encode_batch", "decode_batch", "search_batch", "predict_batch", "batch_traits")
_DECODERS, _LOSSES = ("decode", "loss_augmented_decode"), ("loss", "loss_on")
_OBJECTIVE = ("cells", "candidates", *_LOSSES)


@public()
class PartStructure(Structure):
    """A structure made of parts. The joint feature vector is never built, and the solver's work is compiled.

    Weights come in blocks. For each block, an input has a matrix with one row of features per part. A cell
    `(block, row, column)` scores `features[block][row] . W[block][:, column]`, and an output is a list of cells.

    Write `blocks`, `part_features` and `cells`; the loss, as `cell_losses` or `loss`; and a decoder: `candidates`,
    `decode`, or `decode_batch` with `output`. With `loss`, `decode` also needs `loss_augmented_decode`. A
    decoder's `scores` holds one (rows, columns) array per block, which it may overwrite.

    Each method with `batch` in its name is made from those for one example, and may be written to go faster.
    """

    #: The encoders of the blocks whose features are learnt from the training set.
    feature_encoders_: dict[int, FeatureEncoder]
    #: How many examples to predict at a time.
    prediction_batch_size = 128
    _decoders = "decode(x, scores) and loss_augmented_decode(x, y, scores)"

    # What a structure states.

    def blocks(self) -> Sequence[Block]:
        """Return the blocks of weights. This is called after `initialize`."""
        raise self._missing("blocks()")

    def part_features(self, x: Any) -> Sequence[Any]:
        """Return the rows of each block: a dense or sparse (rows, features) matrix, or named features."""
        raise self._missing("part_features(x)")

    def cells(self, x: Any, y: Any) -> Iterable[Sequence[float]]:
        """Return an output's cells, each `(block, row, column)` or `(block, row, column, coefficient)`.

        `block` is a position in `blocks()`. The coefficient is any real number, and 1 if left out.
        """
        raise self._missing("cells(x, y)")

    def output(self, x: Any, cells: list[tuple[int, int, int]]) -> Any:
        """Return the output that has these cells. Each is listed as often as it was used, in no set order."""
        raise self._missing("output(x, cells)")

    def cell_losses(self, x: Any, y: Any) -> Sequence[Any] | None:
        """Return a (rows, columns) table or None for each block.

        An output's loss is the sum of the tables over its cells, less that over the cells of the truth `y`.
        """
        return None

    def forbidden_cells(self, x: Any) -> Sequence[Any] | None:
        """Return a (rows, columns) table or None for each block. No output may have a cell where it is True."""
        return None

    def ruled_out_cells(self, x: Any, y: Any) -> Sequence[Any] | None:
        """Write this if a true output may be only partly known. Return tables, as `forbidden_cells` does.

        They are True for the cells that contradict `y`. Training completes `y` itself, and never asks for its `cells`.
        """
        return None

    # One example at a time.

    def loss_on(self, x: Any, y: Any, y_hat: Any) -> float:
        if type(self).cell_losses is PartStructure.cell_losses or depth(self, "loss") <= depth(self, "cell_losses"):
            return self.loss(y, y_hat)
        losses = self._plus([np.zeros(shape) for shape in self.part_shapes(x)], "cell_losses", x, y)
        loss = self._total(x, y_hat, losses) - (0.0 if takes_partial(self) else self._total(x, y, losses))
        return 0.0 if -1e-9 < loss < 0 else loss

    def decode(self, x: Any, scores: list[Floats]) -> Any:
        """Return the output whose cells score most."""
        if self._enumerates():
            return best_candidate(self, x, functools.partial(self._total, x, scores=scores))
        batch, scores = self.batch_of_one(x, scores)
        return self.batch_outputs(batch, self.decode_batch(batch, scores))[0]

    def loss_augmented_decode(self, x: Any, y: Any, scores: list[Floats]) -> Any:
        """Return the output that maximises `loss(y, y_hat) + score(y_hat)`."""
        in_tables = overrides(self, PartStructure, "decode") and depth(self, "cell_losses") < depth(self, *_LOSSES)
        if overrides(self, PartStructure, "cell_losses") and (in_tables or not self._enumerates()):
            return self.decode(x, self._plus(scores, "cell_losses", x, y))
        if overrides(self, PartStructure, "cell_losses") and not overrides(self, PartStructure, "candidates"):
            raise self._missing("loss_augmented_decode(x, y, scores), or drop loss, which cell_losses makes needless")
        return most_violated(self, x, y, functools.partial(self._total, x, scores=scores), "margin")

    def slack_rescaled_decode(self, x: Any, y: Any, scores: list[Floats]) -> Any:
        """Return the output that maximises `loss(y, y_hat) * (1 + score(y_hat) - score(y))`."""
        return most_violated(self, x, y, functools.partial(self._total, x, scores=scores), "slack")

    def loss_augmented_marginals(
        self, x: Any, y: Any, scores: list[Floats], loss_scale: float
    ) -> tuple[list[Floats], float]:
        """Return each cell's expected coefficient, shaped like `scores`, and the expected loss.

        The distribution is `p(y_hat) ~ exp(score(y_hat) + loss_scale * loss(y, y_hat))`. Only the
        "exponentiated_gradient" solver needs this, and `candidates` supplies it.
        """
        outputs, cells, values = self._feasible(x, scores, "marginals")
        losses = np.array([self.loss_on(x, y, y_hat) for y_hat in outputs], np.float64)
        probabilities = softmax(values + loss_scale * losses)
        return _expected(cells, probabilities, scores), float(probabilities @ losses)

    def k_best(self, x: Any, w: Any, k: int, **restrictions: Any) -> list[tuple[Any, float]]:
        """Return up to `k` outputs with their scores, best first. `known` and `allowed` are this example's."""
        return self.decode_k_best(*self.batch_of_one(x, self.part_scores(x, w), **restrictions), k)

    def marginals(self, x: Any, w: Any, **restrictions: Any) -> Any:
        """Return each cell's expected coefficient under `p(y) ~ exp(w . phi(x, y))`, as a table per block."""
        return self.decode_marginals(*self.batch_of_one(x, self.part_scores(x, w), **restrictions))

    def max_marginals(self, x: Any, w: Any, **restrictions: Any) -> Any:
        """Return the score of the best output that has each cell, as a table per block."""
        return self.decode_max_marginals(*self.batch_of_one(x, self.part_scores(x, w), **restrictions))

    def sized_blocks(self) -> list[Block]:
        """Return the blocks, each with its number of features."""
        return [
            block if isinstance(block[1], Integral) else block._replace(n_features=self.feature_encoders_[b].n_features)
            for b, block in enumerate(self.blocks())
        ]

    def part_matrices(self, x: Any) -> list[Any]:
        """Return `part_features(x)`, checked, with named features as sparse rows."""
        features = encoding.checked_features(blocks := self.blocks(), self.part_features(x))
        for index, block in enumerate(blocks):
            if not isinstance(block.n_features, Integral):
                features[index] = self.feature_encoders_[index].encode([features[index]]).matrix
        return features

    def part_shapes(self, x: Any) -> list[tuple[int, int]]:
        """Return the (rows, columns) of each block's cells."""
        features = encoding.checked_features(blocks := self.blocks(), self.part_features(x))
        return [(len_of(matrix), block.n_columns) for matrix, block in zip(features, blocks)]

    def part_scores(self, x: Any, w: Floats) -> list[Floats]:
        """Return the score of every cell of `x`: one (rows, columns) array per block."""
        if isinstance(w, Tempered):
            return [table / w.temperature for table in self.part_scores(x, w.weights)]
        tables = split_weights(self.sized_blocks(), np.asarray(w) if isinstance(w, list | tuple) else w)
        scores = [matrix @ table for matrix, table in zip(self.part_matrices(x), tables)]
        return self._plus(scores, "forbidden_cells", x)

    def joint_feature(self, x: Any, y: Any) -> Floats:
        """Return phi(x, y): each block's (features, columns) table, flattened by rows, one after another."""
        features = self.part_matrices(x)
        counts = [np.zeros((len_of(m), block.n_columns)) for m, block in zip(features, self.blocks())]
        counts = _expected([cells_of(self, x, y, [table.shape for table in counts])], np.ones(1), counts)
        return np.concatenate([(matrix.T @ table).ravel() for matrix, table in zip(features, counts)])

    def argmax(self, x: Any, w: Any) -> Any:
        return self.decode(x, self.part_scores(x, w))

    def loss_augmented_argmax(self, x: Any, y: Any, w: Any) -> Any:
        return self.loss_augmented_decode(x, y, self.part_scores(x, w))

    def slack_rescaled_argmax(self, x: Any, y: Any, w: Any) -> Any:
        return self.slack_rescaled_decode(x, y, self.part_scores(x, w))

    # A batch at a time.

    def encode_batch(self, X: Sequence[Any], Y: Any = None, *, learn: bool = False, first: int = 0) -> Encoded:
        """Return the features and true cells of a data set. With `learn`, initialise the structure from it too.

        Messages number the examples from `first`.
        """
        if learn:
            self.initialize(X, Y)
        rows, numbers = encoding.stacked_features(self, X, learn, first), range(first, first + len_of(X))
        if Y is None:
            return Encoded(rows)
        listed = for_each(lambda x, y: [] if takes_partial(self) else list(self.cells(x, y)), numbers, inputs_of(X), Y)
        return Encoded(rows, packed_cells(listed, Y, row_counts(rows), [b.n_columns for b in self.blocks()], numbers))

    def encode_shapes(self, X: Sequence[Any], Y: Any = None) -> Encoded:
        """Do as `encode_batch` does for scores that a network gives, so that only the numbers of rows count.

        A structure that has yet to be initialised learns from this batch.
        """
        try:
            self.sized_blocks()
        except AttributeError:
            if Y is None and overrides(self, PartStructure, "initialize"):
                raise ValueError(f"{type(self).__name__} has no labels yet: call its initialize(X, Y) first") from None
            return self.encode_batch(X, Y, learn=True)
        return self.encode_batch(X, Y)

    def batch_losses(self, batch: TrainingBatch) -> Tables | None:
        """Return `cell_losses` for a whole training set."""
        return None

    def batch_forbidden(self, batch: Batch) -> Tables | None:
        """Return the cells that a whole data set rules out, as 0 and minus infinity, besides `forbidden_cells`."""
        return None

    def batch_completions(self, batch: TrainingBatch) -> Tables | None:
        """Return `ruled_out_cells` for a whole training set, as 0 and minus infinity; None if every truth is whole."""
        return encoding.stacked_tables(self, "ruled_out_cells", batch, batch.Y) if takes_partial(self) else None

    def batch_guesses(self, batch: TrainingBatch) -> Tables | None:
        """Return scores by which to complete the truths at first. With None, the known parts teach that."""
        return None

    def complete_batch(self, batch: TrainingBatch, weights: Floats) -> CellVectors:
        """Return the cells of each example's best output among those that agree with its truth."""
        return self.decode_batch(batch, batch.plus(batch.scores(weights), batch.completions or ()))

    def batch_restrictions(self, batch: Batch, restrictions: Restrictions) -> list[Tables]:
        """Return the masks that a prediction's `known`, `allowed` and `forbidden` stand for.

        By default a node is a row of block 0, its labels are the columns, and `forbidden` has (block, column) pairs.
        """
        nodes, width = list(map(range, np.diff(batch.starts(0)))), batch.blocks[0].n_columns
        mask = restrictions.node_mask(batch.numbers.tolist(), nodes, width, lambda c: numbers_below(width, "column", c))
        masks: list[Tables] = [[CellTable(mask, np.arange(len(mask)))]]
        return masks if restrictions.forbidden is None else [*masks, restrictions.column_masks(batch.blocks)]

    def decode_batch(self, batch: Batch, scores: list[Floats]) -> CellVectors:
        """Return the cells of each example's best output. The scores may be minus infinity."""
        raise self._missing("decode_batch(batch, scores)")

    def batch_outputs(self, batch: Batch, cells: CellVectors) -> Sequence[Any]:
        """Return the output that has each example's cells."""
        flat = list(zip(*(each.tolist() for each in unpack(cells.keys))))
        listed = (flat[first:last] for first, last in pairwise(cells.starts.tolist()))
        return for_each(self.output, batch.numbers.tolist(), inputs_of(batch.X, batch.examples.tolist()), listed)

    def search_batch(self, batch: TrainingBatch, weights: Floats, rescaling: str) -> Outputs:
        """Return each example's most violated output. Override this if the loss is no sum over cells."""
        if rescaling == "slack":
            return search_each(self, batch, weights, rescaling)[0]
        cells = self.decode_batch(batch, batch.plus(batch.scores(weights), batch.losses))
        return Outputs(cells, batch.loss_of(cells))

    def predict_batch(self, batch: Batch, w: Any) -> Sequence[Any]:
        """Return each example's best output."""
        return self.batch_outputs(batch, self.decode_batch(batch, batch.scores(w)))

    def predict_all(self, X: Sequence[Any], w: Any, n_jobs: int, restrictions: Restrictions) -> Any:
        """Return the best output for each input of a data set: a list, or an array if batches give arrays."""

        def predict(first: int, last: int) -> Sequence[Any]:
            return self.predict_batch(self.batch_of(X[first:last], first, restrictions), w)

        batches = map_batches(predict, len_of(X), self.prediction_batch_size, n_jobs) or [predict(0, 0)]
        return np.concatenate(batches) if isinstance(batches[0], np.ndarray) else list(chain.from_iterable(batches))

    def batch_traits(self, batch: TrainingBatch) -> Traits:
        """Return what a solver may know of this structure on a whole training set."""
        n_rows = min(_ROWS_PER_BATCH, _CELLS_PER_BATCH // batch.blocks[0].n_columns)
        return Traits(
            batch_size=max(1, n_rows * len(batch) // max(int(batch.rows[0].starts[-1]), 1)),
            rescales_slack=overrides(self, PartStructure, "candidates", "slack_rescaled_decode"),
            has_marginals=overrides(self, PartStructure, "candidates", "decode_marginals", "search_marginals"),
        )

    def slack_bounds(self, batch: TrainingBatch, weights: Floats, messages: Floats) -> Floats:
        """With `Simplices` as the polytope, bound each slack from above, given the edges' multipliers."""
        cells, losses, _ = self.search_batch(batch, weights, "margin")
        return losses + batch.space.score(weights, batch.examples, cells.minus(batch.truth, batch.examples))

    # A batch of one example, with a row of scores for each of its rows.

    def decode_k_best(self, batch: Batch, scores: list[Floats], k: int) -> list[tuple[Any, float]]:
        """Return up to `k` outputs with their scores, best first."""
        outputs, _, values = self._feasible(batch.X[batch.examples[0]], scores, "k_best")
        return [(outputs[j], float(values[j])) for j in np.argsort(-values, kind="stable")[:k]]

    def decode_marginals(self, batch: Batch, scores: list[Floats]) -> list[Floats]:
        """Return each cell's expected coefficient under `p(y) ~ exp(score(y))`."""
        _, cells, values = self._feasible(batch.X[batch.examples[0]], scores, "marginals")
        return _expected(cells, softmax(values), scores)

    def decode_max_marginals(self, batch: Batch, scores: list[Floats]) -> list[Floats]:
        """Return the score of the best output that has each cell."""
        tables = [np.full(table.shape, -np.inf) for table in scores]
        for _, cells, value in zip(*self._feasible(batch.X[batch.examples[0]], scores, "max_marginals")):
            for block, row, column, _ in cells:
                tables[block][row, column] = max(tables[block][row, column], value)
        return tables

    def decode_log_partition(self, batch: Batch, scores: list[Floats]) -> float:
        """Return the logarithm of the sum of `exp(score(y))` over all outputs."""
        return float(logsumexp([-np.inf, *self._feasible(batch.X[batch.examples[0]], scores, "probabilities")[2]]))

    def output_probability(self, batch: Batch, scores: list[Floats], y: Any) -> float:
        score = self._total(batch.X[batch.examples[0]], y, scores)
        return 0.0 if score is None else ratio(score, self.decode_log_partition(batch, scores))

    def part_probabilities(self, batch: Batch, scores: list[Floats], parts: list[Any]) -> Floats:
        """Return the probability of each of some `output_parts`."""
        return self.decode_marginals(batch, scores)[0][tuple(np.transpose(parts))]

    def output_parts(self, x: Any, y: Any) -> list[Any]:
        """Return the pieces of an output that get a probability: by default, each (row, column) in block 0."""
        return list(dict.fromkeys((int(cell[1]), int(cell[2])) for cell in self.cells(x, y) if cell[0] == 0))

    def judged_parts(self, x: Any, y: Any, y_hat: Any) -> dict[Any, bool]:
        """Say of each part of a prediction whether the truth has it."""
        true = set(self.output_parts(x, y))
        return {part: part in true for part in self.output_parts(x, y_hat)}

    def search_marginals(
        self, batch: TrainingBatch, scores: list[Floats], loss_scale: float
    ) -> tuple[list[Floats], float]:
        """Return what `loss_augmented_marginals` does. Override this if the loss is no sum over cells."""
        losses = batch.plus([np.zeros(table.shape) for table in scores], batch.losses)
        tables = self.decode_marginals(batch, [table + loss_scale * loss for table, loss in zip(scores, losses)])
        truth = 0.0 if batch.truth_totals is None else batch.truth_totals[batch.examples[0]]
        return tables, float(sum(map(np.vdot, tables, losses)) - truth)

    def training_marginals(self, tables: list[Floats]) -> Any:
        """Return an item of an estimator's `marginals_`, given a table per block."""
        return tables

    # Making batches, and keeping what was learnt.

    def batch_of(self, X: Sequence[Any], first: int = 0, restrictions: Restrictions | None = None) -> Batch:
        """Return some inputs as a batch."""
        rows, _, notes = self.encode_batch(X, first=first)
        if not first and (encoder := getattr(self, "feature_encoders_", {}).get(0)):
            encoder.warn_if_unknown(rows[0].matrix)
        return self.masked(Batch(self.sized_blocks(), X, rows, np.arange(len_of(X)), first, notes or {}), restrictions)

    def batch_of_one(
        self, x: Any, scores: list[Floats], *, known: Any = None, allowed: Any = None, forbidden: Any = None
    ) -> tuple[Batch, list[Floats]]:
        """Return one input as a batch without features, and a masked copy of its scores."""
        rows = [Rows(None, np.array([0, len(table)])) for table in scores]
        wrapped = [None if each is None else [each] for each in (known, allowed)]
        batch = Batch(self.sized_blocks(), [x], rows, np.zeros(1, np.int64))
        scores = [np.array(table, np.float64, order="C") for table in scores]
        for tables in self.masked(batch, Restrictions(wrapped[0], wrapped[1], forbidden)).masks:
            scores = batch.plus(scores, tables)
        return batch, scores

    def masked(self, batch: Batch, restrictions: Restrictions | None = None) -> Batch:
        """Give a batch of a whole data set its masks."""
        batch.masks = [batch.checked_tables(self.batch_forbidden(batch), "batch_forbidden")]
        if overrides(self, PartStructure, "forbidden_cells"):
            batch.masks.append(encoding.stacked_tables(self, "forbidden_cells", batch))
        if restrictions is not None and restrictions.given:
            batch.masks += self.batch_restrictions(batch, restrictions)
        return batch

    def learned_state(self) -> dict[str, Any] | None:
        encoders = getattr(self, "feature_encoders_", {})
        return {"feature_encoders": [[block, each.state()] for block, each in encoders.items()]} if encoders else None

    def restore_learned(self, state: dict[str, Any]) -> None:
        self.feature_encoders_ = {block: FeatureEncoder.from_state(each) for block, each in state["feature_encoders"]}

    def learn_more(self, X: Sequence[Any], Y: Sequence[Any]) -> None:
        """For `partial_fit`, add the features and labels of more examples to those that are known."""
        encoders = getattr(self, "feature_encoders_", {})
        for block, examples in enumerate(encoding.features_by_block(self, X) if encoders else ()):
            if block in encoders:
                encoders[block] = encoders[block].grown(examples, encoding.learnt_features(self.blocks())[block])

    def weight_names(self) -> list[tuple[Any, Any]]:
        """Return the names of each block's features and of its columns, by which weights follow a change of either.

        None stands for an axis whose numbers keep their meaning.
        """
        encoders = getattr(self, "feature_encoders_", {})
        return [(encoders[b].all_names if b in encoders else None, None) for b in range(len(self.blocks()))]

    def n_nodes(self, n_rows: int) -> int:
        """Return how many loss weights an example takes, given its rows in block 0."""
        return n_rows

    def node_labels(self, X: Sequence[Any], Y: Sequence[Any]) -> Sequence[Sequence[Any]]:
        """For `class_weight`, return the true label of each example's nodes, with None for an unknown one."""
        raise self._missing("node_labels(X, Y), which class_weight needs")

    def summarise_partition(self, X: Sequence[Any], Y: Sequence[Any]) -> Any:
        """On a cluster, return what `initialize` would learn from one partition, in a form that merges.

        This and `initialize_from_summaries` take the place of `initialize` and `merge`.
        """
        raise self._missing("summarise_partition(X, Y)")

    def initialize_from_summaries(self, summaries: Sequence[Any]) -> bool | None:
        """Initialise from the summaries of all the partitions. Return True to have them summarised again."""
        raise self._missing("initialize_from_summaries(summaries)")

    def __getstate__(self) -> dict[str, Any]:
        state = attributes_of(self)
        ours = [name for name, value in state.items() if is_internal(value)]
        if ours and not overrides(self, PartStructure, "__setstate__") and (learned := self.learned_state()):
            state = {name: state[name] for name in state if name not in ours} | {"_learned_state": learned}
        return state if overrides(self, PartStructure, "__setstate__") else versioned(state)

    def __setstate__(self, state: Any) -> None:
        state = upgraded({**(state[0] or {}), **state[1]} if isinstance(state, tuple) else state)  # a pair has slots
        learned = state.pop("_learned_state", None)
        for name, value in state.items():
            object.__setattr__(self, name, value)
        if learned is not None:
            self.restore_learned(learned)

    def _enumerates(self) -> bool:
        if not overrides(self, PartStructure, "decode_batch"):
            return True
        return overrides(self, PartStructure, "candidates") and is_bypassed(self)

    def _plus(self, scores: list[Floats], method: str, *arguments: Any) -> list[Floats]:
        tables = tables_of(self, method, [table.shape for table in scores], *arguments)
        return [table if extra is None else table + extra for table, extra in zip(scores, tables)]

    def _total(self, x: Any, y: Any, scores: list[Floats]) -> Any:
        """Return an output's score; None if it has a forbidden cell."""
        return _score(cells_of(self, x, y, [table.shape for table in scores]), scores)

    def _feasible(self, x: Any, scores: list[Floats], purpose: str) -> tuple[list[Any], list[Any], Floats]:
        """Return the candidates that have no forbidden cell, their cells and their scores."""
        shapes = [table.shape for table in scores]
        listed = [(y, cells_of(self, x, y, shapes)) for y in listed_candidates(self, x, purpose)]
        found = [(y, cells, value) for y, cells in listed if (value := _score(cells, scores)) is not None]
        if not found and purpose == "marginals":
            raise ValueError("no output is feasible: every candidate has a forbidden cell")
        return [each[0] for each in found], [each[1] for each in found], np.array([each[2] for each in found])


def _score(cells: list[tuple[int, int, int, float]], scores: list[Floats]) -> float | None:
    terms = [(coef, scores[block].item(row, column)) for block, row, column, coef in cells if coef]
    return None if any(score == -np.inf for _, score in terms) else sum(coef * score for coef, score in terms) + 0.0


def _expected(outputs: list[Any], probabilities: Floats, like: list[Floats]) -> list[Floats]:
    tables = [np.zeros(table.shape) for table in like]
    for cells, probability in zip(outputs, probabilities.tolist()):
        for block, row, column, coef in cells:
            tables[block][row, column] += probability * coef
    return tables


def search_each(structure: PartStructure, batch: TrainingBatch, weights: Floats, rescaling: str) -> tuple[Outputs, Any]:
    """Run a decoder for one example on each of a batch. Return the outputs as cells, and as they came."""
    decode = structure.loss_augmented_decode if rescaling == "margin" else structure.slack_rescaled_decode

    def search(x: Any, example: int, scores: list[Floats]) -> tuple[Any, list[Any], float]:
        y_hat = decode(x, y := batch.Y[example], scores)
        try:
            return y_hat, list(structure.cells(x, y_hat)), checked_loss(structure, x, y, y_hat)
        except (TypeError, IndexError, KeyError, AttributeError) as error:
            error.add_note(f"the decoder returned {y_hat!r:.200}; it must return an output like {y!r:.200}")
            raise

    examples = batch.examples.tolist()
    found = for_each(search, examples, inputs_of(batch.X, examples), examples, batch.each(batch.scores(weights)))
    (outputs, listed, losses), widths = zip(*found), [block.n_columns for block in batch.blocks]
    n_rows = batch.note("row counts", lambda: row_counts(batch.rows))[batch.examples]
    return Outputs(packed_cells(listed, outputs, n_rows, widths, examples), np.array(losses)), outputs


def takes_partial(structure: Any) -> bool:
    return overrides(structure, PartStructure, "ruled_out_cells")


def is_bypassed(structure: PartStructure) -> bool:
    """Say whether a subclass has methods for one example that its inherited batch methods would pass over."""
    if not overrides(structure, PartStructure, "encode_batch"):
        return depth(structure, *_DECODERS) < depth(structure, "decode_batch", "search_batch")
    methods = (*_DECODERS, *_OBJECTIVE, "initialize", "blocks", "part_features")
    return depth(structure, *methods) < depth(structure, *_BATCH_METHODS)


def check_decodes(structure: PartStructure) -> None:
    """Refuse a subclass whose inherited decoder knows nothing of its new objective."""
    base = type(structure).__mro__[inherited := depth(structure, *_BATCH_METHODS)]
    stale = depth(structure, *_OBJECTIVE) < inherited <= depth(structure, "loss_augmented_decode")
    if stale and overrides(structure, PartStructure, "encode_batch") and not structure._enumerates():
        raise StructureError(
            f"{type(structure).__name__} changes the outputs or the loss of {base.__name__}, so it must also define "
            "loss_augmented_decode(x, y, scores). A loss that is a sum over cells needs only cell_losses(x, y)"
        )
