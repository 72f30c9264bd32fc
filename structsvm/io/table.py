"""CSV and TSV tables: an example a row, with columns of numbers or of text."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count, islice
from typing import Any

import numpy as np

from structsvm.docstrings import documented
from structsvm.io.atomic import PathLike
from structsvm.io.collector import collector_paused
from structsvm.io.delimited import find_delimiter, join_row, split_rows
from structsvm.io.headers import MISSING, Row, count_titles, has_header
from structsvm.io.messages import shown
from structsvm.io.numerals import Numerals, is_quantity
from structsvm.io.reader import SAMPLE_LINES, Example, Reader, listed
from structsvm.io.text import read_lines
from structsvm.terms import FILES

_DECLARATION = re.compile(r'"?sep=(.)"?[ ,;\t]*', re.IGNORECASE)  # Excel's way to name the delimiter
# A spreadsheet may save the class 1 as 1.0 or 1,00. With three zeros, it could be a thousand.
_INTEGER = re.compile(r"(0|-?[1-9][0-9]{0,17})(?:[.,]00?)?")


@documented(FILES)
def read_table(
    path: PathLike,
    *,
    label_column: str | int | None = -1,
    input_columns: Sequence[str] | None = None,
    text_columns: Sequence[str] | None = None,
    header: bool | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> tuple[Any, Any]:
    """Return the inputs of a table, and an array of its labels.

    The inputs are an array if they are all numbers, and otherwise a dict for each row. The labels are integers if they
    all can be, and otherwise strings.

    Parameters
    ----------
    label_column : int, str or None
        The column of the labels, as an index or a name. With None, the labels are None.
    input_columns : list or None
        The columns of the inputs. None stands for all the others.
    text_columns : list or None
        The columns whose numbers are names. Any other column of mostly numbers must have nothing else.
    decimal : ".", "," or None
        The decimal mark. With None, it is detected.
    """
    reader = TableReader(
        path,
        read_lines(path, encoding),
        True,
        label_column is not None,
        label_column=label_column,
        input_columns=input_columns,
        text_columns=text_columns,
        header=header,
        delimiter=delimiter,
        decimal=decimal,
    )
    rows, Y = reader.collect()
    X = reader.stack([row for (row,) in rows])
    if label_column is None:
        return X, None
    labels = [label for (label,) in Y]
    integers = as_integers(labels)
    return X, np.array(labels if integers is None else [integers[label] for label in labels])


def as_integers(labels: Iterable[str]) -> dict[str, int] | None:
    """Return each label's integer, or None if some label is not one."""
    matches = {label: _INTEGER.fullmatch(label) for label in set(labels)}
    return {label: int(match[1]) for label, match in matches.items() if match} if all(matches.values()) else None


class TableReader(Reader):
    """Inputs are lists of floats, or dicts by column if any column is text.

    A column's kind depends on all its cells, so the whole table is read first. With `number_columns`, which is in
    the `layout` of the training table, the kinds are known and rows are read as they arrive.
    """

    format = "table"

    def __init__(
        self,
        *source: Any,
        label_column: str | int | None = None,
        input_columns: Sequence[str] | None = None,
        text_columns: Sequence[str] | None = None,
        number_columns: Sequence[str] | None = None,
        header: bool | None = None,
        delimiter: str | None = None,
        decimal: str | None = None,
    ) -> None:
        super().__init__(*source)
        if self.flat is False:
            raise self._error(None, "a table holds single examples, but sequences are needed: give the format as conll")
        self.flat = True
        self.delimiter = self._choose_delimiter(delimiter)
        self._rows = split_rows(self.path, self._lines, self.delimiter)
        with collector_paused():
            self._head = list(islice(self._rows, SAMPLE_LINES) if number_columns is not None else self._rows)
        self._told_header = header
        self._read_header(header, named=bool(input_columns or text_columns or isinstance(label_column, str)))
        self._choose_columns(label_column, input_columns)
        self._head = [(number, self._fitted(number, cells)) for number, cells in self._head if cells != self._header]
        if number_columns is None:
            text = set(map(self._find, listed(text_columns or [])))
            self._numeric = {index for index in self._inputs if index not in text and self._has_numbers(index)}
        else:
            self._numeric = set(map(self._find, number_columns))
        cells = (cells[index] for _, cells in self._head for index in self._numeric)
        self._numerals = Numerals(decimal, self.delimiter, (cell for cell in cells if not cell.isdigit()))
        self._named = not self._numeric.issuperset(self._inputs)

    @property
    def layout(self) -> dict[str, Any]:
        return {
            "label_column": None if self._label is None else self.names[self._label],
            "input_columns": [self.names[index] for index in self._inputs],
            "number_columns": [self.names[index] for index in self._inputs if index in self._numeric],
            "header": self._told_header,
        }

    def roles(self) -> tuple[list[str], str | None]:
        names = list(map(shown, self.names))
        return [names[index] for index in self._inputs], None if self._label is None else names[self._label]

    def stack(self, inputs: list[Any]) -> Any:
        return inputs if self._named else np.array(inputs, np.float64).reshape(-1, len(self._inputs))

    def _choose_delimiter(self, delimiter: str | None) -> str:
        if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
            raise ValueError(f"the delimiter must be one character, and not a quote; found {delimiter!r}")
        if self.sample and (declared := _DECLARATION.fullmatch(self.sample[0][1])):
            next(self._lines)
            return delimiter or declared[1]
        return delimiter or find_delimiter(self.sample)

    def _read_header(self, header: bool | None, named: bool) -> None:
        """Name the columns, and leave only rows of data in `_head`."""
        if not self._head:
            raise self._error(None, "it has no examples")
        n_titles = 0 if header is False else count_titles(self._head[:SAMPLE_LINES])
        del self._head[:n_titles]
        self._first_line, first = self._head[0]
        if header is None:
            header = has_header(self.path, self._head[:SAMPLE_LINES], n_titles > 0, named)
        self._header = first if header else None
        if header:
            self.names = list(first)
        else:
            used = {index for _, cells in self._head[:SAMPLE_LINES] for index, cell in enumerate(cells) if cell}
            self.names = [str(index + 1) if index in used else "" for index in range(len(first))]
        while not self.names[-1]:
            self.names.pop()
        name, n_uses = Counter(filter(None, self.names)).most_common(1)[0]
        if n_uses > 1:
            raise self._error(self._first_line, f"{n_uses} columns are named {shown(name)}; rename them")
        self._indices = {name: index for index, name in enumerate(self.names) if name}
        # pandas and R save the names of rows as a first column with no name of its own.
        self._unnamed = [index for index, name in enumerate(self.names) if not name and (index or not header)]

    def _choose_columns(self, label_column: str | int | None, input_columns: Sequence[str] | None) -> None:
        inputs = None if input_columns is None else list(map(self._find, listed(input_columns)))
        self._label: int | None = None
        if self.labelled or label_column in self._indices or isinstance(label_column, int):
            self._label = self._find(-1 if label_column is None else label_column)
        elif self.labelled is None and label_column is None and inputs is None:
            self._label = self._find(-1)
        self._inputs = [index for index in self._indices.values() if index != self._label] if inputs is None else inputs
        if self._label in self._inputs:
            raise self._error(self._first_line, f"{shown(self.names[self._label])} is both an input and the label")
        if not self._inputs:
            raise self._error(self._first_line, "there is no column of inputs; if there should be, give the delimiter")

    def _find(self, column: str | int) -> int:
        if column in self._indices:
            return self._indices[str(column)]
        if isinstance(column, int) and -len(self._indices) <= column < len(self._indices):
            return list(self._indices.values())[column]
        names = ", ".join(map(shown, islice(self._indices, 12))) + (", ..." if len(self._indices) > 12 else "")
        raise self._error(self._first_line, f"there is no column {column!r}; the columns are {names}")

    def _has_numbers(self, index: int) -> bool:
        counts = Counter(cells[index] for _, cells in self._head)
        votes = [n if is_quantity(cell) else -n for cell, n in counts.items() if cell.lower() not in MISSING]
        return bool(votes) and sum(votes) >= 0

    def _fitted(self, number: int, cells: list[str]) -> list[str]:
        """Return a cell for each column."""
        width = len(self.names)
        if len(cells) < width or any(cells[width:]):
            advice = f"; a cell that holds {self.delimiter!r} needs quotes" if len(cells) > width else ""
            raise self._error(
                number, f"expected {width} cells, as on line {self._first_line}, found {len(cells)}{advice}"
            )
        for index in self._unnamed:
            if cells[index]:
                raise self._error(number, f"{shown(cells[index])} is in column {index + 1}, which has no name; add one")
        return cells if len(cells) == width else cells[:width]

    def _examples(self) -> Iterator[Example]:
        candidates = chain(["predicted"], (f"predicted_{n}" for n in count(2)))
        new_name = next(name for name in candidates if name not in self._indices)
        lead = "" if self._header is None else join_row([*self.names, new_name], self.delimiter) + "\n"
        rest: Iterator[Row] = ((n, self._fitted(n, cells)) for n, cells in self._rows if cells != self._header)
        for number, cells in chain(self._head, rest):
            labels = None
            if self._label is not None:
                labels = self._complete(
                    [cells[self._label]], [number], f"the label {self.names[self._label]!r} is empty"
                )
            yield Example(number, [self._values(number, cells)], labels, cells, lead)
            lead = ""
        self.tail = lead

    def _values(self, number: int, cells: list[str]) -> Any:
        values = []
        for index in self._inputs:
            try:
                values.append(self._numerals.value(cells[index]) if index in self._numeric else cells[index])
            except ValueError as error:
                raise self._error(number, f"in the column {shown(self.names[index])}, {error}") from None
        return {self.names[index]: value for index, value in zip(self._inputs, values)} if self._named else values

    def _rendered(self, example: Example, labels: list[str]) -> Iterable[str]:
        return [join_row(example.source + labels, self.delimiter)]
