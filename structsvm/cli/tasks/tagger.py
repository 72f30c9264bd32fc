"""`train tagger`."""

import argparse
from functools import partial
from typing import Any

from structsvm.cli.tasks import training
from structsvm.cli.tasks.examples import COLUMN_FORMATS, Item, featurised, read_training_set
from structsvm.cli.tasks.input_spec import BUILT_IN, OWN, TAGGER, InputSpec
from structsvm.cli.tasks.inputs import Features, Inputs, probe_of
from structsvm.cli.tasks.labeller import Labeller, forbidden_by
from structsvm.cli.tasks.own_features import OwnFeatures
from structsvm.cli.tasks.token_features import VERSION, token_features
from structsvm.estimators.structured import StructuredSVM
from structsvm.structures.chain import Chain

_C = 0.1


def train(args: argparse.Namespace) -> None:
    settings = training.solver_settings(args)
    features: Features | None = None if args.features is None else OwnFeatures.named(args.features)
    examples = read_training_set(args, flat=False)
    spec = InputSpec(TAGGER, examples.reader.format, examples.reader.layout)
    if spec.format not in COLUMN_FORMATS:
        if features is not None:
            raise ValueError(f"--features is for CoNLL columns, and a {spec.format} file brings its own")
    elif features is None:
        features, spec.features, spec.feature_version = token_features, BUILT_IN, VERSION
    else:
        spec.features = OWN
    inputs = Inputs(spec, features)
    dev = None if args.dev is None else inputs.read(args.dev, args)
    X, Y = inputs.X(examples), examples.labels()
    labels = {label for y in Y for label in y}
    sizes = f"{len(Y):,} sequences, with {sum(map(len, Y)):,} tokens and {len(labels):,} labels"
    training.announce(args, f"Training on {sizes} ({spec.format})")

    chain = Chain(
        fit_intercept=not args.no_intercept,
        forbidden=forbidden_by(args, labels),
        transition_features=_transition_features(args.transition_features, numbered=spec.format == "svmlight"),
        **training.given(args, "min_count", "n_buckets"),
    )
    job = training.Job(
        StructuredSVM(chain, _C, **settings),
        spec,
        (X, Y),
        content=(item[2:] for item in examples.items),
        score=None if dev is None else lambda model: Labeller(model, inputs).headline(dev),
        shipment=lambda: (list(zip(X, Y)), None) if features is None else (examples.items, partial(_pair, features)),
    )
    with examples.located():
        model = training.train(job, args)
    if spec.features == OWN and features is not None:
        spec.probe = probe_of(examples.items[0].inputs, features, model.structure_.feature_encoders_[0])
    training.save(model, spec, args)


def _transition_features(prefixes: list[str] | None, numbered: bool) -> Any:
    if prefixes is None or "all" in prefixes:
        return prefixes and True
    return [int(each) if numbered and each.isdecimal() else each for each in prefixes]


def _pair(features: Features, item: Item) -> tuple[Any, Any]:
    return featurised(features, item), item.labels
