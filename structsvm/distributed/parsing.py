"""The parser on a cluster: its tagger and the jackknife are trained there too."""

from itertools import compress
from typing import Any

from nltk import Tree

from structsvm.distributed.cluster import Cluster
from structsvm.distributed.tagging import train_tagger
from structsvm.distributed.training import train
from structsvm.distributed.worker import Examples, as_examples, numbered_from
from structsvm.estimators.jackknife import restored_tagger, tagger_state, tagging_model, with_likely_tags
from structsvm.estimators.parser import MaxMarginParser
from structsvm.estimators.progress import note
from structsvm.estimators.stage import FOLDS, folds_of
from structsvm.estimators.tagging import Tagger
from structsvm.parsing.sentences import Sentence, sentences_of


def train_parser(model: MaxMarginParser, cluster: Cluster) -> None:
    structure = model._structure()
    structure._check_parameters()
    examples = cluster.map(_treebank, cluster.partitions, cluster.firsts)
    model._tagger = model._true_tags = model._jackknifed = None
    if model.features == "default":
        model._tagger = _tagger(model, cluster, examples, None)
        taggers = [_tagger(model, cluster, examples, fold) for fold in range(min(FOLDS, max(cluster.sizes)))]
        examples = cluster.map(_jackknifed, examples, cluster.put(taggers))
    train(model, structure, cluster, examples)


def _tagger(parser: MaxMarginParser, cluster: Cluster, examples: list[Any], fold: int | None) -> Tagger:
    """A fold is a run of sentences from every partition."""
    settings, held_out = parser._settings(), fold if max(cluster.sizes) > 1 else None
    model = tagging_model("treebank", random_state=settings.seed, n_jobs=settings.n_jobs)
    train_tagger(model, cluster, cluster.map(_tagging, examples, held_out))
    if parser.verbose:
        note(
            f"tagger{'' if fold is None else f' without fold {fold + 1}'}: {model.n_iter_} rounds, gap {model.gap_:.2%}"
        )
    return restored_tagger(tagger_state(model))


def _treebank(items: list[Any], first: int) -> Examples:
    examples = as_examples([(None, item) if isinstance(item, Tree) else item for item in items], first)
    with numbered_from(first):
        return examples._replace(X=[Sentence(each.words) for each in sentences_of(examples.Y)])


def _tagging(treebank: Examples, held_out: int | None) -> Examples:
    sentences = sentences_of(treebank.Y)
    X, Y = [each.words for each in sentences], [each.tags for each in sentences]
    return Examples(X, Y, 1.0 * (folds_of(len(Y)) != held_out), treebank.first)


def _jackknifed(treebank: Examples, taggers: list[Tagger]) -> Examples:
    folds, words = folds_of(len(treebank.X)), [each.words for each in treebank.X]
    tagged = [with_likely_tags(taggers[fold], list(compress(words, folds == fold))) for fold in range(folds[-1] + 1)]
    return treebank._replace(X=[sentence for fold in tagged for sentence in fold])
