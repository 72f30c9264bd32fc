"""Which columns of weights a grammar's symbols and rules use.

Symbols share columns: `S+VP` scores as an S and as a VP. Rules share them too: those that differ only in
their tags, or in the hidden middle of a chain, form a class. That keeps the tables small, and lets rare
symbols and rules learn from common ones. Each rule still has a weight of its own.

A written grammar keeps its unary chains in its rules, not in its symbols. So there it is the rules that
differ in their chains that must have different columns.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from structsvm.arrays import Ints
from structsvm.inference.cky import Rules
from structsvm.parsing.cnf import CNF
from structsvm.parsing.induced import InducedCNF

_MIN_CLASS_COUNT = 10  # rules of a rarer class share one with the same parent


class Columns:
    def __init__(self, cnf: CNF) -> None:
        if isinstance(cnf, InducedCNF):
            labels, classes = _phrase_labels(cnf), _shared_classes(cnf)
            self.leaf: Ints = cnf.lexical_tags
        else:
            labels = [(symbol,) for symbol in cnf.symbols]
            chains = [cnf.binary_labels(rule) or labels[parent] for rule, parent in enumerate(cnf.binary[:, 0])]
            classes = [(chain[-1], chain, *triple) for chain, triple in zip(chains, cnf.binary.tolist())]
            self.leaf = _ids([(symbol, cnf.lexical_labels(rule)) for rule, symbol in enumerate(cnf.lexical_symbols)])
        label_ids = _numbered([label for chain in labels for label in chain] + [key[0] for key in classes] + [""])
        class_ids = _numbered(classes or [("",)])
        self.label_names, self.class_names = list(label_ids), list(class_ids)
        self.n_labels, self.n_classes, self.n_leaves = len(label_ids), len(class_ids), int(self.leaf.max()) + 1
        #: (symbols, most labels): the label columns of each symbol, then -1.
        self.of_symbol = np.full((len(labels), max(1, *map(len, labels))), -1)
        for row, chain in zip(self.of_symbol, labels):
            row[: len(chain)] = [label_ids[label] for label in chain]
        #: The label column of the node whose children each class of rules splits.
        self.of_class = np.array([label_ids[key[0]] for key in class_ids])  # type: ignore[index]
        self.rules = Rules.build(cnf.binary, len(cnf.symbols), _ids(classes))
        #: (classes, 2): the symbol and the unary chain of each. None where symbols name their chains.
        self.chain_of_class: Ints | None = None
        if not isinstance(cnf, InducedCNF):
            self.chain_of_class = np.zeros((self.n_classes, 2), np.int64)
            self.chain_of_class[self.rules.column] = np.column_stack([cnf.binary[:, 0], _ids(chains)])


def _numbered(keys: Iterable[Hashable]) -> dict[Hashable, int]:
    return {key: index for index, key in enumerate(dict.fromkeys(keys))}


def _ids(keys: Sequence[Hashable]) -> Ints:
    numbers = _numbered(keys)
    return np.array([numbers[key] for key in keys], np.int64)


def _phrase_labels(cnf: InducedCNF) -> list[tuple[str, ...]]:
    """Return each symbol's labels, top down, without a tag."""
    phrases = set(cnf.binary[:, 0].tolist())
    return [
        (labels or (f"@{part_of}",)) if symbol in phrases else labels[:-1]
        for symbol, (labels, part_of) in enumerate(cnf.meanings)
    ]


def _shared_classes(cnf: InducedCNF) -> list[tuple[Hashable, ...]]:
    labels = _phrase_labels(cnf)
    keys = [(labels[parent][-1], labels[left][:1], labels[right][:1]) for parent, left, right in cnf.binary.tolist()]
    counts: Counter[Hashable] = Counter()
    for key, count in zip(keys, cnf.binary_counts.tolist()):
        counts[key] += count
    return [key if counts[key] >= _MIN_CLASS_COUNT else key[:1] for key in keys]
