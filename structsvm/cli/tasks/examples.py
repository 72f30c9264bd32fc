"""The examples of a command's files, each with its place, so that a later fault can name its line."""

import argparse
import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice, repeat
from typing import Any, NamedTuple

from structsvm.cli.escaping import visible
from structsvm.cli.options import READING
from structsvm.cli.report import note
from structsvm.errors import ExampleError
from structsvm.io.collector import collector_paused
from structsvm.io.conllu import ConlluReader
from structsvm.io.data import open_data
from structsvm.io.dependencies import Dependencies, sentence_of
from structsvm.io.messages import ENCODINGS, FormatError
from structsvm.io.reader import Example, Reader
from structsvm.io.svmlight import SparseRow, SvmlightReader
from structsvm.io.table import as_integers

Layouts = Mapping[str, Mapping[str, Any]]

#: The formats whose tokens are columns, from which features have yet to be made.
COLUMN_FORMATS = ("conll", "conllu")


class Item(NamedTuple):
    path: str
    line: int
    inputs: list[Any]
    labels: Any
    weight: float = 1.0


@dataclass
class Examples:
    reader: Reader
    items: list[Item]

    @classmethod
    def of(cls, reader: Reader, examples: Iterable[Example]) -> "Examples":
        path = str(reader.path)
        with collector_paused():
            return cls(reader, [Item(path, each.line, each.inputs, each.labels, each.weight) for each in examples])

    def labels(self, unknown: str | None = None, like: Iterable[Any] | None = None) -> list[list[Any]]:
        """Numbered classes are integers, as the readers return them, unless those that they are `like` are text."""
        Y, as_text = [item.labels for item in self.items], like is not None and all(isinstance(y, str) for y in like)
        known = (label for label in chain.from_iterable(Y) if label != unknown)
        if like is not None:  # the model's numbers stay numbers beside any new name
            known = (label for label in known if as_integers([label]))
        if self.reader.format in ("svmlight", "table") and not as_text and (integers := as_integers(known)):
            return [[integers.get(label, label) for label in y] for y in Y]
        return Y

    @contextlib.contextmanager
    def located(self) -> Iterator[None]:
        """An estimator numbers the examples, but the user knows them by file and line."""
        try:
            yield
        except ExampleError as error:
            item, in_sequence = self.items[error.example], error.position is not None and not self.reader.flat
            within = f"at token {(error.position or 0) + 1} of this sequence, " if in_sequence else ""
            raise FormatError(
                item.path, item.line, within + error.cause.replace(" ", "it ", error.cause[0] == " ")
            ) from None

    def weights(self) -> list[float] | None:
        weights = [item.weight for item in self.items]
        return None if set(weights) == {1.0} else weights

    def description(self) -> str:
        """Say how the file was read. This is the guard against a quirk that no reader foresees."""
        reader, first = self.reader, self.items[0]
        (inputs, label), roles = reader.roles(), []
        if reader.format in COLUMN_FORMATS:
            roles, inputs = [f"the word is column {inputs[0]}"], inputs[1:]
        if inputs:
            names = ", ".join(inputs[:8]) + (f" and {len(inputs) - 8:,} more" if inputs[8:] else "")
            roles.append(f"the {'other ' * bool(roles)}input{'s are columns' if inputs[1:] else ' is column'} {names}")
        if first.labels:
            roles.append("the label starts each line" if label is None else f"the label is column {label}")
        labels = first.labels or repeat(None)
        tokens = [_brief(x) + ("" if y is None else f" -> {y}") for x, y in islice(zip(first.inputs, labels), 5)]
        name = "standard input" if first.path == "-" else first.path
        facts = "; ".join([f"Read {name} as {reader.format}, in {ENCODINGS[first.path]}", *roles])
        return visible(f"{facts}. Line {first.line} on: {' | '.join(tokens)}{' | ...' * (len(first.inputs) > 5)}")


def open_file(path: str, args: argparse.Namespace, flat: bool, labelled: bool | None, layouts: Layouts) -> Reader:
    given = {name: getattr(args, name, None) for name in READING}
    return open_data(path, encoding=args.encoding, flat=flat, labelled=labelled, layouts=layouts, **given)


def read_training_set(
    args: argparse.Namespace, flat: bool, labelled: bool = True, written: list[Dependencies] | None = None
) -> Examples:
    """Later files are laid out as the first is. Only an SVM-light file can add features.

    `written` collects the sentences of CoNLL-U that have their text.
    """
    first = open_file(args.files[0], args, flat, labelled, {})
    examples = Examples.of(first, _noted(first, written))
    for path in args.files[1:]:
        layout = {} if isinstance(first, SvmlightReader) else first.layout
        reader = open_file(path, args, flat, labelled, {first.format: layout})
        examples.items += Examples.of(reader, _noted(reader, written)).items
        if isinstance(first, SvmlightReader) and isinstance(reader, SvmlightReader):
            first.n_features = max(first.n_features, reader.n_features)
            first.multi_label |= reader.multi_label
    if not examples.items:
        raise FormatError(args.files[0], None, "it has no examples")
    if isinstance(first, SvmlightReader) and flat and labelled and not args.zero_is_label:
        examples.items = first.without_unlabelled(examples.items)
    if not args.quiet:
        note(examples.description())
    return examples


def _noted(reader: Reader, written: list[Dependencies] | None) -> Iterator[Example]:
    for example in reader:
        if written is not None and isinstance(reader, ConlluReader):
            sentence = sentence_of(reader.path, reader._names, *example.source)
            written += (
                [Dependencies(sentence.words, text=sentence.text, tokens=sentence.tokens)] if sentence.text else []
            )
        yield example


def _brief(inputs: Any) -> str:
    pairs = zip(*inputs) if isinstance(inputs, SparseRow) else inputs.items() if isinstance(inputs, dict) else None
    parts = list(map(str, inputs)) if pairs is None else [f"{name}:{value}" for name, value in pairs]
    text = " ".join(parts[:4]) + " ..." * (len(parts) > 4)
    return text if len(text) <= 60 else text[:60] + "..."


def batches(reader: Reader, n_positions: int) -> Iterator[Sequence[Example]]:
    batch, size = [], 0
    for example in reader:
        batch.append(example)
        if (size := size + len(example.inputs)) >= n_positions:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
