"""Belief propagation on chains.

A labelling scores `sum_t nodes[t, y_t] + sum_t transitions[y_t, y_(t+1)]`. Minus infinity forbids a label
or a transition. `transitions` may also be (tokens, labels, labels): for each token, the table that leads into it.
"""

import heapq
from typing import NamedTuple

import numpy as np

from structsvm.arrays import Array, Floats, Ints, sizes_of, writable
from structsvm.compiled import compiled, inlined
from structsvm.inference.drawing import draw

# A sum of scaled probabilities below this may have lost terms to underflow.
_TINY = 1e-200
_MANY, _SLIGHT = 64, 0.03  # labels; and a weight that counts as about 0, as a fraction of the largest


def max_product(nodes: Floats, transitions: Floats, starts: Ints) -> tuple[Ints, Floats]:
    """Return the best labelling of each chain `nodes[starts[i]:starts[i + 1]]`, joined, and their scores.

    A chain with no feasible labelling scores minus infinity.
    """
    nodes, transitions = _checked(nodes, transitions)
    sizes = _sizes(starts, len(nodes))
    labels, scores = np.empty(len(nodes), np.int64), np.zeros(len(sizes))
    best, lead = np.empty((sizes.max(initial=0), nodes.shape[1])), _Leads.of(transitions)
    _max_product(nodes, transitions, starts, best, lead, labels, scores)
    return labels, scores


def max_marginals(nodes: Floats, transitions: Floats, starts: Ints) -> Floats:
    """Return, for each token and label, the score of the best labelling of its chain that has it."""
    nodes, transitions = _checked(nodes, transitions)
    _sizes(starts, len(nodes))
    backward = _best_incoming(nodes[::-1].copy(), _reversed(transitions), len(nodes) - starts[::-1])
    return _best_incoming(nodes, transitions, starts) + nodes + backward[::-1]


def k_best(nodes: Floats, transitions: Floats, k: int) -> list[tuple[Ints, float]]:
    """Return up to `k` labellings of one chain with their scores, best first.

    Each is a prefix, completed in the best way. The next best leaves one that was found at some later token.
    """
    nodes, transitions = _checked(nodes, transitions)
    ahead = nodes + _best_incoming(nodes[::-1].copy(), _reversed(transitions), np.array([0, len(nodes)]))[::-1]
    found: list[tuple[Ints, float]] = []
    heap: list[tuple[float, list[int]]] = [(-float(ahead[0].max()) if len(nodes) else 0.0, [])]
    while heap and len(found) < k and heap[0][0] < np.inf:
        cost, path = heapq.heappop(heap)
        regrets = np.full(nodes.shape, np.inf)
        for t in range(len(path), len(nodes)):
            values = ahead[t] + (transitions[min(t, len(transitions) - 1), path[-1]] if t else 0.0)
            path.append(int(values.argmax()))
            regrets[t] = values[path[t]] - values
            regrets[t, path[t]] = np.inf
        found.append((np.array(path, np.int64), -cost))
        for place in np.argsort(regrets, axis=None)[: k - len(found)].tolist():
            t, label = divmod(place, nodes.shape[1])
            heapq.heappush(heap, (cost + float(regrets[t, label]), [*path[:t], label]))
        if len(heap) > 2 * k:
            heap = heapq.nsmallest(k, heap)
    return found


def sum_product(nodes: Floats, transitions: Floats) -> tuple[Floats, Floats, float]:
    """Return the marginals of one chain under `p(y) ~ exp(score(y))`, and the log partition function.

    Node marginals are (tokens, labels); edge marginals are (tokens - 1, labels, labels).
    """
    nodes, transitions = _checked(nodes, transitions)
    if not len(nodes):
        return nodes, np.empty((0, *transitions.shape[1:])), 0.0
    forward, backward, total = _both_ways(nodes, transitions)
    edges = (forward + nodes)[:-1, :, None] + transitions[len(transitions) > 1 :] + (backward + nodes)[1:, None, :]
    return np.exp(forward + nodes + backward - total), np.exp(edges - total), total


def node_marginals(nodes: Floats, transitions: Floats) -> Floats:
    """Return the first result of `sum_product`, for a chain that is not empty."""
    forward, backward, total = _both_ways(*_checked(nodes, transitions))
    return np.exp(forward + nodes + backward - total)


def log_partition(nodes: Floats, transitions: Floats) -> float:
    nodes, transitions = _checked(nodes, transitions)
    return float(np.logaddexp.reduce(_incoming(nodes, transitions)[-1] + nodes[-1])) if len(nodes) else 0.0


def sample(nodes: Floats, transitions: Floats, n: int, rng: np.random.Generator) -> Ints:
    """Return (n, tokens) labellings of one chain, drawn from its end back by the forward sums."""
    nodes, transitions = _checked(nodes, transitions)
    labels = np.empty((n, len(nodes)), np.int64)
    if not len(nodes):
        return labels
    forward = _incoming(nodes, transitions) + nodes
    if np.isneginf(forward[-1]).all():
        raise ValueError("no labelling is feasible")
    onward = np.zeros((n, nodes.shape[1]))
    for t in reversed(range(len(nodes))):
        labels[:, t] = draw(forward[t] + onward, rng)
        onward = transitions[min(t, len(transitions) - 1)].T[labels[:, t]]
    return labels


def stretch_probabilities(
    nodes: Floats, transitions: Floats, starts: Ints, labels: Ints, stretches: Ints, joins: Array
) -> Floats:
    """Return, for each `(start, end)` within one of some chains, the probability of agreeing there with `labels`.

    The transitions into the stretch and out of it must also be none of the (labels, labels) `joins`.
    """
    nodes, transitions = _checked(nodes, transitions)
    _sizes(starts, n := len(nodes))
    forward = _incoming(nodes, transitions, starts) + nodes
    backward = _incoming(nodes[::-1].copy(), _reversed(transitions), n - starts[::-1])[::-1] + nodes
    (start, end), tables = stretches.T, np.minimum(np.arange(n + 1), len(transitions) - 1)
    chain = np.searchsorted(starts, start, "right") - 1
    first, last = labels[start], labels[end - 1]
    into = np.where(joins.T[first], -np.inf, forward[start - 1] + transitions[tables[start], :, first])
    onward = np.where(joins[last], -np.inf, backward[end % n] + transitions[tables[end], last])
    entering = np.where(start > starts[chain], _log_sums(into), 0.0)
    leaving = np.where(end < starts[chain + 1], _log_sums(onward), 0.0)
    moves = transitions[tables[:n], np.roll(labels, 1), labels]
    moves[starts[starts < n]] = 0.0
    sums = np.r_[0.0, (nodes[np.arange(n), labels] + moves).cumsum()]
    within = sums[end] - sums[start] - moves[start]
    return np.exp(np.minimum(entering + within + leaving - _log_sums(forward[starts[chain + 1] - 1]), 0.0))


def _log_sums(table: Floats) -> Floats:
    """Return the logarithm of the sum of the exponentials of each row, which has some finite entry or is not needed."""
    most = np.maximum(table.max(axis=1), -np.finfo(np.float64).max)
    return most + np.log(np.exp(table - most[:, None]).sum(axis=1) + np.finfo(np.float64).tiny)


def _both_ways(nodes: Floats, transitions: Floats) -> tuple[Floats, Floats, float]:
    forward = _incoming(nodes, transitions)
    if (total := float(np.logaddexp.reduce(forward[-1] + nodes[-1]))) == -np.inf:
        raise ValueError("no labelling is feasible")
    return forward, _incoming(nodes[::-1].copy(), _reversed(transitions))[::-1], total


def _sizes(starts: Ints, n_tokens: int) -> Ints:
    sizes = sizes_of(starts)
    if starts[0] != 0 or starts[-1] != n_tokens or np.count_nonzero(sizes < 0):
        raise ValueError(f"the chains' offsets must rise from 0 to {n_tokens}")
    return sizes


def _checked(nodes: Floats, transitions: Floats) -> tuple[Floats, Floats]:
    nodes, transitions = writable(nodes, np.float64), writable(transitions, np.float64)
    if (
        nodes.ndim != 2
        or not nodes.shape[1]
        or transitions.shape not in (nodes.shape[1:] * 2, nodes.shape + nodes.shape[1:])
    ):
        raise ValueError(f"node scores {nodes.shape} do not fit transition scores {transitions.shape}")
    return nodes, transitions.reshape(-1, *transitions.shape[-2:])


def _reversed(transitions: Floats) -> Floats:
    """Return the tables of the chains read backwards."""
    return np.roll(transitions[::-1], 1, axis=0).transpose(0, 2, 1).copy()


@compiled
def _max_product(
    nodes: Floats, transitions: Floats, starts: Ints, best: Floats, lead: "_Leads", labels: Ints, scores: Floats
) -> None:
    """`best[t, b] = nodes[t, b] + max_a (best[t - 1, a] + transitions[a, b])`, then trace back."""
    n_labels = nodes.shape[1]
    for chain in range(len(scores)):
        first, length = starts[chain], starts[chain + 1] - starts[chain]
        if length == 0:
            continue
        for b in range(n_labels):
            best[0, b] = nodes[first, b]
        for t in range(1, length):
            here = best[t]
            _step(best[t - 1], transitions[min(first + t, len(transitions) - 1)], lead, here)
            for b in range(n_labels):
                here[b] += nodes[first + t, b]

        label = _argmax(best[length - 1])
        scores[chain], labels[first + length - 1] = best[length - 1, label], label
        for t in range(length - 2, -1, -1):
            if len(transitions) == 1:
                for a in range(n_labels):
                    best[t, a] += lead.incoming[label, a]
            else:
                for a in range(n_labels):
                    best[t, a] += transitions[first + t + 1, a, label]
            label = labels[first + t] = _argmax(best[t])


class _Leads(NamedTuple):
    """`lead[top, a]` bounds what a transition from `a` gains on the same one from `top`. It is NaN until needed."""

    lead: Floats
    incoming: Floats  # the table, transposed
    largest: Floats  # of each row
    floor: float  # a transition that weighs less is shunned
    survivors: Ints

    @classmethod
    def of(cls, transitions: Floats) -> "_Leads":
        """With a table for each token, no label is ever skipped."""
        lead = np.full(transitions.shape[1:], np.nan if len(transitions) == 1 else np.inf)
        table = transitions[0] if len(transitions) else lead
        largest = table.max(axis=1)
        floor = -_SLIGHT * float(largest.max(initial=0)) if len(lead) > _MANY else np.inf
        return cls(lead, np.ascontiguousarray(table.T), largest, floor, np.empty(len(lead) + 3, np.int64))


@inlined
def _step(before: Floats, table: Floats, leads: _Leads, here: Floats) -> None:
    """`here[b] = max_a (before[a] + table[a, b])`.

    Most labels `a` can be skipped: one that trails the top label by more than its lead is nobody's best predecessor.
    """
    top, survivors, count = _argmax(before), leads.survivors, 0
    lead, first = leads.lead[top], table[top]
    if np.isnan(lead[0]):
        _fill_lead(leads, top, lead)
    for a in range(len(here)):
        survivors[count] = a
        count += before[a] + lead[a] > before[top]
    for b in range(len(here)):
        here[b] = before[top] + first[b]
    survivors[count] = survivors[count + 1] = survivors[count + 2] = top
    for k in range(0, count, 4):  # four at a time, to read and write `here` less often
        a0, a1, a2, a3 = survivors[k], survivors[k + 1], survivors[k + 2], survivors[k + 3]
        s0, s1, s2, s3 = before[a0], before[a1], before[a2], before[a3]
        t0, t1, t2, t3 = table[a0], table[a1], table[a2], table[a3]
        for b in range(len(here)):
            here[b] = _larger(here[b], _larger(_larger(s0 + t0[b], s1 + t1[b]), _larger(s2 + t2[b], s3 + t3[b])))


@inlined
def _larger(a: float, b: float) -> float:
    return b if b > a else a


@inlined
def _argmax(scores: Floats) -> int:
    top, most = 0, scores[0]
    for k in range(1, len(scores)):
        if scores[k] > most:
            top, most = k, scores[k]
    return top


@inlined
def _fill_lead(leads: _Leads, top: int, lead: Floats) -> None:
    """With many labels, most transitions weigh about 0. The labels that `top` does not shun are bounded together."""
    for a in range(len(lead)):
        lead[a] = leads.largest[a] - leads.floor
    for b in range(len(lead)):
        into, own = leads.incoming[b], leads.incoming[b, top]
        if own < leads.floor:
            for a in range(len(lead)):
                lead[a] = _larger(lead[a], into[a] - own)


def _best_incoming(nodes: Floats, transitions: Floats, starts: Ints) -> Floats:
    """`incoming[t, b] = max_a (incoming[t - 1, a] + nodes[t - 1, a] + transitions[a, b])`."""
    incoming = np.zeros_like(nodes)
    _pass_maxima(nodes, transitions, starts, _Leads.of(transitions), np.empty(nodes.shape[1]), incoming)
    return incoming


@compiled
def _pass_maxima(
    nodes: Floats, transitions: Floats, starts: Ints, lead: "_Leads", before: Floats, incoming: Floats
) -> None:
    for chain in range(len(starts) - 1):
        for t in range(starts[chain] + 1, starts[chain + 1]):
            for a in range(len(before)):
                before[a] = incoming[t - 1, a] + nodes[t - 1, a]
            _step(before, transitions[min(t, len(transitions) - 1)], lead, incoming[t])


def _incoming(nodes: Floats, transitions: Floats, starts: Ints | None = None) -> Floats:
    """`incoming[t, b] = logsumexp_a (incoming[t - 1, a] + nodes[t - 1, a] + transitions[a, b])`, in each chain."""
    incoming, is_first = np.zeros_like(nodes), np.zeros(len(nodes) + 1, bool)
    is_first[0 if starts is None else starts] = True
    shift = max(float(transitions.max()), -np.finfo(np.float64).max)
    _pass_messages(nodes, transitions, np.exp(transitions - shift), shift, is_first, incoming)
    return incoming


@compiled
def _pass_messages(
    nodes: Floats, transitions: Floats, factors: Floats, shift: float, is_first: Array, incoming: Floats
) -> None:
    """Multiply by `factors = exp(transitions - shift)`, and redo in logarithms what underflows."""
    n_labels = nodes.shape[1]
    for t in range(len(nodes)):
        if is_first[t]:
            continue
        here, most = incoming[t], -np.inf
        table, scaled = transitions[min(t, len(transitions) - 1)], factors[min(t, len(factors) - 1)]
        for a in range(n_labels):
            most = max(most, incoming[t - 1, a] + nodes[t - 1, a])
        for a in range(n_labels):
            belief = np.exp(incoming[t - 1, a] + nodes[t - 1, a] - most)
            for b in range(n_labels):
                here[b] += belief * scaled[a, b]
        for b in range(n_labels):
            if here[b] > _TINY:
                here[b] = np.log(here[b]) + most + shift
            else:
                here[b] = -np.inf
                for a in range(n_labels):
                    here[b] = np.logaddexp(here[b], incoming[t - 1, a] + nodes[t - 1, a] + table[a, b])
