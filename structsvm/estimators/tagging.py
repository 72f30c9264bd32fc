"""`Tagger`: words in, labels and entities out."""

import contextlib
import copy
import dataclasses
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from structsvm.arrays import Array, Floats, Input, Label, Matrix, Output, State, equal
from structsvm.core.distribution import Distribution, ratio
from structsvm.core.examples import as_examples, paired_examples
from structsvm.core.posterior import Judge, judge_parts
from structsvm.core.structure import CodeNeededError, Structure
from structsvm.encoders import keeping_vectors
from structsvm.errors import warn
from structsvm.estimators import parameters
from structsvm.estimators.base import OF_A_FIT
from structsvm.estimators.reading import Reading
from structsvm.estimators.splitting import Splitter, split_text
from structsvm.estimators.structured import OnStructure, StructuredSVM
from structsvm.features.tokens import PRESETS, Survey, TokenFeatures, survey
from structsvm.io.atomic import PathLike
from structsvm.io.dependencies import Dependencies
from structsvm.metrics.tagging import TaggingScores, tagging_scores
from structsvm.neural.vectors import EncoderLike, Vectors
from structsvm.persistence.code import Supplied
from structsvm.persistence.loading import read_estimator
from structsvm.pickling import public
from structsvm.structures.chain import Chain
from structsvm.structures.chunks import SCHEMES, Rules, marking, parse_tag, repaired, spans
from structsvm.structures.segments import Segments
from structsvm.structures.vector_chain import VectorChain
from structsvm.training.data import Data, Whole
from structsvm.training.examples import Examples

Function = Callable[[list[Any]], Any]

_OF_CHAIN = list(Chain().get_params())
_OF_SEGMENTS = ("fit_intercept", "min_count", "n_buckets", "unknown")
_FEW_LABELS = 100


class Entity(NamedTuple):
    """The tokens from `start` up to, and not including, `end`. `text` is their words, joined by spaces."""

    start: int
    end: int
    label: str
    text: str


class TaggedText(NamedTuple):
    """A sentence of raw text. Each word has its `(start, end)` in characters, and so has each entity."""

    words: list[str]
    offsets: list[tuple[int, int]]
    labels: list[Any]
    entities: list[Entity]

    @classmethod
    def of(cls, text: str, sentence: Dependencies, labels: Sequence[Any]) -> Self:
        offsets, chunks = sentence.offsets, spans(labels) if all(map(parse_tag, labels)) else []
        ends = [(offsets[start][0], offsets[end - 1][1], label) for start, end, label in chunks]
        return cls(sentence.words, offsets, list(labels), [Entity(a, b, label, text[a:b]) for a, b, label in ends])


@public()
@dataclass(eq=False, repr=False)
class Tagger(OnStructure):
    """A chain that labels the tokens of sentences. A token is a word, or a tuple of a word and other columns.

    Parameters
    ----------
    features : {"default", "treebank", "given"} or callable
        "default" has each word's spelling, its neighbours and its other columns. "treebank" is the parser's set, for
        parts of speech. With "given", the tokens are already features. A function takes a sentence, and returns a
        list of strings or a dict for each token.
    extra_features : callable or list of them, optional
        More such functions, whose features are added. One may return a (tokens, dimensions) array of word vectors.
    encoder : str, path or Encoder, optional
        A pretrained model whose vector for each word is added to the features. The fit stays convex and certified.
    forbidden : str or list of pairs, optional
        As for `Chain`. With a scheme such as "BIO", the training chunks that break it are repaired, with a warning.
    segments : bool
        For chunk tags: use `Segments`, a semi-Markov model, in place of the chain.
    many_labels : bool
        Train even if there are nearly as many labels as words, which usually means that columns were swapped.
    labels, cost_matrix, fit_intercept, transition_features, min_count, n_buckets, unknown, hidden_states
        As for `Chain`.

    The other parameters, and the attributes of the certificate, are those of `StructuredSVM`.
    """

    features: str | Function = "default"
    _: KW_ONLY
    extra_features: Function | Sequence[Function] | None = None
    encoder: EncoderLike | None = None
    C: float = 0.1
    forbidden: Any = None
    segments: bool = False
    many_labels: bool = False
    labels: Iterable[Label] | None = None
    cost_matrix: ArrayLike | None = None
    fit_intercept: bool = True
    transition_features: Any = None
    min_count: int = 1
    n_buckets: int | None = None
    unknown: Label = None
    hidden_states: int = 1

    _stateful_attributes = OF_A_FIT | {"reading_": Reading}
    _structure_types = (Chain, Segments)
    _holds_frequent_features = True

    @classmethod
    def load(
        cls,
        path: PathLike,
        features: Function | None = None,
        extra_features: Function | Sequence[Function] | None = None,
        kernel: Callable[[Matrix, Matrix], Matrix] | None = None,
        encoder: EncoderLike | None = None,
    ) -> Self:
        """Open a tagger that `save` or `structsvm train tagger` wrote. Pass any functions of your own again."""
        functions: State = {"features": features, "extra_features": extra_features}
        found = read_estimator(path, Supplied(None, functions | {"kernel": kernel}))
        if isinstance(found, StructuredSVM) and type(found.structure_) in (Chain, Segments):
            found = cls.of(found)
        if not isinstance(found, Tagger):
            raise ValueError(f"{path} holds no tagger: open it with structsvm.load")
        tagger = cls.__new__(cls)
        tagger.__dict__.update(vars(found))
        try:
            return tagger.reconnect(encoder, **functions)
        except CodeNeededError as error:
            raise ValueError(f"cannot load {path}: {error}") from None

    @classmethod
    def of(cls, model: StructuredSVM) -> Self:
        """Return a fitted `StructuredSVM` of a `Chain` or of `Segments` as a tagger whose tokens are features."""
        params = model.structure_.get_params(deep=False) | model.get_params(deep=False)
        shared = {field.name: params[field.name] for field in dataclasses.fields(Tagger) if field.name in params}
        tagger = cls("given", segments=isinstance(model.structure_, Segments), **shared)
        tagger.model_, tagger.reading_ = model.model_, Reading(TokenFeatures("given", [], 0, False))
        return tagger

    @property
    def labels_(self) -> list[Label]:
        structure = self.structure_
        return sorted(set(structure.tags_ or ())) if isinstance(structure, Segments) else structure.labels_

    @property
    def vocabulary_(self) -> frozenset[str] | None:
        """The words of the training set; None if the model does not know them."""
        names = self.structure_.feature_names_
        if self.reading_.vocabulary is not None:
            return frozenset(self.reading_.vocabulary)
        if (
            names is None
            or self.structure_.min_count > 1
            or self.reading_.featuriser.features not in ("default", "treebank")
        ):
            return None
        return frozenset(name.removeprefix("word=") for name in names if name.startswith("word="))

    @keeping_vectors()
    def entities(self, X: Any, *, confidence: bool = False, **restrictions: Any) -> list[list[Any]]:
        """Return each `Entity` that the predicted labels mark in each sentence. It takes the options of `predict`.

        With `confidence`, each comes in a pair with its probability.
        """
        X = as_examples(X, "X")
        posterior, found = self._posterior(X, **restrictions), []
        for example, (sentence, labels) in enumerate(zip(X, posterior.best())):
            words = list(map(_word_of, sentence))
            entities: list[Any] = [Entity(*span, " ".join(words[span.start : span.end])) for span in spans(labels)]
            if confidence and entities:
                chances = _chunk_probabilities(self.labels_, labels, posterior.distribution(example))
                entities = list(zip(entities, chances.tolist()))
            found.append(entities)
        return found

    def evaluate(self, X: Any, Y: Any, *, strict: bool = False) -> TaggingScores:
        """Return the accuracy, the confusions and, for chunk tags, the precision, recall and F1."""
        X, Y = paired_examples(X, Y)
        return tagging_scores(Y, self.predict(X), strict=strict, unknown=self.structure_.unknown)

    def predict_text(self, text: str, **restrictions: Any) -> list[TaggedText]:
        """Split raw text into sentences and words, and tag them. Offsets count the text's characters."""
        sentences = self.split_text(text)
        labels = self.predict([sentence.words for sentence in sentences], **restrictions)
        return list(map(partial(TaggedText.of, text), sentences, labels))

    def split_text(self, text: str) -> list[Dependencies]:
        """Return the sentences of raw text, with their words and offsets, as `predict_text` finds them."""
        check_is_fitted(self)
        featuriser = self.reading_.featuriser
        if featuriser.features == "given" or featuriser.n_columns > 1:
            raise ValueError("raw text gives only words, but this tagger was trained on more: train it on words alone")
        return split_text(text, self.reading_.splitter, None)

    def fit_splitter(self, sentences: Sequence[Dependencies]) -> Self:
        """Have a fitted tagger learn from `read_dependencies` how to split raw text, in place of NLTK's rules."""
        check_is_fitted(self)
        splitter = Splitter.trained(Whole(Examples.unweighted(sentences, sentences)), self.solver_settings())
        if splitter is None:
            raise ValueError("no sentence has its text, as the `# text` lines of CoNLL-U give it")
        self.reading_: Reading = dataclasses.replace(self.reading_, splitter=splitter)
        return self

    def reconnect(self, encoder: EncoderLike | None = None, **functions: Any) -> Self:
        """Attach the encoder and the functions of features after loading.

        A tagger whose tokens were features may be given the function that made them, and then takes words.
        """
        reading = self.reading_
        featuriser = reading.featuriser
        features, extra = functions.get("features"), functions.get("extra_features")
        if features is not None:
            if featuriser.features != "given" and not callable(featuriser.features):
                raise CodeNeededError("it has the built-in features, so it takes no function in their place")
            self.features = features
            featuriser = featuriser._replace(features=features)
        if extra:
            listed = list(extra) if isinstance(extra, list | tuple) else [extra]
            if len(listed) != len(featuriser.extra):
                cause = f"pass the functions that it had as extra_features, which number {len(featuriser.extra)}"
                raise CodeNeededError(cause)
            self.extra_features = extra
            featuriser = featuriser._replace(extra=listed)
        reading = dataclasses.replace(reading, featuriser=featuriser)
        if not reading.passes_probe(self.structure_.feature_encoders_[0]):
            cause = "On the first training sentence, it does not give the features that it gave in training"
            warn(f"is this the right function of features? {cause}")
        if reading.vectors is None:
            super().reconnect(encoder)
        else:
            self.encoder = encoder or self.encoder
            reading = dataclasses.replace(reading, vectors=reading.vectors.at(encoder))
        self.reading_ = reading
        return self

    @keeping_vectors()
    def _fit(self, data: Data[Examples]) -> None:
        structure = self._structure()
        data, seen = self._surveyed(data, self._featuriser(0, False))
        self.reading_ = Reading(self._featuriser(seen.n_columns, seen.plain), sorted(seen.words) or None)
        if (encoder := self.encoder) is not None:
            (vectors,) = data.gather(lambda examples: Vectors.learn(encoder, examples.X, self.verbose))
            self.reading_ = dataclasses.replace(self.reading_, vectors=vectors)
        self._train_on(data.map(_read, dataclasses.replace(self.reading_, vocabulary=None)), structure)
        if self.reading_.has_functions and seen.first is not None:
            probe = self.reading_.probed(seen.first["sentence"], self.structure_.feature_encoders_[0])
            self.reading_ = dataclasses.replace(self.reading_, probe=probe)

    def _fit_further(self, examples: Examples) -> None:
        structure, reading = copy.copy(self.structure_).set_params(unknown=self.unknown), self.reading_
        now = _what_is_settled(self._structure(), self._featuriser(0, False))
        parameters.check_unchanged(now, _what_is_settled(structure, reading.featuriser))
        data, seen = self._surveyed(Whole(examples), reading.featuriser)
        (examples,) = data.gather(_read, reading)
        self._train_further(examples, structure)
        if reading.vocabulary is not None:
            reading = dataclasses.replace(reading, vocabulary=sorted(seen.words.union(reading.vocabulary)))
        if reading.probe is not None:  # the features have new columns
            probe = reading.probed(reading.probe["sentence"], self.structure_.feature_encoders_[0])
            reading = dataclasses.replace(reading, probe=probe)
        self.reading_ = reading

    def _surveyed(self, data: Data[Examples], featuriser: TokenFeatures) -> tuple[Data[Examples], Survey]:
        """Check a training set. Return it with any broken chunks repaired, and what its tokens are like."""
        parameters.check(self, "many_labels")
        rules = SCHEMES.get(self.forbidden.upper()) if isinstance(self.forbidden, str) else None
        surveyed = data.map(_survey, rules, featuriser.features != "given")
        tokens, label_sets, repairs = zip(*surveyed.gather(itemgetter(1)))
        seen, n_labels = Survey.merged(tokens), len(set().union(*label_sets))
        if not self.many_labels and n_labels > max(_FEW_LABELS, seen.n_distinct / 2, seen.n_tokens / 100):
            raise ValueError(
                f"there are {n_labels:,} labels for {seen.n_distinct:,} distinct tokens, so the label's column or the "
                "format is probably wrong; if they are right, give --many-labels or many_labels=True"
            )
        if sum(repairs):
            cause = f"{sum(repairs):,} of the training labels broke the scheme {self.forbidden}"
            warn(f"{cause}, and were repaired so that they mark the same chunks")
        return surveyed.map(itemgetter(0)), seen

    def _structure(self) -> Chain | Segments:
        parameters.check(self, "segments")
        params = self.get_params(deep=False)
        if self.segments:
            defaults = Tagger().get_params(deep=False)
            for name in (*_OF_CHAIN, "encoder"):
                if name not in _OF_SEGMENTS and not equal(params[name], defaults[name]):
                    raise ValueError(f"{name} is for a chain, and does not go with segments")
            return Segments(**{name: params[name] for name in _OF_SEGMENTS})
        if self.encoder is not None and self.features == "given":
            raise ValueError("an encoder needs words, but the tokens are features")
        return (Chain if self.encoder is None else VectorChain)(**{name: params[name] for name in _OF_CHAIN})

    def _featuriser(self, n_columns: int, plain_words: bool) -> TokenFeatures:
        parameters.check_choice(type(self).__name__, "features", self.features, PRESETS, callable)
        given = self.extra_features
        extra: list[Any] = list(given) if isinstance(given, list | tuple) else [given] * (given is not None)
        if not all(map(callable, extra)):
            raise ValueError(f"extra_features must be a function of a sentence, or a list of them; got {extra!r}")
        return TokenFeatures(self.features, extra, n_columns, plain_words)

    def _inputs(self, X: Sequence[Input]) -> Sequence[Input]:
        return self.reading_.inputs(X)

    def _judge(self) -> Judge | None:
        """Where labels mark chunks, calibrate the probabilities of entities, not of tokens."""
        return partial(_judge_chunks, self.labels_) if all(map(parse_tag, self.labels_)) else None

    def _take_state(self, state: State) -> None:
        super()._take_state(state)
        if "reading_" in state and self.reading_.vectors is not None:
            self.encoder = self.encoder or self.reading_.vectors.name


def _survey(examples: Examples, rules: Rules | None, of_words: bool) -> tuple[Examples, tuple[Survey, set[Label], int]]:
    """Return the repaired examples, with a survey of their tokens, their labels and the number of repairs."""
    Y, labels, n_repaired = examples.Y, set[Label](), 0
    with contextlib.suppress(TypeError):  # the structure says which labels are at fault
        if rules is not None:
            Y, n_repaired = repaired(Y, rules)
        labels = {label for y in Y for label in y}
    return dataclasses.replace(examples, Y=Y), (survey(examples.X, of_words), labels, n_repaired)


def _read(examples: Examples, reading: Reading) -> Examples:
    return examples.with_inputs(reading.inputs(examples.X))


def _word_of(token: Any) -> str:
    """A token that is only features has no word."""
    if isinstance(token, str):
        return token
    return str(token[0]) if isinstance(token, tuple | list | np.ndarray) and len(token) else ""


def _chunk_probabilities(every_label: list[str], labels: Sequence[str], distribution: Distribution) -> Floats:
    """Return the probability that each chunk of some labels is just that chunk."""
    whole = distribution.log_partition()
    given = (distribution.given(allowed=marking(labels, span, every_label)) for span in spans(labels))
    return np.array([ratio(each.log_partition(), whole) for each in given])


def _judge_chunks(
    every_label: list[str], scored: Distribution, y: Output, y_hat: Output
) -> tuple[Array, Callable[[Distribution], Floats]]:
    if not all(map(parse_tag, y)) or len(y) != len(y_hat):
        return judge_parts(scored, y, y_hat)
    true = set(spans(y))
    return np.array([span in true for span in spans(y_hat)], bool), partial(_chunk_probabilities, every_label, y_hat)


def _what_is_settled(structure: Structure, tokens: TokenFeatures) -> State:
    """Return the parameters of a tagger that give its weights their meaning."""
    own = {"features": tokens.features, "extra_features": tokens.extra, "segments": isinstance(structure, Segments)}
    return own | structure.get_params(deep=False)
