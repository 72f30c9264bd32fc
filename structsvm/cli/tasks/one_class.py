"""The commands for an outlier detector."""

from structsvm import EnclosingBall, OneClassSVM
from structsvm.cli.flags import Flags
from structsvm.cli.models import ONE_CLASS, InputSpec
from structsvm.cli.tasks import flat, scores, training
from structsvm.cli.tasks.examples import FileExamples, Item, read_training_set
from structsvm.cli.tasks.inputs import Inputs
from structsvm.cli.tasks.labels import as_number
from structsvm.io.messages import FormatError
from structsvm.metrics.classes import class_report
from structsvm.metrics.rates import percent

Detector = OneClassSVM | EnclosingBall

_INLIER = "1"
_OUTLIER = "-1"


def train(args: Flags) -> None:
    args.refuse("scheduler", because="cannot train a one-class model, whose whole data set is one example")
    settings = training.solver_settings(args, "linear" if args.ball else "rbf") | args.given("nu")
    examples = read_training_set(args, flat=True, labelled=False)
    if args.label_column is not None and examples.reader.layout.get("label_column") is None:
        raise ValueError(f"{examples.reader.path} has no column {args.label_column!r}")
    inputs, X = flat.training_inputs(ONE_CLASS, examples, args, needs_matrix=True)
    training.announce(args, f"Training on {X.shape[0]:,} examples with {X.shape[1]:,} features")

    def share_of_inliers(model: Detector, dev: FileExamples) -> training.Score:
        predicted = flat.predicted_labels(model, inputs, dev)
        return training.Score("inliers", percent(predicted.count(_INLIER), len(predicted)))

    job = training.Job(
        model=EnclosingBall(**settings) if args.ball else OneClassSVM(**settings),
        spec=inputs.spec,
        X=X,
        sample_weight=examples.weights(),
        content=examples.content(),
        dev=inputs.read_dev(args, labelled=False),
        score=share_of_inliers,
        uses_C=False,
    )
    with examples.located():
        model = training.train(job, args)
    training.save(model, inputs.spec, args)


def predict(model: Detector, spec: InputSpec, args: Flags) -> None:
    flat.write_labelled(model, Inputs.for_model(model, spec), args)


def evaluate(model: Detector, spec: InputSpec, args: Flags) -> None:
    """Without a label for every example, there is only the count of outliers."""
    inputs = Inputs.for_model(model, spec)
    inliers = None if args.inliers is None else set(map(as_number, args.inliers))
    gold: list[str] = []
    predicted: list[str] = []
    for path in args.files:
        examples = inputs.read(path, args, _is_labelled(spec, args))
        inputs.check_width(examples)
        gold += [_verdict(item, inliers) for item in examples.items if item.labels]
        predicted += flat.predicted_labels(model, inputs, examples)
    result = {"n_examples": len(predicted), "n_outliers": predicted.count(_OUTLIER)}
    if len(gold) == len(predicted):
        result |= class_report(gold, predicted)
    scores.write(result, args)


def _is_labelled(spec: InputSpec, args: Flags) -> bool | None:
    """None reads labels if they are there. With no layout from training, a table's last column is an input."""
    if args.inliers or args.label_column is not None:
        return True
    return False if spec.format is None else None


def _verdict(item: Item, inliers: set[str] | None) -> str:
    label = as_number(item.labels[0])
    if inliers is not None:
        return _INLIER if label in inliers else _OUTLIER
    if label not in (_INLIER, _OUTLIER):
        cause = f"the label {label!r} is neither 1 nor -1; name the normal labels with --inliers"
        raise FormatError(item.path, item.line, cause)
    return label
