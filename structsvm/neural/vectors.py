"""The vectors of a fitted model: from the very encoder that it was trained with, and standardised as they were then."""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from structsvm.arrays import Array
from structsvm.encoders import Encoder
from structsvm.features.encoder import OnDemand

_SAMPLE = 2000  # sentences, for the means and the spreads
_TOLERANCES = {"float32": 1e-3, "bfloat16": 0.08}  # of the fingerprint, whose rounding differs between machines


class Vectors(NamedTuple):
    """All that a model file says of an encoder. `fingerprint` has its vectors for one fixed sentence."""

    name: str
    revision: str | None
    n_layers: int
    dtype: str
    fingerprint: Array
    mean: Array
    spread: Array

    @classmethod
    def learn(cls, encoder: Any, sentences: Sequence[Any], verbose: bool) -> "Vectors":
        """Call this within `remembered`, or the sentences will be encoded again."""
        encoder = _as_encoder(encoder)
        model, found = encoder._loaded(), encoder.set_params(verbose=verbose or encoder.verbose)._compact(sentences)
        sample = np.concatenate(found[:: 1 + len(found) // _SAMPLE], dtype=np.float32)
        if not len(sample):
            raise ValueError("every example is empty: there are no words to learn from")
        spread = sample.std(axis=0)
        spread = np.maximum(spread, 0.01 * spread.mean()) if spread.any() else spread + 1
        name = os.fspath(encoder.model) if model.revision else _folder(encoder)
        return cls(name, model.revision, model.n_layers, model.dtype, model.probe, sample.mean(axis=0), spread)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Vectors":
        found = cls(**state)
        if not found.mean.shape == found.spread.shape == found.fingerprint.shape[1:] or found.dtype not in _TOLERANCES:
            raise ValueError("its record of the encoder is not consistent")
        return found

    def checked(self, encoder: Any) -> Encoder:
        """Return the encoder at this location, unless it gives other vectors."""
        if encoder is None:
            raise ValueError(f"the model was trained with the encoder {self.name!r}, but now encoder=None")
        encoder = _as_encoder(encoder)
        pinned = self.revision if encoder.model == self.name else None
        encoder.set_params(n_layers=encoder.n_layers or self.n_layers, revision=encoder.revision or pinned)
        try:
            model = encoder._loaded()
        except ValueError as error:
            advice = "To read it from another place, use load(path, encoder=FOLDER) or --encoder FOLDER"
            raise ValueError(f"{error} {advice}") from None
        most = max(_TOLERANCES[self.dtype], _TOLERANCES[model.dtype]) * np.linalg.norm(self._standard(self.fingerprint))
        if (
            model.probe.shape != self.fingerprint.shape
            or not np.linalg.norm((model.probe - self.fingerprint) / self.spread) <= most
        ):
            which = f"{self.n_layers} layers of {self.name!r}" + (
                f" at revision {self.revision}" if self.revision else ""
            )
            raise ValueError(
                f"the encoder {os.fspath(encoder.model)!r} gives other vectors than the model was trained with: {which}"
            )
        return encoder

    def place_after(self, encoder: Encoder) -> str:
        """Return where to look for the encoder from now on. A name on the Hub stays, as it holds on any machine."""
        return _folder(encoder) if self.revision is None and os.path.isdir(_folder(encoder)) else self.name

    def of(self, encoder: Any, sentences: Sequence[Any]) -> Sequence[Array]:
        """Return each sentence's vectors. In training, each dimension had the mean 0 and the variance 1."""
        return OnDemand(self._standard, self.checked(encoder)._compact(sentences))

    def _standard(self, vectors: Array) -> Array:
        return (vectors - self.mean) / self.spread


def _folder(encoder: Encoder) -> str:
    return os.path.abspath(os.path.expanduser(encoder.model))


def _as_encoder(encoder: Any) -> Encoder:
    if not isinstance(encoder, Encoder | str | os.PathLike):
        raise ValueError(f"encoder must be a model's name, a folder or an Encoder, got {encoder!r}")
    return clone(encoder) if isinstance(encoder, Encoder) else Encoder(encoder)
