"""The OCR `letter.data` format.

One letter a line: id, letter, next id (-1 ends a word), word id, position, fold, then 128 pixels.
"""

from string import ascii_lowercase

import numpy as np

from structsvm.arrays import Array
from structsvm.io.atomic import PathLike
from structsvm.io.messages import FormatError
from structsvm.io.text import read_lines

_N_PIXELS = 128
# No field can hold these marks, so they are a spreadsheet's quotes and separators.
_AS_SPACES = str.maketrans('",;', "   ")


def read_letter_data(path: PathLike) -> tuple[Array, Array, Array, Array]:
    """Return each letter's pixels and label (0 to 25), and each word's length and fold."""
    pixels, labels, lengths, folds = [], [], [], []
    expected, number = -1, 0
    for number, line in read_lines(path):
        if not (fields := line.translate(_AS_SPACES).split()):
            continue
        try:
            own_id, label, next_id, fold, image = _parse(fields)
        except ValueError as error:
            raise FormatError(path, number, str(error)) from None
        if expected == -1:
            lengths.append(0)
            folds.append(fold)
        elif own_id != expected:
            raise FormatError(path, number, f"expected letter {expected}, the next of its word, not {own_id}")
        elif fold != folds[-1]:
            raise FormatError(path, number, f"the word began in fold {folds[-1]}, but this letter is in {fold}")
        pixels.append(image)
        labels.append(label)
        lengths[-1] += 1
        expected = next_id
    if not labels:
        raise FormatError(path, None, "it has no letters")
    if expected != -1:
        raise FormatError(path, number, f"the file ends within a word: letter {expected} is missing")
    images = np.frombuffer("".join(pixels).encode(), np.uint8).reshape(-1, _N_PIXELS) - ord("0")
    return images, np.array(labels), np.array(lengths), np.array(folds)


def _parse(fields: list[str]) -> tuple[int, int, int, int, str]:
    if len(fields) != 6 + _N_PIXELS:
        raise ValueError(f"expected {6 + _N_PIXELS} fields (6, then {_N_PIXELS} pixels), found {len(fields)}")
    if len(fields[1]) != 1 or fields[1] not in ascii_lowercase:
        raise ValueError(f"the letter must be one of a-z, found {fields[1]!r}")
    if strays := set(fields[6:]) - {"0", "1"}:
        raise ValueError(f"pixels must be 0 or 1, found {min(strays)!r}")
    try:
        own_id, next_id, fold = int(fields[0]), int(fields[2]), int(fields[5])
    except ValueError:
        raise ValueError("the id, the next id and the fold must be integers") from None
    return own_id, ascii_lowercase.index(fields[1]), next_id, fold, "".join(fields[6:])
