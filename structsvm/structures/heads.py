"""A dependency tree as the head of each word: its number from 1, or 0 for the root. -1 stands for an unknown head."""

from collections.abc import Sequence
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np

from structsvm.arrays import Ints, offsets, owners
from structsvm.errors import ExampleError
from structsvm.inference.eisner import best_projective

MAX_WORDS = 400


def check_lengths(sentences: Sequence[Any], first: int) -> None:
    for example, sentence in enumerate(sentences, first):
        if len(sentence) > MAX_WORDS:
            raise ExampleError(example, None, f"it has {len(sentence):,} words, over the limit of {MAX_WORDS}")


def checked_heads(Y: Sequence[Any], lengths: Ints, first: int = 0) -> Ints:
    """Return the heads of some trees, end to end."""
    flat: list[int] = []
    for example, (y, n) in enumerate(zip(Y, lengths.tolist()), first):
        if isinstance(y, str) or not hasattr(y, "__len__") or len(y) != n:
            raise ExampleError(example, None, f"expected a head for each of its {n} words, got {y!r:.80}")
        if fault := first_fault(heads := y.tolist() if hasattr(y, "tolist") else list(y)):
            raise ExampleError(example, *fault)
        flat += [-1 if head is None else head for head in heads]
    return np.array(flat, np.int64)


def first_fault(heads: Sequence[Any]) -> tuple[int, str] | None:
    """Return the position and the cause of the first reason why no tree has these heads. None is any head."""
    root = None
    for position, head in enumerate(heads):
        if head is not None and not (
            (type(head) is int or isinstance(head, Integral)) and 0 <= int(head) <= len(heads)
        ):
            return position, f"the head {head!r} is neither 0, for the root, nor a word's number from 1 to {len(heads)}"
        if head == 0 and root is not None:
            return position, f"words {root} and {position + 1} both have the head 0, but a tree has one root"
        root = position + 1 if head == 0 else root
    reached_from = [-1] + [0] * len(heads)
    for start in range(1, len(heads) + 1):
        word, path = start, []
        while not reached_from[word]:
            path.append(word)
            reached_from[word], word = start, heads[word - 1] or 0
        if reached_from[word] == start:
            return word - 1, f"the heads form a cycle: {' -> '.join(map(str, [*path[path.index(word) :], word]))}"
    return None


def first_arcs(starts: Ints) -> Ints:
    """Return where each word's arcs begin, among the n (n + 1) of each sentence."""
    return offsets(np.diff(starts)[owners(starts)] + 1)


def nearest_projective(heads: Ints, starts: Ints) -> Ints:
    """Return the projective trees that keep the most heads. Of those, they give the most words their grandparent."""
    arcs, known, before = first_arcs(starts), heads >= 0, starts[owners(starts)]
    scores, grandparents = np.zeros(arcs[-1]), np.where(heads > 0, heads[before + heads - 1], -1)
    scores[(arcs[:-1] + grandparents)[grandparents >= 0]] = 1 / (1 + np.diff(starts).max(initial=0))
    scores[(arcs[:-1] + heads)[known]] = 1.0
    return best_projective(scores, starts)[0]


def split(heads: Ints, starts: Ints) -> list[list[int]]:
    flat = heads.tolist()
    return [flat[first:last] for first, last in pairwise(starts.tolist())]
