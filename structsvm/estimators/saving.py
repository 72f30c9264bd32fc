"""What an estimator needs so that a model file can hold it."""

import contextlib
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from structsvm.io.atomic import PathLike
from structsvm.neural.vectors import Vectors
from structsvm.persistence.loading import CERTIFICATE
from structsvm.persistence.model_file import write_model
from structsvm.persistence.structures import plain


class Saveable(BaseEstimator):
    """An estimator that a model file can hold."""

    #: Parameters that hold code or live objects. A model file has None in their place.
    _not_saved: ClassVar[tuple[str, ...]] = ("callback",)

    def save(self, path: PathLike) -> None:
        """Write the model to one file, atomically. `structsvm.load` reads it back."""
        check_is_fitted(self)
        write_model(path, self._to_content())

    def _to_content(self) -> dict[str, Any]:
        params = {name: plain(value) for name, value in self.get_params(deep=False).items()}
        params |= dict.fromkeys(self._not_saved)
        if (vectors := self._vectors()) is not None:
            params["encoder"] = vectors.name
        functions = [name for name, value in params.items() if callable(value)]
        params |= dict.fromkeys(functions)
        if isinstance(params.get("random_state"), np.random.RandomState | np.random.Generator):
            params["random_state"] = None
        kind = next(cls for cls in type(self).__mro__ if cls.__module__ == "structsvm")
        return {
            "estimator": kind.__name__,
            "params": {name: params[name] for name in kind._get_param_names() if name in params},  # type: ignore[attr-defined]
            "functions": functions,
            "certificate": {name: getattr(self, name) for name in CERTIFICATE},
            "state": self._state(),
        }

    def _vector_record(self) -> Any:
        """Return the `Vectors` of the encoder that the fit had, as plain data; None if it had none."""
        return None

    def _vectors(self) -> Vectors | None:
        return Vectors.from_state(record) if (record := self._vector_record()) else None

    def _locate_encoder(self, encoder: Any) -> Self:
        """After loading, take another location for the encoder, or None. Refuse one that gives other vectors."""
        if (vectors := self._vectors()) is not None:
            self.set_params(encoder=encoder or vectors.name)
            self._vector_record()["name"] = vectors.place_after(vectors.checked(encoder or vectors.name))
        elif encoder is not None:
            raise ValueError("the model was trained with no encoder, so it takes none")
        return self

    def _state(self) -> dict[str, Any]:
        """Return all that prediction needs, as plain data."""
        raise NotImplementedError

    def _restore(self, state: dict[str, Any], supplied: dict[str, Any]) -> None:
        """Undo `_state`. `supplied` holds the user's code that was handed to `load`."""
        raise NotImplementedError

    @contextlib.contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """A fit that fails or is interrupted leaves the estimator as it was."""
        before = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise
