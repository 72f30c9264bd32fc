"""Lexicons: a line has an input and its output, such as a word and its phones.

A tab, a comma or a semicolon parts the two, or else the first space does. Spaces part the output's symbols.
"""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from structsvm.docstrings import documented
from structsvm.io.atomic import PathLike
from structsvm.io.messages import FormatError
from structsvm.io.numerals import NUMBER
from structsvm.io.reader import Line
from structsvm.io.text import read_lines
from structsvm.terms import FILES

_VARIANT = re.compile(r"(?<=.)\(\d+\)$")
_ALL_QUOTED = re.compile(r'"[^\t]+"(\t"[^\t]+")+\t*')
_COMMENT = ("#", ";", "%", "//")
_HEADER = re.compile(
    r"((head)?word|grapheme|source|src|input|orthography|spelling)s? "
    r"(pron|phon|ipa|transcri|translit|target|tgt|output|correct)\w*",
    re.IGNORECASE,
)
_MOST_IN_TITLE = 20


class Entry(NamedTuple):
    line: int
    word: str
    symbols: list[str]


@documented(FILES)
def read_lexicon(
    path: PathLike, *, as_text: bool | None = None, encoding: str | None = None
) -> tuple[list[str], list[str] | list[list[str]]]:
    """Return the inputs and the outputs of a lexicon, as `Transducer` takes them. A mark such as `(2)` is dropped.

    Parameters
    ----------
    as_text : bool or None
        Whether an output is a string, and not a list of symbols. With None, the outputs are symbols if spaces
        divide most of them.
    """
    entries = read_entries(path, encoding)
    return [entry.word for entry in entries], outputs_of(entries, as_text)


def outputs_of(entries: Sequence[Entry], as_text: bool | None) -> list[str] | list[list[str]]:
    if as_text is None:
        as_text = 2 * sum(len(entry.symbols) > 1 for entry in entries) < len(entries)
    return [" ".join(entry.symbols) for entry in entries] if as_text else [entry.symbols for entry in entries]


def read_entries(path: PathLike, encoding: str | None = None) -> list[Entry]:
    lines = [
        (number, text) for number, text in read_lines(path, encoding) if text.strip(" \t,;") or "\t" in text.strip()
    ]
    delimiter = _delimiter([text for _, text in lines if not text.lstrip().startswith(_COMMENT)])
    rows = [(line, _cells(line[1], delimiter)) for line in lines]
    known = _Symbols([cells for _, cells in rows])
    rows = [(line, known.uncommented(cells)) for line, cells in rows if not known.is_comment(line[1], cells)]
    rows = rows[_n_above(rows, known, delimiter) :]
    if not rows:
        raise FormatError(path, None, "it has no entries")
    for (number, _), cells in rows:
        if len(cells) < 2 or not cells[0]:
            raise FormatError(path, number, "the line needs an input and an output, with a tab or a space between")
    _check_columns(path, rows)
    return [Entry(line[0], _VARIANT.sub("", cells[0]), " ".join(cells[1:]).split()) for line, cells in rows]


def _delimiter(texts: list[str]) -> str:
    """A semicolon or a comma may also be a symbol, but a word seldom has one."""
    starts = [text.split()[0] if '"' not in text else text for text in texts]
    for delimiter, where in (("\t", list(map(str.strip, texts))), (";", starts), (",", starts)):
        if 2 * sum(delimiter in text for text in where) > len(texts):
            return delimiter
    return " "


def _cells(text: str, delimiter: str) -> list[str]:
    """Return a line's input and then its other cells, without the empty ones."""
    if delimiter == " " or delimiter not in text:
        cells = text.split("\t") if "\t" in text.strip() else text.split(maxsplit=1)
    elif delimiter == "\t" and not _ALL_QUOTED.fullmatch(text):  # a quote may be a symbol
        cells = text.split("\t")
    else:
        cells = next(csv.reader([text], delimiter=delimiter))
    first, *rest = map(str.strip, cells)
    return [first, *filter(None, rest)]


class _Symbols:
    """Any character may be a word or a symbol. So a remark is known by the symbols in it that no entry has."""

    def __init__(self, rows: list[list[str]]) -> None:
        plain = (cells for cells in rows if not cells[0].startswith(_COMMENT))
        outputs = [f" {' '.join(cells[1:])}".partition(" #")[0].split() for cells in plain]
        self._are_letters = 2 * sum(len(symbols) > 1 for symbols in outputs) < len(outputs)
        self._counts = Counter(symbol for symbols in outputs for symbol in set(self._of(symbols)))

    def are_known(self, cells: list[str], least: int = 1) -> bool:
        symbols = self._of(" ".join(cells).split())
        return bool(symbols) and all(self._counts[symbol] >= least or symbol == "#" for symbol in symbols)

    def is_comment(self, text: str, cells: list[str]) -> bool:
        if not text.lstrip().startswith(_COMMENT):
            return False
        is_prose = "\t" not in text and self._are_letters and len(text.split()) != 2
        return text.lstrip().startswith(";;;") or is_prose or not self.are_known(cells[1:])

    def uncommented(self, cells: list[str]) -> list[str]:
        """Drop a remark that follows a `#` after the output."""
        for place, cell in enumerate(cells[1:], 1):
            before, mark, remark = f" {cell}".partition(" # ")
            if mark and not self.are_known([remark]):
                return [*cells[:place], *filter(None, [before.strip()])]
        return cells

    def _of(self, symbols: list[str]) -> list[str]:
        return list("".join(symbols)) if self._are_letters else symbols


def _n_above(rows: list[tuple[Line, list[str]]], known: _Symbols, delimiter: str) -> int:
    """Count the lines of a title and a header. A title lacks the delimiter, and a header names the two columns."""
    for count, ((_, text), cells) in enumerate(rows[:_MOST_IN_TITLE]):
        is_entry = known.are_known(cells[1:], least=2)
        if _HEADER.fullmatch(" ".join(cells)):
            return count + 1
        if is_entry or (delimiter != " " and len(cells) > 1 and delimiter in text):
            return count if delimiter != " " else 0
    return 0


def _check_columns(path: PathLike, rows: list[tuple[Line, list[str]]]) -> None:
    """A column of counts or probabilities would be learnt as symbols."""
    firsts = [cells[1].split()[0] for _, cells in rows]
    has_chances = all("." in first and NUMBER.fullmatch(first) for first in firsts) and " " in rows[0][1][1]
    if has_chances or {len(cells) for _, cells in rows} == {3}:
        cause = "each line has more than an input and an output, such as a count or a probability"
        raise FormatError(path, rows[0][0][0], f"{cause}: keep only those two columns")
