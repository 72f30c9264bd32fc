"""`structsvm predict`, `evaluate` and `compare`: open a model, and hand it to the task for its kind."""

import io
import json
import os
import sys
from importlib import import_module
from types import ModuleType
from typing import Any

from structsvm import metrics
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
from structsvm.escaping import visible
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
        args.refuse("keep_tags", "keep_columns", because="is for a dependency parser")
    if spec.kind != TAGGER:
        args.refuse("jsonl", because="is for a tagger")
    if not args.text:
        args.refuse("jsonl", *["lines"] * (spec.kind != TAGGER), because="needs --text")
    _check_parser_options(spec.kind, args)
    if spec.kind in _WITHOUT_SENTENCES:
        args.refuse("text", "json", because="is for a tagger or a parser")
        args.refuse(*_OF_TAGGERS, because="is for a tagger")
    _task(spec.kind).predict(model, spec, args)


def evaluate(args: Flags) -> None:
    if args.files.count("-") > 1:
        raise ValueError("standard input can be read only once")
    model, spec = _opened_to_score(args)
    _task(spec.kind).evaluate(model, spec, args)


def compare(args: Flags) -> None:
    if "-" in args.files:
        raise ValueError("both models read the test set, so it cannot be standard input")
    gold, first, kind = _answers(args.first, args)
    same, second, other = _answers(args.second, args)
    if kind != other or len(gold) != len(same):
        raise ValueError(f"{args.first} and {args.second} do not answer the same question, so they cannot be compared")
    found = metrics.compare(gold, first, second, n_resamples=args.resamples, random_state=args.seed)
    if args.json:
        print(json.dumps(found._asdict(), indent=2))
        return
    for path, score in (args.first, found.first), (args.second, found.second):
        print(visible(f"{found.measure} {score:6.2f}  {path}"))
    interval = f"95% interval {found.low:+.2f} to {found.high:+.2f}"
    print(f"First less second: {found.difference:+.2f}, {interval}, p = {found.p_value:.2g}.")


def _answers(path: str, args: Flags) -> tuple[list[Any], list[Any], str]:
    """Return the true outputs, one model's predictions and its kind. It gets only the functions that it needs."""
    own = Flags(**vars(args), model=path)
    if args.features or args.extra_features:
        featuriser = getattr(getattr(open_model(path)[0], "reading_", None), "featuriser", None)
        own.features = args.features if featuriser and featuriser.features not in ("default", "treebank") else None
        own.extra_features = args.extra_features if featuriser and featuriser.extra else None
    model, spec = _opened_to_score(own)
    if spec.kind in _WITHOUT_SENTENCES:
        raise ValueError(f"compare is for taggers and parsers, and {path} is a {spec.kind}")
    gold, predicted = _task(spec.kind).answers(model, spec, own)
    return gold, predicted, spec.kind


def _opened_to_score(args: Flags) -> tuple[Estimator, InputSpec]:
    model, spec = _opened(args)
    if spec.kind != DEPENDENCY_PARSER:
        args.refuse("keep_tags", "keep_columns", "text", because="is for a dependency parser")
    if spec.kind != TAGGER:
        args.refuse("lines", because="is for a tagger's JSON lines")
    _check_parser_options(spec.kind, args)
    if spec.kind != ONE_CLASS:
        args.refuse("inliers", because="is for a one-class model")
    if spec.kind in _WITHOUT_SENTENCES:
        args.refuse(*_OF_TAGGERS, because="is for a tagger")
        args.refuse("errors", because="is for a tagger or a parser")
    return model, spec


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
