"""A parser's tagger: training it, and giving each word its likely tags, in training by a tagger that never saw it."""

import copy
from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import chain, pairwise
from typing import Any

import numpy as np

from structsvm.arrays import Floats, Input, Ints, offsets
from structsvm.compiled import compiled
from structsvm.core.batches import Batch
from structsvm.core.model import Model
from structsvm.estimators.tagging import Tagger
from structsvm.features.encoder import Indexed
from structsvm.inference.chain import max_marginals
from structsvm.neural.vectors import EncoderLike
from structsvm.parsing.sentences import Sentence
from structsvm.solvers.run import Settings
from structsvm.training.data import Data, Whole
from structsvm.training.examples import Examples
from structsvm.training.progress import note_fit
from structsvm.training.stages import Stage
from structsvm.training.train import Fit

_STAGE = Stage("tagger", C=0.07, tol=0.08)
_MARGIN, _MOST_CHOICES = 2.0, 3  # the parser chooses among the tags that trail the best by less than this
#: For each word, its likely tags, best first, each with how far it trails the best.
Choices = list[list[tuple[str, float]]]


def train_tagger(treebank: Data[list[Sentence]], settings: Settings) -> tuple[Tagger, Data[list[Sentence]]]:
    """Return a tagger, and the sentences as tagged by others that did not train on them. Some may have no tags.

    The parser must learn from tags with the mistakes that it will meet later.
    """
    examples = treebank.map(_with_tags)
    if not any(examples.gather(len)):
        raise ValueError("the tagger needs some whole trees: give a few, or use features='lexical'")
    tagger = examples.run(_new_tagger(settings, C=_STAGE.C, tol=_STAGE.tol).fit_data)
    if settings.verbose:
        note_fit(_STAGE.name, tagger.model_.certificate)
    whole, tagger = Fit(tagger.model_, tagger.memory_), tagger.for_prediction()
    held_out = _STAGE.jackknifed(examples.map(_indexed, tagger), whole, settings, _choices)
    return tagger, treebank.map(_jackknifed, held_out, tagger)


def train_tagger_further(
    tagger: Tagger, sentences: list[Sentence], settings: Settings
) -> tuple[Tagger, list[Sentence]]:
    """Like `train_tagger`, but go on from a tagger, which is left as it was.

    The old tagger stands in for the jackknife, as it has not seen the sentences. But a word gets its tags from the
    new one if its true tag is new, or if another sentence would have taught it.
    """
    words, examples = [each.words for each in sentences], _with_tags(sentences)
    by_old = with_likely_tags(tagger, words)
    if not len(examples):
        return tagger, by_old
    later = copy.copy(tagger).set_params(random_state=settings.seed, n_jobs=settings.n_jobs)
    later.partial_fit(examples.X, examples.Y)
    if settings.verbose:
        note_fit(_STAGE.name, later.model_.certificate)
    known, tagged = set(tagger.labels_), []
    counts = Counter(pair for x, y in zip(examples.X, examples.Y) for pair in set(zip(x, y)))
    for true, old, new in zip(sentences, by_old, with_likely_tags(later, words)):
        choices = list(old.choices or ())
        for t, (word, tag, likely) in enumerate(zip(true.words, true.tags or (), new.choices or ())):
            if tag not in known or counts[word, tag] > 1:
                choices[t] = likely
        tagged.append(_sentence(true.words, choices))
    return later.for_prediction(), tagged


def train_encoder_tagger(sentences: list[Sentence], encoder: EncoderLike, settings: Settings) -> Tagger:
    """A network needs no tags, so there is no jackknife."""
    tagger = _new_tagger(settings, encoder=encoder, tol=0.1).fit_data(Whole(_with_tags(sentences)))
    if settings.verbose:
        note_fit(_STAGE.name, tagger.model_.certificate)
    return tagger.for_prediction()


def with_likely_tags(tagger: Tagger, sentences: Sequence[Sequence[str]]) -> list[Sentence]:
    """Give each word its best tag, and the few among which a parse may choose."""
    return list(map(_sentence, sentences, _choices(tagger.model_, tagger.reading_.inputs(sentences))))


def _new_tagger(settings: Settings, **params: Any) -> Tagger:
    return Tagger("treebank", many_labels=True, random_state=settings.seed, n_jobs=settings.n_jobs, **params)


def _with_tags(sentences: list[Sentence]) -> Examples:
    tagged = [each for each in sentences if each.tags]
    return Examples.unweighted([each.words for each in tagged], [each.tags for each in tagged])


def _indexed(examples: Examples, tagger: Tagger) -> Examples:
    encoder = tagger.structure_.feature_encoders_[0]
    return examples.with_inputs(Indexed(encoder.encode(tagger.reading_.inputs(examples.X))))


def _jackknifed(sentences: list[Sentence], held_out: list[Choices], tagger: Tagger) -> list[Sentence]:
    """A sentence without tags was in no tagger's training set."""
    of_tagged = iter(held_out)
    of_others = iter(with_likely_tags(tagger, [each.words for each in sentences if not each.tags]))
    return [_sentence(each.words, next(of_tagged)) if each.tags else next(of_others) for each in sentences]


def _sentence(words: Sequence[str], choices: Sequence[Sequence[tuple[str, float]]]) -> Sentence:
    return Sentence(words, [likely[0][0] for likely in choices], choices)


def _choices(model: Model, inputs: Sequence[Input]) -> list[Choices]:
    return list(chain.from_iterable(model.posterior(inputs).map(partial(_choices_in, model))))


def _choices_in(model: Model, batch: Batch) -> list[Choices]:
    starts, labels = batch.starts(0), model.structure.labels_
    nodes, transitions = model.structure.trellis(batch, batch.scores(model.scorer))
    best = max_marginals(nodes, transitions, starts)
    tags, margins = np.empty((len(best), _MOST_CHOICES), np.int64), np.empty((len(best), _MOST_CHOICES))
    counts = np.empty(len(best), np.int64)
    _list_likely(best, tags, margins, counts)
    is_listed = np.arange(_MOST_CHOICES) < counts[:, None]
    pairs = list(zip(map(labels.__getitem__, tags[is_listed].tolist()), margins[is_listed].tolist()))
    choices = [pairs[first:last] for first, last in pairwise(offsets(counts).tolist())]
    return [choices[first:last] for first, last in pairwise(starts.tolist())]


@compiled
def _list_likely(scores: Floats, tags: Ints, margins: Floats, counts: Ints) -> None:
    """List each word's best few tags within `_MARGIN` of its best, which this overwrites in `scores`."""
    for word in range(len(scores)):
        own, best, count = scores[word], -np.inf, 0
        while count < tags.shape[1]:
            tag = 0
            for other in range(1, len(own)):
                tag = other if own[other] > own[tag] else tag
            best = max(best, own[tag])
            if not best - own[tag] < _MARGIN:
                break
            tags[word, count], margins[word, count], own[tag] = tag, best - own[tag], -np.inf
            count += 1
        counts[word] = count
