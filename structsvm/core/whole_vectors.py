"""The columns of a `Structure` that gives whole joint feature vectors, by position or by name."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from structsvm.arrays import Floats, Ints
from structsvm.core.structure import StructureError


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

    def as_given(self, vector: Floats) -> Any:
        """Return weights in the form of the joint features, which is how a structure's decoders take them."""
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
