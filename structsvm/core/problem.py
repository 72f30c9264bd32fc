"""A structure bound to a data set: all that a solver sees."""

import dataclasses
import math
import zlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from structsvm.arrays import Array, Floats, Ints
from structsvm.core.adapters import Adapter, WholeVectors, joint_features, unwrapped
from structsvm.core.batches import CellTable, Outputs, Tables, TrainingBatch
from structsvm.core.encoding import for_each, inputs_of, stacked_tables, tables_of
from structsvm.core.parameters import attributes_of, digest, quick_digest
from structsvm.core.parts import PartStructure
from structsvm.core.polytopes import CappedSimplex, Simplices
from structsvm.core.stretches import stretches
from structsvm.core.structure import StructureError, checked_loss, depth, overrides
from structsvm.errors import ExampleError
from structsvm.features.numeric import check_indices
from structsvm.weights.cells import CellVectors
from structsvm.weights.penalty import Penalty
from structsvm.weights.space import OpenSpace, Rows, Space, n_weights
from structsvm.weights.sparse_space import SparseSpace, large_blocks

_TABLES = ("cell_losses", "forbidden_cells", "batch_losses", "batch_forbidden")
LAST_FIT = "for the last convex fit"
_CHECKED_LOSSES = 8  # examples on which a structure's `loss` is compared with its tables


class Constraints(NamedTuple):
    """Constraint j says: `slack of examples[j] >= losses[j] + w . vectors[j]`."""

    examples: Ints
    vectors: CellVectors
    losses: Floats
    bounds: Floats | None = None  # inexact decoders only: upper bounds on the slack

    def take(self, which: Ints) -> "Constraints":
        return Constraints(self.examples[which], self.vectors.take(which), self.losses[which])


class Problem:
    """The features and true outputs of a data set, and the decoder over them. It has the attributes of `Traits`.

    `structure` comes from `adapted`. With `learn`, it is initialised from the data. `with_kernel` may replace the
    space by another over the same rows. `loss_weights` has a weight for each node of each example.
    """

    def __init__(
        self,
        structure: PartStructure,
        X: Sequence[Any],
        Y: Sequence[Any],
        *,
        learn: bool = False,
        with_kernel: Callable[[Space], Space] = lambda space: space,
        loss_weights: Sequence[Floats] | None = None,
    ) -> None:
        self.structure, self.penalty = structure, Penalty()
        self._whole = whole = _training_set(structure, X, Y, learn, with_kernel)
        self.space, self.truth, self.exact = whole.space, whole.truth, bool(structure.exact)
        structure.masked(whole)
        whole.completions = structure.batch_completions(whole)
        #: Whether some truth is only partly known, and whether the structure has guessed the rest.
        self.latent, self.guessed = whole.completions is not None, False
        if self.latent:
            whole.completions = whole.checked_tables(whole.completions, "batch_completions")
            self.guessed = (guesses := structure.batch_guesses(whole)) is not None
            whole.masks.append(whole.checked_tables(guesses, "batch_guesses"))
            whole.truth = self.truth = self._completed(self.space.zeros())
            whole.masks.pop()
        whole.losses = loss_tables(structure, whole)
        row_weights = None if loss_weights is None else self._weigh_losses(loss_weights)
        whole.truth_totals = whole.totals(whole.truth, whole.losses)
        for tables in whole.masks:
            for example in np.flatnonzero(whole.totals(whole.truth, tables)):
                raise StructureError(f"example {example}: the true output has a forbidden cell")

        traits = structure.batch_traits(whole)
        new_tables = depth(structure, *_TABLES) < depth(structure, "batch_traits")
        if self.latent:
            traits = traits._replace(rescales_slack=False, certificate=f"{traits.certificate}, {LAST_FIT}")
        if row_weights is not None:
            traits = traits._replace(polytope=_weighted(traits.polytope, row_weights), least_loss=None)
        if new_tables and not isinstance(traits.polytope, CappedSimplex):  # a base class stated these for its own
            traits = traits._replace(polytope=None, least_loss=None)
        if traits.polytope is not None and not traits.polytope.fit(self.space):
            raise StructureError("batch_traits gave a polytope that does not fit the blocks")
        self.batch_size, self.sweeps_per_pass, self.slow_decoder, self.concurrent = traits[:4]
        self.certificate, self.rescales_slack, self.has_marginals = traits[4:7]
        self.marginal_shape, self.least_loss, self.offset, self._signature, order = traits[7:]
        self._inner = unwrapped(structure)
        if self._signature is None:
            self._digests = digest((type(self._inner).__qualname__, attributes_of(self._inner))), quick_digest((X, Y))
        self._own_search = overrides(structure, PartStructure, "search_batch")
        new_decoder = depth(structure, "decode_batch") < depth(structure, "batch_traits")
        self.markov_order = None if self._own_search or new_decoder else order
        self._most_rows = int(np.diff(self.space.pool.first_row, axis=0).max(initial=0))
        if self.latent or row_weights is not None:
            return
        if not self._own_search:
            self._check_loss_is_its_tables()
        if isinstance(self._inner, PartStructure) and depth(self._inner, "cell_losses") < depth(
            self._inner, "batch_losses"
        ):
            for_each(self._check_least_loss, range(_CHECKED_LOSSES), inputs_of(X), Y[:_CHECKED_LOSSES])

    def penalise(self, penalty: Penalty) -> None:
        """Only working sets can take another penalty, so there is then no polytope to step on."""
        self.penalty, self.marginal_shape = penalty, self.marginal_shape if penalty.is_plain else None

    def complete(self, weights: Floats) -> Ints:
        """Give each example the best completion of its truth, if that is better. Return those that changed."""
        every, found = self._whole.examples, self._completed(weights := self.space.readable(weights))
        gains = self.space.score(weights, every, found.minus(self.truth, every))
        both = CellVectors.joined([self.truth, found])
        self.take_truth(both.take(every + len(every) * (gains > 1e-9)))
        return np.flatnonzero(gains > 1e-9)

    def take_truth(self, truth: CellVectors) -> None:
        self.truth = self._whole.truth = truth
        self._whole.truth_totals = self._whole.totals(truth, self._whole.losses)
        if isinstance(self.marginal_shape, Simplices):
            now: Any = self.structure.batch_traits(self._whole).polytope
            self.marginal_shape = self.marginal_shape._replace(truth=now.truth)

    def losses_of(self, examples: Ints, vectors: CellVectors) -> Floats:
        """Return the loss of each difference from a truth; minus infinity if it has a forbidden cell."""
        batch = self._batch(examples)
        return np.sum([batch.totals(vectors, tables) for tables in (batch.losses, *batch.masks)], axis=0)

    def list_large_blocks(self) -> None:
        """Hold only the touched weights of any large table. This is for a solver that keeps working sets."""
        if (
            self.marginal_shape is None
            and self.exact
            and self.penalty.is_plain
            and (listed := large_blocks(self.space))
        ):
            self.space = self._whole.space = SparseSpace.for_training(self.space, listed)

    def search(self, examples: Ints, weights: Floats, rescaling: str) -> Outputs:
        """Run the loss-augmented decoder."""
        batch = self._batch(examples)
        cells, losses, bounds = self.structure.search_batch(batch, weights, rescaling)
        if not isinstance(self.structure, Adapter):
            if self._own_search:
                batch.checked_cells(cells, "search_batch")
            losses = np.ascontiguousarray(losses, np.float64).reshape(len(examples))
            for j in np.flatnonzero(~((losses >= -1e-9) & (losses < np.inf))):
                raise StructureError(
                    f"example {examples[j]}: an output has the loss {losses[j]}; it must be at least 0"
                )
            bounds = np.full(len(examples), np.nan) if bounds is None and not self.exact else bounds
        return Outputs(cells, losses + self.offset, bounds)

    def separate(self, examples: Ints, weights: Floats, rescaling: str, completing: bool = False) -> Constraints:
        """Return the most violated constraint of each example. With `completing`, against its best completion."""
        cells, losses, bounds = self.search(examples, self.space.readable(weights), rescaling)
        if completing:
            truth = self.structure.complete_batch(self._batch(examples), self.space.readable(weights))
            return Constraints(examples, cells.minus(truth, np.arange(len(examples))), losses)
        vectors = cells.minus(self.truth, examples)
        if rescaling == "slack":
            vectors = vectors.scaled(losses)
        if bounds is not None:
            bounds = bounds - self.space.score(weights, examples, self.truth.take(examples))
        return Constraints(examples, vectors, losses, bounds)

    def in_stretches(self, constraints: Constraints) -> Constraints:
        """Cut constraints under margin rescaling into stretches of wrong labels, if there is a `markov_order`."""
        if self.markov_order is None:
            return constraints
        owners, vectors = stretches(constraints.vectors, self._most_rows, self.markov_order)
        batch = self._batch(constraints.examples[owners])
        return Constraints(batch.examples, vectors, batch.totals(vectors, batch.losses))

    def slack_bounds(self, weights: Floats, messages: Floats) -> Floats:
        """Bound every example's slack from above, on the local polytope; exactly if the certificate is "exact"."""
        return self.structure.slack_bounds(self._whole, weights, messages)

    def gibbs(self, example: int, scores: list[Floats], loss_scale: float) -> tuple[list[Floats], float]:
        """Return each cell's expected coefficient, and the expected loss, under `p ~ exp(score + loss_scale * loss)`.

        The scores and the result have a (rows, columns) table per block.
        """
        batch, scores = self._batch(np.array([example])), [table.copy() for table in scores]
        for tables in batch.masks:
            scores = batch.plus(scores, tables)
        return self.structure.search_marginals(batch, scores, loss_scale)

    def check_costs(self, costs: Floats) -> None:
        """Refuse values of `C * sample_weight` that make no sense for this problem."""
        if self.offset and (costs != 1).any():
            name = type(self._inner).__name__
            raise ValueError(f"{name} needs C=1 and no sample_weight; to weigh the points, pass x = (points, weights)")

    def fingerprint(self) -> Any:
        """Return a value that changes when the outputs, features or losses do."""
        witnesses = self.structure.witnesses() if isinstance(self.structure, Adapter) else {}
        if self._signature is not None:
            return self._name(self._signature), witnesses
        return f"{self._name(())} {self._digests}" if all(self._digests) else None, witnesses

    def matches(self, fingerprint: Any) -> bool:
        """Say whether the dual solution of an earlier problem, with this fingerprint, is one of this problem."""
        (name, witnesses), (mine, _) = fingerprint or (None, {}), self.fingerprint()
        if mine is None or name not in (mine, mine.partition(" | ")[0]):  # the first release knew no tables
            return False
        return not isinstance(self.structure, Adapter) or self.structure.confirms(self._whole, witnesses)

    def checkpoint_name(self) -> str:
        """Return a name for the problem that is the same in every process. Call this before a fit."""
        if self._signature is not None:
            return self._name(self._signature)
        # Code cannot be hashed, so it is judged by what it finds under some fixed weights.
        every = self._whole.examples
        weights = self.space.combine(every, self.truth, np.random.default_rng(0).normal(size=len(every)) / len(every))
        batches = np.array_split(every, math.ceil(len(every) / self.batch_size))
        found = [self.search(some, self.space.readable(weights), "margin") for some in batches]
        return self._name(()) + f" {_checksum(array for cells, losses, _ in found for array in (*cells, losses))}"

    def learned_columns(self) -> list[Any] | None:
        """Return the names of the joint features that have been met, if they are named."""
        return self.structure.features.state()["names"] if isinstance(self.structure, WholeVectors) else None

    def restore_columns(self, names: list[Any]) -> None:
        """Give named joint features the columns that they had in an earlier run."""
        features = joint_features(self.structure)
        if features is None or features.index(dict.fromkeys(names, 1.0))[0].tolist() != list(range(len(names))):
            raise ValueError("its joint features have other names")

    def _completed(self, weights: Floats) -> CellVectors:
        batches = map(self._batch, np.array_split(self._whole.examples, math.ceil(len(self._whole) / 64)))
        return CellVectors.joined(
            [each.checked_cells(self.structure.complete_batch(each, weights), "the decoder") for each in batches]
        )

    def _weigh_losses(self, weights: Sequence[Floats]) -> Floats:
        """Scale the losses of block 0, in which each node has an equal run of rows. Return each row's weight."""
        whole, (table, *others) = self._whole, self._whole.losses
        if table is None or any(each is not None for each in others):
            name = type(unwrapped(self.structure)).__name__
            raise ValueError(
                f"{name} cannot weigh single nodes: that needs a batch decoder, and a loss on block 0 alone"
            )
        for example, (n_rows, own) in enumerate(zip(np.diff(whole.starts(0)).tolist(), weights)):
            if len(own) != self.structure.n_nodes(n_rows):
                raise ExampleError(
                    example, None, f" has {self.structure.n_nodes(n_rows)} nodes, but {len(own)} loss weights"
                )
        sizes = np.array(list(map(len, weights)))
        scales = np.concatenate(list(weights)).repeat((np.diff(whole.starts(0)) // np.maximum(sizes, 1)).repeat(sizes))
        which = np.zeros(len(scales), np.int64) if table.which is None else table.which
        distinct, index = np.unique(which + 1j * scales, return_inverse=True)
        whole.losses = [
            CellTable(table.values[distinct.real.astype(np.int64)] * distinct.imag[:, None], index),
            *others,
        ]
        return scales

    def _batch(self, examples: Ints) -> TrainingBatch:
        return dataclasses.replace(self._whole, examples=examples)

    def _name(self, signature: Sequence[Array]) -> str:
        tables = [table for each in (self._whole.losses, *self._whole.masks) for table in each if table is not None]
        rest = _checksum(array for table in tables for array in table if array is not None)
        sums = [_checksum([array]) for array in (*self.truth, *signature)]
        return f"{self.space.checksum()} {sums} | {self.certificate} {rest}"

    def _check_least_loss(self, x: Any, y: Any) -> None:
        """Training looks only for outputs of high loss, so it would never meet a negative one."""
        zeros = self._inner.part_scores(x, np.zeros(n_weights(self._whole.blocks)))
        losses = tables_of(self._inner, "cell_losses", [table.shape for table in zeros], x, y)
        scores = [table if loss is None else table - loss for table, loss in zip(zeros, losses)]
        checked_loss(self._inner, x, y, self._inner.decode(x, scores))

    def _check_loss_is_its_tables(self) -> None:
        """Training sees only the tables, so a `loss` that says otherwise would be ignored."""
        structure, whole = self.structure, self._whole
        if depth(structure, "loss", "loss_on") > depth(structure, "cell_losses"):
            return
        batch = self._batch(whole.examples[:_CHECKED_LOSSES])
        cells, losses, _ = structure.search_batch(batch, self.space.zeros(), "margin")
        for example, (y_hat, in_tables) in enumerate(zip(structure.batch_outputs(batch, cells), losses)):
            if not math.isclose(loss := structure.loss_on(whole.X[example], whole.Y[example], y_hat), in_tables):
                raise StructureError(
                    f"example {example}: loss gives {loss} for {y_hat!r}, but the loss of its cells is {in_tables}. "
                    "A batch decoder sees only the latter: state the loss in cell_losses(x, y)"
                )


def loss_tables(structure: PartStructure, batch: TrainingBatch) -> Tables:
    own = depth(structure, "cell_losses") < depth(structure, "batch_losses")
    losses = stacked_tables(structure, "cell_losses", batch, batch.Y) if own else structure.batch_losses(batch)
    return batch.checked_tables(losses, "batch_losses")


def _training_set(
    structure: PartStructure, X: Sequence[Any], Y: Sequence[Any], learn: bool, with_kernel: Callable[[Space], Space]
) -> TrainingBatch:
    rows, truth, notes = structure.encode_batch(X, Y, learn=learn)
    for matrix, starts in rows:
        if sparse.issparse(matrix):
            check_indices(matrix, starts, 0)
    blocks = structure.sized_blocks()
    space = OpenSpace(structure.features, len(Y)) if isinstance(structure, WholeVectors) else Space(blocks, rows)
    if space.n_examples != len(Y) or truth is None:
        raise StructureError(f"encode_batch must give the rows and the truth of all {len(Y)} examples")
    rows = [Rows(None, starts) for starts in space.starts]  # the space has its own copy of the features
    whole = TrainingBatch(
        blocks, X, rows, np.arange(len(Y)), 0, notes or {}, Y=Y, space=with_kernel(space), truth=truth
    )
    whole.checked_cells(truth, "encode_batch")
    return whole


def _checksum(arrays: Iterable[Array]) -> int:
    checksum = 0
    for array in arrays:
        checksum = zlib.crc32(np.ascontiguousarray(array).data, checksum)
    return checksum


def _weighted(polytope: Any, row_weights: Floats) -> Any:
    if not isinstance(polytope, Simplices) or not len(polytope.ends):  # a flat one bounds its slacks without the tables
        return None
    return polytope._replace(
        loss_weights=polytope.loss_weights * row_weights[polytope.rows[: len(polytope.loss_weights)]]
    )
