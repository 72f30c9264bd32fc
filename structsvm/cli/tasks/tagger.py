"""`train tagger`."""

import argparse
import dataclasses
from typing import Any

from structsvm.cli.options import refuse
from structsvm.cli.tasks import training
from structsvm.cli.tasks.examples import COLUMN_FORMATS, read_training_set
from structsvm.cli.tasks.inputs import Inputs
from structsvm.cli.tasks.labeller import Labeller, forbidden_by
from structsvm.cli.tasks.own_features import own_functions
from structsvm.estimators.tagging import Tagger
from structsvm.io.dependencies import Dependencies
from structsvm.persistence.input_spec import TAGGER, InputSpec


def train(args: argparse.Namespace) -> None:
    settings, (features, extra) = training.solver_settings(args), own_functions(args)
    written: list[Dependencies] | None = None if args.no_splitter else []
    examples = read_training_set(args, flat=False, written=written)
    spec = InputSpec(TAGGER, examples.reader.format, examples.reader.layout)
    if not (of_words := spec.format in COLUMN_FORMATS):
        refuse(args, ("features", "extra_features"), f"is for CoNLL columns, and a {spec.format} file brings its own")
    inputs = Inputs(spec, of_words)
    dev = None if args.dev is None else inputs.read(args.dev, args)
    X, Y = inputs.X(examples), examples.labels()
    labels = {label for y in Y for label in y}
    sizes = f"{len(Y):,} sequences, with {sum(map(len, Y)):,} tokens and {len(labels):,} labels"
    training.announce(args, f"Training on {sizes}")

    tagger = Tagger(
        features or ("default" if of_words else "given"),
        extra_features=extra,
        fit_intercept=not args.no_intercept,
        forbidden=forbidden_by(args, labels),
        transition_features=_transition_features(args.transition_features, numbered=spec.format == "svmlight"),
        **training.given(args, "min_count", "n_buckets", "many_labels", "segments") | settings,
    )
    job = training.Job(
        tagger,
        spec,
        (X, Y, examples.weights()),
        content=(item[2:4] for item in examples.items),
        score=None if dev is None else lambda model: Labeller(model, inputs).headline(dev),
        shipment=lambda: [(x, y, item.weight) for x, y, item in zip(X, Y, examples.items)],
    )
    with examples.located():
        model = training.train(job, args)
    if written and spec.layout["input_columns"] == ["form"]:
        model.fit_splitter(written)
    of_files: dict[str, Any] = {"format": spec.format, "layout": spec.layout, "held_out": spec.held_out}
    training.save(model, dataclasses.replace(model._input_spec(), **of_files), args)


def _transition_features(prefixes: list[str] | None, numbered: bool) -> Any:
    if prefixes is None or "all" in prefixes:
        return prefixes and True
    return [int(each) if numbered and each.isdecimal() else each for each in prefixes]
