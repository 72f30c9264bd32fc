"""Beyond the best derivation: inside-outside, k-best and samples, over the chart that CKY has filled."""

from typing import NamedTuple

import numpy as np

from structsvm.arrays import Array, Floats, Ints
from structsvm.compiled import compiled, inlined
from structsvm.inference.cky import (
    END,
    RULE,
    SPLIT,
    START,
    SYMBOL,
    Rules,
    ScoredSpans,
    Table,
    end_ranges,
    fill,
    find_edges,
    push_children,
    row_of,
    rule_score,
)
from structsvm.inference.drawing import draw_many, seeds, uniform

MAX_RANKED = 1 << 27  # subtrees that k-best may hold, at 24 bytes each


class ChartMarginals(NamedTuple):
    """The expected count of each part under `p(derivation) ~ exp(score)`."""

    items: Floats
    roots: Floats
    rules: Floats
    anchored: Floats  # (words + 1, 3, columns)
    log_partition: float


def log_partition(grammar: Rules, chart: ScoredSpans) -> float:
    """Return the log of the sum of `exp(score)` over the derivations."""
    return _sum_inside(grammar, chart).total


def inside_outside(grammar: Rules, chart: ScoredSpans) -> ChartMarginals | None:
    """Return the marginals of the parts; None if there is no derivation."""
    return _marginals(grammar, chart, np.zeros_like(grammar.parent), np.zeros((len(chart.mask_of), 1)))


def span_marginals(grammar: Rules, chart: ScoredSpans, groups: Ints) -> tuple[Floats, Floats] | None:
    """Return the items' marginals, and those of each (span, group of rules). `groups` has each rule's group."""
    if len(groups) != len(grammar.parent) or groups.min(initial=0) < 0:
        raise ValueError("each rule needs a group, numbered from 0")
    by_group = np.zeros((len(chart.mask_of), groups.max(initial=0) + 1))
    marginals = _marginals(grammar, chart, groups, by_group)
    return None if marginals is None else (marginals.items, by_group)


def span_max_marginals(grammar: Rules, chart: ScoredSpans, groups: Ints) -> tuple[Floats, Floats] | None:
    """Like `span_marginals`, but return the score of the best derivation that has each, or minus infinity."""
    if len(groups) != len(grammar.parent) or groups.min(initial=0) < 0:
        raise ValueError("each rule needs a group, numbered from 0")
    table = fill(grammar, chart)
    spans, item_at, heads = _index_items(chart, table)
    leaves = _usable_leaves(chart, spans, heads)
    inside = table.best[: len(heads)].copy()
    np.maximum.at(inside, heads[leaves], chart.scores[leaves])
    through, top = np.full(len(heads), -np.inf), slice(chart.starts[-2], chart.starts[-1])
    through[top] = inside[top] + chart.roots[chart.symbols[top]]
    if through.max(initial=-np.inf) == -np.inf:
        return None
    by_group = np.full((len(chart.mask_of), groups.max(initial=0) + 1), -np.inf)
    for ends in reversed(end_ranges(chart.n_words + 1)):
        _best_outside(grammar, chart, table, item_at, inside, through, groups, by_group, *ends)
    through[leaves] = through[heads[leaves]] - inside[heads[leaves]] + chart.scores[leaves]
    return through, by_group


def k_best(grammar: Rules, chart: ScoredSpans, k: int) -> list[tuple[Ints, float]]:
    """Return up to `k` distinct derivations with their scores, best first."""
    if not isinstance(k, int | np.integer) or k < 1:
        raise ValueError(f"k must be an integer, at least 1, got {k!r}")
    table = fill(grammar, chart)
    item_at = _index_items(chart, table)[1]
    built = item_at >= 0
    n_built = max(int(built.sum()), 1)
    if k > MAX_RANKED // n_built:
        raise ValueError(f"k must be at most {MAX_RANKED // n_built:,} for this sentence, got {k:,}")
    item_at[built] = np.arange(built.sum())  # most items of a full chart are never built, and need no ranking
    scores, back = np.full((n_built, k), -np.inf), np.empty((n_built, k, 4), np.int32)
    for ends in end_ranges(chart.n_words + 1):
        _rank(grammar, chart, table, item_at, scores, back, *ends)
    roots = np.flatnonzero(built[-1])
    totals = scores[item_at[-1, roots]] + chart.roots[roots, None]
    found = []
    for place in np.argsort(-totals, axis=None, kind="stable")[: min(k, int(np.isfinite(totals).sum()))]:
        nodes, ranks = np.empty((2 * chart.n_words - 1, 5), np.int64), np.empty(2 * chart.n_words - 1, np.int64)
        nodes[0, [START, END, SYMBOL]], ranks[0] = (0, chart.n_words, roots[place // k]), place % k
        _unrank(grammar, item_at, back, nodes, ranks)
        found.append((nodes, float(totals.flat[place])))
    return found


def sample(grammar: Rules, chart: ScoredSpans, n: int, rng: np.random.Generator) -> list[Ints]:
    """Return `n` derivations that are drawn from `p ~ exp(score)`. The chart must have one."""
    table, item_at, _, _, inside, _ = _sum_inside(grammar, chart)
    top = np.arange(chart.starts[-2], chart.starts[-1])
    roots = chart.symbols[top[draw_many(inside[top] + chart.roots[chart.symbols[top]], n, rng)]]
    derivations = np.empty((n, 2 * chart.n_words - 1, 5), np.int64)
    for nodes, root, seed in zip(derivations, roots, seeds(n, rng)):
        nodes[0, [START, END, SYMBOL]] = 0, chart.n_words, root
        _draw(grammar, chart, table, item_at, inside, seed, nodes)
    return list(derivations)


class _Inside(NamedTuple):
    table: Table
    item_at: Array
    leaves: Ints  # the usable items over single words
    heads: Ints  # for each, the item that holds the sum for its word and symbol
    scores: Floats  # (items,)
    total: float


def _sum_inside(grammar: Rules, chart: ScoredSpans) -> _Inside:
    table = fill(grammar, chart)
    spans, item_at, heads = _index_items(chart, table)
    inside = np.full(len(heads), -np.inf)
    leaves = _usable_leaves(chart, spans, heads)
    np.logaddexp.at(inside, heads[leaves], chart.scores[leaves])
    for ends in end_ranges(chart.n_words + 1):
        _inside(grammar, chart, table, item_at, inside, *ends)
    top = slice(chart.starts[-2], chart.starts[-1])
    total = np.logaddexp.reduce(inside[top] + chart.roots[chart.symbols[top]], initial=-np.inf)
    return _Inside(table, item_at, leaves, heads[leaves], inside, float(total))


def _marginals(grammar: Rules, chart: ScoredSpans, groups: Ints, by_group: Floats) -> ChartMarginals | None:
    table, item_at, leaves, heads, inside, total = _sum_inside(grammar, chart)
    if total == -np.inf:
        return None
    items, rules = np.zeros(len(inside)), np.zeros(len(chart.rules))
    anchored = np.zeros((chart.n_words + 1, 3, len(chart.at_split)))
    top = slice(chart.starts[-2], chart.starts[-1])
    items[top] = np.exp(inside[top] + chart.roots[chart.symbols[top]] - total)
    roots = np.bincount(chart.symbols[top], items[top], len(chart.roots)).astype(np.float64)
    for ends in reversed(end_ranges(chart.n_words + 1)):
        _outside(grammar, chart, table, item_at, inside, items, rules, anchored, groups, by_group, *ends)
    items[leaves] = items[heads] * np.exp(chart.scores[leaves] - inside[heads])
    return ChartMarginals(items, roots, rules, anchored, total)


def _index_items(chart: ScoredSpans, table: Table) -> tuple[Ints, Array, Ints]:
    """Return each item's span; the item that stands for each (span, symbol); and the one for each item.

    An item with no subtree is left out, as -1.
    """
    spans = np.repeat(np.arange(len(chart.mask_of)), np.diff(chart.starts))
    usable = np.flatnonzero(table.best > -np.inf)
    item_at = np.full((len(chart.mask_of), len(chart.roots)), -1, np.int32)
    item_at[spans[usable], chart.symbols[usable]] = usable
    return spans, item_at, np.where(table.best > -np.inf, item_at[spans, chart.symbols], -1).astype(np.int64)


def _usable_leaves(chart: ScoredSpans, spans: Ints, heads: Ints) -> Ints:
    return np.flatnonzero(np.isin(spans, np.cumsum(np.arange(chart.n_words))) & (heads >= 0))


@inlined
def _edge(grammar: Rules, table: Table, edge: int, start: int, end: int) -> tuple[int, int, int, int]:
    """Return an edge's rule, its parent item, and the range of its splits."""
    rule = table.edges[edge, 0]
    first, stop = max(table.edges[edge, 1], start + 1), min(table.edges[edge, 2] + 1, end)
    return rule, table.item_of[grammar.parent[rule]], first, stop


@inlined
def _children(grammar: Rules, item_at: Array, rule: int, start: int, split: int, end: int) -> tuple[int, int]:
    return item_at[row_of(start, split), grammar.left[rule]], item_at[row_of(split, end), grammar.right[rule]]


@compiled
def _inside(
    grammar: Rules, chart: ScoredSpans, table: Table, item_at: Array, inside: Floats, first_end: int, stop_end: int
) -> None:
    """`inside[A, s, e] = item + logsumexp over (A -> B C, m) of rule + inside[B, s, m] + inside[C, m, e]`."""
    for end in range(first_end, stop_end):
        for start in range(end - 2, -1, -1):
            for edge in range(find_edges(grammar, chart, table, start, end)):
                rule, item, first, stop = _edge(grammar, table, edge, start, end)
                most, total = -np.inf, 0.0  # the sum so far is exp(most) * total
                for split in range(first, stop):
                    left, right = _children(grammar, item_at, rule, start, split, end)
                    if left >= 0 and right >= 0:
                        score = inside[left] + inside[right] + chart.at_split[grammar.column[rule], split]
                        if score > most:
                            most, total = score, 1.0 + total * np.exp(most - score)
                        elif score > -np.inf:
                            total += np.exp(score - most)
                if total > 0.0:
                    most += np.log(total) + rule_score(grammar, chart, rule, start, end) + chart.scores[item]
                    inside[item] = np.logaddexp(inside[item], most)


@compiled
def _outside(
    grammar: Rules,
    chart: ScoredSpans,
    table: Table,
    item_at: Array,
    inside: Floats,
    items: Floats,
    rules: Floats,
    anchored: Floats,
    groups: Ints,
    by_group: Floats,
    first_end: int,
    stop_end: int,
) -> None:
    """Hand each item's marginal down to its edges, in proportion to their shares of its inside score."""
    for end in range(stop_end - 1, first_end - 1, -1):
        for start in range(end - 1):
            for edge in range(find_edges(grammar, chart, table, start, end)):
                rule, item, first, stop = _edge(grammar, table, edge, start, end)
                if items[item] == 0.0:
                    continue
                column, total = grammar.column[rule], 0.0
                offset = rule_score(grammar, chart, rule, start, end) + chart.scores[item] - inside[item]
                for split in range(first, stop):
                    left, right = _children(grammar, item_at, rule, start, split, end)
                    if left >= 0 and right >= 0:
                        below = inside[left] + inside[right] + chart.at_split[column, split]
                        share = items[item] * np.exp(offset + below)
                        items[left] += share
                        items[right] += share
                        anchored[split, 1, column] += share
                        total += share
                rules[rule] += total
                by_group[row_of(start, end), groups[rule]] += total
                anchored[start, 0, column] += total
                anchored[end, 2, column] += total


@compiled
def _best_outside(
    grammar: Rules,
    chart: ScoredSpans,
    table: Table,
    item_at: Array,
    inside: Floats,
    through: Floats,
    groups: Ints,
    by_group: Floats,
    first_end: int,
    stop_end: int,
) -> None:
    """Hand the score of the best derivation through each item down to its edges, less what each edge falls short."""
    for end in range(stop_end - 1, first_end - 1, -1):
        for start in range(end - 1):
            for edge in range(find_edges(grammar, chart, table, start, end)):
                rule, item, first, stop = _edge(grammar, table, edge, start, end)
                if through[item] == -np.inf:
                    continue
                above = through[item] - inside[item] + chart.scores[item] + rule_score(grammar, chart, rule, start, end)
                for split in range(first, stop):
                    left, right = _children(grammar, item_at, rule, start, split, end)
                    if left >= 0 and right >= 0:
                        score = above + inside[left] + inside[right] + chart.at_split[grammar.column[rule], split]
                        through[left] = max(through[left], score)
                        through[right] = max(through[right], score)
                        by_group[row_of(start, end), groups[rule]] = max(
                            by_group[row_of(start, end), groups[rule]], score
                        )


@inlined
def _offer(scores: Floats, back: Array, score: float, rule: int, split: int, left: int, right: int) -> bool:
    """Put a subtree in its place in an item's ranking. Return False if it is not good enough."""
    place = len(scores) - 1
    if not score > scores[place]:
        return False
    while place > 0 and score > scores[place - 1]:
        scores[place] = scores[place - 1]
        for field in range(4):
            back[place, field] = back[place - 1, field]
        place -= 1
    scores[place] = score
    back[place, 0], back[place, 1], back[place, 2], back[place, 3] = rule, split, left, right
    return True


@compiled
def _rank(
    grammar: Rules,
    chart: ScoredSpans,
    table: Table,
    item_at: Array,
    scores: Floats,
    back: Array,
    first_end: int,
    stop_end: int,
) -> None:
    """Keep each item's k best subtrees, as (rule, split, rank of the left child, rank of the right one)."""
    k = scores.shape[1]
    for end in range(first_end, stop_end):
        row = row_of(end - 1, end)
        for leaf in range(chart.starts[row], chart.starts[row + 1]):
            if chart.scores[leaf] > -np.inf:
                head = item_at[row, chart.symbols[leaf]]
                _offer(scores[head], back[head], chart.scores[leaf], leaf, end - 1, end, end)
        for start in range(end - 2, -1, -1):
            for edge in range(find_edges(grammar, chart, table, start, end)):
                rule, item, first, stop = _edge(grammar, table, edge, start, end)
                own = rule_score(grammar, chart, rule, start, end) + chart.scores[item]
                head = item_at[row_of(start, end), grammar.parent[rule]]
                for split in range(first, stop if head >= 0 else first):
                    left, right = _children(grammar, item_at, rule, start, split, end)
                    base = own + chart.at_split[grammar.column[rule], split]
                    for i in range(k if left >= 0 and right >= 0 else 0):
                        j = 0
                        while j < k and _offer(
                            scores[head], back[head], base + scores[left, i] + scores[right, j], rule, split, i, j
                        ):
                            j += 1
                        if j == 0:
                            break


@compiled
def _unrank(grammar: Rules, item_at: Array, back: Array, nodes: Ints, ranks: Ints) -> None:
    for node in range(len(nodes)):
        start, end = nodes[node, START], nodes[node, END]
        choice = back[item_at[row_of(start, end), nodes[node, SYMBOL]], ranks[node]]
        nodes[node, RULE], nodes[node, SPLIT] = choice[0], choice[1]
        if end - start > 1:
            push_children(grammar, nodes, node)
            ranks[node + 1], ranks[node + 2 * (choice[1] - start)] = choice[2], choice[3]


@compiled
def _draw(
    grammar: Rules, chart: ScoredSpans, table: Table, item_at: Array, inside: Floats, seed: int, nodes: Ints
) -> None:
    """From the root down, give each node a rule and a split, or a leaf, by their share of its inside score."""
    for node in range(len(nodes)):
        start, end, symbol = nodes[node, START], nodes[node, END], nodes[node, SYMBOL]
        row, rest = row_of(start, end), uniform(seed, node)
        whole = inside[item_at[row, symbol]]
        if end - start == 1:
            for leaf in range(chart.starts[row], chart.starts[row + 1]):
                share = np.exp(chart.scores[leaf] - whole) if chart.symbols[leaf] == symbol else 0.0
                if share > 0.0 and rest >= 0.0:
                    nodes[node, RULE], nodes[node, SPLIT], rest = leaf, start, rest - share
            continue
        for edge in range(find_edges(grammar, chart, table, start, end)):
            rule, item, first, stop = _edge(grammar, table, edge, start, end)
            offset = rule_score(grammar, chart, rule, start, end) + chart.scores[item] - whole
            for split in range(first, stop if grammar.parent[rule] == symbol else first):
                left, right = _children(grammar, item_at, rule, start, split, end)
                if left >= 0 and right >= 0 and rest >= 0.0:
                    share = np.exp(offset + inside[left] + inside[right] + chart.at_split[grammar.column[rule], split])
                    if share > 0.0:
                        nodes[node, RULE], nodes[node, SPLIT], rest = rule, split, rest - share
        push_children(grammar, nodes, node)
