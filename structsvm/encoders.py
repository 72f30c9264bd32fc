"""A vector for each word, from a pretrained model. This needs the `encoders` extra."""

import contextlib
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from dataclasses import KW_ONLY, dataclass
from io import BytesIO
from pathlib import Path
from typing import Any, Self

import numpy as np
from rich.console import Console
from rich.progress import track
from sklearn.base import BaseEstimator, TransformerMixin

from structsvm.arrays import Array
from structsvm.core.parameters import text_digest
from structsvm.docstrings import documented
from structsvm.features.tokens import as_tuples
from structsvm.kinds import COUNT, NONE, Kind, check_kind, instances, one_of
from structsvm.neural.pretrained import Pretrained, pretrained

__all__ = ["Encoder"]

Words = tuple[str, ...]

_MEMORY = ContextVar[dict[Any, dict[Words, Array]] | None]("vectors", default=None)
_PATH = instances("a string or a path", str, os.PathLike)
_ALLOWED: dict[str, list[Kind]] = {
    "model": [_PATH],
    "n_layers": [COUNT, NONE],
    "revision": [instances("a string", str), NONE],
    "dtype": [one_of(["auto", "float32", "bfloat16"])],
    "batch_size": [COUNT],
    "cache": [_PATH, NONE],
}


_OF_METHODS = """
X : list
    The sentences, each a list of words.
y : None
    Not used.
"""


@documented(methods=_OF_METHODS)
@dataclass(eq=False, repr=False)
class Encoder(TransformerMixin, BaseEstimator):
    """Turns tokenised sentences into a (words, dimensions) array each. A word's vector is the mean of its pieces'.

    Parameters
    ----------
    model : str or path
        A name on the Hugging Face Hub, such as "FacebookAI/roberta-base", or a folder that holds a model.
    n_layers : int, optional
        How many layers to run. By default two thirds of them, where syntax shows best.
    revision : str, optional
        A branch, a tag or a commit of a model on the Hub.
    dtype : {"auto", "float32", "bfloat16"}
        "auto" is bfloat16 if the device computes in it and the model is large enough to gain.
    device : str
        As in PyTorch: "cpu", "cuda" and so on.
    batch_size : int
        The most word pieces to run at once.
    cache : path, optional
        A folder in which to keep each sentence's vectors, so that none is encoded twice.
    verbose : bool
        Show progress on standard error.
    """

    model: Any
    _: KW_ONLY
    n_layers: int | None = None
    revision: str | None = None
    dtype: str = "auto"
    device: Any = "cpu"
    batch_size: int = 1024
    cache: Any = None
    verbose: bool = False

    def fit(self, X: Any = None, y: Any = None) -> Self:
        """Load the model. There is nothing to learn."""
        self.pretrained()
        return self

    def transform(self, X: Any) -> list[Array]:
        """Return each sentence's vectors. A token is a word, or a tuple that starts with one."""
        return [each.astype(np.float32) for each in self.compact_vectors(X)]

    def __sklearn_tags__(self) -> Any:
        (tags := super().__sklearn_tags__()).requires_fit = False
        return tags

    def pretrained(self) -> Pretrained:
        """Return the loaded model, which is kept for later calls."""
        for name, kinds in _ALLOWED.items():
            check_kind("Encoder", name, getattr(self, name), kinds)
        return pretrained(os.path.expanduser(self.model), self.revision, self.n_layers, self.dtype, str(self.device))

    def compact_vectors(self, X: Any) -> list[Array]:
        """Return the vectors in no more precision than they have."""
        if isinstance(X, str):
            raise TypeError("expected a list of sentences, each a list of words; got one string")
        sentences = [tuple(str(token[0]) for token in as_tuples(x, 0, example)) for example, x in enumerate(X)]
        model, memory = self.pretrained(), _MEMORY.get()
        found = {} if memory is None else memory.setdefault(model, {})
        found[()] = np.empty((0, model.n_dimensions), np.float32)
        if new := [words for words in dict.fromkeys(sentences) if words not in found]:
            with _Cache(self.cache, model) as cache:
                found |= cache.read(new)
                new = [words for words in new if words not in found]
                done = model.vectors(new, self.batch_size)
                for index, vectors in track(
                    done, "encoding", len(new), console=Console(stderr=True), disable=not (self.verbose and new)
                ):
                    cache.write(new[index], found.setdefault(new[index], vectors))
        return [found[words] for words in sentences]


@contextlib.contextmanager
def keeping_vectors() -> Iterator[None]:
    """Keep the vectors of all the sentences that are encoded within this block."""
    token = _MEMORY.set({} if _MEMORY.get() is None else _MEMORY.get())
    try:
        yield
    finally:
        _MEMORY.reset(token)


class _Cache:
    """One SQLite file for each model, which only its owner may read. With no folder, it keeps nothing.

    A sentence's key is its hash. The file's name is a hash of all that the vectors depend on.
    """

    _AT_ONCE = 64

    def __init__(self, folder: Any, model: Pretrained) -> None:
        self._path = None if folder is None else Path(folder, f"{model.digest}.sqlite").expanduser()
        self._waiting: list[tuple[str, bytes]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._waiting:
            with self._opened() as file:
                file.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", self._waiting)
            self._waiting.clear()

    def read(self, sentences: Sequence[Words]) -> dict[Words, Array]:
        if self._path is None:
            return {}
        with self._opened() as file:
            rows = (
                (x, file.execute("SELECT array FROM vectors WHERE key = ?", [text_digest([x])]).fetchone())
                for x in sentences
            )
            return {words: np.load(BytesIO(row[0])) for words, row in rows if row}

    def write(self, words: Words, vectors: Array) -> None:
        if self._path is not None:
            np.save(buffer := BytesIO(), vectors)
            self._waiting.append((text_digest([words]), buffer.getvalue()))
        if len(self._waiting) == self._AT_ONCE:
            self.__exit__()

    @contextlib.contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        assert self._path is not None
        self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
        self._path.touch(0o600)
        try:
            with contextlib.closing(sqlite3.connect(self._path, timeout=60)) as file, file:
                file.execute("CREATE TABLE IF NOT EXISTS vectors (key TEXT PRIMARY KEY, array BLOB)")
                yield file
        except sqlite3.Error as error:
            raise ValueError(f"cannot use the cache {self._path}: {error}") from None
