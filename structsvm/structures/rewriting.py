"""The chain of a `Transducer`, which labels each symbol of a string with the symbols that it becomes."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from itertools import chain, count
from typing import Self, cast

import numpy as np

from structsvm.arrays import Floats, Input, Ints, offsets
from structsvm.core.batches import Batch, CellTable, Encoded, Tables
from structsvm.core.parameters import cached_unsaved
from structsvm.core.restrictions import Restrictions
from structsvm.docstrings import documented
from structsvm.features.name_templates import NameTemplates, Templated
from structsvm.features.symbols import spelled, symbol_templates, vowels_of
from structsvm.inference.alignment import Chunk
from structsvm.inference.trigrams import EDGE, MOST_UNITS, Trigrams, counted
from structsvm.pickling import public
from structsvm.structures.chain import Chain
from structsvm.structures.lattice import Lattice
from structsvm.terms import STRUCTURE
from structsvm.weights.scorers import Scorer

_UNSEEN = EDGE + 1  # the unit of any symbol that training never had


@public("structsvm.structures")
@documented(methods=STRUCTURE)
class Rewriting(Chain):
    """`x` is a list of symbols, and `y` has a tuple of symbols for each, which may be empty.

    Parameters
    ----------
    choices : list of pairs
        Each symbol, with the list of the tuples that it may become. Any other symbol becomes the empty one.
    vowels : list of str
        The names of the symbols that the features count as vowels.
    counts : array
        The trigrams of the symbols with their tuples, and how often training had each.
    """

    def __init__(
        self,
        choices: Sequence[tuple[Hashable, list[Chunk]]] = (),
        vowels: Sequence[str] = (),
        counts: Ints | None = None,
    ) -> None:
        super().__init__(list(dict.fromkeys(chain([()], *(chunks for _, chunks in choices)))))
        self.choices = choices
        self.vowels = vowels
        self.counts = counts

    @classmethod
    def of(cls, X: Sequence[Sequence[Hashable]], Y: Sequence[Sequence[Chunk]]) -> Self:
        """Let each symbol become what it does in some aligned strings."""
        choices = defaultdict[Hashable, list[Chunk]](list)
        for symbol, chunk in dict.fromkeys(chain.from_iterable(map(zip, X, Y))):
            choices[symbol].append(chunk)
        structure = cls(list(choices.items()), vowels_of([list(map(spelled, x)) for x in X]))
        structure.counts = structure._counted(X, Y)
        return structure

    @cached_unsaved
    def symbol_numbers(self) -> dict[Hashable, int]:
        return {symbol: number for number, (symbol, _) in enumerate(self.choices)}

    def batch_features(self, X: Sequence[Input], first: int) -> Encoded:
        names = [list(map(spelled, x)) for x in X]
        return super().batch_features(Templated(self._templates, names, _as_tokens), first)

    def batch_masks(self, batch: Batch, restrictions: Restrictions) -> list[Tables]:
        return [[CellTable(self._masks, self._numbered(batch.inputs()))], *super().batch_masks(batch, restrictions)]

    def lattice(self, batch: Batch, scorer: Scorer, trigrams: Trigrams | None = None) -> Lattice:
        trellis, units = self.trellis(batch, batch.scores(scorer)), self._units[self._numbered(batch.inputs())]
        return Lattice.of(trellis, batch.starts(0), units, trigrams or self._trigrams, self.label_set_.labels)

    def trigrams_without(self, X: Sequence[Sequence[Hashable]], Y: Sequence[Sequence[Chunk]]) -> Trigrams:
        """Return the trigrams as they would be without some of the training pairs."""
        return Trigrams.of(cast(Ints, self.counts), self._counted(X, Y))

    def _counted(self, X: Sequence[Sequence[Hashable]], Y: Sequence[Sequence[Chunk]]) -> Ints:
        units = [self._unit_numbers[pair] for pair in chain.from_iterable(map(zip, X, Y))]
        return counted(np.array(units, np.int64), offsets(list(map(len, X))))

    def _numbered(self, X: Iterable[Sequence[Hashable]]) -> Ints:
        numbers, unseen = self.symbol_numbers, len(self.choices)
        return np.array([numbers.get(symbol, unseen) for x in X for symbol in x], np.int64)

    @cached_unsaved
    def _templates(self) -> NameTemplates:
        return symbol_templates(self.vowels)

    @cached_unsaved
    def _trigrams(self) -> Trigrams:
        return Trigrams.of(cast(Ints, self.counts))

    @cached_unsaved
    def _unit_numbers(self) -> dict[tuple[Hashable, Chunk], int]:
        pairs = [(symbol, chunk) for symbol, chunks in self.choices for chunk in chunks]
        if len(pairs) + _UNSEEN >= MOST_UNITS:
            raise ValueError(f"the pairs rewrite their symbols in {len(pairs):,} ways, which is too many to learn")
        return dict(zip(pairs, count(_UNSEEN + 1)))

    @cached_unsaved
    def _units(self) -> Ints:
        """The unit of each symbol with each chunk, or `EDGE` if it may not have that chunk."""
        units, columns = np.full((len(self.choices) + 1, len(self.label_set_)), EDGE), self.label_set_.columns
        for (symbol, chunk), unit in self._unit_numbers.items():
            units[self.symbol_numbers[symbol], columns[chunk]] = unit
        units[-1, columns[()]] = _UNSEEN
        return units

    @cached_unsaved
    def _masks(self) -> Floats:
        return np.where(self._units == EDGE, -np.inf, 0.0)


def _as_tokens(names: list[str], example: int) -> list[tuple[str, ...]]:
    return [(name,) for name in names]
