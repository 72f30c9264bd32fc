"""From files to the inputs of a tagger, a classifier or a one-class model, by its spec."""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from structsvm.cli.flags import Flags
from structsvm.cli.models import TAGGER, InputSpec, input_encoder
from structsvm.cli.tasks.examples import COLUMN_FORMATS, FileExamples, Layouts, batches, open_file
from structsvm.cli.tasks.labels import spelled
from structsvm.estimators.base import Estimator
from structsvm.estimators.tagging import Tagger
from structsvm.features.encoder import FeatureEncoder
from structsvm.io.columns import Known
from structsvm.io.messages import FormatError
from structsvm.io.reader import Example, Reader
from structsvm.io.svmlight import SvmlightReader
from structsvm.structures.multi_label import MultiLabel

_BATCH = 4096  # tokens or rows
_WHICH_COLUMNS = "give --label-column or --input-columns"


@dataclass
class Inputs:
    spec: InputSpec
    layouts: Layouts
    #: Whether the model is a tagger that makes its features from columns.
    of_words: bool = False
    #: The features of a fitted model of single examples.
    features: FeatureEncoder | None = None

    @classmethod
    def for_training(cls, spec: InputSpec, of_words: bool = False) -> Self:
        return cls(spec, _training_layouts(spec), of_words)

    @classmethod
    def for_model(cls, model: Estimator, spec: InputSpec, of_words: bool = False) -> Self:
        layouts = _layouts_from_python(model) if spec.format is None else _training_layouts(spec)
        if isinstance(model, Tagger) and "conll" in layouts:
            known = Known(set(map(spelled, model.labels_)), any(" " in word for word in model.vocabulary_ or ()))
            layouts = {**layouts, "conll": {**layouts["conll"], "known": known}}
        return cls(spec, layouts, of_words, None if spec.kind == TAGGER else input_encoder(model))

    def X(self, examples: FileExamples) -> Any:
        """Return the examples as an estimator takes them."""
        stack = examples.reader.stack
        if self.spec.kind == TAGGER:
            return [stack(item.inputs) for item in examples.items]
        rows = stack([item.inputs[0] for item in examples.items])
        if self.spec.encoder is not None:
            return self.spec.encoder.encode([rows]).matrix
        if isinstance(rows, list) and self.features is not None and self.features.vocabulary is None:
            cause = "the model was trained on numeric features, but these examples have text or named ones"
            raise FormatError(examples.reader.path, None, f"{cause}; {_WHICH_COLUMNS}")
        return rows

    def read(self, path: str, args: Flags, labelled: bool | None = True) -> FileExamples:
        return self.examples_of(self.open(path, args, labelled))

    def examples_of(self, reader: Reader) -> FileExamples:
        examples = FileExamples.of(reader, reader)
        if not examples.items:
            raise FormatError(reader.path, None, "it has no examples")
        return examples

    def read_dev(self, args: Flags, labelled: bool = True) -> FileExamples | None:
        return None if args.dev is None else self.read(args.dev, args, labelled)

    def read_more(self, args: Flags) -> FileExamples:
        """Read more examples for a fitted model to train on."""
        files = [self.read(path, args) for path in args.files]
        for each in files:
            _check_no_new_index(each.reader)
        return FileExamples(files[0].reader, [item for each in files for item in each.items])

    def check_width(self, examples: FileExamples) -> None:
        """Refuse a table of another width, in the words of the command line."""
        if self.features is None:
            return
        with examples.located():
            X = self.X(FileExamples(examples.reader, examples.items[:100]))
        if isinstance(X, np.ndarray) and X.shape[1] != self.features.n_inputs:
            cause = f"it has {X.shape[1]} columns of inputs, but the model takes {self.features.n_inputs}"
            raise FormatError(examples.reader.path, None, f"{cause}; {_WHICH_COLUMNS}")

    def write_labelled(
        self, args: Flags, label: Callable[[FileExamples], list[list[str]]], reader: Reader | None = None
    ) -> None:
        """Print the file of `predict` in its own format, with a label for each position of each example."""
        reader = reader or self.open_to_predict(args)
        for batch, examples in self._batches(reader):
            sys.stdout.write("".join(map(reader.render, batch, label(examples))))
            sys.stdout.flush()
        sys.stdout.write(reader.tail)

    def write_each(self, texts: Callable[[FileExamples], Iterator[str]], reader: Reader) -> None:
        """Print a text in place of each example of the file of `predict`."""
        for _, examples in self._batches(reader):
            with examples.located():
                sys.stdout.writelines(texts(examples))
            sys.stdout.flush()

    def _batches(self, reader: Reader) -> Iterator[tuple[Sequence[Example], FileExamples]]:
        for index, batch in enumerate(batches(reader, _BATCH)):
            examples = FileExamples.of(reader, batch)
            if index == 0:
                self.check_width(examples)
            yield batch, examples

    def open_to_predict(self, args: Flags) -> Reader:
        """With no layout from training, only the user can say that a column is no input."""
        may_have_labels = self.spec.format is None and args.label_column is not None
        return self.open(args.file, args, None if may_have_labels else False)

    def open(self, path: str, args: Flags, labelled: bool | None) -> Reader:
        reader = open_file(path, args, self.spec.kind != TAGGER, labelled, self.layouts)
        if reader.format in COLUMN_FORMATS and not self.of_words:
            cause = "it has columns, but the model takes features: give --features FILE.py:FUNCTION"
            raise FormatError(path, None, cause)
        if reader.format not in COLUMN_FORMATS and self.of_words:
            cause = f"it is read as {reader.format}, but the features are made from CoNLL columns"
            raise FormatError(path, None, cause)
        needed = self.layouts.get("conll", {}).get("n_inputs")
        if reader.format == "conllu" and needed:
            found = len(reader.layout["input_columns"])
            if found != needed:
                raise FormatError(path, None, f"the model takes {needed} columns, not {found}: give --input-columns")
        return reader


def _check_no_new_index(reader: Reader) -> None:
    if isinstance(reader, SvmlightReader) and reader.largest_ignored:
        cause = f"it has the index {reader.largest_ignored}, but the model's numbered features cannot grow"
        raise FormatError(reader.path, None, f"{cause}: train afresh")


def _training_layouts(spec: InputSpec) -> Layouts:
    """A tagger of columns can read either format of columns."""
    layouts = {str(spec.format): spec.layout}
    if spec.format == "conll":
        layouts["conllu"] = {}
    elif spec.format == "jsonl":
        layouts |= {"conll": {"n_inputs": 1, "numbered": False, "layers": spec.layout.get("layers")}, "conllu": {}}
    elif spec.format == "conllu":
        layouts["conll"] = {"n_inputs": len(spec.layout.get("input_columns") or ()), "numbered": False}
    return layouts


def _layouts_from_python(model: Estimator) -> Layouts:
    """Of a model that was saved from Python, only the width and perhaps the names of its inputs are known."""
    layouts: dict[str, dict[str, object]] = {"crfsuite": {}, "svmlight": {}, "table": {}, "conll": {}, "conllu": {}}
    encoder = input_encoder(model)
    if encoder is not None and encoder.vocabulary is None:
        n_labels = model.structure_.n_labels_ if isinstance(model.structure_, MultiLabel) else None
        layouts["svmlight"] = {"n_features": encoder.n_inputs, "n_labels": n_labels}
    if hasattr(model, "feature_names_in_"):
        names = list(model.feature_names_in_)
        layouts["table"] = {"input_columns": names, "number_columns": names}
        del model.feature_names_in_  # the reader finds the columns by name, and gives the model plain arrays
    return layouts
