"""The chain of a `Transducer`, which labels each symbol of a string with the symbols that it becomes."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import chain
from typing import Self

import numpy as np

from structsvm.arrays import Floats, Input
from structsvm.core.batches import Batch, CellTable, Encoded, Tables
from structsvm.core.distribution import ratio
from structsvm.core.parameters import cached_unsaved
from structsvm.core.restrictions import Restrictions
from structsvm.features.name_templates import NameTemplates, Templated
from structsvm.features.symbols import spelled, symbol_templates, vowels_of
from structsvm.inference.alignment import Chunk
from structsvm.pickling import public
from structsvm.structures.chain import Chain, Paths


@public("structsvm.structures")
class Rewriting(Chain):
    """`x` is a list of symbols, and `y` has a tuple of symbols for each, which may be empty.

    Parameters
    ----------
    choices : list of pairs
        Each symbol, with the list of the tuples that it may become. Any other symbol becomes the empty one.
    vowels : list of str
        The names of the symbols that the features count as vowels.
    """

    def __init__(self, choices: Sequence[tuple[Hashable, list[Chunk]]] = (), vowels: Sequence[str] = ()) -> None:
        super().__init__(list(dict.fromkeys(chain([()], *(chunks for _, chunks in choices)))))
        self.choices = choices
        self.vowels = vowels

    @classmethod
    def of(cls, X: Sequence[Sequence[Hashable]], Y: Sequence[Sequence[Chunk]]) -> Self:
        """Let each symbol become what it does in some aligned strings."""
        choices = defaultdict[Hashable, list[Chunk]](list)
        for symbol, chunk in dict.fromkeys(chain.from_iterable(map(zip, X, Y))):
            choices[symbol].append(chunk)
        return cls(list(choices.items()), vowels_of([list(map(spelled, x)) for x in X]))

    @cached_unsaved
    def symbol_numbers(self) -> dict[Hashable, int]:
        return {symbol: number for number, (symbol, _) in enumerate(self.choices)}

    def batch_features(self, X: Sequence[Input], first: int) -> Encoded:
        names = [list(map(spelled, x)) for x in X]
        return super().batch_features(Templated(self._templates, names, _as_tokens), first)

    def batch_masks(self, batch: Batch, restrictions: Restrictions) -> list[Tables]:
        numbers, unseen = self.symbol_numbers, len(self.choices)
        which = np.array([numbers.get(symbol, unseen) for x in batch.inputs() for symbol in x], np.int64)
        return [[CellTable(self._masks, which)], *super().batch_masks(batch, restrictions)]

    def output_distribution(self, batch: Batch, scores: list[Floats]) -> "Rewritings":
        return Rewritings(self, batch, scores)

    @cached_unsaved
    def _templates(self) -> NameTemplates:
        return symbol_templates(self.vowels)

    @cached_unsaved
    def _masks(self) -> Floats:
        masks = np.full((len(self.choices) + 1, len(self.label_set_)), -np.inf)
        for mask, (_, chunks) in zip(masks, self.choices):
            mask[self.label_set_.encode(chunks)] = 0.0
        masks[-1, self.label_set_.columns[()]] = 0.0
        return masks


class Rewritings(Paths):
    """The rewritings of one string, of which several may join into the same output."""

    def probability_of_joined(self, output: Chunk) -> float:
        """Sum over all the ways to cut an output into a chunk for each symbol."""
        nodes, transitions = self.structure.trellis(self.batch, self.scores)
        chunks = self.structure.label_set_.labels
        sums = {(0, -1): 0.0}  # by the symbols written so far, and the last chunk
        for scores in nodes:
            later = defaultdict[tuple[int, int], float](lambda: -np.inf)
            for column in np.flatnonzero(scores > -np.inf).tolist():
                for (start, last), total in sums.items():
                    if output[start : (end := start + len(chunks[column]))] == chunks[column]:
                        step = scores[column] + (transitions[last, column] if last >= 0 else 0.0)
                        later[end, column] = np.logaddexp(later[end, column], total + step)
            sums = later
        whole = [total for (end, _), total in sums.items() if end == len(output)]
        return ratio(np.logaddexp.reduce(whole), self.log_partition()) if whole else 0.0


def _as_tokens(names: list[str], example: int) -> list[tuple[str, ...]]:
    return [(name,) for name in names]
