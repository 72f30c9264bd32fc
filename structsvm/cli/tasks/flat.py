"""What classifiers and one-class models share: their examples are single rows."""

from typing import Any

from structsvm.cli.flags import Flags
from structsvm.cli.models import InputSpec
from structsvm.cli.tasks.examples import FileExamples
from structsvm.cli.tasks.inputs import Inputs
from structsvm.cli.tasks.labels import spelled
from structsvm.estimators.base import Estimator
from structsvm.features.encoder import FeatureEncoder, Features

#: The options for named features.
NAMED = ("min_count", "n_buckets")


def training_inputs(kind: str, examples: FileExamples, args: Flags, needs_matrix: bool) -> tuple[Inputs, Any]:
    """Return the way to read later files, and X. That is a list if the features are named and no matrix is needed."""
    inputs = Inputs.for_training(InputSpec(kind, examples.reader.format, examples.reader.layout))
    X = inputs.X(examples)
    if not isinstance(X, list):
        args.refuse(*NAMED, because="is for named features, but these are all numeric")
    elif needs_matrix:
        inputs.spec.encoder, rows = FeatureEncoder.learn([X], Features(**args.given(*NAMED)))
        X = rows.matrix
    return inputs, X


def predicted_labels(model: Estimator, inputs: Inputs, examples: FileExamples) -> list[str]:
    with examples.located():
        found = model.predict(inputs.X(examples))
    has_label_rows = isinstance(found, list) or found.ndim == 2
    return list(map(spelled, found if has_label_rows else found.tolist()))


def write_labelled(model: Estimator, inputs: Inputs, args: Flags) -> None:
    inputs.write_labelled(args, lambda examples: [[label] for label in predicted_labels(model, inputs, examples)])
