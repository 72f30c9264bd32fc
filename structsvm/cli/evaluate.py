"""`structsvm evaluate`: a model's scores on files that have the right answers."""

import argparse

from structsvm.cli.tasks.dispatch import apply_model


def run(args: argparse.Namespace) -> None:
    if args.files.count("-") > 1:
        raise ValueError("standard input can be read only once")
    apply_model("evaluate", args)
