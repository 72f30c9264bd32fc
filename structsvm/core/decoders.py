"""A structure's way of decoding, which is settled once from the methods that it has."""

import contextlib
import copy
import dataclasses
import math
import threading
import zlib
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from structsvm.arrays import Floats, Input, Ints, Output, len_of
from structsvm.core.batches import Batch, Outputs, TrainingBatch, Traits, Truth, has_any
from structsvm.core.distribution import Distribution
from structsvm.core.dynamic_program import DynamicProgram
from structsvm.core.encoding import batch_cells, batch_of, masked, shapes_of, sized_blocks, total_of, truth_of
from structsvm.core.examples import for_each, inputs_of
from structsvm.core.learning import count_alone, grow, learn_and_encode
from structsvm.core.parts import PartStructure, decodes_batches, lists_losses, search_each
from structsvm.core.polytopes import CappedSimplex
from structsvm.core.required import REQUIRED, WithRows, best_with_rows
from structsvm.core.restrictions import Restrictions
from structsvm.core.structure import (
    Coef,
    Structure,
    StructureError,
    about_example,
    check_truth_costs_nothing,
    checked_loss,
    implements,
    refuse_override,
)
from structsvm.core.whole_vectors import JointFeatures, WholeDistribution
from structsvm.features.numeric import check_indices
from structsvm.features.on_demand import OnDemand
from structsvm.weights.blocks import Block, Rows
from structsvm.weights.cells import CellVectors, pack
from structsvm.weights.scorers import Scorer
from structsvm.weights.space import OpenSpace, Space

_WHOLE_METHODS = ("joint_feature", "argmax", "loss_augmented_argmax", "slack_rescaled_argmax")
# A method for one example, and those for a batch that take its place.
_IN_PLACE_OF = {
    "decode": ("decode_batch", "search_batch"),
    "loss_augmented_decode": ("decode_batch", "search_batch"),
    "output": ("predict_batch",),
    "cells": ("batch_truth",),
    "ruled_out_cells": ("batch_truth",),
}
_FEW_CANDIDATES = 1000
_ITEMS_PER_BATCH = 1 << 24  # of the hypergraphs that are decoded together
#: A checksum of an output's cells, and its loss.
Summary = tuple[int, float]


def decoder_of(structure: Structure, joint_features: JointFeatures | None = None) -> "Decoder":
    """Return the one interface through which training and prediction use any structure."""
    if not isinstance(structure, Structure):
        hint = ", not the class itself" if isinstance(structure, type) else f", got {structure!r}"
        raise TypeError(f"structure must be an instance of structsvm.Structure, such as Chain(){hint}")
    if not has_cells(structure):
        return WholeVectors(structure, JointFeatures() if joint_features is None else joint_features)
    assert isinstance(structure, PartStructure)
    if isinstance(structure, DynamicProgram):
        return Recurrent(structure)
    return Decoder(structure) if decodes_batches(structure) else OneByOne(structure)


def has_cells(structure: Structure) -> bool:
    return isinstance(structure, PartStructure) and not implements(structure, *_WHOLE_METHODS)


def refuse_passed_over(structure: Structure, method: str, by: Sequence[str], advice: str = "") -> None:
    """Refuse a subclass that overrides a method of which the methods that it inherits know nothing."""
    if not implements(structure, method) or not implements(structure, *by):
        return
    inherited = [name for name in by if implements(structure, name)]
    subclass = _class_of(structure, method)
    bases = [_class_of(structure, name) for name in inherited]
    if all(subclass is not base and issubclass(subclass, base) for base in bases):
        raise StructureError(
            f"{subclass.__name__}.{method} would be passed over by {bases[0].__name__}.{inherited[0]}: "
            + (advice or f"override {inherited[0]} in its place")
        )


def _class_of(structure: Structure, method: str) -> type:
    return next(kind for kind in type(structure).__mro__ if method in vars(kind))


class Decoder:
    """Runs a structure that decodes a batch at a time."""

    joint_features: JointFeatures | None = None
    _settled: tuple[Sequence[Block], Sequence[Block]] | None = None

    def __init__(self, structure: Any) -> None:
        self.structure = structure

    @property
    def name(self) -> str:
        return type(self.structure).__name__

    def planned(self, X: Sequence[Input], first: int) -> int:
        """Before some inputs are predicted, return how many to take at a time."""
        return self.structure.prediction_batch_size

    def blocks(self) -> list[Block]:
        return sized_blocks(self.structure)

    def learn(self, X: Sequence[Input], Y: Sequence[Output]) -> Batch:
        """Initialise the structure from a training set, and return that as a batch."""
        if implements(self.structure, "initialize"):
            self.structure.initialize(X, Y)
        else:
            count_alone(self.structure, X, Y)
        return masked(self.structure, learn_and_encode(self.structure, X), Restrictions())

    def grow(self, X: Sequence[Input], Y: Sequence[Output]) -> None:
        grow(self.structure, X, Y)

    def batch(self, X: Sequence[Input], first: int = 0, restrictions: Restrictions | None = None) -> Batch:
        batch = batch_of(self.structure, X, first, settled=self._settled)
        return masked(self.structure, batch, restrictions or Restrictions())

    def settle(self) -> None:
        """Keep the blocks of a structure that will learn no more, as each prediction needs them."""
        if has_cells(self.structure):
            self._settled = self.structure.blocks(), self.blocks()

    def truth(self, batch: Batch, Y: Sequence[Output]) -> Truth:
        for method, by in _IN_PLACE_OF.items():
            refuse_passed_over(self.structure, method, by)
        return truth_of(self.structure, batch, Y)

    def space(self, batch: Batch) -> Space:
        for matrix, starts in batch.rows:
            if sparse.issparse(matrix):
                check_indices(matrix, starts, 0)
        return Space(batch.blocks, batch.rows)

    def traits(self, batch: TrainingBatch) -> Traits:
        traits = self.structure.batch_traits(batch)
        if traits.polytope is not None or traits.markov_order is not None:
            advice = "that describes the old decoder, so override it too"
            refuse_passed_over(self.structure, "decode_batch", ["batch_traits"], advice)
        if implements(self.structure, "search_batch"):
            traits = traits._replace(markov_order=None)
        if implements(self.structure, "cell_losses", "forbidden_cells") and not isinstance(
            traits.polytope, CappedSimplex
        ):
            traits = traits._replace(polytope=None, least_loss=None)  # these know nothing of those tables
        return traits

    def searches_tables(self, batch: TrainingBatch) -> bool:
        """Say whether the search sees only the tables of the loss."""
        return has_any(batch.losses) or not implements(self.structure, "search_batch")

    def search(self, batch: TrainingBatch, weights: Floats, rescaling: str) -> Outputs:
        """Return each example's most violated output."""
        cells, losses, bounds = self.structure.search_batch(batch, weights, rescaling)
        if implements(self.structure, "search_batch"):
            batch.checked_cells(cells, "search_batch")
        if bounds is None and not self.structure.exact:
            bounds = np.full(len(batch), np.nan)
        return Outputs(cells, np.ascontiguousarray(losses, np.float64).reshape(len(batch)), bounds)

    def complete(self, batch: TrainingBatch, weights: Floats) -> CellVectors:
        """Return each example's best output among those that agree with its truth."""
        return batch.checked_cells(self.structure.complete_batch(batch, weights), "the decoder")

    def predict(self, batch: Batch, scorer: Scorer) -> Sequence[Output]:
        outputs = self._predict(batch, scorer)
        if REQUIRED not in batch.notes:
            return outputs
        alone = (dataclasses.replace(batch, examples=np.array([example])) for example in batch.examples)
        each = zip(alone, batch.each(batch.scores(scorer)), outputs)
        return [best_with_rows(self.structure, one, scores, y, self._predict) for one, scores, y in each]

    def _predict(self, batch: Batch, scorer: Scorer) -> Sequence[Output]:
        for method in ("decode", "output"):
            refuse_passed_over(self.structure, method, _IN_PLACE_OF[method])
        return self.structure.predict_batch(batch, scorer)

    def distribution(self, batch: Batch, scores: list[Floats]) -> Distribution:
        if REQUIRED in batch.notes:
            return WithRows(self.structure, batch, scores)
        return self.structure.output_distribution(batch, scores)

    @property
    def has_probabilities(self) -> bool:
        return implements(self.structure, "candidates", "output_distribution") and (
            not isinstance(self.structure, PartStructure) or self.structure.has_marginals
        )

    def has_quick_marginals(self, X: Sequence[Input]) -> bool:
        """Say whether marginals cost about what decoding does. Beside a decoder, the candidates may be endless."""
        if implements(self.structure, "output_distribution") or not implements(
            self.structure, "decode", "argmax", "decode_batch"
        ):
            return True
        return all(
            len(list(islice(self.structure.candidates(x), _FEW_CANDIDATES))) < _FEW_CANDIDATES for x in inputs_of(X)
        )

    def under_loss(self, batch: TrainingBatch, scores: list[Floats], loss_scale: float) -> tuple[list[Floats], float]:
        """Return one example's marginals and expected loss under `p ~ exp(score + loss_scale * loss)`."""
        (example,) = batch.examples.tolist()
        with about_example(example):
            if not implements(self.structure, "loss_augmented_marginals"):
                return self.distribution(batch, scores).under_loss(loss_scale)
            shapes = shapes_of(scores)
            x, y = batch.X[example], batch.Y[example]
            given, loss = self.structure.loss_augmented_marginals(x, y, scores, loss_scale)
            tables = [np.asarray(table, np.float64) for table in given]
            if shapes_of(tables) != shapes or not np.isfinite(loss + sum(map(np.sum, tables))):
                raise StructureError(
                    f"loss_augmented_marginals must return finite tables of shapes {shapes}, and a loss"
                )
        return tables, float(loss)

    def training_marginals(self, tables: list[Floats]) -> Any:
        return self.structure.training_marginals(tables[: len(self.structure.blocks())])

    def witnesses(self) -> dict[int, tuple[Output, Summary]]:
        """Return some outputs that the search has found, by which a later fit can tell that the code is the same."""
        return {}

    def confirms(self, batch: TrainingBatch, witnesses: Mapping[int, tuple[Output, Summary]]) -> bool:
        return True


class Recurrent(Decoder):
    """Runs a `DynamicProgram`, whose memory may grow much faster than its inputs."""

    def planned(self, X: Sequence[Input], first: int) -> int:
        """Trace the largest input, to refuse it now if it is too large. Inputs on demand are not read twice."""
        most = super().planned(X, first)
        if len_of(X) < 2 or isinstance(X, OnDemand):
            return most
        sizes = for_each(self.structure.size, range(first, first + len_of(X)), inputs_of(X))
        largest = int(np.argmax(list(map(_magnitude, sizes))))
        graph = self.structure.hypergraph(self.batch(X[largest : largest + 1], first + largest))
        return max(1, min(most, _ITEMS_PER_BATCH // graph.n_items))


def _magnitude(size: object) -> float:
    """Return the product of the numbers in a size."""
    if isinstance(size, tuple):
        return math.prod(map(_magnitude, size))
    return 1.0 + abs(float(size)) if isinstance(size, Real) else 1.0


class OneByOne(Decoder):
    """Runs a structure through its methods for one example. Scoring is still done by the batch."""

    _needs = ("candidates", "decode")

    def __init__(self, structure: Any) -> None:
        super().__init__(structure)
        self._in_use = threading.Lock()
        self._spares: list[Structure] = []
        self._last_wrong: dict[int, tuple[Sequence[Output], Outputs, int]] = {}

    def truth(self, batch: Batch, Y: Sequence[Output]) -> Truth:
        if not implements(self.structure, *self._needs):
            self.structure.candidates(batch.X[0])  # says what is missing now, and not at the first prediction
        truth = self._truth(batch, Y)
        if truth.ruled_out is None and not (
            has_any(truth.losses) and not implements(self.structure, "loss", "loss_on")
        ):
            for_each(partial(check_truth_costs_nothing, self.structure), range(len(Y)), batch.inputs(), Y)
        return truth

    def traits(self, batch: TrainingBatch) -> Traits:
        traits = PartStructure.batch_traits(self.structure, batch)
        return traits._replace(batch_size=min(traits.batch_size, 128), sweeps_per_pass=4)

    def searches_tables(self, batch: TrainingBatch) -> bool:
        has_own = implements(self.structure, "loss_augmented_decode") or lists_losses(self.structure)
        return has_any(batch.losses) and not has_own

    def search(self, batch: TrainingBatch, weights: Floats, rescaling: str) -> Outputs:
        examples = batch.examples.tolist()
        with self._lent() as structure:
            found, outputs = self._search(structure, batch, weights, rescaling)
            for j in np.flatnonzero(found.losses).tolist():
                self._last_wrong[examples[j]] = outputs, found, j
            if structure.exact:
                return found
            if rescaling != "margin":
                return found._replace(bounds=np.full(len(batch), np.nan))
            w = self._as_given(batch, weights)
            bounds = for_each(lambda i: structure.loss_augmented_bound(batch.X[i], batch.Y[i], w), examples, examples)
        return found._replace(bounds=np.array(bounds, np.float64))

    def complete(self, batch: TrainingBatch, weights: Floats) -> CellVectors:
        with self._lent() as structure:
            return _decode_each(structure, batch, batch.plus(batch.scores(weights), batch.completions or ()))[0]

    def _predict(self, batch: Batch, scorer: Scorer) -> Sequence[Output]:
        is_masked = any(map(has_any, batch.masks))

        def decode(x: Input, scores: list[Floats]) -> Output:
            if not is_masked:
                return structure.decode(x, scores)
            y = structure.decode(x, [table.copy() for table in scores])
            if total_of(structure, x, y, scores) is None:
                raise StructureError(f"no output is feasible: decode gave {y!r}, which has a forbidden cell")
            return y

        with self._lent() as structure:
            return for_each(decode, batch.numbers.tolist(), batch.inputs(), batch.each(batch.scores(scorer)))

    def witnesses(self) -> dict[int, tuple[Output, Summary]]:
        """Return each example's last wrong output. No hash sees the globals that a structure's methods read."""
        witnesses = {}
        for example, (outputs, ((starts, keys, coefs), losses, _), j) in self._last_wrong.items():
            mine = slice(starts[j], starts[j + 1])
            witnesses[example] = outputs[j], _summary(keys[mine], coefs[mine], losses[j])
        return witnesses

    def confirms(self, batch: TrainingBatch, witnesses: Mapping[int, tuple[Output, Summary]]) -> bool:
        """Say whether those outputs still have the same cells and losses."""
        for example, (y_hat, (checksum, loss)) in witnesses.items():
            now = self._summarise(dataclasses.replace(batch, examples=np.array([example])), y_hat)
            if now[0] != checksum or not math.isclose(now[1], loss):
                return False
        return True

    @contextlib.contextmanager
    def _lent(self) -> Iterator[Any]:
        """Lend the structure, or a copy while another thread has it: it may keep scratch arrays."""
        if self._in_use.acquire(blocking=False):
            try:
                yield self.structure
            finally:
                self._in_use.release()
            return
        try:
            spare = self._spares.pop()
        except IndexError:
            with self._in_use:
                spare = copy.deepcopy(self.structure)
        yield spare
        self._spares.append(spare)

    def _truth(self, batch: Batch, Y: Sequence[Output]) -> Truth:
        return super().truth(batch, Y)

    def _search(
        self, structure: Any, batch: TrainingBatch, weights: Floats, rescaling: str
    ) -> tuple[Outputs, Sequence[Output]]:
        if rescaling == "slack":
            return search_each(structure, batch, weights, structure.slack_rescaled_decode)
        if not self.searches_tables(batch):
            return search_each(structure, batch, weights, structure.loss_augmented_decode)
        cells, outputs = _decode_each(structure, batch, batch.plus(batch.scores(weights), batch.losses))
        return Outputs(cells, batch.loss_of(cells)), outputs

    def _summarise(self, one: TrainingBatch, y_hat: Output) -> Summary:
        cells, (example,) = batch_cells(self.structure, one, [y_hat]), one.examples
        if self.searches_tables(one):
            return _summary(cells.keys, cells.coefs, one.loss_of(cells)[0])
        return _summary(cells.keys, cells.coefs, self.structure.loss_on(one.X[example], one.Y[example], y_hat))

    def _as_given(self, batch: TrainingBatch, weights: Floats) -> Coef:
        return batch.space.to_coef(weights)


def _decode_each(structure: PartStructure, batch: Batch, scores: list[Floats]) -> tuple[CellVectors, Sequence[Output]]:
    outputs = for_each(structure.decode, batch.numbers.tolist(), batch.inputs(), batch.each(scores))
    return batch_cells(structure, batch, outputs), outputs


def _summary(keys: Ints, coefs: Floats, loss: float) -> Summary:
    return zlib.crc32(keys.tobytes() + coefs.tobytes()), float(loss)


class WholeVectors(OneByOne):
    """Runs a `Structure` through its joint features: one block with a constant row, where feature j is column j."""

    joint_features: JointFeatures
    _needs = ("candidates", "argmax")

    def __init__(self, structure: Structure, joint_features: JointFeatures) -> None:
        super().__init__(structure)
        self.joint_features = joint_features

    def blocks(self) -> list[Block]:
        return [Block("joint features", 1, self.joint_features)]

    def planned(self, X: Sequence[Input], first: int) -> int:
        return 16

    def learn(self, X: Sequence[Input], Y: Sequence[Output]) -> Batch:
        self.structure.initialize(X, Y)
        return self.batch(X)

    def grow(self, X: Sequence[Input], Y: Sequence[Output]) -> None:
        """Named joint features get their columns as they are met."""

    def batch(self, X: Sequence[Input], first: int = 0, restrictions: Restrictions | None = None) -> Batch:
        if restrictions is not None:
            restrictions.refuse(self.structure, *restrictions.given)
        examples = np.arange(len_of(X))
        return Batch(self.blocks(), X, [Rows(None, np.arange(len(examples) + 1))], examples, first)

    def space(self, batch: Batch) -> Space:
        return OpenSpace(self.joint_features, len(batch))

    def traits(self, batch: TrainingBatch) -> Traits:
        return Traits(
            batch_size=16,
            sweeps_per_pass=20,
            concurrent=self.joint_features.columns is None,  # a new name's column would depend on the threads' order
            rescales_slack=implements(self.structure, "candidates", "slack_rescaled_argmax"),
        )

    def _predict(self, batch: Batch, scorer: Scorer) -> Sequence[Output]:
        w = self.joint_features.as_given(scorer.coef())
        with self._lent() as structure:
            return for_each(lambda x: structure.argmax(x, w), batch.numbers.tolist(), batch.inputs())

    def distribution(self, batch: Batch, scores: list[Floats]) -> Distribution:
        batch.notes["joint features"] = self.joint_features
        return WholeDistribution(self.structure, batch, scores)

    def training_marginals(self, tables: list[Floats]) -> Any:
        if self.joint_features.columns is None:
            return tables[0][0]
        return {name: value for name, value in zip(self.joint_features.columns, tables[0][0].tolist()) if value}

    def _truth(self, batch: Batch, Y: Sequence[Output]) -> Truth:
        for method in ("cell_losses", "forbidden_cells", "ruled_out_cells"):
            refuse_override(self.structure, method, "it needs a PartStructure with no joint_feature or argmax")
        vectors = for_each(partial(self._phi, self.structure), range(len(Y)), batch.inputs(), Y)
        return Truth(CellVectors.stack(vectors), node_labels=lambda: [[y] for y in Y], flat=True)

    def _search(
        self, structure: Any, batch: TrainingBatch, weights: Floats, rescaling: str
    ) -> tuple[Outputs, Sequence[Output]]:
        decode = structure.loss_augmented_argmax if rescaling == "margin" else structure.slack_rescaled_argmax

        def search(example: int) -> tuple[Output, tuple[Ints, Floats], float]:
            x, y = batch.X[example], batch.Y[example]
            y_hat = decode(x, y, self.joint_features.as_given(weights))
            return y_hat, self._phi(structure, x, y_hat), checked_loss(structure, x, y, y_hat)

        examples = batch.examples.tolist()
        outputs, vectors, losses = zip(*for_each(search, examples, examples))
        return Outputs(CellVectors.stack(vectors), np.array(losses)), outputs

    def _summarise(self, one: TrainingBatch, y_hat: Output) -> Summary:
        x, y = one.X[one.examples[0]], one.Y[one.examples[0]]
        return _summary(*self._phi(self.structure, x, y_hat), self.structure.loss_on(x, y, y_hat))

    def _phi(self, structure: Structure, x: Input, y: Output) -> tuple[Ints, Floats]:
        columns, values = self.joint_features.index(structure.joint_feature(x, y))
        return pack(0, 0, columns), values

    def _as_given(self, batch: TrainingBatch, weights: Floats) -> Coef:
        return self.joint_features.as_given(weights)
