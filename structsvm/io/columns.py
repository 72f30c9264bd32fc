"""What the first lines of a file of tokens say about its columns, its header and its comments."""

import contextlib
import csv
import re
from collections import Counter
from collections.abc import Collection
from itertools import groupby, pairwise
from typing import NamedTuple

from structsvm.io.blocks import split_at_spaces, split_at_tabs
from structsvm.io.delimited import table_delimiter, unguarded
from structsvm.io.headers import LABEL_NAMES, MAX_TITLE_ROWS, WORD_NAMES
from structsvm.io.reader import Line

#: A line that ends the sentence above it: the start of a document, or a tag of the vertical format.
BOUNDARY = re.compile(r"[ \t\"]*-DOCSTART-(?![^\s,;\"])|\s*</?(?i:s|p|doc|text|sentence|corpus)( [^\t]*=[^\t]*)?>\s*$")
_MARK = re.compile(r'[ \t"]*(#|%%|//|;;)')
_REMARK = re.compile(r"\s*\W+ ?(\w[\w. -]* =( |$)|\w[\w. -]*[:=]|new(doc|par)\s*$|(begin|end) document)")
_QUOTED = re.compile(r'"(?:[^"]|"")+"')
_NUMBERED = re.compile(r"[0-9]*[\t,;].+[\t,;].")
_NAME, _SENTENCE_NAMES = re.compile("[a-z]+"), {"sent", "sentence", "sentenceid"}
_OFFSETS = re.compile(r"[0-9]+-[0-9]+")  # of characters, as WebAnno writes them after the count
_COUNT = re.compile(r"(?:[0-9]+[-._:])?([0-9]{1,9})")


class Known(NamedTuple):
    labels: Collection[str]
    has_spaced_words: bool


class ColumnSplitter:
    """`delimiter` is a tab, a space for any run of blanks, or the character that a spreadsheet wrote."""

    def __init__(
        self, sample: list[Line], delimiter: str | None, header: bool | None, known: Known | None = None
    ) -> None:
        delimiter = delimiter or _spreadsheets_delimiter(sample)
        self.blank = " \t" + (delimiter or "")
        filled = [line for line in sample if line[1].strip(self.blank) and not BOUNDARY.match(line[1])]
        self.header_line = _header_line(filled, header)
        filled = [line for line in filled if line[0] >= self.header_line]
        # `#` is also a word, so the lines that start with it are judged by the others.
        plain = [line for line in filled if not _MARK.match(line[1])]
        plain = plain or [line for line in filled if not _REMARK.match(line[1])]
        texts = [text for _, text in plain]
        #: Whether each line is one word, which may hold spaces.
        self.is_word_a_line = known is not None and delimiter is None and _are_spaced_words(texts, known)
        self.delimiter = delimiter or ("\t" if self.is_word_a_line or _is_tabbed(texts) else " ")
        self.width, self.quoted, self.names = 0, False, list[str]()
        rows = [self.split(text) for _, text in plain]
        self.quoted = bool(rows) and all(_QUOTED.fullmatch(row[-1]) for row in rows[bool(self.header_line) :] or rows)
        # The commonest width is the right one, so that an error names the odd line even if that comes first.
        widths = Counter(map(len, rows[:1] if self.header_line else rows))
        self.width = widths.most_common(1)[0][0] if rows else 0
        self.model_line = next((number for (number, _), row in zip(plain, rows) if len(row) == self.width), None)
        if self.header_line and plain:
            self.names = self.split(plain.pop(0)[1])
        self._tokens = [(number, row) for number, text in plain if len(row := self.split(text)) == self.width]
        self._last_cells = {row[-1] for _, row in self._tokens}
        #: The column that names the sentence, on each row or only on its first.
        self.sentence_column = self._sentence_column(filled)

    def split(self, text: str) -> list[str]:
        if self.is_word_a_line and "\t" not in text.strip():
            return [text.strip(" \t")]
        if self.delimiter not in " \t":
            with contextlib.suppress(csv.Error):
                cells = next(csv.reader([text], delimiter=self.delimiter, skipinitialspace=True))
                cells = [unguarded(cell.strip(" \t")) for cell in cells]
                return cells[: max((index for index, cell in enumerate(cells, 1) if cell), default=0)]
            return [text]
        row = split_at_tabs(text) if self.delimiter == "\t" and "\t" in text else split_at_spaces(text)
        if len(row) == self.width - 1 and "\t" in text and (text[0] == " " or (text[0] == "\t" and self.names)):
            row = [text.partition("\t")[0], *row]  # a token that is a space, or a sentence's number left out
        if '"' in text:
            row = [_unquoted(cell) if self.quoted or '""' in cell[1:-1] else cell for cell in row]
        return row

    def is_comment(self, text: str) -> bool:
        """Judge a line above a sentence. It is a token only if it looks like the others."""
        if not _MARK.match(text):
            return False
        if len(row := self.split(text)) != self.width or (self.delimiter == "\t" and "\t" not in text and row[1:]):
            return True
        if self.delimiter != " " or self.width == 1:
            first_word = row[0].partition(" ")[0]
            return " " in row[0] and (not any(map(str.isalnum, first_word)) or row[-1] not in self._last_cells)
        is_bare_mark = not any(map(str.isalnum, row[0]))
        odd_label = row[-1] != row[0] and self._last_cells and _shape(row[-1]) not in map(_shape, self._last_cells)
        return bool(_REMARK.match(text) or (is_bare_mark and odd_label))

    def counter(self, expected: bool) -> int | None:
        """Return the column that numbers each sentence's tokens, if only constant columns come before it."""
        pairs = [(a, b) for (above, a), (below, b) in pairwise(self._tokens) if below == above + 1]
        for column in range(self.width - 1):
            if all(_COUNT.fullmatch(row[column]) for _, row in self._tokens):
                counts = [(count_of(a[column]), count_of(b[column])) for a, b in pairs]
                steps = [below == above + 1 for above, below in counts if below > min(above, 1)]  # else it restarts
                if 4 * sum(steps) > 3 * len(steps) or (expected and not pairs):
                    return column
            if column != self.sentence_column and any(a[column] != b[column] for a, b in pairs):
                break
        return None

    def has_offsets(self, column: int) -> bool:
        return all(_OFFSETS.fullmatch(row[column]) for _, row in self._tokens)

    def repeats_labels(self, column: int, label: int) -> bool:
        """Say whether a column has entities' tags that the label's column has too, or lacks altogether."""
        tags, labels = ({row[at] for _, row in self._tokens} - {"O"} for at in (column, label))
        return any(tag.startswith("B-") and (tag in labels or not labels) for tag in tags)

    def named(self, names: set[str]) -> list[int]:
        return [index for index, name in enumerate(self.names) if names.intersection(_NAME.findall(name.lower()))]

    def _sentence_column(self, filled: list[Line]) -> int | None:
        if self.width < 2 or (named := self.named(_SENTENCE_NAMES)):
            return named[0] if self.width > 1 else None
        ids, unbroken = [row[0] for _, row in self._tokens], filled[-1][0] - filled[0][0] < len(filled)
        in_runs = "" in ids or 2 * len(list(groupby(ids))) <= len(ids) > 3
        return 0 if unbroken and in_runs and self.width > 2 and all(i[-1].isdigit() for i in ids if i) else None


def count_of(cell: str) -> int:
    return int(match[1]) if (match := _COUNT.fullmatch(cell)) else 2


def _spreadsheets_delimiter(sample: list[Line]) -> str | None:
    """A comma or a semicolon is also a word, so it separates only if most lines have it, and blanks do not."""
    texts, delimiter = [text for _, text in sample if text.strip()], table_delimiter(sample)
    widths = {len(split_at_spaces(text)) for text in texts}
    common = delimiter and sum(delimiter in text for text in texts) > max(1, len(texts) / 2)
    return delimiter if common and (len(widths) > 1 or widths == {1}) else None


def _header_line(filled: list[Line], header: bool | None) -> int:
    """Return the number of the line that names the columns, or 0."""
    lines = [line for line in filled[:MAX_TITLE_ROWS] if not _MARK.match(line[1])]
    for number, text in lines if header is not False else ():
        names = set(re.split(r'[\s,;"|_]+', text.lower()))
        last = text.split()[-1:]
        is_label = any(other != text and other.split()[-1:] == last for _, other in filled)
        if (
            names & WORD_NAMES
            and names & LABEL_NAMES
            and not is_label
            and (number == lines[0][0] or not last[0].isupper())
        ):
            return number
    numbered = [bool(_NUMBERED.match(text)) for _, text in lines]  # a name above numbers is a header too
    above_numbers = header is None and len(lines) > 3 and not numbered[0] and all(numbered[1:])
    return lines[0][0] if (header or above_numbers) and lines else 0


def _is_tabbed(texts: list[str]) -> bool:
    """Say whether only tabs separate the columns, so that a word may hold a space."""
    if not all("\t" in text.rstrip(" \t") for text in texts):
        return False
    by_tabs, by_spaces = ({len(split(text)) for text in texts} for split in (split_at_tabs, split_at_spaces))
    return len(by_spaces) > 1 or by_spaces == by_tabs


def _are_spaced_words(texts: list[str], known: Known) -> bool:
    """Say whether the spaces in a file that may have no labels are within words, as in `Bad Ems`."""
    wide = [fields for text in texts if len(fields := split_at_spaces(text)) > 1]
    if any("\t" in text.strip() for text in texts) or any(fields[-1] in known.labels for fields in wide):
        return False
    if len(wide) == len(texts) > 2:  # the second column is another model's labels
        return False
    return known.has_spaced_words or 0 < 2 * len(wide) <= len(texts)


def _unquoted(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if _QUOTED.fullmatch(cell) else cell


def _shape(cell: str) -> tuple[bool, bool, bool]:
    return cell.isupper(), cell.islower(), cell.isdigit()
