"""Labels that are only partly known, and the hidden states behind them."""

import heapq
import warnings
from collections.abc import Callable, Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from structsvm.arrays import Array, Floats, Ints, Label, Matrix
from structsvm.errors import ExampleError
from structsvm.features.numeric import place
from structsvm.structures.labels import LabelSet, is_choice


class Truths(NamedTuple):
    """Node v may have the labels `allowed[kinds[v]]`. The first rows are the single labels, and the next is all."""

    kinds: Ints
    allowed: Array | None  # None if every label is known

    @classmethod
    def of(cls, labels: LabelSet, flat: list[Label], starts: Ints | None, unknown: Label) -> "Truths":
        if unknown is None and set not in set(map(type, flat)):
            return cls(labels.encode(flat, starts), None)
        vague = [at for at, label in enumerate(flat) if is_choice(label, unknown)]
        plain, n_labels = list(flat), len(labels)
        for at in vague:
            plain[at] = labels.labels[0]
        kinds, rows = labels.encode(plain, starts), {(k,): k for k in range(n_labels)} | {(): n_labels}
        for at in vague:
            try:
                members = tuple(sorted(labels.encode(list(flat[at])))) if isinstance(flat[at], set | frozenset) else ()
                if not members and isinstance(flat[at], set | frozenset):
                    raise ValueError("its set of labels is empty")
            except ValueError as error:
                raise error if starts is None else ExampleError(*place(starts, at, 0), str(error)) from None
            kinds[at] = rows.setdefault(members, len(rows))
        allowed = np.array([np.isin(np.arange(n_labels), members) | (not members) for members in rows])
        return cls(kinds, allowed if (kinds >= n_labels).any() else None)

    def table(self, n_labels: int) -> Array:
        return np.eye(n_labels, dtype=bool) if self.allowed is None else self.allowed

    def some_labels(self) -> Ints:
        return self.kinds if self.allowed is None else self.allowed.argmax(axis=1)[self.kinds]

    def losses(self, costs: Floats) -> Floats:
        """Return each kind's losses: the least that any of its labels would charge. `costs` has a row per label."""
        return costs if self.allowed is None else np.array([costs[row].min(axis=0) for row in self.allowed])


def guessed_states(rows: Matrix, truths: Truths, n_labels: int, n_hidden: int) -> Ints:
    """Return a first state for each node: its label by least squares if unknown, and then its cluster in that label."""
    from sklearn.cluster import KMeans
    from sklearn.linear_model import Ridge

    labels, known = truths.some_labels(), np.flatnonzero(truths.kinds < n_labels)
    if truths.allowed is not None and len(known):
        fitted = Ridge().fit(rows[known], np.eye(n_labels)[labels[known]]).predict(rows).reshape(len(labels), -1)
        labels = np.where(truths.allowed[truths.kinds], fitted, -np.inf).argmax(axis=1)
    states = labels * n_hidden
    for label in np.unique(labels) if n_hidden > 1 else ():
        nodes = np.flatnonzero(labels == label)
        with warnings.catch_warnings(action="ignore"):  # that there are fewer distinct rows than states
            states[nodes] += KMeans(min(n_hidden, len(nodes)), n_init=3, random_state=0).fit_predict(rows[nodes])
    return states


def ranked(
    allowed: Array, best: Callable[[Array], Ints], max_marginals: Callable[[Array], Floats]
) -> Iterator[tuple[Ints, float]]:
    """Yield labellings with their scores, best first, from max-marginals alone (Yanover and Weiss 2003).

    Both functions take a (nodes, labels) table of what is allowed. Each labelling is the best of a part of them all,
    and the runner-up of some part is the next.
    """
    heap: list[tuple[float, int, int, Array, Ints]] = []
    order = count()

    def offer(allowed: Array, labels: Ints) -> float:
        scores = np.where(allowed, max_marginals(allowed), -np.inf)
        score, scores[np.arange(len(labels)), labels] = float(scores.max()), -np.inf
        if scores.max() > -np.inf:
            heapq.heappush(heap, (-scores.max(), next(order), int(scores.argmax()), allowed, labels))
        return score

    yield (labels := best(allowed)), offer(allowed, labels) if len(labels) else 0.0
    while heap:
        *_, cell, allowed, labels = heapq.heappop(heap)
        (node, label), taken, rest = divmod(cell, allowed.shape[1]), allowed.copy(), allowed.copy()
        taken[node], rest[node, label] = np.arange(allowed.shape[1]) == label, False
        offer(rest, labels)
        yield (labels := best(taken)), offer(taken, labels)
