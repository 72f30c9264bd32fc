"""The features of the characters of raw text, by which a splitter finds the ends of words and sentences.

Spaces are no items, but each character knows whether one follows it. Saved models hold their templates, but depend on
the attributes.
"""

import re
from array import array
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from structsvm.arrays import Array
from structsvm.features.templates import Items, code, codes
from structsvm.features.word_shapes import shape

_NO_LETTER = re.compile(r"\W")
_LONGEST_KEPT = 50  # characters of a run whose attributes are worth keeping
_REACH = 12  # characters of a run, on each side
_ATTRIBUTES = ("word", "kind", "left", "left_shape", "letters", "right", "right_shape", "letters_ahead")
_LISTED = """
    word[s]; word[s] word[s+1]; word[s-1] word[s] word[s+1]; word[s] word[s+1] word[s+2]; word[s-1] word[s]
    word[s+1] word[s+2] kind[s]; word[s-2] word[s-1] word[s] kind[s+1]; kind[s-1] kind[s] kind[s+1] kind[s+2]
    kind[s-3] kind[s-2] kind[s-1] kind[s] kind[s+1]; left[s] kind[s+1]; right[s+1] kind[s] kind[s+1]; left[s] right[s+1]
    left_shape[s] right_shape[s+1]; letters[s] kind[s] word[s+1]; letters[s-1] word[s] kind[s+1]
    word[s] letters_ahead[s+1] kind[s+1]; letters[s] word[s+1] letters_ahead[s+2]; letters[s] letters_ahead[s+1] kind[s]
    left_shape[s] kind[s] right[s+1]; left[s] right_shape[s+1]; word[s] before[s] kind[s+1]
    kind[s] right[s+1] after[s+1]; word[s] kind[s+1]; kind[s] kind[s+1] common_ahead[s+1]
    word[s] kind[s+1] common_ahead[s+1]; left_shape[s] right_shape[s+1] common_ahead[s+1]
    kind[s] common[s] kind[s+1] kind[s+2] common_ahead[s+1]
"""
_TEMPLATES = [each.strip() for each in re.split("[;\n]", _LISTED.strip())]
# Without spaces, a run is a whole clause, whose features would never be seen again.
_DENSE = ["word[s-1]", "word[s+1]", "word[s+2]", "word[s-2] word[s-1]", "word[s+1] word[s+2]", "word[s-1] word[s+1]"]
_DENSE += ["kind[s] kind[s+1]"]
_DENSE += [each for each in _TEMPLATES if not re.search("left|right|letters|before|after|common", each)]


def lower_case_words(texts: Iterable[str]) -> Array:
    """Return the sorted codes of the words that some texts have in lower case."""
    return np.unique(codes([word for word in set(_NO_LETTER.split(" ".join(texts))) if word.islower()]))


def character_items(texts: Sequence[str], lower_case: Array, is_dense: bool = False) -> Items:
    """`before` and `after` are the runs of characters on either side of a character's own.

    `common` says whether its word is among `lower_case`. A capital on such a word suggests that a sentence starts.
    """
    runs = [text.split() for text in texts]
    flat = [run for each in runs for run in each]
    sizes = list(map(len, flat))
    table = np.concatenate([(_kept_codes if len(run) <= _LONGEST_KEPT else _codes)(run) for run in flat])
    attributes: dict[str, Any] = dict(zip(_ATTRIBUTES, np.ascontiguousarray(table.T)))
    known = np.append(lower_case, np.uint64(0))
    for name, letters in ("common", attributes["letters"]), ("common_ahead", attributes["letters_ahead"]):
        attributes[name] = (known[np.searchsorted(lower_case, letters)] == letters) + np.uint64(1)
    lower = np.array([0, *(code(run[:_REACH].lower()) for run in flat), 0], np.uint64)
    attributes |= {"before": np.repeat(lower[:-2], sizes), "after": np.repeat(lower[2:], sizes)}
    return Items.of(_DENSE if is_dense else _TEMPLATES, [sum(map(len, each)) for each in runs], attributes)


def _codes(run: str) -> Array:
    """Return the attributes of each character of a run. Its last character has the space after it as well."""
    rows: list[bytes] = []
    for at in range(len(run)):
        space, left, right = " " * (at == len(run) - 1), run[max(at + 1 - _REACH, 0) : at + 1], run[at : at + _REACH]
        rows += _of_left(left, space), _of_right(right)
    return np.frombuffer(b"".join(rows), np.uint64).reshape(len(run), -1)


@lru_cache(maxsize=1 << 16)
def _of_left(left: str, space: str) -> bytes:
    """Return the attributes that a character and those before it settle."""
    character = left[-1]
    letters = _NO_LETTER.split(left[:-1])[-1] + character
    spaced = character.lower(), shape(character), left.lower(), shape(left[::-1])
    return array("Q", [*(code(each + space) for each in spaced), code(letters.lower())]).tobytes()


@lru_cache(maxsize=1 << 16)
def _of_right(right: str) -> bytes:
    """Return the attributes that a character and those after it settle."""
    letters = right[0] + _NO_LETTER.split(right[1:])[0]
    return array("Q", map(code, (right.lower(), shape(right), letters.lower()))).tobytes()


_kept_codes = lru_cache(maxsize=1 << 15)(_codes)
