"""Runs a `Structure` that gives whole joint feature vectors.

They fit the cell representation as one block with a single constant row: feature j is column j.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from structsvm.arrays import Floats, Ints
from structsvm.core.parts import len_of
from structsvm.core.problem import Problem
from structsvm.core.structure import Structure, StructureError, overrides
from structsvm.interface.backend import Backend, about_example
from structsvm.interface.examplewise import ExamplewiseProblem
from structsvm.weights.cells import pack
from structsvm.weights.space import OpenSpace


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


class JointFeatures:
    """Gives each joint feature a column: its position in a vector, or the next free one for a new name."""

    def __init__(self, length: int | None = None, names: Sequence[Hashable] | None = None) -> None:
        self.length = length
        self.columns = None if names is None else {name: column for column, name in enumerate(names)}

    def __len__(self) -> int:
        return len(self.columns) if self.columns is not None else self.length or 0

    def state(self) -> dict[str, Any]:
        return {"length": self.length, "names": None if self.columns is None else list(self.columns)}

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

    def dense(self, columns: Ints, values: Floats) -> Floats:
        return np.bincount(columns, values, len(self)).astype(np.float64)

    def present(self, vector: Floats) -> Any:
        if self.columns is not None:
            return NamedWeights(self.columns, vector)
        view = vector.view()
        view.flags.writeable = False
        return view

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


class PlainProblem(ExamplewiseProblem):
    def __init__(self, structure: Structure, features: JointFeatures, X: Sequence[Any], Y: Sequence[Any]):
        self.features = features
        super().__init__(structure, X, Y)
        self.space = OpenSpace(features, len(Y))
        self.rescales_slack = overrides(structure, Structure, "candidates", "slack_rescaled_argmax")

    def cells(self, example: int, y: Any) -> tuple[Ints, Floats]:
        columns, values = self.features.index(self.structure.joint_feature(self.X[example], y))
        return pack(0, 0, columns), values

    def learned_columns(self) -> list[Any] | None:
        return self.features.state()["names"]

    def restore_columns(self, names: list[Any]) -> None:
        if self.features.index(dict.fromkeys(names, 0.0))[0].tolist() != list(range(len(names))):
            raise ValueError("its joint features are in another order")

    def decoder_weights(self, weights: Floats) -> Any:
        return self.features.present(weights)

    def decode(self, example: int, weights: Floats, rescaling: str) -> Any:
        structure = self.structure
        decoder = structure.loss_augmented_argmax if rescaling == "margin" else structure.slack_rescaled_argmax
        return decoder(self.X[example], self.Y[example], self.decoder_weights(weights))


class PlainBackend(Backend):
    def __init__(self, structure: Structure) -> None:
        super().__init__(structure)
        self.features = JointFeatures()

    def learn(self, X: Sequence[Any], Y: Sequence[Any]) -> Problem:
        if not overrides(self.structure, Structure, "candidates", "argmax"):
            self.structure.candidates(X[0])  # says what is missing now, and not at the first prediction
        self.structure.initialize(X, Y)
        return PlainProblem(self.structure, self.features, X, Y)

    def bind(self, X: Sequence[Any], Y: Sequence[Any]) -> Problem:
        return PlainProblem(self.structure, JointFeatures(**self.features.state()), X, Y)

    def predict(self, X: Sequence[Any], coef: Floats, n_jobs: int) -> list[Any]:
        w, outputs = self.present(coef), []
        for index in range(len_of(X)):
            with about_example(index):
                outputs.append(self.structure.argmax(X[index], w))
        return outputs

    def n_weights(self) -> int:
        return len(self.features)

    def marginals(self, tables: list[Floats]) -> Any:
        expected = tables[0][0]
        if self.features.columns is None:
            return expected
        return {name: value for name, value in zip(self.features.columns, expected.tolist()) if value}

    def present(self, coef: Floats) -> Any:
        return self.features.present(coef)

    def adopt(self, other: Backend, coef: Floats) -> Floats | None:
        if not isinstance(other, PlainBackend) or other.features.columns is None or self.features.columns is None:
            return super().adopt(other, coef)
        columns, values = self.features.index(dict(zip(other.features.columns, coef.tolist())))
        return self.features.dense(columns, values)

    def state(self) -> dict[str, Any]:
        return self.features.state()

    def restore(self, state: dict[str, Any]) -> None:
        self.features = JointFeatures(state["length"], state["names"])
