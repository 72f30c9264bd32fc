"""From the names of features to columns, by a vocabulary or by hashing.

Both go through the 64-bit FNV-1a hash of a name's UTF-8 bytes, in compiled code: a dict would take longer
than the training. A vocabulary takes two names with one hash for the same name.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from structsvm.arrays import Array
from structsvm.compiled import compiled, inlined, prefetch

FNV_BASIS, FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)
#: In place of a hash: a feature that is not there, and so has no column.
ABSENT = np.uint64(0)
_SPREAD = np.uint64(0x9E3779B97F4A7C15)  # FNV's low bits mix poorly
_AHEAD = 12  # names between asking for a slot and reading it


class Vocabulary:
    """Each name has the column at which it was first learned."""

    def __init__(self, names: Sequence[str] = ()) -> None:
        self.names: list[str] = []
        self._slots = np.zeros((1, 2), np.uint64)  # a hash, and its column + 1
        if len(names):
            self.columns(list(names), learn=True)
        if len(self.names) != len(names):
            raise ValueError("a feature is named twice")

    def __len__(self) -> int:
        return len(self.names)

    def columns(self, names: list[str], learn: bool) -> Array:
        """Return each name's column. A new name gets the next one if `learn`, and otherwise -1."""
        return self.columns_of(_hashes(names), learn, lambda places: [names[place] for place in places.tolist()])

    def columns_of(self, hashes: Array, learn: bool, names_at: Callable[[Array], list[str]]) -> Array:
        """Like `columns`, given the names' hashes. Only new names are asked for, by their places."""
        columns, fresh = np.empty(len(hashes), np.int32), np.empty(len(hashes) if learn else 0, np.int32)
        if learn and len(self._slots) <= 1.5 * (len(self) + len(hashes)):
            self._grow(len(self) + len(hashes))
        size = _look_up(self._slots, hashes, learn, len(self), columns, fresh)
        if learn:
            self.names += names_at(fresh[: size - len(self)])
        return columns

    def _grow(self, n_names: int) -> None:
        used = self._slots[self._slots[:, 1] > 0]
        self._slots, hashes = np.zeros((1 << (2 * n_names).bit_length(), 2), np.uint64), used[used[:, 1].argsort(), 0]
        _look_up(self._slots, hashes, True, 0, *np.empty((2, len(used)), np.int32))


class Buckets:
    """A name's column is its hash, folded to 32 bits, modulo the number of buckets."""

    names = None

    def __init__(self, size: int) -> None:
        self._size = size

    def __len__(self) -> int:
        return self._size

    def columns(self, names: list[str], learn: bool) -> Array:
        return self.columns_of(_hashes(names), learn, None)

    def columns_of(self, hashes: Array, learn: bool, names_at: object) -> Array:
        buckets = (hashes ^ (hashes >> np.uint64(32))).astype(np.uint32) % np.uint32(self._size)
        return np.where(hashes == ABSENT, np.int32(-1), buckets.astype(np.int32))


def _hashes(names: list[str]) -> Array:
    """Raises TypeError unless every name is a string."""
    hashes, text, separator = np.empty(len(names), np.uint64), "\0".join(names).encode("utf-8", "surrogatepass"), 0
    if text.count(0) >= len(names):  # a name holds the separator; UTF-8 never has the byte 255
        text, separator = b"\xff".join([name.encode("utf-8", "surrogatepass") for name in names]), 255
    if names:
        _hash_pieces(np.frombuffer(text, np.uint8), separator, hashes)
    return hashes


@inlined
def hashed_further(state: Any, byte: Any) -> Any:
    return (state ^ np.uint64(byte)) * FNV_PRIME


@compiled
def _hash_pieces(text: Array, separator: int, hashes: Array) -> None:
    piece, state = 0, FNV_BASIS
    for k in range(len(text)):
        hashes[piece] = state
        ends = text[k] == separator
        piece += ends
        state = FNV_BASIS if ends else hashed_further(state, text[k])
    hashes[piece] = state


@compiled
def _look_up(slots: Array, hashes: Array, learn: bool, size: int, columns: Array, fresh: Array) -> int:
    """Return the new size. `fresh` takes the position of each new name."""
    mask, known = len(slots) - 1, size
    for k in range(len(hashes)):
        ahead = hashes[min(k + _AHEAD, len(hashes) - 1)]
        prefetch(slots, 2 * (np.int64((ahead * _SPREAD) >> np.uint64(32)) & mask))
        slot = np.int64((hashes[k] * _SPREAD) >> np.uint64(32)) & mask
        while slots[slot, 1] != 0 and slots[slot, 0] != hashes[k]:
            slot = (slot + 1) & mask
        if learn and slots[slot, 1] == 0 and hashes[k] != ABSENT:
            slots[slot, 0], slots[slot, 1], fresh[size - known] = hashes[k], size + 1, k
            size += 1
        columns[k] = np.int64(slots[slot, 1]) - 1
    return size
