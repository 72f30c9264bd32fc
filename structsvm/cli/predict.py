"""`structsvm predict`: a file, printed with the labels or trees that a model gives it."""

import argparse
import io
import os
import sys

from structsvm.cli.tasks.dispatch import apply_model


def run(args: argparse.Namespace) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty() and "PYTHONIOENCODING" not in os.environ:
        sys.stdout.reconfigure(encoding="utf-8")  # the locale's encoding may lack the file's characters
    apply_model("predict", args)
