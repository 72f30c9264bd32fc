"""The batch contract for structures that decode one example at a time."""

import contextlib
import copy
import threading
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from structsvm.arrays import Floats, Ints, len_of
from structsvm.core.batches import Batch, Encoded, Outputs, Tables, TrainingBatch, Traits, map_batches
from structsvm.core.encoding import cells_of, for_each, inputs_of, packed_cells
from structsvm.core.growth import Renumbering
from structsvm.core.parameters import equal
from structsvm.core.parts import PartStructure, check_decodes, is_bypassed, search_each, takes_partial
from structsvm.core.restrictions import Restrictions
from structsvm.core.structure import (
    Structure,
    StructureError,
    about_example,
    check_truth_costs_nothing,
    checked_loss,
    overrides,
)
from structsvm.core.whole_vectors import JointFeatures
from structsvm.weights.cells import CellVectors, pack
from structsvm.weights.space import Block, Rows

_WHOLE_METHODS = ("joint_feature", "argmax", "loss_augmented_argmax", "slack_rescaled_argmax")


def adapted(structure: Structure, features: JointFeatures | None = None) -> PartStructure:
    """Return the structure itself if its batch methods honour all that it overrides, or else an adapter."""
    if not isinstance(structure, Structure):
        hint = ", not the class itself" if isinstance(structure, type) else f", got {structure!r}"
        raise TypeError(f"structure must be an instance of structsvm.Structure, such as Chain(){hint}")
    if not isinstance(structure, PartStructure) or overrides(structure, PartStructure, *_WHOLE_METHODS):
        return WholeVectors(structure, JointFeatures() if features is None else features)
    check_decodes(structure)
    batched = overrides(structure, PartStructure, "decode_batch", "search_batch") and not is_bypassed(structure)
    return structure if batched else OneByOne(structure)


def unwrapped(own: PartStructure) -> Any:
    """Undo `adapted`."""
    return own.structure if isinstance(own, Adapter) else own


def joint_features(own: PartStructure) -> JointFeatures | None:
    return own.features if isinstance(own, WholeVectors) else None


def carried_weights(old: PartStructure, coef: Floats, new: PartStructure) -> Floats | None:
    """Return the weights of an earlier fit as a start for a new one; None if they do not line up."""
    before, now = joint_features(old), joint_features(new)
    if before and now and before.columns is not None and now.columns is not None:
        return now.dense(*now.index(dict(zip(before.columns, coef.tolist()))))
    shapes = [[tuple(block[1:]) for block in each.sized_blocks()] for each in (old, new)]
    if shapes[0] == shapes[1] and equal(old.weights_meaning(), new.weights_meaning()):
        return coef
    return None if (found := renumbering(old, new)) is None else found.weights(coef)


def renumbering(old: PartStructure, new: PartStructure) -> Renumbering | None:
    return None if joint_features(old) or joint_features(new) else Renumbering.between(unwrapped(old), unwrapped(new))


class Adapter(PartStructure):
    """Calls a structure's methods for one example at a time."""

    def __init__(self, structure: Any) -> None:
        self.structure, self.exact = structure, bool(structure.exact)
        self._in_use, self._spares = threading.Lock(), list[Any]()
        self._last_wrong: dict[int, tuple[Sequence[Any], Outputs, int]] = {}

    def search_batch(self, batch: TrainingBatch, weights: Floats, rescaling: str) -> Outputs:
        with self._own() as structure:
            found, outputs = self._search(structure, batch, weights, rescaling)
            examples = batch.examples.tolist()
            self._last_wrong.update((examples[j], (outputs, found, j)) for j in np.flatnonzero(found.losses).tolist())
            if self.exact or rescaling != "margin":
                return found if self.exact else found._replace(bounds=np.full(len(batch), np.nan))
            w = self._as_given(batch, weights)
            bounds = for_each(lambda i: structure.loss_augmented_bound(batch.X[i], batch.Y[i], w), examples, examples)
        return found._replace(bounds=np.array(bounds, np.float64))

    def witnesses(self) -> dict[int, tuple[Any, tuple[int, float]]]:
        """Return each example's last wrong output, with a checksum of its cells, and its loss."""
        witnesses = {}
        for example, (outputs, ((starts, keys, coefs), losses, _), j) in self._last_wrong.items():
            mine = slice(starts[j], starts[j + 1])
            witnesses[example] = outputs[j], _summary(keys[mine], coefs[mine], losses[j])
        return witnesses

    def confirms(self, batch: TrainingBatch, witnesses: dict[int, Any]) -> bool:
        """Say whether those outputs still have the same cells and losses. No hash sees the globals that they read."""
        return all(
            _summary(*self._vector(batch, i, y_hat), self.structure.loss_on(batch.X[i], batch.Y[i], y_hat)) == summary
            for i, (y_hat, summary) in witnesses.items()
        )

    def _check_truth(self, X: Sequence[Any], Y: Sequence[Any]) -> None:
        for_each(lambda x, y: check_truth_costs_nothing(self.structure, x, y), range(len(Y)), inputs_of(X), Y)

    @contextlib.contextmanager
    def _own(self) -> Iterator[Any]:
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

    def _search(self, structure: Any, batch: TrainingBatch, weights: Floats, rescaling: str) -> tuple[Outputs, Any]:
        raise NotImplementedError

    def _vector(self, batch: TrainingBatch, example: int, y: Any) -> tuple[Ints, Floats]:
        raise NotImplementedError

    def _as_given(self, batch: TrainingBatch, weights: Floats) -> Any:
        return batch.space.to_coef(weights)


class OneByOne(Adapter):
    """Runs a `PartStructure` through its `decode`. Scoring and the solver's work are still done by the batch."""

    _search = staticmethod(search_each)

    def sized_blocks(self) -> list[Block]:
        return self.structure.sized_blocks()

    def encode_batch(self, X: Sequence[Any], Y: Any = None, *, learn: bool = False, first: int = 0) -> Encoded:
        if learn and not overrides(self.structure, PartStructure, "candidates", "decode", "decode_batch"):
            self.structure.candidates(X[0])  # says what is missing now, and not at the first prediction
        kind = PartStructure if is_bypassed(self.structure) else type(self.structure)
        encoded = kind.encode_batch(self.structure, X, Y, learn=learn, first=first)
        if Y is not None and not takes_partial(self.structure):
            self._check_truth(X, Y)
        return encoded

    def batch_completions(self, batch: TrainingBatch) -> Tables | None:
        return (PartStructure if is_bypassed(self.structure) else type(self.structure)).batch_completions(
            self.structure, batch
        )

    def complete_batch(self, batch: TrainingBatch, weights: Floats) -> CellVectors:
        examples, scores = batch.examples.tolist(), batch.plus(batch.scores(weights), batch.completions or ())
        with self._own() as structure:
            outputs = for_each(structure.decode, examples, inputs_of(batch.X, examples), batch.each(scores))
        return CellVectors.stack([self._vector(batch, *pair) for pair in zip(examples, outputs)])

    def masked(self, batch: Batch, restrictions: Restrictions | None = None) -> Batch:
        return self.structure.masked(batch, restrictions)

    def batch_traits(self, batch: TrainingBatch) -> Traits:
        traits = PartStructure.batch_traits(self.structure, batch)
        return traits._replace(
            batch_size=min(traits.batch_size, 128),
            sweeps_per_pass=4,
            has_marginals=overrides(self.structure, PartStructure, "candidates", "loss_augmented_marginals"),
        )

    def search_marginals(
        self, batch: TrainingBatch, scores: list[Floats], loss_scale: float
    ) -> tuple[list[Floats], float]:
        (example,), shapes = batch.examples.tolist(), [table.shape for table in scores]
        with about_example(example):
            tables, loss = self.structure.loss_augmented_marginals(
                batch.X[example], batch.Y[example], scores, loss_scale
            )
            tables = [np.asarray(table, np.float64) for table in tables]
            if [table.shape for table in tables] != shapes or not np.isfinite(loss + sum(map(np.sum, tables))):
                raise StructureError(
                    f"loss_augmented_marginals must return finite tables of shapes {shapes}, and a loss"
                )
        return tables, float(loss)

    def predict_batch(self, batch: Batch, w: Any) -> list[Any]:
        masked = any(table is not None for tables in batch.masks for table in tables)

        def decode(x: Any, scores: list[Floats]) -> Any:
            forbidden = [table == -np.inf for table in scores] if masked else []
            y = structure.decode(x, scores)
            for block, row, column, coef in cells_of(structure, x, y, [t.shape for t in forbidden]) if masked else ():
                if coef and forbidden[block][row, column]:
                    raise StructureError(f"no output is feasible: decode gave {y!r}, which has a forbidden cell")
            return y

        with self._own() as structure:
            return for_each(decode, batch.numbers.tolist(), inputs_of(batch.X), batch.each(batch.scores(w)))

    def prediction_score(self, X: Sequence[Any], Y: Sequence[Any], predicted: Any, sample_weight: Floats) -> float:
        return self.structure.prediction_score(X, Y, predicted, sample_weight)

    def weights_meaning(self) -> Any:
        return self.structure.weights_meaning()

    def _vector(self, batch: TrainingBatch, example: int, y: Any) -> tuple[Ints, Floats]:
        n_rows, widths = zip(*batch.space.shapes(example))
        return packed_cells([list(self.structure.cells(batch.X[example], y))], [y], np.array([n_rows]), widths)[1:]


class WholeVectors(Adapter):
    """Runs a `Structure` through its joint features: one block with a constant row, where feature j is column j."""

    def __init__(self, structure: Structure, features: JointFeatures) -> None:
        super().__init__(structure)
        self.features = features

    def blocks(self) -> Sequence[Block]:
        return [Block("joint features", 1, len(self.features))]

    def encode_batch(self, X: Sequence[Any], Y: Any = None, *, learn: bool = False, first: int = 0) -> Encoded:
        if learn:
            if not overrides(self.structure, Structure, "candidates", "argmax"):
                self.structure.candidates(X[0])  # says what is missing now, and not at the first prediction
            self.structure.initialize(X, Y)
        truth = for_each(lambda x, y: self._phi(self.structure, x, y), range(len(Y)), inputs_of(X), Y)
        self._check_truth(X, Y)
        return Encoded([Rows(None, np.arange(len(Y) + 1))], CellVectors.stack(truth))

    def batch_traits(self, batch: TrainingBatch) -> Traits:
        return Traits(
            batch_size=16,
            sweeps_per_pass=20,
            concurrent=self.features.columns is None,  # a new name's column would depend on the threads' order
            rescales_slack=overrides(self.structure, Structure, "candidates", "slack_rescaled_argmax"),
        )

    def predict_all(self, X: Sequence[Any], w: Any, n_jobs: int, restrictions: Restrictions) -> list[Any]:
        restrictions.refuse(self.structure, *restrictions.given)
        weights = self.features.as_given(w)

        def predict(first: int, last: int) -> list[Any]:
            with self._own() as structure:
                return for_each(lambda i: structure.argmax(X[i], weights), range(first, last), range(first, last))

        return [y for batch in map_batches(predict, len_of(X), 16, n_jobs) for y in batch]

    def loss_on(self, x: Any, y: Any, y_hat: Any) -> float:
        return self.structure.loss_on(x, y, y_hat)

    def training_marginals(self, tables: list[Floats]) -> Any:
        if self.features.columns is None:
            return tables[0][0]
        return {name: value for name, value in zip(self.features.columns, tables[0][0].tolist()) if value}

    def _search(self, structure: Any, batch: TrainingBatch, weights: Floats, rescaling: str) -> tuple[Outputs, Any]:
        decode = structure.loss_augmented_argmax if rescaling == "margin" else structure.slack_rescaled_argmax

        def search(example: int) -> tuple[Any, tuple[Ints, Floats], float]:
            x, y = batch.X[example], batch.Y[example]
            y_hat = decode(x, y, self.features.as_given(weights))
            return y_hat, self._phi(structure, x, y_hat), checked_loss(structure, x, y, y_hat)

        outputs, vectors, losses = zip(*for_each(search, examples := batch.examples.tolist(), examples))
        return Outputs(CellVectors.stack(vectors), np.array(losses)), outputs

    def _phi(self, structure: Structure, x: Any, y: Any) -> tuple[Ints, Floats]:
        columns, values = self.features.index(structure.joint_feature(x, y))
        return pack(0, 0, columns), values

    def _vector(self, batch: TrainingBatch, example: int, y: Any) -> tuple[Ints, Floats]:
        return self._phi(self.structure, batch.X[example], y)

    def _as_given(self, batch: TrainingBatch, weights: Floats) -> Any:
        return self.features.as_given(weights)


def _summary(keys: Ints, coefs: Floats, loss: float) -> tuple[int, float]:
    return zlib.crc32(keys.tobytes() + coefs.tobytes()), float(loss)
