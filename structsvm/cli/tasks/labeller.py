"""`predict` and `evaluate` for a tagger, a classifier or a one-class model."""

import argparse
import json
import sys
import warnings
from dataclasses import dataclass
from typing import Any

from structsvm.cli.options import refuse
from structsvm.cli.tasks import scores
from structsvm.cli.tasks.examples import Examples, batches
from structsvm.cli.tasks.input_spec import BUILT_IN, ONE_CLASS, OWN, TAGGER, InputSpec
from structsvm.cli.tasks.inputs import Features, Inputs, probe_of
from structsvm.cli.tasks.own_features import OwnFeatures
from structsvm.cli.tasks.token_features import token_features
from structsvm.io.table import as_integers
from structsvm.io.text import FormatError
from structsvm.metrics.tagging import tagging_scores

_BATCH = 4096  # tokens or rows


@dataclass
class Labeller:
    model: Any
    inputs: Inputs
    forbidden: Any = None

    def label(self, examples: Examples) -> list[list[str]]:
        """Return a label for each position of each example, as text."""
        with examples.located():
            X = self.inputs.X(examples)
            if self.inputs.spec.kind == TAGGER:
                return [list(map(_spelled, y)) for y in self.model.predict(X, forbidden=self.forbidden)]
            return [[_spelled(y)] for y in self.model.predict(X).tolist()]

    def truths(self, examples: Examples) -> list[Any]:
        """Return the file's labels, or None for each example. Where the model's are numbers, 1.0 and +1 are 1."""
        kind = self.inputs.spec.kind
        if kind != ONE_CLASS and all(isinstance(label, str) for label in self.model.structure_.labels_):
            return [item.labels for item in examples.items]
        return [item.labels and list(map(_as_number, item.labels)) for item in examples.items]

    def headline(self, examples: Examples) -> tuple[str, float]:
        """Return the name and the value of the one score to watch."""
        predicted, kind = self.label(examples), self.inputs.spec.kind
        if kind == ONE_CLASS:
            return "inliers", 100 * predicted.count(["1"]) / len(predicted)
        found = tagging_scores(self.truths(examples), predicted)
        return ("F1", found.chunks.f1) if found.chunks and kind == TAGGER else ("accuracy", found.token_accuracy)


def predict(model: Any, spec: InputSpec, args: argparse.Namespace) -> None:
    labeller = _labeller(model, spec, args)
    # With no layout from training, only the user can say that a column is no input.
    reader = labeller.inputs.open(args.file, args, None if not spec.format and args.label_column is not None else False)
    for index, batch in enumerate(batches(reader, _BATCH)):
        examples = Examples.of(reader, batch)
        if not index:
            with examples.located():
                labeller.inputs.check(model, examples)
        sys.stdout.write("".join(map(reader.render, batch, labeller.label(examples))))
        sys.stdout.flush()
    sys.stdout.write(reader.tail)


def evaluate(model: Any, spec: InputSpec, args: argparse.Namespace) -> None:
    labeller, gold, predicted = _labeller(model, spec, args), [], []
    labelled = True if spec.kind != ONE_CLASS or args.inliers or args.label_column is not None else None
    for path in args.files:
        unknown_table = labelled is None and not spec.format  # its last column must not be taken for a label
        examples = labeller.inputs.read(path, args, False if unknown_table else labelled)
        with examples.located():
            labeller.inputs.check(model, examples)
        truths = labeller.truths(examples)
        gold += _verdicts(examples, truths, args.inliers) if spec.kind == ONE_CLASS else truths
        predicted += labeller.label(examples)
    if spec.kind == TAGGER:
        result = tagging_scores(gold, predicted, strict=args.strict).as_dict()
    else:
        result = (scores.of_outliers if spec.kind == ONE_CLASS else scores.of_classes)(gold, predicted)
    if args.json:
        print(json.dumps(result, indent=2))
    else:
        scores.show(result)


def forbidden_by(args: argparse.Namespace, labels: Any) -> Any:
    if not args.forbid_pair:
        return args.forbid
    known = {_spelled(label): label for label in labels}
    return [tuple(known.get(label, label) for label in pair) for pair in args.forbid_pair]


def _labeller(model: Any, spec: InputSpec, args: argparse.Namespace) -> Labeller:
    if spec.kind != ONE_CLASS:
        refuse(args, ("inliers",), "is for a one-class model")
    if spec.kind != TAGGER:
        refuse(args, ("features", "forbid", "forbid_pair", "strict"), "is for a tagger")
        return Labeller(model, Inputs.for_model(model, spec, None))
    inputs = Inputs.for_model(model, spec, _features(model, spec, args))
    return Labeller(model, inputs, forbidden_by(args, model.structure_.labels_))


def _features(model: Any, spec: InputSpec, args: argparse.Namespace) -> Features | None:
    if spec.features == BUILT_IN:
        refuse(args, ("features",), f"does not apply: {args.model} has the built-in features")
        return token_features
    if args.features is None:
        if spec.features == OWN:
            raise ValueError(
                f"{args.model} was trained with your own features, and a model file holds no code: "
                "give the same --features FILE.py:FUNCTION again"
            )
        return None
    features = OwnFeatures.named(args.features)
    if spec.probe is not None:
        try:
            same = probe_of(spec.probe["sentence"], features, model.structure_.feature_encoders_[0]) == spec.probe
        except ValueError:
            same = False
        if not same:
            cause = "on the first training sentence, it does not give the features that it gave in training"
            warnings.warn(f"is {args.features} the right function? {cause.capitalize()}", stacklevel=1)
    return features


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
    return str(int(label)) if isinstance(label, float) and label.is_integer() else str(label)


def _as_number(label: str) -> str:
    if integers := as_integers([label]):
        return str(integers[label])
    try:
        return label if label.isdecimal() else _spelled(float(label))
    except ValueError:
        return label
