"""From files to the inputs of a tagger, a classifier or a one-class model, by its spec."""

import argparse
from typing import Any

import numpy as np

from structsvm.cli.tasks.examples import COLUMN_FORMATS, Examples, Layouts, open_file
from structsvm.io.messages import FormatError
from structsvm.io.reader import Reader
from structsvm.persistence.input_spec import TAGGER, InputSpec


class Inputs:
    """`of_words` says that the model is a tagger that makes its features from columns."""

    def __init__(self, spec: InputSpec, of_words: bool = False, layouts: Layouts | None = None) -> None:
        self.spec, self.of_words = spec, of_words
        self._layouts = _training_layouts(spec) if layouts is None else layouts

    @classmethod
    def for_model(cls, model: Any, spec: InputSpec, of_words: bool = False) -> "Inputs":
        """Of a model that was saved from Python, only the width and perhaps the names of its inputs are known."""
        if spec.format is not None:
            return cls(spec, of_words)
        encoder, names = model.structure_.feature_encoders_[0], vars(model).pop("feature_names_in_", None)
        layouts: dict[str, dict[str, Any]] = {"crfsuite": {}, "svmlight": {}, "table": {}, "conll": {}, "conllu": {}}
        if encoder.vocabulary is None:
            layouts["svmlight"] = {
                "n_features": encoder.n_inputs,
                "n_labels": getattr(model.structure_, "n_labels_", None),
            }
        if names is not None:
            layouts["table"] = {"input_columns": list(names), "number_columns": list(names)}
        return cls(spec, of_words, layouts)

    def open(self, path: str, args: argparse.Namespace, labelled: bool | None) -> Reader:
        reader = open_file(path, args, self.spec.kind != TAGGER, labelled, self._layouts)
        if reader.format in COLUMN_FORMATS and not self.of_words:
            raise FormatError(
                path, None, "it has columns, but the model takes features: give --features FILE.py:FUNCTION"
            )
        if reader.format not in COLUMN_FORMATS and self.of_words:
            raise FormatError(
                path, None, f"it is read as {reader.format}, but the features are made from CoNLL columns"
            )
        if reader.format == "conllu" and (needed := self._layouts.get("conll", {}).get("n_inputs")):
            found = len(reader.layout["input_columns"])
            if found != needed:
                raise FormatError(path, None, f"the model takes {needed} columns, not {found}: give --input-columns")
        return reader

    def read(self, path: str, args: argparse.Namespace, labelled: bool | None = True) -> Examples:
        reader = self.open(path, args, labelled)
        if not (examples := Examples.of(reader, reader)).items:
            raise FormatError(path, None, "it has no examples")
        return examples

    def read_all(self, paths: list[str], args: argparse.Namespace) -> Examples:
        """Read more examples to train on."""
        first, *others = (self.read(path, args) for path in paths)
        for reader in (each.reader for each in (first, *others)):
            if index := getattr(reader, "largest_ignored", 0):
                cause = f"it has the index {index}, but the model's numbered features cannot grow: train afresh"
                raise FormatError(reader.path, None, cause)
        return Examples(first.reader, [item for each in (first, *others) for item in each.items])

    def X(self, examples: Examples) -> Any:
        """Return the examples as an estimator takes them."""
        reader, items = examples.reader, examples.items
        if self.spec.kind == TAGGER:
            return [reader.stack(item.inputs) for item in items]
        rows = reader.stack([item.inputs[0] for item in items])
        return rows if self.spec.encoder is None else self.spec.encoder.encode([rows]).matrix

    def check(self, model: Any, examples: Examples) -> None:
        """Refuse a table of another width, in the words of the command line."""
        encoder, path = model.structure_.feature_encoders_[0], examples.reader.path
        X = self.X(Examples(examples.reader, examples.items[:100]))
        if self.spec.kind != TAGGER and isinstance(X, np.ndarray) and X.shape[1] != encoder.n_inputs:
            cause = f"it has {X.shape[1]} columns of inputs, but the model takes {encoder.n_inputs}"
            raise FormatError(path, None, f"{cause}; give --label-column or --input-columns")


def _training_layouts(spec: InputSpec) -> Layouts:
    """A tagger of columns can read either format of columns."""
    layouts = {str(spec.format): spec.layout}
    if spec.format == "conll":
        layouts["conllu"] = {}
    elif spec.format == "conllu":
        layouts["conll"] = {"n_inputs": len(spec.layout.get("input_columns") or ()), "numbered": False}
    return layouts
