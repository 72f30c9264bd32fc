"""Counting derivations exactly. The counts outgrow any machine integer, so this is not compiled."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from structsvm.arrays import Ints


class DerivationCounter:
    def __init__(self, binary: Ints, roots: Iterable[int]) -> None:
        """`binary` is (rules, 3): parent, left, right."""
        self.roots = list(roots)
        self.parents: dict[int, dict[int, list[int]]] = {}  # by left child, then right child
        for parent, left, right in binary.tolist():
            self.parents.setdefault(left, {}).setdefault(right, []).append(parent)

    def count(self, leaves: Sequence[Ints]) -> int:
        """`leaves` has, for each word, the symbol of each of its lexical rules."""
        cells: dict[tuple[int, int], dict[int, int]] = {}
        for end, symbols in enumerate(leaves, 1):
            cells[end - 1, end] = Counter(symbols.tolist())
            for start in range(end - 2, -1, -1):
                pairs: defaultdict[tuple[int, int], int] = defaultdict(int)
                for split in range(start + 1, end):
                    rights = cells[split, end]
                    for left, ways in cells[start, split].items() if rights else ():
                        for right in self.parents[left].keys() & rights.keys() if left in self.parents else ():
                            pairs[left, right] += ways * rights[right]
                cell = cells[start, end] = defaultdict(int)
                for (left, right), ways in pairs.items():
                    for parent in self.parents[left][right]:
                        cell[parent] += ways
        return sum(cells[0, len(leaves)].get(root, 0) for root in self.roots)
