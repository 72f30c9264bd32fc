"""The contract: a structure whose score is a sum over cells."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise
from types import MappingProxyType
from typing import Any, Self

import numpy as np

from structsvm.arrays import Floats, Input, Output, State
from structsvm.core.batches import (
    Batch,
    BlockFeatures,
    Encoded,
    Outputs,
    Tables,
    TrainingBatch,
    Traits,
    Truth,
    by_rows,
    has_any,
)
from structsvm.core.distribution import Distribution
from structsvm.core.encoding import (
    batch_around,
    batch_cells,
    batch_of,
    cells_of,
    features_by_example,
    listed_cells,
    masked,
    outline_of,
    packed_cells,
    places_of,
    row_counts,
    shapes_of,
    stacked_tables,
    tables_of,
    total_of,
    truth_of,
)
from structsvm.core.examples import for_each
from structsvm.core.learning import count_alone, learn_and_encode
from structsvm.core.parameters import attributes_of
from structsvm.core.required import REQUIRED
from structsvm.core.restrictions import Restrictions, columns_of
from structsvm.core.structure import Coef, Structure, best_candidate, checked_loss, derived, implements, most_violated
from structsvm.docstrings import documented
from structsvm.features.inputs import row_starts
from structsvm.pickling import public, upgraded, versioned
from structsvm.terms import STRUCTURE
from structsvm.weights.axes import Axis, Tally
from structsvm.weights.blocks import Block, Rows
from structsvm.weights.cells import CellVectors
from structsvm.weights.scorers import DenseWeights, GivenScores, Scorer

_ROWS_PER_BATCH, _CELLS_PER_BATCH = 1024, 1 << 21
# Where a saved state has the axes of the attributes, and those of the blocks' features.
AXES_KEY, FEATURES_KEY = "_structsvm_axes", "_structsvm_features"


@public()
@documented(methods=STRUCTURE)
class PartStructure(Structure):
    """A structure made of parts. The joint feature vector is never built, and the solver's work is compiled.

    Weights come in blocks. For each block, an input has a matrix with one row of features per part. A cell
    `(block, row, column)` scores `features[block][row] . W[block][:, column]`, and an output is a list of cells.

    Write `blocks`, `part_features` and `cells`; the loss, as `cell_losses` or `loss`; and a decoder: `candidates`,
    `decode`, or `decode_batch` with `output`. With `loss`, `decode` also needs `loss_augmented_decode`. A
    decoder's `scores` holds one (rows, columns) array per block, which it may overwrite.

    The methods for a batch are made from those for one example, and may be written in their place to go faster.
    """

    #: The features of the blocks that learn them from the training set.
    feature_encoders_: Mapping[int, Any] = MappingProxyType({})
    #: False if the `Distribution` can only rank outputs, so that there are no probabilities.
    has_marginals = True
    #: How many examples to predict at a time.
    prediction_batch_size = 128
    _decoders = "decode(x, scores) and loss_augmented_decode(x, y, scores)"

    # What a structure learns from the training set.

    @derived
    def count_axes(self, X: Sequence[Input], Y: Sequence[Output]) -> Iterator[dict[str, Tally]]:
        """Yield a `Tally` for each attribute that is learnt by counting, such as the labels.

        The attributes are set before the method goes on, so a later step may use them. Unlike `initialize`, this also
        serves `partial_fit` and a cluster.
        """
        return iter(())

    @derived
    def initialize(self, X: Sequence[Input], Y: Sequence[Output]) -> None:
        """Set attributes from the training set. A fit calls this on its own copy."""
        count_alone(self, X, Y)
        if implements(self, "batch_features"):
            learn_and_encode(self, X, self.batch_features(X, 0))

    def blocks(self) -> Sequence[Block]:
        """Return the blocks of weights. This is called after `initialize`."""
        raise self._missing("blocks()")

    # One example at a time.

    @derived
    def part_features(self, x: Input) -> Sequence[Any]:
        """Return the rows of each block: a dense or sparse (rows, features) matrix, or named features."""
        if not implements(self, "batch_features"):
            raise self._missing("part_features(x)")
        stated = self.batch_features([x], 0)
        rows = batch_of(self, [x], encode=self._encode_if_known, stated=stated).rows
        return list(map(_of_one_example, stated.features, rows))

    @derived
    def cells(self, x: Input, y: Output) -> Iterable[Sequence[float]]:
        """Return an output's cells, each `(block, row, column)` or `(block, row, column, coefficient)`.

        `block` is a position in `blocks()`. The coefficient is any real number, and 1 if left out.
        """
        if not implements(self, "batch_truth"):
            raise self._missing("cells(x, y)")
        truth = self.batch_truth(outline_of(self, [x]), [y])
        if truth.ruled_out is not None:
            raise ValueError(
                "with hidden_states or unknown parts, an output does not settle its cells or joint features"
            )
        return [cell[:3] if cell[3] == 1 else cell for cell in listed_cells(truth.cells) if cell[3]]

    @derived
    def output(self, x: Input, cells: list[tuple[int, int, int]]) -> Output:
        """Return the output that has these cells. Each is listed as often as it was used, in no set order."""
        raise self._missing("output(x, cells)")

    @derived
    def cell_losses(self, x: Input, y: Output) -> Sequence[Any] | None:
        """Return a (rows, columns) table or None for each block.

        An output's loss is the sum of the tables over its cells, less that over the cells of the truth `y`.
        """
        batch = outline_of(self, [x])
        losses = batch.checked_tables(self.batch_truth(batch, [y]).losses, "batch_truth")
        if not has_any(losses):
            return None
        return [None if table is None else whole for table, whole in zip(losses, batch.expanded(losses))]

    @derived
    def forbidden_cells(self, x: Input) -> Sequence[Any] | None:
        """Return a (rows, columns) table or None for each block. No output may have a cell where it is True."""
        return None

    @derived
    def ruled_out_cells(self, x: Input, y: Output) -> Sequence[Any] | None:
        """Write this if a true output may be only partly known. Return tables, as `forbidden_cells` does.

        They are True for the cells that contradict `y`. Training completes `y` itself, and never asks for its `cells`.
        """
        return None

    @derived
    def loss_on(self, x: Input, y: Output, y_hat: Output) -> float:
        losses = None if implements(self, "loss") else losses_in_tables(self, [x], [y], [y_hat])
        return self.loss(y, y_hat) if losses is None else float(losses[0])

    def prediction_score(
        self, X: Sequence[Input], Y: Sequence[Output], predicted: Sequence[Output], sample_weight: Floats
    ) -> float:
        losses = None if implements(self, "loss", "loss_on") else losses_in_tables(self, X, Y, predicted)
        if losses is None:
            return super().prediction_score(X, Y, predicted, sample_weight)
        return 0.0 - float(np.average(losses, weights=sample_weight))

    @derived
    def decode(self, x: Input, scores: list[Floats]) -> Output:
        """Return the output whose cells score most."""
        if decodes_batches(self):
            return self.predict_batch(batch_around(self, x, scores), GivenScores(scores))[0]
        return best_candidate(self, x, partial(total_of, self, x, scores=scores))

    @derived
    def loss_augmented_decode(self, x: Input, y: Output, scores: list[Floats]) -> Output:
        """Return the output that maximises `loss(y, y_hat) + score(y_hat)`."""
        if lists_losses(self) or self.cell_losses(x, y) is None:
            return most_violated(self, x, y, partial(total_of, self, x, scores=scores), "margin")
        return self.decode(x, plus_tables(self, "cell_losses", scores, x, y))

    @derived
    def slack_rescaled_decode(self, x: Input, y: Output, scores: list[Floats]) -> Output:
        """Return the output that maximises `loss(y, y_hat) * (1 + score(y_hat) - score(y))`."""
        return most_violated(self, x, y, partial(total_of, self, x, scores=scores), "slack")

    @derived
    def loss_augmented_marginals(
        self, x: Input, y: Output, scores: list[Floats], loss_scale: float
    ) -> tuple[list[Floats], float]:
        """Return each cell's expected coefficient, shaped like `scores`, and the expected loss.

        The distribution is `p(y_hat) ~ exp(score(y_hat) + loss_scale * loss(y, y_hat))`. Only the
        "exponentiated_gradient" solver needs this, and `candidates` supplies it.
        """
        return Distribution(self, batch_around(self, x, scores), scores).enumerated_under_loss(y, loss_scale)

    # A batch at a time.

    @derived
    def batch_features(self, X: Sequence[Input], first: int) -> Encoded:
        """Return `part_features` for a data set, block by block. Messages number the examples from `first`."""
        return features_by_example(self, X, first)

    @derived
    def batch_truth(self, batch: Batch, Y: Sequence[Output]) -> Truth:
        """Return `cells`, `cell_losses` and `ruled_out_cells` for the true outputs of a data set."""
        if not implements(self, "ruled_out_cells"):
            return Truth(batch_cells(self, batch, Y))
        nothing = CellVectors(np.zeros(len(batch) + 1, np.int64), np.empty(0, np.int64), np.empty(0))
        return Truth(nothing, ruled_out=stacked_tables(self, "ruled_out_cells", batch, Y))

    @derived
    def batch_masks(self, batch: Batch, restrictions: Restrictions) -> list[Tables]:
        """Return what a data set's outputs may not do, with `known`, `allowed` and `forbidden`, as minus infinity.

        By default a node is a row of block 0, its labels are the columns, and `forbidden` has (block, column) pairs.
        """
        masks: list[Tables] = []
        if restrictions.on_nodes:
            nodes, columns = list(map(range, batch.lengths(0))), batch.blocks[0].columns
            mask = restrictions.node_mask(batch.numbers.tolist(), nodes, len(columns), partial(columns_of, columns))
            masks.append([by_rows(mask)])
            batch.notes[REQUIRED] = restrictions.named_nodes(batch.numbers.tolist(), nodes) & (mask == 0).any(axis=1)
        if restrictions.forbidden is not None:
            masks.append(restrictions.column_masks(batch.blocks))
        return masks

    @derived
    def batch_traits(self, batch: TrainingBatch) -> Traits:
        """Return what a solver may know of this structure on a whole training set."""
        n_rows = min(_ROWS_PER_BATCH, _CELLS_PER_BATCH // batch.blocks[0].n_columns)
        return Traits(
            batch_size=max(1, n_rows * len(batch) // max(int(batch.rows[0].starts[-1]), 1)),
            rescales_slack=implements(self, "candidates", "slack_rescaled_decode"),
            has_marginals=self.has_marginals
            and implements(self, "candidates", "output_distribution", "loss_augmented_marginals"),
        )

    @derived
    def decode_batch(self, batch: Batch, scores: list[Floats]) -> CellVectors:
        """Return the cells of each example's best output. The scores may be minus infinity."""
        raise self._missing("decode_batch(batch, scores)")

    @derived
    def search_batch(self, batch: TrainingBatch, weights: Floats, rescaling: str) -> Outputs:
        """Return each example's most violated output. Override this if the loss is no sum over cells."""
        if rescaling == "slack":
            return search_each(self, batch, weights, self.slack_rescaled_decode)[0]
        cells = self.decode_batch(batch, batch.plus(batch.scores(weights), batch.losses))
        return Outputs(cells, batch.loss_of(cells))

    @derived
    def complete_batch(self, batch: TrainingBatch, weights: Floats) -> CellVectors:
        """Return the cells of each example's best output among those that agree with its truth."""
        return self.decode_batch(batch, batch.plus(batch.scores(weights), batch.completions or ()))

    @derived
    def predict_batch(self, batch: Batch, scorer: Scorer) -> Sequence[Output]:
        """Return each example's best output."""
        cells = batch.checked_cells(self.decode_batch(batch, batch.scores(scorer)), "the decoder")
        places = places_of(cells.keys)
        listed = (places[first:last] for first, last in pairwise(cells.starts.tolist()))
        return for_each(self.output, batch.numbers.tolist(), batch.inputs(), listed)

    # Beyond the best output.

    @derived
    def output_distribution(self, batch: Batch, scores: list[Floats]) -> Distribution:
        """Return the `Distribution` of a batch of one example, which answers k-best, marginals and confidence."""
        return Distribution(self, batch, scores)

    def training_marginals(self, tables: list[Floats]) -> Any:
        """Return an item of `marginals_`, given a table for each block. `predict_marginals` has the same form."""
        return tables

    # As a `Structure`, in terms of a flat vector of weights.

    @derived
    def joint_feature(self, x: Input, y: Output) -> Floats:
        """Return phi(x, y): each block's (features, columns) table, flattened by rows, one after another."""
        batch = batch_of(self, [x])
        counts = batch.expanded(())
        for block, row, column, coef in cells_of(self, x, y, shapes_of(counts)):
            counts[block][row, column] += coef
        sums = [table.sum(0) if rows is None else rows.T @ table for (rows, _), table in zip(batch.rows, counts)]
        return np.concatenate(sums, axis=None)

    @derived
    def argmax(self, x: Input, w: Coef) -> Output:
        return self.decode(x, scores_of(self, x, w))

    @derived
    def loss_augmented_argmax(self, x: Input, y: Output, w: Coef) -> Output:
        return self.loss_augmented_decode(x, y, scores_of(self, x, w))

    @derived
    def slack_rescaled_argmax(self, x: Input, y: Output, w: Coef) -> Output:
        return self.slack_rescaled_decode(x, y, scores_of(self, x, w))

    # Files and pickles.

    @derived
    def __getstate__(self) -> State:
        """Return the attributes, with each `Axis` as plain data. A model file and a pickle both hold this."""
        state = attributes_of(self)
        if implements(self, "__setstate__") and not implements(self, "__getstate__"):
            return state  # the class reads its attributes back for itself
        return with_plain_axes(state)

    @derived
    def __setstate__(self, state: Any) -> None:
        if isinstance(state, tuple):  # the attributes in a dict, and those in slots
            state = {**(state[0] or {}), **state[1]}
        state = upgraded(type(self), state)
        state |= {name: Axis.restored(saved) for name, saved in state.pop(AXES_KEY).items()}
        if features := state.pop(FEATURES_KEY):
            state["feature_encoders_"] = {block: Axis.restored(saved) for block, saved in features.items()}
        for name, value in state.items():
            object.__setattr__(self, name, value)

    def __copy__(self) -> Self:
        """Axes never change, so a copy may share them."""
        twin = object.__new__(type(self))
        for name, value in attributes_of(self).items():
            object.__setattr__(twin, name, value)
        return twin

    def _encode_if_known(self, block: int, examples: Sequence[Any]) -> Rows:
        if block in self.feature_encoders_:
            return self.feature_encoders_[block].encode(examples)
        return Rows(None, row_starts(examples))


def _of_one_example(given: BlockFeatures, rows: Rows) -> Any:
    if not isinstance(given, Rows) and not callable(given):
        return given[0]
    return np.ones((rows.starts[1], 1)) if rows.matrix is None else rows.matrix


def with_plain_axes(attributes: State) -> State:
    """Return a structure's attributes as `__setstate__` takes them."""
    state = {name: value for name, value in attributes.items() if not isinstance(value, Axis)}
    axes = {name: value.saved() for name, value in attributes.items() if isinstance(value, Axis)}
    features = {block: axis.saved() for block, axis in state.pop("feature_encoders_", {}).items()}
    return versioned(state | {AXES_KEY: axes, FEATURES_KEY: features})


def decodes_batches(structure: PartStructure) -> bool:
    return implements(structure, "decode_batch", "search_batch")


def lists_losses(structure: PartStructure) -> bool:
    """Say whether the most violated output is found by asking for the loss of each candidate."""
    has_decoder = implements(structure, "decode") or decodes_batches(structure)
    return implements(structure, "loss", "loss_on") and not has_decoder


def scores_of(structure: PartStructure, x: Input, w: Floats) -> list[Floats]:
    """Return the score of every cell of an input: one (rows, columns) array per block."""
    batch = masked(structure, batch_of(structure, [x]), Restrictions())
    return next(batch.each(batch.scores(DenseWeights(batch.blocks, np.asarray(w, np.float64)))))


def plus_tables(structure: PartStructure, method: str, scores: list[Floats], *arguments: Any) -> list[Floats]:
    """Return one example's scores with the tables of one of its methods added."""
    tables = tables_of(structure, method, shapes_of(scores), *arguments)
    return [table if extra is None else table + extra for table, extra in zip(scores, tables)]


def losses_in_tables(
    structure: PartStructure, X: Sequence[Input], Y: Sequence[Output], outputs: Sequence[Output]
) -> Floats | None:
    """Return the loss that the tables give each output; None if the loss is in no table."""
    batch = outline_of(structure, X)
    truth = truth_of(structure, batch, Y)
    if not has_any(truth.losses) and structure.cell_losses(next(batch.inputs()), Y[0]) is None:
        return None
    cells = batch_cells(structure, batch, outputs)
    losses = batch.totals(cells, truth.losses) - batch.totals(truth.cells, truth.losses)
    return np.where((losses > -1e-9) & (losses < 0), 0.0, losses)


def search_each(
    structure: PartStructure,
    batch: TrainingBatch,
    weights: Floats | Scorer,
    decode: Callable[[Input, Output, list[Floats]], Output],
) -> tuple[Outputs, Sequence[Output]]:
    """Run a decoder that takes the truth on each example of a batch. Return the outputs as cells, and as they came."""

    def search(x: Input, example: int, scores: list[Floats]) -> tuple[Output, list[Any], float]:
        y = batch.Y[example]
        y_hat = decode(x, y, scores)
        try:
            return y_hat, list(structure.cells(x, y_hat)), checked_loss(structure, x, y, y_hat)
        except (TypeError, IndexError, KeyError, AttributeError) as error:
            error.add_note(f"the decoder returned {y_hat!r:.200}; it must return an output like {y!r:.200}")
            raise

    examples = batch.examples.tolist()
    found = for_each(search, examples, batch.inputs(), examples, batch.each(batch.scores(weights)))
    outputs, listed, losses = zip(*found)
    cells = packed_cells(listed, outputs, row_counts(batch), [block.n_columns for block in batch.blocks], examples)
    return Outputs(cells, np.array(losses)), outputs
