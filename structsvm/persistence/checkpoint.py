"""Carrying long fits across a kill.

Training may be several fits: a path of C values, a parser's taggers, or the tasks of a code. A checkpoint has an
entry for each that has begun, under a key that names its problem. To resume, the whole training runs again, and
each fit starts from its entry: one that had finished takes a single pass.
"""

import contextlib
import ctypes
import os
import threading
import time
import zlib
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np

from structsvm.io.atomic import PathLike, check_writable
from structsvm.persistence.model_file import ModelFileError, read_model, write_model
from structsvm.solvers import restored_state, saved_state
from structsvm.solvers.array_checks import floats, indices
from structsvm.solvers.run import Run, Start

_VERSION = 1
_ADVICE = "To start afresh, delete it or name another file"


class Checkpoint:
    """Within `with Checkpoint(...)`, every fit in the process is kept in the file, at most `every` seconds apart.

    `identity` names the data and settings, as plain values. An existing file is resumed if it has the same.
    """

    #: Process-wide, because estimators make inner estimators and fit them on other threads.
    current: ClassVar["Checkpoint | None"] = None

    def __init__(self, path: PathLike, every: float, identity: Mapping[str, Any]) -> None:
        check_writable(path)
        self.path, self._every, self._identity = path, every, dict(identity)
        self._entries: dict[str, Any] = self._read() if os.path.exists(path) else {}
        self._unconfirmed, self._unsaved = bool(self._entries), False
        self._saved_at, self._lock, self._thread = time.monotonic(), threading.Lock(), threading.current_thread()

    def __enter__(self) -> Self:
        Checkpoint.current = self
        return self

    def __exit__(self, *_: object) -> None:
        Checkpoint.current = None
        if self._unsaved:
            self._write()

    @staticmethod
    def key(run: Run, solver: str) -> str:
        """Name a run's problem. Call this before it starts, as the hard margin changes its costs."""
        if (fingerprint := run.problem.fingerprint()) is None:
            raise ValueError("this structure cannot have a checkpoint, as nothing would show that its data is the same")
        kernel = getattr(run.space, "kernel", "linear")
        return f"{fingerprint} {zlib.crc32(run.costs.tobytes())} {kernel} {solver} {run.settings.rescaling}"

    def resume(self, key: str, run: Run) -> Start | None:
        """Return the run's saved start, if it has one, and count its earlier passes."""
        if key not in self._entries:
            # Only on one thread do fits begin in a fixed order, so that the first must be known.
            if self._unconfirmed and threading.current_thread() is self._thread:
                raise ValueError(f"{self.path} is a checkpoint for other data or features. {_ADVICE}")
            return None
        self._unconfirmed = False
        try:
            entry, weights = self._entries[key], run.space.zeros()
            used = indices(entry["used"], len(weights))
            weights[used] = floats(entry["weights"], used.shape)
            start = Start(weights, restored_state(entry["state"], run.problem))
            run.n_iter = max(0, int(entry["n_iter"]))
        except (ValueError, TypeError, KeyError, IndexError, OverflowError) as error:
            raise ModelFileError(f"{self.path} is damaged ({error}). {_ADVICE}") from None
        return start

    def after_pass(self, key: str, run: Run) -> None:
        if self._is_due():
            self.keep(key, run, run.snapshot())
            with self._lock:  # it is on disk, and its copy would add to the fit's peak memory
                self._entries.pop(key, None)
            _release_freed_memory()

    def keep(self, key: str, run: Run, state: Any) -> None:
        """Note where a run stands. The weights of named features are mostly zeros, which are left out."""
        used = np.flatnonzero(run.weights)
        entry = {"n_iter": run.n_iter, "used": used, "weights": run.weights[used], "state": saved_state(state)}
        with self._lock:
            self._entries[key], self._unsaved = entry, True
            if self._is_due():
                self._write()

    def _is_due(self) -> bool:
        return time.monotonic() - self._saved_at >= self._every

    def _write(self) -> None:
        write_model(self.path, {"checkpoint": _VERSION, "identity": self._identity, "fits": self._entries})
        self._saved_at, self._unsaved = time.monotonic(), False

    def _read(self) -> dict[str, Any]:
        content = read_model(self.path)
        if "checkpoint" not in content:
            raise ModelFileError(f"{self.path} is a model, not a checkpoint; name another file")
        identity, fits = content.get("identity"), content.get("fits")
        if content["checkpoint"] != _VERSION or not isinstance(identity, dict) or not isinstance(fits, dict):
            raise ModelFileError(f"{self.path} is damaged, or comes from another version of structsvm. {_ADVICE}")
        for name, value in self._identity.items():
            if repr(identity.get(name)) != repr(value):
                raise ValueError(f"{self.path} is a checkpoint of another fit: they differ in {name}. {_ADVICE}")
        return fits


def _release_freed_memory() -> None:
    """glibc keeps freed arrays of a few megabytes, which the solver's larger ones cannot reuse."""
    with contextlib.suppress(OSError, AttributeError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)
