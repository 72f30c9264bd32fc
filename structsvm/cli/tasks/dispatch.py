"""Opening a model for `predict` or `evaluate`, and handing it to the code for its kind."""

import argparse
from importlib import import_module

from structsvm.cli.options import READING, refuse
from structsvm.cli.tasks import confidence, encoder
from structsvm.persistence.input_spec import DEPENDENCY_PARSER, PARSER, TAGGER, open_model

_OF_BRACKETS = ("count_failures", "gold_punctuation", "drop_label", "drop_word")


def apply_model(command: str, args: argparse.Namespace) -> None:
    model, spec = open_model(args.model)
    if spec is None:
        name = type(model.structure_).__name__
        raise ValueError(f"{args.model} holds a {name} structure, which only Python can use: structsvm.load")
    model.set_params(n_jobs=args.n_jobs)
    if spec.kind != TAGGER:
        encoder.locate(model, args)
    if confidence.wanted(args):
        confidence.check(model, args)
    if spec.kind != DEPENDENCY_PARSER:
        refuse(args, ("keep_tags",), "is for a dependency parser")
        refuse(args, ("text",) * (command == "evaluate"), "is for a dependency parser")
    if spec.kind in (PARSER, DEPENDENCY_PARSER):
        of_others = (*READING, "features", "extra_features", "forbid", "forbid_pair", "strict", "inliers")
        refuse(args, of_others, "is not for a parser")
        refuse(args, _OF_BRACKETS * (spec.kind != PARSER), "is for a constituency parser")
        getattr(import_module(f"structsvm.cli.tasks.{spec.kind.replace('-', '_')}"), command)(model, args)
    else:
        refuse(args, ("tagged", "skip_bad", *_OF_BRACKETS), "is for a parser")
        refuse(args, ("text", "json") * (spec.kind != TAGGER and command == "predict"), "is for a tagger or a parser")
        getattr(import_module("structsvm.cli.tasks.labeller"), command)(model, spec, args)
