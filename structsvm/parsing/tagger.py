"""The parser's part-of-speech tagger: a chain over features that suit any language."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from structsvm.arrays import Floats
from structsvm.features.encoder import FeatureEncoder, OnDemand
from structsvm.inference.chain import max_marginals
from structsvm.parsing.sentences import Sentence
from structsvm.parsing.tagger_features import word_features
from structsvm.weights.space import scored

_MARGIN, _MOST_CHOICES = 2.0, 3  # the parser chooses among the tags that trail the best by less than this


class Tagger:
    """Gives each word its likely tags."""

    def __init__(self, encoder: FeatureEncoder, tags: list[str], nodes: Floats, transitions: Floats) -> None:
        if (nodes.shape, transitions.shape) != ((encoder.n_features, len(tags)), (len(tags),) * 2):
            raise ValueError("the tagger's weights do not match its features and tags")
        if not tags or not all(isinstance(tag, str) for tag in tags):
            raise ValueError("the tagger's tags must be strings")
        if not all(table.dtype == np.float64 and np.isfinite(table).all() for table in (nodes, transitions)):
            raise ValueError("the tagger's weights must be finite floats")
        self.encoder, self.tags, self.nodes, self.transitions = encoder, tags, nodes, transitions

    def tag(self, sentences: Sequence[Sequence[str]]) -> list[Sentence]:
        matrix, starts = self.encoder.encode(OnDemand(word_features, sentences))
        best = max_marginals(scored(matrix, self.nodes), self.transitions, starts)
        margins = best.max(axis=1, keepdims=True) - best
        tokens, tags = np.nonzero(margins < _MARGIN)
        order = np.lexsort((margins[tokens, tags], tokens))
        pairs = list(zip(map(self.tags.__getitem__, tags[order].tolist()), margins[tokens, tags][order].tolist()))
        cuts = np.searchsorted(tokens, np.arange(len(best) + 1)).tolist()
        choices = [pairs[first : min(last, first + _MOST_CHOICES)] for first, last in pairwise(cuts)]
        return [
            Sentence(words, [each[0][0] for each in choices[first:last]], choices[first:last])
            for words, (first, last) in zip(sentences, pairwise(starts))
        ]

    def state(self) -> dict[str, Any]:
        return {
            "encoder": self.encoder.state(),
            "tags": self.tags,
            "nodes": self.nodes,
            "transitions": self.transitions,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Tagger":
        return cls(FeatureEncoder.from_state(state["encoder"]), state["tags"], state["nodes"], state["transitions"])
