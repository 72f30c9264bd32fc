"""Between cells and charts: the scores of a chart's parts, and the cells of a derivation."""

from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from structsvm.arrays import Floats, Ints
from structsvm.compiled import compiled
from structsvm.inference.cky import END, RULE, SPLIT, START, SYMBOL, ScoredSpans, row_of, span_row
from structsvm.inference.forest import ChartMarginals
from structsvm.parsing.candidates import Candidates
from structsvm.parsing.cnf import CNF
from structsvm.parsing.columns import Columns
from structsvm.parsing.featuriser import ANCHORS, CONSTANTS, LEAVES, OWN_ANCHORS, OWN_SPANS, POSTS, SPANS
from structsvm.parsing.induced import InducedCNF
from structsvm.weights.blocks import Block
from structsvm.weights.cells import COLUMN_BITS, ROW_BITS, cell_key

AT_START, AT_SPLIT, AT_END = range(3)


class Places(NamedTuple):
    """The columns of symbols, lexical rules, binary rules and their classes, for compiled code."""

    of_symbol: Ints
    of_leaf: Ints
    of_rule: Ints
    of_class: Ints
    n_labels: int
    lexical_at: int
    roots_at: int


class Scoring:
    """The constant block has a column for each binary rule, then each lexical rule, then each root."""

    def __init__(self, cnf: CNF, n_features: Sequence[int]) -> None:
        self.cnf, self.columns = cnf, Columns(cnf)
        labels, classes = self.columns.n_labels, self.columns.n_classes
        self._lexical_at, self._roots_at = len(cnf.binary), len(cnf.binary) + len(cnf.lexical_symbols)
        names = ("positions", "anchored rules", "spans", "words", "span_features", "rule_features", "rules")
        widths = (3 * labels, 3 * classes, labels, self.columns.n_leaves, labels, 3 * classes)
        self.blocks = [Block(*each) for each in zip(names, n_features, (*widths, self._roots_at + len(cnf.symbols)))]
        tables = self.columns.of_symbol, self.columns.leaf, self.columns.rules.column, self.columns.of_class
        self.places = Places(*tables, labels, self._lexical_at, self._roots_at)
        self._has_features = np.array(n_features) > 0
        self._not_root = np.where(cnf.root_weights > -np.inf, 0.0, -np.inf)

    def column_names(self) -> list[Any]:
        """Name each block's columns in words that hold for any treebank. A written grammar's have only numbers."""
        if not isinstance(cnf := self.cnf, InducedCNF):
            return [None] * len(self.blocks)
        symbols, labels = np.array(cnf.symbols, object), self.columns.label_names
        posts, anchored = (list(product(range(3), names)) for names in (labels, self.columns.class_names))
        rules = [*map(tuple, symbols[cnf.binary].tolist()), *zip(symbols[cnf.lexical_symbols]), *cnf.symbols]
        return [posts, anchored, labels, cnf.tags, labels, anchored, rules]

    def chart(self, candidates: Candidates, scores: Sequence[Floats]) -> tuple[ScoredSpans, Ints]:
        """Return the chart under the cells' scores, and each item's lexical rule."""
        columns, n_words = self.columns, len(candidates.may_start) - 1
        starts, symbols, lexical = candidates.items(self.cnf.lexical_symbols)
        rules, leaves, roots = self.split_constants(scores[CONSTANTS][0])
        posts = self._sum(scores, (POSTS,), n_words + 1).reshape(n_words + 1, 3, -1)
        anchored = self._sum(scores, (ANCHORS, OWN_ANCHORS), n_words + 1).reshape(n_words + 1, 3, -1).copy()
        add_splits(posts, columns.of_class, anchored)
        spans, words = self._sum(scores, (SPANS, OWN_SPANS), len(starts) - 1), self._sum(scores, (LEAVES,), n_words)
        items = np.empty(len(symbols))
        score_items(starts, symbols, lexical, columns.of_symbol, columns.leaf, posts, spans, words, leaves, items)
        return ScoredSpans.build(columns.rules, starts, symbols, items, roots, rules, anchored), lexical

    def split_constants(self, constants: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the scores of the binary rules, the lexical rules and the roots."""
        constants, lexical_at, roots_at = (
            np.require(constants, np.float64, ["C", "W"]),
            self._lexical_at,
            self._roots_at,
        )
        return constants[:lexical_at], constants[lexical_at:roots_at], constants[roots_at:] + self._not_root

    def cells(self, derivation: Ints) -> Ints:
        """Return the keys of a derivation's cells. Each has the coefficient 1."""
        keys = np.empty(1 + len(derivation) * (8 + 4 * self.columns.of_symbol.shape[1]), np.int64)
        keys = keys[: _write_cells(derivation, self.places, keys)]
        return keys[self._has_features[keys >> (COLUMN_BITS + ROW_BITS)]]

    def expected_cells(self, chart: ScoredSpans, lexical: Ints, found: ChartMarginals) -> list[Floats]:
        """Return each block's (rows, columns) table of marginals: the transpose of what `chart` does to scores."""
        columns, n_words, n_spans = self.columns, chart.n_words, len(chart.starts) - 1
        rows = np.repeat(np.arange(n_spans), np.diff(chart.starts))
        ends = np.repeat(np.arange(n_words + 1), np.arange(n_words + 1))
        starts = span_row(0, ends) - np.arange(n_spans)
        spans, posts = np.zeros((n_spans, columns.n_labels + 1)), np.zeros((n_words + 1, 3, columns.n_labels))
        np.add.at(spans, (rows[:, None], columns.of_symbol[chart.symbols]), found.items[:, None])
        spans, words, leaves = spans[:, :-1], np.zeros((n_words, columns.n_leaves)), np.flatnonzero(lexical >= 0)
        np.add.at(posts[:, AT_START], starts, spans)
        np.add.at(posts[:, AT_END], ends, spans)
        np.add.at(posts[:, AT_SPLIT].T, columns.of_class, found.anchored[:, AT_SPLIT].T)
        np.add.at(words, (starts[rows[leaves]], columns.leaf[lexical[leaves]]), found.items[leaves])
        by_rule = np.bincount(lexical[leaves], found.items[leaves], len(columns.leaf))
        anchored, constants = found.anchored.reshape(n_words + 1, -1), np.r_[found.rules, by_rule, found.roots]
        tables = posts.reshape(n_words + 1, -1), anchored, spans, words, spans, anchored, constants[None]
        return [table if block.n_features else table[:0] for table, block in zip(tables, self.blocks)]

    def _sum(self, scores: Sequence[Floats], blocks: tuple[int, ...], n_rows: int) -> Floats:
        shape = (n_rows, self.blocks[blocks[0]].n_columns)
        tables = [scores[block] for block in blocks if self.blocks[block].n_features]
        if any(table.shape != shape for table in tables):
            raise ValueError(f"block {self.blocks[blocks[0]].name!r} needs scores of shape {shape}")
        return np.ascontiguousarray(sum(tables[1:], tables[0]), np.float64) if tables else np.zeros(shape)


@compiled
def add_splits(posts: Floats, of_class: Ints, anchored: Floats) -> None:
    for position in range(len(posts)):
        for column in range(len(of_class)):
            anchored[position, AT_SPLIT, column] += posts[position, AT_SPLIT, of_class[column]]


@compiled
def _write_cells(nodes: Ints, places: Places, keys: Ints) -> int:
    """Write the cells of every block, whether or not it has features. Return their number."""
    n_labels, n_classes = places.n_labels, len(places.of_class)
    keys[0], size = cell_key(CONSTANTS, 0, places.roots_at + nodes[0, SYMBOL]), 1
    for node in range(len(nodes)):
        start, split, end, rule = nodes[node, START], nodes[node, SPLIT], nodes[node, END], nodes[node, RULE]
        for depth in range(places.of_symbol.shape[1]):
            label = places.of_symbol[nodes[node, SYMBOL], depth]
            if label >= 0:
                keys[size] = cell_key(POSTS, start, AT_START * n_labels + label)
                keys[size + 1] = cell_key(POSTS, end, AT_END * n_labels + label)
                keys[size + 2] = cell_key(SPANS, row_of(start, end), label)
                keys[size + 3] = cell_key(OWN_SPANS, row_of(start, end), label)
                size += 4
        if end - start == 1:
            keys[size] = cell_key(LEAVES, start, places.of_leaf[rule])
            keys[size + 1] = cell_key(CONSTANTS, 0, places.lexical_at + rule)
            size += 2
            continue
        column = places.of_rule[rule]
        keys[size] = cell_key(POSTS, split, AT_SPLIT * n_labels + places.of_class[column])
        keys[size + 1] = cell_key(CONSTANTS, 0, rule)
        size += 2
        for anchor in (START, SPLIT, END):  # these are also AT_START, AT_SPLIT and AT_END
            keys[size] = cell_key(ANCHORS, nodes[node, anchor], anchor * n_classes + column)
            keys[size + 1] = cell_key(OWN_ANCHORS, nodes[node, anchor], anchor * n_classes + column)
            size += 2
    return size


@compiled
def score_items(
    starts: Ints,
    symbols: Ints,
    lexical: Ints,
    of_symbol: Ints,
    leaf_columns: Ints,
    posts: Floats,
    spans: Floats,
    words: Floats,
    leaves: Floats,
    items: Floats,
) -> None:
    for end in range(1, len(posts)):
        for start in range(end):
            row = row_of(start, end)
            for item in range(starts[row], starts[row + 1]):
                rule = lexical[item]
                score = leaves[rule] + words[start, leaf_columns[rule]] if rule >= 0 else 0.0
                for depth in range(of_symbol.shape[1]):
                    label = of_symbol[symbols[item], depth]
                    if label < 0:
                        break
                    score += spans[row, label] + posts[start, AT_START, label] + posts[end, AT_END, label]
                items[item] = score
