"""`Tagger`: words in, labels and entities out."""

import copy
import dataclasses
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from itertools import repeat
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from structsvm.arrays import Input, Label, Matrix, Output, State, equal
from structsvm.core.calibration import Case, part_cases
from structsvm.core.examples import as_examples, paired_examples, sample_weights
from structsvm.core.posterior import Posterior
from structsvm.core.restrictions import Restrictions
from structsvm.core.structure import CodeNeededError, Structure
from structsvm.docstrings import documented
from structsvm.encoders import keeping_vectors
from structsvm.estimators import parameters
from structsvm.estimators.base import OF_A_FIT
from structsvm.estimators.entities import Chunking, Nesting, chunking_of, labels_of
from structsvm.estimators.judging import entity_cases
from structsvm.estimators.reading import Reading
from structsvm.estimators.splitting import Splitter, over_texts, split_text
from structsvm.estimators.structured import OnStructure, StructuredSVM
from structsvm.estimators.tagged_data import Findings, repaired_examples, with_repairs
from structsvm.features.tokens import PRESETS, TokenFeatures
from structsvm.io.atomic import PathLike
from structsvm.io.dependencies import Dependencies
from structsvm.io.labelled_text import labelled_sentences, outputs_of
from structsvm.kinds import FUNCTION
from structsvm.limits import MOST_WORDS_OF_RAW_SENTENCE
from structsvm.metrics.tagging import span_scores, tagging_scores
from structsvm.neural.vectors import EncoderLike, Vectors
from structsvm.persistence.code import Supplied
from structsvm.persistence.loading import read_estimator
from structsvm.pickling import public
from structsvm.structures.chain import Chain
from structsvm.structures.chunks import Span
from structsvm.structures.layers import is_span, tags_of
from structsvm.structures.nested_spans import NestedSpans
from structsvm.structures.schemes import obeyed_scheme
from structsvm.structures.segments import Segments
from structsvm.structures.vector_chain import VectorChain
from structsvm.terms import CERTIFICATE, LABELLING, METHODS, SOLVER
from structsvm.training.data import Data, Whole
from structsvm.training.examples import Examples

Function = Callable[[list[Any]], Any]

_OF_CHAIN = list(Chain().get_params())
_OF_NESTED_SPANS = ("fit_intercept", "min_count", "n_buckets")
_OF_SEGMENTS = (*_OF_NESTED_SPANS, "unknown")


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
    def of(cls, text: str, sentence: Dependencies, labels: Sequence[Any], chunking: Chunking | Nesting) -> Self:
        """Of nested spans, a word's label is its tags in all the layers, joined by `|`."""
        offsets, chunks = sentence.offsets, chunking.spans(labels) if chunking else []
        if isinstance(chunking, Nesting):
            labels = ["|".join(tags) for tags in tags_of(chunks, len(offsets))]
        ends = [(offsets[start][0], offsets[end - 1][1], label) for start, end, label in chunks]
        return cls(sentence.words, offsets, list(labels), [Entity(a, b, label, text[a:b]) for a, b, label in ends])


_OF_METHODS = """
X : list
    The sentences. Each is a list of words, or of tuples of a word and other columns.
Y : list
    The true labels or spans of each sentence.
strict : bool
    Take an ill-formed chunk as no chunk.
confidence : bool
    Return each entity in a pair with its probability.
model : StructuredSVM
    The fitted model.
sentences : list of Dependencies
    Sentences with their tokens.
features, extra_features, kernel : callable or None
    What the tagger was trained with, if that was a function of your own.
"""


@public()
@documented(SOLVER, LABELLING, methods=_OF_METHODS + METHODS, attributes=CERTIFICATE)
@dataclass(eq=False, repr=False)
class Tagger(OnStructure):
    """A chain that labels the tokens of sentences. A token is a word, or a tuple of a word and other columns.

    In place of its labels, a sentence may have a list of spans `(start, end, label)`, which may nest. The tagger then
    predicts such lists, by `NestedSpans`.

    Parameters
    ----------
    features : {"default", "treebank", "given"} or callable
        "default" has each word's spelling, its neighbours and its other columns. "treebank" is the parsers'
        set, for parts of speech. With "given", the tokens are already features. A function takes a sentence,
        and returns a list of strings or a dict for each token.
    extra_features : callable, list of them, or None
        More such functions, whose features are added. One may return a (tokens, dimensions) array of word
        vectors.
    encoder : str, path, Encoder or None
        A pretrained model whose vector for each word is added to the features. The fit stays convex and
        certified.
    forbidden : str, list of pairs, or None
        The transitions that no output has, as for `Chain`. With a scheme such as "BIO", the training chunks
        that break it are repaired, with a warning. Otherwise, unless it is `[]`, predictions obey any scheme
        that the training labels do.
    segments : bool
        For chunk tags, use the semi-Markov model `Segments` in place of the chain.
    many_labels : bool
        Train even if there are over 100 labels and half as many as there are distinct words, which usually
        means that two columns were swapped.

    Attributes
    ----------
    labels_ : list
        The labels, in the order of the columns of the weights.
    scheme_ : str or None
        The scheme of chunk tags that the training labels obey, and that predictions therefore do.
    vocabulary_ : frozenset or None
        The training words in their plain spelling, if the model has them all as features.
    coef_ : array
        The weights. `structure_.tables(coef_)` splits those of a chain.

    Examples
    --------
    >>> from structsvm import Tagger
    >>> tagger = Tagger().fit([["Ada", "saw", "Oslo"]], [["B-PER", "O", "B-LOC"]])
    >>> tagger.predict_text("Ada saw Rome")[0].entities[1]
    Entity(start=8, end=12, label='LOC', text='Rome')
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
    _structure_types = (Chain, Segments, NestedSpans)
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
        return labels_of(self.structure_)

    @property
    def scheme_(self) -> str | None:
        """The scheme of chunk tags that the training labels were found to obey, and that predictions therefore do."""
        check_is_fitted(self)
        return self.reading_.scheme

    @property
    def vocabulary_(self) -> frozenset[str] | None:
        """The words of the training set; None unless the model has them all as features."""
        encoder = self.structure_.feature_encoders_[0]
        if self.reading_.vocabulary is not None:
            return frozenset(self.reading_.vocabulary)
        has_words = self.reading_.featuriser.features in ("default", "treebank")
        if encoder.names is None or not has_words or self.structure_.min_count > 1 or self.reading_.is_pruned:
            return None
        return encoder.words

    @keeping_vectors()
    def entities(self, X: Any, *, confidence: bool = False, **restrictions: Any) -> list[list[Any]]:
        """Return each `Entity` that the predicted labels mark in each sentence. It takes the options of `predict`.

        With `confidence`, each comes in a pair with its probability.
        """
        X = as_examples(X, "X")
        posterior, chunking = self._posterior(X, **restrictions), chunking_of(self.structure_)
        temperature = posterior.honest_temperature if confidence else 1.0
        found = []
        for example, (sentence, labels) in enumerate(zip(X, posterior.best())):
            words, chunks = list(map(_word_of, sentence)), chunking.spans(labels)
            entities: list[Any] = [Entity(*chunk, " ".join(words[chunk.start : chunk.end])) for chunk in chunks]
            if confidence and entities:
                chances = chunking.probabilities(labels, chunks, posterior.scored(example).tempered(temperature))
                entities = list(zip(entities, chances.tolist()))
            found.append(entities)
        return found

    def evaluate(self, X: Any, Y: Any, *, strict: bool = False) -> Any:
        """Return the accuracy, the confusions and, for chunk tags, the precision, recall and F1.

        Those are `TaggingScores`. Spans have `SpanScores`, with only the last three.
        """
        X, Y = paired_examples(X, Y)
        if isinstance(self.structure_, NestedSpans):
            return span_scores(Y, self.predict(X))
        return tagging_scores(Y, self.predict(X), strict=strict, unknown=self.structure_.unknown)

    def fit_text(self, texts: Any, spans: Any, sample_weight: ArrayLike | None = None, *, lines: bool = False) -> Self:
        """Train on raw texts whose entities are marked by their characters.

        Parameters
        ----------
        texts : list of str
            Each is split into sentences and words.
        spans : list
            For each text, a list of `(start, end, label)` with `end` exclusive. They may nest. A word is cut where an
            entity starts or ends within it, and a warning counts those.
        sample_weight : array, default=None
            A weight for each text.
        """
        texts, spans = paired_examples(texts, spans)
        found = labelled_sentences(texts, spans, lines)
        weights = sample_weights(sample_weight, len(texts))[[each.example for each in found]]
        return self.fit([each.words for each in found], outputs_of(found), weights)

    def predict_text(self, text: str | Iterable[str], *, lines: bool = False, **restrictions: Any) -> list[Any]:
        """Split raw text into sentences and words, and return a `TaggedText` for each sentence."""

        def tag(sentences: list[Dependencies], texts: list[str]) -> list[TaggedText]:
            labels = self.predict([self.reading_.tokens_of(each.words) for each in sentences], **restrictions)
            return list(map(TaggedText.of, texts, sentences, labels, repeat(chunking_of(self.structure_))))

        return over_texts(text, partial(self.split_text, lines=lines), tag)

    def predict_spans(self, texts: Iterable[str], *, lines: bool = False, **restrictions: Any) -> list[list[Span]]:
        """Return the `(start, end, label)` of the entities in each text, in the form that `fit_text` takes.

        Parameters
        ----------
        texts : list of str
            Raw texts.
        """
        if not chunking_of(self.structure_):
            raise ValueError(
                f"the labels mark no entities, as they are not O and tags such as B-LOC: {self.labels_!r:.80}"
            )
        found = self.predict_text(as_examples(texts, "texts"), lines=lines, **restrictions)
        return [[Span(*entity[:3]) for sentence in own for entity in sentence.entities] for own in found]

    def split_text(self, text: str, *, lines: bool = False) -> list[Dependencies]:
        """Return the sentences of raw text, with their words and offsets, as `predict_text` finds them."""
        check_is_fitted(self)
        self.reading_.tokens_of([])  # a tagger that needs more than words is refused
        return split_text(text, self.reading_.splitter, lambda: self.vocabulary_, MOST_WORDS_OF_RAW_SENTENCE, lines)

    def fit_splitter(self, sentences: Sequence[Dependencies]) -> Self:
        """Have a fitted tagger learn from `read_dependencies` how to split raw text, in place of NLTK's rules."""
        check_is_fitted(self)
        splitter = Splitter.trained(Whole(Examples.unweighted(sentences, sentences)), self.solver_settings())
        if splitter is None:
            raise ValueError("no sentence has its tokens, as `read_dependencies` gives them")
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
            raise CodeNeededError(
                "this is not the right function of features: it does not give those that it gave in training"
            )
        reading = dataclasses.replace(reading, probe=None)
        if reading.vectors is None:
            super().reconnect(encoder)
        else:
            self.encoder = encoder or self.encoder
            reading = dataclasses.replace(reading, vectors=reading.vectors.at(encoder))
        self.reading_ = reading
        return self

    def for_prediction(self) -> Self:
        """The copy also records what the user's functions give, as a model file will lack them."""
        light = super().for_prediction()
        light.reading_ = self.reading_.probed()
        return light

    @keeping_vectors()
    def _fit(self, data: Data[Examples]) -> None:
        structure = self._structure(nested=not self.segments and any(data.gather(_has_spans)))
        seen = self._surveyed(data, self._featuriser(0, False), (), structure)
        data = with_repairs(data, structure)
        featuriser = self._featuriser(seen.tokens.n_columns, seen.tokens.plain)
        constants = min(seen.tokens.others) if len(seen.tokens.others) == 1 else ()
        self.reading_ = Reading(featuriser, is_pruned=bool(self.l1), scheme=self._scheme(seen), constants=constants)
        if (encoder := self.encoder) is not None:
            (vectors,) = data.gather(lambda examples: Vectors.learn(encoder, examples.X, self.verbose))
            self.reading_ = dataclasses.replace(self.reading_, vectors=vectors)
        self._train_on(data.map(_read, self.reading_), structure)

    def _fit_further(self, examples: Examples) -> None:
        structure, reading = copy.copy(self.structure_), self.reading_
        if not (nested := isinstance(structure, NestedSpans)):
            structure.set_params(unknown=self.unknown)
        now = _what_is_settled(self._structure(nested), self._featuriser(0, False))
        parameters.check_unchanged(now, _what_is_settled(structure, reading.featuriser))
        seen = self._surveyed(Whole(examples), reading.featuriser, self.labels_, structure)
        scheme = reading.scheme and obeyed_scheme({*seen.labels, *self.labels_}, seen.pairs, [reading.scheme])
        is_pruned = reading.is_pruned or bool(self.l1)
        self.reading_ = dataclasses.replace(reading, scheme=scheme, vocabulary=None, is_pruned=is_pruned)
        (examples,) = with_repairs(Whole(examples), structure).gather(_read, reading)
        self._train_further(examples, structure)

    def _surveyed(
        self, data: Data[Examples], featuriser: TokenFeatures, known: Collection[Label], structure: Structure
    ) -> Findings:
        """Return what a training set is like, unless its columns seem to be swapped."""
        parameters.check(self, "many_labels")
        if isinstance(structure, NestedSpans):
            data = data.map(_without_outputs)
        seen = Findings.merged(data.gather(Findings.of, featuriser.features != "given", self.unknown))
        if not self.many_labels:
            seen.check_columns(known)
        return seen

    def _scheme(self, seen: Findings) -> str | None:
        """Return the scheme that predictions are to obey unasked."""
        forbids_nothing = isinstance(self.forbidden, list | tuple) and not self.forbidden
        if self.segments or isinstance(self.forbidden, str) or forbids_nothing or not seen.labels:
            return None
        return obeyed_scheme(seen.labels if self.labels is None else seen.labels.union(self.labels), seen.pairs)

    def _structure(self, nested: bool) -> Chain | Segments | NestedSpans:
        parameters.check(self, "segments")
        if nested:
            return NestedSpans(**self._only(_OF_NESTED_SPANS, "spans in place of labels"))
        if self.segments:
            return Segments(**self._only(_OF_SEGMENTS, "segments"))
        if self.encoder is not None and self.features == "given":
            raise ValueError("an encoder needs words, but the tokens are features")
        params = self.get_params(deep=False)
        return (Chain if self.encoder is None else VectorChain)(**{name: params[name] for name in _OF_CHAIN})

    def _only(self, names: Sequence[str], purpose: str) -> State:
        """Return some of a chain's parameters, and refuse any of the others that was set."""
        params, defaults = self.get_params(deep=False), Tagger().get_params(deep=False)
        for name in (*_OF_CHAIN, "encoder"):
            if name not in names and not equal(params[name], defaults[name]):
                raise ValueError(f"{name} is for a chain, and does not go with {purpose}")
        return {name: params[name] for name in names}

    def _featuriser(self, n_columns: int, plain_words: bool) -> TokenFeatures:
        parameters.check_choice(type(self).__name__, "features", self.features, PRESETS, FUNCTION)
        given = self.extra_features
        extra: list[Any] = list(given) if isinstance(given, list | tuple) else [given] * (given is not None)
        if not all(map(callable, extra)):
            raise ValueError(f"extra_features must be a function of a sentence, or a list of them; got {extra!r}")
        return TokenFeatures(self.features, extra, n_columns, plain_words)

    def _inputs(self, X: Sequence[Input]) -> Sequence[Input]:
        return self.reading_.inputs(X)

    def _objective_on(self, examples: Examples) -> float:
        return super()._objective_on(repaired_examples(examples, self.structure_)[0])

    def _restricted(self, restrictions: Restrictions) -> Restrictions:
        scheme, given = self.reading_.scheme, restrictions.forbidden
        if scheme is None or not (given is None or isinstance(given, Collection)):
            return restrictions
        rules = [] if given is None else [given] if isinstance(given, str) else given
        return restrictions._replace(forbidden=[scheme, *rules])

    def _judge(self, posterior: Posterior, Y: Sequence[Output]) -> Iterable[Case]:
        if isinstance(posterior.decoder.structure, NestedSpans):
            return part_cases(posterior, Y)
        return entity_cases(dataclasses.replace(posterior, restrictions=self._restricted(Restrictions())), Y)

    def _take_state(self, state: State) -> None:
        super()._take_state(state)
        if "reading_" in state and self.reading_.vectors is not None:
            self.encoder = self.encoder or self.reading_.vectors.name


def _read(examples: Examples, reading: Reading) -> Examples:
    return examples.with_inputs(reading.inputs(examples.X))


def _has_spans(examples: Examples) -> bool:
    first = next((y for y in examples.Y if isinstance(y, Collection) and len(y)), None)
    return first is not None and all(map(is_span, first))


def _without_outputs(examples: Examples) -> Examples:
    return dataclasses.replace(examples, Y=[()] * len(examples))


def _word_of(token: Any) -> str:
    """A token that is only features has no word."""
    if isinstance(token, str):
        return token
    return str(token[0]) if isinstance(token, tuple | list | np.ndarray) and len(token) else ""


def _what_is_settled(structure: Structure, tokens: TokenFeatures) -> State:
    """Return the parameters of a tagger that give its weights their meaning."""
    own = {"features": tokens.features, "extra_features": tokens.extra, "segments": isinstance(structure, Segments)}
    return own | structure.get_params(deep=False)
