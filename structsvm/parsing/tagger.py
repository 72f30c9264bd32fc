"""The parser's part-of-speech tagger: a chain over features that suit any language."""

import copy
from collections.abc import Sequence
from itertools import compress, pairwise
from typing import Any

import numpy as np

from structsvm.arrays import Floats, Ints
from structsvm.estimators.progress import note
from structsvm.estimators.structured import StructuredSVM
from structsvm.features.encoder import FeatureEncoder, OnDemand, Features
from structsvm.inference.chain import max_marginals
from structsvm.interface.built_in import map_batches
from structsvm.parsing.sentences import Sentence
from structsvm.parsing.tagger_features import word_features
from structsvm.structures.chain import Chain
from structsvm.weights.space import scored

FOLDS = 5
_C, _TOL = 0.07, 0.08
_MARGIN, _MOST_CHOICES = 2.0, 3  # the parser chooses among the tags that trail the best by less than this


def tagging_model(chain: Chain, seed: int, n_jobs: int) -> StructuredSVM:
    return StructuredSVM(chain, _C, tol=_TOL, warm_start=True, n_jobs=n_jobs, random_state=seed)


def folds_of(n_sentences: int) -> Ints:
    """Neighbouring sentences share their rare words, so a fold is a run of them."""
    return np.arange(n_sentences) * min(FOLDS, n_sentences) // n_sentences


class Tagger:
    def __init__(self, encoder: FeatureEncoder, tags: list[str], nodes: Floats, transitions: Floats) -> None:
        if (nodes.shape, transitions.shape) != ((encoder.n_features, len(tags)), (len(tags),) * 2):
            raise ValueError("the tagger's weights do not match its features and tags")
        if not tags or not all(isinstance(tag, str) for tag in tags):
            raise ValueError("the tagger's tags must be strings")
        if not all(table.dtype == np.float64 and np.isfinite(table).all() for table in (nodes, transitions)):
            raise ValueError("the tagger's weights must be finite floats")
        self.encoder, self.tags, self.nodes, self.transitions = encoder, tags, nodes, transitions

    @classmethod
    def train(
        cls, sentences: Sequence[Sentence], seed: int, n_jobs: int, verbose: bool
    ) -> tuple["Tagger", list[Sentence]]:
        """Return a tagger, and the sentences as tagged by others that did not train on them.

        The parser must learn from tags with the mistakes that it will meet later.
        """
        encoder, (matrix, starts) = FeatureEncoder.learn(
            OnDemand(word_features, [each.words for each in sentences]), Features(True)
        )
        X, Y = [matrix[first:last] for first, last in pairwise(starts)], [each.tags or () for each in sentences]
        tags = sorted({tag for y in Y for tag in y})

        def fit(model: StructuredSVM, weights: Any, name: str) -> "Tagger":
            model.fit(X, Y, weights)
            if verbose:
                note(f"{name}: {model.history_[-1]['seconds']:.1f} s, gap {model.gap_:.2%}")
            return cls(encoder, tags, *model.structure_.tables(model.coef_))

        whole = tagging_model(Chain(tags, fit_intercept=False), seed, n_jobs)
        tagger, folds = fit(whole, None, "tagger"), folds_of(len(X))

        def hold_out(fold: int, _: int) -> list[Sentence]:
            """The warm start keeps only the dual mass of the other folds."""
            model, name = copy.copy(whole).set_params(n_jobs=1), f"tagger without fold {fold + 1}"
            other = fit(model, folds != fold, name) if len(X) > 1 else tagger
            return other.tag([each.words for each in compress(sentences, folds == fold)])

        return tagger, [sentence for fold in map_batches(hold_out, folds[-1] + 1, 1, n_jobs) for sentence in fold]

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
