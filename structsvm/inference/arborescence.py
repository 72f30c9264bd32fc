"""Dependency trees with one root whose arcs may cross. Words count from 1, and `arcs[d - 1, h]` scores head h of d."""

import heapq
from itertools import count

import numpy as np
from scipy.special import logsumexp

from structsvm.arrays import Floats, Ints
from structsvm.compiled import compiled, inlined

# What is kept of each node, which is a word or a contracted cycle.
_CYCLE, _SOURCE, _ARC, _BROKEN = range(4)


def best_arborescences(arcs: Floats, starts: Ints) -> tuple[Ints, Floats]:
    """Return the heads and the scores of some sentences, by Chu, Liu and Edmonds's algorithm."""
    if arcs.size != (lengths := np.diff(starts)) @ (lengths + 1):
        raise ValueError("the scores of arcs do not fit the sentences")
    size = 2 * int(lengths.max(initial=0)) + 1
    heads, scores = np.zeros(starts[-1], np.int64), np.zeros(len(lengths))
    scratch = np.empty((size, size)), np.empty((size, size), np.int64), np.empty((size, 4), np.int64), np.empty(size)
    _decode(np.ravel(arcs), starts, *scratch, heads, scores)
    return heads, scores


def k_best(arcs: Floats, k: int) -> list[tuple[Ints, float]]:
    """Lawler's method: the trees left are split by the first word at which they differ from the one just found."""
    found, queue, order = list[tuple[Ints, float]](), list[tuple[float, int, Ints, Floats]](), count()

    def offer(table: Floats) -> None:
        heads, (score,) = best_arborescences(table, np.array([0, len(table)]))
        if score > -np.inf:
            heapq.heappush(queue, (-score, next(order), heads, table))

    offer(arcs)
    while queue and len(found) < k:
        cost, _, heads, table = heapq.heappop(queue)
        found.append((heads, float(-cost)))
        for word, head in enumerate(heads if len(found) < k else ()):
            (without := table.copy())[word, head] = -np.inf
            offer(without)
            table = _with_arc(table, word, head)
        if len(queue) > 2 * (k - len(found)):
            queue = heapq.nsmallest(k - len(found), queue)
    return found


def max_marginals(arcs: Floats) -> Floats:
    """Return the score of the best tree that has each arc."""
    starts = np.array([0, len(arcs)])
    best = [best_arborescences(_with_arc(arcs, *arc), starts)[1][0] for arc in np.ndindex(arcs.shape)]
    return np.reshape(best, arcs.shape)


def marginals(arcs: Floats) -> Floats:
    """Return each arc's probability, by the matrix-tree theorem. Some tree must be feasible.

    Inverting the Laplacian loses every digit when a cycle outscores the trees. So its determinant is taken by
    eliminating one word at a time, in logarithms and with no subtraction, and is then differentiated backwards.
    """
    steps, size = _eliminated(arcs)[0], min(len(arcs), 1)
    counts = np.eye(size, size + 1)
    for word, onward, share in reversed(steps):
        through = counts * share
        counts = np.insert(counts - through, word, through.sum(axis=0) + onward * (1 - through.sum()), 0)
        counts = np.insert(counts, word + 1, np.insert(through.sum(axis=1), word, 0.0), 1)
    return np.clip(counts, 0.0, 1.0)


def sample(arcs: Floats, n: int, rng: np.random.Generator) -> Ints:
    """Return the (n, words) heads of trees that are drawn by their probabilities. Some tree must be feasible.

    Each word's head is drawn given those before it (Colbourn, Myrvold and Neufeld 1996). Trees that agree so far share
    that work.
    """
    heads = np.empty((n, len(arcs)), np.int64)
    pending = [(arcs, np.arange(n), 0)]
    while pending:
        given, trees, word = pending.pop()
        if word < len(arcs):
            chances = marginals(given)[word]
            heads[trees, word] = drawn = rng.choice(len(chances), len(trees), p=chances / chances.sum())
            pending += [(_with_arc(given, word, head), trees[drawn == head], word + 1) for head in np.unique(drawn)]
    return heads


def log_partition(arcs: Floats) -> float:
    return _eliminated(arcs)[1]


def _eliminated(arcs: Floats) -> tuple[list[tuple[int, Floats, Floats]], float]:
    """Return what each step needs to be differentiated, and the logarithm of the determinant."""
    table, steps, total = arcs.copy(), [], 0.0
    with np.errstate(invalid="ignore", divide="ignore"):
        while len(table) > 1:
            np.fill_diagonal(table[:, 1:], -np.inf)
            word = int(table[:, 1:].max(axis=1).argmax())
            pivot = logsumexp(table[word, 1:])
            onward, total = np.delete(table[word], word + 1) - pivot, total + pivot
            via = np.delete(table[:, word + 1], word)[:, None] + onward
            table = np.logaddexp(np.delete(np.delete(table, word, 0), word + 1, 1), via)
            steps.append((word, np.r_[0.0, np.exp(onward[1:])], np.nan_to_num(np.exp(via - table))))
    return steps, float(total + table[:, 0].sum())


def _with_arc(arcs: Floats, word: int, head: int) -> Floats:
    (table := arcs.copy())[word] = -np.inf
    table[word, head] = arcs[word, head]
    return table


@compiled
def _decode(
    arcs: Floats, starts: Ints, table: Floats, origins: Ints, nodes: Ints, gains: Floats, heads: Ints, scores: Floats
) -> None:
    for j in range(len(scores)):
        n = starts[j + 1] - starts[j]
        for d in range(1, n + 1):
            for h in range(n + 1):
                table[d, h], origins[d, h] = arcs[(d - 1) * (n + 1) + h], (d - 1) * (n + 1) + h
        n_nodes, n_roots = _contract(n, table, origins, nodes, gains), 0
        for node in range(n_nodes - 1, 0, -1):  # the arc into a cycle takes the place of one arc of each level within
            if not nodes[node, _BROKEN]:
                word, head = divmod(nodes[node, _ARC], n + 1)
                heads[starts[j] + word], inner = head, word + 1
                scores[j] += arcs[nodes[node, _ARC]]
                n_roots += head == 0
                while inner != node:
                    nodes[inner, _BROKEN], inner = 1, nodes[inner, _CYCLE]
        if n and n_roots != 1:
            scores[j] = -np.inf
        arcs = arcs[n * (n + 1) :]


@inlined
def _outermost(nodes: Ints, node: int) -> int:
    while nodes[node, _CYCLE]:
        node = nodes[node, _CYCLE]
    return node


@compiled
def _contract(n: int, table: Floats, origins: Ints, nodes: Ints, gains: Floats) -> int:
    """Give each node its best arc, and contract each cycle. Return the number of nodes, or 0 if one has no arc.

    A node takes the root only if it has no other choice, which leaves as few words on the root as can be.
    """
    for node in range(2 * n + 1):
        nodes[node, _CYCLE] = nodes[node, _BROKEN] = 0
    node, end = 1, n + 1
    while node < end:
        best, source = -np.inf, 0
        for other in range(1, end):
            if other != node and not nodes[other, _CYCLE] and table[node, other] > best:
                best, source = table[node, other], other
        nodes[node, _SOURCE], nodes[node, _ARC], gains[node] = source, origins[node, source], table[node, source]
        if not gains[node] > -np.inf:
            return 0
        while 0 < source < node:
            source = _outermost(nodes, nodes[source, _SOURCE])
        if source == node:
            for other in range(end):
                table[end, other] = table[other, end] = -np.inf
            while source != end:
                for other in range(end):
                    if table[source, other] - gains[source] > table[end, other]:
                        table[end, other] = table[source, other] - gains[source]
                        origins[end, other] = origins[source, other]
                    if other and table[other, source] > table[other, end]:
                        table[other, end], origins[other, end] = table[other, source], origins[other, source]
                nodes[source, _CYCLE] = end
                source = _outermost(nodes, nodes[source, _SOURCE])
            end += 1
        node += 1
    return end
