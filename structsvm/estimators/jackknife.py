"""Training the parser's tagger, and tagging each training sentence by a tagger that did not see it."""

import copy
from collections.abc import Sequence
from itertools import compress, pairwise
from typing import Any

import numpy as np

from structsvm.arrays import Ints
from structsvm.core.batches import map_batches
from structsvm.estimators.progress import note
from structsvm.estimators.structured import StructuredSVM
from structsvm.features.encoder import FeatureEncoder, Features, OnDemand
from structsvm.parsing.sentences import Sentence
from structsvm.parsing.tagger import Tagger
from structsvm.parsing.tagger_features import word_features
from structsvm.structures.chain import Chain

FOLDS = 5
_C, _TOL = 0.07, 0.08


def tagging_model(chain: Chain, seed: int, n_jobs: int) -> StructuredSVM:
    return StructuredSVM(chain, _C, tol=_TOL, warm_start=True, n_jobs=n_jobs, random_state=seed)


def folds_of(n_sentences: int) -> Ints:
    """Neighbouring sentences share their rare words, so a fold is a run of them."""
    return np.arange(n_sentences) * min(FOLDS, n_sentences) // n_sentences


def train_tagger(sentences: Sequence[Sentence], seed: int, n_jobs: int, verbose: bool) -> tuple[Tagger, list[Sentence]]:
    """Return a tagger, and the sentences as tagged by others that did not train on them.

    The parser must learn from tags with the mistakes that it will meet later.
    """
    encoder, (matrix, starts) = FeatureEncoder.learn(
        OnDemand(word_features, [each.words for each in sentences]), Features(True)
    )
    X, Y = [matrix[first:last] for first, last in pairwise(starts)], [each.tags or () for each in sentences]
    tags = sorted({tag for y in Y for tag in y})

    def fit(model: StructuredSVM, weights: Any, name: str) -> Tagger:
        model.fit(X, Y, weights)
        if verbose:
            note(f"{name}: {model.history_[-1]['seconds']:.1f} s, gap {model.gap_:.2%}")
        return Tagger(encoder, tags, *model.structure_.tables(model.coef_))

    whole = tagging_model(Chain(tags, fit_intercept=False), seed, n_jobs)
    tagger, folds = fit(whole, None, "tagger"), folds_of(len(X))

    def hold_out(fold: int, _: int) -> list[Sentence]:
        """The warm start keeps only the dual mass of the other folds."""
        model, name = copy.copy(whole).set_params(n_jobs=1), f"tagger without fold {fold + 1}"
        other = fit(model, folds != fold, name) if len(X) > 1 else tagger
        return other.tag([each.words for each in compress(sentences, folds == fold)])

    return tagger, [sentence for fold in map_batches(hold_out, folds[-1] + 1, 1, n_jobs) for sentence in fold]
