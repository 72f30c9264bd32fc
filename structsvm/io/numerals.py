"""Numbers as programs write them, and as spreadsheets do, with either decimal mark."""

import math
import re
from collections import Counter
from collections.abc import Iterable

from structsvm.io.messages import shown

# Stricter than `float`, which also takes "nan", "1_000" and the digits of other scripts.
NUMBER = re.compile(r"[-+]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?")

_GROUPING = " '\u00a0\u2009\u202f\u2019"
_OTHER = {".": ",", ",": "."}
_SPELLING = {
    mark: re.compile(
        rf"[-+\u2212]?(?:(?:[1-9][0-9]{{0,2}}(?:[{other}{_GROUPING}][0-9]{{3}})+|[0-9]++)(?:[{mark}][0-9]*+)?"
        rf"|[{mark}][0-9]++)(?:[eE][-+]?[0-9]++)?"
    )
    for mark, other in _OTHER.items()
}
_PLAIN = {
    mark: str.maketrans({mark: ".", "\u2212": "-"} | dict.fromkeys(other + _GROUPING)) for mark, other in _OTHER.items()
}
_TRIMMINGS = '$\u20ac\u00a3\u00a5%()-="' + _GROUPING


def is_numeral(cell: str) -> bool:
    """Say whether a cell is a number with one decimal mark or the other."""
    return bool(_SPELLING["."].fullmatch(cell) or _SPELLING[","].fullmatch(cell))


def is_quantity(cell: str) -> bool:
    """Say whether a cell is meant as a number, as `12%` and `$5` are. It would be wrong to take those as categories."""
    return is_numeral(cell.strip(_TRIMMINGS))


class Numerals:
    """Reads the numbers of one table, which all have the same decimal mark."""

    def __init__(self, mark: str | None, delimiter: str, cells: Iterable[str]) -> None:
        if mark not in (None, *_OTHER):
            raise ValueError(f"decimal must be '.' or ',', found {mark!r}")
        if mark is None:
            votes = Counter(marks[0] for cell in cells if len(marks := _marks(cell)) == 1)
            mark = votes.most_common(1)[0][0] if votes else None
        self.mark = mark
        self._usual = "," if delimiter == ";" else "."

    def value(self, cell: str) -> float:
        if self.mark is None and (_OTHER.keys() & cell) and (marks := _marks(cell)):
            if len(marks) == 2 and self._usual not in cell:
                raise ValueError(
                    f"{shown(cell)} may have a decimal mark or a thousands mark; give decimal as '.' or ','"
                )
            self.mark = marks[0] if len(marks) == 1 else self._usual
        mark = self.mark or "."
        if not _SPELLING[mark].fullmatch(cell):
            if is_numeral(cell):
                raise ValueError(
                    f"{shown(cell)} does not have the decimal mark {mark!r}, as the rest of the table does"
                )
            fault = f"{shown(cell)} is not a plain number" if cell else "the cell is empty"
            raise ValueError(f"{fault}; put a number there, leave the column out, or name it as a text column")
        if math.isinf(value := float(cell.translate(_PLAIN[mark]))):
            raise ValueError(f"{shown(cell)} is outside the range of a float")
        return value


def _marks(cell: str) -> list[str]:
    """Return the decimal marks with which a cell is a number."""
    return [mark for mark, spelling in _SPELLING.items() if spelling.fullmatch(cell)]
