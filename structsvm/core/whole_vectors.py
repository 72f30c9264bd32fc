"""The columns of a `Structure` that gives whole joint feature vectors, by position or by name."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import entr, logsumexp, softmax

from structsvm.arrays import Floats, Ints, Output, State, read_only
from structsvm.core.distribution import Distribution
from structsvm.core.structure import Coef, StructureError, as_vector, dot, listed_candidates
from structsvm.inference.drawing import draw_many
from structsvm.weights.axes import Axis


class NamedWeights(Mapping[Hashable, float]):
    """Weights by name. A name that training never saw weighs 0."""

    def __init__(self, columns: dict[Hashable, int], vector: Floats) -> None:
        self._columns, self._vector = columns, vector

    def __getitem__(self, name: Hashable) -> float:
        column = self._columns.get(name, len(self._vector))
        return self._vector.item(column) if column < len(self._vector) else 0.0

    def __contains__(self, name: object) -> bool:
        return name in self._columns

    def __iter__(self) -> Iterator[Hashable]:
        return iter(list(self._columns))

    def __len__(self) -> int:
        return len(self._columns)

    def __repr__(self) -> str:
        return repr(dict(self))


class JointFeatures(Axis):
    """Gives each joint feature a column: its position in a vector, or the next free one for a new name."""

    def __init__(self, length: int | None = None, names: Sequence[Hashable] | None = None) -> None:
        self.length = length
        self.columns = None if names is None else {name: column for column, name in enumerate(names)}

    def __len__(self) -> int:
        return len(self.columns) if self.columns is not None else self.length or 0

    @property
    def keys(self) -> list[Hashable] | None:
        return None if self.columns is None else list(self.columns)

    def state(self) -> State:
        return {"length": self.length, "names": self.keys}

    def index(self, phi: Any) -> tuple[Ints, Floats]:
        """Return the columns and values of a joint feature. The first one seen settles the form."""
        try:
            columns, values = self._index_names(phi) if isinstance(phi, Mapping) else self._index_vector(phi)
        except StructureError:
            raise
        except (TypeError, ValueError) as error:
            raise StructureError(f"joint_feature must return real numbers ({error})") from None
        if not np.isfinite(values).all():
            raise StructureError("joint_feature returned a NaN or infinite value")
        return columns, values

    def add(self, names: Sequence[Hashable]) -> Ints:
        """Return the columns of some names, and give one to each that is new."""
        return self._index_names(dict.fromkeys(names, 1.0))[0]

    def dense(self, columns: Ints, values: Floats) -> Floats:
        return np.bincount(columns, values, len(self)).astype(np.float64)

    def as_given(self, vector: Floats) -> Coef:
        """Return weights in the form of the joint features, which is how a structure's decoders take them."""
        if self.columns is not None:
            return NamedWeights(self.columns, vector)
        return read_only(vector)

    def _index_names(self, phi: Mapping[Hashable, float]) -> tuple[Ints, Floats]:
        if self.length is not None:
            raise StructureError("joint_feature returned named features here, and a vector elsewhere")
        known = self.columns = {} if self.columns is None else self.columns
        columns = [known.setdefault(name, len(known)) for name in phi]
        return np.array(columns, np.int64), np.fromiter(phi.values(), np.float64, len(phi))

    def _index_vector(self, phi: Any) -> tuple[Ints, Floats]:
        if self.columns is not None:
            raise StructureError("joint_feature returned a vector here, and named features elsewhere")
        phi = phi if sparse.issparse(phi) else np.asarray(phi).astype(np.float64, casting="same_kind")
        if not phi.shape or phi.shape[:-1] not in ((), (1,)):
            raise StructureError(f"joint_feature must return a vector, a row or a dict, got shape {phi.shape}")
        self.length = phi.shape[-1] if self.length is None else self.length
        if phi.shape[-1] != self.length:
            raise StructureError(f"joint_feature returned {phi.shape[-1]} values, expected {self.length}")
        if not sparse.issparse(phi):
            columns = np.flatnonzero(phi)
            return columns, phi.ravel()[columns]
        entries = phi.tocoo()
        return entries.coords[-1].astype(np.int64), entries.data.astype(np.float64)


class WholeDistribution(Distribution[Any]):
    """The candidates of a structure that has only joint features. Its one row of scores is the weights.

    An output has no parts, so calibration judges the whole of it.
    """

    def k_best(self, k: int) -> list[tuple[Output, float]]:
        return sorted(self._scored("k_best"), key=lambda pair: -pair[1])[:k]

    def presented_marginals(self) -> Floats | dict[Hashable, float]:
        """Return the expected joint features."""
        outputs, scores = zip(*self._scored("marginals"))
        weighted = [(p, self.structure.joint_feature(self.x, y)) for p, y in zip(softmax(scores).tolist(), outputs)]
        if not isinstance(weighted[0][1], Mapping):
            return np.sum([probability * as_vector(phi) for probability, phi in weighted], axis=0)
        expected = defaultdict[Hashable, float](float)
        for probability, phi in weighted:
            for name, value in phi.items():
                expected[name] += probability * value
        return dict(expected)

    def max_marginals(self) -> Any:
        raise ValueError(f"{type(self.structure).__name__} has no max_marginals: write it as a PartStructure")

    def log_partition(self) -> float:
        return float(logsumexp([score for _, score in self._scored("probabilities")]))

    def sample(self, n: int, rng: np.random.Generator) -> list[Output]:
        outputs, scores = zip(*self._scored("sample"))
        return [outputs[k] for k in draw_many(np.array(scores), n, rng)]

    def entropy(self) -> float:
        return float(entr(softmax([score for _, score in self._scored("entropy")])).sum())

    def parts(self, y: Output) -> list[Any]:
        return []

    def part_probabilities(self, parts: list[Any]) -> Floats:
        return np.array([self.probability(whole.output) for whole in parts])

    def verdicts(self, y: Output, y_hat: Output) -> dict[Any, bool]:
        return {_Whole(y_hat): self.structure.loss_on(self.x, y, y_hat) == 0}

    def score(self, y: Output) -> float:
        w = self.batch.notes["joint features"].as_given(self.scores[0][0])
        return dot(w, self.structure.joint_feature(self.x, y))

    def _scored(self, purpose: str) -> list[tuple[Output, float]]:
        return [(y, self.score(y)) for y in listed_candidates(self.structure, self.x, purpose)]


@dataclass(eq=False)
class _Whole:
    """An output as a key, whether or not it is hashable."""

    output: Output
