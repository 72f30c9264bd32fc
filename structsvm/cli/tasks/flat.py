"""`train classifier` and `train one-class`: models of single examples."""

import argparse
import warnings
from typing import Any

import numpy as np
from scipy import sparse

from structsvm.cli.options import refuse
from structsvm.cli.tasks import training
from structsvm.cli.tasks.examples import Examples, read_training_set
from structsvm.cli.tasks.inputs import Inputs
from structsvm.cli.tasks.labeller import Labeller
from structsvm.estimators.multiclass import MulticlassSVM
from structsvm.estimators.one_class import EnclosingBall, OneClassSVM
from structsvm.estimators.output_code import OutputCodeSVM
from structsvm.estimators.structured import StructuredSVM
from structsvm.features.encoder import FeatureEncoder, Features
from structsvm.io.svmlight import SvmlightReader
from structsvm.persistence.input_spec import CLASSIFIER, ONE_CLASS, InputSpec
from structsvm.structures.multi_label import MultiLabel
from structsvm.structures.multiclass import Multiclass

_MOST_JOINED = 12  # labels, up to which inference on the full graph is exact
_OF_LABELS = ("class_weight", "unknown", "hidden_states")
_NAMED = ("min_count", "n_buckets")


def classifier(args: argparse.Namespace) -> None:
    settings, intercept = training.solver_settings(args), not args.no_intercept
    if args.earlier is not None:
        return _from_earlier(settings, args)
    if args.code is None:
        refuse(args, ("decoding", "n_tasks", "joint"), "needs --code")
    else:
        refuse(args, ("l1", *_OF_LABELS), "does not go with --code")
    examples = read_training_set(args, flat=True)
    if isinstance(examples.reader, SvmlightReader) and examples.reader.multi_label:
        return _multi_label(examples, examples.reader, settings, args)
    refuse(args, ("edges",), "is for a multi-label file")
    inputs, X = _inputs(CLASSIFIER, examples, args, needs_matrix=args.code is not None)
    y = _classes(examples, args)
    settings |= training.class_weight(args, classes := set(y.tolist()) - {args.unknown})
    if (n_classes := len(classes)) == 1:
        raise ValueError(f"every label is {min(classes)!r}: give another --label-column, or use train one-class")
    if n_classes > max(20, len(y) / 2):
        warnings.warn(f"there are {n_classes:,} labels in {len(y):,} examples; is --label-column right?", stacklevel=1)
    training.announce(args, f"Training on {len(y):,} examples of {n_classes:,} classes")
    model: Any
    if args.code is not None:
        code = training.given(args, "code", "decoding", "n_tasks", "joint")
        model = OutputCodeSVM(fit_intercept=intercept, **code, **settings)
    elif isinstance(X, list) or args.unknown is not None:
        options = training.given(args, *_NAMED, "unknown", "hidden_states")
        model = StructuredSVM(Multiclass(fit_intercept=intercept, **options), **settings)
    else:
        model = MulticlassSVM(fit_intercept=intercept, **settings, **training.given(args, "hidden_states"))
    _train(model, (X, y), examples, inputs, args)


def _from_earlier(settings: dict[str, Any], args: argparse.Namespace) -> None:
    model, spec = training.earlier_model(args, CLASSIFIER, "code", "decoding", "n_tasks", "joint", "edges", "unknown")
    labeller = Labeller(model, inputs := Inputs.for_model(model, spec))
    examples = labeller.labelled(inputs.read_all(args.files, args))
    training.announce(args, f"Training on {len(examples.items):,} more examples")
    y = _targets(model, examples, args)
    if y.dtype.kind == "U" and not all(isinstance(label, str) for label in model.structure_.labels_):
        raise ValueError(f"the classes of {args.earlier} are numbers, so a new one must be a number too")
    model.set_params(**settings | training.class_weight(args, y.ravel().tolist()))
    _train(model, (inputs.X(examples), y), examples, inputs, args)


def _classes(examples: Examples, args: argparse.Namespace, like: Any = None) -> Any:
    labels = [label for (label,) in examples.labels(args.unknown, like)]
    return np.array(labels, object if args.unknown in labels else None)


def _targets(model: Any, examples: Examples, args: argparse.Namespace) -> Any:
    """Return a file's labels as a fitted model takes them."""
    if isinstance(examples.reader, SvmlightReader) and hasattr(model.structure_, "n_labels_"):
        return examples.reader.targets([item.labels[0] for item in examples.items])
    return _classes(examples, args, model.structure_.labels_)


def _multi_label(examples: Examples, reader: SvmlightReader, settings: Any, args: argparse.Namespace) -> None:
    refuse(args, ("code", *_OF_LABELS), "is not for a multi-label file")
    Y = reader.targets([item.labels[0] for item in examples.items])
    inputs, X = _inputs(CLASSIFIER, examples, args, needs_matrix=False)
    edges = args.edges or ("full" if Y.shape[1] <= _MOST_JOINED else "tree")
    training.announce(args, f"Training on {len(Y):,} examples with sets of {Y.shape[1]:,} labels, and {edges} edges")
    structure = MultiLabel(None if edges == "none" else edges, fit_intercept=not args.no_intercept)
    _train(StructuredSVM(structure, **settings), (X, Y), examples, inputs, args)


def one_class(args: argparse.Namespace) -> None:
    refuse(args, ("scheduler",), "cannot train a one-class model, whose whole data set is one example")
    settings = training.solver_settings(args, "linear" if args.ball else "rbf") | training.given(args, "nu")
    examples = read_training_set(args, flat=True, labelled=False)
    reader = examples.reader
    if args.label_column is not None and reader.layout.get("label_column") is None:
        raise ValueError(f"{reader.path} has no column {args.label_column!r}")
    inputs, X = _inputs(ONE_CLASS, examples, args, needs_matrix=True)
    training.announce(args, f"Training on {X.shape[0]:,} examples with {X.shape[1]:,} features")
    _train((EnclosingBall if args.ball else OneClassSVM)(**settings), (X,), examples, inputs, args)


def _inputs(kind: str, examples: Examples, args: argparse.Namespace, needs_matrix: bool) -> tuple[Inputs, Any]:
    inputs = Inputs(InputSpec(kind, examples.reader.format, examples.reader.layout))
    if not isinstance(X := inputs.X(examples), list):
        refuse(args, _NAMED, "is for named features, but these are all numeric")
    elif needs_matrix:
        inputs.spec.encoder, (X, _) = FeatureEncoder.learn([X], Features(**training.given(args, *_NAMED)))
    return inputs, X


def _train(model: Any, data: tuple[Any, ...], examples: Examples, inputs: Inputs, args: argparse.Namespace) -> None:
    dev = None if args.dev is None else inputs.read(args.dev, args, labelled=inputs.spec.kind == CLASSIFIER)

    def held_out(model: Any) -> tuple[Any, Any]:
        assert dev is not None
        return inputs.X(known := Labeller(model, inputs).labelled(dev)), _targets(model, known, args)

    job = training.Job(
        model,
        inputs.spec,
        (data[0], data[1] if data[1:] else None, examples.weights()),
        content=(item[2:4] for item in examples.items),
        score=None if dev is None else lambda model: Labeller(model, inputs).headline(dev),
        shipment=lambda: list(zip(_rows(data[0]), data[1].tolist(), (item.weight for item in examples.items))),
        held_out=held_out,
    )
    with examples.located():
        model = training.train(job, args)
    training.save(model, inputs.spec, args)


def _rows(X: Any) -> Any:
    return (X[row : row + 1] for row in range(X.shape[0])) if sparse.issparse(X) else X
