"""What the `train` commands share: the checks before any work, the fit with its reports, and saving."""

import contextlib
import math
import os
import sys
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Generic, NamedTuple, TypeVar

from sklearn.base import BaseEstimator

from structsvm import Checkpoint, choose_C
from structsvm.cli import report
from structsvm.cli.flags import Flags, flag
from structsvm.cli.models import InputSpec, open_model
from structsvm.cli.options import READING
from structsvm.cli.tasks import cluster, confidence
from structsvm.core.calibration import NothingToCalibrateError
from structsvm.encoders import keeping_vectors
from structsvm.escaping import visible
from structsvm.estimators import parameters
from structsvm.io.atomic import check_writable
from structsvm.io.messages import ENCODINGS
from structsvm.training.progress import note

SETTLED = "is settled by --from, whose model keeps its own: leave it out"
_KERNEL = ("kernel", "gamma", "degree", "coef0", "cache_size")
_SOLVER = ("tol", "solver", "max_iter", "max_time", "n_jobs")
_CHECKPOINT_EVERY = 60.0
_WATCHING_SHARE = 0.2  # of the time in a fit, the most that goes to scoring held-out examples
# The options that may change when a fit is resumed. What the files and functions give is checked by its content.
_FREE = {"files", "output", "dev", "quiet", "encoding", "features", "grammar", "skip_bad", "cache_size", *READING}
_FREE |= {"run", "tol", "max_iter", "max_time", "n_jobs", "checkpoint", "checkpoint_every", "resume"}
_FREE |= {"extra_features", "many_labels", "zero_is_label", "drop_label", "drop_word", "no_splitter", "lines"}
_FREE |= {"encoder_cache", "device", "earlier", "encoder", "lemmas"}

Estimator = TypeVar("Estimator", bound=BaseEstimator)
Dev = TypeVar("Dev")
Params = dict[str, Any]


class Score(NamedTuple):
    measure: str
    value: float

    def __str__(self) -> str:
        return f"held-out {self.measure} {self.value:.2f}"


@dataclass(kw_only=True)
class Job(Generic[Estimator, Dev]):
    """What a task hands to `train`."""

    model: Estimator
    spec: InputSpec
    X: Any
    Y: Any = None
    sample_weight: list[float] | None = None
    #: More arguments of the model's `fit`.
    fit_params: Params = field(default_factory=dict)
    #: Values whose `repr` tells this training set from another.
    content: Iterable[object]
    #: Returns the examples, for a cluster.
    shipment: Callable[[], Sequence[object]] = list
    #: The examples of `--dev`, and a model's score on them.
    dev: Dev | None
    score: Callable[[Estimator, Dev], Score]
    #: Returns those examples as the arguments of a model's `calibrate`.
    for_calibration: Callable[[Estimator, Dev], tuple[object, ...]] = lambda _, dev: (dev,)
    #: False if the model has no C, or none that has an effect.
    uses_C: bool = True


def solver_settings(args: Flags, default_kernel: str = "linear") -> Params:
    """Return the estimator's parameters that were given, having refused what would fail after a long wait."""
    _check_paths(args)
    for C in args.C or ():
        parameters.check("train", C=C)
    if len(_path(args)) > 1 and args.dev is None:
        raise ValueError("a list of C values needs --dev FILE, by which to choose among them")
    settings = args.given(*_SOLVER, *_KERNEL, "l1")
    parameters.check("train", **settings)
    kernel = args.kernel or default_kernel
    if kernel != "poly":
        args.refuse("degree", "coef0", because="needs --kernel poly")
    if kernel == "linear":
        args.refuse("gamma", "cache_size", because="needs --kernel poly or --kernel rbf")
    if args.scheduler is not None:
        cluster.check(args)
    return settings | {"random_state": args.seed, "verbose": not args.quiet}


def class_weight(args: Flags, labels: Iterable[object]) -> Params:
    """Return the parameter that `--class-weight` stands for, if it was given."""
    if args.class_weight is None:
        return {}
    if [each.lower() for each in args.class_weight] == ["balanced"]:
        return {"class_weight": "balanced"}
    known = {str(label): label for label in labels}
    pairs = [each.rpartition("=") for each in args.class_weight]
    try:
        return {"class_weight": {known.get(label, label): float(weight) for label, _, weight in pairs}}
    except ValueError:
        usage = "--class-weight takes balanced, or LABEL=WEIGHT as in B-PER=2"
        raise ValueError(f"{usage}; got {args.class_weight}") from None


def earlier_model(path: str, kind: str, args: Flags, fixed: Sequence[str]) -> tuple[Any, InputSpec]:
    """Open the model of `--from`. The options that are `fixed` settled what its weights mean."""
    args.refuse(*fixed, *_KERNEL, "min_count", "n_buckets", "no_intercept", "hidden_states", because=SETTLED)
    model, spec = open_model(path)
    if spec is None or spec.kind != kind:
        held = f"`train {spec.kind}`" if spec else "a structure that only Python can use"
        raise ValueError(f"--from needs a model of `train {kind}`, but {path} is one of {held}")
    if not hasattr(model, "partial_fit"):  # it depends on the kernel as well as on the class
        raise ValueError(f"--from needs a {kind} with the linear kernel and no output code, and {path} is none")
    spec.held_out = []
    return model, spec


@keeping_vectors()
def train(job: Job[Estimator, Dev], args: Flags) -> Estimator:
    """Return the fitted model. With `--dev` it has the best C, and is calibrated."""
    path = _path(args)
    _set_if_present(job.model, warm_start=False)
    with _fitter(job, args) as fit:
        model = _best_of_path(job, path, fit, args) if len(path) > 1 else _single_fit(job, path, fit)
    if len(path) > 1:
        at_end = model.C in (path[0], path[-1])
        _result(f"Chose C = {model.C:g}" + (", which is at an end of the list." if at_end else "."))
    if job.dev is not None and confidence.can_calibrate(model):
        try:
            model.calibrate(*job.for_calibration(model, job.dev))
            announce(args, f"Calibrated on {args.dev}: the temperature is {model.temperature_:.3g}")
        except NothingToCalibrateError as error:
            announce(args, f"Not calibrated on {args.dev}: {error}")
    return model


def save(model: BaseEstimator, spec: InputSpec, args: Flags) -> None:
    model.command_line_ = spec.state()
    model.save(args.output)
    _result(report.certificate(model))
    _result(f"Saved {args.output}")


def announce(args: Flags, text: str) -> None:
    if not args.quiet:
        note(text)


def announce_treebank(args: Flags, format_name: str, first: Iterable[tuple[object, ...]]) -> None:
    """Say how the files were read. `first` has each word of the first tree, followed by its labels."""
    encodings = ", ".join(sorted(set(ENCODINGS.values())))
    tokens = [f"{word} -> {' '.join(map(str, labels))}" for word, *labels in islice(first, 5)]
    announce(args, visible(f"Read the files as {format_name}, in {encodings}. The first starts: {' | '.join(tokens)}"))


def _result(text: str) -> None:
    note(text, sys.stdout)


def _path(args: Flags) -> list[float]:
    return sorted(set(args.C or ()))


def _single_fit(job: Job[Estimator, Dev], path: list[float], fit: Callable[[Estimator], object]) -> Estimator:
    if path:
        job.model.set_params(C=path[0])
    fit(job.model)
    if job.dev is not None:
        _recorded_score(job, job.model, job.dev)
    return job.model


def _best_of_path(
    job: Job[Estimator, Dev], path: list[float], fit: Callable[[Estimator], object], args: Flags
) -> Estimator:
    selection = choose_C(
        job.model,
        job.X,
        job.Y,
        dev=(job.dev, None),
        values=path,
        scoring=lambda model, dev, _: _recorded_score(job, model, dev),
        fit=lambda model, _X, _Y: fit(model),
        warm_start=args.earlier is None,
    )
    return selection.model


def _recorded_score(job: Job[Estimator, Dev], model: Estimator, dev: Dev) -> float:
    """Print a finished fit's score, and keep it for the model's file."""
    score = job.score(model, dev)
    C = float(getattr(model, "C_", model.C)) if job.uses_C else None
    job.spec.held_out.append({"C": C, "measure": score.measure, "score": score.value})
    _result(str(score) if C is None else f"C = {C:g}: {score}")
    return score.value


@contextlib.contextmanager
def _fitter(job: Job[Estimator, Dev], args: Flags) -> Iterator[Callable[[Estimator], None]]:
    """Yield a function that fits a model to the job's examples, in the way that the options ask for."""
    with contextlib.ExitStack() as stack:
        if args.scheduler is not None:
            on_cluster = stack.enter_context(cluster.fitter(args.scheduler, job.shipment()))
        if args.checkpoint is not None:
            stack.enter_context(_checkpoint(job, args))

        def fit(model: Estimator) -> None:
            if job.dev is not None and not args.quiet:
                _set_if_present(model, callback=_watcher(job, job.dev))
            if args.scheduler is not None:
                on_cluster(model)
            elif args.earlier is not None:
                model.partial_fit(job.X, job.Y, sample_weight=job.sample_weight)
            else:
                model.fit(job.X, job.Y, sample_weight=job.sample_weight, **job.fit_params)

        yield fit


def _set_if_present(model: BaseEstimator, **params: object) -> None:
    """Output codes and one-class models have neither warm starts nor callbacks."""
    own = model.get_params(deep=False)
    model.set_params(**{name: value for name, value in params.items() if name in own})


def _checkpoint(job: Job[Estimator, Dev], args: Flags) -> Checkpoint:
    checksum = 0
    for each in job.content:
        checksum = zlib.crc32(repr(each).encode("utf-8", "surrogatepass"), checksum)
    options = vars(args) | {"C": _path(args) or None}
    identity = {"their kind": job.spec.kind, "their data": checksum}
    identity |= {flag(name): value for name, value in options.items() if name not in _FREE}
    every = _CHECKPOINT_EVERY if args.checkpoint_every is None else args.checkpoint_every
    checkpoint = Checkpoint(args.checkpoint, every, identity)
    if args.resume:
        found = os.path.exists(args.checkpoint)
        announce(args, f"Resuming from {args.checkpoint}" if found else f"No {args.checkpoint} yet, so starting afresh")
    return checkpoint


def _watcher(job: Job[Estimator, Dev], dev: Dev) -> Callable[[Estimator], None]:
    """Return a callback that reports the held-out score during a fit."""
    due = -math.inf

    def watch(model: Estimator) -> None:
        nonlocal due
        began = time.monotonic()
        if began >= due and not model.converged_:
            note(f"pass {model.n_iter_:>3}  {job.score(model, dev)}")
            due = began + (time.monotonic() - began) / _WATCHING_SHARE

    return watch


def _check_paths(args: Flags) -> None:
    functions = [args.features or "", *(args.extra_features or ())]
    sources = [*args.files, args.dev, args.grammar, *(each.rpartition(":")[0] for each in functions)]
    if sources.count("-") > 1:
        raise ValueError("standard input can be read only once")
    taken = [path for path in sources if path and path != "-"]
    _check_output(args.output, taken)
    if args.checkpoint is None:
        args.refuse("resume", "checkpoint_every", because="needs --checkpoint FILE")
        return
    _check_output(args.checkpoint, [*taken, args.output])
    if os.path.exists(args.checkpoint) and not args.resume:
        raise ValueError(f"{args.checkpoint} exists: add --resume to go on from it, or delete it to start afresh")


def _check_output(path: str, taken: list[str]) -> None:
    if path == "-":
        raise ValueError("a model or a checkpoint goes to a file, not to standard output")
    if os.path.realpath(path) in map(os.path.realpath, taken):
        raise ValueError(f"cannot write {path}: the command uses that file for something else")
    check_writable(path)
