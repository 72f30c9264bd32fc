"""Rows of delimited text: finding the delimiter, splitting into cells, and joining them again."""

import contextlib
import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain

from structsvm.io.atomic import PathLike
from structsvm.io.headers import Row, count_titles
from structsvm.io.messages import FormatError
from structsvm.io.numerals import is_numeral
from structsvm.io.reader import Line
from structsvm.io.text import MAX_LINE_CHARS

# In order of preference: commas are also found within the cells of the first two.
DELIMITERS = "\t;,|"

_PADDED = re.compile(r'("(?:[^"]++|"")*+(?:"|$))( +(?=[\t;,|]|$))?')  # `csv` allows no space after a closing quote
_FORMULA = re.compile(r"'*\s*[-=+@]")
_NEEDS_QUOTES = re.compile(r'[\t;,"\r\n]')


def split_rows(path: PathLike, lines: Iterable[Line], delimiter: str) -> Iterator[Row]:
    """Yield each row that is not empty, with its first line. Cells are trimmed; a space means any run of blanks."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARS))
    rest = ((number, text.replace("\t", " ").strip(" ") if delimiter == " " else text) for number, text in lines)
    for number, first in rest:
        texts = (text + "\n" for _, text in chain([(number, _PADDED.sub(r"\1", first))], rest))
        reader = csv.reader(texts, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            cells = list(map(str.strip, next(reader)))
        except csv.Error as error:
            if delimiter != "\t" or reader.line_num > 1 or "expected after" not in str(error):
                cause = f"a quote is never closed, or text follows it ({error})"
                raise FormatError(path, number, f'{cause}; within quotes, write a quote as ""') from None
            cells = list(map(str.strip, first.split("\t")))  # most programs that write tabs quote nothing
        if any(cells):
            yield number, list(map(unguarded, cells))


def unguarded(cell: str) -> str:
    """Take off the apostrophe that keeps a spreadsheet from running a cell."""
    return cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell


def sample_rows(sample: list[Line], delimiter: str) -> list[Row]:
    """Return the rows above the first fault. A sample may end within quotes, and the delimiter may be wrong."""
    rows = []
    with contextlib.suppress(FormatError):
        for row in split_rows("", sample, delimiter):
            rows.append(row)
    return rows


def agreement(sample: list[Line], delimiter: str) -> int:
    """Count the rows that have the commonest number of cells, of those that the delimiter splits."""
    widths = Counter(len(cells) for _, cells in sample_rows(sample, delimiter) if any(cells[1:]))
    return max(widths.values(), default=0)


def find_delimiter(sample: list[Line]) -> str:
    """Return the delimiter that splits the most rows alike. Spaces are a last resort, and must split them all."""
    counts = {delimiter: agreement(sample, delimiter) for delimiter in DELIMITERS}
    best = max(counts, key=counts.__getitem__)
    n_filled = sum(bool(text.strip()) for _, text in sample)
    if counts[best] <= 1 and agreement(sample, " ") > max(1, n_filled // 2):
        return " "
    return best if counts[best] else ","


def table_delimiter(sample: list[Line]) -> str | None:
    """Return the `;`, `,` or `|` that splits most lines alike, unless most lines have tabs."""
    filled = [text for _, text in sample if text.strip(" \t;,")]
    for delimiter in ";,|" if 2 * sum("\t" in text.rstrip() for text in filled) <= len(filled) else "":
        # A quoted cell can span many lines, and a fault cuts the rows short.
        rows = sample_rows(sample, delimiter)
        n_rows = len(filled) - sum(cell.count("\n") for _, cells in rows for cell in cells) - count_titles(rows)
        if rows and 4 * agreement(sample, delimiter) >= 3 * n_rows and not _is_within_a_column(rows):
            return delimiter
    return None


def _is_within_a_column(rows: list[Row]) -> bool:
    """Say whether the delimiter only joins the parts of one field among several, as in `w[0]|w[1]=a|b`."""
    return all(" " in cells[0] and (" " in cells[-1] or "=" in "".join(cells)) for _, cells in rows)


def join_row(cells: Iterable[str], delimiter: str) -> str:
    return delimiter.join([_written(cell, delimiter) for cell in cells])


def _written(cell: str, delimiter: str) -> str:
    plain = is_numeral(cell)
    # A spreadsheet would run this as a formula. The apostrophe keeps it text, and `unguarded` takes it off again.
    if not plain and _FORMULA.match(cell):
        cell = "'" + cell
    # Every usual delimiter is quoted, as a spreadsheet may split at another one than ours.
    if delimiter in cell or (not plain and _NEEDS_QUOTES.search(cell)) or (delimiter == " " and not cell):
        return '"' + cell.replace('"', '""') + '"'
    return cell
