"""What the `train` commands share: the checks before any work, the path of C values, and saving."""

import argparse
import contextlib
import copy
import math
import os
import sys
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from structsvm.cli import report
from structsvm.cli.options import READING, flag, refuse
from structsvm.cli.tasks import cluster
from structsvm.core.confidence import NothingToCalibrateError
from structsvm.encoders import remembered
from structsvm.estimators import parameters
from structsvm.io.atomic import check_writable
from structsvm.persistence.checkpoint import Checkpoint
from structsvm.persistence.input_spec import InputSpec, open_model, save_model

SETTLED = "is settled by --from, whose model keeps its own: leave it out"
_KERNEL = ("kernel", "gamma", "degree", "coef0", "cache_size")
_SOLVER = ("tol", "solver", "max_iter", "max_time", "n_jobs")
_CHECKPOINT_EVERY = 60.0
_WATCHING_SHARE = 0.2  # of the time in a fit, the most that goes to scoring held-out examples
# The options that may change when a fit is resumed. What the files and functions give is checked by its content.
_FREE = {"files", "output", "dev", "quiet", "encoding", "features", "grammar", "skip_bad", "cache_size", *READING}
_FREE |= {"run", "tol", "max_iter", "max_time", "n_jobs", "checkpoint", "checkpoint_every", "resume"}
_FREE |= {"extra_features", "many_labels", "zero_is_label", "drop_label", "drop_word", "no_splitter"}
_FREE |= {"encoder_cache", "device"}

Score = Callable[[Any], tuple[str, float]]


@dataclass
class Job:
    model: Any
    spec: InputSpec
    #: The arguments of `fit`.
    data: tuple[Any, ...]
    #: Values whose `repr` tells this training set from another.
    content: Iterable[Any]
    #: Returns the name and the value of a model's score on `--dev`.
    score: Score | None
    #: Returns the examples, for a cluster.
    shipment: Callable[[], Sequence[Any]]
    #: With `--dev`, returns the arguments of a model's `calibrate`.
    held_out: Callable[[Any], tuple[Any, ...]]


def given(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(args, name, None)) is not None}


def solver_settings(args: argparse.Namespace, default_kernel: str = "linear") -> dict[str, Any]:
    """Return the estimator's parameters that were given, having refused what would fail after a long wait."""
    _check_paths(args)
    for C in (values := getattr(args, "C", None) or ()):
        parameters.check("train", C=C)
    args.C = sorted(set(values)) or None
    if len(set(values)) > 1 and args.dev is None:
        raise ValueError("a list of C values needs --dev FILE, by which to choose among them")
    settings = given(args, *_SOLVER, *_KERNEL, "l1")
    parameters.check("train", **settings)
    if (kernel := settings.get("kernel", default_kernel)) != "poly":
        refuse(args, ("degree", "coef0"), "needs --kernel poly")
    if kernel == "linear":
        refuse(args, ("gamma", "cache_size"), "needs --kernel poly or --kernel rbf")
    if args.scheduler is not None:
        cluster.check(args)
    return settings | {"random_state": args.seed, "verbose": not args.quiet}


def class_weight(args: argparse.Namespace, labels: Iterable[Any]) -> dict[str, Any]:
    """Return the parameter that `--class-weight` stands for, if it was given."""
    if args.class_weight is None or [each.lower() for each in args.class_weight] == ["balanced"]:
        return {"class_weight": "balanced"} if args.class_weight else {}
    known, pairs = {str(label): label for label in labels}, [each.rpartition("=") for each in args.class_weight]
    try:
        return {"class_weight": {known.get(label, label): float(weight) for label, _, weight in pairs}}
    except ValueError:
        raise ValueError(
            f"--class-weight takes balanced, or LABEL=WEIGHT as in B-PER=2; got {args.class_weight}"
        ) from None


def earlier_model(args: argparse.Namespace, kind: str, *fixed: str) -> tuple[Any, InputSpec]:
    """Open the model of `--from`. The options that are `fixed` settled what its weights mean."""
    refuse(args, (*fixed, *_KERNEL, "min_count", "n_buckets", "no_intercept", "hidden_states"), SETTLED)
    model, spec = open_model(args.earlier)
    if spec is None or spec.kind != kind:
        held = f"`train {spec.kind}`" if spec else "a structure that only Python can use"
        raise ValueError(f"--from needs a model of `train {kind}`, but {args.earlier} is one of {held}")
    if not hasattr(model, "partial_fit"):
        raise ValueError(f"--from needs a {kind} with the linear kernel and no output code, and {args.earlier} is none")
    spec.held_out = []
    return model, spec


@remembered()
def train(job: Job, args: argparse.Namespace) -> Any:
    """Return the model for the best C. Each starts from the one below it, and a tie goes to the smaller."""
    model, tried, best = job.model, job.spec.held_out, None
    available = model.get_params(deep=False)
    with _fitter(job, args) as fit:
        for C in args.C or [available.get("C")]:
            watch = _watcher(job.score) if job.score and not args.quiet else None
            changes = {"C": C, "callback": watch, "warm_start": best is not None}
            model = copy.copy(job.model) if getattr(args, "earlier", None) else model
            fit(model.set_params(**{name: value for name, value in changes.items() if name in available}))
            if job.score is not None:
                measure, score = job.score(model)
                C = None if getattr(model, "_network", None) else C
                tried.append({"C": C and float(C), "measure": measure, "score": score})
                _result(("" if C is None else f"C = {C:g}: ") + f"held-out {measure} {score:.2f}")
            if best is None or tried[-1]["score"] > max(each["score"] for each in tried[:-1]):
                best = copy.copy(model)
    assert best is not None
    if len(tried) > 1:
        at_end = best.C in (args.C[0], args.C[-1])
        _result(f"Chose C = {best.C:g}" + (", which is at an end of the list." if at_end else "."))
    if args.dev is not None and hasattr(best, "calibrate"):
        try:
            best.calibrate(*job.held_out(best))
            announce(args, f"Calibrated on {args.dev}: the temperature is {best.temperature_:.3g}")
        except NothingToCalibrateError as error:
            announce(args, f"Not calibrated: {error}")
    return best.set_params(**({"warm_start": False} if "warm_start" in available else {}))


def save(model: Any, spec: InputSpec, args: argparse.Namespace) -> None:
    save_model(args.output, model, spec)
    _result(report.certificate(model))
    _result(f"Saved {args.output}")


def announce(args: argparse.Namespace, text: str) -> None:
    if not args.quiet:
        report.note(text)


def _result(text: str) -> None:
    report.note(text, sys.stdout)


@contextlib.contextmanager
def _fitter(job: Job, args: argparse.Namespace) -> Iterator[Callable[[Any], Any]]:
    if args.scheduler is not None:
        with cluster.fitter(args.scheduler, job.shipment()) as fit:
            yield fit
    else:
        with contextlib.nullcontext() if args.checkpoint is None else _checkpoint(job, args):
            if getattr(args, "earlier", None):
                weights = dict(zip(["sample_weight"], job.data[2:]))
                yield lambda model: model.partial_fit(*job.data[:2], **weights)
            else:
                yield lambda model: model.fit(*job.data)


def _checkpoint(job: Job, args: argparse.Namespace) -> Checkpoint:
    checksum = 0
    for each in job.content:
        checksum = zlib.crc32(repr(each).encode("utf-8", "surrogatepass"), checksum)
    identity = {"their kind": job.spec.kind, "their data": checksum}
    identity |= {flag(name): value for name, value in vars(args).items() if name not in _FREE}
    every = _CHECKPOINT_EVERY if args.checkpoint_every is None else args.checkpoint_every
    checkpoint = Checkpoint(args.checkpoint, every, identity)
    if args.resume:
        found = os.path.exists(args.checkpoint)
        announce(args, f"Resuming from {args.checkpoint}" if found else f"No {args.checkpoint} yet, so starting afresh")
    return checkpoint


def _watcher(score: Score) -> Callable[[Any], None]:
    due = -math.inf

    def watch(model: Any) -> None:
        nonlocal due
        if (began := time.monotonic()) >= due and not model.converged_:
            measure, value = score(model)
            report.note(f"pass {model.n_iter_:>3}  held-out {measure} {value:.2f}")
            due = began + (time.monotonic() - began) / _WATCHING_SHARE

    return watch


def _check_paths(args: argparse.Namespace) -> None:
    code = [getattr(args, "features", None) or "", *(getattr(args, "extra_features", None) or ())]
    sources = [*args.files, args.dev, getattr(args, "grammar", None), *(each.rpartition(":")[0] for each in code)]
    if sources.count("-") > 1:
        raise ValueError("standard input can be read only once")
    taken = {os.path.realpath(path) for path in sources if path and path != "-"}
    for path in (args.output, args.checkpoint):
        if path == "-":
            raise ValueError("a model or a checkpoint goes to a file, not to standard output")
        if path is not None:
            if os.path.realpath(path) in taken:
                raise ValueError(f"cannot write {path}: the command uses that file for something else")
            taken.add(os.path.realpath(path))
            check_writable(path)
    if args.checkpoint is None:
        refuse(args, ("resume", "checkpoint_every"), "needs --checkpoint FILE")
    elif os.path.exists(args.checkpoint) and not args.resume:
        raise ValueError(f"{args.checkpoint} exists: add --resume to go on from it, or delete it to start afresh")
