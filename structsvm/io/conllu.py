"""CoNLL-U, the format of Universal Dependencies, and CoNLL-U Plus, whose first line names its columns.

Comments, ranges (1-2) and empty nodes (1.1) are not tokens.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from sys import intern
from typing import Any, NamedTuple

from structsvm.docstrings import documented
from structsvm.io.atomic import PathLike
from structsvm.io.blocks import blocks, split_at_spaces, split_at_tabs
from structsvm.io.messages import shown
from structsvm.io.reader import Example, Line, Reader, listed
from structsvm.io.text import read_lines
from structsvm.structures.chunks import spread
from structsvm.terms import FILES

COLUMNS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
ID = re.compile(r"[0-9]+([-.][0-9]+)?")
RANGE = re.compile(r"([0-9]+)-([0-9]+)")
DECLARATION = re.compile(r"#\s*global\.columns\s*=(.*)", re.IGNORECASE)
# In the other columns, `_` is a value like any other: a word may well have no features.
_NEVER_BLANK = ("upos", "xpos", "head", "deprel")


@documented(FILES)
def read_conllu(
    path: PathLike,
    *,
    label_column: str | None = "upos",
    input_columns: Sequence[str] = ("form",),
    encoding: str | None = None,
) -> tuple[list[list[tuple[str, ...]]], list[list[str]] | None]:
    """Return the sentences, in which each word is a tuple of its `input_columns`, and their labels (or None).

    Parameters
    ----------
    label_column : str or None
        The column of the labels. "misc:name" is the value of one key, and "upos,feats" is two columns joined by
        a space.
    input_columns : list of str
        The columns of the inputs.
    """
    lines, labelled = read_lines(path, encoding), label_column is not None
    X, Y = ConlluReader(path, lines, False, labelled, label_column=label_column, input_columns=input_columns).collect()
    return X, Y if labelled else None


class _Field(NamedTuple):
    """A column, or the value of one key among its `key=value` pairs."""

    name: str
    column: int
    key: str = ""  # with its equals sign
    absent: str = "_"

    def read(self, row: list[str]) -> str:
        if not self.key:
            return row[self.column]
        pairs = (pair for pair in row[self.column].split("|") if pair.startswith(self.key))
        return next(pairs, self.key + self.absent)[len(self.key) :]

    def is_in(self, row: list[str]) -> bool:
        return any(pair.startswith(self.key) for pair in row[self.column].split("|"))

    def write(self, row: list[str], value: str) -> None:
        if not self.key:
            row[self.column] = value
        elif value != self.read(row):
            pairs = [pair for pair in row[self.column].split("|") if pair != "_" and not pair.startswith(self.key)]
            pairs += [self.key + value] * (value != "_")
            row[self.column] = "|".join(sorted(pairs, key=str.lower) if self.absent == "_" else pairs) or "_"


class ConlluReader(Reader):
    """Inputs are tuples of columns."""

    format = "conllu"

    def __init__(
        self, *source: Any, label_column: str | int | None = None, input_columns: Sequence[str] = ("form",)
    ) -> None:
        super().__init__(*source)
        if self.flat:
            raise self._error(None, "CoNLL-U holds sequences, but single examples are needed")
        declared = next(filter(None, (DECLARATION.match(text) for _, text in self.sample)), None)
        self._names = tuple(declared[1].lower().split()) if declared else COLUMNS
        label = ("upos" if "upos" in self._names else -1) if label_column is None else label_column
        self._labels = list(map(self._field, re.split(r"\s*[,+]\s*", label) if isinstance(label, str) else [label]))
        self._inputs = list(map(self._field, listed(input_columns)))
        both = [field for field in self._labels if field in self._inputs]
        if both and self.labelled is not False:
            raise ValueError(f"the column {both[0].name} cannot be both an input and the label")

    @property
    def layout(self) -> dict[str, Any]:
        inputs, label = self.roles()
        return {"label_column": label, "input_columns": inputs}

    @property
    def column_names(self) -> tuple[str, ...]:
        return self._names

    def roles(self) -> tuple[list[str], str | None]:
        return [field.name for field in self._inputs], ",".join(field.name for field in self._labels)

    def _field(self, name: str | int) -> _Field:
        names, name = self._names, int(name) - 1 if isinstance(name, str) and name.isdecimal() else name
        name = names[name] if isinstance(name, int) and -len(names) <= name < len(names) else str(name)
        if name.lower() in names:
            return _Field(name.lower(), names.index(name.lower()))
        column, key = [*re.split("[:.=]", name, maxsplit=1), ""][:2]
        if not key and any(re.search(rf"[\t|]{re.escape(name)}=[^\t]*$", text) for _, text in self.sample):
            column, key = "misc", name
        if not key or (column := column.lower()) not in names:
            cause = f"there is no column {name!r}; the columns are {', '.join(names)}, and misc:KEY is a key of MISC"
            raise self._error(None, cause)
        return _Field(f"{column}:{key}", names.index(column), key + "=", "_" if column == "feats" else "O")

    def _examples(self) -> Iterator[Example]:
        lead, unseen = "", {field for field in self._labels if field.key}
        for block in blocks(self._lines):
            if not (words := self._words(block)):
                lead += "".join(text + "\n" for _, text in block)
                continue
            self._inherit(block, words)
            unseen = {field for field in unseen if not any(field.key in row[field.column] for row in words.values())}
            found = list(map(self._label, words.values()))
            cause = f"the word has no {str(self.roles()[1]).upper()}; fill it in, or use another column"
            inputs = [tuple([intern(field.read(row)) for field in self._inputs]) for row in words.values()]
            yield Example(next(iter(words)), inputs, self._complete(found, words, cause), (block, words), lead)
            lead = ""
        if unseen and self.labelled:
            raise self._error(None, f"no word has the key {next(iter(unseen)).name}; its letter case counts")
        self.tail = lead

    def _ranges(self, block: list[Line]) -> Iterator[tuple[int, list[str], slice]]:
        """Yield each multiword token's line, its columns, and the places of its words."""
        for number, text in block if self._names[0] == "id" else ():
            if match := RANGE.match(text):
                yield number, split_row(text), slice(int(match[1]) - 1, int(match[2]))

    def _inherit(self, block: list[Line], words: dict[int, list[str]]) -> None:
        """Give a multiword token's label, in a key such as `NE=`, to those of its words that have none."""
        for field in [field for field in self._labels if field.key]:
            for _, token, places in self._ranges(block):
                rows = list(words.values())[places]
                for row, value in zip(rows, spread(field.read(token), len(rows))):
                    if not field.is_in(row) and field.is_in(token):
                        field.write(row, value)

    def _label(self, row: list[str]) -> str:
        values = [field.read(row) for field in self._labels]
        blank = "_" in values and all(v == "_" and f.name in _NEVER_BLANK for v, f in zip(values[:1], self._labels))
        return "" if blank else intern(" ".join(values))

    def _words(self, block: list[Line]) -> dict[int, list[str]]:
        """Return the columns of each word, by the number of its line."""
        words: dict[int, list[str]] = {}
        width, at = len(self._names), self._names.index("id") if "id" in self._names else None
        for number, text in block:
            row = split_row(text)
            if row[0].startswith("#") and (at == 0 or len(row) != width or "\t" not in text):
                if (declared := DECLARATION.match(text)) and tuple(declared[1].lower().split()) != self._names:
                    raise self._error(number, "the columns change here; put each set of columns in a file of its own")
            elif len(row) != width:
                cause = f"expected {width} columns separated by tabs, found {len(row)}; an empty one is '_'"
                raise self._error(number, cause)
            elif not words and tuple(map(str.lower, row)) == self._names:
                continue  # a header, as a spreadsheet writes one
            elif at is None or row[at] == str(len(words) + 1):
                words[number] = row
            elif not (match := ID.fullmatch(row[at])) or not match[1]:
                advice = "; an empty line ends a sentence, and only that does" if match else ""
                raise self._error(number, f"expected the ID {len(words) + 1}, found {shown(row[at])}{advice}")
        return words

    def _rendered(self, example: Example, labels: list[str]) -> Iterable[str]:
        self._check_writable(labels, "\t|" if self._labels[-1].key and len(self._labels) == 1 else "\t")
        (block, words), changed = example.source, {}
        for number, token, _ in self._ranges(block):  # its words get the labels
            for field in [field for field in self._labels if field.key and field.is_in(token)]:
                field.write(token, "_")
                changed[number] = "\t".join(token)
        for (number, row), label in zip(words.items(), labels):
            row = list(row)
            for field, value in zip(self._labels, label.split(" ", len(self._labels) - 1)):
                field.write(row, value)
            if "deps" in self._names and any(field.name in ("head", "deprel") for field in self._labels):
                row[self._names.index("deps")] = "_"
            changed[number] = "\t".join(row)
        return [*(changed.get(number, text) for number, text in block), ""]


def is_conllu(sample: Iterable[Line], least_columns: int = 2) -> bool:
    """Say whether one of the first rows is a word's. A title or a header may come before it."""
    for text in islice((text for _, text in sample if text.strip() and not text.startswith("#")), 3):
        row = split_row(text)
        if ID.fullmatch(row[0]) and (
            len(row) >= least_columns if "\t" in text.strip() else len(row) == 10 and "_" in row
        ):
            return True
    return False


def split_row(text: str) -> list[str]:
    return split_at_tabs(text) if "\t" in text.strip() else split_at_spaces(text)
