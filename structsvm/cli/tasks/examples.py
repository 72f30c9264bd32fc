"""The examples of a command's files, each with its place, so that a later fault can name its line."""

import argparse
import contextlib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

from structsvm.cli.options import READING
from structsvm.io.collector import collector_paused
from structsvm.io.data import open_data
from structsvm.io.reader import Example, Reader
from structsvm.io.svmlight import SvmlightReader
from structsvm.io.table import as_integers
from structsvm.io.text import FormatError

Layouts = Mapping[str, Mapping[str, Any]]

#: The formats whose tokens are columns, from which features have yet to be made.
COLUMN_FORMATS = ("conll", "conllu")

_PLACE = re.compile(r"example ([0-9]+)(?:, \w+ ([0-9]+))?:? ")


class Item(NamedTuple):
    path: str
    line: int
    inputs: list[Any]
    labels: Any


@dataclass
class Examples:
    reader: Reader
    items: list[Item]

    @classmethod
    def of(cls, reader: Reader, examples: Iterable[Example]) -> "Examples":
        path = str(reader.path)
        with collector_paused():
            return cls(reader, [Item(path, each.line, each.inputs, each.labels) for each in examples])

    def labels(self) -> list[list[Any]]:
        """Numbered classes are integers, as `read_svmlight` and `read_table` return them."""
        Y = [item.labels for item in self.items]
        if self.reader.format in ("svmlight", "table") and (integers := as_integers(chain.from_iterable(Y))):
            return [[integers[label] for label in y] for y in Y]
        return Y

    @contextlib.contextmanager
    def located(self) -> Iterator[None]:
        """An estimator numbers the examples, but the user knows them by file and line."""
        try:
            yield
        except ValueError as error:
            if isinstance(error, FormatError) or not (place := _PLACE.match(str(error))):
                raise
            item, token = self.items[int(place[1])], place[2] and not self.reader.flat
            within = f"at token {int(place[2]) + 1} of this sequence, " if token else ""
            raise FormatError(item.path, item.line, within + str(error)[place.end() :]) from None


def open_file(path: str, args: argparse.Namespace, flat: bool, labelled: bool | None, layouts: Layouts) -> Reader:
    given = {name: getattr(args, name, None) for name in READING}
    return open_data(path, encoding=args.encoding, flat=flat, labelled=labelled, layouts=layouts, **given)


def read_training_set(args: argparse.Namespace, flat: bool, labelled: bool = True) -> Examples:
    """Later files are laid out as the first is. Only an SVM-light file can add features."""
    first = open_file(args.files[0], args, flat, labelled, {})
    examples = Examples.of(first, first)
    for path in args.files[1:]:
        layout = {} if isinstance(first, SvmlightReader) else first.layout
        reader = open_file(path, args, flat, labelled, {first.format: layout})
        examples.items += Examples.of(reader, reader).items
        if isinstance(first, SvmlightReader) and isinstance(reader, SvmlightReader):
            first.n_features = max(first.n_features, reader.n_features)
    if not examples.items:
        raise FormatError(args.files[0], None, "it has no examples")
    return examples


def featurised(function: Callable[[Any], Any], item: Item) -> Any:
    try:
        return function(item.inputs)
    except ValueError as error:
        raise FormatError(item.path, item.line, str(error)) from None


def batches(reader: Reader, n_positions: int) -> Iterator[Sequence[Example]]:
    batch, size = [], 0
    for example in reader:
        batch.append(example)
        if (size := size + len(example.inputs)) >= n_positions:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
