"""CoNLL columns: a token a line, its columns separated by spaces or tabs, and an empty line between sentences.

A spreadsheet's version is read too: it has commas or semicolons, and perhaps a header and a column of sentences.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from itertools import chain
from sys import intern
from typing import Any

from structsvm.docstrings import documented
from structsvm.io.atomic import PathLike
from structsvm.io.blocks import blocks, check_spacing
from structsvm.io.columns import BOUNDARY, ColumnSplitter, Known, count_of
from structsvm.io.delimited import join_row
from structsvm.io.headers import LABEL_NAMES, WORD_NAMES
from structsvm.io.jsonl import is_json
from structsvm.io.reader import Example, Line, Reader, listed
from structsvm.io.text import read_lines
from structsvm.kinds import COUNT, NONE, check_kind
from structsvm.structures.layers import spans_of_tags, stacks_of
from structsvm.terms import FILES


@documented(FILES)
def read_conll(
    path: PathLike,
    *,
    label_column: int | str | None = -1,
    input_columns: Sequence[int | str] | None = None,
    layers: int | None = None,
    header: bool | None = None,
    delimiter: str | None = None,
    encoding: str | None = None,
) -> tuple[list[list[tuple[str, ...]]], list[list[Any]] | None]:
    """Return the sentences, in which each token is a tuple of its input columns, and their labels.

    Parameters
    ----------
    label_column : int, str or None
        The column of the labels, as an index or a name in the header. With None, the file has no labels.
    input_columns : list or None
        The columns of the inputs. None stands for those before the label, or after it if it is the first, less
        any that number the sentences or the tokens.
    layers : int or None
        So many last columns have chunk tags, and a sentence gets their spans in place of labels.
    """
    labelled, columns = label_column is not None, {"label_column": label_column, "input_columns": input_columns}
    options: dict[str, Any] = columns | {"header": header, "delimiter": delimiter, "layers": layers}
    X, Y = ConllReader(path, read_lines(path, encoding), False, labelled, **options).collect()
    return X, Y if labelled else None


class ConllReader(Reader):
    """Inputs are tuples of columns. A file with just `n_inputs` columns has no labels.

    With `layers`, an example's labels are spans, and a label to render has a tab between the layers' tags.

    `numbered` says whether the training file counted its tokens. Models of format version 1, which lack it, took
    such a column as an input. `known` is what a fitted model knows of its words and labels.
    """

    format = "conll"

    def __init__(
        self,
        *source: Any,
        label_column: int | str | None = None,
        input_columns: Sequence[int | str] | None = None,
        n_inputs: int | None = None,
        numbered: bool | None = None,
        header: bool | None = None,
        delimiter: str | None = None,
        known: Known | None = None,
        layers: int | None = None,
    ) -> None:
        super().__init__(*source)
        check_kind("read_conll", "layers", layers, [COUNT, NONE])
        if layers and label_column not in (None, -1):
            raise ValueError("the layers are the last columns, so they go with no other label column")
        self._n_layers, self._layers = layers, list[int]()
        if self.flat:
            raise self._error(None, "CoNLL columns hold sequences, but single examples are needed")
        if is_json(self.sample):
            raise self._error(None, "it is JSON and not columns: read it with read_jsonl")
        check_spacing(self.path, self.sample)
        may_be_words = known is not None and n_inputs == 1 and not self.labelled and delimiter is None
        self._columns = columns = ColumnSplitter(self.sample, delimiter, header, known if may_be_words else None)
        self._counter = None if n_inputs and numbered is None else columns.counter(bool(numbered))
        self._given = None if input_columns is None else listed(input_columns)
        self._label_column, self._told_header = -1 if label_column is None else label_column, header
        self._inputs, self._label = self._roles(n_inputs)
        # With every column chosen from the left, a sentence may have any number of others, as in CoNLL-2012.
        chosen = [*(self._given or [-1]), self._label_column]
        from_the_left = all(isinstance(column, str) or column >= 0 for column in chosen)
        self._n_needed = from_the_left * (1 + max([*self._inputs, self._label or 0, self._counter or 0]))

    @property
    def layout(self) -> dict[str, Any]:
        return {
            "label_column": self._label_column,
            "input_columns": self._given,
            "n_inputs": len(self._inputs),
            "numbered": self._counter is not None,
            "header": self._told_header,
        } | ({"layers": self._n_layers} if self._n_layers else {})

    def roles(self) -> tuple[list[str], str | None]:
        names = [repr(name) for name in self._columns.names] or list(map(str, range(1, self._columns.width + 1)))
        return [names[index] for index in self._inputs], None if self._label is None else names[self._label]

    def _roles(self, n_inputs: int | None) -> tuple[list[int], int | None]:
        """Return the columns of the inputs, and that of the label."""
        width, line = self._columns.width, self._columns.model_line
        rest = [index for index in range(width) if index != self._columns.sentence_column]
        if self._counter is not None and width - self._counter > (n_inputs or 1) + bool(self.labelled):
            rest = [index for index in rest if index > self._counter]
            rest = (
                rest[1:]
                if len(rest) > (n_inputs or 1) + bool(self.labelled) and self._columns.has_offsets(rest[0])
                else rest
            )
        else:  # any numbers are all the input that there is
            self._counter = None
        words, labels = (self._columns.named(names) for names in (WORD_NAMES, LABEL_NAMES))
        word = next((index for index in words if index in rest), None)
        rest.sort(key=lambda index: index != word)
        if not width or (not self.labelled and len(rest) == n_inputs and not (len(rest) < width and self._given)):
            return rest, None
        if self._n_layers and (self.labelled is not False or len(rest) - self._n_layers == n_inputs):
            if len(rest) <= self._n_layers:
                raise self._error(
                    line, f"there are {len(rest)} columns, but a word and {self._n_layers} layers are needed"
                )
            self._layers = rest[-self._n_layers :]
            rest = rest[: -self._n_layers] + rest[-1:]
        inputs = None if self._given is None else list(map(self._index, self._given))
        if self.labelled is False and (n_inputs is None or inputs):
            return inputs or rest, None
        if len(rest) == 1 and n_inputs in (None, 1):
            raise self._error(line, "there is one column, but a word and a label are needed, with a space between")
        labels = self._layers[-1:] or labels
        label = max(labels or rest) if self._label_column == -1 else self._index(self._label_column)
        inputs = inputs or [index for index in rest if index != label and (index < label or label <= rest[0])]
        if label in inputs:
            raise self._error(line, f"column {label + 1} is both an input and the label")
        if (
            n_inputs is None
            and not self._given
            and self._label_column == -1
            and self._columns.repeats_labels(inputs[-1], label)
        ):
            advice = "to choose, give --label-column and --input-columns, or label_column= and input_columns="
            advice += "; for layers of nested spans, give --layers or layers="
            raise self._error(line, f"columns {inputs[-1] + 1} and {label + 1} both look like the label; {advice}")
        if n_inputs not in (None, len(inputs)):
            needed = "and a label" if self.labelled else "and perhaps a label"
            hint = "" if self.labelled else ". If the file is raw text, give --text"
            cause = f"expected {n_inputs} input columns, as in training, {needed}; found {len(rest)}{hint}"
            raise self._error(line, cause)
        return inputs, None if self.labelled is False else label

    def _index(self, column: int | str) -> int:
        """A number in a string counts from 1, as it does on the command line."""
        width, names = self._columns.width, [name.lower() for name in self._columns.names]
        if isinstance(column, str) and column.lower() in names:
            return names.index(column.lower())
        if isinstance(column, str) and not column.isdecimal():
            known = f"are {', '.join(self._columns.names)}" if names else "have no names; give a number, or --header"
            raise self._error(self._columns.model_line, f"there is no column {column!r}: the columns {known}")
        if not -width * isinstance(column, int) <= (index := int(column) - isinstance(column, str)) < width:
            place = f"index {index}" if index < 0 else f"index {index} (column {index + 1})"
            raise self._error(self._columns.model_line, f"there are {width} columns, so none is at {place}")
        return index % width

    def _examples(self) -> Iterator[Example]:
        columns, lead, sentence = self._columns, "", None
        at = columns.sentence_column
        filled = (line for line in self._lines if line[1].strip(columns.blank))
        for block in blocks(self._lines, columns.blank) if at is None else [filled]:
            tokens: list[Line] = []
            rows: list[list[str]] = []
            for number, text in block:
                row, kept = columns.split(text), None
                row += [""] * (at == len(row))
                if number <= columns.header_line or row == columns.names:
                    kept = self._with_column(text, "predicted") if row == columns.names else text
                elif ("-D" in text or "<" in text) and BOUNDARY.match(text) and (columns.width > 1 or "-D" in text):
                    kept = text if "<" in text else self._with_column(text, "O") + "\n"  # as conlleval wants it
                elif (not tokens and columns.is_comment(text)) or (len(row) < columns.width and text.isspace()):
                    kept = text
                elif len(row) != columns.width and not 0 < self._n_needed <= len(row):
                    raise self._error(number, self._misfit(text, row))
                elif "" in row and (empty := [i for i in (*self._inputs, self._label) if i is not None and not row[i]]):
                    cause = f"column {empty[0] + 1} is empty; pandas saves the words NA, None and null as empty cells"
                    raise self._error(number, cause)
                if tokens and (kept is not None or self._starts_sentence(row, rows[-1], sentence)):
                    yield self._sentence(tokens, rows, lead)
                    tokens, rows, lead = [], [], ""
                if kept is None:
                    sentence = row[at or 0] or sentence
                    tokens.append((number, text))
                    rows.append(row)
                else:
                    lead += kept + "\n"
            if tokens:
                yield self._sentence(tokens, rows, lead)
                lead = ""
        self.tail = lead

    def _starts_sentence(self, row: list[str], above: list[str], sentence: str | None) -> bool:
        if (at := self._columns.sentence_column) is not None:
            return row[at] not in ("", sentence)
        return self._counter is not None and count_of(row[self._counter]) < min(2, count_of(above[self._counter]) + 1)

    def _sentence(self, tokens: list[Line], rows: list[list[str]], lead: str) -> Example:
        inputs = [tuple([intern(row[index]) for index in self._inputs]) for row in rows]
        at, labels = self._label, None
        if at is not None and self._layers:
            labels = self._spans(tokens[0][0], [[row[layer].strip() for layer in self._layers] for row in rows])
        elif at is not None:
            labels = [intern(row[at].strip() or row[at]) for row in rows]
        return Example(tokens[0][0], inputs, labels, tokens, lead)

    def _spans(self, line: int, tags: list[list[str]]) -> list[Any]:
        try:
            spans = spans_of_tags(tags)
            stacks_of(spans, len(tags))
        except ValueError as error:
            raise self._error(line, f"in this sentence's layers, {error}") from None
        return spans

    def _misfit(self, text: str, row: list[str]) -> str:
        columns = self._columns
        if columns.model_line is None:
            return "the first token comes after too many comments; remove some"
        if columns.is_comment(text):
            return "a comment is within a sentence, or a token lacks a column; put an empty line above a comment"
        advice = {
            "\t": "if this is a CRFsuite file, give the format as crfsuite",
            " ": "each token needs them all, and a word can hold a space only if tabs separate the columns",
        }.get(columns.delimiter, f"each token needs them all, and a cell that holds {columns.delimiter!r} needs quotes")
        return f"expected {columns.width} columns, as on line {columns.model_line}, found {len(row)}; {advice}"

    def _rendered(self, example: Example, labels: list[str]) -> Iterable[str]:
        columns = [label.split("\t") if self._n_layers else [label] for label in labels]
        self._check_writable(list(chain.from_iterable(columns)), "\t " if self._columns.delimiter == " " else "\t")
        lines = [reduce(self._with_column, own, text) for (_, text), own in zip(example.source, columns)]
        return [*lines, ""] if self._columns.sentence_column is None else lines

    def _with_column(self, text: str, label: str) -> str:
        text, delimiter = text.rstrip(self._columns.blank), self._columns.delimiter
        if delimiter not in " \t":
            cells = self._columns.split(text)
            return join_row([*cells, *[""] * (self._columns.width - len(cells)), label], delimiter)
        label = '"' + label.replace('"', '""') + '"' if self._columns.quoted else label
        return text + ("\t" if "\t" in text or self._columns.is_word_a_line else " ") + label
