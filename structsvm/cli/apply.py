"""`structsvm predict` and `structsvm evaluate`: open a model, and hand it to the task for its kind."""

import io
import os
import sys
from importlib import import_module
from types import ModuleType

from structsvm.cli.flags import Flags
from structsvm.cli.models import (
    CLASSIFIER,
    DEPENDENCY_PARSER,
    ONE_CLASS,
    PARSER,
    RANKER,
    TAGGER,
    TRANSDUCER,
    InputSpec,
    open_model,
)
from structsvm.cli.options import READING
from structsvm.cli.tasks import confidence, encoder
from structsvm.estimators import parameters
from structsvm.estimators.base import Estimator

_WITHOUT_SENTENCES = (CLASSIFIER, ONE_CLASS, TRANSDUCER, RANKER)
_OF_BRACKETS = ("count_failures", "gold_punctuation", "drop_label", "drop_word", "lemmas")
_OF_TAGGERS = ("features", "extra_features", "forbid", "forbid_pair", "strict")


def predict(args: Flags) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty() and "PYTHONIOENCODING" not in os.environ:
        sys.stdout.reconfigure(encoding="utf-8")  # the locale's encoding may lack the file's characters
    parameters.check("--k-best", k=args.k_best or 1)
    model, spec = _opened(args)
    if args.wants_probabilities:
        confidence.check(model, args.model)
    if spec.kind != DEPENDENCY_PARSER:
        args.refuse("keep_tags", because="is for a dependency parser")
    _check_parser_options(spec.kind, args)
    if spec.kind in _WITHOUT_SENTENCES:
        args.refuse("text", "json", because="is for a tagger or a parser")
        args.refuse(*_OF_TAGGERS, because="is for a tagger")
    _task(spec.kind).predict(model, spec, args)


def evaluate(args: Flags) -> None:
    if args.files.count("-") > 1:
        raise ValueError("standard input can be read only once")
    model, spec = _opened(args)
    if spec.kind != DEPENDENCY_PARSER:
        args.refuse("keep_tags", "text", because="is for a dependency parser")
    _check_parser_options(spec.kind, args)
    if spec.kind != ONE_CLASS:
        args.refuse("inliers", because="is for a one-class model")
    if spec.kind in _WITHOUT_SENTENCES:
        args.refuse(*_OF_TAGGERS, because="is for a tagger")
        args.refuse("errors", because="is for a tagger or a parser")
    _task(spec.kind).evaluate(model, spec, args)


def _opened(args: Flags) -> tuple[Estimator, InputSpec]:
    model, spec = open_model(args.model)
    if spec is None:
        name = type(model.structure_).__name__
        raise ValueError(f"{args.model} holds a {name} structure, which only Python can use: structsvm.load")
    if spec.kind in (TRANSDUCER, RANKER):
        args.refuse(*READING, "zero_is_label", because=f"is not for a {spec.kind}")
    model.set_params(n_jobs=args.n_jobs)
    if spec.kind != TAGGER:  # its task does so, once it has the user's features
        model.reconnect(encoder.for_model(model, args))
    return model, spec


def _check_parser_options(kind: str, args: Flags) -> None:
    if kind in (PARSER, DEPENDENCY_PARSER):
        args.refuse(*READING, *_OF_TAGGERS, "inliers", because="is not for a parser")
    else:
        args.refuse("tagged", "skip_bad", *_OF_BRACKETS, because="is for a parser")
    if kind == DEPENDENCY_PARSER:
        args.refuse(*_OF_BRACKETS, because="is for a constituency parser")


def _task(kind: str) -> ModuleType:
    """Only the module that is needed is imported, as the parsers' are slow to load."""
    return import_module(f"structsvm.cli.tasks.{kind.replace('-', '_')}")
