"""Where a table starts, and whether its first row names the columns."""

import math
from collections import Counter
from itertools import pairwise
from typing import TypeAlias

from structsvm.io.atomic import PathLike
from structsvm.io.messages import FormatError, shown
from structsvm.io.numerals import is_numeral, is_quantity

Row: TypeAlias = tuple[int, list[str]]

MAX_TITLE_ROWS = 20
#: What a table may have in place of a number.
MISSING = frozenset(["", "?", "-", "na", "n/a", "#n/a", "nan", "null", "none", "unknown", "missing"])
_OPPOSITES = {"pos": "neg", "y": "n"}  # these name a column, or are one of its two values
_RARE = 0.02  # a first row is no data if data would so seldom have only new values
WORD_NAMES = {"word", "words", "token", "tokens", "form", "text", "char"}
LABEL_NAMES = {"tag", "tags", "label", "labels", "pos", "upos", "ner", "chunk", "entity", "class", "category", "y"}
LABEL_NAMES |= {"predicted"}


def count_titles(rows: list[Row]) -> int:
    """Count the rows above the table. A title is narrower than the table, and either mostly empty or set apart."""
    widths = Counter(_width(cells) for _, cells in rows)
    width = max(widths, key=lambda width: (width > 1, widths[width], width), default=0)
    n_titles = 0
    for index, ((number, cells), (next_number, _)) in enumerate(pairwise(rows[: MAX_TITLE_ROWS + 1])):
        is_comment = cells[0].startswith("#")
        if _width(cells) >= width or any(map(is_numeral, cells[:1])):
            break
        if is_comment or next_number > number + 1 or 2 * sum(map(bool, cells)) <= width:
            n_titles = index + 1
    return n_titles


def has_header(path: PathLike, rows: list[Row], below_title: bool, named: bool) -> bool:
    """Say whether the first row is names, and raise if it could as well be data. `named` says that the user used it."""
    (number, first), body = rows[0], [cells for _, cells in rows[1:] if cells != rows[0][1]]
    columns = [[cells[index] for cells in body if index < len(cells)] for index in range(len(first))]
    numbers = [cell for cell in first if is_numeral(cell)]
    if not numbers:
        if (doubt := _doubt_of_names(first, columns, named)) is None:
            return True
    elif any(_is_name(cell) and _is_numeric(column) for cell, column in zip(first, columns)):
        doubt = f"it has both names and numbers such as {shown(numbers[0])}"
    elif _count_up(numbers):
        doubt = "its numbers count up, as the names of columns may"
    elif below_title:
        doubt = "it has numbers, and the line above is too short to be the header"
    else:
        return False
    advice = "give header as true or false, with header=, --header or --no-header"
    raise FormatError(path, number, f"this row may be a header or data, since {doubt}; {advice}")


def _doubt_of_names(first: list[str], columns: list[list[str]], named: bool) -> str | None:
    """Say why a first row that has no number could be data; None if it is surely the header."""
    above_numbers = [cell for cell, column in zip(first, columns) if cell and _is_numeric(column)]
    repeated = [cell for cell, column in zip(first, columns) if cell and cell in column]
    n_names = sum(map(_is_name, above_numbers))
    if n_names and n_names >= len(repeated):
        return None
    if repeated:
        return f"{shown(repeated[0])} is also a value in its column"
    for cell, column in zip(first, columns):
        if {each.lower() for each in column} == {_OPPOSITES.get(cell.lower())}:
            return f"{shown(cell)} may be the opposite of {shown(column[0])}"
    if (
        named
        or {cell.lower() for cell in first} & (WORD_NAMES | LABEL_NAMES)
        or (not first[0] and _count_up(columns[0]))
    ):
        return None
    if above_numbers:
        return f"{shown(above_numbers[0])} may stand for a number"
    chances = map(_chance_of_novelty, first, columns)
    return None if math.prod(chances) < _RARE else "it is text above text, and has no usual name such as 'label'"


def _chance_of_novelty(cell: str, column: list[str]) -> float:
    """Return how often a column has a new value, or if this cell's shape is new too, a new shape.

    By Good and Turing's estimate, that is as often as those so far occur just once.
    """
    shapes = Counter(map(_shape, column))
    counts = Counter(column) if _shape(cell) in shapes else shapes
    return (1 + list(counts.values()).count(1)) / (1 + len(column))


def _shape(cell: str) -> tuple[bool, ...]:
    return cell[:1].isupper(), cell.isupper(), " " in cell, cell.replace(" ", "").isalpha()


def _is_name(cell: str) -> bool:
    return cell.lower() not in MISSING and not is_quantity(cell)


def _width(cells: list[str]) -> int:
    return max(index for index, cell in enumerate(cells, 1) if cell)


def _is_numeric(column: list[str]) -> bool:
    return 2 * sum(map(is_numeral, column)) > len(column)


def _count_up(numbers: list[str]) -> bool:
    if len(numbers) < 2 or not all(cell.isdigit() and len(cell) < 10 for cell in numbers):
        return False
    return all(int(left) + 1 == int(right) for left, right in pairwise(numbers))
