"""Runs `Chain` over data sets."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from structsvm.arrays import Floats, Ints, gather
from structsvm.compiled import compiled
from structsvm.core.parts import len_of
from structsvm.core.problem import Outputs, Problem
from structsvm.inference.chain import max_product
from structsvm.interface.built_in import map_batches
from structsvm.structures.labelling import EDGES, NODES, SequenceBackend
from structsvm.structures.labels import least_loss
from structsvm.structures.restrictions import Forbidden, columns_of, per_node
from structsvm.weights.cells import CellVectors, cell_key
from structsvm.weights.space import Rows, Space, scored, split_weights

_TOKENS_PER_BATCH = 1024
_CHAINS_PER_BATCH = 128


class ChainProblem(Problem):
    concurrent = has_marginals = True
    sweeps_per_pass = 2

    def __init__(self, chain: Any, tokens: Rows, labels: Ints) -> None:
        self.space = Space(chain.blocks(), [tokens, chain._edge_rows(tokens)])
        self.batch_size = max(1, _TOKENS_PER_BATCH * self.space.n_examples // max(len(labels), 1))
        self._chain, self._labels, self._costs, self.least_loss = chain, labels, chain._costs, least_loss(chain._costs)
        self.truth = self._outputs(labels, labels, tokens.starts).cells

    def search(self, examples: Ints, weights: Floats, rescaling: str) -> Outputs:
        nodes, starts = self.space.row_scores(weights, NODES, examples)
        truths = self._labels[gather(self.space.starts[NODES], examples)[0]]
        nodes += self._costs[truths]
        shared = self._chain._selected is None
        edges = self.space.table(weights, EDGES) if shared else self.space.row_scores(weights, EDGES, examples)[0]
        nodes, transitions = self._chain._scores(nodes, edges, starts)
        return self._outputs(max_product(nodes, transitions, starts)[0], truths, starts)

    def gibbs(self, example: int, scores: list[Floats], loss_scale: float) -> tuple[list[Floats], float]:
        costs = self._costs[self._labels[slice(*self.space.starts[NODES][example : example + 2])]]
        nodes, edges = self._chain._sum_product([scores[NODES] + loss_scale * costs, scores[EDGES]])
        return [nodes, edges.reshape(scores[EDGES].shape)], float((nodes * costs).sum())

    def fingerprint(self) -> str:
        return self.checksum(self._costs, *(self._chain._forbidden or ()))

    def _outputs(self, labels: Ints, truths: Ints, starts: Ints) -> Outputs:
        cell_starts, keys = np.zeros_like(starts), np.empty(2 * len(labels), np.int64)
        losses = np.zeros(len(starts) - 1)
        _write_cells(labels, truths, starts, self._costs, cell_starts, keys, losses)
        return Outputs(CellVectors(cell_starts, keys[: cell_starts[-1]], np.ones(cell_starts[-1])), losses)


@compiled
def _write_cells(
    labels: Ints, truths: Ints, starts: Ints, costs: Floats, cell_starts: Ints, keys: Ints, losses: Floats
) -> None:
    end = 0
    for chain in range(len(losses)):
        first = starts[chain]
        for t in range(starts[chain + 1] - first):
            label = labels[first + t]
            losses[chain] += costs[truths[first + t], label]
            keys[end] = cell_key(NODES, t, label)
            end += 1
            if t > 0:
                keys[end] = cell_key(EDGES, t - 1, labels[first + t - 1] * len(costs) + label)
                end += 1
        cell_starts[chain + 1] = end


class ChainBackend(SequenceBackend):
    restrictions = ("known", "allowed", "forbidden")

    def bind(self, X: Sequence[Any], Y: Sequence[Any], learn: bool = False) -> Problem:
        chain = self.structure
        tokens, labels = chain._encode(X, Y, learn)
        if chain._forbidden is not None:
            chain._forbidden.check(labels, tokens.starts, chain._label_set)
        return ChainProblem(chain, tokens, labels)

    def predict(
        self, X: Sequence[Any], coef: Floats, n_jobs: int, known: Any = None, allowed: Any = None, forbidden: Any = None
    ) -> list[Any]:
        chain, labels = self.structure, self.structure._label_set
        node_weights, edge_weights = split_weights(chain.blocks(), coef)
        extra = None if forbidden is None else Forbidden.of(forbidden, labels)

        def decode(first: int, last: int) -> list[Any]:
            matrix, starts = tokens = chain._encoder.encode(X[first:last], first)
            edges = edge_weights if chain._selected is None else chain._edge_rows(tokens).matrix @ edge_weights
            nodes, transitions = chain._scores(scored(matrix, node_weights), edges, starts)
            if extra is not None:
                extra.restrict_ends(nodes, starts)
                transitions = transitions + extra.pairs
            for name, given in (("known", known), ("allowed", allowed)):
                for index in range(last - first if given is not None else 0):
                    self._restrict(nodes[starts[index] : starts[index + 1]], given[first + index], name, first + index)
            columns, scores = max_product(nodes, transitions, starts)
            for index in np.flatnonzero(scores == -np.inf).tolist():
                blocked = np.flatnonzero(np.isinf(nodes[starts[index] : starts[index + 1]]).all(axis=1))
                cause = (
                    f"no label is allowed at position {blocked[0]}"
                    if len(blocked)
                    else "each has a forbidden transition"
                )
                raise ValueError(f"example {first + index}: no labelling is feasible, as {cause}")
            return labels.decode(columns, starts)

        return [y for batch in map_batches(decode, len_of(X), _CHAINS_PER_BATCH, n_jobs) for y in batch]

    def _restrict(self, nodes: Floats, given: Any, name: str, example: int) -> None:
        for position, item in per_node(given, range(len(nodes)), name, example):
            kept = columns_of(self.structure._label_set, [item] if name == "known" else item, name, example, position)
            scores, nodes[position] = nodes[position, kept], -np.inf
            nodes[position, kept] = scores
