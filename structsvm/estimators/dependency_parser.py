"""`DependencyParser`: from a CoNLL-U treebank to a parser of words or raw text."""

import copy
import dataclasses
import re
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, astuple, dataclass
from functools import partial
from itertools import chain, count, repeat
from operator import attrgetter
from typing import Any, NamedTuple, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from structsvm.arrays import Floats, Input, State, equal
from structsvm.core.batches import map_batches
from structsvm.core.confidence import Confidence
from structsvm.core.examples import as_examples
from structsvm.core.model import Model
from structsvm.core.parameters import text_digest
from structsvm.core.posterior import Posterior
from structsvm.core.restrictions import Restrictions
from structsvm.docstrings import documented
from structsvm.encoders import keeping_vectors
from structsvm.estimators import parameters
from structsvm.estimators.base import OF_A_FIT, OF_INPUTS
from structsvm.estimators.dependency_inputs import (
    as_sentences,
    as_treebank,
    checked_columns,
    count_crossing,
    kept_columns,
    raw_text_of,
    with_columns,
)
from structsvm.estimators.dependency_stages import COLUMNS, Described, Stages, TokenRow, relations_to_learn, true_tags
from structsvm.estimators.morphology import Morphology
from structsvm.estimators.pipeline import Pipeline, small_enough
from structsvm.estimators.splitting import Splitter, over_texts, split_text
from structsvm.estimators.tagging import Tagger
from structsvm.features.arcs import DERIVED, FEATS_TEMPLATES, ROLE_TEMPLATES, TEMPLATES
from structsvm.features.pairs import parse_template
from structsvm.io.collector import collector_paused, release_freed_memory
from structsvm.io.dependencies import Dependencies
from structsvm.io.raw_text import warn_if_untokenised
from structsvm.kinds import BOOLEAN
from structsvm.metrics.dependencies import DependencyScores, dependency_scores
from structsvm.neural.scorer import NetworkProblem
from structsvm.neural.vectors import EncoderLike, Vectors
from structsvm.pickling import public
from structsvm.solvers.run import Settings
from structsvm.structures.dependency_tree import DependencyTree, HeadDistribution
from structsvm.structures.heads import MAX_WORDS, check_lengths, checked_heads
from structsvm.terms import CERTIFICATE, METHODS, SOLVER
from structsvm.training.data import Data, Whole
from structsvm.training.examples import Examples
from structsvm.training.progress import note
from structsvm.training.stages import Jackknifed, meanwhile
from structsvm.weights.scorers import Weights

_MOST_CROSSING = 0.03  # of heads: if a projective model would lose more, that outweighs what siblings gain
_BATCH, _N_NAMED, _SAMPLE = 256, 200, 2000


class _Read(NamedTuple):
    """Some sentences with all that comes before their heads."""

    sentences: list[Dependencies]
    described: Described
    columns: list[dict[str, list[str]]]
    inputs: list[TokenRow]


_OF_METHODS = """
X : list
    The trees, as `Dependencies`. If `y` has those, this has their sentences.
y : list of Dependencies, or None
    The trees, if `X` does not have them.
sentence : list or Dependencies
    One sentence, in any form that `predict` takes.
from_text : bool
    Start from the trees' raw text, in the paragraphs that their file marks.
"""


@public()
@documented(SOLVER, methods=_OF_METHODS + METHODS, attributes=CERTIFICATE)
@dataclass(eq=False, repr=False)
class DependencyParser(Pipeline):
    """Split raw text, and give each word its lemma, its tags, its features, its head and its relation.

    It learns from a treebank in any language. `C`, `tol`, `l1` and the certificate are for the heads.

    Parameters
    ----------
    projective : "auto" or bool
        A projective parser forbids crossing arcs, and also scores adjacent siblings. "auto" is projective
        unless over 3% of the training heads would change.
    encoder : str, path, Encoder or None
        A pretrained model. Arcs and relations are then scored from its vectors by a small network. That is far
        more accurate, but the fit is not convex and has no certificate.
    extra_templates : list of str, or None
        More features of an arc, such as `"lemma[h] feats[d] direction"`. They may read the predicted lemma,
        XPOS and FEATS, and any other `columns` that every sentence has.
    n_candidates : int or None
        How many of each word's likeliest heads get features. The other arcs share one weight. None is all.
    splitter : bool
        Learn to split raw text and to expand multiword tokens. Otherwise text is split by rules.

    Attributes
    ----------
    columns_ : list of str
        Those of "lemma", "xpos" and "feats" that the treebank had, and that the parser predicts.
    tagger_ : Tagger
        The tagger of UPOS.
    heaviest_features_ : list of (str, float)
        The 200 heaviest features of the first 2,000 training trees, with their weights.
    coef_ : array
        The hashed weights of the heads.

    Examples
    --------
    >>> from structsvm import DependencyParser
    >>> from structsvm.datasets import load_toy_dependencies
    >>> parser = DependencyParser().fit(load_toy_dependencies()[:100])
    >>> parser.predict_text("She has a dog.")[0].heads
    [2, 0, 4, 2, 2]
    """

    projective: str | bool = "auto"
    _: KW_ONLY
    encoder: EncoderLike | None = None
    C: float = 0.04
    tol: float = 0.1
    l1: float = 0.0
    extra_templates: str | Sequence[str] | None = None
    n_candidates: int | None = 10
    splitter: bool = True

    _splitter = cast(Splitter | None, None)
    _stateful_attributes = OF_A_FIT | {"_stages": Stages, "_splitter": Splitter, "_jackknifed": Jackknifed}
    _plain_attributes = (*OF_INPUTS, "heaviest_features_")
    _structure_types = (DependencyTree,)

    def fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Train on a list of `Dependencies`: `fit(trees)`, or `fit(sentences, trees)`. Weights apply to the heads."""
        return self.fit_data(Whole(as_treebank(X, y, sample_weight)))

    def partial_fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from more trees, which may have new words, tags and relations, without the old ones.

        Each step's penalty is on the distance from its present weights, and the certificate is for that problem.
        """
        if not self.__sklearn_is_fitted__():
            return self.fit(X, y, sample_weight)
        self._check_can_learn_more()
        trees, settings, structure = as_treebank(X, y, sample_weight), self.solver_settings(), self.structure_
        now: State = {"n_candidates": self.n_candidates, "extra_templates": self._extra_templates()}
        if self.projective != "auto":
            now["projective"] = self.projective
        extra = structure.templates[len(_built_in_templates("feats" in self._stages.morphology.names)) :]
        parameters.check_unchanged(now, structure.get_params() | {"extra_templates": extra})
        with self._all_or_nothing():
            stages, (tokens, _) = self._stages.trained_further(trees, settings)
            self._stages: Stages = stages
            self._jackknifed = Jackknifed(_words_digest(trees), None, _without_words(tokens))
            examples = _of_heads(trees, tokens, structure.columns, stages.morphology)
            self._train_further(examples, structure)
            self.heaviest_features_ = _heaviest(examples, self.model_)
            if self.splitter and self._splitter is not None:
                self._splitter = Splitter.trained(Whole(trees), settings, self._splitter)
        return self

    @property
    def tagger_(self) -> Tagger:
        check_is_fitted(self)
        return self._stages.tagger

    @property
    def columns_(self) -> list[str]:
        check_is_fitted(self)
        return list(self._stages.morphology.names)

    @keeping_vectors()
    def predict(
        self,
        X: Any,
        *,
        keep_tags: bool = False,
        keep_columns: bool | Iterable[str] = False,
        expand: bool | None = None,
        known: Any = None,
        allowed: Any = None,
    ) -> list[Dependencies]:
        """Return the analysis of each sentence.

        Parameters
        ----------
        X : list
            Each sentence is a list of tokens, a list of `(word, tag)` pairs, or `Dependencies`.
        keep_tags : bool, default=False
            Keep the tags of `Dependencies`. Those of pairs are always kept.
        keep_columns : bool or list of str, default=False
            Keep what `Dependencies` have in these of their columns `lemma`, `xpos` and `feats`, and fill in the rest.
        expand : bool or None, default=None
            Whether to expand multiword tokens such as French `au`, in sentences that have nothing but tokens. None
            expands those that training never had as words, and True also judges the others by their context.
        known : list, default=None
            For each sentence, None or a dict from the places of words to their heads.
        allowed : list, default=None
            The same with a set of heads for each word.
        """
        model, (sentences, keep_tags) = self._model, as_sentences(as_examples(X, "X"), keep_tags)
        restrictions, kept = Restrictions.of(len(sentences), known, allowed), kept_columns(keep_columns)
        sentences = sentences if restrictions.given else self._expanded(sentences, expand)
        typed = [each.words for each in sentences if each.tokens is None]
        warn_if_untokenised(typed, lambda: self.tagger_.vocabulary_)

        def parse(number: int, _: int) -> list[Dependencies]:
            first, last = runs[number]
            read = self._read(sentences[first:last], keep_tags, kept, first)
            return self._parsed(read, model.posterior(read.inputs, restrictions, first=first).best(), first)

        size = _BATCH if self._network is None else 16 * _BATCH  # an encoder does better with many sentences at once
        runs = small_enough(list(map(len, sentences)), size) if sentences else []
        with collector_paused():
            return list(chain.from_iterable(map_batches(parse, len(runs), 1, self._threads_for_trees())))

    def predict_text(self, text: str | Iterable[str], *, lines: bool = False, **options: Any) -> list[Any]:
        """Split raw text into sentences and words, and return the analysis of each sentence."""
        return over_texts(text, partial(self.split_text, lines=lines), lambda found, _: self.predict(found, **options))

    def split_text(self, text: str, *, lines: bool = False) -> list[Dependencies]:
        """Return the sentences of raw text, with their words and offsets, as `predict_text` finds them."""
        tagger = self.tagger_
        return split_text(text, self._splitter, lambda: tagger.vocabulary_, MAX_WORDS, lines)

    @keeping_vectors()
    def k_best(
        self, sentence: Any, k: int, *, probabilities: bool = False, **options: Any
    ) -> list[tuple[Dependencies, float]]:
        """Return up to `k` trees of one sentence with their scores or `probabilities`, best first.

        They all have the same tags. With `probabilities`, each also has the `confidence` of its heads.
        """
        parameters.check("k_best", k=k)
        read, posterior = self._of_one(sentence, **options)
        (ranked,) = posterior.k_best(k, probabilities)
        trees = [self._parsed(read, [heads])[0] for heads, _ in ranked]
        if probabilities and trees:
            of_heads = cast(HeadDistribution, posterior.distribution(0)).head_probabilities().clip(0, 1)
            for tree in trees:
                tree.confidence = of_heads[np.arange(len(tree)), tree.heads].tolist()
        return [(tree, value) for tree, (_, value) in zip(trees, ranked)]

    @keeping_vectors()
    def predict_marginals(self, sentence: Any, **options: Any) -> Floats:
        """Return the (words, words + 1) probability of each head of each word of one sentence. Head 0 is the root."""
        return cast(HeadDistribution, self._of_one(sentence, **options)[1].distribution(0)).head_probabilities()

    @keeping_vectors()
    def sample(self, sentence: Any, n: int = 1, random_state: Any = 0, **options: Any) -> list[Dependencies]:
        """Return `n` trees of one sentence, whose heads are drawn by their probabilities. All have the same tags."""
        read, posterior = self._of_one(sentence, **options)
        (drawn,) = posterior.samples(*parameters.sampling(n, random_state))
        return [self._parsed(read, [heads])[0] for heads in drawn]

    @keeping_vectors()
    def entropy(self, sentence: Any, **options: Any) -> float:
        """Return the entropy of one sentence's heads, in nats. It is high where the parser is unsure."""
        return self._of_one(sentence, **options)[1].entropies()[0]

    @keeping_vectors()
    def calibrate(self, X: Any, y: Any = None) -> Self:
        """Fit the temperature of all probabilities on held-out trees. Predictions stay as they are."""
        trees = as_treebank(X, y).Y
        posterior = self._posterior(trees)[1]
        self.model_ = self.model_.calibrated(posterior.X, [tree.heads for tree in trees], n_jobs=posterior.n_jobs)
        return self

    @keeping_vectors()
    def predict_confidence(self, X: Any, **options: Any) -> list[Confidence]:
        """Return each best tree with the probability of all its heads. The tree's `confidence` has that of each.

        Parameters
        ----------
        X : list
            The sentences, in any form that `predict` takes.
        """
        read, posterior = self._posterior(as_examples(X, "X"), **options)
        found = posterior.confidences()
        trees = self._parsed(read, [each.output for each in found])
        for tree, each in zip(trees, found):
            tree.confidence = list(each.parts.values())
        return [each._replace(output=tree) for tree, each in zip(trees, found)]

    def evaluate(self, X: Any, y: Any = None, *, from_text: bool = False, **options: Any) -> DependencyScores:
        """Return the scores of the CoNLL 2018 shared task, as `DependencyScores`."""
        trees = as_treebank(X, y).Y
        return dependency_scores(
            trees, self.predict_text(raw_text_of(trees)) if from_text else self.predict(trees, **options)
        )

    def score(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> float:
        """Return the labelled attachment score, from 0 to 1."""
        trees = as_treebank(X, y, sample_weight)
        pairs = zip(trees.Y, self.predict(trees.Y))
        right, total = trees.weights @ np.array([astuple(dependency_scores([a], [b]).las)[:2] for a, b in pairs])
        return float(right / total)

    def objective(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> float:
        """Return the primal objective on some trees. The training set keeps its jackknifed tags, until saved."""
        structure, trees = self.structure_, as_treebank(X, y, sample_weight)
        labels = self._kept_labels(_words_digest(trees))
        tokens = self._stages.before(trees.Y, False).tokens if labels is None else self._with_words(trees, labels)
        return self._objective_on(_of_heads(trees, tokens, structure.columns, self._stages.morphology))

    @keeping_vectors()
    def _fit(self, data: Data[Examples]) -> None:
        settings = self.solver_settings()
        self._objective()  # any mistake is refused before the stages are trained
        structure = self._structure(data)
        self.heaviest_features_ = []
        if self.encoder is not None:
            self._fit_network(cast(Whole[Examples], data), DependencyTree(structure.projective), settings)
            self._splitter = self._new_splitter(data, settings)
            return
        is_warm = self.warm_start and self.__sklearn_is_fitted__() and isinstance(data, Whole)
        labels = self._kept_labels(*data.gather(_digests, self.columns_)[0]) if is_warm else None
        if labels is None:
            self._fit_all(data, structure, settings)
        else:  # a warm start on the same trees keeps the other stages, and if it can, the candidates
            structure = self._structure(data, self.columns_)
            is_same = equal(structure.get_params(), self.structure_.get_params())
            self._fit_heads(
                data, data.map(self._with_words, labels), self.structure_ if is_same else structure, is_same
            )

    def _fit_all(self, data: Data[Examples], structure: DependencyTree, settings: Settings) -> None:
        """The relations and the splitter need nothing of the heads, so a second thread trains them meanwhile."""
        trees, alone = data.together(), dataclasses.replace(settings, n_jobs=1)
        self._stages, described = Stages.trained(trees, settings)
        tokens = data.dealt(described.map(attrgetter("tokens")).listed())
        self._jackknifed = None
        if isinstance(data, Whole):
            digests = _digests(data.value, self._stages.morphology.names)
            self._jackknifed = Jackknifed(*digests, tokens.gather(_without_words)[0])
        jobs = partial(self._stages.with_relations, trees, described, alone), partial(self._new_splitter, trees, alone)
        with meanwhile(jobs, settings.n_jobs) as (stages, splitter):
            if self.callback is not None:  # it may parse
                self._stages = stages()
            self._fit_heads(data, tokens, structure)
            self._stages, self._splitter = stages(), splitter()

    def _fit_heads(
        self, data: Data[Examples], tokens: Data[list[TokenRow]], structure: DependencyTree, learnt: bool = False
    ) -> None:
        release_freed_memory()
        examples = data.map(_of_heads, tokens, structure.columns, self._stages.morphology)
        self._train_on(examples, structure, learnt)
        self.heaviest_features_ = examples.gather(_heaviest, self.model_)[0]

    def _new_splitter(self, data: Data[Examples], settings: Settings) -> Splitter | None:
        return Splitter.trained(data, settings) if self.splitter else None

    def _fit_network(self, data: Whole[Examples], structure: DependencyTree, settings: Settings) -> None:
        self._check_goes_with_encoder("extra_templates", "n_candidates")
        assert self.encoder is not None
        trees = data.value
        examples = Examples([each.words for each in true_tags(trees)], [tree.heads for tree in trees.Y], trees.weights)
        vectors = Vectors.learn(self.encoder, examples.X, self.verbose)
        self._stages = Stages.trained_with(self.encoder, data, settings)
        self._jackknifed = None
        self._train(NetworkProblem(structure, examples, vectors, relations_to_learn(trees)), settings)

    def _of_one(self, sentence: Any, known: Any = None, allowed: Any = None, **options: Any) -> tuple[_Read, Posterior]:
        known, allowed = (None if each is None else [each] for each in (known, allowed))
        return self._posterior([sentence], known=known, allowed=allowed, **options)

    def _posterior(
        self,
        X: Sequence[Input],
        *,
        keep_tags: bool = False,
        keep_columns: bool | Iterable[str] = False,
        expand: bool | None = None,
        **restrictions: Any,
    ) -> tuple[_Read, Posterior]:
        model, (sentences, keep_tags) = self._model, as_sentences(X, keep_tags)
        checked = Restrictions.of(len(X), **restrictions)
        read = self._read(
            sentences if checked.given else self._expanded(sentences, expand), keep_tags, kept_columns(keep_columns)
        )
        return read, model.posterior(read.inputs, checked, self._threads_for_trees())

    def _expanded(self, sentences: list[Dependencies], expand: bool | None) -> list[Dependencies]:
        if self._splitter is None or expand is False:
            return sentences
        sentences = self._splitter.multiwords.in_sentences(sentences, bool(expand))
        check_lengths(sentences, 0)
        return sentences

    def _read(self, sentences: list[Dependencies], keep_tags: bool, kept: list[str], first: int = 0) -> _Read:
        described = self._stages.before(sentences, keep_tags, kept)
        columns = list(map(self._stages.morphology.columns, described.tokens, sentences, repeat(kept)))
        return _Read(
            sentences, described, columns, with_columns(described.tokens, columns, self.model_.structure.columns, first)
        )

    def _parsed(self, read: _Read, heads: Sequence[list[int]], first: int = 0) -> list[Dependencies]:
        """Give some sentences their tags, their other columns, their heads and their relations."""
        if self._network is None:
            names, scores = self._stages.relation_scores(read.described, heads)
        else:
            names, scores = self._network.relations, self._network.relation_scores(read.inputs, heads)
        relations = self._stages.roots.likeliest(names, scores, heads)
        tags = ([token[1] for token in tokens] for tokens in read.described.tokens)
        return list(map(Dependencies.with_tree, read.sentences, tags, heads, relations, read.columns, count(first + 1)))

    def _with_words(self, trees: Examples, labels: list[TokenRow]) -> list[TokenRow]:
        sentences = true_tags(trees, self._stages.respells)
        return [[(word, *rest) for word, rest in zip(each.words, own)] for each, own in zip(sentences, labels)]

    def _extra_templates(self) -> list[str]:
        return [self.extra_templates] if isinstance(self.extra_templates, str) else list(self.extra_templates or ())

    def _structure(self, data: Data[Examples], predicted: list[str] | None = None) -> DependencyTree:
        """By default, the columns that are `predicted` are those that the trees have."""
        parameters.check_choice(type(self).__name__, "projective", self.projective, ["auto"], BOOLEAN)
        parameters.check(self, "splitter", "n_candidates")
        extra = self._extra_templates()
        columns, filled = (set().union(*each) for each in zip(*data.gather(checked_columns)))
        templates = [*_built_in_templates("feats" in (filled if predicted is None else predicted)), *extra]
        for template in extra:
            parse_template(template, [*COLUMNS, *DERIVED, *sorted(columns)])
        read = set(re.findall(r"(\w+)\[", " ".join(templates))) - {*COLUMNS, *DERIVED}
        projective = self._is_projective(data) if self.projective == "auto" else bool(self.projective)
        return DependencyTree(
            projective,
            siblings=projective,
            templates=templates,
            columns=[*COLUMNS, *sorted(read)],
            n_candidates=self.n_candidates,
        )

    def _is_projective(self, data: Data[Examples]) -> bool:
        n_crossing, n_words = np.sum(data.gather(count_crossing), axis=0)
        projective = bool(n_crossing / n_words <= _MOST_CROSSING)
        if self.verbose:
            verdict = "projective" if projective else "not projective"
            note(f"{n_crossing / n_words:.1%} of heads make arcs cross, so the parser is {verdict}")
        return projective

    def _reconnect_tagger(self, encoder: EncoderLike | None) -> None:
        self._stages = dataclasses.replace(self._stages, tagger=copy.copy(self._stages.tagger).reconnect(encoder))


def _built_in_templates(has_feats: bool) -> list[str]:
    return [*TEMPLATES, *ROLE_TEMPLATES, *FEATS_TEMPLATES * has_feats]


def _of_heads(trees: Examples, tokens: list[TokenRow], wanted: list[str] | None, morphology: Morphology) -> Examples:
    if "lemma" not in (wanted or ()):
        morphology = dataclasses.replace(morphology, names=[name for name in morphology.names if name != "lemma"])
    inputs = with_columns(tokens, map(morphology.columns, tokens, trees.Y), wanted)
    return dataclasses.replace(trees, X=inputs, Y=[tree.heads for tree in trees.Y])


def _heaviest(examples: Examples, model: Model) -> list[tuple[str, float]]:
    sample, weights = examples.X[:_SAMPLE], cast(Weights, model.scorer).tables()[0][:, 0]
    true = checked_heads(examples.Y[:_SAMPLE], np.array(list(map(len, sample))))
    return model.structure.features_.heaviest(sample, true, weights, _N_NAMED)


def _words_digest(trees: Examples) -> str:
    return text_digest(list(tree.words) for tree in trees.Y)


def _digests(trees: Examples, names: list[str]) -> tuple[str, str]:
    """Return a hash of the words, and one of all that the stages learn from, which includes some named columns."""
    rows = ((t.words, t.tags, t.heads, t.relations, t.text, *map(t.columns.get, names)) for t in trees.Y)
    return _words_digest(trees), text_digest(rows)


def _without_words(tokens: list[TokenRow]) -> list[TokenRow]:
    shared: dict[tuple[str, ...], tuple[str, ...]] = {}
    return [[shared.setdefault(labels := token[1:], labels) for token in sentence] for sentence in tokens]
