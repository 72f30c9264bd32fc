"""`predict` and `evaluate` for a tagger, a classifier or a one-class model."""

import argparse
import json
import sys
from dataclasses import dataclass
from itertools import repeat
from typing import Any

from structsvm.cli.options import refuse
from structsvm.cli.tasks import confidence, encoder, mistakes, records, scores
from structsvm.cli.tasks.examples import Examples, Item, batches
from structsvm.cli.tasks.inputs import Inputs
from structsvm.cli.tasks.own_features import own_functions
from structsvm.estimators.tagging import TaggedText, Tagger
from structsvm.io.dependencies import Dependencies
from structsvm.io.messages import FormatError
from structsvm.io.svmlight import NO_LABELS, SvmlightReader
from structsvm.io.table import as_integers
from structsvm.metrics.tagging import tagging_scores
from structsvm.persistence.input_spec import BUILT_IN, CLASSIFIER, ONE_CLASS, OWN, TAGGER, TREEBANK, InputSpec

_BATCH = 4096  # tokens or rows


@dataclass
class Labeller:
    model: Any
    inputs: Inputs
    forbidden: Any = None

    @property
    def is_multi_label(self) -> bool:
        return hasattr(self.model.structure_, "n_labels_")

    def labelled(self, examples: Examples) -> Examples:
        """Leave out the lines that SVM-light marks as unlabelled, unless the model has 0 as a class."""
        binary = self.inputs.spec.kind == CLASSIFIER and self.model.structure_.labels_ == [-1, 1]
        if binary and isinstance(reader := examples.reader, SvmlightReader):
            return Examples(reader, reader.without_unlabelled(examples.items))
        return examples

    def label(self, examples: Examples) -> list[list[str]]:
        """Return a label for each position of each example, as text."""
        with examples.located():
            X = self.inputs.X(examples)
            if self.inputs.spec.kind == TAGGER:
                return [list(map(_spelled, y)) for y in self.model.predict(X, forbidden=self.forbidden)]
            if self.is_multi_label:
                return [[_spelled(y)] for y in self.model.predict(X)]
            return [[_spelled(y)] for y in self.model.predict(X).tolist()]

    def words(self, item: Item) -> list[str]:
        """Tokens that are only features are named by their numbers."""
        return [x[0] if self.inputs.of_words else str(t) for t, x in enumerate(item.inputs, 1)]

    def truths(self, examples: Examples) -> list[Any]:
        """Return the file's labels, or None for each example. Where the model's are numbers, 1.0 and +1 are 1."""
        kind = self.inputs.spec.kind
        if kind != ONE_CLASS and (
            self.is_multi_label or all(isinstance(y, str) for y in self.model.structure_.labels_)
        ):
            return [item.labels for item in examples.items]
        return [item.labels and list(map(_as_number, item.labels)) for item in examples.items]

    def headline(self, examples: Examples) -> tuple[str, float]:
        """Return the name and the value of the one score to watch."""
        predicted, kind = self.label(examples := self.labelled(examples)), self.inputs.spec.kind
        if kind == ONE_CLASS:
            return "inliers", 100 * predicted.count(["1"]) / len(predicted)
        if self.is_multi_label:
            return "micro F1", scores.of_sets(self.truths(examples), predicted)["micro_f1"]
        truths, unknown = self.truths(examples), getattr(self.model.structure_, "unknown", None)
        found = tagging_scores(truths, predicted, unknown=unknown)
        return ("F1", found.chunks.f1) if found.chunks and kind == TAGGER else ("accuracy", found.token_accuracy)


def predict(model: Any, spec: InputSpec, args: argparse.Namespace) -> None:
    labeller = labeller_of(model, spec, args)
    if args.text:
        sentences = labeller.model._split(text := records.read_text(args))
        _write_tagged(labeller, sentences, [each.words for each in sentences], text, args)
        return
    # With no layout from training, only the user can say that a column is no input.
    reader = labeller.inputs.open(args.file, args, None if not spec.format and args.label_column is not None else False)
    for index, batch in enumerate(batches(reader, _BATCH)):
        examples = Examples.of(reader, batch)
        if not index:
            with examples.located():
                labeller.inputs.check(model, examples)
        if confidence.wanted(args) and spec.kind != TAGGER:
            with examples.located():
                confidence.write_classified(model, labeller.inputs.X(examples), _spelled, args)
        elif args.json or confidence.wanted(args):
            with examples.located():
                sentences = [Dependencies(labeller.words(item)) for item in examples.items]
                _write_tagged(labeller, sentences, labeller.inputs.X(examples), None, args)
        else:
            sys.stdout.write("".join(map(reader.render, batch, labeller.label(examples))))
        sys.stdout.flush()
    sys.stdout.write("" if args.json or confidence.wanted(args) else reader.tail)


def _write_tagged(
    labeller: Labeller, sentences: list[Dependencies], X: Any, text: str | None, args: argparse.Namespace
) -> None:
    """Without a text, offsets count in each sentence's words, joined by spaces."""
    if confidence.wanted(args):
        return confidence.write_tagged(labeller.model, sentences, X, text, _spelled, args, labeller.forbidden)
    for sentence, labels in zip(sentences, labeller.model.predict(X, forbidden=labeller.forbidden)):
        tagged = TaggedText.of(text or " ".join(sentence.words), sentence, list(map(_spelled, labels)))
        if args.json:
            entities = [each._asdict() for each in tagged.entities]
            sys.stdout.write(records.as_json(sentence, {"label": tagged.labels}, entities=entities))
        else:
            rows = zip(tagged.words, tagged.labels, tagged.offsets)
            sys.stdout.write("".join(f"{word}\t{label}\t{start}\t{end}\n" for word, label, (start, end) in rows) + "\n")


def evaluate(model: Any, spec: InputSpec, args: argparse.Namespace) -> None:
    labeller, items, gold, predicted = labeller_of(model, spec, args), [], [], []
    labelled = True if spec.kind != ONE_CLASS or args.inliers or args.label_column is not None else None
    for path in args.files:
        unknown_table = labelled is None and not spec.format  # its last column must not be taken for a label
        examples = labeller.labelled(labeller.inputs.read(path, args, False if unknown_table else labelled))
        with examples.located():
            labeller.inputs.check(model, examples)
        truths = labeller.truths(examples)
        gold += _verdicts(examples, truths, args.inliers) if spec.kind == ONE_CLASS else truths
        predicted += labeller.label(examples)
        items += examples.items
    unknown = getattr(getattr(model, "structure_", None), "unknown", None)
    if spec.kind == TAGGER:
        result = tagging_scores(gold, predicted, strict=args.strict, unknown=unknown).as_dict()
        words, vocabulary = list(map(labeller.words, items)), labeller.model.vocabulary_
        result["unknown_words"] = mistakes.on_unknown_words(words, gold, predicted, vocabulary, unknown)
        if args.errors:
            places = [{"file": item.path, "line": item.line} for item in items]
            described = map(mistakes.of_labels, places, words, gold, predicted, repeat(unknown))
            result |= mistakes.first_of(described, args.errors)
    else:
        if not (known := [pair for pair in zip(gold, predicted) if pair[0] != [unknown]]):
            raise ValueError("every label is unknown, so there is nothing to score")
        of_kind = scores.of_sets if labeller.is_multi_label else scores.of_classes
        result = (scores.of_outliers if spec.kind == ONE_CLASS else of_kind)(*map(list, zip(*known)))
    if args.json:
        print(json.dumps(result, indent=2))
    else:
        mistakes.show(result)
        scores.show(result)
        mistakes.show_unknown_words(result)


def forbidden_by(args: argparse.Namespace, labels: Any) -> Any:
    if not args.forbid_pair:
        return args.forbid
    known = {_spelled(label): label for label in labels}
    return [tuple(known.get(label, label) for label in pair) for pair in args.forbid_pair]


def labeller_of(model: Any, spec: InputSpec, args: argparse.Namespace) -> Labeller:
    if spec.kind != ONE_CLASS:
        refuse(args, ("inliers",), "is for a one-class model")
    if spec.kind != TAGGER:
        refuse(args, ("features", "extra_features", "forbid", "forbid_pair", "strict"), "is for a tagger")
        refuse(args, ("errors",), "is for a tagger or a parser")
        return Labeller(model, Inputs.for_model(model, spec))
    if spec.features in (BUILT_IN, TREEBANK):
        refuse(args, ("features",), f"does not apply: {args.model} has the built-in features")
    features, extra = own_functions(args)
    if extra and not spec.n_extra:
        raise ValueError(f"--extra-features does not apply: {args.model} was trained with none")
    if (spec.features == OWN and features is None) or len(extra) != spec.n_extra:
        flags = ["--features"] * (spec.features == OWN) + ["--extra-features"] * spec.n_extra
        raise ValueError(
            f"{args.model} was trained with your own features, and a model file holds no code: "
            f"give the same {' '.join(f'{flag} FILE.py:FUNCTION' for flag in flags)} again"
        )
    tagger = encoder.locate(Tagger._of(model, spec, features, extra), args)
    inputs = Inputs.for_model(model, spec, of_words=tagger.features != "given")
    return Labeller(tagger, inputs, forbidden_by(args, tagger.labels_))


def _verdicts(examples: Examples, truths: list[Any], inliers: list[str] | None) -> list[Any]:
    if inliers is not None:
        normal = set(map(_as_number, inliers))
        return [["1" if label in normal else "-1"] for (label,) in truths]
    for item, truth in zip(examples.items, truths):
        if truth not in (None, ["1"], ["-1"]):
            cause = f"the label {truth[0]!r} is neither 1 nor -1; name the normal labels with --inliers"
            raise FormatError(item.path, item.line, cause)
    return truths


def _spelled(label: Any) -> str:
    if getattr(label, "ndim", 0):
        return ",".join(map(str, label.nonzero()[0])) or NO_LABELS
    return str(int(label)) if isinstance(label, float) and label.is_integer() else str(label)


def _as_number(label: str) -> str:
    if integers := as_integers([label]):
        return str(integers[label])
    try:
        return label if label.isdecimal() else _spelled(float(label))
    except ValueError:
        return label
