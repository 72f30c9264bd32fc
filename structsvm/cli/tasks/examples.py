"""The examples of a command's files, each with its place, so that a later fault can name its line."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

from structsvm.cli.flags import Flags
from structsvm.cli.options import READING
from structsvm.errors import ExampleError
from structsvm.escaping import visible
from structsvm.io.collector import collector_paused
from structsvm.io.conllu import ConlluReader
from structsvm.io.data import open_data
from structsvm.io.dependencies import Dependencies, sentence_of
from structsvm.io.messages import ENCODINGS, FormatError
from structsvm.io.reader import Example, Reader
from structsvm.io.svmlight import SparseRow, SvmlightReader
from structsvm.io.table import as_integers
from structsvm.training.progress import note

Layouts = Mapping[str, Mapping[str, Any]]

#: The formats whose tokens are columns, from which features have yet to be made.
COLUMN_FORMATS = ("conll", "conllu", "jsonl")

_N_TOKENS_SHOWN = 5
_N_COLUMNS_SHOWN = 8


class Item(NamedTuple):
    path: str
    line: int
    inputs: list[Any]
    labels: Any
    weight: float = 1.0


@dataclass
class FileExamples:
    reader: Reader
    items: list[Item]

    @classmethod
    def of(cls, reader: Reader, examples: Iterable[Example]) -> "FileExamples":
        path = str(reader.path)
        with collector_paused():
            return cls(reader, [Item(path, each.line, each.inputs, each.labels, each.weight) for each in examples])

    def labels(self, unknown: str | None = None, like: Iterable[object] | None = None) -> list[list[Any]]:
        """Numbered classes are integers, as the readers return them, unless those that they are `like` are text."""
        Y = [item.labels for item in self.items]
        as_text = like is not None and all(isinstance(label, str) for label in like)
        if as_text or self.reader.format not in ("svmlight", "table"):
            return Y
        known = (label for label in chain.from_iterable(Y) if label != unknown)
        if like is not None:  # the model's numbers stay numbers beside any new name
            known = (label for label in known if as_integers([label]))
        integers = as_integers(known)
        if not integers:
            return Y
        return [[integers.get(label, label) for label in y] for y in Y]

    def weights(self) -> list[float] | None:
        weights = [item.weight for item in self.items]
        return None if set(weights) == {1.0} else weights

    def weighted(self, X: Iterable[object], Y: Iterable[object]) -> list[tuple[object, object, float]]:
        """Return the examples as a cluster takes them."""
        return [(x, y, item.weight) for x, y, item in zip(X, Y, self.items)]

    def content(self) -> Iterator[object]:
        """Yield values whose `repr` tells these examples from others, wherever their files are."""
        return ((item.inputs, item.labels) for item in self.items)

    @contextlib.contextmanager
    def located(self) -> Iterator[None]:
        """An estimator numbers the examples, but the user knows them by file and line."""
        try:
            yield
        except ExampleError as error:
            item = self.items[error.example]
            cause = "it" + error.cause if error.cause.startswith(" ") else error.cause
            if error.position is not None and not self.reader.flat:
                cause = f"at token {error.position + 1} of this sequence, {cause}"
            raise FormatError(item.path, item.line, cause) from None

    def description(self) -> str:
        """Say how the file was read. This is the guard against a quirk that no reader foresees."""
        first = self.items[0]
        name = "standard input" if first.path == "-" else first.path
        facts = [f"Read {name} as {self.reader.format}, in {ENCODINGS[first.path]}", *self._roles()]
        tokens = [_brief(x) for x in first.inputs[:_N_TOKENS_SHOWN]]
        if self.reader.layout.get("layers") and self.reader.format == "jsonl":
            facts.append("its entities nest")
        elif self.reader.layout.get("layers"):
            facts.append(f"the last {self.reader.layout['layers']} columns are layers of spans")
        elif first.labels:
            tokens = [f"{token} -> {label}" for token, label in zip(tokens, first.labels)]
        if len(first.inputs) > _N_TOKENS_SHOWN:
            tokens.append("...")
        return visible(f"{'; '.join(facts)}. Line {first.line} on: {' | '.join(tokens)}")

    def _roles(self) -> Iterator[str]:
        inputs, label = self.reader.roles()
        subject = "the input"
        if self.reader.format == "jsonl":
            yield f"the answers are under {label}"
            return
        if self.reader.format in COLUMN_FORMATS:
            word, *inputs = inputs
            subject = "the other input"
            yield f"the word is column {word}"
        if len(inputs) == 1:
            yield f"{subject} is column {inputs[0]}"
        elif inputs:
            n_more = len(inputs) - _N_COLUMNS_SHOWN
            more = f" and {n_more:,} more" if n_more > 0 else ""
            yield f"{subject}s are columns {', '.join(inputs[:_N_COLUMNS_SHOWN])}{more}"
        if self.items[0].labels and not self.reader.layout.get("layers"):
            yield "the label starts each line" if label is None else f"the label is column {label}"


def open_file(path: str, args: Flags, flat: bool, labelled: bool | None, layouts: Layouts) -> Reader:
    given = {name: vars(args).get(name) for name in READING} | {"lines": vars(args).get("lines") or None}
    return open_data(path, encoding=args.encoding, flat=flat, labelled=labelled, layouts=layouts, **given)


def read_training_set(
    args: Flags, flat: bool, labelled: bool = True, written: list[Dependencies] | None = None
) -> FileExamples:
    """Later files are laid out as the first is. Only an SVM-light file can add features.

    `written` collects the sentences of CoNLL-U, with their tokens.
    """
    first = open_file(args.files[0], args, flat, labelled, {})
    examples = FileExamples.of(first, _noted(first, written))
    for path in args.files[1:]:
        layout = {} if isinstance(first, SvmlightReader) else first.layout
        reader = open_file(path, args, flat, labelled, {first.format: layout})
        examples.items += FileExamples.of(reader, _noted(reader, written)).items
        if isinstance(first, SvmlightReader) and isinstance(reader, SvmlightReader):
            first.n_features = max(first.n_features, reader.n_features)
            first.multi_label |= reader.multi_label
        if reader.layout.get("layers") and not first.layout.get("layers"):
            raise FormatError(path, None, f"its entities nest, and those of {args.files[0]} do not: name it first")
    if not examples.items:
        raise FormatError(args.files[0], None, "it has no examples")
    if isinstance(first, SvmlightReader) and flat and labelled:
        examples.items = first.without_unlabelled(examples.items, args.zero_is_label)
    if not args.quiet:
        note(examples.description())
    return examples


def _noted(reader: Reader, written: list[Dependencies] | None) -> Iterator[Example]:
    for example in reader:
        if written is not None and isinstance(reader, ConlluReader):
            sentence = sentence_of(reader.path, reader.column_names, *example.source)
            if "form" in reader.column_names:
                written.append(Dependencies(sentence.words, text=sentence.text, tokens=sentence.tokens))
        yield example


def _brief(inputs: Iterable[object]) -> str:
    if isinstance(inputs, SparseRow):
        parts = [f"{index}:{value}" for index, value in zip(*inputs)]
    elif isinstance(inputs, dict):
        parts = [f"{name}:{value}" for name, value in inputs.items()]
    else:
        parts = list(map(str, inputs))
    text = " ".join([*parts[:4], "..."] if len(parts) > 4 else parts)
    return text if len(text) <= 60 else text[:60] + "..."


def batches(reader: Reader, n_positions: int) -> Iterator[Sequence[Example]]:
    batch: list[Example] = []
    size = 0
    for example in reader:
        batch.append(example)
        size += len(example.inputs)
        if size >= n_positions:
            yield batch
            batch = []
            size = 0
    if batch:
        yield batch
