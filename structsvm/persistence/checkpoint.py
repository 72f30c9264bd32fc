"""Checkpoints: files from which an interrupted fit resumes.

Training may be several fits: a path of C values, a parser's taggers, or the tasks of a code. A checkpoint has an
entry for each that has begun, under a key that names its problem. To resume, the whole training runs again, and
each fit starts from its entry: one that had finished takes a single pass.

An entry has the state of the model so far, as a model file would, and the dual solution, as a pickle would. It leaves
out the structure, which is learnt from the data again.
"""

import dataclasses
import os
import threading
import time
import zlib
from collections.abc import Mapping
from typing import Any, ClassVar, Self, cast

import numpy as np

from structsvm.arrays import State
from structsvm.core.whole_vectors import JointFeatures
from structsvm.docstrings import documented
from structsvm.io.atomic import PathLike, check_writable
from structsvm.io.collector import release_freed_memory
from structsvm.persistence.code import Supplied, without_code
from structsvm.persistence.model_file import ModelFileError, is_saveable, read_model, write_model
from structsvm.persistence.upgrades.version_2 import take_earlier_entry, upgraded_checkpoint
from structsvm.solvers import restored_state, saved_state
from structsvm.solvers.run import Run, Start
from structsvm.weights.kernel_space import KernelSpace
from structsvm.weights.scorers import Scorer, scorer_of
from structsvm.weights.space import Space

_VERSION = 2
_ADVICE = "To start afresh, delete it or name another file"


_OF_METHODS = """
run : Run
    A solver's run.
key : str
    The name of its problem.
state : object
    The solver's state.
"""


@documented(methods=_OF_METHODS)
class Checkpoint:
    """A file that keeps fits as they go: `with Checkpoint("fit.state"): model.fit(X, Y)`.

    If the file exists, the fits resume from it, and a file for other data is refused.

    Parameters
    ----------
    path : str or path
        The file.
    every : float
        Each fit in the process is saved after a pass once so many seconds have gone by, and when it ends.
    identity : dict or None
        Plain values that the file must match as well, such as a global variable that your loss reads.
    """

    #: Process-wide, because estimators make inner estimators and fit them on other threads.
    current: ClassVar["Checkpoint | None"] = None

    def __init__(self, path: PathLike, every: float = 60, identity: Mapping[str, Any] | None = None) -> None:
        if isinstance(every, bool) or not isinstance(every, int | float | np.number) or not every >= 0:
            raise ValueError(f"every must be a number of seconds, at least 0; got {every!r}")
        if not isinstance(identity, Mapping | None) or not is_saveable(identity):
            raise ValueError(f"identity must be a dict of numbers, strings and plain containers; got {identity!r}")
        check_writable(path)
        self.path, self._every, self._identity = path, every, dict(identity or {})

    def __enter__(self) -> Self:
        if Checkpoint.current is not None:
            raise RuntimeError(f"checkpoints cannot be nested: {Checkpoint.current.path} already keeps every fit")
        self._entries: State = self._read() if os.path.exists(self.path) else {}
        self._unconfirmed, self._unsaved = bool(self._entries), False
        self._saved_at, self._lock, self._thread = time.monotonic(), threading.Lock(), threading.current_thread()
        Checkpoint.current = self
        return self

    def __exit__(self, *_: object) -> None:
        Checkpoint.current = None
        if self._unsaved:
            self._write()

    @staticmethod
    def key(run: Run) -> str:
        """Name a run's problem. Call this before it starts, as the hard margin changes its costs."""
        problem, settings = run.problem, run.settings
        if not is_saveable(_joint_features(run)):
            raise ValueError("a checkpoint needs the names of joint features to be strings, numbers or tuples of them")
        name, _, tables = problem.checkpoint_name().partition(" | ")
        costs = zlib.crc32(run.costs.tobytes())
        for each in () if problem.penalty.is_plain else problem.penalty:
            costs = zlib.crc32(np.asarray(each).tobytes(), costs)
        return f"{name} {costs} {_kernel_name(run.space)} {settings.solver} {settings.rescaling} | {tables}"

    def resume(self, key: str, run: Run) -> Start | None:
        """Return the run's saved start, if it has one, and count its earlier passes."""
        with self._lock:
            take_earlier_entry(self._entries, key)
        if (entry := self._entries.get(key)) is None:
            # Only on one thread do fits begin in a fixed order, so that the first must be known.
            if self._unconfirmed and threading.current_thread() is self._thread:
                raise ValueError(
                    f"{self.path} is a checkpoint for other data or features, or another penalty. {_ADVICE}"
                )
            return None
        self._unconfirmed = False
        try:
            run.n_iter = max(0, int(entry["model"]["certificate"]["n_iter"]))
            return _start_of(entry, run)
        except (ValueError, TypeError, KeyError, IndexError, AttributeError, OverflowError) as error:
            raise ModelFileError(f"{self.path} is damaged ({error}). {_ADVICE}") from None

    def after_pass(self, key: str, run: Run) -> None:
        """Save a run, if that is due."""
        if self._is_due():
            self.keep(key, run, run.snapshot())
            with self._lock:  # it is on disk, and its copy would add to the fit's peak memory
                self._entries.pop(key, None)
            release_freed_memory()

    def keep(self, key: str, run: Run, state: Any) -> None:
        """Note where a run stands, given its solver's state."""
        scorer = scorer_of(run.problem.decoder.blocks(), run.space, run.weights)
        model = {
            "scorer": scorer.saved(),
            "certificate": run.certificate().state(),
            "joint_features": _joint_features(run),
        }
        with self._lock:
            self._entries[key] = {"model": without_code(model), "dual": saved_state(state)}
            self._unsaved = True
            if self._is_due():
                self._write()

    def _is_due(self) -> bool:
        return time.monotonic() - self._saved_at >= self._every

    def _write(self) -> None:
        write_model(self.path, {"checkpoint": _VERSION, "identity": self._identity, "fits": self._entries})
        self._saved_at, self._unsaved = time.monotonic(), False

    def _read(self) -> State:
        content = read_model(self.path)
        if "checkpoint" not in content:
            raise ModelFileError(f"{self.path} is a model, not a checkpoint; name another file")
        content = upgraded_checkpoint(content)
        identity, fits = content.get("identity"), content.get("fits")
        if content["checkpoint"] != _VERSION or not isinstance(identity, dict) or not isinstance(fits, dict):
            raise ModelFileError(f"{self.path} is damaged, or comes from another version of structsvm. {_ADVICE}")
        for name in self._identity or identity:
            if repr(identity.get(name)) != repr(self._identity.get(name)):
                raise ValueError(f"{self.path} is a checkpoint of another fit: they differ in {name}. {_ADVICE}")
        return fits


def _joint_features(run: Run) -> State | None:
    features = run.problem.decoder.joint_features
    return None if features is None else features.state()


def _start_of(entry: State, run: Run) -> Start:
    decoder, space = run.problem.decoder, run.space
    kernel = {"kernel": space.kernel.kind} if isinstance(space, KernelSpace) else {}
    model = Supplied(functions=kernel).into(entry["model"])
    names = (model["joint_features"] or {}).get("names") or []  # they must get the columns that they had
    if names and cast(JointFeatures, decoder.joint_features).add(names).tolist() != list(range(len(names))):
        raise ValueError("its joint features have other names")
    scorer = Scorer.restored(model["scorer"], decoder.blocks())
    return Start(scorer.start_in(space), restored_state(entry["dual"], run.problem))


def _kernel_name(space: Space) -> str:
    """Return a name that is the same in every process. A function is known by its name and a few of its values."""
    if not isinstance(space, KernelSpace):
        return "linear"
    if callable(kind := space.kernel.kind):
        gram = space.gram(space.points.ids[:: 1 + len(space.points.ids) // 32])
        kind = f"{getattr(kind, '__qualname__', type(kind).__qualname__)} {zlib.crc32(gram.tobytes())}"
    return repr(dataclasses.replace(space.kernel, kind=kind))
