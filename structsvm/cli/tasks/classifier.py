"""The commands for a classifier, which gives each example one label or a set of them."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from structsvm import MulticlassSVM, OutputCodeSVM, StructuredSVM
from structsvm.arrays import Array
from structsvm.cli.flags import Flags
from structsvm.cli.models import CLASSIFIER, InputSpec
from structsvm.cli.tasks import flat, scores, training
from structsvm.cli.tasks.examples import FileExamples, read_training_set
from structsvm.cli.tasks.inputs import Inputs
from structsvm.cli.tasks.labels import spelled, true_labels
from structsvm.core.examples import inputs_of
from structsvm.io.blocks import as_field
from structsvm.io.svmlight import SvmlightReader
from structsvm.metrics import tagging_scores
from structsvm.metrics.classes import class_report, multi_label_report
from structsvm.structures import Multiclass, MultiLabel

Classifier = MulticlassSVM | OutputCodeSVM | StructuredSVM

_MOST_JOINED = 12  # labels, up to which inference on the full graph is exact
_OF_LABELS = ("class_weight", "unknown", "hidden_states")
_OF_CODES = ("decoding", "n_tasks", "joint")


class _Start(NamedTuple):
    """A model to train, and its training set."""

    model: Classifier
    inputs: Inputs
    examples: FileExamples
    X: Any
    Y: Array


def train(args: Flags) -> None:
    settings = training.solver_settings(args)
    model, inputs, examples, X, Y = _afresh(args) if args.earlier is None else _from_earlier(args.earlier, args)

    def for_calibration(model: Classifier, dev: FileExamples) -> tuple[object, Array]:
        dev = _labelled(model, dev, args)
        return inputs.X(dev), _targets(model, dev, args)

    job = training.Job(
        model=model.set_params(**settings),
        spec=inputs.spec,
        X=X,
        Y=Y,
        sample_weight=examples.weights(),
        content=examples.content(),
        shipment=lambda: examples.weighted(_rows(X), Y.tolist()),
        dev=inputs.read_dev(args),
        score=lambda model, dev: _held_out_score(model, inputs, _labelled(model, dev, args)),
        for_calibration=for_calibration,
    )
    with examples.located():
        model = training.train(job, args)
    training.save(model, inputs.spec, args)


def _afresh(args: Flags) -> _Start:
    if args.code is None:
        args.refuse(*_OF_CODES, because="needs --code")
    else:
        args.refuse("unknown", "hidden_states", because="does not go with --code")
    examples = read_training_set(args, flat=True)
    if isinstance(examples.reader, SvmlightReader) and examples.reader.multi_label:
        return _multi_label(examples, examples.reader, args)
    args.refuse("edges", because="is for a multi-label file")
    inputs, X = flat.training_inputs(CLASSIFIER, examples, args, needs_matrix=args.code is not None)
    y = _classes(examples, args)
    classes = set(y.tolist()) - {args.unknown}
    weights = training.class_weight(args, classes)
    if len(classes) == 1:
        raise ValueError(f"every label is {min(classes)!r}: give another --label-column, or use train one-class")
    _check_few_labels(classes, len(y), args)
    training.announce(args, f"Training on {len(y):,} examples of {len(classes):,} classes")
    model = _multiclass_model(args, has_named_features=isinstance(X, list))
    return _Start(model.set_params(**weights), inputs, examples, X, y)


def _multiclass_model(args: Flags, has_named_features: bool) -> Classifier:
    intercept = not args.no_intercept
    if args.code is not None:
        return OutputCodeSVM(fit_intercept=intercept, **args.given("code", *_OF_CODES))
    if has_named_features or args.unknown is not None:
        return StructuredSVM(Multiclass(fit_intercept=intercept, **args.given(*flat.NAMED, "unknown", "hidden_states")))
    return MulticlassSVM(fit_intercept=intercept, **args.given("hidden_states"))


def _multi_label(examples: FileExamples, reader: SvmlightReader, args: Flags) -> _Start:
    args.refuse("code", *_OF_LABELS, because="is not for a multi-label file")
    Y = reader.targets([item.labels[0] for item in examples.items])
    inputs, X = flat.training_inputs(CLASSIFIER, examples, args, needs_matrix=False)
    edges = args.edges or ("full" if Y.shape[1] <= _MOST_JOINED else "tree")
    training.announce(args, f"Training on {len(Y):,} examples with sets of {Y.shape[1]:,} labels, and {edges} edges")
    structure = MultiLabel(None if edges == "none" else edges, fit_intercept=not args.no_intercept)
    return _Start(StructuredSVM(structure), inputs, examples, X, Y)


def _from_earlier(path: str, args: Flags) -> _Start:
    model, spec = training.earlier_model(path, CLASSIFIER, args, fixed=("code", *_OF_CODES, "edges", "unknown"))
    inputs = Inputs.for_model(model, spec)
    examples = _labelled(model, inputs.read_more(args), args)
    training.announce(args, f"Training on {len(examples.items):,} more examples")
    Y = _targets(model, examples, args)
    if Y.dtype.kind == "U" and not all(isinstance(label, str) for label in model.structure_.labels_):
        raise ValueError(f"the classes of {path} are numbers, so a new one must be a number too")
    _check_few_labels(set(Y.ravel().tolist()).difference(model.structure_.labels_), len(Y), args)
    model.set_params(**training.class_weight(args, Y.ravel().tolist()))
    return _Start(model, inputs, examples, inputs.X(examples), Y)


def _check_few_labels(labels: Collection[object], n_examples: int, args: Flags) -> None:
    if len(labels) > max(20, n_examples / 2) and not args.many_labels:
        cause = f"there are {len(labels):,} labels in {n_examples:,} examples, so --label-column is probably wrong"
        raise ValueError(f"{cause}; if it is right, give --many-labels")


def _classes(examples: FileExamples, args: Flags, like: list[object] | None = None) -> Array:
    labels = [label for (label,) in examples.labels(args.unknown, like)]
    return np.array(labels, object if args.unknown in labels else None)


def _targets(model: Classifier, examples: FileExamples, args: Flags) -> Array:
    """Return a file's labels as a fitted model takes them."""
    if isinstance(examples.reader, SvmlightReader) and _is_multi_label(model):
        return examples.reader.targets([item.labels[0] for item in examples.items])
    return _classes(examples, args, like=model.structure_.labels_)


def _rows(X: Any) -> Any:
    return [X[row : row + 1] for row in range(X.shape[0])] if sparse.issparse(X) else X


def _held_out_score(model: Classifier, inputs: Inputs, dev: FileExamples) -> training.Score:
    predicted = flat.predicted_labels(model, inputs, dev)
    gold = _gold(model, dev)
    if _is_multi_label(model):
        return training.Score("micro F1", multi_label_report(gold, predicted)["micro_f1"])
    as_sequences = tagging_scores(zip(gold), zip(predicted), unknown=model.structure_.unknown)  # of one label each
    return training.Score("accuracy", as_sequences.token_accuracy)


def predict(model: Classifier, spec: InputSpec, args: Flags) -> None:
    inputs = Inputs.for_model(model, spec)
    if args.wants_probabilities:
        reader = inputs.open_to_predict(args)
        inputs.write_each(lambda examples: _ranked_lines(model, inputs.X(examples), args.k_best or 1), reader)
    else:
        flat.write_labelled(model, inputs, args)


def _ranked_lines(model: Classifier, X: Any, k: int) -> Iterator[str]:
    """Yield a line for each example, with its likeliest labels, each followed by its probability."""
    for x in inputs_of(X):
        ranked = model.k_best(x, k, probabilities=True)
        yield "\t".join(f"{as_field(spelled(label))}\t{probability:.4f}" for label, probability in ranked) + "\n"


def evaluate(model: Classifier, spec: InputSpec, args: Flags) -> None:
    inputs = Inputs.for_model(model, spec)
    pairs: list[tuple[str, str]] = []
    for path in args.files:
        examples = _labelled(model, inputs.read(path, args), args)
        inputs.check_width(examples)
        pairs += zip(_gold(model, examples), flat.predicted_labels(model, inputs, examples))
    known = [(truth, guess) for truth, guess in pairs if truth != model.structure_.unknown]
    if not known:
        raise ValueError("every label is unknown, so there is nothing to score")
    score = multi_label_report if _is_multi_label(model) else class_report
    gold, predicted = zip(*known)
    scores.write(score(gold, predicted), args)


def _is_multi_label(model: Classifier) -> bool:
    return isinstance(model.structure_, MultiLabel)


def _labelled(model: Classifier, examples: FileExamples, args: Flags) -> FileExamples:
    """Leave out the lines that SVM-light marks as unlabelled, unless the model has 0 as a class."""
    reader = examples.reader
    if isinstance(reader, SvmlightReader) and model.structure_.labels_ == [-1, 1]:
        return FileExamples(reader, reader.without_unlabelled(examples.items, args.zero_is_label, ("-1", "1")))
    return examples


def _gold(model: Classifier, examples: FileExamples) -> list[str]:
    if _is_multi_label(model):
        return [item.labels[0] for item in examples.items]
    return [label for (label,) in true_labels(examples, model.structure_.labels_)]
