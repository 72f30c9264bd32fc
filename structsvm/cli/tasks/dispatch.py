"""Opening a model for `predict` or `evaluate`, and handing it to the code for its kind."""

import argparse
from importlib import import_module

from structsvm.cli.options import READING, refuse
from structsvm.persistence.input_spec import PARSER, open_model


def apply_model(command: str, args: argparse.Namespace) -> None:
    model, spec = open_model(args.model)
    if spec is None:
        name = type(model.structure_).__name__
        raise ValueError(f"{args.model} holds a {name} structure, which only Python can use: structsvm.load")
    model.set_params(n_jobs=args.n_jobs)
    if spec.kind == PARSER:
        refuse(
            args,
            (*READING, "features", "extra_features", "forbid", "forbid_pair", "strict", "inliers"),
            "is not for a parser",
        )
        getattr(import_module("structsvm.cli.tasks.parser"), command)(model, args)
    else:
        refuse(
            args,
            ("tagged", "count_failures", "gold_punctuation", "skip_bad", "drop_label", "drop_word"),
            "is for a parser",
        )
        getattr(import_module("structsvm.cli.tasks.labeller"), command)(model, spec, args)
