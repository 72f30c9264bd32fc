"""The likely rewritings of some strings, scored by a chain and by trigrams of symbols with their chunks.

The two models make different mistakes, so their sum is more often right than either. Each symbol keeps a few chunks.
A state is its choice among them together with that of the symbol before, which makes the sum a chain again.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from structsvm.arrays import Floats, Ints, offsets, sizes_of
from structsvm.core.distribution import ratio
from structsvm.inference import chain
from structsvm.inference.alignment import Chunk
from structsvm.inference.trigrams import EDGE, Trigrams, keys_of, shifted

_MOST_CHOICES = 4
_WEIGHT = 0.12  # of the trigrams' log-probability, beside the chain's score


class Lattice(NamedTuple):
    nodes: Floats  # (symbols, states)
    transitions: Floats  # (symbols, states, states)
    starts: Ints
    columns: Ints  # (symbols, states): the chunk of each state
    chunks: Sequence[Chunk]

    @classmethod
    def of(
        cls, trellis: tuple[Floats, Floats], starts: Ints, units: Ints, trigrams: Trigrams, chunks: Sequence[Chunk]
    ) -> Self:
        """`trellis` has the chain's scores, and `units` the trigrams' unit for each symbol and chunk."""
        scores, moves = trellis
        columns = np.argsort(-chain.max_marginals(scores, moves, starts), axis=1, kind="stable")[:, :_MOST_CHOICES]
        (n, width), is_filled = columns.shape, sizes_of(starts) > 0
        firsts, lasts = starts[:-1][is_filled], starts[1:][is_filled] - 1
        own = np.take_along_axis(units, columns, 1)
        before, before_that = shifted(own, starts, 1), shifted(own, starts, 2)
        keys = keys_of(before_that[:, :, None, None], before[:, None, :, None], own[:, None, None, :])
        triples = _WEIGHT * trigrams.log_probabilities(keys)

        pairs = moves[np.roll(columns, 1, axis=0)[:, :, None], columns[:, None, :]].astype(np.float64)
        pairs[firsts] = -np.inf
        pairs[firsts, 0] = triples[firsts, 0, 0]
        pairs[lasts] += _WEIGHT * trigrams.log_probabilities(keys_of(before[lasts, :, None], own[lasts, None], EDGE))
        nodes = pairs + np.take_along_axis(scores, columns, 1)[:, None, :]

        transitions = np.full((n, *[width] * 4), -np.inf)
        for middle in range(width):
            transitions[:, :, middle, middle] = triples[:, :, middle]
        size = width**2
        return cls(nodes.reshape(n, size), transitions.reshape(n, size, size), starts, np.tile(columns, width), chunks)

    def tempered(self, temperature: float) -> Self:
        return self._replace(nodes=self.nodes / temperature, transitions=self.transitions / temperature)

    def each(self) -> list["Lattice"]:
        runs = [slice(*ends) for ends in pairwise(self.starts.tolist())]
        return [
            Lattice(
                self.nodes[run], self.transitions[run], offsets([run.stop - run.start]), self.columns[run], self.chunks
            )
            for run in runs
        ]

    def best(self) -> list[list[Chunk]]:
        chunks = self._chunks_of(self._best_states())
        return [chunks[first:last] for first, last in pairwise(self.starts.tolist())]

    def probabilities_of_best(self) -> Floats:
        """Return one for each string that is not empty."""
        strings = np.column_stack([self.starts[:-1], self.starts[1:]])[sizes_of(self.starts) > 0]
        none = np.zeros(self.transitions.shape[1:], bool)
        return chain.stretch_probabilities(
            self.nodes, self.transitions, self.starts, self._best_states(), strings, none
        )

    # The other methods are for a lattice of one string.

    def k_best(self, k: int) -> list[tuple[list[Chunk], float]]:
        return [(self._chunks_of(states), score) for states, score in chain.k_best(self.nodes, self.transitions, k)]

    def sample(self, n: int, rng: np.random.Generator) -> list[list[Chunk]]:
        return list(map(self._chunks_of, chain.sample(self.nodes, self.transitions, n, rng)))

    def entropy(self) -> float:
        of_nodes, of_edges, log_partition = chain.sum_product(self.nodes, self.transitions)
        tables = (of_nodes, self.nodes), (of_edges, self.transitions[1:])
        expected = sum(chances[chances > 0] @ scores[chances > 0] for chances, scores in tables)
        return max(float(log_partition - expected), 0.0)

    def probabilities_of_best_chunks(self) -> list[float]:
        is_best = self.columns == np.take_along_axis(self.columns, self._best_states()[:, None], 1)
        return (chain.sum_product(self.nodes, self.transitions)[0] * is_best).sum(axis=1).clip(max=1).tolist()

    def probability_of_joined(self, output: Chunk) -> float:
        """Sum over all the ways to cut an output into a chunk for each symbol."""
        sums = {(0, -1): 0.0}  # by the symbols written so far, and the last state
        for scores, moves, columns in zip(self.nodes, self.transitions, self.columns):
            later = defaultdict[tuple[int, int], float](lambda: -np.inf)
            for (start, last), total in sums.items():
                steps = scores + moves[last] if last >= 0 else scores
                for state in np.flatnonzero(steps > -np.inf).tolist():
                    chunk = self.chunks[columns[state]]
                    if output[start : (end := start + len(chunk))] == chunk:
                        later[end, state] = np.logaddexp(later[end, state], total + steps[state])
            sums = later
        whole = [total for (end, _), total in sums.items() if end == len(output)]
        return ratio(np.logaddexp.reduce(whole), chain.log_partition(self.nodes, self.transitions)) if whole else 0.0

    def _best_states(self) -> Ints:
        return chain.max_product(self.nodes, self.transitions, self.starts)[0]

    def _chunks_of(self, states: Ints) -> list[Chunk]:
        return [self.chunks[column] for column in self.columns[np.arange(len(states)), states].tolist()]
