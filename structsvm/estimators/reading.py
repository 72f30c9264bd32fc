"""What a fitted tagger knows of its tokens: how they become features, and how raw text becomes them."""

import contextlib
import dataclasses
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from structsvm.arrays import Input, State
from structsvm.core.parameters import text_digest
from structsvm.core.structure import CodeNeededError
from structsvm.estimators.splitting import Splitter
from structsvm.features.encoder import FeatureEncoder, Features
from structsvm.features.on_demand import OnDemand
from structsvm.features.tokens import PRESETS, TokenFeatures
from structsvm.features.words import VERSION
from structsvm.neural.vectors import Vectors

_PROBE = "The 2 Old-timers didn't sail in May ."
_VECTOR_NORM = 4.0  # about the length of a word's vector, beside indicator features; saved models rely on it


@dataclass(frozen=True)
class Reading:
    featuriser: TokenFeatures
    #: The words of the training set, which only the files of format version 2 list.
    vocabulary: list[str] | None = None
    #: In a file that lacks the user's functions: a made-up sentence and a hash of the features that they gave it.
    probe: State | None = None
    vectors: Vectors | None = None
    splitter: Splitter | None = None
    #: Whether `l1` has dropped features.
    is_pruned: bool = False
    #: The scheme of chunk tags that the training labels obeyed.
    scheme: str | None = None
    #: The columns after the word, if they were the same for every token, as the `-X- _` of Label Studio are.
    constants: tuple[str, ...] = ()

    @property
    def has_functions(self) -> bool:
        return callable(self.featuriser.features) or bool(self.featuriser.extra)

    def inputs(self, X: Sequence[Input]) -> Sequence[Input]:
        """Return sentences as the tagger's structure takes them."""
        features = self.featuriser.lazily(X)
        if self.vectors is None:
            return features
        rows, scale = self.vectors.of(X), np.float32(_VECTOR_NORM / np.sqrt(len(self.vectors.mean)))
        return OnDemand(lambda example: (features[example], rows[example] * scale), range(len(rows)))

    def tokens_of(self, words: list[str]) -> list[Any]:
        """Return the words of raw text as the tagger's tokens."""
        if self.featuriser.features == "given" or self.featuriser.n_columns > 1 + len(self.constants):
            raise ValueError("raw text gives only words, but this tagger was trained on more: train it on words alone")
        return [(word, *self.constants) for word in words] if self.constants else words

    def probed(self) -> Self:
        """Return the reading with a record of what the user's functions give, if they can read a made-up sentence."""
        sentence = [(word, *["NN"] * (self.featuriser.n_columns - 1)) for word in _PROBE.split()]
        if self.has_functions and self.featuriser.n_columns:
            with contextlib.suppress(Exception):  # a function may know only its own corpus's words or tags
                return dataclasses.replace(self, probe={"sentence": sentence, "names": self._names(sentence)})
        return self

    def passes_probe(self, encoder: FeatureEncoder) -> bool:
        """Say whether the functions still give the features that they gave. Values may differ by rounding."""
        if self.probe is None:
            return True
        try:
            if "names" in self.probe:
                return self.probe["names"] == self._names(self.probe["sentence"])
            matrix = encoder.encode(self.featuriser.lazily([self.probe["sentence"]])).matrix
        except Exception:  # another function may fail in any way
            return False
        columns = np.sort(matrix.indices).astype("<i8") if sparse.issparse(matrix) else np.empty(0)
        return zlib.crc32(columns.tobytes()) == self.probe["checksum"]

    def _names(self, sentence: list[Any]) -> str:
        names = FeatureEncoder.learn(self.featuriser.lazily([sentence]), Features())[0].names
        return text_digest(sorted(names or ()))

    def state(self) -> State:
        features, extra, n_columns, plain_words, _ = self.featuriser
        return {
            "features": features,
            "extra_features": extra,
            "version": self.featuriser.version,
            "n_columns": n_columns,
            "plain_words": plain_words,
            "vocabulary": self.vocabulary,
            "is_pruned": self.is_pruned,
            "scheme": self.scheme,
            "constants": self.constants,
            "probe": self.probe,
            "vectors": None if self.vectors is None else self.vectors.state(),
            "splitter": None if self.splitter is None else self.splitter.state(),
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        features, vocabulary = state["features"], state["vocabulary"]
        if not callable(features) and features not in PRESETS:
            raise ValueError(f"unknown features {features!r}")
        if features in ("default", "treebank") and state["version"] not in (1, VERSION):
            cause = f"it has version {state['version']} of the built-in features, and this structsvm has {VERSION}"
            raise CodeNeededError(f"{cause}; a newer file needs a newer structsvm")
        if not all(isinstance(word, str) for word in vocabulary or ()):
            raise ValueError("its vocabulary is not words")
        probe = state["probe"]
        if probe is not None and not (isinstance(probe["sentence"], list) and probe.keys() & {"names", "checksum"}):
            raise ValueError("its record of a sentence's features is not whole")
        columns = int(state["n_columns"]), bool(state["plain_words"])
        return cls(
            TokenFeatures(features, list(state["extra_features"]), *columns, state["version"] != 1),
            vocabulary,
            probe,
            state["vectors"] and Vectors.from_state(state["vectors"]),
            state["splitter"] and Splitter.from_state(state["splitter"]),
            bool(state.get("is_pruned")),
            state.get("scheme"),
            tuple(state.get("constants", ())),
        )
