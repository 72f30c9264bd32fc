"""Which relations go with the root of a dependency tree, and which with its other words."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain, pairwise
from typing import NamedTuple, Self

import numpy as np

from structsvm.arrays import Array, Floats, offsets
from structsvm.training.data import Data
from structsvm.training.examples import Examples


class Roots(NamedTuple):
    #: The relations that a root has had, commonest first.
    relations: list[str]
    #: Those that other words have had too, as `Pred` may in a coordination. UD's `root` never counts.
    shared: list[str]

    @classmethod
    def of(cls, treebank: Data[Examples], earlier: Self | None = None) -> Self:
        counts = sum(treebank.gather(_count), Counter[tuple[str, bool]]())
        known = earlier or cls([], [])
        relations = list(
            dict.fromkeys([*known.relations, *(name for (name, is_root), _ in counts.most_common() if is_root)])
        )
        shared = [
            name for name in relations if name in known.shared or (counts[name, False] and name.lower() != "root")
        ]
        return cls(relations or ["root"], shared)

    def likeliest(self, names: list[str], scores: Floats, heads: Sequence[Sequence[int]]) -> list[list[str]]:
        """Return each word's best relation among those that it may have, given the (words, names) scores."""
        is_root = np.fromiter(chain.from_iterable(heads), np.int64) == 0
        of_others = [name for name in names if name not in self.relations or name in self.shared]
        flat = np.empty(len(is_root), object)
        flat[is_root] = _best_among(self.relations, names, scores[is_root], self.relations[0])
        flat[~is_root] = _best_among(of_others, names, scores[~is_root], "dep")
        return [flat[first:last].tolist() for first, last in pairwise(offsets(list(map(len, heads))).tolist())]


def _count(trees: Examples) -> Counter[tuple[str, bool]]:
    arcs = (arc for each in trees.Y for arc in zip(each.heads, each.relations))
    return Counter((name, head == 0) for head, name in arcs if name and head is not None)


def _best_among(allowed: list[str], names: list[str], scores: Floats, otherwise: str) -> Array | str:
    columns = [column for column, name in enumerate(names) if name in allowed]
    return np.array(names, object)[columns][scores[:, columns].argmax(axis=1)] if columns else otherwise
