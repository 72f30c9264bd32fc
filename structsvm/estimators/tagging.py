"""`Tagger`: words in, labels and entities out."""

import copy
import warnings
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple, Self, cast

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from structsvm.arrays import Floats
from structsvm.core.batches import Batch
from structsvm.core.confidence import Case, ratio
from structsvm.core.examples import as_examples, paired_examples
from structsvm.core.structure import CodeNeededError
from structsvm.encoders import remembered
from structsvm.estimators import parameters
from structsvm.estimators.confidence import own_restrictions
from structsvm.estimators.splitting import Splitter, split_text
from structsvm.estimators.structured import OnStructure, StructuredSVM
from structsvm.features.encoder import OnDemand
from structsvm.features.tokens import PRESETS, Featuriser, Vocabulary, survey
from structsvm.features.words import VERSION
from structsvm.io.atomic import PathLike
from structsvm.io.dependencies import Dependencies
from structsvm.metrics.tagging import TaggingScores, tagging_scores
from structsvm.neural.vectors import Vectors
from structsvm.persistence.input_spec import BUILT_IN, KEY, OWN, TAGGER, TREEBANK, InputSpec, open_model
from structsvm.persistence.loading import CERTIFICATE
from structsvm.pickling import public
from structsvm.structures.chain import Chain
from structsvm.structures.chunks import SCHEMES, marking, parse_tag, repaired, spans
from structsvm.structures.segments import Segments
from structsvm.structures.vector_chain import VectorChain

Function = Callable[[list[Any]], Any]

_OF_CHAIN = list(Chain().get_params())
_SAVED_FEATURES = {"default": BUILT_IN, "treebank": TREEBANK, "given": None}
_FEW_LABELS = 100
_VECTOR_NORM = 4.0  # about the length of a word's vector, beside indicator features; saved models rely on it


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
    extra_features: Any = None
    encoder: Any = None
    C: float = 0.1
    forbidden: Any = None
    segments: bool = False
    many_labels: bool = False
    labels: Any = None
    cost_matrix: Any = None
    fit_intercept: bool = True
    transition_features: Any = None
    min_count: int = 1
    n_buckets: int | None = None
    unknown: Any = None
    hidden_states: int = 1

    _not_saved = ("callback", "features", "extra_features")
    _holds_frequent_features = True
    _spec = cast(dict[str, Any], None)  # an `InputSpec`, as plain data

    @classmethod
    def load(
        cls,
        path: PathLike,
        features: Function | None = None,
        extra_features: Any = None,
        kernel: Any = None,
        encoder: Any = None,
    ) -> Self:
        """Open a tagger that `save` or `structsvm train tagger` wrote. Pass any functions of your own again."""
        model, spec = open_model(path, kernel=kernel)
        if spec is None or spec.kind != TAGGER:
            raise ValueError(f"{path} holds no tagger: open it with structsvm.load")
        try:
            return cls._of(model, spec, features, extra_features)._locate_encoder(encoder)
        except CodeNeededError as error:
            raise ValueError(f"cannot load {path}: {error}") from None

    @property
    def labels_(self) -> list[Any]:
        return sorted(set(self._fitted.tags_)) if isinstance(self.structure_, Segments) else self._fitted.labels_

    @property
    def vocabulary_(self) -> frozenset[str] | None:
        """The words of the training set; None if the model does not know them."""
        names = self.structure_.feature_names_
        if self._spec["vocabulary"] is not None:
            return frozenset(self._spec["vocabulary"])
        in_names = self.features in ("default", "treebank") and names is not None and self.min_count == 1
        return frozenset(name[5:] for name in names if name.startswith("word=")) if in_names else None

    @remembered()
    def entities(self, X: Any, *, confidence: bool = False, **restrictions: Any) -> list[list[Any]]:
        """Return each `Entity` that the predicted labels mark in each sentence. It takes the options of `predict`.

        With `confidence`, each comes in a pair with its probability.
        """
        found: list[list[Any]] = []
        for index, (sentence, labels) in enumerate(zip(X := as_examples(X, "X"), self.predict(X, **restrictions))):
            words = [token if isinstance(token, str) else str(token[0]) for token in sentence]
            found.append([Entity(*span, " ".join(words[span.start : span.end])) for span in spans(labels)])
            if confidence and found[-1]:
                found[-1] = list(
                    zip(
                        found[-1], self._entity_probabilities(sentence, labels, **own_restrictions(restrictions, index))
                    )
                )
        return found

    def _entity_probabilities(self, sentence: Any, labels: Any, **restrictions: Any) -> list[float]:
        return self._of_chunks(*self._tempered_scores(self._inputs([sentence])[0], **restrictions), labels).tolist()

    def _of_chunks(self, batch: Batch, scores: list[Floats], labels: Any) -> Floats:
        structure, every = self._fitted, self.labels_
        given = (
            structure.batch_of_one(batch.X[0], scores, allowed=marking(labels, span, every)) for span in spans(labels)
        )
        whole = structure.decode_log_partition(batch, scores)
        return np.array([ratio(structure.decode_log_partition(*each), whole) for each in given])

    def _case(self, batch: Batch, scores: list[Floats], y: Any, y_hat: Any) -> Case:
        """Where labels mark chunks, it is those whose probabilities are made honest."""
        if not all(map(parse_tag, [*self.labels_, *y])) or len(y) != len(y_hat):
            return super()._case(batch, scores, y, y_hat)
        right = np.array(list(map(set(spans(y)).__contains__, spans(y_hat))), bool)
        return right, lambda temperature: self._of_chunks(batch, [table / temperature for table in scores], y_hat)

    def evaluate(self, X: Any, Y: Any, *, strict: bool = False) -> TaggingScores:
        """Return the accuracy, the confusions and, for chunk tags, the precision, recall and F1."""
        X, Y = paired_examples(X, Y)
        return tagging_scores(Y, self.predict(X), strict=strict, unknown=self.unknown)

    def predict_text(self, text: str, **restrictions: Any) -> list[TaggedText]:
        """Split raw text into sentences and words, and tag them. Offsets count the text's characters."""
        sentences = self._split(text)
        return [
            TaggedText.of(text, *pair)
            for pair in zip(sentences, self.predict([x.words for x in sentences], **restrictions))
        ]

    def fit_splitter(self, sentences: Sequence[Dependencies]) -> Self:
        """Have a fitted tagger learn from `read_dependencies` how to split raw text, in place of NLTK's rules."""
        check_is_fitted(self)
        options: dict[str, Any] = {name: getattr(self, name) for name in ("random_state", "n_jobs", "verbose")}
        if (splitter := Splitter.trained(sentences, **options)) is None:
            raise ValueError("no sentence has its text, as the `# text` lines of CoNLL-U give it")
        self._spec = self._spec | {"splitter": splitter.state()}
        return self

    def _split(self, text: str) -> list[Dependencies]:
        check_is_fitted(self)
        if self.features == "given" or self._featuriser().n_columns > 1:
            raise ValueError("raw text gives only words, but this tagger was trained on more: train it on words alone")
        return split_text(text, Splitter.from_state(self._spec.get("splitter")), None)

    def _structure(self) -> Any:
        parameters.check(self, "segments")
        if self.segments:
            for name in (
                "forbidden",
                "labels",
                "cost_matrix",
                "transition_features",
                "unknown",
                "hidden_states",
                "encoder",
            ):
                if getattr(self, name) is not None and (name != "hidden_states" or self.hidden_states != 1):
                    raise ValueError(f"{name} is for a chain, and does not go with segments")
            return Segments(fit_intercept=self.fit_intercept, min_count=self.min_count, n_buckets=self.n_buckets)
        if self.encoder is not None and self.features == "given":
            raise ValueError("an encoder needs words, but the tokens are features")
        return (Chain if self.encoder is None else VectorChain)(**{name: getattr(self, name) for name in _OF_CHAIN})

    def _featuriser(self) -> Featuriser:
        parameters.check_choice(type(self).__name__, "features", self.features, PRESETS, callable)
        extra, spec = self.extra_features, self._spec or {"layout": {}, "plain_words": False}
        extra = list(extra) if isinstance(extra, list | tuple) else [] if extra is None else [extra]
        if not all(map(callable, extra)):
            raise ValueError(f"extra_features must be a function of a sentence, or a list of them; got {extra!r}")
        n_columns = spec["layout"].get("n_inputs") or len(spec["layout"].get("input_columns") or ())
        return Featuriser(self.features, extra, n_columns, spec["plain_words"])

    def _inputs(self, X: Any) -> Any:
        features = self._featuriser().lazily(X)
        if (vectors := self._vectors()) is None:
            return features
        rows, scale = vectors.of(self.encoder, X), np.float32(_VECTOR_NORM / np.sqrt(len(vectors.mean)))
        return OnDemand(lambda example: (features[example], rows[example] * scale), range(len(rows)))

    def _vector_record(self) -> Any:
        return (self._spec or {}).get("vectors")

    def _training_set(self, X: Any, Y: Any) -> tuple[Any, Any]:
        Y, facts = self._survey(X, Y)
        self._learn([facts])
        with remembered():
            if self.encoder is not None:
                self._spec["vectors"] = Vectors.learn(self.encoder, X, self.verbose)._asdict()
            return self._inputs(X), Y

    def _more_training(self, X: Any, Y: Any) -> tuple[Any, Any]:
        if not (segments := isinstance(self._fitted, Segments)):
            self._fitted = copy.copy(self._fitted).set_params(unknown=self.unknown)
        now, then = (each.get_params(deep=False) for each in (self._structure(), self._fitted))
        parameters.check_unchanged({"segments": self.segments} | now, {"segments": segments} | then)
        Y, (seen, _, n_repaired) = self._survey(X, Y)
        self._warn_of_repairs(n_repaired)
        if self._spec["vocabulary"] is not None:
            self._spec = self._spec | {"vocabulary": sorted(seen.words.union(self._spec["vocabulary"]))}
        return self._inputs(X), Y

    def _warn_of_repairs(self, n_repaired: int) -> None:
        if n_repaired:
            cause = f"{n_repaired:,} of the training labels broke the scheme {self.forbidden}"
            warnings.warn(f"{cause}, and were repaired so that they mark the same chunks", stacklevel=6)

    def _survey(self, X: Any, Y: Any) -> tuple[Any, tuple[Vocabulary, set[Any], int]]:
        """Return the labels to train on, and what `_learn` needs to know of a training set or a partition of one."""
        rules = SCHEMES.get(self.forbidden.upper()) if isinstance(self.forbidden, str) else None
        try:
            Y, n_repaired = repaired(Y, rules) if rules else (Y, 0)
            labels = {label for y in Y for label in y}
        except TypeError:  # the chain says which labels are at fault
            labels, n_repaired = set(), 0
        return Y, (survey(X, of_words=self.features != "given"), labels, n_repaired)

    def _learn(self, facts: Iterable[tuple[Vocabulary, set[Any], int]]) -> None:
        parameters.check(self, "many_labels")
        parts, label_sets, repairs = zip(*facts)
        seen, n_labels = Vocabulary.merged(parts), len(set().union(*label_sets))
        if not self.many_labels and n_labels > max(_FEW_LABELS, seen.n_distinct / 2, seen.n_tokens / 100):
            raise ValueError(
                f"there are {n_labels:,} labels for {seen.n_distinct:,} distinct tokens, so the label's column or the "
                "format is probably wrong; if they are right, give --many-labels or many_labels=True"
            )
        self._warn_of_repairs(sum(repairs))
        spec = InputSpec(TAGGER, plain_words=seen.plain, vocabulary=sorted(seen.words) or None, probe=seen.first)
        if self.features != "given":
            spec.format, spec.layout = "conll", {"n_inputs": seen.n_columns, "numbered": False}
        self._spec = vars(spec)

    def _input_spec(self) -> InputSpec:
        spec, n_extra = InputSpec(**self._spec), len(self._featuriser().extra)
        spec.features = OWN if callable(self.features) else _SAVED_FEATURES[self.features]
        spec.feature_version, spec.n_extra = VERSION if spec.features in (BUILT_IN, TREEBANK) else None, n_extra
        spec.probe = self._probe(spec.probe["sentence"]) if spec.probe and (spec.features == OWN or n_extra) else None
        return spec

    def _probe(self, sentence: list[Any]) -> dict[str, Any]:
        """Only the known features count, and not their values, which may differ in rounding between machines."""
        matrix = self.structure_.feature_encoders_[0].encode(self._featuriser().lazily([sentence])).matrix
        columns = np.sort(matrix.indices).astype("<i8") if sparse.issparse(matrix) else np.empty(0)
        return {"sentence": sentence, "checksum": zlib.crc32(columns.tobytes())}

    def _to_content(self) -> dict[str, Any]:
        """The file is that of a `StructuredSVM`, with the record that the commands keep of its inputs."""
        content, names = super()._to_content(), StructuredSVM._get_param_names()
        params = {name: value for name, value in content["params"].items() if name in names} | {"structure": None}
        spec = self._input_spec().state()
        return content | {"estimator": "StructuredSVM", "params": params, KEY: spec, "opens_as": "Tagger"}

    @classmethod
    def _of(cls, model: StructuredSVM, spec: InputSpec, features: Any = None, extra_features: Any = None) -> Self:
        """Return a chain's model as a tagger."""
        built_in = {saved: name for name, saved in _SAVED_FEATURES.items()}.get(spec.features)
        if features is not None and spec.features in (BUILT_IN, TREEBANK):
            raise CodeNeededError("it has the built-in features, so it takes no function in their place")
        if features is None and built_in is None:
            raise CodeNeededError("it was trained with your own features: pass the same features=FUNCTION again")
        params = model.structure.get_params(deep=False) | model.get_params(deep=False)
        params["segments"] = isinstance(model.structure, Segments)
        shared = {name: params[name] for name in cls._get_param_names() if name in params}
        tagger = cls(features or built_in, extra_features=extra_features, **shared)
        tagger.__dict__.update(
            {
                name: getattr(model, name)
                for name in ("_fitted", "_coef", "_temperature", "_class_weights", *CERTIFICATE)
            }
        )
        tagger._spec, tagger.encoder = vars(spec), spec.vectors and spec.vectors["name"]
        if len(tagger._featuriser().extra) != spec.n_extra:
            raise CodeNeededError(f"pass the functions that it had as extra_features, which number {spec.n_extra}")
        try:
            same = spec.probe is None or tagger._probe(spec.probe["sentence"]) == spec.probe
        except Exception:
            same = False
        if not same:
            cause = "On the first training sentence, it does not give the features that it gave in training"
            warnings.warn(f"is this the right function of features? {cause}", stacklevel=3)
        return tagger
