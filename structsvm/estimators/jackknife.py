"""The parser's tagger: training it, keeping it, and tagging each training sentence by one that did not see it."""

import copy
import math
from collections import Counter
from collections.abc import Sequence
from itertools import compress, pairwise
from typing import Any

import numpy as np

from structsvm.core.batches import map_batches
from structsvm.estimators.kernel_choice import restored_weights, weights_state
from structsvm.estimators.progress import note_fit
from structsvm.estimators.stage import folds_of
from structsvm.estimators.tagging import Tagger
from structsvm.features.encoder import FeatureEncoder, Features, OnDemand
from structsvm.features.treebank_words import word_features
from structsvm.inference.chain import max_marginals
from structsvm.parsing.sentences import Sentence
from structsvm.persistence.input_spec import TAGGER, InputSpec
from structsvm.persistence.loading import CERTIFICATE
from structsvm.weights.space import scored

_C, _TOL = 0.07, 0.08
_MARGIN, _MOST_CHOICES = 2.0, 3  # the parser chooses among the tags that trail the best by less than this
_UNCERTIFIED = dict(zip(CERTIFICATE, (math.nan, 0.0, math.nan, "exact", False, 0, ())))  # in the first release's files


def tagging_model(features: str, **params: Any) -> Tagger:
    return Tagger(features, C=_C, tol=_TOL, warm_start=True, many_labels=True, **params)


def train_tagger(sentences: Sequence[Sentence], seed: int, n_jobs: int, verbose: bool) -> tuple[Tagger, list[Sentence]]:
    """Return a tagger, and the sentences as tagged by others that did not train on them.

    The parser must learn from tags with the mistakes that it will meet later. All the fits share one set of features.
    """
    encoder, (matrix, starts) = FeatureEncoder.learn(
        OnDemand(word_features, [each.words for each in sentences]), Features(True)
    )
    X, Y = [matrix[first:last] for first, last in pairwise(starts)], [each.tags or () for each in sentences]

    def fit(model: Tagger, weights: Any, name: str) -> Tagger:
        model.fit(X, Y, weights)
        if verbose:
            note_fit(name, model)
        return restored_tagger(_fitted_state(model), encoder)

    whole = tagging_model("given", fit_intercept=False, random_state=seed, n_jobs=n_jobs)
    tagger, folds = fit(whole, None, "tagger"), folds_of(len(X))

    def hold_out(fold: int, _: int) -> list[Sentence]:
        """The warm start keeps only the dual mass of the other folds."""
        model, name = copy.copy(whole).set_params(n_jobs=1), f"tagger without fold {fold + 1}"
        other = fit(model, folds != fold, name) if len(X) > 1 else tagger
        return with_likely_tags(other, [each.words for each in compress(sentences, folds == fold)])

    return tagger, [sentence for fold in map_batches(hold_out, folds[-1] + 1, 1, n_jobs) for sentence in fold]


def tagger_with_more(
    tagger: Tagger, sentences: Sequence[Sentence], seed: int, n_jobs: int, verbose: bool
) -> tuple[Tagger, list[Sentence]]:
    """Like `train_tagger`, but go on from a tagger, which is left as it was. Some sentences may have no tags.

    The old tagger stands in for the jackknife, as it has not seen the sentences. But a word gets its tags from the
    new one if its true tag is new, or if another sentence would have taught it.
    """
    model, words = copy.copy(tagger).set_params(random_state=seed, n_jobs=n_jobs), [each.words for each in sentences]
    if not (whole := [each for each in sentences if each.tags]):
        return tagger, with_likely_tags(tagger, words)
    model.partial_fit([each.words for each in whole], [each.tags for each in whole])
    if verbose:
        note_fit("tagger", model)
    model, known, tagged = restored_tagger(tagger_state(model)), set(tagger.labels_), list[Sentence]()
    counts = Counter(pair for each in whole for pair in set(zip(each.words, each.tags or ())))
    for true, old, new in zip(sentences, with_likely_tags(tagger, words), with_likely_tags(model, words)):
        choices = list(old.choices or ())
        for t, (word, tag, likely) in enumerate(zip(true.words, true.tags or (), new.choices or ())):
            if tag not in known or counts[word, tag] > 1:
                choices[t] = likely
        tagged.append(Sentence(true.words, [each[0][0] for each in choices], choices))
    return model, tagged


def with_likely_tags(tagger: Tagger, sentences: Sequence[Sequence[str]]) -> list[Sentence]:
    """Give each word its best tag, and the few among which a parse may choose."""
    chain = tagger.structure_
    matrix, starts = chain.feature_encoders_[0].encode(OnDemand(word_features, sentences))
    nodes, transitions = chain.tables(tagger._coef)
    best = max_marginals(scored(matrix, nodes), transitions, starts)
    margins = best.max(axis=1, keepdims=True) - best
    tokens, tags = np.nonzero(margins < _MARGIN)
    order = np.lexsort((margins[tokens, tags], tokens))
    pairs = list(zip(map(chain.labels_.__getitem__, tags[order].tolist()), margins[tokens, tags][order].tolist()))
    cuts = np.searchsorted(tokens, np.arange(len(best) + 1)).tolist()
    choices = [pairs[first : min(last, first + _MOST_CHOICES)] for first, last in pairwise(cuts)]
    return [
        Sentence(words, [each[0][0] for each in choices[first:last]], choices[first:last])
        for words, (first, last) in zip(sentences, pairwise(starts))
    ]


def tagger_state(tagger: Tagger) -> dict[str, Any]:
    """Return a parser's tagger as plain data."""
    return _fitted_state(tagger) | {"encoder": tagger.structure_.feature_encoders_[0].state()}


def restored_tagger(state: dict[str, Any], encoder: FeatureEncoder | None = None) -> Tagger:
    """Undo `tagger_state`."""
    encoder = encoder or FeatureEncoder.from_state(state["encoder"])
    if not all(isinstance(tag, str) for tag in state["tags"]):
        raise ValueError("the tagger's tags must be strings")
    tagger = tagging_model("treebank").set_params(warm_start=False)
    tagger._fitted = tagger._structure()
    tagger._fitted.know(encoder, state["tags"])
    in_tables = "coef" not in state  # as the first release kept them
    coef = np.concatenate([state["nodes"], state["transitions"]], axis=None) if in_tables else state["coef"]
    tagger._coef = restored_weights(coef, tagger._fitted, None)
    tagger._spec = vars(InputSpec(TAGGER, "conll", {"n_inputs": 1, "numbered": False}, plain_words=True))
    for name in CERTIFICATE:
        setattr(tagger, name, state.get("certificate", _UNCERTIFIED)[name])
    return tagger


def _fitted_state(tagger: Tagger) -> dict[str, Any]:
    certificate = {name: getattr(tagger, name) for name in CERTIFICATE}
    return {"tags": tagger.labels_, "coef": weights_state(tagger._coef), "certificate": certificate}
