"""Scoring and CKY for many sentences in one compiled call, so that threads seldom wait for each other.

This does what `Scoring.chart`, `Loss.add_to` and `best_derivation` do for one sentence, with the same compiled steps.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from structsvm.arrays import Floats, Ints, offsets
from structsvm.compiled import compiled, inlined
from structsvm.inference.cky import END, RULE, SHORT, START, Rules, ScoredSpans, Table, clear, fill_ends, trace
from structsvm.parsing.candidates import Candidates, count_phrases, list_items
from structsvm.parsing.featuriser import ANCHORS, CONSTANTS, LEAVES, OWN_ANCHORS, OWN_SPANS, POSTS, SPANS
from structsvm.parsing.loss import add_to_wrong_items
from structsvm.parsing.scoring import AT_END, AT_SPLIT, AT_START, Places, Scoring, add_splits, score_items
from structsvm.weights.products import Pool, score_rows
from structsvm.weights.space import Space


class _Batch(NamedTuple):
    examples: Ints
    candidates: Candidates  # end to end, with a row for each position
    positions: Ints  # (sentences + 1,) into those rows
    first_node: Ints  # (sentences + 1,) into `nodes` and `truths`
    truths: Ints  # no rows if there is no loss
    nodes: Ints
    scores: Floats  # (sentences,)


class _Room(NamedTuple):
    """For the longest sentence. The first four are the scores of the blocks; the next two view two of those."""

    posts: Floats
    anchors: Floats
    spans: Floats
    words: Floats
    posts_by_place: Floats
    anchors_by_place: Floats
    leaves: Floats  # the weights of the lexical rules
    lexical: Ints  # (items,)
    scratch: Ints  # (spans + symbols,)


def can_batch(scoring: Scoring, candidates: Candidates) -> bool:
    """A long sentence would keep Ctrl-C waiting."""
    own_features = scoring.blocks[OWN_SPANS].n_features or scoring.blocks[OWN_ANCHORS].n_features
    return not own_features and len(candidates.may_start) <= SHORT


def best_derivations(
    scoring: Scoring,
    space: Space,
    weights: Floats,
    examples: Ints,
    candidates: Sequence[Candidates],
    truths: Sequence[Ints] = (),
) -> list[Ints | None]:
    """Return each example's best derivation, if it has one. With `truths`, each wrong labelled span scores 1 more."""
    if not len(examples):
        return []
    may_start, may_end, leaf_starts, leaves = zip(*candidates)
    sizes, shifts = np.array(list(map(len, may_start))), offsets(list(map(len, leaves)))[:-1]
    if (sizes - 1 != space.starts[LEAVES][examples + 1] - space.starts[LEAVES][examples]).any():
        raise ValueError("the candidates and the features are for different sentences")
    joined = Candidates(
        np.concatenate(may_start),
        np.concatenate(may_end),
        np.concatenate(leaf_starts) + shifts.repeat(sizes),
        np.concatenate(leaves),
    )
    first_node = offsets(2 * sizes - 3)
    true_nodes, nodes = np.concatenate([np.empty((0, 5), np.int64), *truths]), np.empty((first_node[-1], 5), np.int64)
    batch = _Batch(examples, joined, offsets(sizes), first_node, true_nodes, nodes, np.empty(len(sizes)))
    n_items = _most_items(batch, np.empty(len(scoring.cnf.symbols), np.int64))
    room, chart = _make_room(scoring, space.table(weights, CONSTANTS)[0], int(sizes.max()) - 1, n_items)
    rules = scoring.columns.rules
    _decode(
        rules,
        scoring.places,
        scoring.cnf.lexical_symbols,
        space.pool,
        weights,
        batch,
        room,
        chart,
        Table.empty(rules, chart),
    )
    return [each if score > -np.inf else None for each, score in zip(np.split(nodes, first_node[1:-1]), batch.scores)]


def _make_room(scoring: Scoring, constants: Floats, n_words: int, n_items: int) -> tuple[_Room, ScoredSpans]:
    n_spans, (rules, leaves, roots) = n_words * (n_words + 1) // 2, scoring.split_constants(constants)
    n_rows = {POSTS: n_words + 1, ANCHORS: n_words + 1, SPANS: n_spans, LEAVES: n_words}
    posts, anchors, spans, words = (np.zeros((size, scoring.blocks[block].n_columns)) for block, size in n_rows.items())
    by_place = posts.reshape(n_words + 1, 3, -1), anchors.reshape(n_words + 1, 3, -1)
    room = _Room(
        posts,
        anchors,
        spans,
        words,
        *by_place,
        leaves,
        np.empty(n_items, np.int64),
        np.empty(n_spans + len(roots) + 1, np.int64),
    )
    starts = np.append(np.zeros(n_spans, np.int64), n_items)
    return room, ScoredSpans.build(
        scoring.columns.rules, starts, np.empty(n_items, np.int64), np.empty(n_items), roots, rules, by_place[1]
    )


@compiled
def _most_items(batch: _Batch, scratch: Ints) -> int:
    most, (may_start, may_end, leaf_starts, leaves) = 0, batch.candidates
    for item in range(len(batch.examples)):
        first, last = batch.positions[item], batch.positions[item + 1]
        own = Candidates(may_start[first:last], may_end[first:last], leaf_starts[first:last], leaves)
        most = max(most, leaf_starts[last - 1] - leaf_starts[first] + count_phrases(own, scratch))
    return most + 1


@inlined
def _score_block(pool: Pool, example: int, block: int, weights: Floats, rows: Ints, out: Floats) -> None:
    first, count = (pool.first_row[example, block], pool.first_row[example + 1, block] - pool.first_row[example, block])
    for k in range(count):
        rows[k] = first + k
    score_rows(pool, block, rows[:count], weights, out)


@inlined
def _spread_anchors(anchors: Floats, chart: ScoredSpans, splits: Floats) -> None:
    width = chart.at_split.shape[1]
    for position in range(len(chart.at_start)):
        for column in range(anchors.shape[2]):
            chart.at_start[position, column] = anchors[position, AT_START, column]
            chart.at_end[position, column] = anchors[position, AT_END, column]
        for column in range(anchors.shape[2]):
            chart.at_split[column, position] = splits[column * width + position] = anchors[position, AT_SPLIT, column]
            anchors[position, AT_SPLIT, column] = 0.0  # a block with no features does not overwrite it


@compiled
def _decode(
    rules: Rules,
    places: Places,
    lexical_symbols: Ints,
    pool: Pool,
    weights: Floats,
    batch: _Batch,
    room: _Room,
    whole: ScoredSpans,
    table: Table,
) -> None:
    may_start, may_end, leaf_starts, leaves = batch.candidates
    for item in range(len(batch.examples)):
        first, last = batch.positions[item], batch.positions[item + 1]
        size, nodes = last - first, batch.nodes[batch.first_node[item] : batch.first_node[item + 1]]
        starts, posts = whole.starts[: size * (size - 1) // 2 + 1], room.posts_by_place[:size]
        for block, out in ((POSTS, room.posts), (ANCHORS, room.anchors), (SPANS, room.spans), (LEAVES, room.words)):
            _score_block(pool, batch.examples[item], block, weights, room.scratch, out)
        own = Candidates(may_start[first:last], may_end[first:last], leaf_starts[first:last], leaves)
        list_items(own, lexical_symbols, room.scratch[: len(whole.roots)], starts, whole.symbols, room.lexical)
        chart = ScoredSpans(
            starts,
            whole.symbols,
            whole.scores,
            whole.roots,
            whole.rules,
            whole.at_start[:size],
            whole.at_split,
            whole.at_end[:size],
            whole.masks,
            whole.mask_of,
        )
        score_items(
            starts,
            chart.symbols,
            room.lexical,
            places.of_symbol,
            places.of_leaf,
            posts,
            room.spans,
            room.words,
            room.leaves,
            chart.scores,
        )
        add_splits(posts, places.of_class, room.anchors_by_place)
        _spread_anchors(room.anchors_by_place, chart, table.splits)
        if len(batch.truths):
            add_to_wrong_items(
                starts, chart.symbols, batch.truths[batch.first_node[item] : batch.first_node[item + 1]], chart.scores
            )
        clear(chart, table)
        fill_ends(rules, chart, table, 1, size)
        batch.scores[item] = trace(rules, chart, table, nodes)
        for node in range(len(nodes) if batch.scores[item] > -np.inf else 0):
            if nodes[node, END] - nodes[node, START] == 1:
                nodes[node, RULE] = room.lexical[nodes[node, RULE]]
