"""`MaxMarginParser`: from a treebank to a parser of raw sentences."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple, Self

from nltk import Tree
from sklearn.utils.validation import check_is_fitted

from structsvm.core.batches import map_batches
from structsvm.core.confidence import Confidence
from structsvm.core.examples import as_examples, paired_examples, sample_weights
from structsvm.core.restrictions import Restrictions
from structsvm.core.structure import CodeNeededError
from structsvm.encoders import remembered
from structsvm.estimators import parameters
from structsvm.estimators.base import Solving
from structsvm.estimators.encoded import WithEncoder, restored_encoder_tagger
from structsvm.estimators.jackknife import (
    restored_tagger,
    tagger_state,
    tagger_with_more,
    train_tagger,
    with_likely_tags,
)
from structsvm.estimators.splitting import split_text
from structsvm.estimators.tagging import Tagger
from structsvm.io.collector import collector_paused
from structsvm.io.raw_text import penn_words, warn_if_untokenised
from structsvm.metrics.brackets import BracketScores
from structsvm.neural.vectors import Vectors
from structsvm.parsing.brackets import is_partial
from structsvm.parsing.cnf import MAX_WORDS, Bracket
from structsvm.parsing.evaluation import bracket_scores
from structsvm.parsing.search import FallbackWarning
from structsvm.parsing.sentences import Sentence, as_sentence, as_sentences, cleaned, each_tree, sentences_of
from structsvm.parsing.span_tree import SpanTree
from structsvm.parsing.structure import FUNCTIONS, Parse
from structsvm.pickling import public

_TAGGED = ("_true_tags", "_jackknifed")
_PRESETS = {"default": "tagged", "lexical": "lexical", "basic": "basic"}


class ParsedText(NamedTuple):
    """A sentence of raw text, with each word's `(start, end)`. The tree spells quotes and brackets as treebanks do."""

    words: list[str]
    offsets: list[tuple[int, int]]
    tree: Tree


class _WithTagger(WithEncoder):
    """The parser's fitted state besides its weights."""

    _not_saved = ("callback", "grammar", *FUNCTIONS)
    _tagger: Tagger | None = None
    # The training sentences, with the treebank's tags and with those of taggers that did not train on them.
    _true_tags: list[Sentence] | None = None
    _jackknifed: list[Sentence] | None = None

    def __getstate__(self) -> dict[str, Any]:
        tagged = {name: list(map(tuple, each)) for name in _TAGGED if (each := getattr(self, name))}
        tagger = self._tagger if self._network else self._tagger and tagger_state(self._tagger)
        return super().__getstate__() | tagged | {"_tagger": tagger}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self.__dict__.update({name: list(map(Sentence._make, state[name])) for name in _TAGGED if state.get(name)})
        if isinstance(self._tagger, dict):
            self._tagger = restored_tagger(self._tagger)


@public()
@dataclass(eq=False, repr=False)
class MaxMarginParser(Solving, _WithTagger):
    """A constituency parser: the `Parse` structure, with a tagger in front of it.

    Parameters
    ----------
    features : {"default", "lexical", "basic"}
        "basic" has the rules and the lexicon. "lexical" adds the words at a span's edges and split, and its
        length and shape. "default" adds tags from a chain tagger, which is trained on the same trees.
    encoder : str, path or Encoder, optional
        A pretrained model. Spans are then scored from its vectors by a small network, with no grammar. That is far
        more accurate, but the fit is not convex and has no certificate.
    grammar, markov_order, parent_annotation, prune, span_features, rule_features, span_loss
        As for `Parse`.

    The other parameters, and the attributes of the certificate, are those of `StructuredSVM`.
    """

    features: str = "default"
    _: KW_ONLY
    encoder: Any = None
    C: float = 0.02
    tol: float = 0.05
    l1: float = 0.0
    grammar: Any = None
    markov_order: int = 0
    parent_annotation: bool = False
    prune: bool = True
    span_features: Callable[..., Any] | None = None
    rule_features: Callable[..., Any] | None = None
    span_loss: Callable[..., float] | None = None

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Train on trees: `fit(trees)`, or `fit(sentences, trees)`. Traces and function tags are removed.

        The tagger learns from the trees, so any tags in `sentences` are not used. In place of a tree, a sentence
        may have a list of its known brackets, as for `Parse`.
        """
        with collector_paused():
            structure, (sentences, trees) = self._structure(), _treebank(X, y)
        settings = self._settings()
        # Refuse a mistake before the tagger is trained.
        self._costs(sample_weight, len(trees))
        parameters.check(self, "l1")
        structure._check_parameters()
        if y is not None:
            structure._trees(sentences, trees)
        if self.encoder is not None:
            return self._fit_with_encoder(_with_true_tags(sentences, trees), trees, sample_weight)
        with self._all_or_nothing(), collector_paused():
            self._network = None
            if self.features != "default":
                self._tagger = self._jackknifed = self._true_tags = None
            elif (tagged := _with_true_tags(sentences, trees)) != self._true_tags or not self.warm_start:
                self._true_tags, whole = tagged, [each for each in tagged if each.tags]
                if not whole:
                    raise ValueError("the tagger needs some whole trees: give a few, or use features='lexical'")
                self._tagger, held_out = train_tagger(whole, settings.seed, settings.n_jobs, self.verbose)
                rest, guessed = iter(held_out), iter(self._tagged([each for each in tagged if not each.tags]))
                self._jackknifed = [next(rest if each.tags else guessed) for each in tagged]
            self._fit(structure, self._jackknifed or [Sentence(each.words) for each in sentences], trees, sample_weight)
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from more trees, which may have new rules, labels and words, without the old ones.

        The penalty is on the distance from the present weights, and the certificate is for that problem.
        """
        if not self.__sklearn_is_fitted__():
            return self.fit(X, y, sample_weight)
        self._check_can_learn_more()
        parameters.check_unchanged(self._structure().saved_params(), self._fitted.saved_params())
        (sentences, trees), settings = _treebank(X, y), self._settings()
        with self._all_or_nothing(), collector_paused():
            self._fitted._trees(sentences, trees)
            self._true_tags, self._jackknifed = None, [Sentence(each.words) for each in sentences]
            if self._tagger is not None:
                self._tagger, self._jackknifed = tagger_with_more(
                    self._tagger, _with_true_tags(sentences, trees), settings.seed, settings.n_jobs, self.verbose
                )
            self._fit(self._fitted, self._jackknifed, trees, sample_weight, more=True)
        return self

    @remembered()
    def _fit_with_encoder(self, sentences: list[Sentence], trees: Sequence[Any], sample_weight: Any) -> Self:
        self._check_goes_with_encoder(*Parse().get_params())
        (structure := SpanTree()).initialize(sentences, trees)
        trees = structure.attainable(sentences, trees)
        with self._all_or_nothing():
            vectors = Vectors.learn(self.encoder, [each.words for each in sentences], self.verbose)
            self._tagger = self._new_tagger(*zip(*(each[:2] for each in sentences if each.tags)))
            self._jackknifed = self._true_tags = None
            self._fit_network(structure, sentences, trees, sample_weight, vectors)
        return self

    @property
    def coef_(self) -> Any:
        self._check_is_linear("coef_", AttributeError)
        return self._linear_coef()

    @property
    def tagger_(self) -> Tagger | None:
        """The tagger in front of the parser; None unless the features are "default"."""
        check_is_fitted(self)
        return self._tagger

    @remembered()
    def predict(self, X: Any) -> list[Tree]:
        """Return a tree for each list of words, or of (word, tag) pairs. Given tags are kept.

        A sentence that the grammar cannot parse gets a flat tree with `tree.fallback` set, and a
        `FallbackWarning` counts them.
        """
        structure, X = self.structure_, as_examples(X, "X")
        if self._network is not None:
            trees = self._decoded(self._tagged(X))[0]
        else:
            with collector_paused():
                trees = structure.predict_all(X, self._coef, self._n_threads(), Restrictions(), self._tagged)
        warn_if_untokenised([each.words for each in as_sentences(X)], self._vocabulary)
        return trees

    def predict_text(self, text: str) -> list[ParsedText]:
        """Split raw text by NLTK's rules, and parse each sentence. Offsets count the text's characters."""
        check_is_fitted(self)
        sentences = split_text(text, None, MAX_WORDS)
        trees = self.predict([penn_words(each.words) for each in sentences])
        for tree in trees:
            for place in tree.treepositions("leaves"):
                tree[place] = tree[place].replace("(", "-LRB-").replace(")", "-RRB-")
        return [ParsedText(each.words, each.offsets, tree) for each, tree in zip(sentences, trees)]

    @remembered()
    def k_best(
        self,
        sentence: Sequence[Any],
        k: int,
        required: Iterable[Bracket] = (),
        forbidden: Iterable[Bracket] = (),
        *,
        probabilities: bool = False,
    ) -> list[tuple[Tree, float]]:
        """Return up to `k` trees with their scores or `probabilities`, best first; none if the brackets cannot be met.

        A bracket is `(start, end)` or `(label, start, end)`, with `end` one past its last word.
        """
        parameters.check("k_best", k=k)
        brackets = {"required": list(required), "forbidden": list(forbidden)}
        check_is_fitted(self)
        ranked = self._ranked(x := self._tagged([sentence])[0], k, **brackets)
        return self._with_probabilities(x, ranked, **brackets) if probabilities else ranked

    @remembered()
    def calibrate(self, X: Any, y: Any = None) -> Self:
        """Fit the temperature of all probabilities on held-out trees. Predictions stay as they are."""
        check_is_fitted(self)
        sentences, trees = _treebank(X, y)
        with warnings.catch_warnings(action="ignore", category=FallbackWarning):
            return self._calibrate(tagged := self._tagged(sentences), trees, self.predict(tagged))

    @remembered()
    def predict_confidence(self, X: Any) -> list[Confidence]:
        """Return each best tree, with its probability and that of each `(label, start, end)` in it."""
        check_is_fitted(self)
        return self._confidences(tagged := self._tagged(as_examples(X, "X")), self.predict(tagged))

    def evaluate(
        self, X: Any, y: Any = None, *, count_failures: bool = False, gold_punctuation: bool = False
    ) -> BracketScores:
        """Parse the words of some trees, and return EVALB's figures. An outer bracket is not counted."""
        sentences, trees = _treebank(X, y)
        return bracket_scores(trees, self.predict(sentences), count_failures, gold_punctuation)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the bracket F1, from 0 to 1. A sentence that EVALB would leave out counts against recall."""
        check_is_fitted(self)
        sentences, trees = _treebank(X, y)
        weights = sample_weights(sample_weight, len(trees))
        return self._fitted.prediction_score(sentences, trees, self.predict(sentences), weights)

    def objective(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the primal objective on some trees. The training set keeps its jackknifed tags, until saved."""
        self._check_is_linear("objective")
        check_is_fitted(self)
        sentences, trees = _treebank(X, y)
        words = [each.words for each in sentences]
        trained_on = words == [each.words for each in self._jackknifed or ()]
        return self._objective(self._jackknifed if trained_on else self._tagged(words), trees, sample_weight)

    def _structure(self) -> Parse:
        options: dict[str, Any] = {name: getattr(self, name) for name in Parse().get_params()}
        parameters.check_choice(type(self).__name__, "features", self.features, _PRESETS)
        options["features"] = _PRESETS[self.features]
        return Parse(**options)

    def _vocabulary(self) -> Any:
        return self._tagger.vocabulary_ if self._network and self._tagger else set(self._fitted._cnf.words())

    def _tagged(self, X: Any) -> list[Sentence]:
        sentences, tagger = as_sentences(X), self._tagger
        if tagger is None:
            return sentences
        raw = [each.words for each in sentences if each.tags is None]
        if self._network is not None:
            batches = [list(map(Sentence, raw, map(list, tagger.predict(raw) if raw else ())))]
        else:
            batches = map_batches(lambda first, last: with_likely_tags(tagger, raw[first:last]), len(raw), 128, 1)
        tagged = (sentence for batch in batches for sentence in batch)
        return [next(tagged) if each.tags is None else each for each in sentences]

    def _state(self) -> dict[str, Any]:
        tagger = self._tagger and (self._tagger._to_content() if self._network else tagger_state(self._tagger))
        return super()._state() | {"tagger": tagger}

    def _restore(self, state: dict[str, Any], supplied: dict[str, Any]) -> None:
        if "network" in state:
            self._restore_weights(state, {}, SpanTree)
            self._tagger = restored_encoder_tagger(state["tagger"])
            return self._restore_network(state)
        functions: dict[str, Any] = {name: supplied.get(name) for name in FUNCTIONS}
        try:
            fitted: Any = self._restore_weights(state, {"structure": Parse(**functions)}, Parse)
        except CodeNeededError:
            saved = state["structure"]["params"]
            needed = ", ".join(f"{name}=..." for name in ("span_features", "rule_features") if saved[name])
            raise CodeNeededError(f"it was trained with your own functions: call load(path, {needed})") from None
        self.set_params(grammar=fitted.grammar, **{name: getattr(fitted, name) for name in FUNCTIONS})
        self._tagger = None if state["tagger"] is None else restored_tagger(state["tagger"])
        if (self._tagger is None) == (fitted.features == "tagged"):
            raise ValueError(f"its tagger does not go with {fitted.features!r} features")


def _with_true_tags(sentences: list[Sentence], Y: Sequence[Any]) -> list[Sentence]:
    return each_tree(
        lambda pair: Sentence(pair[0].words) if is_partial(pair[1]) else as_sentence(cleaned(pair[1]).pos()),
        zip(sentences, Y),
    )


def _treebank(X: Any, y: Any) -> tuple[list[Sentence], list[Tree]]:
    """Take trees alone, whose words are then the input, or sentences with their trees."""
    if isinstance(X, Tree | str):
        raise TypeError("expected a list of trees: use [tree] for one, or read_trees(path) for a file")
    if y is not None:
        X, trees = paired_examples(X, y)
        return as_sentences(X), trees
    if not len(trees := as_examples(X, "X")):
        raise ValueError("the treebank is empty")
    return [Sentence(each.words) for each in sentences_of(trees)], trees
