"""The morphological analysis of a word whose part of speech is known."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from structsvm.arrays import Array, Floats, Input, Ints, Output, gather, offsets
from structsvm.compiled import compiled
from structsvm.core.batches import Batch, CellTable, Encoded, TrainingBatch, Traits, Truth
from structsvm.core.parameters import cached_unsaved
from structsvm.core.parts import PartStructure
from structsvm.docstrings import documented
from structsvm.features.encoder import Features
from structsvm.features.templates import Items, codes
from structsvm.pickling import public
from structsvm.structures.labels import LabelSet
from structsvm.terms import STRUCTURE
from structsvm.weights.axes import Names, Tally
from structsvm.weights.blocks import Block
from structsvm.weights.cells import CellVectors, pack
from structsvm.weights.scorers import Scorer

#: A word's tag, its XPOS and its FEATS.
Bundle = tuple[str, str, str]


class _Table(NamedTuple):
    """Bundle b has the columns `pieces[starts[b]:starts[b + 1]]`. Those of one tag are together."""

    starts: Ints
    pieces: Ints


@public("structsvm.structures")
@documented(methods=STRUCTURE)
class Bundles(PartStructure):
    """`y` is a `(tag, xpos, feats)` that training had. The inputs are `Items`, whose attribute `own_tag` is the tag.

    A bundle scores by its pieces, such as `Case=Nom`, so rare bundles learn from common ones. The loss is half the
    number of pieces that are wrong or missing.
    """

    bundles_: LabelSet
    prediction_batch_size = 4096

    def count_axes(self, X: Sequence[Input], Y: Sequence[Output]) -> Iterator[dict[str, Tally]]:
        yield {"bundles_": LabelSet.count(list(Y))}

    def blocks(self) -> Sequence[Block]:
        return [Block("pieces", Features(), Names.of(list(self._columns)))]

    def batch_features(self, X: Sequence[Input], first: int) -> Encoded:
        assert isinstance(X, Items)
        return Encoded([X], {"ranges": self._ranges(X.attribute("own_tag"))})

    def batch_truth(self, batch: Batch, Y: Sequence[Output]) -> Truth:
        true, (starts, pieces) = self.bundles_.encode(list(Y)), self._table
        losses = np.full((len(self.bundles_), len(self._columns)), 0.5)
        losses[np.repeat(np.arange(len(losses)), np.diff(starts)), pieces] = -0.5
        return Truth(self._cells(true), [CellTable(losses, true)])

    def batch_traits(self, batch: TrainingBatch) -> Traits:
        return super().batch_traits(batch)._replace(batch_size=1024, signature=[*self._table, batch.notes["ranges"]])

    def decode_batch(self, batch: Batch, scores: list[Floats]) -> CellVectors:
        return self._cells(self._best(batch, scores[0]))

    def predict_batch(self, batch: Batch, scorer: Scorer) -> Sequence[Output]:
        return list(map(self.bundles_.labels.__getitem__, self._best(batch, batch.scores(scorer)[0]).tolist()))

    def _best(self, batch: Batch, scores: Floats) -> Ints:
        best = np.empty(len(batch), np.int64)
        _find_best(scores, self._table, batch.notes["ranges"][batch.examples], best)
        return best

    def _cells(self, bundles: Ints) -> CellVectors:
        places, starts = gather(self._table.starts, bundles)
        return CellVectors(starts, pack(0, 0, self._table.pieces[places]), np.ones(len(places)))

    def _ranges(self, tags: Array) -> Ints:
        """Return the first bundle of each tag and the one after its last. A new tag may have any."""
        known, ranges = self._tags
        places = np.searchsorted(known, tags).clip(max=len(known) - 1)
        return np.where((known[places] == tags)[:, None], ranges[places], [0, len(self.bundles_)])

    @cached_unsaved
    def _tags(self) -> tuple[Array, Ints]:
        tags = codes([tag for tag, _, _ in self.bundles_.labels])
        known, firsts, sizes = np.unique(tags, return_index=True, return_counts=True)
        return known, np.column_stack([firsts, firsts + sizes])

    @cached_unsaved
    def _columns(self) -> dict[str, int]:
        names = sorted(set(chain.from_iterable(map(_pieces, self.bundles_.labels))))
        return {name: column for column, name in enumerate(names)}

    @cached_unsaved
    def _table(self) -> _Table:
        listed = [sorted(map(self._columns.__getitem__, _pieces(bundle))) for bundle in self.bundles_.labels]
        return _Table(offsets(list(map(len, listed))), np.fromiter(chain.from_iterable(listed), np.int64))


def _pieces(bundle: Bundle) -> set[str]:
    """A positional XPOS, as Czech has, takes too many values to be one piece, so each of its letters is one."""
    _, xpos, feats = bundle
    is_positional = len(xpos) > 6
    return {*feats.split("|"), *(map("xpos {}".format, enumerate(xpos)) if is_positional else [f"xpos {xpos}"])}


@compiled
def _find_best(scores: Floats, table: _Table, ranges: Ints, best: Ints) -> None:
    for word in range(len(best)):
        own, most = scores[word], -np.inf
        best[word] = ranges[word, 0]
        for bundle in range(ranges[word, 0], ranges[word, 1]):
            total = 0.0
            for k in range(table.starts[bundle], table.starts[bundle + 1]):
                total += own[table.pieces[k]]
            if total > most:
                most, best[word] = total, bundle
