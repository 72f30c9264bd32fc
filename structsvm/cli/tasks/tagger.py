"""`train tagger`."""

import argparse
import dataclasses
from typing import Any

from structsvm.cli.options import refuse
from structsvm.cli.tasks import encoder, training
from structsvm.cli.tasks.examples import COLUMN_FORMATS, Examples, read_training_set
from structsvm.cli.tasks.inputs import Inputs
from structsvm.cli.tasks.labeller import Labeller, forbidden_by, labeller_of
from structsvm.cli.tasks.own_features import own_functions
from structsvm.estimators.tagging import Tagger
from structsvm.io.dependencies import Dependencies
from structsvm.persistence.input_spec import TAGGER, InputSpec


def train(args: argparse.Namespace) -> None:
    settings = training.solver_settings(args)
    written: list[Dependencies] | None = None if args.no_splitter or args.earlier else []
    tagger, inputs, examples = (_afresh if args.earlier is None else _earlier)(args, written)
    spec, dev = inputs.spec, None if args.dev is None else inputs.read(args.dev, args)
    X, Y = inputs.X(examples), examples.labels(args.unknown, like=getattr(tagger, "labels_", None))
    labels = {label for y in Y for label in y} - {args.unknown}
    sizes = f"{len(Y):,} sequences, with {sum(map(len, Y)):,} tokens and {len(labels):,} labels"
    training.announce(args, f"Training on {sizes}")
    if args.earlier is None:
        tagger.set_params(forbidden=forbidden_by(args, labels))
    tagger.set_params(**settings | training.class_weight(args, labels) | training.given(args, "unknown"))
    job = training.Job(
        tagger,
        spec,
        (X, Y, examples.weights()),
        content=(item[2:4] for item in examples.items),
        score=None if dev is None else lambda model: Labeller(model, inputs).headline(dev),
        shipment=lambda: [(x, y, item.weight) for x, y, item in zip(X, Y, examples.items)],
        held_out=lambda model: () if dev is None else (inputs.X(dev), dev.labels(args.unknown, model.labels_)),
    )
    with examples.located():
        model = training.train(job, args)
    if written and spec.layout["input_columns"] == ["form"]:
        model.fit_splitter(written)
    of_files: dict[str, Any] = {"format": spec.format, "layout": spec.layout, "held_out": spec.held_out}
    training.save(model, dataclasses.replace(model._input_spec(), **of_files), args)


def _afresh(args: argparse.Namespace, written: list[Dependencies] | None) -> tuple[Tagger, Inputs, Examples]:
    encoded = encoder.for_training(args, convex=True)
    (features, extra), examples = own_functions(args), read_training_set(args, flat=False, written=written)
    spec = InputSpec(TAGGER, examples.reader.format, examples.reader.layout)
    if not (of_words := spec.format in COLUMN_FORMATS):
        refuse(
            args,
            ("features", "extra_features", "encoder"),
            f"is for CoNLL columns, and a {spec.format} file brings its own",
        )
    tagger = Tagger(
        features or ("default" if of_words else "given"),
        extra_features=extra,
        **encoded,
        fit_intercept=not args.no_intercept,
        transition_features=_transition_features(args.transition_features, numbered=spec.format == "svmlight"),
        **training.given(args, "min_count", "n_buckets", "many_labels", "segments", "hidden_states"),
    )
    return tagger, Inputs(spec, of_words), examples


def _earlier(args: argparse.Namespace, written: Any) -> tuple[Tagger, Inputs, Examples]:
    model, spec = training.earlier_model(
        args, TAGGER, "forbid", "forbid_pair", "segments", "transition_features", "encoder_layers"
    )
    labeller = labeller_of(model, spec, argparse.Namespace(**vars(args), model=args.earlier))
    return labeller.model, labeller.inputs, labeller.inputs.read_all(args.files, args)


def _transition_features(prefixes: list[str] | None, numbered: bool) -> Any:
    if prefixes is None or "all" in prefixes:
        return prefixes and True
    return [int(each) if numbered and each.isdecimal() else each for each in prefixes]
