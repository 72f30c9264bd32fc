"""The vectors of a fitted model: from the very encoder that it was trained with, and standardised as they were then."""

import os
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.base import clone

from structsvm.arrays import Array, Input, State
from structsvm.encoders import Encoder
from structsvm.features.on_demand import OnDemand

#: A model's name, a folder or an `Encoder`.
EncoderLike = str | os.PathLike[str] | Encoder

_SAMPLE = 2000  # sentences, for the means and the spreads
_TOLERANCES = {"float32": 1e-3, "bfloat16": 0.08}  # of the fingerprint, whose rounding differs between machines


class Vectors(NamedTuple):
    """What a model knows of its encoder. `fingerprint` has its vectors for one fixed sentence.

    `encoder` is where to find it, and how to run it. A model file has None there, which stands for `name`.
    """

    name: str
    revision: str | None
    n_layers: int
    dtype: str
    fingerprint: Array
    mean: Array
    spread: Array
    encoder: EncoderLike | None = None
    #: A hash of its weights. The files of format version 2 have only the fingerprint.
    weights_digest: str | None = None
    #: Whether the user chose `dtype`, so that it holds even on a device that is slow in it.
    is_dtype_chosen: bool = False

    @classmethod
    def learn(cls, encoder: EncoderLike, sentences: Sequence[Input], verbose: bool) -> "Vectors":
        """Call this within `keeping_vectors`, or the sentences will be encoded again."""
        own = _as_encoder(encoder)
        model, found = own.pretrained(), own.set_params(verbose=verbose or own.verbose).compact_vectors(sentences)
        sample = np.concatenate(found[:: 1 + len(found) // _SAMPLE], dtype=np.float32)
        if not len(sample):
            raise ValueError("every example is empty: there are no words to learn from")
        spread = sample.std(axis=0)
        spread = np.maximum(spread, 0.01 * spread.mean()) if spread.any() else spread + 1
        name = os.fspath(own.model) if model.revision else _folder(own)
        found = cls(
            name, model.revision, model.n_layers, model.dtype, model.probe, sample.mean(axis=0), spread, encoder
        )
        return found._replace(weights_digest=model.weights_digest, is_dtype_chosen=own.dtype != "auto")

    def state(self) -> State:
        return self._asdict()

    @classmethod
    def from_state(cls, state: State) -> "Vectors":
        found = cls(**state)
        if not found.mean.shape == found.spread.shape == found.fingerprint.shape[1:] or found.dtype not in _TOLERANCES:
            raise ValueError("its record of the encoder is not consistent")
        return found

    def at(self, encoder: EncoderLike | None) -> "Vectors":
        """Return the vectors of the same encoder at another place, or by default at its own. Refuse another encoder."""
        moved = self._replace(encoder=encoder or self.encoder)
        folder = _folder(moved.checked())
        # A name on the Hub stays, as it holds on any machine.
        return moved._replace(name=folder) if self.revision is None and os.path.isdir(folder) else moved

    def checked(self) -> Encoder:
        """Return the encoder, unless it gives other vectors."""
        encoder = _as_encoder(self.encoder or self.name)
        pinned = self.revision if encoder.model == self.name else None
        encoder.set_params(n_layers=encoder.n_layers or self.n_layers, revision=encoder.revision or pinned)
        if encoder.dtype == "auto" and (self.is_dtype_chosen or self.dtype == "float32"):
            encoder.set_params(dtype=self.dtype)
        try:
            model = encoder.pretrained()
        except ValueError as error:
            advice = "To read it from another place, use load(path, encoder=FOLDER) or --encoder FOLDER"
            raise ValueError(f"{error} {advice}") from None
        if self.weights_digest not in (None, model.weights_digest) or not self._is_fingerprint(
            model.probe, model.dtype
        ):
            revision = f" at revision {self.revision}" if self.revision else ""
            cause = f"the encoder {os.fspath(encoder.model)!r} gives other vectors than the model was trained with"
            raise ValueError(f"{cause}: {self.n_layers} layers of {self.name!r}{revision}")
        return encoder

    def _is_fingerprint(self, probe: Array, dtype: str) -> bool:
        if probe.shape != self.fingerprint.shape:
            return False
        most = max(_TOLERANCES[self.dtype], _TOLERANCES[dtype]) * np.linalg.norm(self._standard(self.fingerprint))
        return bool(np.linalg.norm((probe - self.fingerprint) / self.spread) <= most)

    def of(self, sentences: Sequence[Input]) -> Sequence[Array]:
        """Return each sentence's vectors. In training, each dimension had the mean 0 and the variance 1."""
        return OnDemand(self._standard, self.checked().compact_vectors(sentences))

    def _standard(self, vectors: Array) -> Array:
        return (vectors - self.mean) / self.spread


def _folder(encoder: Encoder) -> str:
    return os.path.abspath(os.path.expanduser(encoder.model))


def _as_encoder(encoder: EncoderLike) -> Encoder:
    if not isinstance(encoder, Encoder | str | os.PathLike):
        raise ValueError(f"encoder must be a model's name, a folder or an Encoder, got {encoder!r}")
    return clone(encoder) if isinstance(encoder, Encoder) else Encoder(encoder)
