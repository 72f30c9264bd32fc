"""`MaxMarginParser`: from a treebank to a parser of raw sentences."""

import copy
import dataclasses
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple, Self, cast

from nltk import Tree
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from structsvm.arrays import Input, Output, State
from structsvm.core.confidence import Confidence
from structsvm.core.examples import as_examples
from structsvm.core.parameters import text_digest
from structsvm.core.posterior import Posterior
from structsvm.core.restrictions import Restrictions
from structsvm.docstrings import documented
from structsvm.encoders import keeping_vectors
from structsvm.estimators import parameters
from structsvm.estimators.base import OF_A_FIT
from structsvm.estimators.likely_tags import train_encoder_tagger, train_tagger, train_tagger_further, with_likely_tags
from structsvm.estimators.pipeline import Pipeline, small_enough
from structsvm.estimators.splitting import over_texts, split_text
from structsvm.estimators.tagging import Tagger
from structsvm.features.spelling import plain
from structsvm.io.collector import collector_paused
from structsvm.io.dependencies import Dependencies
from structsvm.io.raw_text import penn_words, warn_if_untokenised
from structsvm.io.trees import with_escaped_brackets
from structsvm.metrics.brackets import BracketScores, bracket_scores, weighted_f1
from structsvm.neural.scorer import NetworkProblem
from structsvm.neural.vectors import EncoderLike, Vectors
from structsvm.parsing.brackets import Phrase, is_partial
from structsvm.parsing.cnf import MAX_WORDS, Bracket
from structsvm.parsing.grammar import Grammar
from structsvm.parsing.search import FallbackWarning, Parses
from structsvm.parsing.sentences import (
    Sentence,
    as_sentence,
    as_sentences,
    cleaned,
    cleaned_once,
    each_tree,
    writable_sentences,
)
from structsvm.parsing.span_tree import SpanTree, SpanTrees
from structsvm.parsing.structure import Parse
from structsvm.pickling import public
from structsvm.solvers.run import Settings
from structsvm.terms import BRACKETS, CERTIFICATE, METHODS, PARSING, SOLVER
from structsvm.training.data import Data, Whole
from structsvm.training.examples import Examples
from structsvm.training.stages import Jackknifed

_PRESETS = {"default": "tagged", "lexical": "lexical", "basic": "basic"}
_OF_PARSE = list(Parse().get_params())


class ParsedText(NamedTuple):
    """A sentence of raw text, with each word's `(start, end)`. The tree spells quotes and brackets as treebanks do."""

    words: list[str]
    offsets: list[tuple[int, int]]
    tree: Tree


_OF_METHODS = """
X : list
    The trees, as `nltk.Tree`. If `y` has those, this has their sentences.
y : list or None
    The trees, if `X` does not have them.
sentence : list
    The words of one sentence, or its `(word, tag)` pairs.
known : list or None
    For each sentence, None or a list of the brackets that its tree must have.
count_failures : bool
    Let each tree's own tags say what is punctuation, as in EVALB, and count a sentence against recall if
    they differ.
gold_punctuation : bool
    Let the gold tags say what is punctuation, even with `count_failures`.
"""


@public()
@documented(PARSING, SOLVER, methods=_OF_METHODS + BRACKETS + METHODS, attributes=CERTIFICATE)
@dataclass(eq=False, repr=False)
class MaxMarginParser(Pipeline):
    """A constituency parser, which learns a grammar and its weights from a treebank.

    Parameters
    ----------
    features : {"default", "lexical", "basic"}
        "basic" has the rules and the lexicon. "lexical" adds the words at a span's edges and split, and its
        length and shape. "default" adds tags from a tagger, which is trained on the same trees.
    encoder : str, path, Encoder or None
        A pretrained model. Spans are then scored from its vectors by a small network, with no grammar. That is
        far more accurate, but the fit is not convex and has no certificate.
    class_weight : dict, "balanced" or None
        Multiplies the loss of missing a true phrase by the weight of its label.

    Attributes
    ----------
    tagger_ : Tagger or None
        The tagger in front of the parser, if the features are "default".
    vocabulary_ : frozenset or None
        The words of the training set, or of a written grammar.
    coef_ : array
        The weights of the spans and the rules.

    Examples
    --------
    >>> from structsvm import MaxMarginParser
    >>> from structsvm.datasets import load_toy_treebank
    >>> parser = MaxMarginParser().fit(load_toy_treebank()[:100])
    >>> print(parser.predict_text("She has a dog.")[0].tree)
    (ROOT (S (NP (PRP She)) (VP (VBZ has) (NP (DT a) (NN dog))) (. .)))
    """

    features: str = "default"
    _: KW_ONLY
    encoder: EncoderLike | None = None
    C: float = 0.02
    tol: float = 0.05
    l1: float = 0.0
    class_weight: str | Mapping[str, float] | None = None
    grammar: Grammar | None = None
    markov_order: int = 0
    parent_annotation: bool = False
    prune: bool = True
    span_features: Callable[..., Any] | None = None
    rule_features: Callable[..., Any] | None = None
    span_loss: Callable[..., float] | None = None

    _tagger = cast(Tagger | None, None)
    _stateful_attributes = OF_A_FIT | {"_tagger": Tagger, "_jackknifed": Jackknifed}
    _not_in_files = ("callback", "memory_", "_jackknifed", "grammar")  # the model has the grammar
    _structure_types = (Parse, SpanTree)

    def fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Train on trees: `fit(trees)`, or `fit(sentences, trees)`. Traces and function tags are removed.

        The tagger learns from the trees, so any tags in `sentences` are not used. In place of a tree, a sentence
        may have a list of its known brackets, as for `Parse`.
        """
        return self.fit_data(Whole(_treebank(X, y, sample_weight)))

    def partial_fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from more trees, which may have new rules, labels and words, without the old ones.

        The penalty is on the distance from the present weights, and the certificate is for that problem.
        """
        if not self.__sklearn_is_fitted__():
            return self.fit(X, y, sample_weight)
        self._check_can_learn_more()
        parameters.check_unchanged(_comparable(self._structure()), _comparable(self.structure_))
        treebank, settings = _treebank(X, y, sample_weight), self.solver_settings()
        with self._all_or_nothing(), collector_paused():
            true = _with_true_tags(treebank, self.structure_)
            sentences = _untagged(true)
            if self._tagger is not None:
                self._tagger, sentences = train_tagger_further(self._tagger, true, settings)
                self._jackknifed = Jackknifed(_words_digest(true), None, _labels_of(sentences))
            self._train_further(treebank.with_inputs(sentences), self.structure_)
        return self

    @property
    def tagger_(self) -> Tagger | None:
        """The tagger in front of the parser; None unless the features are "default"."""
        check_is_fitted(self)
        return self._tagger

    @property
    def vocabulary_(self) -> frozenset[str] | None:
        """The words of the training set, or of a written grammar; None if the model does not know them."""
        if self._network is not None and self._tagger is not None:
            return self._tagger.vocabulary_
        return frozenset(self.structure_.cnf_.words())

    @keeping_vectors()
    def predict(self, X: Any, *, known: Any = None, forbidden: Iterable[Bracket] | None = None) -> list[Tree]:
        """Return a tree for each sentence.

        A sentence that the grammar cannot parse gets a flat tree with `tree.fallback` set, and a `FallbackWarning`
        counts those. So that a tree reads back, brackets in its words become -LRB- and -RRB-, and a word with a space
        is refused.

        Parameters
        ----------
        X : list
            The sentences. Each is a list of words, or of `(word, tag)` pairs, whose tags are then kept.
        """
        check_is_fitted(self)
        sentences = writable_sentences(as_examples(X, "X"))
        restrictions = Restrictions.of(len(sentences), known, None, None if forbidden is None else list(forbidden))
        return list(map(with_escaped_brackets, self._parsed(sentences, restrictions)))

    def predict_text(self, text: str | Iterable[str], *, lines: bool = False) -> list[Any]:
        """Split raw text into sentences and words, and return a `ParsedText` for each sentence."""

        def parse(sentences: list[Dependencies], _: list[str]) -> list[ParsedText]:
            trees = self.predict(list(map(self.treebank_words, sentences)))
            return [ParsedText(each.words, each.offsets, tree) for each, tree in zip(sentences, trees)]

        return over_texts(text, partial(self.split_text, lines=lines), parse)

    def split_text(self, text: str, *, lines: bool = False) -> list[Dependencies]:
        """Return the sentences of raw text, with their words and offsets, as `predict_text` finds them."""
        check_is_fitted(self)
        return split_text(text, None, lambda: self.vocabulary_, MAX_WORDS, lines)

    def treebank_words(self, sentence: Dependencies) -> list[str]:
        """Return the words of a sentence from `split_text`, as the training trees would spell them.

        Parameters
        ----------
        sentence : Dependencies
            A sentence of raw text.
        """
        spellings = _spellings(self.vocabulary_)
        return [
            spellings.get(word) or spellings.get(plain(own), word)
            for own, word in zip(sentence.words, penn_words(sentence))
        ]

    @keeping_vectors()
    def k_best(
        self,
        sentence: Sequence[Any],
        k: int,
        required: Iterable[Bracket] = (),
        forbidden: Iterable[Bracket] = (),
        *,
        probabilities: bool = False,
    ) -> list[tuple[Tree, float]]:
        """Return up to `k` trees with their scores or `probabilities`, best first, among those with the brackets."""
        parameters.check("k_best", k=k)
        (ranked,) = self._of_one(writable_sentences([sentence])[0], required, forbidden).k_best(k, probabilities)
        return [(with_escaped_brackets(tree), value) for tree, value in ranked]

    @keeping_vectors()
    def predict_marginals(
        self, sentence: Sequence[Any], required: Iterable[Bracket] = (), forbidden: Iterable[Bracket] = ()
    ) -> dict[Phrase, float]:
        """Return the probability of each `(label, start, end)` that some tree of one sentence has."""
        distribution = self._of_one(sentence, required, forbidden).distribution(0)
        return cast(Parses | SpanTrees, distribution).bracket_probabilities()

    @keeping_vectors()
    def sample(
        self,
        sentence: Sequence[Any],
        n: int = 1,
        random_state: Any = 0,
        required: Iterable[Bracket] = (),
        forbidden: Iterable[Bracket] = (),
    ) -> list[Tree]:
        """Return `n` trees of one sentence, drawn by their probabilities. The brackets are as for `k_best`."""
        posterior = self._of_one(writable_sentences([sentence])[0], required, forbidden)
        return list(map(with_escaped_brackets, posterior.samples(*parameters.sampling(n, random_state))[0]))

    @keeping_vectors()
    def entropy(
        self, sentence: Sequence[Any], required: Iterable[Bracket] = (), forbidden: Iterable[Bracket] = ()
    ) -> float:
        """Return the entropy of one sentence's derivations, in nats. It is high where the parser is unsure."""
        return self._of_one(sentence, required, forbidden).entropies()[0]

    @keeping_vectors()
    def calibrate(self, X: Any, y: Any = None) -> Self:
        """Fit the temperature of all probabilities on held-out trees. Predictions stay as they are."""
        model, treebank = self._model, _treebank(X, y)
        with warnings.catch_warnings(action="ignore", category=FallbackWarning):
            sentences = self._tagged(_sentences(treebank))
            self.model_ = model.calibrated(sentences, treebank.Y, n_jobs=self._threads_for_trees())
        return self

    @keeping_vectors()
    def predict_confidence(self, X: Any, *, known: Any = None) -> list[Confidence]:
        """Return each best tree, with its probability and that of each `(label, start, end)` in it.

        Parameters
        ----------
        X : list
            The sentences. Each is a list of words, or of `(word, tag)` pairs, whose tags are then kept.
        """
        model, sentences = self._model, self._tagged(writable_sentences(as_examples(X, "X")))
        found = model.posterior(
            sentences, Restrictions.of(len(sentences), known), self._threads_for_trees()
        ).confidences()
        return [each._replace(output=with_escaped_brackets(each.output)) for each in found]

    def evaluate(
        self, X: Any, y: Any = None, *, count_failures: bool = False, gold_punctuation: bool = False
    ) -> BracketScores:
        """Parse the words of some trees, and return EVALB's figures for them all. An outer bracket is not counted."""
        treebank = _treebank(X, y)
        return bracket_scores(
            treebank.Y, self._parsed(_sentences(treebank), Restrictions()), count_failures, gold_punctuation
        )

    def score(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> float:
        """Return the bracket F1, from 0 to 1."""
        treebank = _treebank(X, y, sample_weight)
        return weighted_f1(treebank.Y, self._parsed(_sentences(treebank), Restrictions()), treebank.weights)

    def objective(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> float:
        """Return the primal objective on some trees. The training set keeps its jackknifed tags, until saved."""
        check_is_fitted(self)
        treebank = _treebank(X, y, sample_weight)
        sentences = _untagged(_sentences(treebank))
        labels = self._kept_labels(_words_digest(sentences))
        tagged = self._tagged(sentences) if labels is None else _with_labels(sentences, labels)
        return self._objective_on(treebank.with_inputs(tagged))

    def check_loaded(self) -> None:
        super().check_loaded()
        if self._network is None and (self._tagger is None) == (self.structure_.features == "tagged"):
            raise ValueError(f"its tagger does not go with {self.structure_.features!r} features")

    @keeping_vectors()
    def _fit(self, data: Data[Examples]) -> None:
        structure, settings = self._structure(), self.solver_settings()
        self._objective()  # any mistake is refused before the tagger is trained
        structure.check_parameters()
        with collector_paused():
            if self.encoder is not None:
                self._fit_network(cast(Whole[Examples], data).value, settings)
                return
            if self.grammar is None:
                data = data.map(_with_clean_trees)
            if self.features == "default":
                sentences = self._fit_tagger(data.map(_with_true_tags, structure), settings)
            else:
                self._tagger = self._jackknifed = None
                sentences = data.map(_sentences).map(_untagged)
            self._train_on(data.map(Examples.with_inputs, sentences), structure)

    def _fit_tagger(self, true: Data[list[Sentence]], settings: Settings) -> Data[list[Sentence]]:
        """Return the training sentences with jackknifed tags. A warm start on the same trees keeps the tagger."""
        if not isinstance(true, Whole):
            self._jackknifed = None
            self._tagger, tagged = train_tagger(true.together(), settings)
            return true.dealt(tagged.listed())
        digests = _words_digest(true.value), text_digest((list(x.words), x.tags and list(x.tags)) for x in true.value)
        labels = self._kept_labels(*digests) if self.warm_start else None
        if labels is None:
            self._tagger, tagged = train_tagger(true, settings)
            (labels,) = tagged.gather(_labels_of)
            self._jackknifed = Jackknifed(*digests, labels)
        return true.map(_with_labels, labels)

    def _fit_network(self, treebank: Examples, settings: Settings) -> None:
        self._check_goes_with_encoder(*_OF_PARSE, "class_weight")
        assert self.encoder is not None
        sentences, structure = _with_true_tags(treebank, Parse()), SpanTree()
        structure.initialize(sentences, treebank.Y)
        examples = Examples(sentences, structure.attainable(sentences, treebank.Y), treebank.weights)
        vectors = Vectors.learn(self.encoder, [each.words for each in sentences], self.verbose)
        self._tagger, self._jackknifed = train_encoder_tagger(sentences, self.encoder, settings), None
        self._train(NetworkProblem(structure, examples, vectors), settings)

    def _structure(self) -> Parse:
        parameters.check_choice(type(self).__name__, "features", self.features, _PRESETS)
        params = self.get_params(deep=False) | {"features": _PRESETS[self.features]}
        return Parse(**{name: params[name] for name in _OF_PARSE})

    def _parsed(self, sentences: list[Sentence], restrictions: Restrictions) -> list[Tree]:
        model, trees = self._model, []
        with collector_paused():
            for first, last in small_enough([len(each.words) for each in sentences], len(sentences)):
                inputs = self._lazily_tagged(sentences[first:last])
                trees += model.posterior(inputs, restrictions, self._threads_for_trees(), first).best()
        warn_if_untokenised([each.words for each in sentences], lambda: self.vocabulary_)
        return trees

    def _of_one(self, sentence: Sequence[Any], required: Iterable[Bracket], forbidden: Iterable[Bracket]) -> Posterior:
        restrictions = Restrictions.of_one(list(required), None, list(forbidden))
        return self._model.posterior(self._tagged(as_sentences([sentence])), restrictions)

    def _lazily_tagged(self, sentences: list[Sentence]) -> Sequence[Sentence]:
        """Each batch is tagged on the thread that parses it. An encoder does better with all sentences at once."""
        return _InBatches(self._tagged, sentences) if self._network is None else self._tagged(sentences)

    def _tagged(self, sentences: list[Sentence]) -> list[Sentence]:
        raw = [each.words for each in sentences if each.tags is None]
        if self._tagger is None or not raw:
            return sentences
        if self._network is None:
            tagged = iter(with_likely_tags(self._tagger, raw))
        else:
            tagged = map(Sentence, raw, map(list, self._tagger.predict(raw)))
        return [next(tagged) if each.tags is None else each for each in sentences]

    def _reconnect_tagger(self, encoder: EncoderLike | None) -> None:
        self._tagger = copy.copy(cast(Tagger, self._tagger)).reconnect(encoder)

    def _take_state(self, state: State) -> None:
        super()._take_state(state)
        if "grammar" not in state and self._network is None:
            self.grammar = self.structure_.grammar


class _InBatches(Sequence[Sentence]):
    """A function of a list of sentences, worked out for each slice as it is read."""

    def __init__(self, function: Callable[[list[Sentence]], list[Sentence]], sentences: list[Sentence]) -> None:
        self._function, self._sentences = function, sentences

    def __len__(self) -> int:
        return len(self._sentences)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return self._function(self._sentences[index])
        return self._function([self._sentences[index]])[0]


@lru_cache(maxsize=4)
def _spellings(words: frozenset[str] | None) -> dict[str, str]:
    """Return a training word for each plain spelling."""
    return {plain(word): word for word in sorted(words or (), reverse=True)}


def _treebank(X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Examples:
    """Take trees alone, whose inputs are then None, or sentences with their trees."""
    if isinstance(X, Tree | str):
        raise TypeError("expected a list of trees: use [tree] for one, or read_trees(path) for a file")
    if y is not None:
        return Examples.of(X, y, sample_weight)
    trees = as_examples(X, "X")
    if not len(trees):
        raise ValueError("the treebank is empty")
    return Examples.of([None] * len(trees), trees, sample_weight)


def _sentences(treebank: Examples) -> list[Sentence]:
    """An input that is None stands for its tree's words."""
    pairs = zip(treebank.X, treebank.Y)
    return as_sentences(each_tree(lambda pair: cleaned(pair[1]).leaves() if pair[0] is None else pair[0], pairs))


def _with_clean_trees(treebank: Examples) -> Examples:
    def clean(pair: tuple[Input, Output]) -> Output:
        x, y = pair
        return y if x is not None and is_partial(y) else cleaned_once(y)

    return dataclasses.replace(treebank, Y=each_tree(clean, zip(treebank.X, treebank.Y)))


def _with_true_tags(treebank: Examples, structure: Parse) -> list[Sentence]:
    """Return the sentences, with the tags of their trees, or with none if only some brackets are known."""
    if any(x is not None for x in treebank.X):
        structure.checked_trees(_sentences(treebank), treebank.Y)

    def tagged(pair: tuple[Input, Output]) -> Sentence:
        x, y = pair
        return Sentence(as_sentence(x).words) if x is not None and is_partial(y) else as_sentence(cleaned(y).pos())

    return each_tree(tagged, zip(treebank.X, treebank.Y))


def _untagged(sentences: list[Sentence]) -> list[Sentence]:
    return [Sentence(each.words) for each in sentences]


def _labels_of(sentences: list[Sentence]) -> list[Any]:
    return [(each.tags, each.choices) for each in sentences]


def _with_labels(sentences: list[Sentence], labels: list[Any]) -> list[Sentence]:
    return [Sentence(each.words, *own) for each, own in zip(sentences, labels)]


def _words_digest(sentences: list[Sentence]) -> str:
    return text_digest(list(each.words) for each in sentences)


def _comparable(structure: Parse) -> State:
    """Of a function, a loaded model can say only that there is one."""
    params = structure.get_params(deep=False) | {"grammar": structure.grammar and structure.grammar.state()}
    return {name: True if callable(value) else value for name, value in params.items()}
