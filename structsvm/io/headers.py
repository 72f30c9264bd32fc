"""Where a table starts, and whether its first row names the columns."""

from collections import Counter
from itertools import pairwise
from typing import TypeAlias

from structsvm.io.atomic import PathLike
from structsvm.io.messages import FormatError, shown, warn_at
from structsvm.io.numerals import is_numeral

Row: TypeAlias = tuple[int, list[str]]

MAX_TITLE_ROWS = 20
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
        if any(_is_numeric(column) for cell, column in zip(first, columns) if cell):
            return True
        repeated = [cell for cell, column in zip(first, columns) if cell and cell in column]
        if not repeated:
            if not named and not {cell.lower() for cell in first} & (WORD_NAMES | LABEL_NAMES):
                cause = f"the row that starts with {shown(first[0])} was taken as the header"
                warn_at("header", path, number, f"{cause}; to say whether it is, give --header, --no-header or header=")
            return True
        doubt = f"{shown(repeated[0])} is also a value in its column"
    elif any(cell and not is_numeral(cell) and _is_numeric(column) for cell, column in zip(first, columns)):
        doubt = f"it has both names and numbers such as {shown(numbers[0])}"
    elif _count_up(numbers):
        doubt = "its numbers count up, as the names of columns may"
    elif below_title:
        doubt = "it has numbers, and the line above is too short to be the header"
    else:
        return False
    raise FormatError(path, number, f"this row may be a header or data, since {doubt}; give header as true or false")


def _width(cells: list[str]) -> int:
    return max(index for index, cell in enumerate(cells, 1) if cell)


def _is_numeric(column: list[str]) -> bool:
    return 2 * sum(map(is_numeral, column)) > len(column)


def _count_up(numbers: list[str]) -> bool:
    if len(numbers) < 2 or not all(cell.isdigit() and len(cell) < 10 for cell in numbers):
        return False
    return all(int(left) + 1 == int(right) for left, right in pairwise(numbers))
