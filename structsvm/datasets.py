"""Data sets for the demos, examples and benchmarks."""

from dataclasses import dataclass
from itertools import pairwise
from string import ascii_lowercase
from typing import Any

import numpy as np

from structsvm.arrays import Array, Floats, Ints, offsets
from structsvm.bundled import bundled
from structsvm.docstrings import documented
from structsvm.io.atomic import PathLike
from structsvm.io.letter_data import read_letter_data

__all__ = ["Words", "load_ocr", "load_toy_dependencies", "load_toy_treebank"]


@documented()
@dataclass(frozen=True, repr=False)
class Words:
    """Handwritten words.

    Parameters
    ----------
    X : list of arrays
        The (letters, 128) pixels of each word. A letter is 16 rows of 8.
    Y : list
        The letters of each word.
    folds : array
        The fold of each word, from 0 to 9.
    """

    X: list[Floats]
    Y: list[Array]
    folds: Ints

    def __len__(self) -> int:
        return len(self.X)

    def __repr__(self) -> str:
        return f"<{len(self)} words, {sum(map(len, self.Y))} letters>"

    def split(self, train: str = "small", fold: int = 1) -> tuple["Words", "Words"]:
        """Return a training and a test set. "small" trains on one fold, and "large" on the other nine.

        Parameters
        ----------
        train : {"small", "large"}
            Train on one fold and test on the other nine, or the reverse.
        fold : int
            That one fold, from 0 to 9.
        """
        if train not in ("small", "large"):
            raise ValueError(f"train must be 'small' or 'large', got {train!r}")
        if fold not in self.folds:
            raise ValueError(f"fold must be one of {np.unique(self.folds).tolist()}, got {fold!r}")
        training = (self.folds == fold) == (train == "small")
        return self._take(np.flatnonzero(training)), self._take(np.flatnonzero(~training))

    def letters(self) -> tuple[Floats, Array]:
        """Return the letters on their own: a (letters, 128) matrix, and their labels."""
        return np.concatenate(self.X), np.concatenate(self.Y)

    def _take(self, which: Ints) -> "Words":
        return Words([self.X[i] for i in which], [self.Y[i] for i in which], self.folds[which])


@documented()
def load_ocr(path: PathLike | None = None) -> Words:
    """Load the 6,877 handwritten words collected by Rob Kassel and prepared by Ben Taskar, as `Words`.

    The first letter of each word, a capital, is not in the data.

    Parameters
    ----------
    path : str, path or None
        The original `letter.data` or `letter.data.gz`. None stands for the bundled copy.
    """
    if path is None or str(path).endswith(".npz"):
        with np.load(path or bundled("corpora", "ocr_letters.npz")) as data:
            pixels = np.unpackbits(data["pixels"], axis=1)
            labels, lengths, folds = data["labels"], data["lengths"], data["folds"]
    else:
        pixels, labels, lengths, folds = read_letter_data(path)
    starts = offsets(lengths).tolist()
    images, letters = pixels.astype(np.float64), np.array(list(ascii_lowercase))[labels]
    words = [slice(first, last) for first, last in pairwise(starts)]
    return Words([images[word] for word in words], [letters[word] for word in words], folds.astype(np.int64))


def load_toy_treebank() -> list[Any]:
    """Load about 300 short English sentences with model-labelled Penn-style trees, as `nltk.Tree`."""
    from structsvm.io.trees import read_trees

    return list(read_trees(bundled("corpora", "toy_treebank.mrg")))


def load_toy_dependencies() -> list[Any]:
    """Load the same sentences with model-labelled dependency trees, as `Dependencies`."""
    from structsvm.io.dependencies import read_dependencies

    return read_dependencies(bundled("corpora", "toy_treebank.conllu"))
