"""The chart of a sentence under a grammar in Chomsky normal form, and CKY over it.

An item is a symbol over a span. A derivation scores

    its items' scores  +  the root's score  +  for each rule r at (start, split, end):
    rules[r] + at_start[start, c] + at_split[c, split] + at_end[end, c],    c = column[r]

Only listed items can be used, so a pruned chart is a short list. Most rules cannot apply at a given span.
Bit sets over the rules find those that can: the parent has an item here, the left child was built from
this start, and the right child up to this end.
"""

from typing import Any, NamedTuple

import numpy as np

from structsvm.arrays import Array, Floats, Ints
from structsvm.compiled import compiled, inlined, trailing_zeros
from structsvm.inference.simd import LANES, max_of_sums

# The columns of a derivation, which has a row per node, parents first and left before right.
# For a leaf, RULE is the item's index in the chart and SPLIT is its start.
START, SPLIT, END, SYMBOL, RULE = range(5)
# The first axis of the tables that are kept both by a span's start and by its end.
LEFT, RIGHT = range(2)
SHORT = 80  # positions that one compiled call may take


class Rules(NamedTuple):
    """The binary rules. The same three symbols may occur in several."""

    parent: Ints
    left: Ints
    right: Ints
    column: Ints
    by_parent: Array  # (symbols, words of 64 rules)
    by_child: Array  # (2, symbols, words)
    by_split: Array  # (3, words): the rules whose split follows the first word, precedes the last, or is free

    @classmethod
    def build(cls, triples: Ints, n_symbols: int, columns: Ints | None = None) -> "Rules":
        if triples.size and not 0 <= triples.min() <= triples.max() < n_symbols:
            raise ValueError(f"a rule names a symbol outside the grammar's {n_symbols}")
        parent, left, right = (np.array(triples[:, k], np.int64) for k in range(3))
        rule = np.arange(len(parent))
        sets = np.zeros((3, n_symbols, len(rule) // 64 + 1), np.uint64)
        for table, symbols in zip(sets, (parent, left, right)):
            np.bitwise_or.at(table, (symbols, rule // 64), np.uint64(1) << (rule % 64).astype(np.uint64))
        kinds, by_split = (
            np.select([~np.isin(left, parent), ~np.isin(right, parent)], [0, 1], 2),
            np.zeros((3, sets.shape[2]), np.uint64),
        )
        np.bitwise_or.at(by_split, (kinds, rule // 64), np.uint64(1) << (rule % 64).astype(np.uint64))
        return cls(
            parent, left, right, np.zeros_like(rule) if columns is None else columns, sets[0], sets[1:], by_split
        )

    def mask(self, allowed: Array) -> Array:
        """Pack one boolean per rule into a bit set."""
        padded = np.pad(allowed, (0, 64 * self.by_parent.shape[1] - len(allowed)))
        return np.packbits(padded, bitorder="little").view("<u8").astype(np.uint64)


class ScoredSpans(NamedTuple):
    """The scores of a sentence's parts. Minus infinity forbids one."""

    starts: Ints  # (spans + 1,) into the items, in the order of `span_row`
    symbols: Ints  # (items,); only over a single word may a symbol have several items
    scores: Floats  # (items,)
    roots: Floats  # (symbols,)
    rules: Floats  # (rules,)
    at_start: Floats  # (words + 1, columns)
    at_split: Floats  # (columns, words + 1)
    at_end: Floats  # (words + 1, columns)
    masks: Array  # (masks, words of 64 rules): the rules allowed at a span
    mask_of: Ints  # (spans,)

    @classmethod
    def build(
        cls, grammar: Rules, starts: Ints, symbols: Ints, scores: Floats, roots: Floats, rules: Floats, anchored: Floats
    ) -> "ScoredSpans":
        """`anchored` is (words + 1, 3, columns): the scores of a rule's start, split and end."""
        n_words, n_spans = len(anchored) - 1, len(starts) - 1
        consistent = (
            n_words > 0
            and n_spans == n_words * (n_words + 1) // 2
            and starts[-1] == len(symbols) == len(scores)
            and (len(roots), len(rules)) == (len(grammar.by_parent), len(grammar.parent))
            and grammar.column.max(initial=0) < anchored.shape[2]
        )
        if not consistent:
            raise ValueError("the chart's arrays do not match each other or the grammar")
        tables = anchored[:, 0].copy(), anchored[:, 1].T.copy(), anchored[:, 2].copy()
        everything = np.full((1, grammar.by_parent.shape[1]), np.iinfo(np.uint64).max, np.uint64)
        return cls(starts, symbols, scores, roots, rules, *tables, everything, np.zeros(n_spans, np.int64))

    @property
    def n_words(self) -> int:
        return len(self.at_start) - 1


def span_row(start: Any, end: Any) -> Any:
    """Number the spans so that each follows all those within it, whatever the sentence's length."""
    return end * (end + 1) // 2 - 1 - start


@inlined
def row_of(start: int, end: int) -> int:
    """`span_row`, for compiled code."""
    return end * (end + 1) // 2 - 1 - start


class Table(NamedTuple):
    """What CKY fills in. A slot holds the items of one symbol that share a start (LEFT) or an end (RIGHT)."""

    best: Floats  # (items,) the score of the best subtree
    rule: Ints  # (items,) its top rule
    slot: Ints  # (2, words + 1, symbols); -1 until the symbol is built there
    inside: Floats  # (2, slots, words + LANES): `best`, by the span's other end
    reach: Ints  # (2, slots, 2): the least and the most of those other ends
    splits: Floats  # `chart.at_split`, flat and padded
    n_slots: Ints  # (2,)
    built: Array  # (2, words + 1, words of 64 rules): the rules whose child on that side has a slot here
    item_of: Ints  # (symbols,) scratch
    live: Array  # (words of 64 rules,) scratch
    edges: Ints  # (rules, 3): see `find_edges`
    listed: Array  # (rules + 8,) scratch

    @classmethod
    def empty(cls, grammar: Rules, chart: ScoredSpans) -> "Table":
        """Return room for this chart, or for any smaller one. It is ready after `clear`."""
        size, (n_symbols, n_bit_words), n_items = chart.n_words + 1, grammar.by_parent.shape, len(chart.symbols)
        n_slots = min(n_items, chart.n_words * n_symbols)
        return cls(
            np.empty(n_items),
            np.empty(n_items, np.int64),
            np.empty((2, size, n_symbols), np.int64),
            np.empty((2, n_slots, size + LANES - 1)),
            np.empty((2, n_slots, 2), np.int64),
            np.concatenate([chart.at_split.ravel(), np.zeros(LANES)]),
            np.empty(2, np.int64),
            np.empty((2, size, n_bit_words), np.uint64),
            np.empty(n_symbols, np.int64),
            np.empty(n_bit_words, np.uint64),
            np.empty((len(grammar.parent), 3), np.int64),
            np.empty(len(grammar.parent) + 8, np.uint64),
        )


@compiled
def clear(chart: ScoredSpans, table: Table) -> None:
    for item in range(chart.starts[-1]):
        table.best[item] = -np.inf
    for side in range(2):
        table.n_slots[side] = 0
        for position in range(len(chart.at_start)):
            for symbol in range(table.slot.shape[2]):
                table.slot[side, position, symbol] = -1
            for word in range(table.built.shape[2]):
                table.built[side, position, word] = 0


def fill(grammar: Rules, chart: ScoredSpans) -> Table:
    """Run CKY."""
    clear(chart, table := Table.empty(grammar, chart))
    for ends in end_ranges(chart.n_words + 1):
        fill_ends(grammar, chart, table, *ends)
    return table


def end_ranges(size: int) -> list[tuple[int, int]]:
    """Cut a long sentence's span ends into short calls, so that Ctrl-C gets through."""
    return [(1, min(size, SHORT))] + [(end, end + 1) for end in range(SHORT, size)]


def best_derivation(grammar: Rules, chart: ScoredSpans) -> tuple[Ints, float] | None:
    """Return the best derivation and its score; None if there is none."""
    table, nodes = fill(grammar, chart), np.empty((2 * chart.n_words - 1, 5), np.int64)
    score = trace(grammar, chart, table, nodes)
    return (nodes, score) if score > -np.inf else None


@inlined
def _mark_live(grammar: Rules, chart: ScoredSpans, table: Table, start: int, end: int) -> None:
    """Set `table.live` to the rules that may apply at a span, and point `table.item_of` at its items."""
    row, live = row_of(start, end), table.live
    for word in range(len(live)):
        live[word] = 0
    for item in range(chart.starts[row], chart.starts[row + 1]):
        if chart.scores[item] > -np.inf:
            table.item_of[chart.symbols[item]] = item
            own = grammar.by_parent[chart.symbols[item]]
            for word in range(len(live)):
                live[word] |= own[word]
    mask, lefts, rights = chart.masks[chart.mask_of[row]], table.built[LEFT, start], table.built[RIGHT, end]
    for word in range(len(live)):
        live[word] &= mask[word] & lefts[word] & rights[word]


@inlined
def _list_live(table: Table, among: Array) -> int:
    """Put the live rules that are among some in `table.listed`, and return their number.

    They are written four at a time, as a branch for each would often be mispredicted. They are unsigned, and so
    are other indices here, because numba tests a signed one for wrapping round.
    """
    count = np.uint64(0)
    for word in range(len(among)):
        bits = table.live[word] & among[word]
        while bits:
            for _ in range(4):
                table.listed[count] = np.uint64(64 * word) + np.uint64(trailing_zeros(bits))
                count += np.uint64(bits != 0)
                bits &= bits - np.uint64(1)
    return int(np.int64(count))


@inlined
def _slots(grammar: Rules, table: Table, rule: Any, start: int, end: int) -> tuple[Any, Any]:
    left = table.slot[LEFT, np.uint64(start), np.uint64(grammar.left[rule])]
    return np.uint64(left), np.uint64(table.slot[RIGHT, np.uint64(end), np.uint64(grammar.right[rule])])


@inlined
def _splits(table: Table, left: Any, right: Any) -> tuple[int, int]:
    """Return the first and the last split at which two slots can meet."""
    reach = table.reach
    return max(reach[LEFT, left, 0], reach[RIGHT, right, 0]), min(reach[LEFT, left, 1], reach[RIGHT, right, 1])


@inlined
def find_edges(grammar: Rules, chart: ScoredSpans, table: Table, start: int, end: int) -> int:
    """List `(rule, first split, last split)` for each rule that may apply at a span. Return their number."""
    _mark_live(grammar, chart, table, start, end)
    count = 0
    for k in range(_list_live(table, table.live)):
        left, right = _slots(grammar, table, table.listed[k], start, end)
        first, last = _splits(table, left, right)
        table.edges[count, 0], table.edges[count, 1], table.edges[count, 2] = table.listed[k], first, last
        count += first <= last
    return count


@inlined
def rule_score(grammar: Rules, chart: ScoredSpans, rule: int, start: int, end: int) -> float:
    """Return the part of a rule's score that does not depend on the split."""
    column = np.uint64(grammar.column[rule])
    return chart.rules[rule] + chart.at_start[np.uint64(start), column] + chart.at_end[np.uint64(end), column]


@inlined
def _store(
    grammar: Rules,
    chart: ScoredSpans,
    table: Table,
    side: int,
    position: int,
    other_end: int,
    symbol: int,
    score: float,
) -> None:
    slot = table.slot[side, position, symbol]
    if slot < 0:
        slot = table.slot[side, position, symbol] = table.n_slots[side]
        table.n_slots[side] += 1
        scores, built, own = table.inside[side, slot], table.built[side, position], grammar.by_child[side, symbol]
        for k in range(len(chart.at_start) + LANES - 1):
            scores[k] = -np.inf
        for word in range(len(built)):
            built[word] |= own[word]
        table.reach[side, slot, 0] = table.reach[side, slot, 1] = other_end
    table.reach[side, slot, 0] = min(table.reach[side, slot, 0], other_end)
    table.reach[side, slot, 1] = max(table.reach[side, slot, 1], other_end)
    table.inside[side, slot, other_end] = max(table.inside[side, slot, other_end], score)


@inlined
def _best_split(grammar: Rules, table: Table, rule: Any, start: int, end: int) -> float:
    (left, right), (_, n_slots, width) = _slots(grammar, table, rule, start, end), table.inside.shape
    (first, last), most = _splits(table, left, right), -np.inf
    at_left, at_right = np.int64(left) * width, (n_slots + np.int64(right)) * width
    at_split = grammar.column[rule] * table.slot.shape[1]
    while first <= last:  # past the last split, one child or the other is minus infinity
        score = max_of_sums(
            table.inside, at_left + first, table.inside, at_right + first, table.splits, at_split + first
        )
        most, first = score if score > most else most, first + LANES
    return most


@inlined
def _keep_better(grammar: Rules, table: Table, rule: Any, score: float) -> None:
    item = np.uint64(table.item_of[np.uint64(grammar.parent[rule])])
    if score > table.best[item]:
        table.best[item], table.rule[item] = score, rule


@compiled
def fill_ends(grammar: Rules, chart: ScoredSpans, table: Table, first_end: int, stop_end: int) -> None:
    """`best[A, s, e] = item[A, s, e] + max over (A -> B C, m) of rule + best[B, s, m] + best[C, m, e]`."""
    for end in range(first_end, stop_end):
        for start in range(end - 1, -1, -1):
            row = row_of(start, end)
            if chart.starts[row] == chart.starts[row + 1]:
                continue
            _mark_live(grammar, chart, table, start, end)
            for kind in range(2):
                split = np.uint64(end - 1 if kind else start + 1)
                for k in range(_list_live(table, grammar.by_split[kind])):
                    rule = table.listed[k]
                    left, right = _slots(grammar, table, rule, start, end)
                    score = table.inside[LEFT, left, split] + table.inside[RIGHT, right, split]
                    score += chart.at_split[np.uint64(grammar.column[rule]), split]
                    _keep_better(grammar, table, rule, score + rule_score(grammar, chart, rule, start, end))
            for k in range(_list_live(table, grammar.by_split[2])):
                rule = table.listed[k]
                most = _best_split(grammar, table, rule, start, end)
                _keep_better(grammar, table, rule, most + rule_score(grammar, chart, rule, start, end))
            for item in range(chart.starts[row], chart.starts[row + 1]):
                score = table.best[item] = chart.scores[item] + (table.best[item] if end - start > 1 else 0.0)
                if score > -np.inf:
                    _store(grammar, chart, table, LEFT, start, end, chart.symbols[item], score)
                    _store(grammar, chart, table, RIGHT, end, start, chart.symbols[item], score)


@inlined
def push_children(grammar: Rules, nodes: Ints, node: int) -> None:
    """Write the spans and symbols of a node's children, at their places in the order of a derivation."""
    start, split, end, rule = nodes[node, START], nodes[node, SPLIT], nodes[node, END], nodes[node, RULE]
    left, right = nodes[node + 1], nodes[node + 2 * (split - start)]
    left[START], left[END], left[SYMBOL] = start, split, grammar.left[rule]
    right[START], right[END], right[SYMBOL] = split, end, grammar.right[rule]


@compiled
def trace(grammar: Rules, chart: ScoredSpans, table: Table, nodes: Ints) -> float:
    n_words, total = len(chart.at_start) - 1, -np.inf
    for item in range(chart.starts[-2], chart.starts[-1]):
        if table.best[item] + chart.roots[chart.symbols[item]] > total:
            total = table.best[item] + chart.roots[chart.symbols[item]]
            nodes[0, START], nodes[0, END], nodes[0, SYMBOL] = 0, n_words, chart.symbols[item]
    for node in range(len(nodes) if total > -np.inf else 0):
        start, end, chosen = nodes[node, START], nodes[node, END], -1
        for item in range(chart.starts[row_of(start, end)], chart.starts[row_of(start, end) + 1]):
            if chart.symbols[item] == nodes[node, SYMBOL] and (chosen < 0 or table.best[item] > table.best[chosen]):
                chosen = item
        nodes[node, SPLIT], nodes[node, RULE] = start, chosen
        if end - start > 1:
            rule = nodes[node, RULE] = table.rule[chosen]
            left = table.inside[LEFT, table.slot[LEFT, start, grammar.left[rule]]]
            right = table.inside[RIGHT, table.slot[RIGHT, end, grammar.right[rule]]]
            most = -np.inf
            for split in range(start + 1, end):
                score = left[split] + right[split] + chart.at_split[grammar.column[rule], split]
                if score > most:
                    most, nodes[node, SPLIT] = score, split
            push_children(grammar, nodes, node)
    return total
